//! Follows each value through a script, to every place where it is used.
//!
//! Words are expanded as the shell would expand them, but a value stays a marker with a `Level`.
//! The order of commands is not tracked: a variable or a file stands for all that is ever assigned
//! to it. A variable that is assigned once keeps its exact text, and `examples` covers the others.

mod absence;
mod arguments;
mod assign;
mod builtins;
mod checker;
mod code;
mod embedded;
mod examples;
mod expand;
mod files;
mod launch;
mod literals;
mod phrases;
mod printing;
mod requests;
mod scope;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use self::checker::Checker;
use self::scope::Scope;
use super::binding::BoundPlaceholder;
use super::error::{Compiled, Field};
use super::expansion::{Expansion, Value};
use super::shell::{Node, Shell, Word};
use super::syntax::Piece;
use crate::text::MIB;

/// The limit on work, in bytes of expanded text. Each byte of the script adds to it.
const MAX_WORK: usize = 16 * MIB;
const MAX_WORK_PER_BYTE: usize = 2000;
/// The work that visiting one command counts as.
const STEP_COST: usize = 500;
/// A command may need many passes with examples, and that alone does not make a script complex.
const EXAMPLE_DISCOUNT: usize = 16;
const MAX_DEPTH: usize = 100;

/// The parts of a tool that can hold values.
pub struct Subject<'a> {
    pub body: &'a Node,
    /// The length of the command's text.
    pub length: usize,
    /// `None` for an array, which no shell reads.
    pub shell: Option<Shell>,
    /// The options of the `#!` line.
    pub options: &'a [String],
    pub stdin: Option<&'a [Piece]>,
    pub env: &'a [(String, Vec<Piece>)],
}

/// Facts about a command as a whole.
#[derive(Debug, Default)]
pub struct Findings {
    pub has_pipeline: bool,
    /// A program such as `tail` that ends a pipeline, and hides the failure of an earlier stage.
    pub hides_failure: Option<String>,
    pub programs: Vec<String>,
    pub hosts: Vec<String>,
    pub warnings: Vec<String>,
    /// Each `echo` of the tool's own script, by its offset in characters and placeholders.
    pub echoes: BTreeMap<usize, Echo>,
    /// The inputs whose value is a whole program, as for `sh -c {{line}}`.
    pub program_inputs: Vec<String>,
}

/// The values that reach an `echo`, and how `printf` can replace it.
#[derive(Debug, Default)]
pub struct Echo {
    /// How many of its words are options.
    pub options: usize,
    pub format: String,
    pub placeholders: BTreeSet<usize>,
}

/// Where the current commands run. Whatever starts a program, a script or a function restores it.
#[derive(Clone, Default)]
struct Frame {
    /// The shell that reads them, if any.
    shell: Option<Shell>,
    /// Those of the function or the inner script that they are in.
    arguments: Rc<[Expansion]>,
    /// The names under which this call's `local` variables are kept apart from other calls'.
    locals: Rc<BTreeMap<String, String>>,
    /// The depth of its own list of commands, where a `shift` or a `local` is sure to run.
    top_depth: usize,
    /// The variable that has what `set` adds to `arguments`. A `shift` gives it the attribute `s`.
    set_variable: Rc<str>,
    stdin: Rc<Expansion>,
    /// They are in a script that another script hands to a shell.
    is_inner: bool,
    /// They may run on another machine, or in a container.
    is_remote: bool,
    /// The program is only an argument of an unknown one, which may or may not start it.
    is_guessed: bool,
    /// They are inside `$(…)`.
    is_captured: bool,
    /// They are in a branch or a loop.
    is_optional: bool,
    /// Each variable holds its example of this number, in place of all that it may hold.
    example: Option<usize>,
}

