//! Asks Ollama's own API what its OpenAI-compatible one does not say.
//!
//! Completions stay on `/v1`, where Ollama truncates a prompt that is too long and answers 200.

use std::time::Duration;

use serde_json::{Value, json};
use url::Url;

use super::client::Client;
use super::error::ProviderError;
use super::wire::{WireRequest, chat};
use crate::config::Api;
use crate::types::cancel::timeout_awake;
use crate::types::error::ErrorKind;
use crate::types::message::{Assistant, Content, Image, Message, Part};

/// The longest that a server may take to show whether it is Ollama.
const DETECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Whether a server has Ollama's native API, which can check a prompt's length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerKind {
    Ollama { window: Option<u64> },
    Other,
}

fn endpoint(client: &Client, name: &str) -> Url {
    client.provider.address.endpoint(&format!("../api/{name}"))
}

/// Returns whether `model` takes tools, if the server says.
pub async fn supports_tools(client: &Client, model: &str) -> Option<bool> {
    let body = json!({ "model": model });
    let shown = client
        .post_json(endpoint(client, "show"), &body)
        .await
        .ok()?;
    Some(
        shown["capabilities"]
            .as_array()?
            .iter()
            .any(|name| name == "tools"),
    )
}

/// Finds out whether the server runs `model` with Ollama, and with what window.
///
/// An error means that the server could not be reached, so detection should be tried again.
pub async fn detect(client: &Client, model: &str) -> Result<ServerKind, ProviderError> {
    // A cloud model is only proxied: it rejects long prompts itself, and a check would cost money.
    let is_cloud = model.ends_with(":cloud") || model.ends_with("-cloud");
    if is_cloud || loaded_models(client).await?.is_none() {
        return Ok(ServerKind::Other);
    }
    // With no messages, this only loads the model as our requests will. Another client may have
    // left it loaded with another window.
    let load = json!({ "model": model, "messages": [], "stream": false });
    if client
        .post_json(endpoint(client, "chat"), &load)
        .await
        .is_err()
    {
        return Ok(ServerKind::Ollama { window: None });
    }
    let is_ours = |loaded: &&Value| {
        let name = loaded["name"].as_str().unwrap_or_default();
        name == model || name.strip_suffix(":latest") == Some(model)
    };
    let loaded = loaded_models(client).await?.unwrap_or_default();
    let window = loaded
        .iter()
        .find(is_ours)
        .and_then(|ours| ours["context_length"].as_u64());
    Ok(ServerKind::Ollama { window })
}

/// Returns whether the server is Ollama, whichever model it runs or proxies.
pub async fn is_ollama(client: &Client) -> Result<bool, ProviderError> {
    Ok(loaded_models(client).await?.is_some())
}

/// Returns the models in memory, or none if the server has no such list.
async fn loaded_models(client: &Client) -> Result<Option<Vec<Value>>, ProviderError> {
    match timeout_awake(DETECT_TIMEOUT, client.probe(endpoint(client, "ps"))).await {
        Some(Ok(Some(listed))) => Ok(listed["models"].as_array().cloned()),
        Some(Err(error)) if matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Cut) => {
            Err(error)
        }
        _ => Ok(None),
    }
}

/// Returns whether a prompt fits, if Ollama says. It is asked to read the prompt without truncation
/// and to generate one token.
///
/// A long prompt is rejected at once. One that fits stays in Ollama's cache, so the request
/// that follows does not wait for it to be read again.
pub async fn prompt_fits(client: &Client, request: &WireRequest<'_>) -> Option<bool> {
    let body = check_body(request, client.provider.api);
    match client.post_json(endpoint(client, "chat"), &body).await {
        Ok(reply) if reply["done"].is_boolean() => Some(true),
        Err(error) if error.kind() == ErrorKind::ContextTooLong => Some(false),
        _ => None,
    }
}

