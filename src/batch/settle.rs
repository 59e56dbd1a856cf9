//! Applies what the user has decided about the calls that an earlier run left open in a row.

use super::config::BatchConfig;
use super::row_log::RowLog;
use crate::agent::{Conversation, OpenCall};
use crate::secrets::Masker;
use crate::session::{limit_to_reviewed, review_digest};
use crate::types::call::{Call, CallStatus, DecidedBy};
use crate::types::error::Result;
use crate::types::event::Event;

const CONFIRMED: &str = "The run was cut short while this call was running, so its output is \
    lost. A person has confirmed that it took effect. Do not repeat it.";

/// Gives `conversation` its decisions on the calls that were `reviewed`. Ends and returns those
/// that have started before, and are not to run again.
pub fn settle_calls(
    conversation: &mut Conversation,
    reviewed: &[String],
    config: &BatchConfig,
    log: &mut RowLog,
    masker: &Masker,
) -> Result<Vec<Call>> {
    let mut decisions = config.decisions.clone();
    for call in conversation.shown_calls() {
        if config.decline_waiting && reviewed.contains(&review_digest(call)) {
            decisions.decline.push(call.id.clone());
        }
    }
    let mut open_calls = Vec::from_iter(conversation.waiting_verification().cloned());
    for open in conversation.waiting() {
        let call = open.latest.clone();
        let mut call = call.unwrap_or_else(|| Call::pending(&open.asked, masker));
        call.key = call.key.or(open.key.clone());
        open_calls.push(call);
    }
    let mut ended = Vec::new();
    for call in open_calls {
        let has_started = log.has_started(&call);
        let mut call = if config.rerun.mark_done && has_started {
            call.ended(CallStatus::Ok, CONFIRMED)
        } else if decisions.declines(&call.id) && (has_started || log.is_claimed(&call)) {
            // Told that it was not run, a model would make it again. It is not `interrupted`,
            // which a rerun would take for a call that is still open.
            call.ended(CallStatus::Failed, OpenCall::OUTCOME_UNKNOWN)
        } else {
            continue;
        };
        call.approval.decided_by = Some(DecidedBy::Resume);
        call.approval.decided_by_name = decisions.name.as_ref().map(|name| masker.masked(name));
        let event = Event::Result(call.clone());
        log.add(&event)?;
        conversation.apply(event);
        ended.push(call);
    }
    conversation.decisions = limit_to_reviewed(conversation, decisions, reviewed);
    Ok(ended)
}
