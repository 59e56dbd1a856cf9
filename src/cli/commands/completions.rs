//! `completions`: a script that has the shell ask us for the words that may come next.

use clap::CommandFactory;
use clap_complete::CompleteEnv;
use clap_complete::env::{Bash, EnvCompleter, Fish, Zsh};

use crate::cli::args::{Cli, CompletionsArgs, Shell};
use crate::cli::context::Context;
use crate::cli::folder;
use crate::types::error::{Error, Result};

const PROGRAM: &str = "atlas-tools";
const VARIABLE: &str = "ATLAS_TOOLS_COMPLETE";

pub fn run(args: &CompletionsArgs, context: &Context) -> Result<()> {
    let shell: &dyn EnvCompleter = match args.shell {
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

/// Prints completions and exits, if a shell is asking for them.
pub fn complete_if_requested() {
    if std::env::var_os(VARIABLE).is_some_and(|shell| !shell.is_empty() && shell != "0") {
        folder::enter_for_completion();
    }
    CompleteEnv::with_factory(Cli::command)
        .var(VARIABLE)
        .complete();
}
