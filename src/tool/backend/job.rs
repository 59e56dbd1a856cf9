//! The interface between the gate and a kind of tool.

use futures_util::future::LocalBoxFuture;

use crate::process::{Linger, OutputSink};
use crate::secrets::Secrets;
use crate::types::arguments::Arguments;
use crate::types::call::Detail;
use crate::types::error::Result;
use crate::types::message::Image;

/// A kind of tool: a command, an HTTP request, an MCP server's tool, or a mock.
pub trait Backend {
    /// What would run, for a person to review. An error is a sentence for the model.
    fn preview(&self, arguments: &Arguments, secrets: &Secrets) -> Result<Preview, String>;

    /// Fails if the user has not given the tool something that it needs, such as a variable.
    fn check_ready(&self, _secrets: &Secrets) -> Result<()> {
        Ok(())
    }

    /// Runs the call, and ends it promptly once `job.halt` resolves.
    fn run<'a>(&'a self, job: Job<'a>) -> LocalBoxFuture<'a, ToolExit>;
}

/// One approved call, and where its output goes.
pub struct Job<'a> {
    pub arguments: &'a Arguments,
    /// The call's `$ATLAS_CALL_ID`.
    pub key: &'a str,
    pub secrets: &'a Secrets,
    pub stdout: &'a dyn OutputSink,
    pub stderr: &'a dyn OutputSink,
    pub linger: Linger,
    pub halt: LocalBoxFuture<'a, ()>,
}

/// A call as a person should see it before approving. Secrets in it are masked.
#[derive(Clone, Debug, Default)]
pub struct Preview {
    pub command: String,
    /// Whatever else decides what it does, such as its stdin.
    pub details: Vec<Detail>,
    /// A digest of what would run. Logs store it, so it must not change for the same call.
    pub fingerprint: String,
}

/// How a call ended.
#[derive(Debug, PartialEq)]
pub enum ToolExit {
    /// A command exited.
    Exited {
        code: i32,
        is_success: bool,
        /// An earlier command of it may have failed without changing the status.
        has_pipeline: bool,
        /// Something that it started could still have printed more.
        left_pipes_open: bool,
    },
    /// A command was killed by this signal.
    Signalled(i32),
    /// A tool that has no exit status succeeded.
    Answered { images: Vec<Image> },
    /// A tool that has no exit status failed, as this sentence says.
    Errored(String),
    /// We ended it.
    Halted,
    /// We stopped waiting for it, and it may have gone on.
    Abandoned,
    /// The arguments turned out to be unusable, and nothing ran.
    Refused(String),
    /// It could not be started, or was lost on the way.
    Broken(String),
    /// We lacked the descriptors, processes or memory to start it, and nothing ran.
    OutOfResources(String),
}
