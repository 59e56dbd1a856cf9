//! Reads the cases of a test, and fills its placeholders from them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use encoding_rs::Encoding;
use regex::Regex;
use serde_json::{Map, Value};

use crate::batch::{IdField, KeyScheme, PromptSource, Row, RowBuilder, RowConfig, Source};
use crate::config::tools::{ModelTest, TestKind, TestPrompt, TestSpec};
use crate::runtime::{Decimals, LoadedTools, TaskRow, prompt_from_row, task_prompt};
use crate::secrets::Masker;
use crate::template::{fill_prompt, prompt_fields};
use crate::text::digest;
use crate::types::arguments::{Arguments, Json};
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::Prompt;

/// How much of a case's id goes into the name of its recording.
const MAX_FILE_STEM_CHARS: usize = 64;

/// One row of a data set. A test without `cases` has a single case, with no row.
#[derive(Default)]
pub struct Case {
    /// The row's id, or else its line. It is masked.
    pub id: Option<String>,
    /// For a row with no id, a digest of its inputs. Unlike its line, that survives an insertion.
    pub key: Option<String>,
    /// None if the test has no prompt of its own.
    pub prompt: Option<Prompt>,
    row: Option<Arguments>,
    decimals: Decimals,
}

/// Returns the cases of a test. A row that cannot be used is an error, so that no pass rate is ever
/// about only a part of a data set.
pub fn load_cases(
    test: &TestSpec,
    encoding: &'static Encoding,
    tools: &LoadedTools,
    cancellation: &Cancellation,
) -> Result<Vec<Rc<Case>>> {
    let TestKind::Model(test) = &test.kind else {
        return Ok(vec![Rc::default()]);
    };
    if let Some(path) = &test.cases {
        return read_cases(path, encoding, test, tools, cancellation).map_err(|mut error| {
            error.message = format!("{}: {}", path.display(), error.message);
            error.masked(&tools.all.secrets.masker)
        });
    }
    let prompt = match &test.prompt {
        TestPrompt::Text(text) => Some(Prompt::typed(text.clone())),
        TestPrompt::Task { name, args } => Some(task_prompt(
            tools.files.task(name)?,
            &Value::from(args.clone()).to_string(),
        )?),
        TestPrompt::Recorded => None,
    };
    Ok(vec![Rc::new(Case {
        prompt,
        ..Case::default()
    })])
}

fn read_cases(
    path: &Path,
    encoding: &'static Encoding,
    test: &ModelTest,
    tools: &LoadedTools,
    cancellation: &Cancellation,
) -> Result<Vec<Rc<Case>>> {
    let mut config = RowConfig {
        prompts: prompt_source(test, tools)?,
        id: IdField::from_option(None),
        shared: Arguments::default(),
        files: Vec::new(),
        shard: None,
        chosen: None,
    };
    let file =
        File::open(path).map_err(|cause| Error::usage(ErrorKind::File, cause.to_string()))?;
    let source = Source::open(file, Some(path), None, encoding)?;
    let input = source.into_input(&config.named_fields())?;
    config.id.follow_header(&input);
    let mut builder = RowBuilder::new(&config, &[]);
    let mut cases = Vec::new();
    input.read(&mut |record| {
        cancellation.check()?;
        cases.push(Rc::new(Case::from_row(builder.build(record), test, tools)?));
        Ok(())
    })?;
    if cases.is_empty() {
        return Err(
            Error::usage(ErrorKind::NoTests, "there are no cases").hint("add a row for each")
        );
    }
    Ok(cases)
}

/// A task's `args` override the row's fields.
fn prompt_source(test: &ModelTest, tools: &LoadedTools) -> Result<PromptSource> {
    let (task, args) = match &test.prompt {
        TestPrompt::Task { name, args } => (tools.files.task(name)?.clone(), args.clone()),
        TestPrompt::Text(template) => return Ok(PromptSource::Template(template.clone())),
        TestPrompt::Recorded => return Ok(PromptSource::Field),
    };
    let mut inputs = Vec::from_iter(task.signature.inputs.keys().cloned());
    if let Some(unknown) = args.keys().find(|name| !inputs.contains(name)) {
        let message = format!("the task `{}` has no input `{unknown}`", task.name);
        return Err(
            Error::usage(ErrorKind::InvalidArguments, message).hint("remove it from `args`")
        );
    }
    inputs.retain(|name| !args.contains_key(name));
    inputs.extend(
        args.values()
            .filter_map(Value::as_str)
            .flat_map(prompt_fields),
    );
    let render = move |row: TaskRow| {
        let mut fields = row.fields.clone();
        for (name, value) in &args {
            let filled = match value {
                Value::String(template) => fill_prompt(template, row.fields)?.into(),
                other => other.clone(),
            };
            fields.0.insert(name.clone(), Json::of(&filled));
        }
        prompt_from_row(
            &task,
            TaskRow {
                fields: &fields,
                ..row
            },
        )
    };
    Ok(PromptSource::Task {
        inputs,
        render: Box::new(render),
    })
}

impl Case {
    fn from_row(row: Row, test: &ModelTest, tools: &LoadedTools) -> Result<Self> {
        let line = row.line;
        let invalid =
            |problem: &str| Error::usage(ErrorKind::InvalidRow, format!("line {line}: {problem}"));
        if row.is_totals {
            return Err(invalid("it looks like totals").hint("remove it"));
        }
        // A batch's hints name options that `test` does not have.
        let job = row.job.map_err(|error| Error {
            hints: Vec::new(),
            ..error.at(line)
        })?;
        let has_id = matches!(job.known_by, KeyScheme::Id(_));
        let case = Self {
            id: Some(tools.all.secrets.masker.masked(&row.id.plain())),
            key: (!has_id).then(|| job.key().to_string()),
            prompt: Some(job.prompt),
            row: row.fields,
            decimals: row.decimals,
        };
        case.check(test, tools).map_err(|error| Error {
            hints: error.hints,
            ..invalid(&error.message)
        })?;
        Ok(case)
    }

