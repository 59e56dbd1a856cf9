//! Builds one reply from chunks.

use serde_json::Value;

use super::calls::Calls;
use super::chunk::{Chunk, Delta, text_of};
use crate::provider::{Assembler, ProviderError, StreamDelta};
use crate::types::message::{Assistant, Finish, Reply, Usage};

#[derive(Default)]
pub struct ChatAssembler {
    message: Assistant,
    calls: Calls,
    refusal: String,
    details: Vec<Value>,
    finish: Option<Finish>,
    usage: Option<Usage>,
}

fn is_error(field: &Option<Box<Value>>) -> bool {
    field.as_deref().is_some_and(|error| {
        error != false && error != "" && error.as_object().is_none_or(|fields| !fields.is_empty())
    })
}

impl Assembler for ChatAssembler {
    fn take(
        &mut self,
        payload: &str,
        whole: bool,
        news: &mut StreamDelta,
    ) -> Result<bool, ProviderError> {
        if payload.starts_with(['[', '"']) {
            return Err(ProviderError::in_body(payload));
        }
        let chunk: Chunk = serde_json::from_str(payload)
            .map_err(|cause| ProviderError::malformed(&cause, payload))?;
        let choices = chunk.choices.unwrap_or_default();
        if is_error(&chunk.error)
            || (choices.is_empty() && (chunk.message.is_some() || chunk.detail.is_some()))
        {
            return Err(ProviderError::in_body(payload));
        }
        if whole && choices.is_empty() {
            return Err(ProviderError::not_a_reply(payload));
        }
        if let Some(usage) = chunk.usage.filter(|usage| {
            usage["prompt_tokens"].is_number() || usage["completion_tokens"].is_number()
        }) {
            let tokens = |name: &str| usage[name].as_u64().unwrap_or(0);
            self.usage = Some(Usage {
                input_tokens: tokens("prompt_tokens"),
                output_tokens: tokens("completion_tokens"),
                cost: usage["cost"].as_f64(),
                ..Usage::default()
            });
        }
        for choice in choices
            .into_iter()
            .filter(|choice| choice.index.unwrap_or(0) <= 0)
        {
            if let Some(error) = choice.error.as_deref().filter(|_| is_error(&choice.error)) {
                return Err(ProviderError::in_body(&error.to_string()));
            }
            match (choice.delta, choice.message) {
                (_, Some(message)) if whole => self.add(*message, true, news),
                (Some(delta), _) => self.add(*delta, false, news),
                // A stream may end by repeating the message that it has just sent.
                (None, Some(message)) if self.message.text.is_empty() && self.calls.is_empty() => {
                    self.add(*message, true, news)
                }
                _ => {}
            }
            match choice.finish_reason.as_deref() {
                None | Some("") => {}
                Some("length" | "max_tokens" | "model_length") => {
                    self.finish = Some(Finish::Length)
                }
                Some("content_filter") => self.finish = Some(Finish::Filtered),
                Some(reason @ ("error" | "abort" | "insufficient_system_resource")) => {
                    return Err(ProviderError::cut(&format!(
                        "the server gave up on the reply ({reason})"
                    )));
                }
                Some(_) => drop(self.finish.get_or_insert(Finish::Complete)),
            }
        }
        Ok(false)
    }

    fn finish(mut self: Box<Self>, ended: bool) -> Result<Reply, ProviderError> {
        let finish = self
            .finish
            .or(ended.then_some(Finish::Complete))
            .ok_or_else(|| ProviderError::cut("the stream ended before the reply did"))?;
        self.message.calls = self.calls.finish();
        if !self.details.is_empty() {
            self.message
                .state
                .fields
                .insert("reasoning_details".into(), self.details.into());
        }
        Ok(Reply {
            message: self.message,
            finish: if self.refusal.is_empty() {
                finish
            } else {
                Finish::Refused(self.refusal)
            },
            usage: self.usage,
        })
    }
}

impl ChatAssembler {
    fn add(&mut self, delta: Delta, whole: bool, news: &mut StreamDelta) {
        let text = match delta.content.map(|content| *content) {
            Some(Value::String(text)) => text,
            Some(parts) => {
                news.reasoning.extend(
                    parts
                        .as_array()
                        .into_iter()
                        .flatten()
                        .map(|part| text_of(&part["thinking"])),
                );
                text_of(&parts)
            }
            None => String::new(),
        };
        news.text += &text;
        self.message.text += &text;
        self.refusal.extend(delta.refusal);
        // Servers that send both fields put the same text in them.
        let shown = delta
            .reasoning_content
            .as_deref()
            .filter(|text| !text.is_empty())
            .or(delta.reasoning.as_deref().and_then(Value::as_str));
        news.reasoning.extend(shown);
        let fields = &mut self.message.state.fields;
        if let Some(reasoning) = delta.reasoning_content
            && let Value::String(held) = fields
                .entry("reasoning_content")
                .or_insert_with(|| "".into())
        {
            held.push_str(&reasoning);
        }
        fields.extend(
            delta
                .extra_content
                .map(|extra| ("extra_content".to_owned(), *extra)),
        );
        delta
            .reasoning_details
            .into_iter()
            .flatten()
            .for_each(|detail| self.add_detail(detail));
        delta
            .tool_calls
            .into_iter()
            .flatten()
            .for_each(|fragment| self.calls.add(fragment, whole));
    }

    fn add_detail(&mut self, detail: Value) {
        let continues = |last: &&mut Value| {
            last["type"] == detail["type"]
                && last["index"] == detail["index"]
                && detail["type"] != "reasoning.encrypted"
        };
        let (Some(Value::Object(last)), Value::Object(fields)) =
            (self.details.last_mut().filter(continues), &detail)
        else {
            return self.details.push(detail);
        };
        for (key, value) in fields
            .iter()
            .filter(|(_, value)| !value.is_null() && *value != "")
        {
            match (last.get_mut(key), value) {
                (Some(Value::String(held)), Value::String(more))
                    if key == "text" || key == "summary" =>
                {
                    held.push_str(more)
                }
                _ => drop(last.insert(key.clone(), value.clone())),
            }
        }
    }
}
