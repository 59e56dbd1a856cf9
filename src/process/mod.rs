//! Runs a command so that it can always be ended, and never fills memory or hangs on a pipe.

mod capture;
mod group;
mod sandbox;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

pub use self::capture::Capture;
pub use self::group::{Group, kill_every_group};
pub use self::sandbox::Sandbox;

/// How long output may still arrive after the command has exited. A background child can hold the
/// pipes open for ever.
const LINGER: Duration = Duration::from_millis(100);
const READ_SIZE: usize = 64 * 1024;

pub struct Launch<'a> {
    pub argv: &'a [String],
    pub env: Vec<(OsString, OsString)>,
    pub cwd: &'a Path,
    pub sandbox: Option<&'a Sandbox>,
}

#[derive(Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// We ended it.
    Halted,
}

impl Exit {
    fn of(status: ExitStatus) -> Self {
        status
            .code()
            .map_or_else(|| Self::Signal(status.signal().unwrap_or(0)), Self::Code)
    }
}

impl Launch<'_> {
    /// Starts the command in a session of its own, with piped output.
    pub fn start(self, stdin: Stdio) -> io::Result<Group> {
        let (program, arguments) = self
            .argv
            .split_first()
            .ok_or_else(|| io::Error::other("the command is empty"))?;
        if !self.cwd.is_dir() {
            return Err(io::Error::other(format!(
                "its working folder {} does not exist",
                self.cwd.display()
            )));
        }
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(self.cwd)
            .env_clear()
            .envs(self.env)
            .env("PWD", self.cwd);
        command
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let scratch = self
            .sandbox
            .map(|sandbox| sandbox.confine(&mut command, self.cwd))
            .transpose()?;
        Group::spawn(command, scratch)
    }

    /// Runs the command to its end, or until `halt`.
    pub async fn run(
        self,
        stdin: Option<&str>,
        out: &mut dyn Write,
        err: &mut dyn Write,
        halt: impl Future<Output = ()>,
    ) -> io::Result<Exit> {
        let mut group = self.start(if stdin.is_some() {
            Stdio::piped()
        } else {
            Stdio::null()
        })?;
        let (feed, stdout, stderr) = (
            group.child.stdin.take(),
            group.child.stdout.take(),
            group.child.stderr.take(),
        );
        let feeding = async {
            if let (Some(mut pipe), Some(text)) = (feed, stdin) {
                // A command is free not to read its input.
                let _ = pipe.write_all(text.as_bytes()).await;
            }
        };
        let pipes = async { tokio::join!(feeding, drain(stdout, out), drain(stderr, err)) };
        let ending = async {
            tokio::select! {
                // If we were held up, a command that ended in time has not timed out.
                biased;
                status = group.wait() => status.map(Exit::of),
                () = halt => {
                    group.end().await;
                    Ok(Exit::Halted)
                }
            }
        };
        tokio::pin!(pipes, ending);
        tokio::select! {
            _ = &mut pipes => ending.await,
            exit = &mut ending => {
                let _ = tokio::time::timeout(LINGER, pipes).await;
                exit
            }
        }
    }
}

/// Runs a command from the user's own settings, with our environment and stderr, and keeps the start of
/// its output. Dropped, it is killed.
pub async fn output_of(
    program: &str,
    arguments: &[String],
    on_terminal: bool,
) -> io::Result<(ExitStatus, Vec<u8>)> {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped());
    let mut group = if on_terminal {
        Group::spawn_on_terminal(command)
    } else {
        Group::spawn(command, None)
    }?;
    let mut output = Vec::new();
    if let Some(pipe) = &mut group.child.stdout {
        pipe.take(READ_SIZE as u64).read_to_end(&mut output).await?;
    }
    drain(group.child.stdout.take(), &mut io::sink()).await;
    Ok((group.wait().await?, output))
}

/// Copies until either side closes. Dropping the pipe then tells the writer.
async fn drain(pipe: Option<impl AsyncRead + Unpin>, sink: &mut dyn Write) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = Vec::with_capacity(READ_SIZE);
    while pipe.read_buf(&mut buffer).await.is_ok_and(|read| read > 0)
        && sink.write_all(&buffer).is_ok()
    {
        buffer.clear();
    }
}

/// Keeps other processes of this user, tools among them, from reading the key out of `/proc`.
pub fn hide_own_environment() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
}
