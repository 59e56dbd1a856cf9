//! Writes a command's input, reads its output, and waits for it to exit.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use futures_util::future::maybe_done;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::group::Group;
use super::spawn::{Launch, Spawned, Stdin};

/// How often a command whose pipes are still open is checked for having exited.
const EXIT_POLL: Duration = Duration::from_millis(250);
/// How many polls in a row may bring no output before reading stops.
const MAX_SILENT_POLLS: u32 = 6;
/// A job in the background may never fall silent.
const MAX_POLLS_AFTER_EXIT: u32 = 10;
/// How long to keep reading the buffered output of a command that has exited.
const FINAL_READ_TIMEOUT: Duration = Duration::from_millis(100);
const MIN_READ_BYTES: usize = 1024;
const MAX_READ_BYTES: usize = 64 * 1024;

/// Where one of a tool's outputs goes.
pub trait OutputSink {
    /// Takes the next bytes. After an error, the tool's pipe is closed.
    fn write(&self, bytes: &[u8]) -> io::Result<()>;

    /// Returns whether reading should pause, which makes the tool wait.
    fn is_full(&self) -> bool {
        false
    }
}

/// How long output is read after the command itself has exited. A job that it put in the
/// background may hold the pipes for ever.
#[derive(Clone, Copy, PartialEq)]
pub enum Linger {
    /// Until the pipes close, as in a shell.
    UntilClosed,
    /// Until they close, or fall silent, and at most for three seconds.
    UntilSilent,
}

/// What a command reads, and where its output goes.
pub struct Io<'a> {
    pub stdin: Option<&'a str>,
    pub stdout: &'a dyn OutputSink,
    pub stderr: &'a dyn OutputSink,
    pub linger: Linger,
}

/// How a command ended.
#[derive(Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// It was terminated because of a timeout or a cancellation.
    Terminated,
}

/// The outcome of running a command.
pub struct Finished {
    pub exit: Exit,
    /// A background process still held the pipes, so output may be missing.
    pub left_pipes_open: bool,
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        match status.code() {
            Some(code) => Self::Code(code),
            None => Self::Signal(status.signal().unwrap_or_default()),
        }
    }
}

/// Runs a command until it exits, or until `stop` resolves.
pub async fn run(
    launch: Launch<'_>,
    io: Io<'_>,
    stop: impl Future<Output = ()>,
) -> io::Result<Finished> {
    let stdin = if io.stdin.is_some() {
        Stdin::Piped
    } else {
        Stdin::Null
    };
    let Spawned {
        mut group,
        stdin,
        stdout,
        stderr,
    } = launch.spawn(stdin)?;
    let has_printed = Cell::new(false);
    let reading = async {
        tokio::join!(
            drain(stdout, io.stdout, &has_printed),
            drain(stderr, io.stderr, &has_printed)
        )
    };
    // `maybe_done` lets it be polled again after it has finished.
    let mut reading = std::pin::pin!(maybe_done(reading));
    let stops_when_silent = io.linger == Linger::UntilSilent;

    let ending = async {
        let mut left_pipes_open = false;
        tokio::select! {
            biased;
            () = &mut reading => {}
            () = exited_and_silent(&mut group, &has_printed), if stops_when_silent => {
                left_pipes_open = true;
            }
        }
        let exit = group.wait().await?.into();
        Ok(Finished {
            exit,
            left_pipes_open,
        })
    };
    tokio::select! {
        // If this process was suspended, a command that exited in time has not timed out.
        biased;
        finished = ending => return finished,
        () = stop => {}
        never = feed(stdin, io.stdin) => match never {},
    }

    if stops_when_silent && let Some(status) = group.try_wait()? {
        return Ok(Finished {
            exit: status.into(),
            left_pipes_open: true,
        });
    }
    // A command may print more output while it handles SIGTERM.
    let mut ending = std::pin::pin!(maybe_done(group.end()));
    tokio::select! {
        () = &mut reading => {}
        () = &mut ending => {}
    }
    ending.await;
    let _ = tokio::time::timeout(FINAL_READ_TIMEOUT, reading).await;
    Ok(Finished {
        exit: Exit::Terminated,
        left_pipes_open: false,
    })
}

