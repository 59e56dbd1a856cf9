//! Decides what to do with each row, does it, and records the result.

use std::cell::{Cell, RefCell};
use std::path::Path;

use super::attachment::Attachment;
use super::config::BatchConfig;
use super::input::Records;
use super::key::Key;
use super::output::{OutputFile, Progress, Rerun, ResultLine, RowHistory, Unfinished, VERSION};
use super::pool::{is_fatal, run_jobs};
use super::progress::{EndedRow, Observer, ObserverHandle, RowCounts};
use super::row::{Job, Row, RowBuilder};
use super::row_log::RowLog;
use super::settle::settle_calls;
use crate::agent::{Agent, Budget, Turn};
use crate::runtime::{Attachments, Host, InputReader};
use crate::secrets::Masker;
use crate::session::{Claims, review_digest};
use crate::text::{count, shell_word};
use crate::types::arguments::Json;
use crate::types::call::{Call, CallStatus};
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::{ContextChange, Event, Report, Sink, fallback_notice};
use crate::types::message::Message;

/// What the rows of one run share.
pub struct Runner<'a> {
    pub config: &'a BatchConfig,
    pub agent: Agent<'a>,
    pub output_file: Option<&'a RefCell<OutputFile>>,
    pub progress: &'a ObserverHandle,
    pub host: Host<'a>,
    pub budget: RefCell<Budget>,
    pub counts: Cell<RowCounts>,
}

/// A row that is to get a result in this run.
struct PendingRow {
    row: Row,
    past: RowHistory,
    /// The conversation to run, which may be new, or why the row does not run.
    action: Result<Unfinished, Box<Outcome>>,
}

/// How a row ended in this run.
#[derive(Default)]
struct Outcome {
    report: Report,
    progress: Progress,
    context: Option<ContextChange>,
    /// What the user is to be told of changes of provider.
    notices: Vec<String>,
    /// The digests of the waiting calls, if this result shows them for the first time.
    shown: Vec<String>,
    /// How many side effects `--redo` would repeat, if the row needs it.
    redo_repeats: u32,
    /// The error, if it ends the whole batch.
    fatal: Option<Error>,
}

