//! Turns the bytes that a tool prints into text that may be shown.

use std::rc::Rc;

use super::clean::Cleaner;
use crate::secrets::{MaskStream, Masker};
use crate::text::StreamDecoder;

/// Decodes, cleans and masks, in that order, since a colour code may lie inside a secret.
pub struct Scrubber {
    decoder: StreamDecoder,
    /// None for text that was not meant for a terminal, such as a file's.
    cleaner: Option<Cleaner>,
    mask: MaskStream,
}

impl Scrubber {
    pub fn new(masker: &Rc<Masker>) -> Self {
        Self {
            decoder: StreamDecoder::new(encoding_rs::UTF_8),
            cleaner: Some(Cleaner::default()),
            mask: MaskStream::for_tool_output(masker.clone()),
        }
    }

    /// Leaves terminal codes and carriage returns in the text from now on.
    pub fn stop_cleaning(&mut self) {
        self.cleaner = None;
    }

    /// Takes the next bytes, and returns the text that is now settled.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        let mut text = self.decoder.push(bytes);
        let mut cleaned = String::new();
        if let Some(cleaner) = &mut self.cleaner {
            cleaner.push(text, &mut cleaned);
            text = &cleaned;
        }
        let mut masked = String::new();
        self.mask.push(text, &mut masked);
        masked
    }

    /// Returns the line that has not ended yet, as far as it is safe to show.
    pub fn open_line(&self) -> String {
        match &self.cleaner {
            Some(cleaner) => self.mask.preview(&cleaner.open_line()),
            None => String::new(),
        }
    }

    /// Ends the stream, and returns what was held back.
    pub fn finish(&mut self) -> String {
        let mut cleaned = String::new();
        if let Some(cleaner) = &mut self.cleaner {
            cleaner.push(self.decoder.finish(), &mut cleaned);
            cleaner.finish(&mut cleaned);
        } else {
            cleaned.push_str(self.decoder.finish());
        }
        let mut masked = String::new();
        self.mask.push(&cleaned, &mut masked);
        self.mask.finish(&mut masked);
        masked
    }
}
