//! Keeps a leading `<think>` block, or a leading run of `<reasoning>` blocks, out of the answer.

use std::borrow::Cow;

use super::protocol::StreamDelta;
use crate::types::message::Assistant;

/// The tags around one kind of block.
#[derive(Clone, Copy, PartialEq)]
struct Tags {
    open: &'static str,
    close: &'static str,
}

const THINK: Tags = Tags {
    open: "<think>",
    close: "</think>",
};
/// Bedrock puts these around each streamed piece, so one such block may follow another.
const REASONING: Tags = Tags {
    open: "<reasoning>",
    close: "</reasoning>",
};

/// Returns the blocks that may come after the `last` one, or at the start.
fn may_follow(last: Option<Tags>) -> &'static [Tags] {
    match last {
        None => &[THINK, REASONING],
        Some(REASONING) => &[REASONING],
        Some(_) => &[],
    }
}

/// Moves the leading blocks from a message's text to its `think_block`. An unclosed block takes
/// all the text.
pub fn split_off(message: &mut Assistant) {
    let mut answer = message.text.trim_start();
    let mut last = None;
    while let Some(&tags) = may_follow(last)
        .iter()
        .find(|tags| answer.starts_with(tags.open))
    {
        answer = answer
            .split_once(tags.close)
            .map_or("", |(_, rest)| rest.trim_start());
        last = Some(tags);
    }
    if last.is_none() {
        return;
    }
    let answer = message.text.split_off(message.text.len() - answer.len());
    message.think_block = std::mem::replace(&mut message.text, answer);
}

/// Moves a block that has only its closing tag, as it has when the server's template wrote the
/// opening one. That tag must be on a line of its own, before a blank one, outside a code fence.
pub fn split_off_unopened_think_block(message: &mut Assistant) {
    if !message.think_block.is_empty() || !message.text.contains(THINK.close) {
        return;
    }
    let mut is_in_fence = false;
    let mut rest = message.text.as_str();
    for line in message.text.split_inclusive('\n') {
        rest = &rest[line.len()..];
        let line = line.trim();
        is_in_fence ^= line.starts_with("```") || line.starts_with("~~~");
        if line.contains(THINK.open) {
            return;
        }
        let is_before_blank = rest
            .lines()
            .next()
            .is_some_and(|next| next.trim().is_empty());
        if line == THINK.close && !is_in_fence && is_before_blank {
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
    /// The tags of the block that was opened last.
    last: Option<Tags>,
    /// White space at the start, which belongs to the answer only if no block follows.
    leading_space: String,
    /// Text that may be the start of a tag.
    pending: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    BeforeBlock,
    InBlock(Tags),
    InAnswer,
}

impl ThinkFilter {
    /// Adds to `shown` as much of `delta` as is known to be text or reasoning.
    pub fn pass(&mut self, delta: StreamDelta, shown: &mut StreamDelta) {
        shown.reasoning.push_str(&delta.reasoning);
        self.pending.push_str(&delta.text);
        loop {
            let before = self.state;
            match before {
                State::BeforeBlock => self.look_for_open(shown),
                State::InBlock(tags) => self.look_for_close(tags.close, shown),
                State::InAnswer => shown.text.push_str(&std::mem::take(&mut self.pending)),
            }
            if self.state == before {
                return;
            }
        }
    }

    /// Adds to `shown` what was held back.
    pub fn finish(self, shown: &mut StreamDelta) {
        if self.state == State::BeforeBlock {
            shown.text.push_str(&self.leading_space);
            shown.text.push_str(&self.pending);
        } else {
            shown.reasoning.push_str(&self.pending);
        }
    }

    fn look_for_open(&mut self, shown: &mut StreamDelta) {
        let space = self.take_space();
        if self.last.is_none() {
            self.leading_space.push_str(&space);
        }
        let possible = may_follow(self.last);
        if let Some(&tags) = possible
            .iter()
            .find(|tags| self.pending.starts_with(tags.open))
        {
            self.pending.drain(..tags.open.len());
            self.leading_space.clear();
            self.last = Some(tags);
            self.state = State::InBlock(tags);
        } else if !self.pending.is_empty()
            && !possible
                .iter()
                .any(|tags| tags.open.starts_with(&self.pending))
        {
            shown.text.push_str(&self.leading_space);
            self.state = State::InAnswer;
        }
    }

    fn look_for_close(&mut self, close: &str, shown: &mut StreamDelta) {
        if let Some(at) = self.pending.find(close) {
            shown.reasoning.push_str(&self.pending[..at]);
            self.pending.drain(..at + close.len());
            self.state = State::BeforeBlock;
            return;
        }
        let tag_start = self
            .pending
            .rfind('<')
            .filter(|&at| close.starts_with(&self.pending[at..]));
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
