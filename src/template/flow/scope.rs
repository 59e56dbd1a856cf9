//! All that each variable is assigned, anywhere in a script.

use std::collections::{BTreeMap, BTreeSet};

use crate::template::expansion::{Atom, Expansion, merged};

/// An array that is assigned more lists than this is treated as a scalar.
const MAX_LISTS: usize = 32;

#[derive(Default)]
pub struct Scope {
    variables: BTreeMap<String, Variable>,
    /// The letters of `declare` that each name was given, such as `x` for an exported one.
    attributes: BTreeSet<(char, String)>,
    /// Grows whenever something new is recorded.
    pub changes: usize,
}

#[derive(Default)]
struct Variable {
    /// The lists that an array is assigned. A scalar has one list, of one word.
    lists: Vec<Vec<Expansion>>,
    /// Its words are `merged`, and so no longer have their literal text.
    is_merged: bool,
    /// The literal texts that it was assigned before they were merged.
    texts: BTreeSet<String>,
}

impl Scope {
    /// Returns the words of an array, or the one word of a scalar.
    pub fn get(&self, name: &str) -> Vec<Expansion> {
        let Some(variable) = self.variables.get(name) else {
            return vec![Atom::Unknown(name.to_owned()).into()];
        };
        if let [only] = &variable.lists[..] {
            return only.clone();
        }
        // Any list may be left out, so nothing in one protects a value in the next.
        let mut words = Vec::new();
        for list in &variable.lists {
            if list.first().is_some_and(Expansion::has_values) {
                words.push(Expansion::unknown());
            }
            words.extend(list.iter().filter(|it| it.literal() != Some("--")).cloned());
        }
        words
    }

    pub fn is_assigned(&self, name: &str) -> bool {
        self.variables.contains_key(name)
    }

    /// Iterates over the literal texts that `get` no longer shows.
    pub fn merged_texts(&self, name: &str) -> impl Iterator<Item = &String> {
        let variable = self.variables.get(name).filter(|it| it.is_merged);
        variable.into_iter().flat_map(|it| &it.texts)
    }

    /// Adds to what `name` may hold. The text of an assignment that `may_be_skipped` is not relied on.
    pub fn assign(&mut self, name: &str, words: Vec<Expansion>, may_be_skipped: bool) {
        let is_array = self.has_attribute(name, 'a');
        let variable = self.variables.entry(name.to_owned()).or_default();
        if variable.lists.contains(&words) {
            return;
        }
        let before = (variable.lists.clone(), variable.texts.len());
        let is_clean = !words.iter().any(Expansion::has_values);
        variable.texts.extend(words.iter().map(Expansion::text));
        variable.lists.push(words);
        let max_lists = if is_array { MAX_LISTS } else { 1 };
        variable.is_merged |=
            variable.lists.len() > max_lists || (may_be_skipped && is_clean && !is_array);
        if variable.is_merged {
            let mut word = merged(variable.lists.concat());
            if !word.has_values() {
                word = Atom::Unknown(name.to_owned()).into();
            }
            variable.lists = vec![vec![word]];
        }
        self.changes += usize::from(before != (variable.lists.clone(), variable.texts.len()));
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
        let exports_all = self.has_attribute("*", 'x');
        let mut words = Vec::new();
        for name in self.variables.keys() {
            if (exports_all || self.has_attribute(name, 'x')) && wanted(name) {
                words.extend(self.get(name));
            }
        }
        words
    }
}
