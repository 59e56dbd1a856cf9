//! What a reviewer needs to know of the files in force: what can run unattended, and with what.

use std::ffi::OsStr;
use std::path::Path;

use indexmap::IndexSet;
use serde::Serialize;

use super::tools::LoadedTools;
use crate::config::tools::{
    Action, CommandSpec, LoadedFile, McpSpec, McpTransport, Origin, Rule, TaskSpec, ToolAction,
    ToolSpec,
};
use crate::config::{Environment, Provider, Settings};
use crate::process::find_program;
use crate::secrets::{Confinement, Secrets, is_secret_name};
use crate::template::{shell_variables, variables_in};
use crate::types::error::Result;

/// The outcome of `check`, and its `--json` object. Secrets in it are masked.
#[derive(Serialize)]
pub struct Review {
    pub files: Vec<FileReview>,
    pub tools: Vec<ToolReview>,
    pub servers: Vec<ToolReview>,
    pub tasks: Vec<TaskReview>,
    pub tests: usize,
    /// The names of the variables whose values are masked.
    pub masked: Vec<String>,
    pub settings: Option<String>,
    pub provider: ProviderReview,
    pub warnings: Vec<String>,
}

/// One file that is in force.
#[derive(Serialize)]
pub struct FileReview {
    pub path: String,
    pub origin: Origin,
    pub included: bool,
}

/// One tool, or all the tools of one MCP server.
#[derive(Serialize)]
pub struct ToolReview {
    pub name: String,
    pub file: String,
    /// What happens to a call when none of its rules' conditions is met.
    pub action: Action,
    /// Whether some call could run with nobody asked.
    pub unattended: bool,
    /// Whether trusting the files would let calls run unasked that now ask.
    pub unattended_once_trusted: bool,
    pub read_only: bool,
    pub command: String,
    pub hosts: Vec<String>,
    /// Its `path` inputs, which stay inside `cwd`.
    pub paths: Vec<String>,
    pub cwd: String,
    pub sandbox: Option<String>,
    /// The secret variables that its file names.
    pub secrets: Vec<String>,
    /// The variables that it will not get.
    pub withheld: Vec<String>,
    pub rules: Vec<RuleReview>,
}

/// One rule that may apply to a tool.
#[derive(Serialize)]
pub struct RuleReview {
    pub rule: String,
    pub tool: String,
    pub action: Action,
    /// When it holds, in words. Empty if it always does.
    pub conditions: String,
    pub reason: Option<String>,
    /// It allows, but its file or the tool's is not trusted.
    pub ignored: bool,
}

/// One task, and what it runs to verify an answer.
#[derive(Serialize)]
pub struct TaskReview {
    pub name: String,
    pub verify: Option<String>,
    /// Whether the task itself approves that tool.
    pub approves_verify: bool,
}

/// The provider that a run would use.
#[derive(Serialize)]
pub struct ProviderReview {
    pub name: Option<String>,
    pub address: String,
    /// Nothing is set up, so this is only where Ollama is tried.
    pub is_guess: bool,
    pub model: Option<String>,
    /// Where the key comes from, in words.
    pub key: String,
}

struct Reviewer<'a> {
    tools: &'a LoadedTools,
    secrets: &'a Secrets,
    environment: &'a Environment,
}

impl Review {
    /// Describes the files in force. It fails at the first mistake in them.
    pub(super) fn new(
        tools: &LoadedTools,
        provider: &Provider,
        settings: &Settings,
        environment: &Environment,
    ) -> Result<Self> {
        let files = &tools.files;
        let secrets = &*tools.all.secrets;
        let reviewer = Reviewer {
            tools,
            secrets,
            environment,
        };
        for tool in tools.all.iter() {
            tool.check_schema()?;
        }
        for test in &files.tests {
            tools.check_test(test, false)?;
        }
        let mut warnings = files.warnings.clone();
        for spec in &files.tools {
            for warning in reviewer.warnings(spec) {
                warnings.push(format!("{}: {warning}", spec.definition.name));
            }
        }
        for task in &files.tasks {
            for warning in task.prompt.warnings(&task.signature.inputs) {
                warnings.push(format!("task {}: {warning}", task.name));
            }
        }
        for warning in &mut warnings {
            secrets.masker.apply(warning);
        }
        let describe_file = |file: &LoadedFile| FileReview {
            path: reviewer.shown(&file.path),
            origin: file.origin,
            included: file.is_included,
        };
        Ok(Self {
            files: files.files.iter().map(describe_file).collect(),
            tools: files.tools.iter().map(|spec| reviewer.tool(spec)).collect(),
            servers: files
                .servers
                .iter()
                .map(|spec| reviewer.server(spec))
                .collect(),
            tasks: files
                .tasks
                .iter()
                .map(|task| reviewer.task(task))
                .collect::<Result<_>>()?,
            tests: files.tests.len(),
            masked: secrets.masked_names().map(str::to_owned).collect(),
            settings: settings
                .file
                .as_ref()
                .map(|path| path.display().to_string()),
            provider: reviewer.provider(provider)?,
            warnings,
        })
    }
}

