//! What a protocol must provide: a way to write a request, and a way to read its reply.

use super::request::WireRequest;
use crate::provider::error::ProviderError;
use crate::types::message::{ProviderState, Reply, Usage};

/// One HTTP API for completions, such as Chat Completions or Responses.
pub trait Wire {
    /// Returns the endpoint's path, relative to the base URL.
    fn endpoint(&self) -> &'static str;

    /// Returns the headers that every request needs, besides the key.
    fn headers(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Returns the header in which the key is tried before it is sent as a bearer token.
    fn key_header(&self) -> Option<&'static str> {
        None
    }

    /// Returns the limit on the reply's tokens, if one is required and the user has set none.
    fn chosen_max_tokens(&self, _request: &WireRequest) -> Option<u64> {
        None
    }

    fn encode(&self, request: &WireRequest) -> Vec<u8>;

    fn assembler(&self) -> Box<dyn Assembler>;

    /// Records in a reply's `state` which prompt it answered, for a wire that accepts the state
    /// back only after that same prompt.
    fn bind_state(&self, _request: &WireRequest, _state: &mut ProviderState) {}

    /// Returns whether `usage` shows that a reply which claims to be complete ran into a limit.
    fn hit_token_limit(
        &self,
        _request: &WireRequest,
        _usage: &Usage,
        _window: Option<u64>,
    ) -> bool {
        false
    }
}

/// Builds a reply from the JSON payloads of a response.
pub trait Assembler {
    /// Reads the data of one event, and adds its text and reasoning to `delta`.
    fn read_event(
        &mut self,
        data: &str,
        delta: &mut StreamDelta,
    ) -> Result<StreamStatus, ProviderError>;

    /// Reads a body that was not streamed.
    fn read_body(&mut self, body: &str, delta: &mut StreamDelta) -> Result<(), ProviderError>;

    /// Returns how much of the reply has arrived, before the stream has ended.
    fn completeness(&self) -> Completeness {
        Completeness::Partial
    }

    /// Records that the server has marked the end of the stream.
    fn mark_end(&mut self) {}

    /// Returns the reply, or an error if it is incomplete.
    fn finish(self: Box<Self>) -> Result<Assembled, ProviderError>;
}

/// The effect that part of a response had on the stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StreamStatus {
    KeepAlive,
    Advanced,
    End,
}

/// How much of a reply has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Completeness {
    Partial,
    /// The finish reason has arrived. The usage may still follow.
    Finished,
    /// The finish reason and the usage have both arrived.
    Counted,
}

/// The text and reasoning that have arrived and are not yet displayed.
#[derive(Debug, Default, PartialEq)]
pub struct StreamDelta {
    pub text: String,
    pub reasoning: String,
}

/// A reply, and what else its response revealed.
#[derive(Debug)]
pub struct Assembled {
    pub reply: Reply,
    pub is_from_ollama: bool,
    /// The server has paused the turn, and goes on once the reply is sent back.
    pub is_paused: bool,
}
