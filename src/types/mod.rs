//! The plain types that every layer shares.

pub mod arguments;
pub mod call;
pub mod cancel;
pub mod error;
pub mod event;
pub mod message;
pub mod milliseconds;
pub mod schema;
mod stored_parts;
