//! The state of a run in the abstract, and the ways in which a check can answer a use.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use super::findings::{Findings, Use};
use super::scope::{Scope, Stream};
use crate::template::binding::BoundPlaceholder;
use crate::template::error::{Compiled, TemplateError};
use crate::template::escape::Escape;
use crate::template::expansion::{Expansion, Route, Value};
use crate::template::guard::Guard;
use crate::template::shell::{Node, Shell};
use crate::text::MIB;

/// Limits on the work, far above what a tool's command needs.
const MAX_STEPS: usize = 10_000;
const MAX_DEPTH: usize = 100;
const MAX_WORD_SIZE: usize = MIB;
const MAX_TOTAL_SIZE: usize = 64 * MIB;

/// Where the commands that are being followed run.
#[derive(Clone, Copy, Default)]
pub struct Frame {
    /// The shell that reads them, if any.
    pub shell: Option<Shell>,
    /// They are in a script that another script hands to a shell.
    pub is_inner: bool,
    /// They may run on another machine, or in a container.
    pub is_elsewhere: bool,
    /// The program is only an argument of an unknown one, which may or may not start it.
    pub is_guessed: bool,
}

/// A function that the script defines.
pub struct Function {
    pub name: String,
    pub body: Rc<Node>,
    pub frame: Frame,
    pub was_called: bool,
    pub is_running: bool,
}

/// Follows the values of one tool.
#[derive(Default)]
pub struct Tracer<'a> {
    pub placeholders: &'a mut [BoundPlaceholder],
    pub findings: Findings,
    pub uses: Vec<Use>,

    pub frame: Frame,
    pub scope: Scope,
    pub stdin: Stream,
    /// What the script has written to files, by their names.
    pub files: HashMap<String, Stream>,
    pub functions: Vec<Function>,
    /// The code of traps, which sees what is assigned after them.
    pub traps: Vec<(Expansion, Frame)>,

    /// Variables that programs get too.
    pub exported: BTreeSet<String>,
    /// Variables that bash evaluates when they are assigned.
    pub evaluated: BTreeSet<String>,
    /// Arrays whose subscripts are keys, and not arithmetic.
    pub associative: BTreeSet<String>,
    /// Placeholders whose value the script looks at, and so may know to be absent.
    pub tested: BTreeSet<usize>,
    /// Placeholders that are written in a path after a variable, as in `"$BASE/{{id}}"`.
    pub after_base: BTreeSet<usize>,

    pub steps: usize,
    pub depth: usize,
    /// The size of all that has been expanded or printed.
    pub total_size: usize,
    /// A limit was passed, so some uses were not seen.
    pub gave_up: bool,
}

impl Tracer<'_> {
    /// The placeholder that `value` comes from.
    pub fn bound(&self, value: Value) -> &BoundPlaceholder {
        &self.placeholders[value.placeholder]
    }

    /// The first value in `word` whose characters the model chooses.
    pub fn free_in(&self, word: &Expansion) -> Option<Value> {
        word.values().find(|&value| self.bound(value).is_free())
    }

    /// Gives each value in `word` a use of its own.
    pub fn number(&mut self, word: &mut Expansion) {
        for value in word.values_mut() {
            value.use_id = self.uses.len();
            self.uses.push(Use {
                placeholder: value.placeholder,
                is_exact: value.route <= Route::Variable && !value.unquoted,
                counts: false,
                escapes: BTreeSet::new(),
            });
        }
    }

    /// Gives uses to the values in `text` if it has come by a pipe or a file, and so has none.
    pub fn number_relayed(&mut self, text: &mut Expansion) {
        if text.values().any(|value| value.route >= Route::Output) {
            self.number(text);
        }
    }

    /// Notes that a program gets the values in `word`.
    pub fn count_uses(&mut self, word: &Expansion) {
        for value in word.values() {
            self.uses[value.use_id].counts = true;
        }
    }

    /// Asks for an escape, unless the value is one that the author chose.
    pub fn escape(&mut self, value: Value, escape: Escape) {
        if self.bound(value).is_text() || escape == Escape::AfterMinus {
            self.uses[value.use_id].counts = true;
            self.uses[value.use_id].escapes.insert(escape);
        }
    }

    /// Sets a guard on a value of any type.
    pub fn guard(&mut self, value: Value, guard: Guard) {
        let guards = &mut self.placeholders[value.placeholder].guards;
        if !guards.contains(&guard) {
            guards.push(guard);
        }
    }

    /// Sets a guard, unless the value is one that the author chose.
    pub fn guard_text(&mut self, value: Value, guard: Guard) {
        if self.bound(value).is_text() {
            self.guard(value, guard);
        }
    }

    /// Refuses a use. `problem` follows the placeholder in the message.
    pub fn refuse(&self, value: Value, problem: &str, advice: &str) -> Box<TemplateError> {
        let placeholder = &self.bound(value).placeholder;
        let how = match value.route {
            Route::Direct => "",
            Route::Variable if value.unquoted => ", in an inner script,",
            Route::Variable => ", through a variable,",
            Route::Output | Route::Split => ", through a pipe or a substitution,",
        };
        placeholder.error(format!("`{}`{how} {problem}", placeholder.written), advice)
    }

    /// Takes one step, unless the limits are used up.
    pub fn step(&mut self, step: impl FnOnce(&mut Self) -> Compiled<Stream>) -> Compiled<Stream> {
        self.steps += 1;
        self.gave_up |= self.steps > MAX_STEPS || self.depth > MAX_DEPTH;
        if self.gave_up {
            return Ok(unknown_output());
        }
        self.depth += 1;
        let output = step(self)?;
        self.depth -= 1;
        if self.is_too_large(&output) {
            return Ok(unknown_output());
        }
        Ok(output)
    }

    /// Counts `words` towards the limits, and says whether those are used up.
    pub fn is_too_large(&mut self, words: &[Expansion]) -> bool {
        let size: usize = words.iter().map(Expansion::size).sum();
        self.total_size += size;
        self.gave_up |= size > MAX_WORD_SIZE || self.total_size > MAX_TOTAL_SIZE;
        self.gave_up
    }

    /// Runs `step` in another frame.
    pub fn in_frame<T>(&mut self, frame: Frame, step: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.frame, frame);
        let result = step(self);
        self.frame = outer;
        result
    }

    /// Runs `step` with another stdin.
    pub fn with_stdin<T>(&mut self, stdin: Stream, step: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.stdin, stdin);
        let result = step(self);
        self.stdin = outer;
        result
    }

    /// Runs `step` so that what it assigns only adds to what variables may hold.
    pub fn branch<T>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.scope.clone();
        let result = step(self);
        self.scope.merge(&before);
        result
    }
}

/// The output of a program of which nothing is known.
pub fn unknown_output() -> Stream {
    vec![Expansion::unknown()]
}

/// The output of a command that prints nothing.
pub fn no_output() -> Stream {
    vec![Expansion::default()]
}

/// A stream as a program passes it on.
pub fn relayed(stream: &[Expansion]) -> Stream {
    stream
        .iter()
        .map(|text| text.carried(Route::Output))
        .collect()
}
