//! The texts of a conversation in which a rule looks for a value, for `from` and `not_from`.

use std::cell::OnceCell;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;

use crate::config::tools::ValueSource;
use crate::tool::output::notes;
use crate::types::arguments::Json;
use crate::types::message::{Given, Message};

/// Between two letters or digits, one of these makes them a single value, as in `a.b@c`.
const JOINERS: &str = "-.@/+:'";

/// What the user gave and what tools printed, in order. Copies share the texts.
#[derive(Clone, Default)]
pub struct Sources {
    entries: Vec<Entry>,
    /// For each question, how many entries came before it.
    turn_starts: Vec<usize>,
}

#[derive(Clone)]
enum Entry {
    Question(Rc<Given>),
    Call {
        call: Rc<EndedCall>,
        /// The result no longer counts. What the call stored may still come back from another.
        is_undone: bool,
    },
}

struct EndedCall {
    tool: String,
    arguments: Json,
    /// None unless it succeeded, and may be a source.
    result: Option<Rc<Message>>,
    /// The texts to search, which are made only if a rule needs them.
    lowercase_arguments: OnceCell<String>,
    result_text: OnceCell<String>,
}

impl Sources {
    pub fn add_question(&mut self, given: Option<Rc<Given>>) {
        self.turn_starts.push(self.entries.len());
        self.entries.extend(given.map(Entry::Question));
    }

    /// Adds a call of a step that is over.
    pub fn add_call(&mut self, tool: &str, arguments: Json, result: Option<Rc<Message>>) {
        let call = Rc::new(EndedCall {
            tool: tool.to_owned(),
            arguments,
            result,
            lowercase_arguments: OnceCell::new(),
            result_text: OnceCell::new(),
        });
        self.entries.push(Entry::Call {
            call,
            is_undone: false,
        });
    }

    /// Removes the sources of the last question's turn.
    pub fn undo(&mut self) {
        let start = self.turn_starts.pop().unwrap_or(self.entries.len());
        for entry in self.entries.split_off(start) {
            if let Entry::Call { call, .. } = entry {
                self.entries.push(Entry::Call {
                    call,
                    is_undone: true,
                });
            }
        }
    }

    /// Returns whether `value` occurs, as a whole, in one of the `wanted` sources.
    pub fn contain(&self, value: &Json, wanted: &[ValueSource]) -> bool {
        let text = match value.value() {
            Value::String(text) if !text.trim().is_empty() && !text.contains(Given::GAP) => text,
            Value::Number(_) => value.text().to_owned(),
            _ => return false,
        };
        let mut questions = self.entries.iter().filter_map(|entry| match entry {
            Entry::Question(given) => Some(given),
            Entry::Call { .. } => None,
        });
        let is_given = |given: &Rc<Given>| {
            wanted.iter().any(|source| match source {
                ValueSource::Prompt => occurs_whole(&text, &given.words),
                ValueSource::Input(name) => {
                    let input = given.inputs.get(name).map(leaves).or_else(|| {
                        let nested = Json::serialized(&given.inputs).fields()?.at(name)?;
                        Some(leaves(&nested.value()))
                    });
                    input.is_some_and(|input| occurs_whole(&text, &input))
                }
                ValueSource::Tools(_) => false,
            })
        };
        let wants_results = wanted.iter().any(|it| matches!(it, ValueSource::Tools(_)));
        questions.any(is_given) || (wants_results && self.results_contain(&text, wanted))
    }

    fn results_contain(&self, text: &str, wanted: &[ValueSource]) -> bool {
        let lowercase = lowercase(text);
        for entry in &self.entries {
            let Entry::Call { call, is_undone } = entry else {
                continue;
            };
            // From here on, a tool may only be repeating what the model gave it.
            if call.lowercase_arguments().contains(&lowercase) {
                return false;
            }
            let is_wanted = |it: &ValueSource| matches!(it, ValueSource::Tools(glob) if glob.is_match(&call.tool));
            if !is_undone && wanted.iter().any(is_wanted) && occurs_whole(text, call.result_text())
            {
                return true;
            }
        }
        false
    }
}

impl EndedCall {
    fn lowercase_arguments(&self) -> &str {
        self.lowercase_arguments.get_or_init(|| {
            // The raw text has long numbers and keys, and the leaves have no escapes.
            lowercase(&format!(
                "{}\n{}",
                self.arguments.text(),
                leaves(&self.arguments.value())
            ))
        })
    }

    fn result_text(&self) -> &str {
        self.result_text.get_or_init(|| {
            let text = self.result.as_ref().map(|it| it.text()).unwrap_or_default();
            let mut whole = without_cuts(&text);
            // In JSON, `\n` would touch the value after it, and `\/` would change one.
            let mut parser = serde_json::Deserializer::from_str(&text);
            while text.contains('\\')
                && let Ok(value) = Value::deserialize(&mut parser)
            {
                whole.push('\n');
                whole += &without_cuts(&leaves(&value));
            }
            whole
        })
    }
}

/// Lowers each character alone, so that a part of a text is lowered as it is in the whole.
fn lowercase(text: &str) -> String {
    text.chars().flat_map(char::to_lowercase).collect()
}

/// Joins the strings and numbers in `value`, each on a line of its own.
fn leaves(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        Value::Array(items) => Vec::from_iter(items.iter().map(leaves)).join("\n"),
        Value::Object(fields) => Vec::from_iter(fields.values().map(leaves)).join("\n"),
        Value::Null | Value::Bool(_) => String::new(),
    }
}

