//! Holds the secrets of one run: which variables each command gets, and what is masked.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::rc::Rc;

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::classify::{self, Scope, Secret};
use super::mask::Masker;
use super::names::Secrecy;
use super::values::is_ordinary;
use super::{dotenv, holds_credential, is_secret_name};

/// Keys of model providers that have no preset, or a second name.
const OTHER_PROVIDER_KEYS: &str = "ATLAS_API_KEY ANTHROPIC_AUTH_TOKEN AZURE_OPENAI_API_KEY \
    AWS_BEARER_TOKEN_BEDROCK CEREBRAS_API_KEY CO_API_KEY COHERE_API_KEY DASHSCOPE_API_KEY \
    FIREWORKS_API_KEY GOOGLE_API_KEY LLAMA_API_KEY LM_API_TOKEN MOONSHOT_API_KEY OLLAMA_API_KEY \
    OPENAI_ADMIN_KEY PERPLEXITY_API_KEY TOGETHER_API_KEY";
/// The headers of the exporter of traces.
const EXPORTER_HEADERS: [&str; 2] = [
    "OTEL_EXPORTER_OTLP_HEADERS",
    "OTEL_EXPORTER_OTLP_TRACES_HEADERS",
];

/// How much of the environment a command is trusted with.
#[derive(Clone, Copy, PartialEq)]
pub enum Confinement {
    /// It gets everything but the keys of model providers.
    None,
    /// It gets no secret: a sandboxed tool or an MCP server.
    Confined,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Plain,
    Secret,
    ProviderKey,
}

struct Variable {
    name: OsString,
    value: OsString,
    class: Class,
}

/// The `[secrets]` table: the names that are always secret, and those that never are.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SecretSettings {
    pub mask: Vec<String>,
    pub plain: Vec<String>,
}

/// The environment, classified, and the maskers for everything secret in a run.
pub struct Secrets {
    variables: Vec<Variable>,
    overrides: SecretSettings,
    masked_names: BTreeSet<String>,
    /// For everything that is sent, shown or saved.
    pub masker: Rc<Masker>,
    /// For a call that is shown for approval. It knows nothing from an environment file, since
    /// anyone can commit one, and could hide part of a command by calling it a secret.
    pub review_masker: Rc<Masker>,
}

/// Collects the sources of secrets.
pub struct SecretsBuilder<'a> {
    environment: &'a BTreeMap<OsString, OsString>,
    overrides: SecretSettings,
    key_variables: Vec<String>,
    keys: Vec<String>,
    trusted: Vec<(String, Secret)>,
    from_files: Vec<(String, Secret)>,
}

impl<'a> SecretsBuilder<'a> {
    /// Starts from this environment, and the usual names of providers' keys.
    pub fn new(environment: &'a BTreeMap<OsString, OsString>) -> Self {
        let mut builder = Self {
            environment,
            overrides: SecretSettings::default(),
            key_variables: Vec::new(),
            keys: Vec::new(),
            trusted: Vec::new(),
            from_files: Vec::new(),
        };
        for name in OTHER_PROVIDER_KEYS.split(' ') {
            builder.add_key_variable(name);
        }
        for name in EXPORTER_HEADERS {
            builder.add_exporter_headers(name);
        }
        builder
    }

    /// Treats a list of `name=value` as a provider's key, and masks each value that is not a plain word.
    fn add_exporter_headers(&mut self, name: &str) {
        self.key_variables.push(name.to_owned());
        let Some(list) = self.environment.get(OsStr::new(name)) else {
            return;
        };
        for header in list.to_string_lossy().split(',') {
            let (_, written) = header.split_once('=').unwrap_or_default();
            let decoded = percent_decode_str(written).decode_utf8_lossy();
            for value in [written, &decoded] {
                if !is_ordinary(classify::bare_key(value)) {
                    self.add_credential(name, value);
                }
            }
        }
    }

    /// Sets the names that are always secret, and never secret, in what is added afterwards.
    pub fn with_overrides(mut self, overrides: &SecretSettings) -> Self {
        self.overrides = overrides.clone();
        self
    }

    pub fn add_key_variable(&mut self, name: &str) {
        self.key_variables.push(name.to_owned());
        if let Some(value) = self.environment.get(OsStr::new(name)) {
            self.add_key(name, &value.to_string_lossy());
        }
    }

    /// Adds a model provider's key, to be masked as `name`.
    pub fn add_key(&mut self, name: &str, key: &str) {
        self.keys.push(classify::bare_key(key).to_owned());
        self.add_credential(name, key);
    }

    /// Adds the variable `name`, whose value is given to the header or variable `target`. It is a
    /// credential if that has a secret name, whatever its own name is.
    pub fn add_reference(&mut self, name: &str, target: &str) {
        if let Some(value) = self.environment.get(OsStr::new(name))
            && !self.overrides.plain.iter().any(|plain| plain == name)
            && !classify::is_setting(target, &value.to_string_lossy())
        {
            self.add_credential(name, &value.to_string_lossy());
        }
    }

    /// Adds a variable or a header that a trusted file sets, if it is secret.
    pub fn add_setting(&mut self, name: &str, value: &str) {
        self.trusted.extend(self.overrides.secrets_in(name, value));
    }

    /// Adds the passwords in the addresses that a tools file holds. Those of an untrusted file are
    /// not masked in a call that is shown for approval.
    pub fn add_addresses(&mut self, template: &str, is_trusted: bool) {
        let name = "URL_PASSWORD";
        let secrets = named(name, classify::secrets_in_addresses(name, template));
        if is_trusted {
            self.trusted.extend(secrets);
        } else {
            self.from_files.extend(secrets);
        }
    }

