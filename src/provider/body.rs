//! Reads a response body, whether an event stream or one JSON value: bytes in, a reply out.

use std::num::NonZeroUsize;

use sse_core::{SseDecoder, SseEvent};

use super::{Assembler, ProviderError, StreamDelta};
use crate::text::{MIB, without_bom};
use crate::types::message::Reply;

const MAX_EVENT: NonZeroUsize = NonZeroUsize::new(16 * MIB).unwrap();
pub const MAX_REPLY: usize = 64 * MIB;
/// Enough of a body that is no stream to tell the user what it was.
const KEPT_FOR_ERRORS: usize = 64 * 1024;

pub struct BodyReader {
    assembler: Box<dyn Assembler>,
    decoder: SseDecoder,
    /// The first byte that is not white space. Content types cannot be relied on.
    first: Option<u8>,
    /// A JSON body; or the start of any other, until it proves to be a stream.
    held: Vec<u8>,
    size: usize,
    saw_event: bool,
    ended: bool,
    pub news: StreamDelta,
}

impl BodyReader {
    pub fn new(assembler: Box<dyn Assembler>) -> Self {
        let decoder = SseDecoder::with_limit(MAX_EVENT);
        Self {
            assembler,
            decoder,
            first: None,
            held: Vec::new(),
            size: 0,
            saw_event: false,
            ended: false,
            news: StreamDelta::default(),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<(), ProviderError> {
        self.size += bytes.len();
        if self.size > MAX_REPLY {
            return Err(ProviderError::too_large(
                "the reply is over the limit of 64 MiB",
            ));
        }
        self.first = self
            .first
            .or_else(|| bytes.iter().copied().find(u8::is_ascii_graphic));
        if self.is_json() || (!self.saw_event && self.held.len() < KEPT_FOR_ERRORS) {
            self.held.extend(bytes);
        }
        if self.is_json() {
            Ok(())
        } else {
            self.decode(bytes)
        }
    }

    fn is_json(&self) -> bool {
        matches!(self.first, Some(b'{' | b'['))
    }

    fn decode(&mut self, mut bytes: &[u8]) -> Result<(), ProviderError> {
        while !self.ended
            && let Some(event) = self.decoder.next(&mut bytes)
        {
            let SseEvent::Message(event) = event.map_err(|_| {
                ProviderError::too_large("an event in the stream is over the limit of 16 MiB")
            })?
            else {
                continue;
            };
            self.saw_event = true;
            self.ended = match event.data.trim() {
                data if event.event == "error" => return Err(ProviderError::in_body(data)),
                "[DONE]" => true,
                "" => false,
                _ if matches!(&*event.event, "ping" | "keepalive") => false,
                data => self.assembler.take(data, false, &mut self.news)?,
            };
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(Reply, StreamDelta), ProviderError> {
        if self.is_json() {
            self.assembler.take(
                &String::from_utf8_lossy(without_bom(&self.held)),
                true,
                &mut self.news,
            )?;
            self.ended = true;
        } else {
            // The last event may lack its blank line.
            self.decode(b"\n\n")?;
            if !self.saw_event && self.first.is_some_and(|first| !b":de".contains(&first)) {
                return Err(ProviderError::not_a_reply(&String::from_utf8_lossy(
                    &self.held,
                )));
            }
        }
        Ok((self.assembler.finish(self.ended)?, self.news))
    }
}