impl Runner<'_> {
    /// Runs the rows that `builder` makes of `records`. A failed row is an error here only if the
    /// cause would fail the other rows too.
    pub async fn run(&self, mut records: Records, mut builder: RowBuilder<'_>) -> Result<()> {
        let mut started = 0;
        let next = async || {
            if Some(started) == self.config.limit {
                return Ok(None);
            }
            let pending = self.next_row(&mut records, &mut builder).await?;
            if pending.as_ref().is_some_and(|it| it.action.is_ok()) {
                let checked = self.budget.borrow().check();
                checked.map_err(|error| error.hint("with --output, another run carries on"))?;
                started += 1;
            }
            Ok(pending)
        };
        let ended = run_jobs(self.config.jobs, next, async |row| self.run_row(row).await).await;
        self.host.cancellation.check().and(ended)
    }

    /// Returns the next chosen row that is not finished. This method is cancel safe.
    async fn next_row(
        &self,
        records: &mut Records,
        builder: &mut RowBuilder<'_>,
    ) -> Result<Option<PendingRow>> {
        loop {
            let next = async { records.recv().await.transpose() };
            let Some(record) = self.host.cancellation.unless_stopped(next).await? else {
                return Ok(None);
            };
            let row = builder.build(record);
            if row.is_chosen
                && let Some(pending) = self.plan(row)?
            {
                return Ok(Some(pending));
            }
        }
    }

    /// Decides whether a row goes on, starts afresh or fails. Returns None if it is finished.
    fn plan(&self, row: Row) -> Result<Option<PendingRow>> {
        let redo = self.config.rerun.redo;
        let mark_done = self.config.rerun.mark_done;
        let is_named = self.config.rows.chosen.is_some();
        let mut past = RowHistory::default();
        let mut unfinished = None;
        if let (Some(output_file), Ok(job)) = (self.output_file, &row.job) {
            let mut output_file = output_file.borrow_mut();
            past = output_file.history().past(job);
            unfinished = output_file.unfinished(job, &past)?;
            if unfinished.is_none()
                && !(redo && is_named)
                && let Some(offset) = output_file.finished(&row, &past, self.config)?
            {
                // Readers of the output take a row's last result.
                if offset < past.last_offset {
                    output_file.append_again(offset)?;
                }
                self.count_skipped();
                return Ok(None);
            }
        }
        let action = match (&row.job, unfinished) {
            (Err(error), _) => Err(self.failure(error.at(row.line)).into()),
            (_, Some(stopped)) if stopped.resumed.cut_short > 0 && !redo && !mark_done => {
                let cause = "a call of this row was cut short, so its outcome is unknown";
                let id = row.id.plain();
                let error = needs_redo(cause, stopped.resumed.cut_short).hint(format!(
                    "if it took effect, go on with --mark-done --rows {}",
                    shell_word(&id)
                ));
                let mut outcome = self.failure(error);
                outcome.redo_repeats = stopped.resumed.cut_short;
                outcome.progress = stopped.progress;
                Err(outcome.into())
            }
            (_, Some(stopped)) => Ok(stopped),
            _ if row.is_totals && !is_named => Err(self.failure(totals_error(&row)).into()),
            _ if past.side_effects > 0 && !redo => {
                let cause = "an earlier run had side effects for this row, and its prompt has \
                             changed, or a file of it has, or its conversation cannot go on";
                let mut outcome = self.failure(needs_redo(cause, past.side_effects));
                outcome.redo_repeats = past.side_effects;
                Err(outcome.into())
            }
            _ => Ok(Unfinished::after(&past)),
        };
        Ok(Some(PendingRow { row, past, action }))
    }

    fn count_skipped(&self) {
        let mut counts = self.counts.get();
        counts.skipped += 1;
        self.counts.set(counts);
        self.progress.rows_skipped(counts);
    }

    fn failure(&self, error: Error) -> Outcome {
        Outcome {
            report: Report::of_failure(&error.masked(self.masker())),
            ..Outcome::default()
        }
    }

    /// Runs one row and records its result. An error ends the batch. The row holds its slot until
    /// the result is printed, so a slow reader slows the batch and nothing piles up.
    async fn run_row(&self, pending: PendingRow) -> Result<()> {
        let PendingRow { row, past, action } = pending;
        let mut outcome = match (action, &row.job) {
            (Err(outcome), _) => *outcome,
            (Ok(unfinished), Ok(job)) => self.converse(&row.id, job, unfinished).await,
            (Ok(_), Err(error)) => self.failure(error.at(row.line)),
        };
        let fatal = outcome.fatal.take();
        self.record(&row, &past, outcome).await?;
        fatal.map_or(Ok(()), Err)
    }

    /// Runs the loop on a row's conversation, from wherever that stands.
    async fn converse(&self, id: &Json, job: &Job, unfinished: Unfinished) -> Outcome {
        let Unfinished {
            resumed,
            progress,
            reviewed,
        } = unfinished;
        let mut conversation = resumed.conversation;
        let mut input = Vec::new();
        if conversation.messages().is_empty() {
            match self.question(job).await {
                Ok(question) => input.extend(question),
                Err(outcome) => return *outcome,
            }
        }
        let output_file = self.output_file.filter(|_| self.config.output.is_some());
        let claims = output_file.and_then(|_| Claims::new(self.host.environment));
        let redo = self.config.rerun.redo;
        let mut log = RowLog::new(output_file, job, resumed.log, progress, claims, redo);
        let mut ended_calls = resumed.ended_calls;
        match settle_calls(
            &mut conversation,
            &reviewed,
            self.config,
            &mut log,
            self.masker(),
        ) {
            Ok(settled) => ended_calls.extend(settled),
            Err(error) => {
                return Outcome {
                    progress: log.progress,
                    fatal: Some(error.clone()),
                    ..self.failure(error)
                };
            }
        }
        let sink = RowSink {
            log: RefCell::new(log),
            context: Cell::default(),
            notices: RefCell::default(),
        };
        let turn = Turn {
            input,
            session: None,
            sinks: vec![&sink, &self.budget],
            cancellation: self.host.cancellation,
            add_hints: &|_, _| {},
        };
        let mut agent = self.agent;
        agent.gate.occasion.row = Some(id);
        let (mut report, ended) = agent.run(&mut conversation, turn).await;

        // A run that decides shows nothing, so that running it twice decides nothing new.
        let decides = self.config.decisions.approve_waiting || self.config.decline_waiting;
        let mut shown = Vec::new();
        if report.status == Status::NeedsApproval && !decides {
            conversation.take_latest_as_shown();
            shown.extend(conversation.shown_calls().map(review_digest));
        }
        if shown == reviewed {
            shown.clear();
        }
        let is_copy = matches!(&ended, Err(error) if error.kind == ErrorKind::NeedsRedo);
        let log = sink.log.into_inner();
        report.calls.splice(..0, ended_calls);
        Outcome {
            report,
            progress: log.progress,
            context: sink.context.take(),
            notices: sink.notices.take(),
            shown,
            redo_repeats: u32::from(is_copy),
            fatal: ended.err().filter(is_fatal).or(log.failure),
        }
    }

    /// Returns the row's prompt with its files. A fault in a file that every row has ends the batch.
    async fn question(&self, job: &Job) -> Result<Option<Message>, Box<Outcome>> {
        let mut reader = InputReader::new(self.host);
        reader.encoding = self.config.encoding;
        let mut shared = Attachments::default();
        let mut own = Attachments::default();
        for file in &job.files {
            let mut attached = file.check(&self.host.environment.cwd);
            if attached.is_ok() {
                let attachments = if file.is_from_row {
                    &mut own
                } else {
                    &mut shared
                };
                attached = reader.attach_file(Path::new(&file.path), attachments).await;
            }
            if let Err(error) = attached {
                let fatal = (!file.is_from_row).then(|| error.clone());
                return Err(Box::new(Outcome {
                    fatal,
                    ..self.failure(error)
                }));
            }
        }
        reader.share_secrets(&self.agent.gate.toolbox.secrets);
        Ok(shared.into_row_message(own, job.prompt.clone()))
    }

    async fn record(&self, row: &Row, past: &RowHistory, outcome: Outcome) -> Result<()> {
        let report = &outcome.report;
        let mut counts = self.counts.get();
        match report.status {
            Status::Ok => {
                counts.ok += 1;
                counts.with_failed_calls += u64::from(report.calls.iter().any(has_failed));
            }
            Status::NeedsApproval => counts.waiting += 1,
            _ => counts.failed += 1,
        }
        counts.redo_repeats += u64::from(outcome.redo_repeats);
        counts.usage += report.usage;
        self.counts.set(counts);

        let result = self.result_line(row, past, &outcome);
        let mut line = serde_json::to_string(&result).map_err(|e| Error::output(e.into()))?;
        line.push('\n');
        if let Some(output_file) = self.output_file {
            let mut output_file = output_file.borrow_mut();
            output_file.append(line.as_bytes())?;
            // Calls can be approved only once their result is there to be read.
            if let (Ok(job), false) = (&row.job, outcome.shown.is_empty()) {
                let mut progress = outcome.progress;
                progress.entries += 1;
                output_file.add_to_journal(job, progress, Vec::new(), outcome.shown.clone())?;
            }
        }
        let mut ended = EndedRow {
            id: result.id.plain(),
            result: None,
            failure: None,
            is_waiting: report.status == Status::NeedsApproval,
            context: outcome.context,
        };
        if self.config.prints_results() {
            ended.result = Some(line);
        }
        if report.status != Status::Interrupted {
            ended.failure = report.error.as_ref().map(|error| error.message.clone());
        }
        for notice in outcome.notices {
            self.progress.call(move |it| it.notice(&notice)).await?;
        }
        let show = move |it: &mut dyn Observer| it.row_ended(&ended, &counts);
        self.progress.call(show).await?
    }

    fn result_line<'r>(
        &self,
        row: &Row,
        past: &RowHistory,
        outcome: &'r Outcome,
    ) -> ResultLine<'r> {
        let job = row.job.as_ref().ok();
        let fields = row.fields.as_ref();
        let input = fields.map(|fields| self.config.rows.inputs_of(fields).json());
        ResultLine {
            id: masked_json(&row.id, self.masker()),
            line: row.line,
            report: &outcome.report,
            input: input.map(|input| masked_json(&input, self.masker())),
            row_key: job.map_or_else(|| Key::of(format!("invalid {}", row.line)), Job::key),
            side_effects: past.side_effects > 0 || outcome.progress.side_effects > 0,
            version: VERSION,
            rerun: job.map(|job| Rerun {
                known_by: job.known_by.clone(),
                prompt: job.prompt_digest,
                files: job.files.iter().map(Attachment::digest).reduce(Key::with),
                settings: self.config.settings.clone(),
                shard: self.config.rows.shard,
                progress: outcome.progress,
            }),
        }
    }

    fn masker(&self) -> &Masker {
        self.agent.gate.masker()
    }
}

