//! Builds one reply from the events of a response.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::provider::error::ProviderError;
use crate::provider::wire::json::{is_string, joined_parts, parse_payload, unquoted};
use crate::provider::wire::protocol::{Assembled, Assembler, StreamDelta, StreamStatus};
use crate::provider::wire::usage;
use crate::types::message::{Assistant, Finish, Reply, ToolCall};

#[derive(Deserialize)]
struct StreamEvent<'a> {
    #[serde(borrow)]
    r#type: Option<&'a RawValue>,
    #[serde(borrow)]
    delta: Option<&'a RawValue>,
    output_index: Option<i64>,
    item: Option<Box<Value>>,
    response: Option<Box<Value>>,
    error: Option<Box<Value>>,
}

/// The state of a Responses reply.
#[derive(Default)]
pub struct ResponsesAssembler {
    /// Finished items. Deltas are only displayed, since some servers send none.
    items: Vec<OutputItem>,
    streamed: String,
    /// The response as its last event gave it.
    outcome: Option<Value>,
}

struct OutputItem {
    index: Option<i64>,
    item: Value,
}

impl Assembler for ResponsesAssembler {
    fn read_event(
        &mut self,
        data: &str,
        shown: &mut StreamDelta,
    ) -> Result<StreamStatus, ProviderError> {
        let malformed = |cause| ProviderError::malformed(&cause, data);
        let event: StreamEvent = parse_payload(data)?;
        let kind = unquoted(event.r#type).map_err(malformed)?;
        if kind == "error" || event.error.is_some() {
            return Err(ProviderError::in_body(data));
        }
        let delta = event.delta.filter(|&delta| is_string(Some(delta)));
        let text = || unquoted(delta).map_err(malformed);
        match kind.strip_prefix("response.") {
            None | Some("queued" | "in_progress") => return Ok(StreamStatus::KeepAlive),
            Some("output_text.delta") => {
                let text = text()?;
                shown.text.push_str(&text);
                self.streamed.push_str(&text);
            }
            Some("reasoning_text.delta" | "reasoning_summary_text.delta") => {
                shown.reasoning.push_str(&text()?);
            }
            Some("output_item.done") => {
                if let Some(item) = event.item {
                    self.items.push(OutputItem {
                        index: event.output_index,
                        item: *item,
                    });
                }
            }
            Some(status @ ("completed" | "incomplete" | "failed")) => {
                let mut response = match event.response {
                    Some(response) if response.is_object() => *response,
                    _ => json!({}),
                };
                if status != "completed" {
                    response["status"] = status.into();
                }
                self.end(response, shown)?;
                return Ok(StreamStatus::End);
            }
            Some(_) => {}
        }
        Ok(StreamStatus::Advanced)
    }

    fn read_body(&mut self, body: &str, shown: &mut StreamDelta) -> Result<(), ProviderError> {
        let malformed = |cause| ProviderError::malformed(&cause, body);
        let response: Value = serde_json::from_str(body).map_err(malformed)?;
        if !response["output"].is_array() {
            return Err(ProviderError::in_body(body));
        }
        self.end(response, shown)
    }

    fn finish(self: Box<Self>) -> Result<Assembled, ProviderError> {
        let Some(outcome) = &self.outcome else {
            return Err(ProviderError::cut("the stream ended before the reply did"));
        };
        let reply = Reply {
            message: self.message(),
            finish: self.finish_of(outcome),
            usage: usage::read(&outcome["usage"]),
            model: outcome["model"].as_str().map(str::to_owned),
        };
        Ok(Assembled {
            reply,
            is_from_ollama: false,
            is_paused: false,
        })
    }
}

impl ResponsesAssembler {
    fn end(&mut self, mut response: Value, shown: &mut StreamDelta) -> Result<(), ProviderError> {
        check_for_failure(&response)?;
        if self.items.is_empty()
            && let Value::Array(output) = response["output"].take()
        {
            self.items.extend(
                output
                    .into_iter()
                    .map(|item| OutputItem { index: None, item }),
            );
        }
        if self.items.iter().all(|item| item.index.is_some()) {
            self.items.sort_by_key(|item| item.index);
        }
        let text: String = self.of_type("message").map(output_text).collect();
        if text.is_empty() && !self.streamed.is_empty() {
            let item = message_item(&self.streamed);
            self.items.insert(0, OutputItem { index: None, item });
        }
        shown
            .text
            .push_str(text.strip_prefix(&self.streamed).unwrap_or_default());
        self.outcome = Some(response);
        Ok(())
    }

    fn all(&self) -> impl Iterator<Item = &Value> {
        self.items.iter().map(|output| &output.item)
    }

    fn of_type(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.all().filter(move |item| item["type"] == kind)
    }

    fn message(&self) -> Assistant {
        let mut message = Assistant {
            calls: self.of_type("function_call").map(call_of).collect(),
            ..Assistant::default()
        };
        message.state.items = self.all().filter_map(item_to_resend).collect();
        // Commentary is what the model says while it works, and is not part of the answer.
        let has_answer =
            message.calls.is_empty() && self.all().any(|item| item["phase"] == "final_answer");
        for item in self.of_type("message") {
            if !has_answer || item["phase"] != "commentary" {
                message.text.push_str(&output_text(item));
            }
        }
        message
    }

    fn finish_of(&self, outcome: &Value) -> Finish {
        let refusal_in = |item: &Value| joined_parts(&item["content"], "refusal", "refusal");
        let refusal: String = self.of_type("message").map(refusal_in).collect();
        if !refusal.is_empty() {
            Finish::Refused(refusal)
        } else if outcome["incomplete_details"]["reason"] == "content_filter" {
            Finish::Filtered
        } else if self
            .all()
            .chain([outcome])
            .any(|part| part["status"] == "incomplete")
        {
            Finish::Length
        } else {
            Finish::Complete
        }
    }
}

pub fn message_item(text: &str) -> Value {
    let content = json!([{ "type": "output_text", "text": text }]);
    json!({ "type": "message", "role": "assistant", "content": content })
}

fn check_for_failure(response: &Value) -> Result<(), ProviderError> {
    let error = match response["status"].as_str() {
        _ if !response["error"].is_null() => response["error"].clone(),
        None | Some("completed" | "incomplete") => return Ok(()),
        Some(status) => format!("the response ended with the status {status:?}").into(),
    };
    Err(ProviderError::in_body(
        &json!({ "error": error }).to_string(),
    ))
}

fn call_of(item: &Value) -> ToolCall {
    let text = |key: &str| match &item[key] {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    ToolCall {
        id: text("call_id"),
        name: text("name"),
        arguments: text("arguments"),
        extra_content: None,
    }
}

/// Returns the part of an output item that is sent back in the next request.
fn item_to_resend(item: &Value) -> Option<Value> {
    match item["type"].as_str()? {
        "function_call" => Some(json!({ "type": "function_call" })),
        "message" => {
            let mut message = message_item(&output_text(item));
            if item["phase"].is_string() {
                message["phase"] = item["phase"].clone();
            }
            Some(message)
        }
        // Without its content, the server would look for it in a store that it does not keep.
        "reasoning" if !item["encrypted_content"].as_str()?.is_empty() => Some(json!({
            "type": "reasoning",
            "summary": item["summary"].as_array().cloned().unwrap_or_default(),
            "encrypted_content": item["encrypted_content"],
        })),
        _ => None,
    }
}

fn output_text(item: &Value) -> String {
    joined_parts(&item["content"], "output_text", "text")
}
