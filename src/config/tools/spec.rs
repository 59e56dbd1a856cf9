//! The tools, servers and tasks of a tools file, once they have been checked.

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use globset::GlobSet;
use indexmap::IndexMap;
use serde::Serialize;

use super::builtin::Builtin;
use super::format::OAuth;
use super::signature::{DiffInputs, Signature};
use crate::config::providers::Address;
use crate::config::run::RunConfig;
use crate::config::source::Location;
use crate::process::Sandbox;
use crate::secrets::Confinement;
use crate::template::{HttpTemplate, PromptTemplate, Template, shell_variables, variables_in};
use crate::text::{shell_word, shell_words};
use crate::types::message::Definition;

/// How a tools file came to be loaded, which decides how far it is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// By `--tools` or `$ATLAS_TOOLS`.
    Named,
    /// By a log from elsewhere, which is not trusted.
    NamedByLog,
    ConfigFolder,
    /// A project file that was found, and that `trust` has recorded.
    Trusted,
    Untrusted,
    Starter,
}

impl Origin {
    pub fn is_trusted(self) -> bool {
        !matches!(self, Self::Untrusted | Self::NamedByLog)
    }
}

/// What the gate applies to a tool of any kind.
#[derive(Clone, Copy, Debug)]
pub struct ToolLimits {
    /// What its file says. `false` counts only if that file is trusted.
    pub confirm: bool,
    pub is_trusted: bool,
    /// It only reaches the conversation itself, so it needs no approval and no rule covers it.
    pub is_internal: bool,
    /// A test supplies its output, so nothing runs that a rule could ask about.
    pub is_mocked: bool,
    pub read_only: bool,
    pub repeatable: bool,
    /// It is offered even when tool search is on.
    pub pinned: bool,
    pub timeout: Duration,
    pub max_output: usize,
    /// No `max_output` was written, so very long output is cut shorter still.
    pub has_default_max_output: bool,
}

impl ToolLimits {
    /// The limits of a tool whose file says nothing, and is not trusted.
    pub const DEFAULT: Self = Self {
        confirm: true,
        is_trusted: false,
        is_internal: false,
        is_mocked: false,
        read_only: false,
        repeatable: false,
        pinned: false,
        timeout: Duration::from_secs(60),
        max_output: 64 * 1024,
        has_default_max_output: true,
    };
}

/// A tool of a tools file.
pub struct ToolSpec {
    pub definition: Definition,
    pub signature: Rc<Signature>,
    pub limits: ToolLimits,
    pub location: Location,
    /// The folder in which its `path` inputs must lie.
    pub cwd: PathBuf,
    pub diff: Option<DiffInputs>,
    /// A jq filter for its output.
    pub select: Option<String>,
    pub action: ToolAction,
}

pub enum ToolAction {
    Command(Rc<CommandSpec>),
    Http(Rc<HttpSpec>),
    Builtin(Builtin),
}

/// A tool that is a command.
pub struct CommandSpec {
    /// For a reviewer.
    pub written: String,
    pub template: Template,
    pub ok_codes: Vec<i32>,
    pub sandbox: Option<Sandbox>,
    pub process: ProcessSpec,
}

impl CommandSpec {
    pub fn confinement(&self) -> Confinement {
        if self.sandbox.is_some() {
            Confinement::Confined
        } else {
            Confinement::None
        }
    }
}

/// A tool that is a request.
pub struct HttpSpec {
    /// Its method and URL, for a reviewer.
    pub written: String,
    pub template: HttpTemplate,
    /// The headers and the fields of the query, as written.
    pub named_values: Vec<(String, String)>,
    pub pass_env: Vec<String>,
}

/// Where a command or an MCP server runs, and with which variables.
pub struct ProcessSpec {
    pub cwd: PathBuf,
    /// `cwd` as the file has it, which is the same in every checkout.
    pub written_cwd: Option<PathBuf>,
    /// The folder of the tools file.
    pub folder: PathBuf,
    /// As written.
    pub env: IndexMap<String, String>,
    pub pass_env: Vec<String>,
}

