//! The command line: options, and one file of wiring for each command.

mod ask;
mod batch;
mod chat;
mod check;
mod commands;
mod completions;
mod context;
mod exchange;
mod exit;
mod import;
mod input;
mod key_command;
mod kit;
mod link;
mod manual;
mod models;
mod options;
mod project;
mod resume;
mod rig;
mod run;
mod saving;
mod serve;
mod sessions;
mod signals;
mod test;
mod tools;

use std::process::ExitCode;

use clap::{ColorChoice, Parser};

use self::commands::{Cli, Command};
use self::context::Context;
use self::exit::Outcome;
use crate::config::{Environment, Secrets, Settings};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Report};
use crate::ui::{Format, Screen, Verbosity};

pub fn main() -> ExitCode {
    completions::answer_the_shell();
    let outcome = match Cli::try_parse() {
        Ok(cli) => {
            let (screen, format) = (cli.screen.screen(), cli.command.format());
            let outcome = start(cli.command, screen);
            if let Outcome::Failed { error, reported } = &outcome {
                announce(
                    error,
                    &screen,
                    if *reported { Format::Text } else { format },
                );
            }
            outcome
        }
        Err(refusal) => refuse(&refusal),
    };
    ExitCode::from(outcome.code())
}

fn start(command: Command, screen: Screen) -> Outcome {
    crate::process::hide_own_environment();
    let prepared = Environment::current().and_then(|environment| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        Ok((
            runtime.map_err(signals::cannot_start)?,
            Context::new(environment, screen, signals::watch()?),
        ))
    });
    let (runtime, mut context) = match prepared {
        Ok(prepared) => prepared,
        Err(error) => {
            return Outcome::Failed {
                error,
                reported: false,
            };
        }
    };
    let ended = runtime.block_on(dispatch(command, &mut context));
    // A thread may still be waiting on stdin.
    runtime.shutdown_background();
    ended.unwrap_or_else(|error| Outcome::Failed {
        error: masked(error, &context.environment),
        reported: context.reported.get(),
    })
}

async fn dispatch(command: Command, context: &mut Context) -> Result<Outcome> {
    match command {
        Command::Run(options) => return run::run(options, context).await,
        Command::Ask(options) => ask::run(options, context).await,
        Command::Chat(options) => chat::run(options, context).await,
        Command::Resume(options) => resume::run(options, context).await,
        Command::Batch(options) => batch::run(options, context).await,
        Command::Test(options) => test::run(options, context).await,
        Command::Tools(options) => tools::run(options, context).await,
        Command::Check(options) => check::run(&options, context),
        Command::Import(options) => import::run(options, context).await,
        Command::Init => project::init(context),
        Command::Trust(options) => project::trust(&options, context),
        Command::Models(options) => models::run(options, context).await,
        Command::Sessions(options) => sessions::run(options, context),
        Command::Serve(options) => serve::run(options, context).await,
        Command::Completions(options) => completions::run(&options, context),
        Command::Man(options) => manual::run(&options, context),
    }
    .map(|()| Outcome::Done)
}

/// An error may quote an option, a file or a variable from before there was a masker.
fn masked(error: Error, environment: &Environment) -> Error {
    error.masked(
        &Secrets::new(
            environment,
            Settings::load(environment).ok().as_ref(),
            None,
            None,
            None,
        )
        .masker,
    )
}

/// Tells a person, and a program that asked for JSON.
fn announce(error: &Error, screen: &Screen, format: Format) {
    if !error.is_closed_pipe() {
        screen.error(error);
    }
    // If stdout has gone, the exit code still tells.
    let _ = match format {
        Format::Text => Ok(()),
        Format::Json => screen.print_json(&Report::of_failure(error)),
        Format::Jsonl => screen.print_json(&Event::End(Report::of_failure(error))),
    };
}

/// Answers `--help`, or options that cannot be read.
fn refuse(refusal: &clap::Error) -> Outcome {
    use clap::error::ErrorKind::{
        DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand, DisplayVersion, InvalidSubcommand,
        UnknownArgument,
    };
    let text = refusal.render().to_string();
    let mut paragraphs = text
        .split("\n\n")
        .map(|paragraph| paragraph.trim().trim_start_matches("tip: "));
    let message = paragraphs
        .next()
        .unwrap_or_default()
        .trim_start_matches("error: ");
    let error = paragraphs.fold(
        Error::usage(ErrorKind::InvalidOptions, message),
        Error::hint,
    );
    let error = match refusal.kind() {
        InvalidSubcommand => error.hint("a question goes after `ask`"),
        UnknownArgument if std::env::args_os().nth(1).is_some_and(|word| word == "run") => {
            error.hint("a tool's inputs are written name=value")
        }
        _ => error,
    };
    if matches!(
        refusal.kind(),
        DisplayHelp | DisplayVersion | DisplayHelpOnMissingArgumentOrSubcommand
    ) {
        let _ = refusal.print();
        return if refusal.use_stderr() {
            Outcome::Failed {
                error,
                reported: true,
            }
        } else {
            Outcome::Done
        };
    }
    let given = |flag: &str| {
        std::env::args_os()
            .take_while(|word| word != "--")
            .any(|word| word == flag)
    };
    let error =
        Environment::current().map_or(error.clone(), |environment| masked(error, &environment));
    announce(
        &error,
        &Screen::new(ColorChoice::Auto, Verbosity::Normal),
        options::format(given("--json"), given("--jsonl")),
    );
    Outcome::Failed {
        error,
        reported: true,
    }
}
