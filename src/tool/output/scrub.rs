//! Turns the bytes that a tool prints into text that may be shown.

use std::rc::Rc;

use super::clean::Cleaner;
use crate::secrets::{MaskStream, Masker};
use crate::text::StreamDecoder;

/// Decodes, cleans and masks, in that order, since a colour code may lie inside a secret.
pub struct Scrubber {
    decoder: StreamDecoder,
    cleaner: Cleaner,
    mask: MaskStream,
}

impl Scrubber {
    pub fn new(masker: &Rc<Masker>) -> Self {
        Self {
            decoder: StreamDecoder::new(),
            cleaner: Cleaner::default(),
            mask: MaskStream::for_tool_output(masker.clone()),
        }
    }

    /// Takes the next bytes, and returns the text that is now settled.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        let mut cleaned = String::new();
        self.cleaner.push(self.decoder.push(bytes), &mut cleaned);
        let mut masked = String::new();
        self.mask.push(&cleaned, &mut masked);
        masked
    }

    /// The line that has not ended yet, as far as it is safe to show.
    pub fn open_line(&self) -> String {
        let mut masked = String::new();
        self.mask
            .clone()
            .push(self.cleaner.open_line(), &mut masked);
        masked
    }

    /// Ends the stream, and returns what was held back.
    pub fn finish(&mut self) -> String {
        let mut cleaned = String::new();
        self.cleaner.push(self.decoder.finish(), &mut cleaned);
        self.cleaner.finish(&mut cleaned);
        let mut masked = String::new();
        self.mask.push(&cleaned, &mut masked);
        self.mask.finish(&mut masked);
        masked
    }
}
