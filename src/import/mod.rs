//! Converts other programs' descriptions of tools, and sessions, into tools files. Nothing here
//! reads the environment or the network, and only `openapi::bundle` reads files.

pub mod mcp;
mod names;
pub mod openapi;
mod output;
pub mod session;

use serde_json::Value;

pub use self::output::Imported;
use crate::types::error::{Error, ErrorKind};

fn invalid(message: impl Into<String>) -> Error {
    Error::usage(ErrorKind::InvalidFile, message)
}

/// Returns the keys and values of an object. Anything else has none.
fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let pairs = value.as_object().into_iter().flatten();
    pairs.map(|(key, value)| (key.as_str(), value))
}
