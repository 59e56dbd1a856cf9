//! The tools file as it is written. The doc comments here are what editors show.

use std::borrow::Cow;
use std::num::{NonZeroU32, NonZeroU64};
use std::ops::Range;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{self, value::MapAccessDeserializer};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::builtin::Builtin;
use super::signature::DiffInputs;
use crate::template::Shell;

/// A value that remembers where it was written.
#[derive(Debug, Deserialize, PartialEq, Eq, Hash)]
#[serde(transparent)]
pub struct At<T>(toml::Spanned<T>);

/// A tools file for atlas-tools.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "atlas-tools tools file")]
pub struct File {
    /// The system prompt.
    pub system: Option<String>,
    /// Other tools files to load: paths or globs, relative to this file.
    #[serde(default)]
    pub include: Vec<At<String>>,
    /// Commands and requests that a model may call, by name.
    #[serde(default)]
    pub tools: IndexMap<At<String>, ToolTable>,
    /// MCP servers. Their tools are named SERVER_TOOL.
    #[serde(default)]
    pub mcp: IndexMap<At<String>, Mcp>,
    /// Which calls run without approval, which need it, and which never run.
    #[serde(default)]
    pub rules: Vec<Rule>,
    /// Prompts with their settings, for `atlas-tools task NAME`.
    #[serde(default)]
    pub tasks: IndexMap<At<String>, Task>,
    /// What `atlas-tools test` runs.
    #[serde(default)]
    pub tests: Vec<Test>,
}

/// A command or a request that a model may call. With no `command`, `http` or `builtin`, it adjusts
/// the included tool of the same name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Tool")]
pub struct ToolTable {
    /// What the model reads to decide when to call the tool.
    pub description: Option<String>,
    /// Instead of `command`: a built-in file tool, which defines its own inputs.
    pub builtin: Option<At<Builtin>>,
    /// A string runs in `sh -c`; an array runs directly. `{{name}}` stands for an input.
    pub command: Option<At<Command>>,
    /// The shell that runs a `command` string. The default is "sh".
    pub shell: Option<At<Shell>>,
    /// Instead of `command`: an HTTP request.
    pub http: Option<At<Http>>,
    /// Typed inputs, by name. A string is the description of a required string.
    #[schemars(with = "Option<IndexMap<String, InputShape>>")]
    pub inputs: Option<IndexMap<At<String>, Value>>,
    /// Instead of `inputs`: a whole JSON Schema, as a table or a JSON string.
    #[schemars(extend("type" = ["object", "string"]))]
    pub parameters: Option<At<Value>>,
    /// Sent as the function's `strict`.
    pub strict: Option<bool>,
    /// A template fed to the command's standard input.
    pub stdin: Option<At<String>>,
    /// `false` runs the tool without asking.
    pub confirm: Option<bool>,
    /// The tool changes nothing. Consecutive read-only calls run concurrently.
    pub read_only: Option<bool>,
    /// Lets the same call run again after it has given the same result three times.
    #[serde(default)]
    pub repeatable: bool,
    /// Offers the tool even when tool search is on.
    pub pinned: Option<bool>,
    /// A jq filter for the tool's JSON output, such as '.[] | {number, title}'.
    pub select: Option<At<String>>,
    /// The two inputs of a write. The prompt then shows what would change in the file.
    pub diff: Option<At<DiffInputs>>,
    /// The time limit, in seconds or as text such as "500ms" or "2m". The default is "60s".
    pub timeout: Option<At<Amount>>,
    /// How much output the model gets: a number of bytes, or text such as "1MiB". The default is
    /// "64KiB".
    pub max_output: Option<At<Amount>>,
    /// Exit statuses that count as success. The default is [0].
    pub ok_codes: Option<At<Vec<u8>>>,
    /// The working folder, relative to this file.
    pub cwd: Option<At<PathBuf>>,
    /// Variables to set. Their values may hold placeholders, and `${NAME}`.
    #[serde(default)]
    pub env: IndexMap<At<String>, String>,
    /// Withheld variables to let through.
    #[serde(default)]
    pub pass_env: Vec<String>,
    /// Confines the command to reading the system's folders and its working folder. Linux only.
    pub sandbox: Option<Sandbox>,
}

