//! One provider's table in `config.toml`, and how such tables are layered.

use std::num::NonZeroU64;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::address::Address;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::Usage;

/// The protocol that a provider is spoken to in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    #[default]
    Chat,
    Responses,
    Messages,
}

/// Where a server describes its models.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Catalog {
    /// In `GET /models`, and perhaps in Ollama's API: the settings do not say.
    #[default]
    #[serde(skip)]
    Unknown,
    /// In `GET /models` alone.
    Models,
    /// Also in Ollama's own API.
    Ollama,
}

/// A provider's settings, as they are written.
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
    pub fallback: Option<Vec<String>>,
    pub context_window: Option<NonZeroU64>,
    pub price: Option<Price>,
    pub models: IndexMap<String, ModelSettings>,
}

/// What the settings say about one model, or about all of a provider's.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelSettings {
    pub context_window: Option<NonZeroU64>,
    pub price: Option<Price>,
}

impl Entry {
    /// Parses the base URL. `setting` names where it came from, for errors.
    pub fn address(&self, setting: &str) -> Result<Address> {
        let Some(url) = &self.base_url else {
            let error = Error::usage(ErrorKind::NoAddress, format!("{setting} is not set"));
            return Err(error.hint("add `base_url` to the provider in config.toml"));
        };
        Address::parse(url, setting)
    }

    pub fn usable_address(&self) -> Option<Address> {
        self.address("base_url").ok()
    }

    /// Returns the scheme, host and port, to which the key belongs.
    pub fn origin(&self) -> Option<String> {
        self.usable_address().map(|address| address.origin())
    }

    /// Returns whether the entry says where its API key comes from.
    pub fn has_key(&self) -> bool {
        self.api_key_env.is_some() || self.api_key_command.is_some()
    }

    /// Fills unset fields from `base`. If the address differs, the key and other settings for the
    /// old address are not inherited.
    pub fn over(self, base: &Self) -> Self {
        let mut base = if self.base_url.is_some() && self.origin() != base.origin() {
            base.inheritable_by(&self)
        } else {
            base.clone()
        };
        if self.has_key() {
            base.api_key_env = self.api_key_env;
            base.api_key_command = self.api_key_command;
        }
        base.headers.extend(self.headers);
        base.body.extend(self.body);
        base.models.extend(self.models);
        Self {
            base_url: self.base_url.or(base.base_url),
            model: self.model.or(base.model),
            api: self.api.or(base.api),
            schema_with_tools: self.schema_with_tools.or(base.schema_with_tools),
            catalog: self.catalog.or(base.catalog),
            fallback: self.fallback.or(base.fallback),
            context_window: self.context_window.or(base.context_window),
            price: self.price.or(base.price),
            ..base
        }
    }

    /// Returns the settings that still apply at the address of `moved`.
    fn inheritable_by(&self, moved: &Self) -> Self {
        let mut kept = Self::default();
        if !moved
            .usable_address()
            .is_some_and(|address| address.is_local())
        {
            kept.model = self.model.clone();
        }
        if self.catalog == Some(Catalog::Ollama) {
            kept.catalog = self.catalog;
        }
        // A table with no address of its own describes the model at whichever it is given.
        if self.base_url.is_none() {
            kept.context_window = self.context_window;
            kept.price = self.price;
            kept.models = self.models.clone();
        }
        kept
    }
}

/// The price of a million tokens of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Dollars,
    /// For input that comes from the provider's cache. Without it, that costs as other input does.
    pub cached: Option<Dollars>,
    /// For input that is written to that cache, with the same default.
    pub cache_write: Option<Dollars>,
    pub output: Dollars,
}

/// An amount that is finite and not negative.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dollars(f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        if amount.is_finite() && amount >= 0.0 {
            Ok(Self(amount))
        } else {
            Err("a price is the dollars for a million tokens, from 0 up")
        }
    }
}

impl Price {
    /// The cost is in dollars.
    pub fn cost_of(&self, usage: &Usage) -> f64 {
        let uncached_tokens = usage.input_tokens.saturating_sub(usage.cached_tokens);
        let written_tokens = usage.cache_write_tokens.min(uncached_tokens);
        let input = (uncached_tokens - written_tokens) as f64 * self.input.0;
        let written = written_tokens as f64 * self.cache_write.unwrap_or(self.input).0;
        let cached = usage.cached_tokens as f64 * self.cached.unwrap_or(self.input).0;
        let output = usage.output_tokens as f64 * self.output.0;
        (input + written + cached + output) / 1e6
    }
}
