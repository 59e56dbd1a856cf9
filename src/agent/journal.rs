//! Masks a run's events, passes them to the sink, and applies them to the conversation.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use indexmap::IndexMap;

use super::conversation::Conversation;
use crate::secrets::{MaskStream, Masker, Secrets};
use crate::tool::GateResult;
use crate::types::call::{Call, CallStatus};
use crate::types::error::Result;
use crate::types::event::{Event, Sink};
use crate::types::message::Finish;

/// Gives each event to both the sink and the conversation.
pub struct Journal<'a> {
    pub conversation: &'a mut Conversation,
    pub sink: &'a dyn Sink,
    /// Some text of the latest request has gone to the sink.
    pub has_streamed_text: bool,
    secrets: &'a Secrets,
    /// The calls of this run, each as it last stood.
    calls: IndexMap<String, Call>,
}

/// Masks what a model streams during one request, and passes it on.
pub struct StreamMasker<'a> {
    sink: &'a dyn Sink,
    masker: &'a Masker,
    text: RefCell<MaskStream>,
    reasoning: RefCell<MaskStream>,
    has_passed_on_text: Cell<bool>,
}

impl<'a> Journal<'a> {
    pub fn new(
        conversation: &'a mut Conversation,
        sink: &'a dyn Sink,
        secrets: &'a Secrets,
    ) -> Self {
        Self {
            conversation,
            sink,
            secrets,
            has_streamed_text: false,
            calls: IndexMap::new(),
        }
    }

    /// Masks an event, passes it on, and applies it.
    pub fn record(&mut self, mut event: Event) -> Result<()> {
        let masker = &self.secrets.masker;
        match &mut event {
            Event::Message(message) => message.mask(masker),
            Event::Reminder { text, .. } => masker.apply(text),
            Event::Reply { reply, .. } => {
                reply.message.mask(masker);
                if let Finish::Refused(words) = &mut reply.finish {
                    masker.apply(words);
                }
            }
            Event::Result(call) => self.note_call(call),
            _ => {}
        }
        let passed_on = self.sink.accept(&event);
        self.conversation.apply(event);
        passed_on
    }

    /// Applies a call as the gate leaves it. The gate has told the sink already.
    pub fn apply(&mut self, result: GateResult) {
        let GateResult { call, kept } = result;
        self.note_call(&call);
        if call.status == CallStatus::Pending {
            return self.conversation.apply(Event::Call(call));
        }
        self.conversation.apply(Event::Result(call.clone()));
        if kept.is_some() {
            self.conversation.kept_outputs.insert(&call, kept);
        }
    }

    pub fn into_calls(self) -> Vec<Call> {
        self.calls.into_values().collect()
    }

    fn note_call(&mut self, call: &Call) {
        self.calls.insert(call.id.clone(), call.clone());
    }
}

impl<'a> StreamMasker<'a> {
    pub fn new(sink: &'a dyn Sink, masker: &'a Rc<Masker>) -> Self {
        Self {
            sink,
            masker,
            text: MaskStream::new(masker.clone()).into(),
            reasoning: MaskStream::new(masker.clone()).into(),
            has_passed_on_text: Cell::new(false),
        }
    }

    pub fn has_passed_on_text(&self) -> bool {
        self.has_passed_on_text.get()
    }

    /// Passes on what was held back, once the reply is whole.
    pub fn finish(&self) -> Result<()> {
        let mut reasoning = String::new();
        self.reasoning.borrow_mut().finish(&mut reasoning);
        self.pass_on_reasoning(reasoning)?;
        let mut text = String::new();
        self.text.borrow_mut().finish(&mut text);
        self.pass_on_text(text)
    }

    fn pass_on_text(&self, text: String) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.has_passed_on_text.set(true);
        self.sink.accept(&Event::Text { text })
    }

    fn pass_on_reasoning(&self, text: String) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.sink.accept(&Event::Reasoning { text })
    }
}

impl Sink for StreamMasker<'_> {
    fn accept(&self, event: &Event) -> Result<()> {
        let mut safe = String::new();
        match event {
            Event::Text { text } => {
                self.text.borrow_mut().push(text, &mut safe);
                self.pass_on_text(safe)
            }
            Event::Reasoning { text } => {
                self.reasoning.borrow_mut().push(text, &mut safe);
                self.pass_on_reasoning(safe)
            }
            Event::Request { url, body } => self.sink.accept(&Event::Request {
                url: self.masker.masked(url),
                body: self.masker.masked(body),
            }),
            Event::Retry {
                attempt,
                wait_ms,
                reason,
            } => {
                self.text.borrow_mut().discard();
                self.reasoning.borrow_mut().discard();
                self.sink.accept(&Event::Retry {
                    attempt: *attempt,
                    wait_ms: *wait_ms,
                    reason: self.masker.masked(reason),
                })
            }
            other => self.sink.accept(other),
        }
    }
}
