//! Who decides whether a call may run.

use globset::GlobSet;

use super::{Preview, Tool};
use crate::types::cancel::Cancellation;
use crate::types::error::Result;

/// The third seam.
pub trait Approver {
    /// Whether the tool may run without a question.
    fn covers(&self, tool: &Tool) -> bool;

    /// Whether there is anyone to ask.
    fn can_ask(&self) -> bool {
        false
    }

    fn ask(&self, _question: &Question, _stop: &Cancellation) -> Result<Decision> {
        Ok(Decision::No(None))
    }
}

pub struct Question<'a> {
    pub tool: &'a Tool,
    pub preview: &'a Preview,
    /// As JSON, masked, for editing.
    pub arguments: &'a str,
    /// Why the last edit was not taken.
    pub problem: Option<&'a str>,
}

pub enum Decision {
    Yes,
    /// With the reason, if one was given.
    No(Option<String>),
    Edit(String),
}

/// What the options and the tools file allow, with nobody to ask about the rest.
#[derive(Clone, Default)]
pub struct Policy {
    pub everything: bool,
    pub allowed: Option<GlobSet>,
}

impl Policy {
    pub fn everything() -> Self {
        Self {
            everything: true,
            allowed: None,
        }
    }
}

impl Approver for Policy {
    fn covers(&self, tool: &Tool) -> bool {
        self.everything
            || !tool.rules.confirm
            || self
                .allowed
                .as_ref()
                .is_some_and(|globs| globs.is_match(tool.name()))
    }
}
