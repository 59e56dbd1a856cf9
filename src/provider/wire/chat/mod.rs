//! The Chat Completions wire.

mod assemble;
mod calls;
mod chunk;
mod history;

use serde_json::{Map, Value, json};

pub use self::history::{read_assistant, read_messages, write_messages};
use crate::provider::{Assembler, Wire, WireRequest, extend_set};
use crate::types::message::{Definition, ToolChoice};

pub struct Chat;

/// The `tools` array of a request.
pub fn write_tools(tools: &[&Definition]) -> Value {
    tools
        .iter()
        .map(|tool| {
            let mut function = json!({ "name": tool.name, "description": tool.description, "parameters": tool.parameters });
            if let Some(strict) = tool.strict {
                function["strict"] = strict.into();
            }
            json!({ "type": "function", "function": function })
        })
        .collect()
}

impl Wire for Chat {
    fn endpoint(&self) -> &'static str {
        "chat/completions"
    }

    fn body(&self, draft: &WireRequest) -> Map<String, Value> {
        let WireRequest {
            request,
            tuning,
            adaptations,
            ..
        } = draft;
        let echo_to = (!adaptations.no_reasoning).then_some(draft.origin);
        let choice = match request.choice {
            ToolChoice::Named(name) => json!({ "type": "function", "function": { "name": name } }),
            other => json!(other),
        };
        let has_tools = !request.tools.is_empty();
        let format = |schema| json!({ "type": "json_schema", "json_schema": { "name": "answer", "schema": schema } });
        let cap = if adaptations.max_completion_tokens {
            "max_completion_tokens"
        } else {
            "max_tokens"
        };
        let asks_for_usage = !tuning.no_stream && !adaptations.no_stream_options;
        let mut body = Map::new();
        extend_set(
            &mut body,
            [
                ("model", draft.model.into()),
                (
                    "messages",
                    write_messages(request.system, request.messages, echo_to),
                ),
                (
                    "tools",
                    has_tools.then(|| write_tools(request.tools)).into(),
                ),
                ("tool_choice", has_tools.then_some(choice).into()),
                ("response_format", request.schema.map(format).into()),
                ("temperature", tuning.temperature.into()),
                (cap, tuning.max_tokens.into()),
                (
                    "reasoning_effort",
                    tuning.reasoning_effort.as_deref().into(),
                ),
                ("stream", (!tuning.no_stream).then_some(true).into()),
                (
                    "stream_options",
                    asks_for_usage
                        .then(|| json!({ "include_usage": true }))
                        .into(),
                ),
            ],
        );
        body
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<assemble::ChatAssembler>::default()
    }
}
