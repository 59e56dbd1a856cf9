//! Starts MCP servers, lists their tools, and ends them.

use std::collections::HashSet;
use std::io::{self, Write};
use std::process::Stdio;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use indexmap::IndexMap;
use rmcp::model::{ClientCapabilities, ClientConfig};
use rmcp::service::RunningService;
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::tool::describe;
use crate::config::{Address, Environment, McpSpec, McpTransport, Secrets};
use crate::process::{Capture, Group, Launch};
use crate::provider::http;
use crate::secrets::Masker;
use crate::text::digest;
use crate::tool::{Tool, command_environment};
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, with_causes};

/// A short `timeout` is meant for calls; `npx` needs longer than that to start.
const SHORTEST_START: Duration = Duration::from_secs(15);
/// How long a server gets to end by itself once its input is closed.
const FAREWELL: Duration = Duration::from_millis(300);

type Service = RunningService<RoleClient, ClientConfig>;

/// The servers of one run. Dropping them kills them; `close` is polite.
#[derive(Default)]
pub struct Servers(Vec<Server>);

#[derive(Default)]
struct Server {
    service: Option<Service>,
    process: Option<Group>,
    stderr: Stderr,
}

/// The end of what a server has written to its stderr.
#[derive(Clone, Default)]
pub struct Stderr(Option<Arc<Mutex<Capture>>>);

impl Stderr {
    pub async fn last_lines(&self, masker: &Masker) -> Option<String> {
        // A dying server's last words may still be in the pipe.
        tokio::time::sleep(Duration::from_millis(50)).await;
        self.0.as_ref()?.lock().ok()?.last_lines(masker)
    }
}

impl Servers {
    /// Starts the servers side by side. Their tools get names that are not in `taken`.
    pub async fn start(
        &mut self,
        specs: &[Rc<McpSpec>],
        mut taken: HashSet<String>,
        secrets: &Secrets,
        environment: &Environment,
        stop: &Cancellation,
    ) -> Result<Vec<Tool>> {
        self.0.resize_with(specs.len(), Server::default);
        let starting = self
            .0
            .iter_mut()
            .zip(specs)
            .map(|(server, spec)| server.start(spec, secrets, environment));
        let listings = stop
            .unless_stopped(futures_util::future::try_join_all(starting))
            .await?;
        let mut tools = Vec::new();
        for ((server, spec), listing) in self.0.iter().zip(specs).zip(listings) {
            let Some(service) = &server.service else {
                continue;
            };
            for listed in listing.into_iter().filter(|listed| {
                spec.only
                    .as_ref()
                    .is_none_or(|only| only.is_match(&*listed.name))
            }) {
                let name = wire_name(&spec.name, &listed.name, &mut taken);
                tools.push(describe(
                    name,
                    &listed,
                    spec,
                    service.peer().clone(),
                    server.stderr.clone(),
                ));
            }
        }
        Ok(tools)
    }

    pub async fn close(self) {
        join_all(self.0.into_iter().map(Server::close)).await;
    }
}

impl Server {
    async fn start(
        &mut self,
        spec: &McpSpec,
        secrets: &Secrets,
        environment: &Environment,
    ) -> Result<Vec<rmcp::model::Tool>> {
        let limit = spec.rules.timeout.max(SHORTEST_START);
        let cause = match timeout(limit, self.connect(spec, secrets, environment)).await {
            Ok(Ok(tools)) => return Ok(tools),
            Ok(Err(cause)) => with_causes(&*cause),
            Err(_) => format!(
                "it did not answer within {}",
                humantime::format_duration(limit)
            ),
        };
        let cause = crate::text::clip(&secrets.masker.masked(&cause), 400).into_owned();
        let error = Error {
            kind: ErrorKind::McpServer,
            ..spec.location.error(
                format!("the MCP server `{}` did not start: {cause}", spec.name),
                "",
            )
        };
        Err(match self.stderr.last_lines(&secrets.masker).await {
            Some(lines) => error.hint(format!("its stderr ends with:\n{lines}")),
            None => error.hint("try its command or address by hand"),
        })
    }

