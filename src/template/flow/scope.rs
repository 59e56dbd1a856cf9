//! All that each variable is assigned, anywhere in a script.

use std::collections::{BTreeMap, BTreeSet};

use crate::template::expansion::{Atom, Expansion, merged};
use crate::template::variables::is_name;

/// Each optional `+=` doubles a variable's examples, up to this many.
const MAX_EXAMPLES: usize = 12;

#[derive(Default)]
pub struct Scope {
    /// The lists that each array is assigned. A scalar has one list, of one word.
    lists: BTreeMap<String, Vec<Vec<Expansion>>>,
    /// The literal text of each assignment, which merging loses.
    texts: BTreeMap<String, BTreeSet<String>>,
    /// Exact words that each variable holds at some point. They need not be all that it may hold.
    examples: BTreeMap<String, Vec<Vec<Expansion>>>,
    /// The letters of `declare` that each name was given, such as `x` for an exported one.
    attributes: BTreeSet<(char, String)>,
    /// Grows whenever something new is recorded.
    pub changes: usize,
}

impl Scope {
    /// Returns the words of an array, or the one word of a scalar.
    pub fn get(&self, name: &str) -> Vec<Expansion> {
        let lists = match self.lists(name) {
            [] => return vec![Atom::Unknown(name.to_owned()).into()],
            [only] => return only.clone(),
            lists => lists,
        };
        // Any list may be left out, so nothing in one protects a value in the next.
        let mut words = Vec::new();
        for list in lists {
            if list.first().is_some_and(Expansion::has_values) {
                words.push(Expansion::unknown());
            }
            words.extend(list.iter().filter(|it| it.literal() != Some("--")).cloned());
        }
        words
    }

    pub fn lists(&self, name: &str) -> &[Vec<Expansion>] {
        self.lists.get(name).map_or(&[], Vec::as_slice)
    }

    pub fn texts(&self, name: &str) -> impl Iterator<Item = &String> {
        self.texts.get(name).into_iter().flatten()
    }

    pub fn examples(&self, name: &str) -> &[Vec<Expansion>] {
        self.examples.get(name).map_or(&[], Vec::as_slice)
    }

    /// Past the limit, a scalar gets no more examples. An array's replaces one that it includes, so
    /// that none of its words goes unchecked.
    pub fn add_example(&mut self, name: &str, words: &[Expansion]) {
        let is_array = self.has_attribute(name, 'a');
        let examples = self.examples.entry(name.to_owned()).or_default();
        let is_full = examples.len() >= MAX_EXAMPLES;
        if examples.iter().any(|it| it == words) || (is_full && !is_array) {
            return;
        }
        let is_included = |old: &&mut Vec<_>| is_full && old.iter().all(|it| words.contains(it));
        match examples.iter_mut().skip(1).find(is_included) {
            Some(old) => *old = words.to_vec(),
            None => examples.push(words.to_vec()),
        }
        self.changes += 1;
    }

    /// Adds to what `name` may hold. The text of an assignment that `may_be_skipped` is not relied on.
    pub fn assign(&mut self, name: &str, mut words: Vec<Expansion>, may_be_skipped: bool) {
        let is_array = self.has_attribute(name, 'a');
        let texts = self.texts.entry(name.to_owned()).or_default();
        for word in &words {
            self.changes += usize::from(texts.insert(word.text()));
        }
        let lists = self.lists.entry(name.to_owned()).or_default();
        let is_clean = !words.iter().any(Expansion::has_values);
        let is_another = !lists.is_empty() && !lists.contains(&words);
        if !is_array && (is_another || (may_be_skipped && is_clean)) {
            words = vec![merged(lists.iter().flatten().chain(&words))];
            if !words[0].has_values() {
                words = vec![Atom::Unknown(name.to_owned()).into()];
            }
            lists.retain(|list| *list == words);
        }
        if !lists.contains(&words) {
            lists.push(words);
            self.changes += 1;
        }
    }

    /// Gives `name` the attribute that `declare` writes as `letter`.
    pub fn add_attribute(&mut self, name: &str, letter: char) {
        self.changes += usize::from(self.attributes.insert((letter, name.to_owned())));
    }

    pub fn has_attribute(&self, name: &str, letter: char) -> bool {
        self.attributes.contains(&(letter, name.to_owned()))
    }

    /// Lists the words of the exported variables whose names are `wanted`. `*` stands for `set -a`.
    pub fn exported(&self, wanted: impl Fn(&str) -> bool) -> Vec<Expansion> {
        let exported = self.attributes.iter().filter(|(letter, _)| *letter == 'x');
        let mut names = Vec::from_iter(exported.map(|(_, name)| name));
        if self.has_attribute("*", 'x') {
            names = Vec::from_iter(self.lists.keys().filter(|name| is_name(name)));
        }
        names.retain(|name| wanted(name));
        names.into_iter().flat_map(|name| self.get(name)).collect()
    }
}

/// Returns the name under which the scope has the keys of an array.
pub fn keys_of(array: &str) -> String {
    format!("{array}[]")
}

/// Returns the name under which the scope has what `set` adds to the arguments of a function.
pub fn arguments_of(function: &str) -> String {
    format!("@{function}")
}
