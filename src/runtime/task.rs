//! Makes a task's prompt from its inputs.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::config::tools::TaskSpec;
use crate::secrets::Masker;
use crate::template::Kind;
use crate::text::clip;
use crate::tool::{accept_within, typed};
use crate::types::arguments::{Arguments, Json};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::Prompt;

/// A number whose one mark may separate either decimals or thousands.
static THREE_PLACES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$").expect("the pattern is valid")
});

static DECIMAL_COMMA: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^-?[0-9]+,[0-9]+([eE][+-]?[0-9]+)?$").expect("the pattern is valid")
});

/// How a file may mark the decimals of a number.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Decimals {
    #[default]
    Point,
    /// A spreadsheet separates cells by semicolons where the comma is the decimal mark.
    PointOrComma,
}

impl Decimals {
    /// Returns `cell` with a point for its decimal comma. Fails if locales read it differently.
    pub fn normalize(self, cell: &str) -> Result<String, String> {
        let number = cell.trim();
        let takes_comma = self == Self::PointOrComma;
        if THREE_PLACES.is_match(number) && (takes_comma || number.contains(',')) {
            let whole = number.replace(['.', ','], "");
            let fraction = number.replace(',', ".");
            return Err(format!(
                "the meaning of `{number}` depends on the locale; write {whole} or {fraction}0"
            ));
        }
        if takes_comma && DECIMAL_COMMA.is_match(number) {
            return Ok(number.replace(',', "."));
        }
        Ok(cell.to_owned())
    }
}

/// One row of a batch or of a test's cases.
#[derive(Clone, Copy)]
pub struct TaskRow<'a> {
    pub fields: &'a Arguments,
    pub decimals: Decimals,
}

/// Returns whether two names differ at most in letter case.
pub fn same_name(one: &str, other: &str) -> bool {
    let lower = char::to_lowercase;
    one.chars()
        .flat_map(lower)
        .eq(other.chars().flat_map(lower))
}

/// Returns the field called `name`, or else the only one that is called so in another letter case.
pub fn field_named<'a>(row: &'a Arguments, name: &str) -> Option<(&'a String, &'a Json)> {
    row.0.get_key_value(name).or_else(|| {
        let mut matches = row.0.iter().filter(|(field, _)| same_name(field, name));
        matches.next().filter(|_| matches.next().is_none())
    })
}

/// Fails if a column seems meant for the input `name`, which has none. Otherwise the input's
/// default would be used, and the row would seem to succeed.
fn refuse_near_columns(task: &TaskSpec, row: &Arguments, name: &str) -> Result<(), String> {
    let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "");
    let mut near = Vec::new();
    for field in row.0.keys() {
        if same_name(&letters(field), &letters(name)) && !task.signature.inputs.contains_key(field)
        {
            near.push(clip(field, 100));
        }
    }
    if near.is_empty() {
        return Ok(());
    }
    let near = near.join("` or `");
    Err(format!(
        "the task's input is `{name}`; rename the column `{near}`"
    ))
}

/// Returns the prompt for these arguments, which are JSON and are validated as a tool's are.
pub fn task_prompt(task: &TaskSpec, arguments: &str) -> Result<Prompt> {
    render(task, arguments).map_err(|problem| {
        let inputs = task.signature.summary();
        Error::usage(ErrorKind::InvalidArguments, problem)
            .hint(format!("the task `{}` takes {inputs}", task.name))
    })
}

/// Returns the prompt for one row of a batch. A spreadsheet's cells are all text, so each takes the
/// type of its input, and an empty one or a `null` is absent unless a required text is wanted.
pub fn prompt_from_row(task: &TaskSpec, row: TaskRow) -> Result<Prompt, String> {
    let TaskRow {
        fields: row,
        decimals,
    } = row;
    let inputs = &task.signature.inputs;
    let mut arguments = Arguments::default();
    for (name, input) in inputs {
        let found = field_named(row, name);
        let Some((_, value)) =
            found.filter(|(field, _)| *field == name || !inputs.contains_key(*field))
        else {
            refuse_near_columns(task, row, name)?;
            continue;
        };
        let is_number = matches!(input.kind, Kind::Integer | Kind::Number)
            || (input.kind == Kind::Listed && input.listed.iter().all(Value::is_number));
        let is_text = input.kind == Kind::Text && !input.array;
        let cell = if value.is_null() {
            Some(String::new())
        } else {
            value.string()
        };
        match cell {
            Some(cell) if cell.trim().is_empty() && !(is_text && input.required) => {}
            Some(mut cell) => {
                // Spreadsheets write TRUE and FALSE.
                if input.kind == Kind::Boolean {
                    cell.make_ascii_lowercase();
                }
                if is_number {
                    let number = decimals
                        .normalize(&cell)
                        .map_err(|problem| format!("`{name}`: {problem}"))?;
                    // For an array, `1,2` may be two items.
                    if !input.array {
                        cell = number;
                    }
                }
                arguments
                    .0
                    .extend(typed(&task.signature, [(name.as_str(), &*cell)]).0);
            }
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
