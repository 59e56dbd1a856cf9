//! A command together with everything that it starts.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process_group, waitpid};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

use super::sessions::groups_in_session;

/// The time between SIGTERM and SIGKILL.
const GRACE_PERIOD: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The leaders of the running groups, so that a signal or a panic can kill them.
static RUNNING: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

/// The processes of one session. Dropping it while its command runs kills them all.
pub struct Group {
    leader: Pid,
    status: Option<ExitStatus>,
    /// A sandbox's `$TMPDIR`, which is deleted with the group.
    _temp_dir: Option<TempDir>,
}

fn running() -> MutexGuard<'static, BTreeSet<i32>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Kills every command that is still running, from any thread.
pub fn kill_every_group() {
    let now = Instant::now();
    for leader in running().iter().copied().filter_map(Pid::from_raw) {
        kill(leader, now);
    }
}

fn kill(leader: Pid, since: Instant) {
    let _ = kill_process_group(leader, Signal::KILL);
    for group in groups_in_session(leader, since) {
        let _ = kill_process_group(group, Signal::KILL);
    }
}

impl Group {
    /// Registers the group of a command that has just started.
    pub(super) fn new(leader: Pid, temp_dir: Option<TempDir>) -> Self {
        running().insert(leader.as_raw_pid());
        Self {
            leader,
            status: None,
            _temp_dir: temp_dir,
        }
    }

    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        if self.status.is_none()
            && let Some((_, status)) = waitpid(Some(self.leader), WaitOptions::NOHANG)?
        {
            self.status = Some(ExitStatus::from_raw(status.as_raw()));
            running().remove(&self.leader.as_raw_pid());
        }
        Ok(self.status)
    }

    /// Waits for the command itself. What it put in the background is left to run.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        if let Some(status) = self.try_wait()? {
            return Ok(status);
        }
        let mut exits = signal(SignalKind::child())?;
        loop {
            if let Some(status) = self.try_wait()? {
                return Ok(status);
            }
            exits.recv().await;
        }
    }

    /// Terminates the whole session, with SIGTERM and then SIGKILL.
    pub async fn end(&mut self) {
        let _ = kill_process_group(self.leader, Signal::TERM);
        let mut signalled = vec![self.leader];
        let deadline = Instant::now() + GRACE_PERIOD;
        loop {
            let since = Instant::now();
            tokio::time::sleep(POLL_INTERVAL).await;
            let groups = groups_in_session(self.leader, since);
            let has_exited = !matches!(self.try_wait(), Ok(None));
            if has_exited && groups.is_empty() {
                return;
            }
            if Instant::now() >= deadline {
                kill(self.leader, since);
                let _ = tokio::time::timeout(GRACE_PERIOD, self.wait()).await;
                return;
            }
            for group in groups {
                if !signalled.contains(&group) {
                    let _ = kill_process_group(group, Signal::TERM);
                    signalled.push(group);
                }
            }
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if self.status.is_none() {
            kill(self.leader, Instant::now());
            running().remove(&self.leader.as_raw_pid());
        }
    }
}
