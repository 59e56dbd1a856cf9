//! Converts the servers of one settings file.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Map, Value};

use super::hosts;
use super::variables::{Origin, Variables};
use crate::import::names::{Names, reference, variable_name};
use crate::import::output::{Imported, section};
use crate::import::{entries, invalid};
use crate::secrets::{is_secret_name, may_hold_secret, option_name, split_pair};
use crate::template::is_variable_name;
use crate::types::error::Result;

const URL_KEYS: &[&str] = &["url", "serverUrl", "httpUrl"];
const COMMAND_KEYS: &[&str] = &["command", "args", "env", "env_vars", "cwd"];
/// Hosts give `timeout` in seconds or in milliseconds. From this number on, it is the latter.
const MIN_MILLISECONDS: f64 = 1000.0;
/// Keys that need no counterpart.
const DESCRIPTIVE_KEYS: &[&str] = &["description", "disabled", "enabled", "name", "type"];

/// Why a server is left out.
#[derive(Debug, thiserror::Error)]
enum SkipReason {
    #[error("it is disabled")]
    Disabled,
    #[error("it speaks {0}, and only stdio and streamable HTTP are supported")]
    Transport(&'static str),
    #[error("it has neither a `command` nor a `url`")]
    NoTransport,
    #[error("its `{0}` cannot be read")]
    Malformed(&'static str),
}

/// One server that is being converted.
struct Server<'a> {
    name: &'a str,
    settings: &'a Value,
    variables: &'a mut Variables,
    keys: Map<String, Value>,
    /// The keys of `settings` that have been converted, or that need no counterpart.
    carried: Vec<&'static str>,
}

/// Converts a host's settings into a tools file.
pub fn convert(source: &str) -> Result<Imported> {
    let settings = hosts::parse(source)?;
    let mut names = Names::default();
    let mut variables = Variables::default();
    let mut sections = Vec::new();
    let mut seen = HashSet::new();
    for (written_name, settings) in &hosts::servers(&settings) {
        // Several projects may have the same server.
        if !seen.insert((*written_name, settings.to_string())) {
            continue;
        }
        let name = names.take(written_name, written_name);
        let warnings_before = variables.warnings.len();
        let server = Server {
            name: &name,
            settings,
            variables: &mut variables,
            keys: Map::new(),
            carried: DESCRIPTIVE_KEYS.to_vec(),
        };
        match server.convert() {
            Ok(keys) => sections.push(section("mcp", &name, &keys)),
            Err(obstacle) => {
                variables.warnings.truncate(warnings_before);
                variables
                    .warnings
                    .push(format!("{name} is left out: {obstacle}"));
            }
        }
    }
    variables
        .warnings
        .extend(hosts::tools_turned_off(&settings));
    if sections.is_empty() {
        let mut error = invalid("the settings have no MCP server that can be imported");
        error.hints = variables.warnings.into_iter().take(10).collect();
        if error.hints.is_empty() {
            error = error.hint("servers are looked for under `mcpServers` and `servers`");
        }
        return Err(error);
    }
    Ok(Imported {
        toml: sections.join("\n"),
        warnings: variables.warnings,
        next_steps: Vec::new(),
    })
}

impl Server<'_> {
    fn convert(mut self) -> Result<Map<String, Value>, SkipReason> {
        let settings = self.settings;
        if settings["disabled"] == true || settings["enabled"] == false {
            return Err(SkipReason::Disabled);
        }
        match settings["type"].as_str() {
            Some("sse") => return Err(SkipReason::Transport("SSE")),
            Some("ws" | "websocket") => return Err(SkipReason::Transport("WebSocket")),
            _ => {}
        }
        let url = URL_KEYS.iter().find_map(|key| settings[key].as_str());
        if !settings["command"].is_null() {
            let words = self.add_command()?;
            self.add_cwd()?;
            self.add_env(&words)?;
            self.carried.extend(COMMAND_KEYS);
        } else if let Some(url) = url {
            self.add_url(url.trim())?;
            self.add_headers()?;
            self.add_oauth();
            self.carried.extend(URL_KEYS);
            self.carried.push("headers");
        } else {
            return Err(SkipReason::NoTransport);
        }
        self.add_only()?;
        self.add_timeout();
        for (key, value) in entries(settings) {
            let is_empty = value.is_null() || value.as_array().is_some_and(Vec::is_empty);
            if !self.carried.contains(&key) && !is_empty {
                self.warn(&format!("`{key}` is not carried over"));
            }
        }
        Ok(self.keys)
    }

