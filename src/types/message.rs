//! A conversation's messages, independent of any wire.
//!
//! Logs store the types that derive serde here, so their serialized names must not change, and a
//! new field needs a default. The samples in `tests/it/stored` guard this.

use std::ops::AddAssign;
use std::rc::Rc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::stored_parts;
use crate::secrets::Masker;

/// One message of a conversation. Logs store it, in a form close to that of Chat Completions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    System(Content),
    Developer(Content),
    User(Content),
    Assistant(Assistant),
    /// The result of the call with this id.
    Tool {
        #[serde(rename = "tool_call_id")]
        call_id: String,
        #[serde(flatten)]
        output: ToolOutput,
    },
}

/// What a message from the user's side holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Content {
    #[serde(rename = "content", with = "stored_parts")]
    pub parts: Vec<Part>,
    /// The speaker's name, which only `--messages` can set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// It is never sent. None for `--messages`, for our own reminders, and before format 4.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given: Option<Rc<Given>>,
    /// How many parts, from the first, every row of a batch has too. A provider may cache them.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub shared_parts: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// The parts of a question that come from the user, for the rules with `from`. Logs store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Given {
    /// The user's own words. Each placeholder of a template is a [`Given::GAP`].
    pub words: String,
    /// A task's inputs, or a row's fields.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub inputs: Map<String, Value>,
    /// The question also holds a file, or piped text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_attachments: bool,
}

impl Given {
    pub const GAP: char = '\u{fffc}';
}

/// The text of a question, before any attachment.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub text: String,
    pub given: Given,
}

impl Prompt {
    pub fn typed(text: String) -> Self {
        let given = Given {
            words: text.clone(),
            ..Given::default()
        };
        Self { text, given }
    }
}

/// One piece of a message's content.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    Image(Image),
    /// Any other part, in the form of Chat Completions: a PDF, or one from `--messages`.
    Other(Value),
}

/// An image, as a `data:` URL or a web address. Copies share the bytes. Logs store it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub url: Rc<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

/// What the model is told about a call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolOutput {
    /// It also describes each image, so it can stand alone where a server takes none.
    #[serde(rename = "content")]
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// The call did not succeed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

/// A message from the model. Logs store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assistant {
    /// A leading `<think>…</think>` with the white space around it, exactly as it came. It is no
    /// part of the answer, but goes back to the model in front of `text`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub think_block: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "CallForm::is_native")]
    pub call_form: CallForm,
    #[serde(default, rename = "echo")]
    pub state: ProviderState,
}

/// How a model wrote the calls of one message. Logs store it under these names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallForm {
    /// The server parsed them, or there are none.
    #[default]
    Native,
    /// They were read from the end of the text, which no longer holds them.
    Text,
    /// The text ends in a call to this tool, which could not be read or may not run.
    Unreadable(String),
}

impl CallForm {
    pub fn is_native(&self) -> bool {
        *self == Self::Native
    }
}

/// What a provider wants back with its own message, such as signed reasoning. Logs store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderState {
    /// The address that sent it, and the only one to get it back.
    pub origin: String,
    /// Fields of a Chat Completions message.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
    /// Output items of the Responses API. A call is only marked there; `calls` has its content.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub items: Vec<Value>,
    /// Content blocks of the Messages API, in which a call is likewise only marked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<Value>,
    /// A digest of `blocks` and the prompt that they answered. They are valid only after that.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub binding: String,
}

/// A call as the model asked for it. Logs store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, valid or not.
    pub arguments: String,
    /// What the provider wants back with this call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_content: Option<Value>,
}

/// What the model is told about a tool.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    pub strict: Option<bool>,
}

/// Whether the model may, or must, call a tool. Logs store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    Required,
    Named(String),
}

/// The fields of a request that the user set. Logs store them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestParams {
    pub temperature: Option<f64>,
    pub max_tokens: Option<u64>,
    pub reasoning_effort: Option<String>,
    /// From `--set`. A null removes the field.
    pub fields: Map<String, Value>,
    pub no_stream: bool,
}

/// One complete reply from a model. Logs store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub message: Assistant,
    pub finish: Finish,
    pub usage: Option<Usage>,
    /// The model that the server says it used.
    #[serde(skip)]
    pub model: Option<String>,
}

/// Why a reply ended. Logs store it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    #[default]
    Complete,
    Length,
    Filtered,
    /// With the model's words.
    Refused(String),
}

/// Tokens and money, as `--json` shows them and logs store them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// The part of the input that came from the provider's cache.
    pub cached_tokens: u64,
    /// The part of the input that was written to that cache.
    pub cache_write_tokens: u64,
    /// The part of the output that was reasoning.
    pub reasoning_tokens: u64,
    /// In dollars, if the provider or a price says.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(Content {
            parts: vec![Part::Text(text.into())],
            ..Content::default()
        })
    }

    /// Returns the words of the message, without its images and calls.
    pub fn text(&self) -> String {
        match self {
            Self::System(content) | Self::Developer(content) | Self::User(content) => {
                content.text()
            }
            Self::Assistant(assistant) => assistant.text.clone(),
            Self::Tool { output, .. } => output.text.clone(),
        }
    }

    /// Returns the message as a recording holds it: with whatever has a credential's place or shape
    /// masked.
    pub fn without_credentials(&self) -> Self {
        // A row's field holds a credential apart from the place that shows it to be one.
        let mut source = String::new();
        if let Self::User(content) = self {
            source = content.text();
            if let Some(given) = &content.given {
                source += &format!("\n{}", json!(given.inputs));
            }
        }
        let mut message = self.clone();
        message.mask(&Masker::of_shapes(&source));
        message
    }

    pub fn mask(&mut self, masker: &Masker) {
        match self {
            Self::System(content) | Self::Developer(content) | Self::User(content) => {
                content.mask(masker);
            }
            Self::Assistant(assistant) => assistant.mask(masker),
            Self::Tool { output, .. } => masker.apply(&mut output.text),
        }
    }
}