impl ProcessSpec {
    /// Lists the inherited variables that `command` or `env` uses outside a header.
    pub fn target_variables(&self, command: &str) -> Vec<String> {
        let mut names = Vec::new();
        for mention in shell_variables(command) {
            if !mention.is_in_header && !self.env.contains_key(mention.name) {
                names.push(mention.name.to_owned());
            }
        }
        for text in self.env.values() {
            names.extend(variables_in(text).unwrap_or_default());
        }
        names
    }
}

/// An MCP server of a tools file.
pub struct McpSpec {
    pub name: String,
    pub transport: McpTransport,
    pub oauth: Option<OAuth>,
    pub only: Option<GlobSet>,
    pub limits: ToolLimits,
    /// The tools that have settings of their own, by the server's names for them.
    pub tools: IndexMap<String, McpToolSpec>,
    pub location: Location,
    pub process: ProcessSpec,
}

/// The settings for one tool of an MCP server.
pub struct McpToolSpec {
    pub description: Option<String>,
    pub select: Option<String>,
    pub limits: ToolLimits,
}

/// How a server is reached. Any `${NAME}` is still in the texts.
pub enum McpTransport {
    /// A program and its arguments.
    Direct(Vec<String>),
    /// A script for `sh -c`, which expands its own variables.
    Shell(String),
    Http {
        url: String,
        headers: IndexMap<String, String>,
    },
}

impl McpSpec {
    /// Returns the server's command, or its address without the query, which may hold a key.
    pub fn source(&self) -> String {
        match &self.transport {
            McpTransport::Direct(words) => shell_words(words),
            McpTransport::Shell(script) => format!("sh -c {}", shell_word(script)),
            McpTransport::Http { url, .. } => match url.parse() {
                Ok(parsed) if !url.contains("${") => Address::exactly(parsed).to_string(),
                _ => url.split('?').next().unwrap_or_default().to_owned(),
            },
        }
    }

    /// Lists the variables that its table uses outside the headers.
    pub fn target_variables(&self) -> Vec<String> {
        match &self.transport {
            McpTransport::Http { url, .. } => variables_in(url).unwrap_or_default(),
            McpTransport::Direct(words) => self.process.target_variables(&words.join(" ")),
            McpTransport::Shell(script) => self.process.target_variables(script),
        }
    }

    /// Returns whether the table gives the server a credential of its own, in place of OAuth.
    pub fn has_authorization_header(&self) -> bool {
        let McpTransport::Http { headers, .. } = &self.transport else {
            return false;
        };
        let mut names = headers.keys();
        names.any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    /// Returns the configured strings in which `${NAME}` is expanded.
    pub fn texts(&self) -> Vec<&str> {
        let mut texts: Vec<_> = self.process.env.values().collect();
        if let Some(oauth) = &self.oauth {
            texts.extend(oauth.client_id.iter().chain(&oauth.client_secret));
        }
        match &self.transport {
            McpTransport::Direct(words) => texts.extend(words),
            McpTransport::Http { url, headers } => texts.extend(headers.values().chain([url])),
            McpTransport::Shell(_) => {}
        }
        texts.into_iter().map(String::as_str).collect()
    }

    /// Returns whether a name or glob could match one of its tools, before it has listed them.
    pub fn may_offer(&self, glob: &str) -> bool {
        let glob = glob.trim();
        let prefix = format!("{}_", self.name);
        match glob.split_once(['*', '?', '[', '{', '\\']) {
            Some((start, _)) => start.starts_with(&prefix) || prefix.starts_with(start),
            None => glob.starts_with(&prefix),
        }
    }
}

/// A prompt with its settings.
pub struct TaskSpec {
    pub name: String,
    pub description: String,
    pub prompt: PromptTemplate,
    pub signature: Signature,
    /// The folder in which its `path` inputs must lie.
    pub cwd: PathBuf,
    pub config: RunConfig,
    pub location: Location,
}

impl RunConfig {
    /// Fills the gaps in these options from a task, and then from an earlier run or a recording.
    pub fn over(self, task: Option<&TaskSpec>, earlier: Self) -> Self {
        let task = task.map(|task| task.config.clone()).unwrap_or_default();
        self.or(task).or(earlier)
    }
}
