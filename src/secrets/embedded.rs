//! Takes apart a longer value: a URL, a connection string, a header, a command line or JSON.

use serde_json::Value;

use super::names::{ends_with_any, is_listed};
use super::values::is_name_char;

/// Endings of the keys that mark a credential inside a value, as in `AccountKey=…`.
const CREDENTIAL_KEYS: &str =
    "accesskey accountkey apikey passwd password pwd secret signature token";
/// Keys that mark a credential only in a URL's query.
const CREDENTIAL_QUERY_KEYS: &str = "key sig";
const FIELD_SEPARATORS: [char; 5] = [';', '&', '?', ' ', '\n'];
const QUOTES: [char; 2] = ['"', '\''];
/// The words that come before the credential in an `Authorization` header.
pub const SCHEMES: &str = "basic bearer token";

/// Returns whether a value has a credential inside it, such as a URL's user or `password=…`.
pub fn holds_credential(value: &str) -> bool {
    !url_users(value).is_empty() || !credential_fields(value).is_empty()
}

/// Returns the user and the password, which may be empty, of each URL that has a user. People
/// leave `/` and `@` in a password unencoded.
pub fn url_users(value: &str) -> Vec<(&str, &str)> {
    let mut users = Vec::new();
    for after_scheme in value.split("://").skip(1) {
        let url = after_scheme.split_whitespace().next().unwrap_or_default();
        let authority = url.split('/').next().unwrap_or_default();
        let ends_in_port = authority
            .rsplit_once(':')
            .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let password_has_slash =
            !authority.contains('@') && authority.contains(':') && !ends_in_port;
        let searched = if password_has_slash { url } else { authority };
        if let Some((user_info, _)) = searched.rsplit_once('@') {
            users.push(user_info.split_once(':').unwrap_or((user_info, "")));
        }
    }
    users
}

/// Returns the keys and values of the fields whose key marks a credential.
pub fn credential_fields(value: &str) -> Vec<(String, String)> {
    let mut fields = json_fields(value);
    fields.extend(assignments(value));
    let is_url = value.contains("://");
    fields.retain(|(key, _)| {
        let key = key.to_ascii_lowercase().replace(['_', '-'], "");
        ends_with_any(&key, CREDENTIAL_KEYS) || (is_url && is_listed(CREDENTIAL_QUERY_KEYS, &key))
    });
    for after_scheme in value.split("Bearer ").skip(1) {
        let token = after_scheme.split([' ', '\n', ',', ';', '"', '\'']).next();
        fields.push(("Bearer".into(), token.unwrap_or_default().into()));
    }
    fields.retain(|(_, value)| !value.is_empty() && !value.starts_with('$'));
    fields
}

/// Returns the keys and values of the strings at any depth, if `value` is a JSON object.
pub fn json_fields(value: &str) -> Vec<(String, String)> {
    let mut fields = Vec::new();
    if let Ok(object @ Value::Object(_)) = serde_json::from_str(value) {
        collect_strings("", &object, &mut fields);
    }
    fields
}

fn collect_strings(key: &str, value: &Value, fields: &mut Vec<(String, String)>) {
    match value {
        Value::String(text) => fields.push((key.to_owned(), text.clone())),
        Value::Array(items) => {
            for item in items {
                collect_strings(key, item, fields);
            }
        }
        Value::Object(object) => {
            for (key, inner) in object {
                collect_strings(key, inner, fields);
            }
        }
        _ => {}
    }
}

/// Returns each `key=value` in `text`. A value in quotes may hold separators.
fn assignments(text: &str) -> Vec<(String, String)> {
    let mut fields = Vec::new();
    let mut start = 0;
    for part in text.split(FIELD_SEPARATORS) {
        if let Some((key, bare)) = part.split_once('=') {
            let rest = &text[start + key.len() + 1..];
            let quoted = QUOTES
                .iter()
                .find_map(|&quote| rest.strip_prefix(quote)?.split_once(quote));
            let value = quoted.map_or(bare.trim_matches(QUOTES), |(inside, _)| inside);
            fields.push((key.to_owned(), value.to_owned()));
        }
        start += part.len() + 1;
    }
    fields
}

/// Returns the names and values in a command line or a query: `a=1`, `-a 1` and `a: 1`.
pub fn named_words(line: &str) -> Vec<(&str, &str)> {
    let words = line.split(FIELD_SEPARATORS).filter(|word| !word.is_empty());
    let words: Vec<_> = words.map(|word| word.trim_matches(QUOTES)).collect();
    let mut named: Vec<_> = words.iter().filter_map(|word| split_pair(word)).collect();
    for pair in words.windows(2) {
        let name = option_name(pair[0]).or(pair[0].strip_suffix(':'));
        named.extend(name.map(|name| (name, pair[1])));
    }
    named.retain(|(_, value)| !is_listed(SCHEMES, value));
    for (name, _) in &mut named {
        *name = name.trim_start_matches('-');
    }
    named
}

/// Returns the name in an option such as `--api-key`, whose value is the next word.
pub fn option_name(word: &str) -> Option<&str> {
    let name = word.strip_prefix('-')?.trim_start_matches('-');
    (is_name(name) && !name.starts_with("no-")).then_some(name)
}

/// Splits `NAME=value`, `--name=value` or `Name: value` into the name and the value.
pub fn split_pair(word: &str) -> Option<(&str, &str)> {
    let (name, value) = word.split_once(['=', ':'])?;
    (is_name(name) && !value.starts_with("//")).then(|| (name, value.trim_start()))
}

/// Returns `value` without a leading `Bearer`, `Basic` or `Token`.
pub fn without_scheme(value: &str) -> &str {
    match value.split_once(' ') {
        Some((scheme, rest)) if is_listed(SCHEMES, scheme) => rest.trim_start(),
        _ => value,
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(is_name_char)
}
