//! Measures a request without a tokenizer: its size in bytes, and bounds on its tokens.

use std::rc::{Rc, Weak};

use serde_json::Value;

use super::model::Request;
use crate::types::message::{Definition, Message, Part};

/// The JSON keys and punctuation around a request, a message, and a call or tool.
const REQUEST_FRAME_BYTES: usize = 160;
const MESSAGE_FRAME_BYTES: usize = 48;
const CALL_FRAME_BYTES: usize = 72;
/// An image usually costs about a thousand tokens, however many bytes it has.
const IMAGE_BYTES: usize = 4000;
/// The most tokens that a chat template is assumed to add to a prompt, and to each item in it.
const MAX_TEMPLATE_TOKENS: u64 = 512;
const MAX_ITEM_TOKENS: u64 = 32;
const MAX_IMAGE_TOKENS: u64 = 16 * 1024;

/// A part of a request that takes up space.
enum Piece<'a> {
    MessageFrame,
    CallFrame,
    CallId(&'a str),
    /// Text that every chat template keeps.
    Text(&'a str),
    /// Text that some templates leave out: tools, calls and reasoning.
    OptionalText(&'a str),
    Image,
    UnknownPart(&'a Value),
    ProviderState(&'a Value),
    Schema(&'a Value),
}

impl Piece<'_> {
    fn estimated_bytes(&self) -> usize {
        match self {
            Self::MessageFrame => MESSAGE_FRAME_BYTES,
            Self::CallFrame => CALL_FRAME_BYTES,
            Self::CallId(text) | Self::Text(text) | Self::OptionalText(text) => text_size(text),
            Self::Image => IMAGE_BYTES,
            Self::UnknownPart(part) => part["text"].as_str().map_or(IMAGE_BYTES, text_size),
            Self::ProviderState(state) => state.as_str().map_or(0, text_size),
            Self::Schema(schema) => json_size(schema),
        }
    }

    fn max_tokens(&self) -> u64 {
        match self {
            Self::MessageFrame | Self::CallFrame => MAX_ITEM_TOKENS,
            Self::CallId(_) => 0,
            Self::Text(text) | Self::OptionalText(text) => text.len() as u64,
            Self::Image => MAX_IMAGE_TOKENS,
            Self::UnknownPart(json) | Self::ProviderState(json) | Self::Schema(json) => {
                json.to_string().len() as u64
            }
        }
    }
}

fn message_pieces(message: &Message) -> Vec<Piece<'_>> {
    let mut pieces = vec![Piece::MessageFrame];
    match message {
        Message::System(content) | Message::Developer(content) | Message::User(content) => {
            pieces.extend(content.parts.iter().map(|part| match part {
                Part::Text(text) => Piece::Text(text),
                Part::Image(_) => Piece::Image,
                Part::Other(part) => Piece::UnknownPart(part),
            }));
        }
        Message::Assistant(assistant) => {
            pieces.push(Piece::OptionalText(&assistant.think_block));
            pieces.push(Piece::Text(&assistant.text));
            for call in &assistant.calls {
                pieces.extend([Piece::CallFrame, Piece::CallId(&call.id)]);
                pieces.push(Piece::OptionalText(&call.name));
                pieces.push(Piece::OptionalText(&call.arguments));
            }
            pieces.extend(assistant.state.fields.values().map(Piece::ProviderState));
            pieces.extend(assistant.state.items.iter().map(Piece::ProviderState));
            pieces.extend(assistant.state.thinking().map(Piece::OptionalText));
        }
        Message::Tool { call_id, output } => {
            pieces.extend([Piece::CallId(call_id), Piece::Text(&output.text)]);
            pieces.extend(output.images.iter().map(|_| Piece::Image));
        }
    }
    pieces
}

/// Lists the pieces of a request other than its messages.
fn preamble_pieces<'a>(
    system: Option<&'a str>,
    tools: &[&'a Definition],
    schema: Option<&'a Value>,
) -> Vec<Piece<'a>> {
    let mut pieces = Vec::from_iter(system.map(Piece::Text));
    pieces.extend(schema.map(Piece::Schema));
    for tool in tools {
        pieces.extend([Piece::CallFrame, Piece::Schema(&tool.parameters)]);
        pieces.push(Piece::OptionalText(&tool.name));
        pieces.push(Piece::OptionalText(&tool.description));
    }
    pieces
}

/// Returns the size of `text` once it is escaped as JSON.
pub fn text_size(text: &str) -> usize {
    let count = |&escaped: &u8| memchr::memchr_iter(escaped, text.as_bytes()).count();
    text.len() + b"\n\r\t\"\\".iter().map(count).sum::<usize>()
}

/// Estimates the size of `value` as JSON, without serializing it.
fn json_size(value: &Value) -> usize {
    match value {
        Value::String(text) => text_size(text) + 2,
        Value::Array(items) => 2 + items.iter().map(|item| json_size(item) + 1).sum::<usize>(),
        Value::Object(fields) => {
            let sizes = fields
                .iter()
                .map(|(key, field)| key.len() + 4 + json_size(field));
            2 + sizes.sum::<usize>()
        }
        _ => 4,
    }
}

pub fn message_size(message: &Message) -> usize {
    let pieces = message_pieces(message);
    pieces.iter().map(Piece::estimated_bytes).sum()
}

/// Estimates the bytes of everything in a request but its messages.
pub fn overhead(system: Option<&str>, tools: &[&Definition], schema: Option<&Value>) -> usize {
    let pieces = preamble_pieces(system, tools, schema);
    REQUEST_FRAME_BYTES + pieces.iter().map(Piece::estimated_bytes).sum::<usize>()
}

pub fn definition_size(tool: &Definition) -> usize {
    overhead(None, &[tool], None) - REQUEST_FRAME_BYTES
}

/// A request whose tokens the server has counted.
pub struct Counted {
    messages: Vec<Weak<Message>>,
    preamble: u64,
    pub tokens: u64,
}

impl Counted {
    /// Records that the server counted `tokens` in `request`.
    pub fn new(request: &Request, tokens: u64) -> Self {
        let messages = request.messages.iter().map(Rc::downgrade).collect();
        Self {
            messages,
            preamble: preamble_upper_bound(request),
            tokens,
        }
    }

    /// Returns the messages that `request` adds, if it begins with the ones that were counted.
    fn added_by<'a>(&self, request: &Request<'a>) -> Option<&'a [Rc<Message>]> {
        let (start, added) = request.messages.split_at_checked(self.messages.len())?;
        let mut pairs = self.messages.iter().zip(start);
        pairs
            .all(|(then, now)| then.as_ptr() == Rc::as_ptr(now))
            .then_some(added)
    }

    /// Returns whether `request` must have more tokens than this one. After a new user message it
    /// may not, since templates then drop the reasoning of earlier turns.
    pub fn is_extended_by(&self, request: &Request) -> bool {
        let adds_a_step = |added: &[Rc<Message>]| {
            !added.is_empty()
                && !added
                    .iter()
                    .any(|message| matches!(**message, Message::User(_)))
        };
        self.added_by(request).is_some_and(adds_a_step)
            && preamble_upper_bound(request) == self.preamble
    }
}

