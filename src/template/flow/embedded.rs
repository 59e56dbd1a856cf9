//! Checks the values that stand inside the text of another language: code, SQL or JSON.

use super::checker::Checker;
use super::literals::{holds_word, looks_like_json, open_quote};
use crate::template::escape::Escape;
use crate::template::expansion::{Atom, Expansion, Occurrence, Value};
use crate::template::filter::Filter;
use crate::template::input::Kind;
use crate::template::programs::{Grammar, Language, languages};
use crate::template::shell::{self, Quoting, Script};
use crate::template::syntax::Piece;
use crate::template::url::HOLE;
use crate::template::variables::push_new;

impl Checker<'_> {
    /// Checks what the text around each value says of it, with no need to know the program.
    pub fn check_surroundings(&mut self, text: &Expansion) {
        if text.has_values() && looks_like_json(&text.text()) {
            self.require_literals(text, &languages::JSON);
        }
        if text.values().all(|it| self.filter(it).is_none()) {
            return;
        }
        for occurrence in text.occurrences().filter(|it| !it.value.is_partial()) {
            match self.filter(occurrence.value) {
                Some(Filter::Url | Filter::UrlPath) => self.guard_segment(&occurrence),
                Some(filter) if !occurrence.value.unquoted => {
                    self.refuse_more_quotes(&occurrence, filter, None);
                    if filter == Filter::Sql {
                        self.escape_after_minus(&occurrence);
                    }
                }
                _ => {}
            }
        }
    }

    /// Checks a program in `language`, and returns it scanned if it is a script that can be
    /// followed.
    pub fn check_code(&mut self, code: &Expansion, language: &Language) -> Option<Script> {
        self.check_text(code);
        // If a value is all of it, running that is what the tool is for.
        if let Some(value) = code.only_value().filter(|_| code.is_whole_value()) {
            let placeholder = &self.placeholders[value.placeholder].placeholder;
            if placeholder.input.kind == Kind::Text {
                push_new(&mut self.findings.program_inputs, &placeholder.name);
            }
            return None;
        }
        self.require_literals(code, language);
        let is_known = code.atoms.iter().any(|it| matches!(it, Atom::Text(_)));
        if language.grammar != Grammar::Shell || !is_known {
            return None;
        }
        let pieces = code.atoms.iter().map(|atom| match *atom {
            Atom::Text(ref text) => Piece::Text(text.clone()),
            Atom::Value(it) if self.filter(it) != Some(Filter::Raw) => {
                Piece::Placeholder(it.placeholder)
            }
            _ => Piece::Text(HOLE.into()),
        });
        match shell::scan(&pieces.collect::<Vec<_>>()) {
            Ok(script) => {
                self.check_inner_quoting(code, &script, language);
                Some(script)
            }
            // A script that cannot be scanned is let through only if no value can reach it.
            Err(error) => {
                let problem = format!("cannot be placed safely in the inner script: {}", error.why);
                if code.text().contains('$') {
                    self.refuse_any(self.any_value.clone(), &problem, error.advice);
                }
                self.refuse_any(code, &problem, error.advice);
                None
            }
        }
    }

    /// Refuses a literal that the inner `script` puts in quotes, and a plain value in its arithmetic.
    fn check_inner_quoting(&mut self, code: &Expansion, script: &Script, shell: &Language) {
        for value in Vec::from_iter(code.values().filter(|&it| self.is_free(it))) {
            for &(_, quoting) in script.quoting.iter().filter(|it| it.0 == value.placeholder) {
                match (self.bound(value).is_plain(), quoting) {
                    (true, Quoting::Single | Quoting::Double | Quoting::HereDocument)
                    | (_, Quoting::Bare) => {}
                    (true, _) => self.refuse_as_code(value, shell),
                    (false, _) => {
                        let problem = "must stand unquoted in the inner script";
                        let advice = "give it a word of its own there, with no quotes around it";
                        self.refuse(value, problem, advice);
                    }
                }
            }
        }
    }

    /// Refuses a string that is all of a query for sqlite3.
    pub fn refuse_whole_query(&mut self, query: &Expansion) {
        if !query.is_whole_value() {
            return;
        }
        let problem = "is a whole query, in which sqlite3 can run programs and write any file";
        let advice = "add `-safe`, or allow that with the `raw` filter";
        self.refuse_any(query, problem, advice)
    }

    /// Refuses each value in `code` that is not a literal of `language`, or safely inside one.
    fn require_literals(&mut self, code: &Expansion, language: &Language) {
        let grammar = language.grammar;
        for occurrence in code.occurrences() {
            let (value, before) = (occurrence.value, &occurrence.before);
            if grammar == Grammar::Sql {
                self.refuse_array_as_list(&occurrence);
                self.escape_after_minus(&occurrence);
            }
            let bound = self.bound(value);
            let is_inert = match grammar {
                Grammar::Shell => bound.is_plain(),
                _ => bound.is_word(),
            };
            let is_safe_word = is_inert && !value.is_processed && holds_word(before, grammar);
            // A program such as jq writes whole JSON values, which at worst are other data.
            let is_json_value = grammar == Grammar::Json
                && value.is_processed
                && open_quote(before, None).is_none();
            // The inner script's scanner cannot see the text around a merged value. A literal that
            // brings its own quotes is left to the passes with examples.
            let is_hidden = grammar == Grammar::Shell && value.is_merged;
            if !self.is_free(value) || (is_safe_word && !is_hidden) || is_json_value {
                continue;
            }
            match bound.literal() {
                Some(filter) if value.is_intact() && language.takes(filter) => {
                    self.refuse_more_quotes(&occurrence, filter, Some(grammar));
                }
                _ => self.refuse_as_code(value, language),
            }
        }
    }

    /// Refuses a value that would be read as `language`.
    pub fn refuse_as_code(&mut self, value: Value, language: &Language) {
        let name = &self.bound(value).placeholder.name;
        let mut advice = if value.is_partial() {
            language.advice.replace('@', "\"$text\"")
        } else {
            language.advice.replace('@', &format!("{{{{{name}}}}}"))
        };
        if let Some(filter) = language.filter.filter(|_| value.is_intact()) {
            let literal = format!("{{{{{name}|{}}}}}", filter.name());
            advice = format!("write {literal} with no quotes of its own around it, or {advice}");
        }
        let problem = format!("would become part of {}", language.name);
        self.refuse(value, &problem, &advice)
    }

    /// Refuses a literal that stands inside quotes or a comment. `grammar` is that of the code
    /// around it, if it is known to be in code.
    fn refuse_more_quotes(
        &mut self,
        occurrence: &Occurrence,
        filter: Filter,
        grammar: Option<Grammar>,
    ) {
        let Occurrence { before, after, .. } = occurrence;
        let is_between = |quote: char| before.ends_with(quote) && after.starts_with(quote);
        let is_enclosed = match filter {
            // In shell code, the scanner knows better than a count of quotes.
            Filter::Sh => is_between('\'') || is_between('"'),
            Filter::Sql if grammar.is_none() => {
                before.matches('\'').count() % 2 == 1 && after.contains('\'')
            }
            Filter::Json | Filter::Sql => {
                open_quote(before, grammar).is_some_and(|it| it == '\n' || after.contains(it))
            }
            Filter::Url | Filter::UrlPath | Filter::Raw => false,
        };
        if !is_enclosed {
            return;
        }
        let advice = match filter {
            Filter::Sql => "remove the quotes around it; join text with ||, as in '%' || … || '%'",
            _ => "remove the quotes around it",
        };
        let problem = "brings its own quotes, so it cannot stand in quotes or in a comment";
        self.refuse(occurrence.value, problem, advice)
    }

    /// Refuses an array in SQL's `in (…)`. It is one JSON value, and would silently match nothing.
    fn refuse_array_as_list(&mut self, occurrence: &Occurrence) {
        if self.input(occurrence.value).array
            && let Some(start) = occurrence.before.trim_end().strip_suffix('(')
            && start.to_lowercase().split_whitespace().next_back() == Some("in")
        {
            let name = &self.bound(occurrence.value).placeholder.name;
            let advice =
                format!("in SQLite, write in (select value from json_each({{{{{name}|sql}}}}))");
            let problem = "gives one JSON array, not a list of values";
            self.refuse(occurrence.value, problem, &advice);
        }
    }

    /// Keeps a negative number from beginning a comment in SQL.
    fn escape_after_minus(&mut self, occurrence: &Occurrence) {
        let before = occurrence.before.trim_end_matches(HOLE);
        if before.ends_with('-') && open_quote(before, Some(Grammar::Sql)).is_none() {
            self.escape(occurrence.value, Escape::AfterMinus);
        }
    }
}