/// Translates the request from `api` as Ollama itself would, so that its length is the same.
fn check_body(request: &WireRequest, api: Api) -> Value {
    let mut body = json!({
        "model": request.model,
        "messages": native_messages(request, api),
        "tools": chat::tools(request),
        "stream": false,
        // A `shift` that differs from that of `/v1` would make Ollama reload the model.
        "truncate": false,
        "options": { "num_predict": 1 },
    });
    match request.reasoning_effort() {
        Some("none") => body["think"] = false.into(),
        // `think` has no such levels.
        Some("minimal") => body["think"] = "low".into(),
        Some("xhigh") => body["think"] = "max".into(),
        Some(effort) => body["think"] = effort.into(),
        None => {}
    }
    body
}

fn native_messages(request: &WireRequest, api: Api) -> Vec<Value> {
    let mut messages = Vec::new();
    if let Some(system) = request.system() {
        messages.push(native_message("system", &system, []));
    }
    let mut last_calls = [].as_slice();
    for message in request.request.messages {
        match message.as_ref() {
            Message::System(content) => messages.extend(of_content("system", content, api)),
            Message::Developer(content) => messages.extend(of_content("developer", content, api)),
            Message::User(content) => messages.extend(of_content("user", content, api)),
            Message::Assistant(assistant) => {
                last_calls = &assistant.calls;
                messages.push(of_assistant(assistant, request));
            }
            Message::Tool { call_id, output } => {
                let images = request.options.images_of(output);
                let name = last_calls
                    .iter()
                    .find(|call| call.id == *call_id)
                    .map(|call| &*call.name);
                messages.extend(of_result(call_id, name, &output.text, images, api));
            }
        }
    }
    messages
}

fn native_message<'a>(
    role: &str,
    text: &str,
    images: impl IntoIterator<Item = &'a Image>,
) -> Value {
    let base64: Vec<_> = images
        .into_iter()
        .filter_map(|image| image.url.rsplit(',').next())
        .collect();
    json!({ "role": role, "content": text, "images": base64 })
}

/// Converts content as Ollama does: a message per part for Chat Completions, or else one.
fn of_content(role: &str, content: &Content, api: Api) -> Vec<Value> {
    let mut messages = Vec::new();
    let mut images = Vec::new();
    for part in &content.parts {
        match part {
            Part::Text(text) => messages.push(native_message(role, text, [])),
            Part::Other(part) => messages.push(json!({ "role": role, "content": part["text"] })),
            Part::Image(image) => {
                messages.push(native_message(role, "", [image]));
                images.push(image);
            }
        }
    }
    match api {
        Api::Chat => messages,
        Api::Responses | Api::Messages => vec![native_message(role, &content.text(), images)],
    }
}

fn of_result(
    call_id: &str,
    tool: Option<&str>,
    text: &str,
    images: &[Image],
    api: Api,
) -> Vec<Value> {
    let own_images = match api {
        Api::Responses | Api::Messages => images,
        Api::Chat => &[],
    };
    let mut result = native_message("tool", text, own_images);
    result["tool_call_id"] = call_id.into();
    if api != Api::Chat {
        return vec![result];
    }
    result["tool_name"] = tool.into();
    let mut messages = vec![result];
    if !images.is_empty() {
        messages.push(native_message("user", &chat::image_caption(call_id), []));
        messages.extend(
            images
                .iter()
                .map(|image| native_message("user", "", [image])),
        );
    }
    messages
}

fn of_assistant(assistant: &Assistant, request: &WireRequest) -> Value {
    let mut calls = Vec::new();
    for call in &assistant.calls {
        let arguments: Value = serde_json::from_str(call.sendable_arguments()).unwrap_or_default();
        let function = json!({ "name": call.name, "arguments": arguments });
        calls.push(json!({ "id": call.id, "function": function }));
    }
    let mut message = json!({
        "role": "assistant",
        "content": format!("{}{}", assistant.think_block, assistant.text),
        "tool_calls": calls,
    });
    if request.options.sends_reasoning(assistant) {
        // On the Responses wire, Ollama's "encrypted" reasoning is its plain text.
        let in_items = || {
            assistant
                .state
                .items
                .iter()
                .find_map(|item| item.get("encrypted_content"))
        };
        if let Some(thinking) = assistant.state.fields.get("reasoning").or_else(in_items) {
            message["thinking"] = thinking.clone();
        } else if let Some(thinking) = assistant.state.thinking().last() {
            message["thinking"] = thinking.into();
        }
    }
    message
}
