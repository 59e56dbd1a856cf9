//! The plain types that every layer shares.

pub mod arguments;
pub mod cancel;
pub mod error;
pub mod event;
mod format1;
pub mod message;
