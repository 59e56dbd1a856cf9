//! Finds calls in the two notations that are read: `<tool_call>` tags, and a JSON object.

use serde::de::IgnoredAny;

use crate::types::arguments::Json;
use crate::types::message::ToolCall;

pub const OPEN_TAG: &str = "<tool_call>";
const CLOSE_TAG: &str = "</tool_call>";
pub const FENCE: &str = "```";

/// The calls in one pair of tags, or in one JSON object.
pub struct Block {
    /// Where its markup begins in the reply.
    pub start: usize,
    pub end: usize,
    /// Empty if the tags hold anything but calls.
    pub calls: Vec<ToolCall>,
}

/// Finds every `<tool_call>` outside code, in order.
pub fn tagged_blocks(text: &str) -> Vec<Block> {
    let mut blocks = Vec::new();
    let mut is_in_fence = false;
    let mut at = 0;
    while at < text.len() {
        let rest = &text[at..];
        let is_line_start = at == 0 || text[..at].ends_with('\n');
        if is_line_start && is_fence(rest) {
            is_in_fence = !is_in_fence;
        }
        if !is_in_fence && rest.starts_with(OPEN_TAG) && !text[..at].ends_with('`') {
            let block = tagged_block(text, at);
            at = block.end;
            blocks.push(block);
            continue;
        }
        at = match memchr::memchr2(b'<', b'\n', rest.as_bytes()) {
            Some(found) if found == 0 || rest[found..].starts_with('\n') => at + found + 1,
            Some(found) => at + found,
            None => text.len(),
        };
    }
    blocks
}

fn is_fence(line: &str) -> bool {
    let line = line.trim_start_matches([' ', '\t']);
    line.starts_with(FENCE) || line.starts_with("~~~")
}

/// Reads the JSON before it looks for the closing tag, since a string may hold that tag.
fn tagged_block(text: &str, start: usize) -> Block {
    let inside = start + OPEN_TAG.len();
    let mut values = serde_json::Deserializer::from_str(&text[inside..]).into_iter::<IgnoredAny>();
    let mut block = Block {
        start,
        end: inside,
        calls: Vec::new(),
    };
    if !matches!(values.next(), Some(Ok(_))) {
        if let Some(length) = text[inside..].find(CLOSE_TAG) {
            block.end += length + CLOSE_TAG.len();
        } else {
            block.end = text.len();
        }
        return block;
    }
    block.end += values.byte_offset();
    block.calls = calls_in(&text[inside..block.end]).unwrap_or_default();
    if let Some(rest) = text[block.end..].trim_start().strip_prefix(CLOSE_TAG) {
        block.end = text.len() - rest.len();
    }
    block
}

fn calls_in(json: &str) -> Option<Vec<ToolCall>> {
    let json = Json::parse(json).ok()?;
    let items = json.items().unwrap_or_else(|| vec![json]);
    items.iter().map(call_in).collect()
}

/// Reads an object that has a name, perhaps arguments, and nothing else.
fn call_in(json: &Json) -> Option<ToolCall> {
    let mut fields = json.fields()?.0;
    let name = fields.swap_remove("name")?.string()?;
    let arguments = fields
        .swap_remove("arguments")
        .or_else(|| fields.swap_remove("parameters"));
    fields.is_empty().then(|| ToolCall {
        name,
        arguments: arguments.map_or("{}".into(), |json| json.plain()),
        ..ToolCall::default()
    })
}

/// Finds the call that `text` ends with as a JSON object, bare or fenced.
pub fn json_block(text: &str) -> Option<Block> {
    let (start, json) = trailing_json(text)?;
    // Without tags, a name alone could be any record.
    if json.fields()?.0.len() != 2 {
        return None;
    }
    Some(Block {
        start,
        end: text.len(),
        calls: vec![call_in(&json)?],
    })
}

/// Finds the object or array that `text` ends with, and where it or its code fence begins.
pub fn trailing_json(text: &str) -> Option<(usize, Json)> {
    let text = without_closing_fence(text);
    let start = opening_bracket(text.as_bytes())?;
    let json = Json::parse(&text[start..]).ok()?;
    let before = text[..start].trim_end();
    let fence = before
        .strip_suffix("json")
        .unwrap_or(before)
        .strip_suffix(FENCE);
    Some((fence.map_or(start, str::len), json))
}

pub fn without_closing_fence(text: &str) -> &str {
    let text = text.trim_end();
    text.strip_suffix(FENCE).unwrap_or(text).trim_end()
}

/// Finds the bracket that the last byte closes.
fn opening_bracket(bytes: &[u8]) -> Option<usize> {
    if !matches!(bytes.last()?, b'}' | b']') {
        return None;
    }
    let mut depth = 0;
    let mut in_string = false;
    for (at, &byte) in bytes.iter().enumerate().rev() {
        match byte {
            b'"' => {
                let backslashes = bytes[..at].iter().rev().take_while(|&&byte| byte == b'\\');
                in_string ^= backslashes.count().is_multiple_of(2);
            }
            b'}' | b']' if !in_string => depth += 1,
            b'{' | b'[' if !in_string => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return Some(at);
        }
    }
    None
}
