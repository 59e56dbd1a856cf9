//! Finds the process groups of a command's session. Programs such as `timeout` start their own.

use std::time::Instant;

use rustix::process::Pid;

/// Returns the groups of the session that had a living member at some time after `since`.
///
/// Hundreds of calls may be ending at once, so they share one scan of the process table.
#[cfg(target_os = "linux")]
pub fn groups_in_session(leader: Pid, since: Instant) -> Vec<Pid> {
    use std::cell::RefCell;

    thread_local! {
        static LATEST: RefCell<Option<linux::Table>> = const { RefCell::new(None) };
    }
    LATEST.with_borrow_mut(|latest| {
        latest.take_if(|table| table.read_at < since);
        let table = latest.get_or_insert_with(linux::Table::read);
        let groups = table.groups.get(&leader.as_raw_pid());
        groups
            .into_iter()
            .flatten()
            .copied()
            .filter_map(Pid::from_raw)
            .collect()
    })
}

/// Returns the leader's own group, if it has a member. Only Linux can list the others.
#[cfg(not(target_os = "linux"))]
pub fn groups_in_session(leader: Pid, _since: Instant) -> Vec<Pid> {
    match rustix::process::test_kill_process_group(leader) {
        Ok(()) => vec![leader],
        Err(_) => Vec::new(),
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::{BTreeSet, HashMap};
    use std::fs::DirEntry;
    use std::time::Instant;

    /// The living processes' groups, by session.
    pub struct Table {
        pub read_at: Instant,
        pub groups: HashMap<i32, BTreeSet<i32>>,
    }

    struct Membership {
        group: i32,
        session: i32,
    }

    impl Table {
        pub fn read() -> Self {
            let read_at = Instant::now();
            let mut groups: HashMap<_, BTreeSet<_>> = HashMap::new();
            for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
                if let Some(Membership { group, session }) = membership(&entry) {
                    groups.entry(session).or_default().insert(group);
                }
            }
            Self { read_at, groups }
        }
    }

    fn membership(entry: &DirEntry) -> Option<Membership> {
        entry.file_name().to_str()?.parse::<u32>().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // After the name come the state, the parent, the group and the session.
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        if fields.next()? == "Z" {
            return None;
        }
        Some(Membership {
            group: fields.nth(1)?.parse().ok()?,
            session: fields.next()?.parse().ok()?,
        })
    }
}
