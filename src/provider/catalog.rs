//! Lists a provider's models, and chooses the one to use.

use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::client::Client;
use super::error::ProviderError;
use super::ollama;
use crate::config::{Catalog, Price, Provider, write_private};
use crate::text::{clip, program};
use crate::types::cancel::{timeout_awake, timeout_budget};
use crate::types::error::{Error, ErrorKind, Result};

/// The longest that a run waits for the catalog.
const RUN_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest that `models` waits for it.
const LIST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CACHE_AGE: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_PAGES: usize = 100;

/// The fields that may hold a context window. The loaded size comes before the trained size.
const WINDOW_FIELDS: &[&str] = &[
    "/meta/n_ctx",
    "/loaded_context_length",
    "/max_model_len",
    "/context_length",
    "/context_window",
    "/max_context_length",
    "/max_input_tokens",
];

/// The fields that may hold the length of the longest reply.
const OUTPUT_LIMIT_FIELDS: &[&str] = &[
    "/max_output_tokens",
    "/top_provider/max_completion_tokens",
    "/max_tokens",
];

/// What a catalog says about one model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ModelInfo {
    pub id: String,
    /// None if the server does not say.
    pub tool_calling: Option<bool>,
    /// Servers that state `capabilities.tool_calling` also take a schema together with tools.
    pub schema_with_tools: bool,
    /// In tokens.
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub price: Option<Price>,
    /// The server is llama.cpp, which says elsewhere whether the model takes tools.
    pub is_llama_cpp: bool,
}

impl ModelInfo {
    fn read(entry: &Value) -> Option<Self> {
        let stated = entry["capabilities"]["tool_calling"].as_bool();
        let lists_tools =
            |key: &str| Some(entry[key].as_array()?.iter().any(|name| name == "tools"));
        let tokens = |field: &&str| entry.pointer(field)?.as_u64().filter(|&tokens| tokens > 0);
        Some(Self {
            id: entry["id"].as_str()?.to_owned(),
            tool_calling: stated
                .or(entry["capabilities"]["function_calling"].as_bool())
                .or(lists_tools("supported_parameters"))
                .or(lists_tools("supported_features")),
            schema_with_tools: stated == Some(true),
            context_window: WINDOW_FIELDS.iter().find_map(tokens),
            max_output_tokens: OUTPUT_LIMIT_FIELDS.iter().find_map(tokens),
            price: read_price(&entry["pricing"]),
            is_llama_cpp: entry["owned_by"] == "llamacpp",
        })
    }
}

/// Reads prices, which are strings in dollars per token. A router whose price varies gives -1.
fn read_price(pricing: &Value) -> Option<Price> {
    let per_million = |key: &str| {
        let dollars = pricing[key]
            .as_f64()
            .or_else(|| pricing[key].as_str()?.parse().ok())?;
        (dollars * 1e6).try_into().ok()
    };
    Some(Price {
        input: per_million("prompt")?,
        cached: per_million("input_cache_read"),
        cache_write: per_million("input_cache_write"),
        output: per_million("completion")?,
    })
}

fn find<'a>(models: &'a [ModelInfo], id: &str) -> Option<&'a ModelInfo> {
    models
        .iter()
        .find(|model| model.id == id || model.id.strip_suffix(":latest") == Some(id))
}

/// Returns the entry for `id`, or an empty one if it is not listed.
fn look_up(models: &[ModelInfo], id: &str) -> ModelInfo {
    let listed = find(models, id).cloned().unwrap_or_default();
    ModelInfo {
        id: id.to_owned(),
        // llama.cpp answers to any name.
        is_llama_cpp: models.iter().any(|model| model.is_llama_cpp),
        ..listed
    }
}

impl Client {
    /// Fetches the current list of models from the server.
    pub async fn models(&self) -> Result<Vec<ModelInfo>> {
        let fetched = self.fetch_models(LIST_TIMEOUT).await;
        fetched.map_err(|error| self.list_error(&error))
    }

