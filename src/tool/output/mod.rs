//! What becomes of a tool's output: it is decoded, cleaned, masked and cut, in that order, and
//! what is cut is kept for `read_output`.

mod capture;
mod clean;
mod read_output;
mod scrub;
mod store;

pub use self::capture::{Capture, Captured, is_binary};
pub use self::clean::clean;
pub use self::read_output::{READ_OUTPUT, ReadOutput, Readable, cut_note};
pub use self::scrub::Scrubber;
pub use self::store::{KeptOutput, OutputStore};