/// A request. Its texts may hold placeholders, and `${NAME}` for an environment variable.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Http {
    /// Placeholders are encoded, and are not allowed in the scheme, host or port.
    pub url: String,
    /// The default is GET, or POST when there is a body.
    pub method: Option<String>,
    /// Fields of the query. An absent input leaves its field out, and an array repeats it.
    #[serde(default)]
    pub query: Map<String, Value>,
    /// Fields of a form body.
    pub form: Option<Map<String, Value>>,
    /// Fields of a multipart body, in which an input of type `path` is sent as a file.
    pub multipart: Option<Map<String, Value>>,
    /// A JSON body. A string that is one placeholder keeps the input's type.
    pub json: Option<Value>,
    #[serde(default)]
    pub headers: IndexMap<String, String>,
}

/// A rule for calls. `deny` overrides `ask`, which overrides anything that allows a call.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// A glob for the tool's name, or a list of them.
    pub tool: At<Strings>,
    /// What inputs must be: a glob, an array of choices, or a JSON Schema. A schema may also have
    /// `from` or `not_from`, with the sources `prompt`, `inputs.NAME` and `tools.GLOB`.
    #[serde(default)]
    pub args: IndexMap<At<String>, Value>,
    /// Applies only after a tool that matches one of these globs has run in the conversation.
    pub after: Option<At<Strings>>,
    /// Applies only after this many matching calls have run in the conversation.
    pub after_calls: Option<u32>,
    pub action: Action,
    /// The reason, which is told to the model on `deny` and shown in the prompt on `ask`.
    pub reason: Option<String>,
}

/// What happens to a call.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

/// A prompt with its settings. Command-line options override them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// What `atlas-tools task` lists.
    #[serde(default)]
    pub description: String,
    /// What to ask. `{{name}}` stands for an input.
    pub prompt: At<String>,
    /// Typed inputs, as a tool has.
    #[schemars(with = "Option<IndexMap<String, InputShape>>")]
    pub inputs: Option<IndexMap<At<String>, Value>>,
    /// The system prompt, in place of the file's.
    pub system: Option<At<String>>,
    /// The model, unless `--model` names another.
    pub model: Option<String>,
    /// Globs for the tools to offer. `[]` offers none.
    pub only: Option<At<Vec<String>>>,
    /// "auto", "none", "required", or a tool's name.
    pub tool_choice: Option<String>,
    /// Whether to offer a few tools and a search, in place of all. The default is "auto".
    pub tool_search: Option<crate::config::ToolSearch>,
    /// A JSON Schema for the answer: a table, or a file relative to this one.
    #[schemars(extend("type" = ["object", "string"]))]
    pub schema: Option<At<Value>>,
    /// A tool that needs no input, and must succeed before an answer counts.
    pub verify: Option<String>,
    /// The sampling temperature.
    pub temperature: Option<At<f64>>,
    /// The most tokens in one reply.
    pub max_tokens: Option<NonZeroU64>,
    /// The reasoning effort, such as "low", "medium" or "high".
    pub reasoning_effort: Option<String>,
    /// The model's window, in tokens.
    pub context_window: Option<NonZeroU64>,
    /// The most replies in one run. The default is 20.
    pub max_steps: Option<NonZeroU32>,
    /// The most tokens in one run, in and out.
    pub max_total_tokens: Option<NonZeroU64>,
    /// The longest that one run may take, such as "2m".
    pub max_time: Option<At<Amount>>,
    /// The most dollars that one run may cost.
    pub max_cost: Option<At<Amount>>,
    /// The longest that the server may be silent. The default is "5m".
    pub idle_timeout: Option<At<Amount>>,
    /// How many times a failed request is sent again. The default is 3.
    pub retries: Option<u32>,
    /// Ends the run when a tool fails.
    #[serde(default)]
    pub fail_on_tool_error: bool,
}

/// A script for a shell, or a program and its arguments.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or an array of strings")]
pub enum Command {
    Shell(String),
    Direct(Vec<String>),
}

/// One string, or a list of them.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or an array of strings")]
pub enum Strings {
    One(String),
    Several(Vec<String>),
}

impl Strings {
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Several(texts) => texts,
        }
    }
}

/// A time, a size or a sum of money.
#[derive(Deserialize, JsonSchema, strum::Display)]
#[serde(untagged, expecting = "expected a number, or a string with a unit")]
pub enum Amount {
    #[strum(transparent)]
    Number(f64),
    #[strum(transparent)]
    WithUnit(String),
}

