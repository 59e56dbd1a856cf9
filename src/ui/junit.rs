//! The results of `test`, as the JUnit XML that CI systems read.

use crate::testing::TestResult;
use crate::text::escape_controls;
use crate::types::error::Error;

/// Returns the JUnit report. `fault` is the error that kept the remaining tests from running. It is
/// included so that the report does not look like a success.
pub fn report(results: &[TestResult], fault: Option<&Error>) -> String {
    let tests = results.len() + usize::from(fault.is_some());
    let failures = results.iter().filter(|result| result.has_failed()).count();
    let errors = tests - failures - results.iter().filter(|result| result.passed).count();
    let time = seconds(results.iter().map(|result| result.duration_ms).sum());

    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    xml += &format!(
        "  <testsuite name=\"atlas-tools\" tests=\"{tests}\" failures=\"{failures}\" \
         errors=\"{errors}\" time=\"{time}\">\n"
    );
    for result in results {
        xml += &case(result);
    }
    if let Some(fault) = fault {
        let error = problem("error", &fault.in_full());
        xml += &format!(
            "    <testcase name=\"the remaining tests\" classname=\"atlas-tools\">\
             {error}</testcase>\n"
        );
    }
    xml + "  </testsuite>\n</testsuites>\n"
}

fn case(result: &TestResult) -> String {
    let mut name = escaped(&result.label());
    if let Some(model) = &result.model_label() {
        name += &format!(" [{}]", escaped(model));
    }
    let file = escaped(&result.file);
    let time = seconds(result.duration_ms);
    let mut xml = format!("    <testcase name=\"{name}\" classname=\"{file}\" time=\"{time}\">");
    if !result.passed {
        let tag = if result.has_failed() {
            "failure"
        } else {
            "error"
        };
        let lines = [result.failures.clone(), result.transcript_lines(usize::MAX)].concat();
        xml += &problem(tag, &lines.join("\n"));
    }
    xml + "</testcase>\n"
}

fn problem(tag: &str, text: &str) -> String {
    let message = escaped(text.lines().next().unwrap_or_default());
    format!("<{tag} message=\"{message}\">{}</{tag}>", escaped(text))
}

fn seconds(milliseconds: u64) -> String {
    format!("{:.3}", milliseconds as f64 / 1000.0)
}

/// Escapes `text` for XML, which cannot hold control characters or the two non-characters at all.
fn escaped(text: &str) -> String {
    escape_controls(text)
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}
