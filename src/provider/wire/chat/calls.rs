//! Joins the fragments of tool calls.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::chunk::{Fragment, unquoted};
use crate::types::message::ToolCall;

#[derive(Default)]
pub struct Calls {
    partial: Vec<Partial>,
    /// The call that each index, and each id, last meant.
    by_index: BTreeMap<i64, usize>,
    by_id: BTreeMap<String, usize>,
}

#[derive(Default)]
struct Partial {
    index: Option<i64>,
    call: ToolCall,
    /// Where the last fragment of the arguments begins.
    last_fragment: usize,
    /// Some fragment did not extend the one before, so they are not repeats of all that came earlier.
    incremental: bool,
}

fn parses(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

impl Calls {
    pub fn is_empty(&self) -> bool {
        self.partial.is_empty()
    }

    /// In a `whole` message, every entry is a call of its own.
    pub fn add(&mut self, fragment: Fragment, whole: bool) {
        let id = unquoted(fragment.id);
        let function = fragment.function.unwrap_or_default();
        let (name, arguments) = (
            function.name.unwrap_or_default(),
            unquoted(function.arguments),
        );
        let index = fragment.index.filter(|_| !whole);
        let last = self.partial.len().checked_sub(1);
        let same_id = self
            .by_id
            .get(&id)
            .copied()
            .filter(|&at| index.is_none() || self.partial[at].index == index);
        let held = same_id.or(index.map_or(last, |index| self.by_index.get(&index).copied()));
        let is_next_call = |held: &ToolCall| {
            let new_id = !id.is_empty() && !held.id.is_empty() && id != held.id;
            // With no id or index to tell them apart, a named object after complete arguments is another call.
            let second_object = || {
                (id.is_empty() || index.is_none())
                    && arguments.starts_with('{')
                    && parses(&held.arguments)
            };
            !name.is_empty() && !held.name.is_empty() && (new_id || second_object())
        };
        let at = match held.filter(|&at| !whole && !is_next_call(&self.partial[at].call)) {
            Some(at) => at,
            None if id.is_empty()
                && name.is_empty()
                && arguments.is_empty()
                && fragment.extra_content.is_none() =>
            {
                return;
            }
            None => {
                self.partial.push(Partial {
                    index,
                    ..Partial::default()
                });
                self.partial.len() - 1
            }
        };
        self.by_index.extend(index.map(|index| (index, at)));
        let partial = &mut self.partial[at];
        if partial.call.id.is_empty() && !id.is_empty() {
            self.by_id.insert(id.clone(), at);
            partial.call.id = id;
        }
        if name != partial.call.name {
            partial.call.name += &name;
        }
        if !arguments.is_empty() {
            partial.incremental |=
                !arguments.starts_with(&partial.call.arguments[partial.last_fragment..]);
            partial.last_fragment = partial.call.arguments.len();
            partial.call.arguments += &arguments;
        }
        partial.call.extra_content = fragment
            .extra_content
            .map(|extra| *extra)
            .or(partial.call.extra_content.take());
    }

    pub fn finish(mut self) -> Vec<ToolCall> {
        if self.partial.iter().all(|partial| partial.index.is_some()) {
            self.partial.sort_by_key(|partial| partial.index);
        }
        let finished = self.partial.into_iter().map(
            |Partial {
                 mut call,
                 last_fragment,
                 incremental,
                 ..
             }| {
                if !incremental && last_fragment > 0 && !parses(&call.arguments) {
                    call.arguments.drain(..last_fragment);
                }
                call
            },
        );
        finished.collect()
    }
}
