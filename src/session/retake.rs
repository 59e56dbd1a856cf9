//! A test's new recording, which is written beside the earlier one until the run has ended.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use super::log::Log;
use crate::files::{Replacement, folder_of};
use crate::types::error::{Error, Result, Status};
use crate::types::event::{Event, Sink};

/// A sink that learns how the run ended. Dropping it leaves the earlier recording as it was.
pub struct Retake {
    path: PathBuf,
    replacement: Replacement,
    has_earlier: bool,
    ending: Cell<Option<Status>>,
    /// Keeps other processes from writing the earlier recording.
    _lock: Option<Log>,
}

impl Retake {
    /// Fails if `path` holds anything but a log.
    pub fn begin(path: &Path) -> Result<Self> {
        let unwritable = |cause| Error::file("write", path, cause);
        let mut lock = None;
        let mut has_earlier = false;
        if path.exists() {
            let (log, old) = Log::to_record_over(path)?;
            has_earlier = old.has_reply();
            lock = Some(log);
        }
        std::fs::create_dir_all(folder_of(path)).map_err(unwritable)?;
        Ok(Self {
            path: path.to_owned(),
            replacement: Replacement::new(path, 0o600).map_err(unwritable)?,
            has_earlier,
            ending: Cell::default(),
            _lock: lock,
        })
    }

    /// Returns the file to record to.
    pub fn draft_path(&self) -> &Path {
        self.replacement.path()
    }

    /// Puts the new recording in place if the run's ending merits it. Otherwise it returns a note
    /// for the user.
    pub fn finish(self) -> Result<Option<&'static str>> {
        match self.ending.get() {
            Some(Status::Ok | Status::ModelError) => {}
            Some(Status::Limit | Status::Failed) if self.has_earlier => {
                return Ok(Some(
                    "the earlier recording is kept; delete it to record such a run",
                ));
            }
            Some(Status::Limit | Status::Failed) => {}
            _ if self.has_earlier => return Ok(Some("the earlier recording is kept")),
            _ => return Ok(Some("nothing was recorded")),
        }
        self.replacement
            .commit()
            .map_err(|cause| Error::file("write", &self.path, cause))?;
        Ok(None)
    }
}

impl Sink for Retake {
    fn accept(&self, event: &Event) -> Result<()> {
        if let Event::End(report) = event {
            self.ending.set(Some(report.status));
        }
        Ok(())
    }
}
