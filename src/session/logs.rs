//! Writes a run's events to its logs, and lets no call start that could then start again.

use super::claims::{Claims, already_ran, unwritable_claim};
use super::log::Log;
use super::record::Record;
use crate::types::error::Result;
use crate::types::event::{Event, Sink};

/// Where a conversation is written. With none of them, calls run unrecorded.
#[derive(Default)]
pub struct Logs {
    pub session: Option<Log>,
    pub recording: Option<Log>,
    pub claims: Option<Claims>,
}

impl Logs {
    pub fn all(&self) -> impl Iterator<Item = &Log> {
        self.session.iter().chain(&self.recording)
    }

    /// Records that a call has started, so that it cannot run twice. If that fails, a call that may
    /// change things does not start.
    fn claim_call(&self, event: &Event) -> Result<()> {
        match (event, &self.claims) {
            (Event::NotSent { id }, Some(claims)) => claims.release(id),
            (Event::Result(call), Some(claims)) => claims.keep(&call.id),
            _ => {}
        }
        let Event::Started {
            id,
            name,
            read_only,
            key: Some(key),
            ..
        } = event
        else {
            return Ok(());
        };
        if !read_only {
            for log in self.all() {
                log.sync();
                log.check()?;
            }
        }
        let Some(claims) = &self.claims else {
            return Ok(());
        };
        match claims.start(id, key) {
            Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => {
                Err(already_ran(name, &[id]))
            }
            _ if *read_only => Ok(()),
            claimed => claimed
                .and_then(|()| claims.sync())
                .map_err(|cause| unwritable_claim(name, &cause)),
        }
    }
}

impl Sink for Logs {
    fn accept(&self, event: &Event) -> Result<()> {
        let lines = [
            self.session
                .as_ref()
                .map(|log| (log, Record::of_event(event))),
            self.recording
                .as_ref()
                .map(|log| (log, Record::for_recording(event))),
        ];
        for (log, record) in lines.into_iter().flatten() {
            if matches!(event, Event::Reply { .. } | Event::Call(_)) {
                log.replace_old()?;
            }
            if let Some(record) = record {
                log.write(&record)?;
            }
        }
        self.claim_call(event)
    }
}
