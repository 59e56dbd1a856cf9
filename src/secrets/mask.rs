//! Replaces secrets with `[masked NAME]`, in whole texts and in streams.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};
use indexmap::IndexMap;
use serde_json::Value;

use super::classify::{Scope, Secret};
use super::encodings::{encodings, json_escaped};
use super::names::{Secrecy, ends_with_any, secrecy};
use super::patterns::{self, MAX_CONTEXT_BYTES, MAX_MATCH_BYTES, Match};
use super::values::{is_name_char, is_ordinary, is_word_char};

const MASK_START: &str = "[masked ";
/// What may come between a name and its value, as in `"NAME": "value"` or `<NAME>value`.
const SEPARATORS: [char; 9] = ['=', ':', ' ', '\t', '"', '\'', '\\', '>', ']'];

/// Masks the secrets whose values are known.
#[derive(Clone, Default)]
pub struct Masker {
    /// Every open stream shares this, and must see the secrets that a later call adds.
    known: RefCell<KnownSecrets>,
    /// It also masks what has a credential's place or shape. Streams ignore this.
    finds_shapes: bool,
}

#[derive(Clone, Default)]
struct KnownSecrets {
    /// For each text, where it is masked and the name in its mask.
    texts: IndexMap<String, Vec<(Scope, String)>>,
    finder: Option<AhoCorasick>,
}

/// Masks a text that comes in pieces, wherever it is split.
#[derive(Clone)]
pub struct MaskStream {
    masker: Rc<Masker>,
    input: Buffer,
    /// For a tool's output: the text with known secrets masked, in which patterns are masked next.
    lines: Option<Buffer>,
}

/// Text that is held back, after a little of the text that has been passed on.
#[derive(Clone, Default)]
struct Buffer {
    text: String,
    held_from: usize,
}

/// Returns the first of our masks in `text`, from this run or another.
pub fn find_mask(text: &str) -> Option<&str> {
    for (start, _) in text.match_indices(MASK_START) {
        let name = &text[start + MASK_START.len()..];
        let rest = name.trim_start_matches(is_name_char);
        if rest.len() < name.len() && rest.starts_with(']') {
            return Some(&text[start..=text.len() - rest.len()]);
        }
    }
    None
}

impl Masker {
    /// Returns a masker for whatever has a credential's place or shape. A distinctive credential
    /// in `source` is masked in any place.
    pub fn of_shapes(source: &str) -> Self {
        let mut secrets = Vec::new();
        for (range, name) in patterns::find_all(source) {
            let text = source[range].to_owned();
            if !is_ordinary(&text) {
                let scope = Scope::Everywhere;
                secrets.push((name.to_owned(), Secret { text, scope }));
            }
        }
        let masker = Self {
            finds_shapes: true,
            ..Self::default()
        };
        masker.add(&secrets);
        masker
    }

    /// Adds secrets, each with the name that its mask shows.
    pub(super) fn add(&self, secrets: &[(String, Secret)]) {
        let known = &mut *self.known.borrow_mut();
        let count_before = known.texts.len();
        for (name, secret) in secrets {
            let name = name.replace(|c| !is_name_char(c), "_");
            for text in encodings(&secret.text) {
                let scopes = known.texts.entry(text).or_default();
                if !scopes.iter().any(|(scope, _)| *scope == secret.scope) {
                    scopes.push((secret.scope.clone(), name.clone()));
                }
            }
        }
        if known.texts.len() > count_before {
            let finder = AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .build(known.texts.keys())
                .expect("an environment is far smaller than the automaton's limit");
            known.finder = Some(finder);
        }
    }

    pub fn apply(&self, text: &mut String) {
        if self.finds_shapes || !self.known.borrow().find_all(text, 0).is_empty() {
            *text = self.masked(text);
        }
    }

    pub fn masked(&self, text: &str) -> String {
        let known = self.known.borrow();
        let mut masked = String::with_capacity(text.len());
        copy_masked(text, 0..text.len(), known.find_all(text, 0), &mut masked);
        if self.finds_shapes {
            let text = std::mem::take(&mut masked);
            copy_masked(&text, 0..text.len(), patterns::find_all(&text), &mut masked);
        }
        masked
    }

