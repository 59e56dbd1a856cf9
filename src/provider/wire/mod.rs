//! The protocols that a provider may speak. Nothing here does any I/O.
//!
//! A new one implements `Wire` and `Assembler` in a folder of its own, and gets a line in `select`.

pub mod chat;
mod json;
mod protocol;
mod reader;
mod request;
mod responses;
mod select;
mod sse;
#[cfg(test)]
mod tests;
mod think;
mod usage;
mod writer;

pub(super) use self::protocol::{Assembled, Completeness, Progress, StreamDelta, Wire};
pub(super) use self::reader::BodyReader;
pub(super) use self::request::{Style, WireRequest, over_provider_fields};
pub(super) use self::select::for_api;
pub(super) use self::writer::BodyWriter;
