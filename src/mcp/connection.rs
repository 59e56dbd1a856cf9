//! Starts or reaches one MCP server, and ends it.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indexmap::IndexMap;
use rmcp::model::{
    ClientCapabilities, ClientConfig, PaginatedRequestParams, ProtocolVersion, SubscriptionFilter,
    Tool,
};
use rmcp::service::RunningService;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{IntoTransport, StreamableHttpClientTransport};
use rmcp::{ClientLifecycleMode, ClientServiceExt, Peer, RoleClient};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::time::timeout;
use url::Url;

use super::failure::Failure;
use super::guard::{MonitoredTransport, TransportState};
use super::oauth::SignIn;
use crate::config::Address;
use crate::config::tools::{McpSpec, McpTransport};
use crate::net::http;
use crate::process::{Group, Launch, OutputSink, Stdin};
use crate::secrets::{Confinement, Masker, Secrets};
use crate::template::{Variables, expand};
use crate::tool::backend::process_environment;
use crate::tool::output::Capture;

/// How long a server that may not know `server/discover` gets to answer it.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a server that has refused us gets to show that it has the older transport.
const SSE_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_SSE_START_BYTES: usize = 8 * 1024;
const MAX_PAGES: usize = 1000;
/// How long a server gets to exit after its stdin is closed.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
/// How much of a server's stderr is kept. It is far more than is shown, so that a secret at the
/// start of what is shown is seen whole.
const MAX_STDERR_BYTES: usize = 32 * 1024;

/// A running server. Dropping it kills the server, and `close` shuts it down gracefully.
pub struct Connection {
    service: RunningService<RoleClient, ClientConfig>,
    process: Option<Group>,
    pub handle: Handle,
    /// Its requests carry an OAuth token.
    pub sends_token: bool,
}

/// The handle through which a tool calls its server.
#[derive(Clone)]
pub struct Handle {
    pub peer: Peer<RoleClient>,
    pub transport_state: Arc<TransportState>,
    pub stderr: Stderr,
}

/// The end of what a server has written to its stderr.
#[derive(Clone, Default)]
pub struct Stderr(Arc<Mutex<Vec<u8>>>);

/// One try at connecting.
pub struct Attempt<'a> {
    pub spec: &'a McpSpec,
    pub variables: &'a Variables,
    pub sign_in: Option<&'a SignIn>,
    pub secrets: &'a Secrets,
    pub stderr: &'a Stderr,
}

pub fn implementation() -> rmcp::model::Implementation {
    rmcp::model::Implementation::new("atlas-tools", env!("CARGO_PKG_VERSION"))
}

impl Handle {
    pub fn instructions(&self) -> Option<String> {
        self.peer.peer_info()?.instructions.clone()
    }

    /// Returns whether the server says that its list of tools may change.
    pub fn may_change_tools(&self) -> bool {
        let info = self.peer.peer_info();
        info.and_then(|info| info.capabilities.tools.as_ref()?.list_changed)
            .unwrap_or(false)
    }

    /// Lists the tools, each name once. An empty or repeated cursor ends the list.
    pub async fn list_tools(&self) -> Result<Vec<Tool>, Failure> {
        let mut tools = IndexMap::new();
        let mut cursors = HashSet::new();
        let mut request = PaginatedRequestParams::default();
        for _ in 0..MAX_PAGES {
            let page = self.peer.list_tools(Some(request.clone())).await?;
            for tool in page.tools {
                tools.entry(tool.name.clone()).or_insert(tool);
            }
            let cursor = page.next_cursor.unwrap_or_default();
            if cursor.is_empty() || !cursors.insert(cursor.clone()) {
                return Ok(tools.into_values().collect());
            }
            request.cursor = Some(cursor);
        }
        Err(format!("its list of tools has more than {MAX_PAGES} pages").into())
    }
}

impl Connection {
    pub fn is_open(&mut self) -> bool {
        // A child of the server may hold its pipes open after it has died.
        let has_exited = |process: &mut Group| matches!(process.try_wait(), Ok(Some(_)));
        !self.process.as_mut().is_some_and(has_exited)
            && !self.handle.transport_state.has_ended()
            && !self.handle.peer.is_transport_closed()
    }

