//! Checks a command again with exact texts that its variables hold.
//!
//! A variable that is assigned twice stands for both texts, which loses any program or option in
//! them. These passes put that back. They can only add refusals, guards and escapes.

use std::mem::take;

use super::Tracer;
use crate::template::expansion::Expansion;
use crate::template::shell::Command;

impl Tracer<'_> {
    /// Follows a command, and returns what it prints.
    pub fn run_with_examples(&mut self, command: &Command) -> Expansion {
        let outer = take(&mut self.example_passes);
        let first_given = self.given.len();
        let program = self.expand_words(command.words.first());
        let program_passes = take(&mut self.example_passes);
        let output = self.run_command(command, program);
        let other_passes = take(&mut self.example_passes);

        let assigns = !command.assignments.is_empty() || command.name() == "set";
        let has_values = self.given.len() > first_given || self.frame.stdin.has_values();
        let is_needed = program_passes + other_passes > 0
            && ((assigns && self.takes_examples(false))
                || has_values
                || self
                    .scope
                    .exported(|_| true)
                    .iter()
                    .any(Expansion::has_values));
        if is_needed {
            for program_example in 0..program_passes.max(1) {
                for other_example in 0..other_passes.max(1) {
                    self.pass(program_example, |tracer| {
                        let program = tracer.expand_words(command.words.first());
                        tracer.frame.example = Some(other_example);
                        tracer.run_command(command, program)
                    });
                }
            }
        }
        self.example_passes = outer;
        // Whatever reads such output needs the examples too.
        if output.values().any(|value| value.is_merged) {
            self.needs_passes(program_passes.max(other_passes));
        }
        output
    }

    /// Follows a pipeline, whose later stages may read the examples that an earlier one prints.
    pub fn with_examples(&mut self, step: impl Fn(&mut Self) -> Expansion) -> Expansion {
        let outer = take(&mut self.example_passes);
        let output = step(self);
        for example in 0..self.example_passes {
            self.pass(example, &step);
        }
        self.needs_passes(outer);
        output
    }

    fn pass(&mut self, example: usize, step: impl Fn(&mut Self) -> Expansion) {
        self.nested(|tracer| {
            tracer.frame.example = Some(example);
            // A program that is only one of several choices need not be installed.
            tracer.frame.is_remote = true;
            step(tracer)
        });
    }

    /// Returns whether an assignment gives an example. After the first walk, one that is appended to
    /// would only repeat itself. A scalar in a loop gets a second, since it may use a later line's.
    pub fn takes_examples(&self, is_array: bool) -> bool {
        self.walk == 1 || (self.walk == 2 && self.frame.is_optional && !is_array)
    }

    /// Asks for the current command to be followed again, with this many examples.
    pub fn needs_passes(&mut self, count: usize) {
        if self.frame.example.is_none() {
            self.example_passes = self.example_passes.max(count);
        }
    }

    /// Returns the example that `name` holds in this pass, or else asks for the passes that it needs.
    pub fn example_of(&mut self, name: &str) -> Option<Vec<Expansion>> {
        let examples = self.scope.examples(name);
        if let Some(number) = self.frame.example {
            return examples.get(number.checked_rem(examples.len())?).cloned();
        }
        if examples.len() > 1 || examples != self.scope.lists(name) {
            self.needs_passes(examples.len());
        }
        None
    }

    /// Returns whether an assignment to the array `name` is to leave out the array's own words. Only
    /// an example needs them, and so this asks for at least one pass.
    pub fn omits_own_words(&mut self, name: &str) -> bool {
        if self.takes_examples(true) {
            self.needs_passes(self.scope.examples(name).len().max(1));
        }
        self.frame.example.is_none()
    }
}
