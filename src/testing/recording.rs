//! Decides whether a recording still shows what a model would be asked today.

use crate::config::RunConfig;
use crate::runtime::Runtime;
use crate::secrets::{Masker, find_mask};
use crate::session::{Digests, Setup};
use crate::text::program;
use crate::types::error::{Error, ErrorKind, Result};

/// Returns the error for a recording that has to be made again.
pub fn stale(cause: &str) -> Error {
    Error::failed(ErrorKind::ReplayMismatch, cause)
        .hint(format!("record it with `{} test --record`", program()))
}

/// Fails if `runtime` differs from the `recorded` setup in a setting that the recording holds.
/// `unnarrowed` is the runtime's configuration without `--only`.
pub fn check_current(recorded: &Setup, runtime: &Runtime, unnarrowed: &RunConfig) -> Result<()> {
    let then = &recorded.config;
    let now = &runtime.config;
    let masker = &runtime.toolbox.secrets.masker;
    let system = runtime.agent_config.system.as_deref();
    let mut changed = Vec::new();

    if let Some(digests) = &recorded.digests {
        let current = Digests::new(system, &runtime.toolbox);
        // A recording holds the prompt with a credential's shape masked.
        let known = masker.masked(system.unwrap_or_default());
        let shared = Masker::of_shapes(&known).masked(&known);
        let is_same_masked = find_mask(&shared).is_some() && then.system == Some(shared);
        if digests.system != current.system && !is_same_masked {
            changed.push("the system prompt");
        }
        // `--only` also chooses tests, which should not make their recordings stale.
        if digests.tools != current.tools
            && digests.tools != Digests::new(None, &runtime.tools.callable(unnarrowed)?).tools
        {
            changed.push("the tools");
        }
    } else {
        // Older logs hold an option's or a task's system prompt, and may lack the file's.
        let is_same = |text: Option<&str>| text.map(|text| masker.masked(text)) == then.system;
        if !is_same(now.system.as_deref()) && !is_same(system) {
            changed.push("the system prompt");
        }
    }
    if now.schema.as_ref().map(|schema| masker.masked_json(schema)) != then.schema {
        changed.push("the schema");
    }
    if let (Some(now), Some(then)) = (&now.provider.model, &then.provider.model)
        && now != then
    {
        changed.push("the model");
    }
    // What only the options of the recorded run set has been copied to `now`.
    let has_other_field = now.params.fields.iter().any(|(name, value)| {
        let recorded = then.params.fields.get(name);
        recorded != Some(value) && recorded != Some(&masker.masked_json(value))
    });
    if has_other_field
        || now.params.temperature != then.params.temperature
        || now.params.max_tokens != then.params.max_tokens
        || now.params.reasoning_effort != then.params.reasoning_effort
        || now.tool_choice != then.tool_choice
    {
        changed.push("a setting of the request");
    }

    if changed.is_empty() {
        return Ok(());
    }
    Err(stale(&format!(
        "the recording is stale: {} changed",
        changed.join(" and ")
    )))
}
