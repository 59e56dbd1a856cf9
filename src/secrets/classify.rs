//! Decides what is secret in a named value, and where to mask it.
//!
//! Withholding a variable costs little when it is wrong. Masking rewrites text, so it needs
//! evidence from the value as well as from the name.

use super::embedded::{credential_fields, holds_credential, json_fields, named_words, url_users};
use super::names::{Secrecy, ends_with_any, is_listed, secrecy};
use super::patterns;
use super::values::{
    is_location, is_ordinary, is_ordinary_password, is_placeholder, looks_generated,
};

/// Shorter values say too little to be worth masking anywhere.
const MIN_SECRET_LENGTH: usize = 4;
/// The shortest user name in a URL that may be a token.
const MIN_TOKEN_LENGTH: usize = 12;
/// The shortest part of a list or an address that may be a key of its own.
const MIN_KEY_LENGTH: usize = 16;
const MAX_WORD_LENGTH: usize = 24;
const SWITCHES: &str = "false none null true";

/// A text to mask, and where.
#[derive(Clone)]
pub struct Secret {
    pub text: String,
    pub scope: Scope,
}

/// Where a secret is masked.
#[derive(Clone, PartialEq)]
pub enum Scope {
    Everywhere,
    /// After this name, as in `NAME=…` or `"NAME": "…"`.
    AfterName(String),
    /// After this name or another secret one, after `-u USER:`, and as a URL's password.
    AsPassword(String),
}

/// Returns the secrets in the value of a variable, a header or a field.
pub fn secrets_in(name: &str, value: &str) -> Vec<Secret> {
    let value = bare_key(value);
    let mut secrets = Vec::new();
    if is_webhook(name, value) {
        add(&mut secrets, value, Scope::Everywhere);
    } else if !is_setting(name, value) {
        secrets = secrets_under(name, value, secrecy(name));
    }
    for (key, credential) in credential_fields(value) {
        add_password(&mut secrets, &key, &credential);
    }
    for (user, password) in url_users(value) {
        add_url_password(&mut secrets, name, password);
        let is_token = password.is_empty() || password == "x-oauth-basic";
        if is_token && user.len() >= MIN_TOKEN_LENGTH && !is_ordinary(user) {
            add(&mut secrets, user, Scope::Everywhere);
        }
    }
    if value.contains('@') {
        for password in patterns::driver_passwords(value) {
            add_password(&mut secrets, name, &value[password]);
        }
    }
    secrets
}

/// Adds a password both as an address spells it and decoded.
fn add_url_password(secrets: &mut Vec<Secret>, name: &str, password: &str) {
    add_password(secrets, name, password);
    let decoded = percent_encoding::percent_decode_str(password).decode_utf8_lossy();
    add_password(secrets, name, &decoded);
}

/// Returns the credentials that are written into the addresses in a command or a template.
pub fn secrets_in_addresses(name: &str, template: &str) -> Vec<Secret> {
    let mut secrets = Vec::new();
    for range in patterns::address_passwords(template) {
        let password = &template[range];
        if !password.contains("{{") {
            add_url_password(&mut secrets, name, password);
        }
    }
    secrets
}

/// Returns the secrets in a value that is not a setting: the whole value, and the parts of it that
/// a tool may print alone.
pub fn secrets_under(name: &str, value: &str, secrecy: Secrecy) -> Vec<Secret> {
    let value = bare_key(value);
    let mut secrets = Vec::new();
    // A generator that uses symbols leaves no long run of letters and digits.
    let symbols = "!#$%&*+<>?@^`|~".chars().filter(|c| value.contains(*c));
    if secrecy == Secrecy::Certain {
        add_password(&mut secrets, name, value);
    } else if looks_generated(value) || (value.len() >= MIN_KEY_LENGTH && symbols.count() >= 3) {
        add(&mut secrets, value, Scope::Everywhere);
    } else {
        add(&mut secrets, value, Scope::AfterName(name.to_owned()));
    }
    let fields = json_fields(value);
    if !fields.is_empty() {
        for (key, field) in fields {
            secrets.extend(secrets_in(&key, &field));
        }
        return secrets;
    }
    if ends_with_any(&name.to_ascii_uppercase(), "AUTH CREDENTIALS CREDS")
        && let Some((_user, password)) = value.split_once(':')
    {
        add_password(&mut secrets, name, password);
    }
    for part in value.split(['\n', ',']).map(str::trim) {
        let is_key = match secrecy {
            Secrecy::Certain => !is_ordinary(part),
            _ => looks_generated(part) && !is_location(part),
        };
        if is_key && part.len() >= MIN_KEY_LENGTH && !part.contains(' ') {
            add(&mut secrets, part, Scope::Everywhere);
        }
    }
    secrets
}

