//! The controlling terminal, which is there even when every standard stream is redirected.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::termios::{self, LocalModes, QueueSelector, SpecialCodeIndex};

use super::screen::Size;
use crate::process::{SavedModes, open_terminal};
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, Status};

/// A key that comes later than this after the last one begins a new answer.
const WORD_PAUSE: Duration = Duration::from_secs(1);

/// A key counts only after this long without one, since it may be part of something else.
const STILLNESS: Duration = Duration::from_millis(400);

/// The terminal, for asking questions on.
pub struct Tty {
    file: File,
    word: RefCell<Option<PartialAnswer>>,
}

/// An answer that was accepted at its first letter, while the user may still be typing the rest.
struct PartialAnswer {
    rest: VecDeque<u8>,
    last_key_at: Instant,
}

pub fn terminal_error(cause: impl Display) -> Error {
    let message = format!("the terminal was lost: {cause}");
    Error::new(Status::Interrupted, ErrorKind::Terminal, message)
}

impl Tty {
    /// Opens the controlling terminal. Returns `None` if the process has none.
    pub fn open() -> Option<Self> {
        let file = open_terminal().ok()?;
        Some(Self {
            file,
            word: RefCell::default(),
        })
    }

    pub fn size(&self) -> Size {
        Size::of(&self.file)
    }

    pub fn write(&self, text: &str) -> Result<()> {
        (&self.file)
            .write_all(text.as_bytes())
            .map_err(terminal_error)
    }

    pub fn discard_input(&self) {
        let _ = termios::tcflush(&self.file, QueueSelector::IFlush);
    }

    /// Shows `question`, and waits for one of `keys` that is typed after a pause.
    pub async fn choose(
        &self,
        question: &str,
        keys: &[u8],
        cancellation: &Cancellation,
    ) -> Result<u8> {
        let _modes = take_single_keys()?;
        if rustix::io::ioctl_fionread(&self.file).is_ok_and(|waiting| waiting > 0) {
            self.strip_word(&self.read().await.map_err(terminal_error)?);
        }
        self.discard_input();
        self.write(question)?;
        loop {
            self.wait_for_stillness(cancellation).await?;
            let mut typed = Vec::new();
            while typed.is_empty() {
                typed = self.read_unless_stopped(cancellation).await?;
            }
            // An arrow key ends in a letter, and pasted text has many. Neither is an answer.
            if let [key] | [key, b'\n' | b'\r'] = self.strip_word(&typed)[..]
                && keys.contains(&key)
            {
                return Ok(key);
            }
        }
    }

    /// Drops what is still being typed, such as the rest of a word whose first letter answered.
    pub async fn discard_typing(&self, cancellation: &Cancellation) -> Result<()> {
        let _modes = take_single_keys()?;
        self.wait_for_stillness(cancellation).await
    }

    /// Drops keys until none has come for a while. Only a read that finds nothing shows that, as
    /// a busy machine may read a key long after it was typed.
    async fn wait_for_stillness(&self, cancellation: &Cancellation) -> Result<()> {
        let mut since = Instant::now();
        loop {
            let typed = self.read_unless_stopped(cancellation).await?;
            if !typed.is_empty() {
                self.strip_word(&typed);
                since = Instant::now();
            } else if since.elapsed() >= STILLNESS {
                return Ok(());
            }
        }
    }

    async fn read_unless_stopped(&self, cancellation: &Cancellation) -> Result<Vec<u8>> {
        cancellation.check()?;
        let typed = self.read().await;
        cancellation.check()?;
        typed.map_err(terminal_error)
    }

    /// Keeps the rest of `word` and an Enter from answering the next question. Typed in full,
    /// `always` would otherwise approve a second call with its second `a`.
    pub fn expect_rest_of(&self, word: &str) {
        let rest = word.bytes().skip(1).collect();
        self.word.replace(Some(PartialAnswer {
            rest,
            last_key_at: Instant::now(),
        }));
    }

    /// Returns the typed keys in lower case, without those that only finish the previous answer.
    fn strip_word(&self, typed: &[u8]) -> Vec<u8> {
        let mut unfinished = self.word.borrow_mut();
        let mut keys = Vec::new();
        for key in typed.to_ascii_lowercase() {
            match unfinished.take() {
                Some(word) if word.last_key_at.elapsed() > WORD_PAUSE => keys.push(key),
                Some(_) if key == b'\n' || key == b'\r' => {}
                Some(mut word) if word.rest.front() == Some(&key) => {
                    word.rest.pop_front();
                    word.last_key_at = Instant::now();
                    *unfinished = Some(word);
                }
                _ => keys.push(key),
            }
        }
        keys
    }

    /// Runs the user's `command` on a file, attached to the terminal.
    pub async fn open_with(&self, command: &str, path: &Path) -> io::Result<ExitStatus> {
        let mut shell = Command::new("sh");
        shell
            .arg("-c")
            .arg(format!("{command} \"$1\""))
            .arg("sh")
            .arg(path);
        shell.stdin(self.file.try_clone()?);
        shell.stdout(self.file.try_clone()?);
        shell.stderr(self.file.try_clone()?);
        tokio::task::spawn_blocking(move || shell.status()).await?
    }

    /// Reads whatever has been typed, which may be nothing.
    async fn read(&self) -> io::Result<Vec<u8>> {
        let mut terminal = self.file.try_clone()?;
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

/// Makes keys readable as they are typed, and unseen, until the result is dropped.
fn take_single_keys() -> Result<SavedModes> {
    let saved = SavedModes::now().ok_or_else(|| terminal_error("its modes cannot be read"))?;
    let changed = saved.change(|modes| {
        modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO;
        // A read gives up after a tenth of a second, so that a request to stop is seen.
        modes.special_codes[SpecialCodeIndex::VMIN] = 0;
        modes.special_codes[SpecialCodeIndex::VTIME] = 1;
    });
    changed.map_err(terminal_error)?;
    Ok(saved)
}
