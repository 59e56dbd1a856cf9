//! A word as a program will get it, as far as that is known before a call.

use std::borrow::Borrow;
use std::collections::BTreeSet;

use super::url::{self, HOLE};

/// What may have become of a value. Text that has no value in it is clean, and needs no level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// Its placeholder is written here.
    #[default]
    Written,
    /// The whole value, from a variable, an argument, `echo`, `printf` or `cat`.
    Copy,
    /// What a program printed after it got the value as an argument or in its environment.
    Output,
    /// What the shell made of the value, or a program that read it from stdin or a file.
    Edited,
}

/// One appearance of a value in a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value {
    pub placeholder: usize,
    /// If it is a string, the first placeholder with the same input and filter.
    pub representative: Option<usize>,
    pub level: Level,
    /// A program has had it, and may have encoded or decoded it, so no guard on its characters holds.
    pub is_processed: bool,
    /// An inner shell has read it, and taken off the quotes of the `sh` filter.
    pub unquoted: bool,
    /// `echo -e` or printf's format has read it, and taken off any escapes.
    pub is_interpreted: bool,
    pub is_in_phrase: bool,
    /// It is a copy in one of several texts. Of what came before it there, only `lead` is known.
    pub is_merged: bool,
    pub lead: Option<char>,
    /// Numbers each expansion of a written placeholder, which is one use however often it is checked.
    pub written_use: Option<usize>,
}

impl Value {
    /// Returns whether the model chooses the value's characters. The `raw` filter exempts a value.
    pub fn is_text(self) -> bool {
        self.representative.is_some()
    }

    /// Returns whether the text may be any part of the value, with anything around it.
    pub fn is_partial(self) -> bool {
        self.level >= Level::Output
    }

    /// Returns whether it still has all that its filter wrote, quotes included.
    pub fn is_intact(self) -> bool {
        !self.unquoted && !self.is_partial()
    }
}

/// A part of an expanded word.
#[derive(Clone, Debug, PartialEq)]
pub enum Atom {
    Text(String),
    Value(Value),
    /// Text that is not the model's, and not known yet: the name of its variable, if it has one.
    Unknown(String),
}

/// An expanded word, or the text of a stream or a file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Expansion {
    pub atoms: Vec<Atom>,
    /// The option that comes with it, when it is an input that has a `flag`.
    pub flag: Option<String>,
}

/// A value with the text around it, in which all that is not known is a [`HOLE`].
pub struct Occurrence<'a> {
    pub value: Value,
    pub before: String,
    pub after: String,
    /// The atoms that `before` is made of.
    pub earlier: &'a [Atom],
}

impl Occurrence<'_> {
    /// Returns whether the value begins its word, or would if all before it were empty.
    pub fn may_begin_word(&self) -> bool {
        self.before.chars().all(|c| c == HOLE)
    }
}

impl AsRef<[Self]> for Expansion {
    fn as_ref(&self) -> &[Self] {
        std::slice::from_ref(self)
    }
}

impl From<Atom> for Expansion {
    fn from(atom: Atom) -> Self {
        let mut expansion = Self::default();
        expansion.push(atom);
        expansion
    }
}

impl Expansion {
    pub fn of_text(text: &str) -> Self {
        Atom::Text(text.to_owned()).into()
    }

    pub fn unknown() -> Self {
        Atom::Unknown(String::new()).into()
    }

    /// Makes unknown text that may hold `values`.
    pub fn holding(values: impl IntoIterator<Item = Value>) -> Self {
        let values = BTreeSet::from_iter(values);
        let mut text = Self::default();
        if values.iter().all(|it| it.is_processed) {
            text = Self::unknown();
        }
        text.atoms.extend(values.into_iter().map(Atom::Value));
        text
    }

    /// Replaces the values that a program has processed with unknown text.
    pub fn unprocessed(&self) -> Self {
        let mut text = Self::default();
        for atom in &self.atoms {
            text.push(match atom {
                Atom::Value(value) if value.is_processed => Atom::Unknown(String::new()),
                _ => atom.clone(),
            });
        }
        text
    }

    /// Returns whether this is one complete value, with at most white space around it.
    pub fn is_whole_value(&self) -> bool {
        self.only_value()
            .is_some_and(|it| !it.is_partial() && !it.is_merged)
    }

    /// Returns what `$(…)` makes of this output.
    pub fn substituted(&self) -> Self {
        let mut text = self.copied();
        text.flag = None;
        if let Some(Atom::Text(last)) = text.atoms.pop_if(|it| matches!(it, Atom::Text(_))) {
            text.push(Atom::Text(last.trim_end_matches('\n').to_owned()));
        }
        text
    }

