//! How a run was set up, and what a later run takes over from that.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::follow::RecordingMark;
use crate::config::tools::Builtin;
use crate::config::{Bounds, Environment, RunConfig, Selection, Settings, ToolSearch, ToolsChoice};
use crate::secrets::Masker;
use crate::text::digest;
use crate::tool::Toolbox;
use crate::types::message::Definition;

/// What a run was set up with, so that a later one can use the same settings.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// With the provider and the model that were chosen. The tools files are relative to the
    /// folder if they lie inside it.
    pub config: RunConfig,
    /// Where it ran. A log that is meant to travel has none.
    pub folder: Option<PathBuf>,
    /// Its `--record` file. A log that is meant to travel has none.
    pub recording: Option<RecordingMark>,
    pub schema_with_tools: bool,
    /// None in a log before format 3.
    pub digests: Option<Digests>,
}

/// Digests of what a model was told, by which a test knows that its recording is stale.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Digests {
    /// Of the whole system prompt, whichever option, file or server it came from.
    pub system: String,
    /// Of the tools that the model can be offered or find, in any order.
    pub tools: String,
}

impl Digests {
    /// Logs store these digests, so what goes into each must not change.
    pub fn new(system: Option<&str>, toolbox: &Toolbox) -> Self {
        let mut tools = Vec::new();
        for tool in toolbox.visible() {
            let mut told = tool.definition.clone();
            if let Some(builtin) = tool.builtin {
                use_fixed_wording(builtin, &mut told);
            }
            tools.push(digest(format!(
                "{} {}\n{}",
                told.name, told.parameters, told.description
            )));
        }
        tools.sort();
        Self {
            system: digest(toolbox.secrets.masker.masked(system.unwrap_or_default())),
            tools: digest(tools.concat()),
        }
    }
}

/// Restores the wording that a built-in had in the first digests, so that rewording it does not
/// make recordings stale.
fn use_fixed_wording(builtin: Builtin, told: &mut Definition) {
    for line in include_str!("builtins.jsonl").lines() {
        let mut fixed: Value = serde_json::from_str(line).expect("each line is JSON");
        if fixed["name"] != builtin.name() {
            continue;
        }
        told.parameters = fixed["parameters"].take();
        if told.description == builtin.description() {
            told.description = fixed["description"].as_str().unwrap_or_default().to_owned();
        }
    }
}

/// An earlier run, as a layer of a later one's settings.
#[derive(Clone)]
pub struct Earlier {
    pub setup: Setup,
    /// Its log is in the user's own data folder. Any other may have come from anywhere.
    pub is_own: bool,
    pub inherit: Inherit,
}

/// How much of an earlier run's settings a later one takes over.
#[derive(Clone, Copy, PartialEq)]
pub enum Inherit {
    /// For a new question: the provider, the tools and the system prompt.
    Conversation,
    /// For `resume`: everything but approval.
    Run,
}

impl Setup {
    /// Returns the same setup with no secret in it.
    pub fn masked(&self, masker: &Masker) -> Self {
        let mut setup = self.clone();
        let config = &mut setup.config;
        for text in config
            .system
            .iter_mut()
            .chain(&mut config.provider.base_url)
        {
            masker.apply(text);
        }
        for value in config.params.fields.values_mut().chain(&mut config.schema) {
            masker.apply_json(value);
        }
        setup
    }

    /// Returns the layer for a replay. It keeps how the model was asked, but not which provider or
    /// tools were used.
    pub fn for_replay(&self) -> RunConfig {
        let mut verify = self.config.verify.clone();
        if let Some(verify) = &mut verify {
            verify.approved_by = None;
        }
        RunConfig {
            tool_choice: self.config.tool_choice.clone(),
            params: self.config.params.clone(),
            schema: self.config.schema.clone(),
            verify,
            tool_search: Some(match self.config.recorded_matches {
                Some(_) => ToolSearch::Always,
                None => ToolSearch::Never,
            }),
            recorded_matches: self.config.recorded_matches.clone(),
            allows_loops: self.config.allows_loops,
            // A replay ends where its recording does.
            bounds: Bounds {
                max_steps: Some(u32::MAX),
                ..Bounds::default()
            },
            ..RunConfig::default()
        }
    }
}

impl Earlier {
    /// Returns the layer that goes beneath `options`.
    pub fn layer(
        &self,
        options: &RunConfig,
        settings: &Settings,
        environment: &Environment,
    ) -> RunConfig {
        let then = &self.setup.config;
        let mut layer = match self.inherit {
            Inherit::Run => then.clone(),
            Inherit::Conversation => RunConfig {
                system: then.system.clone(),
                tools: then.tools.clone(),
                tool_search: then.tool_search,
                ..RunConfig::default()
            },
        };
        let asked = &options.provider;
        let keeps_provider = asked.provider.is_none() && asked.base_url.is_none();
        layer.provider = Selection::default();
        if keeps_provider {
            layer.provider =
                asked
                    .clone()
                    .continuing(&then.provider, self.is_own, settings, environment);
        }
        // A log from elsewhere cannot send the conversation to a second provider.
        layer.fallback = if keeps_provider && self.is_own {
            then.fallback.clone()
        } else {
            Vec::new()
        };
        let keeps_model = keeps_provider && layer.provider.model == then.provider.model;
        layer.context_window = if keeps_model {
            then.context_window
        } else {
            None
        };
        layer.tools_files = self.tools_files(environment);
        if layer.tools == Some(ToolsChoice::None) && !options.tools_files.is_empty() {
            layer.tools = None;
        }
        if !self.is_own
            && let Some(verify) = &mut layer.verify
        {
            verify.approved_by = None;
        }
        layer
    }

    /// Returns the tools files that the earlier run named. If `$ATLAS_TOOLS` is set, they are used
    /// only when the log is the user's own and they all still exist.
    fn tools_files(&self, environment: &Environment) -> Vec<PathBuf> {
        let base = match &self.setup.folder {
            Some(folder) if self.is_own && folder.is_dir() => folder,
            _ => &environment.cwd,
        };
        let named = &self.setup.config.tools_files;
        let files: Vec<_> = named.iter().map(|path| base.join(path)).collect();
        let still_hold = self.is_own && files.iter().all(|path| path.exists());
        if still_hold || environment.get("ATLAS_TOOLS").is_none() {
            files
        } else {
            Vec::new()
        }
    }
}
