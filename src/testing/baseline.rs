//! Compares a run of the tests with an earlier `--json` report, case by case.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::cases::Case;
use super::results::TestResult;
use super::statistics::{Tally, sign_test};
use crate::text::{decode, program};
use crate::types::error::{Error, ErrorKind, Result};

/// A difference with a p-value below this is taken to be beyond chance.
const SIGNIFICANCE_LEVEL: f64 = 0.05;

/// How each model did on each case in an earlier report.
pub struct Baseline {
    cases: HashMap<CaseKey, HashMap<ModelKey, Tally>>,
}

/// A test's name, and the key or else the id of a row.
type CaseKey = (String, Option<String>);

/// A provider, if the report had several, and a model.
type ModelKey = (Option<String>, Option<String>);

#[derive(Deserialize)]
struct StoredReport {
    tests: Vec<StoredResult>,
}

#[derive(Deserialize)]
struct StoredResult {
    name: String,
    case: Option<String>,
    key: Option<String>,
    provider: Option<String>,
    model: Option<String>,
    passed: bool,
    #[serde(default)]
    stale: bool,
    error: Option<IgnoredAny>,
}

/// What has changed since the baseline.
#[derive(Default, Serialize)]
pub struct Comparison {
    /// None unless several providers are tested.
    pub provider: Option<String>,
    /// None unless several models are tested.
    pub model: Option<String>,
    /// How many cases both runs have a result for.
    pub compared: usize,
    pub p_value: f64,
    #[serde(skip)]
    pub broken: Vec<ChangedCase>,
    #[serde(skip)]
    pub fixed: Vec<ChangedCase>,
}

/// A case that passes more or less often than it did.
#[derive(Serialize)]
pub struct ChangedCase {
    pub name: String,
    pub case: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    provider: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
}

fn case_key(name: &str, key: &Option<String>, id: &Option<String>) -> CaseKey {
    (name.to_owned(), key.as_ref().or(id.as_ref()).cloned())
}

/// Returns the earlier runs that a model is compared with: its own, or else those of the only model
/// of that name, or else those of the only model.
fn counterpart<'a>(models: &'a HashMap<ModelKey, Tally>, model: &ModelKey) -> Option<&'a Tally> {
    let namesakes = Vec::from_iter(models.iter().filter(|(key, _)| key.1 == model.1));
    let namesake = namesakes.first().filter(|_| namesakes.len() == 1);
    let only_one = models.values().next().filter(|_| models.len() == 1);
    models.get(model).or(namesake.map(|it| it.1)).or(only_one)
}

impl Baseline {
    /// Reads a report. Runs that were stale or met a provider's fault say nothing, and are left out.
    pub fn load(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|cause| Error::file("read", path, cause))?;
        let report: StoredReport = serde_json::from_str(&decode(&bytes).text).map_err(|cause| {
            Error::file(
                "compare with",
                path,
                format!("it is not a report of tests ({cause})"),
            )
            .hint(format!("make one with `{} test --json > FILE`", program()))
        })?;
        let mut baseline = Self {
            cases: HashMap::new(),
        };
        for run in report.tests {
            if !run.stale && run.error.is_none() {
                let models = baseline
                    .cases
                    .entry(case_key(&run.name, &run.key, &run.case))
                    .or_default();
                models
                    .entry((run.provider, run.model))
                    .or_default()
                    .add(run.passed);
            }
        }
        Ok(baseline)
    }

    pub fn has(&self, name: &str, case: &Case) -> bool {
        self.cases
            .contains_key(&case_key(name, &case.key, &case.id))
    }

    /// Compares `results` with the baseline: all together, or `by_model`. A model is compared with
    /// its own earlier results, or else with those of the only model that the baseline has.
    pub fn compare(&self, results: &[TestResult], by_model: bool) -> Result<Vec<Comparison>> {
        let mut current: IndexMap<_, (&TestResult, Tally)> = IndexMap::new();
        for run in results {
            if !run.stale && run.error.is_none() {
                let model = (run.provider.clone(), run.model.clone());
                let key = (case_key(&run.name, &run.key, &run.case), model);
                let (_, tally) = current.entry(key).or_insert((run, Tally::default()));
                tally.add(run.passed);
            }
        }
        let mut comparisons: IndexMap<ModelKey, Comparison> = IndexMap::new();
        for ((key, model), (run, now)) in current {
            let Some(models) = self.cases.get(&key) else {
                continue;
            };
            let Some(then) = counterpart(models, &model) else {
                let message = "the baseline has several models, and this run's is not among them";
                return Err(Error::usage(ErrorKind::InvalidOptions, message)
                    .hint("make the baseline with one model"));
            };
            let (provider, model) = if by_model { model } else { (None, None) };
            let comparison = comparisons
                .entry((provider.clone(), model.clone()))
                .or_default();
            comparison.provider.clone_from(&provider);
            comparison.model.clone_from(&model);
            comparison.compared += 1;
            let case = ChangedCase {
                name: run.name.clone(),
                case: run.case.clone(),
                provider,
                model,
            };
            match now.share().total_cmp(&then.share()) {
                Ordering::Less => comparison.broken.push(case),
                Ordering::Greater => comparison.fixed.push(case),
                Ordering::Equal => {}
            }
        }
        for comparison in comparisons.values_mut() {
            comparison.p_value = sign_test(comparison.broken.len(), comparison.fixed.len());
        }
        Ok(comparisons.into_values().collect())
    }
}

impl Comparison {
    /// Returns whether the difference, in either direction, is too large to be chance.
    pub fn is_significant(&self) -> bool {
        self.p_value < SIGNIFICANCE_LEVEL
    }

    /// Returns whether the run is worse than the baseline beyond chance.
    pub fn is_worse(&self) -> bool {
        self.is_significant() && self.broken.len() > self.fixed.len()
    }
}
