//! Chooses tests, and runs one case of a test.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Instant;

use indexmap::IndexMap;
use serde_json::{Map, Value};
use tokio::sync::{Mutex, OnceCell};

use super::assertions::Evaluator;
use super::cases::Case;
use super::expect;
use super::model_case::CaseRun;
use super::results::TestResult;
use crate::agent::Budget;
use crate::batch::default_jobs;
use crate::config::RunConfig;
use crate::config::tools::{
    Action, EarlierCall, ModelTest, TaskSpec, TestKind, TestPrompt, TestSpec, ToolTest,
};
use crate::provider::Model;
use crate::runtime::{Connection, Host, LoadedTools, only_filter};
use crate::session::Replay;
use crate::text::{program, suggest};
use crate::tool::approval::{Approver, Sources};
use crate::tool::{Gate, PreparedCall, Ruling, Step};
use crate::types::call::{CallStatus, DecidedBy};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Sink};
use crate::types::message::{Message, ToolCall};

/// How often the user is told that a request was made to fit the window.
const MAX_CONTEXT_NOTES: u32 = 20;

/// What all the tests of one command share. Its state is in cells, as cases run at once.
pub struct Runner<'a> {
    pub tools: &'a Rc<LoadedTools>,
    /// The options, which override a test's task.
    pub options: &'a RunConfig,
    /// By the name that `-p` gave. Empty if no test needs a live model.
    pub connections: &'a IndexMap<Option<String>, Connection>,
    pub host: Host<'a>,
    /// Recordings that are missing or stale are made from a live model.
    pub is_recording: bool,
    /// Several models are tested, so every run is live.
    pub is_comparing: bool,
    pub budget: RefCell<Budget>,
    pub context_notes: Cell<u32>,
    pub evaluator: Evaluator,
}

/// A model and its provider, as `-m` and `-p` name them. None stands for the default.
#[derive(Default)]
pub struct TestedModel {
    pub provider: Option<String>,
    pub model: Option<String>,
}

/// A test with its cases, and the model to run them with.
pub struct TestPlan<'a> {
    pub test: &'a TestSpec,
    pub cases: &'a [Rc<Case>],
    pub(super) tested: &'a TestedModel,
    /// Chosen by the first case that needs it, so that the provider's catalog is read once.
    pub(super) live: OnceCell<(Rc<dyn Model>, RunConfig)>,
    pub(super) is_cached: Mutex<bool>,
}

impl<'a> TestPlan<'a> {
    pub fn new(test: &'a TestSpec, cases: &'a [Rc<Case>], tested: &'a TestedModel) -> Self {
        Self {
            test,
            cases,
            tested,
            live: OnceCell::new(),
            is_cached: Mutex::new(false),
        }
    }
}

/// Keeps the tests whose names contain one of `names`, and that name only tools that match `only`.
/// An empty list keeps every test.
pub fn choose(
    mut tests: Vec<TestSpec>,
    names: &[String],
    only: &[String],
) -> Result<Vec<TestSpec>> {
    if !only.is_empty() {
        let offered = only_filter(only)?;
        tests.retain(|test| test.tools_named().iter().all(|name| offered.is_match(name)));
    }
    if tests.is_empty() {
        return Err(
            Error::usage(ErrorKind::NoTests, "these tools have no tests")
                .hint("add a [[tests]] table with `name`, `tool`, `args` and `output`"),
        );
    }
    for name in names {
        if !tests.iter().any(|test| test.name.contains(name)) {
            return Err(
                Error::usage(ErrorKind::NoTests, format!("no test's name holds `{name}`"))
                    .hint(suggest(name, tests.iter().map(|test| test.name.as_str()))),
            );
        }
    }
    if !names.is_empty() {
        tests.retain(|test| names.iter().any(|name| test.name.contains(name)));
    }
    Ok(tests)
}

/// Says when a request is made to fit the window, since that may be why its test fails.
impl Sink for Runner<'_> {
    fn accept(&self, event: &Event) -> Result<()> {
        if let Event::Context(change) = event
            && self.context_notes.get() < MAX_CONTEXT_NOTES
        {
            let mut change = change.clone();
            if self.context_notes.get() > 0 {
                change.hint = None;
            }
            self.context_notes.set(self.context_notes.get() + 1);
            self.host.console.info(&change.to_string());
        }
        Ok(())
    }
}

