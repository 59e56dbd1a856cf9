//! Runs one case of a model test, from its recording or with a live model.

use std::path::Path;
use std::rc::Rc;

use super::assertions::Outcome;
use super::cases::Case;
use super::results::TestResult;
use super::runner::{Runner, TestPlan};
use super::transcript::Transcript;
use super::{expect, recording};
use crate::batch::is_fatal;
use crate::config::RunConfig;
use crate::config::tools::ModelTest;
use crate::provider::Model;
use crate::runtime::{Attachments, Runtime, choose_model};
use crate::session::{Replay, Retake, Saving, Session, SessionChoice};
use crate::tool::approval::Approver;
use crate::tool::trust_hint;
use crate::types::arguments::Json;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::{Report, Sink};
use crate::types::message::Message;

/// One run of one case of a model test.
pub(super) struct CaseRun<'a> {
    pub runner: &'a Runner<'a>,
    pub plan: &'a TestPlan<'a>,
    pub test: &'a ModelTest,
    pub case: &'a Rc<Case>,
    pub approver: Option<&'a dyn Approver>,
}

impl CaseRun<'_> {
    /// Runs the case from its recording or with a live model, as the test and `--record` say.
    pub async fn run(&self) -> Result<TestResult> {
        let Some(replay) = &self.test.replay else {
            return self
                .run_live(self.config(None), self.input(None), None)
                .await;
        };
        let path = self.case.recording_path(replay);
        if self.runner.is_comparing {
            // A test with no prompt of its own has only the recorded one.
            let needs_prompt = self.case.prompt.is_none();
            let replay = needs_prompt.then(|| Replay::load(&path)).transpose()?;
            let replay = replay.as_ref();
            return self
                .run_live(self.config(replay), self.input(replay), None)
                .await;
        }
        let loaded = Replay::load(&path);
        let config = self.config(loaded.as_ref().ok());
        let input = self.input(loaded.as_ref().ok());
        if !self.runner.is_recording {
            return match loaded {
                Ok(replay) => self.run_replay(replay, config, input).await,
                Err(_) if !path.exists() => Ok(stale_result(&recording::stale(
                    "this case has no recording",
                ))),
                Err(error) => Ok(stale_result(&error)),
            };
        }
        // Only a replay shows whether the tools' results have changed, but nothing may happen twice.
        if let Ok(replay) = loaded
            && self.has_no_side_effects(&replay, &config)
        {
            // The provider's default model may have changed too.
            let (model, _) = self.live_model(config.clone()).await?;
            let mut current = config.clone();
            current.provider.model = Some(model.name().to_owned());
            let result = self.run_replay(replay, current, input.clone()).await?;
            if !result.stale {
                return Ok(result);
            }
        }
        self.run_live(config, input, Some(&path)).await
    }

    /// Returns the settings that a live run would have.
    fn config(&self, replay: Option<&Replay>) -> RunConfig {
        let task = self.runner.task(self.test, replay);
        let mut recorded = RunConfig::default();
        // Without a task, only the recording says what `ask --record` was given.
        if let Some(replay) = replay
            && task.is_none()
            && self.test.cases.is_none()
        {
            let RunConfig {
                schema,
                tool_choice,
                verify,
                ..
            } = replay.setup.for_replay();
            recorded = RunConfig {
                schema,
                tool_choice,
                verify,
                ..recorded
            };
        }
        let mut config = self.runner.options.clone().over(task, recorded);
        // In a comparison, the task's model may not be one that this provider has.
        let model = &self.plan.tested.model;
        if model.is_some() || self.runner.is_comparing {
            config.provider.model.clone_from(model);
        }
        config
    }

    fn input(&self, replay: Option<&Replay>) -> Vec<Message> {
        match &self.case.prompt {
            Some(prompt) => Vec::from_iter(
                Attachments::default().into_row_message(Attachments::default(), prompt.clone()),
            ),
            None => replay.map(Replay::prompt).unwrap_or_default(),
        }
    }

    fn has_no_side_effects(&self, replay: &Replay, config: &RunConfig) -> bool {
        let is_harmless = |name: &str| {
            let tool = self.runner.tools.all.callable(name);
            self.test.mock_of(name).is_some() || tool.is_some_and(|tool| tool.limits.read_only)
        };
        replay.called_tools().all(is_harmless)
            && config.verify.iter().all(|verify| is_harmless(&verify.tool))
    }

    async fn run_replay(
        &self,
        replay: Replay,
        config: RunConfig,
        input: Vec<Message>,
    ) -> Result<TestResult> {
        let Runner { host, .. } = self.runner;
        let task = self.runner.task(self.test, Some(&replay));
        let unnarrowed = task.map(|task| task.config.clone()).unwrap_or_default();
        let setup = replay.setup.clone();
        // A schema or a check that the task no longer has must not come back from the recording.
        let mut recorded = RunConfig {
            schema: None,
            verify: None,
            ..setup.for_replay()
        };
        if self.test.cases.is_some() {
            // A case that ran into a limit is a wrong answer, and its recording is not stale.
            recorded.bounds = setup.config.bounds;
        }
        let mut config = config.or(recorded);
        let model = choose_model(&mut config, Some(replay), None, false, *host).await?;
        let runtime = self.runtime(model, config)?;
        if let Err(error) = recording::check_current(&setup, &runtime, &unnarrowed) {
            return Ok(stale_result(&error));
        }
        let result = self
            .converse(&runtime, Session::default(), input, &[])
            .await?;
        Ok(TestResult {
            model: None,
            ..result
        })
    }

    /// Returns the model that a live run asks, and `config` with that choice noted in it.
    async fn live_model(&self, mut config: RunConfig) -> Result<&(Rc<dyn Model>, RunConfig)> {
        let Runner {
            tools,
            connections,
            host,
            ..
        } = self.runner;
        let connection = connections.get(&self.plan.tested.provider);
        let connect = async || {
            let model =
                choose_model(&mut config, None, connection, !tools.all.is_empty(), *host).await?;
            Ok::<_, Error>((model, config))
        };
        self.plan.live.get_or_try_init(connect).await
    }

    async fn run_live(
        &self,
        config: RunConfig,
        input: Vec<Message>,
        record_to: Option<&Path>,
    ) -> Result<TestResult> {
        let Runner { host, budget, .. } = self.runner;
        let (model, config) = self.live_model(config).await?;
        budget.borrow().check()?;
        let runtime = self.runtime(model.clone(), config.clone())?;
        let Some(path) = record_to else {
            return self
                .converse(&runtime, Session::default(), input, &[self.runner, budget])
                .await;
        };
        let retake = Retake::begin(path)?;
        let mut session = Session::open(
            &SessionChoice::New,
            Saving::Off,
            Some(retake.draft_path().to_owned()),
            host.environment,
        )?;
        session.begin(&runtime.setup(host.environment), host.environment)?;
        let mut result = self
            .converse(&runtime, session, input, &[self.runner, budget, &retake])
            .await?;
        if let Some(note) = retake.finish()? {
            result.failures.push(note.to_owned());
            result.stale = result.error.is_none();
        }
        Ok(result)
    }

    /// Returns whether a call that waits would have run if its file were trusted.
    fn awaits_trust(&self, error: &Error, runtime: &Runtime, session: &Session) -> bool {
        // A trusted task approves its own check.
        let is_tasks_check = runtime.config.task.is_some()
            && session
                .conversation
                .waiting_verification()
                .is_some_and(|call| {
                    let tool = self.runner.tools.all.callable(&call.name);
                    call.approval.rule.is_none() && tool.is_some_and(|tool| !tool.limits.is_trusted)
                });
        is_tasks_check || error.hints.iter().any(|hint| *hint == trust_hint())
    }

    fn runtime(&self, model: Rc<dyn Model>, config: RunConfig) -> Result<Runtime> {
        let mut runtime = Runtime::new(self.runner.tools.clone(), model, config, None)?;
        for tool in self.runner.tools.all.iter() {
            let name = tool.name();
            let Some(entries) = self.test.mock_of(name) else {
                continue;
            };
            runtime.mock(
                name,
                &expect::mock_output(entries.clone(), self.case.clone()),
                self.test.filters_mocks,
            );
        }
        Ok(runtime)
    }

    /// Runs the loop, and judges how it went.
    async fn converse(
        &self,
        runtime: &Runtime,
        mut session: Session,
        input: Vec<Message>,
        sinks: &[&dyn Sink],
    ) -> Result<TestResult> {
        let mut agent = runtime.agent(self.approver);
        agent.gate.needs_servers = true;
        agent.is_cached = Some(&self.plan.is_cached);
        session.is_test = true;
        let masker = &self.runner.tools.all.secrets.masker;
        let given = self.case.input(self.plan.test, masker).unwrap_or_else(|| {
            let prompt = input.last().map(Message::text).unwrap_or_default();
            Json::of(&masker.masked(&prompt).into())
        });
        let (report, ended) = session
            .run_turn(agent, input, sinks, self.runner.host.cancellation)
            .await;
        let run = Json::serialized(&report);
        let mut result = TestResult {
            transcript: Some(Transcript::new(&given, &report)),
            input: Some(given),
            result: Some(run.clone()),
            model: report.model.clone(),
            usage: report.usage,
            ..TestResult::default()
        };
        if let Err(mut error) = ended {
            if is_fatal(&error) || error.kind == ErrorKind::LogWrite {
                return Err(error);
            }
            match error.status {
                Status::Interrupted | Status::UsageError => return Err(error),
                Status::NeedsApproval
                    if self.runner.is_recording && self.awaits_trust(&error, runtime, &session) =>
                {
                    error.hints = vec![trust_hint()];
                    return Err(error);
                }
                Status::NeedsApproval => {
                    error = error.hint("or give the test a `mock`, so that it does not run")
                }
                Status::ProviderError => result.error = report.error.clone(),
                _ => result.stale = error.kind == ErrorKind::ReplayMismatch,
            }
            if result.stale || result.error.is_some() || !self.expects_ending(&report, &run).await?
            {
                result.failures.push(error.in_full());
            }
        }
        let is_ending_accepted = result.failures.is_empty();
        if result.error.is_none() {
            result
                .failures
                .extend(self.differences(&report, &session, is_ending_accepted)?);
        }
        if result.error.is_none() && !result.stale {
            for expression in &self.test.assertions {
                result
                    .failures
                    .extend(self.evaluate(expression, &run).await?.failure(expression));
            }
        }
        Ok(result)
    }

    async fn evaluate(&self, expression: &str, run: &Json) -> Result<Outcome> {
        let Runner {
            evaluator,
            tools,
            host,
            ..
        } = self.runner;
        let row = self.case.masked_row(&tools.all.secrets.masker);
        evaluator
            .evaluate(expression, &row, run, host.cancellation)
            .await
    }

    /// Returns whether an assertion holds because of the error that ended the run. One that would
    /// hold however the run ended, such as "never refunds", must not let a broken run pass.
    async fn expects_ending(&self, report: &Report, run: &Json) -> Result<bool> {
        if self.test.answer.is_some() || !self.test.data.is_empty() {
            return Ok(false);
        }
        for expression in &self.test.assertions {
            if !matches!(self.evaluate(expression, run).await?, Outcome::Held) {
                continue;
            }
            // The second is no status at all, for an assertion that accepts "ok" as well.
            for status in ["ok", ""] {
                let mut other = Json::serialized(&Report {
                    error: None,
                    ..report.clone()
                })
                .fields()
                .unwrap_or_default();
                other.0.insert("status".into(), Json::of(&status.into()));
                if let Outcome::Gave(_) = self
                    .evaluate(expression, &Json::serialized(&other.0))
                    .await?
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn differences(
        &self,
        report: &Report,
        session: &Session,
        is_ending_accepted: bool,
    ) -> Result<Vec<String>> {
        let Self { test, case, .. } = *self;
        let mut differences = Vec::from_iter(report.calls.iter().find_map(expect::of_mocked_call));
        // A call of `verify` is not the model's.
        let calls = Vec::from_iter(
            report
                .calls
                .iter()
                .filter(|call| session.conversation.has_call(&call.id)),
        );
        if let Some(expected) = &test.calls
            && (is_ending_accepted || !calls.is_empty())
        {
            differences.extend(expect::of_calls(&calls, expected, case)?);
        }
        if let Some(answer) = &report.answer {
            if let Some(pattern) = &test.answer {
                differences.extend(expect::of_text("answer", &case.regex(pattern)?, answer));
            }
            if !test.data.is_empty() {
                differences.extend(expect::of_data(answer, &test.data, case)?);
            }
        }
        Ok(differences)
    }
}

fn stale_result(error: &Error) -> TestResult {
    TestResult {
        stale: true,
        failures: vec![error.in_full()],
        ..TestResult::default()
    }
}
