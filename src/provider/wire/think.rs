//! Keeps a leading `<think>…</think>` out of the answer.

use std::borrow::Cow;

use super::protocol::StreamDelta;
use crate::types::message::Assistant;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// Moves a leading block from a message's text to its `think_block`. An unclosed block takes all
/// the text.
pub fn split_off(message: &mut Assistant) {
    let Some(inside) = message.text.trim_start().strip_prefix(OPEN) else {
        return;
    };
    let answer = inside
        .split_once(CLOSE)
        .map_or("", |(_, rest)| rest.trim_start());
    let answer = message.text.split_off(message.text.len() - answer.len());
    message.think_block = std::mem::replace(&mut message.text, answer);
}

/// Moves a block that has only its closing tag, as it has when the server's template wrote the
/// opening one. That tag must be on a line of its own, before a blank one, outside a code fence.
pub fn split_off_unopened_think_block(message: &mut Assistant) {
    if !message.think_block.is_empty() || !message.text.contains(CLOSE) {
        return;
    }
    let mut is_in_fence = false;
    let mut rest = message.text.as_str();
    for line in message.text.split_inclusive('\n') {
        rest = &rest[line.len()..];
        let line = line.trim();
        is_in_fence ^= line.starts_with("```") || line.starts_with("~~~");
        if line.contains(OPEN) {
            return;
        }
        let is_before_blank = rest
            .lines()
            .next()
            .is_some_and(|next| next.trim().is_empty());
        if line == CLOSE && !is_in_fence && is_before_blank {
            let answer = message
                .text
                .split_off(message.text.len() - rest.trim_start().len());
            message.think_block = std::mem::replace(&mut message.text, answer);
            return;
        }
    }
}

/// Returns a message's text as the model wrote it.
pub fn with_think_block(message: &Assistant) -> Cow<'_, str> {
    if message.think_block.is_empty() {
        return message.text.as_str().into();
    }
    format!("{}{}", message.think_block, message.text).into()
}

/// The streaming form of [`split_off`], which displays the block as reasoning.
#[derive(Default)]
pub struct ThinkFilter {
    state: State,
    /// White space at the start, which belongs to the answer only if no block follows.
    leading_space: String,
    /// Text that may be the start of a tag.
    pending: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Start,
    InBlock,
    AfterBlock,
    InAnswer,
}

impl ThinkFilter {
    /// Adds to `shown` as much of `delta` as is known to be text or reasoning.
    pub fn pass(&mut self, delta: StreamDelta, shown: &mut StreamDelta) {
        shown.reasoning.push_str(&delta.reasoning);
        self.pending.push_str(&delta.text);
        if self.state == State::Start {
            self.look_for_open(shown);
        }
        if self.state == State::InBlock {
            self.look_for_close(shown);
        }
        if self.state == State::AfterBlock {
            self.take_space();
            if !self.pending.is_empty() {
                self.state = State::InAnswer;
            }
        }
        if self.state == State::InAnswer {
            shown.text.push_str(&self.pending);
            self.pending.clear();
        }
    }

    /// Adds to `shown` what was held back.
    pub fn finish(self, shown: &mut StreamDelta) {
        if self.state == State::Start {
            shown.text.push_str(&self.leading_space);
            shown.text.push_str(&self.pending);
        } else {
            shown.reasoning.push_str(&self.pending);
        }
    }

    fn look_for_open(&mut self, shown: &mut StreamDelta) {
        let space = self.take_space();
        self.leading_space.push_str(&space);
        if self.pending.starts_with(OPEN) {
            self.pending.drain(..OPEN.len());
            self.state = State::InBlock;
        } else if !OPEN.starts_with(&self.pending) {
            shown.text.push_str(&self.leading_space);
            self.state = State::InAnswer;
        }
    }

    fn look_for_close(&mut self, shown: &mut StreamDelta) {
        if let Some(at) = self.pending.find(CLOSE) {
            shown.reasoning.push_str(&self.pending[..at]);
            self.pending.drain(..at + CLOSE.len());
            self.state = State::AfterBlock;
            return;
        }
        let tag_start = self
            .pending
            .rfind('<')
            .filter(|&at| CLOSE.starts_with(&self.pending[at..]));
        shown.reasoning.extend(
            self.pending
                .drain(..tag_start.unwrap_or(self.pending.len())),
        );
    }

    fn take_space(&mut self) -> String {
        let length = self.pending.len() - self.pending.trim_start().len();
        self.pending.drain(..length).collect()
    }
}
