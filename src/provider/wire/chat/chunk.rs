//! The JSON of a chunk or a whole completion. Any field may be missing or null.
//!
//! These are typed and kept small, and not `Value`s, because a long answer has a chunk for every token.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Chunk<'a> {
    #[serde(borrow)]
    pub choices: Option<Vec<Choice<'a>>>,
    pub usage: Option<Box<Value>>,
    pub error: Option<Box<Value>>,
    /// Without `choices`, either of these is an error's text.
    pub message: Option<IgnoredAny>,
    pub detail: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Choice<'a> {
    pub index: Option<i64>,
    #[serde(borrow)]
    pub delta: Option<Box<Delta<'a>>>,
    #[serde(borrow)]
    pub message: Option<Box<Delta<'a>>>,
    pub finish_reason: Option<Box<str>>,
    pub error: Option<Box<Value>>,
}

#[derive(Deserialize)]
pub struct Delta<'a> {
    pub content: Option<Box<Value>>,
    pub refusal: Option<Box<str>>,
    pub reasoning_content: Option<Box<str>>,
    pub reasoning: Option<Box<Value>>,
    pub reasoning_details: Option<Vec<Value>>,
    pub extra_content: Option<Box<Value>>,
    #[serde(borrow)]
    pub tool_calls: Option<Vec<Fragment<'a>>>,
}

#[derive(Deserialize)]
pub struct Fragment<'a> {
    pub index: Option<i64>,
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    #[serde(borrow)]
    pub function: Option<Function<'a>>,
    pub extra_content: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
pub struct Function<'a> {
    pub name: Option<String>,
    /// A string, or from some servers the object itself.
    #[serde(borrow)]
    pub arguments: Option<&'a RawValue>,
}

/// A JSON string's contents, or any other value as it was written.
pub fn unquoted(raw: Option<&RawValue>) -> String {
    raw.map(|raw| serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned()))
        .unwrap_or_default()
}

/// The text of a `content` field, which is a string or an array of parts.
pub fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts
            .iter()
            .filter(|part| part["type"] == "text")
            .filter_map(|part| part["text"].as_str())
            .collect(),
        _ => String::new(),
    }
}
