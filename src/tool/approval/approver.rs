//! The interface for asking about a call that the policy does not decide.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use similar::TextDiff;

use crate::config::tools::Rule;
use crate::secrets::Masker;
use crate::types::arguments::Json;
use crate::types::call::{Call, DecidedBy, Detail};
use crate::types::cancel::Cancellation;
use crate::types::error::Result;
use crate::types::message::Message;

/// After this, a diff is still right but may not be the shortest.
const DIFF_TIME: Duration = Duration::from_secs(1);

/// Decides single calls: a person at the terminal, or a command that stands in for one.
pub trait Approver {
    /// Says who is recorded as `decided_by`.
    fn role(&self) -> DecidedBy;

    fn is_available(&self) -> bool {
        true
    }

    /// Cleans up after the questions of one turn.
    fn end_of_turn(&self) {}

    /// Asks about one call, and waits for the answer or for a request to stop.
    fn ask<'a>(
        &'a self,
        question: Question<'a>,
        cancellation: &'a Cancellation,
    ) -> LocalBoxFuture<'a, Result<Decision>>;
}

/// The job that a call is part of. Its secrets are not masked.
#[derive(Clone, Copy, Default)]
pub struct Occasion<'a> {
    pub session: Option<&'a str>,
    pub task: Option<&'a str>,
    /// The id of a batch's row.
    pub row: Option<&'a Json>,
    /// The user's latest message.
    pub question: Option<&'a Message>,
}

/// One call that needs a decision. Its secrets are masked.
pub struct Question<'a> {
    pub call: &'a Call,
    pub occasion: Occasion<'a>,
    /// For whatever is shown of `occasion`.
    pub masker: &'a Masker,
    /// The rule that asks, if it is a rule that does.
    pub rule: Option<&'a Rule>,
    /// The call in a form that is easier to read, if it has an argument of several lines.
    pub outline: Option<&'a Outline>,
    /// What the call would do to a file, if its tool has `diff`.
    pub change: Option<&'a FileChange>,
    /// The arguments to offer for editing, as JSON: the call's, or an edit that was not taken.
    pub draft: &'a str,
    /// Why the question is asked again.
    pub problem: Option<&'a str>,
}

/// A call whose long arguments stand apart, each with `{{name}}` in its place.
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    pub command: String,
    pub details: Vec<Detail>,
    /// Those arguments, by name.
    pub blocks: Vec<Detail>,
}

/// The text of a file before and after a call that writes it.
#[derive(Clone, Debug, PartialEq)]
pub struct FileChange {
    pub path: String,
    /// The inputs whose text the change shows, so that they need not be shown again.
    pub inputs: Vec<String>,
    /// None if there is no such file yet.
    pub old: Option<String>,
    pub new: String,
}

impl FileChange {
    pub fn diff(&self) -> TextDiff<'_, '_, str> {
        // Split at line feeds alone, so that a carriage return stays in sight.
        let old = self.old.as_deref().unwrap_or_default();
        let old_lines: Vec<_> = old.split_inclusive('\n').collect();
        let new_lines: Vec<_> = self.new.split_inclusive('\n').collect();
        TextDiff::configure()
            .timeout(DIFF_TIME)
            .newline_terminated(true)
            .diff_slices(&old_lines, &new_lines)
    }
}

/// An approver's answer.
#[derive(Debug, PartialEq)]
pub enum Decision {
    Approve,
    /// Approves, and says who did. The name is not verified.
    ApproveAs(String),
    /// Approves this call, and later ones of this tool about which no rule asks.
    Always,
    /// With the reason, if one was given.
    Decline(Option<String>),
    /// Other arguments, as JSON. The call is judged again with them.
    Edit(String),
    /// There is no decision, for this reason, so the call goes on waiting.
    Undecided(String),
}
