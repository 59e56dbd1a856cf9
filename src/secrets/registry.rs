//! The secrets of one run: which variables each command gets, and what is masked.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::rc::Rc;

use super::classify::{self, Scope, Spelling};
use super::dotenv;
use super::mask::Masker;

/// Keys of model providers that have no preset, or a second name.
const OTHER_PROVIDER_KEYS: &[&str] = &[
    "ATLAS_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CEREBRAS_API_KEY",
    "CO_API_KEY",
    "COHERE_API_KEY",
    "DASHSCOPE_API_KEY",
    "FIREWORKS_API_KEY",
    "GOOGLE_API_KEY",
    "LLAMA_API_KEY",
    "LM_API_TOKEN",
    "MOONSHOT_API_KEY",
    "OLLAMA_API_KEY",
    "OPENAI_ADMIN_KEY",
    "PERPLEXITY_API_KEY",
    "TOGETHER_API_KEY",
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

/// The environment, classified, and the maskers for everything secret in a run.
pub struct Secrets {
    variables: Vec<Variable>,
    masked_names: BTreeSet<String>,
    /// For everything that is sent, shown or saved.
    pub masker: Rc<Masker>,
    /// For a call that is shown for approval. It knows nothing from a `.env` file, since anyone
    /// can commit one, and could hide part of a command by calling it a secret.
    pub review_masker: Rc<Masker>,
}

/// Collects the sources of secrets.
pub struct SecretsBuilder<'a> {
    environment: &'a BTreeMap<OsString, OsString>,
    always_masked: &'a [String],
    never_masked: &'a [String],
    key_variables: Vec<String>,
    keys: Vec<String>,
    vouched: Vec<(String, Spelling)>,
    from_dotenv: Vec<(String, Spelling)>,
}

impl<'a> SecretsBuilder<'a> {
    /// A builder that starts from this environment, and the usual names of providers' keys.
    pub fn new(environment: &'a BTreeMap<OsString, OsString>) -> Self {
        let mut builder = Self {
            environment,
            always_masked: &[],
            never_masked: &[],
            key_variables: Vec::new(),
            keys: Vec::new(),
            vouched: Vec::new(),
            from_dotenv: Vec::new(),
        };
        for name in OTHER_PROVIDER_KEYS {
            builder.add_key_variable(name);
        }
        builder
    }

    /// Takes the user's own word on some names. It holds for what is added after it.
    pub fn with_overrides(self, mask: &'a [String], plain: &'a [String]) -> Self {
        Self {
            always_masked: mask,
            never_masked: plain,
            ..self
        }
    }

    /// Adds a variable that holds a model provider's key.
    pub fn add_key_variable(&mut self, name: &str) {
        self.key_variables.push(name.to_owned());
        if let Some(value) = self.environment.get(OsStr::new(name)) {
            self.add_key(name, &value.to_string_lossy());
        }
    }

    /// Adds a model provider's key, to be masked as `name`.
    pub fn add_key(&mut self, name: &str, key: &str) {
        self.keys.push(classify::without_wrapping(key).to_owned());
        self.vouched
            .extend(named(name, classify::spellings_of_secret(name, key)));
    }

    /// Adds a variable that is a credential whatever its name, as one in an `Authorization` header.
    pub fn add_credential_variable(&mut self, name: &str) {
        if let Some(value) = self.environment.get(OsStr::new(name))
            && !self.never_masked.iter().any(|plain| plain == name)
        {
            let spellings = classify::spellings_of_secret(name, &value.to_string_lossy());
            self.vouched.extend(named(name, spellings));
        }
    }

    /// Adds a variable or a header that a trusted file sets, if it is secret.
    pub fn add_setting(&mut self, name: &str, value: &str) {
        let found = self.spellings(name, value);
        self.vouched.extend(found);
    }

    /// Adds the secrets in the `.env` files of `folder`.
    pub fn add_dotenv_files(&mut self, folder: &Path) {
        for (name, value) in dotenv::variables_in(folder) {
            let found = self.spellings(&name, &value);
            self.from_dotenv.extend(found);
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
        let everything = || self.vouched.iter().chain(&self.from_dotenv);
        let review_masker = Rc::new(Masker::new(&self.vouched));
        let masker = if self.from_dotenv.is_empty() {
            review_masker.clone()
        } else {
            Rc::new(Masker::new(everything()))
        };
        Secrets {
            variables,
            masked_names: everything().map(|(name, _)| name.clone()).collect(),
            masker,
            review_masker,
        }
    }

    fn spellings(&self, name: &str, value: &str) -> Vec<(String, Spelling)> {
        if self.never_masked.iter().any(|plain| plain == name) {
            return Vec::new();
        }
        let mut spellings = classify::spellings(name, value);
        if self.always_masked.iter().any(|masked| masked == name) && !value.trim().is_empty() {
            spellings.push(Spelling {
                text: value.trim().to_owned(),
                scope: Scope::Anywhere,
            });
        }
        named(name, spellings)
    }

    fn class_of(&self, name: &str, value: &str) -> Class {
        let is_listed = |names: &[String]| names.iter().any(|listed| listed == name);
        // A local server's stand-in key may be a plain word, which other values hold by chance.
        let holds_key = self
            .keys
            .iter()
            .any(|key| !classify::is_ordinary(key) && value.contains(key));
        if holds_key || is_listed(&self.key_variables) {
            return Class::ProviderKey;
        }
        let looks_secret = classify::is_secret_name(name) || classify::holds_credential(value);
        if is_listed(self.always_masked) || (looks_secret && !is_listed(self.never_masked)) {
            return Class::Secret;
        }
        Class::Plain
    }
}

fn named(name: &str, spellings: Vec<Spelling>) -> Vec<(String, Spelling)> {
    let with_name = |spelling| (name.to_owned(), spelling);
    spellings.into_iter().map(with_name).collect()
}

impl Secrets {
    /// The variables that a command inherits. `pass` names withheld ones that it gets anyway.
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

    /// The names of the variables that such a command does not get.
    pub fn withheld(&self, confinement: Confinement, pass: &[String]) -> Vec<String> {
        self.variables
            .iter()
            .filter(|variable| variable.is_withheld(confinement, pass))
            .map(|variable| variable.name.to_string_lossy().into_owned())
            .collect()
    }

    /// Whether a variable that is set is a secret.
    pub fn is_secret(&self, name: &str) -> bool {
        let is_secret = |variable: &Variable| variable.class != Class::Plain;
        self.masked_names.contains(name) || self.variable(name).is_some_and(is_secret)
    }

    /// Whether `name` holds a model provider's key.
    pub fn is_provider_key(&self, name: &str) -> bool {
        self.variable(name)
            .is_some_and(|variable| variable.class == Class::ProviderKey)
    }

    /// The value of a variable. CI systems set a missing secret to nothing, so that is none.
    pub fn value(&self, name: &str) -> Option<&str> {
        let value = self.variable(name)?.value.to_str()?;
        (!value.trim().is_empty()).then_some(value)
    }

    /// The names that masks may show, in order.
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
