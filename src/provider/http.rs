//! The HTTP policy for everything that we contact: providers, HTTP tools and MCP servers.

use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::config::{Address, Environment};
use crate::types::error::{Error, ErrorKind, Result, with_causes};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server may hold a body open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);
const PLAIN_HTTP_PROXY_VARIABLES: [&str; 4] =
    ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];

/// Builds a client for the origin of `address`.
///
/// It sends `headers` and no other credentials, and follows no redirect. The proxy variables
/// apply, HTTP and SOCKS alike, unless the address is on loopback.
pub fn client<'a>(
    address: &Address,
    headers: impl IntoIterator<Item = (&'a str, String)>,
    environment: &Environment,
) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("atlas-tools/", env!("CARGO_PKG_VERSION")))
        .default_headers(header_map(headers)?)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    if address.is_local() {
        builder = builder.no_proxy();
    }
    if !needs_tls(address, environment) {
        // Loading the system's certificates takes milliseconds, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|cause| {
        let message = format!("cannot set up HTTPS: {}", with_causes(&cause));
        Error::usage(ErrorKind::Certificate, message)
            .hint("install the system's CA certificates, or name a file of them in SSL_CERT_FILE")
    })
}

/// Reads a body until `into` holds `limit` bytes. What arrived before a fault is kept.
pub async fn read_up_to(response: &mut reqwest::Response, limit: usize, into: &mut Vec<u8>) {
    while into.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        into.extend_from_slice(&chunk);
    }
}

/// Discards the rest of a body, so that its connection can be used again.
pub async fn drain(mut response: reqwest::Response) {
    let draining = async { while let Ok(Some(_)) = response.chunk().await {} };
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, draining).await;
}

fn header_map<'a>(headers: impl IntoIterator<Item = (&'a str, String)>) -> Result<HeaderMap> {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        let invalid = || {
            let message = format!("the header `{name}` cannot be sent");
            Error::usage(ErrorKind::InvalidHeader, message)
                .hint("use a name without spaces, and a value on one line")
        };
        let mut value = HeaderValue::try_from(value.trim()).map_err(|_| invalid())?;
        value.set_sensitive(true);
        map.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
    }
    Ok(map)
}

fn needs_tls(address: &Address, environment: &Environment) -> bool {
    let has_tls_proxy = PLAIN_HTTP_PROXY_VARIABLES
        .iter()
        .filter_map(|name| environment.get(name))
        .any(|proxy| proxy.starts_with("https"));
    address.url().scheme() != "http" || (has_tls_proxy && !address.is_local())
}
