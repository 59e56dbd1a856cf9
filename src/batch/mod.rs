//! Runs many prompts through the loop, each as a conversation of its own.

mod ledger;
mod rows;

use std::cell::Cell;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::Serialize;

pub use self::ledger::Ledger;
use self::ledger::Past;
use self::rows::Row;
pub use self::rows::{Rows, Shard};
use crate::agent::{Agent, Conversation};
use crate::provider::is_lasting;
use crate::types::arguments::Json;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::{Event, Report, Sink};
use crate::types::message::{Message, Usage};

pub struct Batch<'a> {
    pub agent: Agent<'a>,
    pub jobs: usize,
    pub ledger: Option<&'a Ledger>,
    /// Repeat rows that did not finish, even if they had begun to change things.
    pub redo: bool,
}

/// One line of output.
#[derive(Serialize)]
pub struct Outcome {
    pub id: Json,
    pub line: u64,
    #[serde(flatten)]
    pub report: Report,
    /// Identifies the row's id and content to a rerun.
    pub row_key: String,
    /// A tool that is not read-only was started for this row.
    pub side_effects: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub ok: u64,
    pub failed: u64,
    pub skipped: u64,
    pub usage: Usage,
    /// How much of the input is dealt with.
    pub bytes: u64,
}

/// Notes a row's first side effect, before it happens.
struct Watch<'a> {
    ledger: Option<&'a Ledger>,
    key: u128,
    side_effects: Cell<bool>,
}

impl Sink for Watch<'_> {
    fn accept(&self, event: &Event) -> Result<()> {
        if matches!(
            event,
            Event::Started {
                read_only: false,
                ..
            }
        ) && !self.side_effects.get()
        {
            self.ledger
                .map_or(Ok(()), |ledger| ledger.note_side_effect(self.key))?;
            self.side_effects.set(true);
        }
        Ok(())
    }
}

impl Batch<'_> {
    /// `observe` gets each row as it ends, or `None` for one that an earlier run finished.
    pub async fn run(
        &self,
        mut rows: Rows,
        tally: &mut Tally,
        mut observe: impl FnMut(Option<&Outcome>, &Tally) -> Result<()>,
        stop: &Cancellation,
    ) -> Result<()> {
        let mut running = FuturesUnordered::new();
        // After a fatal fault no row is begun, but those under way are seen to their end.
        let (mut fatal, mut exhausted) = (None, false);
        while !running.is_empty() || (!exhausted && fatal.is_none()) {
            let has_room = !exhausted && fatal.is_none() && running.len() < self.jobs;
            tokio::select! {
                biased;
                Some((outcome, bytes, error)) = running.next() => {
                    let outcome: Outcome = outcome;
                    *(if outcome.report.status == Status::Ok { &mut tally.ok } else { &mut tally.failed }) += 1;
                    tally.usage += outcome.report.usage;
                    tally.bytes += bytes;
                    let kept = self.ledger.map_or(Ok(()), |ledger| ledger.append(&outcome));
                    let kept = kept.and_then(|()| observe(Some(&outcome), tally));
                    fatal = fatal.or(kept.err()).or(error);
                }
                next = stop.unless_stopped(rows.next()), if has_room => match next {
                    Ok(Some(row)) if row.prompt.is_ok() && self.past(&row) == Past::Finished => {
                        tally.skipped += 1;
                        tally.bytes += row.bytes;
                        fatal = observe(None, tally).err();
                    }
                    Ok(Some(row)) => running.push(self.row(row, stop)),
                    Ok(None) => exhausted = true,
                    Err(error) => fatal = Some(error),
                },
            }
        }
        stop.check().and(fatal.map_or(Ok(()), Err))
    }

    fn past(&self, row: &Row) -> Past {
        self.ledger
            .map_or(Past::Nothing, |ledger| ledger.past(row.key))
    }

    /// The outcome, the row's share of the input, and a fault that ends the batch.
    async fn row(&self, row: Row, stop: &Cancellation) -> (Outcome, u64, Option<Error>) {
        let began_before = self.past(&row) == Past::SideEffects;
        let watch = Watch {
            ledger: self.ledger,
            key: row.key,
            side_effects: Cell::new(false),
        };
        let refused = |error: Error| {
            (
                Report::of_failure(&error.masked(self.agent.gate.masker())),
                None,
            )
        };
        let (report, fatal) = match row.prompt {
            Err(error) => refused(error),
            Ok(_) if began_before && !self.redo => {
                let message = "an earlier run did not finish this row, but had started a tool that is not read-only";
                refused(
                    Error::new(Status::Failed, ErrorKind::NeedsRedo, message)
                        .hint("check what it did, then repeat it with --redo"),
                )
            }
            Ok(prompt) => {
                let (report, ended) = self
                    .agent
                    .run(
                        &mut Conversation::default(),
                        vec![Message::user(prompt)],
                        &watch,
                        stop,
                    )
                    .await;
                let is_fatal = |error: &Error| {
                    is_lasting(error)
                        || [ErrorKind::InvalidFile, ErrorKind::Output].contains(&error.kind)
                };
                (report, ended.err().filter(is_fatal))
            }
        };
        let side_effects = began_before || watch.side_effects.get();
        (
            Outcome {
                id: row.id,
                line: row.line,
                report,
                row_key: format!("{:032x}", row.key),
                side_effects,
            },
            row.bytes,
            fatal,
        )
    }
}
