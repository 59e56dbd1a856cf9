//! What variables may hold, and how the number of possibilities is kept small.

use std::collections::{BTreeMap, BTreeSet};

use crate::template::expansion::{Atom, Expansion};

/// Past this many, an alternative is kept only if it brings a value that the others lack.
const MAX_ALTERNATIVES: usize = 16;

/// The name under which a script's or a function's arguments are kept.
pub const ARGUMENTS: &str = "@";

/// A list of words. A scalar is a list of one.
pub type Words = Vec<Expansion>;

/// The texts that a stream or a file may hold. There is at least one.
pub type Stream = Vec<Expansion>;

/// The variables at one point of a script, each with the alternatives that it may hold.
#[derive(Clone, Default)]
pub struct Scope(BTreeMap<String, Vec<Words>>);

impl Scope {
    /// What `name` may hold. One that was never assigned comes from the environment.
    pub fn get(&self, name: &str) -> Vec<Words> {
        match self.0.get(name) {
            Some(alternatives) => alternatives.clone(),
            None => vec![vec![Atom::Unknown(name.to_owned()).into()]],
        }
    }

    /// Replaces what `name` may hold.
    pub fn set(&mut self, name: &str, alternatives: Vec<Words>) {
        self.0.insert(name.to_owned(), prune(alternatives));
    }

    /// Adds to what `name` may hold.
    pub fn add(&mut self, name: &str, alternatives: Vec<Words>) {
        self.set(name, [self.get(name), alternatives].concat());
    }

    /// Joins another path through the script to this one.
    pub fn merge(&mut self, other: &Self) {
        let names: BTreeSet<_> = self.0.keys().chain(other.0.keys()).cloned().collect();
        for name in names {
            if self.0.get(&name) != other.0.get(&name) {
                self.add(&name, other.get(&name));
            }
        }
    }

    /// Says which values each variable can hold, and how near its start. A loop is followed until
    /// this is steady.
    pub fn reach(&self) -> BTreeMap<(String, usize), usize> {
        let mut reach = BTreeMap::new();
        for (name, alternatives) in &self.0 {
            for (position, word) in alternatives.iter().flat_map(|it| it.iter().enumerate()) {
                for value in word.values() {
                    let nearest = reach
                        .entry((name.clone(), value.placeholder))
                        .or_insert(position);
                    *nearest = position.min(*nearest);
                }
            }
        }
        reach
    }
}

/// Something in which values can be.
pub trait Alternative: PartialEq {
    /// The placeholders of those values.
    fn placeholders(&self) -> Vec<usize>;
}

impl Alternative for Expansion {
    fn placeholders(&self) -> Vec<usize> {
        self.values().map(|value| value.placeholder).collect()
    }
}

impl Alternative for Words {
    fn placeholders(&self) -> Vec<usize> {
        self.iter().flat_map(Expansion::placeholders).collect()
    }
}

/// Drops repeated alternatives, and surplus ones. No value is lost.
pub fn prune<T: Alternative>(alternatives: Vec<T>) -> Vec<T> {
    let mut kept = Vec::new();
    let mut seen = BTreeSet::new();
    for alternative in alternatives {
        let known = seen.len();
        seen.extend(alternative.placeholders());
        if seen.len() > known || (kept.len() < MAX_ALTERNATIVES && !kept.contains(&alternative)) {
            kept.push(alternative);
        }
    }
    kept
}

/// Follows each of `left` with each of `right`.
pub fn product<T: Alternative + Clone>(left: &[T], right: &[T], join: fn(&mut T, &T)) -> Vec<T> {
    let mut joined = Vec::new();
    for first in left {
        for second in right {
            let mut both = first.clone();
            join(&mut both, second);
            joined.push(both);
        }
    }
    prune(joined)
}

/// Adds `more` as further words.
pub fn extend(words: &mut Words, more: &Words) {
    words.extend_from_slice(more);
}

/// Adds `more` so that its first word continues the last one.
pub fn glue(words: &mut Words, more: &Words) {
    match (words.last_mut(), more.split_first()) {
        (Some(last), Some((first, rest))) => {
            last.append(first);
            words.extend_from_slice(rest);
        }
        _ => extend(words, more),
    }
}
