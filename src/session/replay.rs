//! Takes the model's side of a conversation from a recording.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use regex::Regex;

use super::history::History;
use super::setup::Setup;
use crate::agent::Conversation;
use crate::provider::{Model, Request};
use crate::secrets::find_mask;
use crate::text::clip;
use crate::tool::output::clean;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Sink};
use crate::types::message::{Message, Reply};

const RECORD_AGAIN: &str = "if the change is meant, record again with --record";

/// A model that gives the recorded replies, for as long as it is asked as it was then.
pub struct Replay {
    pub setup: Setup,
    /// The recorded conversation went on to another question.
    pub has_more_turns: bool,
    pub is_format_1: bool,
    messages: Vec<Rc<Message>>,
    replies: Vec<Recorded>,
    played: Cell<usize>,
}

struct Recorded {
    /// How many messages it answered.
    asked_with: usize,
    reply: Reply,
}

impl Replay {
    /// Reads the first turn of a recording.
    pub fn load(path: &Path) -> Result<Self> {
        let history = History::read(path)?;
        let mut conversation = Conversation::default();
        let mut replies = Vec::new();
        let mut has_more_turns = false;
        for event in history.events {
            let is_new_turn = matches!(
                event,
                Event::Message(_) | Event::Undo | Event::Compacted { .. }
            );
            if is_new_turn && !replies.is_empty() {
                has_more_turns = true;
                break;
            }
            if let Event::Reply { reply, .. } = &event {
                replies.push(Recorded {
                    asked_with: conversation.messages().len(),
                    reply: reply.clone(),
                });
            }
            conversation.apply(event);
        }
        if replies.is_empty() {
            return Err(
                Error::file("replay", path, "it holds no reply from a model")
                    .hint("record it again with --record"),
            );
        }
        Ok(Self {
            setup: history.setups.into_iter().next().unwrap_or_default(),
            has_more_turns,
            is_format_1: history.header.is_some_and(|header| header.version == 1),
            messages: conversation.messages().to_vec(),
            replies,
            played: Cell::new(0),
        })
    }

    /// What the recorded run began with.
    pub fn prompt(&self) -> Vec<Message> {
        let asked = &self.messages[..self.replies[0].asked_with];
        asked
            .iter()
            .map(|message| Message::clone(message))
            .collect()
    }

    fn next(&self, request: &Request, progress: &dyn Sink) -> Result<Reply> {
        let played = self.played.replace(self.played.get() + 1);
        let Some(Recorded { asked_with, reply }) = self.replies.get(played) else {
            return Err(mismatch("the recording ends before the answer").hint(RECORD_AGAIN));
        };
        let recorded = &self.messages[..*asked_with];
        let checked = played
            .checked_sub(1)
            .map_or(0, |last| self.replies[last].asked_with);
        for index in checked..recorded.len().max(request.messages.len()) {
            let then = recorded.get(index).map(Rc::as_ref);
            self.compare(then, request.messages.get(index).map(Rc::as_ref))?;
        }
        if reply
            .message
            .calls
            .iter()
            .any(|call| find_mask(&call.arguments).is_some())
        {
            let message =
                "a recorded call held a secret, which was masked, so it cannot be run again";
            return Err(
                mismatch(message).hint("record again without that secret in the environment")
            );
        }
        if !reply.message.text.is_empty() {
            progress.accept(&Event::Text {
                text: reply.message.text.clone(),
            })?;
        }
        Ok(reply.clone())
    }

    fn compare(&self, then: Option<&Message>, now: Option<&Message>) -> Result<()> {
        let is_reply = |message: Option<&Message>| matches!(message, Some(Message::Assistant(_)));
        if then == now || (is_reply(then) && is_reply(now)) {
            return Ok(());
        }
        let what = match then {
            Some(Message::Tool { .. }) => "a tool's result",
            _ => "the prompt",
        };
        let then = then.map(Message::text).unwrap_or_default();
        let now = now.map(Message::text).unwrap_or_default();
        if self.is_format_1 && is_same_as_in_format_1(&then, &now) {
            return Ok(());
        }
        let same = then
            .bytes()
            .zip(now.bytes())
            .take_while(|(a, b)| a == b)
            .count();
        let message = format!(
            "{what} differs from the recording\n  recorded: {}\n  now:      {}",
            excerpt(&then, same),
            excerpt(&now, same)
        );
        Err(mismatch(&message).hint(RECORD_AGAIN))
    }
}

fn mismatch(message: &str) -> Error {
    Error::failed(ErrorKind::ReplayMismatch, message)
}

/// `text` from a little before `at`.
fn excerpt(text: &str, at: usize) -> String {
    let start = text.floor_char_boundary(at.saturating_sub(40));
    let ellipsis = if start > 0 { "…" } else { "" };
    format!("{ellipsis}{:?}", clip(&text[start..], 200))
}

