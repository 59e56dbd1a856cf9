//! Writes the `messages` array of a Messages request.
//!
//! A thinking block's signature holds only after the exact prompt that it answered. So each reply
//! stores a digest of that prompt, and its blocks are sent only where the digest comes out the same.

use std::borrow::{Borrow, Cow};

use serde::Serialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::provider::wire::cache::{self, CacheControl, Markable};
use crate::provider::wire::chat::image_caption;
use crate::provider::wire::request::EncodeOptions;
use crate::provider::wire::think;
use crate::text::digest;
use crate::types::arguments::Json;
use crate::types::message::{Assistant, Content, Message, Part, ToolOutput, split_data_url};

/// How many blocks before a cache mark the server searches for an earlier entry.
const MAX_CACHE_LOOKBACK: usize = 20;
/// Stands for a message or a result that has no content, which the API refuses.
const NO_CONTENT: &str = "(empty)";

/// One item of `messages`.
#[derive(Serialize)]
pub struct Turn<'a> {
    role: &'static str,
    content: Vec<Markable<Block<'a>>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: Cow<'a, str>,
    },
    Image {
        source: Source<'a>,
    },
    Document {
        source: Source<'a>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: &'a str,
        input: Json,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        content: Vec<Block<'a>>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    #[serde(untagged)]
    Other(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source<'a> {
    Base64 { media_type: &'a str, data: &'a str },
    Url { url: &'a str },
}

/// The turns of a request, as far as they have been written.
pub struct History<'a> {
    pub turns: Vec<Turn<'a>>,
    /// Has read the preamble and the first `hashed_turns` turns.
    hasher: Sha256,
    hashed_turns: usize,
}

impl<'a> History<'a> {
    /// Creates an empty history that follows `preamble`, such as the tools and the system prompt.
    pub fn after(preamble: &impl Serialize) -> Self {
        Self {
            turns: Vec::new(),
            hasher: Sha256::new_with_prefix(to_bytes(preamble)),
            hashed_turns: 0,
        }
    }

    /// Adds a message. The results of one step share a turn.
    pub fn push(&mut self, message: &'a Message, options: EncodeOptions) {
        match message {
            // The API has no such roles, so one that comes after the start is sent as the user's.
            Message::System(content) | Message::Developer(content) | Message::User(content) => {
                self.push_turn("user", content_blocks(content));
            }
            Message::Assistant(assistant) => {
                let state = &assistant.state;
                let sends_state = !state.blocks.is_empty()
                    && options.sends_reasoning(assistant)
                    && self.binding(&state.blocks) == state.binding;
                self.push_turn(
                    "assistant",
                    assistant_blocks(assistant, sends_state, options),
                );
            }
            Message::Tool { call_id, output } => {
                let (result, after) = result_blocks(call_id, output, options);
                let is_result =
                    |block: &Markable<Block>| matches!(block.item, Block::ToolResult { .. });
                match self.turns.last_mut() {
                    Some(turn) if is_result(&turn.content[0]) => {
                        // The results must come before any other block.
                        let end = turn.content.partition_point(is_result);
                        turn.content.insert(end, result.into());
                    }
                    _ => self.push_turn("user", vec![result]),
                }
                if let Some(turn) = self.turns.last_mut() {
                    turn.content.extend(after.into_iter().map(Markable::from));
                }
            }
        }
    }

    /// Returns the digest of the prompt so far, followed by a reply's `blocks`. It also changes if
    /// a secret in them has been masked.
    pub fn binding(&mut self, blocks: &[Value]) -> String {
        for turn in &self.turns[self.hashed_turns..] {
            self.hasher.update(to_bytes(turn));
        }
        self.hashed_turns = self.turns.len();

        let mut hasher = self.hasher.clone();
        for block in blocks.iter().filter(|block| block["type"] != "text") {
            hasher.update(to_bytes(block));
        }
        digest(hasher.finalize())
    }

    /// Marks where the previous request ended, if the server would not look back that far.
    pub fn mark_previous_request(&mut self) {
        let Some(reply) = self.turns.iter().rposition(|turn| turn.role == "assistant") else {
            return;
        };
        let (previous, added) = self.turns.split_at_mut(reply);
        let added_blocks: usize = added.iter().map(|turn| turn.content.len()).sum();
        if added_blocks >= MAX_CACHE_LOOKBACK {
            mark_last_block(previous);
        }
    }

    /// Marks the end of what a row's question shares with the other rows, and returns whether it did.
    pub fn mark_shared_start(&mut self, messages: &[impl Borrow<Message>]) -> bool {
        if let Some((_, last)) = cache::shared_start(messages)
            && let Some(block) = self
                .turns
                .first_mut()
                .and_then(|turn| turn.content.get_mut(last))
        {
            block.cache_control = Some(CacheControl::Ephemeral);
            return true;
        }
        false
    }

    /// Marks the last block, as a top-level mark would.
    pub fn mark_end(&mut self) {
        mark_last_block(&mut self.turns);
    }

    fn push_turn(&mut self, role: &'static str, blocks: Vec<Block<'a>>) {
        let content = sendable(blocks).into_iter().map(Markable::from).collect();
        self.turns.push(Turn { role, content });
    }
}

impl<'a> Block<'a> {
    fn text(text: impl Into<Cow<'a, str>>) -> Self {
        Self::Text { text: text.into() }
    }
}

impl<'a> Source<'a> {
    fn new(url: &'a str) -> Self {
        match split_data_url(url) {
            Some((media_type, data)) => Self::Base64 { media_type, data },
            None => Self::Url { url },
        }
    }
}

/// Returns `blocks` without blank text, and with at least one block.
fn sendable(mut blocks: Vec<Block>) -> Vec<Block> {
    blocks.retain(|block| !matches!(block, Block::Text { text } if text.trim().is_empty()));
    if blocks.is_empty() {
        blocks.push(Block::text(NO_CONTENT));
    }
    blocks
}

fn content_blocks(content: &Content) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    for part in &content.parts {
        blocks.push(match part {
            Part::Text(text) => Block::text(text),
            Part::Image(image) => Block::Image {
                source: Source::new(&image.url),
            },
            // `--messages` may give any value as a part, but only an object can take a cache mark.
            Part::Other(other) if !other.is_object() => Block::text(Json::of(other).plain()),
            Part::Other(other) => match part.pdf_url() {
                Some(url) => Block::Document {
                    source: Source::new(url),
                },
                None => Block::Other(other),
            },
        });
    }
    blocks
}

