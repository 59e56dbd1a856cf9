//! Reads the table that a new one is to replace.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use serde_json::Value;

use super::cell::value_cell;
use crate::batch::input::{Format, Input};
use crate::batch::key::Key;
use crate::batch::output::{History, line_at};
use crate::text::{clip, without_bom};
use crate::types::arguments::{Arguments, Json};
use crate::types::error::{Error, Result};
use crate::types::schema::declared_fields;

/// A callback for each row of a table: its own cells with their titles, and its answer's.
pub type VisitRow<'a> = &'a mut dyn FnMut(&[String], &[Json], &Arguments);

/// The titles that a table of this batch may have.
pub struct KnownTitles {
    inputs: HashSet<String>,
    /// None if there is a schema that names no fields, so that an answer may have any.
    answers: Option<HashSet<String>>,
}

/// The answers of an earlier table, which are held on disk.
#[derive(Default)]
pub struct EarlierTable {
    answers: Option<File>,
    /// Where the answer of a row begins in `answers`, by the key of the row's cells.
    offsets: HashMap<Key, u64>,
    length: u64,
    pub has_waiting: bool,
}

impl KnownTitles {
    pub fn new(
        input: &Input,
        fields: &HashSet<String>,
        schema: Option<&Value>,
        history: &History,
    ) -> Self {
        let columns = input.header.iter().flat_map(|header| &header.columns);
        let inputs = columns.map(|column| &column.title).chain(fields);
        let declared = declared_fields(schema);
        let answers = declared.iter().chain(&history.data_fields);
        let answers: HashSet<_> = answers.map(|name| base_name(name).to_owned()).collect();
        Self {
            inputs: inputs.map(|title| unescaped(title).to_owned()).collect(),
            answers: (schema.is_none() || !declared.is_empty()).then_some(answers),
        }
    }

    /// Returns the index of the status column among `titles`, or why they are not of such a table.
    fn find_status(&self, titles: &[String]) -> Result<usize, String> {
        let position = |name| titles.iter().rposition(|title| base_name(title) == name);
        if position("status").is_none() || position("error") <= position("status") {
            return Err("it is not a table that a batch wrote".to_owned());
        }
        let foreign = |title: &str| {
            let title = clip(title, 100);
            Err(format!(
                "its column `{title}` is not from this batch, and would be lost"
            ))
        };
        let mut status = None;
        for (index, title) in titles.iter().enumerate() {
            let name = base_name(title);
            let is_known = match status {
                None if self.inputs.contains(unescaped(title)) => true,
                None => {
                    status = Some(index);
                    name == "status"
                }
                Some(_) if index + 1 == titles.len() => name == "error",
                Some(_) => {
                    let answers = self.answers.as_ref();
                    ["answer", "waiting", "error"].contains(&name)
                        || answers.is_none_or(|answers| answers.contains(name))
                }
            };
            if !is_known {
                return foreign(title);
            }
        }
        let status = status.filter(|status| status + 2 < titles.len());
        status.ok_or_else(|| "it is not a table that this batch wrote".to_owned())
    }
}

impl EarlierTable {
    /// Reads the table at `path`, if there is one. Fails if the file holds anything else.
    pub fn read(path: &Path, format: Format, known: &KnownTitles, visit: VisitRow) -> Result<Self> {
        let mut table = Self::default();
        if !path.exists() {
            return Ok(table);
        }
        let read = if format.is_spreadsheet() {
            table.read_cells(path, known, visit)
        } else {
            table.read_lines(path, known, visit)
        };
        read.map_err(|cause| {
            Error::file("replace", path, cause).hint("move it, or name another file with --table")
        })?;
        Ok(table)
    }

