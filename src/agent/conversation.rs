//! A conversation, built up from events in the same way while it runs and when it is read back.

use std::cell::Cell;
use std::collections::HashSet;
use std::rc::Rc;

use super::call_history::CallHistory;
use super::context::{Cuts, Transcript, Window, message_size};
use super::decisions::Decisions;
use super::kept_outputs::KeptOutputs;
use super::open_calls::{Ended, OpenCall, OpenCalls};
use super::text_calls::TextCallHistory;
use crate::tool::SeenFiles;
use crate::tool::approval::Sources;
use crate::tool::output::notes::EARLIER;
use crate::types::call::{Call, CallStatus, SeenText};
use crate::types::event::Event;
use crate::types::message::{Assistant, Message, ToolCall, ToolOutput};

/// Every message, with the state that follows from them.
#[derive(Clone, Default)]
pub struct Conversation {
    /// The user's latest message, which a reminder of ours is not.
    pub(super) question: Option<Rc<Message>>,
    messages: Vec<Rc<Message>>,
    sizes: Vec<usize>,
    /// The index of each message that the user wrote.
    questions: Vec<usize>,
    /// The index of the summary that `/compact` left.
    summary: Option<usize>,
    call_ids: HashSet<String>,
    is_closing: bool,
    /// The tools that matched the first question, once tool search is on.
    pub matches: Option<Vec<String>>,
    open: OpenCalls,
    /// What the user has decided about the calls that an earlier run left waiting.
    pub decisions: Decisions,
    pub calls: CallHistory,
    pub(super) sources: Rc<Sources>,
    pub(super) text_calls: TextCallHistory,
    pub(super) seen_files: SeenFiles,
    /// What the latest results show of files. The model has seen it once it replies.
    unsent_files: Vec<SeenText>,
    pub kept_outputs: KeptOutputs,
    /// How many providers have refused it, and given way to a fallback.
    pub(super) provider: Rc<Cell<usize>>,
    pub(super) window: Window,
    pub(super) cuts: Cuts,
}

