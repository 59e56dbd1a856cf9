//! Runs a command so that it can always be ended, and never fills memory or hangs on a pipe.

mod group;
mod run;
mod sandbox;
mod sessions;
mod spawn;
mod terminal;

pub use self::group::{Group, kill_every_group};
pub use self::run::{Attachment, Exit, Io, Linger, OutputSink, output_of, run};
pub use self::sandbox::{Sandbox, hide_own_environment};
pub use self::spawn::{Launch, Spawned, Stdin, find_program, is_out_of_resources};
pub use self::terminal::{SavedModes, open_terminal};
