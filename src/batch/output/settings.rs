//! The settings that a rerun compares with those of the finished rows.

use super::stored::StoredSettings;
use crate::batch::key::Key;
use crate::runtime::Runtime;

impl StoredSettings {
    pub fn of(runtime: &Runtime) -> Self {
        let config = &runtime.config;
        let schema = config.schema.clone().map(|mut schema| {
            schema.sort_all_objects();
            Key::of(schema.to_string())
        });
        let verify = runtime.agent_config.verify.as_ref();
        Self {
            model: runtime.model.name().to_owned(),
            system: runtime.agent_config.system.as_ref().map(Key::of),
            schema,
            task: config.task.clone(),
            verify: Some(verify.map_or("", |it| it.tool.name()).to_owned()),
        }
    }
}

/// The settings that a stored result was produced with.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ResultSettings {
    Settings(StoredSettings),
    /// Format 1 holds no settings, and promised that a change of model repeats nothing.
    Format1 {
        has_data: bool,
    },
}

impl ResultSettings {
    /// Lists the settings that are known to differ from `now`.
    pub fn differences(&self, now: &StoredSettings) -> Vec<String> {
        let mut differences = Vec::new();
        match self {
            Self::Format1 { has_data } => {
                if !has_data && now.schema.is_some() {
                    differences.push("another schema".to_owned());
                }
            }
            Self::Settings(then) => {
                if then.schema != now.schema {
                    differences.push("another schema".to_owned());
                }
                if then.system != now.system {
                    differences.push("another system prompt".to_owned());
                }
                if then.task != now.task {
                    let before = then.task.as_deref().unwrap_or("none");
                    let after = now.task.as_deref().unwrap_or("none");
                    differences.push(format!("another task ({before}, now {after})"));
                }
                if then.verify.is_some() && then.verify != now.verify {
                    differences.push("another `verify`".to_owned());
                }
                if then.model != now.model {
                    differences.push(format!("another model ({}, now {})", then.model, now.model));
                }
            }
        }
        differences
    }
}