/// Returns a reply's blocks in the order that the server sent them, or else its text and its calls.
fn assistant_blocks<'a>(
    assistant: &'a Assistant,
    sends_state: bool,
    options: EncodeOptions,
) -> Vec<Block<'a>> {
    let mut calls = assistant.calls.iter().map(|call| Block::ToolUse {
        id: options.call_id(&call.id),
        name: &call.name,
        input: Json::parse(call.sendable_arguments()).unwrap_or_else(|_| Json::lenient("{}")),
    });
    let mut blocks = Vec::new();
    if sends_state {
        for block in &assistant.state.blocks {
            match block["type"].as_str() {
                Some("tool_use") => blocks.extend(calls.next()),
                Some("text") => blocks.extend(block["text"].as_str().map(Block::text)),
                _ => blocks.push(Block::Other(block)),
            }
        }
    } else {
        blocks.push(Block::text(think::with_think_block(assistant)));
    }
    blocks.extend(calls);
    blocks
}

/// Returns a result, and the blocks that follow the step's results. An error may hold only text,
/// so its images go there.
fn result_blocks<'a>(
    call_id: &'a str,
    output: &'a ToolOutput,
    options: EncodeOptions,
) -> (Block<'a>, Vec<Block<'a>>) {
    let tool_use_id = options.call_id(call_id);
    let mut content = vec![Block::text(&output.text)];
    for image in options.images_of(output) {
        content.push(Block::Image {
            source: Source::new(&image.url),
        });
    }
    let mut after = Vec::new();
    if output.is_error && content.len() > 1 {
        after.push(Block::text(image_caption(&tool_use_id)));
        after.extend(content.drain(1..));
    }
    let result = Block::ToolResult {
        tool_use_id,
        content: sendable(content),
        is_error: output.is_error,
    };
    (result, after)
}

fn mark_last_block(turns: &mut [Turn]) {
    if let Some(last) = turns.last_mut().and_then(|turn| turn.content.last_mut())
        && !matches!(last.item, Block::Other(_))
    {
        last.cache_control = Some(CacheControl::Ephemeral);
    }
}

fn to_bytes(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("every key is a string")
}
