//! What a tools file declares, once it has been checked.

use std::fmt;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use globset::{Glob, GlobMatcher, GlobSet};
use indexmap::IndexMap;
use regex::Regex;
use serde::Serialize;
use serde_json::{Map, Value};

use super::builtin::Builtin;
use super::format::{Action, EarlierCall, ExpectedCall, MockEntry, OAuth};
use super::glob::{LazyGlob, NameGlobs};
use super::path_pattern::PathPattern;
use super::signature::{DiffInputs, Signature};
use crate::config::providers::Address;
use crate::config::run::RunConfig;
use crate::config::source::Location;
use crate::process::Sandbox;
use crate::secrets::Confinement;
use crate::template::{HttpTemplate, PromptTemplate, Template, shell_variables, variables_in};
use crate::text::{count, shell_word, shell_words};
use crate::types::error::Error;
use crate::types::message::{Definition, Given};
use crate::types::schema::Schema;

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

/// A rule for calls, from a tools file or from `--deny`.
pub struct Rule {
    pub tool: NameGlobs,
    /// What each named input must be.
    pub args: Vec<Condition>,
    pub after: Option<NameGlobs>,
    pub after_calls: Option<u32>,
    pub action: Action,
    pub reason: Option<String>,
    /// None for `--deny`.
    pub location: Option<Location>,
    pub origin: Origin,
}

/// What one input must be, for a rule to hold.
pub struct Condition {
    pub input: String,
    /// One of them must match.
    pub patterns: Vec<ValuePattern>,
    pub written: Value,
}

/// One thing that a value may be, for a rule to hold.
pub enum ValuePattern {
    Glob {
        /// For a plain string, in which `*` crosses `/`.
        text: LazyGlob,
        /// For a path. The error counts only if the input turns out to be one.
        path: Result<Box<PathPattern>, Box<Error>>,
    },
    /// A number or a boolean.
    Equal(Value),
    Schema(Box<Schema>),
    /// A table with `from` in an `allow` rule, or with `not_from` in any other.
    Sourced {
        sources: Vec<ValueSource>,
        is_negated: bool,
        /// The table's other keywords.
        schema: Box<Schema>,
    },
}

/// Where a value may come from.
pub enum ValueSource {
    Prompt,
    Input(String),
    /// The results of the tools that match.
    Tools(GlobMatcher),
}

impl fmt::Display for ValueSource {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Prompt => write!(formatter, "prompt"),
            Self::Input(name) => write!(formatter, "inputs.{name}"),
            Self::Tools(tools) => write!(formatter, "tools.{}", tools.glob()),
        }
    }
}

impl Condition {
    pub fn sources(&self) -> Vec<&ValueSource> {
        let mut all = Vec::new();
        for pattern in &self.patterns {
            if let ValuePattern::Sourced { sources, .. } = pattern {
                all.extend(sources);
            }
        }
        all
    }

    fn describe(&self) -> String {
        let [
            ValuePattern::Sourced {
                sources,
                is_negated,
                schema,
            },
        ] = &self.patterns[..]
        else {
            return format!("when {} is {}", self.input, self.written);
        };
        let sources = Vec::from_iter(sources.iter().map(ValueSource::to_string)).join(" or ");
        let verb = if *is_negated {
            "does not come"
        } else {
            "comes"
        };
        let mut text = format!("when {} {verb} from {sources}", self.input);
        if schema.written.as_object().is_some_and(|it| !it.is_empty()) {
            text += &format!(" and is {}", schema.written);
        }
        text
    }
}

impl Rule {
    /// Returns the rule for one glob of `--deny`.
    pub fn denying(glob: &str) -> Result<Self, globset::Error> {
        Ok(Self {
            tool: NameGlobs(vec![Glob::new(glob.trim())?.compile_matcher()]),
            args: Vec::new(),
            after: None,
            after_calls: None,
            action: Action::Deny,
            reason: None,
            location: None,
            origin: Origin::Named,
        })
    }

    /// Returns where the rule was written.
    pub fn name(&self) -> String {
        match &self.location {
            Some(location) => location.to_string(),
            None => format!("--deny {}", self.tool),
        }
    }

