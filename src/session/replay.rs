//! Takes the model's side of a conversation from a recording.

use std::cell::Cell;
use std::path::Path;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::{History, Setup};
use crate::agent::Conversation;
use crate::provider::{Model, Request};
use crate::secrets::Masker;
use crate::text::clip;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::{Event, Sink};
use crate::types::message::{Message, Reply};

pub struct Replay {
    pub setup: Setup,
    /// The recorded conversation went on to another question.
    pub has_more_turns: bool,
    messages: Vec<Message>,
    /// Each reply, after the number of messages that it answered.
    replies: Vec<(usize, Reply)>,
    played: Cell<usize>,
}

impl Replay {
    pub fn load(path: &Path) -> Result<Self> {
        let history = History::read(path)?;
        let (mut conversation, mut replies) = (Conversation::default(), Vec::new());
        let mut has_more_turns = false;
        for event in history.events {
            has_more_turns |= !replies.is_empty() && matches!(event, Event::Message { .. });
            if let Event::Reply { reply, .. } = &event {
                replies.push((conversation.messages().len(), reply.clone()));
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
            messages: conversation
                .messages()
                .iter()
                .map(|message| Message::clone(message))
                .collect(),
            replies,
            has_more_turns,
            played: Cell::new(0),
        })
    }

    /// What the recorded run began with.
    pub fn prompt(&self) -> Vec<Message> {
        self.messages[..self.replies[0].0].to_vec()
    }

    fn next(&self, request: &Request, progress: &dyn Sink) -> Result<Reply> {
        let differs =
            |message: &str| Error::new(Status::Failed, ErrorKind::ReplayMismatch, message);
        let again = "if the change is meant, record again with --record";
        let played = self.played.replace(self.played.get() + 1);
        let (length, reply) = self
            .replies
            .get(played)
            .ok_or_else(|| differs("the recording ends before the answer").hint(again))?;
        let recorded = &self.messages[..*length];
        for at in 0..recorded.len().max(request.messages.len()) {
            let (then, now) = (
                recorded.get(at),
                request.messages.get(at).map(AsRef::as_ref),
            );
            let what = match (then, now) {
                (Some(Message::Assistant(_)), Some(Message::Assistant(_))) => continue,
                _ if then == now => continue,
                (Some(Message::Tool { .. }), _) => "a tool's result",
                _ => "the prompt",
            };
            let [then, now] = difference(
                [then, now].map(|message| message.map(Message::text).unwrap_or_default()),
            );
            return Err(differs(&format!(
                "{what} differs from the recording\n  recorded: {then}\n  now:      {now}"
            ))
            .hint(again));
        }
        if reply
            .message
            .calls
            .iter()
            .any(|call| Masker::has_masked(&call.arguments))
        {
            return Err(differs(
                "a recorded call held a secret, which was masked, so it cannot be run again",
            )
            .hint("record again without that secret in the environment"));
        }
        if !reply.message.text.is_empty() {
            progress.accept(&Event::Text {
                text: reply.message.text.clone(),
            })?;
        }
        Ok(reply.clone())
    }
}

/// Both texts, from a little before the point where they part.
fn difference(texts: [String; 2]) -> [String; 2] {
    let same = texts[0]
        .bytes()
        .zip(texts[1].bytes())
        .take_while(|(a, b)| a == b)
        .count();
    texts.map(|text| {
        let start = text.floor_char_boundary(same.saturating_sub(40));
        format!(
            "{}{:?}",
            if start > 0 { "…" } else { "" },
            clip(&text[start..], 200)
        )
    })
}

impl Model for Replay {
    fn name(&self) -> &str {
        self.setup.provider.model.as_deref().unwrap_or("recording")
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
