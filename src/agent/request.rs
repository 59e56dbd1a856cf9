//! Gets one reply from the model, making room in the request for as long as it is too long.

use serde_json::Value;

use super::config::AgentConfig;
use super::context::{fit, overhead};
use super::conversation::Conversation;
use super::journal::{Journal, Progress};
use crate::provider::{Model, Request};
use crate::secrets::Secrets;
use crate::tool::output::ReadOutput;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{ContextChange, Event, Sink};
use crate::types::message::{Definition, Reply, ToolChoice};

/// Each refusal shrinks the request by a third or more, so this many reach any real window.
const MOST_REFUSALS: u32 = 12;
/// No tokenizer packs more into a token, so a request beyond this is not worth sending.
const MOST_BYTES_A_TOKEN: u64 = 16;

/// One request, less its messages.
pub struct Asking<'a> {
    pub model: &'a dyn Model,
    pub config: &'a AgentConfig,
    pub secrets: &'a Secrets,
    pub tools: Vec<&'a Definition>,
    pub choice: &'a ToolChoice,
    pub schema: Option<Value>,
    /// `read_output` may be offered, once something has been left out.
    pub can_read_back: bool,
    pub cancellation: &'a Cancellation,
}

/// A reply, and about how large its request was.
pub struct Exchange {
    pub reply: Reply,
    pub request_bytes: usize,
}

impl Asking<'_> {
    /// Sends what fits of the conversation.
    pub async fn send(&self, journal: &mut Journal<'_>) -> Result<Exchange> {
        let masker = &self.secrets.masker;
        let system = self
            .config
            .system
            .as_deref()
            .map(|text| masker.masked(text));
        let read_output = self.can_read_back.then(ReadOutput::definition);
        let fixed = overhead(system.as_deref(), &self.tools, self.schema.as_ref());
        let mut refusal: Option<(usize, Error)> = None;
        for attempt in 1..=MOST_REFUSALS {
            let change = self.make_room(journal.conversation, fixed, read_output.as_ref());
            let conversation = &*journal.conversation;
            let extra_tool = if has_left_out(conversation) {
                read_output.as_ref()
            } else {
                None
            };
            let bytes = self.size(conversation, fixed, extra_tool);
            if let Some((refused_bytes, error)) = refusal.take()
                && bytes >= refused_bytes
            {
                return Err(error);
            }
            self.refuse_hopeless(conversation, bytes)?;
            if let Some(change) = change {
                journal.sink.accept(&Event::Context(change))?;
            }

            let history = conversation.history(self.can_read_back);
            let fitted = (!conversation.cuts.is_empty()).then(|| conversation.cuts.apply(history));
            let tools: Vec<_> = self.tools.iter().copied().chain(extra_tool).collect();
            let request = Request {
                system: system.as_deref(),
                messages: fitted.as_deref().unwrap_or(history.messages),
                tools: &tools,
                choice: self.choice,
                schema: self.schema.as_ref(),
                text_is_final: self.config.text_is_final,
            };
            let progress = Progress::new(journal.sink, masker);
            let completing = self.model.complete(request, &progress);
            let error = match self.cancellation.unless_stopped(completing).await {
                Ok(reply) => {
                    progress.finish()?;
                    let tokens = reply.usage.unwrap_or_default().input_tokens;
                    journal.conversation.window.observe(bytes, tokens);
                    return Ok(Exchange {
                        reply,
                        request_bytes: bytes,
                    });
                }
                Err(error) => error,
            };
            let cannot_take_back = progress.has_passed_on_text() && self.config.text_is_final;
            if error.kind != ErrorKind::ContextTooLong || cannot_take_back {
                return Err(error);
            }
            if progress.has_passed_on_text() {
                let reason = error.message.clone();
                progress.accept(&Event::Retry {
                    attempt,
                    wait_ms: 0,
                    reason,
                })?;
            }
            journal
                .conversation
                .window
                .refused(bytes, error.overflow, self.stated_window());
            refusal = Some((bytes, error));
        }
        Err(refusal.expect("the loop ends only after a refusal").1)
    }

    fn stated_window(&self) -> Option<u64> {
        self.config.context_window.or(self.model.context_window())
    }

    fn size(&self, conversation: &Conversation, fixed: usize, extra: Option<&Definition>) -> usize {
        let extra = extra.map_or(0, |tool| overhead(None, &[tool], None));
        fixed
            + extra
            + conversation
                .cuts
                .size(conversation.history(self.can_read_back))
    }

    /// Adds to the conversation's cuts if the request would not fit, and says what changed.
    fn make_room(
        &self,
        conversation: &mut Conversation,
        fixed: usize,
        read_output: Option<&Definition>,
    ) -> Option<ContextChange> {
        let window = conversation.window.tokens(self.stated_window())?;
        let room = conversation.window.room(window, self.config.max_tokens);
        let offered_now = if has_left_out(conversation) {
            read_output
        } else {
            None
        };
        if self.size(conversation, fixed, offered_now) <= room {
            return None;
        }
        let history = conversation.history(self.can_read_back);
        let others = self.size(conversation, fixed, read_output) - conversation.cuts.size(history);
        let cuts = fit(
            history,
            conversation.cuts.clone(),
            room.saturating_sub(others),
        );
        // The note and the tool take room too, so a small cut may gain nothing.
        if others + cuts.size(history) >= self.size(conversation, fixed, offered_now) {
            return None;
        }
        let mut change = ContextChange {
            window,
            tokens: conversation.window.estimate(others + cuts.size(history)),
            elided: cuts.elided(history),
            folded: cuts.folded(history),
            cut: cuts.cut(),
            hint: None,
        };
        conversation.cuts = cuts;
        if !conversation.window.has_hinted && self.config.context_window.is_none() {
            change.hint = self.model.window_hint();
            conversation.window.has_hinted = change.hint.is_some();
        }
        Some(change)
    }

    /// Refuses what cannot fit. Where the server states the window, only it can tell exactly, so
    /// a request that might fit is sent.
    fn refuse_hopeless(&self, conversation: &Conversation, bytes: usize) -> Result<()> {
        let Some(window) = self.stated_window() else {
            return Ok(());
        };
        let tokens = conversation.window.low_estimate(bytes);
        let is_hopeless = match self.config.context_window {
            Some(_) => tokens > window,
            None => bytes as u64 / MOST_BYTES_A_TOKEN > window,
        };
        if !is_hopeless {
            return Ok(());
        }
        let message = format!(
            "the question, with the system prompt and the tools, is about {tokens} tokens, \
             and the model's window is {window}"
        );
        let mut error = Error::provider(ErrorKind::ContextTooLong, message)
            .hint("send less, offer fewer tools with --only, or choose a larger model");
        error.hints.extend(self.model.window_hint());
        Err(error)
    }
}

fn has_left_out(conversation: &Conversation) -> bool {
    !conversation.cuts.is_empty() || !conversation.truncated.is_empty()
}
