//! `--table`: each row of the input with its answer beside it.

mod cell;
mod columns;
mod earlier;
mod edits;
mod results;
mod writer;

pub use self::results::Results;
pub use self::writer::Table;
