//! A word as a program will get it, as far as that is known before a call.

use std::borrow::Borrow;
use std::collections::BTreeSet;

use super::url::{self, HOLE};

/// How a value has come to where it is seen. The manual calls the first four a copy, and the last
/// two edited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    /// Its placeholder is written there.
    Direct,
    /// Variables or arguments have carried it, unchanged.
    Variable,
    /// `echo`, `printf` or `cat` has printed it.
    Printed,
    /// It is one of several texts that a variable may hold, so little is known of what is around it.
    Merged,
    /// A program that had it as an argument or in its environment may have printed any part of it.
    Output,
    /// The shell or a text filter such as `tr` has changed it, so this may be any part of it.
    Edited,
    /// Another program has read it from stdin or a file.
    Processed,
}

impl Route {
    /// Returns whether the text may be any part of the value, with anything around it.
    pub fn is_partial(self) -> bool {
        self >= Self::Output
    }

    /// Returns whether the text is made of the value's own characters, so that guards apply to it.
    pub fn is_traceable(self) -> bool {
        !matches!(self, Self::Output | Self::Processed)
    }

    /// Returns the route of a value that takes this route and then `step`.
    fn then(self, step: Self) -> Self {
        match (self, step) {
            (Self::Output, _) => self,
            (Self::Edited, Self::Output) => Self::Processed,
            _ => self.max(step),
        }
    }
}

/// One appearance of a value in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value {
    pub placeholder: usize,
    /// If it is a string, the first placeholder with the same input and filter.
    pub representative: Option<usize>,
    pub route: Route,
    /// An inner shell has read it, and taken off the quotes of the `sh` filter.
    pub unquoted: bool,
    pub is_in_phrase: bool,
    /// Stands for the text that came before it, once it is `Merged`.
    pub lead: Option<char>,
    /// Tells this use of the value from others, once a command has it.
    pub use_id: Option<usize>,
}

impl Value {
    /// Creates one use of the placeholder whose index is `placeholder`.
    pub fn new(placeholder: usize, representative: Option<usize>, route: Route) -> Self {
        Self {
            placeholder,
            representative,
            route,
            unquoted: false,
            is_in_phrase: false,
            lead: None,
            use_id: None,
        }
    }

    /// Returns whether the model chooses the value's characters. The `raw` filter exempts a value.
    pub fn is_text(self) -> bool {
        self.representative.is_some()
    }

    /// Returns whether a program gets exactly what is passed, so that an escape would reach it.
    pub fn is_unmodified(self) -> bool {
        self.route <= Route::Variable && !self.unquoted
    }

    /// Returns whether it still has all that its filter wrote, quotes included.
    pub fn is_intact(self) -> bool {
        !self.unquoted && !self.route.is_partial()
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
    pub fn holding(values: impl Iterator<Item = Value>) -> Self {
        let mut atoms: Vec<_> = values.map(Atom::Value).collect();
        if !atoms
            .iter()
            .filter_map(Atom::value)
            .any(|it| it.route.is_traceable())
        {
            atoms.insert(0, Atom::Unknown(String::new()));
        }
        Self { atoms, flag: None }
    }

    /// Replaces the values that guards do not apply to with unknown text.
    pub fn traceable(&self) -> Self {
        let mut traceable = Self::default();
        for atom in &self.atoms {
            traceable.push(match atom {
                Atom::Value(value) if !value.route.is_traceable() => Atom::Unknown(String::new()),
                _ => atom.clone(),
            });
        }
        traceable
    }

    /// Returns whether this is one complete value, with at most white space around it.
    pub fn is_whole_value(&self) -> bool {
        self.only_value().is_some_and(|it| it.route < Route::Merged)
    }

    /// Returns what `$(…)` makes of this output.
    pub fn substituted(&self) -> Self {
        let mut text = self.carried(Route::Printed);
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
            if value.route == Route::Merged {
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

    /// Returns a copy whose values have also taken `route`.
    pub fn carried(&self, route: Route) -> Self {
        let mut carried = self.clone();
        for value in carried.values_mut() {
            value.route = value.route.max(route);
            value.use_id = None;
        }
        carried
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

/// Returns text that may hold any part of the strings in `sources`, after they have gone by `route`.
pub fn summary(
    sources: impl IntoIterator<Item = impl Borrow<Expansion>>,
    route: Route,
) -> Expansion {
    let mut found = BTreeSet::new();
    for source in sources {
        for value in source.borrow().values().filter(|it| it.is_text()) {
            let mut made = Value::new(
                value.placeholder,
                value.representative,
                value.route.then(route),
            );
            if made.route == Route::Edited {
                made.is_in_phrase = value.is_in_phrase;
            } else {
                made.placeholder = value.representative.unwrap_or(value.placeholder);
            }
            found.insert(made);
        }
    }
    Expansion::holding(found.into_iter())
}

/// Returns one text that stands for any of `texts`.
pub fn merged(texts: impl IntoIterator<Item = impl Borrow<Expansion>>) -> Expansion {
    let texts = Vec::from_iter(texts);
    if let [first, others @ ..] = &texts[..]
        && others.iter().all(|it| it.borrow() == first.borrow())
    {
        return first.borrow().clone();
    }
    let mut found = BTreeSet::new();
    for text in &texts {
        let mut before = String::new();
        for atom in &text.borrow().atoms {
            if let Some(mut value) = atom.value() {
                if value.route < Route::Merged
                    || (value.route == Route::Merged && value.lead.is_none())
                {
                    value.lead = lead_of(&before);
                }
                value.route = value.route.max(Route::Merged);
                value.use_id = None;
                found.insert(value);
            }
            // Merged values are alternatives, and do not follow one another.
            if atom.value().is_none_or(|it| it.route != Route::Merged) {
                before += &text_of(std::slice::from_ref(atom));
            }
        }
    }
    Expansion::holding(found.into_iter())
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
