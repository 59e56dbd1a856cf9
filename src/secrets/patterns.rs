//! Finds secrets whose value is not known: by their place, as a URL's password, or by their shape,
//! as a token with a well-known prefix. Only a private key spans lines.
//!
//! Each regular expression begins with literal text, which keeps the search fast.

use std::ops::Range;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use regex::bytes::Regex;

use super::embedded::SCHEMES;
use super::names::{is_listed, is_secret_name};
use super::settings;
use super::values::{is_base64_byte, is_ordinary, is_placeholder, looks_generated};
use crate::text::tail;

/// The most text before a secret that can decide whether it is one.
pub const MAX_CONTEXT_BYTES: usize = 256;
/// The longest secret that is found whole, wherever a stream is split.
pub const MAX_MATCH_BYTES: usize = 16 * 1024;
/// The longest token. Anything longer is encoded data that happens to hold a prefix.
const MAX_TOKEN_BYTES: usize = 300;
/// How soon after `-----BEGIN` a key's body begins. Source code that only names the line has none.
const MAX_KEY_HEADER_BYTES: usize = 400;
const MIN_KEY_LINE_BYTES: usize = 40;

/// For each kind of token: its prefixes, the fewest characters after one, and the mask's name.
const TOKENS: &[(&str, usize, &str)] = &[
    ("ghp_|gho_|ghu_|ghs_|ghr_|github_pat_", 30, "GITHUB_TOKEN"),
    ("glpat-", 20, "GITLAB_TOKEN"),
    ("xoxb-|xoxp-|xapp-", 20, "SLACK_TOKEN"),
    ("sk_live_|rk_live_", 16, "STRIPE_KEY"),
    ("sk-ant-|sk-proj-|sk-svcacct-|sk-or-v1-", 24, "API_KEY"),
    ("AIzaSy", 33, "GOOGLE_API_KEY"),
    ("AKIA", 16, "AWS_ACCESS_KEY_ID"),
    ("pypi-AgE", 40, "PYPI_TOKEN"),
];
/// Words that manuals and logs put in the place of a credential.
const STAND_INS: &str = "credentials masked passwd password redacted token x-oauth-basic";
/// Keys that show a list of `key=value` to be a database address.
const DATABASE_KEYS: [&str; 7] = [
    "jdbc:", "host=", "server=", "source=", "uid=", "user=", "id=",
];

/// Every secret but a setting has `@`, a token's prefix or one of these beside it. The second list
/// is in any case.
const MARKERS: [&str; 2] = ["Basic ", "-----BEGIN"];
const CASELESS_MARKERS: [&str; 3] = ["word=", "pwd=", "rization"];
/// Shorter text is searched for each marker in turn, which takes less time than compiling `ANY`.
pub const MIN_REGEX_BYTES: usize = 4096;

