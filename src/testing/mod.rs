//! Runs the `[[tests]]` of a tools file through the same loop and gate as `ask`.

mod expect;

use std::time::Instant;

use serde::Serialize;
use serde_json::Value;

use crate::agent::{Agent, AgentConfig, Conversation};
use crate::config::{TestCase, TestKind};
use crate::provider::{Model, is_lasting};
use crate::session::Replay;
use crate::tool::{Gate, Policy, Schema, Toolbox};
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::message::{Message, ToolCall, Usage};

pub struct Runner<'a> {
    pub gate: Gate<'a>,
    pub brief: &'a AgentConfig,
    pub stop: &'a Cancellation,
}

/// One run of one test.
#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    pub file: String,
    /// None if no live model took part.
    pub model: Option<String>,
    pub passed: bool,
    pub failures: Vec<String>,
    pub usage: Usage,
    pub duration_ms: u64,
}

/// How one model did over all its tests.
#[derive(Default, Serialize)]
pub struct Score {
    pub model: String,
    pub runs: usize,
    pub passed: usize,
    pub usage: Usage,
    pub duration_ms: u64,
}

impl Score {
    pub fn of_each_model(verdicts: &[Verdict]) -> Vec<Self> {
        let mut scores = indexmap::IndexMap::new();
        for (model, verdict) in verdicts
            .iter()
            .filter_map(|verdict| Some((verdict.model.as_ref()?, verdict)))
        {
            let score = scores.entry(model).or_insert_with(|| Self {
                model: model.clone(),
                ..Self::default()
            });
            score.runs += 1;
            score.passed += usize::from(verdict.passed);
            score.usage += verdict.usage;
            score.duration_ms += verdict.duration_ms;
        }
        scores.into_values().collect()
    }
}

pub fn needs_a_model(test: &TestCase) -> bool {
    matches!(test.kind, TestKind::Model { replay: None, .. })
}

/// The tools that a test speaks of.
pub fn tools_named(test: &TestCase) -> Vec<&str> {
    match &test.kind {
        TestKind::Tool { tool, .. } => vec![tool],
        TestKind::Model { mock, calls, .. } => mock
            .keys()
            .chain(calls.iter().flatten().map(|call| &call.tool))
            .map(String::as_str)
            .collect(),
    }
}

/// A test that names a tool which does not exist is a mistake in the file.
pub fn check_names(
    test: &TestCase,
    toolbox: &Toolbox,
    may_exist: impl Fn(&str) -> bool,
) -> Result<()> {
    for name in tools_named(test)
        .into_iter()
        .filter(|name| !may_exist(name))
    {
        toolbox.require(name).map_err(|error| {
            test.location
                .find(&format!("\"{name}\""), 0)
                .error(error.message, error.hints.join(" "))
        })?;
    }
    Ok(())
}

impl Runner<'_> {
    /// An error is one that would spoil every other test too.
    pub async fn run(&self, test: &TestCase, live: Option<&dyn Model>) -> Result<Verdict> {
        let began = Instant::now();
        let mut usage = Usage::default();
        let failures = match &test.kind {
            TestKind::Tool {
                tool,
                args,
                output,
                exit_code,
            } => {
                let call = ToolCall {
                    id: "test".into(),
                    name: tool.clone(),
                    arguments: Value::from(args.clone()).to_string(),
                    extra_content: None,
                };
                let results = Gate::new(self.gate.toolbox, &Policy::everything())
                    .handle(&[call], &(), self.stop)
                    .await?;
                results
                    .iter()
                    .flat_map(|call| expect::of_tool(call, output.as_ref(), *exit_code))
                    .collect()
            }
            TestKind::Model {
                prompt,
                mock,
                replay,
                calls,
                answer,
            } => {
                let replay = replay.as_deref().map(Replay::load).transpose()?;
                let recorded = replay.as_ref().map(|replay| AgentConfig {
                    choice: replay.setup.tool_choice.clone(),
                    schema: replay.setup.schema.clone().map(Schema::new),
                    max_steps: u32::MAX,
                    ..AgentConfig::default()
                });
                let model = replay
                    .as_ref()
                    .map(|replay| replay as &dyn Model)
                    .or(live)
                    .ok_or_else(|| Error::usage(ErrorKind::NoModel, "this test needs a model"))?;
                let input = prompt
                    .as_deref()
                    .map(|prompt| vec![Message::user(prompt)])
                    .or(replay.as_ref().map(Replay::prompt))
                    .unwrap_or_default();
                let toolbox = self.gate.toolbox.with_mocks(mock)?;
                let agent = Agent {
                    model,
                    gate: Gate {
                        toolbox: &toolbox,
                        ..self.gate
                    },
                    brief: recorded.as_ref().unwrap_or(self.brief),
                };
                let (report, ended) = agent
                    .run(&mut Conversation::default(), input, &(), self.stop)
                    .await;
                usage = report.usage;
                let or_mock = |error: Error| {
                    if error.status == Status::NeedsApproval {
                        error.hint("or give the test a `mock`, so that it does not run")
                    } else {
                        error
                    }
                };
                let ended = ended.map_err(or_mock);
                match ended {
                    Err(error)
                        if is_lasting(&error)
                            || matches!(error.status, Status::Interrupted | Status::UsageError) =>
                    {
                        return Err(error);
                    }
                    Err(error) => [error.in_full()]
                        .into_iter()
                        .chain(
                            expect::of_calls(&report.calls, calls.as_deref())
                                .filter(|_| !report.calls.is_empty()),
                        )
                        .collect(),
                    Ok(()) => expect::of_calls(&report.calls, calls.as_deref())
                        .into_iter()
                        .chain(expect::of_text(
                            "answer",
                            answer.as_ref(),
                            report.answer.as_deref(),
                        ))
                        .collect(),
                }
            }
        };
        let failures: Vec<String> = failures;
        Ok(Verdict {
            name: test.name.clone(),
            file: test.location.file().to_owned(),
            model: live.map(|model| model.name().to_owned()),
            passed: failures.is_empty(),
            failures: failures
                .iter()
                .map(|failure| self.gate.masker().masked(failure))
                .collect(),
            usage,
            duration_ms: began.elapsed().as_millis() as u64,
        })
    }
}
