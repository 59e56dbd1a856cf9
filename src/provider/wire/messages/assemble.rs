//! Builds one reply from the events of a message.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::provider::error::ProviderError;
use crate::provider::wire::json::{null_as_empty, parse_payload, unquoted};
use crate::provider::wire::protocol::{
    Assembled, Assembler, Completeness, StreamDelta, StreamStatus,
};
use crate::provider::wire::usage;
use crate::text::clip;
use crate::types::message::{Assistant, Finish, Reply, ToolCall};

/// An event, or a whole message. Any field may be missing or null.
#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(borrow)]
    r#type: Option<&'a RawValue>,
    index: Option<i64>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    content_block: Option<&'a RawValue>,
    #[serde(borrow)]
    delta: Option<Delta<'a>>,
    usage: Option<Map<String, Value>>,
    error: Option<Box<Value>>,
}

/// A message as `message_start` begins it, or as a body holds all of it.
#[derive(Deserialize)]
struct WholeMessage<'a> {
    #[serde(borrow, default, deserialize_with = "null_as_empty")]
    content: Vec<&'a RawValue>,
    #[serde(default)]
    model: Value,
    stop_reason: Option<String>,
    stop_details: Option<Box<Value>>,
    usage: Option<Map<String, Value>>,
}

/// A change to a block, or to the message.
#[derive(Default, Deserialize)]
struct Delta<'a> {
    #[serde(borrow)]
    r#type: Option<&'a RawValue>,
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    #[serde(borrow)]
    thinking: Option<&'a RawValue>,
    #[serde(borrow)]
    partial_json: Option<&'a RawValue>,
    signature: Option<String>,
    stop_reason: Option<String>,
    stop_details: Option<Box<Value>>,
}

/// A block's `input` as it was written, so that no number in it is rounded.
#[derive(Deserialize)]
struct BlockInput<'a> {
    #[serde(borrow)]
    input: Option<&'a RawValue>,
}

/// The state of a Messages reply.
#[derive(Default)]
pub struct MessagesAssembler {
    blocks: Vec<PartialBlock>,
    /// The position of the latest block with each index.
    by_index: BTreeMap<Option<i64>, usize>,
    stop_reason: String,
    explanation: Option<String>,
    model: Option<String>,
    has_started: bool,
    has_ended: bool,
    /// Counts are cumulative, so a later one replaces an earlier one.
    usage: Map<String, Value>,
}

#[derive(Default)]
struct PartialBlock {
    /// The block as it began, with its signature once that has come.
    fields: Map<String, Value>,
    /// Its text or its thinking.
    text: String,
    /// The input that it began with, which counts only if none is streamed.
    first_input: String,
    streamed_input: String,
    is_open: bool,
}

impl Assembler for MessagesAssembler {
    fn read_event(
        &mut self,
        data: &str,
        shown: &mut StreamDelta,
    ) -> Result<StreamStatus, ProviderError> {
        let malformed = |cause| ProviderError::malformed(&cause, data);
        let event = parse(data)?;
        match unquoted(event.r#type).map_err(malformed)?.as_ref() {
            "message_start" => {
                if std::mem::replace(&mut self.has_started, true) {
                    let problem = "the server began another reply in the middle of one";
                    return Err(ProviderError::cut(problem));
                }
                self.start_message(event.message.map_or("{}", RawValue::get), shown)?;
            }
            "content_block_start" => {
                let block = event.content_block.map_or("{}", RawValue::get);
                self.start_block(event.index, block, shown)
                    .map_err(malformed)?;
                self.set_open(event.index, true);
            }
            "content_block_stop" => self.set_open(event.index, false),
            "content_block_delta" => {
                let delta = event.delta.unwrap_or_default();
                self.add_delta(event.index, delta, shown)
                    .map_err(malformed)?;
            }
            "message_delta" => {
                let delta = event.delta.unwrap_or_default();
                self.has_ended |= delta
                    .stop_reason
                    .as_ref()
                    .is_some_and(|reason| !reason.is_empty());
                self.add_outcome(delta.stop_reason, delta.stop_details, event.usage);
            }
            "message_stop" => {
                self.has_ended = true;
                return Ok(StreamStatus::End);
            }
            _ => return Ok(StreamStatus::KeepAlive),
        }
        Ok(StreamStatus::Advanced)
    }

    fn read_body(&mut self, body: &str, shown: &mut StreamDelta) -> Result<(), ProviderError> {
        parse(body)?;
        self.start_message(body, shown)?;
        if self.blocks.is_empty() && self.stop_reason.is_empty() {
            return Err(ProviderError::not_a_reply(body));
        }
        self.has_ended = true;
        Ok(())
    }

    fn completeness(&self) -> Completeness {
        if self.has_ended {
            Completeness::Counted
        } else {
            Completeness::Partial
        }
    }

    fn finish(mut self: Box<Self>) -> Result<Assembled, ProviderError> {
        let has_open_block = self.blocks.iter().any(|block| block.is_open);
        let mut message = Assistant::default();
        for block in std::mem::take(&mut self.blocks) {
            block.add_to(&mut message);
        }
        let finish = match self.stop_reason.as_str() {
            "" | "end_turn" | "stop_sequence" | "tool_use" | "pause_turn" => Finish::Complete,
            "max_tokens" | "model_context_window_exceeded" => Finish::Length,
            "refusal" => match self.explanation {
                Some(explanation) => Finish::Refused(explanation),
                None if message.text.is_empty() => Finish::Refused("it gave no reason".into()),
                None => Finish::Refused(message.text.clone()),
            },
            "schema_enforcement_failed" => {
                Finish::Refused("it could not keep to the schema".into())
            }
            other => {
                let problem = format!(
                    "the reply ended for an unknown reason, `{}`",
                    clip(other, 100)
                );
                return Err(ProviderError::cut(&problem));
            }
        };
        let has_ended = self.has_ended && !self.stop_reason.is_empty();
        if !has_ended || (has_open_block && finish == Finish::Complete) {
            return Err(ProviderError::cut("the stream ended before the reply did"));
        }
        let is_paused = self.stop_reason == "pause_turn" && message.calls.is_empty();
        let usage = usage::read_with_cache_apart(&self.usage.into());
        Ok(Assembled {
            reply: Reply {
                message,
                finish,
                usage,
                model: self.model,
            },
            is_from_ollama: false,
            is_paused,
        })
    }
}

