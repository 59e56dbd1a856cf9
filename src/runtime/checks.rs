//! Checks that what a test or a task names exists, which is known only once the tools are.

use serde_json::Value;

use super::task::task_prompt;
use super::tools::LoadedTools;
use crate::config::tools::{NameFilter, TaskSpec, TestKind, TestPrompt, TestSpec};
use crate::session::Replay;
use crate::text::program;
use crate::tool::Tool;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::ToolChoice;
use crate::types::schema::Schema;

impl LoadedTools {
    /// Fails if a test names a tool, a task or a file that does not exist. While `is_recording`, its
    /// recording need not.
    pub fn check_test(&self, test: &TestSpec, is_recording: bool) -> Result<()> {
        let at_name = |name: &str, error: Error| {
            let location = test.location.find_string(name);
            location.error(error.message, error.hints.join(" "))
        };
        let known = self.known();
        for name in test.tools_named() {
            if !known.may_exist(name)
                && let Err(error) = self.all.require(name)
            {
                return Err(at_name(name, error));
            }
        }
        let TestKind::Model(model_test) = &test.kind else {
            return Ok(());
        };
        if let TestPrompt::Task { name, args } = &model_test.prompt {
            let at_task = |error| at_name(name, error);
            let task = self.files.task(name).map_err(at_task)?;
            self.check_task(task)?;
            if !test.has_cases() {
                task_prompt(task, &Value::from(args.clone()).to_string()).map_err(at_task)?;
            }
        }
        let can_be_made = is_recording && !matches!(model_test.prompt, TestPrompt::Recorded);
        match (&model_test.cases, &model_test.replay) {
            (Some(cases), _) if !cases.is_file() => {
                Err(Error::file("read", cases, "there is no such file")
                    .hint("`cases` is relative to its tools file"))
            }
            (Some(_), Some(folder)) if folder.is_file() => {
                let message = "with `cases`, `replay` is a folder, and this is a file";
                Err(test
                    .location
                    .error(message, "name a folder, and fill it with --record"))
            }
            (None, Some(path)) if !can_be_made => match Replay::load(path) {
                Err(error) if !path.exists() => Err(error.hint(format!(
                    "`{} test --record` makes it from a `prompt` or a `task`",
                    program()
                ))),
                loaded => loaded.map(drop),
            },
            _ => Ok(()),
        }
    }

    /// Fails if a task's schemas cannot be used, or it names a tool that does not exist.
    pub(super) fn check_task(&self, task: &TaskSpec) -> Result<()> {
        let location = &task.location;
        if let Err(cause) = task.signature.schema.compiled() {
            return Err(location.error("the inputs of this task are invalid", cause));
        }
        if let Some(written) = &task.config.schema
            && let Err(cause) = Schema::new(written.clone()).compiled()
        {
            let message = "this is not a usable JSON Schema";
            return Err(location.find("schema").error(message, cause));
        }

        let mut named: Vec<&String> = task.config.only().iter().collect();
        if let Some(ToolChoice::Named(name)) = &task.config.tool_choice {
            named.push(name);
        }
        if let Some(verify) = &task.config.verify {
            named.push(&verify.tool);
        }
        let known = self.known();
        for glob in named {
            if !known.could_match(glob.trim().trim_start_matches('!')) {
                let message = format!("no tool matches `{glob}`");
                return Err(location
                    .find_string(glob)
                    .error(message, known.suggest(glob)));
            }
        }
        check_choice_is_offered(task)
    }
}

/// Fails if `tool`, which is to verify an answer, has a pipe that would hide a failed check.
pub(super) fn refuse_hidden_failure(tool: &Tool) -> Result<()> {
    let Some(program) = tool.backend.hides_failure() else {
        return Ok(());
    };
    let name = tool.name();
    let message =
        format!("`{name}` cannot verify an answer: its pipe into `{program}` hides a failure");
    let advice = "remove the pipe, or add `shell = \"bash\"` and begin with `set -o pipefail`";
    Err(Error::usage(ErrorKind::InvalidOptions, message).hint(advice))
}

/// Fails if a task forces a call that its own `only` rules out.
fn check_choice_is_offered(task: &TaskSpec) -> Result<()> {
    let config = &task.config;
    let is_offered = match &config.tool_choice {
        Some(ToolChoice::Required) => !config.has_no_tools(),
        Some(ToolChoice::Named(name)) if config.tools.is_some() => {
            !config.has_no_tools()
                && NameFilter::new(config.only()).is_ok_and(|only| only.is_match(name))
        }
        _ => true,
    };
    if is_offered {
        return Ok(());
    }
    let message = "`tool_choice` needs a tool that `only` leaves out";
    Err(task
        .location
        .find("tool_choice")
        .error(message, "change one of them"))
}
