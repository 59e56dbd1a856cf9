//! A model behind HTTP. Each request is retried and adapted until it gets a complete reply.

use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::time::sleep;
use url::Url;

use super::adapt::{self, Adaptation, Adaptations};
use super::catalog::ModelInfo;
use super::client::{Client, Learned};
use super::error::ProviderError;
use super::model::{Model, Request};
use super::pace::{Slot, Ticket};
use super::pdf;
use super::receive::{AttemptError, EventForwarder, receive};
use super::retry::{MAX_RETRY_WAIT, backoff};
use super::text_calls::as_plain_messages;
use super::window::WindowGuard;
use super::wire::{self, Assembled, BodyReader, EncodeOptions, Wire, WireRequest};
use crate::config::{Price, Provider};
use crate::text::similar;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Sink};
use crate::types::message::{Finish, Message, Reply, RequestParams};

/// A turn that the server pauses more often than this counts as cut.
const MAX_PAUSES: u32 = 10;
/// With less room than this for the reply, the request itself should be made smaller.
const MIN_REPLY_TOKENS: u64 = 1024;

/// A model that a provider serves.
pub struct Remote {
    client: Rc<Client>,
    model: ModelInfo,
    params: RequestParams,
    price: Option<Price>,
    origin: String,
    url: Url,
    wire: &'static dyn Wire,
    guard: WindowGuard,
    learned: Rc<Learned>,
    show_requests: bool,
}

/// How a run uses whichever model it talks to.
#[derive(Clone)]
pub struct RemoteOptions {
    pub params: RequestParams,
    /// A model that is known not to take tools is refused.
    pub needs_tools: bool,
    /// Each request's body is also emitted as an event.
    pub show_requests: bool,
}

/// The attempts made so far at one request.
#[derive(Default)]
struct Attempts {
    /// The retries that count against `--retries`.
    counted: u32,
    /// How many requests the server had accepted at this one's last 429.
    accepted_before: u64,
}

impl Model for Remote {
    fn name(&self) -> &str {
        &self.model.id
    }

    fn provider(&self) -> Option<&Provider> {
        Some(&self.client.provider)
    }

    fn takes_schema_with_tools(&self) -> bool {
        self.model.schema_with_tools || self.client.provider.schema_with_tools
    }

    fn context_window(&self, configured: Option<u64>) -> Option<u64> {
        self.guard.window(configured)
    }

    fn window_hint(&self) -> Option<String> {
        self.guard.hint()
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: &'a dyn Sink,
    ) -> LocalBoxFuture<'a, Result<Reply>> {
        self.complete_turn(request, progress).boxed_local()
    }
}

impl Remote {
    /// Finds the model that is `named`, or else the provider's default.
    pub async fn connect(
        client: &Rc<Client>,
        named: Option<&str>,
        options: &RemoteOptions,
    ) -> Result<Self> {
        let model = client.choose_model(named, options.needs_tools).await?;
        let provider = &client.provider;
        let wire = wire::for_api(provider.api);
        Ok(Self {
            params: wire::merge_provider_fields(options.params.clone(), &provider.body),
            price: provider.price(&model.id).or(model.price),
            origin: provider.address.origin(),
            url: provider.address.endpoint(wire.endpoint()),
            guard: WindowGuard::new(client, &model),
            learned: client.learned_for(&model.id),
            wire,
            model,
            client: client.clone(),
            show_requests: options.show_requests,
        })
    }

    pub(super) fn has_price(&self) -> bool {
        self.price.is_some()
    }

    /// Gets one reply, which takes another request each time that the server pauses it.
    async fn complete_turn(&self, request: Request<'_>, progress: &dyn Sink) -> Result<Reply> {
        let messages = &as_plain_messages(request.messages);
        let request = Request {
            messages,
            ..request
        };
        let (mut assembled, adaptations) = self.complete_with_retries(request, progress).await?;
        let answered = self.wire_request(request, adaptations);
        let mut pauses = 0;
        while assembled.is_paused {
            if pauses == MAX_PAUSES {
                assembled.reply.finish = Finish::Length;
                break;
            }
            pauses += 1;
            let mut paused = assembled.reply.message.clone();
            self.wire.bind_state(&answered, &mut paused.state);
            let messages = &[request.messages, &[Rc::new(Message::Assistant(paused))]].concat();
            let continued = Request {
                messages,
                ..request
            };
            let (next, _) = self.complete_with_retries(continued, progress).await?;
            assembled.is_paused = next.is_paused;
            append(&mut assembled.reply, next.reply);
        }
        self.wire
            .bind_state(&answered, &mut assembled.reply.message.state);
        Ok(assembled.reply)
    }

