//! What every command starts with.

use std::cell::Cell;

use super::options::ApprovalOptions;
use crate::config::Environment;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};
use crate::ui::{Prompter, Screen};

pub struct Context {
    pub environment: Environment,
    pub screen: Screen,
    pub stop: Cancellation,
    /// The command has printed its own JSON, which says how it ended.
    pub reported: Cell<bool>,
}

impl Context {
    pub fn new(environment: Environment, screen: Screen, stop: Cancellation) -> Self {
        Self {
            environment,
            screen,
            stop,
            reported: Cell::new(false),
        }
    }

    pub fn prompter(&self, options: &ApprovalOptions) -> Result<Prompter> {
        let has_editor = self
            .environment
            .get("VISUAL")
            .or(self.environment.get("EDITOR"))
            .is_some();
        Ok(Prompter::new(options.policy()?, &self.screen, has_editor))
    }

    /// Prints something that is complete. A reader that leaves early has had what it wanted.
    pub fn show(&self, text: &str) -> Result<()> {
        unless_closed(self.screen.print(text))
    }

    pub fn show_json(&self, value: &impl serde::Serialize) -> Result<()> {
        self.reported.set(true);
        unless_closed(self.screen.print_json(value))
    }

    /// Runs work that may block for long, while signals are still heard.
    pub async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let working = async {
            tokio::task::spawn_blocking(work)
                .await
                .map_err(|cause| Error::usage(ErrorKind::Input, cause.to_string()))?
        };
        self.stop.unless_stopped(working).await
    }
}

pub fn unless_closed(printed: Result<()>) -> Result<()> {
    printed.or_else(|error| {
        if error.is_closed_pipe() {
            Ok(())
        } else {
            Err(error)
        }
    })
}
