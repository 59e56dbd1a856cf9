//! An index of what the output and the journal say of each row. Their lines stay on disk.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use super::settings::ResultSettings;
use super::stored::{Progress, StoredEntry, StoredResult, StoredSettings};
use crate::batch::key::{Key, KeyScheme, id_identity, row_key};
use crate::batch::row::Job;
use crate::batch::shard::Shard;
use crate::types::arguments::{Arguments, Json};

/// More fields than a table can have columns are not remembered.
const MAX_DATA_FIELDS: usize = 16_384;

/// An index of the results of this run and earlier ones.
#[derive(Default)]
pub struct History {
    /// By a row's key.
    rows: HashMap<Key, RowEntry>,
    /// By a row's key with its prompt's digest, and then with that of any files. A key of format 1
    /// has the prompt in it already.
    results: HashMap<Key, ResultEntry>,
    settings_of: IndexSet<ResultSettings>,
    known_by: IndexSet<KeyScheme>,
    /// The shards that wrote results. `None` is a run without shards.
    shards: HashSet<Option<Shard>>,
    /// The key that its id would give to each row of format 1 that had side effects.
    id_keys: HashMap<Key, Key>,
    /// The digest of each attached file as this run first saw it, by its path. What one row does to
    /// a file thus does not change how another is judged.
    found_files: RefCell<HashMap<String, Key>>,
    /// The digest of the files of each row that has a result from this run, by the row's key.
    left_files: HashMap<Key, Key>,
    /// The fields of the answers that are objects.
    pub data_fields: HashSet<String>,
}

#[derive(Default)]
struct RowEntry {
    /// Where its last result begins in the output.
    last_offset: u64,
    /// Where its last result that is `ok` begins.
    last_ok: Option<u64>,
    /// The most side effects that one of its conversations began, apart from what `conversation`
    /// says. There, a later entry may take back a call that was never sent.
    side_effects: u32,
    /// Whether the output says that it had side effects, so that the journal need not.
    is_reported: bool,
    /// The greatest progress that any line records.
    latest: Progress,
    /// The last attempt that ended with an answer, or that must not go on.
    closed_attempt: u32,
    conversation: Option<Box<Logged>>,
    /// How far it had got at its last result, and the digest of its files then.
    files: Option<Box<(Progress, Key)>>,
}

/// Where the journal holds a conversation.
struct Logged {
    prompt: Key,
    /// The progress of the last of `offsets`.
    progress: Progress,
    offsets: Vec<u64>,
}

/// The result that counts for one row and prompt.
#[derive(Clone, Copy)]
pub struct ResultEntry {
    /// Where it begins in the output.
    pub offset: u64,
    pub is_ok: bool,
    settings_of: u32,
    attempt: u32,
}

/// What earlier runs recorded about one row.
#[derive(Clone, Copy, Default)]
pub struct RowHistory {
    /// Whether anything was recorded of it, under any prompt.
    pub is_known: bool,
    /// How many calls that are not read-only it started, under any prompt.
    pub side_effects: u32,
    /// Its result under its present prompt.
    pub result: Option<ResultEntry>,
    /// Where its last result begins in the output, and its last that is `ok`.
    pub last_offset: u64,
    pub last_ok: Option<u64>,
    /// The number of its last conversation.
    pub attempt: u32,
    /// Whether the journal holds that conversation, unfinished and with the present prompt.
    pub is_unfinished: bool,
}

impl RowEntry {
    fn side_effects(&self) -> u32 {
        let logged = self.conversation.as_deref();
        let in_journal = logged.map_or(0, |logged| logged.progress.side_effects);
        self.side_effects.max(in_journal)
    }

    /// Returns the row's last conversation, if that is unfinished and the journal has all of it.
    fn unfinished(&self) -> Option<&Logged> {
        let logged = self.conversation.as_deref()?;
        let is_open = logged.progress.attempt > self.closed_attempt;
        (is_open && logged.progress == self.latest).then_some(logged)
    }
}

impl History {
    /// Indexes a result of this run.
    pub(super) fn add_new_result(&mut self, result: StoredResult, offset: u64) {
        if let Some(files) = result.rerun.as_ref().and_then(|rerun| rerun.files) {
            self.left_files.insert(result.row_key, files);
        }
        self.add_result(result, offset);
    }

    /// Returns the digest of the contents of a row's files, if it has any.
    pub(super) fn files_of(&self, job: &Job) -> Option<Key> {
        if let Some(left) = self.left_files.get(&job.key()) {
            return Some(*left);
        }
        let mut found = self.found_files.borrow_mut();
        let digests = job.files.iter().map(|file| {
            *found
                .entry(file.path.clone())
                .or_insert_with(|| file.digest())
        });
        digests.reduce(Key::with)
    }

