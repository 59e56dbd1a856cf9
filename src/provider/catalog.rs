//! Which models a provider has, and which of them take tools.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;

use super::body::MAX_REPLY;
use super::{Client, ProviderError, http};
use crate::config::{Catalog, Provider, write_private};
use crate::text::clip;
use crate::types::error::{Error, ErrorKind, Result};

/// The longest that a run waits for the catalog.
const QUICK: Duration = Duration::from_secs(2);
const PATIENT: Duration = Duration::from_secs(30);
const FRESH_FOR: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ModelInfo {
    pub id: String,
    /// None if the server does not say.
    pub tool_calling: Option<bool>,
    /// Servers that state `capabilities.tool_calling` also take a schema together with tools.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub schema_with_tools: bool,
}

impl ModelInfo {
    fn read(entry: &Value) -> Option<Self> {
        let stated = entry["capabilities"]["tool_calling"].as_bool();
        let by_parameters = || {
            Some(
                entry["supported_parameters"]
                    .as_array()?
                    .iter()
                    .any(|name| name == "tools"),
            )
        };
        Some(Self {
            id: entry["id"].as_str()?.to_owned(),
            tool_calling: stated
                .or(entry["capabilities"]["function_calling"].as_bool())
                .or_else(by_parameters),
            schema_with_tools: stated == Some(true),
        })
    }

    fn is(&self, model: &str) -> bool {
        self.id == model || self.id.strip_suffix(":latest") == Some(model)
    }
}

impl Client {
    /// The list as it is now.
    pub async fn models(&self) -> Result<Vec<ModelInfo>> {
        self.fetch_models(PATIENT)
            .await
            .map_err(|fault| self.no_list(fault))
    }

    /// The model to use. With `for_tools`, it is one that is not known to lack tool calling.
    pub async fn choose_model(&self, named: Option<&str>, for_tools: bool) -> Result<ModelInfo> {
        let provider = &self.provider;
        let named = named.or(provider.model.as_deref()).or(provider
            .usual_model
            .filter(|_| !provider.address.is_local()));
        let entry = |models: &[ModelInfo], id: &str| ModelInfo {
            id: id.to_owned(),
            ..models
                .iter()
                .find(|model| model.is(id))
                .cloned()
                .unwrap_or_default()
        };
        if let Some(id) = named.filter(|_| !for_tools && !provider.is_guess) {
            return Ok(entry(&[], id));
        }
        // A cached "no" is asked again, so that a mended server works at once.
        if let (Some(id), Some(cached)) = (named.or(provider.usual_model), self.cached_models())
            && entry(&cached, id).tool_calling != Some(false)
            && (named.is_some() || cached.iter().any(|model| model.is(id)))
            && !provider.is_guess
        {
            return Ok(entry(&cached, id));
        }
        let models = match self.fetch_models(QUICK).await {
            Ok(models) => models,
            Err(fault) if provider.is_guess || named.or(provider.usual_model).is_none() => {
                return Err(self.no_list(fault));
            }
            Err(fault) => {
                if matches!(fault.code(), ErrorKind::NotFound | ErrorKind::NotAReply) {
                    self.cache_models(&[]);
                }
                Vec::new()
            }
        };
        let usual = provider
            .usual_model
            .filter(|usual| models.is_empty() || models.iter().any(|model| model.is(usual)));
        let may_serve = |model: &&ModelInfo| {
            !(model.id.contains("embed") || (for_tools && model.tool_calling == Some(false)))
        };
        let first = models
            .iter()
            .find(may_serve)
            .or(models.first())
            .filter(|_| provider.address.is_local() || provider.catalog == Catalog::Ollama);
        let Some(id) = named.or(usual).or(first.map(|model| model.id.as_str())) else {
            let hint = if models.is_empty() {
                "the server lists none: load one, as with `ollama pull qwen3`"
            } else {
                "choose one with --model; `atlas-tools models` lists them"
            };
            return Err(Error::usage(
                ErrorKind::NoModel,
                format!("no model is chosen for {}", provider.address),
            )
            .hint(hint));
        };
        let chosen = entry(&models, id);
        if for_tools && chosen.tool_calling == Some(false) {
            let able: Vec<_> = models
                .iter()
                .filter(|model| model.tool_calling == Some(true))
                .map(|model| model.id.as_str())
                .collect();
            let hint = if able.is_empty() {
                "no listed model is known to".into()
            } else {
                format!("these do: {}", clip(&able.join(", "), 300))
            };
            return Err(Error::usage(
                ErrorKind::NoToolCalling,
                format!("the model `{id}` does not take tools"),
            )
            .hint(hint)
            .hint("choose another with --model, or pass --no-tools"));
        }
        Ok(chosen)
    }

