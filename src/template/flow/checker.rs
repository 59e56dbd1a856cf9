//! Decides what each use of a value needs: a refusal, an escape, a guard, or nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::Findings;
use crate::template::binding::BoundPlaceholder;
use crate::template::error::{Compiled, TemplateError};
use crate::template::escape::Escape;
use crate::template::expansion::{
    Atom, Expansion, Level, Occurrence, Value, edited, merged, processed,
};
use crate::template::filter::Filter;
use crate::template::guard::{Guard, is_option};
use crate::template::input::{Input, Kind};
use crate::template::programs::{Argument, Program, Role, languages};
use crate::template::syntax::{Placeholder, is_listed};
use crate::template::url::HOLE;
use crate::template::variables::{is_name, push_new};

const GIVE_A_DEFAULT: &str = "give it a `default`, or a `flag` and a word of its own";

/// How the names of settings begin, in git, ssh and wget, whose values are never run.
const INERT_SETTINGS: &str = "author. color. committer. connecttimeout http.extraheader \
    identityfile init.defaultbranch port serveralive user";

/// Checks the uses of one tool's values, and collects what they need.
#[derive(Default)]
pub struct Checker<'a> {
    pub placeholders: &'a mut [BoundPlaceholder],
    pub findings: Findings,
    /// The first refusal of each placeholder. One of the script as a whole has no index.
    pub refusals: BTreeMap<Option<usize>, TemplateError>,
    /// Text that may hold any part of any of the tool's strings.
    pub any_value: Expansion,
    /// The value of each placeholder, where it is written.
    values: Vec<Value>,
    /// The escapes that each use asks for, by placeholder and then by the number of the use.
    uses: BTreeMap<usize, BTreeMap<usize, BTreeSet<Escape>>>,
    current_use: usize,
    /// How many numbers have been given to uses.
    use_count: usize,
    /// Placeholders whose value the script tests, and so may know to be absent.
    tested: BTreeSet<usize>,
    /// Placeholders that are written in a path after a variable, as in `"$BASE/{{id}}"`.
    pub after_base: BTreeSet<usize>,
    /// Placeholders that some argument has after other text.
    inside_words: BTreeSet<usize>,
}

impl<'a> Checker<'a> {
    /// Makes a checker that adds escapes and guards to `placeholders`.
    pub fn new(placeholders: &'a mut [BoundPlaceholder]) -> Self {
        let mut first = BTreeMap::new();
        let mut values = Vec::new();
        for (index, bound) in placeholders.iter().enumerate() {
            let Placeholder { name, filter, .. } = &bound.placeholder;
            let key = (name, filter.map(Filter::name), bound.placeholder.is_prose);
            let same = *first.entry(key).or_insert(index);
            values.push(Value {
                placeholder: index,
                representative: bound.is_text().then_some(same),
                ..Value::default()
            });
        }
        Self {
            any_value: processed([Expansion::holding(values.iter().copied())]),
            placeholders,
            values,
            ..Self::default()
        }
    }

    /// Starts a new walk. Only the uses of the last one decide the escapes.
    pub fn forget_uses(&mut self) {
        self.uses.clear();
    }

    /// Gives each placeholder the escapes that all its uses agree on, and returns the
    /// findings. Where they disagree, values that need the escape are refused.
    pub fn finish(mut self) -> Compiled<Findings> {
        let mut refusals = std::mem::take(&mut self.refusals).into_values();
        if let Some(mut first) = refusals.next() {
            first.others = refusals.collect();
            return Err(Box::new(first));
        }
        for (index, uses) in std::mem::take(&mut self.uses) {
            for &escape in BTreeSet::from_iter(uses.values().flatten()) {
                let suits_any_use = match escape {
                    Escape::LocalPath => !self.inside_words.contains(&index),
                    Escape::Url => self.after_base.contains(&index),
                    _ => false,
                };
                if suits_any_use || uses.values().all(|asked| asked.contains(&escape)) {
                    self.placeholders[index].escapes.insert(escape);
                } else {
                    self.require_unescaped(self.values[index], escape);
                }
            }
        }
        Ok(self.findings)
    }

    pub fn bound(&self, value: Value) -> &BoundPlaceholder {
        &self.placeholders[value.placeholder]
    }

    pub fn input(&self, value: Value) -> &Input {
        &self.bound(value).placeholder.input
    }

    pub fn filter(&self, value: Value) -> Option<Filter> {
        self.bound(value).placeholder.filter
    }

    /// Returns the word that a placeholder gives, in the tool's own script or in an inner one.
    pub fn placeholder(&mut self, index: usize, is_inner: bool) -> Expansion {
        let mut value = self.values[index];
        if is_inner {
            value.level = Level::Copy;
            value.unquoted = true;
        } else {
            self.use_count += 1;
            value.written_use = Some(self.use_count);
        }
        let mut word = Expansion::from(Atom::Value(value));
        word.flag = self.bound(value).flag().map(str::to_owned);
        word
    }

    /// Returns what is left of `words` when their end is cut off, as by `${name%.*}`.
    pub fn start_of(&self, words: &[Expansion]) -> Expansion {
        let mut values = words.iter().flat_map(Expansion::values);
        // Part of a literal is no literal.
        if values.any(|it| self.bound(it).literal().is_some()) {
            return edited(words);
        }
        merged(words.iter().chain([&Expansion::unknown()]))
    }

    /// Returns whether the model chooses the characters of `value`. Percent-encoding no longer
    /// counts once a program has had the value, since the program may decode it.
    pub fn is_free(&self, value: Value) -> bool {
        self.bound(value).is_free() || value.is_processed
    }

