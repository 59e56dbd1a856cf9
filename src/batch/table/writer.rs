//! Writes a table as CSV, TSV or JSON Lines.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::path::PathBuf;

use indexmap::IndexMap;

use super::cell::{text_cell, value_cell};
use super::columns::{Column, Content, columns_of};
use super::earlier::{EarlierTable, KnownTitles};
use super::edits::Review;
use super::results::Results;
use crate::batch::config::BatchConfig;
use crate::batch::input::{Format, Input};
use crate::batch::key::KeyScheme;
use crate::batch::output::{OutputFile, replace_file, unwritable};
use crate::batch::progress::ObserverHandle;
use crate::files::Replacement;
use crate::runtime::is_stdin;
use crate::types::error::{Error, Result};

/// The file that a table is to be written to. `-` is stdout.
pub struct Table {
    path: PathBuf,
    format: Format,
}

impl Table {
    /// Checks that a table can be written to `path`, so that the error comes before a long run.
    pub fn new(path: PathBuf) -> Result<Self> {
        if is_stdin(&path) {
            let format = Format::Jsonl;
            return Ok(Self { path, format });
        }
        let format = match Format::of_path(&path) {
            Some(format) if format != Format::Json => format,
            _ => {
                let cause = "its extension names no format of table";
                return Err(
                    Error::file("write", &path, cause).hint("end the name in .csv, .tsv or .jsonl")
                );
            }
        };
        if path.exists() && !path.is_file() {
            return Err(Error::file(
                "write",
                &path,
                "--table must be a regular file",
            ));
        }
        if let Err(cause) = Replacement::new(&path, 0o666) {
            return Err(Error::file("write", &path, cause.kind()));
        }
        Ok(Self { path, format })
    }

    pub(in crate::batch) fn is_printed(&self) -> bool {
        is_stdin(&self.path)
    }

    pub(in crate::batch) fn exists(&self) -> bool {
        !self.is_printed() && self.path.exists()
    }

    /// Prints the table by way of a temporary file, so that a slow reader does not block this thread.
    pub(in crate::batch) async fn print(
        &self,
        results: &Results<'_>,
        out: &ObserverHandle,
    ) -> Result<()> {
        let failed = |cause| unwritable(&std::env::temp_dir(), cause);
        let earlier = EarlierTable::default();
        let columns = columns_of(results, &earlier)?;
        let file = tempfile::tempfile().map_err(failed)?;
        let mut writer = BufWriter::new(&file);
        self.write_lines(&mut writer, &columns, results, &earlier)?;
        writer.rewind().map_err(failed)?;
        for line in BufReader::new(&file).lines() {
            let line = line.map_err(failed)? + "\n";
            out.call(move |it| it.print(&line)).await??;
        }
        Ok(())
    }

    /// Fails if the file holds more than a table of this `input`, whose rows have these `fields`, or
    /// has edits that the run would ignore.
    pub(in crate::batch) fn check_replaceable(
        &self,
        config: &BatchConfig,
        input: &Input,
        fields: &HashSet<String>,
        earlier: &[KeyScheme],
        output_file: &OutputFile,
    ) -> Result<()> {
        let schema = config.schema.as_ref();
        let known = KnownTitles::new(input, fields, schema, output_file.history());
        let mut review = Review::new(&config.rows, input);
        EarlierTable::read(
            &self.path,
            self.format,
            &known,
            &mut |titles, values, answer| {
                review.add(titles, values, answer);
            },
        )?;
        if config.output.is_some() && self.exists() {
            review.check(&self.path, earlier, output_file)?;
        }
        Ok(())
    }

    /// Writes the table atomically.
    pub(in crate::batch) fn write(&self, results: &Results) -> Result<()> {
        let mut earlier = EarlierTable::default();
        // It is read again, since someone may have worked on it during a long run.
        if self.exists() {
            let schema = results.config.schema.as_ref();
            let history = results.output_file.history();
            let known = KnownTitles::new(results.input, &results.fields()?, schema, history);
            earlier = EarlierTable::read(&self.path, self.format, &known, &mut |_, _, _| {})?;
        }
        let columns = columns_of(results, &earlier)?;
        replace_file(&self.path, |file| {
            if self.format.is_spreadsheet() {
                self.write_cells(file, &columns, results, &earlier)
            } else {
                self.write_lines(file, &columns, results, &earlier)
            }
        })
    }

    fn write_cells(
        &self,
        file: &mut dyn Write,
        columns: &[Column],
        results: &Results,
        earlier: &EarlierTable,
    ) -> Result<()> {
        let delimiter = match &results.input.header {
            _ if self.format == Format::Tsv => b'\t',
            // The spreadsheet that saved semicolons expects them.
            Some(header) if header.delimiter == b';' => b';',
            _ => b',',
        };
        // Without a byte-order mark, Excel does not take the file for UTF-8.
        file.write_all("\u{feff}".as_bytes())
            .map_err(|cause| unwritable(&self.path, cause))?;
        let mut writer = csv::WriterBuilder::new()
            .delimiter(delimiter)
            .terminator(csv::Terminator::CRLF)
            .from_writer(file);
        let failed = |cause: csv::Error| unwritable(&self.path, cause);
        let titles = columns.iter().map(|column| text_cell(column.title.clone()));
        writer.write_record(titles).map_err(failed)?;
        results.read(earlier, |row| {
            let cell = |column: &Column| value_cell(column.of(&row).as_ref());
            writer
                .write_record(columns.iter().map(cell))
                .map_err(failed)
        })?;
        writer.flush().map_err(|cause| failed(cause.into()))
    }

    fn write_lines(
        &self,
        file: &mut dyn Write,
        columns: &[Column],
        results: &Results,
        earlier: &EarlierTable,
    ) -> Result<()> {
        results.read(earlier, |row| {
            let mut object = IndexMap::new();
            for (name, value) in &row.input.0 {
                object.insert(name, Some(value.clone()));
            }
            for column in columns {
                if !matches!(column.content, Content::Input(_)) {
                    object.insert(&column.title, column.of(&row));
                }
            }
            serde_json::to_writer(&mut *file, &object)
                .map_err(|cause| unwritable(&self.path, cause))?;
            writeln!(file).map_err(|cause| unwritable(&self.path, cause))
        })
    }
}
