//! What a call of a tool with `diff` would do to its file.

use std::collections::HashMap;
use std::fs::File;

use super::approval::FileChange;
use super::paths::ResolvedPath;
use crate::config::read_limited;
use crate::config::tools::DiffInputs;
use crate::secrets::{MaskStream, Secrets};
use crate::text::MIB;
use crate::types::arguments::Arguments;
use crate::types::call::Detail;

/// A larger file is not compared.
const LARGEST_FILE: usize = MIB;

/// The file's text now and after the call. None if it is no text file that can be compared.
pub fn read(
    diff: &DiffInputs,
    arguments: &Arguments,
    paths: &HashMap<String, Vec<ResolvedPath>>,
) -> Option<FileChange> {
    let path = paths.get(&diff.file)?.first()?;
    let old = match std::fs::metadata(&path.absolute) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => None,
        Ok(metadata) if metadata.is_file() => {
            let bytes = read_limited(File::open(&path.absolute).ok()?, LARGEST_FILE).ok()??;
            Some(String::from_utf8(bytes).ok()?)
        }
        _ => return None,
    };
    Some(FileChange {
        path: path.relative.clone(),
        content_input: diff.content.clone(),
        old,
        new: arguments.get(&diff.content)?.string()?,
    })
}

/// The change as it may be shown: the old text masked as a tool's output is, and the new as a
/// call is.
pub fn masked(change: &FileChange, secrets: &Secrets) -> FileChange {
    let mask_old = |old: &String| {
        let mut stream = MaskStream::for_tool_output(secrets.masker.clone());
        let mut masked = String::new();
        stream.push(old, &mut masked);
        stream.finish(&mut masked);
        masked
    };
    FileChange {
        old: change.old.as_ref().map(mask_old),
        new: secrets.review_masker.masked(&change.new),
        ..change.clone()
    }
}

/// The change as a detail of its call, so that whoever approves later reads it, and their
/// approval does not cover a file that has changed since.
pub fn as_detail(change: &FileChange, secrets: &Secrets) -> Detail {
    let change = masked(change, secrets);
    if change.old.is_none() {
        return Detail::new(Detail::DIFF, "a new file");
    }
    let text = change.diff().unified_diff().to_string();
    Detail::new(
        Detail::DIFF,
        if text.is_empty() { "no change" } else { &text },
    )
}
