//! Tools files: find them, parse them with spans, and resolve them into checked specs.

mod adjust;
mod builtin;
mod discovery;
mod format;
mod glob;
mod include;
mod inputs;
pub mod jq;
mod name_filter;
mod path_pattern;
mod resolve;
mod resolve_mcp;
mod resolve_rule;
mod resolve_task;
mod resolve_test;
mod signature;
mod spec;
pub mod trust;

pub use self::builtin::Builtin;
pub use self::discovery::{LoadedFile, STARTER_TOOLS, ToolsFiles, project_file, top_folder};
pub use self::format::{Action, EarlierCall, ExpectedCall, Grant, MockEntry, OAuth, json_schema};
pub use self::glob::globs;
pub use self::include::IncludePattern;
pub use self::name_filter::NameFilter;
pub use self::path_pattern::PathMatcher;
pub use self::signature::{DiffInputs, Signature};
pub use self::spec::{
    CommandSpec, Condition, HttpSpec, McpSpec, McpTransport, ModelTest, Origin, ProcessSpec, Rule,
    TaskSpec, TestKind, TestPrompt, TestSpec, ToolAction, ToolLimits, ToolSpec, ToolTest,
    ValuePattern, ValueSource,
};
