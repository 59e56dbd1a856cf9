//! `tools`: lists the available tools.

use std::rc::Rc;

use crate::cli::args::ToolsListArgs;
use crate::cli::context::Context;
use crate::config::tools::Action;
use crate::provider::wire::chat::write_tools;
use crate::runtime::RuntimeBuilder;
use crate::tool::approval::Policy;
use crate::tool::{MAX_OFFERED_MATCHES, Tool};
use crate::types::error::Result;
use crate::ui::columns;

/// Lists the tools, for a person or as a request would hold them.
pub async fn run(args: ToolsListArgs, context: &Context) -> Result<()> {
    let mut builder = RuntimeBuilder::new(args.tools.layer().into(), context.host())?;
    let tools = builder.start_tools(|_| true).await?;
    let toolbox = tools.callable(&builder.config)?;
    let mut listed = Vec::from_iter(toolbox.iter());
    if let Some(query) = &args.search {
        listed = toolbox.search(query);
        listed.truncate(MAX_OFFERED_MATCHES);
    }
    let shown = if args.json {
        let definitions = Vec::from_iter(listed.iter().map(|tool| &tool.definition));
        context.show_json(&write_tools(&definitions))
    } else {
        context.show(&table(listed, &tools.policy, context))
    };
    tools.close().await;
    shown
}

/// Formats a table of the tools: name, whether it needs approval, and description.
pub fn table<'a>(
    tools: impl IntoIterator<Item = &'a Rc<Tool>>,
    policy: &Policy,
    context: &Context,
) -> String {
    let row = |tool: &Tool| {
        let rules = policy.rules_for(tool.name(), &tool.limits);
        let asks = match policy.usual_action(tool.name(), &tool.limits) {
            Action::Deny => "denied",
            _ if rules.iter().any(|rule| !rule.is_unconditional()) => "by rule",
            Action::Ask => "yes",
            Action::Allow => "no",
        };
        let description = tool.signature.described(&tool.definition.description);
        [tool.name().to_owned(), asks.to_owned(), description]
    };
    let rows = tools.into_iter().map(|tool| row(tool));
    columns(&context.screen, ["TOOL", "ASKS", "DESCRIPTION"], rows)
}
