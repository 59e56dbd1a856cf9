//! Keeps an OAuth token fresh during a run. The protocol itself is `rmcp`'s.
//!
//! Left to itself, `rmcp` would refresh once in each process, and we would not see the new token
//! in time to mask it. So its transport is given only the access token, and renewal happens here.

use std::sync::Arc;

use rmcp::transport::auth::{
    AuthClient, AuthError, AuthorizationManager, AuthorizationMetadata, ClientCredentialsConfig,
    CredentialStore, InMemoryCredentialStore, OAuthClientConfig, WWWAuthenticateParams,
};
use tokio::sync::Mutex;
use url::Url;

use super::oauth_http::OAuthHttp;
use super::refreshes::Refresh;
use super::token_file::{FOLDER, Saved, TokenFile};
use crate::config::tools::{Grant, McpSpec, OAuth};
use crate::config::{Address, Environment};
use crate::secrets::Secrets;
use crate::template::{Variables, expand};
use crate::text::digest;

/// Who signs in to which server.
#[derive(Clone)]
pub struct Account {
    pub url: Url,
    /// The `oauth` table, with its variables expanded.
    pub settings: OAuth,
    pub file: TokenFile,
}

/// A run's sign-in to one server.
pub struct SignIn {
    pub account: Account,
    /// It is locked during a renewal, so that concurrent calls cause only one.
    current: Mutex<Saved>,
    /// Where the transport finds the access token for each request.
    for_transport: InMemoryCredentialStore,
}

impl Account {
    /// Returns `None` if there is no data folder.
    pub fn new(
        spec: &McpSpec,
        url: Url,
        variables: &Variables,
        environment: &Environment,
    ) -> Option<Self> {
        let mut settings = spec.oauth.clone().unwrap_or_default();
        let texts = [&mut settings.client_id, &mut settings.client_secret];
        for text in texts.into_iter().flatten() {
            *text = expand(text, variables).trim().to_owned();
        }
        // The address is part of the file's name, so no other server can be given its tokens.
        let key = digest(serde_json::json!([spec.name, url, settings.client_id]).to_string());
        let path = environment
            .data_path(&format!("{FOLDER}/{key}.json"))
            .ok()?;
        Some(Self {
            url,
            settings,
            file: TokenFile(path),
        })
    }

    pub fn uses_client_credentials(&self) -> bool {
        self.settings.grant == Grant::ClientCredentials
    }

    fn http(&self) -> OAuthHttp {
        OAuthHttp::new(&self.url, self.settings.private_network)
    }

    /// Finds the authorization server, and returns a manager that saves tokens to `store`.
    pub async fn discover(
        &self,
        challenge: Option<&str>,
        store: &InMemoryCredentialStore,
    ) -> Result<(AuthorizationManager, AuthorizationMetadata), AuthError> {
        self.check_is_encrypted(self.url.as_str())?;
        let mut manager = self.http().manager(&self.url).await?;
        manager.set_allow_missing_response_issuer(self.settings.allow_missing_issuer);
        manager.set_credential_store(store.clone());
        let resolution = manager.resolve_metadata_from_challenge(challenge).await?;
        let metadata = resolution.metadata;
        self.check_is_encrypted(&metadata.token_endpoint)?;
        // On a private network, nothing checks these two when they are used.
        self.http().check(&Url::parse(&metadata.token_endpoint)?)?;
        if let Some(Ok(url)) = metadata.registration_endpoint.as_deref().map(Url::parse) {
            self.http().check(&url)?;
        }
        manager.set_metadata(metadata.clone());
        Ok((manager, metadata))
    }

    /// Refuses an address that is not a web address, or at which a token could be overheard.
    pub fn check_is_encrypted(&self, address: &str) -> Result<(), AuthError> {
        let url = Url::parse(address)?;
        let is_private = self.settings.private_network || Address::exactly(url.clone()).is_local();
        if url.scheme() == "https" || (url.scheme() == "http" && is_private) {
            return Ok(());
        }
        let host = url.host_str().unwrap_or_default();
        let problem = format!("{}://{host} is not an https address", url.scheme());
        Err(AuthError::AuthorizationFailed(problem))
    }

    /// Returns the scopes that a `WWW-Authenticate` header asks for.
    pub fn scopes_in(&self, challenge: Option<&str>) -> Vec<String> {
        let parsed = WWWAuthenticateParams::parse(challenge.unwrap_or_default(), &self.url);
        let scopes = parsed.scope.unwrap_or_default();
        scopes.split_whitespace().map(str::to_owned).collect()
    }

