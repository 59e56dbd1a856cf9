//! The body of a Responses request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::assemble::{ResponsesAssembler, message_item};
use crate::provider::adapt::Adaptation;
use crate::provider::wire::protocol::{Assembler, Wire};
use crate::provider::wire::request::{EncodeOptions, WireRequest, set};
use crate::provider::wire::{cache, think};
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
    #[serde(untagged)]
    Other(Cow<'a, Value>),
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
    InputFile {
        #[serde(flatten)]
        file: &'a Value,
    },
    #[serde(untagged)]
    Other(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ResponsesTool<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Cow<'a, Value>,
    strict: bool,
}

impl Wire for Responses {
    fn endpoint(&self) -> &'static str {
        "responses"
    }

    fn encode(&self, request: &WireRequest) -> Vec<u8> {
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
        if !request.options.has(Adaptation::NoReasoning) {
            fields.insert("include".into(), json!(["reasoning.encrypted_content"]));
        }
        cache::add_fields(request, &mut fields);
        if !params.no_stream {
            fields.insert("stream".into(), true.into());
        }
        request.to_json("input", &input(request), &tools(request), fields)
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<ResponsesAssembler>::default()
    }

    /// Detects a reply that hit the token limit or the window, which local servers call
    /// `completed`.
    fn hit_token_limit(&self, request: &WireRequest, usage: &Usage, window: Option<u64>) -> bool {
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

    fn result(call_id: &'a str, output: &'a ToolOutput, options: EncodeOptions) -> Self {
        let images = options.images_of(output);
        let text = &output.text;
        let output = if images.is_empty() {
            Input::Text(text)
        } else {
            let mut parts = vec![InputPart::InputText { text }];
            parts.extend(images.iter().map(InputPart::image));
            Input::Parts(parts)
        };
        Self::FunctionCallOutput {
            call_id: options.call_id(call_id),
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
                _ if part["type"] == "file" && part["file"].is_object() => Self::InputFile {
                    file: &part["file"],
                },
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

fn tools<'a>(request: &WireRequest<'a>) -> Vec<ResponsesTool<'a>> {
    let mut tools = Vec::new();
    for tool in request.tools() {
        tools.push(ResponsesTool {
            name: &tool.name,
            description: &tool.description,
            parameters: request.parameters(tool),
            // Strict mode is this API's default, and it fills in optional inputs.
            strict: tool.strict.unwrap_or(false),
        });
    }
    tools
}

fn input<'a>(request: &WireRequest<'a>) -> Vec<Item<'a>> {
    let options = request.options;
    let mut items = Vec::new();
    for message in request.request.messages {
        match message.as_ref() {
            Message::System(content) => items.push(Item::message("system", content)),
            Message::Developer(content) => items.push(Item::message("developer", content)),
            Message::User(content) => items.push(Item::message("user", content)),
            Message::Assistant(assistant) => push_assistant(assistant, options, &mut items),
            Message::Tool { call_id, output } => items.push(Item::result(call_id, output, options)),
        }
    }
    items
}

/// Adds a reply's items in the order that the server sent them, or else its text and then its calls.
fn push_assistant<'a>(assistant: &'a Assistant, options: EncodeOptions, items: &mut Vec<Item<'a>>) {
    let mut calls = assistant.calls.iter().map(|call| Item::FunctionCall {
        call_id: options.call_id(&call.id),
        name: &call.name,
        arguments: call.sendable_arguments(),
    });
    let text = think::with_think_block(assistant);
    if options.sends_reasoning(assistant) && !assistant.state.items.is_empty() {
        for item in &assistant.state.items {
            if item["type"] != "function_call" {
                items.push(Item::Other(Cow::Borrowed(item)));
            } else {
                items.extend(calls.next());
            }
        }
    } else if !text.is_empty() {
        items.push(Item::Other(Cow::Owned(message_item(&text))));
    }
    items.extend(calls);
}