    /// Ends whatever is left of a server that has died.
    pub async fn end_process(mut self) {
        if let Some(process) = &mut self.process {
            process.end().await;
        }
    }

    /// Closes the server's stdin, waits briefly for it to exit, and then kills it.
    pub async fn close(mut self) {
        let leaving = async {
            let _ = self.service.cancel().await;
            if let Some(process) = &mut self.process {
                let _ = process.wait().await;
            }
        };
        let _ = timeout(SHUTDOWN_TIMEOUT, leaving).await;
        if let Some(process) = &mut self.process {
            process.end().await;
        }
    }

    /// Subscribes to tool list changes, as the protocol revision without `initialize` requires.
    async fn subscribed(self) -> Self {
        let filter = SubscriptionFilter::builder().tools_list_changed().build();
        if self.handle.may_change_tools()
            && let Ok(Ok(mut changes)) =
                timeout(SHUTDOWN_TIMEOUT, self.service.listen(filter)).await
        {
            tokio::spawn(async move { while let Ok(Some(_)) = changes.next().await {} });
        }
        self
    }
}

impl Attempt<'_> {
    pub async fn open(&self) -> Result<(Connection, Vec<Tool>), Failure> {
        let connection = match self.negotiate().await {
            Ok(connection) => connection,
            Err(failure) => return Err(self.diagnose(failure).await),
        };
        let info = connection.service.peer_info();
        let mut tools = Vec::new();
        if info.is_none_or(|info| info.capabilities.tools.is_some()) {
            tools = connection.handle.list_tools().await?;
        }
        Ok((connection, tools))
    }

    /// Replaces a failure to connect, if its cause is that the server has the older transport.
    async fn diagnose(&self, failure: Failure) -> Failure {
        if failure.may_be_older_transport()
            && let Ok(Some(true)) = timeout(SSE_TIMEOUT, self.announces_endpoint()).await
        {
            return Failure::older_transport();
        }
        failure
    }

    /// Returns whether a GET opens a stream with an `endpoint` event, as only HTTP+SSE does.
    async fn announces_endpoint(&self) -> Option<bool> {
        let McpTransport::Http { url, headers } = &self.spec.transport else {
            return None;
        };
        let (url, client) = self.http_client(url, headers).ok()?;
        let mut request = client.get(url).header("accept", "text/event-stream");
        if let Some(sign_in) = self.sign_in {
            request = request.bearer_auth(sign_in.token(self.secrets).await.ok()??);
        }
        let mut response = request.send().await.ok()?.error_for_status().ok()?;
        let mut start = Vec::new();
        while start.len() < MAX_SSE_START_BYTES {
            start.extend(response.chunk().await.ok()??);
            for line in String::from_utf8_lossy(&start).lines() {
                if line.strip_prefix("event:").map(str::trim) == Some("endpoint") {
                    return Some(true);
                }
            }
        }
        Some(false)
    }

    /// Finds a revision that the server speaks. Over stdio, `initialize` comes first, since some
    /// older servers hang or exit on an unknown request.
    async fn negotiate(&self) -> Result<Connection, Failure> {
        let mut may_be_modern = true;
        if matches!(self.spec.transport, McpTransport::Http { .. }) {
            match timeout(PROBE_TIMEOUT, self.discover()).await {
                Ok(Ok(connection)) => return Ok(connection.subscribed().await),
                Ok(Err(failure)) if failure.asks_for_sign_in() => return Err(failure),
                Ok(Err(_)) => may_be_modern = false,
                Err(_) => {}
            }
        }
        match self.connect(ClientLifecycleMode::Initialize).await {
            Err(first) if may_be_modern && first.may_be_modern => match self.discover().await {
                Ok(connection) => Ok(connection.subscribed().await),
                Err(second) if second.asks_for_sign_in() => Err(second),
                Err(_) => Err(first),
            },
            connected => connected,
        }
    }

    async fn discover(&self) -> Result<Connection, Failure> {
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        self.connect(ClientLifecycleMode::Discover { preferred_versions })
            .await
    }

    async fn connect(&self, lifecycle: ClientLifecycleMode) -> Result<Connection, Failure> {
        let argv = match &self.spec.transport {
            McpTransport::Http { url, headers } => {
                return self.connect_over_http(url, headers, lifecycle).await;
            }
            McpTransport::Shell(script) => vec!["sh".into(), "-c".into(), script.clone()],
            McpTransport::Direct(words) => words
                .iter()
                .map(|word| expand(word, self.variables))
                .collect(),
        };
        let process = &self.spec.process;
        let set = process
            .env
            .iter()
            .map(|(name, text)| (name.clone(), expand(text, self.variables)));
        let launch = Launch {
            argv: &argv,
            without_shell: None,
            env: process_environment(process, Confinement::Confined, set, self.secrets),
            cwd: &process.cwd,
            sandbox: None,
        };
        let spawned = launch
            .spawn(Stdin::Piped)
            .map_err(|cause| format!("`{}`: {cause}", argv[0]))?;
        let stdin = spawned.stdin.ok_or("it has no input".to_owned())?;
        tokio::spawn(self.stderr.clone().keep(spawned.stderr));
        self.serve((spawned.stdout, stdin), Some(spawned.group), lifecycle)
            .await
    }

    fn http_client(
        &self,
        url: &str,
        headers: &IndexMap<String, String>,
    ) -> Result<(Url, reqwest::Client), Failure> {
        let url = web_address(url, self.variables)?;
        let headers = headers
            .iter()
            .map(|(name, text)| (name.as_str(), expand(text, self.variables)));
        let client = http::builder(&Address::exactly(url.clone()), headers)
            .and_then(|builder| http::build(builder.redirect(http::redirects_within_origin())));
        Ok((url, client.map_err(|error| error.in_full())?))
    }

    async fn connect_over_http(
        &self,
        url: &str,
        headers: &IndexMap<String, String>,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Connection, Failure> {
        let (url, client) = self.http_client(url, headers)?;
        let config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        if let Some(sign_in) = self.sign_in {
            let client = sign_in.authorize(client).await?;
            let transport = StreamableHttpClientTransport::with_client(client, config);
            return self.serve(transport, None, lifecycle).await;
        }
        let transport = StreamableHttpClientTransport::with_client(client, config);
        self.serve(transport, None, lifecycle).await
    }

    async fn serve<E: std::error::Error + Send + Sync + 'static, A>(
        &self,
        transport: impl IntoTransport<RoleClient, E, A>,
        process: Option<Group>,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Connection, Failure> {
        let transport_state = Arc::new(TransportState::default());
        let guarded = MonitoredTransport {
            inner: transport.into_transport(),
            transport_state: transport_state.clone(),
        };
        let client = ClientConfig::new(ClientCapabilities::default(), implementation())
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let service = client.serve_with_lifecycle(guarded, lifecycle).await?;
        let handle = Handle {
            peer: service.peer().clone(),
            transport_state,
            stderr: self.stderr.clone(),
        };
        Ok(Connection {
            service,
            process,
            handle,
            sends_token: self.sign_in.is_some(),
        })
    }
}

/// Expands and parses a server's `url`.
pub fn web_address(url: &str, variables: &Variables) -> Result<Url, String> {
    let url = Url::parse(expand(url, variables).trim()).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or_else(|| "its `url` is not a web address".into())
}

impl Stderr {
    /// Returns the last few lines, with secrets masked.
    pub async fn last_lines(&self, masker: &Rc<Masker>) -> Option<String> {
        // The last output of an exiting server may still be in the pipe.
        tokio::time::sleep(Duration::from_millis(50)).await;
        let capture = Capture::new(0, masker);
        capture.write(&self.0.lock().ok()?).ok()?;
        capture.close();
        capture.into_text().last_lines()
    }

    async fn keep(self, mut pipe: Receiver) {
        let mut buffer = [0; 4096];
        while let Ok(read @ 1..) = pipe.read(&mut buffer).await
            && let Ok(mut kept) = self.0.lock()
        {
            kept.extend(&buffer[..read]);
            let excess = kept.len().saturating_sub(MAX_STDERR_BYTES);
            kept.drain(..excess);
        }
    }
}
