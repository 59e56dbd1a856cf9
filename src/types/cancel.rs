//! The request to stop early, from a signal, a cancellation or a time limit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::error::{Error, ErrorKind, Result};

/// A request to stop that any holder of a copy can make, and all of them see.
#[derive(Clone, Default)]
pub struct Cancellation {
    reason: Arc<watch::Sender<Option<Error>>>,
    deadline: Option<Deadline>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Deadline {
    at: Instant,
    limit: Duration,
}

impl Cancellation {
    /// The same request, which also comes by itself once `limit` has passed from now.
    pub fn within(&self, limit: Option<Duration>) -> Self {
        let new = limit.and_then(|limit| {
            let at = Instant::now().checked_add(limit)?;
            Some(Deadline { at, limit })
        });
        Self {
            reason: self.reason.clone(),
            deadline: new.into_iter().chain(self.deadline).min(),
        }
    }

    /// Asks everything to stop, and to fail with `reason`.
    pub fn request(&self, reason: Error) {
        self.reason.send_replace(Some(reason));
    }

    /// Takes the request back, as a chat does after Ctrl-C has ended a turn.
    pub fn withdraw(&self) {
        self.reason.send_replace(None);
    }

    /// Fails if a stop has been requested, or the time has run out.
    pub fn check(&self) -> Result<()> {
        if let Some(reason) = &*self.reason.borrow() {
            return Err(reason.clone());
        }
        if let Some(deadline) = self.deadline
            && deadline.at <= Instant::now()
        {
            let limit = humantime::format_duration(deadline.limit);
            let message = format!("the time limit of {limit} ran out");
            return Err(Error::limit(ErrorKind::MaxTime, message).hint("raise --max-time"));
        }
        Ok(())
    }

    /// Waits for the request, and returns its reason.
    pub async fn requested(&self) -> Error {
        let mut changes = self.reason.subscribe();
        loop {
            if let Err(reason) = self.check() {
                return reason;
            }
            if let Some(deadline) = self.deadline {
                let _ = tokio::time::timeout_at(deadline.at.into(), changes.changed()).await;
            } else {
                let _ = changes.changed().await;
            }
        }
    }

    /// Runs `work`, and abandons it when a stop is requested.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            reason = self.requested() => Err(reason),
            result = work => result,
        }
    }
}

/// Sleeps until this process has been awake for `limit`.
///
/// Time in which it was suspended, or blocked on a write, does not count: whatever it is waiting
/// for could not have been heard then.
pub async fn sleep_awake(limit: Duration) {
    const TICK: Duration = Duration::from_millis(250);
    let longest_step = TICK.min(limit / 4).max(Duration::from_millis(1));
    let mut left = limit;
    while !left.is_zero() {
        let step = left.min(longest_step);
        let began = Instant::now();
        tokio::time::sleep(step).await;
        left = left.saturating_sub(began.elapsed().min(step + step / 4));
    }
}
