//! Durations, sizes and money as people write them.

use std::time::Duration;

use crate::text::MIB;

/// Reads `500ms`, `2m`, or a number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text.trim()).ok(),
    };
    match duration {
        Some(duration) if !duration.is_zero() => Ok(duration),
        _ => Err("expected a time above zero, such as 500ms, 30s or 2m".into()),
    }
}

/// Reads `1MiB`, `64 kB`, or a number of bytes.
pub fn parse_size(text: &str) -> Result<usize, String> {
    const EXPECTED: &str = "expected a size from 1 byte to 64MiB, such as 4096 or \"64KiB\"";
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match unit {
        "" | "b" => 1.0,
        "kb" => 1e3,
        "mb" => 1e6,
        "k" | "kib" => 1024.0,
        "m" | "mib" => 1024.0 * 1024.0,
        _ => return Err(EXPECTED.into()),
    };
    let number: f64 = number.trim().parse().map_err(|_| EXPECTED)?;
    let bytes = (unit * number) as usize;
    if (1..=64 * MIB).contains(&bytes) {
        Ok(bytes)
    } else {
        Err(EXPECTED.into())
    }
}

/// Reads `0.5` or `$0.50`.
pub fn parse_dollars(text: &str) -> Result<f64, String> {
    match text.trim().trim_start_matches('$').parse::<f64>() {
        Ok(dollars) if dollars.is_finite() && dollars > 0.0 => Ok(dollars),
        _ => Err("expected dollars above zero, such as 0.50".into()),
    }
}
