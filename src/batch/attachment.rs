//! The files that go with a row's prompt.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::key::Key;
use crate::files::follow_links;
use crate::runtime::is_stdin;
use crate::types::error::{Error, Result};

/// More than can be attached.
const MAX_DIGESTED_BYTES: u64 = 128 << 20;

pub struct Attachment {
    pub path: String,
    /// The path holds the row's text, and so is not trusted.
    pub is_from_row: bool,
}

impl Attachment {
    /// Refuses anything but a regular file, and a file outside `folder` if a row chose it.
    pub fn check(&self, folder: &Path) -> Result<()> {
        let path = Path::new(&self.path);
        let refuse = |cause: &str| Err(Error::file("attach", path, cause));
        let is_inside = |real: PathBuf| real.starts_with(folder);
        if self.is_from_row && !follow_links(folder, path).is_some_and(is_inside) {
            return refuse("it is outside the working folder");
        }
        if is_stdin(path) || !path.is_file() {
            return refuse("there is no such file");
        }
        Ok(())
    }

    /// Returns the digest of the contents. All files that cannot be attached have the same one.
    pub fn digest(&self) -> Key {
        let read = || {
            self.check(&std::env::current_dir().ok()?).ok()?;
            let mut bytes = Vec::new();
            let file = File::open(&self.path).ok()?;
            file.take(MAX_DIGESTED_BYTES).read_to_end(&mut bytes).ok()?;
            Some(Key::of(bytes))
        };
        read().unwrap_or_default()
    }
}
