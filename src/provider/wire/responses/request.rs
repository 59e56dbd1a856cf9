//! The body of a Responses request.

use std::borrow::Cow;
use std::rc::Rc;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::assemble::{ResponsesAssembler, message_item};
use crate::provider::adapt::Adaptation;
use crate::provider::wire::json::JsonArray;
use crate::provider::wire::protocol::{Assembler, Wire};
use crate::provider::wire::request::{Style, WireRequest, set};
use crate::provider::wire::think;
use crate::types::message::{Assistant, Content, Image, Message, Part, ToolOutput, Usage};

/// `POST /responses`.
pub struct Responses;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    FunctionCall {
        call_id: Cow<'a, str>,
        name: &'a str,
        arguments: &'a str,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: Input<'a>,
    },
    #[serde(untagged)]
    Message { role: &'a str, content: Input<'a> },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Input<'a> {
    Text(&'a str),
    Parts(Vec<InputPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum InputPart<'a> {
    InputText {
        text: &'a str,
    },
    InputImage {
        image_url: &'a str,
        detail: &'a str,
    },
    #[serde(untagged)]
    Other(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Cow<'a, Value>,
    strict: bool,
}

impl Wire for Responses {
    fn endpoint(&self) -> &'static str {
        "responses"
    }

    fn history_field(&self) -> &'static str {
        "input"
    }

    fn write_message(
        &self,
        message: &Message,
        _earlier: &[Rc<Message>],
        style: Style,
        history: &mut JsonArray,
    ) {
        match message {
            Message::System(content) => history.push(&Item::message("system", content)),
            Message::Developer(content) => history.push(&Item::message("developer", content)),
            Message::User(content) => history.push(&Item::message("user", content)),
            Message::Assistant(assistant) => write_assistant(assistant, style, history),
            Message::Tool { call_id, output } => {
                history.push(&Item::result(call_id, output, style))
            }
        }
    }

    fn write_tools(&self, request: &WireRequest, tools: &mut JsonArray) {
        for tool in request.request.tools {
            tools.push(&Tool {
                name: &tool.name,
                description: &tool.description,
                parameters: request.parameters(tool),
                // Strict mode is this API's default, and it fills in optional inputs.
                strict: tool.strict.unwrap_or(false),
            });
        }
    }

    fn fields(&self, request: &WireRequest) -> Map<String, Value> {
        let params = request.params;
        let named = |name: &str| json!({ "type": "function", "name": name });
        let text = |schema: Value| {
            let format = json!({
                "type": "json_schema",
                "name": "answer",
                "schema": schema,
                "strict": false,
            });
            json!({ "format": format })
        };
        let reasoning = params
            .reasoning_effort
            .as_ref()
            .map(|effort| json!({ "effort": effort }));
        let mut fields = Map::new();
        set(&mut fields, "instructions", request.system());
        set(&mut fields, "tool_choice", request.tool_choice(named));
        set(&mut fields, "text", request.answer_schema().map(text));
        set(&mut fields, "temperature", params.temperature);
        set(&mut fields, "max_output_tokens", params.max_tokens);
        set(&mut fields, "reasoning", reasoning);
        fields.insert("store".into(), false.into());
        if !request.style.has(Adaptation::NoReasoning) {
            fields.insert("include".into(), json!(["reasoning.encrypted_content"]));
        }
        if !params.no_stream {
            fields.insert("stream".into(), true.into());
        }
        fields
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<ResponsesAssembler>::default()
    }

    /// Local servers say `completed` of a reply that the cap or the window has cut.
    fn was_cut_short(&self, request: &WireRequest, usage: &Usage, window: Option<u64>) -> bool {
        let cap = match request.params.fields.get("max_output_tokens") {
            Some(set_by_user) => set_by_user.as_u64(),
            None => request.params.max_tokens,
        };
        cap == Some(usage.output_tokens) || window == Some(usage.total())
    }
}

impl<'a> Item<'a> {
    fn message(role: &'a str, content: &'a Content) -> Self {
        let content = match content.parts.as_slice() {
            [] => Input::Text(""),
            [Part::Text(text)] => Input::Text(text),
            parts => Input::Parts(parts.iter().map(InputPart::new).collect()),
        };
        Self::Message { role, content }
    }

    fn result(call_id: &'a str, output: &'a ToolOutput, style: Style) -> Self {
        let images = style.images_of(output);
        let text = &output.text;
        let output = if images.is_empty() {
            Input::Text(text)
        } else {
            let mut parts = vec![InputPart::InputText { text }];
            parts.extend(images.iter().map(InputPart::image));
            Input::Parts(parts)
        };
        Self::FunctionCallOutput {
            call_id: style.call_id(call_id),
            output,
        }
    }
}

impl<'a> InputPart<'a> {
    fn new(part: &'a Part) -> Self {
        match part {
            Part::Text(text) => Self::InputText { text },
            Part::Image(image) => Self::image(image),
            Part::Other(part) => match part["text"].as_str() {
                Some(text) if part["type"] == "text" => Self::InputText { text },
                _ => Self::Other(part),
            },
        }
    }

    fn image(image: &'a Image) -> Self {
        Self::InputImage {
            image_url: &image.url,
            detail: image.detail.as_deref().unwrap_or("auto"),
        }
    }
}

/// Writes the items in the order that they came in, or else the text and then the calls.
fn write_assistant(assistant: &Assistant, style: Style, history: &mut JsonArray) {
    let mut calls = assistant.calls.iter().map(|call| Item::FunctionCall {
        call_id: style.call_id(&call.id),
        name: &call.name,
        arguments: call.sendable_arguments(),
    });
    let text = think::rejoined(assistant);
    if style.echoes(assistant) && !assistant.state.items.is_empty() {
        for item in &assistant.state.items {
            if item["type"] != "function_call" {
                history.push(item);
            } else if let Some(call) = calls.next() {
                history.push(&call);
            }
        }
    } else if !text.is_empty() {
        history.push(&message_item(&text));
    }
    for call in calls {
        history.push(&call);
    }
}
