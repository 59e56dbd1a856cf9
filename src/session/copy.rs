//! Copies a conversation into a new session, for `--from`.

use super::contents::LogContents;
use crate::agent::OpenCall;
use crate::secrets::Masker;
use crate::types::call::{Call, CallStatus};
use crate::types::event::Event;
use crate::types::message::{Message, Usage};

const NOT_COPIED: &str = "This call was not run: the conversation was copied while it waited.";

/// Returns the events that give a log's messages and calls, with none of its usage, and with every
/// call ended. Nothing in the copy can therefore be approved, or replayed. Its questions are no
/// source for a rule, and neither are the results of a log that `is_untrusted`.
pub fn copied_events(log: LogContents, is_untrusted: bool) -> Vec<Event> {
    let conversation = log.conversation();
    let mut events = Vec::new();
    for mut event in log.events {
        match &mut event {
            Event::Reply {
                reply, kept: true, ..
            } => event = Event::Message(Message::Assistant(std::mem::take(&mut reply.message))),
            Event::Compacted { usage, .. } => *usage = Usage::default(),
            Event::Started { key, .. } => *key = None,
            Event::Message(Message::User(content)) => content.given = None,
            Event::Result(call) => call.result.is_imported |= is_untrusted,
            Event::Message(_) | Event::Reminder { .. } | Event::NotSent { .. } | Event::Undo => {}
            _ => continue,
        }
        events.push(event);
    }
    for open in conversation.waiting() {
        let call = open
            .latest
            .clone()
            .unwrap_or_else(|| Call::pending(&open.asked, &Masker::default()));
        events.push(Event::Result(if open.started {
            call.ended(CallStatus::Interrupted, OpenCall::OUTCOME_UNKNOWN)
        } else {
            call.ended(CallStatus::Declined, NOT_COPIED)
        }));
    }
    events
}
