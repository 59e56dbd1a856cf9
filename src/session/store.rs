//! The folder of saved sessions.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;

use super::{History, Log};
use crate::config::Environment;
use crate::text::{clip, digest, similar};
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::Event;
use crate::types::message::Message;

pub struct Store {
    sessions: PathBuf,
    /// A file for each working folder, which names its latest session.
    latest: PathBuf,
}

#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    pub path: String,
    pub folder: Option<String>,
    pub updated: String,
    pub model: Option<String>,
    /// Of its last run. None if that is still going, or was killed.
    pub status: Option<Status>,
    pub prompt: String,
}

impl Store {
    pub fn new(environment: &Environment) -> Result<Self> {
        Ok(Self {
            sessions: environment.data_path("sessions")?,
            latest: environment.data_path("latest")?,
        })
    }

    pub fn fresh_name() -> String {
        let now = humantime::format_rfc3339_seconds(SystemTime::now())
            .to_string()
            .replace(['-', ':', 'Z'], "")
            .replace('T', "-");
        format!(
            "{now}-{}",
            std::iter::repeat_with(|| fastrand::digit(36))
                .take(6)
                .collect::<String>()
        )
    }

    pub fn check_name(name: &str) -> Result<()> {
        let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
        if (1..=128).contains(&name.len())
            && name.chars().all(is_plain)
            && !name.starts_with(['.', '-'])
            && !name.ends_with(".jsonl")
        {
            return Ok(());
        }
        Err(Error::usage(
            ErrorKind::InvalidSession,
            format!("`{name}` cannot be a session's name"),
        )
        .hint("use letters, digits, `_`, `-` and `.`; a log's path goes to `resume` or --record"))
    }

    pub fn path(&self, name: &str) -> Result<PathBuf> {
        Self::check_name(name).map(|()| self.sessions.join(format!("{name}.jsonl")))
    }

    pub fn existing(&self, name: &str) -> Result<PathBuf> {
        Some(self.path(name)?)
            .filter(|path| path.exists())
            .ok_or_else(|| {
                let all = self.newest_first();
                let near = similar(name, all.iter().map(|(name, _)| name.as_str()))
                    .first()
                    .map(|near| format!("did you mean `{near}`?"));
                Error::usage(
                    ErrorKind::NoSession,
                    format!("there is no session named `{name}`"),
                )
                .hint(near.unwrap_or("`atlas-tools sessions list` shows them".into()))
            })
    }

    /// The log that a session's name or a path means, and whether it is a path.
    pub fn locate(&self, given: &str) -> Result<(PathBuf, bool)> {
        match self.existing(given) {
            Err(error) if error.kind == ErrorKind::InvalidSession || Path::new(given).is_file() => {
                Ok((given.into(), true))
            }
            found => found.map(|path| (path, false)),
        }
    }

    pub fn create(&self, name: &str) -> Result<(Log, History)> {
        Environment::make_private(&self.sessions)
            .map_err(|cause| Error::file("create", &self.sessions, cause))?;
        Log::open(&self.path(name)?, true)
    }

    pub fn latest(&self, folder: &Path) -> Result<String> {
        let noted = std::fs::read_link(self.pointer(folder))
            .ok()
            .and_then(|name| name.into_os_string().into_string().ok());
        let began_here = |name: &String| {
            self.read(name, 2).is_ok_and(|history| {
                history.header.is_some_and(|header| {
                    header.folder.as_deref() == Some(&*folder.to_string_lossy())
                })
            })
        };
        let found = noted
            .filter(|name| self.path(name).is_ok_and(|path| path.exists()))
            .or_else(|| {
                self.newest_first()
                    .into_iter()
                    .map(|(name, _)| name)
                    .find(began_here)
            });
        found.ok_or_else(|| {
            Error::usage(ErrorKind::NoSession, "this folder has no saved session").hint(
                "start one with `atlas-tools ask`, or name one from `atlas-tools sessions list`",
            )
        })
    }

    /// The note is a link, which is written in one step. Without it, `latest` searches.
    pub fn note_latest(&self, folder: &Path, name: &str) {
        let pointer = self.pointer(folder);
        if std::fs::remove_file(&pointer).is_err() {
            let _ = Environment::make_private(&self.latest);
        }
        let _ = std::os::unix::fs::symlink(name, pointer);
    }

    pub fn newest_first(&self) -> Vec<(String, SystemTime)> {
        let entries = std::fs::read_dir(&self.sessions)
            .into_iter()
            .flatten()
            .flatten();
        let named = entries.filter_map(|entry| {
            Some((
                entry
                    .file_name()
                    .to_str()?
                    .strip_suffix(".jsonl")?
                    .to_owned(),
                entry.metadata().ok()?.modified().ok()?,
            ))
        });
        let mut all: Vec<_> = named.collect();
        all.sort_by(|a, b| (b.1, &b.0).cmp(&(a.1, &a.0)));
        all
    }

    /// A damaged session is still listed, with its fault in place of its prompt.
    pub fn summary(&self, name: &str, updated: SystemTime) -> Summary {
        let (history, fault) = self.read(name, usize::MAX).map_or_else(
            |error| (History::default(), Some(error.message)),
            |history| (history, None),
        );
        let asked = history.events.iter().find_map(|event| {
            if let Event::Message {
                message: message @ Message::User(_),
            } = event
            {
                Some(message.text())
            } else {
                None
            }
        });
        Summary {
            name: name.to_owned(),
            path: self
                .sessions
                .join(format!("{name}.jsonl"))
                .display()
                .to_string(),
            updated: humantime::format_rfc3339_seconds(updated.max(SystemTime::UNIX_EPOCH))
                .to_string(),
            model: history
                .setups
                .last()
                .and_then(|setup| setup.provider.model.clone()),
            status: if let Some(Event::End(report)) = history.events.last() {
                Some(report.status)
            } else {
                None
            },
            prompt: clip(
                fault
                    .or(asked)
                    .unwrap_or_default()
                    .trim()
                    .lines()
                    .next()
                    .unwrap_or_default(),
                200,
            )
            .into_owned(),
            folder: history.header.and_then(|header| header.folder),
        }
    }

    /// A session that is being written is left alone.
    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.existing(name)?;
        let file = File::open(&path).map_err(|cause| Error::file("remove", &path, cause))?;
        file.try_lock().map_err(|_| {
            Error::usage(
                ErrorKind::SessionBusy,
                format!("the session `{name}` is in use"),
            )
            .hint("wait for its run to end")
        })?;
        std::fs::remove_file(&path).map_err(|cause| Error::file("remove", &path, cause))
    }

    fn read(&self, name: &str, lines: usize) -> Result<History> {
        let path = self.path(name)?;
        History::read_from(
            &File::open(&path).map_err(|cause| Error::file("read", &path, cause))?,
            &path,
            lines,
        )
    }

    fn pointer(&self, folder: &Path) -> PathBuf {
        self.latest
            .join(&digest(folder.as_os_str().as_encoded_bytes())[..32])
    }
}
