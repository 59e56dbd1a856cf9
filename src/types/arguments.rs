//! JSON that keeps its numbers as they were written, so that none is rounded on the way to a tool.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// Leaves room, within what the parser takes, for the lines of a log that hold such a value.
const DEEPEST: usize = 100;

/// One JSON value as text, on one line.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

impl Json {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        // A full parse also refuses what a raw value lets through: lone surrogates and endless nesting.
        if depth(&serde_json::from_str(text)?) > DEEPEST {
            return Err(serde::de::Error::custom(format!(
                "it is nested more than {DEEPEST} deep"
            )));
        }
        RawValue::from_string(compact(text)).map(Self)
    }

    /// `text` as JSON if it is that, else as a JSON string.
    pub fn lenient(text: &str) -> Self {
        Self::parse(text).unwrap_or_else(|_| Self::of(&text.into()))
    }

    pub fn of(value: &Value) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("a JSON value serializes"))
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn value(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }

    pub fn string(&self) -> Option<String> {
        serde_json::from_str(self.text()).ok()
    }

    /// A string's contents, or any other value's JSON.
    pub fn plain(&self) -> String {
        self.string().unwrap_or_else(|| self.text().to_owned())
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        let items: Vec<Box<RawValue>> = serde_json::from_str(self.text()).ok()?;
        Some(items.into_iter().map(Self).collect())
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
    let inside = value.as_array().into_iter().flatten().chain(
        value
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.values()),
    );
    inside.map(|inner| 1 + depth(inner)).max().unwrap_or(0)
}

/// Drops the white space between the tokens of valid JSON.
fn compact(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let mut text = json.to_owned();
    text.retain(|c| {
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    });
    text
}

/// The arguments of one call.
#[derive(Clone, Debug, Default)]
pub struct Arguments(pub IndexMap<String, Json>);

impl Arguments {
    /// Blank text and `null` mean no arguments.
    pub fn parse(text: &str) -> Result<Self, String> {
        if matches!(text.trim(), "" | "null") {
            return Ok(Self::default());
        }
        let json = Json::parse(text).map_err(|error| format!("not valid JSON ({error})"))?;
        let fields: IndexMap<String, Box<RawValue>> =
            serde_json::from_str(json.text()).map_err(|_| "not a JSON object")?;
        Ok(Self(
            fields
                .into_iter()
                .map(|(name, raw)| (name, Json(raw)))
                .collect(),
        ))
    }

    /// `null` counts as absent.
    pub fn get(&self, name: &str) -> Option<&Json> {
        self.0.get(name).filter(|json| !json.is_null())
    }

    pub fn json(&self) -> Json {
        Json(serde_json::value::to_raw_value(&self.0).expect("a map of JSON values serializes"))
    }
}

#[cfg(test)]
mod tests {
    use super::Arguments;

    #[test]
    fn numbers_and_strings_stay_as_written() {
        let arguments = Arguments::parse(
            "{ \"n\" : 123456789012345678901234567890,\n \"s\": [\"a \\\\\", \" \\\" \", 1.10] }",
        )
        .unwrap();
        assert_eq!(
            arguments.json().text(),
            r#"{"n":123456789012345678901234567890,"s":["a \\"," \" ",1.10]}"#
        );
    }
}
