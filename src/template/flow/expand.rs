//! Expands words as the shell does.

use std::collections::BTreeSet;

use super::Tracer;
use super::files::DESCRIPTOR;
use super::phrases::mark_if_phrase;
use super::scope::keys_of;
use crate::template::expansion::{Expansion, edited, merged};
use crate::template::shell::{Node, Operation, Parameter, Part, Word};
use crate::template::url::HOLE;
use crate::template::variables::is_name_character;

impl Tracer<'_> {
    pub fn expand_words<'w>(
        &mut self,
        words: impl IntoIterator<Item = &'w Word>,
    ) -> Vec<Expansion> {
        let mut expanded = Vec::new();
        for word in words {
            for field in self.expand(word, true) {
                self.encode_written_url(word, &field);
                if word.quoted || self.frame.shell.is_none() {
                    expanded.push(field);
                } else {
                    expanded.push(self.glob(field));
                }
            }
        }
        expanded
    }

    /// Encodes the values in a word that looks like a URL. An example is only one of the texts that
    /// the word may have, and so decides nothing.
    pub fn encode_written_url(&mut self, word: &Word, expanded: &Expansion) {
        if self.frame.example.is_none() {
            self.checker.encode_written_url(word, expanded);
        }
    }

    /// Expands a word that is not split.
    pub fn expand_text(&mut self, word: &Word) -> Expansion {
        Expansion::join(&self.expand(word, false))
    }

    /// Expands a word. If `splits`, the shell splits what an unquoted `$…` gives.
    fn expand(&mut self, word: &Word, splits: bool) -> Vec<Expansion> {
        if word.parts.is_empty() {
            return vec![Expansion::default()];
        }
        let mut fields = Vec::<Expansion>::new();
        for part in &word.parts {
            let more = self.expand_part(part, splits);
            if !self.spend(more.iter().map(Expansion::size).sum()) {
                break;
            }
            let mut more = more.into_iter();
            if let Some(last) = fields.last_mut() {
                last.append(&more.next().unwrap_or_default());
            }
            fields.extend(more);
        }
        fields.iter_mut().for_each(mark_if_phrase);
        fields
    }

    fn expand_part(&mut self, part: &Part, splits: bool) -> Vec<Expansion> {
        let word = match part {
            Part::Text(text) => Expansion::of_text(text),
            Part::Placeholder(index) => self.checker.placeholder(*index, self.frame.is_inner),
            Part::Parameter(parameter) => {
                return self.parameter(parameter, splits && !parameter.quoted);
            }
            Part::Substitution { body, quoted } => {
                let output = self.capture(body, self.stdin()).substituted();
                return self.split(vec![output], splits && !quoted);
            }
            Part::ProcessSubstitution { body, is_written } => {
                let name = Expansion::of_text(DESCRIPTOR);
                if *is_written {
                    self.capture(body, self.read_file(&name));
                } else {
                    let output = self.capture(body, self.stdin());
                    self.write_file(&name, &output);
                }
                name
            }
            Part::Arithmetic(expression) => {
                self.arithmetic(expression);
                Expansion::unknown()
            }
        };
        vec![word]
    }

    fn capture(&mut self, body: &Node, stdin: Expansion) -> Expansion {
        self.nested(|tracer| {
            tracer.frame.is_captured = true;
            tracer.subshell(body, stdin)
        })
    }

    /// Splits what an unquoted `$…` gives, and refuses a copy that the shell would split.
    fn split(&mut self, words: Vec<Expansion>, splits: bool) -> Vec<Expansion> {
        if !splits {
            return words;
        }
        let mut fields = Vec::new();
        for mut field in words.iter().flat_map(Expansion::fields) {
            self.checker.refuse_splitting(&field);
            field.set_in_phrase(false);
            // Any part of such text may become a word of its own.
            let parts = Expansion::holding(field.values().filter(|it| it.is_partial()));
            fields.push(field);
            if parts.has_values() {
                fields.push(parts);
            }
        }
        fields
    }

    fn parameter(&mut self, parameter: &Parameter, splits: bool) -> Vec<Expansion> {
        let name = &parameter.name;
        if let Some(subscript) = &parameter.subscript {
            if self.scope.has_attribute(name, 'A') {
                self.expand_text(subscript);
            } else {
                self.arithmetic(subscript);
            }
        }
        let mut held = self.select(parameter);
        // What the shell edits must not have been escaped for another use.
        if let Operation::TrimEnd(_) | Operation::Edit(_) | Operation::Slice(_) =
            parameter.operation
        {
            self.checker.begin_use(&Expansion::join(&held));
        }
        let is_example = self.frame.example.is_some();
        match &parameter.operation {
            Operation::Value => {}
            Operation::Length => held = vec![Expansion::unknown()],
            Operation::Keys => held = self.scope.get(&keys_of(name)),
            // A pass with examples takes the written word where it could be used.
            Operation::Default { word, .. } if is_example => {
                let is_known =
                    |it: &Expansion| it.has_values() || it.text().contains(|c| c != HOLE);
                if !held.iter().any(is_known) {
                    return self.operand(word, splits);
                }
            }
            Operation::Alternative(word) if is_example => {
                let is_empty = held.iter().all(|it| it.atoms.is_empty());
                if !is_empty {
                    return self.operand(word, splits);
                }
            }
            Operation::Default { word, assigns } => {
                self.needs_passes(1);
                self.checker.note_tested(&held);
                let default = self.scalar(word);
                if *assigns {
                    self.assign_words(name, vec![default.clone()]);
                }
                let is_literal = held.iter().all(|it| it.literal().is_some());
                if default.has_values() || is_literal {
                    held = vec![merged([merged(held), default])];
                }
            }
            Operation::Alternative(word) => {
                self.needs_passes(1);
                self.checker.note_tested(&held);
                let words = self.operand(word, splits);
                if words.iter().any(Expansion::has_values) {
                    return words;
                }
                return vec![Expansion::unknown()];
            }
            Operation::TrimEnd(pattern) => {
                self.expand_text(pattern);
                held = vec![self.checker.start_of(&held)];
            }
            Operation::Require(message) => {
                self.checker.note_tested(&held);
                self.expand_text(message);
            }
            Operation::Edit(pattern) => {
                // What replaces a match ends up in the result.
                held.push(self.expand_text(pattern));
                held = vec![edited(&held)];
            }
            Operation::Slice(bounds) => {
                self.arithmetic(bounds);
                held = vec![edited(&held)];
            }
            Operation::Evaluate => {
                self.refuse_evaluated(&held, &format!("`${{…{name}…}}`"));
                held = vec![Expansion::unknown()];
            }
        }
        self.split(held, splits)
    }

    /// Expands the `word` in `${name:+word}` or `${name:-word}`.
    fn operand(&mut self, word: &Word, splits: bool) -> Vec<Expansion> {
        let mut words = self.expand(word, splits);
        if splits {
            words = words.iter().flat_map(Expansion::fields).collect();
            words.iter_mut().for_each(|it| it.set_in_phrase(false));
        }
        words
    }

    /// Refuses all but integers in an expression, where bash would run commands hidden in text.
    pub fn arithmetic(&mut self, expression: &Word) {
        let text = self.expand_text(expression);
        self.checker.require_integers(&text);
        self.refuse_evaluated(text.as_ref(), "arithmetic");
    }

    /// Refuses text where `place` takes an expression, and in every variable that the expression
    /// names, however indirectly.
    pub fn refuse_evaluated(&mut self, words: &[Expansion], place: &str) {
        let mut pending = words.to_vec();
        let mut seen = BTreeSet::new();
        while let Some(word) = pending.pop() {
            self.checker.refuse_as_expression(word.as_ref(), place);
            let text = word.text();
            let names = text.split(|c| !is_name_character(c));
            for name in names.chain(word.variables()) {
                if !name.starts_with(|c: char| c.is_ascii_digit()) && seen.insert(name.to_owned()) {
                    pending.extend(self.lookup(name));
                    pending.extend(self.scope.texts(name).map(|it| Expansion::of_text(it)));
                }
            }
        }
    }
}
