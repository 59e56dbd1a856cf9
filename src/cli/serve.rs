//! `serve`: the tools, for an MCP host.

use clap::Args;

use super::context::Context;
use super::kit::LoadedTools;
use super::options::{ApprovalOptions, ToolsOptions};
use crate::tool::{Approver, Gate};
use crate::types::error::{Error, ErrorKind, Result};
use crate::ui::{OutputMode, View};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    tools: ToolsOptions,
    #[command(flatten)]
    approval: ApprovalOptions,
}

pub async fn run(options: Options, context: &Context) -> Result<()> {
    let policy = options.approval.policy()?;
    let mut kit = LoadedTools::offline(&options.tools, context).await?;
    kit.toolbox.retain(|tool| policy.covers(tool));
    if kit.toolbox.is_empty() {
        return Err(Error::usage(
            ErrorKind::NoTools,
            "no tool may run without asking, so there is nothing to serve",
        )
        .hint("pass --yes if the host asks before each call, or name tools with --allow"));
    }
    kit.toolbox
        .iter()
        .try_for_each(|tool| tool.check_schema())?;
    let instructions = kit
        .system
        .as_deref()
        .map(|text| kit.toolbox.secrets.masker.masked(text));
    let view = View::new(context.screen, OutputMode::default());
    let ended = crate::mcp::serve(
        Gate::new(&kit.toolbox, &policy),
        instructions,
        &view,
        &context.stop,
    )
    .await;
    kit.close(ended).await
}
