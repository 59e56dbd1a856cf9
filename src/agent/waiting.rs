//! Takes up the calls that an earlier run left without a result.

use super::{Journal, OpenCall};
use crate::tool::{Gate, PreparedCall};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Call, CallStatus, Event};
use crate::types::message::ToolCall;

/// Plans those that never started. One that did is not repeated.
pub fn plan(gate: Gate, journal: &Journal) -> Result<Vec<PreparedCall>> {
    let waiting: Vec<OpenCall> = journal.conversation().waiting().cloned().collect();
    let mut planned = Vec::new();
    for OpenCall {
        asked,
        shown,
        started,
        ..
    } in waiting
    {
        if started {
            let call = shown.unwrap_or_else(|| {
                Call::pending(&asked.id, &asked.name, &asked.arguments, gate.masker())
            });
            journal.record(Event::Result(
                call.ended(CallStatus::Interrupted, OpenCall::OUTCOME_UNKNOWN),
            ))?;
        } else {
            planned.push(shown.map_or_else(
                || gate.plan(&asked),
                |shown| as_reviewed(gate, &asked, &shown),
            )?);
        }
    }
    Ok(planned)
}

/// The call, if it would still run what was `shown`.
fn as_reviewed(gate: Gate, asked: &ToolCall, shown: &Call) -> Result<PreparedCall> {
    let masker = gate.masker();
    let mut now = gate.plan(asked)?;
    if now.call.fingerprint != shown.fingerprint {
        // The log holds no secret. Only the right one gives the fingerprint, so a log cannot ask for another.
        now = gate.plan(&ToolCall {
            arguments: masker.restored_json(&asked.arguments),
            ..asked.clone()
        })?;
    }
    let [before, after] = [shown, &now.call].map(|call| masker.masked(&description(call)));
    if now.call.fingerprint == shown.fingerprint && before == after {
        return Ok(now);
    }
    let message = format!(
        "the command of the waiting call to `{}` has changed, so it was not run",
        asked.name
    );
    let error = Error::usage(ErrorKind::CommandChanged, message);
    let error = if before == after {
        error.hint("it differs in its `cwd`, or in a masked secret")
    } else {
        error
            .hint(format!("then: {before}"))
            .hint(format!("now:  {after}"))
    };
    Err(error.hint("restore the tools file, or leave the call behind with `atlas-tools ask -c …`"))
}

/// What a reviewer went by, less the folder, which may be another checkout by now.
fn description(call: &Call) -> String {
    let details = call
        .details
        .iter()
        .map(String::as_str)
        .filter(|detail| !detail.starts_with("cwd: "));
    [call.command.as_deref().unwrap_or("(cannot run)")]
        .into_iter()
        .chain(details)
        .collect::<Vec<_>>()
        .join("; ")
}