    /// Indexes the result that begins at `offset` in the output.
    pub(super) fn add_result(&mut self, result: StoredResult, offset: u64) {
        let key = result.row_key;
        let is_ok = result.status == "ok";
        let mut progress = Progress::default();
        let files = result.rerun.as_ref().and_then(|rerun| rerun.files);
        let (mut result_key, settings_of) = match (result.version, result.rerun) {
            (_, Some(rerun)) => {
                self.known_by.insert(rerun.known_by);
                self.shards.insert(rerun.shard);
                progress = rerun.progress;
                (
                    key.with(rerun.prompt),
                    ResultSettings::Settings(rerun.settings),
                )
            }
            (None, None) => {
                self.known_by.insert(KeyScheme::Format1);
                if result.side_effects {
                    self.add_effect_of_format_1(key, &Json::lenient(result.id.get()));
                }
                let has_data = result.data.is_some();
                (key, ResultSettings::Format1 { has_data })
            }
            // The row could not run.
            (Some(_), None) => return,
        };
        if let Some(Ok(fields)) = result.data.map(|data| Arguments::parse(data.get()))
            && self.data_fields.len() < MAX_DATA_FIELDS
        {
            self.data_fields.extend(fields.0.into_keys());
        }
        let row = self.rows.entry(key).or_default();
        if let Some(files) = files {
            if is_ok {
                // An older release's result would otherwise hold for any contents.
                self.results.remove(&result_key);
            }
            result_key = result_key.with(files);
            if progress.attempt > 0 && row.files.as_ref().is_none_or(|old| old.0 <= progress) {
                row.files = Some(Box::new((progress, files)));
            }
        }
        row.last_offset = offset;
        row.latest = row.latest.max(progress);
        if result.side_effects {
            row.side_effects = row.side_effects.max(progress.side_effects).max(1);
            row.is_reported = true;
        }
        if is_ok {
            row.last_ok = Some(offset);
            row.closed_attempt = row.closed_attempt.max(progress.attempt);
        }
        let settings_of = self.settings_of.insert_full(settings_of).0 as u32;
        // Joined outputs are not in time order, so a failure overrides a success only if it comes
        // from a later conversation that can go on.
        if let Some(old) = self.results.get(&result_key)
            && old.is_ok
            && old.settings_of == settings_of
            && !is_ok
            && (progress.attempt <= old.attempt || progress.entries == 0)
        {
            return;
        }
        let entry = ResultEntry {
            offset,
            is_ok,
            settings_of,
            attempt: progress.attempt,
        };
        self.results.insert(result_key, entry);
    }

    /// Also records a format 1 side effect under the row's id, since edits change its key.
    fn add_effect_of_format_1(&mut self, key: Key, id: &Json) {
        let id_key = row_key(&id_identity(id), 0);
        self.known_by.insert(KeyScheme::Id("id".to_owned()));
        self.rows.entry(id_key).or_default().side_effects = 1;
        self.id_keys.insert(key, id_key);
    }

    /// Indexes the entry that begins at `offset` in the journal. If its place in the conversation
    /// is taken, returns the offset of the entry that is there.
    pub(super) fn add_entry<R>(&mut self, entry: &StoredEntry<R>, offset: u64) -> Option<u64> {
        let progress = entry.progress;
        self.known_by.insert(entry.known_by.clone());
        let row = self.rows.entry(entry.row_key).or_default();
        let without_entry = row.side_effects;
        row.side_effects = row.side_effects.max(entry.side_effects());
        row.latest = row.latest.max(progress);
        let index = progress.entries.checked_sub(1)? as usize;
        match &mut row.conversation {
            Some(logged) if logged.progress.attempt > progress.attempt => {}
            Some(logged) if logged.progress.attempt == progress.attempt => {
                if index != logged.offsets.len() {
                    return logged.offsets.get(index).copied();
                }
                logged.offsets.push(offset);
                logged.progress = progress;
                row.side_effects = without_entry;
            }
            _ if index == 0 => {
                let prompt = entry.prompt?;
                row.side_effects = without_entry;
                // What the conversation that is replaced did still counts.
                row.side_effects = row.side_effects();
                row.conversation = Some(Box::new(Logged {
                    prompt,
                    progress,
                    offsets: vec![offset],
                }));
            }
            _ => {}
        }
        None
    }

    /// Closes the row's conversation in the journal, so that it is not resumed.
    pub(super) fn abandon_conversation(&mut self, key: Key) {
        if let Some(row) = self.rows.get_mut(&key)
            && let Some(logged) = &row.conversation
        {
            row.closed_attempt = row.closed_attempt.max(logged.progress.attempt);
        }
    }

