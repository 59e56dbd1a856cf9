//! Finds and reads tools files and settings, and resolves them into immutable values.

mod discovery;
mod environment;
mod format;
mod inputs;
mod providers;
pub(crate) mod secrets;
mod source;
mod tools;
pub mod trust;
mod units;

pub use self::discovery::{Origin, STARTER_TOOLS, ToolsFiles, project_file};
pub use self::environment::{Environment, write_private};
pub use self::format::{ExpectedCall, json_schema};
pub use self::providers::{Address, Api, Catalog, Price, Provider, Selection, Settings};
pub use self::secrets::Secrets;
pub use self::source::{Location, read_limited};
pub use self::tools::{
    CommandSpec, McpSpec, McpTransport, TestCase, TestKind, ToolLimits, ToolSpec, globs,
};
pub use self::units::parse_duration;
