//! The results of `test`, for a person.

use super::style::{self, BAD, DIM, GOOD};
use super::{Screen, columns};
use crate::testing::{Score, Verdict};
use crate::text::{escape_controls, visible};

pub fn verdict_line(screen: &Screen, verdict: &Verdict) -> String {
    let palette = screen.out.palette;
    let mark = if verdict.passed {
        palette.paint(GOOD, "✓")
    } else {
        palette.paint(BAD, "✗")
    };
    let facts = verdict
        .model
        .iter()
        .map(|model| visible(model))
        .chain([style::duration(verdict.duration_ms)]);
    let facts = palette.paint(
        DIM,
        &facts.map(|fact| format!(" · {fact}")).collect::<String>(),
    );
    let failures = verdict
        .failures
        .iter()
        .flat_map(|failure| failure.lines())
        .map(|line| format!("    {}\n", escape_controls(line)));
    format!(
        "{mark} {}{facts}\n{}",
        visible(&verdict.name),
        failures.collect::<String>()
    )
}

/// The totals, under a table of `scores` if there are any.
pub fn verdict_summary(screen: &Screen, verdicts: &[Verdict], scores: &[Score]) -> String {
    let row = |score: &Score| {
        let rate = format!(
            "{}/{} ({}%)",
            score.passed,
            score.runs,
            100 * score.passed / score.runs.max(1)
        );
        [
            score.model.clone(),
            rate,
            score.usage.total().to_string(),
            style::duration(score.duration_ms),
        ]
    };
    let table = columns(
        screen,
        ["MODEL", "PASSED", "TOKENS", "TIME"],
        scores.iter().map(row),
    );
    let passed = verdicts.iter().filter(|verdict| verdict.passed).count();
    let totals = format!("{passed} passed, {} failed", verdicts.len() - passed);
    let totals = screen
        .out
        .palette
        .paint(if passed == verdicts.len() { GOOD } else { BAD }, &totals);
    if scores.is_empty() {
        format!("\n{totals}\n")
    } else {
        format!("\n{table}\n{totals}\n")
    }
}
