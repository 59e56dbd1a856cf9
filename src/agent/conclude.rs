//! Decides whether the model's last message is an answer, and tells it why if it is not.

use super::answer::{self, Answer};
use super::config::Verify;
use super::run::{Agent, Run};
use crate::tool::{Gate, PreparedCall, Ruling, Step};
use crate::types::call::CallStatus;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::Event;

impl Run<'_> {
    /// Returns the answer, if the conversation ends in an acceptable one. If an answer is refused,
    /// the model is told why.
    pub(super) async fn conclude(&mut self) -> Result<Option<Answer>> {
        let Some(text) = self.journal.conversation.last_answer().map(str::to_owned) else {
            return Ok(None);
        };
        let Agent { gate, config, .. } = self.agent;
        let schema = config.schema.as_ref();
        let parsed = schema.map(|schema| answer::parse_answer(&text, schema, gate.masker()));
        if let Some(verify) = &config.verify
            && let Some(text) = self.verify(verify).await?
        {
            self.journal.record(Event::Reminder {
                text,
                is_closing: false,
            })?;
            return Ok(None);
        }

        let (Some(schema), Some(parsed)) = (schema, parsed) else {
            return Ok(Some(Answer { text, data: None }));
        };
        let form = format!("only JSON that meets this schema: {}", schema.written);
        let text = match parsed {
            Ok(answer) => return Ok(Some(answer)),
            Err(problem) if self.was_told_of_schema => {
                let message = format!("the answer does not meet the schema: {problem}");
                return Err(Error::model(ErrorKind::Schema, message));
            }
            Err(problem) if self.sends_schema() => {
                self.was_told_of_schema = true;
                format!("That answer cannot be used: {problem}. Reply with {form}")
            }
            _ => format!("Now give your answer as {form}"),
        };
        self.journal.record(Event::Reminder {
            text,
            is_closing: true,
        })?;
        Ok(None)
    }

    /// Runs the tool that checks an answer. If it fails, returns what to tell the model.
    async fn verify(&mut self, verify: &Verify) -> Result<Option<String>> {
        if self.is_verified || self.agent.config.dry_run {
            return Ok(None);
        }
        let mut gate = Gate {
            fail_on_error: false,
            ..self.agent.gate
        };
        let mut call = PreparedCall::named(&verify.tool, "{}", &gate.toolbox.secrets)?;
        // The same in a replay, since a cut output names it.
        call.call.id = format!("verify_{}", self.journal.conversation.messages().len());
        call.ruling = verify.approved_by.map(Ruling::Approved);
        if let Some(shown) = self.journal.conversation.waiting_verification() {
            let decisions = &self.journal.conversation.decisions;
            decisions.apply_to_verification(&mut call, shown);
        }
        let mut calls = vec![call];
        self.announce(&mut calls)?;
        let step = Step {
            archive: self.archive(),
            ..Step::new(&self.counts, self.journal.sink, &self.cancellation)
        };
        gate.occasion.question = self.journal.conversation.question.as_deref();
        let mut outcome = gate.run_calls(calls, step).await;
        let result = outcome.results.remove(0);
        let status = result.call.status;
        let output = result.call.tool_output().text;
        self.journal.apply(result);
        outcome.ended?;

        let name = verify.tool.name();
        match status {
            CallStatus::Ok => {
                self.is_verified = true;
                Ok(None)
            }
            CallStatus::Declined | CallStatus::Invalid => {
                let message = format!("the answer cannot be checked by `{name}`: {output}");
                Err(Error::new(Status::Failed, ErrorKind::ToolFailed, message))
            }
            // Recordings hold this text, and a replay compares it.
            _ => Ok(Some(format!(
                "The check `{name}` has failed, so the work is not done. \
                 Mend what it reports, then answer again.\n{output}"
            ))),
        }
    }
}
