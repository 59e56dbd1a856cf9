//! Follows each value through a script, to every place where it is used.
//!
//! The script is run in the abstract. Words are expanded as the shell would expand them, but a
//! value stays a marker, and a variable keeps all that it may hold. So the checks see
//! `f={{x}}; sort "$f"` just as they see `sort {{x}}`, and no check knows about variables,
//! functions, pipes, saved files or inner shells.

mod builtins;
mod code;
mod expand;
mod findings;
mod launch;
mod literals;
mod printing;
mod requests;
mod scope;
mod tracer;
mod uses;
mod walk;

pub use self::findings::{Echo, Findings};
pub use self::walk::{Subject, trace};