    pub fn add_dotenv_files(&mut self, folder: &Path) {
        for file in dotenv::files_in(folder) {
            let secrets = self.overrides.secrets_in_dotenv(&dotenv::read(&file));
            self.from_files.extend(secrets);
        }
    }

    /// Classifies the environment, and makes the maskers.
    pub fn build(mut self) -> Secrets {
        let mut variables = Vec::with_capacity(self.environment.len());
        for (name, value) in self.environment {
            // Tools' output is decoded in the same way, so a secret that is not UTF-8 is found.
            let name_text = name.to_string_lossy();
            let value_text = value.to_string_lossy();
            self.add_setting(&name_text, &value_text);
            variables.push(Variable {
                name: name.clone(),
                value: value.clone(),
                class: self.class_of(&name_text, &value_text),
            });
        }
        let review_masker = Masker::default();
        review_masker.add(&self.trusted);
        let masker = review_masker.clone();
        masker.add(&self.from_files);
        let all = self.trusted.into_iter().chain(self.from_files);
        Secrets {
            variables,
            overrides: self.overrides,
            masked_names: all.map(|(name, _)| name).collect(),
            masker: Rc::new(masker),
            review_masker: Rc::new(review_masker),
        }
    }

    fn add_credential(&mut self, name: &str, value: &str) {
        let secrets = classify::secrets_under(name, value, Secrecy::Certain);
        self.trusted.extend(named(name, secrets));
    }

    fn class_of(&self, name: &str, value: &str) -> Class {
        let is_listed = |names: &[String]| names.iter().any(|listed| listed == name);
        // A local server's dummy key may be a plain word, which other values hold by chance.
        let mut keys = self.keys.iter().filter(|key| !is_ordinary(key));
        if keys.any(|key| value.contains(key)) || is_listed(&self.key_variables) {
            return Class::ProviderKey;
        }
        let looks_secret = is_secret_name(name) || holds_credential(value);
        if is_listed(&self.overrides.mask) || (looks_secret && !is_listed(&self.overrides.plain)) {
            return Class::Secret;
        }
        Class::Plain
    }
}

impl SecretSettings {
    fn secrets_in(&self, name: &str, value: &str) -> Vec<(String, Secret)> {
        if self.plain.iter().any(|plain| plain == name) {
            return Vec::new();
        }
        let mut secrets = classify::secrets_in(name, value);
        if self.mask.iter().any(|masked| masked == name) && !value.trim().is_empty() {
            secrets.push(Secret {
                text: value.trim().to_owned(),
                scope: Scope::Everywhere,
            });
        }
        named(name, secrets)
    }

    fn secrets_in_dotenv(&self, text: &str) -> Vec<(String, Secret)> {
        let mut secrets = Vec::new();
        for (name, value) in dotenv::parse(text) {
            secrets.extend(self.secrets_in(&name, &value));
        }
        secrets
    }
}

fn named(name: &str, secrets: Vec<Secret>) -> Vec<(String, Secret)> {
    let with_name = |secret| (name.to_owned(), secret);
    secrets.into_iter().map(with_name).collect()
}

impl Secrets {
    /// Masks the secrets in `path` from now on, if it is an environment file.
    pub fn learn_file(&self, path: &Path) {
        if dotenv::is_environment_file(path) {
            self.learn_variables(&dotenv::read(path));
        }
    }

    /// Masks the secrets in the text of an environment file from now on.
    pub fn learn_variables(&self, text: &str) {
        self.masker.add(&self.overrides.secrets_in_dotenv(text));
    }

    /// Masks a key or a token from now on.
    pub fn learn_credential(&self, name: &str, value: &str) {
        let secrets = named(name, classify::secrets_under(name, value, Secrecy::Certain));
        self.masker.add(&secrets);
        self.review_masker.add(&secrets);
    }

    /// Returns the variables that a command inherits. `pass` names withheld ones that it gets anyway.
    pub fn environment(
        &self,
        confinement: Confinement,
        pass: &[String],
    ) -> BTreeMap<OsString, OsString> {
        self.variables
            .iter()
            .filter(|variable| !variable.is_withheld(confinement, pass))
            .map(|variable| (variable.name.clone(), variable.value.clone()))
            .collect()
    }

    /// Returns the names of the variables that such a command does not get.
    pub fn withheld(&self, confinement: Confinement, pass: &[String]) -> Vec<String> {
        self.variables
            .iter()
            .filter(|variable| variable.is_withheld(confinement, pass))
            .map(|variable| variable.name.to_string_lossy().into_owned())
            .collect()
    }

    /// Returns whether a variable that is set is a secret.
    pub fn is_secret(&self, name: &str) -> bool {
        let is_secret = |variable: &Variable| variable.class != Class::Plain;
        self.masked_names.contains(name) || self.variable(name).is_some_and(is_secret)
    }

    pub fn is_provider_key(&self, name: &str) -> bool {
        self.variable(name)
            .is_some_and(|variable| variable.class == Class::ProviderKey)
    }

    /// Returns the value of a variable. An empty one counts as unset, as a missing secret is in CI.
    pub fn value(&self, name: &str) -> Option<&str> {
        let value = self.variable(name)?.value.to_str()?;
        (!value.trim().is_empty()).then_some(value)
    }

    /// Returns the names of the secrets that were known at the start, in order.
    pub fn masked_names(&self) -> impl Iterator<Item = &str> {
        self.masked_names.iter().map(String::as_str)
    }

    fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == name)
    }
}

impl Variable {
    fn is_withheld(&self, confinement: Confinement, pass: &[String]) -> bool {
        let is_sensitive = match self.class {
            Class::Plain => false,
            Class::Secret => confinement == Confinement::Confined,
            Class::ProviderKey => true,
        };
        is_sensitive && !pass.iter().any(|passed| self.name == passed.as_str())
    }
}
