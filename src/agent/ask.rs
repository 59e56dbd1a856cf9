//! One step's reply: asks for it, counts what it cost, and decides whether it can be kept.

use std::time::{Instant, SystemTime};

use super::answer;
use super::context::message_size;
use super::request::Exchange;
use super::run::Run;
use super::text_calls;
use crate::tool::PreparedCall;
use crate::types::error::{ErrorKind, Result};
use crate::types::event::{Event, RequestStats};
use crate::types::message::{CallForm, Message, Reply, ToolCall, ToolChoice};

/// For a server that does not count tokens.
const ESTIMATED_BYTES_PER_TOKEN: usize = 4;

impl Run<'_> {
    /// Gets a reply that can be kept, and prepares its calls.
    pub(super) async fn ask(&mut self) -> Result<Vec<PreparedCall>> {
        let last = self.journal.conversation.messages().last();
        let mut may_be_empty = last.is_some_and(|last| matches!(**last, Message::Tool { .. }));
        loop {
            self.check_limits()?;
            self.steps += 1;
            self.journal.record(Event::Step {
                step: self.steps,
                session: self.agent.gate.occasion.session.map(str::to_owned),
            })?;
            let started_at = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
            let began = Instant::now();
            let is_closing = self.journal.conversation.is_closing();
            let choice = if is_closing {
                ToolChoice::None
            } else {
                self.choice.clone()
            };
            let Exchange {
                mut reply,
                request_bytes,
            } = self.request(&choice).await?;
            let request = RequestStats {
                model: self.agent.model.name().to_owned(),
                usage: reply.usage,
                started_at: Some(started_at),
                duration_ms: began.elapsed().as_millis() as u64,
            };
            self.repair_calls(&mut reply);

            let tokens = match reply.usage {
                Some(usage) if usage.total() > 0 => usage.total(),
                _ => {
                    let reply_bytes = message_size(&Message::Assistant(reply.message.clone()));
                    ((request_bytes + reply_bytes) / ESTIMATED_BYTES_PER_TOKEN) as u64
                }
            };
            let priced = self.budget.spend(reply.usage, tokens);
            // The conversation gets them masked, and the tools as the model wrote them.
            let calls = reply.message.calls.clone();
            let unwrapped = Vec::from_iter(
                calls
                    .iter()
                    .map(|call| self.toolbox.unwrap_call(call).into_owned()),
            );
            let unmade_call = &self.journal.conversation.text_calls.unmade_call;
            let mut usable = answer::check_complete(&reply)
                .and(answer::check_call_was_made(&calls, unmade_call.as_deref()));
            let mut reminder = None;
            if let CallForm::Unreadable(tool) = &reply.message.call_form {
                reminder = Some(text_calls::reminder(tool, &self.toolbox));
            } else {
                usable = usable.and(answer::check_choice(&unwrapped, &choice));
            }
            let nonce = uuid::Uuid::new_v4().simple().to_string();
            self.journal.record(Event::Reply {
                reply,
                kept: usable.is_ok(),
                nonce,
                tokens,
                request,
            })?;
            priced?;
            let Err(error) = usable else {
                if let Some(text) = reminder {
                    self.journal.record(Event::Reminder {
                        text,
                        is_closing: false,
                    })?;
                    continue;
                }
                // Reading back or searching is not the call that was required.
                if unwrapped
                    .iter()
                    .any(|call| !self.toolbox.is_internal(&call.name))
                {
                    self.stop_forcing();
                }
                return self.prepare(&calls);
            };
            match error.kind {
                ErrorKind::EmptyAnswer if may_be_empty => may_be_empty = false,
                ErrorKind::ToolChoice if !self.is_narrowed => self.is_narrowed = true,
                _ => return Err(error),
            }
        }
    }

    /// Repairs a reply's malformed calls, so that what is logged and shown is what runs.
    fn repair_calls(&self, reply: &mut Reply) {
        let calls = &mut reply.message.calls;
        self.journal.conversation.make_ids_unique(calls);
        if !self.agent.model.is_recording() {
            for call in calls {
                self.toolbox.repair(call);
            }
        }
    }

    fn prepare(&self, calls: &[ToolCall]) -> Result<Vec<PreparedCall>> {
        let mut prepared = Vec::new();
        for (asked, open) in calls.iter().zip(self.journal.conversation.waiting()) {
            prepared.push(PreparedCall::new(
                asked,
                open.key.as_deref(),
                &self.toolbox,
            )?);
        }
        Ok(prepared)
    }
}
