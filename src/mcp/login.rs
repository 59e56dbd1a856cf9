//! Signs in to a server through a browser, and receives the browser's redirect.

use std::net::Ipv4Addr;
use std::rc::Rc;

use indexmap::IndexSet;
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig,
};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

use super::failure::Failure;
use super::oauth::Account;
use super::server::Server;
use super::token_file::Saved;
use crate::config::Environment;
use crate::config::tools::McpSpec;
use crate::secrets::Secrets;
use crate::text::{clip, program};
use crate::types::error::{Error, ErrorKind, Result};

const MAX_REQUEST_BYTES: u64 = 64 * 1024;

/// A sign-in that waits for the user's consent.
pub struct Login {
    /// The page that the user must open.
    pub address: String,
    account: Account,
    manager: AuthorizationManager,
    store: InMemoryCredentialStore,
    saved: Saved,
    listener: TcpListener,
    redirect: Url,
}

/// Forgets the sign-in to a server. Returns whether there was one.
pub async fn logout(
    spec: &Rc<McpSpec>,
    secrets: &Secrets,
    environment: &Environment,
) -> Result<bool> {
    let server = Server::new(spec, secrets, environment).await?;
    let account = account_of(&server)?;
    account.file.remove().await.map_err(failed)
}

impl Login {
    /// Finds the authorization server, registers with it if need be, and starts to listen.
    pub async fn begin(
        spec: &Rc<McpSpec>,
        secrets: &Secrets,
        environment: &Environment,
    ) -> Result<Self> {
        let server = Server::new(spec, secrets, environment).await?;
        let account = account_of(&server)?;
        let earlier = account.file.read();
        let challenge = server.challenge(secrets).await?;
        let challenge = challenge.or(earlier.challenge.clone());
        let store = InMemoryCredentialStore::new();
        let discovered = account.discover(challenge.as_deref(), &store).await;
        let (mut manager, metadata) = discovered.map_err(failed)?;

        let issuer = metadata.issuer.unwrap_or(metadata.token_endpoint);
        let mut granted = Vec::new();
        match earlier.credentials {
            Some(old) if old.issuer.as_ref() == Some(&issuer) => granted = old.granted_scopes,
            // The client's secret was meant for the earlier one.
            Some(_) if account.settings.client_id.is_some() => {
                let message = format!("`{}` has a new authorization server, {issuer}", spec.name);
                return Err(Error::failed(ErrorKind::McpServer, message).hint(format!(
                    "if `oauth.client_id` belongs there, first run `{} logout {}`",
                    program(),
                    spec.name
                )));
            }
            _ => {}
        }
        let mut scopes = IndexSet::<String>::from_iter(account.settings.scopes.clone());
        if scopes.is_empty() {
            scopes.extend(manager.select_initial_scopes(&[]).await);
            scopes.extend(granted);
            scopes.extend(account.scopes_in(earlier.challenge.as_deref()));
        } else {
            // Some servers give a refresh token only to a client that asks for this.
            let offered = metadata.scopes_supported.into_iter().flatten();
            scopes.extend(offered.filter(|scope| scope == "offline_access"));
        }
        let scopes = Vec::from_iter(scopes.iter().map(String::as_str));

        let (listener, redirect) = listen(account.settings.callback_port.unwrap_or(0)).await?;
        let mut client_secret = None;
        if let Some(id) = &account.settings.client_id {
            let mut client = OAuthClientConfig::new(id, redirect.as_str());
            client.client_secret = account.settings.client_secret.clone();
            manager.configure_client(client).map_err(failed)?;
        } else {
            let registering = manager.register_client("atlas-tools", redirect.as_str(), &scopes);
            client_secret = registering.await.map_err(failed)?.client_secret;
        }
        let address = manager.get_authorization_url(&scopes).await;
        let address = address.map_err(failed)?;
        // The server chose this address, and a browser would also open a file or start a program.
        account.check_is_encrypted(&address).map_err(failed)?;
        let saved = Saved {
            credentials: None,
            client_secret,
            challenge,
        };
        saved.mask(secrets);
        Ok(Self {
            address,
            account,
            manager,
            store,
            saved,
            listener,
            redirect,
        })
    }

