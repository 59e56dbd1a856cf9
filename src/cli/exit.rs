//! The one place where an outcome becomes an exit code.

use crate::tool::ToolExit;
use crate::types::error::{Error, ErrorKind, Status};

pub enum Outcome {
    Done,
    /// `run` passes its tool's status on.
    Ran(ToolExit),
    /// `reported` says that a program has been told already, on stdout.
    Failed {
        error: Error,
        reported: bool,
    },
}

impl Outcome {
    pub fn code(&self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Ran(ToolExit::Finished {
                code: Some(code), ..
            }) => *code as u8,
            Self::Ran(ToolExit::Finished { ok, code: None }) => u8::from(!ok),
            Self::Ran(ToolExit::Signalled(signal)) => 128 | *signal as u8,
            Self::Ran(ToolExit::Halted) => 124,
            Self::Ran(ToolExit::Refused(_)) => 2,
            Self::Ran(ToolExit::Broken(_)) => 127,
            Self::Failed { error, .. } => code_of(error),
        }
    }
}

pub fn code_of(error: &Error) -> u8 {
    match error.status {
        Status::Ok | Status::Failed => 1,
        Status::UsageError => 2,
        Status::ProviderError => 3,
        Status::ModelError => 4,
        Status::NeedsApproval => 5,
        Status::Limit => 6,
        // As a shell reports the signal itself.
        Status::Interrupted => match error.kind {
            ErrorKind::Sighup | ErrorKind::Terminal => 129,
            ErrorKind::Sigquit => 131,
            ErrorKind::ClosedPipe => 141,
            ErrorKind::Sigterm => 143,
            _ => 130,
        },
    }
}
