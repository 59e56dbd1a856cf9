//! Chooses the provider, and finds the key that was set for its address.

use indexmap::IndexMap;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::address::unwrapped;
use super::settings::{ATLAS, ATLAS_KEY, Entry};
use super::{Address, Api, Catalog, Settings};
use crate::config::Environment;
use crate::config::secrets::is_secret_name;
use crate::text::suggest;
use crate::types::error::{Error, ErrorKind, Result};

const ATLAS_MODEL: &str = "atlas-mid-1";

/// What the user asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    pub provider: Option<String>,
    pub base_url: Option<String>,
    pub api_key_env: Option<String>,
    pub model: Option<String>,
    pub api: Option<Api>,
}

#[derive(Clone, Debug)]
pub struct Provider {
    /// None for an address given on the command line.
    pub name: Option<String>,
    pub address: Address,
    pub key_variable: Option<String>,
    pub key_command: Option<Vec<String>>,
    pub model: Option<String>,
    /// The model to use if none is named and the server's list does not decide.
    pub usual_model: Option<&'static str>,
    pub api: Api,
    pub headers: IndexMap<String, String>,
    pub body: Map<String, Value>,
    pub schema_with_tools: bool,
    pub catalog: Catalog,
    /// Nothing was set up, and this server may not be running.
    pub is_guess: bool,
}

impl Selection {
    pub fn resolve(&self, settings: &Settings, environment: &Environment) -> Result<Provider> {
        let by_default = || default_name(settings, environment);
        let name = match (&self.provider, &self.base_url) {
            (Some(name), _) => Some(name.as_str()),
            (None, Some(url)) => {
                let origin = Some(Address::parse(url, "--base-url")?.origin());
                settings
                    .providers
                    .iter()
                    .find(|(_, entry)| entry.origin() == origin)
                    .map(|(name, _)| name.as_str())
            }
            (None, None) => Some(by_default()?.unwrap_or("ollama")),
        };
        let known = match name {
            Some(name) => settings
                .providers
                .get(name)
                .cloned()
                .ok_or_else(|| unknown_provider(name, settings))?,
            None => Entry::default(),
        };
        let given = Entry {
            base_url: self.base_url.clone(),
            api_key_env: self.api_key_env.clone(),
            model: self.model.clone(),
            api: self.api,
            ..Entry::default()
        };
        let mut entry = given.over(&known);
        let address = entry.address(&match name {
            _ if self.base_url.is_some() => "--base-url".into(),
            Some(ATLAS) if environment.get("ATLAS_BASE_URL").is_some() => "ATLAS_BASE_URL".into(),
            _ => format!("the address of `{}`", name.unwrap_or_default()),
        })?;

        let has_key = entry.api_key_env.is_some() || entry.api_key_command.is_some();
        let bare_address = self.provider.is_none() && self.base_url.is_some() && !has_key;
        let key_is_tied = settings
            .providers
            .iter()
            .any(|(name, entry)| name == ATLAS || entry.api_key_env.as_deref() == Some(ATLAS_KEY));
        if bare_address && !key_is_tied && environment.get(ATLAS_KEY).is_some() {
            entry.api_key_env = Some(ATLAS_KEY.into());
        }
        let may_be_atlas =
            bare_address || name == Some(ATLAS) || entry.api_key_env.as_deref() == Some(ATLAS_KEY);
        let from_variable = environment
            .get("ATLAS_MODEL")
            .filter(|_| may_be_atlas)
            .map(|model| unwrapped(model).to_owned());
        Ok(Provider {
            name: name.map(str::to_owned),
            address,
            key_variable: entry.api_key_env,
            key_command: entry.api_key_command,
            model: self.model.clone().or(from_variable).or(entry.model),
            usual_model: may_be_atlas.then_some(ATLAS_MODEL),
            api: entry.api.unwrap_or_default(),
            headers: entry.headers,
            body: entry.body,
            schema_with_tools: entry.schema_with_tools.unwrap_or(false),
            catalog: entry.catalog.unwrap_or_default(),
            is_guess: self.provider.is_none()
                && self.base_url.is_none()
                && matches!(by_default(), Ok(None)),
        })
    }

