//! Talks to a model: HTTP policy, retries, the catalog, and one module for each wire.

mod adapt;
mod body;
mod catalog;
mod client;
mod error;
pub mod http;
mod pace;
mod remote;
mod retry;
pub mod wire;

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde_json::{Map, Value};

use self::adapt::Adaptations;
pub use self::catalog::ModelInfo;
pub use self::client::{Client, RetryPolicy};
use self::error::ProviderError;
pub use self::error::is_lasting;
pub use self::pace::Rate;
pub use self::remote::Remote;
use crate::types::error::Result;
use crate::types::event::Sink;
pub use crate::types::message::RequestParams;
use crate::types::message::{Definition, Message, Reply, ToolChoice};

/// The first seam: whatever takes the model's side of a conversation.
pub trait Model {
    fn name(&self) -> &str;

    /// Whether it still calls tools when it is also given a schema for its answer.
    fn takes_schema_with_tools(&self) -> bool;

    /// The model's window in tokens, if it is known by now.
    fn context_window(&self) -> Option<u64> {
        None
    }

    /// How to raise the window, where it is a server's small default.
    fn window_hint(&self) -> Option<String> {
        None
    }

    /// Whether the settings or the catalog give a price for the model.
    fn has_price(&self) -> bool {
        false
    }

    /// One whole reply. Text and retries go to `progress` as they happen.
    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: &'a dyn Sink,
    ) -> LocalBoxFuture<'a, Result<Reply>>;
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: Option<&'a str>,
    pub messages: &'a [Rc<Message>],
    pub tools: &'a [&'a Definition],
    pub choice: &'a ToolChoice,
    pub schema: Option<&'a Value>,
    /// Text cannot be taken back once it is passed on, so a request is not repeated after any.
    pub text_is_final: bool,
}

/// All that goes into the body of one request.
struct WireRequest<'a> {
    request: Request<'a>,
    model: &'a str,
    origin: &'a str,
    tuning: &'a RequestParams,
    adaptations: Adaptations,
}

/// One protocol. Both directions are pure.
trait Wire {
    fn endpoint(&self) -> &'static str;
    fn body(&self, draft: &WireRequest) -> Map<String, Value>;
    fn assembler(&self) -> Box<dyn Assembler>;
}

/// Builds a reply from the JSON payloads of a response.
trait Assembler {
    /// Takes one event's data, or a `whole` body. Returns whether the reply is known to be over.
    fn take(
        &mut self,
        payload: &str,
        whole: bool,
        news: &mut StreamDelta,
    ) -> Result<bool, ProviderError>;

    /// `ended` says that the server marked the end of the stream.
    fn finish(self: Box<Self>, ended: bool) -> Result<Reply, ProviderError>;
}

/// What has arrived since a person was last shown anything.
#[derive(Default)]
struct StreamDelta {
    text: String,
    reasoning: String,
}

/// Adds the fields that have a value.
fn extend_set<const N: usize>(body: &mut Map<String, Value>, fields: [(&str, Value); N]) {
    body.extend(
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.to_owned(), value)),
    );
}

#[cfg(test)]
mod tests;
