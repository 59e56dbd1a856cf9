//! Gathers what is secret in a run, from the sources that the user trusts.

use std::rc::Rc;

use indexmap::IndexSet;

use super::credentials::Credentials;
use crate::config::tools::{
    McpTransport, Origin, ToolAction, ToolsFiles, project_file, top_folder,
};
use crate::config::{Environment, Settings};
use crate::secrets::{Secrets, SecretsBuilder};
use crate::template::variables_in;
use crate::types::error::Error;

/// Returns the secrets of the environment, the settings, trusted files and environment files.
pub fn gather(
    environment: &Environment,
    settings: &Settings,
    files: &ToolsFiles,
    credentials: &[Credentials],
) -> Rc<Secrets> {
    let mut builder = from_settings(environment, settings);
    for credentials in credentials {
        credentials.add_to(&mut builder);
    }
    // An untrusted file could hide its own command in the prompt, by calling it a secret.
    for tool in files.tools.iter().filter(|tool| tool.limits.is_trusted) {
        match &tool.action {
            ToolAction::Command(command) => add_settings(&mut builder, &command.process.env),
            ToolAction::Builtin(_) => {}
            ToolAction::Http(http) => {
                add_settings(
                    &mut builder,
                    http.named_values.iter().map(|(name, text)| (name, text)),
                );
            }
        }
    }
    for server in files
        .servers
        .iter()
        .filter(|server| server.limits.is_trusted)
    {
        add_settings(&mut builder, &server.process.env);
        if let McpTransport::Http { headers, .. } = &server.transport {
            add_settings(&mut builder, headers);
        }
        if let Some(secret) = server
            .oauth
            .as_ref()
            .and_then(|it| it.client_secret.as_ref())
        {
            add_settings(&mut builder, [(&"client_secret".to_owned(), secret)]);
        }
    }

    add_addresses(&mut builder, files);

    let project = project_file(environment);
    let mut folders = IndexSet::from([environment.cwd.as_path()]);
    folders.extend(project.as_deref().and_then(|file| file.parent()));
    folders.extend(top_folder(environment).filter(|top| top.join(".git").exists()));
    // A file that is named from elsewhere belongs to another project, where its tools may work.
    let named = files
        .files
        .iter()
        .filter(|file| file.origin == Origin::Named && !file.is_included);
    folders.extend(named.filter_map(|file| file.path.parent()));
    let trusted = files.tools.iter().filter(|tool| tool.limits.is_trusted);
    folders.extend(trusted.map(|tool| tool.cwd.as_path()));
    for folder in folders {
        builder.add_dotenv_files(folder);
    }
    Rc::new(builder.build())
}

/// Masks an error that may quote an option, a file or a variable from before a run had a masker.
pub fn mask_with_environment(error: Error, environment: &Environment) -> Error {
    let secrets = match Settings::load(environment) {
        Ok(settings) => from_settings(environment, &settings).build(),
        Err(_) => SecretsBuilder::new(&environment.variables).build(),
    };
    error.masked(&secrets.masker)
}

fn from_settings<'a>(environment: &'a Environment, settings: &'a Settings) -> SecretsBuilder<'a> {
    let mut builder = SecretsBuilder::new(&environment.variables).with_overrides(&settings.secrets);
    for name in &settings.key_variables {
        builder.add_key_variable(name);
    }
    for entry in settings.providers.values() {
        add_settings(&mut builder, &entry.headers);
    }
    builder
}

/// Adds the passwords that are written into addresses, anywhere in a tool or a server.
fn add_addresses(builder: &mut SecretsBuilder, files: &ToolsFiles) {
    for tool in &files.tools {
        let mut texts = Vec::new();
        match &tool.action {
            ToolAction::Command(command) => {
                texts.push(&command.written);
                texts.extend(command.process.env.values());
            }
            ToolAction::Builtin(_) => {}
            ToolAction::Http(http) => {
                texts.push(&http.written);
                texts.extend(http.named_values.iter().map(|(_, text)| text));
            }
        }
        for text in texts {
            builder.add_addresses(text, tool.limits.is_trusted);
        }
    }
    for server in &files.servers {
        let mut texts: Vec<_> = server.process.env.values().collect();
        match &server.transport {
            McpTransport::Direct(words) => texts.extend(words),
            McpTransport::Shell(text) | McpTransport::Http { url: text, .. } => texts.push(text),
        }
        for text in texts {
            builder.add_addresses(text, server.limits.is_trusted);
        }
    }
}

/// Adds the variables or headers that a file sets.
fn add_settings<'a>(
    builder: &mut SecretsBuilder,
    settings: impl IntoIterator<Item = (&'a String, &'a String)>,
) {
    for (name, text) in settings {
        let variables = variables_in(text).unwrap_or_default();
        if variables.is_empty() && !text.contains("{{") {
            builder.add_setting(name, text);
        }
        // `Bearer ${LOGIN}` makes a credential of LOGIN, and `${HOME}/token` none of HOME.
        if let Some(last) = variables.last()
            && text.ends_with(&format!("${{{last}}}"))
        {
            builder.add_reference(last, name);
        }
    }
}
