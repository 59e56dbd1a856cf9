//! Finds the servers in a host's settings, and gives their keys the names that most hosts use.

use serde_json::{Map, Value, json};

use crate::import::names::reference;
use crate::import::{entries, invalid};
use crate::types::error::Result;

/// Where hosts keep their servers, as JSON pointers.
const SERVER_LISTS: &[&str] = &[
    "/mcpServers",
    "/servers",
    "/mcp/servers",
    "/context_servers",
    "/mcp_servers",
];
/// Other hosts' names for a key, each with the usual name.
const SYNONYMS: &[(&str, &str)] = &[
    ("environment", "env"),
    ("http_headers", "headers"),
    ("enabled_tools", "includeTools"),
    ("disabled_tools", "excludeTools"),
    ("disabledTools", "excludeTools"),
];

/// Parses JSON with or without comments, or else TOML.
pub fn parse(source: &str) -> Result<Value> {
    let json_error = match jsonc_parser::parse_to_serde_value(source, &Default::default()) {
        Ok(settings) => return Ok(settings),
        Err(cause) => cause,
    };
    let message = match toml::from_str(source) {
        Ok(settings) => return Ok(settings),
        // The whole error would quote the line, which may hold a secret.
        Err(cause) if source.contains("[mcp_servers") => {
            let start = cause.span().map_or(0, |span| span.start);
            let line = source.bytes().take(start).filter(|&b| b == b'\n').count() + 1;
            format!(
                "the settings are not valid TOML: {} on line {line}",
                cause.message()
            )
        }
        Err(_) => format!("the settings are not valid JSON: {json_error}"),
    };
    Err(invalid(message))
}

/// Returns each server's name and settings.
pub fn servers(settings: &Value) -> Vec<(&str, Value)> {
    let mut servers = Vec::new();
    for pointer in SERVER_LISTS {
        for (name, server) in entries(settings.pointer(pointer).unwrap_or(&Value::Null)) {
            servers.push((name, with_usual_keys(server)));
        }
    }
    // opencode keeps them directly under `mcp`, where VS Code has other things.
    for (name, server) in entries(&settings["mcp"]) {
        if server["type"].is_string() {
            servers.push((name, with_usual_keys(server)));
        }
    }
    // Claude Code starts a project's servers in that project's folder.
    for (folder, project) in entries(&settings["projects"]) {
        let disabled = project["disabledMcpServers"].as_array();
        for (name, server) in entries(&project["mcpServers"]) {
            let mut server = with_usual_keys(server);
            if let Some(keys) = server.as_object_mut() {
                if keys.contains_key("command") {
                    keys.entry("cwd").or_insert(folder.into());
                }
                if disabled.is_some_and(|names| names.contains(&name.into())) {
                    keys.insert("disabled".into(), true.into());
                }
            }
            servers.push((name, server));
        }
    }
    // Gemini CLI turns servers off in lists of its own.
    let is_in =
        |list: &str, name: &str| Some(settings["mcp"][list].as_array()?.contains(&name.into()));
    for (name, server) in &mut servers {
        let is_off = is_in("excluded", name) == Some(true) || is_in("allowed", name) == Some(false);
        if is_off && server.is_object() {
            server["disabled"] = true.into();
        }
    }
    servers
}

/// Returns a warning if the settings turn tools off by patterns, as opencode's do.
pub fn tools_turned_off(settings: &Value) -> Option<String> {
    let patterns = entries(&settings["tools"]).filter(|(_, is_on)| **is_on == false);
    let patterns = Vec::from_iter(patterns.map(|(pattern, _)| pattern));
    if patterns.is_empty() {
        return None;
    }
    Some(format!(
        "the host turned off the tools {}; to do the same, add a `deny` rule",
        patterns.join(", ")
    ))
}

fn with_usual_keys(server: &Value) -> Value {
    let Some(mut keys) = server.as_object().cloned() else {
        return server.clone();
    };
    for (synonym, usual) in SYNONYMS {
        if !keys.contains_key(*usual)
            && let Some(value) = keys.shift_remove(*synonym)
        {
            keys.insert((*usual).into(), value);
        }
    }
    // Codex has keys of its own for values that come from variables.
    if let Some(Value::String(variable)) = keys.shift_remove("bearer_token_env_var") {
        let value = format!("Bearer {}", reference(&variable));
        add_header(&mut keys, "Authorization", value);
    }
    let from_variables = keys.shift_remove("env_http_headers").unwrap_or_default();
    for (name, variable) in entries(&from_variables) {
        add_header(
            &mut keys,
            name,
            reference(variable.as_str().unwrap_or_default()),
        );
    }
    keys.into()
}

fn add_header(keys: &mut Map<String, Value>, name: &str, value: String) {
    if let Some(headers) = keys.entry("headers").or_insert(json!({})).as_object_mut() {
        headers.insert(name.into(), value.into());
    }
}
