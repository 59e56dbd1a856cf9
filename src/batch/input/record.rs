//! What every format of input is read into.

use std::fmt::Display;
use std::path::Path;

use crate::runtime::Decimals;
use crate::text::MIB;
use crate::types::arguments::Arguments;
use crate::types::error::{Error, ErrorKind, Result};

pub const MAX_ROW_BYTES: usize = 64 * MIB;

/// The format of a batch's input or table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    /// One JSON object a line.
    Jsonl,
    /// One JSON array of objects.
    Json,
    Csv,
    Tsv,
}

impl Format {
    pub fn of_path(path: &Path) -> Option<Self> {
        let extension = path.extension()?.to_str()?.to_ascii_lowercase();
        match extension.as_str() {
            "ndjson" => Some(Self::Jsonl),
            "tab" => Some(Self::Tsv),
            other => other.parse().ok(),
        }
    }

    pub fn is_spreadsheet(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }
}

/// One row as the input has it.
pub struct Record {
    /// The line on which it begins, or its place in a JSON array, from 1.
    pub line: u64,
    /// Its fields, or why it has none.
    pub fields: Result<Arguments, String>,
    /// Whether it looks like the totals of a spreadsheet.
    pub is_totals: bool,
    pub decimals: Decimals,
}

impl Record {
    pub fn new(line: u64, fields: Result<Arguments, String>) -> Self {
        Self {
            line,
            fields,
            is_totals: false,
            decimals: Decimals::Point,
        }
    }
}

/// A callback for each record. An error from it stops the reading.
pub type Visit<'a> = &'a mut dyn FnMut(Record) -> Result<()>;

/// Returns the error for an input that cannot be read as a whole.
pub fn unreadable(cause: impl Display) -> Error {
    Error::usage(ErrorKind::Input, format!("cannot read the input: {cause}"))
}
