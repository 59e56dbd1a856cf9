//! Messages in the form that OpenTelemetry gives them, for those who ask for content.

use serde_json::{Value, json};

use crate::text::head;
use crate::types::call::Call;
use crate::types::message::{Assistant, Message};

/// The most that is kept of each text. It bounds the memory of spans
/// that wait for a collector.
const MAX_TEXT_BYTES: usize = 8 * 1024;

pub fn shortened(text: &str) -> String {
    let kept = head(text, MAX_TEXT_BYTES);
    if kept.len() < text.len() {
        return format!("{kept}…");
    }
    text.to_owned()
}

pub fn text_part(text: &str) -> Value {
    json!({ "type": "text", "content": shortened(text) })
}

pub fn of_message(message: &Message) -> Value {
    let role = match message {
        Message::Assistant(assistant) => return of_assistant(assistant),
        Message::System(_) | Message::Developer(_) => "system",
        Message::User(_) => "user",
        Message::Tool { .. } => "tool",
    };
    json!({ "role": role, "parts": [text_part(&message.text())] })
}

pub fn of_assistant(assistant: &Assistant) -> Value {
    let mut parts = Vec::new();
    if !assistant.text.is_empty() {
        parts.push(text_part(&assistant.text));
    }
    for call in &assistant.calls {
        let arguments = shortened(&call.arguments);
        parts.push(json!({ "type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments }));
    }
    json!({ "role": "assistant", "parts": parts })
}

pub fn of_result(call: &Call) -> Value {
    let response = shortened(call.result.output.as_deref().unwrap_or_default());
    let part = json!({ "type": "tool_call_response", "id": call.id, "response": response });
    json!({ "role": "tool", "parts": [part] })
}
