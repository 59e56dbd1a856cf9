//! Stores a row's conversation in the journal, as soon as a rerun could need it.

use std::cell::RefCell;
use std::io;

use super::output::{OutputFile, Progress};
use super::row::Job;
use crate::session::{Claims, EmbeddedLog, unwritable_claim};
use crate::types::call::Call;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::Event;

/// The log of one row while it runs. A row that only reads, and finishes, writes nothing.
pub struct RowLog<'a> {
    /// None if nothing outlasts this run.
    output_file: Option<&'a RefCell<OutputFile>>,
    job: &'a Job,
    log: EmbeddedLog,
    /// Shared with every other copy of the journal on this machine.
    claims: Option<Claims>,
    /// Whether a call may start although another copy has started it.
    redo: bool,
    /// The id of the side effect that is under way. A row runs them one at a time.
    running: Option<String>,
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
        claims: Option<Claims>,
        redo: bool,
    ) -> Self {
        Self {
            output_file,
            job,
            log,
            claims,
            redo,
            running: None,
            progress,
            failure: None,
        }
    }

    /// The start of a side effect is on disk when this returns, so that a rerun cannot repeat it.
    pub fn add(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Started {
                id,
                name,
                read_only: false,
                key,
                ..
            } => {
                self.claim(id, name, key.as_deref())?;
                self.running = Some(id.clone());
                self.progress.side_effects += 1;
                self.write(event, true).inspect_err(|_| self.release(id))
            }
            Event::NotSent { id } if self.running.take_if(|it| it == id).is_some() => {
                self.release(id);
                self.progress.side_effects = self.progress.side_effects.saturating_sub(1);
                self.write(event, true)
            }
            _ => self.write(event, false),
        }
    }

    /// Returns whether an earlier run started `call` from this journal.
    pub fn has_started(&self, call: &Call) -> bool {
        self.log.has_started(&call.id)
    }

    /// Returns whether any copy of the journal on this machine has started `call`.
    pub fn is_claimed(&self, call: &Call) -> bool {
        let known = self.claims.as_ref().zip(call.key.as_ref());
        known.is_some_and(|(claims, key)| claims.has(key))
    }

    /// Marks a side effect in the data folder, and fails if another copy of the plan got there first.
    fn claim(&self, id: &str, tool: &str, key: Option<&str>) -> Result<()> {
        let (Some(claims), Some(key)) = (&self.claims, key) else {
            return Ok(());
        };
        match claims.start(id, key).and_then(|()| claims.sync()) {
            Ok(()) => Ok(()),
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                claims.release(id);
                Err(unwritable_claim(tool, &cause))
            }
            // A call that this journal started gets here again only by way of `--redo`.
            Err(_) if self.redo || self.log.has_started(id) => Ok(()),
            Err(_) => {
                let message =
                    format!("the call of `{tool}` has run already, from another copy of this plan");
                Err(Error::failed(ErrorKind::NeedsRedo, message)
                    .hint("carry on from that copy; --redo would repeat the call"))
            }
        }
    }

    fn release(&self, id: &str) {
        if let Some(claims) = &self.claims {
            claims.release(id);
        }
    }

    fn write(&mut self, event: &Event, must_sync: bool) -> Result<()> {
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
        if must_sync || (is_progress && self.progress.entries > 0) {
            self.store()?;
        }
        if must_sync {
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
