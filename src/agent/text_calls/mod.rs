//! Calls that a server leaves in the text of a reply, because its template does not parse them.

mod filter;
mod history;
mod parse;
mod reader;
mod shape;

pub use self::filter::MarkupFilter;
pub use self::history::TextCallHistory;
pub use self::reader::{CallReader, reminder, without_leading_blank_lines};
