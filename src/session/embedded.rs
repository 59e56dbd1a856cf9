//! A log whose records are stored inside another file, as those of a batch's rows are.

use std::collections::HashSet;

use super::record::Record;
use super::waiting::review_digest;
use crate::agent::Conversation;
use crate::types::call::{Call, CallStatus};
use crate::types::error::ErrorKind;
use crate::types::event::Event;

/// Collects a conversation's records until its owner stores them.
#[derive(Default)]
pub struct EmbeddedLog {
    unsaved: Vec<Record>,
    /// The digests of the waiting calls that the stored records show already.
    stored_calls: HashSet<String>,
    /// The id of a call for each time that the stored records have it start.
    starts: Vec<String>,
}

/// A conversation that has been read back, and can go on.
#[derive(Default)]
pub struct Resumed {
    pub conversation: Conversation,
    pub log: EmbeddedLog,
    /// The calls that ended in earlier runs.
    pub ended_calls: Vec<Call>,
    /// How many calls that are not read-only were cut short. To go on is to repeat them.
    pub cut_short: u32,
}

impl EmbeddedLog {
    /// Adds the record of `event`, unless it only shows a waiting call once more.
    pub fn add(&mut self, event: &Event) {
        if let Event::Call(call) = event
            && !self.stored_calls.is_empty()
            && self.stored_calls.remove(&review_digest(call))
        {
            return;
        }
        self.unsaved.extend(Record::of_event(event));
    }

    /// Returns whether an earlier run started the call from this very log.
    pub fn has_started(&self, id: &str) -> bool {
        self.starts.iter().any(|started| started == id)
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub fn take_unsaved(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.unsaved)
    }
}

impl Resumed {
    /// Folds `records` into a conversation in which each call that was cut short waits again, under
    /// its old key. Returns None if the conversation could never get further.
    pub fn read(records: Vec<Record>) -> Option<Self> {
        let mut resumed = Self::default();
        let mut running = HashSet::new();
        for event in records.into_iter().filter_map(Record::into_event) {
            match &event {
                Event::Started { id, read_only, .. } => {
                    if !read_only {
                        running.insert(id.clone());
                        resumed.log.starts.push(id.clone());
                    }
                    continue;
                }
                Event::NotSent { id } if running.contains(id) => {
                    running.remove(id);
                    resumed.log.starts.pop_if(|last| last == id);
                }
                Event::Result(call) if call.status == CallStatus::Interrupted => continue,
                Event::Result(call) => {
                    running.remove(&call.id);
                    resumed.ended_calls.push(call.clone());
                }
                // A call is shown again after its start only once the user has chosen to repeat it.
                Event::Call(call) => {
                    running.remove(&call.id);
                }
                Event::End(report) => {
                    let code = report.error.as_ref().map(|error| &error.code);
                    if code == Some(&ErrorKind::Repeating.to_string()) {
                        return None;
                    }
                }
                _ => {}
            }
            resumed.conversation.apply(event);
        }
        resumed.conversation.last_question()?;
        resumed.conversation.take_latest_as_shown();
        resumed.cut_short = running.len() as u32;
        for call in resumed.conversation.shown_calls() {
            if !running.contains(&call.id) {
                resumed.log.stored_calls.insert(review_digest(call));
            }
        }
        Some(resumed)
    }
}
