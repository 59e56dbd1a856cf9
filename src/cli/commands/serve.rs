//! `serve`: the tools, for an MCP host.

use crate::cli::args::ServeArgs;
use crate::cli::context::Context;
use crate::mcp;
use crate::runtime::RuntimeBuilder;
use crate::tool::Gate;
use crate::types::error::{Error, ErrorKind, Result};
use crate::ui::View;

/// Serves the tools that need no approval, until the host disconnects.
pub async fn run(args: ServeArgs, context: &Context) -> Result<()> {
    let mut builder = RuntimeBuilder::new(args.policy.over(args.tools.layer()), context.host())?;
    builder.report_files();
    let tools = builder.start_tools(builder.secrets(), |_| true).await?;
    let mut toolbox = tools.callable(&builder.config)?;
    toolbox.retain(|tool| tools.policy.may_run_unasked(tool.name(), &tool.limits));
    if toolbox.is_empty() {
        let message = "no tool may run without asking, so there is nothing to serve";
        return Err(Error::usage(ErrorKind::NoTools, message)
            .hint("pass --yes if the host asks before each call, or name tools with --allow"));
    }
    for tool in toolbox.iter() {
        tool.check_schema()?;
    }
    let instructions = tools
        .system(&builder.config)
        .map(|text| toolbox.secrets.masker.masked(&text));
    let view = View::progress_only(context.screen);
    let gate = Gate::new(&toolbox, &tools.policy);
    let ended = mcp::serve(gate, instructions, &view, &context.cancellation).await;
    tools.close().await;
    ended
}
