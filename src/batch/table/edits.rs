//! Finds what a reviewer has changed in a table, which a rerun would otherwise ignore and overwrite.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::json;

use super::cell::value_cell;
use super::earlier::{base_name, unescaped};
use super::results::{TableRow, is_approvable};
use crate::batch::input::Input;
use crate::batch::key::{Key, KeyScheme, id_in, used_value};
use crate::batch::output::OutputFile;
use crate::batch::row::{Job, Row, RowBuilder, RowConfig};
use crate::types::arguments::{Arguments, Json};
use crate::types::error::{Error, Result, Status};

/// What an earlier table holds. Its rows are matched to the input's by their `identity`.
pub struct Review<'a> {
    config: &'a RowConfig,
    input: &'a Input,
    scheme: KeyScheme,
    /// How many rows of the table have each identity.
    rows: HashMap<Key, i64>,
    /// The identity of the row of each answer's cell, by `cell_key`.
    cells: IndexMap<Key, Key>,
}

impl<'a> Review<'a> {
    pub fn new(config: &'a RowConfig, input: &'a Input) -> Self {
        Self {
            config,
            input,
            scheme: config.key_scheme(),
            rows: HashMap::new(),
            cells: IndexMap::new(),
        }
    }

    /// Adds a row of the table.
    pub fn add(&mut self, titles: &[String], values: &[Json], answer: &Arguments) {
        let columns = self.input.header.as_ref().map_or(&[][..], |it| &it.columns);
        let mut fields = Arguments::default();
        for (title, value) in titles.iter().zip(values) {
            let title = unescaped(title);
            let column = columns
                .iter()
                .find(|it| unescaped(&it.title) == title && !fields.0.contains_key(&it.name));
            let name = column.map_or(title, |it| &it.name);
            fields.0.insert(name.to_owned(), value.clone());
        }
        let row = self.identity(&fields);
        *self.rows.entry(row).or_default() += 1;
        for (title, value) in &answer.0 {
            if !comparable(value).is_empty() {
                self.cells.insert(cell_key(row, title, value), row);
            }
        }
    }

    /// Fails if the table at `path` lacks a waiting row, or has an answer that no run gave.
    pub fn check(mut self, path: &Path, earlier: &[KeyScheme], output: &OutputFile) -> Result<()> {
        let mut identities = HashMap::new();
        let mut lines = HashMap::new();
        let mut waiting = Vec::new();
        let mut builder = RowBuilder::new(self.config, earlier);
        self.input.read(&mut |record| {
            let Row {
                job: Ok(job),
                fields: Some(fields),
                line,
                is_own,
                is_chosen,
                ..
            } = builder.build(record)
            else {
                return Ok(());
            };
            let row = self.identity(&fields);
            // Shards may share a table, and each has only its own results.
            if is_own {
                lines.entry(row).or_insert(line);
            }
            identities.extend(job.keys().iter().map(|key| (*key, row)));
            if output.history().past(&job).is_known {
                *self.rows.entry(row).or_default() -= 1;
            }
            if is_chosen && self.config.chosen.is_none() && is_waiting(&job, output)? {
                waiting.push((row, line));
            }
            Ok(())
        })?;

        let is_missing = |row: &Key| self.rows.get(row).is_some_and(|spare| *spare < 0);
        if let Some((_, line)) = waiting.iter().find(|(row, _)| is_missing(row)) {
            let cause = format!(
                "the row on line {line} of the input waits for approval, but was deleted from the table"
            );
            return Err(Error::file("replace", path, cause)
                .hint("name the rows to run with --rows, or leave the others out of the input")
                .hint("to have every row shown again, move the table"));
        }

        output.read_answers(|stored| {
            let Some(&row) = identities.get(&stored.row_key) else {
                return;
            };
            let result = TableRow::from(stored);
            let answer = result.answer.map(|value| ("answer".to_owned(), value));
            for (title, value) in result.data.0.into_iter().chain(answer) {
                self.cells.swap_remove(&cell_key(row, &title, &value));
            }
        })?;
        if let Some(line) = self.cells.values().filter_map(|row| lines.get(row)).min() {
            let cause = format!(
                "its answer for line {line} of the input matches no result in the output, so a change would be lost"
            );
            return Err(Error::file("replace", path, cause)
                .hint("move the table, or name another file with --table"));
        }
        Ok(())
    }

    /// Returns a key for the row's id, or else for the cells that its prompt uses.
    fn identity(&self, fields: &Arguments) -> Key {
        // A sheet holds an object as text.
        let mut fields = fields.clone();
        for value in fields.0.values_mut() {
            if let Some(text) = value.string().filter(|text| text.starts_with('{')) {
                *value = Json::lenient(&text);
            }
        }
        let fields = &fields;
        if let Some(id) = self.config.id.name().and_then(|name| id_in(fields, name)) {
            return Key::of(json!(comparable(&id)).to_string());
        }
        let mut texts = Vec::new();
        if let KeyScheme::Fields(names) = &self.scheme {
            for name in names {
                let field = used_value(fields, name);
                texts.push(field.map(|value| comparable(&value)).unwrap_or_default());
            }
        } else {
            texts.extend(
                fields
                    .0
                    .values()
                    .map(comparable)
                    .filter(|it| !it.is_empty()),
            );
            texts.sort();
        }
        Key::of(json!(texts).to_string())
    }
}

fn is_waiting(job: &Job, output: &OutputFile) -> Result<bool> {
    let past = output.history().past(job);
    let Some(unfinished) = output.unfinished(job, &past)? else {
        return Ok(false);
    };
    match past.result {
        _ if is_approvable(&unfinished) => Ok(true),
        Some(result) => {
            Ok(output.answer_at(result.offset)?.status == Status::NeedsApproval.to_string())
        }
        None => Ok(false),
    }
}

fn cell_key(row: Key, title: &str, value: &Json) -> Key {
    row.with(Key::of(base_name(title)))
        .with(Key::of(comparable(value)))
}

/// Returns a cell's text without what a spreadsheet changes merely by saving it.
fn comparable(value: &Json) -> String {
    let cell = value_cell(Some(value));
    let text = unescaped(&cell).trim();
    match text.replace(',', ".").parse::<f64>() {
        Ok(number) if number.is_finite() => number.to_string(),
        _ if matches!(text, "TRUE" | "FALSE" | "True" | "False") => text.to_lowercase(),
        _ => text.replace("\r\n", "\n"),
    }
}