    /// For suggestions, where no list is no loss.
    pub(super) async fn model_names(&self) -> Vec<String> {
        self.fetch_models(QUICK)
            .await
            .unwrap_or_default()
            .into_iter()
            .map(|model| model.id)
            .collect()
    }

    fn no_list(&self, fault: ProviderError) -> Error {
        if self.provider.is_guess {
            Provider::none_found()
        } else {
            self.explain(fault)
        }
    }

    async fn fetch_models(&self, limit: Duration) -> Result<Vec<ModelInfo>, ProviderError> {
        let deadline = tokio::time::Instant::now() + limit;
        let body = timeout(
            limit,
            self.fetch_json(self.provider.address.endpoint("models"), None),
        )
        .await
        .map_err(|_| ProviderError::stalled(limit))??;
        let entries = body.get("data").unwrap_or(&body);
        if !entries.is_array() && !entries.is_null() {
            return Err(ProviderError::not_a_reply(&body.to_string()));
        }
        let mut models: Vec<_> = entries
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(ModelInfo::read)
            .collect();
        if self.provider.catalog == Catalog::Ollama {
            let asking = futures_util::future::join_all(
                models.iter_mut().map(|model| self.ask_ollama(model)),
            );
            let _ = tokio::time::timeout_at(deadline, asking).await;
        }
        self.cache_models(&models);
        Ok(models)
    }

    async fn ask_ollama(&self, model: &mut ModelInfo) {
        let shown = self
            .fetch_json(
                self.provider.address.endpoint("../api/show"),
                Some(json!({ "model": model.id })),
            )
            .await;
        let capabilities = shown
            .as_ref()
            .ok()
            .and_then(|shown| shown["capabilities"].as_array());
        model.tool_calling = capabilities
            .map(|all| all.iter().any(|name| name == "tools"))
            .or(model.tool_calling);
    }

    async fn fetch_json(&self, url: Url, body: Option<Value>) -> Result<Value, ProviderError> {
        let mut response = self
            .send(url, body.map(|body| body.to_string().into()))
            .await?;
        let mut bytes = Vec::new();
        http::read_up_to(&mut response, MAX_REPLY, &mut bytes).await;
        serde_json::from_slice(&bytes)
            .map_err(|_| ProviderError::not_a_reply(&String::from_utf8_lossy(&bytes)))
    }

    fn cached_models(&self) -> Option<Vec<ModelInfo>> {
        let path = self.catalog_cache.as_ref()?;
        let age = SystemTime::now()
            .duration_since(path.metadata().ok()?.modified().ok()?)
            .unwrap_or_default();
        serde_json::from_slice(&std::fs::read(path).ok().filter(|_| age < FRESH_FOR)?).ok()
    }

    fn cache_models(&self, models: &[ModelInfo]) {
        if let Some(path) = &self.catalog_cache {
            // Without a cache, the next run just asks again.
            let _ = write_private(
                path,
                self.secrets
                    .masker
                    .masked(&json!(models).to_string())
                    .as_bytes(),
            );
        }
    }
}
