//! Turns shell commands into safe, typed, testable tools for any OpenAI-compatible model.
//!
//! The command line is the only interface. Each group of modules imports only from the groups
//! below it; `docs/architecture.md` has the map.

pub use self::cli::main;

mod cli;

mod ui;

mod batch;
mod import;
mod testing;

mod runtime;

mod mcp;
mod session;

mod agent;

mod tool;
mod trace;

mod provider;

mod net;

mod config;

mod process;
mod template;

mod types;

mod files;
mod secrets;

mod text;

#[cfg(test)]
mod test_support;
