//! A conversation's messages, independent of any wire.

use std::ops::AddAssign;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::secrets::Masker;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    System(Content),
    Developer(Content),
    User(Content),
    Assistant(Assistant),
    Tool {
        tool_call_id: String,
        content: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// A string, or an array of parts in the shape of Chat Completions.
    pub content: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assistant {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(default, skip_serializing_if = "ProviderState::is_empty")]
    pub echo: ProviderState,
}

/// What a provider wants back with its own message, such as signed reasoning.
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
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, valid or not.
    pub arguments: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra_content: Option<Value>,
}

/// What the model is told about a tool.
#[derive(Clone, Debug, Serialize)]
pub struct Definition {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strict: Option<bool>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolChoice {
    #[default]
    Auto,
    None,
    Required,
    Named(String),
}

/// One complete reply from a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub message: Assistant,
    pub finish: Finish,
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    #[default]
    Complete,
    Length,
    Filtered,
    Refused(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl Message {
    pub fn user(content: impl Into<Value>) -> Self {
        Self::User(Content {
            content: content.into(),
            name: None,
        })
    }

    /// The words of the message, without its images and calls.
    pub fn text(&self) -> String {
        match self {
            Self::System(said) | Self::Developer(said) | Self::User(said) => text_of(&said.content),
            Self::Assistant(assistant) => assistant.text.clone(),
            Self::Tool { content, .. } => content.clone(),
        }
    }

    pub fn mask(&mut self, masker: &Masker) {
        match self {
            Self::System(said) | Self::Developer(said) | Self::User(said) => {
                masker.apply_json(&mut said.content)
            }
            Self::Assistant(assistant) => assistant.mask(masker),
            Self::Tool { content, .. } => masker.apply(content),
        }
    }
}

/// The text of a `content` field, which is a string or an array of parts.
pub fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts
            .iter()
            .filter(|part| part["type"] == "text")
            .filter_map(|part| part["text"].as_str())
            .collect(),
        _ => String::new(),
    }
}

impl Assistant {
    pub fn mask(&mut self, masker: &Masker) {
        masker.apply(&mut self.text);
        for call in &mut self.calls {
            masker.apply(&mut call.name);
            masker.apply(&mut call.arguments);
        }
        self.echo
            .fields
            .values_mut()
            .chain(&mut self.echo.items)
            .for_each(|value| masker.apply_json(value));
    }
}

impl ProviderState {
    fn is_empty(&self) -> bool {
        self.origin.is_empty()
    }
}

impl ToolCall {
    /// Some servers refuse every request whose history holds arguments that are not a JSON object.
    pub fn sendable_arguments(&self) -> &str {
        let is_object = self.arguments.trim_start().starts_with('{')
            && serde_json::from_str::<IgnoredAny>(&self.arguments).is_ok();
        if is_object { &self.arguments } else { "{}" }
    }

    /// Nine letters and digits, the one form of id that every server takes.
    pub fn fresh_id() -> String {
        std::iter::repeat_with(fastrand::alphanumeric)
            .take(9)
            .collect()
    }
}

impl Usage {
    pub fn total(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cost = self.cost.into_iter().chain(other.cost).reduce(|a, b| a + b);
    }
}
