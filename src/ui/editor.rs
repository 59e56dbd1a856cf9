//! Reads a line, with editing and history.

use std::io::ErrorKind::InvalidData;
use std::path::PathBuf;

use rustyline::error::ReadlineError;
use rustyline::{Behavior, Cmd, Config, DefaultEditor, KeyCode, KeyEvent, Modifiers};

use super::tty::{Tty, terminal_error};
use crate::config::Environment;
use crate::process::SavedModes;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};

const END_BRACKETED_PASTE: &str = "\x1b[?2004l\r\n";
const MAX_HISTORY_LINES: usize = 1000;

/// A line editor, in which Alt-Enter starts a new line.
pub struct Editor {
    lines: DefaultEditor,
    /// Empty where nobody is prompted.
    prompt: &'static str,
    history: Option<PathBuf>,
}

pub enum LineInput {
    Line(String),
    /// Ctrl-C.
    Interrupt,
    /// Ctrl-D, or the end of the input.
    End,
}

/// Asks for one line on the terminal, prefilled with `start`. Ctrl-D gives an empty line.
pub async fn read_line(
    prompt: &'static str,
    start: &str,
    cancellation: &Cancellation,
) -> Result<String> {
    let editor = Editor::new(Behavior::PreferTerm, prompt)?;
    match editor.read_from(start.to_owned(), cancellation).await? {
        (_, LineInput::Line(line)) => Ok(line),
        (_, LineInput::End) => Ok(String::new()),
        (_, LineInput::Interrupt) => Err(Error::interrupted(ErrorKind::Sigint)),
    }
}

impl Editor {
    /// Reads the lines of stdin, with no prompt.
    pub fn on_stdin() -> Result<Self> {
        Self::new(Behavior::Stdio, "")
    }

    /// Reads the terminal itself. Earlier lines are kept in the file `history`.
    pub fn on_terminal(history: Option<PathBuf>) -> Result<Self> {
        let mut editor = Self::new(Behavior::PreferTerm, "> ")?;
        if let Some(path) = &history {
            // Without its history, the editor still works.
            let _ = editor.lines.load_history(path);
        }
        editor.history = history;
        Ok(editor)
    }

    fn new(behavior: Behavior, prompt: &'static str) -> Result<Self> {
        let config = Config::builder().behavior(behavior);
        let config = config
            .max_history_size(MAX_HISTORY_LINES)
            .map_err(terminal_error)?;
        let mut lines = DefaultEditor::with_config(config.build()).map_err(terminal_error)?;
        lines.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
        Ok(Self {
            lines,
            prompt,
            history: None,
        })
    }

    /// Reads the next line, unless the run is cancelled first.
    pub async fn read_unless_stopped(
        self,
        cancellation: &Cancellation,
    ) -> Result<(Self, LineInput)> {
        self.read_from(String::new(), cancellation).await
    }

    pub fn remember(&mut self, line: &str) {
        let _ = self.lines.add_history_entry(line);
        if let Some(path) = &self.history
            && let Some(folder) = path.parent()
            && Environment::make_private(folder).is_ok()
        {
            let _ = self.lines.append_history(path);
        }
    }

    async fn read_from(
        mut self,
        start: String,
        cancellation: &Cancellation,
    ) -> Result<(Self, LineInput)> {
        let modes = if self.prompt.is_empty() {
            None
        } else {
            SavedModes::now()
        };
        let reading = tokio::task::spawn_blocking(move || {
            let typed = self.read(&start)?;
            Ok((self, typed))
        });
        let read = cancellation
            .unless_stopped(async { reading.await.map_err(terminal_error)? })
            .await;
        // After a cancellation the editor's thread is abandoned, so it cannot restore the terminal.
        if read.is_err()
            && modes.is_some()
            && let Some(tty) = Tty::open()
        {
            let _ = tty.write(END_BRACKETED_PASTE);
        }
        read
    }

    fn read(&mut self, start: &str) -> Result<LineInput> {
        match self.lines.readline_with_initial(self.prompt, (start, "")) {
            Ok(line) => Ok(LineInput::Line(line)),
            Err(ReadlineError::Interrupted) => Ok(LineInput::Interrupt),
            Err(ReadlineError::Eof) => Ok(LineInput::End),
            Err(ReadlineError::Io(cause)) if cause.kind() == InvalidData => {
                let error = Error::usage(ErrorKind::Input, "the input is not UTF-8");
                Err(error.hint("convert it, or set the terminal to UTF-8"))
            }
            Err(cause) => Err(terminal_error(cause)),
        }
    }
}
