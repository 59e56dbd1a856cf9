//! The environment, console and cancellation for a run.

use std::any::Any;

use crate::config::Environment;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};

/// How the user hears of what happens while a run is put together.
pub trait Console {
    /// Prints a message that `-q` silences.
    fn info(&self, text: &str);

    /// Prints a message that even `-q` shows.
    fn notice(&self, text: &str);

    fn warn(&self, text: &str);

    /// Shows that `what` is under way, until the result is dropped.
    fn busy(&self, what: &str) -> Box<dyn Any>;

    /// Returns whether a person is reading.
    fn is_watched(&self) -> bool;

    fn is_verbose(&self) -> bool;
}

/// The process's environment, its request to stop, and its user.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    pub environment: &'a Environment,
    pub cancellation: &'a Cancellation,
    pub console: &'a dyn Console,
}

impl Host<'_> {
    /// Runs work that may block for long on another thread, so that signals are still heard.
    pub async fn run_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let working = async {
            let joined = tokio::task::spawn_blocking(work).await;
            joined.map_err(|cause| Error::failed(ErrorKind::System, cause.to_string()))?
        };
        self.cancellation.unless_stopped(working).await
    }
}
