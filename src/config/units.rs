//! Durations and sizes as people write them.

use std::time::Duration;

/// `500ms`, `2m`, or a number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text.trim()).ok(),
    };
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| "expected a time above zero, such as 500ms, 30s or 2m".into())
}

/// `1MiB`, `64 kB`, or a number of bytes.
pub fn parse_size(text: &str) -> Result<usize, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match unit {
        "" | "b" => Some(1.0),
        "kb" => Some(1e3),
        "mb" => Some(1e6),
        "k" | "kib" => Some(1024.0),
        "m" | "mib" => Some(1024.0 * 1024.0),
        _ => None,
    };
    let bytes = unit
        .zip(number.trim().parse::<f64>().ok())
        .map(|(unit, number)| (unit * number) as usize);
    bytes
        .filter(|bytes| (1..=64 * crate::text::MIB).contains(bytes))
        .ok_or_else(|| "expected a size from 1 byte to 64MiB, such as 4096 or \"64KiB\"".into())
}
