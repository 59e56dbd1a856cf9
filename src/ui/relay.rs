//! Passes a tool's own output on to one of our streams.

use std::io::{self, Write};

use crate::secrets::Masker;
use crate::text::escape_controls;

/// Bytes go through as they come, less any secret, and on a terminal less any control sequence.
pub struct Relay<'a, W: Write> {
    stream: W,
    is_terminal: bool,
    masker: &'a Masker,
    /// What might be the start of a secret.
    held: Vec<u8>,
    /// The start of a character.
    partial: Vec<u8>,
    failure: Option<io::Error>,
}

impl<'a, W: Write> Relay<'a, W> {
    pub fn new(stream: W, is_terminal: bool, masker: &'a Masker) -> Self {
        Self {
            stream,
            is_terminal,
            masker,
            held: Vec::new(),
            partial: Vec::new(),
            failure: None,
        }
    }

    /// Writes what was held back. An error is that of any write so far.
    pub fn finish(mut self) -> io::Result<()> {
        let rest = self.masker.flush(&mut self.held);
        self.failure
            .take()
            .map_or_else(|| self.pass(&rest, true), Err)
    }

    fn pass(&mut self, bytes: &[u8], is_last: bool) -> io::Result<()> {
        if self.is_terminal {
            self.partial.extend(bytes);
            let unfinished = self
                .partial
                .utf8_chunks()
                .last()
                .filter(|_| !is_last)
                .map_or(0, |last| last.invalid().len());
            let whole: Vec<u8> = self
                .partial
                .drain(..self.partial.len() - unfinished)
                .collect();
            self.stream
                .write_all(escape_controls(&String::from_utf8_lossy(&whole)).as_bytes())?;
        } else {
            self.stream.write_all(bytes)?;
        }
        self.stream.flush()
    }
}

impl<W: Write> Write for Relay<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let safe = self.masker.release(&mut self.held, bytes);
        self.pass(&safe, false)
            .map(|()| bytes.len())
            .map_err(|cause| self.failure.insert(cause).kind().into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
