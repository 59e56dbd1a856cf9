//! Which variables are secret, who gets them, and what to mask.

use std::ffi::OsString;

use super::providers::bare_key;
use super::{Environment, McpTransport, Settings, ToolsFiles};
use crate::secrets::Masker;

const SECRET_ENDINGS: [&str; 7] = [
    "KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "_PASS", "_PWD",
];

/// Keys of model providers that have no preset, or a second name.
const OTHER_PROVIDER_KEYS: &str = "\
    ATLAS_API_KEY ANTHROPIC_AUTH_TOKEN AZURE_OPENAI_API_KEY AWS_BEARER_TOKEN_BEDROCK CEREBRAS_API_KEY CO_API_KEY \
    COHERE_API_KEY DASHSCOPE_API_KEY FIREWORKS_API_KEY GOOGLE_API_KEY LLAMA_API_KEY LM_API_TOKEN MOONSHOT_API_KEY \
    OLLAMA_API_KEY OPENAI_ADMIN_KEY PERPLEXITY_API_KEY TOGETHER_API_KEY";

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Class {
    Plain,
    Secret,
    ProviderKey,
}

pub struct Secrets {
    variables: Vec<(OsString, OsString, Class)>,
    pub masker: Masker,
}

impl Secrets {
    /// `key` is the key in use, and `key_variable` its variable, if they are known.
    pub fn new(
        environment: &Environment,
        settings: Option<&Settings>,
        files: Option<&ToolsFiles>,
        key_variable: Option<&str>,
        key: Option<&str>,
    ) -> Self {
        let configured = settings
            .iter()
            .flat_map(|settings| &settings.key_variables)
            .map(String::as_str);
        let key_names: Vec<_> = configured
            .chain(key_variable)
            .chain(OTHER_PROVIDER_KEYS.split_whitespace())
            .collect();
        let in_variables = key_names.iter().filter_map(|name| {
            Some((
                (*name).to_owned(),
                bare_key(environment.get(name)?).to_owned(),
            ))
        });
        let mut named: Vec<(String, String)> = in_variables
            .chain(key.map(|key| ("API_KEY".into(), key.into())))
            .collect();
        let keys: Vec<_> = named
            .iter()
            .map(|(_, key)| key.clone())
            .filter(|key| key.len() >= 8)
            .collect();

        let mut variables = Vec::new();
        for (name, value) in &environment.variables {
            let (name_text, text) = (name.to_string_lossy(), value.to_string_lossy());
            let found = secrets_in(&name_text, &text);
            // A local server's stand-in key may be a plain word, which other values can hold by chance.
            let holds_key = keys
                .iter()
                .any(|key| text.trim() == key || (key.len() >= 16 && text.contains(key)));
            let class = match () {
                () if holds_key || key_names.contains(&&*name_text) => Class::ProviderKey,
                () if !found.is_empty() => Class::Secret,
                () => Class::Plain,
            };
            named.extend(found);
            variables.push((name.clone(), value.clone(), class));
        }

        let provider_headers = settings
            .iter()
            .flat_map(|settings| settings.providers.values())
            .flat_map(|entry| &entry.headers);
        let server_values = files
            .iter()
            .flat_map(|files| &files.servers)
            .flat_map(|server| match &server.transport {
                McpTransport::Http { headers, .. } => headers,
                McpTransport::Command(_) => &server.env,
            });
        // An untrusted file could otherwise hide its own command in the prompt, by calling it a secret.
        let vouched = files.filter(|files| files.has(super::Origin::Untrusted).is_none());
        let tool_values = vouched
            .iter()
            .flat_map(|files| &files.tools)
            .flat_map(|tool| &tool.command.env);
        for (name, value) in provider_headers
            .chain(server_values.filter(|_| vouched.is_some()))
            .chain(tool_values)
        {
            if !value.contains("{{") && !value.contains("${") {
                named.extend(secrets_in(name, bare_key(value)));
            }
        }
        for (_, value) in files
            .iter()
            .flat_map(|files| &files.servers)
            .flat_map(|server| server.transport.headers())
        {
            let used = value
                .split("${")
                .skip(1)
                .filter_map(|rest| rest.split_once('}'))
                .map(|(name, _)| name);
            named.extend(
                used.filter(|_| vouched.is_some())
                    .filter_map(|name| Some((name.to_owned(), environment.get(name)?.to_owned()))),
            );
        }
        Self {
            variables,
            masker: Masker::new(named),
        }
    }

    /// A command's environment. One that is `confined` gets no secret at all.
    pub fn environment(&self, confined: bool, pass: &[String]) -> Vec<(OsString, OsString)> {
        self.variables
            .iter()
            .filter(|(name, _, class)| !is_withheld(name, *class, confined, pass))
            .map(|(name, value, _)| (name.clone(), value.clone()))
            .collect()
    }

    pub fn withheld(&self, confined: bool, pass: &[String]) -> Vec<String> {
        let kept_back = self
            .variables
            .iter()
            .filter(|(name, _, class)| is_withheld(name, *class, confined, pass));
        kept_back
            .map(|(name, ..)| name.to_string_lossy().into_owned())
            .collect()
    }
}

impl McpTransport {
    fn headers(&self) -> impl Iterator<Item = (&String, &String)> {
        let headers = if let Self::Http { headers, .. } = self {
            Some(headers)
        } else {
            None
        };
        headers.into_iter().flatten()
    }
}

fn is_withheld(name: &OsString, class: Class, confined: bool, pass: &[String]) -> bool {
    class
        >= if confined {
            Class::Secret
        } else {
            Class::ProviderKey
        }
        && !pass.iter().any(|passed| name == passed.as_str())
}

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name == "AUTHORIZATION" || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The spellings to mask if this variable or header is secret.
fn secrets_in(name: &str, value: &str) -> Vec<(String, String)> {
    let mut spellings = Vec::new();
    if let Some((_, rest)) = value.split_once("://")
        && let Some((user_info, _)) = rest
            .split(['/', ' '])
            .next()
            .and_then(|authority| authority.rsplit_once('@'))
        && let Some((_, password)) = user_info
            .split_once(':')
            .filter(|(_, password)| !password.is_empty())
    {
        let decoded = percent_encoding::percent_decode_str(password).decode_utf8_lossy();
        spellings.extend([value.to_owned(), password.to_owned(), decoded.into_owned()]);
    } else if is_secret_name(name) {
        spellings.push(value.to_owned());
        // A tool may print one line of a private key.
        spellings.extend(
            value
                .lines()
                .filter(|line| {
                    line.len() >= 32
                        && line.len() < value.trim().len()
                        && !line.starts_with("-----")
                })
                .map(str::to_owned),
        );
    }
    spellings
        .into_iter()
        .map(|spelling| (name.to_owned(), spelling))
        .collect()
}
