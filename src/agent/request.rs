//! Gets one reply from the model or a fallback, making room in the request for as long as it is too
//! long.

use futures_util::FutureExt;
use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard};

use super::answer::parse_answer;
use super::config::AgentConfig;
use super::context::{Cuts, fit, message_size, overhead};
use super::conversation::Conversation;
use super::journal::{Journal, StreamMasker};
use super::run::{Agent, Run};
use super::text_calls::{CallReader, MarkupFilter, without_leading_blank_lines};
use crate::config::tools::Builtin;
use crate::provider::{Model, Request, has_pdf};
use crate::tool::{Offer, Toolbox};
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{ContextChange, Event, Sink};
use crate::types::message::{Content, Definition, Finish, Message, Reply, ToolChoice};

/// Each refusal shrinks the request by a third or more, so this many reach any real window.
const MAX_REFUSALS: u32 = 12;
/// No tokenizer packs more into a token, so a request beyond this is not worth sending.
const MAX_BYTES_PER_TOKEN: u64 = 16;
/// Plain prose packs about this much. A window that the user set has no server to judge it.
const PROSE_BYTES_PER_TOKEN: u64 = 5;
/// Providers cache nothing under about 1,024 tokens, which even dense text does not reach in this
/// many bytes. Until then, the tools can change at no cost.
const MIN_CACHED_BYTES: usize = 2560;

/// About 1,024 tokens of ordinary text.
const SURELY_CACHED_BYTES: usize = 4096;

const STATE_THE_WINDOW: &str =
    "with --context-window TOKENS, requests are made to fit before they are sent";

/// Builds a request from a conversation, and sends it.
struct RequestBuilder<'a> {
    model: &'a dyn Model,
    config: &'a AgentConfig,
    toolbox: &'a Toolbox,
    /// The system prompt, masked.
    system: Option<String>,
    offer: &'a Offer,
    choice: &'a ToolChoice,
    is_cached: Option<&'a Mutex<bool>>,
    schema: Option<Value>,
    /// `read_output`, if it may be offered.
    read_output: Option<&'a Definition>,
    cancellation: &'a Cancellation,
}

/// A reply, and about how large its request was.
pub struct Exchange {
    pub reply: Reply,
    pub request_bytes: usize,
}

/// A request that the server found too long.
struct Refusal {
    bytes: usize,
    error: Error,
}

impl Run<'_> {
    /// Gets a reply from the model, or else from each of its fallbacks in turn.
    pub(super) async fn request(&mut self, choice: &ToolChoice) -> Result<Exchange> {
        self.follow_tool_changes().await?;
        // A server's new list, or a window that is known only now, may call for it.
        self.start_search_if_needed()?;
        let error = loop {
            let error = match self.send(choice).await {
                Ok(exchange) => return Ok(exchange),
                Err(error) => error,
            };
            // No other request could take back text that has reached a pipe.
            if self.agent.config.text_is_final && self.journal.has_streamed_text {
                break error;
            }
            // The refusal may reveal the window, and so that the tools take too much room.
            if error.kind == ErrorKind::ContextTooLong && self.start_search_if_needed()? {
                continue;
            }
            let Some(event) = self.agent.model.fall_back(&error) else {
                break error;
            };
            self.journal.conversation.forget_window();
            self.journal.record(event)?;
        };
        let is_refused = matches!(error.kind, ErrorKind::ContextTooLong | ErrorKind::NoPdf)
            || (error.kind == ErrorKind::HttpError
                && matches!(error.http_status, Some(400 | 413 | 422)));
        if is_refused && self.journal.conversation.ends_in_question() {
            // Left in, the question would have every later request refused as well.
            self.journal.record(Event::Undo)?;
        }
        Err(error)
    }

    async fn send(&mut self, choice: &ToolChoice) -> Result<Exchange> {
        let Agent {
            model,
            gate,
            config,
            is_cached,
        } = self.agent;
        let offer = self.offer(choice);
        let schema = if self.sends_schema() {
            config.schema.as_ref()
        } else {
            None
        };
        let read_output = self.toolbox.internal(Builtin::ReadOutput);
        let builder = RequestBuilder {
            model,
            config,
            toolbox: &self.toolbox,
            system: config
                .system
                .as_deref()
                .map(|text| gate.masker().masked(text)),
            offer: &offer,
            is_cached: is_cached.filter(|_| self.steps == 1),
            choice,
            schema: schema.map(|schema| gate.masker().masked_json(&schema.written)),
            read_output: read_output
                .filter(|_| *choice != ToolChoice::None && !self.is_narrowed && !offer.is_empty())
                .map(|tool| &tool.definition),
            cancellation: &self.cancellation,
        };
        builder.send(&mut self.journal).await
    }

    /// Returns whether the schema goes out with this request. llama.cpp and Ollama silently stop
    /// calling tools when one is present.
    pub(super) fn sends_schema(&self) -> bool {
        self.journal.conversation.is_closing()
            || self.toolbox.visible().next().is_none()
            || self.agent.config.choice == ToolChoice::None
            || self.agent.model.takes_schema_with_tools()
    }
}