impl Runner<'_> {
    /// Runs one case. An error is one that would spoil every other case too.
    pub async fn run(
        &self,
        plan: &TestPlan<'_>,
        case: &Rc<Case>,
        approver: Option<&dyn Approver>,
    ) -> Result<TestResult> {
        let began = Instant::now();
        let mut result = match &plan.test.kind {
            TestKind::Tool(test) => TestResult {
                failures: self.run_tool(test).await?,
                ..TestResult::default()
            },
            TestKind::Model(test) => {
                let run = CaseRun {
                    runner: self,
                    plan,
                    test,
                    case,
                    approver,
                };
                run.run().await?
            }
        };
        for failure in &mut result.failures {
            self.tools.all.secrets.masker.apply(failure);
        }
        if self.connections.len() > 1 {
            result.provider.clone_from(&plan.tested.provider);
        }
        if result.input.is_none() {
            result.input = case.input(plan.test, &self.tools.all.secrets.masker);
        }
        Ok(TestResult {
            name: plan.test.name.clone(),
            case: case.id.clone(),
            key: case.key.clone(),
            file: plan.test.location.file().to_owned(),
            passed: result.failures.is_empty(),
            duration_ms: began.elapsed().as_millis() as u64,
            ..result
        })
    }

    /// Returns how many cases of `test` run at once if `-j` is not given.
    pub fn default_jobs(&self, test: &ModelTest) -> Result<usize> {
        let task = self.task(test, None);
        let config = self.options.clone().over(task, RunConfig::default());
        let is_real = |name: &str| test.mock_of(name).is_none();
        Ok(default_jobs(
            &config,
            &self.tools.callable(&config)?,
            is_real,
        ))
    }

    /// Returns the task whose settings a test uses. A test that is only a recording uses the task
    /// of the recorded run.
    pub(super) fn task(&self, test: &ModelTest, replay: Option<&Replay>) -> Option<&TaskSpec> {
        let name = match &test.prompt {
            TestPrompt::Task { name, .. } => name,
            TestPrompt::Recorded => replay?.setup.config.task.as_ref()?,
            TestPrompt::Text(_) => return None,
        };
        self.tools.files.task(name).ok().map(Rc::as_ref)
    }

    fn prepare(&self, tool: &str, args: &Map<String, Value>) -> Result<PreparedCall> {
        let asked = ToolCall {
            id: "test".into(),
            name: tool.to_owned(),
            arguments: Value::from(args.clone()).to_string(),
            extra_content: None,
        };
        PreparedCall::new(&asked, None, &self.tools.all)
    }

    async fn run_tool(&self, test: &ToolTest) -> Result<Vec<String>> {
        let gate = Gate::new(&self.tools.all, &self.tools.policy);
        let call = self.prepare(&test.tool, &test.args)?;
        if let Some(action) = test.action {
            let mut earlier = Vec::new();
            let mut sources = Sources::default();
            sources.add_question(Some(test.given.clone().into()));
            for EarlierCall { tool, args, output } in &test.earlier {
                let call = self.prepare(tool, args)?;
                if gate.verdict(&call).is_none() {
                    return Ok(vec![format!(
                        "the arguments of the earlier call of `{tool}` are not valid"
                    )]);
                }
                let result = Some(Rc::new(Message::user(output)));
                sources.add_call(tool, call.call.arguments.clone(), result);
                earlier.push(call);
            }
            let mut difference =
                expect::of_action(gate.verdict_after(&earlier, sources, &call), action);
            let is_untrusted = gate
                .toolbox
                .get(&test.tool)
                .is_some_and(|tool| !tool.limits.is_trusted);
            if let Some(difference) = &mut difference
                && is_untrusted
                && action == Action::Allow
            {
                difference.push_str(&format!(
                    "\nits file allows nothing until you run `{} trust`, or name it with --tools",
                    program()
                ));
            }
            return Ok(Vec::from_iter(difference));
        }
        let calls = vec![call.with_ruling(Ruling::Approved(DecidedBy::Option))];
        let counts = RefCell::default();
        let mut outcome = gate
            .run_calls(calls, Step::new(&counts, &(), self.host.cancellation))
            .await;
        outcome.ended?;
        let call = &mut outcome.results[0].call;
        // A built-in starts no process, so its status is the one that `run` would exit with.
        if gate
            .toolbox
            .get(&test.tool)
            .is_some_and(|tool| tool.builtin.is_some())
        {
            call.result.exit_code = match call.status {
                CallStatus::Ok => Some(0),
                CallStatus::Failed => Some(1),
                _ => None,
            };
        }
        Ok(expect::of_tool(call, test))
    }
}
