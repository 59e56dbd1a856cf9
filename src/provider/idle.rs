//! A timeout that does not count the time for which this process was held up.

use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, timeout};

/// Awaits `future` for as long as `budget` lasts, and takes the time waited out of it.
///
/// It waits in short ticks, and no tick counts for more than its length. So a pause of our own,
/// from Ctrl-Z or a blocked stdout, is not taken for the server's silence.
pub async fn within<T>(budget: &mut Duration, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    let tick = (*budget / 8).clamp(Duration::from_millis(1), Duration::from_secs(1));
    while !budget.is_zero() {
        let began = Instant::now();
        let outcome = timeout(tick, &mut future).await;
        *budget = budget.saturating_sub(began.elapsed().min(tick));
        if let Ok(value) = outcome {
            return Some(value);
        }
    }
    None
}

/// Awaits `future` for up to `limit`, counted as [`within`] counts.
pub async fn for_up_to<T>(mut limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    within(&mut limit, future).await
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::task::yield_now;

    use super::*;

    #[tokio::test]
    async fn silence_uses_up_the_budget_and_a_pause_of_our_own_does_not() {
        let limit = Duration::from_millis(40);
        assert_eq!(for_up_to(limit, pending::<()>()).await, None);
        let held_up = async {
            yield_now().await;
            std::thread::sleep(limit * 3);
            yield_now().await;
            yield_now().await;
        };
        assert_eq!(for_up_to(limit, held_up).await, Some(()));
    }
}