    fn warn(&mut self, text: &str) {
        let warning = format!("{}: {text}", self.name);
        self.variables.warnings.push(warning);
    }

    fn add_only(&mut self) -> Result<(), SkipReason> {
        let list = |key| texts(&self.settings[key]).ok_or(SkipReason::Malformed(key));
        let (mut included, excluded) = (list("includeTools")?, list("excludeTools")?);
        self.carried.extend(["includeTools", "excludeTools"]);
        if !self.settings["includeTools"].is_null() {
            included.retain(|name| !excluded.contains(name));
            let globs = included.iter().map(|name| globset::escape(name));
            self.keys.insert("only".into(), globs.collect());
        } else if !excluded.is_empty() {
            self.warn(&format!(
                "the host left out {}; to do the same, list the other tools in `only`",
                excluded.join(", ")
            ));
        }
        Ok(())
    }

    fn add_timeout(&mut self) {
        for key in ["timeout", "tool_timeout_sec"] {
            let Some(mut seconds) = self.settings[key].as_f64() else {
                continue;
            };
            if key == "timeout" && seconds >= MIN_MILLISECONDS {
                // Hosts that count in seconds allow up to an hour.
                if seconds <= 3600.0 {
                    self.warn("`timeout` is taken to be in milliseconds");
                }
                seconds /= 1000.0;
            }
            if let Ok(timeout) = Duration::try_from_secs_f64(seconds.ceil())
                && !timeout.is_zero()
            {
                let text = format!("{}s", timeout.as_secs());
                self.keys.insert("timeout".into(), text.into());
                self.carried.push(key);
            }
        }
    }

    fn add_oauth(&mut self) {
        let Some(written) = self.settings["oauth"].as_object() else {
            return;
        };
        let headers = pairs(&self.settings["headers"]).unwrap_or_default();
        let mut names = headers.iter().map(|(name, _)| name);
        if names.any(|name| name.eq_ignore_ascii_case("authorization")) {
            return;
        }
        let mut oauth = Map::new();
        for (key, value) in written {
            let (key, value) = match (key.as_str(), value) {
                ("enabled", _) => continue,
                ("clientId", Value::String(id)) => {
                    ("client_id", self.template("client_id", id).into())
                }
                ("clientSecret", Value::String(secret)) if written.contains_key("clientId") => (
                    "client_secret",
                    self.template("client_secret", secret).into(),
                ),
                ("scope" | "scopes", Value::String(scopes)) => {
                    ("scopes", scopes.split_whitespace().collect())
                }
                ("scopes", Value::Array(_)) if let Some(scopes) = texts(value) => {
                    ("scopes", scopes.into())
                }
                ("callbackPort", Value::Number(port))
                    if port.as_u64().is_some_and(|it| it < 65536) =>
                {
                    self.warn(&format!(
                        "the client must allow http://127.0.0.1:{port}/callback"
                    ));
                    ("callback_port", value.clone())
                }
                _ => {
                    self.warn(&format!("`oauth.{key}` is not carried over"));
                    continue;
                }
            };
            oauth.insert(key.into(), value);
        }
        self.carried.push("oauth");
        if !oauth.is_empty() {
            self.keys.insert("oauth".into(), oauth.into());
        }
    }

