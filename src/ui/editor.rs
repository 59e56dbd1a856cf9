//! Reads a line, with editing and history.

use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use super::tty::{SavedModes, Tty, lost};
use crate::config::Environment;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};

const END_BRACKETED_PASTE: &str = "\x1b[?2004l\r\n";

pub struct Editor {
    lines: DefaultEditor,
    history: Option<PathBuf>,
}

pub enum Typed {
    Line(String),
    /// Ctrl-C.
    Interrupt,
    /// Ctrl-D, or the end of the input.
    End,
}

impl Editor {
    /// Reads the terminal itself if `on_tty`, and else stdin. Earlier lines are kept in `history`.
    pub fn new(on_tty: bool, history: Option<PathBuf>) -> Result<Self> {
        let behavior = if on_tty {
            Behavior::PreferTerm
        } else {
            Behavior::Stdio
        };
        let config = Config::builder()
            .behavior(behavior)
            .max_history_size(1000)
            .map_err(lost)?
            .build();
        let mut lines = DefaultEditor::with_config(config).map_err(lost)?;
        // Without its history, the editor still works.
        let _ = history.as_ref().map(|path| lines.load_history(path));
        Ok(Self { lines, history })
    }

    pub fn read(&mut self, prompt: &str, start: &str) -> Result<Typed> {
        match self.lines.readline_with_initial(prompt, (start, "")) {
            Ok(line) => Ok(Typed::Line(line)),
            Err(ReadlineError::Interrupted) => Ok(Typed::Interrupt),
            Err(ReadlineError::Eof) => Ok(Typed::End),
            Err(ReadlineError::Io(cause)) if cause.kind() == std::io::ErrorKind::InvalidData => {
                Err(Error::usage(ErrorKind::Input, "the input is not UTF-8")
                    .hint("convert it, or set the terminal to UTF-8"))
            }
            Err(cause) => Err(lost(cause)),
        }
    }

    /// As `read`, but a request to stop ends the wait.
    pub async fn read_unless_stopped(
        mut self,
        prompt: &'static str,
        stop: &Cancellation,
    ) -> Result<(Self, Typed)> {
        let modes = (!prompt.is_empty()).then(SavedModes::now).flatten();
        let reading =
            tokio::task::spawn_blocking(move || self.read(prompt, "").map(|typed| (self, typed)));
        let read = stop
            .unless_stopped(async { reading.await.map_err(lost)? })
            .await;
        if read.is_err() && modes.is_some() {
            // The editor's thread is abandoned, and with it, its own tidying up.
            let _ = Tty::open().map(|tty| tty.write(END_BRACKETED_PASTE));
        }
        drop(modes);
        read
    }

    pub fn remember(&mut self, line: &str) {
        let _ = self.lines.add_history_entry(line);
        if let Some(path) = &self.history {
            let _ = path.parent().map(Environment::make_private);
            let _ = self.lines.append_history(path);
        }
    }
}