impl Conversation {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Message(message) => self.add_given(message),
            Event::Reminder { text, is_closing } => {
                self.is_closing = is_closing;
                self.push(Message::user(text));
            }
            Event::Reply {
                reply,
                kept: true,
                nonce,
                ..
            } => {
                self.seen_files
                    .extend(&std::mem::take(&mut self.unsent_files));
                self.text_calls.note_reply(&reply.message);
                self.push(Message::Assistant(reply.message));
                self.open.assign_keys(&nonce);
            }
            Event::Call(call) => self.open.show(call),
            Event::Started {
                id,
                started_at,
                decided_by,
                ..
            } => self.open.start(&id, started_at, decided_by),
            Event::NotSent { id } => self.open.take_back_start(&id),
            Event::Result(call) => self.add_result(&call),
            Event::Context(change) => {
                // Any earlier result may now be out of the model's sight.
                self.seen_files = SeenFiles::default();
                if change.cut > 0 {
                    self.unsent_files.clear();
                }
            }
            Event::Offer { matches } => self.matches = Some(matches),
            Event::Undo => self.undo(),
            Event::Compacted { summary, .. } => self.compact(&summary),
            _ => {}
        }
    }

    /// Returns the messages that can be sent, once no call is waiting.
    pub fn messages(&self) -> &[Rc<Message>] {
        &self.messages
    }

    /// Returns the messages, with the results of a step that is not over.
    pub fn messages_so_far(&self) -> Vec<Rc<Message>> {
        let mut messages = self.messages.clone();
        for open in self.open.iter() {
            if let Some(output) = open.result.clone() {
                let call_id = open.asked.id.clone();
                messages.push(Rc::new(Message::Tool { call_id, output }));
            }
        }
        messages
    }

    /// Iterates over the calls that have no result yet.
    pub fn waiting(&self) -> impl Iterator<Item = &OpenCall> {
        self.open.iter().filter(|open| open.result.is_none())
    }

    /// Returns the call of `verify` that waits for a decision, which is not among the model's.
    pub fn waiting_verification(&self) -> Option<&Call> {
        self.open.verification.as_ref()
    }

    /// Iterates over the waiting calls as they were shown, that of `verify` included.
    pub fn shown_calls(&self) -> impl Iterator<Item = &Call> {
        let shown = self.waiting().filter_map(|open| open.shown.as_ref());
        shown.chain(self.waiting_verification())
    }

    /// Makes the last form in which each open call was shown the one that it must match, instead of
    /// the first.
    pub fn take_latest_as_shown(&mut self) {
        self.open.take_latest_as_shown();
    }

    /// Returns whether the model has been asked to restate its answer in the schema's form.
    pub fn is_closing(&self) -> bool {
        self.is_closing
    }

    /// Returns the model's last message, if it has no calls and nothing has followed it.
    pub fn last_answer(&self) -> Option<&str> {
        match &**self.messages.last()? {
            Message::Assistant(reply) if reply.calls.is_empty() && reply.call_form.is_native() => {
                Some(&reply.text)
            }
            _ => None,
        }
    }

    pub fn last_question(&self) -> Option<&Message> {
        Some(&self.messages[*self.questions.last()?])
    }

    /// Returns whether nothing has followed the user's last message.
    pub fn ends_in_question(&self) -> bool {
        self.questions
            .last()
            .is_some_and(|index| index + 1 == self.messages.len())
    }

    pub fn has_call(&self, id: &str) -> bool {
        self.call_ids.contains(id)
    }

    /// Forgets what was learned of the model's window, and what was left out for it.
    pub fn forget_window(&mut self) {
        self.window = Window::default();
        self.cuts = Cuts::default();
    }

    /// Gives a new id to each call that has none, one that is taken, or one that could not be
    /// given to `resume --approve`.
    pub fn make_ids_unique(&self, calls: &mut [ToolCall]) {
        let is_usable = |id: &str| {
            let is_plain = id
                .bytes()
                .all(|byte| byte.is_ascii_graphic() && byte != b',');
            is_plain && !id.is_empty() && !id.starts_with('-') && id != EARLIER
        };
        let mut taken = HashSet::new();
        for call in calls {
            while !is_usable(&call.id) || self.has_call(&call.id) || !taken.insert(call.id.clone())
            {
                call.id = ToolCall::fresh_id();
            }
        }
    }

    /// Returns the messages with their sizes, for fitting them to the window.
    pub(super) fn transcript(&self, can_read_back: bool) -> Transcript<'_> {
        Transcript {
            messages: &self.messages,
            sizes: &self.sizes,
            questions: &self.questions,
            summary: self.summary,
            can_read_back,
        }
    }

    /// Adds a message that the user wrote, or brought along with `--messages`.
    fn add_given(&mut self, message: Message) {
        if let Message::Tool { call_id, output } = &message
            && let Some(open) = self.open.get(call_id)
        {
            self.calls.push(open.asked.clone());
            return self.answer(call_id, output.clone());
        }
        self.push(message);
        let index = self.messages.len() - 1;
        if let Message::User(content) = &*self.messages[index] {
            Rc::make_mut(&mut self.sources).add_question(content.given.clone());
            self.question = self.messages.last().cloned();
            self.questions.push(index);
            self.calls.begin_turn();
        }
        self.note_last_as_source();
        self.text_calls.unmade_call = None;
        self.is_closing = false;
    }

    fn add_result(&mut self, call: &Call) {
        self.open.verification = None;
        if !matches!(call.status, CallStatus::Invalid | CallStatus::Declined) {
            self.calls.push(ToolCall {
                id: call.id.clone(),
                name: call.name.clone(),
                arguments: call.arguments.text().to_owned(),
                extra_content: None,
            });
        }
        if call.result.truncated {
            self.kept_outputs.insert(call, None);
        }
        // A call of `verify` is not the model's.
        if self.open.get(&call.id).is_some() {
            self.calls.loop_detector.note(call);
            self.unsent_files.extend_from_slice(&call.result.seen);
            self.open.note_end(call);
            self.answer(&call.id, call.tool_output());
        }
    }

    fn push(&mut self, message: Message) {
        self.close_calls();
        if let Message::Assistant(assistant) = &message {
            self.open = OpenCalls::new(&assistant.calls);
            self.call_ids
                .extend(assistant.calls.iter().map(|call| call.id.clone()));
        }
        self.append(message);
    }

    fn append(&mut self, message: Message) {
        self.sizes.push(message_size(&message));
        self.messages.push(Rc::new(message));
    }

    fn answer(&mut self, id: &str, output: ToolOutput) {
        if self.open.answer(id, output) {
            self.close_calls();
        }
    }

    /// Gives every open call a result, in order, since servers refuse a call that has none.
    fn close_calls(&mut self) {
        for open in self.open.take() {
            if open.started && open.result.is_none() {
                self.calls.push(open.asked.clone());
            }
            let call_id = open.asked.id.clone();
            let ended = open.ended.clone();
            let ended = ended.unwrap_or_else(|| Ended::of_asked(&open.asked));
            let output = open.into_output();
            self.append(Message::Tool { call_id, output });
            let result = self.messages.last().filter(|_| ended.is_source).cloned();
            Rc::make_mut(&mut self.sources).add_call(&ended.tool, ended.arguments, result);
            self.note_last_as_source();
        }
    }

    fn note_last_as_source(&mut self) {
        if let Some(message) = self.messages.last() {
            self.text_calls.note_source(message);
        }
    }

    fn undo(&mut self) {
        self.close_calls();
        if let Some(question) = self.questions.pop() {
            self.truncate(question);
            Rc::make_mut(&mut self.sources).undo();
            self.question = self.questions.last().map(|&at| self.messages[at].clone());
        }
        if self.questions.is_empty() {
            self.matches = None;
        }
    }

    fn compact(&mut self, summary: &str) {
        self.close_calls();
        let is_system = |message: &&Rc<Message>| {
            matches!(***message, Message::System(_) | Message::Developer(_))
        };
        self.questions.clear();
        self.truncate(self.messages.iter().take_while(is_system).count());
        self.append(Message::user("Sum up our conversation so far."));
        self.summary = Some(self.messages.len());
        self.append(Message::Assistant(Assistant {
            text: summary.to_owned(),
            ..Assistant::default()
        }));
    }

    fn truncate(&mut self, length: usize) {
        self.messages.truncate(length);
        self.sizes.truncate(length);
        self.calls.keep_turns(self.questions.len());
        self.seen_files = SeenFiles::default();
        self.unsent_files.clear();
        self.cuts = Cuts::default();
        self.text_calls.unmade_call = None;
        self.is_closing = false;
    }
}