    /// Closes the conversations of the rows that had no side effect, so that they are not resumed.
    pub(super) fn abandon_harmless_conversations(&mut self) {
        for row in self.rows.values_mut() {
            if row.side_effects() == 0 {
                row.closed_attempt = row.latest.attempt;
            }
        }
    }

    /// Returns whether the entry at `offset` is part of an unfinished conversation, or claims a
    /// side effect of which the output says nothing.
    pub(super) fn needs_entry<R>(&self, entry: &StoredEntry<R>, offset: u64) -> bool {
        let Some(row) = self.rows.get(&entry.row_key) else {
            return true;
        };
        match row.unfinished() {
            Some(logged) if logged.progress.attempt == entry.progress.attempt => {
                logged.offsets.binary_search(&offset).is_ok()
            }
            _ => entry.side_effects() > 0 && row.side_effects() > 0 && !row.is_reported,
        }
    }

    /// Returns the offsets of the entries of a row's unfinished conversation.
    pub(super) fn entries_of(&self, job: &Job) -> &[u64] {
        let logged = self.rows.get(&job.key()).and_then(RowEntry::unfinished);
        logged.map_or(&[], |logged| &logged.offsets)
    }

    pub fn past(&self, job: &Job) -> RowHistory {
        let mut past = RowHistory::default();
        for key in job.keys() {
            let Some(row) = self.rows.get(key) else {
                continue;
            };
            past.is_known = true;
            past.side_effects = past.side_effects.max(row.side_effects());
            past.last_offset = past.last_offset.max(row.last_offset);
            past.last_ok = past.last_ok.max(row.last_ok);
            past.attempt = past.attempt.max(row.latest.attempt);
            let by_name = key.with(job.prompt_digest);
            let by_contents = self
                .files_of(job)
                .and_then(|files| self.results.get(&by_name.with(files)));
            let result = by_contents.or_else(|| self.results.get(&by_name));
            if let Some(result) = result.or_else(|| self.results.get(key))
                && past.result.is_none_or(|other| other.offset < result.offset)
            {
                past.result = Some(*result);
            }
        }
        // Only a row's present key is its own alone, so no two rows share a conversation.
        if let Some(logged) = self.rows.get(&job.key()).and_then(RowEntry::unfinished) {
            past.is_unfinished = logged.prompt == job.prompt_digest
                && logged.progress.attempt == past.attempt
                && !self.have_files_changed(job, logged.progress);
        }
        past
    }

    /// Returns whether a row's files differ from how its conversation left them. That is not known
    /// if a side effect has begun since its last result.
    fn have_files_changed(&self, job: &Job, now: Progress) -> bool {
        let left = self
            .rows
            .get(&job.key())
            .and_then(|row| row.files.as_deref());
        left.is_some_and(|&(then, files)| {
            (then.attempt, then.side_effects) == (now.attempt, now.side_effects)
                && self.files_of(job) != Some(files)
        })
    }

    pub fn settings_of(&self, result: ResultEntry) -> &ResultSettings {
        &self.settings_of[result.settings_of as usize]
    }

    pub fn key_schemes(&self) -> impl Iterator<Item = &KeyScheme> {
        self.known_by.iter()
    }

    /// Returns the shard that wrote all the results, if they name exactly one.
    pub fn only_shard(&self) -> Option<Shard> {
        if self.is_joined() {
            return None;
        }
        self.shards.iter().next().copied().flatten()
    }

    /// Returns whether the results come from several shards, or from a run without shards.
    pub fn is_joined(&self) -> bool {
        self.shards.len() > 1 || self.shards.contains(&None)
    }

    pub fn has_side_effects(&self) -> bool {
        self.rows.values().any(|row| row.side_effects() > 0)
    }

    /// Counts the rows with side effects that match no key `present` in the input.
    pub fn orphans(&self, present: &HashSet<Key>) -> usize {
        let id_keys: HashSet<&Key> = self.id_keys.values().collect();
        let mut orphans = 0;
        for (key, row) in &self.rows {
            let id_key = self.id_keys.get(key).unwrap_or(key);
            let is_present = present.contains(key) || present.contains(id_key);
            if row.side_effects() > 0 && !is_present && !id_keys.contains(key) {
                orphans += 1;
            }
        }
        orphans
    }

    pub fn has_other_settings(&self, now: &StoredSettings) -> bool {
        let mut all = self.settings_of.iter();
        all.any(|then| !then.differences(now).is_empty())
    }
}
