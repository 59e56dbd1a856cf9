//! Parses the command line, with two kinds of help that clap does not give by itself.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use super::args::{Cli, Command};

/// For each command that has many options, the ones that `-h` shows.
const COMMON_OPTIONS: [(&str, &str); 7] = [
    (
        "ask",
        "file model provider system schema tools yes allow json continue",
    ),
    (
        "task",
        "args file model provider tools yes allow json dry-run",
    ),
    (
        "chat",
        "file model provider system tools yes allow continue session",
    ),
    ("run", "args calls tools dry-run"),
    (
        "resume",
        "approve decline approve-waiting by reason yes allow json",
    ),
    (
        "batch",
        "prompt task output table jobs limit model yes allow approve-waiting decline-waiting",
    ),
    (
        "test",
        "model provider repeat jobs baseline record junit json tools yes",
    ),
];

/// Parses the process's arguments. As with clap, help is returned as an error.
pub fn parse() -> Result<Cli, clap::Error> {
    let error = match Cli::try_parse() {
        Err(error) if error.kind() == ErrorKind::DisplayHelp => error,
        parsed => return parsed,
    };
    let words: Vec<OsString> = std::env::args_os().collect();
    if let Some(cli) = as_request_to_describe(&words) {
        return Ok(cli);
    }
    if words.iter().any(|word| word == "-h") {
        return Err(with_common_options()
            .try_get_matches()
            .err()
            .unwrap_or(error));
    }
    Err(error)
}

/// Parses `run TOOL --help` or `task NAME --help`, which describe that tool's or task's inputs.
fn as_request_to_describe(words: &[OsString]) -> Option<Cli> {
    let others = words
        .iter()
        .filter(|word| *word != "-h" && *word != "--help");
    let mut cli = Cli::try_parse_from(others).ok()?;
    match &mut cli.command {
        Command::Run(args) if args.tool.is_some() => args.describe = true,
        Command::Task(args) if args.name.is_some() => args.describe = true,
        _ => return None,
    }
    Some(cli)
}

/// Builds the command line with the rarer options hidden from `-h`, and the rest under one heading.
fn with_common_options() -> clap::Command {
    let mut program = Cli::command();
    program.build();
    for (name, common) in COMMON_OPTIONS {
        program = program.mut_subcommand(name, |command| {
            command.mut_args(|option| match option.get_long() {
                None => option,
                Some("help") => option.help("Print help; --help lists every option"),
                Some(long) if common.split(' ').any(|it| it == long) => option.help_heading(None),
                Some(_) => option.hide_short_help(true),
            })
        });
    }
    program
}
