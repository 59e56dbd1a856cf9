//! Formats the results of `test` for the terminal.

use super::listing::columns;
use super::screen::{Screen, Verbosity};
use super::style::{self, BAD, DIM, GOOD};
use crate::testing::{ChangedCase, Comparison, Score, TestReport, TestResult, model_label};
use crate::text::{clip, escape_controls, visible};

// These keep the summary short. `--json` and `--junit` have everything.
const MAX_FAILURES_SHOWN: usize = 3;
const MAX_LINES_PER_FAILURE: usize = 4;
const MAX_CALLS_PER_FAILURE: usize = 6;
const MAX_LINE_COLUMNS: usize = 160;
const MAX_CHANGES_SHOWN: usize = 8;

/// Formats one test's outcome, with the reasons for a failure.
pub fn test_result_line(screen: &Screen, result: &TestResult) -> String {
    let palette = screen.out.palette;
    let mark = if result.passed {
        palette.paint(GOOD, "✓")
    } else {
        palette.paint(BAD, "✗")
    };
    let mut facts = String::new();
    if let Some(model) = &result.model_label() {
        facts += &format!(" · {}", visible(model));
    }
    facts += &format!(" · {}", style::duration(result.duration_ms));

    let mut text = format!(
        "{mark} {}{}\n",
        visible(&result.label()),
        palette.paint(DIM, &facts)
    );
    for line in result.failures.join("\n").lines() {
        text += &format!("    {}\n", escape_controls(line));
    }
    for line in result.transcript_lines(usize::MAX) {
        text += &format!("    {line}\n");
    }
    text
}

/// Formats the first failed cases, the pass rates, the comparisons with a baseline, and the totals.
pub fn test_summary(screen: &Screen, report: &TestReport, shows_models: bool) -> String {
    let mut sections = vec![failed_cases(screen, report), test_table(screen, report)];
    let models = report.model_scores();
    let is_in_test_table =
        report.scores.len() == models.len() && report.scores.iter().all(|test| test.has_cases);
    if shows_models && !models.is_empty() && !is_in_test_table {
        let headings = ["MODEL", "PASSED", "95% INTERVAL", "TOKENS", "COST", "TIME"];
        sections.push(columns(screen, headings, models.iter().map(score_cells)));
    }
    sections.extend(report.comparisons.iter().map(comparison_lines));

    let passed = report.count(|result| result.passed);
    let failed = report.count(TestResult::has_failed);
    let mut totals = format!("{passed} passed, {failed} failed");
    let faults = report.results.len() - passed - failed;
    if faults > 0 {
        totals += &format!(", {faults} not answered");
    }
    let is_ok = faults == 0
        && report.scores.iter().all(|test| test.ok)
        && !report.comparisons.iter().any(Comparison::is_worse);
    sections.push(
        screen
            .out
            .palette
            .paint(if is_ok { GOOD } else { BAD }, &totals),
    );
    sections.retain(|section| !section.is_empty());
    format!("\n{}\n", sections.join("\n"))
}

/// Formats the first few cases of data sets that did not pass, or with `-v` every case.
/// Other tests were shown as they ended.
fn failed_cases(screen: &Screen, report: &TestReport) -> String {
    if screen.verbosity == Verbosity::Verbose {
        let cases = report.results.iter().filter(|result| result.case.is_some());
        return cases
            .map(|result| test_result_line(screen, result))
            .collect();
    }
    let mut failed = report
        .results
        .iter()
        .filter(|result| result.case.is_some() && !result.passed);
    let mut text = String::new();
    for result in failed.by_ref().take(MAX_FAILURES_SHOWN) {
        let label = format!(
            "{} {}",
            result.label(),
            result
                .model_label()
                .map_or(String::new(), |model| format!("· {model}"))
        );
        let mark = screen.out.palette.paint(BAD, "✗");
        text += &format!(
            "{mark} {}\n",
            clip(&visible(label.trim_end()), MAX_LINE_COLUMNS)
        );
        for line in result
            .failures
            .join("\n")
            .lines()
            .take(MAX_LINES_PER_FAILURE)
        {
            text += &format!("    {}\n", clip(&escape_controls(line), MAX_LINE_COLUMNS));
        }
        for line in result.transcript_lines(MAX_CALLS_PER_FAILURE) {
            text += &format!("    {}\n", clip(&line, MAX_LINE_COLUMNS));
        }
    }
    let others = failed.count();
    if others > 0 {
        text += &format!("… and {others} more, which -v, --json and --junit list\n");
    }
    text
}

