//! A batch's output file and its sidecar files, which together record what is done.

mod files;
mod history;
mod journal;
mod manifest;
mod output_file;
mod settings;
mod stored;

pub use self::files::{line_at, replace_file, unwritable};
pub use self::history::{History, RowHistory};
pub use self::manifest::Manifest;
pub use self::output_file::{OutputFile, Unfinished};
pub use self::stored::{Progress, Rerun, ResultLine, StoredAnswer, StoredSettings, VERSION};