    /// Fills what was left open from the selection of an earlier run. A log that came from elsewhere
    /// (`own` is false) cannot direct a key: it may only name a provider that is set up here.
    pub fn continuing(
        self,
        earlier: &Self,
        own: bool,
        settings: &Settings,
        environment: &Environment,
    ) -> Self {
        if self.provider.is_some() || self.base_url.is_some() {
            return self;
        }
        let address = earlier
            .base_url
            .as_deref()
            .and_then(|url| Address::parse(url, "").ok())
            .map(|address| address.to_string());
        let is_there = |(name, entry): (&String, &Entry)| {
            earlier.provider.as_ref() == Some(name)
                && entry.address("").ok().map(|address| address.to_string()) == address
        };
        let model = self.model.or(earlier.model.clone());
        let api = self.api.or(earlier.api);
        let api_key_env = self
            .api_key_env
            .or(earlier.api_key_env.clone().filter(|_| own));
        let atlas_key_is_loose =
            environment.get(ATLAS_KEY).is_some() && !settings.providers.contains_key(ATLAS);
        if settings.providers.iter().any(is_there) {
            Self {
                provider: earlier.provider.clone(),
                base_url: None,
                api_key_env,
                model,
                api,
            }
        } else if own && (earlier.provider.is_none() || !atlas_key_is_loose) {
            Self {
                provider: None,
                base_url: earlier.base_url.clone(),
                api_key_env,
                model,
                api,
            }
        } else {
            Self {
                provider: None,
                base_url: None,
                api_key_env,
                model,
                api,
            }
        }
    }
}

fn default_name<'a>(settings: &'a Settings, environment: &Environment) -> Result<Option<&'a str>> {
    let is_set = |name: &str| environment.get(name).is_some();
    if is_set("ATLAS_BASE_URL") {
        Ok(Some(ATLAS))
    } else if let Some(name) = &settings.default {
        Ok(Some(name))
    } else if is_set(ATLAS_KEY) {
        Err(unknown_provider(ATLAS, settings))
    } else {
        Ok((is_set("OPENAI_API_KEY") || is_set("OPENAI_BASE_URL")).then_some("openai"))
    }
}

fn unknown_provider(name: &str, settings: &Settings) -> Error {
    if name == ATLAS {
        return Error::usage(ErrorKind::NoAddress, "Atlas's address is not set")
            .hint("set ATLAS_BASE_URL to the address that goes with ATLAS_API_KEY");
    }
    Error::usage(
        ErrorKind::UnknownProvider,
        format!("there is no provider named `{name}`"),
    )
    .hint(suggest(name, settings.providers.keys().map(String::as_str)))
}

impl Provider {
    /// The command to ask for the key, unless its variable is set.
    pub fn key_command_due(&self, environment: &Environment) -> Option<&[String]> {
        self.key_command.as_deref().filter(|_| {
            self.key_variable
                .iter()
                .all(|name| environment.get(name).is_none())
        })
    }

    /// The key that its command `printed`, or else the one in its variable.
    pub fn key(
        &self,
        printed: Option<&str>,
        environment: &Environment,
    ) -> Result<Option<SecretString>> {
        let from_variable = self
            .key_variable
            .as_deref()
            .and_then(|name| environment.get(name));
        let key = match (printed.or(from_variable), &self.key_variable) {
            (Some(pasted), _) => bare_key(pasted),
            (None, Some(name)) if !self.address.is_local() => {
                // Someone who gave the key in place of its variable's name must not see it printed.
                let is_name = name.len() < 64
                    && name
                        .chars()
                        .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
                let name = if is_name {
                    name
                } else {
                    "the variable named for the key"
                };
                return Err(Error::usage(ErrorKind::NoKey, format!("{name} is not set"))
                    .hint(format!("set it to your key for {}", self.address.origin())));
            }
            _ => return Ok(None),
        };
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Error::usage(
                ErrorKind::InvalidKey,
                "the API key is empty, or holds a space, a line break or a character that no key has",
            )
            .hint("copy it again"));
        }
        Ok(Some(key.into()))
    }

    /// The selection that leads here again.
    pub fn selection(&self, asked: &Selection, model: &str) -> Selection {
        // A bare host would be read back with `/v1` added.
        let mut url = if self.address.url().path() == "/" {
            self.address.endpoint("models")
        } else {
            self.address.url().clone()
        };
        let public: Vec<_> = self
            .address
            .url()
            .query_pairs()
            .filter(|(name, _)| !is_secret_name(name))
            .collect();
        url.set_query(None);
        if !public.is_empty() {
            url.query_pairs_mut().extend_pairs(public);
        }
        Selection {
            provider: self.name.clone(),
            base_url: Some(url.into()),
            api_key_env: asked.api_key_env.clone(),
            model: Some(model.to_owned()),
            api: Some(self.api),
        }
    }

    pub fn none_found() -> Error {
        Error::usage(
            ErrorKind::NoProvider,
            "no model is set up yet; here are three ways to get one",
        )
        .hint("Atlas:  export ATLAS_BASE_URL=… ATLAS_API_KEY=…")
        .hint("OpenAI: export OPENAI_API_KEY=…")
        .hint("local:  start Ollama, then `ollama pull qwen3`")
    }
}

pub fn bare_key(pasted: &str) -> &str {
    let key = unwrapped(pasted);
    key.get(..7)
        .filter(|prefix| prefix.eq_ignore_ascii_case("bearer "))
        .map_or(key, |_| key[7..].trim())
}
