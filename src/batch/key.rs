//! How a row is recognised from one run to the next.
//!
//! Keys are stored, so what goes into each of them must never change.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use crate::runtime::field_named;
use crate::text::digest_bits;
use crate::types::arguments::{Arguments, Json};

/// A 128-bit digest. It is held as bytes, because a `u128` would pad the entries of large maps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key([u8; 16]);

impl Key {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(digest_bits(bytes).to_be_bytes())
    }

    /// Returns the digest of this key followed by `other`.
    pub fn with(self, other: Self) -> Self {
        Self::of([self.0, other.0].as_flattened())
    }

    /// Reads a key as any version wrote it.
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix('k').unwrap_or(text);
        let bits = u128::from_str_radix(digits, 16).ok()?;
        Some(Self(bits.to_be_bytes()))
    }
}

/// The `k` makes the release that wrote format 1 refuse the file. Otherwise it would know none of
/// the rows, and repeat them all.
impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "k{:032x}", u128::from_be_bytes(self.0))
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse(&text).ok_or_else(|| serde::de::Error::custom("not a key"))
    }
}

/// The parts of a row from which its key is computed.
///
/// Each result records its scheme. A rerun computes a row's key under every recorded scheme, so it
/// still finds the row after `--prompt` or `--id` has changed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyScheme {
    /// The id in this field.
    Id(String),
    /// The values of these fields, which are those that the prompt uses.
    Fields(Vec<String>),
    /// Every field, for a prompt that holds the whole row.
    AllFields,
    /// Every field and the prompt, as in format 1.
    Format1,
}

impl KeyScheme {
    /// Returns the text that identifies the row, or `None` if the row lacks the id field.
    pub fn identity(&self, fields: &Arguments, prompt: Option<&str>) -> Option<String> {
        let identity = match self {
            Self::Id(name) => return id_in(fields, name).map(|id| id_identity(&id)),
            Self::Fields(names) => {
                let values = names
                    .iter()
                    .map(|name| used_value(fields, name).map(|value| value.plain()));
                json!(["fields", values.collect::<Vec<_>>()])
            }
            Self::AllFields => json!(["row", sorted(fields)]),
            Self::Format1 => json!([sorted(fields), prompt, fields.get("id").map(Json::plain)]),
        };
        Some(identity.to_string())
    }
}

/// Returns the key of a row that has `earlier` rows of the same identity above it.
pub fn row_key(identity: &str, earlier: u32) -> Key {
    Key::of(format!("{earlier} {identity}"))
}

/// Returns the identity of the row with this id. `7` and `"7"` are the same id.
pub fn id_identity(id: &Json) -> String {
    json!(["id", id.plain()]).to_string()
}

/// Returns the id in the field `name`. An empty cell is no id.
pub fn id_in(fields: &Arguments, name: &str) -> Option<Json> {
    let id = fields.at(name)?;
    (!id.is_null() && !id.plain().trim().is_empty()).then_some(id)
}

/// Returns the value that a placeholder or a task's input called `name` takes from a row.
pub fn used_value(fields: &Arguments, name: &str) -> Option<Json> {
    let in_any_case = || field_named(fields, name).map(|(_, value)| value.clone());
    fields.at(name).or_else(in_any_case)
}

fn sorted(fields: &Arguments) -> Value {
    let mut value = fields.json().value();
    value.sort_all_objects();
    value
}