    /// Chooses the model to use. With `for_tools`, fails if it is known not to support tools.
    pub(super) async fn choose_model(
        &self,
        named: Option<&str>,
        for_tools: bool,
    ) -> Result<ModelInfo> {
        let model = self.find_model(named, for_tools).await?;
        if for_tools && model.is_llama_cpp && self.template_drops_tools(&model.id).await {
            let message = format!(
                "llama.cpp would drop the tools, since the chat template of `{}` has no place for them",
                model.id
            );
            return Err(Error::usage(ErrorKind::NoToolCalling, message)
                .hint("start llama-server with --jinja and a template that takes tools (--chat-template-file)")
                .hint("or choose another model, or pass --no-tools"));
        }
        Ok(model)
    }

    /// Asks llama.cpp whether its template ignores tools. It would answer 200 without them.
    async fn template_drops_tools(&self, model: &str) -> bool {
        let mut url = self.provider.address.endpoint("../props");
        url.query_pairs_mut().append_pair("model", model);
        let Some(Ok(Some(props))) = timeout_awake(LIST_TIMEOUT, self.probe(url)).await else {
            return false;
        };
        props["chat_template_caps"]["supports_tools"] == false
    }

    async fn find_model(&self, named: Option<&str>, for_tools: bool) -> Result<ModelInfo> {
        let provider = &self.provider;
        let mut named = named.or(provider.model.as_deref());
        if !provider.address.is_local() {
            named = named.or(provider.usual_model);
        }
        if let Some(model) = self.choose_from_cache(named, for_tools) {
            return Ok(model);
        }
        let models = match self.fetch_models(RUN_TIMEOUT).await {
            Ok(models) => models,
            Err(error) if provider.is_guess || named.or(provider.usual_model).is_none() => {
                return Err(self.list_error(&error));
            }
            Err(error) => {
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotAReply) {
                    self.write_cache(&[]);
                }
                Vec::new()
            }
        };
        let id = named.or_else(|| default_model(provider, &models, for_tools));
        let chosen = look_up(
            &models,
            id.ok_or_else(|| no_model_error(provider, &models))?,
        );
        if for_tools && chosen.tool_calling == Some(false) {
            return Err(no_tool_support_error(&chosen, &models));
        }
        Ok(chosen)
    }

    /// Returns the models' names, for suggestions, or none if they cannot be listed.
    pub(super) async fn model_names(&self) -> Vec<String> {
        let models = self.fetch_models(RUN_TIMEOUT).await.unwrap_or_default();
        models.into_iter().map(|model| model.id).collect()
    }

    fn choose_from_cache(&self, named: Option<&str>, for_tools: bool) -> Option<ModelInfo> {
        if self.provider.is_guess {
            return None;
        }
        let id = named.or(self.provider.usual_model)?;
        let models = self.read_cache()?;
        if named.is_none() {
            find(&models, id)?;
        }
        let model = look_up(&models, id);
        // Skip the cache for these, so that restarting a server with new settings takes effect at
        // once.
        let refuses_tools = for_tools && model.tool_calling == Some(false);
        let has_local_window = self.provider.address.is_local() && model.context_window.is_some();
        (!refuses_tools && !has_local_window).then_some(model)
    }

    fn list_error(&self, error: &ProviderError) -> Error {
        if self.provider.is_guess {
            Provider::none_found()
        } else {
            self.explain(error)
        }
    }

    async fn fetch_models(&self, limit: Duration) -> Result<Vec<ModelInfo>, ProviderError> {
        let mut time_left = limit;
        let fetched = timeout_budget(&mut time_left, self.fetch_pages()).await;
        let mut models = fetched.ok_or_else(|| ProviderError::stalled(limit))??;
        if self.provider.catalog == Catalog::Ollama {
            let lookups = models.iter_mut().map(async |model| {
                let supports_tools = ollama::supports_tools(self, &model.id).await;
                model.tool_calling = supports_tools.or(model.tool_calling);
            });
            timeout_budget(&mut time_left, join_all(lookups)).await;
        }
        self.write_cache(&models);
        Ok(models)
    }

    async fn fetch_pages(&self) -> Result<Vec<ModelInfo>, ProviderError> {
        let mut models: Vec<ModelInfo> = Vec::new();
        let mut after_id = None;
        for _ in 0..MAX_PAGES {
            let mut url = self.provider.address.endpoint("models");
            if let Some(id) = after_id.as_deref() {
                url.query_pairs_mut().append_pair("after_id", id);
            }
            let page = self.get_json(url).await?;
            let entries = match page.get("data").unwrap_or(&page) {
                Value::Array(entries) => entries.as_slice(),
                Value::Null => &[],
                _ => return Err(ProviderError::not_a_reply(&page.to_string())),
            };
            let listed: Vec<_> = entries.iter().filter_map(ModelInfo::read).collect();
            let last_id = listed.last().map(|model| model.id.clone());
            // The page is empty, or the server has ignored `after_id`.
            if last_id.is_none() || last_id == after_id {
                break;
            }
            models.extend(listed);
            if page["has_more"] != true {
                break;
            }
            after_id = last_id;
        }
        Ok(models)
    }

    fn read_cache(&self) -> Option<Vec<ModelInfo>> {
        let path = self.catalog_cache.as_ref()?;
        let age = path
            .metadata()
            .ok()?
            .modified()
            .ok()?
            .elapsed()
            .unwrap_or_default();
        if age > MAX_CACHE_AGE {
            return None;
        }
        serde_json::from_slice(&std::fs::read(path).ok()?).ok()
    }

    fn write_cache(&self, models: &[ModelInfo]) {
        if let Some(path) = &self.catalog_cache
            && let Ok(json) = serde_json::to_string(models)
        {
            // Without a cache, the next run just asks again.
            let _ = write_private(path, self.masker().masked(&json).as_bytes());
        }
    }
}

