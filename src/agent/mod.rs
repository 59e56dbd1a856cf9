//! The loop: request, calls, results, limits. It emits events and prints nothing.

mod answer;
mod conversation;
mod journal;
mod turn;
mod waiting;

use std::time::Duration;

pub use self::conversation::{Conversation, OpenCall};
use self::journal::Journal;
use self::turn::Turn;
use crate::provider::Model;
use crate::tool::{Gate, Schema};
use crate::types::cancel::Cancellation;
use crate::types::error::Result;
use crate::types::event::{Report, Sink};
use crate::types::message::{Message, ToolChoice};

/// How the model is to be asked, and how far a run may go.
#[derive(Default)]
pub struct AgentConfig {
    pub system: Option<String>,
    pub choice: ToolChoice,
    /// What the answer must be.
    pub schema: Option<Schema>,
    pub max_steps: u32,
    pub max_total_tokens: Option<u64>,
    pub max_time: Option<Duration>,
    /// Stop at the first calls, and run none.
    pub dry_run: bool,
    /// Text goes to a reader who cannot be told to discard it.
    pub text_is_final: bool,
}

#[derive(Clone, Copy)]
pub struct Agent<'a> {
    pub model: &'a dyn Model,
    pub gate: Gate<'a>,
    pub brief: &'a AgentConfig,
}

impl Agent<'_> {
    /// Adds `input` to the conversation and carries it on to an answer. The report is complete
    /// whether or not that succeeds.
    pub async fn run(
        &self,
        conversation: &mut Conversation,
        input: Vec<Message>,
        sink: &dyn Sink,
        stop: &Cancellation,
    ) -> (Report, Result<()>) {
        let masker = self.gate.masker();
        let journal = Journal::new(conversation, sink, masker);
        let answered = Turn::new(self, &journal, stop.within(self.brief.max_time))
            .play(input)
            .await;
        let mut report = Report {
            model: Some(self.model.name().to_owned()),
            ..journal.into_report()
        };
        match answered {
            Ok(answer) => {
                (report.answer, report.data) =
                    answer.map_or((None, None), |answer| (Some(answer.text), answer.data));
                (report, Ok(()))
            }
            Err(error) => {
                let error = error.masked(masker);
                report.fail(&error);
                (report, Err(error))
            }
        }
    }
}
