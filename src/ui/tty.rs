//! The controlling terminal, which is there even when every standard stream is redirected.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, ExitStatus};

use rustix::termios::{self, LocalModes, QueueSelector, SpecialCodeIndex};

use super::screen::Size;
use crate::process::{SavedModes, open_terminal};
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, Status};

/// The terminal, for asking questions on.
pub struct Tty(File);

/// The error for a terminal that can no longer be used.
pub fn lost(cause: impl Display) -> Error {
    let message = format!("the terminal was lost: {cause}");
    Error::new(Status::Interrupted, ErrorKind::Terminal, message)
}

impl Tty {
    /// None if the process has no terminal.
    pub fn open() -> Option<Self> {
        open_terminal().ok().map(Self)
    }

    pub fn size(&self) -> Size {
        Size::of(&self.0)
    }

    pub fn write(&self, text: &str) -> Result<()> {
        (&self.0).write_all(text.as_bytes()).map_err(lost)
    }

    /// Drops what has been typed and not read.
    pub fn discard_input(&self) {
        let _ = termios::tcflush(&self.0, QueueSelector::IFlush);
    }

    /// Shows `question`, and waits for one of `keys` that is typed after it.
    pub async fn choose(
        &self,
        question: &str,
        keys: &[u8],
        cancellation: &Cancellation,
    ) -> Result<u8> {
        let saved = SavedModes::now().ok_or_else(|| lost("its modes cannot be read"))?;
        let changed = saved.change(|modes| {
            modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
            // A read gives up after a tenth of a second, so that a request to stop is seen.
            modes.special_codes[SpecialCodeIndex::VMIN] = 0;
            modes.special_codes[SpecialCodeIndex::VTIME] = 1;
        });
        changed.map_err(lost)?;
        self.discard_input();
        self.write(question)?;
        loop {
            cancellation.check()?;
            let typed = self.read().await;
            cancellation.check()?;
            // An arrow key ends in a letter, and pasted text has many. Neither is an answer.
            if let [key] | [key, b'\n' | b'\r'] = typed.map_err(lost)?.to_ascii_lowercase()[..]
                && keys.contains(&key)
            {
                return Ok(key);
            }
        }
    }

    /// Runs the user's own `command` on a file, and lends it the terminal.
    pub async fn open_with(&self, command: &str, path: &Path) -> io::Result<ExitStatus> {
        let mut shell = Command::new("sh");
        shell
            .arg("-c")
            .arg(format!("{command} \"$1\""))
            .arg("sh")
            .arg(path);
        shell.stdin(self.0.try_clone()?);
        shell.stdout(self.0.try_clone()?);
        shell.stderr(self.0.try_clone()?);
        tokio::task::spawn_blocking(move || shell.status()).await?
    }

    /// What has been typed, which may be nothing.
    async fn read(&self) -> io::Result<Vec<u8>> {
        let mut terminal = self.0.try_clone()?;
        let reading = move || {
            let mut typed = vec![0; 256];
            let length = terminal.read(&mut typed)?;
            typed.truncate(length);
            // A terminal that has hung up also reads as nothing, but fails here.
            termios::tcgetattr(&terminal)?;
            Ok(typed)
        };
        tokio::task::spawn_blocking(reading).await?
    }
}
