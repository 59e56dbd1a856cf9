//! A model that hands over to another provider's when its own cannot answer.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::OnceCell;

use super::client::Client;
use super::model::{Model, Request};
use super::remote::{Remote, RemoteOptions};
use crate::config::Provider;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Sink};
use crate::types::message::{Reply, ToolChoice};

/// Several providers, in order. A position of 0 is the first, and 1 the first spare.
pub struct Fallback {
    providers: Rc<Providers>,
    /// The providers before this one have refused the conversation.
    first_willing: Rc<Cell<usize>>,
    /// Who was asked last.
    asked: Cell<usize>,
}

/// What all the conversations of a batch share.
struct Providers {
    first: Remote,
    spares: Vec<Spare>,
    /// For each position, whether it has had an outage.
    are_down: Vec<Cell<bool>>,
}

/// A provider that is not contacted until it is needed.
struct Spare {
    client: Rc<Client>,
    options: RemoteOptions,
    model: OnceCell<Remote>,
}

impl Fallback {
    /// Creates a model that asks `first`, and then each of `spares` for its own default model.
    pub fn new(first: Remote, spares: Vec<(Rc<Client>, RemoteOptions)>) -> Self {
        let spare = |(client, options)| Spare {
            client,
            options,
            model: OnceCell::new(),
        };
        let providers = Providers {
            first,
            are_down: vec![Cell::new(false); spares.len() + 1],
            spares: spares.into_iter().map(spare).collect(),
        };
        Self {
            providers: providers.into(),
            first_willing: Rc::default(),
            asked: Cell::new(0),
        }
    }

    /// Fails unless every spare has a price, without which a limit on cost could not be kept.
    pub async fn check_prices(&self) -> Result<()> {
        for (index, spare) in self.providers.spares.iter().enumerate() {
            if !self.connect(index + 1).await?.has_price() {
                let name = spare.client.provider.label();
                let message = format!(
                    "the limit on cost cannot be kept, since the fallback {name} has no price"
                );
                return Err(Error::usage(ErrorKind::NoPrice, message).hint(
                    "add `price = { input = …, output = … }` to that provider in config.toml",
                ));
            }
        }
        Ok(())
    }

    fn spare(&self, position: usize) -> Option<&Spare> {
        self.providers.spares.get(position.checked_sub(1)?)
    }

    /// Returns who is to be asked. The last provider is, even if it was down.
    fn position(&self) -> usize {
        let last = self.providers.spares.len();
        let mut willing = self.first_willing.get()..last;
        let is_up = |position: &usize| !self.providers.are_down[*position].get();
        willing.find(is_up).unwrap_or(last)
    }

    async fn connect(&self, position: usize) -> Result<&Remote> {
        let Some(spare) = self.spare(position) else {
            return Ok(&self.providers.first);
        };
        let connect = || Remote::connect(&spare.client, None, &spare.options);
        spare.model.get_or_try_init(connect).await
    }

    fn last_asked(&self) -> &Remote {
        self.connected().unwrap_or(&self.providers.first)
    }

    /// Returns None for a spare that has not been contacted yet.
    fn connected(&self) -> Option<&Remote> {
        match self.spare(self.asked.get()) {
            Some(spare) => spare.model.get(),
            None => Some(&self.providers.first),
        }
    }

    async fn ask(&self, mut request: Request<'_>, progress: &dyn Sink) -> Result<Reply> {
        self.asked.set(self.position());
        let model = self.connect(self.asked.get()).await?;
        let may_call = !request.tools.is_empty() && *request.choice != ToolChoice::None;
        // The request may have been made for a model that takes both.
        if may_call && !model.takes_schema_with_tools() {
            request.schema = None;
        }
        model.complete(request, progress).await
    }
}

impl Model for Fallback {
    fn name(&self) -> &str {
        self.last_asked().name()
    }

    fn provider(&self) -> Option<&Provider> {
        self.last_asked().provider()
    }

    fn takes_schema_with_tools(&self) -> bool {
        self.last_asked().takes_schema_with_tools()
    }

    fn context_window(&self, configured: Option<u64>) -> Option<u64> {
        self.connected()
            .map_or(configured, |model| model.context_window(configured))
    }

    fn window_hint(&self) -> Option<String> {
        self.last_asked().window_hint()
    }

    fn for_conversation(&self, first_willing: Rc<Cell<usize>>) -> Option<Box<dyn Model>> {
        let own = Self {
            providers: self.providers.clone(),
            first_willing,
            asked: Cell::new(0),
        };
        own.asked.set(own.position());
        Some(Box::new(own))
    }

    fn fall_back(&self, error: &Error) -> Option<Event> {
        let failed = self.asked.get();
        if !error.allows_fallback() || failed == self.providers.spares.len() {
            return None;
        }
        let was_down = self.providers.are_down[failed].get();
        self.providers.are_down[failed].set(was_down || error.is_outage);
        self.first_willing.set(failed + 1);
        self.asked.set(self.position());
        Some(Event::Fallback {
            provider: self.spare(self.asked.get())?.client.provider.label(),
            reason: error.message.clone(),
            is_first: !was_down,
        })
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: &'a dyn Sink,
    ) -> LocalBoxFuture<'a, Result<Reply>> {
        self.ask(request, progress).boxed_local()
    }
}
