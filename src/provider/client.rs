//! The connection to one provider, shared by every request of a run or a batch.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use reqwest::header::{ACCEPT_ENCODING, CONTENT_TYPE, HeaderMap};
use reqwest::{RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};
use url::Url;

use super::adapt::Adaptations;
use super::error::ProviderError;
use super::ollama::ServerKind;
use super::pace::{Pacer, Rate};
use super::retry::RetryPolicy;
use super::{hints, wire};
use crate::config::{Environment, Provider};
use crate::net::{http, tls};
use crate::secrets::{Masker, Secrets};
use crate::text::{MIB, digest};
use crate::types::cancel::timeout_awake;
use crate::types::error::{Error, ErrorKind, Result};

const MAX_JSON_BODY: usize = 64 * MIB;
const MAX_ERROR_BODY: usize = 256 * 1024;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);

/// Fetches a provider's key again, as `api_key_command` does.
pub type KeySource = Box<dyn Fn() -> LocalBoxFuture<'static, Result<SecretString>>>;

/// Sends requests to one provider, with its key and headers.
pub struct Client {
    pub provider: Provider,
    pub(super) policy: RetryPolicy,
    pub(super) pacer: Pacer,
    pub(super) catalog_cache: Option<PathBuf>,
    /// It holds the key, so it is replaced when that is.
    http: RefCell<Http>,
    /// The server has taken the key as a bearer token, after refusing the wire's own header.
    prefers_bearer: Cell<bool>,
    secrets: Rc<Secrets>,
    has_key: bool,
    key_source: Option<KeySource>,
    /// The digest of the key, locked while another is fetched.
    key_digest: Mutex<String>,
    /// How many times the key has been replaced.
    key_version: Cell<u32>,
    learned: RefCell<HashMap<String, Rc<Learned>>>,
}

/// A client for each header that may carry the key. Some servers refuse a request with both.
#[derive(Clone)]
struct Http {
    bearer: reqwest::Client,
    own_header: Option<reqwest::Client>,
}

/// What earlier requests have revealed about one model. Concurrent batch rows share it.
#[derive(Default)]
pub struct Learned {
    /// The changes that made a rejected request succeed.
    pub adaptations: Cell<Adaptations>,
    /// The context window that the server stated in an error.
    pub window: Cell<Option<u64>>,
    /// The kind of server, once it has been detected.
    pub server: OnceCell<ServerKind>,
    /// Unlike `server`, this is found without loading the model, and holds for a cloud model too.
    pub is_ollama: OnceCell<bool>,
}

impl Client {
    /// Prepares a client. Nothing is sent yet.
    pub fn new(
        provider: Provider,
        key: Option<&SecretString>,
        key_source: Option<KeySource>,
        policy: RetryPolicy,
        secrets: Rc<Secrets>,
        environment: &Environment,
    ) -> Result<Self> {
        let key = key.map(ExposeSecret::expose_secret);
        // Different keys may see different models, so each gets its own cache.
        let account = digest(format!(
            "{} {}",
            provider.address.url(),
            key.unwrap_or_default()
        ));
        Ok(Self {
            http: RefCell::new(http_client(&provider, key)?),
            prefers_bearer: Cell::new(false),
            key_source,
            key_digest: Mutex::new(digest(key.unwrap_or_default())),
            key_version: Cell::new(0),
            catalog_cache: environment.cache_path(&format!("catalog-{}.json", &account[..16])),
            has_key: key.is_some(),
            pacer: Pacer::default(),
            learned: RefCell::default(),
            provider,
            policy,
            secrets,
        })
    }

    /// Paces the completions that share this client.
    pub fn set_rate(&self, rate: Rate) {
        self.pacer.set_rate(rate);
    }

    pub(super) fn key_version(&self) -> u32 {
        self.key_version.get()
    }

    /// Fetches the key again after the server has refused version `refused` of it, and returns
    /// whether there is now another. Requests that are refused together fetch it once.
    pub(super) async fn refresh_key(&self, refused: u32) -> Result<bool> {
        let Some(fetch) = &self.key_source else {
            return Ok(false);
        };
        let mut known = self.key_digest.lock().await;
        if self.key_version() != refused {
            return Ok(true);
        }
        let key = fetch().await?;
        let key = key.expose_secret();
        if digest(key) == *known {
            return Ok(false);
        }
        *known = digest(key);
        self.secrets.learn_credential("API_KEY", key);
        self.http.replace(http_client(&self.provider, Some(key))?);
        self.key_version.set(refused + 1);
        Ok(true)
    }

    fn http(&self) -> reqwest::Client {
        self.http.borrow().bearer.clone()
    }

