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
    /// Returns a copy that also stops once `limit` has passed. An earlier deadline still holds.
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

/// Awaits `future` for as long as `budget` lasts, and subtracts the time waited from it.
///
/// Time in which this process was suspended, or blocked on a write, does not count. To tell, it
/// waits in short steps, and counts a step as little more than its planned length.
pub async fn timeout_budget<T>(
    budget: &mut Duration,
    future: impl Future<Output = T>,
) -> Option<T> {
    let mut future = std::pin::pin!(future);
    let max_step = (*budget / 8).clamp(Duration::from_millis(1), Duration::from_millis(250));
    while !budget.is_zero() {
        let step = max_step.min(*budget);
        let began = Instant::now();
        let outcome = tokio::time::timeout(step, &mut future).await;
        *budget = budget.saturating_sub(began.elapsed().min(step + step / 4));
        if let Ok(value) = outcome {
            return Some(value);
        }
    }
    None
}

/// Awaits `future` for up to `limit`, not counting time in which this process was suspended.
pub async fn timeout_awake<T>(mut limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    timeout_budget(&mut limit, future).await
}

/// Sleeps for `limit`, not counting time in which this process was suspended.
pub async fn sleep_awake(limit: Duration) {
    timeout_awake(limit, std::future::pending::<()>()).await;
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::task::yield_now;

    use super::*;

    #[tokio::test]
    async fn waiting_counts_towards_a_timeout_and_being_blocked_does_not() {
        let limit = Duration::from_millis(40);
        assert_eq!(timeout_awake(limit, pending::<()>()).await, None);
        let blocked = async {
            yield_now().await;
            std::thread::sleep(limit * 3);
            yield_now().await;
            yield_now().await;
        };
        assert_eq!(timeout_awake(limit, blocked).await, Some(()));
    }
}
