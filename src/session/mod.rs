//! A session's life: find it, read it back, append to it, replay it.

mod claims;
mod history;
mod log;
mod logs;
mod open;
mod record;
mod replay;
mod setup;
mod store;
mod waiting;

pub use self::history::History;
pub use self::open::{Saving, Session, SessionChoice};
pub use self::replay::Replay;
pub use self::setup::{Carry, Earlier, Setup};
pub use self::store::Store;
