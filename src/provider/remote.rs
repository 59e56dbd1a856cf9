//! A model behind HTTP: one request, retried and adapted until it gives a whole reply.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::adapt::Adaptations;
use super::body::BodyReader;
use super::retry::{LONGEST_WAIT, backoff};
use super::wire::chat::Chat;
use super::wire::responses::Responses;
use super::{
    Client, Model, ModelInfo, ProviderError, Request, RequestParams, StreamDelta, Wire, WireRequest,
};
use crate::config::Api;
use crate::text::similar;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Sink};
use crate::types::message::Reply;

/// Reading a body to its end lets the connection be used again, but a server may hold it open.
const DRAIN: Duration = Duration::from_millis(100);

pub struct Remote {
    client: Rc<Client>,
    model: ModelInfo,
    tuning: RequestParams,
    wire: &'static dyn Wire,
    adaptations: Cell<Adaptations>,
    show_requests: bool,
}

/// Why one try failed: the provider, or whoever was listening.
enum AttemptError {
    Provider(ProviderError),
    Listener(Error),
}

impl From<ProviderError> for AttemptError {
    fn from(fault: ProviderError) -> Self {
        Self::Provider(fault)
    }
}

impl Model for Remote {
    fn name(&self) -> &str {
        &self.model.id
    }

    fn takes_schema_with_tools(&self) -> bool {
        self.model.schema_with_tools || self.client.provider.schema_with_tools
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: &'a dyn Sink,
    ) -> LocalBoxFuture<'a, Result<Reply>> {
        self.complete_with_retries(request, progress).boxed_local()
    }
}

impl Remote {
    pub fn new(
        client: Rc<Client>,
        model: ModelInfo,
        mut tuning: RequestParams,
        show_requests: bool,
    ) -> Self {
        tuning.fields = client
            .provider
            .body
            .clone()
            .into_iter()
            .filter(|(name, _)| !tuning.sets(name))
            .chain(tuning.fields.clone())
            .collect();
        let wire: &dyn Wire = match client.provider.api {
            Api::Chat => &Chat,
            Api::Responses => &Responses,
        };
        Self {
            client,
            model,
            tuning,
            wire,
            adaptations: Cell::default(),
            show_requests,
        }
    }

    async fn complete_with_retries(
        &self,
        request: Request<'_>,
        progress: &dyn Sink,
    ) -> Result<Reply> {
        let client = &self.client;
        let origin = client.provider.address.origin();
        let mut retries = 0;
        loop {
            while let Some(until) = client
                .paused_until
                .get()
                .filter(|&until| until > Instant::now())
            {
                sleep_until(until).await;
            }
            if let Some(rate) = client.rate.get() {
                client
                    .paused_until
                    .set(Some(Instant::now() + rate.interval));
            }
            let draft = WireRequest {
                request,
                model: &self.model.id,
                origin: &origin,
                tuning: &self.tuning,
                adaptations: self.adaptations.get(),
            };
            let mut passed_on_text = false;
            let fault = match self
                .attempt(self.body(&draft), progress, &mut passed_on_text)
                .await
            {
                Ok(mut reply) => {
                    reply.message.state.origin = origin;
                    return Ok(reply);
                }
                Err(AttemptError::Listener(error)) => return Err(error),
                Err(AttemptError::Provider(fault)) => fault,
            };
            if matches!(fault.status, Some(400 | 422)) && !passed_on_text {
                let sent = self.body(&draft);
                if draft
                    .adaptations
                    .after(&fault.body, &sent, &self.tuning.fields)
                    != draft.adaptations
                {
                    self.adaptations.set(self.adaptations.get().after(
                        &fault.body,
                        &sent,
                        &self.tuning.fields,
                    ));
                    continue;
                }
            }
            let wait = fault.wait.unwrap_or_else(|| backoff(retries));
            if wait > LONGEST_WAIT {
                let asked = humantime::format_duration(Duration::from_secs(
                    wait.as_secs().min(u32::MAX.into()),
                ));
                return Err(Error {
                    kind: ErrorKind::RetryLater,
                    ..client.explain(fault)
                }
                .hint(format!("the server asks for a wait of {asked}")));
            }
            if fault.status == Some(429) && fault.is_worth_retrying() {
                client
                    .paused_until
                    .set(client.paused_until.get().max(Some(Instant::now() + wait)));
            }
            if retries >= client.patience.retries
                || !fault.is_worth_retrying()
                || (passed_on_text && request.text_is_final)
            {
                return Err(self.give_up(fault).await);
            }
            retries += 1;
            progress.accept(&Event::Retry {
                attempt: retries,
                wait_ms: wait.as_millis() as u64,
                reason: fault.describe(&client.secrets.masker),
            })?;
            sleep(wait).await;
        }
    }