/// Walks one tool's script, and hands each use of a value to the checker.
#[derive(Default)]
struct Tracer<'a> {
    checker: Checker<'a>,
    scope: Scope,
    frame: Frame,
    /// Each definition of each function, and whether it is in an inner script.
    functions: BTreeMap<String, Vec<(Rc<Node>, bool)>>,
    called: BTreeSet<String>,
    /// The functions whose calls have not returned.
    in_progress: BTreeSet<String>,
    /// The files that the current command runs as code.
    running: BTreeSet<String>,
    /// Each value that a command has been given so far in this walk.
    given: Vec<Value>,
    /// How many passes with examples the current command needs.
    example_passes: usize,
    /// The number of this walk, from 1. It stays 0 for a script with no values.
    walk: usize,
    has_pipefail: bool,
    work_left: usize,
    depth: usize,
}

/// Follows the values of a tool, and gives each placeholder its escapes and guards.
pub fn trace(subject: &Subject, placeholders: &mut [BoundPlaceholder]) -> Compiled<Findings> {
    let has_values = !placeholders.is_empty();
    let mut tracer = Tracer {
        checker: Checker::new(placeholders),
        work_left: MAX_WORK + MAX_WORK_PER_BYTE * subject.length,
        ..Tracer::default()
    };
    // A use may come before an assignment, so the walk is repeated until it learns nothing new.
    loop {
        let known = tracer.scope.changes;
        tracer.walk += usize::from(has_values);
        tracer.run_tool(subject);
        if !has_values || tracer.scope.changes == known {
            break;
        }
    }
    let mut findings = tracer.checker.finish()?;
    // A script with no values may be as complex as its author likes.
    if has_values && tracer.work_left == 0 {
        let message = "the command is too complex to follow its values";
        let advice = "move the script to a file, and pass the values as arguments";
        return Err(Field::Command.error("{{", message, advice));
    }
    let programs = &mut findings.programs;
    programs.retain(|name| !tracer.functions.contains_key(name));
    Ok(findings)
}

impl Tracer<'_> {
    fn run_tool(&mut self, subject: &Subject) {
        self.checker.forget_uses();
        self.given.clear();
        self.frame = Frame {
            shell: subject.shell,
            stdin: Expansion::unknown().into(),
            set_variable: "@".into(),
            ..Frame::default()
        };
        self.has_pipefail = false;
        self.set_options(subject.options.iter().map(String::as_str));
        for (name, pieces) in subject.env {
            self.scope.add_attribute(name, 'x');
            let text = self.scalar(&Word::of_env(pieces));
            self.assign_words(name, vec![text]);
        }
        if let Some(pieces) = subject.stdin {
            self.frame.stdin = self.document(&Word::of(pieces)).into();
        }
        self.run(subject.body);
        // A function may be called in a way that was not seen, as through `export -f`.
        for name in Vec::from_iter(self.functions.keys().cloned()) {
            if !self.called.contains(&name) {
                self.call(&name, &[Expansion::unknown()]);
            }
        }
    }

    /// Counts `work` towards the limit, and returns whether any is left.
    fn spend(&mut self, work: usize) -> bool {
        let share = if self.frame.example.is_some() {
            EXAMPLE_DISCOUNT
        } else {
            1
        };
        self.work_left = self.work_left.saturating_sub(work / share);
        self.work_left > 0
    }

    /// Runs `step` one level deeper, and then restores the frame. Past a limit, it is skipped.
    fn nested<T: Default>(&mut self, step: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth == MAX_DEPTH {
            self.work_left = 0;
        }
        if !self.spend(STEP_COST) {
            return T::default();
        }
        let outer = self.frame.clone();
        self.depth += 1;
        let result = step(self);
        self.depth -= 1;
        self.frame = outer;
        result
    }

    fn with_stdin<T: Default>(&mut self, stdin: Expansion, step: impl FnOnce(&mut Self) -> T) -> T {
        self.nested(|tracer| {
            tracer.frame.stdin = stdin.into();
            step(tracer)
        })
    }
}
