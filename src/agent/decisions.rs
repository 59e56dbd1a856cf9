//! What the user has decided about the calls that an earlier run left waiting.

use crate::secrets::Masker;
use crate::text::{clip, program};
use crate::tool::backend::is_machine_variable;
use crate::tool::{PreparedCall, Ruling, changed_since_shown};
use crate::types::call::{Call, DecidedBy, Detail};
use crate::types::error::{Error, ErrorKind, Result};

/// What `resume` or `batch` was told about the calls that are waiting. It covers no later call.
#[derive(Clone, Default)]
pub struct Decisions {
    pub approve: Vec<String>,
    pub decline: Vec<String>,
    /// Approves all that are not declined.
    pub approve_waiting: bool,
    /// Those in `approve` that an earlier `resume` approved.
    pub approved_earlier: Vec<String>,
    /// Who is deciding.
    pub name: Option<String>,
    /// What the model is told of each declined call.
    pub reason: Option<String>,
    /// A call that has changed since it was shown is judged as a new one, and is no error.
    pub shows_changed_calls: bool,
    /// What to do about a call that has changed, if that is not `--decline`.
    pub hint_if_changed: Option<&'static str>,
    /// Accepts a call as the one that an older log shows, where fingerprints cannot tell.
    pub is_same_call: Option<fn(shown: &Call, now: &Call, &Masker) -> bool>,
}

impl Decisions {
    /// Fails if a decision is about a call that is not `waiting`, or contradicts another.
    pub fn check(&self, waiting: &[&str]) -> Result<()> {
        if let Some(id) = self.approve.iter().find(|id| self.decline.contains(id)) {
            let message = format!("the call `{id}` is both approved and declined");
            return Err(Error::usage(ErrorKind::InvalidOptions, message).hint("choose one"));
        }
        let mut named = self.approve.iter().chain(&self.decline);
        let Some(id) = named.find(|id| !waiting.contains(&id.as_str())) else {
            return Ok(());
        };
        let hint = if waiting.is_empty() {
            format!(
                "no call is waiting; `{} sessions show` says what became of it",
                program()
            )
        } else {
            format!("these are waiting: {}", clip(&waiting.join(","), 400))
        };
        let message = format!("no call with the id `{id}` is waiting");
        Err(Error::usage(ErrorKind::UnknownCall, message).hint(hint))
    }

    pub fn declines(&self, id: &str) -> bool {
        self.decline.iter().any(|declined| declined == id)
    }

    /// Applies the decision on a call of `verify`, if it is the one that was `shown` and left
    /// waiting.
    pub(super) fn apply_to_verification(&self, prepared: &mut PreparedCall, shown: &Call) {
        let call = &prepared.call;
        let is_same = call.id == shown.id
            && call.preview.fingerprint == shown.preview.fingerprint
            && call.description() == shown.description()
            && check_same_variables(shown, call).is_ok();
        if is_same {
            self.apply(prepared, Some(shown));
        }
    }

    /// Gives a waiting call its decision, if there is one. The log last had it as `logged`.
    pub(super) fn apply(&self, prepared: &mut PreparedCall, logged: Option<&Call>) {
        let id = &prepared.call.id;
        let Some(ruling) = self.ruling(id, logged) else {
            return;
        };
        prepared.call.approval.decided_by_name = match logged {
            Some(logged) if self.approved_earlier.contains(id) => {
                logged.approval.decided_by_name.clone()
            }
            _ => self.name.clone(),
        };
        prepared.ruling = Some(ruling);
    }

    fn ruling(&self, id: &String, shown: Option<&Call>) -> Option<Ruling> {
        let by = DecidedBy::Resume;
        if self.declines(id) {
            return Some(Ruling::Declined {
                by,
                reason: self.reason.clone(),
            });
        }
        // One that the log never showed cannot have been reviewed.
        let is_among_all = self.approve_waiting && shown.is_some();
        (is_among_all || self.approve.contains(id)).then_some(Ruling::Approved(by))
    }
}

/// Fails if a variable that the call uses has another value than was shown.
pub(super) fn check_same_variables(shown: &Call, now: &Call) -> Result<()> {
    let variables = |call: &Call| {
        // An older log may list more of them.
        let is_compared =
            |it: &&str| !is_machine_variable(it.split('=').next().unwrap_or_default());
        Vec::from_iter(call.details(Detail::VARIABLE).filter(is_compared)).join(" ")
    };
    let before = variables(shown);
    let after = variables(now);
    if before == after || (!shown.preview.lists_variables && before.is_empty()) {
        return Ok(());
    }
    let name = &shown.name;
    let message =
        format!("a variable that the waiting call to `{name}` uses has changed, so it was not run");
    Err(changed_since_shown(message, [&before, &after], "(not set)"))
}
