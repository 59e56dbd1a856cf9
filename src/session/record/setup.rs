//! The settings of a run as a log holds them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::message::convert_all;
use crate::config::{self, Api, RunConfig, Selection, ToolsChoice, VerifyChoice};
use crate::session::setup as live;
use crate::types::call::DecidedBy;
use crate::types::message::{self, RequestParams};

/// A `setup` line. What an older format lacks takes its default.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    provider: Provider,
    #[serde(skip_serializing_if = "Option::is_none")]
    folder: Option<StoredPath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    fallback: Vec<String>,
    system: Option<String>,
    tools_files: Vec<StoredPath>,
    no_tools: bool,
    only: Vec<String>,
    tool_choice: ToolChoice,
    /// Under the names that the option takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_search: Option<config::ToolSearch>,
    tuning: Tuning,
    schema: Option<Value>,
    schema_with_tools: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    verify: Option<Verify>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context_window: Option<u64>,
    bounds: Bounds,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    deny: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digests: Option<Digests>,
}

#[derive(Serialize, Deserialize)]
struct Digests {
    system: String,
    tools: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Provider {
    provider: Option<String>,
    base_url: Option<String>,
    api_key_env: Option<String>,
    model: Option<String>,
    api: Option<StoredApi>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum StoredApi {
    Chat,
    Responses,
    Messages,
}

/// A string, or the bytes of a path that is not UTF-8.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredPath {
    Text(String),
    Bytes(Vec<u8>),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum ToolChoice {
    #[default]
    Auto,
    None,
    Required,
    Named(String),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Tuning {
    temperature: Option<f64>,
    max_tokens: Option<u64>,
    reasoning_effort: Option<String>,
    fields: Map<String, Value>,
    no_stream: bool,
}

#[derive(Serialize, Deserialize)]
struct Verify {
    tool: String,
    approved_by: Option<DecidedBy>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Bounds {
    max_steps: Option<u32>,
    max_total_tokens: Option<u64>,
    max_time_ms: Option<u64>,
    max_cost: Option<f64>,
    idle_timeout_ms: Option<u64>,
    retries: Option<u32>,
    fail_on_tool_error: bool,
}

impl From<live::Setup> for Setup {
    fn from(setup: live::Setup) -> Self {
        let config = setup.config;
        Self {
            no_tools: config.has_no_tools(),
            only: config.only().to_vec(),
            provider: config.provider.into(),
            folder: setup.folder.map(Into::into),
            task: config.task,
            fallback: config.fallback,
            system: config.system,
            tool_search: config.tool_search,
            tools_files: convert_all(config.tools_files),
            tool_choice: match config.tool_choice.unwrap_or_default() {
                message::ToolChoice::Auto => ToolChoice::Auto,
                message::ToolChoice::None => ToolChoice::None,
                message::ToolChoice::Required => ToolChoice::Required,
                message::ToolChoice::Named(name) => ToolChoice::Named(name),
            },
            tuning: Tuning {
                temperature: config.params.temperature,
                max_tokens: config.params.max_tokens,
                reasoning_effort: config.params.reasoning_effort,
                fields: config.params.fields,
                no_stream: config.params.no_stream,
            },
            schema: config.schema,
            schema_with_tools: setup.schema_with_tools,
            verify: config
                .verify
                .map(|VerifyChoice { tool, approved_by }| Verify { tool, approved_by }),
            context_window: config.context_window,
            bounds: config.bounds.into(),
            deny: config.deny,
            digests: setup
                .digests
                .map(|live::Digests { system, tools }| Digests { system, tools }),
        }
    }
}

impl From<Setup> for live::Setup {
    fn from(setup: Setup) -> Self {
        let tools = if setup.no_tools {
            Some(ToolsChoice::None)
        } else {
            (!setup.only.is_empty()).then_some(ToolsChoice::Only(setup.only))
        };
        let config = RunConfig {
            provider: setup.provider.into(),
            task: setup.task,
            fallback: setup.fallback,
            system: setup.system,
            tool_search: setup.tool_search,
            recorded_matches: None,
            allows_loops: false,
            tools_files: convert_all(setup.tools_files),
            tools,
            tool_choice: Some(match setup.tool_choice {
                ToolChoice::Auto => message::ToolChoice::Auto,
                ToolChoice::None => message::ToolChoice::None,
                ToolChoice::Required => message::ToolChoice::Required,
                ToolChoice::Named(name) => message::ToolChoice::Named(name),
            }),
            params: RequestParams {
                temperature: setup.tuning.temperature,
                max_tokens: setup.tuning.max_tokens,
                reasoning_effort: setup.tuning.reasoning_effort,
                fields: setup.tuning.fields,
                no_stream: setup.tuning.no_stream,
            },
            schema: setup.schema,
            verify: setup
                .verify
                .map(|Verify { tool, approved_by }| VerifyChoice { tool, approved_by }),
            context_window: setup.context_window,
            bounds: setup.bounds.into(),
            deny: setup.deny,
        };
        Self {
            config,
            digests: setup
                .digests
                .map(|Digests { system, tools }| live::Digests { system, tools }),
            folder: setup.folder.map(Into::into),
            schema_with_tools: setup.schema_with_tools,
        }
    }
}

impl From<Selection> for Provider {
    fn from(selection: Selection) -> Self {
        Self {
            provider: selection.provider,
            base_url: selection.base_url,
            api_key_env: selection.api_key_env,
            model: selection.model,
            api: selection.api.map(|api| match api {
                Api::Chat => StoredApi::Chat,
                Api::Responses => StoredApi::Responses,
                Api::Messages => StoredApi::Messages,
            }),
        }
    }
}

impl From<Provider> for Selection {
    fn from(stored: Provider) -> Self {
        Self {
            provider: stored.provider,
            base_url: stored.base_url,
            api_key_env: stored.api_key_env,
            model: stored.model,
            api: stored.api.map(|api| match api {
                StoredApi::Chat => Api::Chat,
                StoredApi::Responses => Api::Responses,
                StoredApi::Messages => Api::Messages,
            }),
        }
    }
}

impl From<PathBuf> for StoredPath {
    fn from(path: PathBuf) -> Self {
        match path.into_os_string().into_string() {
            Ok(text) => Self::Text(text),
            Err(other) => Self::Bytes(other.into_vec()),
        }
    }
}

impl From<StoredPath> for PathBuf {
    fn from(path: StoredPath) -> Self {
        match path {
            StoredPath::Text(text) => text.into(),
            StoredPath::Bytes(bytes) => OsString::from_vec(bytes).into(),
        }
    }
}

impl From<config::Bounds> for Bounds {
    fn from(bounds: config::Bounds) -> Self {
        let milliseconds =
            |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX).max(1);
        Self {
            max_steps: bounds.max_steps,
            max_total_tokens: bounds.max_total_tokens,
            max_time_ms: bounds.max_time.map(milliseconds),
            max_cost: bounds.max_cost,
            idle_timeout_ms: bounds.idle_timeout.map(milliseconds),
            retries: bounds.retries,
            fail_on_tool_error: bounds.fail_on_tool_error,
        }
    }
}

impl From<Bounds> for config::Bounds {
    fn from(bounds: Bounds) -> Self {
        Self {
            max_steps: bounds.max_steps,
            max_total_tokens: bounds.max_total_tokens,
            max_time: bounds.max_time_ms.map(Duration::from_millis),
            max_cost: bounds.max_cost,
            idle_timeout: bounds.idle_timeout_ms.map(Duration::from_millis),
            retries: bounds.retries,
            fail_on_tool_error: bounds.fail_on_tool_error,
        }
    }
}
