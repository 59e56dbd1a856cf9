//! Asks for prompt caching from the providers that do not cache unasked.

use reqwest::header::HeaderMap;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::request::WireRequest;
use crate::provider::adapt::Adaptation;
use crate::text::digest;

const OPENAI_ORIGIN: &str = "https://api.openai.com";

/// Anthropic's mark for the end of a prefix that is to be cached.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum CacheControl {
    Ephemeral,
}

/// Adds the fields that ask for caching on Chat Completions or Responses.
pub fn add_fields(request: &WireRequest, fields: &mut Map<String, Value>) {
    if request.options.has(Adaptation::NoCacheFields) {
        return;
    }
    // One of OpenRouter's routers may choose Claude.
    let model = request.model;
    let may_be_claude = model.contains("claude")
        || model.starts_with("anthropic/")
        || model.starts_with("openrouter/");
    if may_be_claude && !request.options.has(Adaptation::NoTopLevelCacheMark) {
        fields.insert("cache_control".into(), json!(CacheControl::Ephemeral));
    }
    if request.options.origin == Some(OPENAI_ORIGIN) {
        fields.insert("prompt_cache_key".into(), routing_key(request).into());
    }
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
