//! `search_files`: the lines that match a regular expression, in order of file and line.

use std::fmt::Write;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::{StreamExt, stream};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{SearcherBuilder, sinks};
use ignore::DirEntry;

use super::masked_text::MaskedText;
use super::walk::{Skipped, StopOnDrop, walk};
use crate::secrets::{Masker, is_environment_file};
use crate::text::{MIB, head};
use crate::tool::backend::Job;
use crate::tool::output::notes;

/// A search stops once its matches are this large.
const MAX_RESULT_BYTES: usize = 16 * MIB;
/// A file with a longer line counts as unreadable.
const MAX_LINE_BYTES: usize = 64 * MIB;
/// The longest line that a model gets whole. Longer ones are trimmed to the first match.
const MAX_SHOWN_LINE_BYTES: usize = 1000;
const FILES_PER_TASK: usize = 128;

/// A file to search, and the name under which its matches are printed.
#[derive(Clone)]
struct Target {
    path: PathBuf,
    name: String,
    /// The call names this very file, and not its folder.
    is_named: bool,
}

/// What was found in some files.
#[derive(Default)]
struct Matches {
    /// Lines of `path:line:text`.
    text: String,
    unreadable: usize,
    /// Each file that was named and not searched, with the reason.
    unsearched: Vec<String>,
    not_utf_8: usize,
}

/// Prints `path:line:text` for each match. An error is a message for the model.
pub async fn run(job: &Job<'_>) -> Result<(), String> {
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(job.arguments.is_true("ignore_case"))
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(&job.arguments.string("pattern"))
        .map_err(|cause| format!("`pattern` cannot be used: {cause}"))?;
    let mut skipped = Skipped::default();
    let targets = find_targets(job, &mut skipped).await?;
    let stop = StopOnDrop::default();
    let tasks = targets.chunks(FILES_PER_TASK).map(|targets| {
        let targets = targets.to_vec();
        let matcher = matcher.clone();
        let is_stopped = Arc::clone(&stop.0);
        let masker = job.max_output.map(|_| Masker::clone(&job.secrets.masker));
        tokio::task::spawn_blocking(move || search(&targets, &matcher, masker, &is_stopped))
    });
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let mut results = stream::iter(tasks).buffered(2 * threads.min(8));
    let mut bytes = 0;
    let is_ascii = job.arguments.string("pattern").is_ascii();
    while let Some(joined) = results.next().await {
        let matches = joined.map_err(|cause| cause.to_string())?;
        skipped.unreadable += matches.unreadable;
        skipped.unsearched.extend(matches.unsearched);
        if !is_ascii {
            skipped.not_utf_8 += matches.not_utf_8;
        }
        bytes += matches.text.len();
        job.print(matches.text).await?;
        if bytes > MAX_RESULT_BYTES {
            return Err("The search was stopped at 16 MiB of matches; narrow it".into());
        }
    }
    skipped.report(job).await
}

async fn find_targets(job: &Job<'_>, skipped: &mut Skipped) -> Result<Vec<Target>, String> {
    let wanted = |entry: &DirEntry| {
        entry.file_type().is_some_and(|kind| kind.is_file()) && !is_environment_file(entry.path())
    };
    let mut targets = Vec::new();
    for root in job.paths.get("paths").into_iter().flatten() {
        let entries = walk(root, None, wanted, skipped).await?;
        let is_named = !root.absolute.is_dir();
        if is_named && entries.is_empty() {
            let kind = if root.absolute.is_file() {
                "an environment file"
            } else {
                "no regular file"
            };
            skipped
                .unsearched
                .push(format!("{}, which is {kind}", root.relative));
        }
        for entry in entries {
            if let Some(found) = skipped.unless_hidden(job, root, &entry) {
                targets.push(Target {
                    path: entry.path,
                    name: found.relative,
                    is_named,
                });
            }
        }
    }
    Ok(targets)
}

/// With a `masker`, the search is for a model, and sees only masked text.
fn search(
    targets: &[Target],
    matcher: &RegexMatcher,
    masker: Option<Masker>,
    is_stopped: &AtomicBool,
) -> Matches {
    let masker = masker.map(Rc::new);
    let mut searcher = SearcherBuilder::new()
        .bom_sniffing(false)
        .heap_limit(Some(MAX_LINE_BYTES))
        .build();
    let mut matches = Matches::default();
    for target in targets {
        if is_stopped.load(Ordering::Relaxed) || matches.text.len() > MAX_RESULT_BYTES {
            break;
        }
        let opened = File::open(&target.path).and_then(|it| MaskedText::new(it, masker.as_ref()));
        let Ok(Some(mut text)) = opened else {
            matches.unreadable += usize::from(opened.is_err());
            if target.is_named && opened.is_ok() {
                let name = &target.name;
                matches.unsearched.push(format!("{name}, which is binary"));
            }
            continue;
        };
        let sink = sinks::Lossy(|number, line| -> io::Result<bool> {
            // A NUL would make the whole result count as binary.
            let mut line = line.trim_end_matches(['\r', '\n']).replace('\0', "␀");
            if masker.is_some() && line.len() > MAX_SHOWN_LINE_BYTES {
                line = shortened(&line, matcher);
            }
            let _ = writeln!(matches.text, "{}:{number}:{line}", target.name);
            Ok(matches.text.len() <= MAX_RESULT_BYTES)
        });
        matches.unreadable +=
            usize::from(searcher.search_reader(matcher, &mut text, sink).is_err());
        matches.not_utf_8 += usize::from(text.has_invalid_bytes);
    }
    matches
}

/// Cuts a long line down to the text around its match.
fn shortened(line: &str, matcher: &RegexMatcher) -> String {
    let found = matcher.find(line.as_bytes()).ok().flatten();
    let start = found.map_or(0, |found| {
        found.start().saturating_sub(MAX_SHOWN_LINE_BYTES / 4)
    });
    let start = line.floor_char_boundary(start);
    let shown = head(&line[start..], MAX_SHOWN_LINE_BYTES / 2);
    let note = |left_out: usize| match left_out {
        0 => String::new(),
        _ => notes::cut(left_out, None, None),
    };
    format!(
        "{}{shown}{}",
        note(start),
        note(line.len() - start - shown.len())
    )
}
