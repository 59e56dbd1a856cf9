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
mod spec_rule;
mod spec_test;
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
    CommandSpec, HttpSpec, McpSpec, McpTransport, Origin, ProcessSpec, TaskSpec, ToolAction,
    ToolLimits, ToolSpec,
};
pub use self::spec_rule::{Condition, Rule, ValuePattern, ValueSource};
pub use self::spec_test::{ModelTest, TestKind, TestPrompt, TestSpec, ToolTest};
