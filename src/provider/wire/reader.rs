//! Reads a response body, whether an event stream or one JSON value: bytes in, a reply out.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::protocol::{Assembled, Assembler, Completeness, Progress, StreamDelta};
use super::sse::SseDecoder;
use super::think::{self, ThinkFilter};
use crate::provider::error::ProviderError;
use crate::text::{MIB, without_bom};

const MAX_REPLY: usize = 64 * MIB;
/// Enough of a body that is no stream to tell the user what it was.
const KEPT_FOR_ERRORS: usize = 64 * 1024;

/// Turns the bytes of one response into a reply.
pub struct BodyReader {
    /// What may be shown by now. The caller takes it.
    pub delta: StreamDelta,
    assembler: Box<dyn Assembler>,
    decoder: SseDecoder,
    think: ThinkFilter,
    /// The first visible byte, which tells JSON from a stream. Content types cannot be relied on.
    first: Option<u8>,
    /// A JSON body; or the start of any other, until it proves to be a stream.
    held: Vec<u8>,
    size: usize,
    has_events: bool,
    has_ended: bool,
}

impl BodyReader {
    /// A reader that hands each payload to `assembler`.
    pub fn new(assembler: Box<dyn Assembler>) -> Self {
        Self {
            delta: StreamDelta::default(),
            assembler,
            decoder: SseDecoder::default(),
            think: ThinkFilter::default(),
            first: None,
            held: Vec::new(),
            size: 0,
            has_events: false,
            has_ended: false,
        }
    }

    /// Takes the next bytes of the body.
    pub fn feed(&mut self, bytes: &[u8]) -> Result<Progress, ProviderError> {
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
            self.held.extend_from_slice(bytes);
            let is_padding = bytes.trim_ascii().is_empty();
            return Ok(if is_padding {
                Progress::KeepAlive
            } else {
                Progress::Advanced
            });
        }
        let mut delta = StreamDelta::default();
        let progress = self.decode(bytes, &mut delta)?;
        if !self.has_events && self.first.is_some() && self.held.len() < KEPT_FOR_ERRORS {
            self.held.extend_from_slice(bytes);
        }
        self.think.pass(delta, &mut self.delta);
        Ok(progress)
    }

    /// How much of a streamed reply has come.
    pub fn completeness(&self) -> Completeness {
        self.assembler.completeness()
    }

    /// Whether the reply would be whole if nothing more came.
    pub fn has_whole_reply(&self) -> bool {
        if self.is_json() {
            serde_json::from_slice::<IgnoredAny>(without_bom(&self.held)).is_ok()
        } else {
            self.completeness() != Completeness::Partial
        }
    }

    /// The reply, and what is still to be shown of it.
    pub fn finish(mut self) -> Result<(Assembled, StreamDelta), ProviderError> {
        let mut delta = StreamDelta::default();
        if self.is_json() {
            self.assembler
                .take_body(&text_of(without_bom(&self.held)), &mut delta)?;
        } else {
            // The last event may lack its blank line.
            self.decode(b"\n\n", &mut delta)?;
            let begins_as_a_stream = self.first.is_none_or(|first| b":de".contains(&first));
            if !self.has_events && !begins_as_a_stream {
                return Err(ProviderError::not_a_reply(&text_of(&self.held)));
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
    ) -> Result<Progress, ProviderError> {
        let mut progress = Progress::KeepAlive;
        while !self.has_ended
            && let Some(event) = self.decoder.next(&mut bytes)?
        {
            self.has_events = true;
            let data = text_of(event.data.trim_ascii());
            let step = match (event.name.as_slice(), data.as_ref()) {
                (b"error", data) => return Err(ProviderError::in_body(data)),
                (_, "[DONE]") => {
                    self.assembler.mark_end();
                    Progress::End
                }
                (b"ping" | b"keepalive", _) | (_, "") => Progress::KeepAlive,
                // A gateway may wrap its server's comments as data.
                (_, data) if data.starts_with(':') => Progress::KeepAlive,
                (_, data) => self.assembler.take_event(data, delta)?,
            };
            self.has_ended = step == Progress::End;
            progress = progress.max(step);
        }
        Ok(progress)
    }
}

/// As `from_utf8_lossy`, which is several times slower on valid text.
fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::from)
}
