//! A command together with everything that it starts.

use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::process::{Child, Command};

/// The time between asking processes to end and making them.
const GRACE: Duration = Duration::from_secs(1);

/// Dropped while its command runs, it kills them all.
pub struct Group {
    pub child: Child,
    leader: Option<Pid>,
    /// A sandbox's `$TMPDIR`, which goes when the group does.
    _scratch: Option<TempDir>,
}

impl Group {
    pub(super) fn spawn(mut command: Command, scratch: Option<TempDir>) -> io::Result<Self> {
        // With no controlling terminal, a password prompt fails at once and does not hang.
        // SAFETY: `setsid` is one system call, which may be made between fork and exec.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        let child = command.spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self {
            child,
            leader,
            _scratch: scratch,
        })
    }

    /// A command that shares our terminal, and so our group: only it can be killed.
    pub(super) fn spawn_on_terminal(mut command: Command) -> io::Result<Self> {
        Ok(Self {
            child: command.kill_on_drop(true).spawn()?,
            leader: None,
            _scratch: None,
        })
    }

    /// Waits for the command itself. What it put in the background on purpose is left to run.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await.inspect(|_| self.leader = None)
    }

    /// Ends the whole group, politely and then by force.
    pub async fn end(&mut self) {
        let Some(leader) = self.leader else { return };
        signal(leader, Signal::TERM);
        let deadline = Instant::now() + GRACE;
        while Instant::now() < deadline
            && (matches!(self.child.try_wait(), Ok(None)) || !groups_in_session(leader).is_empty())
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        signal(leader, Signal::KILL);
        let _ = tokio::time::timeout(GRACE, self.wait()).await;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.leader {
            signal(leader, Signal::KILL);
        }
    }
}

fn signal(leader: Pid, signal: Signal) {
    for group in groups_in_session(leader)
        .into_iter()
        .filter(|&group| group != leader)
        .chain([leader])
    {
        let _ = kill_process_group(group, signal);
    }
}

/// The living processes, each as its parent, its group and its session.
#[cfg(target_os = "linux")]
fn processes() -> impl Iterator<Item = [i32; 3]> {
    let read = |entry: std::fs::DirEntry| {
        entry.file_name().to_str()?.parse::<u32>().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        fields.next().filter(|state| *state != "Z")?;
        fields
            .take(3)
            .filter_map(|number| number.parse().ok())
            .collect::<Vec<_>>()
            .try_into()
            .ok()
    };
    std::fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(read)
}

/// For when the owners of the groups cannot get to them. Only Linux can find them.
pub fn kill_every_group() {
    #[cfg(target_os = "linux")]
    {
        // SAFETY: it only reads. Unlike rustix's, it can return 0, for a session from outside a container.
        let (ours, own_session) = (rustix::process::getpid().as_raw_pid(), unsafe {
            libc::getsid(0)
        });
        let started =
            processes().filter(|[parent, _, session]| *parent == ours && *session != own_session);
        started
            .filter_map(|[.., session]| Pid::from_raw(session))
            .for_each(|leader| signal(leader, Signal::KILL));
    }
}

/// The process groups with a living member. Programs such as `timeout` start groups of their own.
#[cfg(target_os = "linux")]
fn groups_in_session(leader: Pid) -> Vec<Pid> {
    let groups = processes()
        .filter(|[.., session]| *session == leader.as_raw_pid())
        .map(|[_, group, _]| group);
    groups
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .filter_map(Pid::from_raw)
        .collect()
}

#[cfg(not(target_os = "linux"))]
fn groups_in_session(leader: Pid) -> Vec<Pid> {
    rustix::process::test_kill_process_group(leader)
        .map(|()| leader)
        .into_iter()
        .collect()
}
