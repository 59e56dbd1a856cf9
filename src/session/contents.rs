//! Reads a log back.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::old_formats;
use super::record::{Header, Record, VERSION};
use super::setup::Setup;
use crate::agent::Conversation;
use crate::text::{count, without_bom};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::Event;
use crate::types::message::{Message, Usage};

const NOT_A_LOG: &str = "this is not a session or a recording of atlas-tools; --record writes one";

/// All that a log holds.
#[derive(Default)]
pub struct LogContents {
    /// Its first line. None if the log is empty, or its writer died in that line.
    pub header: Option<Header>,
    /// The format of its last lines.
    pub version: u32,
    pub setups: Vec<Setup>,
    pub events: Vec<Event>,
    /// The numbers of the lines that were torn, and so skipped.
    pub torn_lines: Vec<usize>,
}

/// What every format's lines have in common.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    version: Option<u64>,
}

impl LogContents {
    /// Reads the whole of a log, of any format so far.
    pub fn read(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::file("read", path, cause))?;
        Self::read_lines(&file, path, usize::MAX)
    }

    /// Reads a log without its calls and results, which are most of its bytes.
    pub(super) fn read_without_calls(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::file("read", path, cause))?;
        let is_wanted = |line: &[u8]| {
            let is_call =
                line.starts_with(br#"{"type":"call""#) || line.starts_with(br#"{"type":"result""#);
            !is_call || !line.ends_with(b"}")
        };
        Self::read_chosen(&file, path, usize::MAX, is_wanted)
    }

    /// Returns whether a file begins as a log of any format does, even if its header is damaged.
    pub(super) fn begins_as_log(path: &Path) -> bool {
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(4096).read_to_end(&mut start));
        let has_header = without_bom(&start)
            .trim_ascii_start()
            .starts_with(br#"{"type":"session""#);
        read.is_ok()
            && (has_header || memchr::memmem::find(&start, b"\n{\"type\":\"setup\"").is_some())
    }

    /// Says which lines were skipped, if any were.
    pub fn skipped(&self, path: &Path) -> Option<String> {
        let first = self.torn_lines.first()?;
        Some(format!(
            "{}:{first}: skipped {}, cut short by a kill or a full disk",
            path.display(),
            count(self.torn_lines.len(), "damaged line")
        ))
    }

    pub(super) fn read_lines(file: &File, path: &Path, most: usize) -> Result<Self> {
        Self::read_chosen(file, path, most, |_| true)
    }

    fn read_chosen(
        file: &File,
        path: &Path,
        most: usize,
        is_wanted: fn(&[u8]) -> bool,
    ) -> Result<Self> {
        let mut contents = Self::default();
        for (index, line) in BufReader::new(file).split(b'\n').take(most).enumerate() {
            let line = line.map_err(|cause| Error::file("read", path, cause))?;
            if !is_wanted(&line) {
                continue;
            }
            if let Err(problem) = contents.add(without_bom(&line).trim_ascii(), index + 1) {
                let message = format!("{}:{}: {problem}", path.display(), index + 1);
                return Err(Error::usage(ErrorKind::InvalidLog, message));
            }
        }
        Ok(contents)
    }

    pub fn conversation(&self) -> Conversation {
        let mut conversation = Conversation::default();
        for event in &self.events {
            conversation.apply(event.clone());
        }
        conversation
    }

    pub(super) fn has_reply(&self) -> bool {
        let is_reply = |event: &Event| matches!(event, Event::Reply { .. });
        self.events.iter().any(is_reply)
    }

    /// Only the last change to the conversation counts.
    pub fn was_undone_or_compacted(&self) -> bool {
        for event in self.events.iter().rev() {
            match event {
                Event::Undo | Event::Compacted { .. } => return true,
                Event::Message(_) => return false,
                _ => {}
            }
        }
        false
    }

    /// Returns the question of the last run, if it left the conversation because it was refused.
    pub fn refused_question(&self) -> Option<&Message> {
        let [earlier @ .., Event::Undo, Event::End(_)] = &self.events[..] else {
            return None;
        };
        earlier.iter().rev().find_map(|event| match event {
            Event::Message(question) => Some(question),
            _ => None,
        })
    }

    /// Adds up the usage of the replies and of any compactions.
    pub fn usage(&self) -> Usage {
        let mut total = Usage::default();
        for event in &self.events {
            match event {
                Event::Reply { reply, .. } => total += reply.usage.unwrap_or_default(),
                Event::Compacted { usage, .. } => total += *usage,
                _ => {}
            }
        }
        total
    }

    fn add(&mut self, line: &[u8], number: usize) -> Result<(), String> {
        let record = match serde_json::from_slice(line) {
            Ok(record) => record,
            Err(cause) => {
                self.skip_if_torn(line, &cause)?;
                if !line.is_empty() {
                    self.torn_lines.push(number);
                }
                return Ok(());
            }
        };
        match (record, &self.header) {
            (Record::Session(header), _) => {
                check_version(header.version.into())?;
                self.version = header.version;
                self.header.get_or_insert(header);
            }
            (_, None) => return Err(NOT_A_LOG.into()),
            (Record::Setup(setup), _) => self.setups.push((*setup).into()),
            (mut record, Some(header)) => {
                if let Record::Reply { nonce, .. } = &mut record
                    && nonce.is_empty()
                {
                    *nonce = old_formats::nonce(header, line);
                }
                self.events.extend(record.into_event());
            }
        }
        Ok(())
    }

    /// Passes over a line that was torn by a kill or a full disk: what it announced never began.
    /// For any other line that cannot be read, says why.
    fn skip_if_torn(&self, line: &[u8], cause: &serde_json::Error) -> Result<(), String> {
        if let Ok(Envelope {
            kind,
            version: Some(version),
        }) = serde_json::from_slice(line)
            && kind == "session"
        {
            check_version(version)?;
        }
        // A power cut can leave zeroes where the rest should be.
        let written = line.split(|&byte| byte == 0).next().unwrap_or_default();
        let is_torn =
            serde_json::from_slice::<IgnoredAny>(written).is_err_and(|cause| cause.is_eof());
        let begins_as_header = br#"{"type":"session""#.iter().zip(line).all(|(a, b)| a == b);
        match &self.header {
            Some(_) if is_torn => Ok(()),
            Some(_) => Err(format!(
                "the line is damaged ({cause}); repair it, or start a new session"
            )),
            None if is_torn && begins_as_header => Ok(()),
            None => Err(NOT_A_LOG.into()),
        }
    }
}

fn check_version(version: u64) -> Result<(), String> {
    if version <= VERSION.into() {
        return Ok(());
    }
    Err(format!(
        "the log is of format {version}, and this program reads up to format {VERSION}; \
         upgrade atlas-tools"
    ))
}