    /// Returns the first value in `word` whose characters the model chooses.
    pub fn free_in(&self, word: &Expansion) -> Option<Value> {
        word.values().find(|&value| self.is_free(value))
    }

    /// Returns the input that is all of `word`, if it may give any number of words there.
    fn spread_input(&self, word: &Expansion) -> Option<&Input> {
        let value = word.only_value().filter(|&it| self.bound(it).spreads)?;
        Some(self.input(value))
    }

    /// Returns whether `word` may stand for no word or several, which moves the words after it.
    pub fn is_list(&self, word: &Expansion) -> bool {
        let varies = |input: &Input| input.array || input.may_be_absent() || input.flag.is_some();
        self.spread_input(word).is_some_and(varies) || word.values().any(Value::is_partial)
    }

    /// Records that a program gets the values in `text`. The escapes that follow are for this use.
    pub fn begin_use(&mut self, text: &Expansion) {
        self.use_count += 1;
        self.current_use = self.use_count;
        for value in text
            .values()
            .filter(|it| !it.is_partial() && !it.is_interpreted)
        {
            self.escapes_for(value);
        }
    }

    /// Returns the escapes that this use of `value` has asked for.
    fn escapes_for(&mut self, value: Value) -> &mut BTreeSet<Escape> {
        let uses = self.uses.entry(value.placeholder).or_default();
        uses.entry(value.written_use.unwrap_or(self.current_use))
            .or_default()
    }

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

    /// Asks for an escape, unless the author chose the value. If none can reach this use, values
    /// that need it are refused.
    pub fn escape(&mut self, value: Value, escape: Escape) {
        if value.is_processed || (!value.is_text() && escape != Escape::AfterMinus) {
            return;
        }
        if value.is_intact() && !value.is_interpreted {
            self.escapes_for(value).insert(escape);
        } else {
            self.require_unescaped(value, escape);
        }
    }

    fn require_unescaped(&mut self, value: Value, escape: Escape) {
        self.guard(value, Guard::Unescaped(escape));
        if escape == Escape::Url && !self.bound(value).is_word() {
            let name = &self.bound(value).placeholder.name;
            let warning = format!(
                "`{name}` cannot be encoded on its way to a URL or a form, so a value with `/` or \
                 `&` is refused; write `{{{{{name}|url}}}}` in the URL itself"
            );
            push_new(&mut self.findings.warnings, &warning);
        }
    }

    /// Sets a guard on a value of any type.
    pub fn guard(&mut self, value: Value, guard: Guard) {
        let guards = &mut self.placeholders[value.placeholder].guards;
        if !guards.contains(&guard) {
            guards.push(guard);
        }
    }

    /// Sets a guard, unless the author chose the value or another program has processed it.
    pub fn guard_text(&mut self, value: Value, guard: Guard) {
        if value.is_text() && !value.is_processed {
            self.guard(value, guard);
        }
    }

    /// Refuses a use of `value`. `problem` follows the placeholder in the message.
    pub fn refuse(&mut self, value: Value, problem: &str, advice: &str) {
        let placeholder = &self.bound(value).placeholder;
        let how = match value.level {
            Level::Written => "",
            Level::Copy if value.unquoted => ", in an inner script,",
            Level::Copy => ", through a variable or a pipe,",
            Level::Output => ", which may be in a program's output,",
            Level::Edited => ", or any part of it,",
        };
        let error = placeholder.error(format!("`{}`{how} {problem}", placeholder.written), advice);
        self.refusals
            .entry(Some(value.placeholder))
            .or_insert(*error);
    }

    pub fn refuse_any(&mut self, words: impl AsRef<[Expansion]>, why: &str, advice: &str) {
        let values = words.as_ref().iter().flat_map(Expansion::values);
        for value in values.filter(|it| it.is_text()) {
            self.refuse(value, why, advice);
        }
    }

    /// Refuses a script that has strings and uses `syntax`, which is not followed.
    pub fn refuse_unsupported(&mut self, syntax: &str, advice: &str) {
        let problem = format!("cannot be followed in a script that uses `{syntax}`");
        let values = Expansion::holding(self.values.iter().copied());
        self.refuse_any(values, &problem, advice)
    }

    /// Refuses a string where `place` takes a variable's name or an expression. In either, bash
    /// runs what is inside `a[$(…)]`.
    pub fn refuse_as_expression(&mut self, words: &[Expansion], place: &str) {
        let advice = "make it an integer or an `enum`, or compare with [ … ]";
        self.refuse_any(words, &format!("would be evaluated by {place}"), advice)
    }

    /// Refuses each placeholder that is written in arithmetic and is not always an integer.
    pub fn require_integers(&mut self, text: &Expansion) {
        for value in text.values() {
            let input = self.input(value);
            let is_integer = input.kind == Kind::Integer && !input.array && !input.may_be_absent();
            if value.level == Level::Written && !is_integer {
                let problem = "is in arithmetic, where the shell would evaluate it";
                let advice = "make it `type = \"integer\"`, and required or with a `default`";
                return self.refuse(value, problem, advice);
            }
        }
    }

    /// Refuses a whole string that the shell would split into words.
    pub fn refuse_splitting(&mut self, word: &Expansion) {
        for value in word.values().filter(|it| !it.is_partial()) {
            if self.bound(value).is_free() && !self.bound(value).is_plain() {
                let problem = "is expanded with no quotes, so the shell would split it into words";
                let advice =
                    "put the `$…` in double quotes; for many words, use an input of type `array`";
                return self.refuse(value, problem, advice);
            }
        }
    }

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

fn is_inert_setting(word: &Expansion) -> bool {
    let name = word.prefix().to_lowercase();
    let mut inert = INERT_SETTINGS.split_whitespace();
    name.contains('=') && inert.any(|it| name.starts_with(it))
}
