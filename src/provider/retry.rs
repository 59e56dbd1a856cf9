//! How often to try again, and how long to wait first.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

/// A request fails if the server asks for a longer wait than this.
pub const MAX_RETRY_WAIT: Duration = Duration::from_secs(120);

/// When a request counts as failed, and how often it is then sent again.
#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    /// The longest that the server may be silent.
    pub idle: Duration,
    pub retries: u32,
}

/// Returns a delay that doubles from 0.5 s to 8 s, less up to a quarter for jitter.
pub fn backoff(earlier_retries: u32) -> Duration {
    Duration::from_millis(500 << earlier_retries.min(4)).mul_f64(1.0 - fastrand::f64() / 4.0)
}

pub fn wait_in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    if let Some(wait) = header("retry-after-ms").and_then(seconds) {
        return Some(wait / 1000);
    }
    let retry_after = header("retry-after")?;
    seconds(retry_after).or_else(|| {
        let date = httpdate::parse_http_date(retry_after.trim()).ok()?;
        date.duration_since(SystemTime::now()).ok()
    })
}

/// Returns the wait that an error body asks for, as Google's APIs write it.
pub fn wait_in_body(body: &Value) -> Option<Duration> {
    let details = body["error"]["details"].as_array()?;
    let delay = details
        .iter()
        .find_map(|detail| detail["retryDelay"].as_str())?;
    seconds(delay.strip_suffix('s')?)
}

/// Parses a number of seconds. Zero is ignored, as Azure sends one beside the real value.
fn seconds(text: &str) -> Option<Duration> {
    let number: f64 = text.trim().parse().ok()?;
    (number > 0.0).then(|| Duration::try_from_secs_f64(number).unwrap_or(Duration::MAX))
}
