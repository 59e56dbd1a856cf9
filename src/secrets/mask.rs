//! Replaces secrets with `[masked NAME]`, in whole texts, in cut ones and in streams.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use serde_json::Value;

/// Shorter values turn up in ordinary text by chance.
const SHORTEST_SECRET: usize = 8;
const MARK: &str = "[masked ";

#[derive(Default)]
pub struct Masker {
    /// Each secret's spelling, and what stands in for it.
    secrets: Vec<(String, String)>,
    finder: Option<AhoCorasick>,
}

fn spelt_in_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

impl Masker {
    /// Takes names with their values.
    pub fn new(named: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut secrets = Vec::new();
        for (name, value) in named {
            let value = value.trim();
            if value.chars().count() < SHORTEST_SECRET {
                continue;
            }
            let in_json = spelt_in_json(value);
            for spelling in [value]
                .into_iter()
                .chain((in_json != value).then_some(in_json.as_str()))
            {
                secrets.push((spelling.to_owned(), format!("{MARK}{name}]")));
            }
        }
        let finder = (!secrets.is_empty()).then(|| {
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .build(secrets.iter().map(|(secret, _)| secret))
                .expect("an environment is far smaller than the automaton's limit")
        });
        Self { secrets, finder }
    }

    /// How far past a cut one must look to see any secret whole.
    pub fn reach(&self) -> usize {
        self.secrets
            .iter()
            .map(|(secret, _)| secret.len())
            .max()
            .unwrap_or(0)
    }

    pub fn apply(&self, text: &mut String) {
        if self
            .finder
            .as_ref()
            .is_some_and(|finder| finder.is_match(text.as_str()))
        {
            *text = self.masked(text);
        }
    }

    pub fn masked(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.excerpt(text.as_bytes(), 0..text.len())).into_owned()
    }

    pub fn apply_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.apply(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.apply_json(field)),
            _ => {}
        }
    }

    pub fn masked_json(&self, value: &Value) -> Value {
        let mut value = value.clone();
        self.apply_json(&mut value);
        value
    }

    /// Whether something has been masked in `text`, by this run or another.
    pub fn has_masked(text: &str) -> bool {
        text.contains(MARK)
    }

    /// Puts secrets back into JSON text. Never for text that a model or a log could choose freely.
    pub fn restored_json(&self, json: &str) -> String {
        self.secrets
            .iter()
            .fold(json.to_owned(), |json, (secret, mark)| {
                json.replace(mark, &spelt_in_json(secret))
            })
    }

    /// `bytes[range]`, masking also the secrets that lie across its ends.
    pub fn excerpt(&self, bytes: &[u8], range: Range<usize>) -> Vec<u8> {
        let mut kept = Vec::with_capacity(range.len());
        let mut at = range.start;
        for found in self
            .finder
            .iter()
            .flat_map(|finder| finder.find_iter(bytes))
        {
            if found.end() > range.start && found.start() < range.end {
                kept.extend(&bytes[at..found.start().max(at)]);
                kept.extend(self.secrets[found.pattern().as_usize()].1.as_bytes());
                at = found.end().min(range.end);
            }
        }
        kept.extend(&bytes[at..range.end]);
        kept
    }

    /// Adds `piece` to a stream and returns what is now safe to pass on. What might be the start
    /// of a secret stays in `held`.
    pub fn release(&self, held: &mut Vec<u8>, piece: &[u8]) -> Vec<u8> {
        held.extend(piece);
        let opens_secret = |&at: &usize| {
            let rest = &held[at..];
            self.secrets
                .iter()
                .any(|(secret, _)| secret.len() > rest.len() && secret.as_bytes().starts_with(rest))
        };
        let mut cut = (held.len().saturating_sub(self.reach())..held.len())
            .find(opens_secret)
            .unwrap_or(held.len());
        let mut found = self
            .finder
            .iter()
            .flat_map(|finder| finder.find_iter(held.as_slice()));
        if let Some(across) = found.find(|found| found.start() < cut && cut < found.end()) {
            cut = across.start();
        }
        let safe = self.excerpt(held, 0..cut);
        held.drain(..cut);
        safe
    }

    /// Ends a stream.
    pub fn flush(&self, held: &mut Vec<u8>) -> Vec<u8> {
        let rest = std::mem::take(held);
        self.excerpt(&rest, 0..rest.len())
    }
}

#[cfg(test)]
mod tests {
    use super::Masker;

    fn masker() -> Masker {
        Masker::new(
            [
                ("A", "secret-secret"),
                ("B", "secret-secret-2"),
                ("C", "short"),
                ("D", "quo\"ted-one"),
            ]
            .map(|(n, v)| (n.into(), v.into())),
        )
    }

    #[test]
    fn any_split_of_a_stream_is_masked_alike() {
        let (masker, text) = (
            masker(),
            r#"secret-secret-2 short secsecret-secret quo\"ted-one secret-"#,
        );
        for size in 1..text.len() {
            let mut held = Vec::new();
            let mut out: Vec<u8> = text
                .as_bytes()
                .chunks(size)
                .flat_map(|piece| masker.release(&mut held, piece))
                .collect();
            out.extend(masker.flush(&mut held));
            assert_eq!(out, b"[masked B] short sec[masked A] [masked D] secret-");
        }
    }

    #[test]
    fn a_cut_leaves_no_part_of_a_secret() {
        assert_eq!(
            masker().excerpt(b"a secret-secret b", 0..8),
            b"a [masked A]"
        );
        assert_eq!(
            masker().excerpt(b"a secret-secret b", 8..17),
            b"[masked A] b"
        );
    }
}
