//! The body of a Messages request.

use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::assemble::MessagesAssembler;
use super::history::History;
use crate::provider::adapt::Adaptation;
use crate::provider::schema;
use crate::provider::wire::cache::{CacheControl, Markable};
use crate::provider::wire::protocol::{Assembler, Wire};
use crate::provider::wire::request::{WireRequest, set};
use crate::types::message::{Message, ProviderState};

const API_VERSION: &str = "2023-06-01";
/// The API requires a limit. This one is for a model whose own is not listed.
const DEFAULT_MAX_TOKENS: u64 = 8192;

/// `POST /messages`.
pub struct Messages;

#[derive(Serialize)]
struct MessagesTool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: Cow<'a, Value>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    strict: bool,
}

/// The parts of a request that a cache entry and a thinking block's signature depend on.
struct Prompt<'a> {
    tools: Vec<Markable<MessagesTool<'a>>>,
    system: String,
    history: History<'a>,
}

impl Wire for Messages {
    fn endpoint(&self) -> &'static str {
        "messages"
    }

    fn headers(&self) -> Vec<(&'static str, String)> {
        vec![("anthropic-version", API_VERSION.to_owned())]
    }

    fn key_header(&self) -> Option<&'static str> {
        Some("x-api-key")
    }

    fn chosen_max_tokens(&self, request: &WireRequest) -> Option<u64> {
        let params = request.params;
        if params.max_tokens.is_some() || params.fields.contains_key("max_tokens") {
            return None;
        }
        let longest = request.max_output_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
        Some(longest.min(request.request.reply_room.unwrap_or(u64::MAX)))
    }

    fn encode(&self, request: &WireRequest) -> Vec<u8> {
        let params = request.params;
        let mut prompt = Prompt::new(request);
        let mut fields = Map::new();

        let mut cache_control = None;
        let mut has_shared_mark = false;
        if !request.options.has(Adaptation::NoCacheFields) {
            cache_control = Some(CacheControl::Ephemeral);
            prompt.history.mark_previous_request();
            has_shared_mark = prompt.history.mark_shared_start(request.request.messages);
        }
        // With marks of their own, the tools and the system prompt are shared by a batch's rows.
        // A request may have four marks, and a later one covers the tools too.
        if !has_shared_mark && let Some(last) = prompt.tools.last_mut() {
            last.cache_control = cache_control;
        }
        if !prompt.system.is_empty() {
            let item = json!({ "type": "text", "text": prompt.system });
            fields.insert(
                "system".into(),
                json!([Markable {
                    item,
                    cache_control
                }]),
            );
        }
        if !request.options.has(Adaptation::NoTopLevelCacheMark) {
            set(
                &mut fields,
                "cache_control",
                cache_control.map(|mark| json!(mark)),
            );
        } else if cache_control.is_some() {
            prompt.history.mark_end();
        }

        let max_tokens = params.max_tokens.or(self.chosen_max_tokens(request));
        set(&mut fields, "max_tokens", max_tokens);
        set(&mut fields, "tool_choice", tool_choice(request));
        set(&mut fields, "output_config", output_config(request));
        set(&mut fields, "temperature", params.temperature);
        if !params.no_stream {
            fields.insert("stream".into(), true.into());
        }
        request.to_json("messages", &prompt.history.turns, &prompt.tools, fields)
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<MessagesAssembler>::default()
    }

    fn bind_state(&self, request: &WireRequest, state: &mut ProviderState) {
        // Text and calls alone are written from the message itself.
        let is_plain = |block: &Value| block["type"] == "text" || block["type"] == "tool_use";
        if state.blocks.iter().all(is_plain) {
            state.blocks.clear();
        } else {
            state.binding = Prompt::new(request).history.binding(&state.blocks);
        }
    }
}

impl<'a> Prompt<'a> {
    fn new(request: &WireRequest<'a>) -> Self {
        let mut system = Vec::from_iter(request.system());
        let mut messages = request.request.messages;
        while let Some((first, rest)) = messages.split_first()
            && let Message::System(content) | Message::Developer(content) = first.as_ref()
        {
            system.push(content.text().into());
            messages = rest;
        }
        system.retain(|text| !text.trim().is_empty());
        let system = system.join("\n\n");

        let tools = tools(request);
        let set_by_user = ["tools", "system"].map(|name| request.params.fields.get(name));
        let mut history = History::after(&(request.model, &tools, &system, set_by_user));
        for message in messages {
            history.push(message, request.options);
        }
        Self {
            tools,
            system,
            history,
        }
    }
}

fn tools<'a>(request: &WireRequest<'a>) -> Vec<Markable<MessagesTool<'a>>> {
    let mut tools = Vec::new();
    for tool in request.tools() {
        let strict = tool.strict == Some(true);
        let mut input_schema = request.parameters(tool);
        if strict {
            input_schema = Cow::Owned(schema::closed_without_bounds(&input_schema));
        }
        tools.push(Markable::from(MessagesTool {
            name: &tool.name,
            description: &tool.description,
            input_schema,
            strict,
        }));
    }
    tools
}

fn tool_choice(request: &WireRequest) -> Option<Value> {
    let choice = request.tool_choice(|name| json!({ "type": "tool", "name": name }))?;
    Some(match choice.as_str() {
        Some("required") => json!({ "type": "any" }),
        Some(kind) => json!({ "type": kind }),
        None => choice,
    })
}

fn output_config(request: &WireRequest) -> Option<Map<String, Value>> {
    let format = |written: Value| json!({ "type": "json_schema", "schema": schema::closed_without_bounds(&written) });
    let mut config = Map::new();
    set(
        &mut config,
        "effort",
        request.params.reasoning_effort.as_deref(),
    );
    set(&mut config, "format", request.answer_schema().map(format));
    (!config.is_empty()).then_some(config)
}
