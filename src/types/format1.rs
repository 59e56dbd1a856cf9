//! Writes and reads messages as format 1 of the log spells them.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::message::{
    Assistant, Content, Finish, Image, Message, Part, ProviderState, Reply, RequestParams,
    ToolCall, ToolChoice, ToolOutput, Usage,
};

macro_rules! through {
    ($type:ty, $record:ty) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                <$record>::serialize(self, serializer)
            }
        }
        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <$record>::deserialize(deserializer)
            }
        }
    };
}

through!(Message, MessageRecord);
through!(Assistant, AssistantRecord);
through!(ProviderState, StateRecord);
through!(ToolCall, CallRecord);
through!(ToolChoice, ChoiceRecord);
through!(Reply, ReplyRecord);
through!(Finish, FinishRecord);
through!(RequestParams, ParamsRecord);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Message", tag = "role", rename_all = "snake_case")]
enum MessageRecord {
    System(Content),
    Developer(Content),
    User(Content),
    Assistant(Assistant),
    Tool {
        #[serde(rename = "tool_call_id")]
        call_id: String,
        #[serde(rename = "content")]
        output: ToolOutput,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Assistant")]
struct AssistantRecord {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    think_block: String,
    text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    calls: Vec<ToolCall>,
    #[serde(default, rename = "echo", skip_serializing_if = "has_no_origin")]
    state: ProviderState,
}

fn has_no_origin(state: &ProviderState) -> bool {
    state.origin.is_empty()
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ProviderState")]
struct StateRecord {
    #[serde(default)]
    origin: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    fields: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    items: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ToolCall")]
struct CallRecord {
    id: String,
    name: String,
    arguments: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    extra_content: Option<Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "ToolChoice", rename_all = "snake_case")]
enum ChoiceRecord {
    Auto,
    None,
    Required,
    Named(String),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Reply")]
struct ReplyRecord {
    message: Assistant,
    finish: Finish,
    usage: Option<Usage>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Finish", rename_all = "snake_case")]
enum FinishRecord {
    Complete,
    Length,
    Filtered,
    Refused(String),
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "RequestParams")]
struct ParamsRecord {
    temperature: Option<f64>,
    max_tokens: Option<u64>,
    reasoning_effort: Option<String>,
    #[serde(default)]
    fields: Map<String, Value>,
    #[serde(default)]
    no_stream: bool,
}

#[derive(Deserialize)]
#[serde(remote = "Usage")]
struct UsageRecord {
    input_tokens: u64,
    output_tokens: u64,
    #[serde(default)]
    cached_tokens: u64,
    #[serde(default)]
    reasoning_tokens: u64,
    cost: Option<f64>,
}

impl<'de> Deserialize<'de> for Usage {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UsageRecord::deserialize(deserializer)
    }
}

impl Serialize for ToolOutput {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.text.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ToolOutput {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}

#[derive(Serialize, Deserialize)]
struct ContentRecord {
    content: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let write_part = |part: &Part| match part {
            Part::Text(text) => json!({ "type": "text", "text": text }),
            Part::Image(Image { url, detail: None }) => {
                json!({ "type": "image_url", "image_url": { "url": url } })
            }
            Part::Image(Image { url, detail }) => {
                json!({ "type": "image_url", "image_url": { "url": url, "detail": detail } })
            }
            Part::Other(part) => part.clone(),
        };
        let content = match self.parts.as_slice() {
            [Part::Text(text)] => json!(text),
            parts => parts.iter().map(write_part).collect(),
        };
        let name = self.name.clone();
        ContentRecord { content, name }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let ContentRecord { content, name } = ContentRecord::deserialize(deserializer)?;
        let read_part = |part: Value| match part["image_url"]["url"].as_str() {
            Some(url) => Part::Image(Image {
                url: url.to_owned().into(),
                detail: part["image_url"]["detail"].as_str().map(str::to_owned),
            }),
            None => Part::Other(part),
        };
        let parts = match content {
            Value::String(text) => vec![Part::Text(text)],
            Value::Array(parts) => parts.into_iter().map(read_part).collect(),
            _ => Vec::new(),
        };
        Ok(Self { parts, name })
    }
}
