//! Builds one reply from the events of a response.

use serde::Deserialize;
use serde_json::{Value, json};

use super::message_item;
use crate::provider::{Assembler, ProviderError, StreamDelta};
use crate::types::message::{Finish, Reply, ToolCall, Usage};

#[derive(Deserialize)]
struct StreamEvent {
    #[serde(rename = "type")]
    kind: Option<String>,
    delta: Option<Value>,
    output_index: Option<i64>,
    item: Option<Box<Value>>,
    response: Option<Box<Value>>,
    error: Option<Box<Value>>,
}

#[derive(Default)]
pub struct ResponsesAssembler {
    /// Finished items. Deltas are only for show, since some servers send none.
    items: Vec<(Option<i64>, Value)>,
    streamed: String,
    /// The response as its last event gave it.
    outcome: Option<Value>,
}

impl Assembler for ResponsesAssembler {
    fn take(
        &mut self,
        payload: &str,
        whole: bool,
        news: &mut StreamDelta,
    ) -> Result<bool, ProviderError> {
        if payload.starts_with(['[', '"']) {
            return Err(ProviderError::in_body(payload));
        }
        let malformed = |cause| ProviderError::malformed(&cause, payload);
        if whole {
            let response: Value = serde_json::from_str(payload).map_err(malformed)?;
            return if response["output"].is_array() {
                self.end(response, news)
            } else {
                Err(ProviderError::in_body(payload))
            };
        }
        let event: StreamEvent = serde_json::from_str(payload).map_err(malformed)?;
        let delta = event
            .delta
            .as_ref()
            .and_then(Value::as_str)
            .unwrap_or_default();
        match event.kind.as_deref().unwrap_or_default() {
            kind if kind == "error" || event.error.is_some() => {
                return Err(ProviderError::in_body(payload));
            }
            "response.output_text.delta" => {
                news.text += delta;
                self.streamed += delta;
            }
            "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" => {
                news.reasoning += delta
            }
            "response.output_item.done" => self
                .items
                .extend(event.item.map(|item| (event.output_index, *item))),
            kind @ ("response.completed" | "response.incomplete" | "response.failed") => {
                let mut response = event
                    .response
                    .map(|response| *response)
                    .filter(Value::is_object)
                    .unwrap_or_else(|| json!({}));
                if kind != "response.completed" {
                    response["status"] = kind.trim_start_matches("response.").into();
                }
                return self.end(response, news);
            }
            _ => {}
        }
        Ok(false)
    }

    fn finish(self: Box<Self>, _: bool) -> Result<Reply, ProviderError> {
        let outcome = self
            .outcome
            .as_ref()
            .ok_or_else(|| ProviderError::cut("the stream ended before the reply did"))?;
        let mut reply = Reply::default();
        let (mut refusal, mut cut) = (String::new(), outcome["status"] == "incomplete");
        for (_, item) in &self.items {
            cut |= item["status"] == "incomplete";
            let text = |key: &str| item[key].as_str().unwrap_or_default().to_owned();
            let echoed = match item["type"].as_str() {
                Some("function_call") => {
                    let arguments = if item["arguments"].is_object() {
                        item["arguments"].to_string()
                    } else {
                        text("arguments")
                    };
                    reply.message.calls.push(ToolCall {
                        id: text("call_id"),
                        name: text("name"),
                        arguments,
                        extra_content: None,
                    });
                    json!({ "type": "function_call" })
                }
                Some("message") => {
                    refusal += &parts(item, "refusal", "refusal");
                    let mut message = message_item(&parts(item, "output_text", "text"));
                    if item["phase"].is_string() {
                        message["phase"] = item["phase"].clone();
                    }
                    message
                }
                // Without its content, the server would look for the item in a store that we told it not to keep.
                Some("reasoning") if !text("encrypted_content").is_empty() => {
                    json!({
                        "type": "reasoning",
                        "summary": item["summary"].as_array().cloned().unwrap_or_default(),
                        "encrypted_content": item["encrypted_content"],
                    })
                }
                _ => continue,
            };
            reply.message.state.items.push(echoed);
        }
        // Commentary is what the model says while it works, and is no part of an answer.
        let has_answer = reply.message.calls.is_empty()
            && self
                .items
                .iter()
                .any(|(_, item)| item["phase"] == "final_answer");
        reply.message.text = self.text(|item| !has_answer || item["phase"] != "commentary");
        reply.finish = match () {
            () if !refusal.is_empty() => Finish::Refused(refusal),
            () if outcome["incomplete_details"]["reason"] == "content_filter" => Finish::Filtered,
            () if cut => Finish::Length,
            () => Finish::Complete,
        };
        let usage = &outcome["usage"];
        let tokens = |name: &str| usage[name].as_u64().unwrap_or(0);
        reply.usage = usage.is_object().then(|| Usage {
            input_tokens: tokens("input_tokens"),
            output_tokens: tokens("output_tokens"),
            cost: usage["cost"].as_f64(),
            ..Usage::default()
        });
        Ok(reply)
    }
}

impl ResponsesAssembler {
    fn end(&mut self, response: Value, news: &mut StreamDelta) -> Result<bool, ProviderError> {
        if !response["error"].is_null()
            || !matches!(
                response["status"].as_str(),
                None | Some("completed" | "incomplete")
            )
        {
            let status = format!("the response ended with the status {}", response["status"]);
            let error = if response["error"].is_null() {
                status.into()
            } else {
                response["error"].clone()
            };
            return Err(ProviderError::in_body(
                &json!({ "error": error }).to_string(),
            ));
        }
        if self.items.is_empty() {
            self.items.extend(
                response["output"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|item| (None, item.clone())),
            );
        }
        if self.items.iter().all(|(index, _)| index.is_some()) {
            self.items.sort_by_key(|(index, _)| *index);
        }
        let text = self.text(|_| true);
        if text.is_empty() && !self.streamed.is_empty() {
            self.items.insert(0, (None, message_item(&self.streamed)));
        }
        news.text += text.strip_prefix(&self.streamed).unwrap_or_default();
        self.outcome = Some(response);
        Ok(true)
    }

    fn text(&self, wanted: impl Fn(&Value) -> bool) -> String {
        self.items
            .iter()
            .filter(|(_, item)| item["type"] == "message" && wanted(item))
            .map(|(_, item)| parts(item, "output_text", "text"))
            .collect()
    }
}

fn parts(item: &Value, kind: &str, field: &str) -> String {
    item["content"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|part| part["type"] == kind)
        .filter_map(|part| part[field].as_str())
        .collect()
}
