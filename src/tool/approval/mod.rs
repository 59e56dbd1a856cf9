//! Whether a call may run: first a pure verdict, and then, if that asks, an approver.

mod approver;
mod command;
mod conditions;
mod policy;
mod settings_files;
mod sources;

pub use self::approver::{Approver, Decision, FileChange, Occasion, Outline, Question};
pub use self::command::CommandApprover;
pub use self::conditions::Subject;
pub use self::policy::{Grants, HiddenFiles, Policy, RuleCounts, Verdict};
pub use self::settings_files::SettingsFiles;
pub use self::sources::Sources;
