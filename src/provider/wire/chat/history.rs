//! Writes OpenAI's `messages` array.

use std::borrow::{Borrow, Cow};

use serde::Serialize;
use serde_json::{Map, Value};

use crate::provider::adapt::Adaptation;
use crate::provider::wire::json::JsonArray;
use crate::provider::wire::request::Style;
use crate::provider::wire::think;
use crate::types::message::{Assistant, Content, Image, Message, Part};

/// What the assistant says between a result and the user, for a server that insists on something.
const BRIDGE: &str = "I have the results.";

#[derive(Default, Serialize)]
struct ChatMessage<'a> {
    role: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    content: Option<ChatContent<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ChatCall<'a>>,
    #[serde(flatten)]
    state: Option<&'a Map<String, Value>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ChatContent<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<ChatPart<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum ChatPart<'a> {
    Text {
        text: Cow<'a, str>,
    },
    ImageUrl {
        image_url: ImageUrl<'a>,
    },
    #[serde(untagged)]
    Other(&'a Value),
}

#[derive(Serialize)]
struct ImageUrl<'a> {
    url: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'a str>,
}

#[derive(Serialize)]
struct ChatCall<'a> {
    id: Cow<'a, str>,
    r#type: &'a str,
    function: CalledFunction<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct CalledFunction<'a> {
    name: &'a str,
    arguments: &'a str,
}

impl<'a> ChatMessage<'a> {
    fn new(role: &'a str, content: ChatContent<'a>) -> Self {
        Self {
            role,
            content: Some(content),
            ..Self::default()
        }
    }

    fn text(role: &'a str, text: &'a str) -> Self {
        Self::new(role, ChatContent::Text(text.into()))
    }

    fn of_content(role: &'a str, content: &'a Content) -> Self {
        let written = match content.parts.as_slice() {
            [] => ChatContent::Text("".into()),
            [Part::Text(text)] => ChatContent::Text(text.into()),
            parts => ChatContent::Parts(parts.iter().map(ChatPart::new).collect()),
        };
        Self {
            name: content.name.as_deref(),
            ..Self::new(role, written)
        }
    }

    fn of_assistant(assistant: &'a Assistant, style: Style) -> Self {
        let echoes = style.echoes(assistant);
        let mut message = Self {
            role: "assistant",
            ..Self::default()
        };
        let text = think::rejoined(assistant);
        if assistant.calls.is_empty() || !text.is_empty() {
            message.content = Some(ChatContent::Text(text));
        }
        for call in &assistant.calls {
            message.tool_calls.push(ChatCall {
                id: style.call_id(&call.id),
                r#type: "function",
                function: CalledFunction {
                    name: &call.name,
                    arguments: call.sendable_arguments(),
                },
                extra_content: if echoes {
                    call.extra_content.as_ref()
                } else {
                    None
                },
            });
        }
        if echoes {
            message.state = Some(&assistant.state.fields);
        }
        message
    }
}

impl<'a> ChatPart<'a> {
    fn new(part: &'a Part) -> Self {
        match part {
            Part::Text(text) => Self::Text { text: text.into() },
            Part::Image(image) => Self::image(image),
            Part::Other(part) => Self::Other(part),
        }
    }

    fn image(image: &'a Image) -> Self {
        let image_url = ImageUrl {
            url: &image.url,
            detail: image.detail.as_deref(),
        };
        Self::ImageUrl { image_url }
    }
}

/// A whole `messages` array. Reasoning is written only if it came from the origin `echo_to`.
pub fn write_messages(
    system: Option<&str>,
    messages: &[impl Borrow<Message>],
    echo_to: Option<&str>,
) -> Value {
    let style = Style {
        origin: echo_to,
        ..Style::default()
    };
    let mut json = b"[".to_vec();
    let mut history = JsonArray(&mut json);
    write_system(system, &mut history);
    for (at, message) in messages.iter().enumerate() {
        write_message(message.borrow(), &messages[..at], style, &mut history);
    }
    write_result_images(messages, style, &mut history);
    json.push(b']');
    serde_json::from_slice(&json).unwrap_or_default()
}

/// Writes the system prompt, if there is one.
pub fn write_system(system: Option<&str>, history: &mut JsonArray) {
    if let Some(system) = system {
        history.push(&ChatMessage::text("system", system));
    }
}

/// Writes `message`, and first what has to come between it and any results at the end of `earlier`.
pub fn write_message(
    message: &Message,
    earlier: &[impl Borrow<Message>],
    style: Style,
    history: &mut JsonArray,
) {
    let is_result = |message: &Message| matches!(message, Message::Tool { .. });
    if !is_result(message) && earlier.last().is_some_and(|last| is_result(last.borrow())) {
        let has_images = write_result_images(earlier, style, history);
        if !has_images && !matches!(message, Message::Assistant(_)) {
            write_bridge(style, history);
        }
    }
    history.push(&match message {
        Message::System(content) => ChatMessage::of_content("system", content),
        Message::Developer(content) => ChatMessage::of_content("developer", content),
        Message::User(content) => ChatMessage::of_content("user", content),
        Message::Assistant(assistant) => ChatMessage::of_assistant(assistant, style),
        Message::Tool { call_id, output } => ChatMessage {
            tool_call_id: Some(style.call_id(call_id)),
            ..ChatMessage::text("tool", &output.text)
        },
    });
}

/// Writes the images of the results at the end of `messages`, and says whether there were any.
///
/// They go in a user message after all the results, since a `tool` message takes only text.
pub fn write_result_images(
    messages: &[impl Borrow<Message>],
    style: Style,
    history: &mut JsonArray,
) -> bool {
    let last_other = messages
        .iter()
        .rposition(|message| !matches!(message.borrow(), Message::Tool { .. }));
    let mut parts = Vec::new();
    for result in &messages[last_other.map_or(0, |at| at + 1)..] {
        if let Message::Tool { call_id, output } = result.borrow()
            && !style.images_of(output).is_empty()
        {
            let text = image_caption(&style.call_id(call_id)).into();
            parts.push(ChatPart::Text { text });
            parts.extend(output.images.iter().map(ChatPart::image));
        }
    }
    if parts.is_empty() {
        return false;
    }
    write_bridge(style, history);
    history.push(&ChatMessage::new("user", ChatContent::Parts(parts)));
    true
}

/// The words in front of a result's images.
pub fn image_caption(call_id: &str) -> String {
    format!("From the result of the call {call_id}:")
}

fn write_bridge(style: Style, history: &mut JsonArray) {
    if style.has(Adaptation::AssistantAfterResults) {
        history.push(&ChatMessage::text("assistant", BRIDGE));
    }
}
