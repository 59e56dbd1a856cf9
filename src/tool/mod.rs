//! The toolbox, and the gate that every call passes: validate, approve, run, cap, mask.

mod approval;
mod command;
mod feedback;
mod gate;
mod mock;
mod paths;
mod schema;
mod toolbox;

use std::io::Write;

use futures_util::future::LocalBoxFuture;

pub use self::approval::{Approver, Decision, Policy, Question};
pub use self::command::command_environment;
pub use self::gate::{Gate, PreparedCall};
pub use self::schema::Schema;
pub use self::toolbox::{Tool, Toolbox};
use crate::config::Secrets;
use crate::secrets::Masker;
use crate::text::shell_word;
use crate::types::arguments::Arguments;

/// The second seam: what a tool does once the gate has let a call through.
pub trait Backend {
    /// What would run. An error is a sentence for the model.
    fn preview(&self, arguments: &Arguments, secrets: &Secrets) -> Result<Preview, String>;

    /// Runs the call, and ends it promptly once `job.halt` resolves.
    fn run<'a>(&'a self, job: Job<'a>) -> LocalBoxFuture<'a, ToolExit>;
}

pub struct Job<'a> {
    pub arguments: &'a Arguments,
    pub secrets: &'a Secrets,
    pub stdout: &'a mut dyn Write,
    pub stderr: &'a mut dyn Write,
    pub halt: LocalBoxFuture<'a, ()>,
}

/// A call as a person should see it before approving. Secrets in it are masked.
#[derive(Clone, Debug, Default)]
pub struct Preview {
    pub command: String,
    /// Whatever else decides what it does, such as its stdin, by name.
    pub details: Vec<(&'static str, String)>,
    pub fingerprint: String,
}

impl Preview {
    /// The details for what a tool's file sets in its environment, and lets through.
    pub fn variables<'a>(
        env: impl IntoIterator<Item = (&'a String, &'a String)>,
        pass_env: &[String],
        masker: &Masker,
    ) -> Vec<(&'static str, String)> {
        let set = env.into_iter().map(|(name, value)| {
            (
                "env",
                format!("{name}={}", shell_word(&masker.masked(value))),
            )
        });
        set.chain((!pass_env.is_empty()).then(|| ("pass_env", pass_env.join(", "))))
            .collect()
    }
}

#[derive(Debug, PartialEq)]
pub enum ToolExit {
    /// A command has an exit status; other tools do not.
    Finished {
        ok: bool,
        code: Option<i32>,
    },
    Signalled(i32),
    Halted,
    /// The arguments turned out to be unusable, and nothing ran.
    Refused(String),
    /// It could not be started, or was lost on the way.
    Broken(String),
}
