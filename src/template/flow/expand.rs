//! Expands words, and assigns variables.

use std::collections::BTreeSet;

use super::Tracer;
use super::files::DESCRIPTOR;
use super::phrases::mark_if_phrase;
use crate::template::expansion::{Atom, Expansion, Level, edited, merged};
use crate::template::shell::{Assigned, Assignment, Node, Operation, Parameter, Part, Word};
use crate::template::syntax::is_listed;
use crate::template::variables::is_name_character;

/// Variables whose text the shell or a common program runs, evaluates, or finds code by.
const SPECIAL_VARIABLES: &str = "BASHOPTS BASHPID EDITOR GIT_ASKPASS GIT_EDITOR GIT_EXTERNAL_DIFF \
    GIT_PAGER GIT_SSH GIT_SSH_COMMAND HISTCMD IFS LESSOPEN LINENO MAKEFLAGS NODE_OPTIONS OPTIND \
    PAGER PATH PERL5OPT PROMPT_COMMAND PS0 PS1 PS2 PS4 RANDOM RUBYOPT SECONDS SHELL SHELLOPTS \
    SRANDOM SSH_ASKPASS TAR_OPTIONS VISUAL";
const SPECIAL_PREFIXES: [&str; 4] = ["BASH_", "DYLD_", "GIT_CONFIG_", "LD_"];

impl Tracer<'_> {
    pub fn expand_words<'w>(
        &mut self,
        words: impl IntoIterator<Item = &'w Word>,
    ) -> Vec<Expansion> {
        let mut expanded = Vec::new();
        for word in words {
            for field in self.expand(word, true) {
                self.checker.encode_written_url(word, &field);
                if word.quoted || self.frame.shell.is_none() {
                    expanded.push(field);
                } else {
                    expanded.push(self.glob(field));
                }
            }
        }
        expanded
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
        match &parameter.operation {
            Operation::Value => {}
            Operation::Length => held = vec![Expansion::unknown()],
            Operation::Keys => held = self.scope.get(&format!("{name}[]")),
            Operation::Default { word, assigns } => {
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
                self.checker.note_tested(&held);
                let mut words = self.expand(word, splits);
                if !words.iter().any(Expansion::has_values) {
                    words = vec![Expansion::unknown()];
                } else if splits {
                    words = words.iter().flat_map(Expansion::fields).collect();
                    words.iter_mut().for_each(|it| it.set_in_phrase(false));
                }
                return words;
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

    /// Returns what the variable `name` may hold. One that the shell sets may hold any value.
    fn lookup(&self, name: &str) -> Vec<Expansion> {
        let is_set_by_shell = is_listed("_ COPROC DIRSTACK MAPFILE REPLY", name)
            || name.starts_with("_atlas")
            || name.starts_with("BASH_");
        if is_set_by_shell && !is_listed("BASH_SOURCE BASH_VERSINFO BASH_VERSION", name) {
            return vec![self.checker.any_value.clone()];
        }
        self.scope.get(name)
    }

    /// Returns whether `set` may have replaced the arguments.
    fn has_set(&self) -> bool {
        !self.scope.lists(&self.frame.set_variable).is_empty()
    }

    pub fn arguments(&self) -> Vec<Expansion> {
        let mut words = self.frame.arguments.to_vec();
        if self.has_set() {
            words.extend(self.scope.get(&self.frame.set_variable));
        }
        if self.scope.has_attribute(&self.frame.set_variable, 's') {
            words.push(Expansion::unknown());
            // Twice, since an option may take the first.
            return vec![merged(words); 2];
        }
        words
    }

    /// Looks up a variable, an argument, or elements of an array.
    fn select(&self, parameter: &Parameter) -> Vec<Expansion> {
        let name = parameter.name.as_str();
        let subscript = parameter.subscript.as_ref();
        let position = name.parse::<usize>().ok().filter(|&number| number > 0);
        let (words, key) = if position.is_some() || name == "@" || name == "*" {
            (self.arguments(), name)
        } else {
            let key = subscript.and_then(Word::literal).unwrap_or_default();
            (self.lookup(name), key)
        };
        let is_fixed = !self.has_set() && !words.iter().any(|it| self.checker.is_list(it));
        match (key, position.and_then(|number| words.get(number - 1))) {
            ("@", _) => words,
            ("*", _) => vec![Expansion::join(&words)],
            (_, Some(word)) if is_fixed => vec![word.clone()],
            _ => vec![merged(words)],
        }
    }

    pub fn assign(&mut self, assignment: &Assignment) {
        let name = &assignment.name;
        let mut keys = Vec::new();
        let mut words = match &assignment.value {
            Assigned::Scalar(word) => vec![self.scalar(word)],
            Assigned::Array(words) => {
                self.scope.add_attribute(name, 'a');
                let words = self.expand_words(words.iter().filter(|it| !it.is_all_of(name)));
                let keyed = words.iter().filter(|it| it.prefix().starts_with('['));
                keys.extend(keyed.map(|it| it.split("]=").remove(0)));
                words
            }
        };
        if let Some(subscript) = &assignment.subscript {
            keys.push(self.expand_text(subscript));
        }
        if !keys.is_empty() {
            if !self.scope.has_attribute(name, 'A') {
                self.refuse_evaluated(&keys, "an array's subscript");
            }
            self.scope
                .assign(&format!("{name}[]"), vec![edited(&keys)], false);
            words = vec![edited(&words)];
        } else if assignment.appends && matches!(assignment.value, Assigned::Scalar(_)) {
            let mut longer = merged(self.scope.get(name)).followed_by(&words[0]);
            mark_if_phrase(&mut longer);
            words = vec![longer];
        }
        self.assign_words(name, words);
    }

    /// Expands the right side of a plain assignment.
    pub fn scalar(&mut self, word: &Word) -> Expansion {
        let text = self.expand_text(word);
        self.checker.encode_written_url(word, &text);
        self.checker.note_path_after_variable(&text);
        text
    }

    /// Checks expanded words, and assigns them to `name`.
    pub fn assign_words(&mut self, name: &str, mut words: Vec<Expansion>) {
        for word in &mut words {
            if word.values().any(|value| value.level == Level::Written) {
                self.checker.refuse_absent_part(word);
            }
            self.checker.check_surroundings(word);
            *word = word.copied();
            // The name tells `"$API"` from other unknown text.
            if let Some(Atom::Unknown(label)) = word.atoms.first_mut()
                && label.is_empty()
            {
                name.clone_into(label);
            }
        }
        if !self.spend(words.iter().map(Expansion::size).sum()) {
            return;
        }
        if self.scope.has_attribute(name, 'i') || is_listed("HISTCMD OPTIND RANDOM SRANDOM", name) {
            self.refuse_evaluated(&words, &format!("the integer variable `{name}`"));
        }
        let has_special_prefix = SPECIAL_PREFIXES.iter().any(|it| name.starts_with(it));
        if has_special_prefix || is_listed(SPECIAL_VARIABLES, name) {
            let problem = format!("would be in `{name}`, which can run commands");
            let advice = "use another variable, or an `enum`";
            self.checker.refuse_any(&words, &problem, advice);
        }
        self.scope.assign(name, words, self.frame.is_optional);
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
