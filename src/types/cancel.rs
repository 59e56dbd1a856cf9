//! The request to stop early, from a signal, a cancellation or a time limit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::types::error::{Error, ErrorKind, Result, Status};

#[derive(Clone, Default)]
pub struct Cancellation {
    reason: Arc<watch::Sender<Option<Error>>>,
    deadline: Option<(Instant, Duration)>,
}

impl Cancellation {
    /// The same request, which also comes by itself once `limit` has passed.
    pub fn within(&self, limit: Option<Duration>) -> Self {
        let deadline = limit.and_then(|limit| Some((Instant::now().checked_add(limit)?, limit)));
        Self {
            reason: self.reason.clone(),
            deadline: deadline.into_iter().chain(self.deadline).min(),
        }
    }

    pub fn request(&self, reason: Error) {
        self.reason.send_replace(Some(reason));
    }

    pub fn withdraw(&self) {
        self.reason.send_replace(None);
    }

    pub fn check(&self) -> Result<()> {
        if let Some(reason) = &*self.reason.borrow() {
            return Err(reason.clone());
        }
        match self.deadline {
            Some((at, limit)) if at <= Instant::now() => {
                let message = format!(
                    "the time limit of {} ran out",
                    humantime::format_duration(limit)
                );
                Err(Error::new(Status::Limit, ErrorKind::MaxTime, message).hint("raise --max-time"))
            }
            _ => Ok(()),
        }
    }

    pub async fn requested(&self) -> Error {
        let mut changes = self.reason.subscribe();
        loop {
            if let Err(reason) = self.check() {
                return reason;
            }
            match self.deadline {
                Some((at, _)) => drop(tokio::time::timeout_at(at.into(), changes.changed()).await),
                None => drop(changes.changed().await),
            }
        }
    }

    /// Abandons `work` when a stop is requested.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            reason = self.requested() => Err(reason),
            result = work => result,
        }
    }
}
