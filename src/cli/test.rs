//! `test`: the tools file's own tests.

use std::path::PathBuf;
use std::rc::Rc;

use clap::{Args, value_parser};
use serde_json::json;

use super::context::Context;
use super::kit::{self, LoadedTools};
use super::link::{self, Credentials};
use super::options::{
    ApprovalOptions, BoundsOptions, ProviderOptions, RequestOptions, ToolsOptions, name_globs,
};
use super::rig;
use crate::config::{McpSpec, Secrets, Settings, TestCase, TestKind};
use crate::provider::{Model, RequestParams};
use crate::testing::{self, Runner, Score, Verdict};
use crate::text::{count, suggest};
use crate::tool::Gate;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::Report;
use crate::ui::{Verbosity, junit, verdict_line, verdict_summary};

#[derive(Args)]
pub struct Options {
    /// Run only the tests whose names hold one of these
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Run each test N times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    repeat: u32,
    /// Write a JUnit report
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    junit: Option<PathBuf>,
    /// Print one JSON object, on failure too
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// A model to test; repeatable
    #[arg(short, long, value_name = "NAME", help_heading = "Provider")]
    model: Vec<String>,
    #[command(flatten)]
    provider: ProviderOptions,
    #[command(flatten)]
    tools: ToolsOptions,
    #[command(flatten)]
    request: RequestOptions,
    #[command(flatten)]
    approval: ApprovalOptions,
    #[command(flatten)]
    bounds: BoundsOptions,
}

/// The tests that are run, and what has come of them so far.
struct Suite<'a> {
    options: &'a Options,
    context: &'a Context,
    runner: Runner<'a>,
    tests: &'a [TestCase],
    verdicts: Vec<Verdict>,
}

pub async fn run(options: Options, context: &Context) -> Result<()> {
    let environment = &context.environment;
    let (settings, approver) = (
        Settings::load(environment)?,
        context.prompter(&options.approval)?,
    );
    let setup = options
        .request
        .setup(options.provider.selection(None), &options.tools)?;
    let mut files = kit::files_in_force(&options.tools.tools, environment)?;
    kit::remark_on(&files, context);
    if setup.no_tools {
        return Err(
            Error::usage(ErrorKind::InvalidOptions, "tests need their tools")
                .hint("leave out --no-tools; `calls = []` expects that none is used"),
        );
    }
    let tests = choose(
        std::mem::take(&mut files.tests),
        &options.names,
        &setup.only,
    )?;
    // Where there is no provider, the tests that need none still run.
    let link = if tests.iter().any(testing::needs_a_model) {
        Some(Credentials::new(&setup.provider, &settings, context).await)
    } else {
        None
    };
    let secrets = Credentials::secrets(
        link.as_ref().and_then(|link| link.as_ref().ok()),
        &settings,
        Some(&files),
        context,
    );
    files
        .servers
        .retain(|server| tests.iter().any(|test| may_use(server, test)));
    let kit = LoadedTools::open(files, secrets.clone(), &setup.only, context).await?;
    tests
        .iter()
        .try_for_each(|test| testing::check_names(test, &kit.toolbox, |_| false))?;

    let brief = rig::brief(&setup, &kit, &options.bounds)?;
    let gate = Gate {
        fail_on_error: options.bounds.fail_on_tool_error,
        ..Gate::new(&kit.toolbox, &approver)
    };
    let runner = Runner {
        gate,
        brief: &brief,
        stop: &context.stop,
    };
    let mut suite = Suite {
        options: &options,
        context,
        runner,
        tests: &tests,
        verdicts: Vec::new(),
    };
    let fault = suite.run(link, secrets, &setup.tuning).await.err();
    let ended = suite.report(fault);
    kit.close(ended).await
}

fn may_use(server: &McpSpec, test: &TestCase) -> bool {
    match &test.kind {
        TestKind::Tool { tool, .. } => kit::may_offer(server, tool),
        TestKind::Model { .. } => true,
    }
}

