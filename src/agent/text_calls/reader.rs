//! Decides whether a reply's text is an answer, ends in calls, or ends in a call that cannot run.

use std::rc::Rc;

use super::history::TextCallHistory;
use super::parse::{Block, json_block, tagged_blocks};
use super::shape::{called_tool, standalone_words};
use crate::text::clip;
use crate::tool::{Tool, Toolbox};
use crate::types::message::{Assistant, CallForm, ToolCall};

pub struct CallReader<'a> {
    pub toolbox: &'a Toolbox,
    pub history: &'a TextCallHistory,
}

impl CallReader<'_> {
    /// Moves the calls that end a reply's text to its `calls`, or marks them as unreadable. Returns
    /// how many bytes at the end of the text were markup.
    pub fn read(&self, reply: &mut Assistant) -> usize {
        let length = reply.text.len();
        let blocks = self.unquoted_blocks(&reply.text);
        let may_run = !self.history.has_native_calls_from(&reply.state.origin);
        if may_run && let Some(calls) = self.runnable_calls(&reply.text, &blocks) {
            let start = blocks[0].start;
            reply.text = reply.text[..start].trim_end().to_owned();
            reply.calls = calls;
            reply.call_form = CallForm::Text;
            // These hold the text as it came, with any call that was dropped.
            reply.state.items.clear();
            reply.state.blocks.clear();
            return length - start;
        }
        let Some((tool, start)) = self.unreadable_call(&reply.text, &blocks) else {
            return 0;
        };
        reply.call_form = CallForm::Unreadable(tool);
        length - start
    }

    fn unquoted_blocks(&self, text: &str) -> Vec<Block> {
        let mut blocks = tagged_blocks(text);
        if blocks.is_empty()
            && let Some(block) = json_block(text)
            && self.tool_of(&block.calls[0]).is_some()
            && (text[..block.start].trim().is_empty() || self.history.has_text_calls)
        {
            blocks.push(block);
        }
        blocks.retain(|block| !self.is_quotation(text, block));
        // An example in the middle of a sentence is neither a call nor an attempt at one.
        blocks.retain(|block| !is_inside_prose(text, block));
        blocks
    }

    fn is_quotation(&self, text: &str, block: &Block) -> bool {
        if block.calls.is_empty() {
            return self.history.quotes_text(&text[block.start..block.end]);
        }
        block.calls.iter().any(|it| self.history.quotes_call(it))
    }

    /// Returns the calls to run, if `blocks` are all that follows the prose and all can be read.
    fn runnable_calls(&self, text: &str, blocks: &[Block]) -> Option<Vec<ToolCall>> {
        let mut end = blocks.first()?.start;
        for block in blocks {
            let is_known = |call| self.tool_of(call).is_some();
            let is_readable = !block.calls.is_empty() && block.calls.iter().all(is_known);
            if !is_readable || !text[end..block.start].trim().is_empty() {
                return None;
            }
            end = block.end;
        }
        if !text[end..].trim().is_empty() {
            return None;
        }
        let mut calls = Vec::new();
        let mut has_lookup = false;
        for call in blocks.iter().flat_map(|block| &block.calls) {
            let is_read_only = self.tool_of(call)?.limits.read_only;
            // It was planned before the lookup's result was known.
            if has_lookup && !is_read_only {
                break;
            }
            has_lookup |= is_read_only;
            calls.push(call.clone());
        }
        Some(calls)
    }

    /// Finds the tool that a call reaches, through `call_tool` too.
    fn tool_of(&self, call: &ToolCall) -> Option<&Rc<Tool>> {
        let mut call = call.clone();
        self.toolbox.repair(&mut call);
        let outer = self.toolbox.callable(&call.name)?;
        let inner = self.toolbox.callable(&self.toolbox.unwrap_call(&call).name);
        Some(inner.unwrap_or(outer))
    }

    /// Returns the tool that the model tried to call, and where that markup begins.
    fn unreadable_call(&self, text: &str, blocks: &[Block]) -> Option<(String, usize)> {
        // Text after a call that opens the reply is a result that the model made up.
        let is_attempt = |block: &&Block| {
            text[..block.start].trim().is_empty() || text[block.end..].trim().is_empty()
        };
        for block in blocks.iter().filter(is_attempt) {
            let words = standalone_words(&text[block.start..block.end]);
            let mut names = words.into_iter().map(|(_, word)| word);
            let written = block.calls.first().map(|call| call.name.as_str());
            let mut all_calls = blocks.iter().flat_map(|block| &block.calls);
            let unknown = all_calls.find(|call| self.tool_of(call).is_none());
            let name = unknown
                .map(|call| call.name.as_str())
                .or(written)
                .or_else(|| names.find(|name| self.toolbox.callable(name).is_some()));
            if let Some(name) = name {
                return Some((clip(name, 100).into_owned(), blocks[0].start));
            }
        }
        let (tool, start) = called_tool(text, self.toolbox)?;
        let mut last = tagged_blocks(text).pop().or_else(|| json_block(text));
        last.take_if(|block| block.end < start);
        let is_quoted = last.is_some_and(|block| self.is_quotation(text, &block))
            || self.history.quotes_text(&text[start..]);
        (!is_quoted).then(|| (tool.name().to_owned(), start))
    }
}

fn is_inside_prose(text: &str, block: &Block) -> bool {
    let before = text[..block.start].trim_end_matches(' ');
    let after = text[block.end..].trim_start_matches([' ', '\r']);
    let begins_line = before.is_empty() || before.ends_with('\n');
    let ends_line = after.is_empty() || after.starts_with(['\n', '<']);
    !begins_line && !ends_line
}

/// Writes what the model is told of a call to `tool` that could not be read.
pub fn reminder(tool: &str, toolbox: &Toolbox) -> String {
    if toolbox.callable(tool).is_none() {
        return toolbox.unknown_tool(tool);
    }
    format!(
        "Your call to `{tool}` was not run, because it was not in the form of a tool call. \
         Make the call again, exactly as your instructions show, and write nothing after it."
    )
}

/// Keeps the indentation of the first line that has text.
pub fn without_leading_blank_lines(text: &str) -> &str {
    let space = &text[..text.len() - text.trim_start().len()];
    &text[space.rfind('\n').map_or(0, |end| end + 1)..]
}
