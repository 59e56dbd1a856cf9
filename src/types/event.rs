//! What happens in a run. The terminal, `--json`, `--jsonl` and the session log all read these.

use serde::{Deserialize, Serialize};

use crate::secrets::Masker;
use crate::types::arguments::Json;
use crate::types::error::{Error, Result, Status};
use crate::types::message::{Finish, Message, Reply, Usage};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// A message from the user's side joins the conversation.
    Message {
        message: Message,
    },
    /// The loop asks for the answer in the schema's form. It joins the conversation as the user's.
    Reminder {
        text: String,
    },
    /// The model is about to be asked.
    Step {
        step: u32,
    },
    /// The request as sent, under `-v` only.
    Request {
        url: String,
        body: String,
    },
    Text {
        text: String,
    },
    Reasoning {
        text: String,
    },
    /// The request failed, and is sent again after a wait.
    Retry {
        attempt: u32,
        wait_ms: u64,
        reason: String,
    },
    /// The model has replied. A reply that is not `kept` stays out of the conversation.
    Reply {
        reply: Reply,
        kept: bool,
    },
    /// A call has been read and checked; nothing has run yet.
    Call(Call),
    /// A call has been approved and is about to run.
    Started {
        id: String,
        name: String,
        read_only: bool,
    },
    Result(Call),
    End(Report),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Json,
    pub status: CallStatus,
    pub exit_code: Option<i32>,
    /// What the model is told.
    pub output: Option<String>,
    pub duration_ms: u64,
    /// The command with its values, for a person to read.
    pub command: Option<String>,
    /// What else decides what it does, such as `stdin: …`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// Changes whenever what would run changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The last lines that a failed command wrote to stderr.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    Ok,
    Failed,
    Timeout,
    Invalid,
    Declined,
    Pending,
    Interrupted,
}

/// The outcome of a run: the `--json` object.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub status: Status,
    pub answer: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
    pub error: Option<Failure>,
    pub model: Option<String>,
    pub session: Option<String>,
    pub steps: u32,
    pub usage: Usage,
    pub calls: Vec<Call>,
    pub duration_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    pub code: String,
    pub message: String,
}

/// A consumer of events. An error from it ends the run.
pub trait Sink {
    fn accept(&self, event: &Event) -> Result<()>;
}

impl Sink for Vec<&dyn Sink> {
    fn accept(&self, event: &Event) -> Result<()> {
        self.iter().try_for_each(|sink| sink.accept(event))
    }
}

impl Sink for () {
    fn accept(&self, _: &Event) -> Result<()> {
        Ok(())
    }
}

impl Event {
    /// Streamed text is masked as a stream instead, and calls by the gate that makes them.
    pub fn mask(&mut self, masker: &Masker) {
        match self {
            Self::Message { message } => message.mask(masker),
            Self::Request { url, body } => {
                [url, body].into_iter().for_each(|text| masker.apply(text))
            }
            Self::Retry { reason: text, .. } | Self::Reminder { text } => masker.apply(text),
            Self::Reply { reply, .. } => {
                reply.message.mask(masker);
                if let Finish::Refused(words) = &mut reply.finish {
                    masker.apply(words);
                }
            }
            _ => {}
        }
    }
}

impl Call {
    /// A call of which nothing is known yet but what was asked.
    pub fn pending(id: &str, name: &str, arguments: &str, masker: &Masker) -> Self {
        let arguments = if matches!(arguments.trim(), "" | "null") {
            "{}"
        } else {
            arguments
        };
        Self {
            id: id.to_owned(),
            name: masker.masked(name),
            arguments: Json::lenient(&masker.masked(arguments)),
            status: CallStatus::Pending,
            exit_code: None,
            output: None,
            duration_ms: 0,
            command: None,
            details: Vec::new(),
            fingerprint: None,
            stderr: None,
        }
    }

    pub fn show(&mut self, command: String, details: &[(&str, String)]) {
        self.command = Some(command);
        self.details = details
            .iter()
            .map(|(name, value)| format!("{name}: {value}"))
            .collect();
    }

    pub fn ended(self, status: CallStatus, output: impl Into<String>) -> Self {
        Self {
            status,
            output: Some(output.into()),
            fingerprint: None,
            ..self
        }
    }
}

impl Report {
    pub fn of_failure(error: &Error) -> Self {
        let mut report = Self::default();
        report.fail(error);
        report
    }

    pub fn fail(&mut self, error: &Error) {
        self.status = error.status;
        (self.answer, self.data) = (None, None);
        self.error = Some(Failure {
            code: error.kind.to_string(),
            message: error.in_full(),
        });
    }
}
