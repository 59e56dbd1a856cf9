//! Writes a `[[tests]]` entry that repeats the first run of a session.

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::output::{Imported, test_entry};
use crate::config::tools::{Builtin, ModelTest};
use crate::session::LogContents;
use crate::text::program;
use crate::types::call::{Call, CallStatus, DecidedBy};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::Event;
use crate::types::message::{Content, Message, Part};

/// The last entry of each mock. With it, a call that the run did not make fails, but not the test.
const NO_RESULT: &str = "no result is known for these arguments";

pub fn test_of(name: &str, log: &LogContents) -> Result<Imported> {
    let mut imported = Imported::default();
    let mut question = None;
    let mut calls = IndexMap::new();
    for event in &log.events {
        match event {
            Event::Message(Message::User(_)) if question.is_some() => {
                let warning = "the test repeats only the first question of this session";
                imported.warnings.push(warning.into());
                break;
            }
            Event::Message(Message::User(content)) => question = Some(content),
            Event::Call(call) | Event::Result(call) => {
                calls.insert(&call.id, call);
            }
            _ => {}
        }
    }
    let unusable = |cause| {
        Error::usage(
            ErrorKind::InvalidLog,
            format!("`{name}` cannot become a test: {cause}"),
        )
    };
    let question = question.ok_or_else(|| {
        let hint = format!("choose one from `{} sessions list`", program());
        unusable("it has no question").hint(hint)
    })?;
    if !question
        .parts
        .iter()
        .all(|part| matches!(part, Part::Text(_)))
    {
        return Err(unusable("a test's prompt cannot hold an image or a PDF")
            .hint("run it with --record, and give that file to a test as `replay`"));
    }

    let mut test = Map::new();
    test.insert("name".into(), name.into());
    add_question(question, log, &mut test, &mut imported.warnings);
    test.insert("assert".into(), r#".status == "ok""#.into());
    let mut mocks = mocks(Vec::from_iter(calls.into_values()), log);
    if !mocks.is_empty() {
        // The results have been through each tool's filter already.
        test.insert("select".into(), false.into());
    }
    // With another prompt the model may call other tools, which a rule could let run for real.
    mocks.insert(
        ModelTest::OTHER_TOOLS.into(),
        vec![json!({ "error": NO_RESULT })],
    );
    imported.toml = test_entry(&test, &mocks);
    Ok(imported)
}

fn add_question(
    question: &Content,
    log: &LogContents,
    test: &mut Map<String, Value>,
    warnings: &mut Vec<String>,
) {
    let config = log.setups.first().map(|setup| &setup.config);
    let task = config.and_then(|config| config.task.as_deref());
    if let Some(task) = task
        && let Some(given) = &question.given
        && !given.has_attachments
    {
        test.insert("task".into(), task.into());
        if !given.inputs.is_empty() {
            test.insert("args".into(), writable(&given.inputs).into());
        }
        return;
    }
    test.insert("prompt".into(), question.text().into());
    if let Some(task) = task {
        warnings.push(format!(
            "the test has the whole prompt, and none of the settings of the task `{task}`"
        ));
    } else if config.is_some_and(|config| config.system.is_some() || config.schema.is_some()) {
        warnings.push(
            "the run had a system prompt or a schema; give the test a task with the same".into(),
        );
    }
}

/// Returns the entries of each tool's mock.
fn mocks(calls: Vec<&Call>, log: &LogContents) -> IndexMap<String, Vec<Value>> {
    let conversation = log.conversation();
    let mut by_tool: IndexMap<&str, IndexMap<String, &Call>> = IndexMap::new();
    for call in calls {
        let is_internal = Builtin::INTERNAL
            .iter()
            .any(|builtin| builtin.name() == call.name);
        if is_internal || call.status == CallStatus::Invalid {
            continue;
        }
        let results = by_tool.entry(&call.name).or_default();
        let is_denied = call.status == CallStatus::Declined
            && call.approval.decided_by == Some(DecidedBy::Rule);
        if call.status == CallStatus::Pending || is_denied {
            continue;
        }
        // A mock has one result for a call. For `verify`, the last is the one that counted.
        let arguments = call.arguments.value().to_string();
        if !results.contains_key(&arguments) || !conversation.has_call(&call.id) {
            results.insert(arguments, call);
        }
    }
    let mut mocks = IndexMap::new();
    for (tool, results) in by_tool {
        mocks.insert(
            tool.to_owned(),
            entries(Vec::from_iter(results.into_values())),
        );
    }
    mocks
}

fn entries(calls: Vec<&Call>) -> Vec<Value> {
    let mut all_args = Vec::new();
    let mut short_args = Vec::new();
    let mut counts: IndexMap<String, usize> = IndexMap::new();
    for call in &calls {
        let args = writable(call.arguments.value().as_object().unwrap_or(&Map::new()));
        // A model seldom words a sentence the same way twice.
        let mut short = args.clone();
        short.retain(|_, value| {
            value
                .as_str()
                .is_none_or(|text| text.split_whitespace().count() <= 2)
        });
        *counts.entry(json!(short).to_string()).or_default() += 1;
        all_args.push(args);
        short_args.push(short);
    }
    let mut entries = Vec::new();
    for ((call, all), short) in calls.iter().zip(all_args).zip(short_args) {
        let args = if counts[&json!(short).to_string()] == 1 {
            short
        } else {
            all
        };
        let key = if call.status == CallStatus::Ok {
            "output"
        } else {
            "error"
        };
        entries
            .push(json!({ "args": args, key: call.result.output.as_deref().unwrap_or_default() }));
    }
    // The first match wins, so an entry with fewer arguments must not hide one with more.
    let count = |entry: &Value| entry["args"].as_object().map_or(0, Map::len);
    entries.sort_by_key(|entry| std::cmp::Reverse(count(entry)));
    if entries.last().is_none_or(|entry| count(entry) > 0) {
        entries.push(json!({ "error": NO_RESULT }));
    }
    entries
}

/// Leaves out the fields that hold a null, which TOML lacks.
fn writable(fields: &Map<String, Value>) -> Map<String, Value> {
    let mut fields = fields.clone();
    fields.retain(|_, value| !has_null(value));
    fields
}

fn has_null(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_null),
        Value::Object(fields) => fields.values().any(has_null),
        value => value.is_null(),
    }
}
