//! The interface between the gate and a kind of tool.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::sync::Notify;

use crate::process::OutputSink;
use crate::secrets::Secrets;
use crate::tool::Toolbox;
use crate::tool::approval::HiddenFiles;
use crate::tool::output::Archive;
use crate::tool::paths::Paths;
use crate::types::arguments::Arguments;
use crate::types::call::Detail;
use crate::types::error::Result;
use crate::types::message::Image;

const FULL_SINK_POLL: Duration = Duration::from_millis(5);

/// A kind of tool: a command, an HTTP request, an MCP server's tool, a built-in or a mock.
pub trait Backend {
    /// Returns what would run, for a person to review. An error is a message for the model.
    fn preview(&self, arguments: &Arguments, secrets: &Secrets) -> Result<Preview, String>;

    /// Fails if the user has not given the tool something that it needs, such as a variable.
    fn check_ready(&self, _secrets: &Secrets) -> Result<()> {
        Ok(())
    }

    /// Restarts the tool's server, if it has one that has died.
    fn connect<'a>(&'a self, _secrets: &'a Secrets) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// Lists the inherited variables that may decide what a call acts on. Those of headers are left
    /// out.
    fn target_variables(&self) -> Vec<String> {
        Vec::new()
    }

    /// Lists the inputs whose value is run as a whole program.
    fn program_inputs(&self) -> &[String] {
        &[]
    }

    /// Returns a program such as `tail` that ends a pipeline, and so hides an earlier failure.
    fn hides_failure(&self) -> Option<&str> {
        None
    }

    /// Returns whether it starts a command, which may change any file on this machine.
    fn is_command(&self) -> bool {
        false
    }

    /// Runs the call, and ends it promptly once `job.halt` resolves.
    fn run<'a>(&'a self, job: Job<'a>) -> LocalBoxFuture<'a, ToolExit>;
}

/// One approved call, and where its output goes.
pub struct Job<'a> {
    pub arguments: &'a Arguments,
    pub paths: &'a Paths,
    pub hidden_files: &'a HiddenFiles<'a>,
    /// None outside a conversation of ours.
    pub archive: Option<&'a dyn Archive>,
    /// How much output a model gets. None if it all goes to the user.
    pub max_output: Option<usize>,
    /// The call's `$ATLAS_CALL_ID`.
    pub key: &'a str,
    /// The call's span, if it is traced.
    pub traceparent: Option<&'a str>,
    pub secrets: &'a Secrets,
    pub toolbox: &'a Toolbox,
    pub stdout: &'a dyn OutputSink,
    pub stderr: &'a dyn OutputSink,
    /// What to tell after the output, such as where its next page is.
    pub notes: &'a mut Vec<String>,
    pub halt: LocalBoxFuture<'a, ()>,
    /// Notifying this restarts the call's timeout.
    pub progress: &'a Notify,
}

impl Job<'_> {
    /// Writes to stdout, and then waits for a slow reader and lets other calls run.
    pub async fn print(&self, bytes: impl AsRef<[u8]>) -> Result<(), String> {
        self.stdout
            .write(bytes.as_ref())
            .map_err(|cause| cause.to_string())?;
        tokio::task::yield_now().await;
        while self.stdout.is_full() {
            tokio::time::sleep(FULL_SINK_POLL).await;
        }
        Ok(())
    }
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
    /// Nothing ran, and only the user can put that right.
    NeedsSignIn { message: String, hint: String },
}

impl ToolExit {
    pub fn is_success(&self) -> bool {
        matches!(
            self,
            Self::Exited {
                is_success: true,
                ..
            } | Self::Answered { .. }
        )
    }
}
