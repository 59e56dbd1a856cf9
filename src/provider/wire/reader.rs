//! Reads a response body, whether an event stream or one JSON value: bytes in, a reply out.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::protocol::{Assembled, Assembler, Completeness, StreamDelta, StreamStatus};
use super::sse::SseDecoder;
use super::think::{self, ThinkFilter};
use crate::provider::error::ProviderError;
use crate::text::{MIB, without_bom};

const MAX_REPLY: usize = 64 * MIB;
/// How much of an unrecognised body is kept for the error message.
const MAX_ERROR_EXCERPT: usize = 64 * 1024;

/// Turns the bytes of one response into a reply.
pub struct BodyReader {
    /// The output that is ready to display. The caller takes it.
    pub delta: StreamDelta,
    assembler: Box<dyn Assembler>,
    decoder: SseDecoder,
    think: ThinkFilter,
    /// The first visible byte, which tells JSON from a stream. Content types cannot be relied on.
    first: Option<u8>,
    /// A JSON body; or the start of any other, until it proves to be a stream.
    buffer: Vec<u8>,
    size: usize,
    has_events: bool,
    has_ended: bool,
}

impl BodyReader {
    pub fn new(assembler: Box<dyn Assembler>) -> Self {
        Self {
            delta: StreamDelta::default(),
            assembler,
            decoder: SseDecoder::default(),
            think: ThinkFilter::default(),
            first: None,
            buffer: Vec::new(),
            size: 0,
            has_events: false,
            has_ended: false,
        }
    }

    pub fn feed(&mut self, bytes: &[u8]) -> Result<StreamStatus, ProviderError> {
        self.size += bytes.len();
        if self.size > MAX_REPLY {
            return Err(ProviderError::too_large(
                "the reply is over the limit of 64 MiB",
            ));
        }
        if self.first.is_none() {
            self.first = bytes.iter().copied().find(u8::is_ascii_graphic);
        }
        if self.is_json() {
            self.buffer.extend_from_slice(bytes);
            let is_padding = bytes.trim_ascii().is_empty();
            return Ok(if is_padding {
                StreamStatus::KeepAlive
            } else {
                StreamStatus::Advanced
            });
        }
        let mut delta = StreamDelta::default();
        let progress = self.decode(bytes, &mut delta)?;
        if !self.has_events && self.first.is_some() && self.buffer.len() < MAX_ERROR_EXCERPT {
            self.buffer.extend_from_slice(bytes);
        }
        self.think.pass(delta, &mut self.delta);
        Ok(progress)
    }

    pub fn completeness(&self) -> Completeness {
        self.assembler.completeness()
    }

    /// Returns whether the reply would be whole if nothing more came.
    pub fn has_complete_reply(&self) -> bool {
        if self.is_json() {
            serde_json::from_slice::<IgnoredAny>(without_bom(&self.buffer)).is_ok()
        } else {
            self.completeness() != Completeness::Partial
        }
    }

    /// Returns the reply, and the part of it that is not yet displayed.
    pub fn finish(mut self) -> Result<(Assembled, StreamDelta), ProviderError> {
        let mut delta = StreamDelta::default();
        if self.is_json() {
            self.assembler
                .read_body(&text_of(without_bom(&self.buffer)), &mut delta)?;
        } else {
            // The last event may lack its blank line.
            self.decode(b"\n\n", &mut delta)?;
            let begins_as_a_stream = self.first.is_none_or(|first| b":de".contains(&first));
            if !self.has_events && !begins_as_a_stream {
                return Err(ProviderError::not_a_reply(&text_of(&self.buffer)));
            }
        }
        self.think.pass(delta, &mut self.delta);
        self.think.finish(&mut self.delta);
        let mut assembled = self.assembler.finish()?;
        think::split_off(&mut assembled.reply.message);
        Ok((assembled, self.delta))
    }

    fn is_json(&self) -> bool {
        matches!(self.first, Some(b'{' | b'['))
    }

    fn decode(
        &mut self,
        mut bytes: &[u8],
        delta: &mut StreamDelta,
    ) -> Result<StreamStatus, ProviderError> {
        let mut progress = StreamStatus::KeepAlive;
        while !self.has_ended
            && let Some(event) = self.decoder.next(&mut bytes)?
        {
            self.has_events = true;
            let data = text_of(event.data.trim_ascii());
            let step = match (event.name.as_slice(), data.as_ref()) {
                (b"error", data) => return Err(ProviderError::in_body(data)),
                (_, "[DONE]") => {
                    self.assembler.mark_end();
                    StreamStatus::End
                }
                (b"ping" | b"keepalive", _) | (_, "") => StreamStatus::KeepAlive,
                // A gateway may wrap its server's comments as data.
                (_, data) if data.starts_with(':') => StreamStatus::KeepAlive,
                (_, data) => self.assembler.read_event(data, delta)?,
            };
            self.has_ended = step == StreamStatus::End;
            progress = progress.max(step);
        }
        Ok(progress)
    }
}

/// Decodes as `from_utf8_lossy` does, but several times faster on valid text.
fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
}
