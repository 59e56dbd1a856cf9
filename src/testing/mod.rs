//! Runs the `[[tests]]` of a tools file through the same loop and gate as `ask`.

mod expect;
mod runner;
mod verdict;

pub use self::runner::{Runner, choose};
pub use self::verdict::{Score, Verdict};
