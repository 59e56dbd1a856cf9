//! `tools`: what is on offer.

use clap::Args;

use super::context::Context;
use super::kit::LoadedTools;
use super::options::ToolsOptions;
use crate::provider::wire::chat::write_tools;
use crate::tool::{Approver, Policy, Tool, Toolbox};
use crate::types::error::Result;
use crate::ui::columns;

#[derive(Args)]
pub struct Options {
    /// Print the `tools` array of a request
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    #[command(flatten)]
    tools: ToolsOptions,
}

pub async fn run(options: Options, context: &Context) -> Result<()> {
    let kit = LoadedTools::offline(&options.tools, context).await?;
    let shown = if options.json {
        context.show_json(&write_tools(&kit.toolbox.definitions()))
    } else {
        context.show(&table(&kit.toolbox, &Policy::default(), context))
    };
    kit.close(shown).await
}

pub fn table(toolbox: &Toolbox, approver: &dyn Approver, context: &Context) -> String {
    let row = |tool: &Tool| {
        let description = tool
            .definition
            .description
            .trim()
            .lines()
            .next()
            .unwrap_or_default();
        let inputs = Some(signature(tool))
            .filter(|inputs| !inputs.is_empty())
            .map(|inputs| format!(" ({inputs})"));
        [
            tool.name().to_owned(),
            if approver.covers(tool) { "no" } else { "yes" }.to_owned(),
            description.to_owned() + &inputs.unwrap_or_default(),
        ]
    };
    columns(
        &context.screen,
        ["TOOL", "ASKS", "DESCRIPTION"],
        toolbox.iter().map(|tool| row(tool)),
    )
}

/// The names of its inputs, with `?` after those that may be left out.
pub fn signature(tool: &Tool) -> String {
    let names = tool.inputs.iter().map(|(name, input)| {
        if input.required {
            name.clone()
        } else {
            format!("{name}?")
        }
    });
    names.collect::<Vec<_>>().join(", ")
}