    /// Fails if the row cannot fill one of the test's placeholders.
    fn check(&self, test: &ModelTest, tools: &LoadedTools) -> Result<()> {
        self.fill_fields(&test.data, &Value::Null)?;
        for call in test.calls.iter().flatten() {
            self.fill_fields(&call.args, &Value::Null)?;
            let tool = self.fill(&call.tool)?;
            if tool != call.tool && !tool.is_empty() {
                tools.all.require(&tool)?;
            }
        }
        for entry in test.mock.values().flatten() {
            self.fill_fields(&entry.args, &Value::Null)?;
            for text in entry.output.iter().chain(&entry.error) {
                self.fill(text)?;
            }
        }
        if let Some(answer) = &test.answer {
            self.regex(answer)?;
        }
        Ok(())
    }

    /// Returns the row, masked as a run's calls are, or `null` if there is none.
    pub fn masked_row(&self, masker: &Masker) -> Json {
        Json::serialized(&self.row.as_ref().map(|row| &row.0)).masked(masker)
    }

    /// Returns what the case gives its test, masked. None if only a recording knows.
    pub fn input(&self, test: &TestSpec, masker: &Masker) -> Option<Json> {
        if self.row.is_some() {
            return Some(self.masked_row(masker));
        }
        let input = match &test.kind {
            TestKind::Tool(test) => test.args.clone().into(),
            TestKind::Model(test) => match &test.prompt {
                TestPrompt::Task { args, .. } => args.clone().into(),
                TestPrompt::Text(text) => text.clone().into(),
                TestPrompt::Recorded => return None,
            },
        };
        Some(Json::of(&masker.masked_json(&input)))
    }

    /// Returns `text` with its placeholders filled from the row, if there is a row.
    pub fn fill(&self, text: &str) -> Result<String> {
        match &self.row {
            Some(row) => fill_prompt(text, row).map_err(invalid_row),
            None => Ok(text.to_owned()),
        }
    }

    /// Fills the placeholders in `wanted`, at any depth. One that stands alone takes the type of
    /// the value in the same place of `actual`, since a spreadsheet's cells are all text.
    pub fn fill_fields(&self, wanted: &Map<String, Value>, actual: &Value) -> Result<Value> {
        let mut filled = Map::new();
        for (name, value) in wanted {
            filled.insert(name.clone(), self.fill_value(value, actual.get(name))?);
        }
        Ok(filled.into())
    }

    fn fill_value(&self, wanted: &Value, actual: Option<&Value>) -> Result<Value> {
        match wanted {
            Value::Object(fields) => self.fill_fields(fields, actual.unwrap_or(&Value::Null)),
            Value::Array(items) => {
                let mut filled = Vec::new();
                for (index, item) in items.iter().enumerate() {
                    filled
                        .push(self.fill_value(item, actual.and_then(|actual| actual.get(index)))?);
                }
                Ok(filled.into())
            }
            Value::String(template) if self.row.is_some() => {
                let text = self.fill(template)?;
                let stands_alone =
                    template.starts_with("{{") && template.find("}}") == Some(template.len() - 2);
                Ok(match actual {
                    Some(actual @ Value::Number(_)) if stands_alone => {
                        typed_like(actual, self.decimals.normalize(&text).map_err(invalid_row)?)
                    }
                    Some(actual) if stands_alone => typed_like(actual, text),
                    _ => text.into(),
                })
            }
            other => Ok(other.clone()),
        }
    }

    /// Compiles a regular expression in which the row's fields match literally.
    pub fn regex(&self, template: &str) -> Result<Regex> {
        let mut pattern = template.to_owned();
        if self.row.is_some() {
            if self.fill(template)?.is_empty() {
                return Err(
                    invalid_row("`answer` is empty, so it would match anything".into())
                        .hint("fill in the row"),
                );
            }
            let mut escaped = Arguments::default();
            for field in prompt_fields(template) {
                let text = self.fill(&["{{", &field, "}}"].concat())?;
                let group = format!("(?:{})", regex::escape(&text));
                escaped.0.insert(field, Json::of(&group.into()));
            }
            pattern = fill_prompt(template, &escaped).map_err(invalid_row)?;
        }
        Regex::new(&pattern).map_err(|cause| invalid_row(cause.to_string()))
    }

    pub fn recording_path(&self, replay: &Path) -> PathBuf {
        let Some(id) = self.key.as_ref().or(self.id.as_ref()) else {
            return replay.to_owned();
        };
        let is_safe = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
        let mut stem = String::from_iter(id.chars().filter(is_safe).take(MAX_FILE_STEM_CHARS));
        // Some file systems ignore case, so two ids must differ in more than that.
        stem.make_ascii_lowercase();
        if stem != *id {
            stem = format!("{stem}+{}", &digest(id)[..16]);
        }
        replay.join(stem + ".jsonl")
    }
}

/// Converts a cell to the type of `example`, or leaves it as text if it is no such value.
fn typed_like(example: &Value, text: String) -> Value {
    let parsed = match example {
        Value::String(_) => None,
        Value::Null if text.trim().is_empty() => Some(Value::Null),
        // Spreadsheets write TRUE and FALSE.
        Value::Bool(_) => serde_json::from_str(&text.to_lowercase()).ok(),
        _ => serde_json::from_str(&text).ok(),
    };
    parsed.unwrap_or(Value::String(text))
}

fn invalid_row(problem: String) -> Error {
    Error::usage(ErrorKind::InvalidRow, problem)
}
