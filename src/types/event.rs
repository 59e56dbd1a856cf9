//! What happens in a run. The terminal, `--json`, `--jsonl` and the session log all read these.

use std::fmt;

use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

use super::arguments::Json;
use super::call::{Call, DecidedBy};
use super::error::{Error, Result, Status};
use super::message::{Message, Reply, Usage};
use crate::text::count;

/// One thing that happened. Those that serialize are the lines of `--jsonl`.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// A message from the user's side joins the conversation.
    #[serde(skip)]
    Message(Message),
    /// A message from the loop itself, which joins the conversation as the user's.
    #[serde(skip)]
    Reminder {
        text: String,
        /// It asks only for the answer again, in the schema's form.
        is_closing: bool,
    },
    /// The model has replied. A reply that is not `kept` stays out of the conversation.
    Reply {
        #[serde(skip)]
        reply: Reply,
        #[serde(skip)]
        kept: bool,
        /// Random text from which the keys of its calls are made, so that every copy of the log
        /// gives the same ones.
        #[serde(skip)]
        nonce: String,
        /// What it took with its request, estimated if the server did not count. It is not logged.
        #[serde(skip)]
        tokens: u64,
        #[serde(flatten)]
        request: RequestStats,
    },
    /// Tool search is on, and these matches for the first question are offered from now on.
    #[serde(skip)]
    Offer { matches: Vec<String> },
    /// The last question, and all that followed it, leaves the conversation.
    #[serde(skip)]
    Undo,
    /// A summary takes the place of the conversation so far.
    #[serde(skip)]
    Compacted { summary: String, usage: Usage },
    /// The model is about to be asked.
    Step { step: u32, session: Option<String> },
    /// Room has been made in the request, so that it fits the model's window.
    Context(ContextChange),
    /// The request as sent, under `-v` only.
    Request { url: String, body: String },
    /// A piece of the reply's text.
    Text { text: String },
    /// A piece of the model's reasoning.
    Reasoning { text: String },
    /// The request failed, and is sent again after a wait.
    Retry {
        attempt: u32,
        wait_ms: u64,
        reason: String,
    },
    /// The request failed for good, and goes to another provider. Any text so far is void.
    Fallback {
        provider: String,
        reason: String,
        /// No other row of a batch has reported this change of provider.
        #[serde(skip)]
        is_first: bool,
    },
    /// A call has been read and checked; nothing has run yet.
    Call(Call),
    /// A call has been approved and is about to run.
    Started {
        id: String,
        name: String,
        read_only: bool,
        started_at: Option<String>,
        decided_by: Option<DecidedBy>,
        #[serde(skip)]
        key: Option<String>,
    },
    /// A call that was announced as started is known to have done nothing, and waits again.
    #[serde(skip)]
    NotSent { id: String },
    /// A running call has printed `text`. A last line that ends in `\r` is not finished yet, and
    /// comes again.
    Output {
        id: String,
        stream: Stream,
        text: String,
    },
    /// A call has ended.
    Result(Call),
    /// The run has ended.
    End(Report),
}

impl Event {
    /// Returns whether it is a line of `--jsonl`. The others only change the conversation.
    pub fn is_public(&self) -> bool {
        !matches!(
            self,
            Self::Message(_)
                | Self::Reminder { .. }
                | Self::Offer { .. }
                | Self::NotSent { .. }
                | Self::Undo
                | Self::Compacted { .. }
        )
    }
}

/// Describes a change of provider on one line.
pub fn fallback_notice(reason: &str, provider: &str) -> String {
    format!("{reason}; falling back to {provider}")
}

/// What one request took, with its retries.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RequestStats {
    pub model: String,
    /// None if the server did not count.
    pub usage: Option<Usage>,
    /// In RFC 3339. Logs before format 4 have no times.
    pub started_at: Option<String>,
    pub duration_ms: u64,
}

/// One of a tool's two outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Stdout,
    Stderr,
}

/// What is left out of the requests from now on. Logs store it, without its hint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ContextChange {
    /// The window, in tokens.
    pub window: u64,
    /// The estimated size of the request, in tokens.
    pub tokens: u64,
    /// How many results have been replaced by a note.
    pub elided: usize,
    /// How many messages are folded into a note.
    pub folded: usize,
    /// How many results are cut.
    pub cut: usize,
    /// How to get a larger window. It is given once.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

/// One line for a person.
impl fmt::Display for ContextChange {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut parts = Vec::new();
        if self.elided > 0 {
            parts.push(format!("{} left out", count(self.elided, "old result")));
        }
        if self.folded > 0 {
            parts.push(format!("{} folded", count(self.folded, "message")));
        }
        if self.cut > 0 {
            parts.push(format!("{} cut", count(self.cut, "result")));
        }
        let window = HumanCount(self.window);
        let parts = parts.join(", ");
        write!(
            formatter,
            "to fit the context window of {window} tokens: {parts}"
        )?;
        if let Some(hint) = &self.hint {
            write!(formatter, "; {hint}")?;
        }
        Ok(())
    }
}

/// The outcome of a run: the `--json` object.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub status: Status,
    pub answer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
    pub error: Option<Failure>,
    pub model: Option<String>,
    pub session: Option<String>,
    pub steps: u32,
    pub usage: Usage,
    pub calls: Vec<Call>,
    pub duration_ms: u64,
}

/// An error as a program is told of it. Logs store it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub code: String,
    pub message: String,
}

/// A consumer of events.
pub trait Sink {
    /// Takes one event. An error ends the run.
    fn accept(&self, event: &Event) -> Result<()>;

    /// Returns whether it has a use for `Event::Output`, which costs a little to make.
    fn wants_output(&self) -> bool {
        false
    }

    /// Returns the `TRACEPARENT` of a call that has started, if it traces calls.
    fn traceparent(&self, _call_id: &str) -> Option<String> {
        None
    }
}

/// Passes each event to several sinks, in order.
impl Sink for Vec<&dyn Sink> {
    fn accept(&self, event: &Event) -> Result<()> {
        for sink in self {
            sink.accept(event)?;
        }
        Ok(())
    }

    fn wants_output(&self) -> bool {
        self.iter().any(|sink| sink.wants_output())
    }

    fn traceparent(&self, call_id: &str) -> Option<String> {
        self.iter().find_map(|sink| sink.traceparent(call_id))
    }
}

/// Ignores every event.
impl Sink for () {
    fn accept(&self, _: &Event) -> Result<()> {
        Ok(())
    }
}

impl Report {
    /// Returns the report of a run that failed before it began.
    pub fn of_failure(error: &Error) -> Self {
        let mut report = Self::default();
        report.fail(error);
        report
    }

    /// Marks the run as failed, with no answer.
    pub fn fail(&mut self, error: &Error) {
        self.status = error.status;
        self.answer = None;
        self.data = None;
        self.error = Some(Failure {
            code: error.kind.to_string(),
            message: error.in_full(),
        });
    }
}
