//! Every provider that has a name: the presets, as the environment and `config.toml` adjust them.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Address;
use crate::config::Environment;
use crate::config::source::Source;
use crate::types::error::{Error, ErrorKind, Result};

pub const ATLAS: &str = "atlas";
pub const ATLAS_KEY: &str = "ATLAS_API_KEY";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    #[default]
    Chat,
    Responses,
}

/// Where a server says which models take tools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Catalog {
    #[default]
    Models,
    /// In `POST /api/show`, a model at a time.
    Ollama,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    provider: Option<String>,
    providers: IndexMap<String, Entry>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub api_key_command: Option<Vec<String>>,
    pub model: Option<String>,
    pub api: Option<Api>,
    pub headers: IndexMap<String, String>,
    pub body: Map<String, Value>,
    pub schema_with_tools: Option<bool>,
    pub catalog: Option<Catalog>,
}

#[derive(Debug)]
pub struct Settings {
    /// The `provider` of `config.toml`.
    pub default: Option<String>,
    pub providers: IndexMap<String, Entry>,
    pub file: Option<std::path::PathBuf>,
    /// Every variable that some provider's key is read from.
    pub key_variables: Vec<String>,
}

impl Settings {
    pub fn load(environment: &Environment) -> Result<Self> {
        let mut providers = Source::new("presets".into(), include_str!("presets.toml"))
            .parse::<File>()?
            .providers;
        let mut key_variables: Vec<_> = providers
            .values()
            .filter_map(|entry| entry.api_key_env.clone())
            .collect();
        // These two variables say where their provider, and so its key, now is.
        if let Some(url) = environment.get("OPENAI_BASE_URL") {
            let moved = Entry {
                base_url: Some(url.into()),
                api_key_env: providers["openai"].api_key_env.clone(),
                ..Entry::default()
            };
            providers["openai"] = moved.over(&providers["openai"]);
        }
        if let Some(host) = environment.get("OLLAMA_HOST") {
            providers["ollama"].base_url = Some(
                Address::of_ollama(host)
                    .map_or_else(|_| host.to_owned(), |address| address.to_string()),
            );
        }

        let file = environment
            .config_path("config.toml")
            .filter(|path| path.is_file());
        let written: File = match &file {
            Some(path) => Source::read(path, path)?.parse().map_err(without_values)?,
            None => File::default(),
        };
        for (name, entry) in written.providers {
            key_variables.extend(entry.api_key_env.clone());
            let merged = entry.over(&providers.shift_remove(&name).unwrap_or_default());
            providers.shift_insert(0, name, merged);
        }
        if let Some(url) = environment.get("ATLAS_BASE_URL") {
            let from_variables = Entry {
                base_url: Some(url.into()),
                api_key_env: environment.get(ATLAS_KEY).map(|_| ATLAS_KEY.into()),
                ..Entry::default()
            };
            let merged = from_variables.over(&providers.shift_remove(ATLAS).unwrap_or_default());
            providers.shift_insert(0, ATLAS.into(), merged);
        }
        Ok(Self {
            default: written.provider,
            providers,
            file,
            key_variables,
        })
    }
}

impl Entry {
    pub fn address(&self, origin: &str) -> Result<Address> {
        let missing = || {
            Error::usage(ErrorKind::NoAddress, format!("{origin} is not set"))
                .hint("add `base_url` to the provider in config.toml")
        };
        Address::parse(self.base_url.as_deref().ok_or_else(missing)?, origin)
    }

    pub fn origin(&self) -> Option<String> {
        self.address("").ok().map(|address| address.origin())
    }

    /// Fills the gaps from `base`. If the address has moved, nothing that was meant for the old one
    /// comes along: above all, not its key.
    pub fn over(self, base: &Self) -> Self {
        if self.base_url.is_some() && self.origin() != base.origin() {
            let is_local = self.address("").is_ok_and(|address| address.is_local());
            return Self {
                model: self.model.or(base.model.clone().filter(|_| !is_local)),
                catalog: self.catalog.or(base.catalog),
                ..self
            };
        }
        let has_key = self.api_key_env.is_some() || self.api_key_command.is_some();
        let base = base.clone();
        Self {
            base_url: self.base_url.or(base.base_url),
            api_key_env: if has_key {
                self.api_key_env
            } else {
                base.api_key_env
            },
            api_key_command: if has_key {
                self.api_key_command
            } else {
                base.api_key_command
            },
            model: self.model.or(base.model),
            api: self.api.or(base.api),
            headers: base.headers.into_iter().chain(self.headers).collect(),
            body: base.body.into_iter().chain(self.body).collect(),
            schema_with_tools: self.schema_with_tools.or(base.schema_with_tools),
            catalog: self.catalog.or(base.catalog),
        }
    }
}

/// A faulty line of `config.toml` may hold a key, so only its left side is shown.
fn without_values(mut error: Error) -> Error {
    if let Some(place) = &mut error.place {
        place.after.clear();
        if let Some((key, _)) = place.before.split_once('=') {
            (place.before, place.marked) = (format!("{key}= "), "…".into());
        }
    }
    if let Some((start, rest)) = error.message.split_once("string \"") {
        error.message = format!(
            "{start}a string{}",
            rest.rsplit_once('"').map_or("", |(_, end)| end)
        );
    }
    error
}
