//! Tracks the calls of the model's last message, until each has a result.

use indexmap::IndexMap;

use crate::config::tools::Builtin;
use crate::text::digest_bits;
use crate::types::arguments::Json;
use crate::types::call::{Call, CallStatus, DecidedBy};
use crate::types::message::{ToolCall, ToolOutput};

/// The calls of the last assistant message, by id.
#[derive(Clone, Default)]
pub struct OpenCalls {
    calls: IndexMap<String, OpenCall>,
    unanswered: usize,
    /// The call of `verify` that has been shown, and has not started. It is not the model's.
    pub verification: Option<Call>,
}

/// A call of the last assistant message.
#[derive(Clone, Default)]
pub struct OpenCall {
    pub asked: ToolCall,
    /// The call as it was first shown for review.
    pub shown: Option<Call>,
    /// Its `$ATLAS_CALL_ID`, if it has been given one.
    pub key: Option<String>,
    pub started: bool,
    /// The call as it last stood: after any edit, and with its start once that is known.
    pub latest: Option<Call>,
    pub(super) result: Option<ToolOutput>,
    pub(super) ended: Option<Ended>,
}

/// What the rules' sources keep of a call.
#[derive(Clone)]
pub struct Ended {
    pub tool: String,
    pub arguments: Json,
    pub is_source: bool,
}

impl Ended {
    /// For a call whose result did not come through the gate.
    pub fn of_asked(asked: &ToolCall) -> Self {
        Self {
            tool: asked.name.clone(),
            arguments: Json::lenient(&asked.arguments),
            is_source: false,
        }
    }
}

impl OpenCall {
    /// What the model is told of a call that started, and whose end was never seen.
    pub const OUTCOME_UNKNOWN: &str = "The run was cut short while this call was running, \
        so its outcome is unknown. It was not repeated.";
    const NEVER_RAN: &str = "This call was not run: the user moved on without approving it.";

    /// Returns its result, or else a text that says why it has none.
    pub(super) fn into_output(self) -> ToolOutput {
        let reason = if self.started {
            Self::OUTCOME_UNKNOWN
        } else {
            Self::NEVER_RAN
        };
        self.result.unwrap_or_else(|| ToolOutput {
            is_error: true,
            ..reason.to_owned().into()
        })
    }
}

impl OpenCalls {
    pub fn new(asked: &[ToolCall]) -> Self {
        let mut calls = IndexMap::new();
        for call in asked {
            let open = OpenCall {
                asked: call.clone(),
                ..OpenCall::default()
            };
            calls.insert(call.id.clone(), open);
        }
        Self {
            unanswered: calls.len(),
            calls,
            verification: None,
        }
    }

    /// Derives each call's key from the `nonce` of its reply.
    pub fn assign_keys(&mut self, nonce: &str) {
        for (id, open) in &mut self.calls {
            let bits = digest_bits(format!("{nonce} {id}")).to_be_bytes();
            let uuid = uuid::Builder::from_random_bytes(bits).into_uuid();
            open.key = Some(uuid.to_string());
        }
    }

    /// Notes a call as it is shown for review.
    pub fn show(&mut self, call: Call) {
        let Some(open) = self.calls.get_mut(&call.id) else {
            self.verification = Some(call);
            return;
        };
        open.key = call.key.clone().or(open.key.take());
        open.shown.get_or_insert_with(|| call.clone());
        open.latest = Some(call);
    }

    /// Replaces the first form in which each call was shown with the last.
    pub fn take_latest_as_shown(&mut self) {
        for open in self.calls.values_mut() {
            open.shown.clone_from(&open.latest);
        }
    }

    pub fn start(&mut self, id: &str, started_at: Option<String>, decided_by: Option<DecidedBy>) {
        self.verification = None;
        if let Some(open) = self.calls.get_mut(id) {
            open.started = true;
            if let Some(call) = &mut open.latest {
                call.result.started_at = started_at;
                call.approval.decided_by = decided_by;
            }
        }
    }

    pub fn note_end(&mut self, call: &Call) {
        let internal = [Builtin::ReadOutput, Builtin::FindTools].map(Builtin::name);
        let is_own = !call.result.is_imported && !internal.contains(&call.name.as_str());
        if let Some(open) = self.calls.get_mut(&call.id) {
            open.ended.get_or_insert(Ended {
                tool: call.name.clone(),
                arguments: call.arguments.clone(),
                is_source: is_own && call.status == CallStatus::Ok,
            });
        }
    }

    pub fn take_back_start(&mut self, id: &str) {
        if let Some(open) = self.calls.get_mut(id) {
            open.started = false;
            if let Some(call) = &mut open.latest {
                call.result.started_at = None;
                call.approval.decided_by = None;
            }
        }
    }

    /// Gives a call its result, and returns whether all now have one.
    pub fn answer(&mut self, id: &str, output: ToolOutput) -> bool {
        if let Some(open) = self.calls.get_mut(id)
            && open.result.is_none()
        {
            open.result = Some(output);
            self.unanswered -= 1;
        }
        self.unanswered == 0
    }

    pub fn get(&self, id: &str) -> Option<&OpenCall> {
        self.calls.get(id)
    }

    /// Iterates over the calls, in the model's order.
    pub fn iter(&self) -> impl Iterator<Item = &OpenCall> {
        self.calls.values()
    }

    pub fn take(&mut self) -> impl Iterator<Item = OpenCall> + use<> {
        std::mem::take(self).calls.into_values()
    }
}
