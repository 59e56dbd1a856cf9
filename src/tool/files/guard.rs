//! Keeps a model from replacing a file whose present text it has not seen.
//!
//! A text is known by its digest, and counts as seen only if it appears in a result byte for byte.
//! Text that was masked, cleaned or cut never matches, so those need no special handling.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use memchr::memmem;

use super::text_file::TextFile;
use crate::config::tools::Builtin;
use crate::text::{MIB, digest};
use crate::tool::output::notes::without_continuation;
use crate::tool::paths::ResolvedPath;
use crate::tool::prepare::ValidCall;
use crate::types::call::SeenText;

/// The largest file that is compared with a result. No model could write back a larger one.
const MAX_COMPARED_BYTES: u64 = 8 * MIB as u64;

/// The texts of files that a model has seen.
#[derive(Clone, Default)]
pub struct SeenFiles {
    /// For each text's digest, the length of the prefix that has been seen.
    lengths: HashMap<String, usize>,
}

/// What a conversation's calls have done with files.
#[derive(Default)]
pub struct FileGuard {
    pub seen: SeenFiles,
    /// The paths that were passed to earlier calls.
    used_paths: HashSet<PathBuf>,
}

impl SeenFiles {
    /// Adds texts, or parts of them, in the order in which they were seen.
    pub fn extend<'a>(&mut self, texts: impl IntoIterator<Item = &'a SeenText>) {
        for text in texts {
            let length = self.lengths.entry(text.digest.clone()).or_default();
            if text.start <= *length {
                *length = text.end.max(*length);
            }
        }
    }

    fn has_all_of(&self, file: &TextFile) -> bool {
        let body = file.body();
        body.is_empty() || self.lengths.get(&digest(body)) == Some(&body.len())
    }
}

impl FileGuard {
    pub(in crate::tool) fn note_paths(&mut self, call: &ValidCall) {
        for path in call.paths.values().flatten() {
            self.used_paths.insert(path.absolute.clone());
        }
    }

    /// Fails if a call would lose text, or is an edit that cannot be made. An error is a message
    /// for the model.
    pub(in crate::tool) fn check(&self, call: &ValidCall) -> Result<(), String> {
        let (Some(path), Some(write)) = (call.written_path(), call.file_write()) else {
            return Ok(());
        };
        if call.tool.builtin == Some(Builtin::EditFile) {
            return write.map(drop);
        }
        self.check_seen(call, path)?;
        write.map_or(Ok(()), |write| write.check_unabridged())
    }

    fn check_seen(&self, call: &ValidCall, path: &ResolvedPath) -> Result<(), String> {
        let is_builtin = call.tool.builtin.is_some();
        // A command may overwrite a file that no earlier call used, such as a report.
        if !is_builtin && !self.used_paths.contains(&path.absolute) {
            return Ok(());
        }
        if self.has_seen(path) || !path.absolute.is_file() {
            return Ok(());
        }
        Err(format!(
            "you have not seen the present text of {}, whole and unaltered, so replacing it could \
             lose some. Read all of it first; if it is long, not UTF-8 or partly masked, edit only \
             the part that should change",
            path.relative
        ))
    }

    /// Returns whether the model has seen all that is now in a file.
    pub(in crate::tool) fn has_seen(&self, path: &ResolvedPath) -> bool {
        match TextFile::read(&path.absolute) {
            Ok(Some(file)) => self.seen.has_all_of(&file),
            Ok(None) => true,
            Err(_) => false,
        }
    }
}

impl SeenText {
    /// Creates a record that covers the whole file, as after the model's own write.
    pub(in crate::tool) fn written(path: &ResolvedPath) -> Option<Self> {
        let file = TextFile::read(&path.absolute).ok()??;
        Some(Self {
            digest: digest(file.body()),
            start: 0,
            end: file.body().len(),
        })
    }

    /// Finds how much of the file at `path` a `result` shows: all of it, one range, or none.
    pub(in crate::tool) fn shown(path: &ResolvedPath, result: &str) -> Option<Self> {
        if std::fs::metadata(&path.absolute).ok()?.len() > MAX_COMPARED_BYTES {
            return None;
        }
        let file = TextFile::read(&path.absolute).ok()??;
        let body = file.body();
        let page = without_continuation(result).as_bytes();
        // A shell's `$(…)` drops the last line break.
        let (start, end) = if memmem::find(page, body.trim_ascii_end()).is_some() {
            (0, body.len())
        } else {
            let start = memmem::find(body, page)?;
            (start, start + page.len())
        };
        Some(Self {
            digest: digest(body),
            start,
            end,
        })
    }
}
