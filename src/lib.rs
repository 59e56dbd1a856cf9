//! Turns shell commands into safe, typed, testable tools for any OpenAI-compatible model.
//!
//! Each group of modules imports only from the groups below it. The command line is the stable
//! interface; these modules may change in any release.

pub mod cli;

pub mod ui;

pub mod batch;
pub mod import;
pub mod mcp;
pub mod testing;

pub mod session;

pub mod agent;

pub mod tool;

pub mod provider;

pub mod config;

pub mod process;

pub mod template;

pub mod types;

pub mod secrets;
pub mod text;
