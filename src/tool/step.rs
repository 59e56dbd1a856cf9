//! What the calls of one step share.

use std::cell::RefCell;

use super::approval::RuleCounts;
use super::repeats::Repeats;
use crate::types::cancel::Cancellation;
use crate::types::event::Sink;

/// The state and the listeners of the conversation that a step belongs to.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub counts: &'a RefCell<RuleCounts>,
    /// None if circles are not watched for.
    pub repeats: Option<&'a RefCell<Repeats>>,
    /// Whether what is cut from an output can be read back.
    pub keeps_output: bool,
    /// It hears of each call as it starts and ends.
    pub sink: &'a dyn Sink,
    pub cancellation: &'a Cancellation,
}

impl<'a> Step<'a> {
    /// A step outside a conversation of ours: no circle is watched for, and no output is kept.
    pub fn new(
        counts: &'a RefCell<RuleCounts>,
        sink: &'a dyn Sink,
        cancellation: &'a Cancellation,
    ) -> Self {
        Self {
            counts,
            repeats: None,
            keeps_output: false,
            sink,
            cancellation,
        }
    }
}
