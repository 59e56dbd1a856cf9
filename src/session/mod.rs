//! Finds, reads, appends to and replays session logs.

mod claims;
mod contents;
mod copy;
mod embedded;
mod follow;
mod log;
mod logs;
mod old_formats;
mod open;
mod record;
mod replay;
mod retake;
mod setup;
mod store;
mod summary;
mod waiting;

pub use self::claims::{Claims, unwritable_claim};
pub use self::contents::LogContents;
pub use self::embedded::{EmbeddedLog, Resumed};
pub use self::open::{Saving, Session, SessionChoice};
pub use self::record::Record;
pub use self::replay::Replay;
pub use self::retake::Retake;
pub use self::setup::{Digests, Earlier, Inherit, Setup};
pub use self::store::Store;
pub use self::summary::Summary;
pub use self::waiting::{limit_to_reviewed, review_digest};
