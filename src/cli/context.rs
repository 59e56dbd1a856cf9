//! What every command starts with.

use std::cell::Cell;

use serde::Serialize;

use crate::config::Environment;
use crate::runtime::Host;
use crate::tool::approval::{Approver, CommandApprover};
use crate::types::cancel::Cancellation;
use crate::types::error::Result;
use crate::ui::{Prompter, Screen};

/// The environment, console and cancellation that every command gets.
pub struct Context {
    pub environment: Environment,
    pub screen: Screen,
    pub cancellation: Cancellation,
    /// The command has printed its own JSON, which says how it ended.
    pub has_printed_json: Cell<bool>,
}

impl Context {
    pub fn new(environment: Environment, screen: Screen, cancellation: Cancellation) -> Self {
        Self {
            environment,
            screen,
            cancellation,
            has_printed_json: Cell::new(false),
        }
    }

    pub fn host(&self) -> Host<'_> {
        Host {
            environment: &self.environment,
            cancellation: &self.cancellation,
            console: &self.screen,
        }
    }

    /// Returns the `--approver` command, or else the terminal prompt.
    pub fn approver(&self, command: Option<&str>) -> Box<dyn Approver> {
        match command {
            Some(script) => Box::new(CommandApprover::new(script.to_owned())),
            None => Box::new(Prompter::new(&self.screen, &self.environment)),
        }
    }

    pub fn show(&self, text: &str) -> Result<()> {
        ignore_broken_pipe(self.screen.print(text))
    }

    pub fn show_json(&self, value: &impl Serialize) -> Result<()> {
        self.has_printed_json.set(true);
        ignore_broken_pipe(self.screen.print_json(value))
    }
}

/// Ignores a broken pipe, since a reader such as `head` may exit early.
pub fn ignore_broken_pipe(printed: Result<()>) -> Result<()> {
    match printed {
        Err(error) if error.is_closed_pipe() => Ok(()),
        other => other,
    }
}
