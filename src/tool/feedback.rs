//! What the model is told about a call.

use super::backend::ToolExit;
use super::output::{Captured, KeptOutput};
use crate::config::tools::ToolLimits;
use crate::secrets::Masker;
use crate::text::clip;
use crate::types::call::{CallStatus, DecidedBy};

/// What the model is told of a call that succeeded and printed nothing.
pub const NO_OUTPUT: &str = "(no output)";
pub const NOT_REPEATED: &str = "This call was not run again: it has given the same result three \
    times running. Do something else, or answer with what you have.";
/// Logs hold this text, by which loop detection knows a copy.
pub const COPY_NOT_RUN: &str = "This call was not run, because it is a copy of an earlier call in \
    the same reply. See the result of that one.";
/// What is shown of an output so long that the model must search it anyway.
const EXCERPT_BYTES: usize = 16 * 1024;
const PIPES_LEFT_OPEN: &str = "[The command has exited, but something that it started still holds \
    its output open. Anything more that it prints is not read.]";
const INTERRUPTED: &str = "The call was interrupted while it ran, so its outcome is unknown.";

/// A call that has run, and what it printed.
pub struct CallExit<'a> {
    pub exit: &'a ToolExit,
    /// A halt came from outside, and not from the tool's timeout.
    pub was_cancelled: bool,
    pub stdout: &'a mut Captured,
    pub stderr: &'a mut Captured,
    /// Masked lines that follow the output, however much of it is cut.
    pub notes: &'a [String],
    pub limits: &'a ToolLimits,
    pub id: &'a str,
    /// The model has `read_output`.
    pub can_read_back: bool,
}

/// What the model is told of a call that has run.
pub struct Feedback {
    pub status: CallStatus,
    pub text: String,
    pub is_truncated: bool,
    /// All that it printed, if that was cut and could be kept.
    pub kept: Option<KeptOutput>,
}

/// Writes the result of a call whose arguments cannot be used. `unparsed` is given back when the
/// history cannot hold it.
pub fn invalid(problem: &str, unparsed: Option<&str>, masker: &Masker) -> String {
    let mut told = format!("Error: {}. Nothing was run.", masker.masked(problem));
    if let Some(text) = unparsed {
        told += &format!(" Received: {}", clip(&masker.masked(text), 2000));
    }
    told
}

/// Explains why a call with one of our masks in it is refused.
pub fn holds_mask(mask: &str) -> String {
    format!(
        "the arguments hold `{mask}`, which stands for a secret that you cannot see, and would \
         replace it. Change only the other parts, or leave this to the user"
    )
}

/// Explains why a call with one of our notes about omitted text in it is refused.
pub fn holds_note(note: &str) -> String {
    format!(
        "the arguments hold the note `{note}`, which stands for text that you were not given, and \
         would replace it. Read that text first, or change only the parts that you have seen"
    )
}

pub fn declined(decided_by: DecidedBy, reason: Option<&str>) -> String {
    let (sentence, whose) = match decided_by {
        DecidedBy::Rule | DecidedBy::Option => ("A rule forbids this call", "The"),
        DecidedBy::Approver => ("The approver declined this call", "The"),
        _ => ("The user declined this call", "Their"),
    };
    match reason {
        Some(reason) => format!("{sentence}, and it was not run. {whose} reason: {reason}"),
        None => format!("{sentence}, and it was not run."),
    }
}

/// Prefixes a result with a note that the user changed the arguments.
pub fn edited(arguments: &str, told: &str) -> String {
    format!("The user changed the arguments to {arguments} before the call ran.\n{told}")
}

/// Writes the note that follows a result which the same call has given `count` times in a row.
pub fn loop_note(count: u32) -> String {
    format!("[This same call has now given this same result {count} times running.]")
}

