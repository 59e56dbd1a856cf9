//! The results of `test`, as the JUnit XML that CI systems read.

use crate::testing::Verdict;
use crate::text::escape_controls;
use crate::types::error::Error;

/// `fault` is what kept the remaining tests from running, so that the report does not look clean.
pub fn report(verdicts: &[Verdict], fault: Option<&Error>) -> String {
    let seconds = |milliseconds: u64| format!("{:.3}", milliseconds as f64 / 1000.0);
    let problem = |tag: &str, text: &str| {
        format!(
            "<{tag} message=\"{}\">{}</{tag}>",
            escaped(text.lines().next().unwrap_or_default()),
            escaped(text)
        )
    };
    let case = |verdict: &Verdict| {
        let name = verdict
            .model
            .as_ref()
            .map_or(verdict.name.clone(), |model| {
                format!("{} [{model}]", verdict.name)
            });
        let failure = if verdict.passed {
            String::new()
        } else {
            problem("failure", &verdict.failures.join("\n"))
        };
        let (name, file, time) = (
            escaped(&name),
            escaped(&verdict.file),
            seconds(verdict.duration_ms),
        );
        format!(
            "    <testcase name=\"{name}\" classname=\"{file}\" time=\"{time}\">{failure}</testcase>\n"
        )
    };
    let unrun = fault.map(|fault| problem("error", &fault.in_full()));
    let unrun = unrun.map(|error| {
        format!("    <testcase name=\"the remaining tests\" classname=\"atlas-tools\">{error}</testcase>\n")
    });
    let errors = usize::from(fault.is_some());
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  \
         <testsuite name=\"atlas-tools\" tests=\"{}\" failures=\"{}\" errors=\"{errors}\" time=\"{}\">\n{}  </testsuite>\n</testsuites>\n",
        verdicts.len() + errors,
        verdicts.iter().filter(|verdict| !verdict.passed).count(),
        seconds(verdicts.iter().map(|verdict| verdict.duration_ms).sum()),
        verdicts.iter().map(case).chain(unrun).collect::<String>(),
    )
}

/// XML cannot hold control characters or the two non-characters, even escaped.
fn escaped(text: &str) -> String {
    let text = escape_controls(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
