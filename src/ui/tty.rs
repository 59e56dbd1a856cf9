//! The controlling terminal, which is there even when every standard stream is redirected.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;

use rustix::termios::{
    self, LocalModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios,
};

use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, Status};

pub struct Tty(File);

/// The terminal's modes as they were found. They come back when this is dropped.
pub struct SavedModes {
    terminal: File,
    modes: Termios,
    is_due: bool,
}

pub fn lost(cause: impl std::fmt::Display) -> Error {
    Error::new(
        Status::Interrupted,
        ErrorKind::Terminal,
        format!("the terminal was lost: {cause}"),
    )
}

impl Tty {
    pub fn open() -> Option<Self> {
        OpenOptions::new()
            .read(true)
            .write(true)
            .open("/dev/tty")
            .ok()
            .map(Self)
    }

    /// Columns and rows.
    pub fn size(&self) -> (usize, usize) {
        super::screen::size_of(&self.0)
    }

    pub fn write(&self, text: &str) -> Result<()> {
        (&self.0).write_all(text.as_bytes()).map_err(lost)
    }

    pub fn discard_input(&self) {
        let _ = termios::tcflush(&self.0, QueueSelector::IFlush);
    }

    /// Shows `question`, and waits for one of `keys` that is typed after it.
    pub fn choose(&self, question: &str, keys: &[u8], stop: &Cancellation) -> Result<u8> {
        let saved = SavedModes::of(self.0.try_clone().map_err(lost)?).map_err(lost)?;
        let mut modes = saved.modes.clone();
        modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        // A read gives up after a tenth of a second, so that a request to stop is seen.
        (
            modes.special_codes[SpecialCodeIndex::VMIN],
            modes.special_codes[SpecialCodeIndex::VTIME],
        ) = (0, 1);
        termios::tcsetattr(&self.0, OptionalActions::Now, &modes).map_err(lost)?;
        termios::tcflush(&self.0, QueueSelector::IFlush).map_err(lost)?;
        self.write(question)?;
        loop {
            stop.check()?;
            let mut typed = [0; 256];
            let read = (&self.0).read(&mut typed).map_err(lost)?;
            // An arrow key ends in a letter, and pasted text has many. Neither is an answer.
            match typed[..read] {
                [] => termios::tcgetattr(&self.0)
                    .map(drop)
                    .map_err(|cause| stop.check().err().unwrap_or(lost(cause)))?,
                [key] | [key, b'\n' | b'\r'] if keys.contains(&key.to_ascii_lowercase()) => {
                    return Ok(key.to_ascii_lowercase());
                }
                _ => {}
            }
        }
    }
}

impl SavedModes {
    fn of(terminal: File) -> io::Result<Self> {
        Ok(Self {
            modes: termios::tcgetattr(&terminal)?,
            terminal,
            is_due: true,
        })
    }

    pub fn now() -> Option<Self> {
        Self::of(Tty::open()?.0).ok()
    }

    /// Leaves the terminal as it is now, which may be a pager's doing.
    pub fn discard(mut self) {
        self.is_due = false;
    }
}

impl Drop for SavedModes {
    fn drop(&mut self) {
        // A background job that sets the modes is suspended.
        // SAFETY: both only read. Unlike rustix's, they can return 0, for a group from outside a container.
        if self.is_due && unsafe { libc::tcgetpgrp(self.terminal.as_raw_fd()) == libc::getpgrp() } {
            let _ = termios::tcsetattr(&self.terminal, OptionalActions::Now, &self.modes);
        }
    }
}
