//! One MCP server for the length of a run. It is started again if it dies, and kept signed in.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use rmcp::model::Tool;
use tokio::sync::Mutex;

use super::connection::{Attempt, Connection, Handle, Stderr, web_address};
use super::failure::{Failure, Refusal};
use super::oauth::{Account, SignIn};
use crate::config::Environment;
use crate::config::tools::{McpSpec, McpTransport};
use crate::secrets::Secrets;
use crate::template::{Variables, variables_in};
use crate::text::{clip, program};
use crate::tool::backend::{TOOLS_DIR, look_up};
use crate::types::error::{Error, ErrorKind, Result};

/// A short `timeout` is meant for calls; `npx` needs longer than that to start.
const MIN_START_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_RESTARTS: usize = 3;
const RESTART_WINDOW: Duration = Duration::from_secs(60);

pub struct Server {
    pub spec: Rc<McpSpec>,
    variables: Variables,
    /// `None` if OAuth does not apply to this server.
    sign_in: Option<SignIn>,
    /// It is locked during a restart, so that concurrent calls cause only one.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    connection: Option<Connection>,
    /// When the recent restarts were tried.
    restarts: VecDeque<Instant>,
}

impl Server {
    /// Looks up the server's variables and its saved sign-in. It starts and contacts nothing.
    pub async fn new(
        spec: &Rc<McpSpec>,
        secrets: &Secrets,
        environment: &Environment,
    ) -> Result<Self> {
        let variables = variables_of(spec, secrets).map_err(|error| Error {
            hints: error.hints.clone(),
            ..did_not_start(spec, &error.message, secrets)
        })?;
        let mut sign_in = None;
        if let McpTransport::Http { url, .. } = &spec.transport
            && !spec.has_authorization_header()
            && let Ok(url) = web_address(url, &variables)
            && let Some(account) = Account::new(spec, url, &variables, environment)
        {
            let loaded = SignIn::load(account, secrets).await;
            sign_in =
                Some(loaded.map_err(|cause| did_not_start(spec, &cause.to_string(), secrets))?);
        }
        Ok(Self {
            spec: spec.clone(),
            variables,
            sign_in,
            state: Mutex::default(),
        })
    }

    pub fn account(&self) -> Option<&Account> {
        Some(&self.sign_in.as_ref()?.account)
    }

    pub async fn start(&self, secrets: &Secrets) -> Result<(Handle, Vec<Tool>)> {
        let stderr = Stderr::default();
        match self.open(secrets, &stderr).await {
            Ok((connection, tools)) => {
                let handle = connection.handle.clone();
                self.state.lock().await.connection = Some(connection);
                Ok((handle, tools))
            }
            Err(failure) => Err(self.explain(failure, &stderr, secrets).await),
        }
    }

    /// Returns the connection without checking that it is alive, or `None` during a restart.
    pub fn current(&self) -> Option<Handle> {
        let state = self.state.try_lock().ok()?;
        Some(state.connection.as_ref()?.handle.clone())
    }

    /// Returns a live connection, and the token that it will send.
    pub async fn connect(&self, secrets: &Secrets) -> Result<(Handle, Option<String>), Failure> {
        let token = self.token(secrets).await?;
        let mut state = self.state.lock().await;
        if let Some(connection) = &mut state.connection
            && connection.is_open()
            && (connection.sends_token || token.is_none())
        {
            return Ok((connection.handle.clone(), token));
        }
        if let Some(connection) = state.connection.take() {
            connection.end_process().await;
        }
        state.restarts.retain(|at| at.elapsed() < RESTART_WINDOW);
        if state.restarts.len() >= MAX_RESTARTS {
            return Err(format!("it has been restarted {MAX_RESTARTS} times in a minute").into());
        }
        state.restarts.push_back(Instant::now());
        let stderr = Stderr::default();
        let connection = match self.open(secrets, &stderr).boxed_local().await {
            Ok((connection, _)) => connection,
            Err(mut failure) => {
                if let Some(lines) = stderr.last_lines(&secrets.masker).await {
                    failure.cause = format!("{}, after printing: {lines}", failure.cause);
                }
                return Err(failure);
            }
        };
        let handle = connection.handle.clone();
        handle.transport_state.mark_tools_changed();
        state.connection = Some(connection);
        Ok((handle, self.token(secrets).await?))
    }

