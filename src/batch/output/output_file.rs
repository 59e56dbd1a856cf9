//! The output file: results are appended to it, and read back for reruns and tables.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::files::{line_at, unwritable};
use super::history::{History, RowHistory};
use super::journal::Journal;
use super::manifest::Manifest;
use super::stored::{Progress, StoredAnswer, StoredEntry, StoredResult, VERSION, check_version};
use crate::batch::config::BatchConfig;
use crate::batch::row::{Job, Row};
use crate::session::{Record, Resumed};
use crate::text::without_bom;
use crate::types::arguments::Arguments;
use crate::types::error::{Error, Result};

/// An output file, locked for this batch, with its journal and its index.
pub struct OutputFile {
    file: File,
    path: PathBuf,
    length: u64,
    /// `None` for a temporary file, which is never used for a rerun.
    journal: Option<Journal>,
    history: History,
    /// A write has failed, so the next one would continue a partial line.
    has_partial_line: bool,
}

/// A row's conversation, ready to run.
#[derive(Default)]
pub struct Unfinished {
    pub resumed: Resumed,
    pub progress: Progress,
    /// The digests of the calls that the user was last shown.
    pub reviewed: Vec<String>,
}

impl Unfinished {
    /// Creates an empty conversation that takes the place of those in a row's `past`.
    pub fn after(past: &RowHistory) -> Self {
        let mut new = Self::default();
        new.progress.attempt = past.attempt.saturating_add(1);
        new
    }
}

impl OutputFile {
    /// Opens or makes the output at `path`, and reads what earlier runs did.
    pub fn open(path: &Path) -> Result<Self> {
        let unusable = |cause: io::Error| Error::file("write", path, cause);
        // Deleting the output resets the batch, but for the side effects that the journal claims.
        let is_new = !path.exists();
        if is_new {
            let _ = fs::remove_file(Manifest::path(path));
        }
        let file = OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .map_err(unusable)?;
        if !file.metadata().map_err(unusable)?.is_file() {
            let cause = "--output must be a regular file";
            return Err(Error::file("write", path, cause).hint("leave it out to print the results"));
        }
        if file.try_lock().is_err() {
            return Err(Error::file("write", path, "another batch is writing it")
                .hint("give each shard a file of its own"));
        }
        let mut output_file = Self::empty(file, path.to_owned());
        output_file.read_results()?;
        output_file.journal = Some(Journal::open(path, &mut output_file.history)?);
        if is_new {
            output_file.history.abandon_harmless_conversations();
        }
        Ok(output_file)
    }

    /// Creates a temporary output file, for a table without `--output`.
    pub fn temporary() -> Result<Self> {
        let folder = std::env::temp_dir();
        let file = tempfile::tempfile().map_err(|cause| Error::file("write", &folder, cause))?;
        Ok(Self::empty(file, folder))
    }

    fn empty(file: File, path: PathBuf) -> Self {
        Self {
            file,
            path,
            length: 0,
            journal: None,
            history: History::default(),
            has_partial_line: false,
        }
    }

