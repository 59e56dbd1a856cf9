//! How long to wait before trying again.

use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;

/// A server that asks for more than this is not waited for.
pub const LONGEST_WAIT: Duration = Duration::from_secs(120);

/// From half a second, doubling to eight, less up to a quarter so that clients spread out.
pub fn backoff(earlier_retries: u32) -> Duration {
    Duration::from_millis(500 << earlier_retries.min(4)).mul_f64(1.0 - fastrand::f64() / 4.0)
}

/// The wait that the server asks for. A zero is no answer, as Azure sends one beside the real value.
pub fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok().map(str::trim);
    let seconds = |name: &str, per_second: f64| {
        let seconds = header(name)?
            .parse::<f64>()
            .ok()
            .filter(|&number| number > 0.0)?
            / per_second;
        Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
    };
    let date = || {
        httpdate::parse_http_date(header("retry-after")?)
            .ok()?
            .duration_since(SystemTime::now())
            .ok()
    };
    seconds("retry-after-ms", 1000.0)
        .or_else(|| seconds("retry-after", 1.0))
        .or_else(date)
}
