//! What the tools that read and write files share: text that keeps its bytes, the change that a
//! write would make, and the guard against replacing text that the model has not seen.

mod guard;
pub(super) mod hints;
mod lock;
mod text_file;
mod write;

pub use self::guard::{FileGuard, SeenFiles};
pub(super) use self::lock::lock_for;
pub use self::text_file::open_regular;
pub use self::write::FileWrite;
