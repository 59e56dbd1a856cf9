//! Chooses which of the tools that can be called are described to the model.

use std::rc::Rc;

use indexmap::IndexSet;

use super::toolbox::{Tool, Toolbox};
use crate::config::tools::Builtin;
use crate::provider::size::definition_size;
use crate::text::head;
use crate::types::message::Definition;

/// How many of the best matches for the first question are offered.
pub const MAX_OFFERED_MATCHES: usize = 8;
/// Up to this many tools are always offered whole.
const MAX_TOOLS_NEVER_SEARCHED: usize = 12;
/// Several providers refuse more.
const MAX_OFFERED_TOOLS: usize = 128;
const MAX_OFFERED_BYTES: usize = 40_000;
/// What is wanted is said at the start of a question, before any attached text.
const MAX_QUERY_BYTES: usize = 4096;

/// The tools that a request lists, in order.
#[derive(Clone, Default)]
pub struct Offer {
    tools: Vec<Rc<Tool>>,
}

impl Offer {
    /// Offers every tool that is not denied outright.
    pub fn all(toolbox: &Toolbox) -> Self {
        Self {
            tools: toolbox.visible().cloned().collect(),
        }
    }

    pub fn only(toolbox: &Toolbox, name: &str) -> Self {
        Self {
            tools: Vec::from_iter(toolbox.get(name).cloned()),
        }
    }

    /// Offers the `matches` for the first question, the pinned tools, one that is `forced`, and
    /// the two tools that reach the rest.
    pub fn with_search(toolbox: &Toolbox, matches: &[String], forced: Option<&str>) -> Self {
        let mut names = IndexSet::<&str>::from_iter(matches.iter().map(String::as_str));
        names.extend(
            toolbox
                .iter()
                .filter(|tool| tool.limits.pinned)
                .map(|tool| tool.name()),
        );
        names.extend(forced);
        let mut tools = Vec::from_iter(names.into_iter().filter_map(|name| toolbox.get(name)));
        tools.retain(|tool| toolbox.is_visible(tool));
        tools.extend(toolbox.internal(Builtin::FindTools));
        tools.extend(toolbox.internal(Builtin::CallTool));
        Self {
            tools: tools.into_iter().cloned().collect(),
        }
    }

    /// Returns whether there are too many tools to offer them all, to a model with this `window`.
    pub fn needs_search(toolbox: &Toolbox, window: Option<u64>) -> bool {
        let count = toolbox.visible().count();
        count > MAX_OFFERED_TOOLS
            || (count > MAX_TOOLS_NEVER_SEARCHED && Self::all(toolbox).size() > max_bytes(window))
    }

    /// Names the tools that best match a question, as many as there is room for.
    pub fn best_matches(toolbox: &Toolbox, question: &str, window: Option<u64>) -> Vec<String> {
        let mut size = Self::with_search(toolbox, &[], None).size();
        let mut names = Vec::new();
        let mut ranked = toolbox.search(head(question, MAX_QUERY_BYTES));
        ranked.retain(|tool| !tool.limits.pinned);
        for tool in ranked.into_iter().take(MAX_OFFERED_MATCHES) {
            if size + definition_size(&tool.definition) <= max_bytes(window) {
                size += definition_size(&tool.definition);
                names.push(tool.name().to_owned());
            }
        }
        names
    }

    pub fn definitions(&self) -> impl Iterator<Item = &Definition> {
        self.tools.iter().map(|tool| &tool.definition)
    }

    pub fn is_empty(&self) -> bool {
        self.tools.is_empty()
    }

    fn size(&self) -> usize {
        self.definitions().map(definition_size).sum()
    }
}

/// Returns the room for definitions. At four bytes a token, a quarter of a window is as many bytes
/// as the window has tokens.
fn max_bytes(window: Option<u64>) -> usize {
    window.map_or(MAX_OFFERED_BYTES, |tokens| {
        tokens.min(MAX_OFFERED_BYTES as u64) as usize
    })
}
