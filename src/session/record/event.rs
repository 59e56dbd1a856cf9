//! The lines of a log.
//!
//! Statuses and `decided_by` are stored under the names that `--json` gives them, which are a
//! promise to scripts too.

use serde::{Deserialize, Serialize};

use super::setup::Setup;
use crate::secrets::Masker;
use crate::types::arguments::Json;
use crate::types::call::{self as live, CallStatus, DecidedBy, Detail, SeenText};
use crate::types::error::Status;
use crate::types::event::{ContextChange, Event, Failure, Report, RequestStats};
use crate::types::message::{Image, Message, Reply, Usage};

/// The format that is written. Every earlier one is read.
pub const VERSION: u32 = 4;

/// One line. To log another event, add a variant here and an arm to each of `of_event` and
/// `into_event`. A new field needs a default, so that older logs can still be read.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Session(Header),
    Setup(Box<Setup>),
    Message {
        message: Message,
    },
    Reminder {
        text: String,
        /// Format 1 had no other kind.
        #[serde(default = "yes")]
        closing: bool,
    },
    Reply {
        reply: Reply,
        kept: bool,
        #[serde(default)]
        nonce: String,
        #[serde(default)]
        started_at: Option<String>,
        #[serde(default)]
        duration_ms: u64,
    },
    Call(Call),
    Started {
        id: String,
        name: String,
        read_only: bool,
        #[serde(default)]
        started_at: Option<String>,
        #[serde(default)]
        decided_by: Option<DecidedBy>,
        #[serde(default)]
        key: Option<String>,
    },
    NotSent {
        id: String,
    },
    Result(Call),
    Context(ContextChange),
    Offer {
        matches: Vec<String>,
    },
    Undo,
    Compacted {
        summary: String,
        usage: Usage,
    },
    End {
        status: Status,
        error: Option<Failure>,
        steps: u32,
        usage: Usage,
        duration_ms: u64,
    },
}

/// The first line of a log, and the line before the first of a newer format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub version: u32,
    pub created: String,
    /// Where it was begun. A recording has none, as it is meant to be shared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
}

/// A call, as it was shown or as it ended. Its fields and their order differ from those of `--json`.
#[derive(Serialize, Deserialize)]
pub struct Call {
    id: String,
    name: String,
    arguments: Json,
    status: CallStatus,
    exit_code: Option<i32>,
    output: Option<String>,
    duration_ms: u64,
    command: Option<String>,
    #[serde(default)]
    started_at: Option<String>,
    #[serde(default)]
    decided_by: Option<DecidedBy>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rule: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decided_by_name: Option<String>,
    /// Each is `name: value`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    details: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fingerprint: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    stderr: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    seen: Vec<SeenText>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    lists_variables: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    lists_links: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    imported: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    cautions: Vec<String>,
}

fn yes() -> bool {
    true
}

impl Record {
    /// Returns the line for an event, if it is one that is logged.
    pub fn of_event(event: &Event) -> Option<Self> {
        Some(match event {
            Event::Message(message) => Self::Message {
                message: message.clone(),
            },
            Event::Reminder { text, is_closing } => Self::Reminder {
                text: text.clone(),
                closing: *is_closing,
            },
            Event::Reply {
                reply,
                kept,
                nonce,
                request,
                ..
            } => Self::Reply {
                reply: reply.clone(),
                kept: *kept,
                nonce: nonce.clone(),
                started_at: request.started_at.clone(),
                duration_ms: request.duration_ms,
            },
            Event::Call(call) => Self::Call(call.clone().into()),
            Event::Started {
                id,
                name,
                read_only,
                started_at,
                decided_by,
                key,
            } => Self::Started {
                id: id.clone(),
                name: name.clone(),
                read_only: *read_only,
                started_at: started_at.clone(),
                decided_by: *decided_by,
                key: key.clone(),
            },
            Event::NotSent { id } => Self::NotSent { id: id.clone() },
            Event::Result(call) => Self::Result(call.clone().into()),
            Event::Context(change) => Self::Context(ContextChange {
                hint: None,
                ..*change
            }),
            Event::Offer { matches } => Self::Offer {
                matches: matches.clone(),
            },
            Event::Undo => Self::Undo,
            Event::Compacted { summary, usage } => Self::Compacted {
                summary: summary.clone(),
                usage: *usage,
            },
            Event::End(report) => Self::End {
                status: report.status,
                error: report.error.clone(),
                steps: report.steps,
                usage: report.usage,
                duration_ms: report.duration_ms,
            },
            Event::Step { .. }
            | Event::Request { .. }
            | Event::Text { .. }
            | Event::Reasoning { .. }
            | Event::Retry { .. }
            | Event::Fallback { .. }
            | Event::Output { .. } => return None,
        })
    }

