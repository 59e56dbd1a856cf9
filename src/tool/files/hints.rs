//! Helps a model that has named a file, or text in one, almost rightly.

use std::collections::{HashMap, HashSet};

use super::text_file::TextFile;
use crate::config::tools::Builtin;
use crate::secrets::{MaskStream, Secrets};
use crate::text::{clip, visible};
use crate::tool::approval::HiddenFiles;
use crate::tool::builtin::walker;
use crate::tool::paths::ResolvedPath;
use crate::tool::prepare::ValidCall;

/// How many names are compared, so that a hint stays quick in a large tree.
const MAX_NAMES: usize = 20_000;
const MIN_NAME_SIMILARITY: f64 = 0.6;
const MAX_SHOWN_LINES: usize = 12;
const MAX_SHOWN_COLUMNS: usize = 200;

/// Suggests the file that a built-in's missing path most resembles.
pub fn nearest_name(call: &ValidCall, restricted: &HiddenFiles) -> Option<String> {
    call.tool.builtin.filter(|it| *it != Builtin::WriteFile)?;
    let mut paths = call.paths.values().flatten();
    let missing = paths.find(|path| !path.absolute.exists())?;
    let root = missing.root();
    let wanted = clip(&missing.relative, MAX_SHOWN_COLUMNS).to_lowercase();
    let mut best = None;
    let mut best_score = MIN_NAME_SIMILARITY;
    let found = walker(&root.absolute).sort_by_file_name(Ord::cmp).build();
    for entry in found.flatten().skip(1).take(MAX_NAMES) {
        let is_link = entry.path_is_symlink();
        let path = root.entry(entry.into_path(), is_link);
        let name = path.relative.to_lowercase();
        let whole = strsim::normalized_damerau_levenshtein(&wanted, &name);
        let last = strsim::normalized_damerau_levenshtein(file_name(&wanted), file_name(&name));
        let score = 0.8 * last + 0.2 * whole;
        if score > best_score && !is_link && !restricted.contains(&path) {
            best_score = score;
            best = Some(path.relative);
        }
    }
    Some(format!("The nearest name is {}.", visible(&best?)))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Shows the lines of a file that most resemble the `old` of an edit that found no match.
pub fn nearest_lines(call: &ValidCall, path: &ResolvedPath, secrets: &Secrets) -> Option<String> {
    call.tool.builtin.filter(|it| *it == Builtin::EditFile)?;
    let old = call.arguments.string("old");
    let file = TextFile::read(&path.absolute).ok()??;
    if file.holds(&old) {
        return None;
    }
    let text = String::from_utf8_lossy(file.body());
    // The whole text is masked, as a line from the middle of a key would not be recognised.
    let masked = MaskStream::mask_tool_output(&secrets.masker, &text);
    let wanted = Vec::from_iter(old.trim_matches(['\r', '\n']).lines().take(MAX_SHOWN_LINES));
    let first = best_start(&masked, &wanted)?;
    let is_numbered = masked.lines().count() == text.lines().count();
    let mut hint = "The nearest lines are:".to_owned();
    let mut is_spacing_alone = true;
    for ((index, line), wanted) in masked.lines().enumerate().skip(first).zip(&wanted) {
        hint.push('\n');
        if is_numbered {
            hint += &format!("{}: ", index + 1);
        }
        hint += &serde_json::Value::from(&*clip(line, MAX_SHOWN_COLUMNS)).to_string();
        is_spacing_alone &= printable(line) == printable(wanted);
    }
    if is_spacing_alone {
        hint += "\nThey differ from `old` only in white space or invisible characters.";
    }
    Some(with_invisible_escaped(&hint))
}

/// Finds the index of the line at which most words of `wanted` line up with `text`.
fn best_start(text: &str, wanted: &[&str]) -> Option<usize> {
    let mut offsets: HashMap<&str, HashSet<usize>> = HashMap::new();
    for (offset, line) in wanted.iter().enumerate() {
        for word in words(line) {
            offsets.entry(word).or_default().insert(offset);
        }
    }
    // The scores of the last few starts, each at its index modulo the length.
    let mut scores = vec![0; wanted.len()];
    let mut best = None;
    let mut best_score = 0;
    for (index, line) in text.lines().enumerate() {
        *scores.get_mut(index.checked_rem(wanted.len())?)? = 0;
        let mut shared = Vec::from_iter(words(line).filter_map(|it| offsets.get_key_value(it)));
        shared.sort_unstable_by_key(|(word, _)| *word);
        shared.dedup_by_key(|(word, _)| *word);
        for (word, offsets) in shared {
            for start in offsets.iter().filter_map(|&it| index.checked_sub(it)) {
                let score = &mut scores[start % wanted.len()];
                *score += word.len();
                if *score > best_score {
                    best_score = *score;
                    best = Some(start);
                }
            }
        }
    }
    best
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    let pieces = line.split(|c: char| !c.is_alphanumeric());
    pieces.filter(|word| !word.is_empty())
}

fn is_invisible(c: char) -> bool {
    c.is_whitespace()
        || matches!(
            c,
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'
        )
}

fn printable(line: &str) -> String {
    line.chars().filter(|&c| !is_invisible(c)).collect()
}

/// Writes characters such as a no-break space as JSON escapes, which the model can copy.
fn with_invisible_escaped(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        if is_invisible(c) && !c.is_ascii() {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}
