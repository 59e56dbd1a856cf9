//! Finds a generated value after a key that can only mean a secret, in YAML, JSON, TOML and INI.
//!
//! Source code has the same form, with a name in the value's place, and must stay as it is.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::names::{Secrecy, secrecy};
use super::patterns::{MIN_REGEX_BYTES, Match, context, is_stand_in, regex};
use super::values::{MIN_DISTINCTIVE_LENGTH, is_location, is_name_char, looks_generated};
use crate::text::head;

const MAX_VALUE_BYTES: usize = 2048;
/// Every key that `KEY` finds holds one of these.
const MARKERS: [&str; 4] = ["pass", "pw", "secret", "key"];

static KEY: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?i) (?: pass | pw | secret | (?:api|access|private|signing|encryption|master|license) [_.-]? key )
        [\w-]{0,16} \\* ["']? [\ \t]{0,40} [:=] [\ \t]*"#,
    )
});

pub fn find_all(text: &str) -> Vec<Match<'static>> {
    let mut matches = Vec::new();
    if memchr::memchr2(b':', b'=', text.as_bytes()).is_none() {
        return matches;
    }
    if text.len() < MIN_REGEX_BYTES {
        let lowercase = text.to_ascii_lowercase();
        if !MARKERS.iter().any(|marker| lowercase.contains(marker)) {
            return matches;
        }
    }
    for found in KEY.find_iter(text.as_bytes()) {
        if let Some(value) = generated_value(text, found.end())
            && let Some(name) = mask_name(context(text, found.end()))
        {
            matches.push((value, name));
        }
    }
    matches
}

/// Returns the name for the mask, if the key at the end of `before` can only mean a secret.
fn mask_name(before: &str) -> Option<&'static str> {
    let to_key = before.trim_end_matches([' ', '\t', ':', '=', '"', '\'', '\\']);
    let rest = to_key.trim_end_matches(is_name_char);
    let mut key = &to_key[rest.len()..];
    if rest.ends_with('\\') {
        key = key.strip_prefix(['n', 't']).unwrap_or(key);
    }
    // An address may be the link to the next page.
    if rest.ends_with(['?', '&']) || secrecy(key) != Secrecy::Certain {
        return None;
    }
    let key = key.to_ascii_lowercase();
    // Kubernetes names a secret that is kept elsewhere in these.
    let is_reference = key.contains("existing") || key.contains("pullsecret");
    if is_reference || (key.contains("token") && !key.contains("secret")) {
        None
    } else if key.contains("secret") {
        Some("SECRET")
    } else if key.contains("key") {
        Some("API_KEY")
    } else {
        Some("PASSWORD")
    }
}

/// Returns the range of the value that begins at `start`, without quotes, if it looks generated.
fn generated_value(text: &str, start: usize) -> Option<Range<usize>> {
    let rest = head(&text[start..], MAX_VALUE_BYTES);
    // Inside a JSON string, a quote comes after backslashes.
    let inside = rest.trim_start_matches('\\').strip_prefix(['"', '\'']);
    let quote = &rest[..rest.len() - inside.unwrap_or(rest).len()];
    let value = match inside {
        Some(inside) => quoted(inside, quote)?,
        None => unquoted(rest)?,
    };
    let is_secret = value.len() >= MIN_DISTINCTIVE_LENGTH
        && (looks_generated(value) || is_random_with_symbols(value))
        && !(quote.is_empty() && reads_as_name(value))
        && !is_stand_in(value)
        && !is_location(value)
        && !value.starts_with("arn:")
        && !value.starts_with("ENC[")
        && !value.contains("{{");
    let start = start + quote.len();
    is_secret.then_some(start..start + value.len())
}

/// Returns the text up to the closing `quote`, or to the end of a line that was cut. Prose is none.
fn quoted<'a>(inside: &'a str, quote: &str) -> Option<&'a str> {
    for (at, c) in inside.char_indices() {
        let is_closed = inside[at..].starts_with(quote) && !inside[..at].ends_with('\\');
        if is_closed || c == '\n' || c == '\r' {
            return Some(&inside[..at]);
        }
        if c.is_whitespace() {
            return None;
        }
    }
    Some(inside)
}

/// Returns the value at the start of `rest`, unless it is a call or another expression.
fn unquoted(rest: &str) -> Option<&str> {
    let end = rest.find(|c: char| c.is_whitespace() || "\"'`\\,;()[]{}<>".contains(c));
    let (value, after) = rest.split_at(end.unwrap_or(rest.len()));
    let is_code = after.starts_with(['(', '[', '{']) || value.starts_with('=');
    (!is_code && !value.contains("::")).then_some(value)
}

/// A generator that uses symbols leaves no long run of letters and digits.
fn is_random_with_symbols(value: &str) -> bool {
    let kinds = [
        u8::is_ascii_digit,
        u8::is_ascii_lowercase,
        u8::is_ascii_uppercase,
    ];
    let is_mixed = kinds.iter().all(|kind| value.as_bytes().iter().any(kind));
    let is_pattern = value.starts_with('^') || value.contains("0-9");
    let is_member = value.contains('.') && value.chars().all(is_name_char);
    is_mixed
        && !is_pattern
        && !is_member
        && !reads_as_name(value)
        && looks_generated(&value.replace(|c: char| !c.is_ascii_alphanumeric(), ""))
}

/// Returns whether most of a value's letters make words, as in `base64EncodedSecret`.
fn reads_as_name(value: &str) -> bool {
    let is_same_word = |a: &u8, b: &u8| {
        (a.is_ascii_digit() && b.is_ascii_digit())
            || (a.is_ascii_alphabetic() && b.is_ascii_lowercase())
            || (a.is_ascii_uppercase() && b.is_ascii_uppercase())
    };
    let mut numbers = 0;
    let mut letters = 0;
    let mut in_words = 0;
    for word in value.as_bytes().chunk_by(is_same_word) {
        numbers += usize::from(word[0].is_ascii_digit());
        if word[0].is_ascii_alphabetic() {
            letters += word.len();
            let is_one_case = word[1..].iter().all(u8::is_ascii_lowercase)
                || word.iter().all(u8::is_ascii_uppercase);
            let has_vowel = word.iter().any(|byte| b"aeiouyAEIOUY".contains(byte));
            if (3..=14).contains(&word.len()) && is_one_case && has_vowel {
                in_words += word.len();
            }
        }
    }
    let has_secret_word = secrecy(value) != Secrecy::None;
    numbers <= 2 && in_words * 4 >= letters * if has_secret_word { 2 } else { 3 }
}
