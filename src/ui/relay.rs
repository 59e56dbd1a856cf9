//! Passes a tool's own output on to one of our streams.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, stderr, stdout};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use super::screen::Screen;
use super::spool::Spool;
use crate::process::OutputSink;
use crate::secrets::{MaskStream, Masker};
use crate::text::{StreamDecoder, escape_controls};
use crate::types::error::{Error, Result};

/// A reader who takes nothing for this long has stalled.
const STALL: Duration = Duration::from_secs(1);

/// One output of a tool that `run` runs.
pub struct Relay {
    spool: Spool,
    /// None where the bytes are data.
    filter: Option<RefCell<Filter>>,
}

/// Makes bytes fit for a person or a log.
struct Filter {
    decoder: StreamDecoder,
    masks: MaskStream,
    is_terminal: bool,
}

impl Relay {
    /// A file or a pipe gets the bytes as they are. A terminal gets masked and harmless text.
    pub fn to_stdout(screen: &Screen, masker: &Rc<Masker>) -> Result<Self> {
        let is_terminal = screen.out.is_terminal;
        Self::new(
            stdout(),
            is_terminal.then(|| Filter::new(masker, is_terminal)),
        )
    }

    /// Stderr is masked wherever it goes, since that is often a log.
    pub fn to_stderr(screen: &Screen, masker: &Rc<Masker>) -> Result<Self> {
        Self::new(stderr(), Some(Filter::new(masker, screen.err.is_terminal)))
    }

    fn new(stream: impl AsFd, filter: Option<Filter>) -> Result<Self> {
        let stream = File::from(stream.as_fd().try_clone_to_owned().map_err(Error::output)?);
        Ok(Self {
            spool: Spool::new(stream).map_err(Error::output)?,
            filter: filter.map(RefCell::new),
        })
    }

    /// Writes what was held back, and waits until all is out. An error is that of any write.
    pub async fn finish(&self) -> io::Result<()> {
        let mut pushed = Ok(());
        if let Some(filter) = &self.filter {
            pushed = self.spool.push(filter.borrow_mut().finish().as_bytes());
        }
        self.spool.finish().await.and(pushed)
    }

    /// Ends when the reader has stopped reading.
    pub async fn stalled(&self) {
        loop {
            let before = self.spool.progress();
            tokio::time::sleep(STALL).await;
            if self.spool.progress() == before {
                return;
            }
        }
    }
}

impl OutputSink for Relay {
    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        match &self.filter {
            Some(filter) => self.spool.push(filter.borrow_mut().push(bytes).as_bytes()),
            None => self.spool.push(bytes),
        }
    }

    fn is_full(&self) -> bool {
        self.spool.is_full()
    }
}

impl Filter {
    fn new(masker: &Rc<Masker>, is_terminal: bool) -> Self {
        Self {
            decoder: StreamDecoder::new(),
            masks: MaskStream::new(masker.clone()),
            is_terminal,
        }
    }

    fn push(&mut self, bytes: &[u8]) -> String {
        let mut safe = String::new();
        self.masks.push(self.decoder.push(bytes), &mut safe);
        self.harmless(safe)
    }

    fn finish(&mut self) -> String {
        let mut safe = String::new();
        self.masks.push(self.decoder.finish(), &mut safe);
        self.masks.finish(&mut safe);
        self.harmless(safe)
    }

    fn harmless(&self, text: String) -> String {
        if self.is_terminal {
            escape_controls(&text).into_owned()
        } else {
            text
        }
    }
}
