//! Standard output and standard error, and what each can show.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::os::fd::AsFd;

use clap::ColorChoice;
use serde::Serialize;

use super::diagnostic;
use super::markdown::fold;
use super::style::{ATTENTION, DIM, Palette};
use crate::text::escaped_json;
use crate::types::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

#[derive(Clone, Copy, Debug)]
pub struct Screen {
    pub out: Stream,
    pub err: Stream,
    pub verbosity: Verbosity,
    /// For the terminal itself, wherever the two streams go.
    pub(super) tty_palette: Palette,
    /// The terminal cannot move its cursor or style its text.
    pub(super) dumb: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Stream {
    pub is_terminal: bool,
    pub(super) palette: Palette,
}

/// Columns and rows.
pub fn size_of(terminal: impl AsFd) -> (usize, usize) {
    let size = rustix::termios::tcgetwinsize(terminal)
        .ok()
        .filter(|size| size.ws_col > 0 && size.ws_row > 0);
    size.map_or((80, 24), |size| (size.ws_col.into(), size.ws_row.into()))
}

impl Screen {
    pub fn new(colour: ColorChoice, verbosity: Verbosity) -> Self {
        let dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let unwanted = dumb || std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let stream = |is_terminal: bool| {
            let coloured = colour == ColorChoice::Always
                || (colour == ColorChoice::Auto && is_terminal && !unwanted);
            Stream {
                is_terminal,
                palette: Palette { coloured },
            }
        };
        let (out, err) = (
            stream(stdout().is_terminal()),
            stream(stderr().is_terminal()),
        );
        Self {
            out,
            err,
            verbosity,
            tty_palette: stream(true).palette,
            dumb,
        }
    }

    /// Writes to stdout as it is: for our own text, and for what is already harmless.
    pub fn print(&self, text: &str) -> Result<()> {
        let mut out = stdout().lock();
        out.write_all(text.as_bytes())
            .and_then(|()| out.flush())
            .map_err(Error::output)
    }

    /// One line of JSON.
    pub fn print_json(&self, value: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_string(value).map_err(|cause| Error::output(cause.into()))?;
        if self.out.is_terminal {
            line = escaped_json(&line);
        }
        line.push('\n');
        self.print(&line)
    }

    /// A remark that `-q` silences.
    pub fn note(&self, text: &str) {
        if self.verbosity > Verbosity::Quiet {
            self.remark(text);
        }
    }

    /// A remark without which the run would make no sense.
    pub fn remark(&self, text: &str) {
        self.tell_line(
            &self
                .err
                .palette
                .paint(DIM, &fold(text, self.prose_columns(), "")),
        );
    }

    pub fn warn(&self, text: &str) {
        self.tell_line(&format!(
            "{} {}",
            self.err.palette.paint(ATTENTION, "warning:"),
            fold(text, self.prose_columns(), "         ")
        ));
    }

    pub fn error(&self, error: &Error) {
        self.tell_line(&diagnostic::render(
            error,
            self.err.palette,
            self.prose_columns(),
        ));
    }

    /// A run goes on without its stderr.
    pub(super) fn tell(&self, text: &str) {
        let _ = stderr().write_all(text.as_bytes());
    }

    pub(super) fn tell_line(&self, line: &str) {
        self.tell(&format!("{line}\n"));
    }

    /// In a log, a sentence stays on one line, where it can be searched for.
    pub(super) fn prose_columns(&self) -> usize {
        if self.err.is_terminal {
            size_of(stderr()).0
        } else {
            usize::MAX
        }
    }

    /// How wide a line of progress may be.
    pub(super) fn err_columns(&self) -> usize {
        if self.err.is_terminal {
            size_of(stderr()).0
        } else {
            200
        }
    }

    /// How wide a listing may be. A program that reads one gets all of it.
    pub fn out_columns(&self) -> usize {
        if self.out.is_terminal {
            size_of(stdout()).0
        } else {
            usize::MAX
        }
    }

    /// Whether stderr may hold lines that are redrawn.
    pub(super) fn animates(&self) -> bool {
        self.err.is_terminal && !self.dumb && self.verbosity > Verbosity::Quiet
    }
}
