//! Builds an agent from layered settings. Every command builds its run here.

mod attachments;
mod builder;
mod checks;
mod credentials;
mod host;
mod policy;
mod ready;
mod review;
mod secrets;
mod task;
mod tools;

pub use self::attachments::{Attachments, InputReader, is_stdin, read_schema};
pub use self::builder::{Layers, RuntimeBuilder, files_in_force};
pub use self::credentials::Connection;
pub use self::host::{Console, Host};
pub use self::policy::{Approvals, only_filter};
pub use self::ready::{Runtime, choose_model};
pub use self::review::{FileReview, ProviderReview, Review, RuleReview, ToolReview};
pub use self::secrets::mask_with_environment;
pub use self::task::{Decimals, TaskRow, field_named, prompt_from_row, same_name, task_prompt};
pub use self::tools::LoadedTools;
