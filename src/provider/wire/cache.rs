//! Asks for prompt caching from the providers that do not cache unasked.

use std::borrow::Borrow;

use reqwest::header::HeaderMap;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::request::WireRequest;
use crate::provider::adapt::Adaptation;
use crate::text::digest;
use crate::types::message::{Content, Message};

const OPENAI_ORIGIN: &str = "https://api.openai.com";

/// Anthropic's mark for the end of a prefix that is to be cached.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum CacheControl {
    Ephemeral,
}

/// A tool or a block, at which a cache entry may end.
#[derive(Serialize)]
pub struct Markable<T> {
    #[serde(flatten)]
    pub item: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_control: Option<CacheControl>,
}

impl<T> From<T> for Markable<T> {
    fn from(item: T) -> Self {
        Self {
            item,
            cache_control: None,
        }
    }
}

/// Returns the first question, and the position of its last part that a batch's other rows have too.
pub fn shared_start(messages: &[impl Borrow<Message>]) -> Option<(&Content, usize)> {
    for message in messages {
        if let Message::User(content) = message.borrow() {
            let last = content
                .shared_parts
                .min(content.parts.len())
                .checked_sub(1)?;
            return Some((content, last));
        }
    }
    None
}

/// Adds the fields that ask for caching on Chat Completions or Responses.
pub fn add_fields(request: &WireRequest, fields: &mut Map<String, Value>) {
    if request.options.has(Adaptation::NoCacheFields) {
        return;
    }
    if needs_marks(request) && !request.options.has(Adaptation::NoTopLevelCacheMark) {
        fields.insert("cache_control".into(), json!(CacheControl::Ephemeral));
    }
    if request.options.origin == Some(OPENAI_ORIGIN) {
        fields.insert("prompt_cache_key".into(), routing_key(request).into());
    }
}

/// Returns whether the model caches only what is marked, on Chat Completions or Responses.
pub fn needs_marks(request: &WireRequest) -> bool {
    let model = request.model;
    // One of OpenRouter's routers may choose Claude.
    let may_be_claude = model.contains("claude")
        || model.starts_with("anthropic/")
        || model.starts_with("openrouter/");
    may_be_claude && !request.options.has(Adaptation::NoCacheFields)
}

/// Returns the headers that route a request to the server that has cached its prefix.
pub fn headers(request: &WireRequest) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if request.model.starts_with("grok")
        && let Ok(key) = routing_key(request).parse()
    {
        headers.insert("x-grok-conv-id", key);
    }
    headers
}

/// Returns a key that is the same for every step of a conversation and every row of a batch.
fn routing_key(request: &WireRequest) -> String {
    let first_tool = request.request.tools.first().map(|tool| &tool.name);
    let mut key = digest(json!([request.request.system, first_tool]).to_string());
    key.truncate(32);
    key
}
