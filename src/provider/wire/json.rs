//! Reads JSON whose types vary between servers.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::provider::error::ProviderError;

/// Parses an event or a body. An array or a string there is the server's error.
pub fn parse_payload<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, ProviderError> {
    if json.starts_with(['[', '"']) {
        return Err(ProviderError::in_body(json));
    }
    serde_json::from_str(json).map_err(|cause| ProviderError::malformed(&cause, json))
}

pub fn null_as_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

pub fn is_string(raw: Option<&RawValue>) -> bool {
    raw.is_some_and(|raw| raw.get().starts_with('"'))
}

/// Returns a JSON string's contents, any other value as it was written, or "" for none.
pub fn unquoted(raw: Option<&RawValue>) -> serde_json::Result<Cow<'_, str>> {
    let json = raw.map_or("", RawValue::get);
    match json
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(inside) if inside.contains('\\') => serde_json::from_str(json).map(Cow::Owned),
        Some(inside) => Ok(inside.into()),
        None => Ok(json.into()),
    }
}

/// Concatenates the `field` of each of `parts` that is of type `kind`.
pub fn joined_parts(parts: &Value, kind: &str, field: &str) -> String {
    let parts = parts.as_array().into_iter().flatten();
    parts
        .filter(|part| part["type"] == kind)
        .filter_map(|part| part[field].as_str())
        .collect()
}
