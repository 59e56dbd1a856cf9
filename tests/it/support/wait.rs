//! Waiting for what another process does.

use std::process::Command;
use std::time::{Duration, Instant};

/// Only keeps a broken test from hanging.
const LIMIT: Duration = Duration::from_secs(30);

/// Returns once `holds` does. `what` names the thing that is awaited, in case it never comes.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < LIMIT, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether the process runs. One that has ended but was not yet waited for does not count.
#[track_caller]
pub fn is_running(pid: &str) -> bool {
    let pid = pid.trim();
    assert!(pid.parse::<u32>().is_ok(), "{pid:?} is not a process id");
    let listed = Command::new("ps")
        .args(["-o", "stat=", "-p", pid])
        .output()
        .unwrap();
    let state = listed.stdout.trim_ascii();
    !state.is_empty() && !state.starts_with(b"Z")
}
