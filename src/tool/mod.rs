//! The toolbox, and the gate that every call passes: validate, approve, run, mask, cap.

pub mod approval;
mod arguments;
pub mod backend;
mod builtin;
mod decide;
mod errors;
mod execute;
mod feedback;
mod files;
mod gate;
mod judge;
mod loop_detector;
mod offer;
pub mod output;
mod paths;
mod prepare;
mod search;
pub mod select;
mod step;
#[cfg(test)]
mod tests;
mod toolbox;

pub use self::arguments::typed;
pub use self::errors::{changed_since_shown, trust_hint};
pub use self::execute::GateResult;
pub use self::feedback::{COPY_NOT_RUN, NO_OUTPUT};
pub use self::files::{FileGuard, SeenFiles};
pub use self::gate::Gate;
pub use self::loop_detector::LoopDetector;
pub use self::offer::{MAX_OFFERED_MATCHES, Offer};
pub use self::prepare::{PreparedCall, Ruling, accept_within, check_same_links};
pub use self::step::Step;
pub use self::toolbox::{Tool, ToolKind, ToolUpdates, Toolbox};
