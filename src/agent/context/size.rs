//! Estimates how many bytes of a request each of its parts takes.

use serde_json::Value;

use crate::types::message::{Content, Definition, Message, Part};

/// The keys and punctuation around a message, a call or a tool.
const MESSAGE_FRAME: usize = 48;
const CALL_FRAME: usize = 72;
const REQUEST_FRAME: usize = 160;
/// An image costs about a thousand tokens, however many bytes it has.
const IMAGE: usize = 4000;

/// The size of `text` as a JSON string.
pub fn text_size(text: &str) -> usize {
    let count = |&escaped: &u8| memchr::memchr_iter(escaped, text.as_bytes()).count();
    text.len() + b"\n\r\t\"\\".iter().map(count).sum::<usize>()
}

/// The size of a message in a request.
pub fn message_size(message: &Message) -> usize {
    let size = match message {
        Message::System(content) | Message::Developer(content) | Message::User(content) => {
            content_size(content)
        }
        Message::Assistant(assistant) => {
            let mut size = text_size(&assistant.think_block) + text_size(&assistant.text);
            for call in &assistant.calls {
                size += CALL_FRAME + call.id.len() + call.name.len() + text_size(&call.arguments);
            }
            // Reasoning that goes back as text takes room too.
            let reasoning = assistant.state.fields.values().filter_map(Value::as_str);
            size + reasoning.map(text_size).sum::<usize>()
        }
        Message::Tool { call_id, output } => {
            call_id.len() + text_size(&output.text) + output.images.len() * IMAGE
        }
    };
    MESSAGE_FRAME + size
}

fn content_size(content: &Content) -> usize {
    let part_size = |part: &Part| match part {
        Part::Text(text) => text_size(text),
        Part::Other(part) => part["text"].as_str().map_or(IMAGE, text_size),
        Part::Image(_) => IMAGE,
    };
    content.parts.iter().map(part_size).sum()
}

/// The size of everything in a request but its messages.
pub fn overhead(system: Option<&str>, tools: &[&Definition], schema: Option<&Value>) -> usize {
    let mut size = REQUEST_FRAME + system.map_or(0, text_size) + schema.map_or(0, json_size);
    for tool in tools {
        size += CALL_FRAME + tool.name.len() + text_size(&tool.description);
        size += json_size(&tool.parameters);
    }
    size
}

fn json_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text_size(text) + 2,
        Value::Array(items) => 2 + items.iter().map(|item| json_size(item) + 1).sum::<usize>(),
        Value::Object(fields) => {
            let sizes = fields
                .iter()
                .map(|(key, field)| key.len() + 4 + json_size(field));
            2 + sizes.sum::<usize>()
        }
        _ => 4,
    }
}
