//! Detects a server that silently truncates a prompt.
//!
//! Ollama is asked beforehand, which is exact. For another local server, the only sign is a
//! token count that is too low for what was sent.

use std::cell::RefCell;
use std::rc::Rc;

use super::catalog::ModelInfo;
use super::client::{Client, Learned};
use super::error::ProviderError;
use super::model::Request;
use super::ollama::{self, ServerKind};
use super::pdf;
use super::size::{self, Counted};
use super::wire::{Assembled, WireRequest};
use crate::config::Catalog;
use crate::types::message::Definition;
use crate::types::schema::has_references;

/// No server is assumed to have a smaller window, so a smaller request needs no check.
const MIN_WINDOW: u64 = 2048;
/// Ollama's default window on most machines.
const OLLAMA_DEFAULT_WINDOW: u64 = 4096;
/// With less text than this, the chat template affects the token count too much.
const MIN_BYTES_TO_DETECT_TRUNCATION: u64 = 4096;

/// Checks the requests to one model for truncation.
pub struct WindowGuard {
    /// From the settings, or else the catalog.
    stated: Option<u64>,
    may_be_ollama: bool,
    /// A hosted server's low count may only mean that cached tokens are left out.
    is_self_hosted: bool,
    learned: Rc<Learned>,
    last_counted: RefCell<Option<Counted>>,
}

/// Whether a request is known to fit before it is sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    Certain,
    Unknown,
}

impl WindowGuard {
    pub fn new(client: &Client, model: &ModelInfo) -> Self {
        let provider = &client.provider;
        let is_self_hosted = provider.address.is_local() || provider.catalog == Catalog::Ollama;
        // Ollama's model list states neither of these.
        let is_described = model.tool_calling.is_some() || model.context_window.is_some();
        Self {
            stated: provider.context_window(&model.id).or(model.context_window),
            may_be_ollama: is_self_hosted
                || (provider.catalog == Catalog::Unknown && !is_described),
            is_self_hosted,
            learned: client.learned_for(&model.id),
            last_counted: RefCell::default(),
        }
    }

    /// Returns the context window, if it is known. One that the server stated in an error caps it.
    pub fn window(&self, configured: Option<u64>) -> Option<u64> {
        let stated = configured.or(self.stated).or(self.ollama_window());
        stated.into_iter().chain(self.learned.window.get()).min()
    }

    /// Returns a hint on how to raise the window, if it is the server's small default.
    pub fn hint(&self) -> Option<String> {
        let window = self.ollama_window()?;
        (window <= OLLAMA_DEFAULT_WINDOW).then(|| {
            format!(
                "Ollama gives this model a window of {window} tokens; for more, start it with \
                 OLLAMA_CONTEXT_LENGTH=32768, or raise the model's own num_ctx"
            )
        })
    }

    fn ollama_window(&self) -> Option<u64> {
        match self.learned.server.get()? {
            ServerKind::Ollama { window } => *window,
            ServerKind::Other => None,
        }
    }

    /// Returns whether `tools` have references, and the server is Ollama, which silently drops them.
    pub async fn drops_references(
        &self,
        client: &Client,
        model: &str,
        tools: &[&Definition],
    ) -> bool {
        if !self.may_be_ollama || !tools.iter().any(|tool| has_references(&tool.parameters)) {
            return false;
        }
        let server = self
            .learned
            .server
            .get_or_try_init(|| ollama::detect(client, model))
            .await;
        client.provider.catalog == Catalog::Ollama
            || matches!(server, Ok(ServerKind::Ollama { .. }))
    }

    /// Fails if the request has a PDF that the server is known to refuse, or to drop silently.
    pub async fn check_pdf(
        &self,
        client: &Client,
        request: &Request<'_>,
    ) -> Result<(), ProviderError> {
        if !pdf::has_pdf(request.messages) {
            return Ok(());
        }
        if pdf::is_unsupported(&client.provider) {
            return Err(ProviderError::no_pdf(&client.provider.label()));
        }
        let detect = || ollama::is_ollama(client);
        if self.may_be_ollama && *self.learned.is_ollama.get_or_try_init(detect).await? {
            return Err(ProviderError::no_pdf("Ollama"));
        }
        Ok(())
    }

    /// Fails if Ollama would truncate the request. One far below the window is not checked.
    pub async fn check_before(
        &self,
        client: &Client,
        request: &WireRequest<'_>,
    ) -> Result<Fit, ProviderError> {
        if !self.may_be_ollama {
            return Ok(Fit::Unknown);
        }
        let server = &self.learned.server;
        if !server.initialized() && size::token_upper_bound(&request.request, None) <= MIN_WINDOW {
            return Ok(Fit::Certain);
        }
        let detect = || ollama::detect(client, request.model);
        let Ok(&ServerKind::Ollama { window }) = server.get_or_try_init(detect).await else {
            return Ok(Fit::Unknown);
        };
        let upper_bound =
            size::token_upper_bound(&request.request, self.last_counted.borrow().as_ref());
        if window.is_some_and(|window| upper_bound <= window) {
            return Ok(Fit::Certain);
        }
        match ollama::prompt_fits(client, request).await {
            Some(true) => Ok(Fit::Certain),
            None => Ok(Fit::Unknown),
            Some(false) => {
                let size = window
                    .map(|tokens| format!(" of {tokens} tokens"))
                    .unwrap_or_default();
                let summary = format!("the prompt is longer than the model's window{size}");
                Err(ProviderError::too_long(summary, window))
            }
        }
    }

    /// Fails if the reply's token count shows that the server read only part of `request`.
    pub fn check_after(
        &self,
        request: &Request,
        fit: Fit,
        assembled: &Assembled,
    ) -> Result<(), ProviderError> {
        let is_ollama = assembled.is_from_ollama
            || matches!(self.learned.server.get(), Some(ServerKind::Ollama { .. }));
        let usage = assembled.reply.usage.unwrap_or_default();
        let tokens = usage.input_tokens;
        if tokens == 0 || !(self.is_self_hosted || is_ollama) {
            return Ok(());
        }
        // In case the server leaves the cached tokens out of its count.
        let with_cached = tokens.saturating_add(usage.cached_tokens);
        if fit == Fit::Unknown && self.was_truncated(request, with_cached) {
            let window = self
                .window(None)
                .or(looks_like_window(tokens).then_some(tokens));
            let summary = format!(
                "the prompt is longer than the model's window: \
                 the server read only {tokens} tokens of it"
            );
            return Err(ProviderError::too_long(summary, window));
        }
        self.last_counted
            .replace(Some(Counted::new(request, tokens)));
        Ok(())
    }

    fn was_truncated(&self, request: &Request, tokens: u64) -> bool {
        let bytes = size::text_bytes(request);
        if bytes < MIN_BYTES_TO_DETECT_TRUNCATION {
            return false;
        }
        let fills_the_window = match self.window(None) {
            Some(window) => tokens == window,
            None => looks_like_window(tokens) && bytes / 4 > tokens,
        };
        let has_shrunk =
            |earlier: &Counted| tokens < earlier.tokens && earlier.is_extended_by(request);
        fills_the_window
            || self.last_counted.borrow().as_ref().is_some_and(has_shrunk)
            || size::needs_more_than(request, tokens)
    }

    /// Records the window that an error states, for every request that shares the client.
    pub fn record_window(&self, error: &ProviderError) {
        if let Some(window) = error.overflow().window {
            self.learned.window.set(Some(window));
        }
    }
}

fn looks_like_window(tokens: u64) -> bool {
    tokens >= MIN_WINDOW && tokens.is_power_of_two()
}
