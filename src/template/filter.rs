//! Filters: how a value is written as text.

use super::input::Kind;
use crate::text::{percent_encoded, percent_encoded_path, single_quoted};
use crate::types::arguments::Json;

/// Past this, a float no longer holds every integer.
const MAX_EXACT_INTEGER: f64 = 9e15;

/// What follows the `|` of a placeholder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    Json,
    Sh,
    Sql,
    Url,
    UrlPath,
    Raw,
}

impl Filter {
    pub const ALL: [Self; 6] = [
        Self::Json,
        Self::Sh,
        Self::Sql,
        Self::Url,
        Self::UrlPath,
        Self::Raw,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|filter| filter.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Sh => "sh",
            Self::Sql => "sql",
            Self::Url => "url",
            Self::UrlPath => "urlpath",
            Self::Raw => "raw",
        }
    }

    /// Returns whether it writes a whole literal of some language, quotes included.
    pub fn is_literal(self) -> bool {
        matches!(self, Self::Json | Self::Sh | Self::Sql)
    }

    pub fn is_url(self) -> bool {
        matches!(self, Self::Url | Self::UrlPath)
    }

    /// Returns what it writes for an absent input.
    pub fn absent(self) -> &'static str {
        match self {
            Self::Json => "null",
            Self::Sql => "NULL",
            Self::Sh => "''",
            Self::Url | Self::UrlPath | Self::Raw => "",
        }
    }

    /// Formats `value`, which is of the type `kind`.
    pub fn apply(self, value: &Json, kind: Kind) -> String {
        let text = plain_text(value, kind);
        match self {
            Self::Json if value.string().is_some() => serde_json::Value::from(text).to_string(),
            Self::Json | Self::Raw => text,
            Self::Sh => single_quoted(&text),
            Self::Sql if value.text().starts_with(['"', '[', '{']) => {
                format!("'{}'", text.replace('\'', "''"))
            }
            Self::Sql => text.to_uppercase(),
            Self::Url => percent_encoded(&text),
            Self::UrlPath => percent_encoded_path(&text),
        }
    }
}

/// Returns a string's contents, or any other value's JSON.
pub fn plain_text(value: &Json, kind: Kind) -> String {
    let text = value.text();
    // JSON Schema counts `5.0` as an integer, but programs do not.
    if kind == Kind::Integer
        && text.contains(['.', 'e', 'E'])
        && let Ok(number) = text.parse::<f64>()
        && number.abs() < MAX_EXACT_INTEGER
    {
        return format!("{number:.0}");
    }
    value.plain()
}
