//! The interface between the agent loop and a model, which is a server or a recording.

use std::cell::Cell;
use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use serde_json::Value;

use crate::config::Provider;
use crate::types::error::{Error, Result};
use crate::types::event::{Event, Sink};
use crate::types::message::{Definition, Message, Reply, ToolChoice};

/// Produces the assistant's replies in a conversation.
pub trait Model {
    fn name(&self) -> &str;

    /// None for a recording.
    fn provider(&self) -> Option<&Provider> {
        None
    }

    /// Returns whether it still calls tools when it is also given a schema for its answer.
    fn takes_schema_with_tools(&self) -> bool;

    /// Returns the context window in tokens, if it is known.
    ///
    /// The `configured` one overrides the catalog's, but not a smaller one that the server has
    /// stated in an error.
    fn context_window(&self, configured: Option<u64>) -> Option<u64> {
        configured
    }

    /// A recording's replies were logged after their calls had been read and repaired, so the loop
    /// takes them as they are.
    fn is_recording(&self) -> bool {
        false
    }

    /// Returns a hint on how to raise the window, if it is the server's small default.
    fn window_hint(&self) -> Option<String> {
        None
    }

    /// Returns a copy for one conversation, if the model has fallbacks. `position` is where the
    /// conversation keeps how many providers have refused it.
    fn for_conversation(&self, _position: Rc<Cell<usize>>) -> Option<Box<dyn Model>> {
        None
    }

    /// Turns to the next provider after `error`, if there is one, and returns the event that says so.
    fn fall_back(&self, _error: &Error) -> Option<Event> {
        None
    }

    /// Gets one whole reply. Text, reasoning and retries go to `progress` as they happen.
    ///
    /// A request that does not fit the window fails with `ErrorKind::ContextTooLong`. Where only
    /// the reply's token count shows that, its text has gone to `progress` by then.
    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: &'a dyn Sink,
    ) -> LocalBoxFuture<'a, Result<Reply>>;
}

/// One request to a model.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub system: Option<&'a str>,
    /// A message that keeps its `Rc` from one request to the next is known to be unchanged.
    pub messages: &'a [Rc<Message>],
    pub tools: &'a [&'a Definition],
    pub choice: &'a ToolChoice,
    /// The JSON Schema that the answer must match.
    pub schema: Option<&'a Value>,
    /// Streamed text cannot be retracted, so the request is not retried once any has been sent.
    pub text_is_final: bool,
    /// About how many tokens the window leaves for the reply, if the window is known.
    pub reply_room: Option<u64>,
}
