//! `models`: what the provider has.

use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::context::Context;
use super::link::Credentials;
use super::options::ProviderOptions;
use crate::config::Settings;
use crate::provider::{ModelInfo, RetryPolicy};
use crate::types::error::Result;
use crate::ui::columns;

#[derive(Args)]
pub struct Options {
    /// Print a JSON array; `tool_calling` is true, false or null
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    #[command(flatten)]
    provider: ProviderOptions,
}

pub async fn run(options: Options, context: &Context) -> Result<()> {
    let settings = Settings::load(&context.environment)?;
    let link = Credentials::new(&options.provider.selection(None), &settings, context).await?;
    let secrets = Credentials::secrets(Some(&link), &settings, None, context);
    let client = link.connect(
        RetryPolicy {
            idle: Duration::from_secs(30),
            retries: 0,
        },
        secrets.clone(),
        context,
    )?;
    let mut models = context.stop.unless_stopped(client.models()).await?;
    models
        .iter_mut()
        .for_each(|model| secrets.masker.apply(&mut model.id));
    if options.json {
        let entries = models
            .iter()
            .map(|model| json!({ "id": model.id, "tool_calling": model.tool_calling }));
        return context.show_json(&entries.collect::<Vec<_>>());
    }
    let row = |model: ModelInfo| {
        [
            model.id,
            model
                .tool_calling
                .map_or("unknown", |able| if able { "yes" } else { "no" })
                .to_owned(),
        ]
    };
    context.show(&columns(
        &context.screen,
        ["MODEL", "TOOLS"],
        models.into_iter().map(row),
    ))
}
