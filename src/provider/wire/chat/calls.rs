//! Joins the fragments of tool calls.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::chunk::Fragment;
use crate::provider::wire::json::unquoted;
use crate::types::message::ToolCall;

/// How a message arrives.
#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Streamed,
    /// Every entry of `tool_calls` is a call of its own.
    Whole,
}

/// The calls of one reply, as far as they have come.
#[derive(Default)]
pub struct Calls {
    partial: Vec<PartialCall>,
    /// The position of the latest call with each index, and with each id.
    by_index: BTreeMap<i64, usize>,
    by_id: BTreeMap<String, usize>,
}

#[derive(Default)]
struct PartialCall {
    index: Option<i64>,
    call: ToolCall,
    /// Where the last fragment of the arguments begins.
    last_fragment: usize,
    /// The fragments are deltas. Some servers instead resend all the arguments so far each time.
    is_incremental: bool,
}

/// The fields of a fragment. Those that are absent are empty.
struct Piece<'a> {
    index: Option<i64>,
    id: &'a str,
    name: &'a str,
    arguments: &'a str,
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.partial.is_empty()
    }

    /// Adds a fragment to its call, or begins a new one with it.
    pub fn add(&mut self, fragment: Fragment, delivery: Delivery) -> serde_json::Result<()> {
        let function = fragment.function.unwrap_or_default();
        let is_streamed = delivery == Delivery::Streamed;
        let piece = Piece {
            index: if is_streamed { fragment.index } else { None },
            id: &unquoted(fragment.id)?,
            name: &unquoted(function.name)?,
            arguments: &unquoted(function.arguments)?,
        };
        let is_blank = piece.id.is_empty() && piece.name.is_empty() && piece.arguments.is_empty();
        let at = match self.continued_by(&piece) {
            Some(at) if is_streamed => at,
            _ if is_blank && fragment.extra_content.is_none() => return Ok(()),
            _ => {
                self.partial.push(PartialCall {
                    index: piece.index,
                    ..PartialCall::default()
                });
                self.partial.len() - 1
            }
        };
        if let Some(index) = piece.index {
            self.by_index.insert(index, at);
        }
        let partial = &mut self.partial[at];
        if partial.call.id.is_empty() && !piece.id.is_empty() {
            self.by_id.insert(piece.id.to_owned(), at);
            partial.call.id = piece.id.to_owned();
        }
        if !piece.name.is_empty() && piece.name != partial.call.name {
            partial.call.name.push_str(piece.name);
        }
        partial.add_arguments(piece.arguments);
        if let Some(extra) = fragment.extra_content {
            partial.call.extra_content = Some(*extra);
        }
        Ok(())
    }

    /// Finds the call that `piece` belongs to: by its id, its index, or as the last one.
    fn continued_by(&self, piece: &Piece) -> Option<usize> {
        let named = if piece.id.is_empty() {
            None
        } else {
            self.by_id.get(piece.id)
        };
        let at = match (named, piece.index) {
            (Some(&at), index) if index.is_none() || self.partial[at].index == index => at,
            (_, Some(index)) => *self.by_index.get(&index)?,
            (_, None) => self.partial.len().checked_sub(1)?,
        };
        (!piece.begins_call_after(&self.partial[at].call)).then_some(at)
    }

    /// Returns whether every call's arguments are empty or complete JSON.
    pub fn are_complete(&self) -> bool {
        let is_whole = |arguments: &str| arguments.is_empty() || parses(arguments);
        self.partial
            .iter()
            .all(|partial| is_whole(partial.arguments()))
    }

    /// Returns the calls, in the order of their indexes if all have one.
    pub fn finish(mut self) -> Vec<ToolCall> {
        if self.partial.iter().all(|partial| partial.index.is_some()) {
            self.partial.sort_by_key(|partial| partial.index);
        }
        self.partial.into_iter().map(PartialCall::finish).collect()
    }
}

impl Piece<'_> {
    fn begins_call_after(&self, current: &ToolCall) -> bool {
        if self.name.is_empty() || current.name.is_empty() {
            return false;
        }
        let has_new_id = !self.id.is_empty() && !current.id.is_empty() && self.id != current.id;
        // With no id or no index to tell them apart, an object after whole arguments is new.
        let is_unmarked = self.id.is_empty() || self.index.is_none();
        has_new_id || (is_unmarked && self.arguments.starts_with('{') && parses(&current.arguments))
    }
}

impl PartialCall {
    fn add_arguments(&mut self, fragment: &str) {
        if fragment.is_empty() {
            return;
        }
        let arguments = &mut self.call.arguments;
        if !self.is_incremental {
            self.is_incremental = !fragment.starts_with(&arguments[self.last_fragment..]);
        }
        self.last_fragment = arguments.len();
        arguments.push_str(fragment);
    }

    /// Returns the fragments joined, or only the last if each repeated all that came before.
    fn arguments(&self) -> &str {
        let joined = &self.call.arguments;
        if self.is_incremental || parses(joined) {
            joined
        } else {
            &joined[self.last_fragment..]
        }
    }

    fn finish(mut self) -> ToolCall {
        let repeats = self.call.arguments.len() - self.arguments().len();
        self.call.arguments.drain(..repeats);
        self.call
    }
}

fn parses(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}
