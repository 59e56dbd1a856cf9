//! OpenAI's `messages` array, written and read.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::calls::Calls;
use super::chunk::{Delta, text_of};
use crate::provider::extend_set;
use crate::types::message::{Assistant, Message, ToolCall};

/// Reasoning goes back only if it came from `echo_to`.
pub fn write_messages(
    system: Option<&str>,
    messages: &[impl std::borrow::Borrow<Message>],
    echo_to: Option<&str>,
) -> Value {
    let system = system.map(|text| json!({ "role": "system", "content": text }));
    let rest = messages.iter().map(|message| match message.borrow() {
        Message::Assistant(assistant) => {
            write_assistant(assistant, echo_to == Some(&assistant.state.origin))
        }
        other => json!(other),
    });
    system.into_iter().chain(rest).collect()
}

fn write_assistant(assistant: &Assistant, echo: bool) -> Value {
    let write_call = |call: &ToolCall| {
        let mut written = json!({
            "id": call.id,
            "type": "function",
            "function": { "name": call.name, "arguments": call.sendable_arguments() },
        });
        if let Some(extra) = call.extra_content.as_ref().filter(|_| echo) {
            written["extra_content"] = extra.clone();
        }
        written
    };
    let has_calls = !assistant.calls.is_empty();
    let content = (!has_calls || !assistant.text.is_empty()).then_some(assistant.text.as_str());
    let mut message = Map::from_iter([
        ("role".into(), "assistant".into()),
        ("content".into(), content.into()),
    ]);
    extend_set(
        &mut message,
        [(
            "tool_calls",
            has_calls
                .then(|| assistant.calls.iter().map(write_call).collect::<Value>())
                .into(),
        )],
    );
    message.extend(
        assistant
            .state
            .fields
            .iter()
            .filter(|_| echo)
            .map(|(key, value)| (key.clone(), value.clone())),
    );
    message.into()
}

/// Reads an array of messages, alone or under `messages`. Their reasoning is meant for `origin`.
pub fn read_messages(text: &str, origin: &str) -> Result<Vec<Message>, String> {
    #[derive(Deserialize)]
    struct Wrapped<'a> {
        #[serde(borrow)]
        messages: Vec<&'a RawValue>,
    }
    let list = if text.trim_start().starts_with('{') {
        serde_json::from_str::<Wrapped>(text).map(|body| body.messages)
    } else {
        serde_json::from_str(text)
    };
    let read = |raw: &RawValue| -> serde_json::Result<Message> {
        let mut value: Value = serde_json::from_str(raw.get())?;
        if value["role"] == "assistant" {
            let mut assistant = assistant_of(serde_json::from_str(raw.get())?);
            let reasoning = ["reasoning_content", "reasoning_details", "extra_content"]
                .into_iter()
                .filter(|key| !value[key].is_null());
            assistant.state.fields = reasoning
                .map(|key| (key.to_owned(), value[key].clone()))
                .collect();
            assistant.state.origin = origin.to_owned();
            return Ok(Message::Assistant(assistant));
        }
        if value["role"] == "tool" {
            value["content"] = text_of(&value["content"]).into();
        }
        serde_json::from_value(value)
    };
    let list = list.map_err(|cause| cause.to_string())?;
    list.into_iter()
        .enumerate()
        .map(|(at, raw)| read(raw).map_err(|cause| format!("message {}: {cause}", at + 1)))
        .collect()
}

/// Reads an assistant message, alone or in a whole completion.
pub fn read_assistant(text: &str) -> Result<Assistant, String> {
    let invalid = |cause: serde_json::Error| cause.to_string();
    let value: Value = serde_json::from_str(text).map_err(invalid)?;
    let message = if value["role"] == "assistant" || value["tool_calls"].is_array() {
        serde_json::from_str(text).map_err(invalid)?
    } else if value["choices"][0]["finish_reason"] == "length" {
        return Err(
            "the completion was cut by its token limit, so its calls may be incomplete".into(),
        );
    } else {
        let chunk: super::chunk::Chunk = serde_json::from_str(text).map_err(invalid)?;
        *chunk
            .choices
            .into_iter()
            .flatten()
            .find_map(|choice| choice.message)
            .ok_or("it holds no assistant message")?
    };
    Ok(assistant_of(message))
}

fn assistant_of(message: Delta) -> Assistant {
    let mut calls = Calls::default();
    message
        .tool_calls
        .into_iter()
        .flatten()
        .for_each(|call| calls.add(call, true));
    Assistant {
        text: message.content.as_deref().map(text_of).unwrap_or_default(),
        calls: calls.finish(),
        ..Assistant::default()
    }
}
