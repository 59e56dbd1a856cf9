//! Makes a row's prompt from its fields.

use crate::runtime::TaskRow;
use crate::template::{prompt_fields, prompt_takes_whole_row, row_prompt};
use crate::types::arguments::Json;
use crate::types::message::Prompt;

/// The field that holds a prompt which is written out in the row.
const PROMPT_FIELD: &str = "prompt";

/// Makes a task's prompt from a row's fields, or says what is wrong with them. The cells of CSV
/// come as JSON strings.
pub type RenderTask = Box<dyn Fn(TaskRow) -> Result<Prompt, String>>;

/// Where the prompts of a batch come from.
pub enum PromptSource {
    /// Each row's `prompt` field.
    Field,
    /// A template that is filled from each row.
    Template(String),
    /// A task, which reads only the fields that `inputs` names.
    Task {
        inputs: Vec<String>,
        render: RenderTask,
    },
}

impl PromptSource {
    /// Returns the prompt of a row, or what is wrong with the row.
    pub(super) fn render(&self, row: TaskRow) -> Result<Prompt, String> {
        let fields = row.fields;
        let prompt = match self {
            Self::Field if fields.get(PROMPT_FIELD).and_then(Json::string).is_none() => {
                let problem = "the row has no `prompt` string; add one, or make it with \
                               --prompt 'Classify {{text}}'";
                return Err(problem.to_owned());
            }
            Self::Field => row_prompt("{{prompt}}", fields)?,
            Self::Template(template) => row_prompt(template, fields)?,
            Self::Task { render, .. } => render(row)?,
        };
        if prompt.text.trim().is_empty() {
            return Err("the prompt is empty".to_owned());
        }
        Ok(prompt)
    }

    /// Returns the fields that the prompt names, each once.
    pub(super) fn fields(&self) -> Vec<String> {
        match self {
            Self::Field => vec![PROMPT_FIELD.to_owned()],
            Self::Template(template) => prompt_fields(template),
            Self::Task { inputs, .. } => inputs.clone(),
        }
    }

    /// Returns whether the prompt holds every field of its row.
    pub(super) fn takes_whole_row(&self) -> bool {
        matches!(self, Self::Template(template) if prompt_takes_whole_row(template))
    }
}
