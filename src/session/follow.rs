//! Finds a session's `--record` file again, so that `resume` can add to it.

use std::path::{Path, PathBuf};

use super::log::Log;
use super::record::Record;
use crate::text::digest;
use crate::types::error::{Error, Result};
use crate::types::event::Event;

/// A recording as it stood once a run's setup was in it. From there on it gets a line for each
/// line of the session, so the session says what it must hold, even after a kill.
#[derive(Clone, Debug)]
pub struct RecordingMark {
    pub path: PathBuf,
    pub bytes: usize,
    pub digest: String,
}

impl RecordingMark {
    pub fn of(recording: &Log) -> Option<Self> {
        let held = recording.bytes().ok()?;
        Some(Self {
            path: std::path::absolute(&recording.path).ok()?,
            bytes: held.len(),
            digest: digest(held),
        })
    }

    /// Opens the recording, and fails unless it is as the last run of `session` left it.
    pub fn reopen(&self, session: &Log, events: &[Event], folder: &Path) -> Result<Log> {
        let (mut log, contents) = Log::open(&self.path)?;
        if !self.matches(&log.bytes()?, &session.bytes()?, events) {
            let cause = "it is not as the run left it";
            return Err(Error::file("add to", &self.path, cause));
        }
        log.is_required = true;
        log.begin(&contents, folder)?;
        Ok(log)
    }

    fn matches(&self, recording: &[u8], session: &[u8], events: &[Event]) -> bool {
        let Some((start, rest)) = recording.split_at_checked(self.bytes) else {
            return false;
        };
        let mut recorded = lines_from_last(rest);
        let saved =
            lines_from_last(session).take_while(|it| !it.starts_with(br#"{"type":"setup""#));
        for (saved, event) in saved.zip(events.iter().rev()) {
            let Some(line) = recorded.next() else {
                return false;
            };
            // A recording masks more than a session does.
            let is_masked = || {
                let masked = serde_json::to_vec(&Record::for_recording(event)).unwrap_or_default();
                line.strip_suffix(b"\n") == Some(&masked)
            };
            if line != saved && !is_masked() {
                return false;
            }
        }
        recorded.next().is_none() && digest(start) == self.digest
    }
}

fn lines_from_last(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n').rev()
}