impl<'a> RequestBuilder<'a> {
    /// Sends what fits of the conversation.
    async fn send(mut self, journal: &mut Journal<'_>) -> Result<Exchange> {
        journal.has_streamed_text = false;
        let first = self.wait_for_cache(journal.conversation).map(Ok);
        let first = self.cancellation.unless_stopped(first).await?;
        let mut exchanged = self.send_until_it_fits(journal, None).await;
        if let Some(mut is_cached) = first {
            *is_cached = true;
        }
        // A server that has begun to answer has not refused the request for its size.
        if let Err(error) = &exchanged
            && error.overflow.is_suspected
            && !journal.has_streamed_text
        {
            exchanged = self.try_smaller(journal, error.clone()).await;
        }
        if let Err(error) = &mut exchanged
            && error.kind == ErrorKind::ContextTooLong
        {
            let hint = self.take_window_hint(journal.conversation);
            error.hints.extend(hint);
        }
        exchanged
    }

    /// Waits until some run has had a reply, if the start that all runs share can be cached. The
    /// run that goes first gets the guard, and holds the others back with it.
    async fn wait_for_cache(&self, conversation: &Conversation) -> Option<MutexGuard<'a, bool>> {
        let is_cached = self.is_cached?;
        // This spares every later row a copy of the shared files.
        if is_cached.try_lock().is_ok_and(|is_cached| *is_cached) {
            return None;
        }
        let Message::User(question) = conversation.last_question()? else {
            return None;
        };
        let shared = Content {
            parts: Vec::from_iter(question.parts.iter().take(question.shared_parts).cloned()),
            ..Content::default()
        };
        if self.overhead(None) + message_size(&Message::User(shared)) < SURELY_CACHED_BYTES {
            return None;
        }
        Some(is_cached.lock().await).filter(|is_cached| !**is_cached)
    }

    /// Sends one smaller request after a refusal that may be about its size. The smaller window is
    /// kept only if that works.
    async fn try_smaller(&mut self, journal: &mut Journal<'_>, error: Error) -> Result<Exchange> {
        let conversation = &mut *journal.conversation;
        let before = (conversation.window.clone(), conversation.cuts.clone());
        let bytes = self.size(conversation, &conversation.cuts);
        conversation
            .window
            .refused(bytes, error.overflow, self.stated_window());
        let exchanged = self
            .send_until_it_fits(journal, Some(Refusal { bytes, error }))
            .await;
        if exchanged.is_err() {
            (journal.conversation.window, journal.conversation.cuts) = before;
        }
        exchanged
    }

    async fn send_until_it_fits(
        &mut self,
        journal: &mut Journal<'_>,
        mut refusal: Option<Refusal>,
    ) -> Result<Exchange> {
        let mut attempt = 0;
        loop {
            attempt += 1;
            let bytes = self.prepare(journal, refusal.as_ref())?;
            let progress = StreamMasker::new(journal.sink, &self.toolbox.secrets.masker);
            let error = match self.complete(journal.conversation, bytes, &progress).await {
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
            journal.has_streamed_text = progress.has_passed_on_text();
            if error.kind != ErrorKind::ContextTooLong
                || error.overflow.is_suspected
                || attempt == MAX_REFUSALS
            {
                return Err(error);
            }
            if progress.has_passed_on_text() {
                if self.config.text_is_final {
                    return Err(error.hint(STATE_THE_WINDOW));
                }
                progress.accept(&Event::Retry {
                    attempt,
                    wait_ms: 0,
                    reason: error.message.clone(),
                })?;
            }
            let window = &mut journal.conversation.window;
            window.refused(bytes, error.overflow, self.stated_window());
            refusal = Some(Refusal { bytes, error });
        }
    }

    /// Makes room and says so, and returns the size of the request. Fails if it cannot fit.
    fn prepare(&mut self, journal: &mut Journal, refusal: Option<&Refusal>) -> Result<usize> {
        let conversation = &mut *journal.conversation;
        self.note_pdfs(conversation);
        let mut change = self.make_room(conversation);
        let mut bytes = self.size(conversation, &conversation.cuts);
        if self.read_output.is_some() && self.check_worth_sending(bytes, refusal).is_err() {
            // The definition of `read_output` may be all that keeps the question from fitting.
            self.read_output = None;
            change = self.make_room(conversation).or(change);
            bytes = self.size(conversation, &conversation.cuts);
        }
        self.check_worth_sending(bytes, refusal)?;
        self.note_pdfs(conversation);
        if let Some(mut change) = change {
            change.hint = self.take_window_hint(conversation);
            journal.record(Event::Context(change))?;
        }
        Ok(bytes)
    }

    /// Tells the window whether a PDF is among the messages that the cuts leave.
    fn note_pdfs(&self, conversation: &mut Conversation) {
        let transcript = conversation.transcript(self.read_output.is_some());
        let is_sent = has_pdf(transcript.messages) && has_pdf(&conversation.cuts.apply(transcript));
        conversation.window.set_has_pdf(is_sent);
    }

    /// Sends one request, with the conversation's cuts as they stand.
    async fn complete(
        &self,
        conversation: &Conversation,
        bytes: usize,
        progress: &dyn Sink,
    ) -> Result<Reply> {
        let transcript = conversation.transcript(self.read_output.is_some());
        let cuts = &conversation.cuts;
        let fitted = (!cuts.is_empty()).then(|| cuts.apply(transcript));
        let read_output = self.read_output(conversation, cuts);
        let tools: Vec<_> = self.offer.definitions().chain(read_output).collect();
        let request = Request {
            system: self.system.as_deref(),
            messages: fitted.as_deref().unwrap_or(transcript.messages),
            tools: &tools,
            choice: self.choice,
            schema: self.schema.as_ref(),
            text_is_final: self.config.text_is_final,
            reply_room: conversation.window.reply_room(self.stated_window(), bytes),
        };
        let history = &conversation.text_calls;
        let may_call = *self.choice != ToolChoice::None && !self.offer.is_empty();
        let owes_call = history.unmade_call.is_some();
        let filter = MarkupFilter::new(progress, may_call.then_some(self.toolbox), owes_call);
        let completing = self.model.complete(request, &filter);
        let mut reply = self.cancellation.unless_stopped(completing).await?;

        let message = &mut reply.message;
        message.text = without_leading_blank_lines(&message.text).to_owned();
        let mut markup_bytes = 0;
        if may_call && self.may_hold_text_calls(&reply) {
            let toolbox = self.toolbox;
            markup_bytes = CallReader { toolbox, history }.read(&mut reply.message);
        }
        if !owes_call || !reply.message.calls.is_empty() {
            filter.finish(markup_bytes)?;
        }
        Ok(reply)
    }

    fn may_hold_text_calls(&self, reply: &Reply) -> bool {
        let masker = &self.toolbox.secrets.masker;
        let meets = |schema| parse_answer(&reply.message.text, schema, masker).is_ok();
        !self.model.is_recording()
            && reply.finish == Finish::Complete
            && reply.message.calls.is_empty()
            && !self.config.schema.as_ref().is_some_and(meets)
    }

    /// Returns the definition of `read_output`, if it is to be offered. It joins before the first
    /// request that could be cached, since adding it later would discard the cache.
    fn read_output(&self, conversation: &Conversation, cuts: &Cuts) -> Option<&Definition> {
        let definition = self.read_output?;
        let has_left_out = !cuts.is_empty() || !conversation.kept_outputs.is_empty();
        let size = || self.overhead(None) + cuts.size(conversation.transcript(true));
        (has_left_out || size() >= MIN_CACHED_BYTES).then_some(definition)
    }

    fn stated_window(&self) -> Option<u64> {
        self.model.context_window(self.config.context_window)
    }

    fn size(&self, conversation: &Conversation, cuts: &Cuts) -> usize {
        let read_output = self.read_output(conversation, cuts);
        self.overhead(read_output) + cuts.size(conversation.transcript(self.read_output.is_some()))
    }

    /// Returns the size of the request without its messages.
    fn overhead(&self, read_output: Option<&Definition>) -> usize {
        let tools: Vec<_> = self.offer.definitions().chain(read_output).collect();
        overhead(self.system.as_deref(), &tools, self.schema.as_ref())
    }

    /// Adds to the conversation's cuts if the request would not fit, and says what changed.
    fn make_room(&self, conversation: &mut Conversation) -> Option<ContextChange> {
        let window = conversation.window.tokens(self.stated_window())?;
        let room = conversation.window.room(window, self.config.max_tokens);
        let room = room.min(self.max_bytes(window));
        let size_before = self.size(conversation, &conversation.cuts);
        if size_before <= room {
            return None;
        }
        let transcript = conversation.transcript(self.read_output.is_some());
        let room_for_messages = room.saturating_sub(self.overhead(self.read_output));
        let cuts = fit(transcript, conversation.cuts.clone(), room_for_messages);
        let size = self.size(conversation, &cuts);
        // The note and the tool take room too, so a small cut may gain nothing.
        if size >= size_before {
            return None;
        }
        let change = ContextChange {
            window,
            tokens: conversation.window.estimate(size),
            elided: cuts.elided(transcript),
            folded: cuts.folded(transcript),
            cut: cuts.cut(),
            hint: None,
        };
        conversation.cuts = cuts;
        Some(change)
    }

    /// Returns how to get a larger window, unless the user has been told or has set this one.
    fn take_window_hint(&self, conversation: &mut Conversation) -> Option<String> {
        if conversation.window.has_hinted || self.config.context_window.is_some() {
            return None;
        }
        let hint = self.model.window_hint()?;
        conversation.window.has_hinted = true;
        Some(hint)
    }

    /// Returns the size beyond which no request is sent to a window of this many tokens.
    fn max_bytes(&self, window: u64) -> usize {
        let bytes_per_token = match self.config.context_window {
            Some(_) => PROSE_BYTES_PER_TOKEN,
            None => MAX_BYTES_PER_TOKEN,
        };
        window
            .saturating_mul(bytes_per_token)
            .try_into()
            .unwrap_or(usize::MAX)
    }

    /// Refuses what cannot fit. Where the server states the window, only it can tell exactly, so
    /// a request that might fit is sent.
    fn check_worth_sending(&self, bytes: usize, refusal: Option<&Refusal>) -> Result<()> {
        if let Some(refusal) = refusal
            && bytes >= refusal.bytes
        {
            return Err(refusal.error.clone());
        }
        let Some(window) = self.stated_window() else {
            return Ok(());
        };
        if bytes <= self.max_bytes(window) {
            return Ok(());
        }
        let tokens = bytes as u64 / 4;
        let message = format!(
            "the question, with the system prompt and the tools, is about {tokens} tokens, \
             and the model's window is {window}"
        );
        Err(Error::provider(ErrorKind::ContextTooLong, message)
            .hint("send less, offer fewer tools with --only, or choose a larger model"))
    }
}