    fn read_cells(&mut self, path: &Path, known: &KnownTitles, visit: VisitRow) -> io::Result<()> {
        let texts = |record: csv::ByteRecord| {
            Vec::from_iter(
                record
                    .iter()
                    .map(|cell| String::from_utf8_lossy(cell).into_owned()),
            )
        };
        // A spreadsheet may have saved it with another delimiter.
        let mut best = (Vec::new(), None);
        for delimiter in [b',', b';', b'\t'] {
            let mut builder = csv::ReaderBuilder::new();
            let mut reader = builder
                .delimiter(delimiter)
                .flexible(true)
                .from_path(path)?;
            let titles = texts(reader.byte_headers()?.clone());
            if titles.len() > best.0.len() || known.find_status(&titles).is_ok() {
                best = (titles, Some(reader));
            }
            if known.find_status(&best.0).is_ok() {
                break;
            }
        }
        let (titles, Some(reader)) = best else {
            return Ok(());
        };
        let status = known.find_status(&titles).map_err(io::Error::other)?;
        for record in reader.into_byte_records() {
            let cells = texts(record?);
            if cells.iter().skip(titles.len()).any(|cell| !cell.is_empty()) {
                return Err(io::Error::other("it has cells beyond its last column"));
            }
            let values = cells.into_iter().map(|cell| Json::of(&cell.into()));
            self.add_row(&titles, status, &Vec::from_iter(values), visit)?;
        }
        Ok(())
    }

    fn read_lines(&mut self, path: &Path, known: &KnownTitles, visit: VisitRow) -> io::Result<()> {
        for line in BufReader::new(File::open(path)?).split(b'\n') {
            let line = line?;
            let text = String::from_utf8_lossy(without_bom(&line));
            if text.trim().is_empty() {
                continue;
            }
            let row = Arguments::parse(&text).unwrap_or_default();
            let (titles, values): (Vec<_>, Vec<_>) = row.0.into_iter().unzip();
            let status = known.find_status(&titles).map_err(io::Error::other)?;
            self.add_row(&titles, status, &values, visit)?;
        }
        Ok(())
    }

    fn add_row(
        &mut self,
        titles: &[String],
        status: usize,
        values: &[Json],
        visit: VisitRow,
    ) -> io::Result<()> {
        let cells = || titles.iter().zip(values);
        // It stands just before `error`, and a field of the answer may have its name.
        let waiting = titles[status + 2..titles.len() - 1].last();
        let mut answer = Arguments::default();
        for (title, value) in cells().take(titles.len() - 1).skip(status + 1) {
            if base_name(title) == "waiting" && Some(title) == waiting {
                self.has_waiting = true;
            } else if !value_cell(Some(value)).is_empty() {
                answer.0.insert(unescaped(title).to_owned(), value.clone());
            }
        }
        visit(&titles[..status], values, &answer);
        if answer.0.is_empty() {
            return Ok(());
        }
        let file = match &mut self.answers {
            Some(file) => file,
            None => self.answers.insert(tempfile::tempfile()?),
        };
        let line = format!("{}\n", answer.json().text());
        file.write_all(line.as_bytes())?;
        self.offsets
            .insert(key_of(cells().take(status)), self.length);
        self.length += line.len() as u64;
        Ok(())
    }

    /// Returns the cells of the answer that stood beside these `fields` of `input`, by title.
    pub fn answer_for(&self, input: &Input, fields: &Arguments) -> io::Result<Arguments> {
        let Some(file) = &self.answers else {
            return Ok(Arguments::default());
        };
        let key = match &input.header {
            Some(header) => {
                let columns = header.columns.iter();
                key_of(columns.filter_map(|it| Some((&it.title, fields.0.get(&it.name)?))))
            }
            None => key_of(fields.0.iter()),
        };
        let Some(&offset) = self.offsets.get(&key) else {
            return Ok(Arguments::default());
        };
        Arguments::parse(&String::from_utf8_lossy(&line_at(file, offset)?))
            .map_err(io::Error::other)
    }
}

/// Returns a key for a row's own cells, whatever their order and the format of the table.
fn key_of<'a>(cells: impl Iterator<Item = (&'a String, &'a Json)>) -> Key {
    let mut filled = Vec::new();
    for (title, value) in cells {
        let text = value_cell(Some(value));
        if !text.is_empty() {
            filled.push((unescaped(title), text));
        }
    }
    filled.sort();
    Key::of(serde_json::json!(filled).to_string())
}

/// Returns a title without the `'` that keeps it from being a formula.
pub fn unescaped(title: &str) -> &str {
    title.trim_start_matches('\'')
}

/// Returns a title without the prefixes that set it apart from the input's.
pub fn base_name(title: &str) -> &str {
    unescaped(title).trim_start_matches("result_")
}