/// Puts a gap in place of each of our notes, since a cut may have left half a value beside it.
fn without_cuts(mut text: &str) -> String {
    let mut kept = String::new();
    while let Some(start) = notes::find(text).and_then(|note| text.find(note)) {
        let length = text[start..]
            .find(']')
            .map_or(text.len() - start, |at| at + 1);
        kept += text[..start].trim_end();
        kept.push(Given::GAP);
        text = text[start + length..].trim_start();
    }
    kept + text
}

fn occurs_whole(value: &str, text: &str) -> bool {
    let first = value.chars().next();
    let last = value.chars().next_back();
    let mut from = 0;
    while let Some(found) = memchr::memmem::find(&text.as_bytes()[from..], value.as_bytes()) {
        let start = from + found;
        let before = text[..start].chars().rev();
        let after = text[start + value.len()..].chars();
        if !touches(before, first) && !touches(after, last) {
            return true;
        }
        from = text.ceil_char_boundary(start + 1);
    }
    false
}

/// Returns whether the characters that lead away from a value's `edge` continue that value.
fn touches(mut outwards: impl Iterator<Item = char>, edge: Option<char>) -> bool {
    let is_in_word =
        |c: char| regex_syntax::is_word_character(c) || c.is_numeric() || c == Given::GAP;
    let is_digit = |c: Option<char>| c.is_some_and(|c| c.is_ascii_digit());
    match outwards.next() {
        Some(',') => is_digit(edge) && is_digit(outwards.next()),
        Some(c) if JOINERS.contains(c) => outwards.next().is_some_and(is_in_word),
        Some(c) => is_in_word(c),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use globset::Glob;

    use super::{Given, Json, Message, Rc, Sources, ValueSource, occurs_whole};

    #[test]
    fn a_value_occurs_only_as_a_whole() {
        for (value, text, is_whole) in [
            ("bob@corp.co", "Mail <bob@corp.co>.", true),
            ("bob@corp.co", "bob@corp.co.uk, then bob@corp.co.", true),
            ("100", "a,100,b", true),
            ("bob@corp.co", "bob@corp.co.uk", false),
            ("bob@corp.co", "o'bob@corp.co", false),
            ("bob@corp.co", "Bob@corp.co", false),
            ("100", "1002 100.5 100,000 1,100 a_100", false),
            ("jose", "jose\u{301}", false),
            ("10", "order 10\u{fffc}", false),
        ] {
            assert_eq!(occurs_whole(value, text), is_whole, "{value} in {text}");
        }
    }

    #[test]
    fn half_a_value_beside_a_cut_has_no_source() {
        let mut sources = Sources::default();
        let text = "ann@a.io bob@corp.co\n[… 1002 bytes left out …]\nx@b.io";
        sources.add_call("t", Json::lenient("{}"), Some(Rc::new(Message::user(text))));
        let wanted = [ValueSource::Tools(
            Glob::new("t").unwrap().compile_matcher(),
        )];
        let found = ["ann@a.io", "bob@corp.co", "1002", "x@b.io"]
            .map(|value| sources.contain(&Json::lenient(value), &wanted));
        assert_eq!(found, [true, false, false, false]);
    }

    /// The model is a list of whole values, so it needs no search of text.
    #[test]
    fn no_value_outside_its_sources_is_ever_found() {
        let values = [
            "a@b.co",
            "a@b.co.uk",
            "A@b.co",
            "x.a@b.co",
            "10",
            "100",
            "10.5",
            "1,10",
        ];
        let wanted = [
            ValueSource::Prompt,
            ValueSource::Input("own".into()),
            ValueSource::Tools(Glob::new("good").unwrap().compile_matcher()),
        ];
        let mut random = fastrand::Rng::with_seed(41);
        for _ in 0..1000 {
            let mut sources = Sources::default();
            let mut turns: Vec<Vec<&str>> = vec![Vec::new()];
            let mut passed = String::new();
            for _ in 0..random.usize(1..8) {
                let [first, second] = [(); 2].map(|()| random.choice(values).unwrap());
                let printed = Some(Rc::new(Message::user(format!("({second}), "))));
                let arguments = Json::of(&serde_json::json!({ "q": first }));
                match random.usize(0..5) {
                    0 => {
                        let input = random.choice(["own", "other"]).unwrap();
                        sources.add_question(Some(Rc::new(Given {
                            words: format!("Use {first}."),
                            inputs: [(input.into(), second.into())].into_iter().collect(),
                            ..Given::default()
                        })));
                        turns.push(if input == "own" {
                            vec![first, second]
                        } else {
                            vec![first]
                        });
                    }
                    1 if turns.len() > 1 => {
                        sources.undo();
                        turns.pop();
                    }
                    kind => {
                        let tool = if kind == 2 { "bad" } else { "good" };
                        sources.add_call(tool, arguments, printed);
                        passed += &format!(" {}", first.to_lowercase());
                        if tool == "good" && !passed.contains(&second.to_lowercase()) {
                            turns.last_mut().unwrap().push(second);
                        }
                    }
                }
            }
            for value in values {
                let is_found = sources.contain(&Json::of(&value.into()), &wanted);
                assert_eq!(is_found, turns.concat().contains(&value), "{value}");
            }
        }
    }
}
