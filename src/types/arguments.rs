//! JSON that keeps its numbers as they were written, so that none is rounded on the way to a tool.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::secrets::Masker;

/// Leaves room, within what the parser takes, for the lines of a log that hold such a value.
const MAX_DEPTH: usize = 100;

/// One JSON value as text, on one line. Its clones share the text.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Json(Arc<RawValue>);

impl Json {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        // A full parse refuses what a raw value lets through: lone surrogates and endless nesting.
        if depth(&serde_json::from_str(text)?) > MAX_DEPTH {
            let problem = format!("it is nested more than {MAX_DEPTH} deep");
            return Err(serde::de::Error::custom(problem));
        }
        Ok(Self(RawValue::from_string(compact(text))?.into()))
    }

    /// Parses `text` as JSON, or else takes it as a string.
    pub fn lenient(text: &str) -> Self {
        Self::parse(text).unwrap_or_else(|_| Self::of(&text.into()))
    }

    pub fn of(value: &Value) -> Self {
        Self::serialized(value)
    }

    pub fn array(items: &[Self]) -> Self {
        Self::serialized(&items)
    }

    /// `value` must have no map whose keys are not strings.
    pub fn serialized(value: &impl Serialize) -> Self {
        Self(
            serde_json::value::to_raw_value(value)
                .expect("JSON values serialize")
                .into(),
        )
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    /// Returns the parsed value, in which a very long number is rounded.
    pub fn value(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }

    /// Returns the contents, if it is a string.
    pub fn string(&self) -> Option<String> {
        serde_json::from_str(self.text()).ok()
    }

    /// Returns a string's contents, or any other value's JSON.
    pub fn plain(&self) -> String {
        self.string().unwrap_or_else(|| self.text().to_owned())
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        let items: Vec<Arc<RawValue>> = serde_json::from_str(self.text()).ok()?;
        Some(items.into_iter().map(Self).collect())
    }

    pub fn fields(&self) -> Option<Arguments> {
        let fields: IndexMap<String, Arc<RawValue>> = serde_json::from_str(self.text()).ok()?;
        let fields = fields.into_iter().map(|(name, raw)| (name, Self(raw)));
        Some(Arguments(fields.collect()))
    }

    /// A value with no secret keeps its text, and so every digit of a long number.
    pub fn masked(&self, masker: &Masker) -> Self {
        let value = self.value();
        let masked = masker.masked_json(&value);
        if masked == value {
            return self.clone();
        }
        Self::of(&masked)
    }

    /// Returns the same text for equal values, whatever their escapes and their order of keys.
    pub fn canonical(&self) -> String {
        if let Some(Arguments(mut fields)) = self.fields() {
            fields.sort_keys();
            let pair = |(key, field): (&String, &Self)| format!("{key:?}:{}", field.canonical());
            return format!("{{{}}}", Vec::from_iter(fields.iter().map(pair)).join(","));
        }
        if let Some(items) = self.items() {
            let items = Vec::from_iter(items.iter().map(Self::canonical));
            return format!("[{}]", items.join(","));
        }
        match self.value() {
            Value::String(text) => format!("{text:?}"),
            Value::Number(_) if self.text().contains('.') && !self.text().contains(['e', 'E']) => {
                let digits = self.text().trim_end_matches('0');
                digits.trim_end_matches('.').to_owned()
            }
            _ => self.text().to_owned(),
        }
    }

    pub fn is_null(&self) -> bool {
        self.text() == "null"
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(|value| Self::of(&value))
    }
}

fn depth(value: &Value) -> usize {
    let deepest_inside = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(fields) => fields.values().map(depth).max(),
        _ => None,
    };
    deepest_inside.map_or(0, |inside| inside + 1)
}

/// Drops the white space between the tokens of valid JSON.
fn compact(json: &str) -> String {
    let mut compacted = String::with_capacity(json.len());
    let mut copied = 0;
    let mut in_string = false;
    let mut is_escaped = false;
    for (at, byte) in json.bytes().enumerate() {
        if byte == b'"' && !is_escaped {
            in_string = !in_string;
        } else if !in_string && byte.is_ascii_whitespace() {
            compacted.push_str(&json[copied..at]);
            copied = at + 1;
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    compacted.push_str(&json[copied..]);
    compacted
}

/// The arguments of one call, by name.
#[derive(Clone, Debug, Default)]
pub struct Arguments(pub IndexMap<String, Json>);

impl Arguments {
    /// Reads a JSON object. Blank text and `null` mean no arguments.
    pub fn parse(text: &str) -> Result<Self, String> {
        if matches!(text.trim(), "" | "null") {
            return Ok(Self::default());
        }
        let json = Json::parse(text).map_err(|error| format!("not valid JSON ({error})"))?;
        json.fields().ok_or_else(|| "not a JSON object".to_owned())
    }

    /// An argument that is `null` counts as absent.
    pub fn get(&self, name: &str) -> Option<&Json> {
        self.0.get(name).filter(|json| !json.is_null())
    }

    /// Returns the field called `path`, or else the one that its dots lead to through objects.
    pub fn at(&self, path: &str) -> Option<Json> {
        if let Some(value) = self.0.get(path) {
            return Some(value.clone());
        }
        path.rmatch_indices('.').find_map(|(dot, _)| {
            let object = self.0.get(&path[..dot])?.fields()?;
            object.at(&path[dot + 1..])
        })
    }

    /// Returns a string argument, which is empty if it is absent.
    pub fn string(&self, name: &str) -> String {
        self.get(name).and_then(Json::string).unwrap_or_default()
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|json| json.text() == "true")
    }

    /// Returns a whole number, which JSON Schema lets a model write as `5.0`.
    pub fn count(&self, name: &str) -> Option<u64> {
        Some(self.get(name)?.value().as_f64()? as u64)
    }

    pub fn json(&self) -> Json {
        Json::serialized(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::Arguments;

    #[test]
    fn numbers_and_strings_stay_as_written() {
        let text = r#"{ "n" : 123456789012345678901234567890,
            "s": ["a \\", " \" ", 1.10] }"#;
        assert_eq!(
            Arguments::parse(text).unwrap().json().text(),
            r#"{"n":123456789012345678901234567890,"s":["a \\"," \" ",1.10]}"#
        );
    }
}
