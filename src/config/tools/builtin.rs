//! The registry of the client's own tools: their names, inputs and default descriptions.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::signature::{DiffInputs, Signature, with_path_types};

/// A tool that the client implements itself, and that starts no process.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Builtin {
    ReadFile,
    ListFiles,
    SearchFiles,
    EditFile,
    WriteFile,
    // The loop adds the rest, so no file declares them.
    #[serde(skip)]
    ReadOutput,
    #[serde(skip)]
    FindTools,
    #[serde(skip)]
    CallTool,
}

impl Builtin {
    pub const INTERNAL: [Self; 3] = [Self::ReadOutput, Self::FindTools, Self::CallTool];

    pub fn name(self) -> &'static str {
        self.into()
    }

    /// A tools file can replace this with a `description` of its own.
    pub fn description(self) -> &'static str {
        match self {
            Self::ReadFile => "Read a file",
            Self::ListFiles => "List a folder, or with `glob` find files below it",
            Self::SearchFiles => "Search files for a regular expression",
            Self::EditFile => "Replace one piece of text in a file",
            Self::WriteFile => "Create a file, or replace all of one that you have read",
            Self::ReadOutput => "Search or page through output that was left out earlier",
            Self::FindTools => "Search the many other tools, if none of these fits",
            Self::CallTool => "Call a tool that find_tools has given",
        }
    }

    /// Returns whether the agent adds this tool itself, so that no file declares it.
    pub fn is_internal(self) -> bool {
        Self::INTERNAL.contains(&self)
    }

    pub fn is_read_only(self) -> bool {
        !matches!(self, Self::EditFile | Self::WriteFile)
    }

    /// Returns the input that names the folders it walks, if it walks any.
    pub fn walked_input(self) -> Option<&'static str> {
        match self {
            Self::ListFiles => Some("path"),
            Self::SearchFiles => Some("paths"),
            _ => None,
        }
    }

    /// Names the inputs for the path and the new text, if the tool writes a whole file.
    pub fn diff(self) -> Option<DiffInputs> {
        (self == Self::WriteFile).then(|| DiffInputs {
            file: "path".into(),
            content: "text".into(),
        })
    }

    pub fn signature(self) -> Signature {
        let path = json!({ "type": "path", "description": "A relative path" });
        let switch = json!({ "type": "boolean" });
        let text = |about: &str| json!({ "type": "string", "description": about });
        let number = |about: &str| json!({ "type": "integer", "minimum": 0, "description": about });
        let (properties, required): (Value, &[&str]) = match self {
            Self::ReadFile => (
                json!({
                    "path": path,
                    "from_line": number("The first line, from 1"),
                    "lines": number("How many lines"),
                }),
                &["path"],
            ),
            Self::ListFiles => (
                json!({
                    "path": { "type": "path", "default": "." },
                    "glob": text("Such as **/*.py"),
                }),
                &[],
            ),
            Self::SearchFiles => (
                json!({
                    "pattern": { "type": "string" },
                    "paths": { "type": "array", "items": { "type": "path" }, "minItems": 1, "default": ["."] },
                    "ignore_case": switch,
                }),
                &["pattern"],
            ),
            Self::EditFile => (
                json!({
                    "path": path,
                    "old": text("The exact text, which must occur once"),
                    "new": { "type": "string" },
                    "all": { "type": "boolean", "description": "Replace every occurrence" },
                }),
                &["path", "old", "new"],
            ),
            Self::WriteFile => (
                json!({ "path": path, "text": { "type": "string" } }),
                &["path", "text"],
            ),
            Self::ReadOutput => (
                json!({
                    "call": text("The id that the note gives"),
                    "pattern": text("A regular expression"),
                    "select": text("A jq filter, if it is JSON"),
                    "from_line": number("The first line, from 1"),
                    "lines": number("How many lines"),
                    "from_byte": number("Where to begin in a long first line"),
                }),
                &["call"],
            ),
            Self::FindTools => (
                json!({ "query": text("A few words for what it should do") }),
                &["query"],
            ),
            Self::CallTool => (
                json!({ "name": { "type": "string" }, "arguments": { "type": "object", "additionalProperties": true } }),
                &["name"],
            ),
        };
        with_path_types(json!({
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        }))
    }
}
