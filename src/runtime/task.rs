//! Makes a task's prompt from its inputs.

use crate::config::tools::TaskSpec;
use crate::secrets::Masker;
use crate::template::Kind;
use crate::tool::{accept_within, typed};
use crate::types::arguments::Arguments;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::Prompt;

/// Returns the prompt for these arguments, which are JSON and are validated as a tool's are.
pub fn task_prompt(task: &TaskSpec, arguments: &str) -> Result<Prompt> {
    render(task, arguments).map_err(|problem| {
        let inputs = task.signature.summary();
        let inputs = if inputs.is_empty() {
            "no inputs"
        } else {
            &inputs
        };
        Error::usage(ErrorKind::InvalidArguments, problem)
            .hint(format!("the task `{}` takes {inputs}", task.name))
    })
}

/// Returns the prompt for one row of a batch. A spreadsheet's cells are all text, so each takes the
/// type of its input, and an empty one or a `null` is absent unless a required text is wanted.
pub fn prompt_from_row(task: &TaskSpec, row: &Arguments) -> Result<Prompt, String> {
    let mut arguments = Arguments::default();
    for (name, input) in &task.signature.inputs {
        let Some(value) = row.0.get(name) else {
            // Otherwise the input's default would be used, and the row would seem to succeed.
            if let Some(near) = row.0.keys().find(|field| field.eq_ignore_ascii_case(name)) {
                return Err(format!(
                    "the task's input is `{name}`; rename the column `{near}`"
                ));
            }
            continue;
        };
        let is_text = input.kind == Kind::Text && !input.array;
        let cell = if value.is_null() {
            Some(String::new())
        } else {
            value.string()
        };
        match cell {
            Some(cell) if cell.trim().is_empty() && !(is_text && input.required) => {}
            Some(cell) => arguments
                .0
                .extend(typed(&task.signature, [(name.as_str(), &*cell)]).0),
            None => {
                arguments.0.insert(name.clone(), value.clone());
            }
        }
    }
    let mut prompt = render(task, arguments.json().text())?;
    for (name, value) in &row.0 {
        prompt
            .given
            .inputs
            .entry(name)
            .or_insert_with(|| value.value());
    }
    Ok(prompt)
}

fn render(task: &TaskSpec, arguments: &str) -> Result<Prompt, String> {
    if let Err(cause) = task.signature.schema.compiled() {
        return Err(format!(
            "the inputs of the task `{}` are invalid: {cause}",
            task.name
        ));
    }
    // Whoever shows the problem masks it.
    let arguments = accept_within(&task.signature, arguments, &task.cwd, &Masker::default())?;
    Ok(task.prompt.render(&arguments))
}
