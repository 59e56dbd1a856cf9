//! The values that may be in files, which are told apart by the last part of their names.

use std::collections::{BTreeMap, BTreeSet};

use crate::template::expansion::{Atom, Expansion, Route, summary};
use crate::template::syntax::is_listed;
use crate::template::url::HOLE;

/// The name under which all other descriptors and `<(…)` count as one file.
pub const DESCRIPTOR: &str = "/dev/fd/63";
/// A script may load a file with one of these endings without naming it.
pub const SCRIPT_EXTENSIONS: &str = "cjs js lua mjs php pl py R rb ts";

#[derive(Default)]
pub struct Files {
    /// For each name, what may be in that file. Every file may hold what the empty name has.
    contents: BTreeMap<String, Expansion>,
    /// What the script itself writes, to any file.
    written: Expansion,
    /// The part of that which goes to a file whose name is not written out.
    written_anywhere: Expansion,
    /// What programs were given, and so may have made a file's name of.
    named_after: Expansion,
    /// The names that appear anywhere but as a script to run.
    mentioned: BTreeSet<String>,
    /// The scripts that the current command runs.
    running: BTreeSet<String>,
    /// Grows whenever something new is recorded.
    pub changes: usize,
}

impl Files {
    /// Records a redirection of `text` to the file `path`.
    pub fn write(&mut self, path: &Expansion, text: &Expansion) {
        let text = summary([text], Route::Processed);
        let name = names(path).pop().unwrap_or_default();
        self.changes += add(&mut self.written, &text);
        let extension = name.rsplit_once('.').map_or("", |(_, ending)| ending);
        if !is_written_out(path) || is_listed(SCRIPT_EXTENSIONS, extension) {
            self.changes += add(&mut self.written_anywhere, &text);
        }
        if path.has_values() {
            self.changes += add(&mut self.named_after, &summary([path], Route::Output));
            self.changes += add(self.contents.entry(String::new()).or_default(), &text);
        }
        self.store(name, &text);
    }

    /// Records that a program which has `text` may store it in any file that its `words` name.
    pub fn mention(&mut self, words: &[Expansion], text: &Expansion) {
        let running = std::mem::take(&mut self.running);
        self.changes += add(&mut self.named_after, &summary(words, Route::Output));
        for name in words.iter().flat_map(names) {
            if !running.contains(&name) {
                self.store(name, text);
            }
        }
    }

    fn store(&mut self, name: String, text: &Expansion) {
        self.changes += usize::from(self.mentioned.insert(name.clone()));
        if text.has_values() {
            self.changes += add(self.contents.entry(name).or_default(), text);
        }
    }

    /// Returns what the files that `words` name may hold. A pattern may name any.
    pub fn read(&self, words: &[Expansion]) -> Expansion {
        if self.contents.is_empty() {
            return Expansion::unknown();
        }
        let mut texts = Vec::from_iter(self.contents.get("").filter(|_| !words.is_empty()));
        for word in words {
            texts.extend(names(word).iter().filter_map(|it| self.contents.get(it)));
            if word.text().contains('*') && !word.text().contains(' ') {
                texts.push(&self.written);
            }
        }
        summary(texts, Route::Processed)
    }

    /// Records that the file `path` is run, and returns the values that may be in its code.
    pub fn run(&mut self, path: &Expansion) -> Expansion {
        let name = names(path).pop().unwrap_or_default();
        let mut texts = vec![&self.written_anywhere];
        texts.extend(self.contents.get(&name));
        if !is_written_out(path) || self.mentioned.contains(&name) {
            texts.push(&self.written);
        }
        self.running.insert(name);
        summary(texts, Route::Processed)
    }

    /// Returns what the unquoted `word` may match.
    pub fn glob(&self, word: Expansion) -> Expansion {
        if !self.named_after.has_values() {
            return word;
        }
        let matched = self.named_after.clone();
        word.replace("*", &matched.followed_by(&Expansion::of_text("*")))
    }
}

/// Adds the values of `text` to `held`, and returns 1 if any is new.
fn add(held: &mut Expansion, text: &Expansion) -> usize {
    let before = held.values().count();
    *held = summary([&*held, text], Route::Processed);
    usize::from(held.values().count() > before)
}

fn is_written_out(path: &Expansion) -> bool {
    !path.program().contains([HOLE, '*', '?'])
}

/// Lists the parts of `word` that could be a file's name, with variables standing for themselves.
fn names(word: &Expansion) -> Vec<String> {
    if word.text().contains("/dev/fd/") || word.prefix().starts_with('&') {
        return vec![DESCRIPTOR.to_owned()];
    }
    let mut text = String::new();
    for atom in &word.atoms {
        if let Atom::Text(part) | Atom::Unknown(part) = atom {
            text.push_str(part);
        }
    }
    let parts = text.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
    let names = parts.filter(|it| it.contains(char::is_alphanumeric) && !it.starts_with('-'));
    names.map(str::to_owned).collect()
}
