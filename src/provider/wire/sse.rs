//! Splits a stream of bytes into server-sent events, with no allocation for each event.

use memchr::memchr2;

use crate::provider::error::ProviderError;
use crate::text::{MIB, without_bom};

const MAX_EVENT: usize = 16 * MIB;

/// The state of a stream between two reads.
#[derive(Default)]
pub struct SseDecoder {
    /// The start of a line whose end has not come.
    partial_line: Vec<u8>,
    /// The last line ended in a carriage return, so a line feed may follow that belongs to it.
    is_after_cr: bool,
    event: SseEvent,
    /// `event` has been handed out, and is to be cleared.
    is_dispatched: bool,
}

#[derive(Default)]
pub struct SseEvent {
    pub name: Vec<u8>,
    /// Each line of data, with a line feed after it.
    pub data: Vec<u8>,
}

impl SseDecoder {
    /// Takes bytes from the front of `input` until an event is whole, or none are left.
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<&SseEvent>, ProviderError> {
        if std::mem::take(&mut self.is_dispatched) {
            self.event.name.clear();
            self.event.data.clear();
        }
        while !input.is_empty() {
            if std::mem::take(&mut self.is_after_cr) && input[0] == b'\n' {
                *input = &input[1..];
                continue;
            }
            let end = memchr2(b'\n', b'\r', input);
            let piece = &input[..end.unwrap_or(input.len())];
            if self.event.data.len() + self.partial_line.len() + piece.len() > MAX_EVENT {
                let summary = "an event in the stream is over the limit of 16 MiB";
                return Err(ProviderError::too_large(summary));
            }
            let Some(end) = end else {
                self.partial_line.extend_from_slice(piece);
                *input = &[];
                break;
            };
            self.is_after_cr = input[end] == b'\r';
            *input = &input[end + 1..];
            if !self.partial_line.is_empty() {
                self.partial_line.extend_from_slice(piece);
                self.event.add_line(&self.partial_line);
                self.partial_line.clear();
            } else if !piece.is_empty() {
                self.event.add_line(piece);
            } else if self.event.data.is_empty() {
                self.event.name.clear();
            } else {
                self.is_dispatched = true;
                return Ok(Some(&self.event));
            }
        }
        Ok(None)
    }
}

impl SseEvent {
    /// Adds a `data` or `event` line, and ignores any other.
    fn add_line(&mut self, line: &[u8]) {
        let line = without_bom(line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data
                .extend_from_slice(data.strip_prefix(b" ").unwrap_or(data));
            self.data.push(b'\n');
        } else if let Some(name) = line.strip_prefix(b"event:") {
            self.name.clear();
            self.name.extend_from_slice(name.trim_ascii());
        }
    }
}
