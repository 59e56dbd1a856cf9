//! Messages as a log holds them, which is close to the form of Chat Completions.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::types::message::{self as live, Assistant, Image};

#[derive(Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    System(Content),
    Developer(Content),
    User(Content),
    Assistant(Assistant),
    Tool {
        tool_call_id: String,
        content: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        images: Vec<Image>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Content {
    content: Parts,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    given: Option<Rc<live::Given>>,
    #[serde(default, skip_serializing_if = "is_zero")]
    shared_parts: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Parts {
    Text(String),
    Several(Vec<Part>),
    /// `--messages` once let any value through.
    Other(Value),
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
enum Part {
    Text {
        text: String,
    },
    ImageUrl {
        image_url: Image,
    },
    #[serde(untagged)]
    Other(Value),
}

impl From<live::Message> for Message {
    fn from(message: live::Message) -> Self {
        match message {
            live::Message::System(content) => Self::System(content.into()),
            live::Message::Developer(content) => Self::Developer(content.into()),
            live::Message::User(content) => Self::User(content.into()),
            live::Message::Assistant(assistant) => Self::Assistant(assistant),
            live::Message::Tool { call_id, output } => Self::Tool {
                tool_call_id: call_id,
                content: output.text,
                images: output.images,
                is_error: output.is_error,
            },
        }
    }
}

impl From<Message> for live::Message {
    fn from(message: Message) -> Self {
        match message {
            Message::System(content) => Self::System(content.into()),
            Message::Developer(content) => Self::Developer(content.into()),
            Message::User(content) => Self::User(content.into()),
            Message::Assistant(assistant) => Self::Assistant(assistant),
            Message::Tool {
                tool_call_id,
                content,
                images,
                is_error,
            } => Self::Tool {
                call_id: tool_call_id,
                output: live::ToolOutput {
                    text: content,
                    images,
                    is_error,
                },
            },
        }
    }
}

impl From<live::Content> for Content {
    fn from(
        live::Content {
            mut parts,
            name,
            given,
            shared_parts,
        }: live::Content,
    ) -> Self {
        if let [live::Part::Text(text)] = &mut parts[..] {
            let content = Parts::Text(std::mem::take(text));
            return Self {
                content,
                name,
                given,
                shared_parts,
            };
        }
        let stored = parts.into_iter().map(|part| match part {
            live::Part::Text(text) => Part::Text { text },
            live::Part::Image(image) => Part::ImageUrl { image_url: image },
            live::Part::Other(part) => Part::Other(part),
        });
        let content = Parts::Several(stored.collect());
        Self {
            content,
            name,
            given,
            shared_parts,
        }
    }
}

impl From<Content> for live::Content {
    fn from(
        Content {
            content,
            name,
            given,
            shared_parts,
        }: Content,
    ) -> Self {
        let live_part = |part| match part {
            Part::Text { text } => live::Part::Text(text),
            Part::ImageUrl { image_url } => live::Part::Image(image_url),
            Part::Other(part) => live::Part::Other(part),
        };
        let parts = match content {
            Parts::Text(text) => vec![live::Part::Text(text)],
            Parts::Several(parts) => parts.into_iter().map(live_part).collect(),
            Parts::Other(Value::Null) => Vec::new(),
            Parts::Other(value) => vec![live::Part::Text(value.to_string())],
        };
        Self {
            parts,
            name,
            given,
            shared_parts,
        }
    }
}