    /// Converts the command, and returns its words as the host has them.
    fn add_command(&mut self) -> Result<Vec<String>, SkipReason> {
        let mut words = match &self.settings["command"] {
            // Some hosts take a whole command line here, but a path may hold a space too.
            Value::String(line) if is_command_line(line) => {
                shlex::split(line).ok_or(SkipReason::Malformed("command"))?
            }
            Value::String(program) => vec![program.clone()],
            words => texts(words).ok_or(SkipReason::Malformed("command"))?,
        };
        if words
            .first()
            .is_none_or(|program| program.trim().is_empty())
        {
            return Err(SkipReason::Malformed("command"));
        }
        words.extend(texts(&self.settings["args"]).ok_or(SkipReason::Malformed("args"))?);
        for (name, value) in pairs(&self.settings["env"]).unwrap_or_default() {
            if !value.starts_with('$') && !value.starts_with("{env:") {
                self.variables.set_by_server.push(name.to_owned());
            }
        }
        let mut command = Vec::new();
        let mut previous = "";
        for word in &words {
            // In a script, `$NAME` is for the shell to expand.
            self.variables.is_in_script = matches!(previous, "-c" | "-lc" | "-ic" | "-ec");
            command.push(self.argument(word, previous));
            self.variables.is_in_script = false;
            previous = word;
        }
        self.variables.set_by_server.clear();
        self.keys.insert("command".into(), command.into());
        Ok(words)
    }

    /// Converts one word of the command. In `--token=X` or `Authorization: Bearer X`, only the
    /// secret is replaced by a variable.
    fn argument(&mut self, word: &str, previous: &str) -> String {
        let option = if word.starts_with('-') {
            None
        } else {
            option_name(previous)
        };
        let is_secret_option =
            option.is_some_and(|name| is_secret_name(name) || name == "u" || name == "user");
        // Split at its colon, `app:password@tcp(db)` would show no secret.
        let pair = split_pair(word).filter(|(name, value)| {
            may_hold_secret(name.trim_start_matches('-'), value) || !may_hold_secret("", word)
        });
        let (name, value) = match pair {
            Some((name, value)) if !is_secret_option && is_whole_pair(word, value) => (name, value),
            _ => (option.unwrap_or("args"), word),
        };
        let start = &word[..word.len() - value.len()];
        let name = name.trim_start_matches('-');
        format!("{start}{}", self.template(name, value))
    }

    fn add_cwd(&mut self) -> Result<(), SkipReason> {
        let cwd = match &self.settings["cwd"] {
            Value::Null => return Ok(()),
            Value::String(cwd) => cwd,
            _ => return Err(SkipReason::Malformed("cwd")),
        };
        let cwd = cwd
            .replace("${workspaceFolder}", ".")
            .replace("${workspaceRoot}", ".")
            .replace("${userHome}", "~")
            .replace("${HOME}", "~")
            .replace("$HOME/", "~/");
        if cwd.starts_with('$') || ["${", "{{", "{env:"].iter().any(|it| cwd.contains(it)) {
            return Err(SkipReason::Malformed("cwd"));
        }
        self.keys.insert("cwd".into(), cwd.into());
        Ok(())
    }