impl CallExit<'_> {
    /// Describes the outcome and the output, within the tool's `max_output`.
    pub fn feedback(mut self, masker: &Masker) -> Feedback {
        let (status, headline) = self.outcome(masker);
        let shows_stderr = !self.stderr.is_empty()
            && (headline.is_some()
                || matches!(
                    self.exit,
                    ToolExit::Exited {
                        has_pipeline: true,
                        ..
                    }
                ));
        // The two streams share the cap, and a short one leaves the other its room.
        let mut cap = self.limits.max_output;
        let length = self.stdout.len() + if shows_stderr { self.stderr.len() } else { 0 };
        if self.limits.has_default_max_output && self.can_read_back && length > 2 * cap {
            cap = EXCERPT_BYTES;
        }
        let stderr_room = match (shows_stderr, &headline) {
            (false, _) => 0,
            (true, None) => self.stderr.len().min(cap / 2).min(2048),
            (true, Some(_)) => self
                .stderr
                .len()
                .min((cap / 2).max(cap.saturating_sub(self.stdout.len()))),
        };
        let stdout_room = cap - stderr_room;
        let is_truncated =
            self.stdout.len() > stdout_room || (shows_stderr && self.stderr.len() > stderr_room);
        let kept = if is_truncated {
            self.keep(shows_stderr)
        } else {
            None
        };
        let call = kept.is_some().then_some(self.id);

        let stdout = self.stdout.excerpt(stdout_room, call);
        let mut text = match headline {
            None => stdout,
            Some(headline) if stdout.is_empty() => headline,
            Some(headline) if matches!(self.exit, ToolExit::Errored(_)) => {
                format!("{headline}:\n{stdout}")
            }
            Some(headline) => format!("{headline}\nstdout:\n{stdout}"),
        };
        if shows_stderr {
            let stderr = self.stderr.excerpt(stderr_room, call);
            text = format!("{}\nstderr:\n{stderr}", text.trim_end_matches('\n'));
        }
        if matches!(
            self.exit,
            ToolExit::Exited {
                left_pipes_open: true,
                ..
            }
        ) {
            text = format!("{}\n{PIPES_LEFT_OPEN}", text.trim_end_matches('\n'));
        }
        for note in self.notes {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text += &format!("[{note}]");
        }
        Feedback {
            status,
            text,
            is_truncated,
            kept,
        }
    }

    /// Returns the status, and the sentence that comes before the output unless that speaks for
    /// itself.
    fn outcome(&self, masker: &Masker) -> (CallStatus, Option<String>) {
        let timeout = humantime::format_duration(self.limits.timeout);
        let (status, headline) = match self.exit {
            ToolExit::Exited {
                is_success: true, ..
            }
            | ToolExit::Answered { .. } => {
                let is_silent = self.stdout.is_empty() && self.notes.is_empty();
                return (CallStatus::Ok, is_silent.then(|| NO_OUTPUT.into()));
            }
            ToolExit::Exited { code, .. } => (
                CallStatus::Failed,
                format!("The command failed with exit status {code}."),
            ),
            ToolExit::Signalled(signal) => (
                CallStatus::Failed,
                format!("The command was killed by signal {signal}."),
            ),
            ToolExit::Errored(sentence) => (CallStatus::Failed, masker.masked(sentence)),
            ToolExit::Halted | ToolExit::Abandoned if self.was_cancelled => {
                (CallStatus::Interrupted, INTERRUPTED.to_owned())
            }
            ToolExit::Halted => (
                CallStatus::Timeout,
                format!("The call timed out after {timeout} and was ended."),
            ),
            ToolExit::Abandoned => {
                let sentence = format!(
                    "The call timed out after {timeout}. The server may have gone on with it, \
                     so its outcome is unknown."
                );
                (CallStatus::Timeout, sentence)
            }
            ToolExit::Refused(problem) => (CallStatus::Invalid, invalid(problem, None, masker)),
            ToolExit::Broken(cause)
            | ToolExit::OutOfResources(cause)
            | ToolExit::NeedsSignIn { message: cause, .. } => (
                CallStatus::Failed,
                format!("Error: {}", masker.masked(cause)),
            ),
        };
        (status, Some(headline))
    }

    fn keep(&mut self, with_stderr: bool) -> Option<KeptOutput> {
        let mut kept = KeptOutput::default();
        if !self.stdout.is_empty() && !self.stdout.keep(&mut kept) {
            return None;
        }
        if with_stderr {
            if !self.stdout.is_empty() {
                kept.push_text("\nstderr:\n");
            }
            if !self.stderr.keep(&mut kept) {
                return None;
            }
        }
        Some(kept)
    }
}
