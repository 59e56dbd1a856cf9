//! The JSON of a chunk or a whole completion. Any field may be missing or null.
//!
//! A long answer has a chunk for every token, so these types borrow from the payload, and box
//! whatever is rare.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::provider::wire::json::{joined_parts, null_as_empty};

/// An event of a stream, or a whole completion.
#[derive(Deserialize)]
pub struct Chunk<'a> {
    #[serde(borrow, default, deserialize_with = "null_as_empty")]
    pub choices: Vec<Choice<'a>>,
    #[serde(borrow)]
    pub system_fingerprint: Option<&'a RawValue>,
    #[serde(borrow)]
    pub model: Option<&'a RawValue>,
    pub usage: Option<Box<Value>>,
    pub error: Option<Box<Value>>,
    /// Without `choices`, either of these is an error's text.
    pub message: Option<IgnoredAny>,
    pub detail: Option<IgnoredAny>,
}

/// One of the answers that were asked for. We ask for one.
#[derive(Deserialize)]
pub struct Choice<'a> {
    pub index: Option<i64>,
    #[serde(borrow)]
    pub delta: Option<Delta<'a>>,
    #[serde(borrow)]
    pub message: Option<Box<Delta<'a>>>,
    pub finish_reason: Option<Box<str>>,
    pub error: Option<Box<Value>>,
}

/// A piece of a message, or all of it.
#[derive(Default, Deserialize)]
pub struct Delta<'a> {
    /// A string, or an array of parts.
    #[serde(borrow)]
    pub content: Option<&'a RawValue>,
    #[serde(borrow)]
    pub refusal: Option<&'a RawValue>,
    #[serde(borrow)]
    pub reasoning_content: Option<&'a RawValue>,
    #[serde(borrow)]
    pub reasoning: Option<&'a RawValue>,
    pub reasoning_details: Option<Vec<Value>>,
    pub extra_content: Option<Box<Value>>,
    #[serde(borrow, default, deserialize_with = "null_as_empty")]
    pub tool_calls: Vec<Fragment<'a>>,
}

/// A piece of a call, or all of it.
#[derive(Deserialize)]
pub struct Fragment<'a> {
    pub index: Option<i64>,
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    #[serde(borrow)]
    pub function: Option<Function<'a>>,
    pub extra_content: Option<Box<Value>>,
}

/// The tool and the arguments of a call.
#[derive(Default, Deserialize)]
pub struct Function<'a> {
    #[serde(borrow)]
    pub name: Option<&'a RawValue>,
    /// A string, or from some servers the object itself.
    #[serde(borrow)]
    pub arguments: Option<&'a RawValue>,
}

/// Returns the text of a `content` field, which is a string or an array of parts.
pub fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        parts => joined_parts(parts, "text", "text"),
    }
}
