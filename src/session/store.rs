//! The folder of saved sessions.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::contents::LogContents;
use super::log::Log;
use super::summary::Summary;
use crate::config::Environment;
use crate::text::{digest, program, similar};
use crate::tool::output::OutputCache;
use crate::types::error::{Error, ErrorKind, Result};

const EXTENSION: &str = ".jsonl";

/// Finds, lists and removes sessions.
pub struct Store {
    sessions: PathBuf,
    /// A link for each working folder, which names its latest session.
    latest: PathBuf,
}

/// A session in the folder.
pub struct Entry {
    pub name: String,
    pub updated: SystemTime,
}

/// A log that the user named.
pub struct Found {
    /// A session's name, or the path as it was given.
    pub name: String,
    pub path: PathBuf,
    /// It was given by its path.
    pub is_untrusted: bool,
}

impl Store {
    /// The store is in the user's data folder, which need not exist yet.
    pub fn new(environment: &Environment) -> Result<Self> {
        Ok(Self {
            sessions: environment.data_path("sessions")?,
            latest: environment.data_path("latest")?,
        })
    }

    /// Returns a name for a new session: the time, and a few random characters.
    pub fn fresh_name() -> String {
        let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let now = now.replace(['-', ':', 'Z'], "").replace('T', "-");
        let suffix: String = std::iter::repeat_with(|| fastrand::digit(36))
            .take(6)
            .collect();
        format!("{now}-{suffix}")
    }

    /// Fails unless `name` can be a session's.
    pub fn check_name(name: &str) -> Result<()> {
        let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
        let looks_like_file = name.starts_with(['.', '-']) || name.ends_with(EXTENSION);
        if (1..=128).contains(&name.len()) && name.chars().all(is_plain) && !looks_like_file {
            return Ok(());
        }
        let message = format!("`{name}` cannot be a session's name");
        Err(Error::usage(ErrorKind::InvalidSession, message).hint(
            "use letters, digits, `_`, `-` and `.`; a log's path goes to `resume` or --record",
        ))
    }

    /// The session need not exist.
    pub fn path(&self, name: &str) -> Result<PathBuf> {
        Self::check_name(name)?;
        Ok(self.sessions.join(format!("{name}{EXTENSION}")))
    }

    /// Returns the path of a session, and fails if it does not exist.
    pub fn existing(&self, name: &str) -> Result<PathBuf> {
        let path = self.path(name)?;
        if path.exists() {
            return Ok(path);
        }
        let all = self.newest_first();
        let hint = match similar(name, all.iter().map(|entry| entry.name.as_str())).first() {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("`{} sessions list` shows them", program()),
        };
        let message = format!("there is no session named `{name}`");
        Err(Error::usage(ErrorKind::NoSession, message).hint(hint))
    }

    /// Returns the log that is `given` by name or by path, or else the latest of `folder`.
    pub fn locate(&self, given: Option<&str>, folder: &Path) -> Result<Found> {
        let name = match given {
            Some(given) => given.to_owned(),
            None => self.latest(folder)?,
        };
        match self.existing(&name) {
            Ok(path) => Ok(Found {
                name,
                path,
                is_untrusted: false,
            }),
            Err(error) if error.kind == ErrorKind::InvalidSession || Path::new(&name).is_file() => {
                let path = PathBuf::from(&name);
                Ok(Found {
                    name,
                    path,
                    is_untrusted: true,
                })
            }
            Err(error) => Err(error),
        }
    }

    /// Opens the session of this name, which need not exist yet.
    pub(super) fn create(&self, name: &str) -> Result<(Log, LogContents)> {
        Environment::make_private(&self.sessions)
            .map_err(|cause| Error::file("create", &self.sessions, cause))?;
        Log::create(&self.path(name)?)
    }

    /// Returns the name of the latest session of a working folder.
    pub fn latest(&self, folder: &Path) -> Result<String> {
        if let Ok(target) = std::fs::read_link(self.pointer(folder))
            && let Some(name) = target.to_str()
            && self.path(name).is_ok_and(|path| path.exists())
        {
            return Ok(name.to_owned());
        }
        for Entry { name, .. } in self.newest_first() {
            let header = self
                .read(&name, 2)
                .ok()
                .and_then(|contents| contents.header);
            let began_in = header.and_then(|header| header.folder);
            if began_in.as_deref() == Some(&*folder.to_string_lossy()) {
                return Ok(name);
            }
        }
        Err(
            Error::usage(ErrorKind::NoSession, "this folder has no saved session").hint(format!(
                "start one with `{0} ask`, or name one from `{0} sessions list`",
                program()
            )),
        )
    }

    /// Notes a folder's latest session. If that fails, `latest` searches instead.
    pub fn note_latest(&self, folder: &Path, name: &str) {
        let pointer = self.pointer(folder);
        if std::fs::remove_file(&pointer).is_err() {
            let _ = Environment::make_private(&self.latest);
        }
        // A link is written in one step.
        let _ = std::os::unix::fs::symlink(name, pointer);
    }

    /// Orders the sessions by when they were last written.
    pub fn newest_first(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for file in std::fs::read_dir(&self.sessions)
            .into_iter()
            .flatten()
            .flatten()
        {
            if let Some(name) = file
                .file_name()
                .to_str()
                .and_then(|name| name.strip_suffix(EXTENSION))
                && let Ok(updated) = file.metadata().and_then(|metadata| metadata.modified())
            {
                entries.push(Entry {
                    name: name.to_owned(),
                    updated,
                });
            }
        }
        entries.sort_by(|a, b| (b.updated, &b.name).cmp(&(a.updated, &a.name)));
        entries
    }

    pub fn summaries(&self) -> Vec<Summary> {
        let summary = |Entry { name, updated }| {
            let path = self.sessions.join(format!("{name}{EXTENSION}"));
            Summary::new(name, &path, updated)
        };
        self.newest_first().into_iter().map(summary).collect()
    }

    /// Removes a session and its kept outputs, unless it is being written.
    pub fn remove(&self, name: &str, environment: &Environment) -> Result<()> {
        let path = self.existing(name)?;
        let unremovable = |cause| Error::file("remove", &path, cause);
        let file = File::open(&path).map_err(unremovable)?;
        if file.try_lock().is_err() {
            let message = format!("the session `{name}` is in use");
            return Err(
                Error::usage(ErrorKind::SessionBusy, message).hint("wait for its run to end")
            );
        }
        if let Some(cache) = OutputCache::for_log(&path, environment) {
            cache.remove().map_err(unremovable)?;
        }
        std::fs::remove_file(&path).map_err(unremovable)
    }

    fn read(&self, name: &str, lines: usize) -> Result<LogContents> {
        let path = self.path(name)?;
        let file = File::open(&path).map_err(|cause| Error::file("read", &path, cause))?;
        LogContents::read_lines(&file, &path, lines)
    }

    fn pointer(&self, folder: &Path) -> PathBuf {
        self.latest
            .join(&digest(folder.as_os_str().as_encoded_bytes())[..32])
    }
}