/// Formats a row for each test that has a pass rate of its own: one with `cases` or `min_pass`.
fn test_table(screen: &Screen, report: &TestReport) -> String {
    let mut rows = Vec::new();
    for test in &report.scores {
        if test.has_cases || test.min_pass < 1.0 {
            let name = format!("{} {}", if test.ok { "✓" } else { "✗" }, test.name);
            let [model, passed, interval, tokens, cost, time] = score_cells(&test.score);
            rows.push([
                name,
                model,
                passed,
                percent(test.min_pass),
                interval,
                tokens,
                cost,
                time,
            ]);
        }
    }
    if rows.is_empty() {
        return String::new();
    }
    columns(
        screen,
        [
            "TEST",
            "MODEL",
            "PASSED",
            "NEEDS",
            "95% INTERVAL",
            "TOKENS",
            "COST",
            "TIME",
        ],
        rows,
    )
}

fn score_cells(score: &Score) -> [String; 6] {
    let rate = percent(score.passed as f64 / score.runs.max(1) as f64);
    let [low, high] = score.interval.map(|bound| bound * 100.0);
    [
        model_label(&score.provider, &score.model).unwrap_or_default(),
        format!("{}/{} ({rate})", score.passed, score.runs),
        format!("{low:.1}–{high:.1}%"),
        score.usage.total().to_string(),
        score.usage.cost.map(style::dollars).unwrap_or_default(),
        style::duration(score.duration_ms),
    ]
}

/// Formats a share with at most one decimal. It rounds down, so that only a full share is 100%.
fn percent(share: f64) -> String {
    // The small addition makes up for shares such as 0.29, which an `f64` holds as slightly less.
    format!("{}%", (share * 1000.0 + 1e-9).floor() / 10.0)
}

fn comparison_lines(comparison: &Comparison) -> String {
    let Comparison {
        compared,
        broken,
        fixed,
        p_value,
        ..
    } = comparison;
    let subject = match &model_label(&comparison.provider, &comparison.model) {
        Some(model) => format!("{} against", visible(model)),
        None => "Against".to_owned(),
    };
    let mut text = format!(
        "{subject} the baseline: {} broken and {} fixed, of {compared} in both runs.\n",
        broken.len(),
        fixed.len()
    );
    if broken.is_empty() && fixed.is_empty() {
        return text;
    }
    text += &changed_cases("broken", broken);
    text += &changed_cases("fixed", fixed);
    let verdict = if comparison.is_worse() {
        "This run is worse, beyond chance"
    } else if comparison.is_significant() {
        "This run is better, beyond chance"
    } else {
        "The difference could be chance"
    };
    let p = if *p_value < 0.001 {
        "< 0.001".to_owned()
    } else {
        format!("= {p_value:.3}")
    };
    text + &format!("{verdict} (sign test, p {p}).\n")
}

/// Lists the first few of `cases` on one line, with a test's name once for all its cases.
fn changed_cases(heading: &str, cases: &[ChangedCase]) -> String {
    if cases.is_empty() {
        return String::new();
    }
    let mut names = Vec::new();
    let mut last_test = None;
    for changed in cases.iter().take(MAX_CHANGES_SHOWN) {
        names.push(match changed.case.as_deref().map(|id| clip(id, 40)) {
            Some(id) if last_test == Some(&changed.name) => id.into_owned(),
            Some(id) => format!("{}: {id}", changed.name),
            None => changed.name.clone(),
        });
        last_test = Some(&changed.name);
    }
    if cases.len() > MAX_CHANGES_SHOWN {
        names.push(format!("and {} more", cases.len() - MAX_CHANGES_SHOWN));
    }
    format!("  {heading} in {}\n", visible(&names.join(", ")))
}
