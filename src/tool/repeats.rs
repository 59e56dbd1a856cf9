//! Notices a model that is going in circles.

use crate::types::call::{Call, CallStatus};

/// After this many identical results in a row, the model is told.
const PATIENCE: u32 = 3;

/// The latest call, and how often it has come in a row.
#[derive(Clone, Default)]
pub struct Repeats {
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
    EndTheRun,
}

impl Repeats {
    /// Whether this call would go round the circle once more.
    pub fn judge(&self, call: &Call) -> Repetition {
        match &self.latest {
            Some(streak) if streak.count >= PATIENCE && streak.is_of(call) => {
                if streak.was_refused {
                    Repetition::EndTheRun
                } else {
                    Repetition::Refuse
                }
            }
            _ => Repetition::Run,
        }
    }

    /// Notes a call that has ended.
    pub fn note(&mut self, call: &Call) {
        let mut result = call.output.clone().unwrap_or_default();
        if call.truncated {
            // The note in a cut names the call.
            result = result.replace(&call.id, "");
        }
        for image in &call.images {
            result.push_str(&crate::text::digest(image.url.as_bytes()));
        }
        if let Some(streak) = &mut self.latest
            && streak.is_of(call)
        {
            // Only a circle is declined with nobody having decided so.
            if call.status == CallStatus::Declined && call.decided_by.is_none() {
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

    /// How often the latest call has given the same result, once that is a circle.
    pub fn circle_length(&self) -> Option<u32> {
        let count = self.latest.as_ref()?.count;
        (count >= PATIENCE).then_some(count)
    }
}

impl Streak {
    fn is_of(&self, call: &Call) -> bool {
        self.name == call.name && self.arguments == call.arguments.value()
    }
}
