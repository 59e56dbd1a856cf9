//! Converts other programs' descriptions of tools into tools files. Nothing here reads a file, the
//! environment or the network.

pub mod mcp;
mod names;
pub mod openapi;
mod output;

pub use self::output::Imported;
