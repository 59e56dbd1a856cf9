//! The body of a Chat Completions request.

use std::borrow::Cow;
use std::rc::Rc;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::assemble::ChatAssembler;
use super::history;
use crate::provider::adapt::Adaptation;
use crate::provider::schema;
use crate::provider::wire::json::JsonArray;
use crate::provider::wire::protocol::{Assembler, Wire};
use crate::provider::wire::request::{Style, WireRequest, set};
use crate::types::message::{Definition, Message};

/// `POST /chat/completions`.
pub struct Chat;

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    description: &'a str,
    parameters: Cow<'a, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    strict: Option<bool>,
}

impl<'a> Tool<'a> {
    fn new(tool: &'a Definition, parameters: Cow<'a, Value>) -> Self {
        let function = Function {
            name: &tool.name,
            description: &tool.description,
            parameters,
            strict: tool.strict,
        };
        Self { function }
    }
}

/// The `tools` array, as a first request has it.
pub fn write_tools(tools: &[&Definition]) -> Value {
    tools
        .iter()
        .map(|tool| json!(Tool::new(tool, schema::parameters(tool))))
        .collect()
}

/// The items of the `tools` array of `request`.
pub fn tools<'a>(request: &WireRequest<'a>) -> Vec<impl Serialize + use<'a>> {
    let tools = request.request.tools.iter();
    tools
        .map(|tool| Tool::new(tool, request.parameters(tool)))
        .collect()
}

impl Wire for Chat {
    fn endpoint(&self) -> &'static str {
        "chat/completions"
    }

    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn begin_history(&self, request: &WireRequest, history: &mut JsonArray) {
        history::write_system(request.system().as_deref(), history);
    }

    fn write_message(
        &self,
        message: &Message,
        earlier: &[Rc<Message>],
        style: Style,
        history: &mut JsonArray,
    ) {
        history::write_message(message, earlier, style, history);
    }

    fn end_history(&self, messages: &[Rc<Message>], style: Style, history: &mut JsonArray) {
        history::write_result_images(messages, style, history);
    }

    fn write_tools(&self, request: &WireRequest, array: &mut JsonArray) {
        for tool in tools(request) {
            array.push(&tool);
        }
    }

    fn fields(&self, request: &WireRequest) -> Map<String, Value> {
        let params = request.params;
        let named = |name: &str| json!({ "type": "function", "function": { "name": name } });
        let format = |schema: Value| {
            let named_schema = json!({ "name": "answer", "schema": schema });
            json!({ "type": "json_schema", "json_schema": named_schema })
        };
        let cap = if request.style.has(Adaptation::MaxCompletionTokens) {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        let mut fields = Map::new();
        set(&mut fields, "tool_choice", request.tool_choice(named));
        set(
            &mut fields,
            "response_format",
            request.answer_schema().map(format),
        );
        set(&mut fields, "temperature", params.temperature);
        set(&mut fields, cap, params.max_tokens);
        set(
            &mut fields,
            "reasoning_effort",
            params.reasoning_effort.as_deref(),
        );
        if !params.no_stream {
            fields.insert("stream".into(), true.into());
            if !request.style.has(Adaptation::NoStreamOptions) {
                fields.insert("stream_options".into(), json!({ "include_usage": true }));
            }
        }
        fields
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<ChatAssembler>::default()
    }
}
