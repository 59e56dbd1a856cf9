//! The settings of a run as a log holds them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{self, Bounds, RunConfig, Selection, ToolsChoice, VerifyChoice};
use crate::session::follow::RecordingMark;
use crate::session::setup as live;
use crate::types::message::{RequestParams, ToolChoice};

/// A `setup` line. What an older format lacks takes its default.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    provider: Selection,
    #[serde(skip_serializing_if = "Option::is_none")]
    folder: Option<StoredPath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    recording: Option<Recording>,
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
    tuning: RequestParams,
    schema: Option<Value>,
    schema_with_tools: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    verify: Option<VerifyChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    context_window: Option<u64>,
    bounds: Bounds,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    deny: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    digests: Option<live::Digests>,
}

#[derive(Serialize, Deserialize)]
struct Recording {
    path: StoredPath,
    bytes: usize,
    digest: String,
}

/// A string, or the bytes of a path that is not UTF-8.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredPath {
    Text(String),
    Bytes(Vec<u8>),
}

impl From<live::Setup> for Setup {
    fn from(setup: live::Setup) -> Self {
        let config = setup.config;
        Self {
            no_tools: config.has_no_tools(),
            only: config.only().to_vec(),
            provider: config.provider,
            folder: setup.folder.map(Into::into),
            recording: setup.recording.map(|it| Recording {
                path: it.path.into(),
                bytes: it.bytes,
                digest: it.digest,
            }),
            task: config.task,
            fallback: config.fallback,
            system: config.system,
            tool_search: config.tool_search,
            tools_files: config.tools_files.into_iter().map(Into::into).collect(),
            tool_choice: config.tool_choice.unwrap_or_default(),
            tuning: config.params,
            schema: config.schema,
            schema_with_tools: setup.schema_with_tools,
            verify: config.verify,
            context_window: config.context_window,
            bounds: config.bounds,
            deny: config.deny,
            digests: setup.digests,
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
            provider: setup.provider,
            task: setup.task,
            fallback: setup.fallback,
            system: setup.system,
            tool_search: setup.tool_search,
            recorded_matches: None,
            allows_loops: false,
            tools_files: setup.tools_files.into_iter().map(Into::into).collect(),
            tools,
            tool_choice: Some(setup.tool_choice),
            params: setup.tuning,
            schema: setup.schema,
            verify: setup.verify,
            context_window: setup.context_window,
            bounds: setup.bounds,
            deny: setup.deny,
        };
        Self {
            config,
            digests: setup.digests,
            folder: setup.folder.map(Into::into),
            recording: setup.recording.map(|it| RecordingMark {
                path: it.path.into(),
                bytes: it.bytes,
                digest: it.digest,
            }),
            schema_with_tools: setup.schema_with_tools,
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
