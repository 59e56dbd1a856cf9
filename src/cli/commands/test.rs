//! `test`: the tools file's own tests.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use crate::agent::Budget;
use crate::batch::{EndedRow, ObserverHandle, RowCounts, possible_jobs, run_jobs};
use crate::cli::args::TestArgs;
use crate::cli::context::Context;
use crate::config::RunConfig;
use crate::config::tools::{McpSpec, TestKind, TestSpec};
use crate::files::folder_of;
use crate::runtime::RuntimeBuilder;
use crate::testing::{
    self, Baseline, Case, Comparison, Runner, TestPlan, TestReport, TestResult, TestedModel,
    load_cases,
};
use crate::text::{count, program};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::Report;
use crate::ui::{BatchProgress, Verbosity, junit, test_result_line, test_summary};

/// The chosen tests, and what runs them.
struct Suite<'a> {
    args: &'a TestArgs,
    context: &'a Context,
    runner: Runner<'a>,
    models: &'a [TestedModel],
    tests: Vec<(&'a TestSpec, Vec<Rc<Case>>)>,
}

/// What `--json` prints. As a `Value`, the runs would take many times their size in memory.
#[derive(serde::Serialize)]
struct JsonReport<'a> {
    #[serde(flatten)]
    totals: serde_json::Value,
    tests: &'a [TestResult],
}

/// Runs the chosen tests and reports on them. It fails if any does.
pub async fn run(args: TestArgs, context: &Context) -> Result<()> {
    let invalid = |message| Error::usage(ErrorKind::InvalidOptions, message);
    if args.request.no_tools {
        return Err(invalid("tests need their tools")
            .hint("leave out --no-tools; `calls = []` expects that none is used"));
    }
    let models = args.models.pairs()?;
    let is_comparing = models.len() > 1;
    let is_all_live = args.record || is_comparing;
    if args.record && is_comparing {
        return Err(
            invalid("a recording is of one model").hint("give --record at most one -p and one -m")
        );
    }
    let baseline = args.baseline.as_deref().map(Baseline::load).transpose()?;
    let options = args
        .request
        .layer()?
        .or(args.tools.layer())
        .or(args.models.layer());
    let layers = args.approval.policy.over(RunConfig {
        bounds: args.bounds.bounds(),
        ..options
    });
    let mut builder = RuntimeBuilder::new(layers, context.host())?;
    let tests = std::mem::take(&mut builder.files.tests);
    let tests = testing::choose(tests, &args.names, &args.tools.only)?;
    let has_replay = tests.iter().any(|test| test.replay().is_some());
    if args.record && !has_replay {
        return Err(invalid("these tests have nothing to record")
            .hint("add `replay` to a test: a file, or with `cases` a folder"));
    }

    // Where there is no provider, the tests that need none still run.
    let mut provider = Ok(());
    let providers: IndexSet<_> = models.iter().map(|it| it.provider.clone()).collect();
    if tests.iter().any(|test| test.needs_a_model(is_all_live)) {
        for name in &providers {
            if provider.is_ok() {
                provider = builder.add_provider(name.clone()).await;
            }
        }
    } else if models.iter().any(|it| it.model.is_some()) && has_replay {
        context
            .screen
            .warn("-m has no effect on a replay; add --record to ask that model");
    }
    let connections = IndexMap::from_iter(providers.into_iter().zip(builder.connect()?));
    if let Some(rate) = args.limits.rate {
        for connection in connections.values() {
            connection.client.set_rate(rate);
        }
    }
    let is_needed = |server: &McpSpec| tests.iter().any(|test| may_use(server, test));
    let tools = builder.start_tools(is_needed).await?;
    let mut suite = Suite {
        args: &args,
        context,
        runner: Runner {
            tools: &tools,
            options: &builder.config,
            connections: &connections,
            host: context.host(),
            is_recording: args.record,
            is_comparing,
            budget: Budget::for_batch(args.limits.budget_tokens, args.limits.budget_cost).into(),
            context_notes: Cell::default(),
            evaluator: Default::default(),
        },
        models: &models,
        tests: Vec::new(),
    };

    // Options and rows that cannot work are refused before any test runs.
    tools.agent_config(&builder.config, &tools.callable(&builder.config)?)?;
    for test in &tests {
        tools.check_test(test, is_all_live)?;
        suite.tests.push((
            test,
            load_cases(test, args.encoding, &tools, &context.cancellation)?,
        ));
    }
    if baseline
        .as_ref()
        .is_some_and(|baseline| !suite.shares_a_case_with(baseline))
    {
        return Err(invalid("the baseline has a result for none of these cases")
            .hint("cases are matched by the test's name and the row's id"));
    }

    let mut report = TestReport::default();
    let mut fault = suite.run(provider, &mut report).await.err();
    if let Some(baseline) = baseline {
        match baseline.compare(&report.results, is_comparing) {
            Ok(comparisons) => report.comparisons = comparisons,
            Err(error) => fault = fault.or(Some(error)),
        }
    }
    let ended = suite.write_reports(&report, fault);
    tools.close().await;
    ended
}

