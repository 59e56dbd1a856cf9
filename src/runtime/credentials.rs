//! The chosen provider with its key, and the connection to it.

use std::os::unix::process::ExitStatusExt;
use std::rc::Rc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use super::host::{Console, Host};
use crate::config::{Bounds, Provider, RunConfig, checked_key};
use crate::process::{Attachment, SavedModes, output_of};
use crate::provider::{Client, Fallback, KeySource, Model, Remote, RemoteOptions, RetryPolicy};
use crate::secrets::{Secrets, SecretsBuilder};
use crate::text::decode;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::fallback_notice;

/// Long enough to type a passphrase.
const KEY_COMMAND_TIMEOUT: Duration = Duration::from_secs(120);

/// A provider, and the key that was set for its address.
pub struct Credentials {
    pub provider: Provider,
    key: Option<SecretString>,
    /// The command that the key came from, if it did.
    command: Option<Vec<String>>,
}

/// The connection to a provider, which all its models share.
#[derive(Clone)]
pub struct Connection {
    pub client: Rc<Client>,
    /// The providers that take over in an outage, in order.
    pub fallbacks: Vec<Rc<Client>>,
    /// There is a limit on cost, so a fallback must have a price.
    pub needs_price: bool,
}

impl Credentials {
    pub fn without_key(provider: Provider) -> Self {
        Self {
            provider,
            key: None,
            command: None,
        }
    }

    /// Finds the provider's key, which may mean running its `api_key_command`.
    pub async fn find(provider: Provider, host: Host<'_>) -> Result<Self> {
        let mut printed = None;
        let command = provider
            .key_command_due(host.environment)
            .map(<[_]>::to_vec);
        if let Some(command) = &command {
            printed = Some(run_key_command(command, KEY_COMMAND_TIMEOUT, host.cancellation).await?);
        }
        let key = provider.key(printed.as_deref(), host.environment)?;
        Ok(Self {
            provider,
            key,
            command,
        })
    }

    pub fn add_to(&self, secrets: &mut SecretsBuilder) {
        if let Some(name) = &self.provider.key_variable {
            secrets.add_key_variable(name);
        }
        if let Some(key) = &self.key {
            let name = self.provider.key_variable.as_deref().unwrap_or("API_KEY");
            secrets.add_key(name, key.expose_secret());
        }
    }

    /// Prepares the connection. Nothing is sent yet.
    pub fn connect(self, bounds: &Bounds, secrets: Rc<Secrets>, host: Host) -> Result<Rc<Client>> {
        let policy = RetryPolicy {
            idle: bounds.idle_timeout(),
            retries: bounds.retries(),
        };
        let key_source = self
            .command
            .map(|command| key_source(command, host.cancellation.clone()));
        let client = Client::new(
            self.provider,
            self.key.as_ref(),
            key_source,
            policy,
            secrets,
            host.environment,
        )?;
        Ok(Rc::new(client))
    }
}

impl Connection {
    /// Returns the model that `config` names, or else the provider's default, with any fallbacks
    /// behind it. It notes the choice in `config`.
    pub async fn model(
        &self,
        config: &mut RunConfig,
        options: RemoteOptions,
        console: &dyn Console,
    ) -> Result<Box<dyn Model>> {
        let options_for = |spare: &Client| {
            let mut options = options.clone();
            // `--set` names the fields of one wire.
            if spare.provider.api != self.client.provider.api {
                options.params.fields.clear();
            }
            options
        };
        let mut spares = &self.fallbacks[..];
        let mut first =
            Remote::connect(&self.client, config.provider.model.as_deref(), &options).await;
        if let Ok(model) = &first {
            config.provider = self
                .client
                .provider
                .selection(&config.provider, model.name());
        }
        // With no model named, an outage shows as soon as the models are listed.
        while let (Err(error), [next, rest @ ..]) = (&first, spares)
            && error.allows_fallback()
        {
            console.notice(&fallback_notice(&error.message, &next.provider.label()));
            first = Remote::connect(next, None, &options_for(next)).await;
            spares = rest;
        }
        if spares.is_empty() {
            return Ok(Box::new(first?));
        }
        let spares = spares.iter().map(|it| (it.clone(), options_for(it)));
        let model = Fallback::new(first?, spares.collect());
        if self.needs_price {
            model.check_prices().await?;
        }
        Ok(Box::new(model))
    }
}

fn key_source(command: Vec<String>, cancellation: Cancellation) -> KeySource {
    let shared = Rc::new((command, cancellation));
    Box::new(move || {
        let shared = shared.clone();
        Box::pin(async move {
            let (command, cancellation) = &*shared;
            checked_key(&run_key_command(command, KEY_COMMAND_TIMEOUT, cancellation).await?)
        })
    })
}

/// Returns the first line that `api_key_command` prints.
async fn run_key_command(
    command: &[String],
    limit: Duration,
    cancellation: &Cancellation,
) -> Result<String> {
    let failed = |cause: String| {
        Error::usage(ErrorKind::KeyCommand, format!("api_key_command {cause}"))
            .hint("run it by hand: it must print the key on its first line")
    };
    let program = command.first().ok_or_else(|| failed("is empty".into()))?;
    // A password manager may ask at the terminal, and be ended while echo is off.
    let modes = SavedModes::now();
    let attachment = if modes.is_some() {
        Attachment::Terminal
    } else {
        Attachment::Detached
    };
    let running = async {
        tokio::time::timeout(limit, output_of(command, None, attachment))
            .await
            .map_err(|_| {
                failed(format!(
                    "had not finished after {}",
                    humantime::format_duration(limit)
                ))
            })?
            .map_err(|cause| failed(format!("could not start `{program}`: {cause}")))
    };
    let (status, output) = cancellation.unless_stopped(running).await?;
    // Ctrl-C at its prompt is an interruption, not its failure.
    cancellation.check()?;
    if status.signal() == Some(libc::SIGINT) {
        return Err(Error::interrupted(ErrorKind::Sigint));
    }
    if !status.success() {
        return Err(failed(format!("failed ({status})")));
    }
    if let Some(modes) = modes {
        modes.discard();
    }
    Ok(decode(&output)
        .text
        .trim()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned())
}

#[cfg(test)]
mod tests {
    use super::{Cancellation, Duration, run_key_command};

    #[tokio::test]
    async fn a_key_command_that_hangs_is_given_up() {
        let command = ["sleep".into(), "300".into()];
        let limit = Duration::from_millis(10);
        let error = run_key_command(&command, limit, &Cancellation::default())
            .await
            .unwrap_err();
        assert_eq!(error.message, "api_key_command had not finished after 10ms");
    }
}
