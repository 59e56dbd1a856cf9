//! Confines a command with Landlock and seccomp, or refuses to run it.

use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tokio::process::Command;

/// What a command may use beyond the system's folders, its working folder and its `$TMPDIR`.
/// Relative paths start at the working folder.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Sandbox {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
}

impl std::fmt::Display for Sandbox {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(if self.network {
            "with network"
        } else {
            "no network"
        })?;
        self.read
            .iter()
            .try_for_each(|path| write!(formatter, ", reads {}", path.display()))?;
        self.write
            .iter()
            .try_for_each(|path| write!(formatter, ", writes {}", path.display()))
    }
}

#[cfg(not(target_os = "linux"))]
impl Sandbox {
    pub(super) fn confine(&self, _: &mut Command, _: &Path) -> io::Result<TempDir> {
        Err(io::Error::other(
            "its `sandbox` cannot be enforced: that needs Linux",
        ))
    }
}

#[cfg(target_os = "linux")]
impl Sandbox {
    /// Returns the command's `$TMPDIR`.
    pub(super) fn confine(&self, command: &mut Command, cwd: &Path) -> io::Result<TempDir> {
        let unenforceable = |cause| {
            io::Error::other(format!(
                "its `sandbox` cannot be enforced (it needs Linux 6.2 or later, with Landlock on): {cause}"
            ))
        };
        let scratch = tempfile::Builder::new().prefix("atlas-tools-").tempdir()?;
        let mut files = Some(linux::file_rules(self, cwd, scratch.path()).map_err(unenforceable)?);
        let sockets = linux::socket_filter(self.network).map_err(unenforceable)?;
        let restrict = move || {
            let enforced = files
                .take()
                .and_then(|files| files.restrict_self().ok())
                .is_some_and(|status| status.ruleset != landlock::RulesetStatus::NotEnforced);
            if enforced && seccompiler::apply_filter(&sockets).is_ok() {
                Ok(())
            } else {
                Err(io::Error::from_raw_os_error(libc::EPERM))
            }
        };
        // SAFETY: the rules were built before the fork; the child only makes the calls that apply them.
        unsafe { command.env("TMPDIR", scratch.path()).pre_exec(restrict) };
        Ok(scratch)
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::BTreeMap;
    use std::path::{Path, PathBuf};

    use landlock::{
        ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
        RulesetCreatedAttr, Scope, path_beneath_rules,
    };
    use seccompiler::{
        BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
        SeccompRule,
    };

    use super::Sandbox;

    type Built<T> = Result<T, Box<dyn std::error::Error>>;

    /// The first version that also governs truncation.
    const NEEDED: ABI = ABI::V3;

    /// Not all of `/proc`, where root could read other processes' environments.
    const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /nix /snap /sys /run/systemd/resolve \
        /dev/urandom /dev/random /dev/zero /proc/cpuinfo /proc/meminfo /proc/stat /proc/loadavg /proc/uptime";

    pub fn file_rules(sandbox: &Sandbox, cwd: &Path, scratch: &Path) -> Built<RulesetCreated> {
        let from_cwd =
            |paths: &[PathBuf]| paths.iter().map(|path| cwd.join(path)).collect::<Vec<_>>();
        let read = SYSTEM
            .split_whitespace()
            .map(PathBuf::from)
            .chain([cwd.into()])
            .chain(from_cwd(&sandbox.read));
        let write = [scratch.into(), "/dev/null".into()]
            .into_iter()
            .chain(from_cwd(&sandbox.write));
        let ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(NEEDED))?
            .set_compatibility(CompatLevel::BestEffort)
            .scope(Scope::Signal)?;
        let readable = ruleset
            .create()?
            .add_rules(path_beneath_rules(read, AccessFs::from_read(NEEDED)))?;
        Ok(readable.add_rules(path_beneath_rules(write, AccessFs::from_all(NEEDED)))?)
    }

    /// Unix sockets stay closed even with `network`: a daemon behind one would act outside the sandbox.
    pub fn socket_filter(network: bool) -> Built<BpfProgram> {
        let when = |argument, comparison, value: i32| -> Built<Vec<SeccompRule>> {
            Ok(vec![SeccompRule::new(vec![SeccompCondition::new(
                argument,
                SeccompCmpArgLen::Dword,
                comparison,
                value.try_into()?,
            )?])?])
        };
        let denied = [
            (
                libc::SYS_socket,
                if network {
                    when(0, SeccompCmpOp::Eq, libc::AF_UNIX)?
                } else {
                    Vec::new()
                },
            ),
            // Half of a datagram pair can still send to any named socket. The mask also takes in SOCK_RAW.
            (
                libc::SYS_socketpair,
                when(1, SeccompCmpOp::MaskedEq(0xe), libc::SOCK_DGRAM)?,
            ),
            (libc::SYS_io_uring_setup, Vec::new()),
        ];
        // The x32 interface reaches the same calls under other numbers.
        let x32 = denied
            .iter()
            .filter(|_| cfg!(target_arch = "x86_64"))
            .map(|(call, rules)| (call | 0x4000_0000, rules.clone()));
        let rules: BTreeMap<_, _> = x32.chain(denied.clone()).collect();
        let refusal = SeccompAction::Errno(libc::EACCES.try_into()?);
        Ok(SeccompFilter::new(
            rules,
            SeccompAction::Allow,
            refusal,
            std::env::consts::ARCH.try_into()?,
        )?
        .try_into()?)
    }
}
