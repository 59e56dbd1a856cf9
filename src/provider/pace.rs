//! Spaces out the requests that share a client.

use std::str::FromStr;
use std::time::Duration;

/// A limit on requests, written `50/s` or `3000/m`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub(super) interval: Duration,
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