fn may_use(server: &McpSpec, test: &TestSpec) -> bool {
    match &test.kind {
        TestKind::Tool(_) => test.tools_named().iter().any(|name| server.may_offer(name)),
        TestKind::Model(_) => true,
    }
}

impl Suite<'_> {
    fn shares_a_case_with(&self, baseline: &Baseline) -> bool {
        let mut tests = self.tests.iter();
        tests.any(|(test, cases)| cases.iter().any(|case| baseline.has(&test.name, case)))
    }

    /// Runs the tests that need no model, and then, if there is a `provider`, the others.
    async fn run(&self, provider: Result<()>, report: &mut TestReport) -> Result<()> {
        self.run_tests(false, &TestedModel::default(), report)
            .await?;
        provider?;
        for model in self.models {
            self.run_tests(true, model, report).await?;
        }
        Ok(())
    }

    async fn run_tests(
        &self,
        are_live: bool,
        model: &TestedModel,
        report: &mut TestReport,
    ) -> Result<()> {
        let is_all_live = self.runner.is_recording || self.runner.is_comparing;
        let mut plans = Vec::new();
        for (test, cases) in &self.tests {
            if test.needs_a_model(is_all_live) == are_live {
                plans.push(TestPlan::new(test, cases, model));
            }
        }
        // A data set runs by itself. The tests between data sets can run at once with each other.
        for group in plans.chunk_by(|a, b| !a.test.has_cases() && !b.test.has_cases()) {
            self.run_group(group, report).await?;
        }
        Ok(())
    }

    /// Runs every case of `plans`. What has ended is added to `report` even after an error.
    async fn run_group(&self, plans: &[TestPlan<'_>], report: &mut TestReport) -> Result<()> {
        let Self { args, context, .. } = *self;
        let first = &plans[0];
        let jobs = self.jobs(first.test)?;
        let mut progress = None;
        if first.test.has_cases() {
            let runs = first.cases.len() as u64 * u64::from(args.repeat);
            progress = Some(ObserverHandle::start(BatchProgress::new(
                context.screen,
                Some(runs),
            ))?);
        }
        // As in a batch, no person is asked while several cases may be running.
        let command = args.approval.approver.as_deref();
        let may_ask = command.is_some() || (jobs == 1 && progress.is_none());
        let approver = may_ask.then(|| context.approver(command));

        let cases = plans
            .iter()
            .enumerate()
            .flat_map(|(index, plan)| plan.cases.iter().map(move |case| (index, case)));
        let mut runs = cases
            .flat_map(|run| std::iter::repeat_n(run, args.repeat as usize))
            .enumerate();
        let finished = RefCell::new(Vec::from_iter(plans.iter().map(|_| Vec::new())));
        let counts = Cell::default();
        let next = async || context.cancellation.check().map(|()| runs.next());
        let ended = run_jobs(
            jobs,
            next,
            async |(order, (index, case)): (usize, (usize, &Rc<Case>))| {
                let mut result = self
                    .runner
                    .run(&plans[index], case, approver.as_deref())
                    .await?;
                result.keep_for(args.json, context.screen.verbosity == Verbosity::Verbose);
                let shown = self.show_result(&result, progress.as_ref(), &counts).await;
                finished.borrow_mut()[index].push((order, result));
                shown
            },
        )
        .await;

        for (plan, mut results) in plans.iter().zip(finished.into_inner()) {
            results.sort_by_key(|(order, _)| *order);
            report.add(
                plan.test,
                results.into_iter().map(|(_, result)| result).collect(),
            );
        }
        if let Some(progress) = progress {
            let counts = counts.get();
            progress.call(move |it| it.finish(&counts)).await?;
        }
        ended
    }

    /// Returns how many cases may run at once, in a group that begins with `test`.
    fn jobs(&self, test: &TestSpec) -> Result<usize> {
        let wanted = match (self.args.limits.jobs, &test.kind) {
            (Some(jobs), _) => jobs.into(),
            (None, TestKind::Model(model)) if test.has_cases() => {
                self.runner.default_jobs(model)?
            }
            (None, _) => return Ok(1),
        };
        Ok(possible_jobs(
            wanted,
            &self.runner.tools.all,
            &self.context.screen,
        ))
    }

    /// Advances the progress bar of a data set, or else prints the result.
    async fn show_result(
        &self,
        result: &TestResult,
        progress: Option<&ObserverHandle>,
        counts: &Cell<RowCounts>,
    ) -> Result<()> {
        let screen = &self.context.screen;
        let Some(progress) = progress else {
            if self.args.json || (result.passed && screen.verbosity == Verbosity::Quiet) {
                return Ok(());
            }
            return self.context.show(&test_result_line(screen, result));
        };
        let mut totals = counts.get();
        totals.ok += u64::from(result.passed);
        totals.failed += u64::from(!result.passed);
        if result.model.is_some() {
            totals.usage += result.usage;
        }
        counts.set(totals);
        // The failures are left to the summary.
        let row = EndedRow {
            id: result.label(),
            result: None,
            failure: None,
            is_waiting: false,
            context: None,
        };
        progress.call(move |it| it.row_ended(&row, &totals)).await?
    }

    /// Writes the reports, and returns the outcome. `fault` is what ended the tests early.
    fn write_reports(self, report: &TestReport, fault: Option<Error>) -> Result<()> {
        let Self { args, context, .. } = self;
        let mut error = fault.clone();
        if let Some(path) = &args.junit {
            let written = write_file(path, &junit::report(&report.results, fault.as_ref()));
            error = error.or(written.err());
        }
        error = error.or_else(|| failure(report));

        let kept = report.count(|result| result.model.is_none() && result.case.is_some());
        if args.record && kept > 0 {
            let recordings = count(kept, "recording");
            context.screen.info(&format!(
                "kept {recordings} that had not gone stale; delete one to have it remade"
            ));
        }
        if args.json {
            let ending = error.as_ref().map(Report::of_failure).unwrap_or_default();
            let has_all_run = fault.is_none() && report.count(|it| it.error.is_some()) == 0;
            let mut object = json!({
                "status": ending.status,
                "error": ending.error,
                "passed": report.count(|result| result.passed),
                "failed": has_all_run.then(|| report.count(TestResult::has_failed)),
                "scores": report.scores,
                "models": report.model_scores(),
            });
            if args.baseline.is_some() {
                let comparisons = &report.comparisons;
                object["broken"] =
                    json!(Vec::from_iter(comparisons.iter().flat_map(|it| &it.broken)));
                object["fixed"] =
                    json!(Vec::from_iter(comparisons.iter().flat_map(|it| &it.fixed)));
                object["comparisons"] = json!(comparisons);
            }
            context.show_json(&JsonReport {
                totals: object,
                tests: &report.results,
            })?;
        } else if !report.results.is_empty() {
            let shows_models = args.repeat > 1 || self.runner.is_comparing;
            context.show(&test_summary(&context.screen, report, shows_models))?;
        }
        error.map_or(Ok(()), Err)
    }
}

