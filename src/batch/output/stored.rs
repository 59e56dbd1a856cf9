//! The disk format of a batch's output. Every later release must read what is written here.
//!
//! Format 1 had no `rerun` object, and its journal held bare keys. The journal of format 2 held no
//! conversations. That of format 3 held records of a session's log of format 3.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::batch::key::{Key, KeyScheme};
use crate::batch::shard::Shard;
use crate::types::arguments::Json;
use crate::types::error::{Error, Result};
use crate::types::event::Report;

/// The format that this release writes.
pub const VERSION: u32 = 4;

/// One line of the output, as it is written.
#[derive(Serialize)]
pub struct ResultLine<'a> {
    /// It comes first, so that a partly written line can be recognised.
    pub id: Json,
    pub line: u64,
    #[serde(flatten)]
    pub report: &'a Report,
    pub input: Option<Json>,
    pub row_key: Key,
    pub side_effects: bool,
    pub version: u32,
    /// `None` for a row that could not run.
    pub rerun: Option<Rerun>,
}

/// What a rerun needs to tell whether a result still holds.
#[derive(Serialize, Deserialize)]
pub struct Rerun {
    pub known_by: KeyScheme,
    /// The digest of the prompt.
    pub prompt: Key,
    /// The digest of the attached files, as the row left them. Older releases did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files: Option<Key>,
    pub settings: StoredSettings,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(default)]
    pub progress: Progress,
}

/// How far a row's conversation had got when a result or an entry was written. A conversation goes
/// on only if the journal holds all of it, up to the greatest progress that any line records.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Progress {
    /// The number of the conversation among the row's, from 1. It is 0 if the row did not run.
    pub attempt: u32,
    /// How many entries of the journal hold it.
    pub entries: u32,
    /// How many of its calls that are not read-only have started.
    pub side_effects: u32,
}

/// The settings that shaped an answer. The long ones are digests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StoredSettings {
    pub model: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub system: Option<Key>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Key>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// Empty if there is no such tool. `None` before format 3, which did not record it.
    #[serde(default)]
    pub verify: Option<String>,
}

/// What a rerun reads of a line of the output.
#[derive(Deserialize)]
pub struct StoredResult {
    pub id: Box<RawValue>,
    pub status: String,
    pub data: Option<Box<RawValue>>,
    pub row_key: Key,
    pub side_effects: bool,
    /// `None` in format 1.
    pub version: Option<u32>,
    pub rerun: Option<Rerun>,
}

/// What a table reads of a line of the output.
#[derive(Deserialize)]
pub struct StoredAnswer {
    pub status: String,
    pub answer: Option<String>,
    pub data: Option<Box<RawValue>>,
    pub error: Option<StoredError>,
    pub input: Option<Box<RawValue>>,
    pub row_key: Key,
    pub rerun: Option<Rerun>,
}

#[derive(Deserialize)]
pub struct StoredError {
    pub code: String,
    pub message: String,
}

/// One line of `OUTPUT.started`: the next records of a row's conversation.
#[derive(Serialize, Deserialize)]
pub struct StoredEntry<Records> {
    pub version: u32,
    pub row_key: Key,
    pub known_by: KeyScheme,
    /// The digest of the prompt. Before format 3 there is none, and the line says only that the
    /// row was about to have a side effect.
    pub prompt: Option<Key>,
    #[serde(default)]
    pub progress: Progress,
    /// The digests of the calls that the user was shown at this point, for `--approve-waiting`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shown: Vec<String>,
    /// Lines of a session's log.
    #[serde(default)]
    pub records: Records,
}

impl<Records> StoredEntry<Records> {
    pub fn side_effects(&self) -> u32 {
        match self.prompt {
            Some(_) => self.progress.side_effects,
            None => 1,
        }
    }
}

/// The contents of `OUTPUT.shard`: the shard that each row was assigned to.
#[derive(Serialize, Deserialize)]
pub struct StoredManifest {
    pub version: u32,
    pub shard: Shard,
    pub known_by: Vec<KeyScheme>,
    /// The keys of the rows, by the index of their shard.
    pub rows: BTreeMap<u64, Vec<Key>>,
}

/// Refuses `json` from the file at `path` if it is of a later format, whatever else it holds.
pub fn check_version(json: &[u8], path: &Path) -> Result<()> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }

    match serde_json::from_slice(json) {
        Ok(Versioned { version }) if version > u64::from(VERSION) => {
            let cause = format!("it is of format {version}, and this release reads {VERSION}");
            Err(Error::file("read", path, cause).hint("upgrade atlas-tools"))
        }
        _ => Ok(()),
    }
}
