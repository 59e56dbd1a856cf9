//! From the process's arguments to its exit code.

use std::process::ExitCode;

use clap::ColorChoice;
use clap::error::ErrorKind as ClapErrorKind;

use super::args::Cli;
use super::context::Context;
use super::exit::Outcome;
use super::{commands, folder, help, signals};
use crate::config::Environment;
use crate::mcp::finish_refreshes;
use crate::process::hide_own_environment;
use crate::runtime::mask_with_environment;
use crate::trace;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Report};
use crate::ui::{Format, Screen, Verbosity};

pub fn main() -> ExitCode {
    if let Some(code) = crate::tool::select::run_filter_if_requested()
        .or_else(crate::testing::run_assertions_if_requested)
    {
        return code;
    }
    commands::complete_if_requested();
    let cli = match help::parse() {
        Ok(cli) => cli,
        Err(refusal) => return ExitCode::from(report_parse_error(&refusal).code()),
    };
    let screen = cli.screen.screen();
    let format = cli.command.format();
    let outcome = start(cli, screen).unwrap_or_else(|error| Outcome::Failed {
        error,
        is_reported: false,
    });
    if let Outcome::Failed { error, is_reported } = &outcome {
        report_error(
            error,
            &screen,
            if *is_reported { Format::Text } else { format },
        );
    }
    ExitCode::from(outcome.code())
}

/// Runs a command. Returns an error only if it could not start.
fn start(cli: Cli, screen: Screen) -> Result<Outcome> {
    if let Some(path) = &cli.folder {
        folder::enter(path)?;
    }
    hide_own_environment();
    crate::net::tls::install_default_provider();
    let environment = Environment::current()?;
    if let Err(warning) = trace::start(&environment) {
        screen.warn(&warning);
    }
    let executor = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let executor = executor.map_err(signals::cannot_start)?;
    let mut context = Context::new(environment, screen, signals::watch()?);
    let ended = executor.block_on(commands::dispatch(cli.command, &mut context));
    executor.block_on(finish_refreshes(|| {
        screen.info("waiting to save a refreshed sign-in")
    }));
    if let Err(warning) = trace::finish() {
        screen.warn(&warning);
    }
    // A thread may still be waiting on stdin.
    executor.shutdown_background();
    Ok(ended.unwrap_or_else(|error| Outcome::Failed {
        error: mask_with_environment(error, &context.environment),
        is_reported: context.has_printed_json.get(),
    }))
}

/// Reports an error on stderr, and on stdout too if JSON was requested.
fn report_error(error: &Error, screen: &Screen, format: Format) {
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

fn report_parse_error(refusal: &clap::Error) -> Outcome {
    let mut error = convert_clap_error(refusal);
    let is_help = matches!(
        refusal.kind(),
        ClapErrorKind::DisplayHelp
            | ClapErrorKind::DisplayVersion
            | ClapErrorKind::DisplayHelpOnMissingArgumentOrSubcommand
    );
    if is_help {
        let _ = refusal.print();
        if !refusal.use_stderr() {
            return Outcome::Done;
        }
    } else {
        if let Ok(environment) = Environment::current() {
            error = mask_with_environment(error, &environment);
        }
        let options = std::env::args_os().take_while(|word| word != "--");
        let format = options
            .filter_map(|word| Format::of_option(word.to_str()?))
            .next();
        let screen = Screen::new(ColorChoice::Auto, Verbosity::Normal);
        report_error(&error, &screen, format.unwrap_or_default());
    }
    Outcome::Failed {
        error,
        is_reported: true,
    }
}

fn convert_clap_error(refusal: &clap::Error) -> Error {
    let text = refusal.render().to_string();
    let mut paragraphs = text.split("\n\n").map(str::trim);
    let message = paragraphs
        .next()
        .unwrap_or_default()
        .trim_start_matches("error: ");
    let mut error = Error::usage(ErrorKind::InvalidOptions, message);
    for paragraph in paragraphs {
        error = error.hint(paragraph.trim_start_matches("tip: "));
    }
    let mut words = std::env::args_os().skip(1);
    let mut command = words.next().unwrap_or_default();
    if command == "-C" {
        command = words.nth(1).unwrap_or_default();
    }
    match refusal.kind() {
        ClapErrorKind::InvalidSubcommand => error.hint("a question goes after `ask`"),
        ClapErrorKind::UnknownArgument if command == "run" || command == "task" => {
            error.hint("inputs are written name=value")
        }
        _ => error,
    }
}