    fn body(&self, draft: &WireRequest) -> String {
        let mut body = self.wire.body(draft);
        for (name, value) in &self.tuning.fields {
            match (body.get_mut(name), value) {
                (_, Value::Null) => drop(body.shift_remove(name)),
                (Some(Value::Object(ours)), Value::Object(theirs)) if name != "tool_choice" => {
                    ours.extend(theirs.clone())
                }
                _ => drop(body.insert(name.clone(), value.clone())),
            }
        }
        serde_json::to_string(&body).expect("a JSON value serializes")
    }

    async fn attempt(
        &self,
        body: String,
        progress: &dyn Sink,
        passed_on_text: &mut bool,
    ) -> Result<Reply, AttemptError> {
        let (client, endpoint) = (&self.client, self.wire.endpoint());
        if self.show_requests {
            let url = format!(
                "{}/{endpoint}",
                client.provider.address.to_string().trim_end_matches('/')
            );
            progress
                .accept(&Event::Request {
                    url,
                    body: body.clone(),
                })
                .map_err(AttemptError::Listener)?;
        }
        let mut pass_on = |news: StreamDelta| {
            *passed_on_text |= !news.text.is_empty();
            let reasoning = (!news.reasoning.is_empty()).then_some(Event::Reasoning {
                text: news.reasoning,
            });
            let text = (!news.text.is_empty()).then_some(Event::Text { text: news.text });
            reasoning
                .iter()
                .chain(&text)
                .try_for_each(|event| progress.accept(event))
                .map_err(AttemptError::Listener)
        };
        let mut response = client
            .send(
                client.provider.address.endpoint(endpoint),
                Some(body.into()),
            )
            .await?;
        let mut reader = BodyReader::new(self.wire.assembler());
        while !reader.has_ended()
            && let Some(bytes) = client.patiently(response.chunk()).await?
        {
            reader
                .feed(&bytes)
                .map_err(|fault| fault.with_request_id(response.headers()))?;
            pass_on(std::mem::take(&mut reader.news))?;
        }
        let (reply, news) = reader
            .finish()
            .map_err(|fault| fault.with_request_id(response.headers()))?;
        pass_on(news)?;
        let _ = timeout(DRAIN, async {
            while let Ok(Some(_)) = response.chunk().await {}
        })
        .await;
        Ok(reply)
    }

    async fn give_up(&self, fault: ProviderError) -> Error {
        let mut error = self.client.explain(fault);
        if error.kind == ErrorKind::UnknownModel {
            let names = self.client.model_names().await;
            let near: Vec<_> = similar(self.name(), names.iter().map(String::as_str))
                .into_iter()
                .filter(|&name| name != self.name())
                .take(3)
                .collect();
            if !near.is_empty() {
                error
                    .hints
                    .insert(0, format!("did you mean {}?", near.join(", ")));
            }
        }
        error
    }
}

impl RequestParams {
    /// Whether an option sets this field, and so outranks the provider's `body`.
    fn sets(&self, field: &str) -> bool {
        match field {
            "temperature" => self.temperature.is_some(),
            "max_tokens" | "max_completion_tokens" | "max_output_tokens" => {
                self.max_tokens.is_some()
            }
            "reasoning_effort" => self.reasoning_effort.is_some(),
            _ => false,
        }
    }
}