/// Returns whether a value is plainly not a secret as a whole. It may still have one inside it.
pub fn is_setting(name: &str, value: &str) -> bool {
    let is_count = name.to_ascii_uppercase().ends_with("TOKENS") && value.parse::<u32>().is_ok();
    if value.is_empty() || is_count || is_listed(SWITCHES, value) {
        return true;
    }
    let is_word = |word: &str| word.chars().all(char::is_alphabetic);
    let is_name = match secrecy(name) {
        Secrecy::None => return true,
        // `PRIVATE_KEY` often holds the path of the key.
        Secrecy::Certain => {
            return name.to_ascii_uppercase().contains("PRIVATE") && is_location(value);
        }
        // `createdAt` or `created_at`. A single word may well be a weak password.
        Secrecy::Likely => {
            value.split('_').all(is_word)
                && value.starts_with(char::is_lowercase)
                && value.contains(|c: char| c == '_' || c.is_uppercase())
                && secrecy(value) == Secrecy::None
        }
        Secrecy::Possible => value
            .split(['_', '-', '.', ',', ':', '/', ' '])
            .all(|part| is_ordinary(part) || (is_word(part) && part.len() < MAX_WORD_LENGTH)),
    };
    (is_name && !looks_generated(value)) || value.split(',').map(str::trim).all(is_location)
}

/// Returns whether a value should stay out of a file that may be committed. A wrong guess costs
/// the user only a variable to set, so this needs less evidence than masking does.
pub fn may_hold_secret(name: &str, value: &str) -> bool {
    let is_secret = |name: &str, value: &str| {
        let is_login = is_listed("u user", name) && value.contains(':') && !is_ids(value);
        is_login || !is_setting(name, value) || is_webhook(name, value)
    };
    let is_key = |part: &str| part.len() >= MIN_KEY_LENGTH && looks_generated(part);
    let has_key = if value.starts_with("http://") || value.starts_with("https://") {
        value.split(['/', '.', '=', '&']).any(is_key)
    } else {
        // Paths and container images hold hashes too.
        !value.contains('/') && !value.contains("@sha256:") && is_key(value)
    };
    let mut words = named_words(value).into_iter();
    let mut fields = json_fields(value).into_iter();
    has_key
        || is_secret(name, value)
        || holds_credential(value)
        || !patterns::find_all(value).is_empty()
        || words.any(|(name, word)| !word.starts_with(['$', '-']) && is_secret(name, word))
        || fields.any(|(key, field)| may_hold_secret(&key, &field))
}

/// Returns whether a value is a user and a group, as in `docker run -u 1000:1000`.
fn is_ids(value: &str) -> bool {
    value.split(':').all(|id| id.parse::<u32>().is_ok())
}

/// Returns whether a value is the address of a webhook, which lets anyone who has it post there.
fn is_webhook(name: &str, value: &str) -> bool {
    let Ok(url) = url::Url::parse(value) else {
        return false;
    };
    let is_remote = !is_listed("localhost 127.0.0.1", url.host_str().unwrap_or("localhost"));
    let is_named = name.to_ascii_uppercase().contains("WEBHOOK") && url.path().len() > 1;
    let is_evident = (value.contains("//hooks.") || value.contains("/webhook"))
        && url.path().split('/').any(looks_generated);
    is_remote && (is_named || is_evident)
}

/// Removes the white space, quotes and `Bearer` that come along when a key is pasted.
pub fn bare_key(pasted: &str) -> &str {
    let key = pasted.trim_matches(|c: char| c.is_whitespace() || "\"'\u{feff}".contains(c));
    match key.split_once(' ') {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("bearer") => rest.trim(),
        _ => key,
    }
}

/// Adds a value that is certainly secret. It is masked everywhere, unless it is ordinary text.
fn add_password(secrets: &mut Vec<Secret>, name: &str, text: &str) {
    if is_ordinary_password(text) {
        add(secrets, text, Scope::AsPassword(name.to_owned()));
    } else {
        add(secrets, text, Scope::Everywhere);
    }
}

fn add(secrets: &mut Vec<Secret>, text: &str, scope: Scope) {
    if text.len() >= MIN_SECRET_LENGTH && !is_listed(SWITCHES, text) && !is_placeholder(text) {
        let text = text.to_owned();
        secrets.push(Secret { text, scope });
    }
}
