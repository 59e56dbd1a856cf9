//! Expands words and assigns variables, as the shell would.

use super::scope::{ARGUMENTS, Words, extend, glue, product, prune};
use super::tracer::Tracer;
use crate::template::error::Compiled;
use crate::template::expansion::{Atom, Expansion, Route, Sighting, Value};
use crate::template::filter::Filter;
use crate::template::input::Kind;
use crate::template::shell::{Assigned, Assignment, Operation, Parameter, Part, Word};

/// Whether the shell splits what an unquoted `$…` gives.
#[derive(Clone, Copy, PartialEq)]
enum Splitting {
    On,
    Off,
}

impl Tracer<'_> {
    /// Expands a list of words, into each list that it may become.
    pub fn expand_words(&mut self, words: &[Word]) -> Compiled<Vec<Words>> {
        let mut lists = vec![Words::new()];
        for word in words {
            let expanded = self.expand(word, Splitting::On)?;
            for field in expanded.iter().flatten() {
                self.note_written_url(word, field);
            }
            lists = product(&lists, &expanded, extend);
        }
        Ok(lists)
    }

    /// Expands a word that is not split, into each text that it may become.
    pub fn expand_text(&mut self, word: &Word) -> Compiled<Vec<Expansion>> {
        let lists = self.expand(word, Splitting::Off)?;
        Ok(lists.iter().map(|words| Expansion::join(words)).collect())
    }

    fn expand(&mut self, word: &Word, splitting: Splitting) -> Compiled<Vec<Words>> {
        if word.parts.is_empty() {
            return Ok(one(Expansion::default()));
        }
        let mut lists = vec![Words::new()];
        for part in &word.parts {
            lists = product(&lists, &self.expand_part(part, splitting)?, glue);
            if self.is_too_large(&lists.concat()) {
                return Ok(one(Expansion::unknown()));
            }
        }
        Ok(lists)
    }

    fn expand_part(&mut self, part: &Part, splitting: Splitting) -> Compiled<Vec<Words>> {
        match part {
            Part::Text(text) => Ok(one(Expansion::of_text(text))),
            Part::Placeholder(index) => Ok(one(self.placeholder(*index))),
            Part::Parameter(parameter) if parameter.quoted => {
                self.parameter(parameter, Splitting::Off)
            }
            Part::Parameter(parameter) => self.parameter(parameter, splitting),
            Part::Substitution { body, quoted } => {
                let output = self.branch(|tracer| tracer.run(body))?;
                let lists = output.iter().map(|text| vec![substituted(text)]).collect();
                self.split(lists, if *quoted { Splitting::Off } else { splitting })
            }
            Part::OutputFile(body) => {
                let output = self.branch(|tracer| tracer.run(body))?;
                let name = Expansion::of_text(&format!("/dev/fd/{}", self.files.len()));
                self.write_file(&name, &output);
                Ok(one(name))
            }
            Part::Arithmetic(expression) => {
                self.arithmetic(expression)?;
                Ok(one(Expansion::unknown()))
            }
        }
    }

    fn placeholder(&self, index: usize) -> Expansion {
        let is_inner = self.frame.is_inner;
        let mut word = Expansion::from(Atom::Value(Value {
            placeholder: index,
            route: if is_inner {
                Route::Variable
            } else {
                Route::Direct
            },
            unquoted: is_inner,
            use_id: 0,
        }));
        word.flag = self.placeholders[index].flag().map(str::to_owned);
        word
    }

    /// Splits what an unquoted `$…` gives, and refuses a value that the shell would split too.
    fn split(&self, lists: Vec<Words>, splitting: Splitting) -> Compiled<Vec<Words>> {
        if splitting == Splitting::Off {
            return Ok(lists);
        }
        for value in lists.iter().flatten().flat_map(Expansion::values) {
            if self.bound(value).is_free() && !self.bound(value).is_word() {
                return Err(self.refuse(
                    value,
                    "is expanded with no quotes, so the shell would split it into words",
                    "put the `$…` in double quotes; for many words, use an input of type `array`",
                ));
            }
        }
        Ok(split_text(&lists))
    }

    fn parameter(&mut self, parameter: &Parameter, splitting: Splitting) -> Compiled<Vec<Words>> {
        if let Some(subscript) = &parameter.subscript {
            self.subscript(&parameter.name, subscript)?;
        }
        let held = self.select(parameter);
        let words = held.concat();
        match &parameter.operation {
            Operation::Value => self.split(held, splitting),
            Operation::Count => Ok(one(Expansion::unknown())),
            Operation::Default(word) => {
                self.note_tested(&words);
                let default = self.operand(word, splitting)?;
                Ok(prune([self.split(held, splitting)?, default].concat()))
            }
            Operation::Alternative(word) => {
                self.note_tested(&words);
                let mut lists = self.operand(word, splitting)?;
                lists.push(match splitting {
                    Splitting::On => Words::new(),
                    Splitting::Off => vec![Expansion::default()],
                });
                Ok(lists)
            }
            Operation::Require(message) => {
                self.note_tested(&words);
                self.expand_text(message)?;
                self.split(held, splitting)
            }
            Operation::Edit(pattern) => {
                let mut lists = edited(&held);
                // What replaces a match ends up in the result.
                for mut replacement in self.expand_text(pattern)? {
                    if replacement.has_values() {
                        replacement.push(Atom::Unknown(String::new()));
                        lists.push(vec![replacement.carried(Route::Output)]);
                    }
                }
                self.split(lists, splitting)
            }
            Operation::Slice(bounds) => {
                self.arithmetic(bounds)?;
                self.split(edited(&held), splitting)
            }
            Operation::Evaluate => {
                self.refuse_evaluated(&words, &format!("${{…{}…}}", parameter.name))?;
                // The variable may name another, whose value then comes out.
                let names = words.iter().filter_map(Expansion::literal);
                let mut lists: Vec<_> = names.flat_map(|name| self.scope.get(name)).collect();
                lists.push(vec![Expansion::unknown()]);
                self.split(lists, splitting)
            }
        }
    }

    /// Expands the word in `${name:-word}`.
    fn operand(&mut self, word: &Word, splitting: Splitting) -> Compiled<Vec<Words>> {
        let lists = self.expand(word, splitting)?;
        Ok(match splitting {
            Splitting::On => split_text(&lists),
            Splitting::Off => lists,
        })
    }

    /// Looks up a variable, an argument, or elements of an array.
    fn select(&self, parameter: &Parameter) -> Vec<Words> {
        let name = parameter.name.as_str();
        let subscript = parameter.subscript.as_ref();
        let written = subscript
            .map_or(Some("0"), Word::literal)
            .unwrap_or_default();
        let (name, key) = match name.parse::<usize>() {
            Ok(number @ 1..) => (ARGUMENTS, (number - 1).to_string()),
            _ if name == "@" || name == "*" => (ARGUMENTS, name.to_owned()),
            _ => (name, written.to_owned()),
        };
        let mut selected = Vec::new();
        for words in self.scope.get(name) {
            match key.parse::<usize>() {
                _ if key == "@" => selected.push(words),
                _ if key == "*" => selected.push(vec![Expansion::join(&words)]),
                Ok(position) if !words.iter().take(position + 1).any(|it| self.is_list(it)) => {
                    let word = words.get(position).cloned();
                    selected.push(vec![word.unwrap_or_else(Expansion::unknown)]);
                }
                _ if words.is_empty() => selected.push(vec![Expansion::unknown()]),
                _ => selected.extend(words.into_iter().map(|word| vec![word])),
            }
        }
        prune(selected)
    }

    /// Whether `word` may be no word or several, which moves the words after it.
    pub fn is_list(&self, word: &Expansion) -> bool {
        word.only_value().is_some_and(|value| {
            let bound = self.bound(value);
            let input = &bound.placeholder.input;
            bound.spreads && (input.array || input.may_be_absent() || input.flag.is_some())
        })
    }

    /// Follows an assignment.
    pub fn assign(&mut self, assignment: &Assignment) -> Compiled {
        let name = &assignment.name;
        let mut lists = match &assignment.value {
            Assigned::Scalar(word) => self.scalar(word)?,
            Assigned::Array(words) => self.array(name, words)?,
        };
        for word in lists.iter_mut().flatten() {
            if word.values().any(|value| value.route == Route::Direct) {
                self.refuse_glued_absence(word)?;
            }
            self.number(word);
            self.inspect(word)?;
            *word = word.carried(Route::Variable);
            // A name tells `"$tmp"` from other unknown text.
            if word.atoms == Expansion::unknown().atoms {
                *word = Atom::Unknown(name.clone()).into();
            }
        }
        if let Some(subscript) = &assignment.subscript {
            self.subscript(name, subscript)?;
            let longer = product(&self.scope.get(name), &lists, extend);
            let earlier = product(&lists, &self.scope.get(name), extend);
            lists = [longer, earlier].concat();
        } else if assignment.appends {
            let is_array = matches!(assignment.value, Assigned::Array(_));
            lists = product(
                &self.scope.get(name),
                &lists,
                if is_array { extend } else { glue },
            );
        }
        self.store(name, lists)
    }

    fn scalar(&mut self, word: &Word) -> Compiled<Vec<Words>> {
        let texts = self.expand_text(word)?;
        for text in &texts {
            self.note_written_url(word, text);
            for sighting in text.sightings() {
                if sighting.value.route == Route::Direct
                    && matches!(text.atoms.first(), Some(Atom::Unknown(_)))
                    && sighting.before.contains(['/', '?'])
                {
                    self.after_base.insert(sighting.value.placeholder);
                }
            }
        }
        Ok(texts.into_iter().map(|text| vec![text]).collect())
    }

    fn array(&mut self, name: &str, words: &[Word]) -> Compiled<Vec<Words>> {
        let lists = self.expand_words(words)?;
        for element in lists.iter().flatten() {
            // In `([subscript]=value)`, the subscript is arithmetic.
            if element.prefix().starts_with('[')
                && !self.associative.contains(name)
                && let [subscript, _, ..] = &element.split("]=")[..]
            {
                self.refuse_evaluated(std::slice::from_ref(subscript), &format!("{name}=(…)"))?;
            }
        }
        Ok(lists)
    }

    /// Replaces what the variable `name` holds.
    pub fn store(&mut self, name: &str, mut lists: Vec<Words>) -> Compiled {
        if self.evaluated.contains(name) {
            self.refuse_evaluated(&lists.concat(), "declare")?;
        }
        if lists.is_empty() || self.is_too_large(&lists.concat()) {
            lists = one(Expansion::unknown());
        }
        self.scope.set(name, lists);
        Ok(())
    }

    fn subscript(&mut self, array: &str, subscript: &Word) -> Compiled {
        if self.associative.contains(array) {
            self.expand_text(subscript)?;
            return Ok(());
        }
        self.arithmetic(subscript)
    }

    /// Refuses all but integers in an expression, where bash would run what text spells.
    pub fn arithmetic(&mut self, expression: &Word) -> Compiled {
        let texts = self.expand_text(expression)?;
        for value in texts.iter().flat_map(Expansion::values) {
            let bound = self.bound(value);
            let input = &bound.placeholder.input;
            let is_integer = input.kind == Kind::Integer && !input.array && !input.may_be_absent();
            if bound.is_text() || (value.route == Route::Direct && !is_integer) {
                return Err(self.refuse(
                    value,
                    "is in arithmetic, where the shell would evaluate it",
                    "make it `type = \"integer\"`, and required or with a `default`",
                ));
            }
        }
        Ok(())
    }

    /// Gives the `url` filter to the placeholders of a written word that looks like a URL. They
    /// are then encoded wherever the word goes.
    fn note_written_url(&mut self, word: &Word, expanded: &Expansion) {
        if self.url_in(expanded).is_none() {
            return;
        }
        let is_spelt_out = matches!(word.parts.first(), Some(Part::Text(it)) if !it.is_empty());
        for Sighting { value, before, .. } in expanded.sightings() {
            let bound = &mut self.placeholders[value.placeholder];
            // After a variable, a choice of the author's may be a whole path, and a space is prose.
            let is_part =
                is_spelt_out || (bound.is_text() && !before.contains(char::is_whitespace));
            if value.route == Route::Direct && is_part {
                bound.placeholder.filter.get_or_insert(Filter::Url);
            }
        }
    }
}

fn one(word: Expansion) -> Vec<Words> {
    vec![vec![word]]
}

fn split_text(lists: &[Words]) -> Vec<Words> {
    let split = |words: &Words| words.iter().flat_map(Expansion::fields).collect();
    lists.iter().map(split).collect()
}

/// What `$(…)` makes of a command's output.
pub fn substituted(output: &Expansion) -> Expansion {
    let mut text = output.carried(Route::Output);
    text.flag = None;
    if let Some(Atom::Text(last)) = text.atoms.last().cloned() {
        text.atoms.pop();
        text.push(Atom::Text(last.trim_end_matches('\n').to_owned()));
    }
    text
}

/// What is known of words after the shell has cut or changed them.
fn edited(lists: &[Words]) -> Vec<Words> {
    let edit = |word: &Expansion| match word.literal() {
        Some(_) => Expansion::unknown(),
        None => word.carried(Route::Output),
    };
    lists
        .iter()
        .map(|words| words.iter().map(edit).collect())
        .collect()
}
