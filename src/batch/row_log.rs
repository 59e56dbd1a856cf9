//! Stores a row's conversation in the journal, as soon as a rerun could need it.

use std::cell::RefCell;

use super::output::{OutputFile, Progress};
use super::row::Job;
use crate::session::EmbeddedLog;
use crate::types::error::{Error, Result, Status};
use crate::types::event::Event;

/// The log of one row while it runs. A row that only reads, and finishes, writes nothing.
pub struct RowLog<'a> {
    /// None if nothing outlasts this run.
    output_file: Option<&'a RefCell<OutputFile>>,
    job: &'a Job,
    log: EmbeddedLog,
    pub progress: Progress,
    /// Why the end of the row could not be stored.
    pub failure: Option<Error>,
}

impl<'a> RowLog<'a> {
    /// Continues `log`, of which `progress` says how much is stored.
    pub fn new(
        output_file: Option<&'a RefCell<OutputFile>>,
        job: &'a Job,
        log: EmbeddedLog,
        progress: Progress,
    ) -> Self {
        Self {
            output_file,
            job,
            log,
            progress,
            failure: None,
        }
    }

    /// The start of a side effect is on disk when this returns, so that a rerun cannot repeat it.
    pub fn add(&mut self, event: &Event) -> Result<()> {
        let is_claim = matches!(event, Event::Started { read_only, .. } if !read_only);
        self.progress.side_effects += u32::from(is_claim);
        let Some(output_file) = self.output_file else {
            return Ok(());
        };
        if let Event::End(report) = event {
            let has_news = !report.calls.is_empty() && self.log.has_unsaved();
            // An unfinished row needs its log to go on, unless it never got as far as a call.
            if report.status != Status::Ok && has_news {
                self.log.add(event);
                self.failure = self.store().err();
            }
            return Ok(());
        }
        self.log.add(event);
        let is_progress = matches!(event, Event::Reply { .. } | Event::Result(_));
        if is_claim || (is_progress && self.progress.entries > 0) {
            self.store()?;
        }
        if is_claim {
            output_file.borrow().sync_journal()?;
        }
        Ok(())
    }

    fn store(&mut self) -> Result<()> {
        let Some(output_file) = self.output_file else {
            return Ok(());
        };
        // If the write fails, the gap that it leaves keeps the conversation from going on.
        self.progress.entries += 1;
        let records = self.log.take_unsaved();
        output_file
            .borrow_mut()
            .add_to_journal(self.job, self.progress, records, Vec::new())
    }
}
