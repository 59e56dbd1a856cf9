//! A batch's output file, which is also its memory of what is done.

use std::cell::{Cell, OnceCell};
use std::collections::HashSet;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Outcome;
use crate::text::without_bom;
use crate::types::error::{Error, ErrorKind, Result, Status};

pub struct Ledger {
    output: File,
    path: PathBuf,
    /// Lists the rows that began a side effect. It is a file of its own, so that the output holds only results.
    journal: OnceCell<File>,
    journal_path: PathBuf,
    finished: HashSet<u128>,
    side_effects: HashSet<u128>,
    /// A write has failed, so another would run into a torn line.
    torn: Cell<bool>,
}

#[derive(PartialEq)]
pub enum Past {
    Nothing,
    Finished,
    SideEffects,
}

#[derive(Deserialize)]
struct Stored {
    status: Status,
    row_key: String,
    side_effects: bool,
}

impl Ledger {
    pub fn open(path: &Path) -> Result<Self> {
        let unusable = |cause: io::Error| Error::file("write", path, cause);
        let output = OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .open(path)
            .map_err(unusable)?;
        if !output.metadata().map_err(unusable)?.is_file() {
            return Err(
                Error::file("write", path, "--output must be a regular file")
                    .hint("leave it out to print the results"),
            );
        }
        output.try_lock().map_err(|_| {
            Error::file("write", path, "another batch is writing it")
                .hint("give each shard a file of its own")
        })?;
        let mut journal_path = path.as_os_str().to_owned();
        journal_path.push(".started");
        let mut ledger = Self {
            output,
            path: path.to_owned(),
            journal: OnceCell::new(),
            journal_path: journal_path.into(),
            finished: HashSet::new(),
            side_effects: HashSet::new(),
            torn: Cell::new(false),
        };
        ledger.read_output()?;
        match File::open(&ledger.journal_path) {
            Ok(journal) => {
                let keys = BufReader::new(journal)
                    .lines()
                    .map_while(io::Result::ok)
                    .filter_map(|line| u128::from_str_radix(line.trim(), 16).ok());
                ledger
                    .side_effects
                    .extend(keys.filter(|key| !ledger.finished.contains(key)));
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => return Err(Error::file("read", &ledger.journal_path, cause)),
        }
        Ok(ledger)
    }

    fn read_output(&mut self) -> Result<()> {
        let unusable = |cause: io::Error| Error::file("write", &self.path, cause);
        let (mut reader, mut line, mut length) = (BufReader::new(&self.output), Vec::new(), 0);
        for number in 1.. {
            line.clear();
            if reader.read_until(b'\n', &mut line).map_err(unusable)? == 0 {
                break;
            }
            let text = without_bom(&line).trim_ascii();
            let is_torn = || {
                br#"{"id":"#.iter().zip(text).all(|(a, b)| a == b)
                    && serde_json::from_slice::<serde_json::Value>(text)
                        .is_err_and(|cause| cause.is_eof())
            };
            match serde_json::from_slice::<Stored>(text)
                .ok()
                .and_then(|stored| Some((u128::from_str_radix(&stored.row_key, 16).ok()?, stored)))
            {
                Some((
                    key,
                    Stored {
                        status: Status::Ok, ..
                    },
                )) => drop(self.finished.insert(key)),
                Some((key, Stored { side_effects, .. })) => {
                    self.side_effects.extend(side_effects.then_some(key))
                }
                // Half a result is of no use, and would stop every JSON reader.
                None if is_torn() && !line.ends_with(b"\n") => {
                    return self.output.set_len(length).map_err(unusable);
                }
                None if is_torn() => {}
                None => {
                    return Err(Error::file(
                        "add to",
                        &self.path,
                        format!("line {number} is not a batch result"),
                    )
                    .hint("name another file with --output"));
                }
            }
            length += line.len() as u64;
            if !line.ends_with(b"\n") {
                return (&self.output).write_all(b"\n").map_err(unusable);
            }
        }
        Ok(())
    }

    pub(super) fn past(&self, key: u128) -> Past {
        match () {
            () if self.finished.contains(&key) => Past::Finished,
            () if self.side_effects.contains(&key) => Past::SideEffects,
            () => Past::Nothing,
        }
    }

    pub(super) fn note_side_effect(&self, key: u128) -> Result<()> {
        let mut journal = match self.journal.get() {
            Some(journal) => journal,
            None => {
                let opened = OpenOptions::new()
                    .append(true)
                    .create(true)
                    .open(&self.journal_path)
                    .map_err(|cause| unwritable(&self.journal_path, &cause))?;
                self.journal.get_or_init(|| opened)
            }
        };
        // The newline comes first, to close any torn line.
        journal
            .write_all(format!("\n{key:032x}").as_bytes())
            .map_err(|cause| unwritable(&self.journal_path, &cause))
    }

    pub(super) fn append(&self, outcome: &Outcome) -> Result<()> {
        let mut line =
            serde_json::to_vec(outcome).map_err(|cause| unwritable(&self.path, &cause))?;
        line.push(b'\n');
        if self.torn.get() {
            return Err(unwritable(&self.path, &"an earlier write failed"));
        }
        (&self.output)
            .write_all(&line)
            .map_err(|cause| unwritable(&self.path, &cause))
            .inspect_err(|_| self.torn.set(true))
    }

    /// Ends a run that wrote a result for every row that it began. Those results now say all that
    /// the journal does, unless an earlier run left entries in it.
    pub fn close(self) {
        if self.side_effects.is_empty() && !self.torn.get() {
            let _ = std::fs::remove_file(&self.journal_path);
        }
    }
}

fn unwritable(path: &Path, cause: &dyn std::fmt::Display) -> Error {
    Error::new(
        Status::Failed,
        ErrorKind::Output,
        format!("cannot write {}: {cause}", path.display()),
    )
    .hint("make room on the disk, then run the same command again")
}
