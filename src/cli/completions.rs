//! `completions`: a script that has the shell ask us, and our answers. They only read files.

use clap::{Args, CommandFactory, ValueEnum};
use clap_complete::env::{Bash, EnvCompleter, Fish, Zsh};
use clap_complete::{CompleteEnv, CompletionCandidate};

use super::commands::Cli;
use super::context::Context;
use super::kit::files_in_force;
use crate::config::{Environment, Settings};
use crate::session::Store;
use crate::text::visible;
use crate::types::error::{Error, Result};

const PROGRAM: &str = "atlas-tools";
const VARIABLE: &str = "ATLAS_TOOLS_COMPLETE";

#[derive(Args)]
pub struct Options {
    /// The shell
    shell: Shell,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub fn run(options: &Options, context: &Context) -> Result<()> {
    let shell: &dyn EnvCompleter = match options.shell {
        Shell::Bash => &Bash,
        Shell::Zsh => &Zsh,
        Shell::Fish => &Fish,
    };
    let mut script = Vec::new();
    shell
        .write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, &mut script)
        .map_err(Error::output)?;
    context.show(&format!("{}\n", String::from_utf8_lossy(&script).trim()))
}

/// Ends the process if a shell is asking.
pub fn answer_the_shell() {
    CompleteEnv::with_factory(Cli::command)
        .var(VARIABLE)
        .complete();
}

/// An MCP server's tools are left out, since it would have to be started.
pub fn tool_names() -> Vec<CompletionCandidate> {
    let words: Vec<_> = std::env::args_os().collect();
    let given: Vec<_> = words
        .windows(2)
        .filter(|pair| pair[0] == "-t" || pair[0] == "--tools")
        .map(|pair| pair[1].clone().into())
        .collect();
    let files = Environment::current().and_then(|environment| files_in_force(&given, &environment));
    let tools = files
        .into_iter()
        .flat_map(|files| files.tools)
        .map(|tool| tool.definition);
    tools
        .map(|tool| {
            CompletionCandidate::new(tool.name).help(Some(visible(&tool.description).into()))
        })
        .collect()
}

pub fn provider_names() -> Vec<CompletionCandidate> {
    let settings = Environment::current().and_then(|environment| Settings::load(&environment));
    settings
        .into_iter()
        .flat_map(|settings| settings.providers.into_keys())
        .map(CompletionCandidate::new)
        .collect()
}

pub fn session_names() -> Vec<CompletionCandidate> {
    let store = Environment::current().and_then(|environment| Store::new(&environment));
    store
        .into_iter()
        .flat_map(|store| store.newest_first())
        .map(|(name, _)| CompletionCandidate::new(name))
        .collect()
}
