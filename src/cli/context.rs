//! What every command starts with.

use std::cell::Cell;

use serde::Serialize;

use crate::config::Environment;
use crate::runtime::Host;
use crate::tool::approval::{Approver, CommandApprover};
use crate::types::cancel::Cancellation;
use crate::types::error::Result;
use crate::ui::{Prompter, Screen};

/// The process's environment, its streams, and its request to stop.
pub struct Context {
    pub environment: Environment,
    pub screen: Screen,
    pub cancellation: Cancellation,
    /// The command has printed its own JSON, which says how it ended.
    pub has_reported: Cell<bool>,
}

impl Context {
    pub fn new(environment: Environment, screen: Screen, cancellation: Cancellation) -> Self {
        Self {
            environment,
            screen,
            cancellation,
            has_reported: Cell::new(false),
        }
    }

    /// What a run is built among.
    pub fn host(&self) -> Host<'_> {
        Host {
            environment: &self.environment,
            cancellation: &self.cancellation,
            console: &self.screen,
        }
    }

    /// The command that `--approver` gives, or else the person at the terminal.
    pub fn approver(&self, command: Option<&str>) -> Box<dyn Approver> {
        match command {
            Some(script) => Box::new(CommandApprover::new(script.to_owned())),
            None => Box::new(Prompter::new(&self.screen, &self.environment)),
        }
    }

    /// Prints something that is complete.
    pub fn show(&self, text: &str) -> Result<()> {
        unless_closed(self.screen.print(text))
    }

    /// Prints the command's one line of JSON.
    pub fn show_json(&self, value: &impl Serialize) -> Result<()> {
        self.has_reported.set(true);
        unless_closed(self.screen.print_json(value))
    }
}

/// Forgives a closed pipe: a reader that leaves early has had what it wanted.
pub fn unless_closed(printed: Result<()>) -> Result<()> {
    match printed {
        Err(error) if error.is_closed_pipe() => Ok(()),
        other => other,
    }
}