    fn add_env(&mut self, command: &[String]) -> Result<(), SkipReason> {
        let mut env = Map::new();
        let passed = texts(&self.settings["env_vars"]);
        let mut pass_env = passed.ok_or(SkipReason::Malformed("env_vars"))?;
        for (name, value) in pairs(&self.settings["env"]).ok_or(SkipReason::Malformed("env"))? {
            if name.is_empty() || name.contains(['=', '\0']) {
                return Err(SkipReason::Malformed("env"));
            }
            // The server inherits the variable if it is set, which is all that this asks for.
            if value == format!("${{{name}:-}}") {
                pass_env.push(name.to_owned());
                continue;
            }
            let origin = Origin {
                server: self.name,
                name,
                variable: if is_variable_name(name) {
                    name.to_owned()
                } else {
                    variable_name(name)
                },
            };
            let template = self.variables.template(&value, origin);
            // It may be a model provider's key, which a server gets only by this word.
            if name.ends_with("_API_KEY") && template == reference(name) {
                pass_env.push(name.to_owned());
            }
            env.insert(name.into(), template.into());
        }
        for name in passed_to_container(command) {
            if is_secret_name(name) && !env.contains_key(name) && !pass_env.contains(name) {
                pass_env.push(name.clone());
            }
        }
        if !pass_env.is_empty() {
            self.keys.insert("pass_env".into(), pass_env.into());
        }
        if !env.is_empty() {
            self.keys.insert("env".into(), env.into());
        }
        Ok(())
    }

    fn add_url(&mut self, url: &str) -> Result<(), SkipReason> {
        let template = self.template("url", url);
        let starts = ["http://", "https://", "${"];
        if !starts.iter().any(|start| template.starts_with(start)) {
            return Err(SkipReason::Malformed("url"));
        }
        if url.trim_end_matches('/').ends_with("/sse") && self.settings["type"].is_null() {
            self.warn(
                "its address suggests SSE, which is not supported; try one that ends in /mcp",
            );
        }
        self.keys.insert("url".into(), template.into());
        Ok(())
    }

    fn add_headers(&mut self) -> Result<(), SkipReason> {
        let written = pairs(&self.settings["headers"]).ok_or(SkipReason::Malformed("headers"))?;
        let mut headers = Map::new();
        for (name, value) in written {
            headers.insert(name.into(), self.template(name, &value).into());
        }
        if !headers.is_empty() {
            self.keys.insert("headers".into(), headers.into());
        }
        Ok(())
    }

    /// Returns the template for a value whose variable, if it needs one, is named for the server.
    fn template(&mut self, name: &str, value: &str) -> String {
        let purpose = match name.to_ascii_lowercase().as_str() {
            "authorization" => "token",
            "args" if value.contains("://") => "url",
            "args" => "secret",
            _ => name,
        };
        let origin = Origin {
            server: self.name,
            name,
            variable: variable_name(&format!("{}_{purpose}", self.name)),
        };
        self.variables.template(value, origin)
    }
}

/// Lists the variables that `docker run -e NAME` takes from its own environment.
fn passed_to_container(command: &[String]) -> Vec<&String> {
    let mut names = Vec::new();
    if command[0].ends_with("docker") || command[0].ends_with("podman") {
        for [option, name] in command.array_windows() {
            if (option == "-e" || option == "--env") && is_variable_name(name) {
                names.push(name);
            }
        }
    }
    names
}

fn is_command_line(command: &str) -> bool {
    command.split_once(' ').is_some_and(|(program, rest)| {
        !program.contains(['/', '\\']) || rest.starts_with('-') || rest.contains(" -")
    })
}

/// Returns whether `value` is one whole value, and not the rest of a script or of a connection
/// string.
fn is_whole_pair(word: &str, value: &str) -> bool {
    let is_header = word[..word.len() - value.len()].contains(':');
    is_header || !value.contains([' ', ';'])
}

/// Returns a scalar as the text that a process would get.
fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Reads an array of scalars, which may be missing.
fn texts(list: &Value) -> Option<Vec<String>> {
    if list.is_null() {
        return Some(Vec::new());
    }
    list.as_array()?.iter().map(scalar).collect()
}

/// Reads an object of scalars, which may be missing.
fn pairs(table: &Value) -> Option<Vec<(&str, String)>> {
    if table.is_null() {
        return Some(Vec::new());
    }
    let set = table
        .as_object()?
        .iter()
        .filter(|(_, value)| !value.is_null());
    set.map(|(name, value)| Some((name.as_str(), scalar(value)?)))
        .collect()
}
