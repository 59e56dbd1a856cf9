//! Resumes the calls that an earlier run left without a result.

use super::decisions::{Decisions, check_same_variables};
use super::open_calls::OpenCall;
use crate::secrets::Masker;
use crate::tool::{PreparedCall, Toolbox, check_same_links};
use crate::types::call::{Call, CallStatus, Detail};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::ToolCall;

/// Returns the result of a call that started and never ended. It is not repeated.
pub fn interrupted(open: &OpenCall, masker: &Masker) -> Call {
    let call = open
        .latest
        .clone()
        .unwrap_or_else(|| Call::pending(&open.asked, masker));
    call.ended(CallStatus::Interrupted, OpenCall::OUTCOME_UNKNOWN)
}

/// Prepares a call that never started, if it would still run what was shown.
pub fn prepare(open: &OpenCall, toolbox: &Toolbox, decisions: &Decisions) -> Result<PreparedCall> {
    let as_asked = || PreparedCall::new(&open.asked, open.key.as_deref(), toolbox);
    let mut prepared = match &open.shown {
        Some(shown) if !decisions.declines(&shown.id) => {
            let reviewed = as_reviewed(open, shown, toolbox, decisions);
            match reviewed.map_err(|error| with_way_on(error, &shown.id, decisions)) {
                Err(error) if decisions.shows_changed_calls => {
                    let changed = as_asked()?;
                    // With the wrong tools file, the model would be told that the call is invalid.
                    let is_valid = changed.call.preview.command.is_some();
                    return if is_valid { Ok(changed) } else { Err(error) };
                }
                prepared => prepared?,
            }
        }
        _ => as_asked()?,
    };
    decisions.apply(&mut prepared, open.latest.as_ref());
    Ok(prepared)
}

fn as_reviewed(
    open: &OpenCall,
    shown: &Call,
    toolbox: &Toolbox,
    decisions: &Decisions,
) -> Result<PreparedCall> {
    let asked = &open.asked;
    let masker = &toolbox.secrets.masker;
    let now = with_secrets_restored(open, shown, toolbox)?;
    check_same_links(shown, &now.call)?;
    check_same_file(shown, &now.call)?;
    check_same_variables(shown, &now.call)?;
    let before = masker.masked(&shown.description());
    let after = masker.masked(&now.call.description());
    let is_unchanged = before == after && now.call.preview.fingerprint == shown.preview.fingerprint;
    if is_unchanged
        || decisions
            .is_same_call
            .is_some_and(|is_same| is_same(shown, &now.call, masker))
    {
        return Ok(now);
    }
    let name = &asked.name;
    let message =
        format!("the command of the waiting call to `{name}` has changed, so it was not run");
    let mut error = Error::usage(ErrorKind::CommandChanged, message);
    if before == after {
        error = error.hint("it differs in its `cwd`, or in a masked secret");
    } else {
        error = error
            .hint(format!("then: {before}"))
            .hint(format!("now:  {after}"));
    }
    Err(error)
}

fn with_way_on(error: Error, id: &str, decisions: &Decisions) -> Error {
    match decisions.hint_if_changed {
        _ if error.kind != ErrorKind::CommandChanged => error,
        Some(hint) => error.hint(hint),
        None => error.hint(format!("undo the change, or go on with --decline {id}")),
    }
}

/// Returns the call with the secrets that the log has masked. Only the right ones give the
/// fingerprint that was `shown`, so a log cannot ask for others. If none do, each mask is replaced
/// by its secret in plain form, and the caller finds that the call has changed.
fn with_secrets_restored(open: &OpenCall, shown: &Call, toolbox: &Toolbox) -> Result<PreparedCall> {
    let prepare = |arguments: &String| {
        let asked = ToolCall {
            arguments: arguments.clone(),
            ..open.asked.clone()
        };
        PreparedCall::new(&asked, open.key.as_deref(), toolbox)
    };
    let as_logged = prepare(&open.asked.arguments)?;
    if as_logged.call.preview.fingerprint == shown.preview.fingerprint {
        return Ok(as_logged);
    }
    let restorations = toolbox.secrets.masker.restorations(&open.asked.arguments);
    for arguments in &restorations {
        let prepared = prepare(arguments)?;
        if prepared.call.preview.fingerprint == shown.preview.fingerprint {
            return Ok(prepared);
        }
    }
    prepare(&restorations[0])
}

/// Fails if a write would now do something else to its file than was shown.
fn check_same_file(shown: &Call, now: &Call) -> Result<()> {
    let before = shown.detail(Detail::DIFF);
    if before.is_none() || before == now.detail(Detail::DIFF) {
        return Ok(());
    }
    let name = &shown.name;
    let message = format!("the file that `{name}` waits to write has changed since it was shown");
    Err(Error::usage(ErrorKind::CommandChanged, message))
}