    /// Tries to get a token that is better than the `rejected` one. If it cannot, it returns the
    /// failure, with a hint.
    pub async fn recover(
        &self,
        mut failure: Failure,
        rejected: Option<String>,
        secrets: &Secrets,
    ) -> Result<(), Failure> {
        let (Some(sign_in), Some(refusal)) = (&self.sign_in, &failure.refusal) else {
            return Err(failure);
        };
        let account = &sign_in.account;
        let challenge = failure.challenge.as_deref();
        let has_credentials = rejected.is_some() || account.uses_client_credentials();
        if *refusal == Refusal::Unauthorized && has_credentials {
            if sign_in
                .replace(rejected.clone(), challenge, secrets)
                .await?
            {
                return Ok(());
            }
        } else if let Some(challenge) = challenge
            && !account.uses_client_credentials()
            // A folder that cannot be written must not hide the hint.
            && let Ok(true) = sign_in.record_challenge(rejected, challenge, secrets).await
        {
            return Ok(());
        }
        let scopes = account.scopes_in(challenge).join(" ");
        if *refusal == Refusal::Forbidden && !scopes.is_empty() {
            failure.cause = format!("{}, and asks for the scope `{scopes}`", failure.cause);
        }
        Err(failure)
    }

    pub fn sign_in_hint(&self) -> String {
        let login = format!("`{} login {}`", program(), self.spec.name);
        let headers = "headers = { Authorization = \"Bearer ${TOKEN}\" }";
        match self.account() {
            None => format!("give it a valid token in `headers`, or remove that and run {login}"),
            Some(account) if account.uses_client_credentials() => {
                "check `client_id`, `client_secret` and `scopes` in its `oauth` table".to_owned()
            }
            Some(account) if !account.settings.scopes.is_empty() => {
                format!("check `oauth.scopes` and run {login}, or give it a token in `headers`")
            }
            Some(_) => format!("run {login}, or give it a token in `headers`, as in {headers}"),
        }
    }

    /// Connects without a token, and returns the `WWW-Authenticate` header of the refusal, if any.
    pub async fn challenge(&self, secrets: &Secrets) -> Result<Option<String>> {
        let stderr = Stderr::default();
        match self.open_once(None, secrets, &stderr).await {
            Ok((connection, _)) => {
                connection.close().await;
                Ok(None)
            }
            Err(failure) if failure.refusal.is_some() => Ok(failure.challenge),
            Err(failure) => Err(self.explain(failure, &stderr, secrets).await),
        }
    }

    /// Shuts the server down gracefully.
    pub async fn close(&self) {
        let connection = self.state.lock().await.connection.take();
        if let Some(connection) = connection {
            connection.close().await;
        }
    }

    async fn token(&self, secrets: &Secrets) -> Result<Option<String>, Failure> {
        match &self.sign_in {
            Some(sign_in) => Ok(sign_in.token(secrets).boxed_local().await?),
            None => Ok(None),
        }
    }

    /// Connects, and tries once more if a refused token could be replaced.
    async fn open(
        &self,
        secrets: &Secrets,
        stderr: &Stderr,
    ) -> Result<(Connection, Vec<Tool>), Failure> {
        let mut may_retry = true;
        loop {
            let token = self.token(secrets).await?;
            let sign_in = self.sign_in.as_ref().filter(|_| token.is_some());
            match self.open_once(sign_in, secrets, stderr).await {
                Err(failure) if may_retry => self.recover(failure, token, secrets).await?,
                opened => return opened,
            }
            may_retry = false;
        }
    }

    async fn open_once(
        &self,
        sign_in: Option<&SignIn>,
        secrets: &Secrets,
        stderr: &Stderr,
    ) -> Result<(Connection, Vec<Tool>), Failure> {
        let attempt = Attempt {
            spec: &self.spec,
            variables: &self.variables,
            sign_in,
            secrets,
            stderr,
        };
        let limit = self.spec.limits.timeout.max(MIN_START_TIMEOUT);
        let opened = tokio::time::timeout(limit, attempt.open()).await;
        opened.unwrap_or_else(|_| {
            let limit = humantime::format_duration(limit);
            Err(format!("it did not answer within {limit}").into())
        })
    }

    async fn explain(&self, failure: Failure, stderr: &Stderr, secrets: &Secrets) -> Error {
        let hint = if failure.refusal.is_some() {
            self.sign_in_hint()
        } else if let Some(hint) = failure.hint {
            hint.to_owned()
        } else if let Some(lines) = stderr.last_lines(&secrets.masker).await {
            format!("its stderr ends with:\n{lines}")
        } else {
            "try its command or address by hand".to_owned()
        };
        did_not_start(&self.spec, &failure.cause, secrets).hint(hint)
    }
}

fn did_not_start(spec: &McpSpec, cause: &str, secrets: &Secrets) -> Error {
    let cause = secrets.masker.masked(cause);
    let message = format!(
        "the MCP server `{}` did not start: {}",
        spec.name,
        clip(&cause, 400)
    );
    Error {
        kind: ErrorKind::McpServer,
        ..spec.location.error(message, "")
    }
}

/// Looks up every `${NAME}` in a server's configuration.
fn variables_of(spec: &McpSpec, secrets: &Secrets) -> Result<Variables> {
    let names = spec.texts().into_iter().flat_map(variables_in).flatten();
    let folder = spec.process.folder.to_string_lossy().into_owned();
    look_up(
        names,
        Variables::from([(TOOLS_DIR.into(), folder)]),
        &spec.process.pass_env,
        secrets,
    )
}
