//! Reads `config.toml`, and merges it and the environment with the presets.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Deserialize;

use super::address::Address;
use super::entry::Entry;
use super::presets::presets;
use crate::config::environment::Environment;
use crate::config::source::Source;
use crate::secrets::SecretSettings;
use crate::types::error::{Error, Result};

pub const ATLAS: &str = "atlas";
pub const ATLAS_KEY: &str = "ATLAS_API_KEY";

type Providers = IndexMap<String, Entry>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    provider: Option<String>,
    providers: Providers,
    secrets: SecretSettings,
}

/// The user's settings.
#[derive(Debug)]
pub struct Settings {
    /// The `provider` of `config.toml`.
    pub default: Option<String>,
    /// Every provider that has a name. The user's own come first.
    pub providers: Providers,
    pub secrets: SecretSettings,
    /// The path of `config.toml`, if there is one.
    pub file: Option<PathBuf>,
    /// Every variable that some provider's key is read from.
    pub key_variables: Vec<String>,
}

impl Settings {
    pub fn load(environment: &Environment) -> Result<Self> {
        let path = environment
            .config_path("config.toml")
            .filter(|path| path.is_file());
        Self::load_from(path, environment)
    }

    pub(super) fn load_from(path: Option<PathBuf>, environment: &Environment) -> Result<Self> {
        let mut providers = presets();
        let written: File = match &path {
            Some(path) => Source::read(path, path)?.parse().map_err(without_values)?,
            None => File::default(),
        };
        let entries = providers.values().chain(written.providers.values());
        let key_variables = entries
            .filter_map(|entry| entry.api_key_env.clone())
            .collect();

        override_preset_addresses(&mut providers, environment);
        for (name, entry) in written.providers {
            merge_over(&mut providers, name, entry);
        }
        if let Some(url) = environment.get("ATLAS_BASE_URL") {
            // A table with no address of its own describes the one that the variable gives.
            if let Some(written) = providers.get_mut(ATLAS) {
                written.base_url.get_or_insert_with(|| url.into());
            }
            let from_variables = Entry {
                base_url: Some(url.into()),
                api_key_env: environment
                    .get(ATLAS_KEY)
                    .is_some()
                    .then(|| ATLAS_KEY.into()),
                ..Entry::default()
            };
            merge_over(&mut providers, ATLAS.into(), from_variables);
        }
        Ok(Self {
            default: written.provider,
            providers,
            secrets: written.secrets,
            file: path,
            key_variables,
        })
    }
}

/// Applies the two environment variables that override a preset's address.
fn override_preset_addresses(presets: &mut Providers, environment: &Environment) {
    if let Some(url) = environment.get("OPENAI_BASE_URL") {
        let openai = &mut presets["openai"];
        let moved = Entry {
            base_url: Some(url.into()),
            api_key_env: openai.api_key_env.clone(),
            ..Entry::default()
        };
        *openai = moved.over(openai);
    }
    if let Some(host) = environment.get("OLLAMA_HOST") {
        // One that cannot be used is an error only once Ollama is chosen.
        let url = Address::of_ollama(host).map_or(host.to_owned(), |address| address.to_string());
        presets["ollama"].base_url = Some(url);
    }
}

fn merge_over(providers: &mut Providers, name: String, entry: Entry) {
    let base = providers.shift_remove(&name).unwrap_or_default();
    providers.shift_insert(0, name, entry.over(&base));
}

/// Removes values from the source line in an error, since a line of `config.toml` may hold a key.
fn without_values(mut error: Error) -> Error {
    if let Some(place) = &mut error.place {
        place.after.clear();
        if let Some((key, _)) = place.before.split_once('=') {
            place.before = format!("{key}= ");
            place.marked = "…".into();
        }
    }
    if let Some((start, rest)) = error.message.split_once("string \"") {
        let end = rest.rsplit_once('"').map_or("", |(_, end)| end);
        error.message = format!("{start}a string{end}");
    }
    error
}