    pub(super) fn masker(&self) -> &Masker {
        &self.secrets.masker
    }

    /// Returns what earlier requests have revealed about `model`.
    pub(super) fn learned_for(&self, model: &str) -> Rc<Learned> {
        self.learned
            .borrow_mut()
            .entry(model.to_owned())
            .or_default()
            .clone()
    }

    pub(super) fn explain(&self, error: &ProviderError) -> Error {
        if error.kind() == ErrorKind::Certificate
            && let Some(missing) = tls::missing_certificates()
        {
            return missing;
        }
        hints::explain(error, &self.provider, self.has_key, self.masker())
    }

    /// Posts JSON, and returns once a successful response has begun.
    pub(super) async fn post(
        &self,
        url: Url,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Response, ProviderError> {
        let request = self
            .http()
            .post(url)
            .headers(headers)
            .header(CONTENT_TYPE, "application/json")
            // A server that compresses a stream may hold its events back.
            .header(ACCEPT_ENCODING, "identity");
        self.send(request.body(body)).await
    }

    pub(super) async fn post_json(&self, url: Url, body: &Value) -> Result<Value, ProviderError> {
        let response = self
            .post(url, HeaderMap::new(), body.to_string().into())
            .await?;
        self.read_json(response).await
    }

    pub(super) async fn get_json(&self, url: Url) -> Result<Value, ProviderError> {
        self.read_json(self.send(self.http().get(url)).await?).await
    }

    /// Gets JSON from a path that the server may not have. Returns `None` for an error status.
    pub(super) async fn probe(&self, url: Url) -> Result<Option<Value>, ProviderError> {
        let response = self.begin(self.http().get(url)).await?;
        if !response.status().is_success() {
            http::drain(response).await;
            return Ok(None);
        }
        self.read_json(response).await.map(Some)
    }

    /// Sends a request with the key in one header, and then in the other if that is refused.
    async fn begin(&self, request: RequestBuilder) -> Result<Response, ProviderError> {
        let request = request.build().map_err(ProviderError::network)?;
        let Http { bearer, own_header } = self.http.borrow().clone();
        let (Some(own_header), Some(copy)) = (own_header, request.try_clone()) else {
            return self.execute(&bearer, request).await;
        };
        let prefers_bearer = self.prefers_bearer.get();
        let (first, second) = if prefers_bearer {
            (bearer, own_header)
        } else {
            (own_header, bearer)
        };
        let is_refused = |response: &Response| matches!(response.status().as_u16(), 401 | 403);
        let response = self.execute(&first, request).await?;
        if !is_refused(&response) {
            return Ok(response);
        }
        let other = self.execute(&second, copy).await?;
        if is_refused(&other) {
            return Ok(response);
        }
        self.prefers_bearer.set(!prefers_bearer);
        Ok(other)
    }

    async fn execute(
        &self,
        http: &reqwest::Client,
        request: reqwest::Request,
    ) -> Result<Response, ProviderError> {
        timeout_awake(self.policy.idle, http.execute(request))
            .await
            .ok_or_else(|| ProviderError::stalled(self.policy.idle))?
            .map_err(ProviderError::network)
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, ProviderError> {
        let mut response = self.begin(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        let reading = http::read_up_to(&mut response, MAX_ERROR_BODY, &mut body);
        timeout_awake(self.policy.idle.min(ERROR_BODY_TIMEOUT), reading).await;
        let body = String::from_utf8_lossy(&body);
        Err(ProviderError::http(
            response.status(),
            response.headers(),
            &body,
        ))
    }

    async fn read_json(&self, mut response: Response) -> Result<Value, ProviderError> {
        let mut body = Vec::new();
        let reading = http::read_up_to(&mut response, MAX_JSON_BODY, &mut body);
        timeout_awake(self.policy.idle, reading).await;
        serde_json::from_slice(&body)
            .map_err(|_| ProviderError::not_a_reply(&String::from_utf8_lossy(&body)))
    }
}

fn http_client(provider: &Provider, key: Option<&str>) -> Result<Http> {
    let wire = wire::for_api(provider.api);
    let client_with = |key_header: Option<(&'static str, String)>| {
        let mut headers = wire.headers();
        headers.extend(key_header);
        for (name, value) in &provider.headers {
            headers.push((name, value.clone()));
        }
        http::client(&provider.address, headers)
    };
    let own_header = wire.key_header().zip(key.map(str::to_owned));
    Ok(Http {
        bearer: client_with(key.map(|key| ("authorization", format!("Bearer {key}"))))?,
        own_header: own_header
            .map(|header| client_with(Some(header)))
            .transpose()?,
    })
}