/// Follows one row's events: logs them, and keeps what the user is to be told.
struct RowSink<'a> {
    log: RefCell<RowLog<'a>>,
    /// The last change, with the hint that only the first has.
    context: Cell<Option<ContextChange>>,
    notices: RefCell<Vec<String>>,
}

impl Sink for RowSink<'_> {
    fn accept(&self, event: &Event) -> Result<()> {
        self.log.borrow_mut().add(event)?;
        match event {
            Event::Fallback {
                provider,
                reason,
                is_first: true,
            } => {
                self.notices
                    .borrow_mut()
                    .push(fallback_notice(reason, provider));
            }
            Event::Context(change) => {
                let mut change = change.clone();
                if let Some(earlier) = self.context.take() {
                    change.hint = change.hint.or(earlier.hint);
                }
                self.context.set(Some(change));
            }
            _ => {}
        }
        Ok(())
    }
}

fn has_failed(call: &Call) -> bool {
    matches!(call.status, CallStatus::Failed | CallStatus::Timeout)
}

fn needs_redo(cause: &str, repeats: u32) -> Error {
    let effects = count(repeats as usize, "side effect");
    let hint = format!("check what it did; --redo would repeat {effects}");
    Error::failed(ErrorKind::NeedsRedo, cause).hint(hint)
}

fn totals_error(row: &Row) -> Error {
    let message = format!("line {} looks like totals, so it was not run", row.line);
    let id = row.id.plain();
    let hint = format!("remove it, or run it with --rows {}", shell_word(&id));
    Error::usage(ErrorKind::InvalidRow, message).hint(hint)
}

/// Masks the secrets in `json`, and keeps numbers as they were written where possible.
fn masked_json(json: &Json, masker: &Masker) -> Json {
    let json = Json::lenient(&masker.masked(json.text()));
    // A secret that is spelt with escapes shows only once its string is parsed.
    let value = json.value();
    let masked = masker.masked_json(&value);
    if masked == value {
        json
    } else {
        Json::of(&masked)
    }
}
