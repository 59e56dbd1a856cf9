//! The results of tests, and their totals.

use indexmap::IndexMap;
use serde::Serialize;

use super::baseline::Comparison;
use super::statistics::{Tally, wilson_interval};
use super::transcript::Transcript;
use crate::config::tools::TestSpec;
use crate::types::arguments::Json;
use crate::types::event::Failure;
use crate::types::message::Usage;

/// One run of one case.
#[derive(Default, Serialize)]
pub struct TestResult {
    pub name: String,
    /// The row's id. None for a test without `cases`.
    pub case: Option<String>,
    /// What identifies a row that has no id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub file: String,
    /// None unless several providers are tested.
    pub provider: Option<String>,
    /// None if no live model took part.
    pub model: Option<String>,
    pub passed: bool,
    /// It failed because its recording is missing or no longer fits.
    pub stale: bool,
    /// The provider's fault. With one, the run has neither passed nor failed.
    pub error: Option<Failure>,
    pub failures: Vec<String>,
    pub usage: Usage,
    pub duration_ms: u64,
    /// The row, or else the arguments or the prompt.
    pub input: Option<Json>,
    /// The run's `--json` object. None if no conversation took place.
    pub result: Option<Json>,
    #[serde(skip)]
    pub transcript: Option<Transcript>,
}

impl TestResult {
    /// Frees what no report will show, since every result is kept until the last has ended.
    pub fn keep_for(&mut self, is_json: bool, is_verbose: bool) {
        if !is_json {
            self.input = None;
            self.result = None;
        }
        if self.passed && (is_json || !is_verbose) {
            self.transcript = None;
        }
    }

    /// Returns the lines that show the run's input, calls and answer.
    pub fn transcript_lines(&self, max_calls: usize) -> Vec<String> {
        self.transcript
            .as_ref()
            .map(|it| it.lines(max_calls))
            .unwrap_or_default()
    }

    /// Returns whether the run failed for a reason other than the provider's fault.
    pub fn has_failed(&self) -> bool {
        !self.passed && self.error.is_none()
    }

    pub fn model_label(&self) -> Option<String> {
        model_label(&self.provider, &self.model)
    }

    /// Returns the test's name, with the case's id if it has one.
    pub fn label(&self) -> String {
        match &self.case {
            Some(case) => format!("{}: {case}", self.name),
            None => self.name.clone(),
        }
    }
}

/// Names a model, with its provider if that is noted.
pub fn model_label(provider: &Option<String>, model: &Option<String>) -> Option<String> {
    let model = model.as_ref()?;
    Some(match provider {
        Some(provider) => format!("{model} ({provider})"),
        None => model.clone(),
    })
}

/// The totals of some runs.
#[derive(Default, Serialize)]
pub struct Score {
    pub provider: Option<String>,
    pub model: Option<String>,
    /// Without those that ended in a provider's fault.
    pub runs: usize,
    pub passed: usize,
    /// The 95% confidence interval of the pass rate. It is over cases, since the repeats of one
    /// are not independent.
    pub interval: [f64; 2],
    pub usage: Usage,
    pub duration_ms: u64,
}

impl Score {
    fn new<'a>(results: impl IntoIterator<Item = &'a TestResult>) -> Self {
        let mut score = Self::default();
        let mut cases: IndexMap<_, Tally> = IndexMap::new();
        for result in results {
            if score.model.is_none() {
                score.model.clone_from(&result.model);
                score.provider.clone_from(&result.provider);
            }
            if result.error.is_none() {
                let case = (&result.file, &result.name, &result.case);
                cases.entry(case).or_default().add(result.passed);
            }
            score.runs += usize::from(result.error.is_none());
            score.passed += usize::from(result.passed);
            score.usage += result.usage;
            score.duration_ms += result.duration_ms;
        }
        score.interval = wilson_interval(cases.values().map(Tally::share).sum(), cases.len());
        score
    }
}

/// How one model did on one test.
#[derive(Serialize)]
pub struct TestScore {
    pub name: String,
    pub min_pass: f64,
    /// Enough runs passed, and none was stale.
    pub ok: bool,
    #[serde(skip)]
    pub has_cases: bool,
    #[serde(flatten)]
    pub score: Score,
}

/// All that one `test` command has found.
#[derive(Default)]
pub struct TestReport {
    pub results: Vec<TestResult>,
    pub scores: Vec<TestScore>,
    /// With a baseline: one comparison, or one for each of several models.
    pub comparisons: Vec<Comparison>,
}

impl TestReport {
    /// Adds the runs of one test with one model, if there were any.
    pub fn add(&mut self, test: &TestSpec, results: Vec<TestResult>) {
        if results.is_empty() {
            return;
        }
        let score = Score::new(&results);
        let is_below = score.runs > 0 && (score.passed as f64 / score.runs as f64) < test.min_pass;
        self.scores.push(TestScore {
            name: test.name.clone(),
            min_pass: test.min_pass,
            ok: !is_below && !results.iter().any(|result| result.stale),
            has_cases: test.has_cases(),
            score,
        });
        self.results.extend(results);
    }

    pub fn count(&self, wanted: impl Fn(&TestResult) -> bool) -> usize {
        self.results.iter().filter(|result| wanted(result)).count()
    }

    /// Returns the score of each live model over all its tests, in the order that they ran.
    pub fn model_scores(&self) -> Vec<Score> {
        let mut by_model: IndexMap<_, Vec<&TestResult>> = IndexMap::new();
        for result in &self.results {
            if let Some(model) = &result.model {
                by_model
                    .entry((&result.provider, model))
                    .or_default()
                    .push(result);
            }
        }
        by_model.into_values().map(Score::new).collect()
    }
}
