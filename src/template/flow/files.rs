//! The values that may be in files. A file is kept like a variable, under the last part of its name.

use super::Tracer;
use crate::template::expansion::{Atom, Expansion, output_of, processed};
use crate::template::syntax::is_listed;
use crate::template::url::HOLE;

/// The name under which all other descriptors and `<(…)` count as one file.
pub const DESCRIPTOR: &str = "/dev/fd/63";
/// A script may load a file with one of these endings without naming it.
const SCRIPT_EXTENSIONS: &str = "cjs js lua mjs php pl py R rb ts";

/// What the script itself writes, to any file.
const WRITTEN: &str = "(written)";
/// The part of that which any file that is run may hold.
const MAY_RUN: &str = "(may run)";
/// The part that goes to a file which a value names, and which any file may therefore hold.
const ANY_FILE: &str = "(any file)";
/// What programs were given, and so may have made a file's name of.
const FILE_NAMES: &str = "(file names)";

impl Tracer<'_> {
    /// Records a redirection of `text` to the file `path`.
    pub fn write_file(&mut self, path: &Expansion, text: &Expansion) {
        let text = processed([text]);
        self.add_to(WRITTEN, &text);
        for name in self.names(path) {
            self.add_to(&keys(&name).pop().unwrap_or_default(), &text);
        }
        if !is_written_out(path) || is_script_name(path) {
            self.add_to(MAY_RUN, &text);
        }
        if path.has_values() {
            self.add_to(FILE_NAMES, &output_of([path]));
            self.add_to(ANY_FILE, &text);
        }
    }

    /// Records that a program which has `text` may store it in any file that its `words` name.
    pub fn may_store(&mut self, words: &[Expansion], text: &Expansion) {
        let running = std::mem::take(&mut self.running);
        self.add_to(FILE_NAMES, &output_of(words));
        let names = Vec::from_iter(words.iter().flat_map(|it| self.names(it)));
        let stored = processed([text]);
        for key in names.iter().flat_map(keys) {
            if !running.contains(&key) && self.spend(text.size()) {
                self.add_to(&key, &stored);
            }
        }
    }

    /// Lists `word`, and the names that its variables hold at some point.
    fn names(&self, word: &Expansion) -> Vec<Expansion> {
        let examples = word.variables().flat_map(|it| self.scope.examples(it));
        examples.flatten().chain([word]).cloned().collect()
    }

    fn add_to(&mut self, key: &str, text: &Expansion) {
        self.scope.assign(key, vec![text.clone()], false);
    }

    /// Returns what the files that `words` name may hold. A pattern may name any.
    pub fn read_files(&self, words: &[Expansion]) -> Expansion {
        let mut texts = Vec::new();
        for word in words.iter().flat_map(|it| self.names(it)) {
            texts.extend(self.scope.get(ANY_FILE));
            texts.extend(keys(&word).iter().flat_map(|key| self.scope.get(key)));
            if word.text().contains('*') && !word.text().contains(' ') {
                texts.extend(self.scope.get(WRITTEN));
            }
        }
        processed(texts)
    }

    /// Records that the file `path` is run, and returns the values that may be in its code.
    pub fn code_in_file(&mut self, path: &Expansion) -> Expansion {
        let key = keys(path).pop().unwrap_or_default();
        let mut texts = [self.scope.get(MAY_RUN), self.scope.get(&key)].concat();
        if !is_written_out(path) || !self.scope.lists(&key).is_empty() {
            texts.extend(self.scope.get(WRITTEN));
        }
        self.running.insert(key);
        processed(texts)
    }

    /// Returns what the unquoted `word` may match.
    pub fn glob(&self, word: Expansion) -> Expansion {
        let names = output_of(self.scope.get(FILE_NAMES));
        if !names.has_values() {
            return word;
        }
        word.replace("*", &names.followed_by(&Expansion::of_text("*")))
    }
}

pub fn is_script_name(path: &Expansion) -> bool {
    let name = path.text();
    name.rsplit_once('.')
        .is_some_and(|(_, ending)| is_listed(SCRIPT_EXTENSIONS, ending))
}

fn is_written_out(path: &Expansion) -> bool {
    !path.program().contains([HOLE, '*', '?'])
}

/// Lists a key for each part of `word` that could be a file's name. Variables stand for themselves.
fn keys(word: &Expansion) -> Vec<String> {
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
    names.map(|name| format!("./{name}")).collect()
}
