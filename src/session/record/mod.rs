//! The format of a log on disk.
//!
//! A live type is stored directly if it has the stored shape, as messages and `config::Selection`
//! do. The others have a counterpart here. The samples in `tests/it/stored` guard the format.
//! Each format only adds to the one before, and so the same types read them all.

mod event;
mod setup;

pub use self::event::{Header, Record, VERSION};

#[cfg(test)]
mod tests;
