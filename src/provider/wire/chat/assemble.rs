//! Builds one reply from chunks.

use serde_json::Value;

use super::calls::{Calls, Delivery};
use super::chunk::{Choice, Chunk, Delta, text_of};
use super::envelope::Envelope;
use crate::provider::error::ProviderError;
use crate::provider::wire::json::{is_string, parse_payload, unquoted};
use crate::provider::wire::protocol::{
    Assembled, Assembler, Completeness, StreamDelta, StreamStatus,
};
use crate::provider::wire::usage;
use crate::types::message::{Assistant, Finish, Reply, Usage};

const OLLAMA_FINGERPRINT: &str = "\"fp_ollama\"";

/// The state of a Chat Completions reply.
#[derive(Default)]
pub struct ChatAssembler {
    message: Assistant,
    calls: Calls,
    refusal: String,
    /// Reasoning is sent back under the key that it arrived in.
    reasoning: String,
    reasoning_content: Option<String>,
    reasoning_details: Vec<Value>,
    finish: Option<Finish>,
    usage: Option<Usage>,
    model: Option<String>,
    /// Whether a finish reason, and then usage, have come after the last content.
    ending: Option<Completeness>,
    /// How many chunks have added something, to tell them from keep-alives.
    additions: usize,
    is_from_ollama: bool,
    envelope: Envelope,
}

impl Assembler for ChatAssembler {
    fn read_event(
        &mut self,
        data: &str,
        delta: &mut StreamDelta,
    ) -> Result<StreamStatus, ProviderError> {
        let before = self.additions;
        match self.envelope.open(data) {
            Some(piece) => {
                let added = self.add(piece, Delivery::Streamed, delta);
                added.map_err(|cause| ProviderError::malformed(&cause, data))?;
            }
            None => self.take(data, Delivery::Streamed, delta)?,
        }
        Ok(if self.additions > before {
            StreamStatus::Advanced
        } else {
            StreamStatus::KeepAlive
        })
    }

    fn read_body(&mut self, body: &str, delta: &mut StreamDelta) -> Result<(), ProviderError> {
        self.take(body, Delivery::Whole, delta)?;
        self.mark_end();
        Ok(())
    }

    fn completeness(&self) -> Completeness {
        match self.ending {
            // Some servers send a finish reason early, in the middle of a call.
            Some(ending) if self.finish != Some(Finish::Complete) || self.calls.are_complete() => {
                ending
            }
            _ => Completeness::Partial,
        }
    }

    fn mark_end(&mut self) {
        self.finish.get_or_insert(Finish::Complete);
    }

    fn finish(mut self: Box<Self>) -> Result<Assembled, ProviderError> {
        let Some(mut finish) = self.finish else {
            return Err(ProviderError::cut("the stream ended before the reply did"));
        };
        if !self.refusal.is_empty() {
            finish = Finish::Refused(self.refusal);
        }
        let fields = &mut self.message.state.fields;
        // If either of the other two fields is present, `reasoning` duplicates it.
        let is_repeated = self.reasoning_content.is_some() || !self.reasoning_details.is_empty();
        if !self.reasoning.is_empty() && !is_repeated {
            fields.insert("reasoning".into(), self.reasoning.into());
        }
        if let Some(reasoning) = self.reasoning_content {
            fields.insert("reasoning_content".into(), reasoning.into());
        }
        if !self.reasoning_details.is_empty() {
            fields.insert("reasoning_details".into(), self.reasoning_details.into());
        }
        self.message.calls = self.calls.finish();
        let reply = Reply {
            message: self.message,
            finish,
            usage: self.usage,
            model: self.model,
        };
        Ok(Assembled {
            reply,
            is_from_ollama: self.is_from_ollama,
            is_paused: false,
        })
    }
}

impl ChatAssembler {
    fn take(
        &mut self,
        payload: &str,
        delivery: Delivery,
        shown: &mut StreamDelta,
    ) -> Result<(), ProviderError> {
        let chunk: Chunk = parse_payload(payload)?;
        let has_message = chunk.message.is_some() || chunk.detail.is_some();
        if chunk.error.as_deref().is_some_and(is_error) || (chunk.choices.is_empty() && has_message)
        {
            return Err(ProviderError::in_body(payload));
        }
        if delivery == Delivery::Whole && chunk.choices.is_empty() {
            return Err(ProviderError::not_a_reply(payload));
        }
        self.is_from_ollama |= chunk
            .system_fingerprint
            .is_some_and(|raw| raw.get() == OLLAMA_FINGERPRINT);
        if let (None, Some(model)) = (&self.model, chunk.model) {
            self.model = serde_json::from_str(model.get())
                .ok()
                .filter(|name: &String| !name.is_empty());
        }
        self.envelope.learn(&chunk, payload);
        for mut choice in chunk.choices {
            if choice.index.is_some_and(|index| index > 0) {
                continue;
            }
            if let Some(error) = choice.error.as_deref()
                && is_error(error)
            {
                return Err(ProviderError::in_body(&error.to_string()));
            }
            let finish_reason = choice.finish_reason.take();
            self.add_choice(choice, delivery, shown)
                .map_err(|cause| ProviderError::malformed(&cause, payload))?;
            self.add_finish_reason(finish_reason.as_deref().unwrap_or_default())?;
        }
        if let Some(usage) = chunk.usage.as_deref().and_then(usage::read) {
            self.usage = Some(usage);
            if self.ending == Some(Completeness::Finished) {
                self.ending = Some(Completeness::Counted);
                self.additions += 1;
            }
        }
        Ok(())
    }

