//! The body of a Chat Completions request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::assemble::ChatAssembler;
use super::history;
use crate::provider::adapt::Adaptation;
use crate::provider::schema;
use crate::provider::wire::cache;
use crate::provider::wire::protocol::{Assembler, Wire};
use crate::provider::wire::request::{WireRequest, set};
use crate::types::message::Definition;

/// `POST /chat/completions`.
pub struct Chat;

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct ChatTool<'a> {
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

impl<'a> ChatTool<'a> {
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

/// Builds the `tools` array as a first attempt sends it.
pub fn write_tools(tools: &[&Definition]) -> Value {
    tools
        .iter()
        .map(|tool| json!(ChatTool::new(tool, schema::parameters(tool))))
        .collect()
}

pub fn tools<'a>(request: &WireRequest<'a>) -> Vec<impl Serialize + use<'a>> {
    request
        .tools()
        .map(|tool| ChatTool::new(tool, request.parameters(tool)))
        .collect()
}

impl Wire for Chat {
    fn endpoint(&self) -> &'static str {
        "chat/completions"
    }

    fn encode(&self, request: &WireRequest) -> Vec<u8> {
        let params = request.params;
        let named = |name: &str| json!({ "type": "function", "function": { "name": name } });
        let format = |schema: Value| {
            let named_schema = json!({ "name": "answer", "schema": schema });
            json!({ "type": "json_schema", "json_schema": named_schema })
        };
        let cap = if request.options.has(Adaptation::MaxCompletionTokens) {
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
        cache::add_fields(request, &mut fields);
        if !params.no_stream {
            fields.insert("stream".into(), true.into());
            if !request.options.has(Adaptation::NoStreamOptions) {
                fields.insert("stream_options".into(), json!({ "include_usage": true }));
            }
        }
        let system = request.system();
        let mut messages =
            history::encode(system.as_deref(), request.request.messages, request.options);
        if cache::needs_marks(request) {
            history::mark_shared_start(&mut messages, request.request.messages, request.options);
        }
        request.to_json("messages", &messages, &tools(request), fields)
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<ChatAssembler>::default()
    }
}
