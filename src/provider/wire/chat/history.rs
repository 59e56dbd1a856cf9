//! Writes OpenAI's `messages` array.

use std::borrow::{Borrow, Cow};

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::provider::adapt::Adaptation;
use crate::provider::wire::cache::{self, CacheControl, Markable};
use crate::provider::wire::request::EncodeOptions;
use crate::provider::wire::think;
use crate::types::message::{Assistant, Content, Image, Message, Part};

/// The assistant message between a result and a user message, for servers that require one.
const FILLER_REPLY: &str = "I have the results.";
/// What Gemini takes as the signature of a call that it did not make.
const PLACEHOLDER_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Default, Serialize)]
pub struct ChatMessage<'a> {
    role: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    content: Option<ChatContent<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ChatCall<'a>>,
    #[serde(flatten)]
    state: Option<Cow<'a, Map<String, Value>>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ChatContent<'a> {
    Text(Cow<'a, str>),
    Parts(Vec<ChatPart<'a>>),
    Marked(Vec<Markable<ChatPart<'a>>>),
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
    DocumentUrl {
        document_url: &'a str,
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
    extra_content: Option<Cow<'a, Value>>,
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

    fn of_content(role: &'a str, content: &'a Content, options: EncodeOptions) -> Self {
        let written = match content.parts.as_slice() {
            [] => ChatContent::Text("".into()),
            [Part::Text(text)] => ChatContent::Text(text.into()),
            // Not every server takes text in several parts.
            parts
                if content.shared_parts > 0
                    && parts.iter().all(|part| matches!(part, Part::Text(_))) =>
            {
                ChatContent::Text(content.text().into())
            }
            parts => ChatContent::Parts(
                parts
                    .iter()
                    .map(|part| ChatPart::new(part, options))
                    .collect(),
            ),
        };
        Self {
            name: content.name.as_deref(),
            ..Self::new(role, written)
        }
    }

    fn of_assistant(assistant: &'a Assistant, options: EncodeOptions) -> Self {
        let sends_reasoning = options.sends_reasoning(assistant);
        let mut message = Self {
            role: "assistant",
            ..Self::default()
        };
        let text = think::with_think_block(assistant);
        if assistant.calls.is_empty() || !text.is_empty() {
            message.content = Some(ChatContent::Text(text));
        }
        for call in &assistant.calls {
            message.tool_calls.push(ChatCall {
                id: options.call_id(&call.id),
                r#type: "function",
                function: CalledFunction {
                    name: &call.name,
                    arguments: call.sendable_arguments(),
                },
                extra_content: if sends_reasoning {
                    call.extra_content.as_ref().map(Cow::Borrowed)
                } else {
                    None
                },
            });
        }
        // Gemini signs only the first call of a step.
        if options.has(Adaptation::PlaceholderSignatures)
            && let Some(first) = message.tool_calls.first_mut()
            && first.extra_content.is_none()
        {
            let placeholder = json!({ "google": { "thought_signature": PLACEHOLDER_SIGNATURE } });
            first.extra_content = Some(Cow::Owned(placeholder));
        }
        if sends_reasoning {
            message.state = Some(Cow::Borrowed(&assistant.state.fields));
        }
        message
    }
}

impl<'a> ChatPart<'a> {
    fn new(part: &'a Part, options: EncodeOptions) -> Self {
        if let Some(url) = part.pdf_url() {
            if options.has(Adaptation::PdfAsDocumentUrl) {
                return Self::DocumentUrl { document_url: url };
            }
            if options.has(Adaptation::PdfAsImageUrl) {
                let image_url = ImageUrl { url, detail: None };
                return Self::ImageUrl { image_url };
            }
        }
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

/// Builds a `messages` array. Reasoning is included only if it came from `reasoning_origin`.
pub fn write_messages(
    system: Option<&str>,
    messages: &[impl Borrow<Message>],
    reasoning_origin: Option<&str>,
) -> Value {
    let options = EncodeOptions {
        origin: reasoning_origin,
        ..EncodeOptions::default()
    };
    json!(encode(system, messages, options))
}

pub fn encode<'a>(
    system: Option<&'a str>,
    messages: &'a [impl Borrow<Message>],
    options: EncodeOptions,
) -> Vec<ChatMessage<'a>> {
    let mut encoded = Vec::from_iter(system.map(|text| ChatMessage::text("system", text)));
    // A `tool` message takes only text, so images follow the step's results in a user message.
    let mut images = Vec::new();
    let mut messages = messages.iter().map(Borrow::borrow).peekable();
    while let Some(message) = messages.next() {
        encoded.push(match message {
            Message::System(content) => ChatMessage::of_content("system", content, options),
            Message::Developer(content) => ChatMessage::of_content("developer", content, options),
            Message::User(content) => ChatMessage::of_content("user", content, options),
            Message::Assistant(assistant) => ChatMessage::of_assistant(assistant, options),
            Message::Tool { call_id, output } => ChatMessage {
                tool_call_id: Some(options.call_id(call_id)),
                ..ChatMessage::text("tool", &output.text)
            },
        });
        let Message::Tool { call_id, output } = message else {
            continue;
        };
        if !options.images_of(output).is_empty() {
            let text = image_caption(&options.call_id(call_id)).into();
            images.push(ChatPart::Text { text });
            images.extend(output.images.iter().map(ChatPart::image));
        }
        let user_is_next = match messages.peek() {
            Some(Message::Tool { .. }) => continue,
            Some(Message::Assistant(_)) | None => !images.is_empty(),
            Some(_) => true,
        };
        if user_is_next && options.has(Adaptation::AssistantAfterResults) {
            encoded.push(ChatMessage::text("assistant", FILLER_REPLY));
        }
        if !images.is_empty() {
            let parts = std::mem::take(&mut images);
            encoded.push(ChatMessage::new("user", ChatContent::Parts(parts)));
        }
    }
    if options.has(Adaptation::PlaceholderReasoning) {
        for message in encoded.iter_mut().filter(|it| it.role == "assistant") {
            let state = message.state.get_or_insert_default().to_mut();
            let reasoning = state.entry("reasoning_content").or_insert(Value::Null);
            if reasoning.as_str().is_none_or(str::is_empty) {
                *reasoning = " ".into();
            }
        }
    }
    encoded
}

/// Marks the end of what a row's question shares with the other rows.
pub fn mark_shared_start<'a>(
    encoded: &mut [ChatMessage<'a>],
    messages: &'a [impl Borrow<Message>],
    options: EncodeOptions,
) {
    if let Some((content, last)) = cache::shared_start(messages)
        && let Some(question) = encoded.iter_mut().find(|message| message.role == "user")
    {
        let mut parts = Vec::from_iter(
            content
                .parts
                .iter()
                .map(|part| Markable::from(ChatPart::new(part, options))),
        );
        parts[last].cache_control = Some(CacheControl::Ephemeral);
        question.content = Some(ChatContent::Marked(parts));
    }
}

/// Returns the line before a result's images, where they are sent apart from it.
pub fn image_caption(call_id: &str) -> String {
    format!("From the result of the call {call_id}:")
}
