//! Turns signals into a cancellation, and forces an exit if that takes too long.

use std::sync::Arc;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::exit;
use crate::mcp::refresh_delays_exit;
use crate::process::{SavedModes, kill_every_group};
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};

/// Longer than tools and servers can take to end. Only a blocked read or write lasts this long.
const FORCED_EXIT_TIMEOUT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(20);
/// Rust's usual status after a panic.
const PANIC_EXIT: i32 = 101;

/// Reports a failure to create a thread or a descriptor that is needed at startup.
pub fn cannot_start(cause: std::io::Error) -> Error {
    Error::failed(ErrorKind::System, format!("cannot start: {cause}"))
        .hint("check the limits on processes and open files")
}

/// Starts watching for signals, and returns the cancellation that they trigger.
pub fn watch() -> Result<Cancellation> {
    let mut wanted = vec![SIGINT, SIGTERM, SIGQUIT, SIGXFSZ];
    if !ignores_hangups() {
        wanted.push(SIGHUP);
    }
    let signals = Signals::new(wanted).map_err(cannot_start)?;
    let cancellation = Cancellation::default();
    let requests = cancellation.clone();
    let modes = SavedModes::now().map(Arc::new);
    install_panic_hook(modes.clone());
    let watching = move || handle_signals(signals, &requests, modes.as_deref());
    std::thread::Builder::new()
        .spawn(watching)
        .map_err(cannot_start)?;
    Ok(cancellation)
}

/// Makes a panic kill running tools and restore the terminal. A release build does not unwind.
fn install_panic_hook(modes: Option<Arc<SavedModes>>) {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        clean_up(modes.as_deref());
        report(panic);
        // An abort could leave a core dump, with keys in it.
        signal_hook::low_level::exit(PANIC_EXIT);
    }));
}

/// Kills running tools and restores the terminal, before an exit that runs no destructors.
fn clean_up(modes: Option<&SavedModes>) {
    kill_every_group();
    if let Some(modes) = modes {
        modes.restore();
    }
}

fn handle_signals(mut signals: Signals, cancellation: &Cancellation, modes: Option<&SavedModes>) {
    let mut queued = None;
    while let Some(signal) = queued.take().or_else(|| signals.forever().next()) {
        let kind = match signal {
            SIGINT => ErrorKind::Sigint,
            SIGTERM => ErrorKind::Sigterm,
            SIGQUIT => ErrorKind::Sigquit,
            SIGHUP => ErrorKind::Sighup,
            // Caught only so that a write past the limit on file size fails, as on a full disk.
            _ => continue,
        };
        cancellation.request(Error::interrupted(kind));
        let began = Instant::now();
        // A chat withdraws the request once its turn has ended.
        while let Err(reason) = cancellation.check() {
            if began.elapsed() > FORCED_EXIT_TIMEOUT && !refresh_delays_exit(began) {
                clean_up(modes);
                signal_hook::low_level::exit(exit::code_of(&reason).into());
            }
            std::thread::sleep(POLL);
        }
        // Pressing Ctrl-C again while a turn was ending must not end the chat too.
        queued = signals
            .pending()
            .find(|signal| ![SIGINT, SIGXFSZ].contains(signal));
    }
}

/// Returns whether the process inherited an ignored SIGHUP, as under `nohup`.
fn ignores_hangups() -> bool {
    // SAFETY: with no new action given, the call only fills in `current`, which may be zeroes.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::io::Write;
    use std::path::Path;
    use std::process::Command;

    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    use rustix::termios::{LocalModes, tcgetattr};
    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::process::{Launch, Stdin};

    const CHILD_FOLDER: &str = "PANIC_TEST_FOLDER";

    /// Turns off the echo of a new terminal, starts a tool, and panics.
    async fn panic_during_a_call(folder: &Path) -> ! {
        rustix::process::setsid().unwrap();
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&master).unwrap();
        unlockpt(&master).unwrap();
        let path = ptsname(&master, Vec::new()).unwrap().into_string().unwrap();
        let terminal = File::options().read(true).write(true).open(path).unwrap();
        rustix::process::ioctl_tiocsctty(&terminal).unwrap();
        std::panic::set_hook(Box::new(move |panic| {
            let modes = tcgetattr(&terminal).unwrap().local_modes;
            let echo = modes.contains(LocalModes::ECHO);
            writeln!(std::io::stderr(), "{panic}, echo: {echo}").unwrap();
        }));
        watch().unwrap();

        let saved = SavedModes::now().unwrap();
        saved
            .change(|modes| modes.local_modes -= LocalModes::ECHO)
            .unwrap();
        let script = "exec 3> fifo; echo; sleep 30; echo survived >&3";
        let launch = Launch {
            argv: &["sh", "-c", script].map(String::from),
            without_shell: None,
            env: std::env::vars_os().collect(),
            cwd: folder,
            sandbox: None,
        };
        let mut tool = launch.spawn(Stdin::Null).unwrap();
        tool.stdout.read_u8().await.unwrap();
        // As in a release build, no destructor may do the hook's work.
        std::mem::forget(tool);
        panic!("a bug");
    }

    /// The hook ends its process, so the test runs itself again as a child.
    #[tokio::test]
    async fn a_panic_kills_the_tools_and_restores_the_terminal() {
        if let Some(folder) = std::env::var_os(CHILD_FOLDER) {
            panic_during_a_call(Path::new(&folder)).await;
        }
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("fifo");
        assert!(
            Command::new("mkfifo")
                .arg(&fifo)
                .status()
                .unwrap()
                .success()
        );
        // Without a writer, opening the reader would block.
        let writer = File::options().read(true).write(true).open(&fifo).unwrap();
        let reader = File::open(&fifo).unwrap();

        let child = Command::new(std::env::current_exe().unwrap())
            .arg("a_panic_kills_the_tools_and_restores_the_terminal")
            .env(CHILD_FOLDER, folder.path())
            .output()
            .unwrap();
        let stderr = String::from_utf8_lossy(&child.stderr);
        assert!(stderr.contains("a bug, echo: true"), "{stderr}");
        assert_eq!(child.status.code(), Some(101));
        drop(writer);
        assert_eq!(std::io::read_to_string(reader).unwrap(), "");
    }
}