    async fn connect(
        &mut self,
        spec: &McpSpec,
        secrets: &Secrets,
        environment: &Environment,
    ) -> Result<Vec<rmcp::model::Tool>, Box<dyn std::error::Error>> {
        let client = ClientConfig::new(ClientCapabilities::default(), super::implementation());
        let service = match &spec.transport {
            McpTransport::Command(argv) => {
                let env = command_environment(
                    secrets.environment(true, &spec.pass_env),
                    &spec.folder,
                    spec.env.clone(),
                );
                let started = Launch {
                    argv,
                    env,
                    cwd: &spec.cwd,
                    sandbox: None,
                }
                .start(Stdio::piped());
                let child = &mut self
                    .process
                    .insert(started.map_err(|cause| format!("`{}`: {cause}", argv[0]))?)
                    .child;
                let (Some(stdin), Some(stdout), Some(stderr)) =
                    (child.stdin.take(), child.stdout.take(), child.stderr.take())
                else {
                    return Err("it has no pipes".into());
                };
                let capture = Arc::new(Mutex::new(Capture::new(4096, &secrets.masker)));
                self.stderr = Stderr(Some(capture.clone()));
                tokio::spawn(keep_stderr(stderr, capture));
                client.serve((stdout, stdin)).await?
            }
            McpTransport::Http { url, headers } => {
                let http = http::client(
                    &Address::exactly(url.clone()),
                    expand(headers, environment)?,
                    environment,
                );
                let http = http.map_err(|error| error.in_full())?;
                client
                    .serve(StreamableHttpClientTransport::with_client(
                        http,
                        StreamableHttpClientTransportConfig::with_uri(url.as_str()),
                    ))
                    .await?
            }
        };
        let service = self.service.insert(service);
        let has_tools = service
            .peer_info()
            .is_none_or(|info| info.capabilities.tools.is_some());
        Ok(if has_tools {
            service.list_all_tools().await?
        } else {
            Vec::new()
        })
    }

    async fn close(self) {
        if let Some(service) = self.service {
            let _ = timeout(FAREWELL, service.cancel()).await;
        }
        if let Some(mut process) = self.process {
            let _ = timeout(FAREWELL, process.child.wait()).await;
            process.end().await;
        }
    }
}

async fn keep_stderr(
    mut pipe: tokio::process::ChildStderr,
    capture: Arc<Mutex<Capture>>,
) -> io::Result<()> {
    let mut buffer = [0; 4096];
    loop {
        match (pipe.read(&mut buffer).await?, capture.lock()) {
            (read @ 1.., Ok(mut capture)) => capture.write_all(&buffer[..read])?,
            _ => return Ok(()),
        }
    }
}

/// Replaces each `${NAME}` in the headers' values.
fn expand<'a>(
    headers: &'a IndexMap<String, String>,
    environment: &Environment,
) -> Result<Vec<(&'a str, String)>, String> {
    let fill = |value: &str| {
        let mut parts = value.split("${");
        let start = parts.next().unwrap_or_default().to_owned();
        parts.try_fold(start, |text, part| {
            let (name, rest) = part
                .split_once('}')
                .ok_or("a `${` in its headers is never closed")?;
            let value = environment
                .get(name)
                .ok_or_else(|| format!("its headers need {name}, which is not set"))?;
            Ok::<_, String>(text + value + rest)
        })
    };
    headers
        .iter()
        .map(|(name, value)| Ok((name.as_str(), fill(value)?)))
        .collect()
}

/// `SERVER_TOOL`, made valid for the wire and unique.
fn wire_name(server: &str, tool: &str, taken: &mut HashSet<String>) -> String {
    let plain: String = format!("{server}_{tool}")
        .chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        })
        .collect();
    let (mut name, mut tries) = (plain.clone(), 0);
    while name.len() > 64 || !taken.insert(name.clone()) {
        name = format!(
            "{}_{}",
            &plain[..plain.len().min(57)],
            &digest(format!("{tool} {tries}"))[..6]
        );
        tries += 1;
    }
    name
}
