//! Holds back streamed text that may turn out to be a call, so that no markup is shown.

use std::cell::RefCell;

use super::parse::{FENCE, OPEN_TAG};
use super::reader::without_leading_blank_lines;
use super::shape::standalone_words;
use crate::tool::Toolbox;
use crate::types::error::Result;
use crate::types::event::{Event, Sink};

/// Markup that names no tool within this many bytes is part of an answer.
const LOOKAHEAD_BYTES: usize = 256;
/// What may begin a call in the middle of a line.
const INLINE_STARTS: [&str; 6] = [OPEN_TAG, "<function", "<|", "<｜", "[TOOL", "{\""];

/// A sink for the events of one request.
pub struct MarkupFilter<'a> {
    sink: &'a dyn Sink,
    /// None if the reply cannot hold a call.
    toolbox: Option<&'a Toolbox>,
    holds_all: bool,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    held: String,
    has_begun: bool,
    /// What is held does not begin a line.
    is_mid_line: bool,
    /// What is held names a tool, so it waits for the end of the reply.
    is_suspect: bool,
}

impl<'a> MarkupFilter<'a> {
    /// With `holds_all`, nothing is passed on before the end, as when an answer would be refused.
    pub fn new(sink: &'a dyn Sink, toolbox: Option<&'a Toolbox>, holds_all: bool) -> Self {
        Self {
            sink,
            toolbox,
            holds_all,
            state: RefCell::default(),
        }
    }

    /// Passes on what was held back, except for its last `markup_bytes`.
    pub fn finish(&self, markup_bytes: usize) -> Result<()> {
        let held = self.state.take().held;
        let prose = &held[..held.floor_char_boundary(held.len().saturating_sub(markup_bytes))];
        if markup_bytes > 0 {
            return self.pass_on(prose.trim_end());
        }
        self.pass_on(prose)
    }

    fn pass_on(&self, text: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.sink.accept(&Event::Text { text: text.into() })
    }

    fn push(&self, text: &str) -> Result<()> {
        let state = &mut *self.state.borrow_mut();
        state.held.push_str(text);
        if !state.has_begun {
            state.held = without_leading_blank_lines(&state.held).to_owned();
            state.has_begun = !text.trim().is_empty();
        }
        if !state.has_begun || state.is_suspect || self.holds_all {
            return Ok(());
        }
        let length = match self.toolbox {
            Some(toolbox) => state.prose_length(toolbox),
            None => state.held.len(),
        };
        if length == 0 {
            return Ok(());
        }
        let rest = state.held.split_off(length);
        let text = std::mem::replace(&mut state.held, rest);
        state.is_mid_line = !text.ends_with('\n');
        self.sink.accept(&Event::Text { text })
    }
}

impl State {
    /// Returns how much of what is held is known not to be a call.
    fn prose_length(&mut self, toolbox: &Toolbox) -> usize {
        let mut checked = 0;
        for (at, _) in self.held.match_indices(['<', '[', '{', '`']) {
            let rest = &self.held[at..];
            let begins_line = match at {
                0 => !self.is_mid_line,
                _ => self.held[..at].ends_with('\n'),
            };
            if at < checked || !may_begin_call(rest, begins_line) {
                continue;
            }
            let ahead = &rest[..rest.floor_char_boundary(LOOKAHEAD_BYTES)];
            let is_cue = |word: &str| {
                matches!(word, "tool_call" | "arguments") || toolbox.callable(word).is_some()
            };
            self.is_suspect = standalone_words(ahead).iter().any(|(_, it)| is_cue(it));
            if self.is_suspect || rest.len() < LOOKAHEAD_BYTES {
                return at;
            }
            checked = at + LOOKAHEAD_BYTES / 2;
        }
        self.held.len()
    }
}

/// Returns whether `text` begins as a call does, or is too short to tell.
fn may_begin_call(text: &str, begins_line: bool) -> bool {
    let may_begin_with = |start: &str| text.starts_with(start) || start.starts_with(text);
    if !begins_line {
        return INLINE_STARTS.into_iter().any(may_begin_with);
    }
    if !text.starts_with('`') {
        return true;
    }
    let code = text.split_once('\n').map_or("", |(_, code)| code);
    may_begin_with(FENCE) && (code.is_empty() || code.starts_with(['<', '[', '{']))
}

impl Sink for MarkupFilter<'_> {
    fn accept(&self, event: &Event) -> Result<()> {
        match event {
            Event::Text { text } => return self.push(text),
            Event::Retry { .. } | Event::Fallback { .. } => drop(self.state.take()),
            _ => {}
        }
        self.sink.accept(event)
    }
}
