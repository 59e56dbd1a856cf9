//! `run`: tools with no model.

use std::cell::RefCell;
use std::path::Path;

use serde_json::json;

use crate::cli::args::{InputsArgs, RunArgs};
use crate::cli::context::Context;
use crate::cli::exit::Outcome;
use crate::provider::wire::chat::read_assistant;
use crate::runtime::{InputReader, RuntimeBuilder};
use crate::tool::backend::ToolExit;
use crate::tool::{Gate, PreparedCall, Step};
use crate::trace::Spans;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Report, Sink};
use crate::types::message::ToolCall;
use crate::ui::{OutputMode, Relay, View, inputs_help};

/// Runs the tool that is named, or the calls of a message on stdin.
pub async fn run(args: RunArgs, context: &Context) -> Result<Outcome> {
    let layers = args.approval.policy.over(args.tools.layer());
    let mut builder = RuntimeBuilder::new(layers, context.host())?;
    let calls = if args.calls {
        read_calls(context).await?
    } else {
        Vec::new()
    };

    let is_declared = |name: &String| {
        let mut declared = builder.files.tools.iter();
        declared.any(|tool| tool.definition.name == *name)
    };
    // The names that only an MCP server could have.
    let mut undeclared: Vec<_> = calls.iter().map(|call| &call.name).collect();
    undeclared.extend(&args.tool);
    undeclared.retain(|name| !is_declared(name));
    builder.reports_files = args.calls || !undeclared.is_empty();
    // The model's calls may fall outside --only, which must still find the tools that it names.
    let needs_every_server = args.calls && !args.tools.only.is_empty();
    let tools = builder
        .start_tools(|server| {
            needs_every_server || undeclared.iter().any(|name| server.may_offer(name))
        })
        .await?;
    let toolbox = tools.callable(&builder.config)?;
    let gate = Gate::new(&toolbox, &tools.policy);
    let ended = match &args.tool {
        Some(name) => run_tool(name, &args, gate, context).await,
        None => run_calls(calls, &args, gate, context).await,
    };
    tools.close().await;
    ended
}

async fn read_calls(context: &Context) -> Result<Vec<ToolCall>> {
    let text = InputReader::new(context.host())
        .exact_text(Path::new("-"))
        .await?;
    let mut message = read_assistant(&text).map_err(|cause| {
        Error::usage(
            ErrorKind::InvalidMessages,
            format!("stdin cannot be used: {cause}"),
        )
        .hint("give an assistant message, or a whole completion")
    })?;
    for call in message.calls.iter_mut().filter(|call| call.id.is_empty()) {
        call.id = ToolCall::fresh_id();
    }
    Ok(message.calls)
}

async fn run_calls(
    calls: Vec<ToolCall>,
    args: &RunArgs,
    gate: Gate<'_>,
    context: &Context,
) -> Result<Outcome> {
    let approver = context.approver(args.approval.approver.as_deref());
    let gate = Gate {
        approver: Some(&*approver),
        fail_on_error: args.fail_on_tool_error,
        ..gate
    };
    let view = View::progress_only(context.screen);
    let counts = RefCell::default();
    let ended = gate
        .handle(calls, Step::new(&counts, &view, &context.cancellation))
        .await?;
    let messages = ended.iter().map(|call| {
        json!({ "role": "tool", "tool_call_id": call.id, "content": call.tool_output().text })
    });
    context.show_json(&messages.collect::<Vec<_>>())?;
    Ok(Outcome::Done)
}

async fn run_tool(
    name: &str,
    args: &RunArgs,
    gate: Gate<'_>,
    context: &Context,
) -> Result<Outcome> {
    let screen = context.screen;
    let secrets = &gate.toolbox.secrets;
    let tool = gate.toolbox.require(name)?;
    if args.describe {
        let help = inputs_help(
            &screen,
            &format!("run {name}"),
            &tool.definition.description,
            &tool.signature,
        );
        context.show(&secrets.masker.masked(&help))?;
        return Ok(Outcome::Done);
    }
    let inputs = InputsArgs {
        pairs: &args.values,
        json: args.args.as_deref(),
    };
    let arguments = inputs
        .json(
            &tool.signature,
            &mut InputReader::new(context.host()),
            context,
        )
        .await?;
    let mut prepared = PreparedCall::named(tool, &arguments, secrets)?;
    if args.dry_run {
        gate.refuse_denied(&prepared)?;
        let report = Report {
            calls: vec![prepared.call],
            ..Report::default()
        };
        View::new(screen, OutputMode::default()).accept(&Event::End(report))?;
        return Ok(Outcome::Done);
    }

    let stdout = Relay::to_stdout(&screen, &secrets.masker)?;
    let stderr = Relay::to_stderr(&screen, &secrets.masker)?;
    let mut notes = Vec::new();
    let ran = gate
        .pass_through(
            &mut prepared,
            &stdout,
            &stderr,
            &mut notes,
            &Spans::of_calls(),
            &context.cancellation,
        )
        .await;
    let finishing = async {
        let (written, _) = tokio::join!(stdout.finish(), stderr.finish());
        written.map_err(Error::output)
    };
    if matches!(ran, Err(_) | Ok(ToolExit::Halted | ToolExit::Abandoned)) {
        // The output is not whole anyway, so a reader that has stalled is not waited for.
        tokio::select! {
            _ = finishing => {}
            () = stdout.stalled() => {}
        }
    } else {
        context.cancellation.unless_stopped(finishing).await?;
    }
    let exit = match ran? {
        // Exit 127 is for a command that cannot start.
        ToolExit::Broken(cause) if !tool.backend.is_command() => ToolExit::Errored(cause),
        exit => exit,
    };
    for note in &notes {
        screen.notice(note);
    }

    let timeout = humantime::format_duration(tool.limits.timeout);
    let message = match &exit {
        ToolExit::Halted => format!("`{name}` was ended by its `timeout` of {timeout}"),
        ToolExit::Abandoned => {
            format!("`{name}` timed out after {timeout}, so its outcome is unknown")
        }
        // As in a shell, a closed pipe is not an error.
        ToolExit::Signalled(signal) if *signal != libc::SIGPIPE => {
            format!("`{name}` was killed by signal {signal}")
        }
        ToolExit::Errored(cause) | ToolExit::Refused(cause) | ToolExit::Broken(cause) => {
            cause.clone()
        }
        _ => return Ok(Outcome::Ran(exit)),
    };
    screen.error(&Error::failed(ErrorKind::ToolFailed, message).masked(&secrets.masker));
    Ok(Outcome::Ran(exit))
}
