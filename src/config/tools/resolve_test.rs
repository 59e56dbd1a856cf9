//! Resolves the `[[tests]]` of one file.

use regex::Regex;

use super::format::{self, At};
use super::resolve::Resolver;
use super::spec::{ModelTest, TestCase, TestKind, TestPrompt, ToolTest};
use crate::config::source::Location;
use crate::types::error::{Error, Result};

impl Resolver<'_> {
    /// Checks one `[[tests]]` table, and decides which kind of test it is.
    pub fn test(&self, test: format::Test) -> Result<TestCase> {
        let location = self.at(&test.name);
        let name = (*test.name).clone();
        let asks = test.prompt.is_some() || test.replay.is_some() || test.task.is_some();
        let has_model_keys = test.mock.is_some() || test.calls.is_some() || test.answer.is_some();
        let has_tool_keys = test.output.is_some()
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
                     or `prompt` or `task` with `mock`, `replay`, `calls` and `answer`",
                    ));
            }
        };
        Ok(TestCase {
            name,
            location,
            kind,
        })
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
        Ok(ToolTest {
            tool: tool.to_owned(),
            args: test.args.clone().unwrap_or_default(),
            output: self.regex(&test.output)?,
            exit_code: test.exit_code,
            action: test.action,
        })
    }

    fn model_test(&self, test: format::Test, location: &Location) -> Result<ModelTest> {
        if test.calls.is_none() && test.answer.is_none() {
            return Err(expects_nothing(location, "`calls` or `answer`"));
        }
        let prompt = match (test.prompt, test.task) {
            (Some(text), None) => TestPrompt::Text(text),
            (None, Some(name)) => TestPrompt::Task {
                name,
                args: test.args.unwrap_or_default(),
            },
            (None, None) => TestPrompt::Recorded,
            (Some(_), Some(_)) => {
                let message = "a test has a `prompt` or a `task`, not both";
                return Err(location.error(message, "remove one of them"));
            }
        };
        Ok(ModelTest {
            prompt,
            mock: test.mock.unwrap_or_default(),
            replay: test.replay.map(|path| self.folder.join(path)),
            calls: test.calls,
            answer: self.regex(&test.answer)?,
        })
    }

    fn regex(&self, written: &Option<At<String>>) -> Result<Option<Regex>> {
        let Some(text) = written else { return Ok(None) };
        if text.is_empty() {
            let advice = "write what you expect, or ^$ for nothing";
            return Err(self
                .at(text)
                .error("an empty expression matches anything", advice));
        }
        match Regex::new(text) {
            Ok(regex) => Ok(Some(regex)),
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
