//! Chooses a table's columns and their names.

use std::collections::HashSet;

use indexmap::IndexSet;

use super::earlier::EarlierTable;
use super::results::{Results, TableRow};
use crate::types::arguments::Json;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::schema::declared_fields;

/// As many columns as a spreadsheet holds.
const MAX_COLUMNS: usize = 16_384;

pub struct Column {
    pub title: String,
    pub content: Content,
}

pub enum Content {
    /// This field of the input.
    Input(String),
    Status,
    Answer,
    /// This field of the answer.
    Data(String),
    /// Only the answers that are kept from the earlier table.
    Kept,
    Waiting,
    Error,
}

impl Column {
    /// Returns the column's value in `row`. A missing answer is taken from the earlier table.
    pub fn of(&self, row: &TableRow) -> Option<Json> {
        let text = |text: &String| Json::of(&text.as_str().into());
        let value = match &self.content {
            Content::Input(name) => return row.input.0.get(name).cloned(),
            Content::Status => return Some(text(&row.status)),
            Content::Waiting => return row.waiting.as_ref().map(text),
            Content::Error => return row.error.as_ref().map(text),
            Content::Answer => row.answer.as_ref(),
            Content::Data(name) => row.data.0.get(name),
            Content::Kept => None,
        };
        value.or(row.kept.0.get(&self.title)).cloned()
    }
}

/// Returns the table's columns: the input's, `status`, the answer's, `waiting` and `error`.
pub fn columns_of(results: &Results, earlier: &EarlierTable) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    let mut inputs = IndexSet::new();
    // The schema's fields have columns even if no row has finished.
    let mut data = declared_fields(results.config.schema.as_ref());
    let mut kept = IndexSet::new();
    let mut has_answer = false;
    let mut has_waiting = earlier.has_waiting;
    results.read(earlier, |row| {
        kept.extend(row.kept.0.into_keys());
        has_waiting |= row.waiting.is_some();
        inputs.extend(row.input.0.into_keys());
        data.extend(row.data.0.into_keys());
        has_answer |= row.answer.is_some();
        if inputs.len() + data.len() > MAX_COLUMNS {
            let message = format!("the table would have over {MAX_COLUMNS} columns");
            return Err(Error::failed(ErrorKind::TooLarge, message)
                .hint("give the rows the same fields, and the answers too"));
        }
        Ok(())
    })?;

    if let Some(header) = &results.input.header {
        for column in &header.columns {
            if inputs.contains(&column.name) || !column.title.is_empty() {
                columns.push(Column {
                    title: column.title.clone(),
                    content: Content::Input(column.name.clone()),
                });
            }
        }
    } else {
        for name in &inputs {
            columns.push(Column {
                title: name.clone(),
                content: Content::Input(name.clone()),
            });
        }
    }

    let mut taken: HashSet<String> = inputs.into_iter().collect();
    let status = new_column("status", Content::Status, &mut taken);
    let error = new_column("error", Content::Error, &mut taken);
    columns.push(status);
    if has_answer || data.is_empty() {
        columns.push(new_column("answer", Content::Answer, &mut taken));
    }
    for name in data {
        columns.push(new_column(&name, Content::Data(name.clone()), &mut taken));
    }
    for title in kept {
        if taken.insert(title.clone()) {
            let content = Content::Kept;
            columns.push(Column { title, content });
        }
    }
    if has_waiting {
        columns.push(new_column("waiting", Content::Waiting, &mut taken));
    }
    columns.push(error);
    Ok(columns)
}

/// Returns a column titled `name`, with `result_` in front for as long as that title is `taken`.
fn new_column(name: &str, content: Content, taken: &mut HashSet<String>) -> Column {
    let mut title = name.to_owned();
    while !taken.insert(title.clone()) {
        title.insert_str(0, "result_");
    }
    Column { title, content }
}
