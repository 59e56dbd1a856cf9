//! Keeps a leading `<think>…</think>` out of the answer.

use std::borrow::Cow;

use super::protocol::StreamDelta;
use crate::types::message::Assistant;

const OPEN: &str = "<think>";
const CLOSE: &str = "</think>";

/// Moves a leading block from a message's text to its `think_block`. One left open takes it all.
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

/// A message's text as the model wrote it.
pub fn rejoined(message: &Assistant) -> Cow<'_, str> {
    if message.think_block.is_empty() {
        return message.text.as_str().into();
    }
    format!("{}{}", message.think_block, message.text).into()
}

/// Does as [`split_off`] does to text that comes in pieces, and shows the block as reasoning.
#[derive(Default)]
pub struct ThinkFilter {
    place: Place,
    /// White space at the start, which is the answer's only if no block follows.
    leading_space: String,
    /// Text that may be the start of a tag.
    held: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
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
        self.held.push_str(&delta.text);
        if self.place == Place::Start {
            self.look_for_open(shown);
        }
        if self.place == Place::InBlock {
            self.look_for_close(shown);
        }
        if self.place == Place::AfterBlock {
            self.take_space();
            if !self.held.is_empty() {
                self.place = Place::InAnswer;
            }
        }
        if self.place == Place::InAnswer {
            shown.text.push_str(&self.held);
            self.held.clear();
        }
    }

    /// Adds to `shown` what was held back.
    pub fn finish(self, shown: &mut StreamDelta) {
        if self.place == Place::Start {
            shown.text.push_str(&self.leading_space);
            shown.text.push_str(&self.held);
        } else {
            shown.reasoning.push_str(&self.held);
        }
    }

    fn look_for_open(&mut self, shown: &mut StreamDelta) {
        let space = self.take_space();
        self.leading_space.push_str(&space);
        if self.held.starts_with(OPEN) {
            self.held.drain(..OPEN.len());
            self.place = Place::InBlock;
        } else if !OPEN.starts_with(&self.held) {
            shown.text.push_str(&self.leading_space);
            self.place = Place::InAnswer;
        }
    }

    fn look_for_close(&mut self, shown: &mut StreamDelta) {
        if let Some(at) = self.held.find(CLOSE) {
            shown.reasoning.push_str(&self.held[..at]);
            self.held.drain(..at + CLOSE.len());
            self.place = Place::AfterBlock;
            return;
        }
        let tag_start = self
            .held
            .rfind('<')
            .filter(|&at| CLOSE.starts_with(&self.held[at..]));
        shown
            .reasoning
            .extend(self.held.drain(..tag_start.unwrap_or(self.held.len())));
    }

    fn take_space(&mut self) -> String {
        let length = self.held.len() - self.held.trim_start().len();
        self.held.drain(..length).collect()
    }
}
