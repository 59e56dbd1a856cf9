//! The one place where an outcome becomes an exit code.

use crate::tool::backend::ToolExit;
use crate::types::error::{Error, ErrorKind, Status};

/// How a command ended.
pub enum Outcome {
    Done,
    /// `run` passes its tool's status on.
    Ran(ToolExit),
    Failed {
        error: Error,
        /// The error has already been reported on stdout.
        is_reported: bool,
    },
}

impl Outcome {
    pub fn code(&self) -> u8 {
        match self {
            Self::Done | Self::Ran(ToolExit::Answered { .. }) => 0,
            Self::Ran(ToolExit::Exited { code, .. }) => *code as u8,
            Self::Ran(ToolExit::Signalled(signal)) => 128 | *signal as u8,
            Self::Ran(ToolExit::Errored(_) | ToolExit::OutOfResources(_)) => 1,
            Self::Ran(ToolExit::Refused(_) | ToolExit::NeedsSignIn { .. }) => 2,
            Self::Ran(ToolExit::Halted | ToolExit::Abandoned) => 124,
            Self::Ran(ToolExit::Broken(_)) => 127,
            Self::Failed { error, .. } => code_of(error),
        }
    }
}

/// An interruption exits with 128 plus its signal's number.
pub fn code_of(error: &Error) -> u8 {
    match (error.status, error.kind) {
        (Status::Ok | Status::Failed, _) => 1,
        (Status::UsageError, _) => 2,
        (Status::ProviderError, _) => 3,
        (Status::ModelError, _) => 4,
        (Status::NeedsApproval, _) => 5,
        (Status::Limit, _) => 6,
        (Status::Interrupted, ErrorKind::Sighup | ErrorKind::Terminal) => 129,
        (Status::Interrupted, ErrorKind::Sigquit) => 131,
        (Status::Interrupted, ErrorKind::ClosedPipe) => 141,
        (Status::Interrupted, ErrorKind::Sigterm) => 143,
        (Status::Interrupted, _) => 130,
    }
}
