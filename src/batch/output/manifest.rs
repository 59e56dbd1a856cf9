//! `OUTPUT.shard`, which records the shard that each row was assigned to.
//!
//! A shard's results are not enough for that: a row that another shard has run may move here while
//! every row with a result stays in place. Every shard's manifest lists every row, so all shards
//! detect the same move.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

use indexmap::IndexSet;

use super::files::{replace_file, unwritable};
use super::stored::{StoredManifest, VERSION, check_version};
use crate::batch::key::{Key, KeyScheme};
use crate::batch::row::Job;
use crate::batch::shard::Shard;
use crate::types::error::{Error, Result};

/// The assignment of rows to shards, over all runs of one shard.
pub struct Manifest {
    pub shard: Shard,
    known_by: IndexSet<KeyScheme>,
    /// The index of each row's shard.
    indexes: HashMap<Key, u64>,
}

impl Manifest {
    pub fn new(shard: Shard) -> Self {
        Self {
            shard,
            known_by: IndexSet::new(),
            indexes: HashMap::new(),
        }
    }

    pub fn path(output: &Path) -> PathBuf {
        output.with_added_extension("shard")
    }

    pub fn load(output: &Path) -> Result<Option<Self>> {
        let path = Self::path(output);
        let json = match fs::read(&path) {
            Ok(json) => json,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(cause) => return Err(Error::file("read", &path, cause)),
        };
        check_version(&json, &path)?;
        let stored: StoredManifest = serde_json::from_slice(&json).map_err(|cause| {
            Error::file("read", &path, cause).hint("if no row of the input has moved, remove it")
        })?;
        let mut indexes = HashMap::new();
        for (index, keys) in stored.rows {
            indexes.extend(keys.into_iter().map(|key| (key, index)));
        }
        Ok(Some(Self {
            shard: stored.shard,
            known_by: stored.known_by.into_iter().collect(),
            indexes,
        }))
    }

    pub fn key_schemes(&self) -> impl Iterator<Item = &KeyScheme> {
        self.known_by.iter()
    }

    /// Assigns `job` to a shard by its position. Returns whether it was in another before.
    pub fn place(&mut self, job: &Job, rows_above: u64) -> bool {
        let index = self.shard.index_for(rows_above);
        let before = job.keys().iter().find_map(|key| self.indexes.get(key));
        let has_moved = before.is_some_and(|before| *before != index);
        self.indexes.insert(job.key(), index);
        self.known_by.insert(job.known_by.clone());
        has_moved
    }

    pub fn save(self, output: &Path) -> Result<()> {
        let mut stored = StoredManifest {
            version: VERSION,
            shard: self.shard,
            known_by: self.known_by.into_iter().collect(),
            rows: BTreeMap::new(),
        };
        for (key, index) in self.indexes {
            stored.rows.entry(index).or_default().push(key);
        }
        for keys in stored.rows.values_mut() {
            keys.sort_unstable();
        }
        let path = Self::path(output);
        replace_file(&path, |file| {
            serde_json::to_writer(file, &stored).map_err(|cause| unwritable(&path, cause))
        })
    }
}