    /// Replaces each `marker` in the known text.
    pub fn replace(&self, marker: &str, replacement: &Self) -> Self {
        if !self.text().contains(marker) {
            return self.clone();
        }
        let mut replaced = Self::default();
        for (position, part) in self.split(marker).iter().enumerate() {
            if position > 0 {
                replaced.append(replacement);
            }
            replaced.append(part);
        }
        replaced
    }

    pub fn join(words: &[Self]) -> Self {
        let mut joined = Self::default();
        for (position, word) in words.iter().enumerate() {
            if position > 0 {
                joined.push(Atom::Text(" ".into()));
            }
            joined.append(word);
        }
        joined
    }

    pub fn push(&mut self, atom: Atom) {
        match (self.atoms.last_mut(), atom) {
            (_, Atom::Text(text)) if text.is_empty() => {}
            (Some(Atom::Text(last)), Atom::Text(text)) => last.push_str(&text),
            (Some(Atom::Unknown(_)), Atom::Unknown(name)) if name.is_empty() => {}
            (_, atom) => self.atoms.push(atom),
        }
    }

    pub fn append(&mut self, other: &Self) {
        if self.atoms.is_empty() {
            self.flag.clone_from(&other.flag);
        } else if !other.atoms.is_empty() {
            self.flag = None;
        }
        for atom in &other.atoms {
            self.push(atom.clone());
        }
    }

    pub fn followed_by(mut self, other: &Self) -> Self {
        self.append(other);
        self
    }

    /// Returns its text, with a [`HOLE`] for all that is not known.
    pub fn text(&self) -> String {
        text_of(&self.atoms)
    }

    /// Returns its text, if all of it is known.
    pub fn literal(&self) -> Option<&str> {
        match &self.atoms[..] {
            [] => Some(""),
            [Atom::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// Returns the known text that it begins with.
    pub fn prefix(&self) -> &str {
        match self.atoms.first() {
            Some(Atom::Text(text)) => text,
            _ => "",
        }
    }

    /// Removes the first `length` bytes of the [`prefix`](Self::prefix).
    pub fn after(&self, length: usize) -> Self {
        let mut rest = Self::of_text(self.prefix().get(length..).unwrap_or_default());
        let skipped = usize::from(!self.prefix().is_empty());
        rest.atoms.extend_from_slice(&self.atoms[skipped..]);
        rest
    }

    /// Reads the text as a program's path, and returns the name without the folder.
    pub fn program(&self) -> String {
        let text = self.text();
        text.rsplit('/').next().unwrap_or_default().to_owned()
    }

    pub fn values(&self) -> impl Iterator<Item = Value> {
        self.atoms.iter().filter_map(Atom::value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.atoms.iter_mut().filter_map(|atom| match atom {
            Atom::Value(value) => Some(value),
            _ => None,
        })
    }

    pub fn set_in_phrase(&mut self, is_in_phrase: bool) {
        for value in self.values_mut() {
            value.is_in_phrase = is_in_phrase;
        }
    }

    /// Lists the variables whose text is not known.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.atoms.iter().filter_map(|atom| match atom {
            Atom::Unknown(name) if !name.is_empty() => Some(name.as_str()),
            _ => None,
        })
    }

    pub fn has_values(&self) -> bool {
        self.values().next().is_some()
    }

    /// Returns the only value, if there is nothing else but white space.
    pub fn only_value(&self) -> Option<Value> {
        let is_blank = |atom: &&Atom| matches!(atom, Atom::Text(text) if text.trim().is_empty());
        let mut atoms = self.atoms.iter().filter(|atom| !is_blank(atom));
        match (atoms.next(), atoms.next()) {
            (Some(only), None) => only.value(),
            _ => None,
        }
    }

    /// Lists each value in it, with its surroundings.
    pub fn occurrences(&self) -> impl Iterator<Item = Occurrence<'_>> {
        self.atoms.iter().enumerate().filter_map(|(at, atom)| {
            let value = atom.value()?;
            let mut before = text_of(&self.atoms[..at]);
            let mut after = text_of(&self.atoms[at + 1..]);
            if value.is_merged {
                before.extend(value.lead);
                after.insert(0, HOLE);
            }
            Some(Occurrence {
                value,
                before,
                after,
                earlier: &self.atoms[..at],
            })
        })
    }

    /// Returns the text with each written value made a copy.
    pub fn copied(&self) -> Self {
        let mut copied = self.clone();
        for value in copied.values_mut() {
            value.level = value.level.max(Level::Copy);
            value.written_use = None;
        }
        copied
    }