    fn read_results(&mut self) -> Result<()> {
        let unusable = |cause: io::Error| Error::file("write", &self.path, cause);
        let mut reader = BufReader::new(&self.file);
        let mut line = Vec::new();
        for number in 1.. {
            line.clear();
            if reader.read_until(b'\n', &mut line).map_err(unusable)? == 0 {
                break;
            }
            let is_ended = line.ends_with(b"\n");
            let json = without_bom(&line).trim_ascii();
            match serde_json::from_slice::<StoredResult>(json) {
                Ok(result) if result.version.is_none_or(|version| version <= VERSION) => {
                    self.history.add_result(result, self.length);
                }
                _ if !is_partial_result(json) => {
                    check_version(json, &self.path)?;
                    let cause = format!("line {number} is not a batch result");
                    return Err(Error::file("add to", &self.path, cause)
                        .hint("name another file with --output"));
                }
                // Half a result is of no use, and would stop every JSON reader.
                _ if !is_ended => return self.file.set_len(self.length).map_err(unusable),
                _ => {}
            }
            self.length += line.len() as u64;
            if !is_ended {
                self.length += 1;
                return (&self.file).write_all(b"\n").map_err(unusable);
            }
        }
        Ok(())
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// Returns the offset of the result that makes a row finished.
    pub fn finished(
        &self,
        row: &Row,
        past: &RowHistory,
        config: &BatchConfig,
    ) -> Result<Option<u64>> {
        let keep = config.rerun.keep;
        let now = &config.settings;
        if let Some(result) = past.result
            && result.is_ok
            && (keep || self.history.settings_of(result).differences(now).is_empty())
        {
            return Ok(Some(result.offset));
        }
        let (true, Some(offset), Some(fields)) = (keep, past.last_ok, &row.fields) else {
            return Ok(None);
        };
        let StoredAnswer { input, rerun, .. } = self.answer_at(offset)?;
        if let (Some(then), Ok(job)) = (rerun.and_then(|rerun| rerun.files), &row.job)
            && self.history.files_of(job).is_some_and(|now| now != then)
        {
            return Ok(None);
        }
        let then = input.and_then(|input| Arguments::parse(input.get()).ok());
        let is_reworded = config
            .rows
            .has_same_values(&then.unwrap_or_default(), fields);
        Ok(is_reworded.then_some(offset))
    }

    /// Reads a row's conversation back, if it has one that can go on.
    pub fn unfinished(&self, job: &Job, past: &RowHistory) -> Result<Option<Unfinished>> {
        let (Some(journal), true) = (&self.journal, past.is_unfinished) else {
            return Ok(None);
        };
        let mut records = Vec::new();
        let mut progress = Progress::default();
        let mut reviewed = Vec::new();
        for &offset in self.history.entries_of(job) {
            let Some(entry) = journal.entry_at(offset)? else {
                return Ok(None);
            };
            records.extend(entry.records);
            progress = entry.progress;
            if !entry.shown.is_empty() {
                reviewed = entry.shown;
            }
        }
        Ok(Resumed::read(records).map(|resumed| Unfinished {
            resumed,
            progress,
            reviewed,
        }))
    }

    /// Appends the next `records` of a row's conversation to the journal.
    pub fn add_to_journal(
        &mut self,
        job: &Job,
        progress: Progress,
        records: Vec<Record>,
        shown: Vec<String>,
    ) -> Result<()> {
        let Some(journal) = &mut self.journal else {
            return Ok(());
        };
        let entry = StoredEntry {
            version: VERSION,
            row_key: job.key(),
            known_by: job.known_by.clone(),
            prompt: Some(job.prompt_digest),
            progress,
            shown,
            records,
        };
        let offset = journal.append(&entry)?;
        self.history.add_entry(&entry, offset);
        Ok(())
    }

    /// Flushes the journal to disk, so that it survives a power cut.
    pub fn sync_journal(&self) -> Result<()> {
        self.journal.as_ref().map_or(Ok(()), Journal::sync)
    }

    /// Appends one result, given as a line of JSON with its newline.
    pub fn append(&mut self, line: &[u8]) -> Result<()> {
        if self.has_partial_line {
            return Err(unwritable(&self.path, "an earlier write failed"));
        }
        let result: StoredResult =
            serde_json::from_slice(line).map_err(|cause| unwritable(&self.path, cause))?;
        let mut file = &self.file;
        let written = file
            .seek(SeekFrom::End(0))
            .and_then(|_| file.write_all(line));
        if let Err(cause) = written {
            self.has_partial_line = true;
            return Err(unwritable(&self.path, cause));
        }
        self.history.add_new_result(result, self.length);
        self.length += line.len() as u64;
        Ok(())
    }

    /// Appends the result at `offset` again, so that it is its row's last.
    pub fn append_again(&mut self, offset: u64) -> Result<()> {
        let line = self.line_at(offset)?;
        self.append(without_bom(&line))
    }

    pub fn answer_at(&self, offset: u64) -> Result<StoredAnswer> {
        serde_json::from_slice(without_bom(&self.line_at(offset)?))
            .map_err(|cause| Error::file("read", &self.path, cause))
    }

    /// Passes every result in the file to `visit`, whether or not it still counts.
    pub fn read_answers(&self, mut visit: impl FnMut(StoredAnswer)) -> Result<()> {
        let unreadable = |cause| Error::file("read", &self.path, cause);
        let mut reader = BufReader::new(&self.file);
        reader.rewind().map_err(unreadable)?;
        for line in reader.split(b'\n') {
            // Opening the file has shown that any other line is blank, or half a result.
            if let Ok(answer) = serde_json::from_slice(without_bom(&line.map_err(unreadable)?)) {
                visit(answer);
            }
        }
        Ok(())
    }

    fn line_at(&self, offset: u64) -> Result<Vec<u8>> {
        line_at(&self.file, offset).map_err(|cause| Error::file("read", &self.path, cause))
    }

    /// Ends the run, and leaves in the journal only what a rerun needs.
    pub fn close(self) {
        if let Some(journal) = self.journal {
            // If this fails, the journal is only longer than it has to be.
            let _ = journal.compact(&self.history, &self.file);
        }
    }
}

/// Returns whether `json` is blank, or is the start of a result whose write was cut short.
fn is_partial_result(json: &[u8]) -> bool {
    const START: &[u8] = br#"{"id":"#;
    let parsed = serde_json::from_slice::<serde::de::IgnoredAny>(json);
    (json.starts_with(START) || START.starts_with(json)) && parsed.is_err_and(|e| e.is_eof())
}
