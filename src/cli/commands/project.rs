//! `init` and `trust`: the project's own tools file.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use crate::cli::args::{InitArgs, TrustArgs};
use crate::cli::context::Context;
use crate::config::tools::{STARTER_TOOLS, ToolsFiles, project_file, trust};
use crate::text::program;
use crate::tool::approval::{Grants, Policy};
use crate::types::error::{Error, ErrorKind, Result};

/// Writes a first `tools.toml`, and trusts that file.
pub fn init(args: &InitArgs, context: &Context) -> Result<()> {
    let text = if args.full {
        STARTER_TOOLS
    } else {
        include_str!("init.toml")
    };
    let name = Path::new("tools.toml");
    let mut file = File::create_new(name).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::AlreadyExists => Error::usage(
            ErrorKind::Exists,
            "tools.toml is here already, and is left as it is",
        )
        .hint("move it away first, or edit it"),
        _ => Error::file("write", name, cause),
    })?;
    if let Err(cause) = file.write_all(text.as_bytes()) {
        let _ = std::fs::remove_file(name);
        return Err(Error::file("write", name, cause));
    }
    let environment = &context.environment;
    if let Err(error) = trust::grant(environment, &environment.cwd.join(name), text) {
        context
            .screen
            .warn(&format!("the file is not trusted yet: {}", error.message));
    }
    context.screen.info(&format!(
        "wrote tools.toml; read it, then try `{} test`",
        program()
    ));
    Ok(())
}

/// Trusts the project's file and says what that allows, or revokes the trust.
pub fn trust(args: &TrustArgs, context: &Context) -> Result<()> {
    let Context {
        environment,
        screen,
        ..
    } = context;
    let Some(path) = project_file(environment) else {
        return Err(
            Error::usage(ErrorKind::NoToolsFile, "this project has no tools.toml").hint(format!(
                "`{} init` writes one; a file named with --tools needs no trust",
                program()
            )),
        );
    };
    let shown = |path: &Path| environment.shorten(path).display().to_string();
    if args.revoke {
        let was_trusted = trust::revoke(environment, &path)?;
        let state = if was_trusted {
            "is no longer trusted"
        } else {
            "was not trusted"
        };
        screen.info(&format!("{} {state}", shown(&path)));
        return Ok(());
    }

    let (files, text) = ToolsFiles::to_be_trusted(&path, environment)?;
    trust::grant(environment, &path, &text)?;
    screen.info(&format!("{} is trusted until it changes", shown(&path)));
    let list = |what: &str, names: Vec<String>| {
        if !names.is_empty() {
            screen.info(&format!("{what}: {}", names.join(", ")));
        }
    };
    list(
        "so are the files that it includes",
        files.files[1..]
            .iter()
            .map(|file| shown(&file.path))
            .collect(),
    );
    let policy = Policy::new(files.rules, Grants::default());
    let unasked = files
        .tools
        .iter()
        .filter(|tool| policy.may_run_unasked(&tool.definition.name, &tool.limits));
    list(
        "these tools can run without asking",
        unasked.map(|tool| tool.definition.name.clone()).collect(),
    );
    let verifying = files
        .tasks
        .iter()
        .filter_map(|task| task.config.verify.as_ref());
    list(
        "its tasks run these to verify an answer",
        verifying.map(|verify| verify.tool.clone()).collect(),
    );
    list(
        "these MCP servers are started",
        files
            .servers
            .iter()
            .map(|server| server.name.clone())
            .collect(),
    );
    Ok(())
}
