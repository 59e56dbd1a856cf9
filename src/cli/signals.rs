//! Turns signals into a request to stop, and makes sure that the process does.

use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use super::exit;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::ui::SavedModes;

/// Longer than tools and servers can take to end. Only a blocked read or write lasts this long.
const LAST_RESORT: Duration = Duration::from_secs(4);

pub fn cannot_start(cause: std::io::Error) -> Error {
    Error::new(
        Status::Failed,
        ErrorKind::System,
        format!("cannot start: {cause}"),
    )
    .hint("check the limits on processes and open files")
}

pub fn watch() -> Result<Cancellation> {
    let wanted = [SIGINT, SIGTERM, SIGQUIT, SIGXFSZ]
        .into_iter()
        .chain((!ignores_hangups()).then_some(SIGHUP));
    let mut signals = Signals::new(wanted).map_err(cannot_start)?;
    let (stop, mut modes) = (Cancellation::default(), SavedModes::now());
    let requests = stop.clone();
    let watching = move || {
        let mut queued = None;
        while let Some(signal) = queued.take().or_else(|| signals.forever().next()) {
            requests.request(Error::interrupted(match signal {
                SIGINT => ErrorKind::Sigint,
                SIGTERM => ErrorKind::Sigterm,
                SIGQUIT => ErrorKind::Sigquit,
                SIGHUP => ErrorKind::Sighup,
                // Caught only so that a write past the limit on file size fails, as on a full disk.
                _ => continue,
            }));
            let began = Instant::now();
            // A chat withdraws the request once its turn has ended.
            while let Err(reason) = requests.check() {
                if began.elapsed() > LAST_RESORT {
                    crate::process::kill_every_group();
                    drop(modes.take());
                    signal_hook::low_level::exit(exit::code_of(&reason).into());
                }
                std::thread::sleep(Duration::from_millis(20));
            }
            // Pressing Ctrl-C again while a turn was ending must not end the chat too.
            queued = signals
                .pending()
                .find(|signal| ![SIGINT, SIGXFSZ].contains(signal));
        }
    };
    std::thread::Builder::new()
        .spawn(watching)
        .map(|_| stop)
        .map_err(cannot_start)
}

/// As under `nohup`.
fn ignores_hangups() -> bool {
    // SAFETY: with no new action given, the call only fills in `current`, for which zeroes are valid.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}