    /// Returns the response to one request, and the adaptations with which it was accepted.
    async fn complete_with_retries(
        &self,
        mut request: Request<'_>,
        progress: &dyn Sink,
    ) -> Result<(Assembled, Adaptations)> {
        let mut attempts = Attempts::default();
        let mut adaptations = pdf::adaptations(&self.client.provider);
        if self
            .guard
            .drops_references(&self.client, &self.model.id, request.tools)
            .await
        {
            adaptations = adaptations.with(Adaptation::InlineReferences);
        }
        let mut may_refresh_key = true;
        loop {
            let slot = self.client.pacer.acquire().await;
            let key_version = self.client.key_version();
            adaptations = adaptations.union(self.learned.adaptations.get());
            let wire_request = self.wire_request(request, adaptations);
            let mut forwarder = EventForwarder::new(progress);
            let error = match self.attempt(&wire_request, &slot, &mut forwarder).await {
                Ok(assembled) => {
                    // Saved only on success, so that an adaptation which did not help is forgotten.
                    self.learned
                        .adaptations
                        .update(|known| known.union(adaptations));
                    return Ok((assembled, adaptations));
                }
                Err(AttemptError::Sink(error)) => return Err(error),
                Err(AttemptError::Provider(error)) => error,
            };
            self.guard.record_window(&error);
            if !forwarder.has_sent_text
                && let Some(lower) = self.lower_max_tokens(&wire_request, &error)
            {
                request.reply_room = Some(lower);
                continue;
            }
            if !forwarder.has_sent_text
                && let Some(adapted) = self.adapt(&wire_request, &error)
            {
                let next = self.wire_request(request, adapted);
                for tool in wire_request.tools().filter(|tool| next.leaves_out(tool)) {
                    progress.accept(&Event::Retry {
                        attempt: attempts.counted + 1,
                        wait_ms: 0,
                        reason: format!(
                            "`{}` is left out, since the provider refuses the name of one of its inputs",
                            tool.name
                        ),
                    })?;
                }
                adaptations = adapted;
                continue;
            }
            if forwarder.has_sent_text && request.text_is_final {
                // No other provider could take that text back either.
                return Err(Error {
                    is_outage: false,
                    ..self.final_error(&error).await
                });
            }
            if error.status == Some(401)
                && !forwarder.has_sent_text
                && std::mem::take(&mut may_refresh_key)
                && self.client.refresh_key(key_version).await?
            {
                continue;
            }
            if !error.is_retryable() {
                return Err(self.final_error(&error).await);
            }
            self.wait_to_retry(&error, slot, &mut attempts, progress)
                .await?;
        }
    }

