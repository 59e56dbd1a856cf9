//! What well-known programs make of their arguments: which are code, URLs, files or plain data.

mod arguments;
mod clients;
mod interpreters;
pub mod languages;
mod lookup;
mod program;
mod utilities;

pub use self::arguments::{Argument, CommandLine};
pub use self::languages::{Grammar, Language};
pub use self::program::{Operands, Output, Program, Role};
