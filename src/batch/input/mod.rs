//! Reads a batch's input as records: JSON Lines, a JSON array, CSV or TSV.

mod cells;
mod header;
mod json;
mod record;
mod source;
mod spreadsheet;
mod totals;

pub use self::header::Header;
pub use self::record::{Format, Record};
pub use self::source::{Input, Records, Source};
