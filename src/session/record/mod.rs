//! The format of a log on disk, as types of its own.
//!
//! No type that is in memory during a run is stored directly, so renaming one changes no file.
//! Format 2 only adds to format 1, and so the same types read both.

mod event;
mod message;
mod setup;

pub use self::event::{Header, Record, VERSION};