    fn add_choice(
        &mut self,
        choice: Choice,
        delivery: Delivery,
        shown: &mut StreamDelta,
    ) -> serde_json::Result<()> {
        // A stream may end by repeating the message that it has just sent.
        let has_begun = !self.message.text.is_empty() || !self.calls.is_empty();
        match (choice.delta, choice.message) {
            (_, Some(message)) if delivery == Delivery::Whole => {
                self.add(*message, Delivery::Whole, shown)
            }
            (Some(delta), _) => self.add(delta, Delivery::Streamed, shown),
            (None, Some(message)) if !has_begun => self.add(*message, Delivery::Whole, shown),
            _ => Ok(()),
        }
    }

    fn add_finish_reason(&mut self, reason: &str) -> Result<(), ProviderError> {
        match reason {
            "" => return Ok(()),
            "length" | "max_tokens" | "model_length" => self.finish = Some(Finish::Length),
            "content_filter" => self.finish = Some(Finish::Filtered),
            "error" | "abort" | "insufficient_system_resource" => {
                let summary = format!("the server gave up on the reply ({reason})");
                return Err(ProviderError::cut(&summary));
            }
            _ => self.mark_end(),
        }
        if self.ending.is_none() {
            self.ending = Some(Completeness::Finished);
            self.additions += 1;
        }
        Ok(())
    }

    fn add(
        &mut self,
        delta: Delta,
        delivery: Delivery,
        shown: &mut StreamDelta,
    ) -> serde_json::Result<()> {
        let size = |this: &Self, shown: &StreamDelta| {
            shown.text.len() + shown.reasoning.len() + this.refusal.len()
        };
        let size_before = size(self, shown);
        let has_hidden_content = !delta.tool_calls.is_empty()
            || delta
                .reasoning_details
                .as_ref()
                .is_some_and(|details| !details.is_empty());

        self.add_content(&delta, shown)?;
        self.add_reasoning(&delta, shown)?;
        if is_string(delta.refusal) {
            self.refusal.push_str(&unquoted(delta.refusal)?);
        }
        if let Some(extra) = delta.extra_content {
            self.message
                .state
                .fields
                .insert("extra_content".into(), *extra);
        }
        for detail in delta.reasoning_details.unwrap_or_default() {
            self.add_detail(detail);
        }
        for fragment in delta.tool_calls {
            self.calls.add(fragment, delivery)?;
        }

        if has_hidden_content || size(self, shown) > size_before {
            self.additions += 1;
            self.ending = None;
        }
        Ok(())
    }

    fn add_content(&mut self, delta: &Delta, shown: &mut StreamDelta) -> serde_json::Result<()> {
        let text = match delta.content {
            None => return Ok(()),
            content if is_string(content) => unquoted(content)?,
            Some(parts) => {
                let parts: Value = serde_json::from_str(parts.get())?;
                for part in parts.as_array().into_iter().flatten() {
                    shown.reasoning.push_str(&text_of(&part["thinking"]));
                }
                text_of(&parts).into()
            }
        };
        shown.text.push_str(&text);
        self.message.text.push_str(&text);
        Ok(())
    }

    fn add_reasoning(&mut self, delta: &Delta, shown: &mut StreamDelta) -> serde_json::Result<()> {
        if is_string(delta.reasoning_content) {
            let text = unquoted(delta.reasoning_content)?;
            self.reasoning_content
                .get_or_insert_default()
                .push_str(&text);
            shown.reasoning.push_str(&text);
            // Servers that send both fields put the same text in them.
            if !text.is_empty() {
                return Ok(());
            }
        }
        if is_string(delta.reasoning) {
            let text = unquoted(delta.reasoning)?;
            self.reasoning.push_str(&text);
            shown.reasoning.push_str(&text);
        }
        Ok(())
    }

    /// Merges neighbours of one type and index. Encrypted entries stay whole.
    fn add_detail(&mut self, detail: Value) {
        if let Some(Value::Object(last)) = self.reasoning_details.last_mut()
            && let Value::Object(fields) = &detail
            && last.get("type") == fields.get("type")
            && last.get("index") == fields.get("index")
            && detail["type"] != "reasoning.encrypted"
        {
            for (key, value) in fields {
                match (last.get_mut(key), value) {
                    (Some(Value::String(existing)), Value::String(more))
                        if key == "text" || key == "summary" =>
                    {
                        existing.push_str(more);
                    }
                    _ if value.is_null() || value == "" => {}
                    _ => {
                        last.insert(key.clone(), value.clone());
                    }
                }
            }
        } else {
            self.reasoning_details.push(detail);
        }
    }
}

/// Returns whether an `error` field holds one. Some servers send `false`, `""` or `{}` for none.
fn is_error(error: &Value) -> bool {
    error != false && error != "" && error.as_object().is_none_or(|fields| !fields.is_empty())
}
