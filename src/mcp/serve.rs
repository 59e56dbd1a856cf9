//! Offers the toolbox to an MCP host over stdio.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::{Semaphore, mpsc, oneshot};

use crate::tool::Gate;
use crate::types::arguments::Arguments;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::{CallStatus, Sink};
use crate::types::message::ToolCall;

/// The protocol's side. The gate stays on the main task, and gets calls through a channel.
struct Handler {
    tools: Vec<rmcp::model::Tool>,
    instructions: Option<String>,
    orders: mpsc::UnboundedSender<Order>,
}

struct Order {
    call: ToolCall,
    cancelled: BoxFuture<'static, ()>,
    reply: oneshot::Sender<CallToolResult>,
}

/// Stdin, whose end means that the host has gone.
struct HostInput {
    stdin: tokio::io::Stdin,
    gone: Cancellation,
}

pub async fn serve(
    gate: Gate<'_>,
    instructions: Option<String>,
    sink: &dyn Sink,
    stop: &Cancellation,
) -> Result<()> {
    let tools = gate.toolbox.iter().map(|tool| {
        let mut schema = gate
            .masker()
            .masked_json(&tool.schema.written)
            .as_object()
            .cloned()
            .unwrap_or_default();
        schema.entry("type").or_insert("object".into());
        rmcp::model::Tool::new(
            tool.name().to_owned(),
            tool.definition.description.clone(),
            Arc::new(schema),
        )
        .with_annotations(ToolAnnotations::new().read_only(tool.rules.read_only))
    });
    let (orders, mut queue) = mpsc::unbounded_channel();
    let gone = Cancellation::default();
    let input = HostInput {
        stdin: tokio::io::stdin(),
        gone: gone.clone(),
    };
    let starting = async {
        Ok(Handler {
            tools: tools.collect(),
            instructions,
            orders,
        }
        .serve((input, tokio::io::stdout()))
        .await)
    };
    let service = match stop.unless_stopped(starting).await? {
        Ok(service) => service,
        Err(_) if gone.check().is_err() => return Ok(()),
        Err(cause) => {
            return Err(Error::usage(
                ErrorKind::McpHost,
                format!("the MCP host did not begin properly: {cause}"),
            )
            .hint("`serve` is for an MCP host to start"));
        }
    };

    // It is fair, so calls start in the order that they came. One that is not read-only takes every turn.
    let turns = Semaphore::new(Gate::MOST_AT_ONCE);
    let ending = Cancellation::default();
    let mut running = FuturesUnordered::new();
    // Once the host has gone, this gives the calls that it had already sent a moment to be answered.
    let mut closed = std::pin::pin!(service.waiting());
    loop {
        tokio::select! {
            Some(order) = queue.recv() => running.push(fulfil(order, gate, &turns, sink, &ending)),
            Some(()) = running.next() => {}
            _ = &mut closed => break,
            _ = stop.requested() => break,
            () = async { gone.requested().await; tokio::time::sleep(std::time::Duration::from_secs(1)).await } => break,
        }
    }
    ending.request(cancellation());
    running.collect::<()>().await;
    stop.check()
}

fn cancellation() -> Error {
    Error::new(
        Status::Interrupted,
        ErrorKind::Cancelled,
        "the call was cancelled",
    )
}

async fn fulfil(
    order: Order,
    gate: Gate<'_>,
    turns: &Semaphore,
    sink: &dyn Sink,
    ending: &Cancellation,
) {
    let Order {
        call,
        cancelled,
        reply,
    } = order;
    let stop = Cancellation::default();
    let read_only = gate
        .toolbox
        .get(&call.name)
        .is_none_or(|tool| tool.rules.read_only);
    let working = async {
        if let Some((tool, arguments)) = gate
            .toolbox
            .get(&call.name)
            .zip(Arguments::parse(&call.arguments).ok())
        {
            super::check_integers(&arguments, &tool.inputs)
                .map_err(|problem| Error::usage(ErrorKind::InvalidArguments, problem))?;
        }
        let _turn = stop
            .unless_stopped(async {
                Ok(turns
                    .acquire_many(if read_only {
                        1
                    } else {
                        Gate::MOST_AT_ONCE as u32
                    })
                    .await)
            })
            .await?;
        gate.handle(&[call], sink, &stop).await
    };
    let watching = async {
        let _ = ending.unless_stopped(cancelled.map(Ok)).await;
        stop.request(cancellation());
        std::future::pending().await
    };
    let ended = tokio::select! { biased; never = watching => never, ended = working => ended };
    let _ = reply.send(match ended.map(|mut calls| calls.remove(0)) {
        Ok(call) if call.status == CallStatus::Ok => {
            CallToolResult::success(vec![ContentBlock::text(call.output.unwrap_or_default())])
        }
        Ok(call) => {
            CallToolResult::error(vec![ContentBlock::text(call.output.unwrap_or_default())])
        }
        Err(error) => CallToolResult::error(vec![ContentBlock::text(
            error.masked(gate.masker()).in_full(),
        )]),
    });
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(super::implementation());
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
        let arguments = Value::from(request.arguments.unwrap_or_default()).to_string();
        let call = ToolCall {
            id: ToolCall::fresh_id(),
            name: request.name.into_owned(),
            arguments,
            extra_content: None,
        };
        let (reply, result) = oneshot::channel();
        let _ = self.orders.send(Order {
            call,
            cancelled: Box::pin(context.ct.cancelled_owned()),
            reply,
        });
        result
            .await
            .map(Into::into)
            .map_err(|_| ErrorData::internal_error("the server is shutting down", None))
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
            self.gone.request(cancellation());
        }
        polled
    }
}
