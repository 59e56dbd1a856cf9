//! The HTTP policy for everything that we contact.

use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::config::{Address, Environment};
use crate::types::error::{Error, ErrorKind, Result, with_causes};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A client that sends `headers` to `address` and nowhere else.
pub fn client<'a>(
    address: &Address,
    headers: impl IntoIterator<Item = (&'a str, String)>,
    environment: &Environment,
) -> Result<reqwest::Client> {
    let mut defaults = HeaderMap::new();
    for (name, value) in headers {
        let invalid = || {
            Error::usage(
                ErrorKind::InvalidHeader,
                format!("the header `{name}` cannot be sent"),
            )
            .hint("use a name without spaces, and a value on one line")
        };
        let mut value = HeaderValue::try_from(value.trim()).map_err(|_| invalid())?;
        value.set_sensitive(true);
        defaults.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
    }
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("atlas-tools/", env!("CARGO_PKG_VERSION")))
        .default_headers(defaults)
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    if address.is_local() {
        builder = builder.no_proxy();
    }
    let proxies = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"]
        .iter()
        .filter_map(|name| environment.get(name));
    let tls_proxy =
        !address.is_local() && proxies.into_iter().any(|proxy| proxy.starts_with("https"));
    if address.url().scheme() == "http" && !tls_proxy {
        // Loading the system's certificates takes milliseconds, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|cause| {
        Error::usage(
            ErrorKind::Certificate,
            format!("cannot set up HTTPS: {}", with_causes(&cause)),
        )
        .hint("install the system's CA certificates, or name a file of them in SSL_CERT_FILE")
    })
}

/// Up to `limit` bytes of a body. What arrived before a fault is kept.
pub async fn read_up_to(response: &mut reqwest::Response, limit: usize, into: &mut Vec<u8>) {
    while into.len() < limit
        && let Ok(Some(chunk)) = response.chunk().await
    {
        into.extend(chunk);
    }
}
