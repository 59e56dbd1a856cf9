//! The chosen provider with its key, ready to be connected to.

use std::rc::Rc;

use secrecy::{ExposeSecret, SecretString};

use super::context::Context;
use super::key_command;
use crate::config::{Provider, Secrets, Selection, Settings, ToolsFiles};
use crate::provider::{Client, Remote, RequestParams, RetryPolicy};
use crate::types::error::Result;
use crate::ui::Verbosity;

pub struct Credentials {
    pub provider: Provider,
    key: Option<SecretString>,
}

impl Credentials {
    pub async fn new(
        selection: &Selection,
        settings: &Settings,
        context: &Context,
    ) -> Result<Self> {
        let provider = selection.resolve(settings, &context.environment)?;
        let printed = match provider.key_command_due(&context.environment) {
            Some(command) => {
                Some(key_command::run(command, key_command::LIMIT, &context.stop).await?)
            }
            None => None,
        };
        Ok(Self {
            key: provider.key(printed.as_deref(), &context.environment)?,
            provider,
        })
    }

    /// What is secret in a run with these files, and with this link if there is one.
    pub fn secrets(
        link: Option<&Self>,
        settings: &Settings,
        files: Option<&ToolsFiles>,
        context: &Context,
    ) -> Rc<Secrets> {
        let variable = link.and_then(|link| link.provider.key_variable.as_deref());
        let key = link
            .and_then(|link| link.key.as_ref())
            .map(ExposeSecret::expose_secret);
        Rc::new(Secrets::new(
            &context.environment,
            Some(settings),
            files,
            variable,
            key,
        ))
    }

    pub fn connect(
        self,
        patience: RetryPolicy,
        secrets: Rc<Secrets>,
        context: &Context,
    ) -> Result<Rc<Client>> {
        Client::new(
            self.provider,
            self.key.as_ref(),
            patience,
            secrets,
            &context.environment,
        )
        .map(Rc::new)
    }
}

/// The model that is `named`, or else the provider's own choice.
pub async fn remote(
    client: &Rc<Client>,
    named: Option<&str>,
    for_tools: bool,
    tuning: &RequestParams,
    context: &Context,
) -> Result<Remote> {
    let listed = context
        .stop
        .unless_stopped(client.choose_model(named, for_tools))
        .await?;
    Ok(Remote::new(
        client.clone(),
        listed,
        tuning.clone(),
        context.screen.verbosity == Verbosity::Verbose,
    ))
}
