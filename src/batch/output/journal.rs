//! `OUTPUT.started`, which holds the conversations of unfinished rows, and so the claim of each
//! side effect that they began.
//!
//! It is a file of its own so that the output holds only results. Journals may be joined with
//! `cat`, in any order and with the same lines several times.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;

use super::files::{line_at, replace_file, unwritable};
use super::history::History;
use super::stored::{Progress, StoredEntry, VERSION, check_version};
use crate::batch::key::{Key, KeyScheme};
use crate::files::sync_folder_of;
use crate::session::Record;
use crate::types::error::{Error, Result};

/// The journal of one output. Its file is made when it is first needed.
pub struct Journal {
    path: PathBuf,
    file: Option<File>,
}

impl Journal {
    /// Opens the journal of `output`, and adds its entries to the `history` of that output.
    pub fn open(output: &Path, history: &mut History) -> Result<Self> {
        let path = output.with_added_extension("started");
        let file = match OpenOptions::new().read(true).append(true).open(&path) {
            Ok(file) => Some(file),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            Err(cause) => return Err(Error::file("read", &path, cause)),
        };
        let journal = Self { path, file };
        journal.visit(|entry, line, offset| {
            if let Some(first) = history.add_entry(&entry, offset)
                && journal.line_at(first)?.trim_ascii() != line
            {
                // Two copies of the conversation went on in different ways.
                history.abandon_conversation(entry.row_key);
            }
            Ok(())
        })?;
        Ok(journal)
    }

    /// Passes each entry to `visit`, with its line and that line's offset.
    fn visit(
        &self,
        mut visit: impl FnMut(StoredEntry<IgnoredAny>, &[u8], u64) -> Result<()>,
    ) -> Result<()> {
        if self.file.is_none() {
            return Ok(());
        }
        let unreadable = |cause| Error::file("read", &self.path, cause);
        let mut offset = 0;
        for line in BufReader::new(File::open(&self.path).map_err(unreadable)?).split(b'\n') {
            let line = line.map_err(unreadable)?;
            match parse_entry(line.trim_ascii()) {
                Some(entry) if entry.version <= VERSION => visit(entry, line.trim_ascii(), offset)?,
                // If an entry was only partly written, what it announced never started.
                _ => check_version(&line, &self.path)?,
            }
            offset += line.len() as u64 + 1;
        }
        Ok(())
    }

    fn line_at(&self, offset: u64) -> Result<Vec<u8>> {
        let Some(file) = &self.file else {
            return Ok(Vec::new());
        };
        line_at(file, offset).map_err(|cause| Error::file("read", &self.path, cause))
    }

    /// Returns the entry at `offset`, or None if its records are damaged.
    pub fn entry_at(&self, offset: u64) -> Result<Option<StoredEntry<Vec<Record>>>> {
        Ok(serde_json::from_slice(&self.line_at(offset)?).ok())
    }

    /// Appends an entry, and returns its offset.
    pub fn append(&mut self, entry: &StoredEntry<Vec<Record>>) -> Result<u64> {
        self.write(entry)
            .map_err(|cause| unwritable(&self.path, cause))
    }

    fn write(&mut self, entry: &StoredEntry<Vec<Record>>) -> io::Result<u64> {
        let file = match &mut self.file {
            Some(file) => file,
            None => {
                let mut options = OpenOptions::new();
                options.read(true).append(true).create(true);
                let file = options.open(&self.path)?;
                sync_folder_of(&self.path);
                self.file.insert(file)
            }
        };
        // The first newline ends any partly written line.
        let line = format!("\n{}\n", serde_json::to_string(entry)?);
        let end = file.seek(SeekFrom::End(0))?;
        file.write_all(line.as_bytes())?;
        Ok(end + 1)
    }

    /// Flushes the journal to disk, so that it survives a power cut.
    pub fn sync(&self) -> Result<()> {
        let synced = self.file.as_ref().map_or(Ok(()), File::sync_data);
        synced.map_err(|cause| unwritable(&self.path, cause))
    }

    /// Removes the entries that `history` no longer needs, once `output` is safely on disk.
    pub fn compact(self, history: &History, output: &File) -> Result<()> {
        if self.file.is_none() || output.sync_data().is_err() {
            return Ok(());
        }
        let failed = |cause| unwritable(&self.path, cause);
        let mut is_empty = true;
        replace_file(&self.path, |file| {
            self.visit(|entry, line, offset| {
                if history.needs_entry(&entry, offset) {
                    is_empty = false;
                    file.write_all(&[b"\n", line, b"\n"].concat())
                        .map_err(failed)?;
                }
                Ok(())
            })
        })?;
        if is_empty {
            fs::remove_file(&self.path).map_err(failed)?;
        }
        Ok(())
    }
}

fn parse_entry(line: &[u8]) -> Option<StoredEntry<IgnoredAny>> {
    if let Ok(entry) = serde_json::from_slice(line) {
        return Some(entry);
    }
    Some(StoredEntry {
        version: 1,
        row_key: Key::parse(str::from_utf8(line).ok()?)?,
        known_by: KeyScheme::Format1,
        prompt: None,
        progress: Progress::default(),
        shown: Vec::new(),
        records: IgnoredAny,
    })
}
