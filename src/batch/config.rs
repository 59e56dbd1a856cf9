//! The settings of a batch.

use std::path::PathBuf;

use encoding_rs::Encoding;

use super::output::StoredSettings;
use super::row::RowConfig;
use super::table::Table;
use crate::agent::{Budget, Decisions};

/// Everything about a batch but its input and the agent that runs its rows.
pub struct BatchConfig {
    pub rows: RowConfig,
    /// How many rows run at once.
    pub jobs: usize,
    /// How many rows this run may start.
    pub limit: Option<u64>,
    /// The encoding of attached text.
    pub encoding: &'static Encoding,
    /// The file that results are appended to. Without one they are printed.
    pub output: Option<PathBuf>,
    pub table: Option<Table>,
    pub schema: Option<serde_json::Value>,
    pub settings: StoredSettings,
    pub rerun: RerunPolicy,
    /// What is decided about the waiting calls of every row.
    pub decisions: Decisions,
    /// Decline the waiting calls that were shown, for the reason in `decisions`.
    pub decline_waiting: bool,
    pub budget: Budget,
}

impl BatchConfig {
    /// Returns whether each result goes to stdout.
    pub(super) fn prints_results(&self) -> bool {
        self.output.is_none() && !self.table.as_ref().is_some_and(Table::is_printed)
    }
}

/// What the user allows a rerun to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct RerunPolicy {
    /// Keep the rows that were finished with other settings, or another wording of the prompt.
    pub keep: bool,
    /// Repeat side effects, and the rows that were finished with other settings unless `keep`.
    pub redo: bool,
    /// Take the side effects that were cut short as having succeeded.
    pub mark_done: bool,
    /// Run new rows, although they may be earlier rows whose ids have changed.
    pub new_rows: bool,
}
