//! Exports runs as OpenTelemetry traces, if the standard variables name a collector.

mod content;
mod export;
mod spans;

pub use self::export::{finish, start};
pub use self::spans::{RunInfo, Spans};
