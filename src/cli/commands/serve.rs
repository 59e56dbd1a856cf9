//! `serve`: the tools, for an MCP host.

use crate::cli::args::ServeArgs;
use crate::cli::context::Context;
use crate::config::tools::Action;
use crate::mcp;
use crate::runtime::RuntimeBuilder;
use crate::tool::Gate;
use crate::tool::approval::{Approver, CommandApprover};
use crate::types::error::{Error, ErrorKind, Result};
use crate::ui::View;

/// Serves the tools that need no approval, or that an approver may approve, until the host disconnects.
pub async fn run(args: ServeArgs, context: &Context) -> Result<()> {
    let layers = args.approval.policy.over(args.tools.layer());
    let mut builder = RuntimeBuilder::new(layers, context.host())?;
    let tools = builder.start_tools(|_| true).await?;
    let mut toolbox = tools.callable(&builder.config)?;
    let approver = args.approval.approver.map(CommandApprover::new);
    toolbox.retain(|tool| match approver {
        Some(_) => tools.policy.usual_action(tool.name(), &tool.limits) != Action::Deny,
        None => tools.policy.may_run_unasked(tool.name(), &tool.limits),
    });
    if toolbox.is_empty() && approver.is_some() {
        let message = "every tool is denied or left out, so there is nothing to serve";
        return Err(
            Error::usage(ErrorKind::NoTools, message).hint("look at --deny, --only and the rules")
        );
    }
    if toolbox.is_empty() {
        let message = "no tool may run without asking, so there is nothing to serve";
        return Err(Error::usage(ErrorKind::NoTools, message)
            .hint("pass --yes if the host asks before each call, name tools with --allow, or give an --approver"));
    }
    for tool in toolbox.iter() {
        tool.check_schema()?;
    }
    let instructions = tools
        .system(&builder.config)
        .map(|text| toolbox.secrets.masker.masked(&text));
    let view = View::progress_only(context.screen);
    let gate = Gate {
        approver: approver.as_ref().map(|it| it as &dyn Approver),
        ..Gate::new(&toolbox, &tools.policy)
    };
    let ended = mcp::serve(gate, instructions, &view, &context.cancellation).await;
    tools.close().await;
    ended
}
