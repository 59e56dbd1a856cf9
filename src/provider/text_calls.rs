//! Rewrites calls that a model made as text, and their results, as plain messages.
//!
//! A template that does not parse calls also drops `tool_calls` and `tool` messages.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::types::message::{Assistant, CallForm, Content, Message, Part, ToolOutput};

pub fn as_plain_messages(messages: &[Rc<Message>]) -> Cow<'_, [Rc<Message>]> {
    if !messages.iter().any(|it| with_text_calls(it).is_some()) {
        return messages.into();
    }
    let mut plain = Vec::new();
    let mut messages = messages.iter().peekable();
    while let Some(message) = messages.next() {
        let Some(reply) = with_text_calls(message) else {
            plain.push(message.clone());
            continue;
        };
        plain.push(Rc::new(calls_as_text(reply)));
        let mut results = Vec::new();
        while let Some(Message::Tool { output, .. }) = messages.peek().map(|it| &***it) {
            results.push(output);
            messages.next();
        }
        let mut content = results_as_text(&results);
        // Some templates refuse two user messages in a row.
        if let Some(Message::User(next)) = messages.peek().map(|it| &***it) {
            content.parts.extend(next.parts.iter().cloned());
            messages.next();
        }
        plain.push(Rc::new(Message::User(content)));
    }
    plain.into()
}

fn with_text_calls(message: &Message) -> Option<&Assistant> {
    match message {
        Message::Assistant(reply) if reply.call_form == CallForm::Text => Some(reply),
        _ => None,
    }
}

fn calls_as_text(reply: &Assistant) -> Message {
    let mut reply = reply.clone();
    for call in std::mem::take(&mut reply.calls) {
        if !reply.text.is_empty() {
            reply.text.push('\n');
        }
        reply.text += &format!(
            "<tool_call>\n{{\"name\": {}, \"arguments\": {}}}\n</tool_call>",
            Value::from(call.name.as_str()),
            call.sendable_arguments()
        );
    }
    Message::Assistant(reply)
}

fn results_as_text(results: &[&ToolOutput]) -> Content {
    let mut responses = Vec::new();
    let mut images = Vec::new();
    for output in results {
        let text = with_tags_escaped(output.text.trim_end_matches('\n'));
        responses.push(format!("<tool_response>\n{text}\n</tool_response>"));
        images.extend(output.images.iter().cloned().map(Part::Image));
    }
    let mut parts = vec![Part::Text(responses.join("\n"))];
    parts.extend(images);
    Content {
        parts,
        ..Content::default()
    }
}

/// Keeps a result from closing its own tags, in any letter case or spacing.
fn with_tags_escaped(text: &str) -> Cow<'_, str> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"<([/\s]*(?i-u:tool_response))").expect("the pattern is valid")
    });
    TAG.replace_all(text, "&lt;$1")
}