    /// Waits for the browser to come back, and returns the address that it asked for.
    pub async fn wait_for_redirect(&self) -> Result<String> {
        let state = parameter(&self.address, "state");
        // A browser may open connections that it never uses, so none may hold up the others.
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    let (stream, _) = accepted.map_err(cannot_listen)?;
                    connections.spawn(answer(stream, self.redirect.clone(), state.clone()));
                }
                Some(answered) = connections.join_next() => {
                    if let Ok(Some(address)) = answered {
                        return Ok(address);
                    }
                }
            }
        }
    }

    /// Exchanges the code in the address that the browser was sent to, and saves the tokens.
    pub async fn finish(mut self, redirected_to: &str) -> Result<()> {
        if parameter(redirected_to, "state") != parameter(&self.address, "state") {
            let message = "that address is not the result of this sign-in";
            return Err(Error::usage(ErrorKind::Input, message).hint(format!(
                "try again, and paste the whole address that begins with {}",
                self.redirect
            )));
        }
        if let Some(error) = parameter(redirected_to, "error") {
            let reason = parameter(redirected_to, "error_description").unwrap_or(error);
            let message = format!("the sign-in was refused: {}", clip(&reason, 400));
            return Err(Error::failed(ErrorKind::McpServer, message));
        }
        self.exchange(redirected_to).await.map_err(failed)
    }

    async fn exchange(&mut self, redirected_to: &str) -> Result<(), AuthError> {
        let callback = AuthorizationCallback::from_redirect_url(redirected_to)?;
        let issuer = callback.issuer.as_deref();
        self.manager
            .exchange_code_for_token_with_issuer(&callback.code, &callback.csrf_token, issuer)
            .await?;
        self.saved.credentials = self.store.load().await?;
        let _lock = self.account.file.lock().await?;
        self.account.file.write(&self.saved)
    }
}

/// Returns the server's account, or explains why the server has no use for `login`.
fn account_of(server: &Server) -> Result<Account> {
    let reason = match server.account() {
        Some(account) if !account.uses_client_credentials() => return Ok(account.clone()),
        Some(_) => "it gets its own token in each run, with `grant = \"client_credentials\"`",
        None => "that is for a server with a `url` and no `Authorization` header",
    };
    let message = format!("`{}` takes no sign-in: {reason}", server.spec.name);
    Err(Error::usage(ErrorKind::McpServer, message))
}

/// Listens on a port of this machine, and returns the address for the browser to come back to.
async fn listen(port: u16) -> Result<(TcpListener, Url)> {
    let binding = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
    let listener = binding.await.map_err(cannot_listen)?;
    let address = listener.local_addr().map_err(cannot_listen)?;
    let redirect = Url::parse(&format!("http://{address}/callback"));
    Ok((listener, redirect.map_err(|cause| failed(cause.into()))?))
}

/// Answers one request. Returns its address if it is the redirect that carries `state`.
async fn answer(mut stream: TcpStream, base: Url, state: Option<String>) -> Option<String> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let request_line = lines.next_line().await.ok()??;
    // Closing with headers unread would reset the connection, and the page would be lost.
    while !lines.next_line().await.ok()??.is_empty() {}
    let address = String::from(base.join(request_line.split(' ').nth(1)?).ok()?);
    let is_redirect = parameter(&address, "state") == state;
    let (status, page) = if is_redirect {
        (
            "200 OK",
            "You can close this page and return to atlas-tools.",
        )
    } else {
        (
            "404 Not Found",
            "This is not the sign-in that atlas-tools is waiting for.",
        )
    };
    let response = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\n\
         connection: close\r\n\r\n{page}",
        page.len()
    );
    let _ = stream.write_all(response.as_bytes()).await;
    is_redirect.then_some(address)
}

fn parameter(address: &str, name: &str) -> Option<String> {
    let url = Url::parse(address).ok()?;
    let (_, value) = url.query_pairs().find(|(key, _)| key == name)?;
    Some(value.into_owned())
}

fn cannot_listen(cause: std::io::Error) -> Error {
    let message = format!("cannot listen for the browser: {cause}");
    Error::failed(ErrorKind::System, message)
        .hint("if `oauth.callback_port` is set, end the program that is using that port")
}

fn failed(error: AuthError) -> Error {
    let hint = match error {
        AuthError::RegistrationFailed(_) => {
            "register a client with the service and set `oauth.client_id`, or give a token in \
             `headers`"
        }
        AuthError::CredentialStoreError(_) => "check that the data folder can be written",
        AuthError::AuthorizationServerMismatch { .. } | AuthError::PkceUnsupported => {
            "that is not safe, so tell whoever runs the server"
        }
        AuthError::AuthorizationServerMissingIssuer { .. } => {
            "if you trust the sign-in page, set `oauth.allow_missing_issuer = true`; a server \
             that promises `iss` must still send it"
        }
        AuthError::TokenExchangeFailed(_) => "try again, and check any `oauth.client_secret`",
        _ => {
            "check the server's `url` and `oauth`; on a private network, set \
             `oauth.private_network = true`"
        }
    };
    Error::failed(ErrorKind::McpServer, clip(&Failure::from(error).cause, 600)).hint(hint)
}
