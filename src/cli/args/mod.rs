//! The options, as clap reads them, and their conversion into a layer of settings.
//!
//! Structs here have plain comments, since clap would take a doc comment for a command's help.

mod commands;
mod groups;
mod layer;
mod program;
mod tested_models;

pub use self::commands::*;
pub use self::groups::{InputsArgs, LoopArgs, OutputArgs};
pub use self::program::{Cli, Command};
