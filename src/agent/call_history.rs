//! Remembers the calls that have run in a conversation.

use std::collections::HashSet;

use crate::tool::LoopDetector;
use crate::types::message::ToolCall;

/// How many of the latest calls are looked at, to tell a loop from a long job.
const RECENT_CALLS: usize = 12;

/// Every call that has run. `/undo` and `/compact` leave them, as their effects remain.
#[derive(Clone, Default)]
pub struct CallHistory {
    ran: Vec<ToolCall>,
    /// For each question, how many calls had run before it.
    turn_starts: Vec<usize>,
    pub(super) loop_detector: LoopDetector,
}

impl CallHistory {
    pub fn all(&self) -> &[ToolCall] {
        &self.ran
    }

    /// Returns the calls that have run since the last question.
    pub fn this_turn(&self) -> &[ToolCall] {
        &self.ran[self.turn_starts.last().copied().unwrap_or(0)..]
    }

    /// Returns whether the latest calls are the same few, over and over.
    pub fn is_looping(&self) -> bool {
        let turn = self.this_turn();
        let recent = &turn[turn.len().saturating_sub(RECENT_CALLS)..];
        let distinct: HashSet<_> = recent
            .iter()
            .map(|call| (&call.name, &call.arguments))
            .collect();
        self.loop_detector.loop_length().is_some()
            || (!recent.is_empty() && distinct.len() * 3 <= recent.len())
    }

    pub(super) fn push(&mut self, call: ToolCall) {
        self.ran.push(call);
    }

    pub(super) fn begin_turn(&mut self) {
        self.turn_starts.push(self.ran.len());
        self.loop_detector = LoopDetector::default();
    }

    /// Keeps the starts of only the first `turns` turns, and resets loop detection.
    pub(super) fn keep_turns(&mut self, turns: usize) {
        self.turn_starts.truncate(turns);
        self.loop_detector = LoopDetector::default();
    }
}
