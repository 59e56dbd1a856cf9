//! `init` and `trust`: the project's own tools file.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use clap::Args;

use super::context::Context;
use crate::config::{STARTER_TOOLS, ToolsFiles, project_file, trust};
use crate::types::error::{Error, ErrorKind, Result};

#[derive(Args)]
pub struct TrustOptions {
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
}

pub fn init(context: &Context) -> Result<()> {
    let name = Path::new("tools.toml");
    let mut file = File::create_new(name).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::AlreadyExists => Error::usage(
            ErrorKind::Exists,
            "tools.toml is here already, and is left as it is",
        )
        .hint("move it away first, or edit it"),
        _ => Error::file("write", name, cause),
    })?;
    if let Err(cause) = file.write_all(STARTER_TOOLS.as_bytes()) {
        let _ = std::fs::remove_file(name);
        return Err(Error::file("write", name, cause));
    }
    if let Err(error) = trust::grant(
        &context.environment,
        &context.environment.cwd.join(name),
        STARTER_TOOLS,
    ) {
        context
            .screen
            .warn(&format!("the file is not trusted yet: {}", error.message));
    }
    context
        .screen
        .note("wrote tools.toml; try `atlas-tools run now`");
    Ok(())
}

pub fn trust(options: &TrustOptions, context: &Context) -> Result<()> {
    let (environment, screen) = (&context.environment, context.screen);
    let missing = || {
        Error::usage(ErrorKind::NoToolsFile, "this project has no tools.toml")
            .hint("`atlas-tools init` writes one; a file named with --tools needs no trust")
    };
    let path = project_file(environment).ok_or_else(missing)?;
    let shown = environment.shorten(&path).display();
    if options.revoke {
        let was_trusted = trust::revoke(environment, &path)?;
        screen.note(&format!(
            "{shown} {}",
            if was_trusted {
                "is no longer trusted"
            } else {
                "was not trusted"
            }
        ));
        return Ok(());
    }
    let (files, text) = ToolsFiles::load_project(&path, environment)?;
    trust::grant(environment, &path, &text)?;
    screen.note(&format!("{shown} is trusted until it changes"));
    let unasked: Vec<_> = files
        .tools
        .iter()
        .filter(|tool| !tool.rules.confirm)
        .map(|tool| tool.definition.name.as_str())
        .collect();
    let servers: Vec<_> = files
        .servers
        .iter()
        .map(|server| server.name.as_str())
        .collect();
    for (what, names) in [
        ("these tools run without asking", unasked),
        ("these MCP servers are started", servers),
    ] {
        if !names.is_empty() {
            screen.note(&format!("{what}: {}", names.join(", ")));
        }
    }
    Ok(())
}
