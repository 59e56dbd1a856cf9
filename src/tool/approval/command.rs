//! `--approver`: a command that stands in for the person.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;
use serde_json::Value;

use super::approver::{Approver, Decision, Question};
use crate::process::{Attachment, open_terminal, output_of};
use crate::secrets::Masker;
use crate::text::{decode, head};
use crate::types::arguments::Json;
use crate::types::call::{Call, DecidedBy};
use crate::types::cancel::Cancellation;
use crate::types::error::Result;
use crate::types::message::Message;

const MAX_REASON_BYTES: usize = 2000;
const MAX_NAME_BYTES: usize = 200;

/// What the script reads.
#[derive(Serialize)]
struct Input {
    #[serde(flatten)]
    call: Call,
    session: Option<String>,
    question: Option<String>,
    task: Option<String>,
    inputs: Option<Value>,
    row: Option<Json>,
    reason: Option<String>,
}

impl Input {
    fn of(asked: &Question) -> Self {
        let (occasion, masker) = (asked.occasion, asked.masker);
        let masked = |text: &str| masker.masked(text);
        let mut call = asked.call.clone();
        let reason = call.approval.reason.take();
        let given = match occasion.question {
            Some(Message::User(content)) => content.given.as_deref(),
            _ => None,
        };
        let inputs = given.map(|it| &it.inputs).filter(|it| !it.is_empty());
        let question = occasion.question.map(Message::text);
        Self {
            call,
            session: occasion.session.map(masked),
            question: question.as_deref().filter(|it| !it.is_empty()).map(masked),
            task: occasion.task.map(masked),
            inputs: inputs.map(|inputs| masker.masked_json(&inputs.clone().into())),
            row: occasion.row.map(|id| id.masked(masker)),
            reason: reason.as_deref().map(masked),
        }
    }
}

/// Returns the name in `{"by": "NAME"}`, if that is what a script printed.
fn name_in(printed: &str, masker: &Masker) -> Option<String> {
    let printed: Value = serde_json::from_str(printed).ok()?;
    let name = masker.masked(printed.get("by")?.as_str()?.trim());
    (!name.is_empty()).then(|| head(&name, MAX_NAME_BYTES).to_owned())
}

/// Gives each call to a script as JSON. Exit 0 approves, exit 1 declines, and anything else
/// leaves the call waiting.
pub struct CommandApprover {
    script: String,
    timeout: Duration,
}

impl CommandApprover {
    /// Creates an approver that runs `script` in `sh -c`, and waits ten minutes for it.
    pub fn new(script: String) -> Self {
        Self {
            script,
            timeout: Duration::from_secs(600),
        }
    }

    async fn decide(&self, question: Question<'_>) -> Decision {
        let argv = ["sh".into(), "-c".into(), self.script.clone()];
        let input = serde_json::to_string(&Input::of(&question)).expect("a call serializes") + "\n";
        // A script may ask its own question, which it cannot do from the background.
        let attachment = match open_terminal() {
            Ok(_) => Attachment::Terminal,
            Err(_) => Attachment::Detached,
        };
        let running = output_of(&argv, Some(&input), attachment);
        let (status, stdout) = match tokio::time::timeout(self.timeout, running).await {
            Ok(Ok(ended)) => ended,
            Ok(Err(cause)) => {
                return Decision::Undecided(format!("the approver could not be started: {cause}"));
            }
            Err(_) => {
                let timeout = humantime::format_duration(self.timeout);
                return Decision::Undecided(format!("the approver gave no answer in {timeout}"));
            }
        };
        match status.code() {
            Some(0) => match name_in(&decode(&stdout).text, question.masker) {
                Some(name) => Decision::ApproveAs(name),
                None => Decision::Approve,
            },
            Some(1) => {
                let printed = decode(&stdout).text;
                let reason = head(printed.trim(), MAX_REASON_BYTES);
                Decision::Decline((!reason.is_empty()).then(|| reason.to_owned()))
            }
            _ => Decision::Undecided(format!("the approver ended with {status}")),
        }
    }
}

impl Approver for CommandApprover {
    fn role(&self) -> DecidedBy {
        DecidedBy::Approver
    }

    fn ask<'a>(
        &'a self,
        question: Question<'a>,
        cancellation: &'a Cancellation,
    ) -> LocalBoxFuture<'a, Result<Decision>> {
        cancellation
            .unless_stopped(self.decide(question).map(Ok))
            .boxed_local()
    }
}

#[cfg(test)]
mod tests {
    use super::{Call, CommandApprover, Decision, Duration, Masker, Question};
    use crate::types::message::ToolCall;

    #[tokio::test]
    async fn an_approver_that_hangs_decides_nothing() {
        let approver = CommandApprover {
            script: "sleep 300".into(),
            timeout: Duration::from_millis(10),
        };
        let call = Call::pending(&ToolCall::default(), &Masker::default());
        let expected = Decision::Undecided("the approver gave no answer in 10ms".into());
        let question = Question {
            call: &call,
            occasion: Default::default(),
            masker: &Masker::default(),
            rule: None,
            outline: None,
            change: None,
            draft: "",
            problem: None,
        };
        assert_eq!(approver.decide(question).await, expected);
    }
}