    fn wire_request<'a>(
        &'a self,
        request: Request<'a>,
        adaptations: Adaptations,
    ) -> WireRequest<'a> {
        WireRequest {
            request,
            model: &self.model.id,
            max_output_tokens: self.model.max_output_tokens,
            params: &self.params,
            options: EncodeOptions {
                origin: Some(&self.origin),
                adaptations,
            },
        }
    }

    async fn attempt(
        &self,
        request: &WireRequest<'_>,
        slot: &Slot<'_>,
        forwarder: &mut EventForwarder<'_>,
    ) -> Result<Assembled, AttemptError> {
        let client = &self.client;
        self.guard.check_pdf(client, &request.request).await?;
        let fit = self.guard.check_before(client, request).await?;
        let body = self.wire.encode(request);
        if self.show_requests {
            forwarder.send(&self.request_event(&body))?;
        }
        let headers = wire::cache::headers(request);
        let response = client.post(self.url.clone(), headers, body).await?;
        let reader = BodyReader::new(self.wire.assembler());
        let mut assembled = receive(response, reader, client.policy.idle, forwarder).await?;
        slot.record_accepted();
        self.guard.check_after(&request.request, fit, &assembled)?;
        self.add_origin_and_cost(&mut assembled.reply, request);
        if !request.request.text_is_final {
            wire::split_off_unopened_think_block(&mut assembled.reply.message);
        }
        Ok(assembled)
    }

    fn request_event(&self, body: &[u8]) -> Event {
        let base = self.client.provider.address.to_string();
        Event::Request {
            url: format!("{}/{}", base.trim_end_matches('/'), self.wire.endpoint()),
            body: String::from_utf8_lossy(body).into_owned(),
        }
    }

    /// Adds the origin and the cost, and corrects a finish reason that hides a token limit.
    fn add_origin_and_cost(&self, reply: &mut Reply, request: &WireRequest) {
        reply.message.state.origin = self.origin.clone();
        let Some(usage) = &mut reply.usage else {
            return;
        };
        if let Some(price) = self.price {
            usage.cost = usage.cost.or(Some(price.cost_of(usage)));
        }
        let window = self.model.context_window;
        if reply.finish == Finish::Complete && self.wire.hit_token_limit(request, usage, window) {
            reply.finish = Finish::Length;
        }
    }

    /// Returns a lower limit for the reply, if the one that we chose did not fit the window.
    fn lower_max_tokens(&self, rejected: &WireRequest, error: &ProviderError) -> Option<u64> {
        if error.kind() != ErrorKind::ContextTooLong || !error.match_text().contains("max_tokens") {
            return None;
        }
        let sent = self.wire.chosen_max_tokens(rejected)?;
        let overflow = error.overflow();
        let lower = match overflow.window.zip(overflow.tokens) {
            Some((window, tokens)) => window.saturating_sub(tokens),
            None => sent / 4,
        };
        (MIN_REPLY_TOKENS..sent).contains(&lower).then_some(lower)
    }

    /// Finds an adaptation that `error` suggests and that changes the request body.
    fn adapt(&self, rejected: &WireRequest, error: &ProviderError) -> Option<Adaptations> {
        let candidates = adapt::candidates(error);
        if candidates.is_empty() {
            return None;
        }
        let sent = self.wire.encode(rejected);
        let mut adapted = candidates
            .into_iter()
            .map(|change| rejected.options.adaptations.with(change));
        adapted.find(|&adaptations| {
            self.wire
                .encode(&self.wire_request(rejected.request, adaptations))
                != sent
        })
    }

    /// Waits before the next attempt, or fails if no retry is left.
    async fn wait_to_retry(
        &self,
        error: &ProviderError,
        slot: Slot<'_>,
        attempts: &mut Attempts,
        progress: &dyn Sink,
    ) -> Result<()> {
        let client = &self.client;
        let wait = error.wait.unwrap_or_else(|| backoff(attempts.counted));
        if wait > MAX_RETRY_WAIT {
            return Err(self.retry_later(error, wait));
        }
        let is_rate_limit = error.status == Some(429);
        if is_rate_limit {
            slot.record_rate_limited(wait);
        }
        let ticket = slot.ticket;
        drop(slot);

        // A 429 does not count as a retry while other requests succeed, which is known after the
        // wait.
        let may_be_exempt = is_rate_limit && client.pacer.is_shared();
        let has_retry_left = attempts.counted < client.policy.retries;
        if !has_retry_left && !may_be_exempt {
            return Err(client.explain(error));
        }
        progress.accept(&Event::Retry {
            attempt: attempts.counted + 1,
            wait_ms: wait.as_millis() as u64,
            reason: error.describe(client.masker()),
        })?;
        sleep(wait).await;
        if may_be_exempt && self.are_other_requests_succeeding(ticket, attempts) {
            return Ok(());
        }
        if !has_retry_left {
            return Err(client.explain(error));
        }
        attempts.counted += 1;
        Ok(())
    }

    fn are_other_requests_succeeding(&self, ticket: Ticket, attempts: &mut Attempts) -> bool {
        let pacer = &self.client.pacer;
        let accepted_before = std::mem::replace(&mut attempts.accepted_before, pacer.accepted());
        pacer.accepted() > accepted_before || pacer.is_serving_before(ticket)
    }

    fn retry_later(&self, error: &ProviderError, wait: Duration) -> Error {
        let seconds = Duration::from_secs(wait.as_secs().min(u32::MAX.into()));
        let hint = format!(
            "the server asks for a wait of {}",
            humantime::format_duration(seconds)
        );
        Error {
            kind: ErrorKind::RetryLater,
            ..self.client.explain(error)
        }
        .hint(hint)
    }

    async fn final_error(&self, error: &ProviderError) -> Error {
        let mut error = self.client.explain(error);
        if error.kind == ErrorKind::UnknownModel {
            let names = self.client.model_names().await;
            let mut near = similar(self.name(), names.iter().map(String::as_str));
            near.retain(|&name| name != self.name());
            near.truncate(3);
            if !near.is_empty() {
                error
                    .hints
                    .insert(0, format!("did you mean {}?", near.join(", ")));
            }
        }
        error
    }
}

fn append(reply: &mut Reply, rest: Reply) {
    let message = &mut reply.message;
    message.text += &rest.message.text;
    message.calls.extend(rest.message.calls);
    message.state.blocks.extend(rest.message.state.blocks);
    reply.finish = rest.finish;
    if let Some(usage) = rest.usage {
        *reply.usage.get_or_insert_default() += usage;
    }
}
