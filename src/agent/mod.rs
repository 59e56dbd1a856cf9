//! The loop: request, calls, results, limits. It emits events and prints nothing.

mod answer;
mod archive;
mod ask;
mod budget;
mod call_history;
mod conclude;
mod config;
mod context;
mod conversation;
mod decisions;
mod journal;
mod kept_outputs;
mod open_calls;
mod request;
mod run;
mod summary;
#[cfg(test)]
mod tests;
mod text_calls;
mod waiting;

pub use self::answer::unfenced;
pub use self::budget::Budget;
pub use self::config::{AgentConfig, Verify};
pub use self::conversation::Conversation;
pub use self::decisions::Decisions;
pub use self::open_calls::OpenCall;
pub use self::run::{Agent, Turn};
pub use self::summary::WindowUsage;