/// Whether a command is confined, or what it may reach though it is.
#[derive(JsonSchema)]
#[serde(untagged)]
pub enum Sandbox {
    Switch(bool),
    Widened(Grants),
}

/// What a sandboxed command may reach beyond the default.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// More paths that may be read, relative to the working folder.
    pub read: Vec<PathBuf>,
    /// Paths that may be written, relative to the working folder.
    pub write: Vec<PathBuf>,
    /// Whether network sockets may be opened.
    pub network: bool,
}

/// An MCP server.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Mcp {
    /// Starts a server that speaks MCP on its standard input and output.
    pub command: Option<Command>,
    /// Instead of `command`: the address of a streamable HTTP server.
    pub url: Option<At<String>>,
    /// Sent to `url`. `${NAME}` in a value is that environment variable.
    #[serde(default)]
    pub headers: IndexMap<String, String>,
    /// How to sign in, if `atlas-tools login` cannot work that out by itself.
    pub oauth: Option<At<OAuth>>,
    /// Globs for the server's own tool names. Other tools are left out.
    pub only: Option<At<Vec<String>>>,
    /// `false` runs the server's tools without asking.
    pub confirm: Option<bool>,
    /// The time limit for each call. The default is "60s".
    pub timeout: Option<At<Amount>>,
    /// How much output the model gets. The default is "64KiB".
    pub max_output: Option<At<Amount>>,
    /// The server's working folder, relative to this file.
    pub cwd: Option<At<PathBuf>>,
    /// Variables to set.
    #[serde(default)]
    pub env: IndexMap<At<String>, String>,
    /// Secret variables to let through.
    #[serde(default)]
    pub pass_env: Vec<String>,
    /// Offers the server's tools even when tool search is on.
    #[serde(default)]
    pub pinned: bool,
    /// Settings for single tools, by the server's own names for them.
    #[serde(default)]
    pub tools: IndexMap<String, McpTool>,
}

/// How to sign in to an MCP server.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    /// A client that you have registered. Without one, `login` registers its own.
    pub client_id: Option<String>,
    /// That client's secret, as `${NAME}`.
    pub client_secret: Option<String>,
    /// The scopes to ask for. The default is those that the server names.
    #[serde(default)]
    pub scopes: Vec<String>,
    /// The port in the redirect address, `http://127.0.0.1:PORT/callback`. The default is any.
    pub callback_port: Option<u16>,
    /// How a token is obtained. The default is "authorization_code".
    #[serde(default)]
    pub grant: Grant,
    /// Allows an authorization server at a private address, and sign-in without https.
    #[serde(default)]
    pub private_network: bool,
    /// Accepts a sign-in page on another origin than its issuer, though it sends no `iss`.
    #[serde(default)]
    pub allow_missing_issuer: bool,
}

/// An OAuth grant type.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    /// A person runs `atlas-tools login`.
    #[default]
    AuthorizationCode,
    /// Each run gets a token with `client_id` and `client_secret`.
    ClientCredentials,
}

/// Settings for one tool of an MCP server.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpTool {
    /// What the model reads, in place of the server's description.
    pub description: Option<String>,
    /// A jq filter for the tool's JSON output.
    pub select: Option<At<String>>,
    /// The tool changes nothing. Consecutive read-only calls run concurrently.
    #[serde(default)]
    pub read_only: bool,
    /// `false` runs the tool without asking. The default is the server's setting.
    pub confirm: Option<bool>,
    /// Offers the tool even when tool search is on. The default is the server's setting.
    pub pinned: Option<bool>,
}