impl Content {
    pub fn text(&self) -> String {
        let mut joined = String::new();
        for part in &self.parts {
            match part {
                Part::Text(text) => joined.push_str(text),
                Part::Other(part) => joined.push_str(part["text"].as_str().unwrap_or_default()),
                Part::Image(_) => {}
            }
        }
        joined
    }

    fn mask(&mut self, masker: &Masker) {
        if let Some(given) = self.given.as_mut().map(Rc::make_mut) {
            masker.apply(&mut given.words);
            let mut inputs = std::mem::take(&mut given.inputs).into();
            masker.apply_json(&mut inputs);
            if let Value::Object(inputs) = inputs {
                given.inputs = inputs;
            }
        }
        for part in &mut self.parts {
            match part {
                Part::Text(text) => masker.apply(text),
                // A mask in a file's base64 would only corrupt it.
                Part::Other(part) if part["file"]["file_data"].is_string() => {}
                Part::Other(part) => masker.apply_json(part),
                Part::Image(_) => {}
            }
        }
    }
}

impl Part {
    /// Returns the `data:` URL of a PDF.
    pub fn pdf_url(&self) -> Option<&str> {
        let Self::Other(part) = self else {
            return None;
        };
        part["file"]["file_data"].as_str()
    }

    /// Returns the part for a file, if it is an image that models take or a PDF.
    pub fn from_file(name: &str, bytes: &[u8]) -> Option<Self> {
        if !bytes.starts_with(b"%PDF-") {
            return Image::from_bytes(bytes).map(Self::Image);
        }
        let data = format!(
            "data:application/pdf;base64,{}",
            BASE64_STANDARD.encode(bytes)
        );
        Some(Self::Other(
            json!({ "type": "file", "file": { "filename": name, "file_data": data } }),
        ))
    }
}

impl Image {
    /// Returns the image that `bytes` are, if they are a PNG, JPEG, GIF or WebP.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut url = format!("data:{};base64,", Self::media_type(bytes)?);
        BASE64_STANDARD.encode_string(bytes, &mut url);
        Some(Self {
            url: Rc::new(url),
            detail: None,
        })
    }

    /// Returns the media type of a file that begins with `bytes`, if it is an image that models
    /// take.
    pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
        let media_type = infer::get(bytes)?.mime_type();
        let is_taken = ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&media_type);
        // Text may begin with "GIF" too, but holds no NUL.
        (is_taken && bytes.contains(&0)).then_some(media_type)
    }
}

/// Splits a `data:` URL into its media type and its base64 text.
pub fn split_data_url(url: &str) -> Option<(&str, &str)> {
    url.strip_prefix("data:")?.split_once(";base64,")
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self {
            text,
            ..Self::default()
        }
    }
}

impl Assistant {
    /// Masks the secrets in everything that the model wrote.
    pub fn mask(&mut self, masker: &Masker) {
        masker.apply(&mut self.think_block);
        masker.apply(&mut self.text);
        if let CallForm::Unreadable(tool) = &mut self.call_form {
            masker.apply(tool);
        }
        for call in &mut self.calls {
            masker.apply(&mut call.name);
            masker.apply(&mut call.arguments);
        }
        let ProviderState {
            fields,
            items,
            blocks,
            ..
        } = &mut self.state;
        for value in fields.values_mut().chain(items).chain(blocks) {
            masker.apply_json(value);
        }
    }
}

impl ProviderState {
    pub fn thinking(&self) -> impl Iterator<Item = &str> {
        self.blocks
            .iter()
            .filter_map(|block| block["thinking"].as_str())
    }
}

impl ToolCall {
    /// Returns the arguments to put in a history: `{}` unless they are a JSON object, since some
    /// servers refuse every request that holds any other.
    pub fn sendable_arguments(&self) -> &str {
        let is_object = self.arguments.trim_start().starts_with('{')
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok();
        if is_object { &self.arguments } else { "{}" }
    }

    /// Returns a new id of nine letters and digits, the one form that every server takes.
    pub fn fresh_id() -> String {
        std::iter::repeat_with(fastrand::alphanumeric)
            .take(9)
            .collect()
    }
}

impl RequestParams {
    /// Fills the fields that are not set from `lower`.
    pub fn or(self, lower: Self) -> Self {
        let mut fields = lower.fields;
        fields.extend(self.fields);
        Self {
            temperature: self.temperature.or(lower.temperature),
            max_tokens: self.max_tokens.or(lower.max_tokens),
            reasoning_effort: self.reasoning_effort.or(lower.reasoning_effort),
            fields,
            no_stream: self.no_stream || lower.no_stream,
        }
    }
}

impl Usage {
    /// Adds input and output. The other counts are parts of those two.
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self
            .cache_write_tokens
            .saturating_add(other.cache_write_tokens);
        self.reasoning_tokens = self.reasoning_tokens.saturating_add(other.reasoning_tokens);
        if let Some(cost) = other.cost {
            self.cost = Some(self.cost.unwrap_or(0.0) + cost);
        }
    }
}
