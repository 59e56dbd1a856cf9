//! Keeps the process alive while a token is refreshed. A refresh token may work only once, so the
//! sign-in is lost unless its successor is saved.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

const MAX_WAIT: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(20);

static UNSAVED: AtomicUsize = AtomicUsize::new(0);

/// Delays the exit until it is dropped.
pub(super) struct Refresh(());

impl Refresh {
    pub(super) fn begin() -> Self {
        UNSAVED.fetch_add(1, Ordering::SeqCst);
        Self(())
    }
}

impl Drop for Refresh {
    fn drop(&mut self) {
        UNSAVED.fetch_sub(1, Ordering::SeqCst);
    }
}

/// Returns whether an exit that was wanted at `since` must still wait for a new token.
pub fn refresh_delays_exit(since: Instant) -> bool {
    UNSAVED.load(Ordering::SeqCst) > 0 && since.elapsed() < MAX_WAIT
}

/// Lets the refreshes that have been sent finish. `announce` is called if there are any.
pub async fn finish_refreshes(announce: impl FnOnce()) {
    let since = Instant::now();
    if refresh_delays_exit(since) {
        announce();
    }
    while refresh_delays_exit(since) {
        tokio::time::sleep(POLL).await;
    }
}
