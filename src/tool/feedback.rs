//! What the model is told about a call.

use super::{ToolExit, Toolbox};
use crate::config::ToolLimits;
use crate::process::Capture;
use crate::secrets::Masker;
use crate::text::clip;
use crate::types::event::CallStatus;

pub fn unknown_tool(name: &str, toolbox: &Toolbox) -> String {
    let names = toolbox.names().collect::<Vec<_>>().join(", ");
    let choices = if names.is_empty() {
        "No tools are available.".into()
    } else {
        format!("The tools are: {}.", clip(&names, 2000))
    };
    format!(
        "Error: there is no tool named `{}`. {choices}",
        clip(&toolbox.secrets.masker.masked(name), 100)
    )
}

/// `unparsed` is given back when the history cannot hold it.
pub fn invalid(problem: &str, unparsed: Option<&str>, masker: &Masker) -> String {
    let received = unparsed
        .map(|text| format!(" Received: {}", clip(&masker.masked(text), 2000)))
        .unwrap_or_default();
    format!(
        "Error: {}. Nothing was run.{received}",
        masker.masked(problem)
    )
}

pub fn declined(reason: Option<&str>) -> String {
    let reason = reason
        .map(|reason| format!(" Their reason: {reason}"))
        .unwrap_or_default();
    format!("The user declined this call, and it was not run.{reason}")
}

pub fn edited(arguments: &str, told: &str) -> String {
    format!("The user changed the arguments to {arguments} before the call ran.\n{told}")
}

/// `stopped` says that a halt came from outside, and not from the tool's timeout.
pub fn ran(
    ending: &ToolExit,
    stopped: bool,
    [stdout, stderr]: [&Capture; 2],
    rules: &ToolLimits,
    masker: &Masker,
) -> (CallStatus, String) {
    let cap = rules.max_output;
    let (status, mut told) = match ending {
        ToolExit::Finished { ok: true, .. } if stdout.size() > 0 => {
            return (CallStatus::Ok, stdout.text(cap, masker));
        }
        ToolExit::Finished { ok: true, .. } => (CallStatus::Ok, "(no output)".to_owned()),
        ToolExit::Finished { code: None, .. } => {
            return (
                CallStatus::Failed,
                format!("The tool reported an error:\n{}", stdout.text(cap, masker)),
            );
        }
        ToolExit::Finished {
            code: Some(code), ..
        } => (
            CallStatus::Failed,
            format!("The command failed with exit status {code}."),
        ),
        ToolExit::Signalled(signal) => (
            CallStatus::Failed,
            format!("The command was killed by signal {signal}."),
        ),
        ToolExit::Halted if stopped => (
            CallStatus::Interrupted,
            "The call was interrupted while it ran, so its outcome is unknown.".to_owned(),
        ),
        ToolExit::Halted => (
            CallStatus::Timeout,
            format!(
                "The call timed out after {} and was ended.",
                humantime::format_duration(rules.timeout)
            ),
        ),
        ToolExit::Refused(problem) => (CallStatus::Invalid, invalid(problem, None, masker)),
        ToolExit::Broken(cause) => (
            CallStatus::Failed,
            format!("Error: {}", masker.masked(cause)),
        ),
    };
    // The two streams share the cap, and a short one leaves the other its room.
    let for_stderr = stderr
        .size()
        .min((cap / 2).max(cap.saturating_sub(stdout.size())));
    for (name, capture, room) in [
        ("stdout", stdout, cap - for_stderr),
        ("stderr", stderr, for_stderr),
    ] {
        if capture.size() > 0 {
            told = format!(
                "{}\n{name}:\n{}",
                told.trim_end_matches('\n'),
                capture.text(room, masker)
            );
        }
    }
    (status, told)
}