    /// Returns the line for a recording, which is meant to be shared.
    pub fn for_recording(event: &Event) -> Option<Self> {
        match event {
            Event::Message(message) => Some(Self::Message {
                message: message.without_credentials(),
            }),
            Event::Compacted { summary, usage } => Some(Self::Compacted {
                summary: Masker::of_shapes(summary).masked(summary),
                usage: *usage,
            }),
            other => Self::of_event(other),
        }
    }

    /// Returns the event that a line holds, unless it is a header or a setup.
    pub fn into_event(self) -> Option<Event> {
        Some(match self {
            Self::Session(_) | Self::Setup(_) => return None,
            Self::Message { message } => Event::Message(message),
            Self::Reminder { text, closing } => Event::Reminder {
                text,
                is_closing: closing,
            },
            Self::Reply {
                reply,
                kept,
                nonce,
                started_at,
                duration_ms,
            } => Event::Reply {
                request: RequestStats {
                    usage: reply.usage,
                    started_at,
                    duration_ms,
                    ..RequestStats::default()
                },
                reply,
                kept,
                nonce,
                tokens: 0,
            },
            Self::Call(call) => Event::Call(call.into()),
            Self::Started {
                id,
                name,
                read_only,
                started_at,
                decided_by,
                key,
            } => Event::Started {
                id,
                name,
                read_only,
                started_at,
                decided_by,
                key,
            },
            Self::NotSent { id } => Event::NotSent { id },
            Self::Result(call) => Event::Result(call.into()),
            Self::Context(change) => Event::Context(change),
            Self::Offer { matches } => Event::Offer { matches },
            Self::Undo => Event::Undo,
            Self::Compacted { summary, usage } => Event::Compacted { summary, usage },
            Self::End {
                status,
                error,
                steps,
                usage,
                duration_ms,
            } => Event::End(Report {
                status,
                error,
                steps,
                usage,
                duration_ms,
                ..Report::default()
            }),
        })
    }
}

impl From<live::Call> for Call {
    fn from(call: live::Call) -> Self {
        Self {
            id: call.id,
            name: call.name,
            arguments: call.arguments,
            status: call.status,
            exit_code: call.result.exit_code,
            output: call.result.output,
            duration_ms: call.result.duration_ms,
            command: call.preview.command,
            started_at: call.result.started_at,
            decided_by: call.approval.decided_by,
            rule: call.approval.rule,
            decided_by_name: call.approval.decided_by_name,
            details: call.preview.details.iter().map(Detail::to_string).collect(),
            fingerprint: call.preview.fingerprint,
            key: call.key,
            stderr: call.result.stderr,
            truncated: call.result.truncated,
            note: call.result.note,
            images: call.result.images,
            seen: call.result.seen,
            imported: call.result.is_imported,
            reason: call.approval.reason,
            cautions: call.approval.cautions,
            lists_links: call.preview.lists_links && call.status == CallStatus::Pending,
            lists_variables: call.preview.lists_variables && call.status == CallStatus::Pending,
        }
    }
}

impl From<Call> for live::Call {
    fn from(call: Call) -> Self {
        let detail = |line: &String| {
            let (name, value) = line.split_once(": ").unwrap_or((line, ""));
            Detail::new(name, value)
        };
        Self {
            id: call.id,
            name: call.name,
            arguments: call.arguments,
            status: call.status,
            key: call.key,
            preview: live::CallPreview {
                command: call.command,
                details: call.details.iter().map(detail).collect(),
                fingerprint: call.fingerprint,
                lists_variables: call.lists_variables,
                lists_links: call.lists_links,
            },
            approval: live::CallApproval {
                decided_by: call.decided_by,
                rule: call.rule,
                reason: call.reason,
                cautions: call.cautions,
                decided_by_name: call.decided_by_name,
            },
            result: live::CallResult {
                started_at: call.started_at,
                duration_ms: call.duration_ms,
                exit_code: call.exit_code,
                output: call.output,
                stderr: call.stderr,
                stdout: None,
                truncated: call.truncated,
                note: call.note,
                images: call.images,
                seen: call.seen,
                is_imported: call.imported,
            },
        }
    }
}
