//! `check`: finds mistakes and says what is in force. It contacts nothing and runs nothing.

use std::rc::Rc;

use clap::Args;

use super::context::Context;
use super::kit;
use super::options::{ModelOptions, ToolsOptions};
use crate::config::{Origin, Provider, Secrets, Settings, TestKind, ToolSpec, ToolsFiles};
use crate::session::Replay;
use crate::testing::check_names;
use crate::text::{count, escape_controls};
use crate::tool::{Tool, Toolbox};
use crate::types::error::Result;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    tools: ToolsOptions,
    #[command(flatten)]
    model: ModelOptions,
}

pub fn run(options: &Options, context: &Context) -> Result<()> {
    let environment = &context.environment;
    let settings = Settings::load(environment)?;
    let mut files = kit::files_in_force(&options.tools.tools, environment)?;
    let provider = options.model.selection().resolve(&settings, environment);
    let key_variable = provider
        .as_ref()
        .ok()
        .and_then(|provider| provider.key_variable.as_deref());
    let secrets = Rc::new(Secrets::new(
        environment,
        Some(&settings),
        Some(&files),
        key_variable,
        None,
    ));
    let mut lines = describe_files(&files, &secrets, context);
    for tool in &files.tools {
        doubts(tool).iter().for_each(|doubt| {
            context.screen.warn(
                &secrets
                    .masker
                    .masked(&format!("{}: {doubt}", tool.definition.name)),
            )
        });
    }

    let toolbox = Toolbox::new(
        files
            .tools
            .drain(..)
            .map(|spec| Tool::command(spec, &environment.cwd)),
        secrets.clone(),
    );
    toolbox.iter().try_for_each(|tool| tool.check_schema())?;
    for test in &files.tests {
        check_names(test, &toolbox, |name| {
            files
                .servers
                .iter()
                .any(|server| kit::may_offer(server, name))
        })?;
        if let TestKind::Model {
            replay: Some(path), ..
        } = &test.kind
        {
            Replay::load(path)?;
        }
    }
    lines.extend(
        settings
            .file
            .iter()
            .map(|path| format!("settings: {}", path.display())),
    );
    lines.extend(describe_provider(&provider?, context)?);
    let counts = [
        count(toolbox.names().count(), "tool"),
        count(files.servers.len(), "MCP server"),
        count(files.tests.len(), "test"),
    ];
    lines.push(format!("no mistakes in {}\n", counts.join(", ")));
    context.show(&escape_controls(&secrets.masker.masked(&lines.join("\n"))))
}

/// What may be meant, or may be so only on this machine.
fn doubts(tool: &ToolSpec) -> Vec<String> {
    let mut doubts = tool.command.template.warnings(&tool.inputs);
    for (name, input) in tool.schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, input)| input["type"] == "string")
    {
        if let Some(kind @ ("integer" | "number" | "boolean" | "array")) =
            input["description"].as_str()
        {
            doubts.push(format!(
                "`{name}` is a string described as \"{kind}\"; for the type, write {{ type = \"{kind}\" }}"
            ));
        }
    }
    doubts.extend(
        (!tool.command.cwd.is_dir())
            .then(|| format!("its `cwd`, {}, does not exist", tool.command.cwd.display())),
    );
    doubts
}

fn describe_files(files: &ToolsFiles, secrets: &Secrets, context: &Context) -> Vec<String> {
    let file = |(path, origin): &(std::path::PathBuf, Origin)| {
        let path = context.environment.shorten(path).display();
        match origin {
            Origin::Starter => "tools: the starter tools, as there is no tools.toml".to_owned(),
            Origin::Named => format!("tools: {path} (named)"),
            Origin::ConfigFolder => format!("tools: {path} (yours)"),
            Origin::Trusted => format!("tools: {path} (found, trusted)"),
            Origin::Untrusted => {
                format!("tools: {path} (found, not trusted; see `atlas-tools trust`)")
            }
        }
    };
    let tools = files.tools.iter().map(|tool| {
        (
            tool.definition.name.clone(),
            secrets.withheld(tool.command.sandbox.is_some(), &tool.command.pass_env),
        )
    });
    let servers = files.servers.iter().map(|server| {
        (
            format!("MCP server {}", server.name),
            secrets.withheld(true, &server.pass_env),
        )
    });
    let denied = tools
        .chain(servers)
        .map(|(name, withheld)| match withheld.join(", ") {
            names if names.is_empty() => format!("  {name}"),
            names => format!("  {name}: will not get {names}"),
        });
    files.files.iter().map(file).chain(denied).collect()
}

/// A key that is missing is no mistake: files are often checked where there is none.
fn describe_provider(provider: &Provider, context: &Context) -> Result<Vec<String>> {
    let Provider {
        name,
        address,
        key_variable,
        ..
    } = provider;
    if provider.is_guess {
        return Ok(vec![format!(
            "provider: none is set up, so Ollama is tried at {address}"
        )]);
    }
    let environment = &context.environment;
    let key = match key_variable {
        _ if provider.key_command_due(environment).is_some() => "from api_key_command".to_owned(),
        Some(name) if environment.get(name).is_some() => provider
            .key(None, environment)
            .map(|_| format!("from {name}"))?,
        _ => provider
            .key(None, environment)
            .map_or_else(|missing| missing.message, |_| "none".to_owned()),
    };
    let model = provider
        .model
        .as_deref()
        .or(provider.usual_model)
        .unwrap_or("the first that the server lists");
    let name = name
        .as_ref()
        .map(|name| format!("{name}, at "))
        .unwrap_or_default();
    Ok(vec![
        format!("provider: {name}{address}"),
        format!("  model: {model}"),
        format!("  key: {key}"),
    ])
}
