//! Makes `rmcp` send OAuth requests under our HTTP policy.
//!
//! A server chooses where these requests go. `rmcp` checks their addresses only in its own client,
//! so its rules are applied here.

use std::sync::Arc;
use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture,
    OAuthHttpRedirectPolicy, OAuthHttpRequest,
};
use url::Url;

use crate::config::Address;
use crate::net;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 1024 * 1024;

/// Sends the OAuth requests for one MCP server.
#[derive(Clone, Copy)]
pub struct OAuthHttp {
    policy: OAuthAddressPolicy,
    private_network: bool,
}

/// Resolves a name to those of its addresses that the policy allows.
struct Resolver {
    policy: OAuthAddressPolicy,
    may_use_proxy: bool,
}

impl OAuthHttp {
    pub fn new(server: &Url, private_network: bool) -> Self {
        let mut policy = OAuthAddressPolicy::new(server);
        if private_network {
            policy = policy.allowing_private_addresses();
        }
        Self {
            policy,
            private_network,
        }
    }

    pub async fn manager(self, server: &Url) -> Result<AuthorizationManager, AuthError> {
        if !self.private_network {
            let client = Arc::new(self);
            return AuthorizationManager::new_with_oauth_http_client(server.clone(), client).await;
        }
        // Only this manager discovers private addresses, and it takes one client for all hosts.
        let mut manager =
            AuthorizationManager::new_allowing_private_addresses(server.clone()).await?;
        manager.with_client(self.client(server, OAuthHttpRedirectPolicy::Stop)?)?;
        Ok(manager)
    }

    /// Refuses an IP address that the server may not send us to. A name is checked when resolved.
    pub fn check(&self, url: &Url) -> Result<(), AuthError> {
        if self.policy.allows_url(url) {
            return Ok(());
        }
        let problem = not_allowed(url.host_str().unwrap_or_default());
        Err(AuthError::AuthorizationFailed(problem))
    }

    fn client(
        &self,
        url: &Url,
        redirects: OAuthHttpRedirectPolicy,
    ) -> Result<reqwest::Client, AuthError> {
        let address = Address::exactly(url.clone());
        let resolver = Arc::new(Resolver {
            policy: self.policy,
            may_use_proxy: !address.is_local(),
        });
        let client = net::http::builder(&address, []).and_then(|mut builder| {
            if redirects == OAuthHttpRedirectPolicy::Follow {
                builder = builder.redirect(net::http::redirects_within_origin());
            }
            net::http::build(builder.timeout(TIMEOUT).dns_resolver(resolver))
        });
        client.map_err(|error| AuthError::InternalError(error.in_full()))
    }
}

impl OAuthHttpClient for OAuthHttp {
    fn execute(&self, wanted: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let request = reqwest::Request::try_from(wanted.request)?;
            self.check(request.url())?;
            let client = self.client(request.url(), wanted.redirect_policy)?;
            let mut response = client.execute(request).await?;
            let mut answer = http::Response::new(Vec::new());
            *answer.status_mut() = response.status();
            *answer.headers_mut() = response.headers().clone();
            while let Some(chunk) = response.chunk().await? {
                answer.body_mut().extend(chunk);
                if answer.body().len() > MAX_BODY_BYTES {
                    return Err("the answer is over the limit of 1 MiB".into());
                }
            }
            Ok(answer)
        })
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let policy = self.policy;
        let is_proxy = self.may_use_proxy && names_proxy(name.as_str());
        Box::pin(async move {
            let mut found = Vec::from_iter(tokio::net::lookup_host((name.as_str(), 0)).await?);
            found.retain(|address| is_proxy || policy.allows_resolved_ip(address.ip()));
            if found.is_empty() {
                return Err(not_allowed(name.as_str()).into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

/// Returns whether the user has named `host` as a proxy, which may then be at any address.
fn names_proxy(host: &str) -> bool {
    for name in ["http_proxy", "https_proxy", "all_proxy"] {
        for name in [name.to_owned(), name.to_uppercase()] {
            let value = std::env::var(name).unwrap_or_default();
            let rest = value.split_once("://").map_or(&*value, |(_, rest)| rest);
            if let Ok(proxy) = Url::parse(&format!("http://{rest}"))
                && proxy.host_str() == Some(host)
            {
                return true;
            }
        }
    }
    false
}

fn not_allowed(host: &str) -> String {
    format!("{host} is a private or reserved address, where this server may not send a sign-in")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_server_on_loopback_may_name_loopback() {
        for (server, is_allowed) in [("https://server.test", false), ("http://127.0.0.1", true)] {
            let http = OAuthHttp::new(&server.parse().unwrap(), true);
            let literal = "http://127.0.0.1/token".parse().unwrap();
            assert_eq!(http.check(&literal).is_ok(), is_allowed);
            let resolver = Resolver {
                policy: http.policy,
                may_use_proxy: false,
            };
            let found = resolver.resolve("localhost".parse().unwrap()).await;
            assert_eq!(found.is_ok(), is_allowed);
        }
    }
}