impl Reviewer<'_> {
    fn shown(&self, path: &Path) -> String {
        match self.environment.shorten(path).display().to_string() {
            text if text.is_empty() => ".".into(),
            text => text,
        }
    }

    fn tool(&self, spec: &ToolSpec) -> ToolReview {
        let name = &spec.definition.name;
        let policy = &self.tools.policy;
        let paths = spec
            .signature
            .inputs
            .iter()
            .filter(|(_, input)| input.is_path);
        let mut review = ToolReview {
            name: name.clone(),
            file: spec.location.to_string(),
            action: policy.usual_action(name, &spec.limits),
            unattended: policy.may_run_unasked(name, &spec.limits),
            unattended_once_trusted: policy.awaits_trust(name, &spec.limits),
            read_only: spec.limits.read_only,
            command: String::new(),
            hosts: Vec::new(),
            paths: paths.map(|(name, _)| name.clone()).collect(),
            cwd: self.shown(&spec.cwd),
            sandbox: None,
            secrets: Vec::new(),
            withheld: Vec::new(),
            rules: policy
                .rules_for(name, &spec.limits)
                .into_iter()
                .map(describe_rule)
                .collect(),
        };
        for rule in policy.rules_awaiting_trust(name, &spec.limits) {
            review.rules.push(RuleReview {
                ignored: true,
                ..describe_rule(rule)
            });
        }
        match &spec.action {
            ToolAction::Command(command) => self.add_command(command, &mut review),
            ToolAction::Builtin(builtin) => review.command = format!("built-in {}", builtin.name()),
            ToolAction::Http(http) => {
                review.command = self.secrets.review_masker.masked(&http.written);
                review.hosts = http.template.hosts();
                review.secrets = self.secrets_among(http.template.variables(), &http.pass_env);
            }
        }
        review
    }

    fn add_command(&self, command: &CommandSpec, review: &mut ToolReview) {
        let pass_env = &command.process.pass_env;
        let mut variables = command.template.variables();
        for mention in shell_variables(&command.written) {
            // A script's own variables are seldom in capitals.
            if mention.name == mention.name.to_uppercase() {
                variables.push(mention.name.to_owned());
            }
        }
        review.command = self.secrets.review_masker.masked(&command.written);
        review.hosts = command.template.hosts();
        review.sandbox = command.sandbox.as_ref().map(ToString::to_string);
        review.secrets = self.secrets_among(variables, pass_env);
        review.withheld = self.secrets.withheld(command.confinement(), pass_env);
    }

    fn server(&self, spec: &McpSpec) -> ToolReview {
        let policy = &self.tools.policy;
        // No rule names this tool, so it shows what happens to any of the server's.
        let any_tool = format!("{}_\0", spec.name);
        let mut rules = policy.rules.clone();
        rules.retain(|rule| rule.tool.patterns().any(|it| spec.may_offer(it)));
        let is_allowing = |rule: &Rule| rule.action == Action::Allow && rule.origin.is_trusted();
        let has_allowed_tool = rules.iter().any(|rule| is_allowing(rule))
            || spec.tools.iter().any(|(name, tool)| {
                policy.may_run_unasked(&format!("{}_{name}", spec.name), &tool.limits)
            });
        let is_ignored = |rule: &Rule| {
            rule.action == Action::Allow && !(rule.origin.is_trusted() && spec.limits.is_trusted)
        };
        let describe = |rule: &Rule| RuleReview {
            ignored: is_ignored(rule),
            ..describe_rule(rule)
        };
        let variables = spec
            .texts()
            .into_iter()
            .flat_map(variables_in)
            .flatten()
            .collect();
        let pass_env = &spec.process.pass_env;
        ToolReview {
            name: spec.name.clone(),
            file: spec.location.to_string(),
            action: policy.usual_action(&any_tool, &spec.limits),
            unattended: spec.limits.is_trusted
                && (has_allowed_tool || policy.may_run_unasked(&any_tool, &spec.limits)),
            unattended_once_trusted: policy.awaits_trust(&any_tool, &spec.limits)
                || spec
                    .tools
                    .values()
                    .any(|tool| policy.awaits_trust(&any_tool, &tool.limits))
                || rules.iter().any(|rule| is_ignored(rule)),
            read_only: false,
            command: self.secrets.review_masker.masked(&spec.source()),
            hosts: self.server_host(spec).into_iter().collect(),
            paths: Vec::new(),
            cwd: self.shown(&spec.process.cwd),
            sandbox: None,
            secrets: self.secrets_among(variables, pass_env),
            withheld: self.secrets.withheld(Confinement::Confined, pass_env),
            rules: rules.iter().map(|rule| describe(rule)).collect(),
        }
    }

    /// Returns the origin of a remote server, if its file spells that out.
    fn server_host(&self, spec: &McpSpec) -> Option<String> {
        let McpTransport::Http { url, .. } = &spec.transport else {
            return None;
        };
        let origin = url::Url::parse(url).ok()?.origin().ascii_serialization();
        let is_literal = !origin.contains('$') && origin != "null";
        is_literal.then(|| self.secrets.review_masker.masked(&origin))
    }

    fn secrets_among(&self, mut variables: Vec<String>, pass_env: &[String]) -> Vec<String> {
        variables.retain(|name| is_secret_name(name) || self.secrets.is_secret(name));
        let distinct: IndexSet<_> = variables
            .into_iter()
            .chain(pass_env.iter().cloned())
            .collect();
        distinct.into_iter().collect()
    }

    fn task(&self, task: &TaskSpec) -> Result<TaskReview> {
        self.tools.check_task(task)?;
        let mut review = TaskReview {
            name: task.name.clone(),
            verify: None,
            approves_verify: false,
        };
        if let Some(choice) = &task.config.verify {
            review.verify = Some(choice.tool.clone());
            review.approves_verify = choice.approved_by.is_some();
            if self.tools.all.get(&choice.tool).is_some() {
                let verify = self.tools.verify(choice).map_err(|error| {
                    task.location
                        .find_string(&choice.tool)
                        .error(error.message, error.hints.join("; "))
                })?;
                review.approves_verify = verify.approved_by.is_some();
            }
        }
        Ok(review)
    }

    /// Lists the problems that are not errors, because they may be intended or may exist only on
    /// this machine.
    fn warnings(&self, spec: &ToolSpec) -> Vec<String> {
        let inputs = &spec.signature.inputs;
        let mut warnings = match &spec.action {
            ToolAction::Command(command) => command.template.warnings(inputs),
            ToolAction::Http(http) => http.template.warnings(inputs),
            ToolAction::Builtin(_) => Vec::new(),
        };
        for (name, input) in spec.signature.schema.written["properties"]
            .as_object()
            .into_iter()
            .flatten()
        {
            if input["type"] == "string"
                && let Some(kind @ ("integer" | "number" | "boolean" | "array")) =
                    input["description"].as_str()
            {
                warnings.push(format!(
                    "`{name}` is a string described as \"{kind}\"; \
                     for the type, write {{ type = \"{kind}\" }}"
                ));
            }
        }
        if !spec.cwd.is_dir() {
            warnings.push(format!("its `cwd`, {}, does not exist", spec.cwd.display()));
        } else if let ToolAction::Command(command) = &spec.action
            && !command.process.env.contains_key("PATH")
        {
            let path = self.environment.get("PATH").map(OsStr::new);
            for program in command.template.programs() {
                if find_program(&program, path, &spec.cwd).is_none() {
                    warnings.push(format!("`{program}` is not installed"));
                }
            }
        }
        warnings
    }

    /// A missing key is not an error, because files are often checked where there is none.
    fn provider(&self, provider: &Provider) -> Result<ProviderReview> {
        let variable = provider.key_variable.as_deref();
        let set_variable = variable.filter(|name| self.environment.get(name).is_some());
        let key = if provider.key_command_due(self.environment).is_some() {
            "from api_key_command".to_owned()
        } else {
            match (provider.key(None, self.environment), set_variable) {
                (Ok(_), Some(name)) => format!("from {name}"),
                (Err(invalid), Some(_)) => return Err(invalid),
                (Ok(_), None) => "none".to_owned(),
                (Err(missing), None) => missing.message,
            }
        };
        let model = provider.model.as_deref().or(provider.usual_model);
        Ok(ProviderReview {
            name: provider.name.clone(),
            address: self.secrets.masker.masked(&provider.address.to_string()),
            is_guess: provider.is_guess,
            model: model.map(|name| self.secrets.masker.masked(name)),
            key,
        })
    }
}

fn describe_rule(rule: &Rule) -> RuleReview {
    RuleReview {
        rule: rule.name(),
        tool: rule.tool.to_string(),
        action: rule.action,
        conditions: rule.conditions(),
        reason: rule.reason.clone(),
        ignored: false,
    }
}
