//! Reads JSON fields whose type varies between servers.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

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