    /// Gets a token with the client's own credentials. It is not written to disk.
    async fn request_token(&self, challenge: Option<String>) -> Result<Saved, AuthError> {
        let store = InMemoryCredentialStore::new();
        let (mut manager, _) = self.discover(challenge.as_deref(), &store).await?;
        let mut scopes = self.settings.scopes.clone();
        if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
            // This grant has no refresh tokens.
            scopes.retain(|scope| scope != "offline_access");
        }
        let client = ClientCredentialsConfig::ClientSecret {
            client_id: self.settings.client_id.clone().unwrap_or_default(),
            client_secret: self.settings.client_secret.clone().unwrap_or_default(),
            scopes,
            resource: Some(self.url.to_string()),
        };
        manager.validate_client_credentials_metadata(&client)?;
        manager.configure_client_credentials(&client)?;
        manager.exchange_client_credentials(&client).await?;
        Ok(Saved {
            credentials: store.load().await?,
            client_secret: None,
            challenge,
        })
    }

    /// Refreshes the saved token, unless another process has already replaced `stale`.
    async fn refresh(self, stale: Option<String>) -> Result<Saved, AuthError> {
        let _lock = self.file.lock().await?;
        let mut saved = self.file.read();
        let token = saved.access_token();
        let is_replaced = token != stale && !saved.is_expired();
        let Some(credentials) = saved.credentials.clone() else {
            return Ok(saved);
        };
        if token.is_none() || is_replaced {
            return Ok(saved);
        }

        let store = InMemoryCredentialStore::new();
        let (mut manager, _) = self.discover(saved.challenge.as_deref(), &store).await?;
        let mut client = OAuthClientConfig::new(&credentials.client_id, self.url.as_str());
        client.client_secret = (self.settings.client_secret).or(saved.client_secret.clone());
        manager.configure_client(client)?;
        store.save(credentials.clone()).await?;
        let _refresh = Refresh::begin();
        // Entra needs `scope`, and some other servers refuse it.
        manager.set_refresh_scopes(&credentials.granted_scopes);
        let mut refreshed = manager.refresh_token().await;
        if let Err(AuthError::TokenRefreshFailed(cause)) = &refreshed
            && !credentials.granted_scopes.is_empty()
            && (cause.contains("invalid_scope") || cause.contains("invalid_request"))
        {
            manager.set_refresh_scopes(Vec::<String>::new());
            refreshed = manager.refresh_token().await;
        }
        match refreshed {
            Ok(_) => saved.credentials = store.load().await?,
            Err(AuthError::TokenRefreshRejected(_)) => {
                let mut credentials = credentials;
                credentials.token_response = None;
                saved.credentials = Some(credentials);
            }
            // There is no refresh token, or it belongs to another authorization server.
            Err(AuthError::AuthorizationRequired) => return Ok(saved),
            Err(error) => return Err(error),
        }
        self.file.write(&saved)?;
        Ok(saved)
    }
}

impl SignIn {
    /// Reads what `login` has saved. It contacts nothing.
    pub async fn load(account: Account, secrets: &Secrets) -> Result<Self, AuthError> {
        if let Some(secret) = &account.settings.client_secret {
            secrets.learn_credential("client_secret", secret);
        }
        let mut saved = Saved::default();
        if !account.uses_client_credentials() {
            saved = account.file.read();
        }
        let sign_in = Self {
            account,
            current: Mutex::new(saved.clone()),
            for_transport: InMemoryCredentialStore::new(),
        };
        sign_in.publish(&saved, secrets).await?;
        Ok(sign_in)
    }

    /// Returns the token that requests carry, after renewing it if it has expired.
    pub async fn token(&self, secrets: &Secrets) -> Result<Option<String>, AuthError> {
        let mut current = self.current.lock().await;
        if current.is_expired() {
            self.renew(&mut current, secrets).await?;
        }
        Ok(current.access_token())
    }

    /// Tries to replace the token that the server has `rejected`. Returns whether there is a new one.
    pub async fn replace(
        &self,
        rejected: Option<String>,
        challenge: Option<&str>,
        secrets: &Secrets,
    ) -> Result<bool, AuthError> {
        let mut current = self.current.lock().await;
        if current.access_token() == rejected {
            if let Some(challenge) = challenge {
                current.challenge = Some(challenge.to_owned());
            }
            self.renew(&mut current, secrets).await?;
        }
        let token = current.access_token();
        Ok(token.is_some() && token != rejected)
    }

    /// Saves a refusal for the next `login`. Returns whether a newer sign-in was found instead.
    pub async fn record_challenge(
        &self,
        rejected: Option<String>,
        challenge: &str,
        secrets: &Secrets,
    ) -> Result<bool, AuthError> {
        let mut current = self.current.lock().await;
        let file = &self.account.file;
        let _lock = file.lock().await?;
        let mut saved = file.read();
        let token = saved.access_token();
        if token.is_some() && token != rejected {
            self.publish(&saved, secrets).await?;
            *current = saved;
            return Ok(true);
        }
        saved.challenge = Some(challenge.to_owned());
        file.write(&saved)?;
        Ok(false)
    }

    /// Wraps `client`, so that each of its requests carries the current token.
    pub async fn authorize(
        &self,
        client: reqwest::Client,
    ) -> Result<AuthClient<reqwest::Client>, AuthError> {
        // This manager only hands out the token, so it needs no client for a private network.
        let (url, http) = (self.account.url.clone(), Arc::new(self.account.http()));
        let mut manager = AuthorizationManager::new_with_oauth_http_client(url, http).await?;
        manager.set_credential_store(self.for_transport.clone());
        Ok(AuthClient::new(client, manager))
    }

    async fn renew(&self, current: &mut Saved, secrets: &Secrets) -> Result<(), AuthError> {
        let renewed = if self.account.uses_client_credentials() {
            let challenge = current.challenge.clone();
            self.account.request_token(challenge).await?
        } else {
            // A refresh token may work only once, so its successor is saved even if the call is
            // given up meanwhile.
            let refreshing = tokio::spawn(self.account.clone().refresh(current.access_token()));
            let joined = refreshing.await;
            joined.map_err(|cause| AuthError::InternalError(cause.to_string()))??
        };
        self.publish(&renewed, secrets).await?;
        *current = renewed;
        Ok(())
    }

    /// Masks the tokens, and only then lets the transport send the access token.
    async fn publish(&self, saved: &Saved, secrets: &Secrets) -> Result<(), AuthError> {
        saved.mask(secrets);
        let Some(mut credentials) = saved.credentials.clone() else {
            return self.for_transport.clear().await;
        };
        // With no known age, the transport takes the token as it is.
        credentials.token_received_at = None;
        self.for_transport.save(credentials).await
    }
}
