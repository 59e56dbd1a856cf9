//! The protocols that a provider may speak.

pub mod chat;
pub mod responses;
