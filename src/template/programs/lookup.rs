//! Finds a program in the tables.

use super::clients::CLIENTS;
use super::interpreters::INTERPRETERS;
use super::program::Program;
use super::utilities::UTILITIES;
use crate::template::syntax::is_listed;

impl Program {
    /// Finds the row for the program `name`.
    pub fn named(name: &str) -> Option<&'static Self> {
        let mut rows = rows(name).peekable();
        rows.peek()?;
        Some(
            rows.find(|row| row.subcommands.is_empty())
                .unwrap_or(&Self::PLAIN),
        )
    }

    /// Finds the row for a subcommand of the program `name`.
    pub fn subcommand(name: &str, subcommand: &str) -> Option<&'static Self> {
        rows(name).find(|row| is_listed(row.subcommands, &subcommand.to_lowercase()))
    }

    /// Guesses the program that a variable such as `PYTHON_BIN` names.
    pub fn guess_name(variable: &str) -> Option<String> {
        let lower = variable.to_lowercase();
        let name = ["_bin", "_cmd", "_exe", "_path"]
            .iter()
            .find_map(|suffix| lower.strip_suffix(suffix))
            .unwrap_or(&lower);
        match name {
            "shell" => Some("bash".into()),
            "py" => Some("python".into()),
            // More often the variable holds the path of a script than the program of that name.
            "script" => None,
            _ => Self::named(name).map(|_| name.to_owned()),
        }
    }
}

/// A version in the name, as in `python3.12`, makes no difference.
fn rows(name: &str) -> impl Iterator<Item = &'static Program> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let all = INTERPRETERS.iter().chain(CLIENTS).chain(UTILITIES);
    all.filter(move |row| is_listed(row.names, name) || is_listed(row.names, stem))
}
