//! A tool call as people and programs are told of it.

use std::fmt::Display;

use serde::{Deserialize, Serialize, Serializer};

use super::arguments::Json;
use super::message::{Image, ToolCall, ToolOutput};
use crate::secrets::Masker;

/// One call, from when it is read to when it has ended. Its secrets are masked.
#[derive(Clone, Debug, Serialize)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Json,
    pub status: CallStatus,
    #[serde(flatten)]
    pub result: CallResult,
    #[serde(flatten)]
    pub preview: CallPreview,
    #[serde(flatten)]
    pub approval: CallApproval,
    /// Its `$ATLAS_CALL_ID`. Unlike the model's `id`, no other call anywhere has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// What a call would do, for whoever reviews it. An invalid call has none of this.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CallPreview {
    /// The command with its values, for a person to read.
    pub command: Option<String>,
    /// What else decides what it does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<Detail>,
    /// Changes whenever what would run changes. Only a call that has not ended has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// `details` has every variable that the call uses. Logs before format 3 have none.
    #[serde(skip)]
    pub lists_variables: bool,
    /// `details` has every link that its paths go through. Logs before format 4 have none.
    #[serde(skip)]
    pub lists_links: bool,
}

/// Why a call may or may not run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CallApproval {
    pub decided_by: Option<DecidedBy>,
    /// What `--by` or an approver said. It is not verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_by_name: Option<String>,
    /// The rule that asked about it, allowed it or denied it, as `FILE:LINE`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The `reason` of a rule that asks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// What else whoever is asked should know, such as that a value has no source.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cautions: Vec<String>,
}

/// What came of a call.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CallResult {
    pub exit_code: Option<i32>,
    /// What the model is told.
    pub output: Option<String>,
    pub duration_ms: u64,
    /// When it began to run, in RFC 3339.
    pub started_at: Option<String>,
    /// The last lines that a failed command wrote to stderr.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stderr: Option<String>,
    /// The last lines that a failed call wrote to stdout, if it wrote at most one to stderr.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stdout: Option<String>,
    /// The model got only the ends of its output.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    /// What the model is told after the output, such as that it is repeating itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// It was copied from a log that may have come from anywhere.
    #[serde(skip)]
    pub is_imported: bool,
    #[serde(skip)]
    pub images: Vec<Image>,
    /// The texts of files that it shows, or that the call wrote for the model.
    #[serde(skip)]
    pub seen: Vec<SeenText>,
}

/// A range of a file's text that the model has been given. Logs store it under these names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SeenText {
    /// The digest of the whole text.
    pub digest: String,
    pub start: usize,
    pub end: usize,
}

/// Where a call stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CallStatus {
    Ok,
    Failed,
    Timeout,
    Invalid,
    Declined,
    Pending,
    Interrupted,
}

/// Who or what let a call run, or kept it from running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DecidedBy {
    Person,
    Option,
    File,
    Rule,
    Approver,
    Resume,
}

/// Something beside its command that decides what a call does. It reads as `name: value`.
#[derive(Clone, Debug, PartialEq)]
pub struct Detail {
    pub name: String,
    pub value: String,
}

impl Detail {
    /// The name of the working folder, which differs between checkouts.
    pub const CWD: &str = "cwd";
    /// The name of what a write would change in its file.
    pub const DIFF: &str = "diff";
    /// The name of a path that goes through a link, with where it leads.
    pub const LINK: &str = "link";
    pub const STDIN: &str = "stdin";
    /// The name of an inherited variable that the call uses, with its value.
    pub const VARIABLE: &str = "variable";

    pub fn new(name: &str, value: impl Into<String>) -> Self {
        Self {
            name: name.to_owned(),
            value: value.into(),
        }
    }
}

impl Display for Detail {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.name, self.value)
    }
}

impl Serialize for Detail {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Call {
    /// Creates a call of which nothing is known yet but what was asked.
    pub fn pending(asked: &ToolCall, masker: &Masker) -> Self {
        let arguments = match asked.arguments.trim() {
            "" | "null" => "{}",
            _ => &asked.arguments,
        };
        Self {
            id: asked.id.clone(),
            name: masker.masked(&asked.name),
            arguments: Json::lenient(&masker.masked(arguments)),
            status: CallStatus::Pending,
            key: None,
            preview: CallPreview::default(),
            approval: CallApproval::default(),
            result: CallResult::default(),
        }
    }

    /// Ends the call, which drops its fingerprint. The model is told `output`.
    pub fn ended(mut self, status: CallStatus, output: impl Into<String>) -> Self {
        self.status = status;
        self.result.output = Some(output.into());
        self.preview.fingerprint = None;
        self
    }

    pub fn details(&self, name: &str) -> impl Iterator<Item = &str> {
        let named = self
            .preview
            .details
            .iter()
            .filter(move |it| it.name == name);
        named.map(|detail| detail.value.as_str())
    }

    pub fn detail(&self, name: &str) -> Option<&str> {
        self.details(name).next()
    }

    /// Joins the command and its details, except those that are compared on their own.
    pub fn description(&self) -> String {
        let mut text = self
            .preview
            .command
            .clone()
            .unwrap_or("(cannot run)".into());
        for detail in &self.preview.details {
            if ![Detail::CWD, Detail::DIFF, Detail::LINK, Detail::VARIABLE]
                .contains(&detail.name.as_str())
            {
                text += &format!("; {detail}");
            }
        }
        text
    }

    /// Returns the tool message of a call that has ended.
    pub fn tool_output(&self) -> ToolOutput {
        let mut text = self.result.output.clone().unwrap_or_default();
        if let Some(note) = &self.result.note {
            if !text.ends_with('\n') {
                text.push('\n');
            }
            text.push_str(note);
        }
        ToolOutput {
            text,
            images: self.result.images.clone(),
            is_error: self.status != CallStatus::Ok,
        }
    }
}
