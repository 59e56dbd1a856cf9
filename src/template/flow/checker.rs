//! Collects the refusals, escapes and guards that the uses of each value need.

use std::collections::{BTreeMap, BTreeSet};

use super::Findings;
use crate::template::binding::BoundPlaceholder;
use crate::template::error::{Compiled, TemplateError};
use crate::template::escape::Escape;
use crate::template::expansion::{Atom, Expansion, Level, Value, edited, merged, processed};
use crate::template::filter::Filter;
use crate::template::guard::Guard;
use crate::template::input::{Input, Kind};
use crate::template::syntax::Placeholder;
use crate::template::variables::push_new;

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
    pub tested: BTreeSet<usize>,
    /// Placeholders that are written in a path after a variable, as in `"$BASE/{{id}}"`.
    pub after_base: BTreeSet<usize>,
    /// Placeholders that some argument has after other text.
    pub inside_words: BTreeSet<usize>,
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
    pub fn spread_input(&self, word: &Expansion) -> Option<&Input> {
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
}
