//! Takes the model's side of a conversation from a recording.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::contents::LogContents;
use super::old_formats;
use super::record::VERSION;
use super::setup::Setup;
use crate::agent::Conversation;
use crate::provider::{Model, Request};
use crate::secrets::find_mask;
use crate::text::clip;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Sink};
use crate::types::message::{Message, Reply};

const RECORD_AGAIN: &str = "if the change is meant, record again with --record";

/// A model that gives the recorded replies, for as long as it is asked as it was then.
pub struct Replay {
    pub setup: Setup,
    /// The recorded conversation went on to another question.
    pub has_more_turns: bool,
    is_old_format: bool,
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
        let contents = LogContents::read(path)?;
        let mut conversation = Conversation::default();
        let mut replies = Vec::new();
        let mut has_more_turns = false;
        let version = contents.header.map_or(VERSION, |header| header.version);
        for event in old_formats::without_refused_text_calls(contents.events) {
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
        let mut setup = contents.setups.into_iter().next().unwrap_or_default();
        // The release that wrote format 1 detected no loops.
        setup.config.allows_loops = version == 1;
        setup.config.recorded_matches = conversation.matches.clone();
        Ok(Self {
            setup,
            has_more_turns,
            is_old_format: version < VERSION,
            messages: conversation.messages().to_vec(),
            replies,
            played: Cell::new(0),
        })
    }

    pub fn prompt(&self) -> Vec<Message> {
        let asked = &self.messages[..self.replies[0].asked_with];
        asked
            .iter()
            .map(|message| Message::clone(message))
            .collect()
    }

    pub fn called_tools(&self) -> impl Iterator<Item = &str> {
        let calls = self
            .replies
            .iter()
            .flat_map(|recorded| &recorded.reply.message.calls);
        calls.map(|call| call.name.as_str())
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
            let now = request.messages.get(index).map(Rc::as_ref);
            self.compare(then, now, played == 0)?;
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

    fn compare(
        &self,
        then: Option<&Message>,
        now: Option<&Message>,
        is_prompt: bool,
    ) -> Result<()> {
        if then == now {
            return Ok(());
        }
        let then = then.map(Message::without_credentials);
        let now = now.map(Message::without_credentials);
        let (then, now) = (then.as_ref(), now.as_ref());
        let is_reply = |message: Option<&Message>| matches!(message, Some(Message::Assistant(_)));
        let is_same_question = matches!(
            (then, now),
            (Some(Message::User(then)), Some(Message::User(now))) if then.parts == now.parts
        );
        if then == now || is_same_question || (is_reply(then) && is_reply(now)) {
            return Ok(());
        }
        if self.is_old_format
            && let (Some(then), Some(now)) = (then, now)
            && old_formats::is_same_message(then, now, is_prompt)
        {
            return Ok(());
        }
        let what = match then {
            Some(Message::Tool { .. }) => "a tool's result",
            _ => "the prompt",
        };
        let then = then.map(Message::text).unwrap_or_default();
        let now = now.map(Message::text).unwrap_or_default();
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

/// Quotes `text` from a little before `at`.
fn excerpt(text: &str, at: usize) -> String {
    let start = text.floor_char_boundary(at.saturating_sub(40));
    let ellipsis = if start > 0 { "…" } else { "" };
    format!("{ellipsis}{:?}", clip(&text[start..], 200))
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

    fn is_recording(&self) -> bool {
        true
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