static ANY: LazyLock<Regex> = LazyLock::new(|| {
    let exact = MARKERS.join("|").replace(' ', r"\ ");
    let caseless = CASELESS_MARKERS.join("|");
    regex(&format!("{exact}|(?i:{caseless})|{}", token_prefixes()))
});
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!(r"({})([\w-]+)", token_prefixes())));
static URL_USER: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#": \\*/ \\*/ ([\w.%+~@${}<>-]*)
        (?: : ( [^\s/@"'`\\] (?:[^\s@"'`\\]|\\+/)* (?:@[^\s/@"'`\\,;:]+)* ) )? @"#,
    )
});
static PASSWORD_FIELD: LazyLock<Regex> =
    LazyLock::new(|| regex(r#"(?i) (password|pwd) = ([^\s&;"'`\\]+)"#));
static AUTHORIZATION: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"(?i:authorization) ["'\\\]]* \ * [:=,] [\ \t"'`\\\[>]* (?:(\w+)\ +)? ([\w.~+/=:|-]+)"#)
});
static BASIC: LazyLock<Regex> = LazyLock::new(|| regex(r"Basic\ ([A-Za-z0-9+/]+=*)"));

/// Where a secret is, and the name for its mask.
pub type Match<'a> = (Range<usize>, &'a str);

/// Compiles a pattern in which classes are ASCII and white space is ignored.
pub fn regex(pattern: &str) -> Regex {
    Regex::new(&format!("(?x-u){pattern}")).expect("the pattern is valid")
}

fn token_prefixes() -> String {
    let prefixes: Vec<_> = TOKENS.iter().map(|(prefixes, ..)| *prefixes).collect();
    prefixes.join("|")
}

/// Returns whether any pattern could match, so that most text is spared them all.
fn has_marker(text: &str) -> bool {
    // A marker of one byte would make `ANY` several times slower.
    if memchr::memchr(b'@', text.as_bytes()).is_some() {
        return true;
    }
    if text.len() >= MIN_REGEX_BYTES {
        return ANY.is_match(text.as_bytes());
    }
    let prefixes = TOKENS.iter().flat_map(|(prefixes, ..)| prefixes.split('|'));
    let lowercase = text.to_ascii_lowercase();
    prefixes.chain(MARKERS).any(|marker| text.contains(marker))
        || CASELESS_MARKERS
            .iter()
            .any(|marker| lowercase.contains(marker))
}

/// Returns the secrets in `text`, in order. They may overlap.
pub fn find_all(text: &str) -> Vec<Match<'static>> {
    let mut matches = Vec::new();
    if has_marker(text) {
        matches = marked_secrets(text);
    }
    matches.extend(settings::find_all(text));
    matches.sort_by_key(|(at, _)| (at.start, std::cmp::Reverse(at.end)));
    matches
}

/// Finds the passwords in URLs and database addresses.
pub fn address_passwords(text: &str) -> Vec<Range<usize>> {
    if !has_marker(text) {
        return Vec::new();
    }
    [
        url_passwords(text),
        driver_passwords(text),
        password_fields(text),
    ]
    .concat()
}

fn marked_secrets(text: &str) -> Vec<Match<'static>> {
    let mut matches = tokens(text);
    matches.extend(
        address_passwords(text)
            .into_iter()
            .map(|at| (at, "PASSWORD")),
    );
    let credentials = header_credentials(text);
    matches.extend(credentials.into_iter().map(|at| (at, "AUTHORIZATION")));
    let keys = private_keys(text).filter(|(key, _)| !key.is_empty());
    matches.extend(keys.map(|(key, _)| (key, "PRIVATE_KEY")));
    matches
}

/// Returns the text before `at` that can decide whether a secret begins there.
pub fn context(text: &str, at: usize) -> &str {
    tail(&text[..at], MAX_CONTEXT_BYTES)
}

/// Returns the ranges of the first two groups of each match. A missing group is empty.
fn groups(regex: &Regex, text: &str) -> impl Iterator<Item = [Range<usize>; 2]> {
    let matches = regex.captures_iter(text.as_bytes());
    matches.map(|found| [1, 2].map(|group| found.get(group).map_or(0..0, |group| group.range())))
}

/// Returns whether the text in a credential's place is a reference, or a word such as `API_TOKEN`.
pub fn is_stand_in(text: &str) -> bool {
    let is_capitals = text.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    is_placeholder(text)
        || is_listed(STAND_INS, text)
        || (is_capitals && is_secret_name(text))
        || text.starts_with(['{', '<'])
        || text.contains("${")
        || text.contains("[masked")
}

/// An escape, such as `\n`, `%20` or `\u0022`, is no word.
fn ends_in_word(text: &str) -> bool {
    match text.as_bytes() {
        [.., b'\\', b'n' | b'r' | b't'] => false,
        [.., b'%', a, b] | [.., b'\\', b'x', a, b] | [.., b'\\', b'u', _, _, a, b] => {
            !a.is_ascii_hexdigit() || !b.is_ascii_hexdigit()
        }
        bytes => bytes.last().is_some_and(u8::is_ascii_alphanumeric),
    }
}

fn tokens(text: &str) -> Vec<Match<'static>> {
    let mut matches = Vec::new();
    for [prefix, body] in groups(&TOKEN, text) {
        let follows_word = ends_in_word(&text[..prefix.start]);
        // Manuals show `ghp_xxxxxxxx…`, which hides nothing.
        let bytes = text[body.clone()].as_bytes();
        if follows_word || bytes.iter().all(|byte| *byte == bytes[0]) {
            continue;
        }
        for (prefixes, min_length, name) in TOKENS {
            let has_prefix = prefixes.split('|').any(|one| *one == text[prefix.clone()]);
            if has_prefix && (*min_length..MAX_TOKEN_BYTES).contains(&body.len()) {
                matches.push((prefix.start..body.end, *name));
            }
        }
    }
    matches
}

/// Finds the password in `scheme://user:password@host`, or a token in the place of the user.
fn url_passwords(text: &str) -> Vec<Range<usize>> {
    let mut passwords = Vec::new();
    for [user_range, range] in groups(&URL_USER, text) {
        let user = &text[user_range.clone()];
        let password = &text[range.clone()];
        // In `host:8080/a@b` and `image:1.2@sha256:…`, what follows the colon is no password.
        let is_host = password
            .split_once(['/', '\\', ',', '?', '|'])
            .is_some_and(|(port, _)| {
                port.parse::<u16>().is_ok()
                    || port == "port"
                    || is_stand_in(port)
                    || (password.contains('/') && user.contains(['.', '@']))
            });
        let is_example = is_listed("user username", user) && is_listed("pass pwd", password);
        if is_host || is_example || text[range.end..].starts_with("@sha256:") {
            continue;
        }
        if !is_stand_in(password) {
            passwords.push(range);
        } else if user.len() >= 20 && looks_generated(user) && !user.contains(['.', '@', '{']) {
            passwords.push(user_range);
        }
    }
    passwords
}

/// Finds the password in `user:password@tcp(host)/database`, as Go's MySQL driver writes it.
pub fn driver_passwords(text: &str) -> Vec<Range<usize>> {
    let mut passwords = Vec::new();
    for protocol in ["@tcp(", "@unix("] {
        for end in memmem::find_iter(text.as_bytes(), protocol) {
            let word = context(text, end)
                .rsplit([' ', '\t', '\n', '"', '\'', '`'])
                .next();
            if let Some((user, password)) = word.unwrap_or_default().rsplit_once(':')
                && user.contains(|c: char| c.is_alphabetic() || c == '}')
                && !password.starts_with("//")
                && !password.ends_with('}')
                && !is_stand_in(password.trim_end_matches(']'))
            {
                passwords.push(end - password.len()..end);
            }
        }
    }
    passwords
}

/// Finds `password=…` in a URL's query, in `Server=a;Password=…` and in `host=a password=…`.
fn password_fields(text: &str) -> Vec<Range<usize>> {
    let mut passwords = Vec::new();
    for [key, range] in groups(&PASSWORD_FIELD, text) {
        let line = context(text, key.start).rsplit('\n').next();
        let line = line.unwrap_or_default().to_ascii_lowercase();
        let is_in_query = line.ends_with(['?', '&']);
        // A comma shows a function's arguments, and `PWD` in a list of variables is a folder.
        let follows_field = line.trim_end().ends_with(';')
            || (line.ends_with(' ') && !line.contains(", ") && &text[key] == "password");
        let is_in_address = follows_field && DATABASE_KEYS.iter().any(|key| line.contains(key));
        let password = text[range.clone()].trim_end_matches([',', '.']);
        if (is_in_query || is_in_address) && !is_stand_in(password) && !password.ends_with(')') {
            passwords.push(range);
        }
    }
    passwords
}

/// Finds the credential of an `Authorization` header, and any `Basic` credential.
fn header_credentials(text: &str) -> Vec<Range<usize>> {
    let mut credentials = Vec::new();
    for [scheme, range] in groups(&AUTHORIZATION, text) {
        let credential = text[range.clone()].trim_end_matches(['.', ':']);
        let is_credential = if is_listed(SCHEMES, &text[scheme]) {
            // Prose goes on after its word: "Authorization: Bearer tokens expire".
            let mut next = text[range.end..].chars();
            let is_prose = is_ordinary(credential)
                && credential.chars().all(char::is_alphabetic)
                && next.next() == Some(' ')
                && next.next().is_some_and(char::is_alphabetic);
            !is_prose
        } else {
            // With no scheme, source code has a name here, such as `base64Credentials`.
            looks_generated(credential) && credential.matches(char::is_numeric).count() > 2
        };
        if is_credential && credential.len() >= 4 && !is_stand_in(credential) {
            credentials.push(range.start..range.start + credential.len());
        }
    }
    for [range, _] in groups(&BASIC, text) {
        let login = BASE64_STANDARD
            .decode(&text[range.clone()])
            .unwrap_or_default();
        if login.len() > 4 && login.contains(&b':') && login.iter().all(u8::is_ascii_graphic) {
            credentials.push(range);
        }
    }
    credentials
}

/// Returns each private key's range, which is empty if only its first line is there, and whether
/// more text could change that range.
pub fn private_keys(text: &str) -> impl Iterator<Item = (Range<usize>, bool)> {
    memmem::find_iter(text.as_bytes(), "-----BEGIN ").filter_map(|start| {
        let block = &text.as_bytes()[start..text.len().min(start + MAX_MATCH_BYTES)];
        let header = &block[..block.len().min(MAX_KEY_HEADER_BYTES)];
        memmem::find(header.split(|&byte| byte == b'\n').next()?, b"PRIVATE KEY")?;
        if end_of_key_lines(header) == 0 {
            return Some((start..start, header.len() < MAX_KEY_HEADER_BYTES));
        }
        if let Some(label) = memmem::find(block, b"-----END ").map(|at| at + "-----END ".len())
            && let Some(dashes) = memmem::find(&block[label..], b"-----")
        {
            return Some((start..start + label + dashes + "-----".len(), false));
        }
        // The block may have no end, as when `head` prints it.
        let end = start + end_of_key_lines(block);
        Some((start..end, block.len() < MAX_MATCH_BYTES))
    })
}

/// Returns where the last long run of base64 ends, or 0 if there is none.
fn end_of_key_lines(text: &[u8]) -> usize {
    let mut run = 0;
    let mut end = 0;
    for (at, &byte) in text.iter().enumerate() {
        run = if is_base64_byte(byte) { run + 1 } else { 0 };
        if run >= MIN_KEY_LINE_BYTES {
            end = at + 1;
        }
    }
    end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_long_text_have_the_same_markers() {
        let padding = "\n".repeat(MIN_REGEX_BYTES);
        for (text, is_marked) in [
            ("a@b", true),
            ("Basic x", true),
            ("PassWord=", true),
            ("AUTHORIZATION", true),
            ("-----BEGIN", true),
            ("ghs_", true),
            ("Basically a password", false),
        ] {
            assert_eq!(has_marker(text), is_marked, "{text}");
            assert_eq!(has_marker(&format!("{text}{padding}")), is_marked, "{text}");
        }
    }
}
