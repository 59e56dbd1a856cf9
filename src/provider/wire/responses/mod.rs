//! The Responses wire, used without state on the server.

mod assemble;

use serde_json::{Map, Value, json};

use crate::provider::{Assembler, Wire, WireRequest, extend_set};
use crate::types::message::{Assistant, Content, Definition, Message, ToolChoice};

pub struct Responses;

impl Wire for Responses {
    fn endpoint(&self) -> &'static str {
        "responses"
    }

    fn body(&self, draft: &WireRequest) -> Map<String, Value> {
        let WireRequest {
            request,
            tuning,
            adaptations,
            ..
        } = draft;
        let input = request.messages.iter().flat_map(|message| match &**message {
            Message::System(said) => vec![write_said("system", said)],
            Message::Developer(said) => vec![write_said("developer", said)],
            Message::User(said) => vec![write_said("user", said)],
            Message::Assistant(assistant) => {
                write_assistant(assistant, !adaptations.no_reasoning && assistant.state.origin == draft.origin)
            }
            Message::Tool { call_id, output } => {
                vec![json!({ "type": "function_call_output", "call_id": call_id, "output": output.text })]
            }
        });
        // Strict mode is this API's default, and it fills in optional inputs.
        let write_tool = |tool: &&Definition| {
            json!({
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": tool.strict.unwrap_or(false),
            })
        };
        let choice = match request.choice {
            ToolChoice::Named(name) => json!({ "type": "function", "name": name }),
            other => json!(other),
        };
        let has_tools = !request.tools.is_empty();
        let format = |schema| json!({ "type": "json_schema", "name": "answer", "schema": schema, "strict": false });
        let mut body = Map::new();
        extend_set(
            &mut body,
            [
                ("model", draft.model.into()),
                ("instructions", request.system.into()),
                ("input", input.collect()),
                (
                    "tools",
                    has_tools
                        .then(|| request.tools.iter().map(write_tool).collect::<Value>())
                        .into(),
                ),
                ("tool_choice", has_tools.then_some(choice).into()),
                (
                    "text",
                    request
                        .schema
                        .map(|schema| json!({ "format": format(schema) }))
                        .into(),
                ),
                ("temperature", tuning.temperature.into()),
                ("max_output_tokens", tuning.max_tokens.into()),
                (
                    "reasoning",
                    tuning
                        .reasoning_effort
                        .as_ref()
                        .map(|effort| json!({ "effort": effort }))
                        .into(),
                ),
                ("store", false.into()),
                (
                    "include",
                    (!adaptations.no_reasoning)
                        .then(|| json!(["reasoning.encrypted_content"]))
                        .into(),
                ),
                ("stream", (!tuning.no_stream).then_some(true).into()),
            ],
        );
        body
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<assemble::ResponsesAssembler>::default()
    }
}

fn write_said(role: &str, said: &Content) -> Value {
    let write_part = |part: &Value| match part["type"].as_str() {
        Some("text") => json!({ "type": "input_text", "text": part["text"] }),
        Some("image_url") => {
            json!({
                "type": "input_image",
                "image_url": part["image_url"]["url"],
                "detail": part["image_url"]["detail"].as_str().unwrap_or("auto"),
            })
        }
        _ => part.clone(),
    };
    let written = json!(said);
    let content = written["content"].as_array().map_or_else(
        || written["content"].clone(),
        |parts| parts.iter().map(write_part).collect(),
    );
    json!({ "role": role, "content": content })
}

/// The items in the order that they came in, or else the text and then the calls.
fn write_assistant(assistant: &Assistant, echo: bool) -> Vec<Value> {
    let mut calls = assistant.calls.iter().map(|call| {
        json!({
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.sendable_arguments(),
        })
    });
    let mut items: Vec<_> = if echo && !assistant.state.items.is_empty() {
        assistant
            .state
            .items
            .iter()
            .filter_map(|item| {
                if item["type"] == "function_call" {
                    calls.next()
                } else {
                    Some(item.clone())
                }
            })
            .collect()
    } else {
        (!assistant.text.is_empty())
            .then(|| message_item(&assistant.text))
            .into_iter()
            .collect()
    };
    items.extend(calls);
    items
}

fn message_item(text: &str) -> Value {
    json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }] })
}
