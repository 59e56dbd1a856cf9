//! Sums up logs, for `sessions list`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ignore::WalkBuilder;
use serde::Serialize;

use super::contents::LogContents;
use crate::text::clip;
use crate::types::error::{Error, Result, Status};
use crate::types::event::{Event, Failure, Report};
use crate::types::message::{Message, Usage};

/// One row of `sessions list`.
#[derive(Serialize)]
pub struct Summary {
    /// A session's name, or the path of a log.
    pub name: String,
    pub path: String,
    pub folder: Option<String>,
    pub updated: String,
    pub model: Option<String>,
    pub task: Option<String>,
    /// How its last run ended. None if that is still going, or was killed.
    pub status: Option<Status>,
    pub error: Option<Failure>,
    /// Summed over all its runs.
    pub usage: Usage,
    pub prompt: String,
    /// Says what of the log could not be read.
    #[serde(skip)]
    pub skipped: Option<String>,
}

impl Summary {
    /// Describes the log at `path`. If it is damaged, `error` says so.
    pub fn new(name: String, path: &Path, updated: SystemTime) -> Self {
        let (log, damage) = match LogContents::read_without_calls(path) {
            Ok(log) => (log, None),
            Err(error) => (LogContents::default(), Report::of_failure(&error).error),
        };
        let is_outside_runs =
            |event: &&Event| matches!(event, Event::Undo | Event::Compacted { .. });
        let end = match log.events.iter().rfind(|event| !is_outside_runs(event)) {
            Some(Event::End(report)) => Some(report),
            _ => None,
        };
        let question = log.events.iter().find_map(|event| match event {
            Event::Message(Message::User(content)) => Some(content.text()),
            _ => None,
        });
        let prompt = question
            .or(damage.as_ref().map(|error| error.message.clone()))
            .unwrap_or_default();
        let skipped = match &damage {
            Some(error) => Some(format!("skipped a damaged log: {}", error.message)),
            None => log.skipped(path),
        };
        Self {
            skipped,
            name,
            path: path.display().to_string(),
            folder: log.header.as_ref().and_then(|header| header.folder.clone()),
            updated: humantime::format_rfc3339_seconds(updated.max(SystemTime::UNIX_EPOCH))
                .to_string(),
            model: log
                .setups
                .last()
                .and_then(|setup| setup.config.provider.model.clone()),
            task: log
                .setups
                .iter()
                .find_map(|setup| setup.config.task.clone()),
            status: end.map(|report| report.status),
            error: end.and_then(|report| report.error.clone()).or(damage),
            usage: log.usage(),
            prompt: clip(prompt.trim().lines().next().unwrap_or_default(), 200).into_owned(),
        }
    }

    /// Describes the logs that are named, and those at any depth in the folders, newest first.
    pub fn of_paths(paths: &[PathBuf]) -> Result<Vec<Self>> {
        let mut summaries = Vec::new();
        let mut seen = std::collections::HashSet::new();
        for given in paths {
            given
                .metadata()
                .map_err(|cause| Error::file("read", given, cause))?;
            for entry in WalkBuilder::new(given).standard_filters(false).build() {
                let unreadable = |cause| Error::file("read", given, cause);
                let entry = entry.map_err(unreadable)?;
                let path = entry.path();
                let is_named = entry.depth() == 0;
                if !path.is_file()
                    || !(is_named || path.extension().is_some_and(|it| it == "jsonl"))
                {
                    continue;
                }
                // Paths may overlap, and a log must count once in the totals.
                if paths.len() > 1 && !seen.insert(path.canonicalize().ok()) {
                    continue;
                }
                let updated = entry.metadata().map_err(unreadable)?.modified();
                let summary = Self::new(
                    path.display().to_string(),
                    path,
                    updated.unwrap_or(SystemTime::UNIX_EPOCH),
                );
                // A folder may hold other JSON Lines too, such as a batch's output.
                if is_named || summary.model.is_some() || LogContents::begins_as_log(path) {
                    summaries.push(summary);
                }
            }
        }
        summaries.sort_by(|a, b| (&b.updated, &b.name).cmp(&(&a.updated, &a.name)));
        Ok(summaries)
    }
}
