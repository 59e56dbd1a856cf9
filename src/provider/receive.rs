//! Receives a response: waits for its bytes, and passes its text on as it comes.

use std::mem::take;
use std::time::Duration;

use reqwest::Response;

use super::error::ProviderError;
use super::wire::{Assembled, BodyReader, Completeness, StreamDelta, StreamStatus};
use crate::net::http::drain;
use crate::types::cancel::timeout_budget;
use crate::types::error::Error;
use crate::types::event::{Event, Sink};

/// How many idle timeouts a server may fill with keep-alives.
const KEEP_ALIVE_FACTOR: u32 = 6;
/// How long the end of a stream is awaited once the reply and its usage have come.
const END_TIMEOUT: Duration = Duration::from_secs(1);

/// A failure of the server, which may be retried, or of the sink, which ends the run.
pub enum AttemptError {
    Provider(ProviderError),
    /// The event sink failed, as when stdout is closed.
    Sink(Error),
}

impl From<ProviderError> for AttemptError {
    fn from(error: ProviderError) -> Self {
        Self::Provider(error)
    }
}

/// Forwards the deltas of a reply to an event sink.
pub struct EventForwarder<'a> {
    sink: &'a dyn Sink,
    pub has_sent_text: bool,
}

impl<'a> EventForwarder<'a> {
    pub fn new(sink: &'a dyn Sink) -> Self {
        Self {
            sink,
            has_sent_text: false,
        }
    }

    pub fn send(&self, event: &Event) -> Result<(), AttemptError> {
        self.sink.accept(event).map_err(AttemptError::Sink)
    }

    fn send_delta(&mut self, delta: StreamDelta) -> Result<(), AttemptError> {
        if !delta.reasoning.is_empty() {
            self.send(&Event::Reasoning {
                text: delta.reasoning,
            })?;
        }
        if !delta.text.is_empty() {
            self.has_sent_text = true;
            self.send(&Event::Text { text: delta.text })?;
        }
        Ok(())
    }
}

/// Reads `response` to the end of its reply. The server may be silent for `idle` at a time.
pub async fn receive(
    mut response: Response,
    mut reader: BodyReader,
    idle: Duration,
    forwarder: &mut EventForwarder<'_>,
) -> Result<Assembled, AttemptError> {
    let keep_alive_limit = idle.saturating_mul(KEEP_ALIVE_FACTOR);
    let mut time_to_progress = keep_alive_limit;
    loop {
        let limit = idle.min(time_to_progress);
        let mut time_left = limit;
        let chunk = match timeout_budget(&mut time_left, response.chunk()).await {
            Some(chunk) => chunk.map_err(ProviderError::network),
            None if limit < idle => Err(ProviderError::only_keep_alives(keep_alive_limit)),
            None => Err(ProviderError::stalled(idle)),
        };
        let bytes = match chunk {
            Ok(Some(bytes)) => bytes,
            Ok(None) => break,
            Err(_) if reader.has_complete_reply() => break,
            Err(error) => return Err(error.into()),
        };
        let progress = reader.feed(&bytes);
        let progress = progress.map_err(|error| error.with_request_id(response.headers()))?;
        forwarder.send_delta(take(&mut reader.delta))?;
        time_to_progress = match progress {
            StreamStatus::End => break,
            StreamStatus::KeepAlive => time_to_progress - (limit - time_left),
            StreamStatus::Advanced if reader.completeness() == Completeness::Counted => END_TIMEOUT,
            StreamStatus::Advanced => keep_alive_limit,
        };
    }
    let finished = reader.finish();
    let (assembled, rest) = finished.map_err(|error| error.with_request_id(response.headers()))?;
    forwarder.send_delta(rest)?;
    drain(response).await;
    Ok(assembled)
}
