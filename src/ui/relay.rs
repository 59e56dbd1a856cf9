//! Passes a tool's own output on to one of our streams.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, IsTerminal, stderr, stdout};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use super::screen::Screen;
use super::spool::Spool;
use crate::process::OutputSink;
use crate::secrets::Masker;
use crate::text::escape_controls;
use crate::tool::output::Scrubber;
use crate::types::error::{Error, Result};

/// A reader who takes nothing for this long has stalled.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);

/// Forwards one output stream of the tool that the `run` command started.
pub struct Relay {
    spool: Spool,
    /// `None` if the bytes are passed on unchanged.
    scrubber: Option<RefCell<Scrubber>>,
    is_terminal: bool,
    screen: Screen,
}

impl Relay {
    /// Creates a relay to stdout. Text is masked and escaped only for a terminal.
    pub fn to_stdout(screen: &Screen, masker: &Rc<Masker>) -> Result<Self> {
        let scrubber = screen.out.is_terminal.then(|| Scrubber::new(masker));
        Self::new(stdout(), scrubber, screen)
    }

    /// Creates a relay to stderr, which is always masked because it is often a log.
    pub fn to_stderr(screen: &Screen, masker: &Rc<Masker>) -> Result<Self> {
        Self::new(stderr(), Some(Scrubber::new(masker)), screen)
    }

    fn new(stream: impl AsFd, scrubber: Option<Scrubber>, screen: &Screen) -> Result<Self> {
        let stream = File::from(stream.as_fd().try_clone_to_owned().map_err(Error::output)?);
        Ok(Self {
            is_terminal: stream.is_terminal(),
            spool: Spool::new(stream).map_err(Error::output)?,
            scrubber: scrubber.map(RefCell::new),
            screen: *screen,
        })
    }

    fn push_text(&self, text: &str) -> io::Result<()> {
        if self.is_terminal {
            self.spool.push(escape_controls(text).as_bytes())
        } else {
            self.spool.push(self.screen.for_log(text).as_bytes())
        }
    }

    /// Flushes the buffered output. Fails if any write failed.
    pub async fn finish(&self) -> io::Result<()> {
        let mut pushed = Ok(());
        if let Some(scrubber) = &self.scrubber {
            pushed = self.push_text(&scrubber.borrow_mut().finish());
        }
        self.spool.finish().await.and(pushed)
    }

    /// Completes once the reader has made no progress for `STALL_TIMEOUT`.
    pub async fn stalled(&self) {
        loop {
            let before = self.spool.progress();
            tokio::time::sleep(STALL_TIMEOUT).await;
            if self.spool.progress() == before {
                return;
            }
        }
    }
}

impl OutputSink for Relay {
    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        match &self.scrubber {
            Some(scrubber) => self.push_text(&scrubber.borrow_mut().push(bytes)),
            None => self.spool.push(bytes),
        }
    }

    fn is_full(&self) -> bool {
        self.spool.is_full()
    }
}
