//! A provider's base URL, taken as people paste it.

use url::{Host, Url};

use crate::types::error::{Error, ErrorKind, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct Address(Url);

/// Drops the white space and quotes that come along from a web page or a `.env` file.
pub fn unwrapped(pasted: &str) -> &str {
    pasted.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}'))
}

impl Address {
    /// `origin` names the setting, for errors.
    pub fn parse(pasted: &str, origin: &str) -> Result<Self> {
        let invalid = |cause: &str| {
            Error::usage(
                ErrorKind::InvalidAddress,
                format!("{origin} is not a usable address: {cause}"),
            )
        };
        let text = unwrapped(pasted);
        let has_scheme = text.contains("://");
        let parsed = if has_scheme {
            Url::parse(text)
        } else {
            Url::parse(&format!("http://{text}"))
        };
        let mut url = parsed
            .map_err(|cause| invalid(&cause.to_string()).hint("write it as https://host/v1"))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("it is neither http nor https").hint("write it as https://host/v1"));
        }
        if url.password().is_some() || !url.username().is_empty() {
            return Err(invalid("it holds a user name or a password")
                .hint("put them in the provider's `headers` in config.toml"));
        }
        if !has_scheme && !is_loopback(&url) {
            // A key must not cross a network in the clear unless that was asked for.
            return Self::parse(&format!("https://{text}"), origin);
        }
        let path = url.path().trim_end_matches('/');
        let base = ["/chat/completions", "/responses", "/models"]
            .iter()
            .find_map(|endpoint| path.strip_suffix(endpoint));
        let base = base
            .unwrap_or(if path.is_empty() { "/v1" } else { path })
            .to_owned();
        url.set_path(&base);
        url.set_fragment(None);
        Ok(Self(url))
    }

    /// `OLLAMA_HOST`, which has Ollama's own defaults.
    pub fn of_ollama(host: &str) -> Result<Self> {
        let host = unwrapped(host);
        let full = match host.rsplit_once(':') {
            _ if host.contains("://") => host.to_owned(),
            Some(("", port)) => format!("http://127.0.0.1:{port}"),
            Some((_, port)) if !port.ends_with(']') => format!("http://{host}"),
            _ => format!("http://{host}:11434"),
        };
        Self::parse(&full, "OLLAMA_HOST")
    }

    pub fn endpoint(&self, name: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}/{name}", self.0.path().trim_end_matches('/')));
        url
    }

    pub fn url(&self) -> &Url {
        &self.0
    }

    pub fn origin(&self) -> String {
        self.0.origin().ascii_serialization()
    }

    pub fn is_local(&self) -> bool {
        is_loopback(&self.0)
    }

    /// For addresses that are taken as they are.
    pub fn exactly(url: Url) -> Self {
        Self(url)
    }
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
        ] {
            assert_eq!(Address::of_ollama(host).unwrap().to_string(), address);
        }
    }
}
