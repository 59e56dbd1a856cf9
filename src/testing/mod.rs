//! Runs the `[[tests]]` of a tools file through the same loop and gate as `ask`.
//!
//! `cases` reads a test's data set. `runner` runs one case, through `model_case` if it needs a model
//! or a `recording`, and `expect` judges it. `results` adds the runs up, and `baseline` compares
//! them with an earlier report.

mod assertions;
mod baseline;
mod cases;
mod expect;
mod model_case;
mod recording;
mod results;
mod runner;
mod statistics;
mod transcript;

pub use self::assertions::run_assertions_if_requested;
pub use self::baseline::{Baseline, ChangedCase, Comparison};
pub use self::cases::{Case, load_cases};
pub use self::results::{Score, TestReport, TestResult, model_label};
pub use self::runner::{Runner, TestPlan, TestedModel, choose};
