//! Resolves the `[tasks]` of one file.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::Path;

use serde_json::Value;

use super::format::{self, At};
use super::include::check_inside;
use super::inputs;
use super::resolve::{Resolver, template_error};
use super::spec::TaskSpec;
use crate::config::providers::Selection;
use crate::config::run::{Bounds, RunConfig, ToolsChoice, VerifyChoice};
use crate::config::source::read_text;
use crate::config::units::{parse_dollars, parse_duration};
use crate::template::{Inputs, PromptTemplate};
use crate::types::call::DecidedBy;
use crate::types::error::Result;
use crate::types::message::RequestParams;

impl Resolver<'_> {
    /// Checks one `[tasks.NAME]` table, and makes its layer of settings.
    pub fn task(&self, name: &At<String>, task: &format::Task) -> Result<TaskSpec> {
        self.check_name(name)?;
        if task.prompt.trim().is_empty() {
            return Err(self
                .at(&task.prompt)
                .error("the prompt is empty", "say what to do"));
        }
        let signature = inputs::from_inputs(task.inputs.as_ref(), self.source)?;
        let prompt = PromptTemplate::compile(&task.prompt, &signature.inputs)
            .map_err(|mistake| template_error(&mistake, &self.at(&task.prompt)))?;
        if let Some(system) = &task.system {
            self.refuse_placeholders(system, &signature.inputs)?;
        }
        Ok(TaskSpec {
            name: (**name).clone(),
            description: task.description.clone(),
            prompt,
            signature,
            cwd: self.cwd.to_owned(),
            config: RunConfig {
                task: Some((**name).clone()),
                ..self.task_config(task)?
            },
            location: self.at(name),
        })
    }

    fn refuse_placeholders(&self, system: &At<String>, inputs: &Inputs) -> Result<()> {
        for input in inputs.keys() {
            let placeholder = format!("{{{{{input}}}}}");
            if system.contains(&placeholder) {
                let location = self.at(system).find(&placeholder);
                return Err(location.error("`system` takes no inputs", "put it in `prompt`"));
            }
        }
        Ok(())
    }

    fn task_config(&self, task: &format::Task) -> Result<RunConfig> {
        if let Some(temperature) = &task.temperature
            && !(temperature.is_finite() && **temperature >= 0.0)
        {
            let advice = "expected a number from 0 up";
            return Err(self.at(temperature).error("invalid `temperature`", advice));
        }
        Ok(RunConfig {
            provider: Selection {
                model: task.model.clone().filter(|name| !name.trim().is_empty()),
                ..Selection::default()
            },
            system: task.system.as_deref().cloned(),
            tools: task
                .only
                .as_ref()
                .map(|only| self.tools_choice(only))
                .transpose()?,
            tool_choice: task.tool_choice.as_deref().map(Into::into),
            tool_search: task.tool_search,
            params: RequestParams {
                temperature: task.temperature.as_deref().copied(),
                max_tokens: task.max_tokens.map(NonZeroU64::get),
                reasoning_effort: task.reasoning_effort.clone(),
                ..RequestParams::default()
            },
            schema: task
                .schema
                .as_ref()
                .map(|schema| self.answer_schema(schema))
                .transpose()?,
            verify: task.verify.clone().map(|tool| VerifyChoice {
                tool,
                approved_by: self.origin.is_trusted().then_some(DecidedBy::File),
            }),
            context_window: task.context_window.map(NonZeroU64::get),
            bounds: Bounds {
                max_steps: task.max_steps.map(NonZeroU32::get),
                max_total_tokens: task.max_total_tokens.map(NonZeroU64::get),
                max_time: self.amount("max_time", &task.max_time, parse_duration)?,
                max_cost: self.amount("max_cost", &task.max_cost, parse_dollars)?,
                idle_timeout: self.amount("idle_timeout", &task.idle_timeout, parse_duration)?,
                retries: task.retries,
                fail_on_tool_error: task.fail_on_tool_error,
            },
            ..RunConfig::default()
        })
    }

    fn tools_choice(&self, only: &At<Vec<String>>) -> Result<ToolsChoice> {
        self.only(only)?;
        if only.is_empty() {
            return Ok(ToolsChoice::None);
        }
        Ok(ToolsChoice::Only((**only).clone()))
    }

    /// `written` is the schema itself as a table, or the name of a file that holds it.
    fn answer_schema(&self, written: &At<Value>) -> Result<Value> {
        let location = self.at(written);
        let name = match &**written {
            Value::Object(_) => return Ok((**written).clone()),
            Value::String(name) => name,
            _ => return Err(location.error("`schema` is a table or a file's name", "")),
        };
        let path = self.folder.join(self.environment.expand(Path::new(name)));
        check_inside(&path, self.boundary, &location)?;
        let text = read_text(&path, Path::new(name))
            .map_err(|error| location.error(error.message, "it is relative to this file"))?;
        match serde_json::from_str(&text) {
            Ok(table) => Ok(Value::Object(table)),
            Err(cause) => {
                Err(location.error(format!("{name} is not a JSON object"), cause.to_string()))
            }
        }
    }
}
