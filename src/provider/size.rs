//! Bounds on the number of tokens in a request, without a tokenizer.

use std::rc::{Rc, Weak};

use super::model::Request;
use crate::types::message::{Message, Part};

/// The most tokens that a template is taken to add to a whole prompt, and to a message or a tool.
const TEMPLATE_TOKENS: u64 = 512;
const ITEM_TOKENS: u64 = 32;
/// The most tokens that an image is taken to become.
const IMAGE_TOKENS: u64 = 16 * 1024;

/// A request whose tokens the server has counted.
pub struct Counted {
    messages: Vec<Weak<Message>>,
    preamble: u64,
    pub tokens: u64,
}

impl Counted {
    /// Notes that `request` came to `tokens`.
    pub fn new(request: &Request, tokens: u64) -> Self {
        let messages = request.messages.iter().map(Rc::downgrade).collect();
        Self {
            messages,
            preamble: most_in_preamble(request),
            tokens,
        }
    }

    /// The messages that `request` adds, if it begins with the ones that were counted.
    fn added_by<'a>(&self, request: &Request<'a>) -> Option<&'a [Rc<Message>]> {
        let (start, added) = request.messages.split_at_checked(self.messages.len())?;
        let mut pairs = self.messages.iter().zip(start);
        pairs
            .all(|(then, now)| then.as_ptr() == Rc::as_ptr(now))
            .then_some(added)
    }

    /// Whether `request` can only have more tokens. A new question may not, since templates then
    /// drop the reasoning of earlier turns.
    pub fn is_outgrown_by(&self, request: &Request) -> bool {
        let adds_a_step = |added: &[Rc<Message>]| {
            !added.is_empty()
                && !added
                    .iter()
                    .any(|message| matches!(**message, Message::User(_)))
        };
        self.added_by(request).is_some_and(adds_a_step)
            && most_in_preamble(request) == self.preamble
    }
}

/// The most tokens that `request` can have: one for each byte that has not been counted before.
pub fn most_tokens(request: &Request, earlier: Option<&Counted>) -> u64 {
    let most_in = |messages: &[Rc<Message>]| -> u64 {
        messages
            .iter()
            .map(|message| most_in_message(message))
            .sum()
    };
    let preamble = most_in_preamble(request);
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
            .saturating_add(TEMPLATE_TOKENS + changed + most_in(added));
    }
    TEMPLATE_TOKENS + preamble + most_in(request.messages)
}

/// For the system prompt, the tools and the schema.
fn most_in_preamble(request: &Request) -> u64 {
    let mut bytes = request.system.map_or(0, str::len);
    bytes += request.schema.map_or(0, |schema| schema.to_string().len());
    for tool in request.tools {
        bytes += tool.name.len() + tool.description.len() + tool.parameters.to_string().len();
    }
    bytes as u64 + ITEM_TOKENS * request.tools.len() as u64
}

fn most_in_message(message: &Message) -> u64 {
    let mut bytes = 0;
    let mut items = 1;
    let mut images = 0;
    match message {
        Message::System(content) | Message::Developer(content) | Message::User(content) => {
            for part in &content.parts {
                match part {
                    Part::Text(text) => bytes += text.len(),
                    Part::Image(_) => images += 1,
                    Part::Other(part) => bytes += part.to_string().len(),
                }
            }
        }
        Message::Assistant(assistant) => {
            bytes += assistant.think_block.len() + assistant.text.len();
            for call in &assistant.calls {
                bytes += call.name.len() + call.arguments.len();
                items += 1;
            }
            for state in assistant
                .state
                .fields
                .values()
                .chain(&assistant.state.items)
            {
                bytes += state.to_string().len();
            }
        }
        Message::Tool { output, .. } => {
            bytes += output.text.len();
            images += output.images.len() as u64;
        }
    }
    bytes as u64 + items * ITEM_TOKENS + images * IMAGE_TOKENS
}

/// The text that every template keeps. Some leave out tools, calls or reasoning.
fn kept_texts<'a>(request: &Request<'a>) -> Vec<&'a str> {
    let mut texts = Vec::from_iter(request.system);
    for message in request.messages {
        match message.as_ref() {
            Message::System(content) | Message::Developer(content) | Message::User(content) => {
                for part in &content.parts {
                    if let Part::Text(text) = part {
                        texts.push(text);
                    }
                }
            }
            Message::Assistant(assistant) => texts.push(&assistant.text),
            Message::Tool { output, .. } => texts.push(&output.text),
        }
    }
    texts
}

/// The bytes of text that reach the model under any template.
pub fn text_bytes(request: &Request) -> u64 {
    kept_texts(request)
        .iter()
        .map(|text| text.len() as u64)
        .sum()
}

/// Whether no tokenizer would make as few as `tokens` of the request's text.
///
/// Bytes alone do not tell, since a run of spaces or dashes is very few tokens. But each word is
/// at least one, and a long word or a script without spaces has one in every 16 bytes of letters.
pub fn needs_more_than(request: &Request, tokens: u64) -> bool {
    if tokens >= text_bytes(request) / 5 {
        return false;
    }
    let mut least = 0;
    for text in kept_texts(request) {
        for word in text.split_ascii_whitespace() {
            let letters = word.chars().filter(|c| c.is_alphanumeric());
            least += letters.map(char::len_utf8).sum::<usize>().div_ceil(16) as u64;
        }
    }
    tokens < least * 9 / 10
}