fn choose(mut tests: Vec<TestCase>, names: &[String], only: &[String]) -> Result<Vec<TestCase>> {
    let offered = name_globs("--only", only)?;
    tests.retain(|test| {
        only.is_empty()
            || testing::tools_named(test)
                .iter()
                .all(|name| offered.is_match(name))
    });
    if tests.is_empty() {
        return Err(
            Error::usage(ErrorKind::NoTests, "these tools have no tests")
                .hint("add a [[tests]] table with `name`, `tool`, `args` and `output`"),
        );
    }
    if let Some(name) = names
        .iter()
        .find(|name| !tests.iter().any(|test| test.name.contains(*name)))
    {
        return Err(
            Error::usage(ErrorKind::NoTests, format!("no test's name holds `{name}`"))
                .hint(suggest(name, tests.iter().map(|test| test.name.as_str()))),
        );
    }
    tests.retain(|test| names.is_empty() || names.iter().any(|name| test.name.contains(name)));
    Ok(tests)
}

impl Suite<'_> {
    async fn run(
        &mut self,
        link: Option<Result<Credentials>>,
        secrets: Rc<Secrets>,
        tuning: &RequestParams,
    ) -> Result<()> {
        self.run_with(None).await?;
        let Some(link) = link.transpose()? else {
            return Ok(());
        };
        let client = link.connect(self.options.bounds.patience(), secrets, self.context)?;
        let named = self.options.model.iter().map(|name| Some(name.as_str()));
        for name in named.chain(self.options.model.is_empty().then_some(None)) {
            let model = link::remote(
                &client,
                name,
                !self.runner.gate.toolbox.is_empty(),
                tuning,
                self.context,
            )
            .await?;
            self.run_with(Some(&model)).await?;
        }
        Ok(())
    }

    /// Runs the tests that need a live model, or without one, the others.
    async fn run_with(&mut self, model: Option<&dyn Model>) -> Result<()> {
        for test in self
            .tests
            .iter()
            .filter(|test| testing::needs_a_model(test) == model.is_some())
        {
            for _ in 0..self.options.repeat {
                let verdict = self.runner.run(test, model).await?;
                if !self.options.json
                    && (!verdict.passed || self.context.screen.verbosity > Verbosity::Quiet)
                {
                    self.context
                        .show(&verdict_line(&self.context.screen, &verdict))?;
                }
                self.verdicts.push(verdict);
            }
        }
        Ok(())
    }

    /// `fault` is what ended the tests early.
    fn report(self, fault: Option<Error>) -> Result<()> {
        let Self {
            options,
            context,
            verdicts,
            ..
        } = self;
        let written = options.junit.as_deref().map_or(Ok(()), |path| {
            let write = || {
                path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                std::fs::write(path, junit::report(&verdicts, fault.as_ref()))
            };
            write().map_err(|cause| Error::file("write", path, cause))
        });
        let failed = verdicts.iter().filter(|verdict| !verdict.passed).count();
        let failure = (failed > 0).then(|| {
            Error::new(
                Status::Failed,
                ErrorKind::TestsFailed,
                format!("{} failed", count(failed, "test")),
            )
        });
        let (error, scores) = (
            fault.or(written.err()).or(failure),
            Score::of_each_model(&verdicts),
        );
        if options.json {
            let Report { status, error, .. } =
                error.as_ref().map(Report::of_failure).unwrap_or_default();
            let passed = verdicts.len() - failed;
            context.show_json(&json!({
                "status": status,
                "error": error,
                "passed": passed,
                "failed": failed,
                "tests": verdicts,
                "models": scores,
            }))?;
        } else if !verdicts.is_empty() {
            let compares = options.repeat > 1 || options.model.len() > 1;
            context.show(&verdict_summary(
                &context.screen,
                &verdicts,
                if compares { &scores } else { &[] },
            ))?;
        }
        error.map_or(Ok(()), Err)
    }
}
