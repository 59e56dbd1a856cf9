//! Finds the secrets that are written out in a host's settings.
//!
//! A wrong guess costs the user one variable to set, and a missed secret gets committed. So this
//! errs towards secrets.

use serde_json::Value;

use crate::secrets::{holds_credential, is_secret_name};

/// Letters and digits mixed for this long are a key, and not a word.
const SHORTEST_KEY: usize = 20;

/// Endings of names whose values say where a secret is kept.
const LOCATION_ENDINGS: &[&str] = &["CREDENTIALS", "DIR", "FILE", "PATH"];

/// Whether the value of the variable, header or option `name` must stay out of a file.
pub fn is_secret(name: &str, value: &str) -> bool {
    (is_secret_name(name) && !is_setting(name, value)) || holds_secret(value)
}

/// Whether `value` has a secret in it, whatever it is called.
fn holds_secret(value: &str) -> bool {
    holds_credential(value) || is_random(value) || json_holds_secret(value) || names_secret(value)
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
        Some((scheme, rest)) if is_scheme(scheme) => rest.trim_start(),
        _ => value,
    }
}

fn is_scheme(word: &str) -> bool {
    matches!(
        word.to_ascii_lowercase().as_str(),
        "basic" | "bearer" | "token"
    )
}

fn is_name(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

/// Whether a value with a secret's name is plainly none, as in `USE_AUTH=true`.
fn is_setting(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let is_path = ["/", "~/", "./"]
        .iter()
        .any(|start| value.starts_with(start));
    matches!(value, "" | "true" | "false")
        || (name.ends_with("TOKENS") && value.parse::<u32>().is_ok())
        || (is_path && LOCATION_ENDINGS.iter().any(|ending| name.ends_with(ending)))
}

/// Whether `value` looks generated, or is an address with such a part, as hosted servers hand out.
fn is_random(value: &str) -> bool {
    let is_key = |run: &str| {
        run.len() >= SHORTEST_KEY
            && run.contains(|c: char| c.is_ascii_digit())
            && run.contains(|c: char| c.is_ascii_alphabetic())
    };
    let has_key = |text: &str| text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_key);
    if value.starts_with("http://") || value.starts_with("https://") {
        let is_uuid = |part: &str| {
            part.len() == 36 && part.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
        };
        return has_key(value) || value.split(['/', '=', '&']).any(is_uuid);
    }
    // Paths and container images hold hashes too.
    !value.contains('/') && !value.contains("@sha256:") && has_key(value)
}

fn json_holds_secret(text: &str) -> bool {
    fn is_in(name: &str, value: &Value) -> bool {
        match value {
            Value::String(text) => is_secret(name, text),
            Value::Array(items) => items.iter().any(|item| is_in(name, item)),
            Value::Object(fields) => fields.iter().any(|(name, field)| is_in(name, field)),
            _ => false,
        }
    }
    text.trim_start().starts_with('{')
        && serde_json::from_str(text).is_ok_and(|value| is_in("", &value))
}

/// Whether a line of several words, such as a shell's script, gives a secret by its name.
fn names_secret(line: &str) -> bool {
    let words: Vec<_> = line
        .split_whitespace()
        .map(|word| word.trim_matches(['"', '\'']))
        .collect();
    let is_literal = |name: &str, value: &str| {
        is_secret_name(name) && !is_setting(name, value) && !value.starts_with(['$', '-'])
    };
    let has_pair = words
        .iter()
        .filter_map(|word| split_pair(word))
        .any(|(name, value)| is_literal(name, value) && !is_scheme(value));
    let has_option = words.windows(2).any(|pair| match option_name(pair[0]) {
        Some(name) => is_literal(name, pair[1]),
        None => pair[0] == "Bearer" && is_literal(pair[0], pair[1]),
    });
    has_pair || has_option
}
