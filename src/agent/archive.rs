//! Gives `read_output` the texts of one conversation.

use std::collections::HashSet;
use std::io::Cursor;
use std::rc::Rc;

use super::conversation::Conversation;
use crate::config::tools::Builtin;
use crate::tool::output::notes::EARLIER;
use crate::tool::output::{Archive, Readable};
use crate::types::message::Message;

const ONLY_ENDS: &str = "The middle of this output is no longer kept, so only its ends were read.";

impl Archive for Conversation {
    fn open(&self, id: &str) -> Option<Readable> {
        if let Some(text) = self.kept_outputs.open(id) {
            return Some(Readable { text, remark: None });
        }
        let text = if id == EARLIER {
            transcript(self.messages())
        } else {
            result_of(id, self.messages())?
        };
        Some(Readable {
            text: Box::new(Cursor::new(text)),
            remark: self.kept_outputs.contains(id).then_some(ONLY_ENDS),
        })
    }
}

fn result_of(id: &str, messages: &[Rc<Message>]) -> Option<String> {
    messages.iter().find_map(|message| match &**message {
        Message::Tool { call_id, output } if call_id == id => Some(output.text.clone()),
        _ => None,
    })
}

/// Writes the conversation as text. Calls of `read_output` are left out, or each search would find
/// the results of all the searches before it.
fn transcript(messages: &[Rc<Message>]) -> String {
    let mut text = String::new();
    let mut add = |heading: &str, body: &str| text.extend([heading, "\n", body.trim_end(), "\n"]);
    let mut readings = HashSet::new();
    for message in messages {
        match &**message {
            Message::User(content) => add("## user", &content.text()),
            Message::Assistant(assistant) => {
                let mut body = assistant.text.clone();
                for call in &assistant.calls {
                    if call.name == Builtin::ReadOutput.name() {
                        readings.insert(&call.id);
                    } else {
                        body += &format!("\ncall {}: {} {}", call.id, call.name, call.arguments);
                    }
                }
                if !body.is_empty() {
                    add("## assistant", body.trim_start());
                }
            }
            Message::Tool { call_id, output } if !readings.contains(call_id) => {
                add(&format!("## result of call {call_id}"), &output.text);
            }
            _ => {}
        }
    }
    text
}
