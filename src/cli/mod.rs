//! The command line: its options, a short file for each command, signals and exit codes.

mod args;
mod candidates;
mod commands;
mod context;
mod entry;
mod exit;
mod folder;
mod help;
mod signals;

pub use self::entry::main;
