//! Compares what a test expects with what happened. Each difference is a few lines for a person.

use std::rc::Rc;

use regex::Regex;
use serde_json::{Map, Value};

use super::cases::Case;
use crate::agent::unfenced;
use crate::config::tools::{Action, ExpectedCall, MockEntry, ToolTest};
use crate::text::clip;
use crate::tool::NO_OUTPUT;
use crate::tool::approval::Verdict;
use crate::tool::backend::{MockOutput, NO_MOCK_OUTPUT};
use crate::types::call::{Call, CallStatus};
use crate::types::error::Result;

fn difference(what: &str, expected: &str, actual: &str) -> String {
    format!(
        "{what}\n  expected: {expected}\n  actual:   {}",
        clip(actual, 1000)
    )
}

/// Returns how a call's end and output differ from the test's.
pub fn of_tool(call: &Call, test: &ToolTest) -> Vec<String> {
    let told = call.result.output.as_deref().unwrap_or_default();
    let mut differences = Vec::new();
    match (test.exit_code, call.result.exit_code) {
        (Some(expected), Some(actual)) if expected == actual => {}
        (Some(expected), Some(actual)) => {
            let actual = format!("{actual}, with {told:?}");
            differences.push(difference("exit status", &expected.to_string(), &actual));
        }
        (Some(expected), None) => {
            differences.push(difference(
                "exit status",
                &expected.to_string(),
                &format!("{told:?}"),
            ));
        }
        (None, _) if call.status != CallStatus::Ok => {
            differences.push(difference("outcome", "success", &format!("{told:?}")));
        }
        (None, _) => {}
    }
    let printed = if told == NO_OUTPUT { "" } else { told };
    if let Some(pattern) = &test.output
        && !pattern.is_match(printed)
    {
        // A shell ends its output with a newline, which `$` should not trip over.
        differences.extend(of_text("output", pattern, printed.trim_end_matches('\n')));
    }
    differences
}

/// Describes how the policy's verdict differs from the test's. An invalid call has no verdict.
pub fn of_action(verdict: Option<Verdict>, expected: Action) -> Option<String> {
    let actual = match verdict {
        Some(verdict) if verdict.action == expected => return None,
        Some(Verdict {
            action,
            rule: Some(rule),
            ..
        }) => format!("{action}, by {}", rule.name()),
        Some(verdict) => format!("{}, as no rule matches", verdict.action),
        None => "none, as the arguments are not valid".into(),
    };
    Some(difference("action", &expected.to_string(), &actual))
}

pub fn of_text(what: &str, pattern: &Regex, actual: &str) -> Option<String> {
    if pattern.is_match(actual) {
        return None;
    }
    Some(difference(
        what,
        &format!("a match for /{pattern}/"),
        &format!("{actual:?}"),
    ))
}

/// Returns how an answer, read as JSON, lacks the `wanted` fields.
pub fn of_data(answer: &str, wanted: &Map<String, Value>, case: &Case) -> Result<Option<String>> {
    let (actual, shown) = match serde_json::from_str::<Value>(unfenced(answer)) {
        Ok(actual) => (actual.clone(), actual.to_string()),
        Err(_) => (Value::Null, format!("{answer:?}, which is not JSON")),
    };
    let wanted = case.fill_fields(wanted, &actual)?;
    if includes(&actual, &wanted) {
        return Ok(None);
    }
    Ok(Some(difference("data", &wanted.to_string(), &shown)))
}

/// Returns a mock that gives the output or error of the first of `entries` that a call matches.
pub fn mock_output(entries: Vec<MockEntry>, case: Rc<Case>) -> MockOutput {
    Rc::new(move |arguments| {
        let actual = arguments.json().value();
        for entry in &entries {
            // The placeholders were checked when the case was read.
            if includes(&actual, &case.fill_fields(&entry.args, &actual).ok()?) {
                return match &entry.error {
                    Some(error) => case.fill(error).ok().map(Err),
                    None => case.fill(entry.output.as_ref()?).ok().map(Ok),
                };
            }
        }
        None
    })
}

/// Returns the failure for a call that no entry of its mock matched.
pub fn of_mocked_call(call: &Call) -> Option<String> {
    let told = call.result.output.as_deref()?;
    if call.status != CallStatus::Failed || !told.contains(NO_MOCK_OUTPUT) {
        return None;
    }
    let actual = format!("{} {}", call.name, call.arguments.text());
    Some(difference(
        "mock",
        "a call that one of its entries matches",
        &actual,
    ))
}

/// Returns how the calls that a model made differ from the test's.
pub fn of_calls(
    actual: &[&Call],
    expected: &[ExpectedCall],
    case: &Case,
) -> Result<Option<String>> {
    let mut wanted = Vec::new();
    let mut all_match = true;
    for call in expected {
        let tool = case.fill(&call.tool)?;
        // A row that names no tool expects no call.
        if tool.is_empty() {
            continue;
        }
        let made = actual.get(wanted.len());
        let arguments = made.map(|made| made.arguments.value()).unwrap_or_default();
        let args = case.fill_fields(&call.args, &arguments)?;
        all_match &=
            made.is_some_and(|made| made.name == tool && made.status != CallStatus::Invalid);
        all_match &= includes(&arguments, &args);
        wanted.push(format!("{tool} {args}"));
    }
    if all_match && actual.len() == wanted.len() {
        return Ok(None);
    }
    let mut made = Vec::new();
    for call in actual {
        let remark = if call.status == CallStatus::Invalid {
            " (invalid)"
        } else {
            ""
        };
        made.push(format!("{} {}{remark}", call.name, call.arguments.text()));
    }
    let list = |calls: Vec<String>| {
        if calls.is_empty() {
            "none".into()
        } else {
            calls.join(", ")
        }
    };
    Ok(Some(difference("calls", &list(wanted), &list(made))))
}

/// `actual` may have more fields than are `wanted`, at any depth.
fn includes(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (Value::Object(actual), Value::Object(wanted)) => wanted.iter().all(|(name, wanted)| {
            actual
                .get(name)
                .is_some_and(|actual| includes(actual, wanted))
        }),
        (Value::Array(actual), Value::Array(wanted)) => {
            let mut pairs = actual.iter().zip(wanted);
            actual.len() == wanted.len() && pairs.all(|(actual, wanted)| includes(actual, wanted))
        }
        (Value::Number(actual), Value::Number(wanted)) if actual.is_f64() || wanted.is_f64() => {
            actual.as_f64() == wanted.as_f64()
        }
        _ => actual == wanted,
    }
}
