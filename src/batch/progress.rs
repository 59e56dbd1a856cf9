//! Tells the user how the batch goes, from a thread of its own.
//!
//! A write to stdout or stderr blocks while its reader is slow, and the thread that runs the rows
//! must go on reading their tools.

use tokio::sync::{mpsc, oneshot};

use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::ContextChange;
use crate::types::message::Usage;

const MAX_QUEUED_UPDATES: usize = 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct RowCounts {
    pub ok: u64,
    /// The rows among those that are `ok` in which a call failed.
    pub with_failed_calls: u64,
    pub failed: u64,
    /// How many side effects `--redo` would repeat for the failed rows.
    pub redo_repeats: u64,
    /// The rows that wait for approval.
    pub waiting: u64,
    /// The rows that an earlier run finished.
    pub skipped: u64,
    pub usage: Usage,
}

impl RowCounts {
    /// Returns the number of rows that have ended or were skipped.
    pub fn rows(&self) -> u64 {
        self.ok + self.failed + self.waiting + self.skipped
    }
}

/// A row that has ended. Its texts are masked.
pub struct EndedRow {
    pub id: String,
    /// Its result as a line of JSON, if that is to be printed.
    pub result: Option<String>,
    /// Why it failed, unless the whole batch was interrupted.
    pub failure: Option<String>,
    pub is_waiting: bool,
    /// What was left out of its last request, to fit the window.
    pub context: Option<ContextChange>,
}

/// Shows a batch's results and progress. Its methods may block.
pub trait Observer: Send + 'static {
    /// Reports a row that has ended. An error ends the batch.
    fn row_ended(&mut self, row: &EndedRow, counts: &RowCounts) -> Result<()>;

    /// Reports skipped rows. It is not called for every row.
    fn rows_skipped(&mut self, counts: &RowCounts);

    /// Prints a line of JSON, which ends in its newline.
    fn print(&self, line: &str) -> Result<()>;

    fn notice(&mut self, text: &str);
    fn finish(&mut self, counts: &RowCounts);
}

enum Update {
    Ended(EndedRow),
    Skipped,
    Line(String),
    Notice(String),
    Finished,
}

struct Envelope {
    update: Update,
    counts: RowCounts,
    done: oneshot::Sender<Result<()>>,
}

/// A handle for sending updates to an observer on its thread.
pub struct ObserverHandle {
    sender: mpsc::Sender<Envelope>,
}

impl ObserverHandle {
    /// Moves `observer` to a thread, which ends when this is dropped.
    pub fn start(mut observer: impl Observer) -> Result<Self> {
        let (sender, mut receiver) = mpsc::channel::<Envelope>(MAX_QUEUED_UPDATES);
        let observing = move || {
            while let Some(envelope) = receiver.blocking_recv() {
                let mut shown = Ok(());
                match &envelope.update {
                    Update::Ended(row) => shown = observer.row_ended(row, &envelope.counts),
                    Update::Skipped => observer.rows_skipped(&envelope.counts),
                    Update::Line(line) => shown = observer.print(line),
                    Update::Notice(text) => observer.notice(text),
                    Update::Finished => observer.finish(&envelope.counts),
                }
                let _ = envelope.done.send(shown);
            }
        };
        spawn_thread(observing)?;
        Ok(Self { sender })
    }

    /// Waits until the observer has shown `row`.
    pub async fn row_ended(&self, row: EndedRow, counts: RowCounts) -> Result<()> {
        self.send(Update::Ended(row), counts).await
    }

    /// Tells the observer of skipped rows, unless it is busy.
    pub fn rows_skipped(&self, counts: RowCounts) {
        let _ = self.sender.try_send(Envelope {
            update: Update::Skipped,
            counts,
            done: oneshot::channel().0,
        });
    }

    /// Waits until the observer has printed `line`.
    pub async fn print(&self, line: String) -> Result<()> {
        self.send(Update::Line(line), RowCounts::default()).await
    }

    /// Waits until the observer has shown `text`.
    pub async fn notice(&self, text: String, counts: RowCounts) -> Result<()> {
        self.send(Update::Notice(text), counts).await
    }

    /// Waits until the observer has shown the final counts.
    pub async fn finish(self, counts: RowCounts) -> Result<()> {
        self.send(Update::Finished, counts).await
    }

    async fn send(&self, update: Update, counts: RowCounts) -> Result<()> {
        let (done, shown) = oneshot::channel();
        let envelope = Envelope {
            update,
            counts,
            done,
        };
        // If the thread has gone, the envelope is dropped and the wait below fails.
        let _ = self.sender.send(envelope).await;
        shown
            .await
            .map_err(|cause| Error::output(std::io::Error::other(cause)))?
    }
}

/// Runs `work` on a detached thread.
pub(super) fn spawn_thread(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let failed =
        |cause| Error::failed(ErrorKind::System, format!("cannot start a thread: {cause}"));
    std::thread::Builder::new().spawn(work).map_err(failed)?;
    Ok(())
}
