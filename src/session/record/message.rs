//! Messages, replies and usage as a log holds them.

use std::rc::Rc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::types::message as live;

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

#[derive(Serialize, Deserialize)]
pub struct Image {
    url: Rc<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Assistant {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    think_block: String,
    text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "live::CallForm::is_native")]
    call_form: live::CallForm,
    #[serde(default)]
    echo: Echo,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Echo {
    origin: String,
    #[serde(skip_serializing_if = "Map::is_empty")]
    fields: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    items: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    blocks: Vec<Value>,
    #[serde(skip_serializing_if = "String::is_empty")]
    binding: String,
}

#[derive(Serialize, Deserialize)]
struct ToolCall {
    id: String,
    name: String,
    arguments: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    message: Assistant,
    finish: Finish,
    usage: Option<Usage>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Finish {
    Complete,
    Length,
    Filtered,
    Refused(String),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    cached_tokens: u64,
    cache_write_tokens: u64,
    reasoning_tokens: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
}

/// Converts each item.
pub fn convert_all<A, B: From<A>>(items: Vec<A>) -> Vec<B> {
    items.into_iter().map(B::from).collect()
}

impl From<live::Message> for Message {
    fn from(message: live::Message) -> Self {
        match message {
            live::Message::System(content) => Self::System(content.into()),
            live::Message::Developer(content) => Self::Developer(content.into()),
            live::Message::User(content) => Self::User(content.into()),
            live::Message::Assistant(assistant) => Self::Assistant(assistant.into()),
            live::Message::Tool { call_id, output } => Self::Tool {
                tool_call_id: call_id,
                content: output.text,
                images: convert_all(output.images),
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
            Message::Assistant(assistant) => Self::Assistant(assistant.into()),
            Message::Tool {
                tool_call_id,
                content,
                images,
                is_error,
            } => Self::Tool {
                call_id: tool_call_id,
                output: live::ToolOutput {
                    text: content,
                    images: convert_all(images),
                    is_error,
                },
            },
        }
    }
}

impl From<live::Content> for Content {
    fn from(live::Content { mut parts, name }: live::Content) -> Self {
        if let [live::Part::Text(text)] = &mut parts[..] {
            let content = Parts::Text(std::mem::take(text));
            return Self { content, name };
        }
        let stored = parts.into_iter().map(|part| match part {
            live::Part::Text(text) => Part::Text { text },
            live::Part::Image(image) => Part::ImageUrl {
                image_url: image.into(),
            },
            live::Part::Other(part) => Part::Other(part),
        });
        let content = Parts::Several(stored.collect());
        Self { content, name }
    }
}

impl From<Content> for live::Content {
    fn from(Content { content, name }: Content) -> Self {
        let live_part = |part| match part {
            Part::Text { text } => live::Part::Text(text),
            Part::ImageUrl { image_url } => live::Part::Image(image_url.into()),
            Part::Other(part) => live::Part::Other(part),
        };
        let parts = match content {
            Parts::Text(text) => vec![live::Part::Text(text)],
            Parts::Several(parts) => parts.into_iter().map(live_part).collect(),
            Parts::Other(Value::Null) => Vec::new(),
            Parts::Other(value) => vec![live::Part::Text(value.to_string())],
        };
        Self { parts, name }
    }
}

impl From<live::Image> for Image {
    fn from(live::Image { url, detail }: live::Image) -> Self {
        Self { url, detail }
    }
}

impl From<Image> for live::Image {
    fn from(Image { url, detail }: Image) -> Self {
        Self { url, detail }
    }
}

impl From<live::Assistant> for Assistant {
    fn from(assistant: live::Assistant) -> Self {
        let live::ProviderState {
            origin,
            fields,
            items,
            blocks,
            binding,
        } = assistant.state;
        Self {
            think_block: assistant.think_block,
            text: assistant.text,
            calls: convert_all(assistant.calls),
            call_form: assistant.call_form,
            echo: Echo {
                origin,
                fields,
                items,
                blocks,
                binding,
            },
        }
    }
}

impl From<Assistant> for live::Assistant {
    fn from(assistant: Assistant) -> Self {
        let Echo {
            origin,
            fields,
            items,
            blocks,
            binding,
        } = assistant.echo;
        Self {
            think_block: assistant.think_block,
            text: assistant.text,
            calls: convert_all(assistant.calls),
            call_form: assistant.call_form,
            state: live::ProviderState {
                origin,
                fields,
                items,
                blocks,
                binding,
            },
        }
    }
}

impl From<live::ToolCall> for ToolCall {
    fn from(
        live::ToolCall {
            id,
            name,
            arguments,
            extra_content,
        }: live::ToolCall,
    ) -> Self {
        Self {
            id,
            name,
            arguments,
            extra_content,
        }
    }
}

impl From<ToolCall> for live::ToolCall {
    fn from(
        ToolCall {
            id,
            name,
            arguments,
            extra_content,
        }: ToolCall,
    ) -> Self {
        Self {
            id,
            name,
            arguments,
            extra_content,
        }
    }
}

impl From<live::Reply> for Reply {
    fn from(reply: live::Reply) -> Self {
        Self {
            message: reply.message.into(),
            finish: match reply.finish {
                live::Finish::Complete => Finish::Complete,
                live::Finish::Length => Finish::Length,
                live::Finish::Filtered => Finish::Filtered,
                live::Finish::Refused(words) => Finish::Refused(words),
            },
            usage: reply.usage.map(Into::into),
        }
    }
}

impl From<Reply> for live::Reply {
    fn from(reply: Reply) -> Self {
        Self {
            message: reply.message.into(),
            finish: match reply.finish {
                Finish::Complete => live::Finish::Complete,
                Finish::Length => live::Finish::Length,
                Finish::Filtered => live::Finish::Filtered,
                Finish::Refused(words) => live::Finish::Refused(words),
            },
            usage: reply.usage.map(Into::into),
        }
    }
}

impl From<live::Usage> for Usage {
    fn from(usage: live::Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cached_tokens: usage.cached_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            reasoning_tokens: usage.reasoning_tokens,
            cost: usage.cost,
        }
    }
}

impl From<Usage> for live::Usage {
    fn from(usage: Usage) -> Self {
        Self {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            cached_tokens: usage.cached_tokens,
            cache_write_tokens: usage.cache_write_tokens,
            reasoning_tokens: usage.reasoning_tokens,
            cost: usage.cost,
        }
    }
}
