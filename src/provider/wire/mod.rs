//! The protocols that a provider may speak. Nothing here does any I/O.
//!
//! A new one implements `Wire` and `Assembler` in a folder of its own, and gets a line in `for_api`.

pub(super) mod cache;
pub mod chat;
mod json;
mod messages;
mod protocol;
mod reader;
mod request;
mod responses;
mod sse;
#[cfg(test)]
mod tests;
mod think;
mod usage;

pub(super) use self::protocol::{Assembled, Completeness, StreamDelta, StreamStatus, Wire};
pub(super) use self::reader::BodyReader;
pub(super) use self::request::{EncodeOptions, WireRequest, merge_provider_fields};
use crate::config::Api;

pub(super) fn for_api(api: Api) -> &'static dyn Wire {
    match api {
        Api::Chat => &chat::Chat,
        Api::Responses => &responses::Responses,
        Api::Messages => &messages::Messages,
    }
}
pub use self::think::split_off_unopened_think_block;