impl MessagesAssembler {
    fn start_message(&mut self, json: &str, shown: &mut StreamDelta) -> Result<(), ProviderError> {
        let malformed = |cause| ProviderError::malformed(&cause, json);
        let message: WholeMessage = serde_json::from_str(json).map_err(malformed)?;
        self.model = message.model.as_str().map(str::to_owned);
        for (index, block) in (0..).zip(message.content) {
            self.start_block(Some(index), block.get(), shown)
                .map_err(malformed)?;
        }
        self.add_outcome(message.stop_reason, message.stop_details, message.usage);
        Ok(())
    }

    fn start_block(
        &mut self,
        index: Option<i64>,
        json: &str,
        shown: &mut StreamDelta,
    ) -> serde_json::Result<()> {
        let BlockInput { input } = serde_json::from_str(json)?;
        let mut block = PartialBlock {
            fields: serde_json::from_str(json)?,
            first_input: unquoted(input)?.into_owned(),
            ..PartialBlock::default()
        };
        if block.string("type") == "text" {
            block.text = block.string("text").to_owned();
            shown.text.push_str(&block.text);
        } else if block.string("type") == "thinking" {
            block.text = block.string("thinking").to_owned();
            shown.reasoning.push_str(&block.text);
        }
        self.by_index.insert(index, self.blocks.len());
        self.blocks.push(block);
        Ok(())
    }

    fn set_open(&mut self, index: Option<i64>, is_open: bool) {
        if let Some(&at) = self.by_index.get(&index) {
            self.blocks[at].is_open = is_open;
        }
    }

    fn add_delta(
        &mut self,
        index: Option<i64>,
        delta: Delta,
        shown: &mut StreamDelta,
    ) -> serde_json::Result<()> {
        let kind = unquoted(delta.r#type)?;
        // Text is not lost if a server leaves out the start of its block.
        if kind == "text_delta" && !self.by_index.contains_key(&index) {
            self.start_block(index, r#"{"type": "text"}"#, shown)?;
        }
        let Some(&at) = self.by_index.get(&index) else {
            return Ok(());
        };
        let block = &mut self.blocks[at];
        match (kind.as_ref(), block.string("type")) {
            ("text_delta", "text") => {
                let text = unquoted(delta.text)?;
                block.text.push_str(&text);
                shown.text.push_str(&text);
            }
            ("thinking_delta", "thinking") => {
                let text = unquoted(delta.thinking)?;
                block.text.push_str(&text);
                shown.reasoning.push_str(&text);
            }
            ("signature_delta", "thinking") => {
                block.fields.insert(
                    "signature".into(),
                    delta.signature.unwrap_or_default().into(),
                );
            }
            ("input_json_delta", _) => block
                .streamed_input
                .push_str(&unquoted(delta.partial_json)?),
            _ => {}
        }
        Ok(())
    }

    fn add_outcome(
        &mut self,
        stop_reason: Option<String>,
        details: Option<Box<Value>>,
        usage: Option<Map<String, Value>>,
    ) {
        if let Some(stop_reason) = stop_reason {
            self.stop_reason = stop_reason;
        }
        if let Some(details) = details {
            self.explanation = details["explanation"].as_str().map(str::to_owned);
        }
        let counts = usage.into_iter().flatten();
        self.usage
            .extend(counts.filter(|(_, count)| !count.is_null()));
    }
}

impl PartialBlock {
    fn string(&self, field: &str) -> &str {
        self.fields
            .get(field)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    /// Adds the block to `message`, unless its type is unknown.
    fn add_to(mut self, message: &mut Assistant) {
        let to_resend = match self.string("type") {
            "text" => {
                message.text.push_str(&self.text);
                json!({ "type": "text", "text": self.text })
            }
            "tool_use" => {
                let is_streamed = !self.streamed_input.is_empty();
                message.calls.push(ToolCall {
                    id: self.string("id").to_owned(),
                    name: self.string("name").to_owned(),
                    arguments: if is_streamed {
                        self.streamed_input
                    } else {
                        self.first_input
                    },
                    extra_content: None,
                });
                json!({ "type": "tool_use" })
            }
            "thinking" => {
                self.fields.insert("thinking".into(), self.text.into());
                self.fields.into()
            }
            // Without its `fallback` mark, the thinking of two models would be refused.
            "redacted_thinking" | "fallback" => self.fields.into(),
            // These belong to tools that the server runs itself.
            kind if kind.ends_with("_tool_use") || kind.ends_with("_tool_result") => {
                if let Ok(input) = serde_json::from_str(&self.streamed_input) {
                    self.fields.insert("input".into(), input);
                }
                self.fields.into()
            }
            _ => return,
        };
        message.state.blocks.push(to_resend);
    }
}

/// Parses an event or a body, and fails if it is an error.
fn parse(json: &str) -> Result<Payload<'_>, ProviderError> {
    let payload: Payload = parse_payload(json)?;
    if payload.error.is_some()
        || payload
            .r#type
            .is_some_and(|kind| kind.get() == r#""error""#)
    {
        return Err(ProviderError::in_body(json));
    }
    Ok(payload)
}