/// Resolves once the command has exited and its output has stopped or has been read long enough.
async fn exited_and_silent(group: &mut Group, has_printed: &Cell<bool>) {
    let mut silent_polls = 0;
    let mut polls_after_exit = 0;
    while silent_polls < MAX_SILENT_POLLS && polls_after_exit < MAX_POLLS_AFTER_EXIT {
        tokio::time::sleep(EXIT_POLL).await;
        let is_running = matches!(group.try_wait(), Ok(None));
        polls_after_exit += u32::from(!is_running);
        silent_polls = if has_printed.take() || is_running {
            0
        } else {
            silent_polls + 1
        };
    }
}

/// Writes `text` and closes the pipe. It never resolves, as a command need not read its input.
async fn feed(pipe: Option<impl AsyncWrite + Unpin>, text: Option<&str>) -> Infallible {
    if let (Some(mut pipe), Some(text)) = (pipe, text) {
        let _ = pipe.write_all(text.as_bytes()).await;
    }
    std::future::pending().await
}

/// Copies until either side closes. Dropping the pipe then tells the writer.
async fn drain(mut pipe: impl AsyncRead + Unpin, sink: &dyn OutputSink, has_printed: &Cell<bool>) {
    // Most tools print little, and hundreds may be running.
    let mut buffer = Vec::with_capacity(MIN_READ_BYTES);
    while let Ok(1..) = pipe.read_buf(&mut buffer).await {
        has_printed.set(true);
        if sink.write(&buffer).is_err() {
            return;
        }
        let was_filled = buffer.len() == buffer.capacity();
        buffer.clear();
        if was_filled {
            buffer.reserve_exact(MAX_READ_BYTES);
        }
        while sink.is_full() {
            tokio::time::sleep(FINAL_READ_TIMEOUT).await;
        }
    }
}

/// Whether a user's helper command may prompt on the terminal.
#[derive(Clone, Copy, PartialEq)]
pub enum Attachment {
    /// It shares our terminal, and so our process group: only it can be killed.
    Terminal,
    /// It has a process group of its own, all of which is killed.
    Detached,
}

/// Runs a command from the user's own options or settings, with our environment and stderr, and
/// returns its status and the start of its output. Dropping the future kills it.
pub async fn output_of(
    argv: &[String],
    input: Option<&str>,
    attachment: Attachment,
) -> io::Result<(ExitStatus, Vec<u8>)> {
    let Some((program, arguments)) = argv.split_first() else {
        return Err(io::Error::other("the command is empty"));
    };
    let mut command = tokio::process::Command::new(program);
    command
        .args(arguments)
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    command.stdin(if input.is_some() {
        Stdio::piped()
    } else {
        Stdio::null()
    });
    if attachment == Attachment::Detached {
        command.process_group(0);
    }
    let mut child = command.spawn()?;
    let mut group = KillOnDrop(None);
    if attachment == Attachment::Detached {
        group.0 = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    }

    let stdin = child.stdin.take();
    let stdout = child.stdout.take();
    let mut output = Vec::new();
    let reading = async {
        if let Some(mut pipe) = stdout {
            let _ = (&mut pipe)
                .take(MAX_READ_BYTES as u64)
                .read_to_end(&mut output)
                .await;
            let _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await;
        }
    };
    let status = {
        let mut reading = std::pin::pin!(maybe_done(reading));
        let status = tokio::select! {
            status = child.wait() => status?,
            never = async { (&mut reading).await; std::future::pending::<Infallible>().await } => {
                match never {}
            }
            never = feed(stdin, input) => match never {},
        };
        // An agent that it started, as `gpg` does, may keep the pipe.
        let _ = tokio::time::timeout(FINAL_READ_TIMEOUT, reading).await;
        status
    };
    group.0 = None;
    Ok((status, output))
}

/// Kills a process group when dropped, unless the id has been cleared.
struct KillOnDrop(Option<Pid>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