/// A test of a tool, of the rules, or of what a model does.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Test {
    pub name: At<String>,
    /// Runs this tool, with no model.
    pub tool: Option<At<String>>,
    /// The arguments of the tool, or of the task.
    pub args: Option<Map<String, Value>>,
    /// A regular expression that the tool's output must contain.
    pub output: Option<At<String>>,
    /// The status that the tool must exit with. Without it, the tool must succeed.
    pub exit_code: Option<i32>,
    /// What the rules must do with the call. Nothing is run.
    pub action: Option<Action>,
    /// With `action`: the calls that have run before this one.
    pub earlier: Option<Vec<EarlierCall>>,
    /// With `action`: the inputs of the task, or the fields of the row.
    pub inputs: Option<Map<String, Value>>,
    /// Instead of `tool`: asks the model this. With `action`: what the user wrote.
    pub prompt: Option<String>,
    /// Instead of `prompt`: runs this task.
    pub task: Option<String>,
    /// A CSV, TSV or JSON file with a row for each case, relative to this file.
    pub cases: Option<At<String>>,
    /// Outputs by tool name, or `"*"` for all other tools. Mocked tools do not run, and need no approval.
    pub mock: Option<IndexMap<String, MockOutputs>>,
    /// `false` gives the model each mock as it is, without the tool's `select` filter.
    pub select: Option<bool>,
    /// A recording to take the model's side from, relative to this file. With `cases`, a folder.
    pub replay: Option<At<String>>,
    /// All the calls that the model must make, in order. `[]` means none.
    pub calls: Option<Vec<ExpectedCall>>,
    /// A regular expression that the answer must contain.
    pub answer: Option<At<String>>,
    /// Fields that the answer must have, once it is parsed as JSON.
    pub data: Option<Map<String, Value>>,
    /// jq expressions over the run's `--json` object, with the row as `$case`. Each must give `true`.
    pub assert: Option<At<Strings>>,
    /// The share of runs that must pass, from 0 to 1. The default is 1.
    pub min_pass: Option<At<f64>>,
}

/// What a mocked tool prints: one text for every call, or a list of which the first match wins.
#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a text, or a list of { args = {…}, output = \"…\" }, or { error = \"…\" }"
)]
pub enum MockOutputs {
    Always(String),
    ByArguments(Vec<MockEntry>),
    One(MockEntry),
}

/// What a mocked tool prints for some of its calls.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MockEntry {
    /// Arguments that the call must have; it may have more.
    #[serde(default)]
    pub args: Map<String, Value>,
    pub output: Option<String>,
    /// Instead of `output`: the call fails with this text.
    pub error: Option<String>,
}

/// A call that has run before the one that a test is about.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EarlierCall {
    pub tool: String,
    #[serde(default)]
    pub args: Map<String, Value>,
    /// What it printed.
    #[serde(default)]
    pub output: String,
}

/// A call that a model must make.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpectedCall {
    pub tool: String,
    /// Arguments that the call must have; it may have more.
    #[serde(default)]
    pub args: Map<String, Value>,
}

/// The types that an input may have.
pub const TYPES: [&str; 8] = [
    "string", "integer", "number", "boolean", "array", "object", "path", "null",
];

/// Describes an input to editors. The input itself is read as free-form JSON Schema.
struct InputShape;

pub fn json_schema() -> Value {
    schemars::generate::SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<File>()
        .to_value()
}

impl JsonSchema for InputShape {
    fn schema_name() -> Cow<'static, str> {
        "Input".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({
            "description": "A description, or a table of JSON Schema keywords and the keys below.",
            "type": ["string", "object"],
            "properties": {
                "type": { "anyOf": [{ "enum": TYPES }, { "type": "array" }] },
                "description": { "type": "string" },
                "default": { "description": "Used when the model leaves the input out." },
                "enum": { "type": "array" },
                "optional": {
                    "type": "boolean",
                    "description": "The model may leave the input out.",
                },
                "flag": {
                    "type": "string",
                    "description": "An option to put before the value, such as -n or --limit=.",
                },
                "allow_dash": {
                    "type": "boolean",
                    "description": "Lets the value begin a word with `-`.",
                },
            },
        })
    }
}

impl<T> At<T> {
    /// Returns the range of bytes at which the value was written.
    pub fn span(&self) -> Range<usize> {
        self.0.span()
    }
}

impl<T> std::ops::Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get_ref()
    }
}

impl<T: JsonSchema> JsonSchema for At<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        T::json_schema(generator)
    }
}

// By hand, because an untagged enum would lose the place and name of a misspelt key.
impl<'de> Deserialize<'de> for Sandbox {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either;

        impl<'de> de::Visitor<'de> for Either {
            type Value = Sandbox;

            fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str("true, false, or a table with `read`, `write` and `network`")
            }

            fn visit_bool<E>(self, on: bool) -> Result<Sandbox, E> {
                Ok(Sandbox::Switch(on))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Sandbox, A::Error> {
                Grants::deserialize(MapAccessDeserializer::new(table)).map(Sandbox::Widened)
            }
        }

        deserializer.deserialize_any(Either)
    }
}
