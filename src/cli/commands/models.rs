//! `models`: what the provider has.

use serde_json::json;

use crate::cli::args::ModelsArgs;
use crate::cli::context::Context;
use crate::config::{RunConfig, ToolsChoice};
use crate::runtime::RuntimeBuilder;
use crate::types::error::Result;
use crate::ui::columns;

pub async fn run(args: ModelsArgs, context: &Context) -> Result<()> {
    let options = RunConfig {
        tools: Some(ToolsChoice::None),
        ..args.provider.layer()
    };
    let mut builder = RuntimeBuilder::new(options.into(), context.host())?;
    builder.find_credentials().await?;
    let mut models = Vec::new();
    for connection in builder.connect()? {
        models = context
            .cancellation
            .unless_stopped(connection.client.models())
            .await?;
    }
    for model in &mut models {
        builder.secrets().masker.apply(&mut model.id);
    }
    if args.json {
        let entries = models
            .iter()
            .map(|model| json!({ "id": model.id, "tool_calling": model.tool_calling }));
        return context.show_json(&entries.collect::<Vec<_>>());
    }
    let rows = models.into_iter().map(|model| {
        let takes_tools = match model.tool_calling {
            Some(true) => "yes",
            Some(false) => "no",
            None => "unknown",
        };
        [model.id, takes_tools.to_owned()]
    });
    context.show(&columns(&context.screen, ["MODEL", "TOOLS"], rows))
}
