//! The errors with which the gate ends a run.

use indexmap::IndexSet;

use crate::config::tools::Rule;
use crate::text::{clip, program};
use crate::types::call::Call;
use crate::types::error::{Error, ErrorKind, Status};

/// Refuses an approved call of which something has changed. `none` stands for an empty text.
pub fn changed_since_shown(message: String, then_and_now: [&str; 2], none: &str) -> Error {
    let [then, now] = then_and_now.map(|text| if text.is_empty() { none } else { text });
    Error::usage(ErrorKind::CommandChanged, message)
        .hint(format!("then: {then}"))
        .hint(format!("now:  {now}"))
}

/// The hint for a call that waits only because its file is not trusted.
pub fn trust_hint() -> String {
    format!(
        "a new or edited tools file allows nothing until you have read it and run `{} trust`",
        program()
    )
}

/// A call about which nobody has decided.
pub struct Waiting<'a> {
    pub tool: String,
    /// The rule that asks, if it is a rule that does.
    pub rule: Option<&'a Rule>,
    pub cautions: Vec<String>,
    /// It has `confirm = false` or an `allow` rule, in a file that is not trusted.
    pub lacks_trust: bool,
}

/// Returns the error for calls that wait. `cause` is why the approver did not decide, if there is
/// one.
pub fn needs_approval(waiting: &[Waiting], cause: Option<String>) -> Error {
    let mut names = IndexSet::new();
    let mut allowable = IndexSet::new();
    let mut hints = IndexSet::new();
    for call in waiting {
        let name = call.tool.as_str();
        names.insert(name);
        hints.extend(call.cautions.iter().cloned());
        if let Some(rule) = call.rule {
            let mut hint = format!("the rule at {} asks about `{name}`", rule.name());
            if let Some(reason) = &rule.reason {
                hint += &format!(": {reason}");
            }
            hints.insert(hint);
            continue;
        }
        // `--allow` would set aside the very rule that has stopped it.
        if call.cautions.is_empty() {
            allowable.insert(name);
        }
        if call.lacks_trust {
            hints.insert(trust_hint());
        }
    }
    let names = Vec::from_iter(names).join(",");
    let cause = cause.unwrap_or("there is nobody to ask".into());
    let message = format!("`{}` needs approval, and {cause}", clip(&names, 200));
    let mut error = Error::new(Status::NeedsApproval, ErrorKind::NeedsApproval, message);
    if !allowable.is_empty() {
        let names = Vec::from_iter(allowable).join(",");
        let hint = format!("approve it with --allow {names}, or every tool with --yes");
        error = error.hint(hint);
    }
    error.hints.extend(hints);
    error
}

pub fn denied(call: &Call, rule: &Rule) -> Error {
    let message = format!("{} denies this call of `{}`", rule.name(), call.name);
    let usual_hint = "change the rule, if the call is meant";
    Error::usage(ErrorKind::Denied, message).hint(rule.reason.as_deref().unwrap_or(usual_hint))
}

/// Returns the error for a model that insists on a call which is no longer being run.
pub fn repeating(call: &Call) -> Error {
    let name = clip(&call.name, 100);
    let message = format!("the model keeps repeating one call of `{name}`");
    let error = Error::limit(ErrorKind::Repeating, message)
        .hint("say more in the prompt, or try another model");
    if call.preview.command.is_none() {
        return error;
    }
    error.hint("if the call is meant to be repeated, give its tool `repeatable = true`")
}

/// Returns the error for a failed call under `--fail-on-tool-error`.
pub fn tool_failed(call: &Call) -> Error {
    let output = call.result.output.as_deref().unwrap_or_default();
    let cause = output.lines().next().unwrap_or_default();
    let message = format!("the tool `{}` failed: {cause}", call.name);
    Error::failed(ErrorKind::ToolFailed, message)
}
