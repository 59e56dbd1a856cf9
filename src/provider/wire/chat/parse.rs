//! Reads messages that a user gives in the shape of Chat Completions.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::calls::{Calls, Delivery};
use super::chunk::{Chunk, Delta, text_of};
use crate::provider::wire::think;
use crate::types::message::{Assistant, Content, Image, Message, Part, ToolOutput};

/// The provider-specific fields of an assistant message.
const STATE_FIELDS: [&str; 4] = [
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "extra_content",
];

#[derive(Deserialize)]
struct Body<'a> {
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum InputMessage {
    System(InputContent),
    Developer(InputContent),
    User(InputContent),
    Assistant(serde_json::Map<String, Value>),
    Tool {
        tool_call_id: String,
        #[serde(default)]
        content: Value,
    },
}

#[derive(Deserialize)]
struct InputContent {
    content: Value,
    name: Option<String>,
}

/// Reads an array of messages, alone or under `messages`. Reasoning is marked as from `origin`.
pub fn read_messages(text: &str, origin: &str) -> Result<Vec<Message>, String> {
    let list = if text.trim_start().starts_with('{') {
        serde_json::from_str::<Body>(text).map(|body| body.messages)
    } else {
        serde_json::from_str(text)
    };
    let mut messages = Vec::new();
    for (at, raw) in list
        .map_err(|cause| cause.to_string())?
        .into_iter()
        .enumerate()
    {
        let message = read_message(raw.get(), origin);
        messages.push(message.map_err(|cause| format!("message {}: {cause}", at + 1))?);
    }
    Ok(messages)
}

/// Reads an assistant message, alone or in a whole completion.
pub fn read_assistant(text: &str) -> Result<Assistant, String> {
    let invalid = |cause: serde_json::Error| cause.to_string();
    let value: Value = serde_json::from_str(text).map_err(invalid)?;
    if value["choices"][0]["finish_reason"] == "length" {
        return Err(
            "the completion was cut by its token limit, so its calls may be incomplete".into(),
        );
    }
    let message = if value["role"] == "assistant" || value["tool_calls"].is_array() {
        serde_json::from_str(text).map_err(invalid)?
    } else {
        let completion: Chunk = serde_json::from_str(text).map_err(invalid)?;
        let message = completion
            .choices
            .into_iter()
            .find_map(|choice| choice.message);
        *message.ok_or("it holds no assistant message")?
    };
    assistant_of(message).map_err(invalid)
}

fn read_message(text: &str, origin: &str) -> serde_json::Result<Message> {
    // Parse to a `Value` first, so that an error names no line inside the message.
    let value: Value = serde_json::from_str(text)?;
    Ok(match InputMessage::deserialize(value)? {
        InputMessage::System(given) => Message::System(content_of(given)?),
        InputMessage::Developer(given) => Message::Developer(content_of(given)?),
        InputMessage::User(given) => Message::User(content_of(given)?),
        InputMessage::Assistant(mut fields) => {
            let mut assistant = assistant_of(serde_json::from_str(text)?)?;
            fields.retain(|key, value| STATE_FIELDS.contains(&key.as_str()) && !value.is_null());
            assistant.state.fields = fields;
            assistant.state.origin = origin.to_owned();
            Message::Assistant(assistant)
        }
        InputMessage::Tool {
            tool_call_id,
            content,
        } => {
            let parts = content.as_array().into_iter().flatten();
            let output = ToolOutput {
                is_error: false,
                text: text_of(&content),
                images: parts.filter_map(image_of).collect(),
            };
            Message::Tool {
                call_id: tool_call_id,
                output,
            }
        }
    })
}

fn content_of(given: InputContent) -> serde_json::Result<Content> {
    let parts = match given.content {
        Value::String(text) => vec![Part::Text(text)],
        Value::Array(parts) => parts.into_iter().map(part_of).collect(),
        _ => {
            return Err(serde::de::Error::custom(
                "`content` is a string or an array of parts",
            ));
        }
    };
    Ok(Content {
        given: None,
        shared_parts: 0,
        parts,
        name: given.name,
    })
}

fn part_of(part: Value) -> Part {
    // A part with a further key, such as `cache_control`, must be sent unchanged.
    let has_two_keys = part.as_object().is_some_and(|keys| keys.len() == 2);
    if let Some(image) = image_of(&part) {
        Part::Image(image)
    } else if has_two_keys
        && part["type"] == "text"
        && let Some(text) = part["text"].as_str()
    {
        Part::Text(text.to_owned())
    } else {
        Part::Other(part)
    }
}

fn image_of(part: &Value) -> Option<Image> {
    let image = &part["image_url"];
    let url = image["url"].as_str().or(image.as_str())?;
    Some(Image {
        url: url.to_owned().into(),
        detail: image["detail"].as_str().map(str::to_owned),
    })
}

fn assistant_of(message: Delta) -> serde_json::Result<Assistant> {
    let mut calls = Calls::default();
    for call in message.tool_calls {
        calls.add(call, Delivery::Whole)?;
    }
    let mut assistant = Assistant {
        calls: calls.finish(),
        ..Assistant::default()
    };
    if let Some(content) = message.content {
        assistant.text = text_of(&serde_json::from_str(content.get())?);
    }
    think::split_off(&mut assistant);
    Ok(assistant)
}
