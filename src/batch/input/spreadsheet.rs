//! Reads the rows below the header of a CSV or TSV file.

use std::io::Read;

use super::cells::{CellReader, Cells, is_blank};
use super::header::Header;
use super::record::{Record, Visit, unreadable};
use super::totals::{Sums, is_named_total};
use crate::runtime::Decimals;
use crate::types::arguments::{Arguments, Json};
use crate::types::error::Result;

/// Reads each row as a record whose fields are all strings.
pub fn read_rows(input: impl Read, header: &Header, visit: Visit) -> Result<()> {
    let mut reader = CellReader::new(input, header.delimiter);
    let is_spaced = has_spaces_after_delimiters(header);
    let decimals = if header.delimiter == b';' {
        Decimals::PointOrComma
    } else {
        Decimals::Point
    };
    let mut sums = Sums::new(header.columns.len());
    let mut emit = |cells: Cells, is_last: bool| {
        let is_totals = is_named_total(&cells) || (is_last && sums.are_in(&cells));
        if !is_totals {
            sums.add(&cells);
        }
        visit(Record {
            line: cells.line,
            is_totals,
            decimals,
            fields: Ok(fields_of(cells, header)),
        })
    };
    // A row is held back until it is known whether it is the last.
    let mut held = None;
    while let Some(mut cells) = reader.next_row()? {
        if cells.line <= header.line || repeats_header(&cells, header) || is_fence(&cells) {
            continue;
        }
        if cells.width() > header.columns.len() {
            let problem = format!(
                "line {} has {} cells, but the header on line {} has {}",
                cells.line,
                cells.width(),
                header.line,
                header.columns.len()
            );
            let delimiter = char::from(header.delimiter);
            return Err(unreadable(problem).hint(format!(
                "put a cell that holds {delimiter:?} in quotes, or name every column"
            )));
        }
        if has_doubtful_quote(&cells, header) {
            let problem = format!(
                "a quote on line {} may be text, or may join what follows into one cell",
                cells.line
            );
            return Err(unreadable(problem)
                .hint("if it is text, put the cell in quotes, and write each quote inside it twice")
                .hint("if it is one cell, give the rows as JSON Lines"));
        }
        if is_spaced {
            for text in cells.texts.iter_mut().skip(1) {
                if text.starts_with(' ') {
                    text.remove(0);
                }
            }
        }
        if let Some(previous) = held.replace(cells) {
            emit(previous, false)?;
        }
    }
    held.map_or(Ok(()), |last| emit(last, true))
}

/// Returns whether the row would make as much sense if a pair of its quotes were text, as in
/// `"Best ever` on one line and `the screen is 5"` on a later one.
fn has_doubtful_quote(cells: &Cells, header: &Header) -> bool {
    let delimiter = char::from(header.delimiter);
    let columns = header.columns.len();
    let is_digit = |character: char| character.is_ascii_digit();
    cells.texts.iter().enumerate().any(|(index, text)| {
        let lines = Vec::from_iter(text.split(['\n', '\r']).filter(|line| !is_blank(line)));
        let delimiters = text.matches(delimiter).count();
        if lines.len() < 2 {
            return delimiter == '\t' && delimiters > 0 && cells.texts.len() < columns;
        }
        if delimiter == '\t' {
            return delimiters > 0 || (columns == 1 && text.ends_with(is_digit));
        }
        // Commas and line breaks are usual in text, so the lines must also resemble rows.
        let are_whole_rows = columns > 1 && delimiters == (lines.len() - 1) * (columns - 1);
        let id = &cells.texts[0];
        let has_similar_id = |line: &&str| {
            let first = line.split(delimiter).next().unwrap_or_default();
            first.contains(is_digit) && first.replace(is_digit, "") == id.replace(is_digit, "")
        };
        let have_ids = index > 0 && id.contains(is_digit) && lines[1..].iter().all(has_similar_id);
        are_whole_rows && (have_ids || (lines.len() > 2 && text.ends_with(is_digit)))
    })
}

/// Returns whether the row repeats the header, as happens when exports are joined with `cat`.
fn repeats_header(cells: &Cells, header: &Header) -> bool {
    let titles = header.columns.iter().map(|column| column.title.as_str());
    let texts = cells.texts.iter();
    cells.filled() > 1 && titles.eq(texts.map(|text| text.trim_start_matches('\u{feff}')))
}

/// Returns whether the row is the closing code fence of a table that was copied from Markdown.
fn is_fence(cells: &Cells) -> bool {
    cells.texts == ["```"]
}

/// Returns whether the header is written as `id, name, note`, in which case cells lose that space.
fn has_spaces_after_delimiters(header: &Header) -> bool {
    let mut later = header.columns.iter().skip(1);
    later.all(|column| column.title.starts_with(' '))
}

fn fields_of(cells: Cells, header: &Header) -> Arguments {
    let mut fields = Arguments::default();
    let mut texts = cells.texts.into_iter();
    for column in &header.columns {
        // Some programs leave out the empty cells at the end of a row, and others add some.
        let text = texts.next().unwrap_or_default();
        if !is_blank(&column.title) || !text.is_empty() {
            fields.0.insert(column.name.clone(), Json::of(&text.into()));
        }
    }
    fields
}
