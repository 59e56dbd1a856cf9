//! The two shells, and what only one of them understands.

use super::tree::{Command, Word};
use crate::template::error::{Field, TemplateError};
use crate::template::syntax::is_listed;

const POSIX_BUILTINS: &str = ". : [ alias bg break cd command continue echo eval exec exit export \
    false fc fg getopts hash jobs kill local printf pwd read readonly return set shift test times \
    trap true type ulimit umask unalias unset wait";
const BASH_BUILTINS: &str =
    "builtin declare disown let mapfile popd pushd readarray shopt source typeset";

/// The shell that runs a command that is a string.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Shell {
    #[default]
    Sh,
    Bash,
}

impl Shell {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sh => "sh",
            Self::Bash => "bash",
        }
    }
}

/// A script's `#!` line.
pub struct Shebang<'a> {
    /// The interpreter, without its folder.
    pub program: &'a str,
    pub options: Vec<&'a str>,
}

/// Reads the `#!` line that `script` begins with, seeing through `env`.
pub fn shebang(script: &str) -> Option<Shebang<'_>> {
    let line = script.trim_start().strip_prefix("#!")?.lines().next()?;
    let mut words = line.split_whitespace();
    let mut program = words.next()?.rsplit('/').next()?;
    if program == "env" {
        let path = words.find(|word| !word.starts_with('-'))?;
        program = path.rsplit('/').next()?;
    }
    Some(Shebang {
        program,
        options: words.collect(),
    })
}

/// Returns whether the shell runs `name` itself.
pub fn is_builtin(name: &str) -> bool {
    is_listed(POSIX_BUILTINS, name) || is_listed(BASH_BUILTINS, name)
}

/// Returns the word of a simple command that `sh` would fail on, if any.
pub fn bash_only_word(command: &Command) -> Option<&str> {
    let has = |wanted| {
        command
            .words
            .iter()
            .map(Word::literal)
            .any(|word| word == Some(wanted))
    };
    match command.name() {
        "set" if has("pipefail") => Some("pipefail"),
        "[" | "test" if has("==") => Some("=="),
        name if is_listed(BASH_BUILTINS, name) => Some(name),
        _ => None,
    }
}

pub fn bash_only_error(syntax: &str) -> Box<TemplateError> {
    Field::Command.error(
        syntax,
        format!("`{syntax}` is bash's syntax, and `sh` would run this"),
        "add `shell = \"bash\"` to the tool, or write bash in place of an inner `sh`",
    )
}
