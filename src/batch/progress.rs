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

type Update = Box<dyn FnOnce(&mut dyn Observer) + Send>;

/// A handle for calling an observer on its thread.
pub struct ObserverHandle {
    sender: mpsc::Sender<Update>,
}

impl ObserverHandle {
    /// Moves `observer` to a thread, which ends when this is dropped.
    pub fn start(mut observer: impl Observer) -> Result<Self> {
        let (sender, mut receiver) = mpsc::channel::<Update>(MAX_QUEUED_UPDATES);
        spawn_thread(move || {
            while let Some(update) = receiver.blocking_recv() {
                update(&mut observer);
            }
        })?;
        Ok(Self { sender })
    }

    /// Runs `update` on the observer's thread, and waits for its result.
    pub async fn call<T: Send + 'static>(
        &self,
        update: impl FnOnce(&mut dyn Observer) -> T + Send + 'static,
    ) -> Result<T> {
        let (done, result) = oneshot::channel();
        let update: Update = Box::new(move |observer| drop(done.send(update(observer))));
        // If the thread has gone, the update is dropped and the wait below fails.
        let _ = self.sender.send(update).await;
        result
            .await
            .map_err(|cause| Error::output(std::io::Error::other(cause)))
    }

    /// Tells the observer of skipped rows, unless it is busy.
    pub fn rows_skipped(&self, counts: RowCounts) {
        let _ = self
            .sender
            .try_send(Box::new(move |it| it.rows_skipped(&counts)));
    }
}

/// Runs `work` on a detached thread.
pub(super) fn spawn_thread(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let failed =
        |cause| Error::failed(ErrorKind::System, format!("cannot start a thread: {cause}"));
    std::thread::Builder::new().spawn(work).map_err(failed)?;
    Ok(())
}
