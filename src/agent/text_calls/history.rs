//! What a conversation so far says about whether a call in a reply's text may run.
//!
//! A quotation is recognised by its words and numbers, and not by parsing its source. So it is
//! found whatever the spacing and the order of keys, and also inside a JSON string, a CSV cell,
//! HTML or numbered lines.

use std::cell::RefCell;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::types::message::{Assistant, CallForm, Message, ToolCall};

/// How many other words, such as those of an `id`, may part a name from its arguments.
const MAX_WORDS_BETWEEN: usize = 24;

/// `\u0041`, `\n` or `&quot;`, however often it was escaped, and the `file:12:` before a line.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r#"\\+u([0-9a-fA-F]{4})|\\+[nrtbf]|&#?[0-9A-Za-z]+;|(?m:^)(?:[^ \n:"]+:)? *[0-9]+[:\t]"#;
    Regex::new(pattern).expect("the pattern is valid")
});
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?|[\p{L}\p{M}]+|\}";
    Regex::new(pattern).expect("the pattern is valid")
});

/// It outlasts `/compact`, since a summary may repeat what a page said.
#[derive(Clone, Default)]
pub struct TextCallHistory {
    /// The providers that have returned a real call.
    native_origins: HashSet<String>,
    pub has_text_calls: bool,
    /// The tool of an unreadable call that the model has been asked to make again.
    pub unmade_call: Option<String>,
    /// The messages that the model did not write. They are split into words only when needed.
    unread: RefCell<Vec<Rc<Message>>>,
    /// The hashes of their words.
    sources: RefCell<Vec<Rc<[u64]>>>,
}

impl TextCallHistory {
    pub fn note_reply(&mut self, reply: &Assistant) {
        self.unmade_call = None;
        match &reply.call_form {
            CallForm::Native if reply.calls.is_empty() => {}
            CallForm::Native => {
                self.native_origins.insert(reply.state.origin.clone());
            }
            CallForm::Text => self.has_text_calls = true,
            CallForm::Unreadable(tool) => self.unmade_call = Some(tool.clone()),
        }
    }

    /// Notes a message that the model may quote.
    pub fn note_source(&mut self, message: &Rc<Message>) {
        self.unread.get_mut().push(message.clone());
    }

    pub fn has_native_calls_from(&self, origin: &str) -> bool {
        self.native_origins.contains(origin)
    }

    /// Returns whether some source holds a call with this name and these arguments.
    pub fn quotes_call(&self, call: &ToolCall) -> bool {
        let name = words(&format!("name {}", call.name));
        let mut arguments = words(&call.arguments);
        arguments.sort_unstable();
        let keys = words("arguments parameters");
        self.any_source(|source| {
            let mut starts = (1..source.len()).filter(|&at| keys.contains(&source[at - 1]));
            starts.any(|start| {
                let end = start + arguments.len();
                let Some(candidate) = source.get(start..end) else {
                    return false;
                };
                let reach = name.len() + MAX_WORDS_BETWEEN;
                let before = &source[start.saturating_sub(reach)..start];
                let after = &source[end..source.len().min(end + reach)];
                (contains(before, &name) || contains(after, &name))
                    && is_permutation(candidate, &arguments)
            })
        })
    }

    /// Returns whether some source has the words of `text`, in order.
    pub fn quotes_text(&self, text: &str) -> bool {
        let wanted = words(text);
        !wanted.is_empty() && self.any_source(|source| contains(source, &wanted))
    }

    fn any_source(&self, holds: impl Fn(&[u64]) -> bool) -> bool {
        let mut sources = self.sources.borrow_mut();
        for message in self.unread.take() {
            sources.push(words(&message.text()).into());
        }
        sources.iter().any(|source| holds(source))
    }
}

fn contains(words: &[u64], wanted: &[u64]) -> bool {
    words.windows(wanted.len()).any(|window| window == wanted)
}

fn is_permutation(words: &[u64], sorted: &[u64]) -> bool {
    if !words.iter().all(|word| sorted.binary_search(word).is_ok()) {
        return false;
    }
    let mut words = words.to_vec();
    words.sort_unstable();
    words == sorted
}

/// Hashes each word, number and closing brace.
fn words(text: &str) -> Vec<u64> {
    let unescape = |escape: &Captures| {
        let code = escape
            .get(1)
            .and_then(|hex| u32::from_str_radix(hex.as_str(), 16).ok());
        code.and_then(char::from_u32).unwrap_or(' ').to_string()
    };
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let mut hashes = Vec::new();
    for word in WORD.find_iter(&ESCAPE.replace_all(text, unescape)) {
        // `50.0` is the same value as `50`.
        hashes.push(match word.as_str().parse::<f64>() {
            Ok(number) => hasher.hash_one(number.to_bits()),
            Err(_) => hasher.hash_one(word.as_str()),
        });
    }
    hashes
}
