//! A conversation, built up from events in the same way while it runs and when it is read back.

use std::collections::HashSet;
use std::rc::Rc;

use indexmap::IndexMap;

use crate::types::event::{Call, Event};
use crate::types::message::{Assistant, Message, ToolCall};

const NEVER_RAN: &str = "This call was not run: the user moved on without approving it.";

#[derive(Clone, Default)]
pub struct Conversation {
    /// Shared, so that a request in flight can read them while its events are applied.
    messages: Rc<Vec<Rc<Message>>>,
    /// The calls of the last assistant message, until all have a result.
    open: IndexMap<String, OpenCall>,
    unanswered: usize,
    ids: HashSet<String>,
    reminded: bool,
}

#[derive(Clone)]
pub struct OpenCall {
    pub asked: ToolCall,
    /// The call as it was first shown for review.
    pub shown: Option<Call>,
    pub started: bool,
    result: Option<String>,
}

impl OpenCall {
    pub const OUTCOME_UNKNOWN: &str = "The run was cut short while this call was running, so its outcome is unknown. It was not repeated.";
}

impl Conversation {
    pub fn apply(&mut self, event: Event) {
        match event {
            Event::Message {
                message:
                    Message::Tool {
                        call_id: tool_call_id,
                        output,
                    },
            } if self.open.contains_key(&tool_call_id) => self.answer(&tool_call_id, output.text),
            Event::Message { message } => {
                self.reminded = false;
                self.push(message);
            }
            Event::Reminder { text } => {
                self.reminded = true;
                self.push(Message::user(text));
            }
            Event::Reply { reply, kept: true } => self.push(Message::Assistant(reply.message)),
            Event::Call(call) => {
                if let Some(open) = self.open.get_mut(&call.id) {
                    open.shown.get_or_insert(call);
                }
            }
            Event::Started { id, .. } => self
                .open
                .get_mut(&id)
                .into_iter()
                .for_each(|open| open.started = true),
            Event::Result(call) => self.answer(&call.id, call.output.unwrap_or_default()),
            _ => {}
        }
    }

    /// What can be sent, once no call is waiting.
    pub fn messages(&self) -> &[Rc<Message>] {
        &self.messages
    }

    pub fn shared(&self) -> Rc<Vec<Rc<Message>>> {
        self.messages.clone()
    }

    /// Also the results of a step that is not over.
    pub fn so_far(&self) -> Vec<Message> {
        let ended = self.open.iter().filter_map(|(id, open)| {
            Some(Message::Tool {
                call_id: id.clone(),
                output: open.result.clone()?.into(),
            })
        });
        self.messages
            .iter()
            .map(|message| Message::clone(message))
            .chain(ended)
            .collect()
    }

    pub fn waiting(&self) -> impl Iterator<Item = &OpenCall> {
        self.open.values().filter(|open| open.result.is_none())
    }

    /// Whether the tools have done their part for this question, and only the answer's form is still wanted.
    pub fn is_closing(&self) -> bool {
        self.reminded
    }

    /// The model's last word, if nothing has followed it.
    pub fn last_answer(&self) -> Option<&str> {
        match self.messages.last().map(Rc::as_ref) {
            Some(Message::Assistant(Assistant { text, calls, .. })) if calls.is_empty() => {
                Some(text)
            }
            _ => None,
        }
    }

    /// Gives a new id to each call that has none, or one that is taken.
    pub fn make_ids_unique(&self, calls: &mut [ToolCall]) {
        let mut taken = HashSet::new();
        for call in calls {
            while call.id.is_empty()
                || self.ids.contains(&call.id)
                || !taken.insert(call.id.clone())
            {
                call.id = ToolCall::fresh_id();
            }
        }
    }

    fn push(&mut self, message: Message) {
        self.close();
        if let Message::Assistant(assistant) = &message {
            let opened = |call: &ToolCall| {
                (
                    call.id.clone(),
                    OpenCall {
                        asked: call.clone(),
                        shown: None,
                        started: false,
                        result: None,
                    },
                )
            };
            self.open = assistant.calls.iter().map(opened).collect();
            self.unanswered = self.open.len();
            self.ids.extend(self.open.keys().cloned());
        }
        Rc::make_mut(&mut self.messages).push(message.into());
    }

    fn answer(&mut self, id: &str, result: String) {
        let Some(open) = self.open.get_mut(id).filter(|open| open.result.is_none()) else {
            return;
        };
        open.result = Some(result);
        self.unanswered -= 1;
        if self.unanswered == 0 {
            self.close();
        }
    }

    /// Servers refuse a history in which a call has no result, so every call gets one, in order.
    fn close(&mut self) {
        for (tool_call_id, open) in self.open.drain(..) {
            let content = open.result.unwrap_or_else(|| {
                if open.started {
                    OpenCall::OUTCOME_UNKNOWN
                } else {
                    NEVER_RAN
                }
                .to_owned()
            });
            Rc::make_mut(&mut self.messages).push(Rc::new(Message::Tool {
                call_id: tool_call_id,
                output: content.into(),
            }));
        }
    }
}
