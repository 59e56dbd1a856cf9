//! Talks to a model: retries, the catalog, and one module for each wire.

mod adapt;
mod catalog;
mod classify;
mod client;
mod error;
mod fallback;
mod hints;
mod model;
mod ollama;
mod pace;
mod pdf;
mod receive;
mod remote;
mod retry;
mod schema;
pub mod size;
mod text_calls;
mod window;
pub mod wire;

pub use self::client::{Client, KeySource};
pub use self::fallback::Fallback;
pub use self::hints::is_permanent;
pub use self::model::{Model, Request};
pub use self::pace::Rate;
pub use self::pdf::has_pdf;
pub use self::remote::{Remote, RemoteOptions};
pub use self::retry::RetryPolicy;