/// Whether a tool's output is the same as when it was recorded in format 1. That kept colour
/// codes and binary output, masked and cut in other places, and left a pipeline's stderr out.
fn is_same_as_in_format_1(then: &str, now: &str) -> bool {
    if then.contains('\0') {
        return now.contains("[binary output, ")
            || now.contains("[image, ")
            || then.starts_with('\u{fffd}');
    }
    if then.contains("[image, ") && now.contains("[image, ") {
        return true;
    }
    let then = clean(then.trim_start_matches('\u{feff}'));
    let without_stderr = now
        .rsplit_once("\nstderr:\n")
        .map_or(now, |(stdout, _)| stdout);
    // The lines on either side of a cut may end inside a colour code.
    let gaps = Regex::new(r"[^\n]*\n\[… \d+ bytes left out[^\n]*…\]\n[^\n]*|\[masked [^\]]+\]")
        .expect("the pattern is valid");
    let are_both_cut = then.contains(" bytes left out") && now.contains(" bytes left out");
    let agrees = |now: &str| {
        matches_around(&gaps, &then, now)
            || matches_around(&gaps, now, &then)
            || agrees_word_by_word(&gaps, &then, now)
            || (are_both_cut && have_the_same_ends(&gaps, &then, now))
    };
    agrees(now) || agrees(without_stderr)
}

/// Whether two texts are the same but for words that one or the other has masked.
fn agrees_word_by_word(gaps: &Regex, then: &str, now: &str) -> bool {
    let word = Regex::new(r"(\[masked [^\]]+\]|\S)+|\s").expect("the pattern is valid");
    let words = |text| Vec::from_iter(word.find_iter(text).map(|found| found.as_str()));
    let then = words(then);
    let now = words(now);
    let agree = |(a, b): (&&str, &&str)| matches_around(gaps, a, b) || matches_around(gaps, b, a);
    then.len() == now.len() && then.iter().zip(&now).all(agree)
}

/// Whether two texts that are each cut once, in different places, agree where both are known.
fn have_the_same_ends(gaps: &Regex, then: &str, now: &str) -> bool {
    let then: Vec<_> = gaps.split(then.trim_end_matches('\n')).collect();
    let now: Vec<_> = gaps.split(now.trim_end_matches('\n')).collect();
    let ([then_start, then_end], [now_start, now_end]) = (&then[..], &now[..]) else {
        return false;
    };
    (then_start.starts_with(now_start) || now_start.starts_with(then_start))
        && (then_end.ends_with(now_end) || now_end.ends_with(then_end))
}

/// Whether `text` is `pattern` with anything in place of its `gaps`.
fn matches_around(gaps: &Regex, pattern: &str, text: &str) -> bool {
    let mut rest = text.trim_end_matches('\n');
    let pieces: Vec<_> = gaps.split(pattern.trim_end_matches('\n')).collect();
    let [first, middle @ .., last] = &pieces[..] else {
        return pieces == [rest];
    };
    let Some(inside) = rest
        .strip_prefix(first)
        .and_then(|rest| rest.strip_suffix(last))
    else {
        return false;
    };
    rest = inside;
    for piece in middle {
        let Some((_, after)) = rest.split_once(piece) else {
            return false;
        };
        rest = after;
    }
    true
}

impl Model for Replay {
    fn name(&self) -> &str {
        self.setup
            .config
            .provider
            .model
            .as_deref()
            .unwrap_or("recording")
    }

    fn takes_schema_with_tools(&self) -> bool {
        self.setup.schema_with_tools
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: &'a dyn Sink,
    ) -> LocalBoxFuture<'a, Result<Reply>> {
        async move { self.next(&request, progress) }.boxed_local()
    }
}

#[cfg(test)]
mod tests {
    use super::is_same_as_in_format_1;

    #[test]
    fn a_result_of_format_1_is_compared_as_it_would_be_told_today() {
        for (then, now, is_same) in [
            ("\x1b[31mred\x1b[0m\n", "red\n", true),
            ("0\n", "0\nstderr:\ncat: missing\n", true),
            ("user [masked DB_PASSWORD]\n", "user postgres\n", true),
            ("key ghp_0001\n", "key [masked GITHUB_TOKEN]\n", true),
            (
                "1\n2\n3\n[… 9 bytes left out …]\n7\n8\n9\n",
                "1\n2\n3\n[… 9 bytes left out. To read them, use it …]\n7\n8\n9\n",
                true,
            ),
            (
                "%PDF\0\u{fffd}",
                "[binary output, application/pdf, 6 bytes]",
                true,
            ),
            ("\x1b[31mred\x1b[0m\n", "green\n", false),
            (
                "1\n2\n[… 9 bytes left out …]\n8\n9\n",
                "0\n2\n3\n8\n9\n",
                false,
            ),
            ("a\n", "a\nb\n", false),
            ("[masked A] x k=1f\n", "postgres x k=[masked B]\n", true),
            ("[masked A] x k=1f\n", "postgres y k=[masked B]\n", false),
        ] {
            assert_eq!(is_same_as_in_format_1(then, now), is_same, "{then:?}");
        }
    }
}
