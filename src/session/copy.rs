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
    for event in log.events {
        match event {
            Event::Reply {
                reply, kept: true, ..
            } => events.push(Event::Message(Message::Assistant(reply.message))),
            Event::Compacted { summary, .. } => events.push(Event::Compacted {
                summary,
                usage: Usage::default(),
            }),
            Event::Started {
                id,
                name,
                read_only,
                started_at,
                decided_by,
                ..
            } => {
                events.push(Event::Started {
                    id,
                    name,
                    read_only,
                    started_at,
                    decided_by,
                    key: None,
                });
            }
            Event::Message(Message::User(mut content)) => {
                content.given = None;
                events.push(Event::Message(Message::User(content)));
            }
            Event::Result(mut call) => {
                call.result.is_imported |= is_untrusted;
                events.push(Event::Result(call));
            }
            Event::Message(_) | Event::Reminder { .. } | Event::NotSent { .. } | Event::Undo => {
                events.push(event)
            }
            _ => {}
        }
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
