//! What the server has revealed about a model, shared by every request of a run or a batch.

use std::cell::Cell;

use tokio::sync::OnceCell;

use super::adapt::Adaptations;

/// The lessons of earlier requests to one model.
#[derive(Default)]
pub struct Learned {
    /// The changes that made a refused request succeed.
    pub adaptations: Cell<Adaptations>,
    /// The window that a refusal named.
    pub window: Cell<Option<u64>>,
    /// What kind of server it is, once that has been asked.
    pub server: OnceCell<ServerKind>,
}

/// How a server can be kept from cutting a prompt.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ServerKind {
    /// It has Ollama's own API, which can check a prompt's length.
    Ollama {
        window: Option<u64>,
    },
    Other,
}
