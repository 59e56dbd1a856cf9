//! Checks the arguments of a program by their roles, and keeps values from becoming options.

use super::checker::Checker;
use crate::template::escape::Escape;
use crate::template::expansion::{Atom, Expansion, Level, Occurrence};
use crate::template::filter::Filter;
use crate::template::guard::{Guard, is_option};
use crate::template::programs::{Argument, Program, Role, languages};
use crate::template::url::HOLE;
use crate::template::variables::is_name;

/// How the names of settings begin, in git, ssh and wget, whose values are never run.
const INERT_SETTINGS: &str = "author. color. committer. connecttimeout http.extraheader \
    identityfile init.defaultbranch port serveralive user";

impl Checker<'_> {
    /// Checks one argument of `program`, by its role.
    pub fn check_argument(&mut self, argument: &Argument, program: &Program) {
        let Argument { word, role, .. } = argument;
        // An option takes the first item of an array, and the others stand alone.
        let is_array = word.is_whole_value() && self.spread_input(word).is_some_and(|it| it.array);
        let is_operand = argument.option.is_empty();
        if argument.may_be_option || (is_array && !is_operand && word.flag.is_none()) {
            self.guard_option(word);
        }
        if *role == Role::Code {
            return;
        }
        self.check_word(word);
        self.guard_inner_words(word);
        for Occurrence { value, before, .. } in word.occurrences() {
            if !before.is_empty() {
                self.inside_words.insert(value.placeholder);
            }
            let is_bare = matches!(self.filter(value), None | Some(Filter::Sh))
                && (self.bound(value).literal().is_none() || value.unquoted);
            let is_path = self.input(value).is_path && is_bare && !value.is_partial();
            match role {
                Role::Other if is_path && before.is_empty() => {
                    self.escape(value, Escape::LocalPath)
                }
                // tar reads `--file=host:name` as an archive on another machine.
                Role::Other if is_path && program.names == "tar" && before == "--file=" => {
                    self.guard(value, Guard::Unescaped(Escape::LocalPath));
                }
                Role::Setting if self.is_free(value) && !is_inert_setting(word) => {
                    return self.refuse_as_code(value, &languages::SETTING);
                }
                Role::AwkAssignment if before.split_once('=').is_some_and(|it| is_name(it.0)) => {
                    self.escape(value, Escape::Backslashes);
                }
                Role::AwkAssignment if is_operand && before.chars().all(|c| c == HOLE) => {
                    self.escape(value, Escape::LocalPath);
                }
                Role::MakeArgument if value.is_processed && value.level == Level::Edited => {
                    return self.refuse_as_code(value, &languages::OTHER);
                }
                Role::MakeArgument => self.guard_text(value, Guard::SafeForMake),
                _ => {}
            }
        }
        self.check_request_part(&word.unprocessed(), *role);
    }

    /// Checks a word that a program gets, which may look like a URL.
    pub fn check_word(&mut self, word: &Expansion) {
        self.check_text(word);
        self.check_if_url(word)
    }

    /// Checks text that a program gets, whatever it does with it.
    pub fn check_text(&mut self, text: &Expansion) {
        self.begin_use(text);
        self.check_surroundings(text)
    }

    /// Keeps values from making options of `operands`, unless a `--` came before them.
    pub fn guard_operands(&mut self, operands: &[Argument]) {
        for operand in operands.iter().filter(|it| it.may_be_option) {
            self.guard_option(&operand.word);
        }
    }

    /// Keeps the values that could begin `word` from making it an option. No guard can tell what
    /// an edit leaves of a value, so edited text is refused.
    pub fn guard_option(&mut self, word: &Expansion) {
        for occurrence in word.occurrences() {
            let (value, before) = (occurrence.value, &occurrence.before);
            // bash makes a word of each choice in `{a,b}`.
            let is_choice = before.starts_with('{')
                && before.trim_end_matches(HOLE).ends_with(['{', ','])
                && !before.contains('"');
            if !is_choice && !occurrence.may_begin_word() {
                continue;
            }
            let is_exempt = self.bound(value).is_word() || self.input(value).allow_dash;
            if value.level == Level::Output {
                self.guard(value, Guard::NoInnerOption);
                continue;
            }
            if value.is_partial() && !is_exempt {
                let advice = "write `--` before the word, or begin it with `./` or `--option=`; \
                    keep any `$…` in double quotes; before a git revision, write `--end-of-options`";
                self.refuse(value, "could begin an option", advice);
            }
            let earlier = occurrence.earlier.iter().filter_map(Atom::value);
            let earlier = earlier.filter(|it| !is_choice && !it.is_partial() && !it.is_merged);
            let after: Vec<_> = earlier.map(|it| it.placeholder).collect();
            if is_option(&occurrence.after) && !value.is_partial() {
                let after = after.clone();
                self.guard(value, Guard::NotEmpty { after });
            }
            self.guard(value, Guard::NoOption { after });
        }
    }

    /// Guards each value that is quoted for some unknown shell, and may begin one of its words.
    pub fn guard_inner_words(&mut self, text: &Expansion) {
        for Occurrence { value, before, .. } in text.occurrences() {
            let command = before.rsplit([';', '|', '&', '\n']).next();
            if self.filter(value) == Some(Filter::Sh)
                && !value.unquoted
                && before.ends_with(char::is_whitespace)
                && !command.is_some_and(|command| command.contains(" -- "))
            {
                self.guard(value, Guard::NoOption { after: Vec::new() });
            }
        }
    }
}

fn is_inert_setting(word: &Expansion) -> bool {
    let name = word.prefix().to_lowercase();
    let mut inert = INERT_SETTINGS.split_whitespace();
    name.contains('=') && inert.any(|it| name.starts_with(it))
}
