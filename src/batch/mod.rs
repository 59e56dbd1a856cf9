//! Runs many prompts through the loop, each as a conversation of its own.
//!
//! `plan` drives a batch. `input` reads records, and `row` gives each a prompt and keys.
//! `preflight` checks them against the earlier results in `output`. `runner` runs the rows that
//! remain, through `pool`, and `table` joins the answers to the input.

mod attachment;
mod concurrency;
mod config;
mod input;
mod key;
mod output;
mod plan;
mod pool;
mod preflight;
mod progress;
mod prompt;
mod row;
mod row_log;
mod runner;
mod settle;
mod shard;
mod table;

pub use self::concurrency::{default_jobs, possible_jobs};
pub use self::config::{BatchConfig, RerunPolicy};
pub use self::input::{Format, Source};
pub use self::key::KeyScheme;
pub use self::output::StoredSettings;
pub use self::plan::Batch;
pub use self::pool::{is_fatal, run_jobs};
pub use self::preflight::check_distinct;
pub use self::progress::{EndedRow, Observer, ObserverHandle, RowCounts};
pub use self::prompt::PromptSource;
pub use self::row::{IdField, Row, RowBuilder, RowConfig};
pub use self::shard::Shard;
pub use self::table::Table;
