//! The client's own tools. `config::tools::Builtin` names them, and `backend.rs` runs them.

mod backend;
mod find_tools;
mod lines;
mod list;
mod masked_text;
mod read_file;
mod read_output;
mod search;
mod walk;

pub use self::read_output::MAX_PAGE_BYTES;
pub use self::walk::walker;
