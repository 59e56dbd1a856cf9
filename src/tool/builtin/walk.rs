//! Finds what is in a folder, less what Git ignores and what the rules hide.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use ignore::{DirEntry, WalkBuilder, WalkState};

use crate::text::count;
use crate::tool::backend::Job;
use crate::tool::paths::ResolvedPath;

/// A file, a link or a folder that was found.
pub struct Entry {
    pub path: PathBuf,
    pub is_folder: bool,
    pub is_link: bool,
}

/// How many files a call has had to pass over.
#[derive(Default)]
pub struct Skipped {
    pub hidden: usize,
    pub unreadable: usize,
    /// Each file that was named and not searched, with the reason.
    pub unsearched: Vec<String>,
    /// How many files were searched for text that their encoding may spell in another way.
    pub not_utf_8: usize,
}

/// Tells work on other threads to stop once this is dropped, as it is when its call is halted.
#[derive(Default)]
pub struct StopOnDrop(pub Arc<AtomicBool>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Lists what is `wanted` of `root` and of what is below it, in order of name. No link is followed.
/// An error is a message for the model.
pub async fn walk(
    root: &ResolvedPath,
    max_depth: Option<usize>,
    wanted: impl Fn(&DirEntry) -> bool + Send + Sync + 'static,
    skipped: &mut Skipped,
) -> Result<Vec<Entry>, String> {
    let unreadable = |cause: String| format!("{} cannot be read: {cause}", root.relative);
    std::fs::metadata(&root.absolute).map_err(|cause| unreadable(cause.to_string()))?;
    let stop = StopOnDrop::default();
    let is_stopped = stop.0.clone();
    let folder = root.absolute.clone();
    let walking = move || walk_in_parallel(&folder, max_depth, &wanted, &is_stopped);
    let joined = tokio::task::spawn_blocking(walking).await;
    let mut entries = Vec::new();
    for found in joined.map_err(|cause| unreadable(cause.to_string()))? {
        match found {
            Some(entry) => entries.push(entry),
            None => skipped.unreadable += 1,
        }
    }
    entries.sort_unstable_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
    Ok(entries)
}

/// Sets up a walk that leaves out `.git` and what Git ignores.
pub fn walker(folder: &Path) -> WalkBuilder {
    let mut builder = WalkBuilder::new(folder);
    builder
        .hidden(false)
        .ignore(false)
        .filter_entry(|entry| entry.file_name() != ".git");
    builder
}

/// Walks `folder`, giving None for each part of it that cannot be read.
fn walk_in_parallel(
    folder: &Path,
    max_depth: Option<usize>,
    wanted: &(impl Fn(&DirEntry) -> bool + Sync),
    is_stopped: &AtomicBool,
) -> Vec<Option<Entry>> {
    let (sender, receiver) = mpsc::channel();
    let walker = walker(folder).max_depth(max_depth).build_parallel();
    walker.run(|| {
        Box::new(|found| {
            match found {
                Ok(found) if wanted(&found) => {
                    let _ = sender.send(Some(Entry {
                        is_folder: found.file_type().is_some_and(|kind| kind.is_dir()),
                        is_link: found.path_is_symlink(),
                        path: found.into_path(),
                    }));
                }
                Err(cause) if cause.is_io() => {
                    let _ = sender.send(None);
                }
                _ => {}
            }
            if is_stopped.load(Ordering::Relaxed) {
                WalkState::Quit
            } else {
                WalkState::Continue
            }
        })
    });
    receiver.try_iter().collect()
}

impl Skipped {
    /// Resolves an entry of `root`, unless a rule hides it from the call.
    pub fn unless_hidden(
        &mut self,
        job: &Job,
        root: &ResolvedPath,
        entry: &Entry,
    ) -> Option<ResolvedPath> {
        let path = root.entry(entry.path.clone(), entry.is_link);
        if job.hidden_files.contains(&path) {
            self.hidden += 1;
            return None;
        }
        Some(path)
    }

    /// Says what was passed over, so that a result is not taken for the whole.
    pub async fn report(&self, job: &Job<'_>) -> Result<(), String> {
        let mut text = String::new();
        if self.hidden > 0 {
            text += &format!(
                "[Skipped because of a rule: {}.]\n",
                count(self.hidden, "path")
            );
        }
        if self.unreadable > 0 {
            text += &format!("[Could not be read: {}.]\n", count(self.unreadable, "path"));
        }
        for file in &self.unsearched {
            text += &format!("[Not searched: {file}.]\n");
        }
        if self.not_utf_8 > 0 {
            let files = count(self.not_utf_8, "file");
            text += &format!("[Not searched for other than ASCII: {files} not in UTF-8.]\n");
        }
        if job.max_output.is_some() {
            return job.print(text).await;
        }
        // Under `run`, stdout is for another program.
        let _ = job.stderr.write(text.as_bytes());
        Ok(())
    }
}
