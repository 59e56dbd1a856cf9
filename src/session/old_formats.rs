//! What it takes to resume and replay logs of earlier formats.

use super::record::Header;
use crate::secrets::{Masker, find_mask};
use crate::text::digest;
use crate::tool::COPY_NOT_RUN;
use crate::tool::output::clean;
use crate::types::call::{Call, Detail};
use crate::types::event::{Event, Report};
use crate::types::message::Message;

/// How each of our masks, cuts and notes in a result begins.
const NOTE_STARTS: [&str; 9] = [
    "[masked ",
    "[… ",
    "[image, ",
    "[binary output, ",
    "\nstderr:\n",
    "[This same call ",
    "[The command has exited",
    "[Not searched",
    "[Bytes that are not",
];

/// Derives the nonce that a reply of format 1 lacks. Every copy of a log gives the same one.
pub fn nonce(header: &Header, line: &[u8]) -> String {
    digest([header.created.as_bytes(), line].concat())
}

/// Returns whether a call is the one that a log before format 3 has `shown`. Its command may be
/// rendered in another way by now, and other values may be masked.
pub fn is_same_call(shown: &Call, now: &Call, masker: &Masker) -> bool {
    if shown.preview.lists_variables {
        return false;
    }
    let before = masker.masked(&shown.description());
    let after = masker.masked(&now.description());
    if now.preview.fingerprint == shown.preview.fingerprint {
        return differ_in_masks(&before, &after, masker);
    }
    // What was shown decides, if it hid nothing.
    before == after
        && find_mask(&before).is_none()
        && shown.detail(Detail::CWD) == now.detail(Detail::CWD)
}

/// Returns whether two descriptions differ only in which values are masked, and so quoted.
fn differ_in_masks(before: &str, after: &str, masker: &Masker) -> bool {
    let bare = |text: &str| {
        let json = serde_json::Value::from(text).to_string();
        masker.restorations(&json)[0].replace('\'', "")
    };
    find_mask(before).or(find_mask(after)).is_some() && bare(before) == bare(after)
}

/// Compares a message of an older recording with today's. Our cuts, masks and wording have changed
/// since, so only what the user or a successful tool wrote counts, up to its first cut or mask.
pub fn is_same_message(then: &Message, now: &Message, is_prompt: bool) -> bool {
    match (then, now) {
        (Message::Tool { output: then, .. }, Message::Tool { output: now, .. }) => {
            // A copy of a call used to run, and is declined now.
            now.text == COPY_NOT_RUN
                || (then.is_error == now.is_error
                    && (then.is_error || have_same_start(&then.text, &now.text)))
        }
        // After the prompt, a message from the user's side is a reminder of ours.
        (Message::User(_), Message::User(_)) => {
            !is_prompt || have_same_start(&then.text(), &now.text())
        }
        _ => false,
    }
}

fn have_same_start(then: &str, now: &str) -> bool {
    // Format 1 kept binary output, byte-order marks and colour codes.
    if then.contains('\0') {
        return true;
    }
    let then = clean(then.trim_start_matches('\u{feff}'));
    let (then, is_then_whole) = before_first_note(&then);
    let (now, is_now_whole) = before_first_note(now);
    then == now
        || (!is_then_whole && now.starts_with(then))
        || (!is_now_whole && then.starts_with(now))
}

/// Returns `text` up to the first thing that we put into it, and whether that is all of it.
fn before_first_note(text: &str) -> (&str, bool) {
    let first = NOTE_STARTS
        .iter()
        .filter_map(|start| text.find(start))
        .min();
    let start = &text[..first.unwrap_or(text.len())];
    (start.trim_end_matches('\n'), first.is_none())
}

/// Drops each reply that was refused as a call written as text, with the reminder that followed.
/// Releases before format 4 then took an answer with no call.
pub fn without_refused_text_calls(events: Vec<Event>) -> Vec<Event> {
    let mut kept = Vec::new();
    for event in events {
        match &event {
            Event::Reminder { text, .. } if text.starts_with("You wrote a call to `") => {
                let reply = kept
                    .iter()
                    .rposition(|it| matches!(it, Event::Reply { .. }));
                kept.truncate(reply.unwrap_or(kept.len()));
            }
            Event::End(Report {
                error: Some(error), ..
            }) if error.code == "call_as_text" => {
                // Its last reply was no answer, and must not be replayed as one.
                if let Some(Event::Reply {
                    reply, kept: true, ..
                }) = kept.last_mut()
                {
                    reply.message.text.clear();
                }
            }
            _ => kept.push(event),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::have_same_start;

    #[test]
    fn an_old_result_is_compared_up_to_its_first_cut_or_mask() {
        for (then, now, is_same) in [
            ("\x1b[31mred\x1b[0m\n", "red\n", true),
            ("0\n", "0\nstderr:\ncat: missing\n", true),
            ("user [masked DB_PASSWORD]\n", "user postgres\n", true),
            ("key ghp_0001\n", "key [masked GITHUB_TOKEN]\n", true),
            (
                "1\n2\n3\n[… 9 bytes left out …]\n7\n8\n9\n",
                "1\n[… 15 bytes left out. To read them, use it …]\n9\n",
                true,
            ),
            ("%PDF\0", "[binary output, application/pdf, 6 bytes]", true),
            ("\x1b[31mred\x1b[0m\n", "green\n", false),
            ("1\n2\n[… 9 bytes left out …]\n9\n", "0\n2\n3\n9\n", false),
            ("a\n", "a\nb\n", false),
            ("x [masked A]\n", "y postgres\n", false),
        ] {
            assert_eq!(have_same_start(then, now), is_same, "{then:?}");
        }
    }
}
