//! Placeholders: how a model's values reach a command, a request or a prompt without becoming part
//! of it. Nothing here does any I/O.
//!
//! A command is compiled once, when its file loads:
//!
//! 1. `syntax` finds the placeholders, and `shell` the commands and words that they are in.
//! 2. `flow` follows each value to every place where it is used. `programs` says what the program
//!    there does with it.
//! 3. Each use is refused, or asks for an `escape` or a `guard`, or is fine as it is. What it asks
//!    for is kept in the placeholder's `binding`.
//!
//! For each call, `render` checks the guards, applies the escapes, and builds the command line.

mod binding;
mod command;
mod error;
mod escape;
mod expansion;
mod filter;
mod flow;
mod guard;
mod http;
mod input;
mod lints;
mod programs;
mod prompt;
mod render;
mod shell;
mod syntax;
mod url;
mod variables;

#[cfg(test)]
mod tests;

pub use self::command::{Source, Template};
pub use self::error::{Field, TemplateError};
pub use self::http::{HttpRequest, HttpSource, HttpTemplate, Part, PartValue};
pub use self::input::{Input, Inputs, Kind};
pub use self::prompt::{
    PromptTemplate, fill_prompt, prompt_fields, prompt_takes_whole_row, row_prompt,
};
pub use self::render::Invocation;
pub use self::shell::Shell;
pub use self::variables::{
    Token, Variables, expand, is_name as is_variable_name, shell_variables, tokens, variables_in,
};