    /// Masks every string in `value`.
    pub fn apply_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.apply(text),
            Value::Array(items) => {
                for item in items {
                    self.apply_json(item);
                }
            }
            Value::Object(fields) => {
                for field in fields.values_mut() {
                    self.apply_json(field);
                }
            }
            _ => {}
        }
    }

    pub fn masked_json(&self, value: &Value) -> Value {
        let mut value = value.clone();
        self.apply_json(&mut value);
        value
    }

    /// Returns what JSON text may have been before it was masked: first with each secret as it is,
    /// and then with its encodings. Use it only for a call whose fingerprint then proves which was
    /// there, and never for text that a model or a log could choose freely.
    pub fn restorations(&self, json: &str) -> Vec<String> {
        let known = self.known.borrow();
        let mut candidates: IndexMap<String, Vec<&str>> = IndexMap::new();
        for (text, scopes) in &known.texts {
            for (_, name) in scopes {
                let mask = format!("{MASK_START}{name}]");
                if json.contains(&mask) {
                    candidates.entry(mask).or_default().push(text);
                }
            }
        }
        let count = candidates.values().map(Vec::len).max().unwrap_or(1);
        let mut restorations = Vec::new();
        for index in 0..count {
            let mut restored = json.to_owned();
            for (mask, secrets) in &candidates {
                let secret = secrets.get(index).unwrap_or(&secrets[0]);
                restored = restored.replace(mask, &json_escaped(secret));
            }
            restorations.push(restored);
        }
        restorations
    }
}

impl KnownSecrets {
    /// Returns the secrets in `text` from `start` on, in order.
    fn find_all(&self, text: &str, start: usize) -> Vec<Match<'_>> {
        let mut matches = Vec::new();
        let Some(finder) = &self.finder else {
            return matches;
        };
        let find = |range: Range<usize>| finder.find(Input::new(text).range(range));
        let mut next = find(start..text.len());
        while let Some(found) = next {
            let scopes = self.texts[found.pattern().as_usize()].iter();
            let scopes = scopes.filter(|(scope, _)| is_in(scope, text, found.range()));
            // If several variables have this value, the mask names the one that precedes it.
            let before = patterns::context(text, found.start()).trim_end_matches(SEPARATORS);
            if let Some((_, name)) = scopes.min_by_key(|(_, name)| !before.ends_with(name)) {
                matches.push((found.range(), name.as_str()));
                next = find(found.end()..text.len());
            } else {
                // A shorter secret may begin at the same place.
                next = find(found.start()..found.end() - 1)
                    .filter(|shorter| shorter.start() == found.start())
                    .or_else(|| find(found.start() + 1..text.len()));
            }
        }
        matches
    }

    /// Returns the first place from `start` on where the rest of `text` could begin a secret.
    fn undecided_from(&self, text: &str, start: usize) -> usize {
        let bytes = text.as_bytes();
        let mut first = bytes.len();
        for secret in self.texts.keys().map(String::as_bytes) {
            let earliest = start.max(bytes.len().saturating_sub(secret.len()));
            let begins = |&at: &usize| bytes[at] == secret[0] && secret.starts_with(&bytes[at..]);
            first = (earliest..first).find(begins).unwrap_or(first);
        }
        first
    }
}

/// Returns whether the value at `range` is in a place where `scope` masks it.
fn is_in(scope: &Scope, text: &str, range: Range<usize>) -> bool {
    let (Scope::AfterName(name) | Scope::AsPassword(name)) = scope else {
        return true;
    };
    let after = &text[range.end..];
    let before = patterns::context(text, range.start);
    // The value may be a default, as in `${NAME:-value}`.
    let to_key = before.strip_suffix(":-").unwrap_or(before);
    let to_key = to_key.trim_end_matches(SEPARATORS);
    let separator = &before[to_key.len()..];
    if separator.is_empty() || after.starts_with(|c| is_word_char(c) || c == '(') {
        return false;
    }
    if to_key.ends_with(name) {
        return true;
    }
    if matches!(scope, Scope::AfterName(_)) {
        return false;
    }
    if separator == ":" {
        let to_user = to_key.trim_end_matches(|c| is_name_char(c) || "@%+".contains(c));
        let to_option = to_user.trim_end_matches([' ', '=', '"', '\'']);
        let is_in_url = ends_with_any(to_user, r"// \/\/") && after.starts_with('@');
        if is_in_url || ends_with_any(to_option, "-u -user") {
            return true;
        }
    }
    let key = &to_key[to_key.trim_end_matches(is_word_char).len()..];
    let is_prose = separator.trim().is_empty() && !key.starts_with('-');
    // Source code passes a variable on, as in `password=password`.
    let is_variable = key.ends_with(&text[range]) && !separator.ends_with(['"', '\'']);
    !is_prose && !is_variable && secrecy(key) >= Secrecy::Likely
}