/// Returns an upper bound on the tokens in `request`: one for each byte not counted `earlier`.
pub fn token_upper_bound(request: &Request, earlier: Option<&Counted>) -> u64 {
    let preamble = preamble_upper_bound(request);
    if let Some(earlier) = earlier
        && let Some(added) = earlier.added_by(request)
    {
        let changed = if preamble == earlier.preamble {
            0
        } else {
            preamble
        };
        return earlier
            .tokens
            .saturating_add(MAX_TEMPLATE_TOKENS + changed + messages_upper_bound(added));
    }
    MAX_TEMPLATE_TOKENS + preamble + messages_upper_bound(request.messages)
}

fn preamble_upper_bound(request: &Request) -> u64 {
    let pieces = preamble_pieces(request.system, request.tools, request.schema);
    pieces.iter().map(Piece::max_tokens).sum()
}

fn messages_upper_bound(messages: &[Rc<Message>]) -> u64 {
    let pieces = messages.iter().flat_map(|message| message_pieces(message));
    pieces.map(|piece| piece.max_tokens()).sum()
}

/// Returns the texts that every chat template keeps.
fn kept_texts<'a>(request: &Request<'a>) -> Vec<&'a str> {
    let mut texts = Vec::from_iter(request.system);
    for message in request.messages {
        for piece in message_pieces(message) {
            if let Piece::Text(text) = piece {
                texts.push(text);
            }
        }
    }
    texts
}

/// Returns the bytes of text that reach the model under any template.
pub fn text_bytes(request: &Request) -> u64 {
    kept_texts(request)
        .iter()
        .map(|text| text.len() as u64)
        .sum()
}

/// Returns whether every tokenizer would need more than `tokens` for the request's text.
///
/// Bytes alone do not tell, since a run of spaces or dashes is very few tokens. But each word is
/// at least one, and a long word or a script without spaces has one in every 16 bytes of letters.
pub fn needs_more_than(request: &Request, tokens: u64) -> bool {
    if tokens >= text_bytes(request) / 5 {
        return false;
    }
    let mut lower_bound = 0;
    for text in kept_texts(request) {
        for word in text.split_ascii_whitespace() {
            let letters = word.chars().filter(|c| c.is_alphanumeric());
            lower_bound += letters.map(char::len_utf8).sum::<usize>().div_ceil(16) as u64;
        }
    }
    tokens < lower_bound * 9 / 10
}
