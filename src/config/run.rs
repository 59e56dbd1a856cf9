//! The settings of a run, as layers: options, then a task, then an earlier run, then defaults.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::providers::Selection;
use crate::types::call::DecidedBy;
use crate::types::message::{RequestParams, ToolChoice};
use crate::types::milliseconds;

/// One layer of a run's settings. What is `None` or empty is left to the layers below.
#[derive(Clone, Debug, Default)]
pub struct RunConfig {
    /// The name of the task that these settings come from.
    pub task: Option<String>,
    pub provider: Selection,
    /// The names of the providers that take over in an outage.
    pub fallback: Vec<String>,
    pub system: Option<String>,
    /// The tools files that were named. With none, they are found.
    pub tools_files: Vec<PathBuf>,
    pub tools: Option<ToolsChoice>,
    pub tool_choice: Option<ToolChoice>,
    pub tool_search: Option<ToolSearch>,
    /// The tools that a recording's search offered.
    pub recorded_matches: Option<Vec<String>>,
    /// The recording was made before loops were detected.
    pub allows_loops: bool,
    pub params: RequestParams,
    /// What the answer must be.
    pub schema: Option<Value>,
    /// The tool that must succeed before an answer counts.
    pub verify: Option<VerifyChoice>,
    /// The model's window, in tokens.
    pub context_window: Option<u64>,
    pub bounds: Bounds,
    /// Globs of the tools that never run. Those of all layers apply.
    pub deny: Vec<String>,
}

/// The tool that checks an answer. Logs store it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VerifyChoice {
    pub tool: String,
    /// None if whatever named it may not approve it.
    pub approved_by: Option<DecidedBy>,
}

/// Which of the files' tools are offered.
#[derive(Clone, Debug, PartialEq)]
pub enum ToolsChoice {
    None,
    /// Those that match these globs.
    Only(Vec<String>),
}

/// The limits of a run, which logs store. The accessors fill in the defaults.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bounds {
    pub max_steps: Option<u32>,
    pub max_total_tokens: Option<u64>,
    #[serde(rename = "max_time_ms", with = "milliseconds")]
    pub max_time: Option<Duration>,
    /// In dollars.
    pub max_cost: Option<f64>,
    #[serde(rename = "idle_timeout_ms", with = "milliseconds")]
    pub idle_timeout: Option<Duration>,
    pub retries: Option<u32>,
    pub fail_on_tool_error: bool,
}

/// When the model is offered a few tools and a search, in place of all of them.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum ToolSearch {
    #[default]
    Auto,
    Always,
    Never,
}

impl RunConfig {
    /// Fills the unset fields of this layer from `lower`.
    pub fn or(self, lower: Self) -> Self {
        let provider = Selection {
            provider: self.provider.provider.or(lower.provider.provider),
            base_url: self.provider.base_url.or(lower.provider.base_url),
            api_key_env: self.provider.api_key_env.or(lower.provider.api_key_env),
            model: self.provider.model.or(lower.provider.model),
            api: self.provider.api.or(lower.provider.api),
        };
        let mut deny = self.deny;
        for glob in lower.deny {
            if !deny.contains(&glob) {
                deny.push(glob);
            }
        }
        Self {
            provider,
            fallback: if self.fallback.is_empty() {
                lower.fallback
            } else {
                self.fallback
            },
            task: self.task.or(lower.task),
            system: self.system.or(lower.system),
            tools_files: if self.tools_files.is_empty() {
                lower.tools_files
            } else {
                self.tools_files
            },
            tools: self.tools.or(lower.tools),
            tool_choice: self.tool_choice.or(lower.tool_choice),
            tool_search: self.tool_search.or(lower.tool_search),
            recorded_matches: self.recorded_matches.or(lower.recorded_matches),
            allows_loops: self.allows_loops || lower.allows_loops,
            params: self.params.or(lower.params),
            schema: self.schema.or(lower.schema),
            verify: self.verify.or(lower.verify),
            context_window: self.context_window.or(lower.context_window),
            bounds: self.bounds.or(lower.bounds),
            deny,
        }
    }

    pub fn has_no_tools(&self) -> bool {
        self.tools == Some(ToolsChoice::None)
    }

    /// Returns the globs that narrow the tools. With none, all are offered.
    pub fn only(&self) -> &[String] {
        match &self.tools {
            Some(ToolsChoice::Only(globs)) => globs,
            _ => &[],
        }
    }
}

impl Bounds {
    fn or(self, lower: Self) -> Self {
        Self {
            max_steps: self.max_steps.or(lower.max_steps),
            max_total_tokens: self.max_total_tokens.or(lower.max_total_tokens),
            max_time: self.max_time.or(lower.max_time),
            max_cost: self.max_cost.or(lower.max_cost),
            idle_timeout: self.idle_timeout.or(lower.idle_timeout),
            retries: self.retries.or(lower.retries),
            fail_on_tool_error: self.fail_on_tool_error || lower.fail_on_tool_error,
        }
    }

    pub fn max_steps(&self) -> u32 {
        self.max_steps.unwrap_or(20)
    }

    /// Returns the longest that the server may be silent.
    pub fn idle_timeout(&self) -> Duration {
        self.idle_timeout.unwrap_or(Duration::from_secs(300))
    }

    pub fn retries(&self) -> u32 {
        self.retries.unwrap_or(3)
    }
}

impl From<&str> for ToolChoice {
    /// Reads `auto`, `none`, `required`, or a tool's name.
    fn from(written: &str) -> Self {
        match written {
            "auto" => Self::Auto,
            "none" => Self::None,
            "required" => Self::Required,
            name => Self::Named(name.to_owned()),
        }
    }
}
