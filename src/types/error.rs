//! The error that ends a command: what kind of failure it is, its cause, and what to do about it.

use std::fmt::Display;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::secrets::Masker;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How a run ended. It decides the exit code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    #[default]
    Ok,
    Failed,
    UsageError,
    ProviderError,
    ModelError,
    NeedsApproval,
    Limit,
    Interrupted,
}

/// The cause of an error. Scripts see it in snake case, so a name never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum ErrorKind {
    // Options, files and input.
    Editor,
    Exists,
    File,
    Folder,
    Input,
    InvalidAddress,
    InvalidArguments,
    InvalidFile,
    InvalidHeader,
    InvalidKey,
    InvalidMessages,
    InvalidOptions,
    InvalidSchema,
    KeyCommand,
    McpHost,
    McpServer,
    NoAddress,
    NoKey,
    NoModel,
    NoPrice,
    NoPrompt,
    NoProvider,
    NoTests,
    NoTools,
    NoToolsFile,
    TooLarge,
    UnknownCommand,
    UnknownProvider,
    UnknownTask,
    UnknownTool,
    UnsetVariable,

    // Sessions and batches.
    AlreadyRan,
    CommandChanged,
    InvalidLog,
    InvalidRow,
    InvalidSession,
    LogWrite,
    NeedsRedo,
    NoSession,
    ReplayMismatch,
    RowsFailed,
    SessionBusy,
    UnknownCall,

    // The provider.
    Certificate,
    ContextTooLong,
    Cut,
    Forbidden,
    HttpError,
    Malformed,
    NeedsResponses,
    NoCredit,
    NoPdf,
    NoToolCalling,
    NotAReply,
    NotFound,
    RateLimited,
    Redirect,
    RetryLater,
    Stalled,
    Unauthorized,
    UnknownModel,
    Unreachable,

    // The model.
    CallAsText,
    ContentFilter,
    EmptyAnswer,
    Length,
    Refusal,
    Schema,
    ToolChoice,

    // Calls and limits.
    Denied,
    MaxCost,
    MaxSteps,
    MaxTime,
    MaxTotalTokens,
    NeedsApproval,
    Repeating,
    TestsFailed,
    ToolFailed,

    // This process.
    Cancelled,
    ClosedPipe,
    Output,
    Sighup,
    Sigint,
    Sigquit,
    Sigterm,
    System,
    Terminal,
}

/// A failure, with all that is needed to report it to a person or a program.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub status: Status,
    pub kind: ErrorKind,
    pub message: String,
    pub hints: Vec<String>,
    pub place: Option<Box<Place>>,
    /// More mistakes in the same file, which are reported with this one.
    pub others: Box<[Error]>,
    /// What the server revealed, when the kind is `ContextTooLong`.
    pub overflow: Overflow,
    /// The provider is down, overloaded or out of credit, so other requests would fail too.
    pub is_outage: bool,
    pub http_status: Option<u16>,
}

/// The figures of a request that was too long for the model's window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Overflow {
    /// The window, in tokens.
    pub window: Option<u64>,
    /// The size of the refused request, in tokens.
    pub tokens: Option<u64>,
    /// The server did not clearly say that the window is the cause. The error may be of any kind.
    pub is_suspected: bool,
}

/// A marked range of one line of a file, with the rest of that line.
#[derive(Clone, Debug)]
pub struct Place {
    pub path: String,
    pub line: usize,
    pub before: String,
    pub marked: String,
    pub after: String,
    pub label: String,
}

impl Error {
    pub fn new(status: Status, kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            status,
            kind,
            message: message.into(),
            hints: Vec::new(),
            place: None,
            others: Box::default(),
            overflow: Overflow::default(),
            is_outage: false,
            http_status: None,
        }
    }

    /// Creates the error for something that could not be done: exit 1.
    pub fn failed(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::new(Status::Failed, kind, message)
    }

    /// Creates the error for a mistake in the options, a file or the input: exit 2.
    pub fn usage(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::new(Status::UsageError, kind, message)
    }

    /// Creates the error for a fault of the network or the server: exit 3.
    pub fn provider(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::new(Status::ProviderError, kind, message)
    }

    /// Creates the error for a reply that cannot be used: exit 4.
    pub fn model(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::new(Status::ModelError, kind, message)
    }

    /// Creates the error for a limit that ran out: exit 6.
    pub fn limit(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::new(Status::Limit, kind, message)
    }

    /// Returns the error for a signal, whose kind is one of `Sigint` and its neighbours.
    pub fn interrupted(signal: ErrorKind) -> Self {
        let name = signal.to_string().to_uppercase();
        Self::new(
            Status::Interrupted,
            signal,
            format!("interrupted by {name}"),
        )
    }

    /// Creates the error "cannot `verb` `path`: `cause`".
    pub fn file(verb: &str, path: &Path, cause: impl Display) -> Self {
        let message = format!("cannot {verb} {}: {cause}", path.display());
        Self::usage(ErrorKind::File, message)
    }

    /// Creates the error for a failed write to stdout.
    pub fn output(cause: std::io::Error) -> Self {
        if cause.kind() == std::io::ErrorKind::BrokenPipe {
            let message = "the reader closed the pipe";
            return Self::new(Status::Interrupted, ErrorKind::ClosedPipe, message);
        }
        Self::failed(
            ErrorKind::Output,
            format!("cannot write the output: {cause}"),
        )
    }

    pub fn is_closed_pipe(&self) -> bool {
        self.kind == ErrorKind::ClosedPipe
    }

    /// A refused key is the user's to mend, so no other provider is tried.
    pub fn allows_fallback(&self) -> bool {
        self.status == Status::ProviderError
            && !matches!(self.kind, ErrorKind::Unauthorized | ErrorKind::Forbidden)
    }

    /// Adds a line that says what to do.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    /// Adds another mistake to report with this one.
    pub fn and(mut self, mut other: Self) -> Self {
        let mut others = self.others.into_vec();
        let more = std::mem::take(&mut other.others);
        others.push(other);
        others.extend(more);
        self.others = others.into();
        self
    }

    pub fn masked(mut self, masker: &Masker) -> Self {
        masker.apply(&mut self.message);
        for hint in &mut self.hints {
            masker.apply(hint);
        }
        if let Some(place) = &mut self.place {
            masker.apply(&mut place.before);
            masker.apply(&mut place.marked);
            masker.apply(&mut place.after);
        }
        self.others = self
            .others
            .into_iter()
            .map(|it| it.masked(masker))
            .collect();
        self
    }

    /// Returns the message with its place and hints, as plain text.
    pub fn in_full(&self) -> String {
        let mut text = match &self.place {
            Some(place) => format!("{}:{}: {}", place.path, place.line, self.message),
            None => self.message.clone(),
        };
        let label = self.place.iter().map(|place| &place.label);
        for hint in label.chain(&self.hints) {
            if !hint.is_empty() {
                text.push_str("\nhint: ");
                text.push_str(hint);
            }
        }
        for other in &self.others {
            text += &format!("\n{}", other.in_full());
        }
        text
    }
}

/// Returns an error and its causes on one line.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    let mut source = error.source();
    while let Some(cause) = source {
        let words = cause.to_string();
        if !text.contains(&words) {
            text = format!("{text}: {words}");
        }
        source = cause.source();
    }
    text
}
