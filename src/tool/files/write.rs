//! What a call would do to the file that it writes.

use std::collections::HashSet;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::Access;

use super::text_file::TextFile;
use crate::files::{folder_of, write_atomically};
use crate::secrets::{MaskStream, Secrets};
use crate::text::{clip, count, digest};
use crate::tool::approval::FileChange;
use crate::tool::paths::ResolvedPath;
use crate::types::arguments::Arguments;
use crate::types::call::Detail;

const MAX_DIFF_LINES: usize = 200_000;
const SHOWN_LINES: usize = 2000;
const CONTEXT_LINES: usize = 3;

const OMISSION_WORDS: [&str; 9] = [
    "rest of",
    "the rest",
    "remain",
    "unchanged",
    "existing",
    "omitted",
    "as before",
    "the same",
    "truncated",
];

/// A file before and after a call.
#[derive(PartialEq)]
pub struct FileWrite {
    /// From the working folder.
    pub name: String,
    /// None if there is no such file yet.
    pub before: Option<TextFile>,
    pub after: TextFile,
    /// How many places an edit changes. None for a whole new text.
    pub replacements: Option<usize>,
}

impl FileWrite {
    /// Plans to give a file a whole new text. An error is a message for the model.
    pub fn of_text(path: &ResolvedPath, text: &str) -> Result<Self, String> {
        let before = TextFile::read(&path.absolute).map_err(|cause| unchanged(path, cause))?;
        let after = before
            .as_ref()
            .unwrap_or(&TextFile::default())
            .replaced(text);
        Ok(Self {
            name: path.relative.clone(),
            before,
            after,
            replacements: None,
        })
    }

    /// Plans a call of `edit_file`. An error is a message for the model.
    pub fn of_edit(path: &ResolvedPath, arguments: &Arguments) -> Result<Self, String> {
        let before = TextFile::read(&path.absolute).map_err(|cause| unchanged(path, cause))?;
        let before = before.ok_or_else(|| unchanged(path, "there is no such file"))?;
        let (old, new) = (arguments.string("old"), arguments.string("new"));
        let edited = before.edited(&old, &new, arguments.is_true("all"));
        let (after, replacements) = edited.map_err(|problem| unchanged(path, problem))?;
        Ok(Self {
            name: path.relative.clone(),
            before: Some(before),
            after,
            replacements: Some(replacements),
        })
    }

    /// Refuses a text of under half the file's size with a new line that stands for the rest. An
    /// error is a message for the model.
    pub fn check_unabridged(&self) -> Result<(), String> {
        let before = self.before.as_ref().map_or(&[][..], TextFile::body);
        if self.after.body().len() * 2 >= before.len() {
            return Ok(());
        }
        let before = String::from_utf8_lossy(before);
        let old_lines = HashSet::<&str>::from_iter(before.lines().map(str::trim));
        let after = String::from_utf8_lossy(self.after.body());
        let mut lines = after.lines().map(str::trim);
        let Some(line) = lines.find(|it| stands_for_the_rest(it) && !old_lines.contains(it)) else {
            return Ok(());
        };
        Err(format!(
            "{} was not changed: the line `{}` would replace the text that it stands for. Write the \
             whole text, or edit only the part that should change",
            self.name,
            clip(line, 100)
        ))
    }

    /// Writes the file whole or not at all. An error is a message for the model.
    pub fn apply(&self, path: &ResolvedPath) -> Result<(), String> {
        self.write(&path.absolute)
            .map_err(|cause| unchanged(path, cause))
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        if self.before.is_none() {
            std::fs::create_dir_all(folder_of(path))?;
        } else if is_read_only(path)? {
            return Err(io::Error::other("it is read-only"));
        }
        write_atomically(path, &self.after.to_bytes(), 0o666)
    }

    /// Returns the change as it may be shown. `inputs` are those that its text comes from.
    pub fn masked(&self, mut inputs: Vec<String>, secrets: &Secrets) -> FileChange {
        let as_output = |file: &TextFile| {
            MaskStream::mask_tool_output(&secrets.masker, &String::from_utf8_lossy(file.body()))
        };
        let old = self.before.as_ref().map(as_output);
        let new = if self.replacements.is_some() {
            // Most of an edited text is the file's own, with its secrets.
            as_output(&self.after)
        } else {
            let text = String::from_utf8_lossy(self.after.body());
            secrets.review_masker.masked(&text)
        };
        // A mask could hide part of what the model writes, so then its inputs are shown too.
        if self.replacements.is_some() && new.as_bytes() != self.after.body() {
            inputs.clear();
        }
        let mut change = FileChange {
            path: self.name.clone(),
            inputs,
            old,
            new,
        };
        shorten(&mut change);
        change
    }

    /// Returns the change as a detail of its call, so that whoever approves later reads it, and
    /// their approval does not cover a file that has changed since.
    pub fn as_detail(&self, secrets: &Secrets) -> Detail {
        if self.before.is_none() {
            return Detail::new(Detail::DIFF, "a new file");
        }
        let change = self.masked(Vec::new(), secrets);
        let text = change.diff().unified_diff().to_string();
        Detail::new(
            Detail::DIFF,
            if text.is_empty() { "no change" } else { &text },
        )
    }
}

/// Narrows a change of very many lines to where it begins, since a diff takes memory for each line.
/// Its inputs are then shown too, and digests stand for what is left out.
fn shorten(change: &mut FileChange) {
    let is_long = |text: &str| text.matches('\n').nth(MAX_DIFF_LINES).is_some();
    let Some(old) = &mut change.old else { return };
    if !is_long(old) && !is_long(&change.new) {
        return;
    }
    let pairs = old
        .split_inclusive('\n')
        .zip(change.new.split_inclusive('\n'));
    let same_lines = pairs.take_while(|(old, new)| old == new).count();
    let skipped = same_lines.saturating_sub(CONTEXT_LINES);
    for text in [old, &mut change.new] {
        let mut lines = text.split_inclusive('\n').skip(skipped);
        let mut shown = format!("[{} left out]\n", count(skipped, "line"));
        shown.extend(lines.by_ref().take(SHOWN_LINES));
        if lines.next().is_some() {
            shown += &format!(
                "[The rest is left out. The file's digest: {}]\n",
                digest(&*text)
            );
        }
        *text = shown;
    }
    change.inputs.clear();
}

/// Recognises a line such as `# ... rest unchanged ...`, or `// existing code here`.
fn stands_for_the_rest(line: &str) -> bool {
    let words = line.trim_matches(|c: char| !c.is_alphanumeric());
    let has_ellipsis = line.contains("...") || line.contains('…');
    if words.is_empty() {
        return has_ellipsis;
    }
    let is_comment = !line.starts_with(char::is_alphanumeric);
    let words = words.to_lowercase();
    let speaks_of_omission = OMISSION_WORDS.iter().any(|word| words.contains(word));
    let is_set_off = line.matches("...").count() + line.matches('…').count() > 1;
    is_set_off || (speaks_of_omission && (is_comment || has_ellipsis))
}

/// Checks both the mode, which root could ignore, and this user's access. A rename heeds neither.
fn is_read_only(path: &Path) -> io::Result<bool> {
    let has_no_writer = std::fs::metadata(path)?.permissions().mode() & 0o222 == 0;
    Ok(has_no_writer || rustix::fs::access(path, Access::WRITE_OK).is_err())
}

fn unchanged(path: &ResolvedPath, cause: impl std::fmt::Display) -> String {
    format!("{} was not changed: {cause}", path.relative)
}