/// Returns the error that ends a complete run, or None if the tests succeeded.
fn failure(report: &TestReport) -> Option<Error> {
    if let Some(first) = report
        .results
        .iter()
        .find_map(|result| result.error.as_ref())
    {
        let runs = count(report.count(|result| result.error.is_some()), "run");
        let message = format!(
            "the provider failed in {runs}, first with: {}",
            first.message
        );
        return Some(
            Error::provider(ErrorKind::TestsFailed, message)
                .hint("these do not count as wrong answers; run the tests again"),
        );
    }
    let failed = report.scores.iter().filter(|score| !score.ok).count();
    let message = if failed > 0 {
        format!("{} failed", count(failed, "test"))
    } else if report.comparisons.iter().any(Comparison::is_worse) {
        "this run is worse than the baseline, beyond chance".to_owned()
    } else {
        return None;
    };
    let error = Error::failed(ErrorKind::TestsFailed, message);
    Some(match report.count(|result| result.stale) {
        0 => error,
        stale => error.hint(format!(
            "`{} test --record` makes the {}",
            program(),
            count(stale, "missing or stale recording")
        )),
    })
}

fn write_file(path: &Path, text: &str) -> Result<()> {
    let unwritable = |cause| Error::file("write", path, cause);
    std::fs::create_dir_all(folder_of(path)).map_err(unwritable)?;
    std::fs::write(path, text).map_err(unwritable)
}
