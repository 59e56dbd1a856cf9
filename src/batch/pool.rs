//! Runs jobs of any kind, a limited number at a time.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::provider::is_permanent;
use crate::types::error::{Error, ErrorKind, Result, Status};

/// Runs each job that `next` returns, at most `max` at once. After an error from either function no
/// job starts, and those under way finish. `next` must be cancel safe.
pub async fn run_jobs<Job>(
    max: usize,
    mut next: impl AsyncFnMut() -> Result<Option<Job>>,
    run: impl AsyncFn(Job) -> Result<()>,
) -> Result<()> {
    let mut running = FuturesUnordered::new();
    let mut has_more = true;
    let mut fatal = None;
    loop {
        let takes_jobs = has_more && fatal.is_none();
        if !takes_jobs && running.is_empty() {
            return fatal.map_or(Ok(()), Err);
        }
        let has_room = takes_jobs && running.len() < max;
        let step = tokio::select! {
            biased;
            Some(ended) = running.next() => ended,
            job = next(), if has_room => job.map(|job| match job {
                Some(job) => running.push(run(job)),
                None => has_more = false,
            }),
        };
        if let Err(error) = step {
            fatal.get_or_insert(error);
        }
    }
}

/// Returns whether the fault that ended one run of the loop would end the others too.
pub fn is_fatal(error: &Error) -> bool {
    let is_ours = matches!(
        error.kind,
        ErrorKind::InvalidFile | ErrorKind::NoPrice | ErrorKind::Output | ErrorKind::System
    );
    let needs_sign_in = error.kind == ErrorKind::McpServer && error.status == Status::UsageError;
    is_ours || needs_sign_in || is_permanent(error)
}
