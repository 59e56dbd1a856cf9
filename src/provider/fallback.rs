//! A model that hands over to another provider's when its own cannot answer.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::OnceCell;

use super::client::Client;
use super::model::{Model, Request};
use super::remote::{Remote, RemoteOptions};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Sink};
use crate::types::message::{Reply, ToolChoice};

/// Several providers, in order. Once one has an outage, every later request goes to the next.
pub struct Fallback {
    first: Remote,
    spares: Vec<Spare>,
    options: RemoteOptions,
    /// Who is asked: 0 is `first`, and 1 the first spare.
    current: Cell<usize>,
    /// Who answered last, counted in the same way.
    answered: Cell<usize>,
}

/// A provider that is not contacted until it is needed.
struct Spare {
    client: Rc<Client>,
    model: OnceCell<Remote>,
}

impl Fallback {
    /// Creates a model that asks `first`, and then each of `spares` for its own default model.
    pub fn new(first: Remote, spares: &[Rc<Client>], options: RemoteOptions) -> Self {
        let spare = |client: &Rc<Client>| Spare {
            client: client.clone(),
            model: OnceCell::new(),
        };
        Self {
            first,
            spares: spares.iter().map(spare).collect(),
            options,
            current: Cell::new(0),
            answered: Cell::new(0),
        }
    }

    /// Fails unless every spare has a price, without which a limit on cost could not be kept.
    pub async fn check_prices(&self) -> Result<()> {
        for position in 1..=self.spares.len() {
            if !self.connect(position).await?.has_price() {
                let name = self.spares[position - 1].client.provider.label();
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

    async fn connect(&self, position: usize) -> Result<&Remote> {
        let Some(spare) = position.checked_sub(1).map(|index| &self.spares[index]) else {
            return Ok(&self.first);
        };
        spare
            .model
            .get_or_try_init(|| Remote::connect(&spare.client, None, &self.options))
            .await
    }

    fn answering(&self) -> &Remote {
        let spare = self
            .answered
            .get()
            .checked_sub(1)
            .and_then(|index| self.spares[index].model.get());
        spare.unwrap_or(&self.first)
    }

    async fn complete_at(
        &self,
        position: usize,
        mut request: Request<'_>,
        progress: &dyn Sink,
    ) -> Result<Reply> {
        let model = self.connect(position).await?;
        if !request.tools.is_empty()
            && !model.takes_schema_with_tools()
            && *request.choice != ToolChoice::None
        {
            // The request may have been made for a model that takes both.
            request.schema = None;
        }
        model.complete(request, progress).await
    }

    async fn complete_anywhere(&self, request: Request<'_>, progress: &dyn Sink) -> Result<Reply> {
        loop {
            let position = self.current.get();
            let error = match self.complete_at(position, request, progress).await {
                Ok(reply) => {
                    self.answered.set(position);
                    return Ok(reply);
                }
                Err(error) => error,
            };
            let Some(next) = self.spares.get(position).filter(|_| error.is_outage) else {
                return Err(error);
            };
            // Another row of a batch may have moved on already, and has said so.
            let is_first = self.current.get() == position;
            self.current.set(self.current.get().max(position + 1));
            progress.accept(&Event::Fallback {
                provider: next.client.provider.label(),
                reason: error.message,
                is_first,
            })?;
        }
    }
}

impl Model for Fallback {
    fn name(&self) -> &str {
        self.answering().name()
    }

    fn takes_schema_with_tools(&self) -> bool {
        self.answering().takes_schema_with_tools()
    }

    fn context_window(&self, configured: Option<u64>) -> Option<u64> {
        self.answering().context_window(configured)
    }

    fn window_hint(&self) -> Option<String> {
        self.answering().window_hint()
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: &'a dyn Sink,
    ) -> LocalBoxFuture<'a, Result<Reply>> {
        self.complete_anywhere(request, progress).boxed_local()
    }
}
