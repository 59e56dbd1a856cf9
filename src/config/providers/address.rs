//! A provider's base URL, taken as people paste it.

use url::{Host, Url};

use crate::types::error::{Error, ErrorKind, Result};

/// The URL that a server's endpoints are below.
#[derive(Clone, Debug, PartialEq)]
pub struct Address(Url);

/// Strips the white space and quotes that are often pasted from a web page or a `.env` file.
pub fn trim_pasted(pasted: &str) -> &str {
    pasted.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}'))
}

impl Address {
    /// Reads a pasted address. `setting` names where it came from, for errors.
    pub fn parse(pasted: &str, setting: &str) -> Result<Self> {
        let invalid = |cause: &str, hint: &str| {
            let message = format!("{setting} is not a usable address: {cause}");
            Error::usage(ErrorKind::InvalidAddress, message).hint(hint)
        };
        let example = "write it as https://host/v1";
        let text = trim_pasted(pasted);
        let has_scheme = text.contains("://");
        let scheme = if has_scheme { "" } else { "http://" };
        let mut url = Url::parse(&format!("{scheme}{text}"))
            .map_err(|cause| invalid(&cause.to_string(), example))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("it is neither http nor https", example));
        }
        if url.password().is_some() || !url.username().is_empty() {
            let hint = "put them in the provider's `headers` in config.toml";
            return Err(invalid("it holds a user name or a password", hint));
        }
        if !has_scheme && !is_loopback(&url) {
            // A key must not cross a network in the clear unless that was asked for.
            return Self::parse(&format!("https://{text}"), setting);
        }
        let base = base_path(url.path()).to_owned();
        url.set_path(&base);
        url.set_fragment(None);
        Ok(Self(url))
    }

    /// Reads `OLLAMA_HOST`, which has Ollama's own defaults. A path in it comes before `/v1`.
    pub fn of_ollama(pasted: &str) -> Result<Self> {
        let text = trim_pasted(pasted);
        let full = if text.contains("://") {
            text.to_owned()
        } else {
            let (host, path) = text.split_once('/').unwrap_or((text, ""));
            match host.rsplit_once(':') {
                Some(("", port)) => format!("http://127.0.0.1:{port}/{path}"),
                Some((_, port)) if !port.ends_with(']') => format!("http://{host}/{path}"),
                _ => format!("http://{host}:11434/{path}"),
            }
        };
        let address = Self::parse(&full, "OLLAMA_HOST")?;
        if address.0.path().ends_with("/v1") {
            return Ok(address);
        }
        Ok(Self(address.endpoint("v1")))
    }

    /// Wraps `url` without normalising it.
    pub fn exactly(url: Url) -> Self {
        Self(url)
    }

    /// Returns the URL of `name` below this address, with the same query.
    pub fn endpoint(&self, name: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{name}", self.0.path().trim_end_matches('/')));
        url
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    /// Returns the scheme, host and port.
    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    pub fn is_local(&self) -> bool {
        is_loopback(&self.0)
    }
}

/// Strips a pasted endpoint from the path. A bare host gets `/v1`.
fn base_path(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    if path.is_empty() {
        return "/v1";
    }
    let endpoints = ["/chat/completions", "/responses", "/messages", "/models"];
    endpoints
        .iter()
        .find_map(|endpoint| path.strip_suffix(endpoint))
        .unwrap_or(path)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => {
            address.to_canonical().is_loopback() || address.is_unspecified()
        }
        None => false,
    }
}

/// Without the query, which may hold a key.
impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0[..url::Position::AfterPath])
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn addresses_are_taken_as_pasted() {
        for (pasted, endpoint) in [
            (" \"https://x.test/v1/\"\r\n", "https://x.test/v1/models"),
            (
                "https://x.test/openai/v1/chat/completions",
                "https://x.test/openai/v1/models",
            ),
            ("https://x.test/chat/completions", "https://x.test/models"),
            ("x.test", "https://x.test/v1/models"),
            ("localhost:8080", "http://localhost:8080/v1/models"),
            (
                "https://x.test/d?api-version=1",
                "https://x.test/d/models?api-version=1",
            ),
        ] {
            assert_eq!(
                Address::parse(pasted, "it")
                    .unwrap()
                    .endpoint("models")
                    .as_str(),
                endpoint
            );
        }
        for (host, address) in [
            ("0.0.0.0", "http://0.0.0.0:11434/v1"),
            (":99", "http://127.0.0.1:99/v1"),
            ("[::1]", "http://[::1]:11434/v1"),
            ("box:1", "http://box:1/v1"),
            ("box/ollama/", "http://box:11434/ollama/v1"),
            ("https://x.test/ollama", "https://x.test/ollama/v1"),
            ("http://box:1/v1/", "http://box:1/v1"),
        ] {
            assert_eq!(Address::of_ollama(host).unwrap().to_string(), address);
        }
    }
}
