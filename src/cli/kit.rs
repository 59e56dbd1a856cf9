//! The tools of one command, with the MCP servers behind them.

use std::path::PathBuf;
use std::rc::Rc;

use super::context::Context;
use super::options::{ToolsOptions, name_globs};
use crate::config::{Environment, McpSpec, Origin, Secrets, Settings, ToolsFiles};
use crate::mcp::Servers;
use crate::text::suggest;
use crate::tool::{Tool, Toolbox};
use crate::types::error::{Error, ErrorKind, Result};
use crate::ui::View;

pub struct LoadedTools {
    pub toolbox: Toolbox,
    pub system: Option<String>,
    servers: Servers,
}

/// The files that `--tools` names, or else `$ATLAS_TOOLS`.
pub fn named_files(given: &[PathBuf], environment: &Environment) -> Vec<PathBuf> {
    let listed = environment
        .get("ATLAS_TOOLS")
        .into_iter()
        .flat_map(std::env::split_paths);
    let listed = listed
        .filter(|path| !path.as_os_str().is_empty())
        .map(|path| environment.expand(&path));
    if given.is_empty() {
        listed.collect()
    } else {
        given.to_vec()
    }
}

/// The files that are named, or else those that are found.
pub fn files_in_force(given: &[PathBuf], environment: &Environment) -> Result<ToolsFiles> {
    ToolsFiles::load(&named_files(given, environment), environment)
}

/// The tools files in force, and the secrets of a command that asks no model.
pub fn load(options: &ToolsOptions, context: &Context) -> Result<(ToolsFiles, Rc<Secrets>)> {
    let environment = &context.environment;
    let files = files_in_force(&options.tools, environment)?;
    let secrets = Secrets::new(
        environment,
        Some(&Settings::load(environment)?),
        Some(&files),
        None,
        None,
    );
    Ok((files, Rc::new(secrets)))
}

/// Whether a name or glob could mean one of the server's tools, which are not known until it starts.
pub fn may_offer(server: &McpSpec, glob: &str) -> bool {
    let (start, prefix) = (
        glob.trim()
            .split(['*', '?', '[', '{', '\\'])
            .next()
            .unwrap_or_default(),
        format!("{}_", server.name),
    );
    start.starts_with(&prefix) || (start.len() < glob.trim().len() && prefix.starts_with(start))
}

/// One line on where the tools come from, if that may be a surprise.
pub fn remark_on(files: &ToolsFiles, context: &Context) {
    let (screen, idle) = (
        context.screen,
        files.servers.iter().any(|server| !server.trusted),
    );
    if files.has(Origin::Starter).is_some() {
        screen.note("no tools.toml, so using the starter tools; see `atlas-tools init`");
    } else if let Some(path) = files.has(Origin::Untrusted) {
        let path = context.environment.shorten(path).display();
        if idle {
            screen.remark(&format!(
                "{path} is not trusted, so its MCP servers stay off; read it, then run `atlas-tools trust`"
            ));
        } else if screen.err.is_terminal && files.tools.iter().any(|tool| tool.rules.wants_trust) {
            screen.note(&format!(
                "{path} is not trusted, so every tool asks; read it, then run `atlas-tools trust`"
            ));
        }
    }
}

impl LoadedTools {
    /// For a command that asks no model.
    pub async fn offline(options: &ToolsOptions, context: &Context) -> Result<Self> {
        let (files, secrets) = load(options, context)?;
        remark_on(&files, context);
        Self::open(files, secrets, &options.only, context).await
    }

    /// Starts the servers that are trusted and that `only` leaves a use for.
    pub async fn open(
        files: ToolsFiles,
        secrets: Rc<Secrets>,
        only: &[String],
        context: &Context,
    ) -> Result<Self> {
        let ToolsFiles {
            tools,
            servers: mut specs,
            system,
            ..
        } = files;
        let wanted = (!only.is_empty())
            .then(|| name_globs("--only", only))
            .transpose()?;
        let mut tools: Vec<_> = tools
            .into_iter()
            .map(|spec| Tool::command(spec, &context.environment.cwd))
            .collect();
        specs.retain(|server| {
            server.trusted && (only.is_empty() || only.iter().any(|glob| may_offer(server, glob)))
        });
        let mut servers = Servers::default();
        if !specs.is_empty() {
            let taken = tools.iter().map(|tool| tool.name().to_owned()).collect();
            let starting =
                servers.start(&specs, taken, &secrets, &context.environment, &context.stop);
            tools.extend(View::during(context.screen, "starting MCP servers", starting).await?);
        }
        let mut toolbox = Toolbox::new(tools, secrets);
        if let Some(wanted) = wanted {
            if !toolbox.names().any(|name| wanted.is_match(name)) {
                let error = Error::usage(
                    ErrorKind::UnknownTool,
                    format!("no tool matches --only {}", only.join(",")),
                );
                return Err(error.hint(suggest(&only[0], toolbox.names())));
            }
            toolbox.retain(|tool| wanted.is_match(tool.name()));
        }
        Ok(Self {
            toolbox,
            system,
            servers,
        })
    }

    /// Ends the servers politely, and passes on how the work with them ended.
    pub async fn close<T>(self, ended: T) -> T {
        self.servers.close().await;
        ended
    }
}