/// Chooses a model when none is named. Only a self-hosted server defaults to its first.
fn default_model<'a>(
    provider: &Provider,
    models: &'a [ModelInfo],
    for_tools: bool,
) -> Option<&'a str> {
    if let Some(usual) = provider.usual_model
        && (models.is_empty() || find(models, usual).is_some())
    {
        return Some(usual);
    }
    if !provider.address.is_local() && provider.catalog != Catalog::Ollama {
        return None;
    }
    let is_usable = |model: &&ModelInfo| {
        let lacks_tools = for_tools && model.tool_calling == Some(false);
        !lacks_tools && !model.id.contains("embed")
    };
    Some(&models.iter().find(is_usable).or(models.first())?.id)
}

fn no_model_error(provider: &Provider, models: &[ModelInfo]) -> Error {
    let hint = if models.is_empty() {
        "the server lists none: load one, as with `ollama pull qwen3`".into()
    } else {
        format!("choose one with --model; `{} models` lists them", program())
    };
    let message = format!("no model is chosen for {}", provider.address);
    Error::usage(ErrorKind::NoModel, message).hint(hint)
}

fn no_tool_support_error(chosen: &ModelInfo, models: &[ModelInfo]) -> Error {
    let supported: Vec<_> = models
        .iter()
        .filter(|model| model.tool_calling == Some(true))
        .map(|model| model.id.as_str())
        .collect();
    let hint = if supported.is_empty() {
        "no listed model is known to".into()
    } else {
        format!("these do: {}", clip(&supported.join(", "), 300))
    };
    let message = format!("the model `{}` does not take tools", chosen.id);
    Error::usage(ErrorKind::NoToolCalling, message)
        .hint(hint)
        .hint("choose another with --model, or pass --no-tools")
}
