//! Compares what a test expects with what happened. Each difference is a few lines for a person.

use regex::Regex;
use serde_json::Value;

use crate::config::ExpectedCall;
use crate::text::clip;
use crate::types::event::{Call, CallStatus};

fn difference(what: &str, expected: &str, actual: &str) -> String {
    format!(
        "{what}\n  expected: {expected}\n  actual:   {}",
        clip(actual, 1000)
    )
}

pub fn of_tool(call: &Call, output: Option<&Regex>, exit_code: Option<i32>) -> Vec<String> {
    let told = format!("{:?}", call.output.as_deref().unwrap_or_default());
    let ending = match exit_code {
        Some(code) if call.exit_code != Some(code) => Some(difference(
            "exit status",
            &code.to_string(),
            &call
                .exit_code
                .map_or(told.clone(), |actual| format!("{actual}, with {told}")),
        )),
        None if call.status != CallStatus::Ok => Some(difference("outcome", "success", &told)),
        _ => None,
    };
    // A shell ends its output with a newline, which `$` should not trip over.
    let printed = call
        .output
        .as_deref()
        .map(|told| if told == "(no output)" { "" } else { told });
    let matches_whole = output
        .zip(printed)
        .is_some_and(|(pattern, text)| pattern.is_match(text));
    ending
        .into_iter()
        .chain(of_text(
            "output",
            output.filter(|_| !matches_whole),
            printed.map(|text| text.trim_end_matches('\n')),
        ))
        .collect()
}

pub fn of_text(what: &str, pattern: Option<&Regex>, actual: Option<&str>) -> Option<String> {
    let actual = actual.unwrap_or_default();
    pattern
        .filter(|pattern| !pattern.is_match(actual))
        .map(|pattern| {
            difference(
                what,
                &format!("a match for /{pattern}/"),
                &format!("{actual:?}"),
            )
        })
}

pub fn of_calls(actual: &[Call], expected: Option<&[ExpectedCall]>) -> Option<String> {
    let expected = expected?;
    let matches = |(call, wanted): (&Call, &ExpectedCall)| {
        call.name == wanted.tool
            && call.status != CallStatus::Invalid
            && includes(&call.arguments.value(), &wanted.args.clone().into())
    };
    if actual.len() == expected.len() && actual.iter().zip(expected).all(matches) {
        return None;
    }
    let list = |calls: Vec<String>| {
        if calls.is_empty() {
            "none".into()
        } else {
            calls.join(", ")
        }
    };
    let wanted = expected
        .iter()
        .map(|call| format!("{} {}", call.tool, Value::from(call.args.clone())));
    let made = actual.iter().map(|call| {
        format!(
            "{} {}{}",
            call.name,
            call.arguments.text(),
            if call.status == CallStatus::Invalid {
                " (invalid)"
            } else {
                ""
            }
        )
    });
    Some(difference(
        "calls",
        &list(wanted.collect()),
        &list(made.collect()),
    ))
}

/// Objects may have more fields than are wanted, at any depth.
fn includes(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (Value::Object(actual), Value::Object(wanted)) => wanted.iter().all(|(name, wanted)| {
            actual
                .get(name)
                .is_some_and(|actual| includes(actual, wanted))
        }),
        (Value::Array(actual), Value::Array(wanted)) => {
            actual.len() == wanted.len()
                && actual
                    .iter()
                    .zip(wanted)
                    .all(|(actual, wanted)| includes(actual, wanted))
        }
        (Value::Number(actual), Value::Number(wanted)) if actual.is_f64() || wanted.is_f64() => {
            actual.as_f64() == wanted.as_f64()
        }
        _ => actual == wanted,
    }
}
