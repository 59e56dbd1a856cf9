//! Appends to a log, as its only writer.

use std::cell::RefCell;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::contents::LogContents;
use super::record::{Header, Record, VERSION};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::Event;
use crate::types::message::Message;

/// Lines are written in pieces of this size, so that a long answer is not in memory once more.
const WRITE_BUFFER_BYTES: usize = 32 * 1024;

/// A log that this process has locked.
pub struct Log {
    file: File,
    pub path: PathBuf,
    /// The user asked for this file, so a run without it has failed.
    pub is_required: bool,
    /// The first write that failed. Nothing is written after it, which would leave a gap.
    failure: RefCell<Option<String>>,
    /// A new recording, for as long as it holds too little to take an old one's place.
    draft: RefCell<Option<Vec<u8>>>,
}

impl Log {
    pub fn open(path: &Path) -> Result<(Self, LogContents)> {
        Self::open_with(OpenOptions::new(), "open", path)
    }

    /// Opens a log, and creates it if it does not exist.
    pub fn create(path: &Path) -> Result<(Self, LogContents)> {
        Self::open_with(OpenOptions::new().create(true).clone(), "write", path)
    }

    fn open_with(mut options: OpenOptions, verb: &str, path: &Path) -> Result<(Self, LogContents)> {
        let unusable = |cause: io::Error| Error::file(verb, path, cause);
        let file = options
            .read(true)
            .append(true)
            .mode(0o600)
            .open(path)
            .map_err(unusable)?;
        if !file.metadata().map_err(unusable)?.is_file() {
            return Err(Error::file("write", path, "a log must be a regular file"));
        }
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(cause)) => return Err(unusable(cause)),
            Err(TryLockError::WouldBlock) => {
                let message = format!("another process is writing {}", path.display());
                return Err(Error::usage(ErrorKind::SessionBusy, message)
                    .hint("wait for it to end, or use another session"));
            }
        }
        let contents = LogContents::read_lines(&file, path, usize::MAX)?;
        let log = Self {
            file,
            path: path.to_owned(),
            is_required: false,
            failure: RefCell::default(),
            draft: RefCell::default(),
        };
        Ok((log, contents))
    }

    /// Opens the file that a recording is meant for, and fails if it holds anything but a log.
    pub fn to_record_over(path: &Path) -> Result<(Self, LogContents)> {
        Self::create(path).map_err(|error| match error.kind {
            ErrorKind::InvalidLog => {
                error.hint("record to another file, so that this one is not lost")
            }
            _ => error,
        })
    }

    /// Starts a recording with what came `earlier` in the conversation. Only an earlier recording
    /// is overwritten.
    pub fn record(path: &Path, earlier: &[Event]) -> Result<Self> {
        let (mut log, old) = Self::to_record_over(path)?;
        log.is_required = true;
        log.draft = Some(Vec::new()).into();
        log.write_header(None)?;
        for event in earlier {
            // A replay plays every reply, and these are only the prompt of this recording.
            let record = match event {
                Event::Reply { kept: false, .. } | Event::End(_) => None,
                Event::Reply { reply, .. } => Record::for_recording(&Event::Message(
                    Message::Assistant(reply.message.clone()),
                )),
                other => Record::for_recording(other),
            };
            if let Some(record) = record {
                log.write(&record)?;
            }
        }
        if !old.has_reply() {
            log.replace_old()?;
        }
        Ok(log)
    }

    /// Ends an incomplete last line, and writes a header unless the log is in the current format.
    pub fn begin(&self, contents: &LogContents, folder: &Path) -> Result<()> {
        let length = self.file.metadata().map_or(0, |metadata| metadata.len());
        let mut last = [b'\n'];
        if length > 0 && self.file.read_exact_at(&mut last, length - 1).is_ok() && last != [b'\n'] {
            self.append(b"\n")?;
        }
        match &contents.header {
            None => self.write_header(Some(folder)),
            // An older program then says "upgrade", and not "damaged".
            Some(_) if contents.version < VERSION => self.write_header(None),
            Some(_) => Ok(()),
        }
    }

    /// Appends one line. A failure is an error only for a log that the user asked for.
    pub fn write(&self, record: &Record) -> Result<()> {
        self.write_with(|target| {
            let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, target);
            serde_json::to_writer(&mut writer, record)?;
            writer.write_all(b"\n")?;
            writer.flush()
        })
    }

    /// Returns all that has been written to the log.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        if let Some(draft) = &*self.draft.borrow() {
            return Ok(draft.clone());
        }
        let mut file = &self.file;
        let mut bytes = Vec::new();
        file.rewind()
            .and_then(|()| file.read_to_end(&mut bytes))
            .map_err(|cause| Error::file("read", &self.path, cause))?;
        Ok(bytes)
    }

    /// Flushes the log to disk, so that it survives a power cut.
    pub fn sync(&self) {
        if let Err(cause) = self.file.sync_data() {
            self.fail(&cause);
        }
    }

    /// Fails if an earlier line could not be written.
    pub fn check(&self) -> Result<()> {
        match self.failure() {
            Some(cause) => {
                Err(Error::failed(ErrorKind::LogWrite, cause).hint("make room on the disk"))
            }
            None => Ok(()),
        }
    }

    pub fn failure(&self) -> Option<String> {
        self.failure.borrow().clone()
    }

    /// Returns whether the file still holds an earlier recording.
    pub fn is_draft(&self) -> bool {
        self.draft.borrow().is_some()
    }

    /// Lets a new recording take the place of the one that was in its file.
    pub fn replace_old(&self) -> Result<()> {
        let Some(draft) = self.draft.take() else {
            return Ok(());
        };
        self.file
            .set_len(0)
            .map_err(|cause| Error::file("write", &self.path, cause))?;
        self.append(&draft)
    }

    fn write_header(&self, folder: Option<&Path>) -> Result<()> {
        self.write(&Record::Session(Header {
            version: VERSION,
            created: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            folder: folder.map(|folder| folder.to_string_lossy().into_owned()),
        }))
    }

    fn append(&self, bytes: &[u8]) -> Result<()> {
        self.write_with(|target| target.write_all(bytes))
    }

    /// Writes to the draft if there is one, and else to the file, unless an earlier write failed.
    fn write_with(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        if let Some(draft) = &mut *self.draft.borrow_mut() {
            write(draft).expect("a record serializes");
        } else if self.failure().is_none()
            && let Err(cause) = write(&mut &self.file)
        {
            self.fail(&cause);
            if self.is_required {
                return self.check();
            }
        }
        Ok(())
    }

    fn fail(&self, cause: &io::Error) {
        let failure = format!("cannot write {}: {cause}", self.path.display());
        self.failure.borrow_mut().get_or_insert(failure);
    }
}
