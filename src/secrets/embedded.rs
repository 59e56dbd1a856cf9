//! Finds the credentials inside a longer value: a URL, a connection string, a header or JSON.

use serde_json::Value;

/// Endings of the keys that mark a credential inside a value, as in `AccountKey=…`.
const CREDENTIAL_KEYS: &[&str] = &[
    "accesskey",
    "accountkey",
    "apikey",
    "passwd",
    "password",
    "pwd",
    "secret",
    "signature",
    "token",
];
/// Keys that mark one only in a URL's query.
const CREDENTIAL_QUERY_KEYS: &[&str] = &["key", "sig"];
const FIELD_SEPARATORS: [char; 5] = [';', '&', '?', ' ', '\n'];
const BEARER: &str = "Bearer";

/// A value, and the key that it follows.
pub struct Field {
    pub key: String,
    pub value: String,
}

/// What stands before the `@` of a URL. The password may be empty.
pub struct UrlUser<'a> {
    pub user: &'a str,
    pub password: &'a str,
}

/// The users of the URLs in `value`. People leave `/` and `@` in a password unencoded.
pub fn url_users(value: &str) -> Vec<UrlUser<'_>> {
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
            let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
            users.push(UrlUser { user, password });
        }
    }
    users
}

/// The fields of `value` whose key marks a credential.
pub fn credential_fields(value: &str) -> Vec<Field> {
    let mut fields = json_fields(value);
    fields.extend(assignments(value));
    let is_url = value.contains("://");
    fields.retain(|field| {
        let letters = field.key.to_ascii_lowercase().replace(['_', '-'], "");
        CREDENTIAL_KEYS.iter().any(|known| letters.ends_with(known))
            || (is_url && CREDENTIAL_QUERY_KEYS.contains(&letters.as_str()))
    });
    for after_scheme in value.split("Bearer ").skip(1) {
        let token = after_scheme.split([' ', '\n', ',', ';', '"', '\'']).next();
        fields.push(Field::new(BEARER, token.unwrap_or_default()));
    }
    fields.retain(|field| !field.value.is_empty() && !field.value.starts_with('$'));
    fields
}

/// The string fields of `value` at any depth, if it is a JSON object.
pub fn json_fields(value: &str) -> Vec<Field> {
    let mut fields = Vec::new();
    if let Ok(object @ Value::Object(_)) = serde_json::from_str(value) {
        collect_strings("", &object, &mut fields);
    }
    fields
}

fn collect_strings(key: &str, value: &Value, fields: &mut Vec<Field>) {
    match value {
        Value::String(text) => fields.push(Field::new(key, text)),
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

/// Each `key=value` in `text`. A value in quotes may hold separators.
fn assignments(text: &str) -> Vec<Field> {
    let mut fields = Vec::new();
    let mut start = 0;
    for part in text.split(FIELD_SEPARATORS) {
        if let Some((key, bare)) = part.split_once('=') {
            let quoted = leading_quoted(&text[start + key.len() + 1..]);
            let value = quoted.unwrap_or(bare.trim_matches(['"', '\'']));
            fields.push(Field::new(key, value));
        }
        start += part.len() + 1;
    }
    fields
}

/// What stands between the quote that begins `text` and the next such quote.
fn leading_quoted(text: &str) -> Option<&str> {
    let quote = text.chars().next().filter(|c| ['"', '\''].contains(c))?;
    let (inside, _) = text[1..].split_once(quote)?;
    Some(inside)
}

impl Field {
    fn new(key: &str, value: &str) -> Self {
        Self {
            key: key.to_owned(),
            value: value.to_owned(),
        }
    }
}
