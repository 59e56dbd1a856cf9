//! How a run was set up, and what a later run takes over from that.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{Environment, Selection, Settings};
use crate::provider::RequestParams;
use crate::types::message::ToolChoice;

/// What a run was set up with, so that a later one can carry on alike.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(tag = "type", rename = "setup", default)]
pub struct Setup {
    pub provider: Selection,
    /// Where it ran. A recording has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<PathBuf>,
    pub system: Option<String>,
    /// The files that were named, relative to the folder if inside it. Empty if they were found.
    pub tools_files: Vec<PathBuf>,
    pub no_tools: bool,
    pub only: Vec<String>,
    pub tool_choice: ToolChoice,
    pub tuning: RequestParams,
    pub schema: Option<Value>,
    pub schema_with_tools: bool,
}

impl Setup {
    /// Fills what the options leave open from an `earlier` run. A log that is not our `own` may have
    /// come from anywhere.
    pub fn continuing(
        self,
        earlier: &Self,
        own: bool,
        settings: &Settings,
        environment: &Environment,
    ) -> Self {
        let base = earlier
            .folder
            .as_deref()
            .filter(|folder| own && folder.is_dir())
            .unwrap_or(&environment.cwd);
        let recorded: Vec<_> = earlier
            .tools_files
            .iter()
            .map(|path| base.join(path))
            .collect();
        let variable_wins = environment.get("ATLAS_TOOLS").is_some()
            && !(own && recorded.iter().all(|path| path.exists()));
        let names_files = !self.tools_files.is_empty();
        Self {
            provider: self
                .provider
                .continuing(&earlier.provider, own, settings, environment),
            system: self.system.or(earlier.system.clone()),
            no_tools: self.no_tools || (earlier.no_tools && !names_files && self.only.is_empty()),
            only: if self.only.is_empty() && !self.no_tools {
                earlier.only.clone()
            } else {
                self.only
            },
            tools_files: if names_files || self.no_tools || variable_wins {
                self.tools_files
            } else {
                recorded
            },
            ..self
        }
    }

    /// Asks the model as an `earlier` run did, where this one does not say otherwise.
    pub fn asking_as(self, earlier: &Self) -> Self {
        let (now, then) = (self.tuning, earlier.tuning.clone());
        let tuning = RequestParams {
            temperature: now.temperature.or(then.temperature),
            max_tokens: now.max_tokens.or(then.max_tokens),
            reasoning_effort: now.reasoning_effort.or(then.reasoning_effort),
            fields: then.fields.into_iter().chain(now.fields).collect(),
            no_stream: now.no_stream || then.no_stream,
        };
        let tool_choice = if self.tool_choice == ToolChoice::Auto {
            earlier.tool_choice.clone()
        } else {
            self.tool_choice
        };
        Self {
            tuning,
            tool_choice,
            schema: self.schema.or(earlier.schema.clone()),
            ..self
        }
    }
}