    /// Returns whether the rule applies to every call of its tools.
    pub fn is_unconditional(&self) -> bool {
        self.args.is_empty() && self.after.is_none() && self.after_calls.is_none()
    }

    /// Describes the rule's conditions. Returns an empty string if it has none.
    pub fn conditions(&self) -> String {
        let mut conditions = Vec::new();
        for condition in &self.args {
            conditions.push(condition.describe());
        }
        if let Some(after) = &self.after {
            conditions.push(format!("after {after}"));
        }
        if let Some(calls) = self.after_calls {
            conditions.push(format!("after {}", count(calls as usize, "call")));
        }
        conditions.join(" and ")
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

/// One of the `[[tests]]`.
pub struct TestSpec {
    pub name: String,
    pub location: Location,
    pub kind: TestKind,
    /// The share of its runs that must pass.
    pub min_pass: f64,
}

impl TestSpec {
    /// Returns whether the test asks a live model. While `is_recording`, one with `replay` does too.
    pub fn needs_a_model(&self, is_recording: bool) -> bool {
        matches!(&self.kind, TestKind::Model(test) if is_recording || test.replay.is_none())
    }

    pub fn has_cases(&self) -> bool {
        matches!(&self.kind, TestKind::Model(test) if test.cases.is_some())
    }

    /// Returns the path of the recording. For a test with `cases`, it is a folder of recordings.
    pub fn replay(&self) -> Option<&PathBuf> {
        match &self.kind {
            TestKind::Model(test) => test.replay.as_ref(),
            TestKind::Tool(_) => None,
        }
    }

    /// Returns the tools that the test refers to, without those that its cases name.
    pub fn tools_named(&self) -> Vec<&str> {
        let mut names = Vec::new();
        match &self.kind {
            TestKind::Tool(test) => {
                names.push(test.tool.as_str());
                names.extend(test.earlier.iter().map(|call| call.tool.as_str()));
            }
            TestKind::Model(test) => {
                names.extend(test.calls.iter().flatten().map(|call| call.tool.as_str()));
                names.retain(|name| !(self.has_cases() && name.contains("{{")));
                let mocked = test.mock.keys().map(String::as_str);
                names.extend(mocked.filter(|name| *name != ModelTest::OTHER_TOOLS));
            }
        }
        names
    }
}

pub enum TestKind {
    Tool(ToolTest),
    Model(ModelTest),
}

/// A test that needs no model.
pub struct ToolTest {
    pub tool: String,
    pub args: Map<String, Value>,
    pub output: Option<Regex>,
    pub exit_code: Option<i32>,
    /// The verdict to expect. With one, nothing runs.
    pub action: Option<Action>,
    /// The calls that the rules count as having run.
    pub earlier: Vec<EarlierCall>,
    /// What the rules take the user to have written and given.
    pub given: Given,
}

/// A test that runs the loop, with a live model or a recording.
pub struct ModelTest {
    pub prompt: TestPrompt,
    /// The data set. With one, the test's texts may hold placeholders for a row's fields.
    pub cases: Option<PathBuf>,
    pub mock: IndexMap<String, Vec<MockEntry>>,
    /// A tool's `select` applies to its mock too.
    pub filters_mocks: bool,
    /// A recording, or with `cases` a folder of them.
    pub replay: Option<PathBuf>,
    pub calls: Option<Vec<ExpectedCall>>,
    /// A regular expression, once its placeholders are filled.
    pub answer: Option<String>,
    pub data: Map<String, Value>,
    /// jq expressions, in which nothing is a placeholder.
    pub assertions: Vec<String>,
}

impl ModelTest {
    /// The key of the mock for every tool that has none of its own.
    pub const OTHER_TOOLS: &str = "*";

    pub fn mock_of(&self, tool: &str) -> Option<&Vec<MockEntry>> {
        self.mock.get(tool).or(self.mock.get(Self::OTHER_TOOLS))
    }
}

pub enum TestPrompt {
    Text(String),
    Task {
        name: String,
        args: Map<String, Value>,
    },
    Recorded,
}
