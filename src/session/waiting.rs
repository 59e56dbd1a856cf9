//! Checks the decisions of `resume` against the claims on disk.

use super::claims::{Claims, already_ran};
use super::old_formats;
use crate::agent::{Conversation, Decisions, OpenCall};
use crate::text::digest;
use crate::types::call::{Call, Detail};
use crate::types::error::Result;
use crate::types::event::Event;

/// Fails unless `decisions` are about calls that wait, none of which has run from another copy of
/// the log. Returns them with the approvals that an earlier `resume` gave.
pub fn reconcile(
    conversation: &mut Conversation,
    mut decisions: Decisions,
    claims: Option<&Claims>,
) -> Result<Decisions> {
    let waiting = conversation.waiting().filter(|open| !open.started);
    let waiting: Vec<OpenCall> = waiting.cloned().collect();
    let mut ids: Vec<_> = waiting.iter().map(|open| open.asked.id.as_str()).collect();
    ids.extend(
        conversation
            .waiting_verification()
            .map(|call| call.id.as_str()),
    );
    decisions.check(&ids)?;
    decisions.is_same_call = Some(old_formats::is_same_call);
    let Some(claims) = claims else {
        return Ok(decisions);
    };

    let has_run = |open: &&OpenCall| open.key.as_deref().is_some_and(|key| claims.has(key));
    let ran: Vec<_> = waiting.iter().filter(has_run).collect();
    if let Some(open) = ran.iter().find(|open| !decisions.declines(&open.asked.id)) {
        let ids: Vec<_> = ran.iter().map(|open| open.asked.id.as_str()).collect();
        return Err(already_ran(&open.asked.name, &ids));
    }
    // Told that such a call was not run, a model would make it again. The rules count it too.
    for open in ran {
        conversation.apply(Event::Started {
            id: open.asked.id.clone(),
            name: open.asked.name.clone(),
            read_only: false,
            started_at: None,
            decided_by: None,
            key: None,
        });
    }

    for open in &waiting {
        let is_approved = approval_key(open).is_some_and(|key| claims.has(&key));
        if is_approved && !decisions.declines(&open.asked.id) {
            if !decisions.approve.contains(&open.asked.id) {
                decisions.approved_earlier.push(open.asked.id.clone());
            }
            decisions.approve.push(open.asked.id.clone());
        }
    }
    Ok(decisions)
}

/// Narrows an approval of all that waits to the calls whose digests are among those `reviewed`.
pub fn limit_to_reviewed(
    conversation: &Conversation,
    mut decisions: Decisions,
    reviewed: &[String],
) -> Decisions {
    if std::mem::take(&mut decisions.approve_waiting) {
        for call in conversation.shown_calls() {
            if reviewed.contains(&review_digest(call)) {
                decisions.approve.push(call.id.clone());
            }
        }
    }
    decisions
}

/// Returns a digest of all that a reviewer sees of a call. It is the same in every checkout.
pub fn review_digest(call: &Call) -> String {
    let preview = &call.preview;
    let details = preview.details.iter().filter(|it| it.name != Detail::CWD);
    let details = Vec::from_iter(details);
    let reviewed = (&call.id, &preview.fingerprint, &preview.command, details);
    digest(serde_json::json!(reviewed).to_string())
}

/// Remembers the approval of each call that still waits for the rest of its step, and returns
/// their ids. The log does not hold it, or one from elsewhere could approve its own calls.
pub fn keep_approvals<'a>(
    conversation: &'a Conversation,
    decisions: &Decisions,
    claims: &Claims,
) -> Vec<&'a str> {
    let mut kept = Vec::new();
    for open in conversation.waiting() {
        if decisions.approve.contains(&open.asked.id)
            && let Some(key) = approval_key(open)
        {
            // If this fails, the call only has to be approved again.
            let _ = claims.claim(&key);
            if claims.has(&key) {
                kept.push(open.asked.id.as_str());
            }
        }
    }
    kept
}

/// Returns the key under which an approval is kept. It fits one call, exactly as it was shown.
fn approval_key(open: &OpenCall) -> Option<String> {
    let shown = open.shown.as_ref()?;
    let key = open.key.as_ref()?;
    let reviewed = (
        &shown.preview.fingerprint,
        &shown.preview.command,
        &shown.preview.details,
    );
    Some(serde_json::json!(["approved", key, reviewed]).to_string())
}
