//! The one path that events take: masked, passed on, counted, and added to the conversation.

use std::cell::{Ref, RefCell};
use std::time::Instant;

use indexmap::IndexMap;

use super::Conversation;
use crate::secrets::Masker;
use crate::types::error::Result;
use crate::types::event::{Call, Event, Report, Sink};

pub struct Journal<'a> {
    conversation: RefCell<&'a mut Conversation>,
    sink: &'a dyn Sink,
    masker: &'a Masker,
    /// Streamed text and reasoning that might be the start of a secret.
    held: [RefCell<Vec<u8>>; 2],
    report: RefCell<Report>,
    calls: RefCell<IndexMap<String, Call>>,
    began: Instant,
}

impl<'a> Journal<'a> {
    pub fn new(conversation: &'a mut Conversation, sink: &'a dyn Sink, masker: &'a Masker) -> Self {
        Self {
            conversation: conversation.into(),
            sink,
            masker,
            held: Default::default(),
            report: RefCell::default(),
            calls: RefCell::default(),
            began: Instant::now(),
        }
    }

    pub fn conversation(&self) -> Ref<'_, Conversation> {
        Ref::map(self.conversation.borrow(), |conversation| &**conversation)
    }

    pub fn into_report(self) -> Report {
        Report {
            calls: self.calls.into_inner().into_values().collect(),
            duration_ms: self.began.elapsed().as_millis() as u64,
            ..self.report.into_inner()
        }
    }

    pub fn record(&self, mut event: Event) -> Result<()> {
        event.mask(self.masker);
        match &event {
            Event::Step { step } => self.report.borrow_mut().steps = *step,
            Event::Retry { .. } => self.held.iter().for_each(|held| drop(held.take())),
            Event::Reply { reply, .. } => {
                self.report.borrow_mut().usage += reply.usage.unwrap_or_default();
                self.pass_on(
                    self.held
                        .each_ref()
                        .map(|held| self.masker.flush(&mut held.borrow_mut())),
                )?;
            }
            Event::Call(call) | Event::Result(call) => drop(
                self.calls
                    .borrow_mut()
                    .insert(call.id.clone(), call.clone()),
            ),
            _ => {}
        }
        let passed_on = self.sink.accept(&event);
        // A call that could not be announced as started does not start.
        if passed_on.is_ok() || !matches!(event, Event::Started { .. }) {
            self.conversation.borrow_mut().apply(event);
        }
        passed_on
    }

    fn pass_on(&self, safe: [Vec<u8>; 2]) -> Result<()> {
        let [text, reasoning] = safe
            .map(|bytes| (!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned()));
        let events = [
            reasoning.map(|text| Event::Reasoning { text }),
            text.map(|text| Event::Text { text }),
        ];
        events
            .iter()
            .flatten()
            .try_for_each(|event| self.sink.accept(event))
    }
}

impl Sink for Journal<'_> {
    fn accept(&self, event: &Event) -> Result<()> {
        let release = |stream: usize, text: &str| {
            self.masker
                .release(&mut self.held[stream].borrow_mut(), text.as_bytes())
        };
        match event {
            Event::Text { text } => self.pass_on([release(0, text), Vec::new()]),
            Event::Reasoning { text } => self.pass_on([Vec::new(), release(1, text)]),
            other => self.record(other.clone()),
        }
    }
}
