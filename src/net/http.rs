//! The HTTP policy for everything that we contact: providers, HTTP tools and MCP servers.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use async_compression::tokio::bufread::{GzipDecoder, ZlibDecoder};
use futures_util::{StreamExt, stream};
use reqwest::header::{CONTENT_ENCODING, HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::Policy;
use tokio::io::{AsyncBufReadExt, AsyncRead};
use tokio_util::io::StreamReader;

use super::tls;
use crate::config::Address;
use crate::types::error::{Error, ErrorKind, Result, with_causes};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;
/// Draining needs a limit, since a server may hold a body open.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);

/// Builds a client for the origin of `address`.
///
/// It sends `headers` and no other credentials, and follows no redirect. The proxy variables
/// apply, HTTP and SOCKS alike, unless the address is on loopback.
pub fn client<'a>(
    address: &Address,
    headers: impl IntoIterator<Item = (&'a str, String)>,
) -> Result<reqwest::Client> {
    build(builder(address, headers)?)
}

/// Returns the settings of `client`, for a caller that adds to them.
pub fn builder<'a>(
    address: &Address,
    headers: impl IntoIterator<Item = (&'a str, String)>,
) -> Result<reqwest::ClientBuilder> {
    if address.url().scheme() == "https" {
        tls::preload_certificates();
    }
    let mut builder = reqwest::Client::builder()
        .default_headers(header_map(headers)?)
        .user_agent(concat!("atlas-tools/", env!("CARGO_PKG_VERSION")))
        .redirect(Policy::none())
        .referer(false)
        .tls_backend_preconfigured(tls::client_config())
        .connect_timeout(CONNECT_TIMEOUT);
    if address.is_local() {
        builder = builder.no_proxy();
    }
    Ok(builder)
}

pub fn build(builder: reqwest::ClientBuilder) -> Result<reqwest::Client> {
    builder.build().map_err(|cause| {
        let message = format!("cannot set up HTTP: {}", with_causes(&cause));
        Error::failed(ErrorKind::System, message)
    })
}

/// Follows only a redirect that keeps the method and the body, and stays within the origin.
pub fn redirects_within_origin() -> Policy {
    Policy::custom(|attempt| {
        let origin = attempt.previous().first().map(url::Url::origin);
        if matches!(attempt.status().as_u16(), 307 | 308)
            && origin == Some(attempt.url().origin())
            && attempt.previous().len() <= MAX_REDIRECTS
        {
            attempt.follow()
        } else {
            attempt.stop()
        }
    })
}

/// Builds a client like `client`, which asks for the compression that `body_of` undoes.
pub fn decompressing_client(address: &Address) -> Result<reqwest::Client> {
    client(address, [("accept-encoding", "gzip, deflate".to_owned())])
}

/// Returns a body, decompressed. reqwest's own decoder stops at the end of gzip's first member.
pub async fn body_of(response: reqwest::Response) -> io::Result<Pin<Box<dyn AsyncRead>>> {
    let encoding = response.headers().get(CONTENT_ENCODING);
    let encoding = encoding.map(|it| it.as_bytes().trim_ascii().to_ascii_lowercase());
    let chunks = stream::try_unfold(response, async |mut response| {
        let chunk = response.chunk().await;
        let chunk = chunk.map_err(|cause| io::Error::other(with_causes(&cause.without_url())))?;
        Ok::<_, io::Error>(chunk.map(|chunk| (chunk, response)))
    });
    let mut body = StreamReader::new(Box::pin(chunks.fuse()));
    let is_empty = body.fill_buf().await?.is_empty();
    Ok(match encoding.as_deref() {
        _ if is_empty => Box::pin(body),
        Some(b"gzip" | b"x-gzip") => {
            let mut decoder = GzipDecoder::new(body);
            decoder.multiple_members(true);
            Box::pin(decoder)
        }
        Some(b"deflate") => Box::pin(ZlibDecoder::new(body)),
        Some(b"br" | b"zstd" | b"compress") => {
            return Err(io::Error::other(
                "the body is compressed in a way that was not asked for",
            ));
        }
        _ => Box::pin(body),
    })
}

/// Reads a body until `into` holds `limit` bytes. What arrived before an error is kept.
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

/// Returns whether the causes of a failed connection say that the server could not be trusted.
pub fn is_about_certificate(causes: &str) -> bool {
    causes.contains("certificate")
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
