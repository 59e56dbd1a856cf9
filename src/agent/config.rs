//! How the model is to be asked, and how far a run may go.

use std::rc::Rc;

use crate::config::{Bounds, ToolSearch};
use crate::tool::Tool;
use crate::types::call::DecidedBy;
use crate::types::message::ToolChoice;
use crate::types::schema::Schema;

/// The settings of the loop.
#[derive(Default)]
pub struct AgentConfig {
    pub task: Option<String>,
    pub system: Option<String>,
    pub choice: ToolChoice,
    pub tool_search: ToolSearch,
    /// The matches that a recording was offered, in place of a new search.
    pub recorded_matches: Option<Vec<String>>,
    /// What the answer must be.
    pub schema: Option<Schema>,
    pub verify: Option<Verify>,
    pub bounds: Bounds,
    /// The window that the user set, in tokens. It overrides the catalog's.
    pub context_window: Option<u64>,
    /// The most tokens in a reply, for which a request must leave room.
    pub max_tokens: Option<u64>,
    /// No call is refused for repeating the one before it.
    pub allows_loops: bool,
    /// Stop at the first calls, and run none.
    pub dry_run: bool,
    /// Text goes to a reader who cannot be told to discard it.
    pub text_is_final: bool,
}

/// The tool that must succeed before an answer counts.
pub struct Verify {
    pub tool: Rc<Tool>,
    /// None if whatever named it may not approve it.
    pub approved_by: Option<DecidedBy>,
}
