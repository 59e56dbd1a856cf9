//! Appends to a log, as its only writer.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;

use super::{Header, History, Setup, VERSION};
use crate::agent::Conversation;
use crate::secrets::Masker;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::{Event, Report, Sink};
use crate::types::message::Message;

pub struct Log {
    file: File,
    pub path: PathBuf,
    /// The user asked for this file, so a run without it has failed.
    required: bool,
    /// The first write that failed. Nothing is written after it, which would leave a gap.
    failure: RefCell<Option<String>>,
    /// The calls that a reader of the log would take to be waiting.
    waiting: RefCell<HashSet<String>>,
    /// A new recording, for as long as it holds too little to take an old one's place.
    draft: RefCell<Option<Vec<u8>>>,
}

impl Log {
    /// Opens a log to add to it, and returns what it holds.
    pub fn open(path: &Path, create: bool) -> Result<(Self, History)> {
        let unusable =
            |cause: io::Error| Error::file(if create { "write" } else { "open" }, path, cause);
        let file = OpenOptions::new()
            .read(true)
            .append(true)
            .create(create)
            .mode(0o600)
            .open(path)
            .map_err(unusable)?;
        if !file.metadata().map_err(unusable)?.is_file() {
            return Err(Error::file("write", path, "a log must be a regular file"));
        }
        file.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => Error::usage(
                ErrorKind::SessionBusy,
                format!("another process is writing {}", path.display()),
            )
            .hint("wait for it to end, or use another session"),
            TryLockError::Error(cause) => unusable(cause),
        })?;
        let history = History::read_from(&file, path, usize::MAX)?;
        let waiting = history
            .conversation()
            .waiting()
            .map(|open| open.asked.id.clone())
            .collect::<HashSet<_>>()
            .into();
        let (failure, draft) = Default::default();
        Ok((
            Self {
                file,
                path: path.to_owned(),
                required: false,
                failure,
                waiting,
                draft,
            },
            history,
        ))
    }

    /// Starts a recording, with the conversation so far. Only an earlier recording is overwritten.
    pub fn record(path: &Path, earlier: &Conversation) -> Result<Self> {
        let (log, old) = Self::open(path, true).map_err(|error| {
            if error.kind == ErrorKind::InvalidLog {
                error.hint("record to another file, so that this one is not lost")
            } else {
                error
            }
        })?;
        let log = Self {
            required: true,
            waiting: RefCell::default(),
            draft: Some(Vec::new()).into(),
            ..log
        };
        log.write_header(None)?;
        if !old
            .events
            .iter()
            .any(|event| matches!(event, Event::Reply { .. }))
        {
            log.replace_old()?;
        }
        earlier
            .so_far()
            .into_iter()
            .try_for_each(|message| log.accept(&Event::Message { message }))?;
        for open in earlier.waiting() {
            open.shown
                .iter()
                .try_for_each(|call| log.accept(&Event::Call(call.clone())))?;
            if open.started {
                log.accept(&Event::Started {
                    id: open.asked.id.clone(),
                    name: open.asked.name.clone(),
                    read_only: false,
                })?;
            }
        }
        Ok(log)
    }

    /// Closes a torn last line, and writes the header if there is none yet.
    pub fn begin(&self, header: Option<&Header>, folder: &Path) -> Result<()> {
        let mut last = [b'\n'];
        if let Some(end) = self
            .file
            .metadata()
            .ok()
            .and_then(|metadata| metadata.len().checked_sub(1))
            && self.file.read_exact_at(&mut last, end).is_ok()
            && last != [b'\n']
        {
            self.append(b"\n")?;
        }
        if header.is_some() {
            Ok(())
        } else {
            self.write_header(Some(folder))
        }
    }

    fn write_header(&self, folder: Option<&Path>) -> Result<()> {
        let created = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        self.write(&Header {
            version: VERSION,
            created,
            folder: folder.map(|folder| folder.to_string_lossy().into_owned()),
        })
    }

    pub fn set_up(&self, setup: &Setup, masker: &Masker) -> Result<()> {
        let mut setup = setup.clone();
        setup
            .system
            .iter_mut()
            .chain(&mut setup.provider.base_url)
            .for_each(|text| masker.apply(text));
        setup
            .tuning
            .fields
            .values_mut()
            .chain(&mut setup.schema)
            .for_each(|value| masker.apply_json(value));
        self.write(&setup)
    }

    /// Why the log is not complete, if it is not.
    pub fn failure(&self) -> Option<String> {
        self.failure.borrow().clone()
    }

    fn write(&self, record: &impl Serialize) -> Result<()> {
        let mut line =
            serde_json::to_vec(record).map_err(|cause| Error::file("write", &self.path, cause))?;
        line.push(b'\n');
        self.append(&line)
    }

    /// Whether the file still holds an earlier recording.
    pub fn is_draft(&self) -> bool {
        self.draft.borrow().is_some()
    }

    fn replace_old(&self) -> Result<()> {
        let Some(draft) = self.draft.take() else {
            return Ok(());
        };
        self.file
            .set_len(0)
            .map_err(|cause| Error::file("write", &self.path, cause))?;
        self.append(&draft)
    }

    fn append(&self, bytes: &[u8]) -> Result<()> {
        if let Some(draft) = &mut *self.draft.borrow_mut() {
            draft.extend(bytes);
            return Ok(());
        }
        if self.failure().is_none()
            && let Err(cause) = (&self.file).write_all(bytes)
        {
            self.failure.replace(Some(format!(
                "cannot write {}: {cause}",
                self.path.display()
            )));
            return if self.required { self.check() } else { Ok(()) };
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        self.failure().map_or(Ok(()), |cause| {
            Err(Error::new(Status::Failed, ErrorKind::LogWrite, cause)
                .hint("make room on the disk"))
        })
    }
}

impl Sink for Log {
    fn accept(&self, event: &Event) -> Result<()> {
        if matches!(event, Event::Reply { .. } | Event::Call(_)) {
            self.replace_old()?;
        }
        match event {
            Event::Message {
                message: Message::Assistant(message),
            }
            | Event::Reply {
                reply: crate::types::message::Reply { message, .. },
                ..
            } => {
                // Counted even if the write fails, since all of it but the newline may have gone through.
                if self.failure().is_none() {
                    self.waiting
                        .replace(message.calls.iter().map(|call| call.id.clone()).collect());
                }
                self.write(event)
            }
            Event::Started { id, .. } => {
                self.write(event)?;
                // If it ran now, the log would show it as waiting, and `resume` would run it again.
                if self.waiting.borrow().contains(id) {
                    self.check()
                } else {
                    Ok(())
                }
            }
            Event::Message { .. } | Event::Reminder { .. } | Event::Call(_) | Event::Result(_) => {
                self.write(event)
            }
            Event::End(report) => self.write(&Event::End(Report {
                status: report.status,
                error: report.error.clone(),
                steps: report.steps,
                usage: report.usage,
                duration_ms: report.duration_ms,
                ..Report::default()
            })),
            Event::Step { .. }
            | Event::Request { .. }
            | Event::Text { .. }
            | Event::Reasoning { .. }
            | Event::Retry { .. } => Ok(()),
        }
    }
}
