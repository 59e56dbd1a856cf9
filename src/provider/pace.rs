//! Rate-limits the requests that share a client, by `--rate` and by the server's 429s.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::str::FromStr;
use std::time::Duration;

use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep_until};

/// Timers fire a little late. Without catching up by this much, a high rate is never reached.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// A limit on requests, written `50/s` or `3000/m`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    interval: Duration,
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || "write a rate above zero, such as 50/s or 3000/m".to_owned();
        let (count, unit) = text.split_once('/').ok_or_else(invalid)?;
        let count: f64 = count.trim().parse().map_err(|_| invalid())?;
        let seconds = match unit.trim() {
            "s" | "sec" | "second" => 1.0,
            "m" | "min" | "minute" => 60.0,
            "h" | "hour" => 3600.0,
            _ => return Err(invalid()),
        };
        if !count.is_finite() || count < 0.001 {
            return Err(invalid());
        }
        let interval = Duration::from_secs_f64(seconds / count);
        Ok(Self { interval })
    }
}

/// Admits requests in the order that they arrive.
///
/// A 429 pauses them all and halves the number that may be in flight. That number then grows by
/// one for each round of requests that gets through.
#[derive(Default)]
pub struct Pacer {
    /// Held by the request that is next to go.
    queue: Mutex<()>,
    slot_freed: Notify,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    rate: Option<Rate>,
    /// No request goes out before this.
    not_before: Option<Instant>,
    /// The most that may be in flight. There is no limit before the first 429.
    max_concurrency: Option<f64>,
    in_flight: BTreeSet<Ticket>,
    next_ticket: Ticket,
    /// Earlier requests were sent under an earlier limit, so their 429s do not lower it again.
    first_at_this_limit: Ticket,
    /// How many requests the server has accepted.
    accepted: u64,
    accepted_when_reduced: u64,
    /// Requests have overlapped, as the rows of a batch do.
    is_shared: bool,
}

/// A request's sequence number.
pub type Ticket = u64;

/// A request in flight. Dropping it makes room for the next.
pub struct Slot<'a> {
    pacer: &'a Pacer,
    pub ticket: Ticket,
}

impl Pacer {
    pub fn set_rate(&self, rate: Rate) {
        self.state.borrow_mut().rate = Some(rate);
    }

    /// Waits until a request may go out.
    pub async fn acquire(&self) -> Slot<'_> {
        let _next_to_go = self.queue.lock().await;
        loop {
            let not_before = self.state.borrow().not_before;
            if let Some(time) = not_before
                && time > Instant::now()
            {
                sleep_until(time).await;
            } else if self.state.borrow().is_full() {
                self.slot_freed.notified().await;
            } else {
                let ticket = self.state.borrow_mut().admit();
                return Slot {
                    pacer: self,
                    ticket,
                };
            }
        }
    }

    pub fn accepted(&self) -> u64 {
        self.state.borrow().accepted
    }

    /// Returns whether requests have ever overlapped.
    pub fn is_shared(&self) -> bool {
        self.state.borrow().is_shared
    }

    /// Returns whether a request that went out before `ticket` is still being served.
    pub fn is_serving_before(&self, ticket: Ticket) -> bool {
        let state = self.state.borrow();
        state
            .in_flight
            .first()
            .is_some_and(|&oldest| oldest < ticket)
    }
}

impl State {
    fn is_full(&self) -> bool {
        self.max_concurrency
            .is_some_and(|max_concurrency| self.in_flight.len() >= max_concurrency as usize)
    }

    fn admit(&mut self) -> Ticket {
        if let Some(rate) = self.rate {
            let now = Instant::now();
            let due = self
                .not_before
                .map_or(now, |due| due.max(now - TIMER_SLACK));
            self.not_before = Some(due + rate.interval);
        }
        self.is_shared |= !self.in_flight.is_empty();
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        self.in_flight.insert(ticket);
        ticket
    }
}

impl Slot<'_> {
    pub fn record_accepted(&self) {
        let mut state = self.pacer.state.borrow_mut();
        state.accepted += 1;
        if let Some(max_concurrency) = &mut state.max_concurrency {
            *max_concurrency += 1.0 / *max_concurrency;
        }
    }

    /// Records a 429, and delays every request by `wait`.
    pub fn record_rate_limited(&self, wait: Duration) {
        let mut state = self.pacer.state.borrow_mut();
        state.not_before = state.not_before.max(Some(Instant::now() + wait));
        // If no request succeeds at all, lower concurrency would only take longer to fail.
        let may_help =
            state.max_concurrency.is_none() || state.accepted > state.accepted_when_reduced;
        if may_help && self.ticket >= state.first_at_this_limit {
            let tried = state
                .max_concurrency
                .unwrap_or(state.in_flight.len() as f64);
            state.max_concurrency = Some((tried / 2.0).max(1.0));
            state.first_at_this_limit = state.next_ticket;
            state.accepted_when_reduced = state.accepted;
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.pacer.state.borrow_mut().in_flight.remove(&self.ticket);
        self.pacer.slot_freed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_rate_is_a_count_and_a_unit() {
        let interval = |text: &str| text.parse::<Rate>().map(|rate| rate.interval.as_millis());
        assert_eq!(interval("50/s"), Ok(20));
        assert_eq!(interval("3000/m"), Ok(20));
        assert_eq!(interval(" 0.5 / s "), Ok(2000));
        for text in [
            "", "50", "0/s", "-1/s", "nan/s", "inf/s", "1e-300/s", "5/week",
        ] {
            assert!(interval(text).is_err(), "{text}");
        }
    }

    fn fill(pacer: &Pacer, most: usize) -> Vec<Slot<'_>> {
        (0..most)
            .map_while(|_| pacer.acquire().now_or_never())
            .collect()
    }

    #[tokio::test]
    async fn a_burst_of_429s_halves_the_concurrency_once_and_successes_raise_it() {
        let pacer = Pacer::default();
        for slot in &fill(&pacer, 8) {
            slot.record_rate_limited(Duration::ZERO);
        }
        for _ in 0..2 {
            let slots = fill(&pacer, 8);
            assert_eq!(slots.len(), 4);
            for slot in &slots {
                slot.record_accepted();
            }
        }
        assert_eq!(fill(&pacer, 8).len(), 5);
    }

    #[tokio::test]
    async fn a_rate_holds_the_next_request_back() {
        let pacer = Pacer::default();
        pacer.set_rate("1/h".parse().unwrap());
        assert_eq!(fill(&pacer, 3).len(), 1);
    }
}
