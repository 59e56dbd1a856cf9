//! The tools file as it is written. The doc comments here are what editors show.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::{self, value::MapAccessDeserializer};
use serde_json::{Map, Value};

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
    /// Commands that a model may call, by name.
    #[serde(default)]
    pub tools: IndexMap<At<String>, Tool>,
    /// MCP servers. Their tools are named SERVER_TOOL.
    #[serde(default)]
    pub mcp: IndexMap<At<String>, Mcp>,
    /// What `atlas-tools test` runs.
    #[serde(default)]
    pub tests: Vec<Test>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// What the model reads to decide when to call the tool.
    pub description: String,
    /// A string runs in `sh -c`; an array runs directly. `{{name}}` stands for an input.
    pub command: At<Command>,
    /// The shell that runs a string. The default is "sh", unless a `#!` line names bash.
    pub shell: Option<At<crate::template::Shell>>,
    /// Typed inputs, by name. A string is the description of a required string.
    #[schemars(with = "Option<IndexMap<String, InputShape>>")]
    pub inputs: Option<IndexMap<At<String>, Value>>,
    /// Instead of `inputs`: a whole JSON Schema, as a table or a JSON string. It is sent as written.
    #[schemars(extend("type" = ["object", "string"]))]
    pub parameters: Option<At<Value>>,
    /// Sent as the function's `strict`.
    pub strict: Option<bool>,
    /// A template fed to the command's standard input.
    pub stdin: Option<At<String>>,
    /// `false` runs the tool without asking.
    pub confirm: Option<bool>,
    /// Neighbouring read-only calls run at once.
    #[serde(default)]
    pub read_only: bool,
    /// Such as "500ms" or "2m", or seconds. The default is "60s".
    pub timeout: Option<At<Amount>>,
    /// How much output the model gets: bytes, or such as "1MiB". The default is "64KiB".
    pub max_output: Option<At<Amount>>,
    /// Exit statuses that count as success. The default is [0].
    pub ok_codes: Option<At<Vec<u8>>>,
    /// The working folder, relative to this file.
    pub cwd: Option<At<PathBuf>>,
    /// Variables to set. Their values may hold placeholders.
    #[serde(default)]
    pub env: IndexMap<At<String>, String>,
    /// Withheld variables to let through.
    #[serde(default)]
    pub pass_env: Vec<String>,
    /// Confines the command to reading the system's folders and its working folder. Linux only.
    pub sandbox: Option<Sandbox>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or an array of strings")]
pub enum Command {
    Shell(String),
    Direct(Vec<String>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or a string with a unit")]
pub enum Amount {
    Number(f64),
    WithUnit(String),
}

#[derive(JsonSchema)]
#[serde(untagged)]
pub enum Sandbox {
    Switch(bool),
    Widened(Grants),
}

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
    /// Globs for the server's own tool names. Other tools are left out.
    pub only: Option<At<Vec<String>>>,
    /// `false` runs the server's tools without asking.
    pub confirm: Option<bool>,
    /// For each call. The default is "60s".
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
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Test {
    pub name: At<String>,
    /// Runs this tool, with no model.
    pub tool: Option<At<String>>,
    /// The tool's arguments.
    pub args: Option<Map<String, Value>>,
    /// A regular expression that the tool's output must contain.
    pub output: Option<At<String>>,
    /// The status that the tool must exit with. Without it, the tool must succeed.
    pub exit_code: Option<i32>,
    /// Instead of `tool`: asks the model this.
    pub prompt: Option<String>,
    /// Outputs by tool name. Mocked tools do not run, and need no approval.
    pub mock: Option<IndexMap<String, String>>,
    /// A recording to take the model's side from, relative to this file.
    pub replay: Option<PathBuf>,
    /// All the calls that the model must make, in order. `[]` means none.
    pub calls: Option<Vec<ExpectedCall>>,
    /// A regular expression that the answer must contain.
    pub answer: Option<At<String>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExpectedCall {
    pub tool: String,
    /// Arguments that the call must have; it may have more.
    #[serde(default)]
    pub args: Map<String, Value>,
}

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
                "type": { "anyOf": [{ "enum": super::inputs::TYPES }, { "type": "array" }] },
                "description": { "type": "string" },
                "default": { "description": "Used when the model leaves the input out." },
                "enum": { "type": "array" },
                "optional": { "type": "boolean", "description": "The model may leave the input out." },
                "flag": { "type": "string", "description": "An option to put before the value, such as \"-n\" or \"--limit=\"." },
                "allow_dash": { "type": "boolean", "description": "Lets the value begin a word with `-`." },
            },
        })
    }
}

impl<T> At<T> {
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

impl std::fmt::Display for Amount {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::WithUnit(text) => text.fmt(formatter),
        }
    }
}
