//! Offers the toolbox to an MCP host over stdio.

use std::cell::RefCell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::{Semaphore, mpsc, oneshot};

use super::connection::implementation;
use super::numbers;
use crate::tool::approval::RuleCounts;
use crate::tool::{FileGuard, Gate, Step, Tool};
use crate::trace::Spans;
use crate::types::call::{Call, CallStatus};
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::Sink;
use crate::types::message::{ToolCall, split_data_url};

/// How long calls in flight get to finish after the host disconnects.
const DISCONNECT_GRACE: Duration = Duration::from_secs(1);

/// Handles MCP requests, and sends each call through a channel to the gate on the main task.
struct Handler {
    tools: Vec<rmcp::model::Tool>,
    instructions: Option<String>,
    requests: mpsc::UnboundedSender<CallRequest>,
}

struct CallRequest {
    name: String,
    arguments: Value,
    cancelled: BoxFuture<'static, ()>,
    reply: oneshot::Sender<CallToolResult>,
}

/// Runs the host's calls through the gate.
struct Worker<'a> {
    gate: Gate<'a>,
    sink: &'a dyn Sink,
    /// The whole connection counts as one conversation.
    counts: RefCell<RuleCounts>,
    files: RefCell<FileGuard>,
    /// Fair, so calls start in order. A call that is not read-only takes every permit.
    permits: Semaphore,
    shutdown: Cancellation,
}

/// Stdin, whose end means that the host has gone.
struct HostInput {
    stdin: tokio::io::Stdin,
    disconnected: Cancellation,
}

/// Serves the gate's tools until the host goes, or a stop is requested.
pub async fn serve(
    gate: Gate<'_>,
    instructions: Option<String>,
    sink: &dyn Sink,
    cancellation: &Cancellation,
) -> Result<()> {
    let (requests, mut queue) = mpsc::unbounded_channel();
    let tools = gate
        .toolbox
        .iter()
        .map(|tool| list_entry(tool, gate))
        .collect();
    let handler = Handler {
        tools,
        instructions,
        requests,
    };
    let disconnected = Cancellation::default();
    let input = HostInput {
        stdin: tokio::io::stdin(),
        disconnected: disconnected.clone(),
    };
    let starting = async { Ok(handler.serve((input, tokio::io::stdout())).await) };
    let service = match cancellation.unless_stopped(starting).await? {
        Ok(service) => service,
        Err(_) if disconnected.check().is_err() => return Ok(()),
        Err(cause) => {
            let message = format!("the MCP host did not begin properly: {cause}");
            return Err(Error::usage(ErrorKind::McpHost, message)
                .hint("`serve` is for an MCP host to start"));
        }
    };

    let worker = Worker {
        gate,
        sink,
        counts: RefCell::default(),
        files: RefCell::default(),
        permits: Semaphore::new(Gate::MAX_CONCURRENT_CALLS),
        shutdown: Cancellation::default(),
    };
    let mut running = FuturesUnordered::new();
    let mut closed = std::pin::pin!(service.waiting());
    let mut grace_expired = std::pin::pin!(async {
        disconnected.requested().await;
        tokio::time::sleep(DISCONNECT_GRACE).await;
    });
    loop {
        tokio::select! {
            Some(request) = queue.recv() => running.push(worker.respond(request)),
            Some(()) = running.next() => {}
            _ = &mut closed => break,
            () = &mut grace_expired => break,
            _ = cancellation.requested() => break,
        }
    }
    worker.shutdown.request(cancelled());
    while running.next().await.is_some() {}
    cancellation.check()
}

fn list_entry(tool: &Tool, gate: Gate) -> rmcp::model::Tool {
    let schema = gate.masker().masked_json(&tool.signature.schema.written);
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.entry("type").or_insert("object".into());
    let description = tool.definition.description.clone();
    rmcp::model::Tool::new(tool.name().to_owned(), description, Arc::new(schema))
        .with_annotations(ToolAnnotations::new().read_only(tool.limits.read_only))
}

fn cancelled() -> Error {
    Error::new(
        Status::Interrupted,
        ErrorKind::Cancelled,
        "the call was cancelled",
    )
}

impl Worker<'_> {
    /// Runs one call and sends its result. A cancelled call is stopped, and still gets a result.
    async fn respond(&self, request: CallRequest) {
        let cancellation = Cancellation::default();
        let mut working = std::pin::pin!(self.run(request.name, &request.arguments, &cancellation));
        let is_cancelled = async {
            tokio::select! {
                () = request.cancelled => {}
                _ = self.shutdown.requested() => {}
            }
        };
        let ended = tokio::select! {
            biased;
            () = is_cancelled => {
                cancellation.request(cancelled());
                working.await
            }
            ended = &mut working => ended,
        };
        let result = match ended {
            Ok(call) if call.status == CallStatus::Ok => CallToolResult::success(content(call)),
            Ok(call) => CallToolResult::error(content(call)),
            Err(error) => {
                let text = error.masked(self.gate.masker()).in_full();
                CallToolResult::error(vec![ContentBlock::text(text)])
            }
        };
        let _ = request.reply.send(result);
    }

    async fn run(
        &self,
        name: String,
        arguments: &Value,
        cancellation: &Cancellation,
    ) -> Result<Call> {
        let mut permits = 1;
        if let Some(tool) = self.gate.toolbox.get(&name) {
            numbers::check_incoming(arguments, &tool.signature.inputs)
                .map_err(|problem| Error::usage(ErrorKind::InvalidArguments, problem))?;
            if !tool.limits.read_only {
                permits = Gate::MAX_CONCURRENT_CALLS as u32;
            }
        }
        let waiting = async { Ok(self.permits.acquire_many(permits).await) };
        let _permit = cancellation.unless_stopped(waiting).await?;
        let call = ToolCall {
            id: ToolCall::fresh_id(),
            name,
            arguments: arguments.to_string(),
            extra_content: None,
        };
        let spans = Spans::of_calls();
        let sinks: Vec<&dyn Sink> = vec![self.sink, &spans];
        let step = Step {
            files: Some(&self.files),
            ..Step::new(&self.counts, &sinks, cancellation)
        };
        Ok(self.gate.handle(vec![call], step).await?.remove(0))
    }
}

fn content(call: Call) -> Vec<ContentBlock> {
    let mut blocks = vec![ContentBlock::text(call.result.output.unwrap_or_default())];
    for image in &call.result.images {
        if let Some((media_type, base64)) = split_data_url(&image.url) {
            blocks.push(ContentBlock::image(base64, media_type));
        }
    }
    blocks
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().build();
        let mut info = ServerConfig::new(capabilities).with_server_info(implementation());
        info.instructions = self.instructions.clone();
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (reply, result) = oneshot::channel();
        let _ = self.requests.send(CallRequest {
            name: request.name.into_owned(),
            arguments: request.arguments.unwrap_or_default().into(),
            cancelled: Box::pin(context.ct.cancelled_owned()),
            reply,
        });
        match result.await {
            Ok(result) => Ok(result.into()),
            Err(_) => Err(ErrorData::internal_error(
                "the server is shutting down",
                None,
            )),
        }
    }
}

impl AsyncRead for HostInput {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<std::io::Result<()>> {
        let room = buffer.remaining();
        let polled = Pin::new(&mut self.stdin).poll_read(context, buffer);
        if polled.is_ready() && room > 0 && buffer.remaining() == room {
            self.disconnected.request(cancelled());
        }
        polled
    }
}
