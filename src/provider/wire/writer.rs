//! Writes request bodies straight to bytes, keeping what an earlier request has already written.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use bytes::Bytes;
use serde_json::{Map, Value};

use super::json::{JsonArray, write_json};
use super::protocol::Wire;
use super::request::WireRequest;
use crate::provider::adapt::Adaptations;
use crate::types::message::Message;

/// A smaller body is quicker to write again than to keep track of.
const LEAST_KEPT: usize = 8 * 1024;

/// Writes the bodies of the requests to one model.
///
/// The last body of each conversation is kept, and is the only copy of its history as JSON: the
/// next request cuts it after the messages that they share, and writes on from there.
pub struct BodyWriter {
    wire: &'static dyn Wire,
    kept: RefCell<Vec<KeptBody>>,
}

struct KeptBody {
    bytes: Bytes,
    adaptations: Adaptations,
    /// The length of all that comes before the first message.
    head: usize,
    messages: Vec<WrittenMessage>,
}

struct WrittenMessage {
    /// It also keeps any other message from getting the same address.
    message: Weak<Message>,
    end: usize,
}

impl WrittenMessage {
    fn is(&self, message: &Rc<Message>) -> bool {
        self.message.as_ptr() == Rc::as_ptr(message)
    }
}

impl BodyWriter {
    /// A writer that has kept nothing yet.
    pub fn new(wire: &'static dyn Wire) -> Self {
        Self {
            wire,
            kept: RefCell::default(),
        }
    }

    /// The body of `request`.
    pub fn write(&self, request: &WireRequest) -> Bytes {
        let wire = self.wire;
        let users_fields = &request.params.fields;
        let mut body = b"{".to_vec();
        let mut fields = wire.fields(request);
        merge(&mut fields, users_fields);
        if !users_fields.contains_key("model") {
            begin_field(&mut body, "model");
            write_json(&mut body, &request.model);
        }

        let mut head = 0;
        let mut written = Vec::new();
        if !users_fields.contains_key(wire.history_field()) {
            begin_field(&mut body, wire.history_field());
            body.push(b'[');
            wire.begin_history(request, &mut JsonArray(&mut body));
            head = body.len();
            if let Some(kept) = self.take_kept(request, &body) {
                (body, written) = kept.shared_with(request.request.messages);
            }
            self.write_history(request, &mut body, &mut written);
            body.push(b']');
        }

        if !request.request.tools.is_empty() && !users_fields.contains_key("tools") {
            begin_field(&mut body, "tools");
            body.push(b'[');
            wire.write_tools(request, &mut JsonArray(&mut body));
            body.push(b']');
        }
        for (name, value) in &fields {
            begin_field(&mut body, name);
            write_json(&mut body, value);
        }
        body.push(b'}');

        let bytes = Bytes::from(body);
        if bytes.len() >= LEAST_KEPT && !written.is_empty() {
            self.kept.borrow_mut().push(KeptBody {
                bytes: bytes.clone(),
                adaptations: request.style.adaptations,
                head,
                messages: written,
            });
        }
        bytes
    }

    /// Writes the messages that follow those already `written`.
    fn write_history(
        &self,
        request: &WireRequest,
        body: &mut Vec<u8>,
        written: &mut Vec<WrittenMessage>,
    ) {
        let messages = request.request.messages;
        for (at, message) in messages.iter().enumerate().skip(written.len()) {
            self.wire.write_message(
                message,
                &messages[..at],
                request.style,
                &mut JsonArray(body),
            );
            written.push(WrittenMessage {
                message: Rc::downgrade(message),
                end: body.len(),
            });
        }
        self.wire
            .end_history(messages, request.style, &mut JsonArray(body));
    }

    /// Takes the last body of this conversation, if it begins with `head` and is written alike.
    fn take_kept(&self, request: &WireRequest, head: &[u8]) -> Option<KeptBody> {
        let mut bodies = self.kept.borrow_mut();
        bodies.retain(|body| body.messages[0].message.strong_count() > 0);
        let first = request.request.messages.first()?;
        let at = bodies.iter().position(|body| body.messages[0].is(first))?;
        let body = bodies.swap_remove(at);
        let is_alike = body.adaptations == request.style.adaptations;
        (is_alike && body.bytes[..body.head] == *head).then_some(body)
    }
}

impl KeptBody {
    /// Cuts the body after the last message that `messages` also begins with.
    fn shared_with(mut self, messages: &[Rc<Message>]) -> (Vec<u8>, Vec<WrittenMessage>) {
        let pairs = self.messages.iter().zip(messages);
        let shared = pairs
            .take_while(|(written, message)| written.is(message))
            .count();
        self.messages.truncate(shared);
        // Once the request that was sent has let go of the bytes, this copies nothing.
        let mut body = Vec::from(self.bytes);
        body.truncate(self.messages.last().map_or(self.head, |last| last.end));
        (body, self.messages)
    }
}

fn begin_field(body: &mut Vec<u8>, name: &str) {
    if body != b"{" {
        body.push(b',');
    }
    write_json(body, &name);
    body.push(b':');
}

/// Lays the user's fields over ours. A null removes a field, and an object adds to ours.
fn merge(ours: &mut Map<String, Value>, theirs: &Map<String, Value>) {
    for (name, value) in theirs {
        match (ours.get_mut(name), value) {
            (_, Value::Null) => {
                ours.shift_remove(name);
            }
            (Some(Value::Object(held)), Value::Object(more)) if name != "tool_choice" => {
                held.extend(more.clone());
            }
            _ => {
                ours.insert(name.clone(), value.clone());
            }
        }
    }
}
