//! Reads a log back.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use serde::Deserialize;

use super::{Header, Setup, VERSION};
use crate::agent::Conversation;
use crate::text::without_bom;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::Event;

#[derive(Default)]
pub struct History {
    /// None if the log is empty, or its writer died in the first line.
    pub header: Option<Header>,
    pub setups: Vec<Setup>,
    pub events: Vec<Event>,
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    version: Option<u32>,
}

impl History {
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_from(
            &File::open(path).map_err(|cause| Error::file("read", path, cause))?,
            path,
            usize::MAX,
        )
    }

    /// Reads up to `most` lines.
    pub(super) fn read_from(file: &File, path: &Path, most: usize) -> Result<Self> {
        let mut history = Self::default();
        for (at, line) in BufReader::new(file).split(b'\n').take(most).enumerate() {
            let line = line.map_err(|cause| Error::file("read", path, cause))?;
            history
                .add(without_bom(&line).trim_ascii())
                .map_err(|problem| {
                    Error::usage(
                        ErrorKind::InvalidLog,
                        format!("{}:{}: {problem}", path.display(), at + 1),
                    )
                })?;
        }
        Ok(history)
    }

    fn add(&mut self, bytes: &[u8]) -> Result<(), String> {
        const NOT_A_LOG: &str =
            "this is not a session or a recording of atlas-tools; --record writes one";
        let damaged = |cause: serde_json::Error| {
            format!("the line is damaged ({cause}); mend it, or start a new session")
        };
        // A line that stops short was torn by a kill or a full disk. What it announced never began.
        let end = bytes
            .iter()
            .position(|&byte| byte == 0)
            .unwrap_or(bytes.len());
        let is_torn = || {
            serde_json::from_slice::<serde_json::Value>(&bytes[..end])
                .is_err_and(|cause| cause.is_eof())
        };
        let line = match serde_json::from_slice::<Line>(bytes) {
            Ok(line) => line,
            Err(_)
                if is_torn()
                    && (self.header.is_some()
                        || br#"{"type":"session""#.iter().zip(bytes).all(|(a, b)| a == b)) =>
            {
                return Ok(());
            }
            Err(cause) => {
                return Err(if self.header.is_some() {
                    damaged(cause)
                } else {
                    NOT_A_LOG.into()
                });
            }
        };
        match (&*line.kind, line.version) {
            ("session", Some(VERSION)) => {
                self.header = Some(serde_json::from_slice(bytes).map_err(damaged)?)
            }
            ("session", Some(version)) => {
                return Err(format!(
                    "the log is of format {version}, and this program reads format {VERSION}; upgrade atlas-tools"
                ));
            }
            _ if self.header.is_none() => return Err(NOT_A_LOG.into()),
            ("setup", _) => self
                .setups
                .push(serde_json::from_slice(bytes).map_err(damaged)?),
            _ => self
                .events
                .push(serde_json::from_slice(bytes).map_err(damaged)?),
        }
        Ok(())
    }

    pub fn conversation(&self) -> Conversation {
        let mut conversation = Conversation::default();
        self.events
            .iter()
            .for_each(|event| conversation.apply(event.clone()));
        conversation
    }
}
