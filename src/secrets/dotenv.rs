//! Reads the variables of environment files, only so that their secrets can be masked.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::text::{MIB, decode};

const MAX_FILE_BYTES: u64 = MIB as u64;

/// Returns whether a file's name says that it holds variables with real values.
pub fn is_environment_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_template = name
        .split('.')
        .any(|part| ["example", "sample", "template"].contains(&part));
    !is_template && (name.starts_with(".env.") || name.ends_with(".env") || name == ".envrc")
}

pub fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    paths.filter(|path| is_environment_file(path))
}

/// Returns the text of a file, or nothing if it cannot be read.
pub fn read(path: &Path) -> String {
    // A password manager may put a pipe here, and reading it would wait or ask.
    let is_small_file = std::fs::metadata(path)
        .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES);
    if is_small_file && let Ok(bytes) = std::fs::read(path) {
        return decode(&bytes).text.into_owned();
    }
    String::new()
}

/// Returns the assignments anywhere in a line of shell, as `.envrc` may have, or `NAME: value`.
fn assignments_in(line: &str) -> Vec<(String, String)> {
    let words = shlex::split(line).unwrap_or_default();
    let mut pairs = Vec::new();
    if let [name, value] = &words[..] {
        pairs.extend(name.strip_suffix(':').map(|name| (name, value.as_str())));
    }
    for word in &words {
        let word = word.trim_end_matches(';');
        let in_braces = word.strip_prefix("${").and_then(|it| it.strip_suffix('}'));
        pairs.extend(match in_braces {
            Some(inside) => inside.split_once(":="),
            None => word.split_once('='),
        });
    }
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    pairs.retain(|(name, value)| is_name(name) && !value.contains(['$', '`']));
    let owned = |(name, value): (&str, &str)| (name.to_owned(), value.to_owned());
    pairs.into_iter().map(owned).collect()
}

/// Returns each value as it is written, which is what `grep` prints, and as a program would get it.
pub fn parse(text: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    let mut computed = HashSet::new();
    for line in text.lines() {
        variables.extend(assignments_in(line));
        // A key that is commented out is still a key.
        let assignment = line.trim_start_matches(['#', ' ', '\t']);
        let assignment = assignment.strip_prefix("export ").unwrap_or(assignment);
        let Some((name, written)) = assignment.split_once('=') else {
            continue;
        };
        let name = name.trim();
        let mut written = written.split(" #").next().unwrap_or_default().trim();
        let unquoted = written.trim_matches('"');
        if unquoted.starts_with("${") || unquoted.starts_with("$(") {
            computed.insert(name);
            let default = unquoted
                .strip_suffix('}')
                .and_then(|rest| rest.split_once(":-"));
            written = default.map_or("", |(_, default)| default);
        }
        let is_prose =
            line.starts_with('#') && written.contains(' ') && !written.ends_with(['"', '\'']);
        let opens_key_block = written.contains("-----BEGIN") && !written.contains("-----END");
        if !name.contains(' ') && !is_prose && !opens_key_block {
            variables.push((name.to_owned(), written.to_owned()));
        }
    }
    let parsed = dotenvy::from_read_iter(text.as_bytes()).flatten();
    let mut all: Vec<_> = parsed
        .filter(|(name, _)| !computed.contains(name.as_str()))
        .collect();
    all.extend(variables);
    all
}
