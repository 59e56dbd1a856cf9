//! Assigns variables, and looks them up.

use std::rc::Rc;

use super::Tracer;
use super::phrases::mark_if_phrase;
use super::scope::keys_of;
use crate::template::expansion::{Atom, Expansion, Level, edited, merged};
use crate::template::shell::{Assigned, Assignment, Parameter, Word};
use crate::template::syntax::is_listed;
use crate::text::digest;

/// Variables whose text the shell or a common program runs, evaluates, or finds code by.
const SPECIAL_VARIABLES: &str = "BASHOPTS BASHPID EDITOR GIT_ASKPASS GIT_EDITOR GIT_EXTERNAL_DIFF \
    GIT_PAGER GIT_SSH GIT_SSH_COMMAND HISTCMD IFS LESSOPEN LINENO MAKEFLAGS NODE_OPTIONS OPTIND \
    PAGER PATH PERL5OPT PROMPT_COMMAND PS0 PS1 PS2 PS4 RANDOM RUBYOPT SECONDS SHELL SHELLOPTS \
    SRANDOM SSH_ASKPASS TAR_OPTIONS VISUAL";
const SPECIAL_PREFIXES: [&str; 4] = ["BASH_", "DYLD_", "GIT_CONFIG_", "LD_"];

impl Tracer<'_> {
    /// Returns what the variable `name` may hold. One that the shell sets may hold any value.
    pub fn lookup(&mut self, name: &str) -> Vec<Expansion> {
        let is_set_by_shell = is_listed("_ COPROC DIRSTACK MAPFILE REPLY", name)
            || name.starts_with("_atlas")
            || name.starts_with("BASH_");
        if is_set_by_shell && !is_listed("BASH_SOURCE BASH_VERSINFO BASH_VERSION", name) {
            return vec![self.checker.any_value.clone()];
        }
        let name = &self.kept_as(name);
        self.example_of(name)
            .unwrap_or_else(|| self.scope.get(name))
    }

    /// Keeps these variables of this call apart from those of calls with other arguments.
    pub fn make_local(&mut self, names: &[&str]) {
        let call = digest(format!(
            "{} {:?}",
            self.frame.set_variable, self.frame.arguments
        ));
        for &name in names {
            Rc::make_mut(&mut self.frame.locals).insert(name.to_owned(), format!("{name} {call}"));
        }
    }

    /// Returns the name under which the scope has the variable `name`.
    fn kept_as(&self, name: &str) -> String {
        let local = self
            .frame
            .locals
            .get(name)
            .filter(|it| !self.scope.lists(it).is_empty());
        local.map_or(name, String::as_str).to_owned()
    }

    /// Returns whether `set` may have replaced the arguments.
    pub fn has_set(&self) -> bool {
        !self.scope.lists(&self.frame.set_variable).is_empty()
    }

    pub fn arguments(&mut self) -> Vec<Expansion> {
        if let Some(example) = self.example_of(&self.frame.set_variable.clone()) {
            return example;
        }
        let mut words = self.frame.arguments.to_vec();
        if self.has_set() {
            words.extend(self.scope.get(&self.frame.set_variable));
        }
        if self.scope.has_attribute(&self.frame.set_variable, 's') {
            // Their roles are not known, so none may be escaped for the role that it seems to have.
            self.checker.begin_use(&Expansion::join(&words));
            words.push(Expansion::unknown());
            // Twice, since an option may take the first.
            return vec![merged(words); 2];
        }
        words
    }

    /// Looks up a variable, an argument, or elements of an array.
    pub fn select(&mut self, parameter: &Parameter) -> Vec<Expansion> {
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

    /// Expands the right side of an assignment.
    pub fn assigned_words(&mut self, assignment: &Assignment) -> Vec<Expansion> {
        let name = &assignment.name;
        let mut keys = Vec::new();
        let mut words = match &assignment.value {
            Assigned::Scalar(word) => vec![self.scalar(word)],
            Assigned::Array(words) => {
                self.scope.add_attribute(name, 'a');
                let omits_own = self.omits_own_words(&self.kept_as(name));
                let mut words =
                    self.expand_words(words.iter().filter(|it| !(omits_own && it.is_all_of(name))));
                if assignment.appends && !omits_own {
                    words.splice(
                        ..0,
                        self.example_of(&self.kept_as(name)).unwrap_or_default(),
                    );
                }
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
                .assign(&keys_of(name), vec![edited(&keys)], false);
            words = vec![edited(&words)];
        } else if assignment.appends && matches!(assignment.value, Assigned::Scalar(_)) {
            let mut longer = merged(self.lookup(name)).followed_by(&words[0]);
            mark_if_phrase(&mut longer);
            words = vec![longer];
        }
        words
    }

    /// Expands the right side of a plain assignment.
    pub fn scalar(&mut self, word: &Word) -> Expansion {
        let text = self.expand_text(word);
        self.encode_written_url(word, &text);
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
        let is_example = self.frame.example.is_some();
        let is_array = self.scope.has_attribute(name, 'a');
        // A trap may read a local variable, and knows only its own name.
        let locals = self.frame.locals.clone();
        for name in locals
            .get(name)
            .map(String::as_str)
            .into_iter()
            .chain([name])
        {
            if is_array {
                self.scope.add_attribute(name, 'a');
            }
            // Outside a pass with examples, an array gets only the words that are added to it.
            if self.takes_examples(is_array) && (is_example || !is_array) {
                self.scope.add_example(name, &words);
            }
            if !is_example {
                self.scope
                    .assign(name, words.clone(), self.frame.is_optional);
            }
        }
    }
}
