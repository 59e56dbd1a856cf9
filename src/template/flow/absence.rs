//! Refuses an optional input where its absence would change the meaning of a command.

use super::checker::Checker;
use crate::template::expansion::{Atom, Expansion, Level};
use crate::template::input::Input;
use crate::template::syntax::is_listed;
use crate::template::url::HOLE;

const GIVE_A_DEFAULT: &str = "give it a `default`, or a `flag` and a word of its own";

impl Checker<'_> {
    /// Records that the script tests whether the values in `words` are empty.
    pub fn note_tested(&mut self, words: &[Expansion]) {
        let values = words.iter().flat_map(Expansion::values);
        self.tested.extend(values.map(|value| value.placeholder));
    }

    /// Checks the words of `[`, `[[` or `case`.
    pub fn check_test(&mut self, words: &[Expansion]) {
        let literals = Vec::from_iter(words.iter().filter_map(Expansion::literal));
        let would_be_encoded = |c: char| " /@:&,'".contains(c) || !c.is_ascii();
        for (position, word) in words.iter().enumerate() {
            // As in `-n "$a"`, `"$a" = ""` or `"x$a" = x`. `-d "build/$a"` says nothing of `a`.
            let when_empty = word.text().replace(HOLE, "");
            let previous = words[..position].last().map_or("", Expansion::prefix);
            let is_alone =
                literals.iter().all(|it| is_listed("! ]", it)) && words.len() == literals.len() + 1;
            let is_unary = is_alone || (previous.len() == 2 && previous.starts_with('-'));
            if (is_unary && when_empty.is_empty()) || literals.contains(&when_empty.as_str()) {
                self.note_tested(word.as_ref());
            }
            // An encoded copy would not match such text.
            if literals.iter().any(|it| it.contains(would_be_encoded)) {
                self.begin_use(word);
            }
        }
    }

    /// Checks the file of a redirection.
    pub fn check_redirection(&mut self, name: &Expansion, is_quoted: bool) {
        self.begin_use(name);
        if let [Atom::Value(value)] = name.atoms[..]
            && value.level == Level::Written
            && self.input(value).may_be_absent()
            && !is_quoted
        {
            let problem = "may be absent, which would leave the redirection without a file";
            return self.refuse(value, problem, "give it a `default`");
        }
        self.refuse_absent_part(name)
    }

    /// Refuses an input whose absence would change `word`, unless the script has tested it.
    pub fn refuse_absent_part(&mut self, word: &Expansion) {
        for value in word.values().filter(|it| !it.is_partial()) {
            let placeholder = &self.bound(value).placeholder;
            let is_tested = value.level == Level::Copy && self.tested.contains(&value.placeholder);
            if word.atoms.len() > 1 && placeholder.may_give_nothing() && !is_tested {
                let problem = "may be absent, which would change the word that it is part of";
                let advice = format!(
                    "{GIVE_A_DEFAULT}; or assign it to a variable, and test that with `[ -n … ]`; \
                     in SQL or JSON, the `sql` or `json` filter writes a null"
                );
                return self.refuse(value, problem, &advice);
            }
        }
    }

    /// Refuses an input whose absence would give its place, as the program or as an option's
    /// value, to the next word.
    pub fn refuse_absent_words(&mut self, words: &[Expansion]) {
        let may_take_value = |text: String| {
            text.starts_with('-') && !text.trim_matches('-').is_empty() && !text.contains('=')
        };
        for (position, word) in words.iter().enumerate() {
            if let Some(value) = word.only_value().filter(|it| it.level == Level::Written)
                && self.spread_input(word).is_some_and(Input::may_be_absent)
                && word.flag.is_none()
                && (position == 0
                    || (may_take_value(words[position - 1].text()) && position + 1 < words.len()))
            {
                let problem = "may be absent, and the next word would then take its place";
                return self.refuse(value, problem, GIVE_A_DEFAULT);
            }
        }
    }
}