    /// Splits its known text at each `separator`. There is at least one result.
    pub fn split(&self, separator: &str) -> Vec<Self> {
        let mut finished = Vec::new();
        let mut current = Self::default();
        for atom in &self.atoms {
            let Atom::Text(text) = atom else {
                current.push(atom.clone());
                continue;
            };
            for (position, part) in text.split(separator).enumerate() {
                if position > 0 {
                    finished.push(std::mem::take(&mut current));
                }
                current.push(Atom::Text(part.to_owned()));
            }
        }
        finished.push(current);
        finished
    }

    /// Splits it at the white space of its known text, as the shell does when it is unquoted.
    pub fn fields(&self) -> Vec<Self> {
        let space = Self::of_text(" ");
        let mut fields = self.replace("\n", &space).replace("\t", &space).split(" ");
        fields.retain(|field| !field.atoms.is_empty());
        fields
    }

    /// Estimates how many bytes it takes.
    pub fn size(&self) -> usize {
        let text = self.atoms.iter().map(|atom| match atom {
            Atom::Text(text) => text.len(),
            _ => 0,
        });
        text.sum::<usize>() + (self.atoms.len() + 1) * size_of::<Atom>()
    }
}

impl Atom {
    pub fn value(&self) -> Option<Value> {
        match self {
            Self::Value(value) => Some(*value),
            _ => None,
        }
    }
}

/// Returns what the shell, or a text filter such as `tr`, may make of the strings in `texts`.
pub fn edited(texts: impl IntoIterator<Item = impl Borrow<Expansion>>) -> Expansion {
    parts_of(texts, |value| {
        if value.level != Level::Output {
            value.level = Level::Edited;
        }
    })
}

/// Returns what a program may print of the strings in its `arguments`.
pub fn output_of(arguments: impl IntoIterator<Item = impl Borrow<Expansion>>) -> Expansion {
    parts_of(arguments, |value| {
        value.level = value.level.max(Level::Output);
        value.is_processed = true;
        value.is_in_phrase = false;
        // One placeholder stands for all like it, so that a long script's texts stay short.
        value.placeholder = value.representative.unwrap_or(value.placeholder);
    })
}

/// Returns what a program may print of the strings in `texts`, which it reads.
pub fn processed(texts: impl IntoIterator<Item = impl Borrow<Expansion>>) -> Expansion {
    output_of([edited(texts)])
}

fn parts_of(
    texts: impl IntoIterator<Item = impl Borrow<Expansion>>,
    change: impl Fn(&mut Value),
) -> Expansion {
    let mut parts = Vec::new();
    for text in texts {
        for mut value in text.borrow().values().filter(|it| it.is_text()) {
            value.unquoted = false;
            value.is_interpreted = false;
            value.is_merged = false;
            value.lead = None;
            value.written_use = None;
            change(&mut value);
            parts.push(value);
        }
    }
    Expansion::holding(parts)
}

/// Returns one text that stands for any of `texts`.
pub fn merged(texts: impl IntoIterator<Item = impl Borrow<Expansion>>) -> Expansion {
    let texts = Vec::from_iter(texts);
    if let [first, others @ ..] = &texts[..]
        && others.iter().all(|it| it.borrow() == first.borrow())
    {
        return first.borrow().clone();
    }
    let mut values = Vec::new();
    for text in &texts {
        let mut before = String::new();
        for atom in &text.borrow().copied().atoms {
            if let Some(mut value) = atom.value() {
                if value.level == Level::Copy {
                    value.lead = value.lead.or(lead_of(&before));
                    value.is_merged = true;
                }
                values.push(value);
            }
            // Values that were merged before do not follow one another.
            if atom.value().is_none_or(|it| !it.is_merged) {
                before += &text_of(std::slice::from_ref(atom));
            }
        }
    }
    Expansion::holding(values)
}

/// Reduces the text `before` a value to one character that still shows what kind of place the value
/// is in.
fn lead_of(before: &str) -> Option<char> {
    let is_in_path = !url::split_origin(before).1.is_empty();
    match before.trim_end_matches(HOLE).chars().next_back() {
        Some(last) if last.is_alphanumeric() && is_in_path => Some('/'),
        Some(last) => Some(last),
        None => before.chars().next(),
    }
}

fn text_of(atoms: &[Atom]) -> String {
    let mut text = String::new();
    for atom in atoms {
        match atom {
            Atom::Text(known) => text.push_str(known),
            _ => text.push(HOLE),
        }
    }
    text
}
