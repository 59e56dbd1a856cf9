//! Detects a model that keeps making the same call with the same result.

use super::feedback::COPY_NOT_RUN;
use crate::types::call::{Call, CallStatus};

/// After this many identical results in a row, the model is told.
const MAX_IDENTICAL_RESULTS: u32 = 3;

/// The latest call, and how often it has come in a row.
#[derive(Clone, Default)]
pub struct LoopDetector {
    latest: Option<Streak>,
}

#[derive(Clone)]
struct Streak {
    name: String,
    arguments: serde_json::Value,
    result: String,
    /// How often it has given `result`.
    count: u32,
    /// It has since been asked for again, and was not run.
    was_refused: bool,
}

/// What to do with a call of a tool that must not be repeated blindly.
#[derive(Debug, PartialEq)]
pub enum Repetition {
    Run,
    Refuse,
    EndRun,
}

impl LoopDetector {
    pub fn judge(&self, call: &Call) -> Repetition {
        match &self.latest {
            Some(streak) if streak.count >= MAX_IDENTICAL_RESULTS && streak.is_of(call) => {
                if streak.was_refused {
                    Repetition::EndRun
                } else {
                    Repetition::Refuse
                }
            }
            _ => Repetition::Run,
        }
    }

    pub fn note(&mut self, call: &Call) {
        let mut result = call.result.output.clone().unwrap_or_default();
        if call.status == CallStatus::Declined && result == COPY_NOT_RUN {
            return;
        }
        if call.result.truncated {
            // The note in a cut names the call.
            result = result.replace(&call.id, "");
        }
        for image in &call.result.images {
            result.push_str(&crate::text::digest(image.url.as_bytes()));
        }
        if let Some(streak) = &mut self.latest
            && streak.is_of(call)
        {
            // Only loop detection declines a call with no `decided_by`.
            if call.status == CallStatus::Declined && call.approval.decided_by.is_none() {
                streak.was_refused = true;
                return;
            }
            if streak.result == result {
                streak.count += 1;
                return;
            }
        }
        self.latest = Some(Streak {
            name: call.name.clone(),
            arguments: call.arguments.value(),
            result,
            count: 1,
            was_refused: false,
        });
    }

    /// Returns how often the latest call has given the same result, once that counts as a loop.
    pub fn loop_length(&self) -> Option<u32> {
        let count = self.latest.as_ref()?.count;
        (count >= MAX_IDENTICAL_RESULTS).then_some(count)
    }
}

impl Streak {
    fn is_of(&self, call: &Call) -> bool {
        self.name == call.name && self.arguments == call.arguments.value()
    }
}
