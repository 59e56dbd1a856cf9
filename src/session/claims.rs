//! Remembers which calls have started, whichever copy of a log they were started from.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use crate::config::Environment;
use crate::text::{digest, shell_word};
use crate::types::error::{self, Error};

/// A folder with an empty file for each call that has started. Making that file is the claim,
/// which only one process can win.
pub struct Claims {
    folder: PathBuf,
    /// The keys of the running calls that were claimed through this value, by their ids.
    running: RefCell<HashMap<String, String>>,
}

impl Claims {
    /// Returns None if the user has no data folder.
    pub fn new(environment: &Environment) -> Option<Self> {
        let folder = environment.data_path("started").ok()?;
        Some(Self {
            folder,
            running: RefCell::default(),
        })
    }

    /// Returns whether the call with this key has started.
    pub fn has(&self, key: &str) -> bool {
        self.path(key).exists()
    }

    /// Claims a call. It fails with `AlreadyExists` if the call has started before.
    pub fn claim(&self, key: &str) -> io::Result<()> {
        let path = self.path(key);
        let mut created = File::create_new(&path);
        if created
            .as_ref()
            .is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
        {
            if Environment::make_private(&self.folder).is_err() {
                return Ok(());
            }
            created = File::create_new(&path);
        }
        match created {
            Ok(_) => Ok(()),
            // A data folder that can never be written is as good as none.
            Err(cause) => match cause.kind() {
                ErrorKind::PermissionDenied
                | ErrorKind::ReadOnlyFilesystem
                | ErrorKind::NotADirectory => Ok(()),
                _ => Err(cause),
            },
        }
    }

    /// Claims a call as it starts, in such a way that `release` can take the claim back.
    pub fn start(&self, id: &str, key: &str) -> io::Result<()> {
        self.claim(key)?;
        self.running.borrow_mut().insert(id.into(), key.into());
        Ok(())
    }

    /// Takes back the claim of a call that did nothing, unless that claim is another run's.
    pub fn release(&self, id: &str) {
        if let Some(key) = self.running.borrow_mut().remove(id) {
            // If this fails, the call only counts as one that may have run.
            let _ = fs::remove_file(self.path(&key));
        }
    }

    /// Makes the claim of a call that has ended final.
    pub fn keep(&self, id: &str) {
        self.running.borrow_mut().remove(id);
    }

    /// Flushes the claims to disk, so that they survive a power cut.
    pub fn sync(&self) -> io::Result<()> {
        match File::open(&self.folder) {
            Ok(folder) => folder.sync_all(),
            Err(_) => Ok(()),
        }
    }

    /// The key is hashed, because a log is untrusted.
    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(&digest(key)[..32])
    }
}

/// Returns the error for a call of `tool` whose claim could not be written.
pub fn unwritable_claim(tool: &str, cause: &io::Error) -> Error {
    let message = format!("cannot note that a call of `{tool}` has started: {cause}");
    Error::failed(error::ErrorKind::LogWrite, message).hint("make room in the data folder")
}

/// Returns the error for the calls with these `ids`, which are claimed already. One is of `tool`.
pub fn already_ran(tool: &str, ids: &[&str]) -> Error {
    let message = format!(
        "the call of `{tool}` has run already, from another copy of this log, \
         so it is not repeated"
    );
    let ids = ids.join(",");
    Error::usage(error::ErrorKind::AlreadyRan, message).hint(format!(
        "carry on from that copy, or from this one with --decline {}",
        shell_word(&ids)
    ))
}
