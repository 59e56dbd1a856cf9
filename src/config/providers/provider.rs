//! The provider that was chosen, and its key.

use indexmap::IndexMap;
use secrecy::SecretString;
use serde_json::{Map, Value};

use super::address::Address;
use super::entry::{Api, Catalog, ModelSettings, Price};
use crate::config::environment::Environment;
use crate::secrets::bare_key;
use crate::types::error::{Error, ErrorKind, Result};

/// A provider with all its settings resolved.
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
    /// The names of the providers that take over in an outage.
    pub fallback: Vec<String>,
    /// Nothing was set up, and this server may not be running.
    pub is_guess: bool,
    pub(super) all_models: ModelSettings,
    pub(super) models: IndexMap<String, ModelSettings>,
}

impl Provider {
    /// Returns the window that the settings give `model`, in tokens.
    pub fn context_window(&self, model: &str) -> Option<u64> {
        let own = self.settings_of(model).context_window;
        own.or(self.all_models.context_window).map(u64::from)
    }

    pub fn price(&self, model: &str) -> Option<Price> {
        self.settings_of(model).price.or(self.all_models.price)
    }

    fn settings_of(&self, model: &str) -> ModelSettings {
        let untagged = || self.models.get(model.strip_suffix(":latest")?);
        self.models
            .get(model)
            .or_else(untagged)
            .copied()
            .unwrap_or_default()
    }

    /// Returns the command to ask for the key, unless its variable is set.
    pub fn key_command_due(&self, environment: &Environment) -> Option<&[String]> {
        if self.key_in_variable(environment).is_some() {
            return None;
        }
        self.key_command.as_deref()
    }

    /// Returns the key that the key command `printed`, or else the one in the key's variable.
    pub fn key(
        &self,
        printed: Option<&str>,
        environment: &Environment,
    ) -> Result<Option<SecretString>> {
        let Some(pasted) = printed.or(self.key_in_variable(environment)) else {
            return match &self.key_variable {
                Some(name) if !self.address.is_local() => Err(self.key_not_set(name)),
                _ => Ok(None),
            };
        };
        checked_key(pasted).map(Some)
    }

    /// Returns the provider's name, or its address if it has none.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.address.origin())
    }

    fn key_in_variable<'a>(&self, environment: &'a Environment) -> Option<&'a str> {
        environment.get(self.key_variable.as_deref()?)
    }

    fn key_not_set(&self, variable: &str) -> Error {
        // Someone who gave the key in place of its variable's name must not see it printed.
        let in_names = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_';
        let is_name = variable.len() < 64 && variable.chars().all(in_names);
        let name = if is_name {
            variable
        } else {
            "the variable named for the key"
        };
        Error::usage(ErrorKind::NoKey, format!("{name} is not set"))
            .hint(format!("set it to your key for {}", self.address.origin()))
    }

    /// Returns the error for a first run, when nothing is set up and no local server answers.
    pub fn none_found() -> Error {
        let message = "no model is set up yet; here are three ways to get one";
        Error::usage(ErrorKind::NoProvider, message)
            .hint("with no key: start Ollama, then run `ollama pull qwen3`")
            .hint("OpenAI:      export OPENAI_API_KEY=…")
            .hint("Atlas:       export ATLAS_BASE_URL=… ATLAS_API_KEY=…")
    }
}

/// Extracts the key from pasted or printed text. It fails if no header could carry the key.
pub fn checked_key(pasted: &str) -> Result<SecretString> {
    let key = bare_key(pasted);
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        let message =
            "the API key is empty, or holds a space, a line break or a character that no key has";
        return Err(Error::usage(ErrorKind::InvalidKey, message).hint("copy it again"));
    }
    Ok(key.into())
}
