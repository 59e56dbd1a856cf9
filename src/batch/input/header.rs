//! Finds the delimiter and the header of a spreadsheet's export.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io::Read;

use super::cells::{CellReader, Cells, is_blank};
use super::record::{Format, unreadable};
use crate::runtime::same_name;
use crate::text::clip;
use crate::types::error::Result;

/// How many rows are looked at to find the header.
const SAMPLE_ROWS: usize = 30;

/// The header of a CSV or TSV file.
#[derive(Clone, Debug)]
pub struct Header {
    pub delimiter: u8,
    pub line: u64,
    pub title_rows: usize,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug)]
pub struct Column {
    /// The header's cell, as written.
    pub title: String,
    /// The name of the field: the title, trimmed and made unique.
    pub name: String,
}

/// How much a row looks like the header. The greatest wins, and earlier fields count first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HeaderScore {
    wanted_names: usize,
    /// A spreadsheet pads a title with empty cells.
    is_mostly_filled: bool,
    is_as_long_as_most_rows: bool,
    has_several_names: bool,
    covers_every_row: bool,
    title_rows: Reverse<usize>,
    names: usize,
}

struct Candidate {
    score: HeaderScore,
    delimiter: u8,
    cells: Cells,
}

impl Header {
    /// Finds the header by reading the file's start under each delimiter. `wanted` are the names
    /// that the user expects in it. An empty file has none.
    pub fn find<R: Read>(
        open: impl Fn() -> R,
        format: Format,
        wanted: &[String],
    ) -> Result<Option<Self>> {
        let declared = declared_delimiter(open());
        let delimiters = match declared {
            Some(delimiter) => vec![delimiter],
            None if format == Format::Tsv => vec![b'\t'],
            None => vec![b',', b';', b'\t', b'|'],
        };
        let mut candidates = Vec::new();
        let mut failure = None;
        for delimiter in delimiters {
            let mut reader = CellReader::new(open(), delimiter);
            let mut sample = Vec::new();
            while sample.len() < SAMPLE_ROWS {
                match reader.next_row() {
                    Ok(Some(cells)) if cells.line == 1 && declared.is_some() => {}
                    Ok(Some(cells)) => sample.push(cells),
                    Ok(None) => break,
                    // With the right delimiter, this error is reported when the rows are read.
                    Err(error) => {
                        failure.get_or_insert(error);
                        break;
                    }
                }
            }
            candidates.extend(best_candidate(sample, delimiter, wanted));
        }
        candidates.sort_by_key(|candidate| Reverse(candidate.score));
        match candidates.as_slice() {
            [] => failure.map_or(Ok(None), Err),
            [best, second, ..] if best.score == second.score && best.score.has_several_names => {
                let one = char::from(best.delimiter);
                let other = char::from(second.delimiter);
                let problem = format!("its cells may be separated by {one:?} or by {other:?}");
                Err(unreadable(problem).hint("say which on a first line, such as sep=;"))
            }
            [best, ..] => Ok(Some(Self {
                delimiter: best.delimiter,
                line: best.cells.line,
                title_rows: best.score.title_rows.0,
                columns: name_columns(&best.cells, wanted)?,
            })),
        }
    }
}

/// Returns the delimiter that a first line such as `sep=;` names, as Excel understands it.
fn declared_delimiter(input: impl Read) -> Option<u8> {
    let mut start = Vec::new();
    input.take(6).read_to_end(&mut start).ok()?;
    match start.strip_prefix(b"sep=")? {
        [delimiter, b'\r' | b'\n'] => Some(*delimiter),
        _ => None,
    }
}

/// Returns the row of `sample` that looks most like a header.
fn best_candidate(mut sample: Vec<Cells>, delimiter: u8, wanted: &[String]) -> Option<Candidate> {
    let mut best: Option<HeaderScore> = None;
    let mut most_filled_above = 0;
    let mut has_names_above = false;
    for (index, cells) in sample.iter().enumerate() {
        let score = judge(&sample, index, wanted);
        let is_fuller = cells.filled() > most_filled_above;
        // Rows of several cells are passed over only for a row with names that the user gave. One
        // name alone may be a cell's value by chance.
        let may_be_header = match score.wanted_names {
            0 => is_fuller && !has_names_above,
            1 => is_fuller || cells.texts.len() != sample[0].texts.len(),
            _ => true,
        };
        if may_be_header {
            best = best.max(Some(score));
        }
        most_filled_above = most_filled_above.max(cells.filled());
        has_names_above |= score.has_several_names;
    }
    let score = best?;
    Some(Candidate {
        score,
        delimiter,
        cells: sample.swap_remove(score.title_rows.0),
    })
}

fn judge(sample: &[Cells], index: usize, wanted: &[String]) -> HeaderScore {
    let cells = &sample[index];
    let below = &sample[index + 1..];
    let length = cells.texts.len();
    let has_name = |name: &&String| cells.texts.iter().any(|text| same_name(text.trim(), name));
    let as_long = below.iter().filter(|row| row.texts.len() == length).count();
    let widest_below = below.iter().map(Cells::width).max().unwrap_or(0);
    // pandas gives the column of its index no name.
    let has_index = cells.filled() + 1 == length
        && is_blank(&cells.texts[0])
        && below
            .first()
            .is_some_and(|row| row.texts.len() == length && !is_blank(&row.texts[0]));
    let names = cells.filled() + usize::from(has_index);
    HeaderScore {
        wanted_names: wanted.iter().filter(has_name).count(),
        is_mostly_filled: names * 2 > widest_below.min(length),
        is_as_long_as_most_rows: as_long * 2 > below.len() || (below.is_empty() && index == 0),
        has_several_names: names > 1,
        covers_every_row: widest_below <= length,
        title_rows: Reverse(index),
        names,
    }
}

/// Gives each column a name of its own. A `wanted` name must stand for one column only.
fn name_columns(header: &Cells, wanted: &[String]) -> Result<Vec<Column>> {
    let titles: HashSet<&str> = header.texts.iter().map(|title| title.trim()).collect();
    let mut first_numbers = HashMap::new();
    let mut columns = Vec::new();
    for (number, title) in (1..).zip(&header.texts) {
        let mut name = title.trim().to_owned();
        let first = *first_numbers.entry(title.trim()).or_insert(number);
        let stands_for =
            |it: &String| *it == name || (same_name(it, &name) && !titles.contains(it.as_str()));
        if first != number && wanted.iter().any(stands_for) {
            let name = clip(&name, 100);
            let problem = format!("columns {first} and {number} are both named `{name}`");
            return Err(unreadable(problem).hint("rename one of them"));
        }
        if first != number || name.is_empty() {
            name = format!("column {number}");
            while titles.contains(name.as_str()) {
                name.push('_');
            }
        }
        columns.push(Column {
            title: title.clone(),
            name,
        });
    }
    Ok(columns)
}
