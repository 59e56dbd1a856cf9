//! Asks a person whether a call may run.

mod blocks;
mod editing;
mod prompter;
mod sheet;

pub use self::prompter::Prompter;