/// Appends the part of `text` in `range`, with masks in place of the `matches` that begin there.
/// Returns where it stopped, which is past the range if the last of them ends past it.
fn copy_masked(text: &str, range: Range<usize>, matches: Vec<Match>, out: &mut String) -> usize {
    let mut copied = range.start;
    for (secret, name) in matches {
        if (copied..range.end).contains(&secret.start) {
            out.extend([&text[copied..secret.start], MASK_START, name, "]"]);
            copied = secret.end;
        }
    }
    let end = copied.max(range.end);
    out.push_str(&text[copied..end]);
    end
}

impl Buffer {
    /// Appends the masked text up to `end` to `out`, and keeps the rest.
    fn release(&mut self, end: usize, matches: Vec<Match>, out: &mut String) {
        let end = copy_masked(&self.text, self.held_from..end, matches, out);
        let dropped = self
            .text
            .floor_char_boundary(end.saturating_sub(MAX_CONTEXT_BYTES));
        self.text.drain(..dropped);
        self.held_from = end - dropped;
    }

    /// Returns where more text could change a pattern's match: in the last line, or in a private
    /// key.
    fn unfinished_from(&self) -> usize {
        let text = &self.text;
        let mut end = memchr::memrchr(b'\n', text.as_bytes()).map_or(0, |at| at + 1);
        if text.len() - end > 2 * MAX_MATCH_BYTES {
            end = text.floor_char_boundary(text.len() - MAX_MATCH_BYTES);
        }
        patterns::private_keys(text)
            .find(|(key, may_change)| *may_change && key.start >= self.held_from)
            .map_or(end, |(key, _)| end.min(key.start))
    }
}

impl MaskStream {
    /// Creates a stream for a model's text, in which the known secrets are masked.
    pub fn new(masker: Rc<Masker>) -> Self {
        Self {
            masker,
            input: Buffer::default(),
            lines: None,
        }
    }

    /// Creates a stream for a tool's output, in which secrets are also found by place and shape.
    /// It passes on whole lines, unless they are very long.
    pub fn for_tool_output(masker: Rc<Masker>) -> Self {
        Self {
            lines: Some(Buffer::default()),
            ..Self::new(masker)
        }
    }

    /// Masks a whole text as a tool's output is masked.
    pub fn mask_tool_output(masker: &Rc<Masker>, text: &str) -> String {
        let mut masked = String::new();
        Self::for_tool_output(masker.clone()).advance(text, true, &mut masked);
        masked
    }

    /// Adds `piece`, and appends to `safe` what can now be passed on.
    pub fn push(&mut self, piece: &str, safe: &mut String) {
        self.advance(piece, false, safe);
    }

    /// Ends the text, and appends to `safe` what was held back. The stream can then take another.
    pub fn finish(&mut self, safe: &mut String) {
        self.advance("", true, safe);
        self.discard();
    }

    /// Returns the held-back text followed by `unfinished`, cut where a secret could begin. The
    /// stream does not change.
    pub fn preview(&self, unfinished: &str) -> String {
        let mut stream = self.clone();
        let mut shown = String::new();
        stream.push(unfinished, &mut shown);
        let held = stream.lines.unwrap_or_default();
        let mut end = held.text.len();
        // One of these endings completes any pattern that has begun.
        for ending in ["@tcp(", ""] {
            let completed = format!("{}{}{ending}", held.text, "a1".repeat(32));
            for (secret, _) in patterns::find_all(&completed) {
                if secret.start >= held.held_from {
                    end = end.min(secret.start);
                }
            }
        }
        shown + &held.text[held.held_from..end]
    }

    pub fn discard(&mut self) {
        self.input = Buffer::default();
        self.lines = self.lines.take().map(|_| Buffer::default());
    }

    fn advance(&mut self, piece: &str, is_last: bool, safe: &mut String) {
        let known = self.masker.known.borrow();
        let input = &mut self.input;
        input.text.push_str(piece);
        let mut end = input.text.len();
        if !is_last {
            end = known.undecided_from(&input.text, input.held_from);
        }
        let matches = known.find_all(&input.text, input.held_from);
        let Some(lines) = &mut self.lines else {
            return input.release(end, matches, safe);
        };
        input.release(end, matches, &mut lines.text);

        let mut end = lines.text.len();
        if !is_last {
            end = lines.unfinished_from();
        }
        if end > lines.held_from {
            lines.release(end, patterns::find_all(&lines.text), safe);
        }
    }
}
