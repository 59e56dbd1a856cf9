//! Placeholders in prompts, where a value is plain text.

use std::convert::Infallible;

use super::error::{Field, TemplateError};
use super::filter::Filter;
use super::input::Inputs;
use super::lints;
use super::syntax::{self, ALL, Parser, Piece, Placeholder, fill};
use super::variables::push_new;
use crate::text::suggest;
use crate::types::arguments::{Arguments, Json};
use crate::types::message::{Given, Prompt};

/// The prompt of a task, whose placeholders name its inputs.
#[derive(Debug)]
pub struct PromptTemplate {
    pieces: Vec<Piece>,
    placeholders: Vec<Placeholder>,
}

impl PromptTemplate {
    /// Parses `text`. A placeholder that names none of `inputs` is an error.
    pub fn compile(text: &str, inputs: &Inputs) -> Result<Self, Box<TemplateError>> {
        let mut parser = Parser::new(inputs);
        let pieces = parser.parse(text, &Field::Prompt)?;
        for placeholder in &parser.placeholders {
            if let Err(problem) = prompt_filter(placeholder.filter.map(Filter::name)) {
                return Err(placeholder.error(problem, "remove the filter"));
            }
        }
        Ok(Self {
            pieces,
            placeholders: parser.placeholders,
        })
    }

    pub fn warnings(&self, inputs: &Inputs) -> Vec<String> {
        lints::unused_inputs(inputs, &self.placeholders)
    }

    /// Fills in the values. An absent input is empty.
    pub fn render(&self, arguments: &Arguments) -> Prompt {
        let text = fill(&self.pieces, str::to_owned, |index| {
            let placeholder = &self.placeholders[index];
            match placeholder.value(arguments) {
                Some(value) => format_value(&value, placeholder.filter),
                None => String::new(),
            }
        });
        let given = given(&self.pieces, arguments);
        Prompt { text, given }
    }
}

/// Fills a batch's prompt from the fields of one row.
pub fn fill_prompt(template: &str, row: &Arguments) -> Result<String, String> {
    let (pieces, columns) = parse_columns(template);
    let mut values = Vec::new();
    for Column { name, filter } in &columns {
        let value = match row.at(name) {
            _ if name == ALL => row.json(),
            Some(value) => value,
            None => {
                let advice = suggest(name, row.0.keys().map(String::as_str));
                return Err(format!("the row has no field `{name}`; {advice}"));
            }
        };
        values.push(format_value(&value, prompt_filter(filter.as_deref())?));
    }
    Ok(fill(&pieces, str::to_owned, |index| {
        std::mem::take(&mut values[index])
    }))
}

/// Fills a batch's prompt, and notes which of its words are the user's own.
pub fn row_prompt(template: &str, row: &Arguments) -> Result<Prompt, String> {
    Ok(Prompt {
        text: fill_prompt(template, row)?,
        given: given(&parse_columns(template).0, row),
    })
}

fn given(pieces: &[Piece], inputs: &Arguments) -> Given {
    let inputs = inputs.0.iter();
    Given {
        words: fill(pieces, str::to_owned, |_| Given::GAP.into()),
        inputs: inputs
            .map(|(name, it)| (name.clone(), it.value()))
            .collect(),
        ..Given::default()
    }
}

/// Lists the fields that a batch's prompt names, each once. `{{*}}` names none.
pub fn prompt_fields(template: &str) -> Vec<String> {
    let (_, columns) = parse_columns(template);
    let mut names = Vec::new();
    for column in columns {
        if column.name != ALL {
            push_new(&mut names, &column.name);
        }
    }
    names
}

/// Returns whether a batch's prompt holds the whole row, as `{{*}}`.
pub fn prompt_takes_whole_row(template: &str) -> bool {
    let (_, columns) = parse_columns(template);
    columns.iter().any(|column| column.name == ALL)
}

/// A placeholder of a batch's prompt. Its name is any that a spreadsheet's column can have.
struct Column {
    name: String,
    filter: Option<String>,
}

fn parse_columns(template: &str) -> (Vec<Piece>, Vec<Column>) {
    let mut columns = Vec::new();
    let Ok(pieces) = syntax::split::<Infallible>(template, |inside| {
        let written = match inside.split_once("}}") {
            Some((written, _)) if !written.contains('{') => written,
            _ => return Ok(None),
        };
        let (name, filter) = match written.split_once('|') {
            Some((name, filter)) => (name, Some(filter.trim().to_owned())),
            None => (written, None),
        };
        let piece = Piece::Placeholder(columns.len());
        let name = name.trim().to_owned();
        columns.push(Column { name, filter });
        Ok(Some((piece, written.len() + "}}".len())))
    });
    (pieces, columns)
}

fn prompt_filter(name: Option<&str>) -> Result<Option<Filter>, String> {
    match name {
        None => Ok(None),
        Some("json") => Ok(Some(Filter::Json)),
        Some(other) => Err(format!(
            "a prompt takes only the `json` filter, not `{other}`"
        )),
    }
}

fn format_value(value: &Json, filter: Option<Filter>) -> String {
    match filter {
        Some(Filter::Json) => value.text().to_owned(),
        _ if value.is_null() => String::new(),
        _ => value.plain(),
    }
}
