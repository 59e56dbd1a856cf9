//! Resolves the `[[tests]]` of one file.

use std::path::PathBuf;

use indexmap::IndexMap;
use regex::Regex;

use super::format::{self, At, MockEntry, MockOutputs};
use super::include::check_inside;
use super::jq;
use super::resolve::Resolver;
use super::spec_test::{ModelTest, TestKind, TestPrompt, TestSpec, ToolTest};
use crate::config::source::Location;
use crate::template::{fill_prompt, prompt_fields};
use crate::text::clip;
use crate::types::arguments::{Arguments, Json};
use crate::types::error::{Error, Result};
use crate::types::message::Given;

impl Resolver<'_> {
    /// Checks one `[[tests]]` table, and decides which kind of test it is.
    pub fn test(&self, test: format::Test) -> Result<TestSpec> {
        let location = self.at(&test.name);
        let name = (*test.name).clone();
        let has_prompt = test.prompt.is_some() && test.action.is_none();
        let asks = has_prompt || test.replay.is_some() || test.task.is_some();
        let has_model_keys = test.mock.is_some()
            || test.select.is_some()
            || test.calls.is_some()
            || test.answer.is_some()
            || test.data.is_some()
            || test.assert.is_some()
            || test.cases.is_some();
        let min_pass = self.min_pass(&test.min_pass)?;
        let has_tool_keys = test.output.is_some()
            || test.earlier.is_some()
            || test.inputs.is_some()
            || test.exit_code.is_some()
            || test.action.is_some()
            || (test.args.is_some() && test.task.is_none());
        let kind = match &test.tool {
            Some(tool) if !asks && !has_model_keys => {
                TestKind::Tool(self.tool_test(tool, &test, &location)?)
            }
            None if asks && !has_tool_keys => TestKind::Model(self.model_test(test, &location)?),
            _ => {
                return Err(location
                    .error("a test either runs a tool or asks a model", "")
                    .hint(
                        "use `tool` with `args`, and `output`, `exit_code` or `action`; \
                     or `prompt` or `task` with `cases`, `mock`, `replay`, `calls`, `answer`, `data` and `assert`",
                    ));
            }
        };
        Ok(TestSpec {
            name,
            location,
            kind,
            min_pass,
        })
    }

    fn min_pass(&self, written: &Option<At<f64>>) -> Result<f64> {
        let Some(share) = written else { return Ok(1.0) };
        if !(0.0..=1.0).contains(&**share) {
            let advice = "expected a share from 0 to 1, such as 0.95";
            return Err(self.at(share).error("invalid `min_pass`", advice));
        }
        Ok(**share)
    }

    fn tool_test(&self, tool: &str, test: &format::Test, location: &Location) -> Result<ToolTest> {
        let expects_a_run = test.output.is_some() || test.exit_code.is_some();
        if !expects_a_run && test.action.is_none() {
            return Err(expects_nothing(
                location,
                "`output`, `exit_code` or `action`",
            ));
        }
        if expects_a_run && test.action.is_some() {
            let advice = "move `output` and `exit_code` to a test of their own";
            return Err(location.error("a test with `action` runs nothing", advice));
        }
        for (key, is_given) in [
            ("earlier", test.earlier.is_some()),
            ("inputs", test.inputs.is_some()),
        ] {
            if expects_a_run && is_given {
                let message = format!("`{key}` is for a test of rules");
                return Err(location.error(message, "use it with `action`"));
            }
        }
        Ok(ToolTest {
            given: Given {
                words: test.prompt.clone().unwrap_or_default(),
                inputs: test.inputs.clone().unwrap_or_default(),
                ..Given::default()
            },
            earlier: test.earlier.clone().unwrap_or_default(),
            tool: tool.to_owned(),
            args: test.args.clone().unwrap_or_default(),
            output: test
                .output
                .as_ref()
                .map(|text| self.regex(text, text))
                .transpose()?,
            exit_code: test.exit_code,
            action: test.action,
        })
    }

    fn model_test(&self, test: format::Test, location: &Location) -> Result<ModelTest> {
        let data = test.data.unwrap_or_default();
        let assertions = self.assertions(&test.assert)?;
        if test.calls.is_none() && test.answer.is_none() && data.is_empty() && assertions.is_empty()
        {
            return Err(expects_nothing(
                location,
                "`calls`, `answer`, `data` or `assert`",
            ));
        }
        let prompt = match (test.prompt, test.task) {
            (Some(text), None) => TestPrompt::Text(text),
            (None, Some(name)) => TestPrompt::Task {
                name,
                args: test.args.unwrap_or_default(),
            },
            (None, None) if test.cases.is_some() => {
                let advice = "add a `task`, or a `prompt` such as \"{{text}}\"";
                return Err(location.error("these cases have no prompt", advice));
            }
            (None, None) => TestPrompt::Recorded,
            (Some(_), Some(_)) => {
                let message = "a test has a `prompt` or a `task`, not both";
                return Err(location.error(message, "remove one of them"));
            }
        };
        match &test.answer {
            Some(answer) if test.cases.is_some() => self.check_answer_template(answer)?,
            Some(answer) => drop(self.regex(answer, answer)?),
            None => {}
        }
        let mut mock = IndexMap::new();
        for (tool, outputs) in test.mock.unwrap_or_default() {
            let entries = match outputs {
                MockOutputs::Always(output) => vec![MockEntry {
                    args: Default::default(),
                    output: Some(output),
                    error: None,
                }],
                MockOutputs::ByArguments(entries) => entries,
                MockOutputs::One(entry) => vec![entry],
            };
            if entries
                .iter()
                .any(|entry| entry.output.is_some() == entry.error.is_some())
            {
                let message = format!("the mock of `{tool}` needs either `output` or `error`");
                return Err(location.error(message, "give each entry exactly one of them"));
            }
            mock.insert(tool, entries);
        }
        Ok(ModelTest {
            prompt,
            cases: self.test_path(&test.cases)?,
            mock,
            filters_mocks: test.select.unwrap_or(true),
            replay: self.test_path(&test.replay)?,
            calls: test.calls,
            answer: test.answer.as_deref().cloned(),
            data,
            assertions,
        })
    }

    fn assertions(&self, written: &Option<At<format::Strings>>) -> Result<Vec<String>> {
        let Some(written) = written else {
            return Ok(Vec::new());
        };
        for expression in written.as_slice() {
            if let Err(cause) = jq::check_assertion(expression) {
                let message = format!("`{}` is not a valid jq expression", clip(expression, 60));
                return Err(self.at(written).error(message, cause));
            }
        }
        Ok(written.as_slice().to_vec())
    }

    /// Resolves a path that a test sends to a model or writes to.
    fn test_path(&self, written: &Option<At<String>>) -> Result<Option<PathBuf>> {
        let Some(name) = written else { return Ok(None) };
        let path = self.folder.join(&**name);
        check_inside(&path, self.boundary, &self.at(name))?;
        Ok(Some(path))
    }

    /// Checks that `answer` is a regular expression once its placeholders are filled.
    fn check_answer_template(&self, answer: &At<String>) -> Result<()> {
        let mut row = Arguments::default();
        for field in prompt_fields(answer) {
            row.0.insert(field, Json::lenient("x"));
        }
        let pattern =
            fill_prompt(answer, &row).map_err(|problem| self.at(answer).error(problem, ""))?;
        self.regex(&pattern, answer).map(drop)
    }

    /// Compiles `pattern`. An error points at `text`.
    fn regex(&self, pattern: &str, text: &At<String>) -> Result<Regex> {
        if pattern.is_empty() {
            let advice = "write what you expect, or ^$ for nothing";
            return Err(self
                .at(text)
                .error("an empty expression matches anything", advice));
        }
        match Regex::new(pattern) {
            Ok(regex) => Ok(regex),
            Err(cause) => {
                let cause = cause.to_string();
                let advice = cause.lines().last().unwrap_or_default();
                Err(self.at(text).error("invalid regular expression", advice))
            }
        }
    }
}

fn expects_nothing(location: &Location, keys: &str) -> Error {
    location.error("this test expects nothing", format!("add {keys}"))
}
