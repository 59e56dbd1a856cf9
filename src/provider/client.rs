//! The connection to one provider, shared by every request of a run or a batch.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use secrecy::{ExposeSecret, SecretString};
use tokio::time::{Instant, timeout};
use url::Url;

use super::{ProviderError, http};
use crate::config::{Environment, Provider, Secrets};
use crate::text::digest;
use crate::types::error::{Error, Result};

const MAX_ERROR_BODY: usize = 256 * 1024;

#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    pub idle: Duration,
    pub retries: u32,
}

pub struct Client {
    pub provider: Provider,
    pub(super) patience: RetryPolicy,
    pub(super) secrets: Rc<Secrets>,
    pub(super) catalog_cache: Option<PathBuf>,
    /// After a 429, no request goes out before this.
    pub(super) paused_until: Cell<Option<Instant>>,
    pub(super) rate: Cell<Option<super::Rate>>,
    http: reqwest::Client,
    has_key: bool,
}

impl Client {
    pub fn new(
        provider: Provider,
        key: Option<&SecretString>,
        patience: RetryPolicy,
        secrets: Rc<Secrets>,
        environment: &Environment,
    ) -> Result<Self> {
        let key = key.map(ExposeSecret::expose_secret);
        let authorization = key.map(|key| ("authorization", format!("Bearer {key}")));
        let headers = authorization.into_iter().chain(
            provider
                .headers
                .iter()
                .map(|(name, value)| (name.as_str(), value.clone())),
        );
        // Each key may see other models.
        let cache_name = digest(format!(
            "{} {}",
            provider.address.url(),
            key.unwrap_or_default()
        ));
        Ok(Self {
            http: http::client(&provider.address, headers, environment)?,
            catalog_cache: environment.cache_path(&format!("models-{}.json", &cache_name[..16])),
            has_key: key.is_some(),
            paused_until: Cell::new(None),
            rate: Cell::new(None),
            provider,
            patience,
            secrets,
        })
    }

    /// Paces the requests that share this client.
    pub fn set_rate(&self, rate: super::Rate) {
        self.rate.set(Some(rate));
    }

    /// A GET, or a POST of `body`. Any status but success is a fault.
    pub(super) async fn send(
        &self,
        url: Url,
        body: Option<Vec<u8>>,
    ) -> Result<reqwest::Response, ProviderError> {
        let request = match body {
            Some(body) => self
                .http
                .post(url)
                .header(CONTENT_TYPE, "application/json")
                .body(body),
            None => self.http.get(url),
        };
        let mut response = self.patiently(request.send()).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let mut body = Vec::new();
        let _ = timeout(
            self.patience.idle.min(Duration::from_secs(5)),
            http::read_up_to(&mut response, MAX_ERROR_BODY, &mut body),
        )
        .await;
        Err(ProviderError::http(
            response.status(),
            response.headers(),
            &String::from_utf8_lossy(&body),
        ))
    }

    pub(super) async fn patiently<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, ProviderError> {
        timeout(self.patience.idle, step)
            .await
            .map_err(|_| ProviderError::stalled(self.patience.idle))?
            .map_err(ProviderError::network)
    }

    pub(super) fn explain(&self, fault: ProviderError) -> Error {
        fault.into_error(&self.provider, self.has_key, &self.secrets.masker)
    }
}
