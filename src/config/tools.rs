//! Resolves the tables of one tools file into checked values.

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use globset::{Glob, GlobSet};
use indexmap::IndexMap;
use regex::Regex;
use serde_json::{Map, Value};

use super::format::{self, Amount, At, Command, ExpectedCall};
use super::source::{Location, Source};
use super::units::{parse_duration, parse_size};
use super::{Environment, Origin, inputs};
use crate::process::Sandbox;
use crate::template::{self, Field, Inputs, Template};
use crate::types::error::Result;
use crate::types::message::Definition;

/// What the gate applies to a tool of any kind.
#[derive(Clone, Copy, Debug)]
pub struct ToolLimits {
    pub confirm: bool,
    /// The file said `confirm = false`, but is not trusted.
    pub wants_trust: bool,
    pub read_only: bool,
    pub timeout: Duration,
    pub max_output: usize,
}

pub struct ToolSpec {
    pub definition: Definition,
    /// The schema that calls are checked against.
    pub schema: Value,
    pub inputs: Inputs,
    pub rules: ToolLimits,
    pub location: Location,
    pub command: CommandSpec,
}

pub struct CommandSpec {
    pub template: Template,
    /// The inputs' schema, in which paths have the type `path`.
    pub paths: Value,
    pub ok_codes: Vec<i32>,
    pub cwd: PathBuf,
    pub written_cwd: Option<PathBuf>,
    /// The folder of the tools file.
    pub folder: PathBuf,
    pub env: IndexMap<String, String>,
    pub pass_env: Vec<String>,
    pub sandbox: Option<Sandbox>,
}

pub struct McpSpec {
    pub name: String,
    pub transport: McpTransport,
    pub only: Option<GlobSet>,
    pub rules: ToolLimits,
    pub trusted: bool,
    pub location: Location,
    pub cwd: PathBuf,
    pub written_cwd: Option<PathBuf>,
    pub folder: PathBuf,
    pub env: IndexMap<String, String>,
    pub pass_env: Vec<String>,
}

#[derive(serde::Serialize)]
pub enum McpTransport {
    Command(Vec<String>),
    Http {
        url: url::Url,
        headers: IndexMap<String, String>,
    },
}

pub struct TestCase {
    pub name: String,
    pub location: Location,
    pub kind: TestKind,
}

pub enum TestKind {
    Tool {
        tool: String,
        args: Map<String, Value>,
        output: Option<Regex>,
        exit_code: Option<i32>,
    },
    Model {
        prompt: Option<String>,
        mock: IndexMap<String, String>,
        replay: Option<PathBuf>,
        calls: Option<Vec<ExpectedCall>>,
        answer: Option<Regex>,
    },
}

pub fn globs(patterns: &[String]) -> Result<GlobSet, globset::Error> {
    GlobSet::new(
        patterns
            .iter()
            .map(|pattern| Glob::new(pattern.trim()))
            .collect::<Result<Vec<_>, _>>()?,
    )
}

/// Reads the tables of one file.
pub struct Resolver<'a> {
    pub source: &'a Rc<Source>,
    pub origin: Origin,
    pub folder: &'a Path,
    pub environment: &'a Environment,
}

impl Resolver<'_> {
    fn at<T>(&self, value: &At<T>) -> Location {
        self.source.at(value.span())
    }

    pub fn tool(&self, name: &At<String>, tool: &format::Tool) -> Result<ToolSpec> {
        self.check_name(name)?;
        let schemas = inputs::schemas(tool, self.source)?;
        let command = match &*tool.command {
            Command::Shell(script) if !script.trim().is_empty() => template::Source::Shell {
                script,
                shell: tool.shell.as_deref().copied().unwrap_or_default(),
            },
            Command::Direct(_) if tool.shell.is_some() => {
                return Err(self.at(&tool.command).error(
                    "an array runs with no shell",
                    "remove `shell`, or make the command one string",
                ));
            }
            Command::Direct(words) if words.first().is_some_and(|program| !program.is_empty()) => {
                template::Source::Direct(words)
            }
            _ => {
                return Err(self
                    .at(&tool.command)
                    .error("the command is empty", "name a program to run"));
            }
        };
        let env = self.env(&tool.env)?;
        let template = Template::compile(
            &command,
            tool.stdin.as_ref().map(|text| text.as_str()),
            &env,
            &schemas.inputs,
        )
        .map_err(|mistake| {
            let span = match &mistake.field {
                Field::Command | Field::Http | Field::Prompt => None,
                Field::Stdin => tool.stdin.as_ref().map(At::span),
                Field::Env(variable) => tool
                    .env
                    .keys()
                    .find(|key| ***key == *variable)
                    .map(At::span),
            };
            let (text, earlier) = &mistake.at;
            let location = self
                .source
                .at(span.unwrap_or(tool.command.span()))
                .find(text, *earlier);
            // Long advice beside the caret would run off the screen.
            if mistake.advice.len() > 40 {
                location.error(mistake.message, "").hint(mistake.advice)
            } else {
                location.error(mistake.message, mistake.advice)
            }
        })?;
        if let Some(codes) = tool.ok_codes.as_ref().filter(|codes| codes.is_empty()) {
            return Err(self.at(codes).error(
                "with no `ok_codes`, every call would fail",
                "list at least one status, such as 0",
            ));
        }
        let expand = |paths: &[PathBuf]| {
            paths
                .iter()
                .map(|path| self.environment.expand(path))
                .collect()
        };
        let sandbox = match &tool.sandbox {
            None | Some(format::Sandbox::Switch(false)) => None,
            Some(format::Sandbox::Switch(true)) => Some(Sandbox::default()),
            Some(format::Sandbox::Widened(grants)) => Some(Sandbox {
                read: expand(&grants.read),
                write: expand(&grants.write),
                network: grants.network,
            }),
        };
        Ok(ToolSpec {
            definition: Definition {
                name: (**name).clone(),
                description: tool.description.clone(),
                parameters: schemas.offered,
                strict: tool.strict,
            },
            schema: schemas.checked,
            inputs: schemas.inputs,
            rules: ToolLimits {
                read_only: tool.read_only,
                ..self.rules(tool.confirm, &tool.timeout, &tool.max_output)?
            },
            location: self.at(name),
            command: CommandSpec {
                template,
                paths: schemas.with_paths,
                ok_codes: tool.ok_codes.as_ref().map_or(vec![0], |codes| {
                    codes.iter().copied().map(i32::from).collect()
                }),
                cwd: self.cwd(&tool.cwd)?,
                written_cwd: tool.cwd.as_deref().cloned(),
                folder: self.folder.to_owned(),
                env,
                pass_env: tool.pass_env.clone(),
                sandbox,
            },
        })
    }

    pub fn mcp(&self, name: &At<String>, server: &format::Mcp) -> Result<McpSpec> {
        self.check_name(name)?;
        let transport = match (&server.command, &server.url) {
            (Some(_), None) if !server.headers.is_empty() => {
                return Err(self.at(name).error(
                    "`headers` go with `url`, not with `command`",
                    "use `env` instead",
                ));
            }
            (Some(Command::Direct(words)), None) if !words.is_empty() => {
                McpTransport::Command(words.clone())
            }
            (Some(Command::Shell(script)), None) => {
                McpTransport::Command(vec!["sh".into(), "-c".into(), script.clone()])
            }
            (None, Some(written)) => {
                let url = url::Url::parse(written.trim())
                    .ok()
                    .filter(|url| matches!(url.scheme(), "http" | "https"));
                let url = url.ok_or_else(|| {
                    self.at(written).error(
                        "this is not a web address",
                        "begin it with http:// or https://",
                    )
                })?;
                McpTransport::Http {
                    url,
                    headers: server.headers.clone(),
                }
            }
            _ => {
                return Err(self.at(name).error(
                    "an MCP server has a `command` or a `url`",
                    "give exactly one of them",
                ));
            }
        };
        let only = server.only.as_ref().map(|only| {
            globs(only).map_err(|cause| {
                self.at(only)
                    .error("`only` holds an invalid glob", cause.to_string())
            })
        });
        Ok(McpSpec {
            name: (**name).clone(),
            transport,
            only: only.transpose()?,
            rules: self.rules(server.confirm, &server.timeout, &server.max_output)?,
            trusted: self.origin != Origin::Untrusted,
            location: self.at(name),
            cwd: self.cwd(&server.cwd)?,
            written_cwd: server.cwd.as_deref().cloned(),
            folder: self.folder.to_owned(),
            env: self.env(&server.env)?,
            pass_env: server.pass_env.clone(),
        })
    }

    pub fn test(&self, test: format::Test) -> Result<TestCase> {
        let location = self.at(&test.name);
        let pattern = |written: &Option<At<String>>| {
            let compile = |text: &At<String>| match Regex::new(text) {
                Ok(_) if text.is_empty() => Err(self.at(text).error(
                    "an empty expression matches anything",
                    "write what you expect, or ^$ for nothing",
                )),
                compiled => compiled.map_err(|cause| {
                    self.at(text).error(
                        "invalid regular expression",
                        cause.to_string().lines().last().unwrap_or_default(),
                    )
                }),
            };
            written.as_ref().map(compile).transpose()
        };
        let about_a_tool = test.tool.is_some()
            || test.args.is_some()
            || test.output.is_some()
            || test.exit_code.is_some();
        let asks = test.prompt.is_some() || test.replay.is_some();
        let about_a_model =
            asks || test.mock.is_some() || test.calls.is_some() || test.answer.is_some();
        let expects_nothing =
            |keys: &str| Err(location.error("this test expects nothing", format!("add {keys}")));
        let kind = match &test.tool {
            Some(_) if !about_a_model && test.output.is_none() && test.exit_code.is_none() => {
                return expects_nothing("`output` or `exit_code`");
            }
            Some(tool) if !about_a_model => TestKind::Tool {
                tool: (**tool).clone(),
                output: pattern(&test.output)?,
                args: test.args.unwrap_or_default(),
                exit_code: test.exit_code,
            },
            None if asks && !about_a_tool && test.calls.is_none() && test.answer.is_none() => {
                return expects_nothing("`calls` or `answer`");
            }
            None if asks && !about_a_tool => TestKind::Model {
                answer: pattern(&test.answer)?,
                prompt: test.prompt,
                mock: test.mock.unwrap_or_default(),
                replay: test.replay.map(|path| self.folder.join(path)),
                calls: test.calls,
            },
            _ => {
                let error = location.error("a test either runs a tool or asks a model", "");
                return Err(error.hint("use `tool` with `args`, `output` and `exit_code`; or `prompt` with `mock`, `replay`, `calls` and `answer`"));
            }
        };
        Ok(TestCase {
            name: (*test.name).clone(),
            location,
            kind,
        })
    }

    fn check_name(&self, name: &At<String>) -> Result<()> {
        if (1..=64).contains(&name.len())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
        {
            return Ok(());
        }
        Err(self.at(name).error(
            format!("`{}` is not a name that providers accept", **name),
            "use up to 64 of A-Z, a-z, 0-9, `_` and `-`",
        ))
    }

    fn rules(
        &self,
        confirm: Option<bool>,
        timeout: &Option<At<Amount>>,
        max_output: &Option<At<Amount>>,
    ) -> Result<ToolLimits> {
        let wants_trust = confirm == Some(false) && self.origin == Origin::Untrusted;
        Ok(ToolLimits {
            confirm: confirm.unwrap_or(true) || wants_trust,
            wants_trust,
            read_only: false,
            timeout: self
                .amount("timeout", timeout, parse_duration)?
                .unwrap_or(Duration::from_secs(60)),
            max_output: self
                .amount("max_output", max_output, parse_size)?
                .unwrap_or(64 * 1024),
        })
    }

    fn amount<T>(
        &self,
        key: &str,
        written: &Option<At<Amount>>,
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>> {
        written
            .as_ref()
            .map(|amount| {
                parse(&amount.to_string())
                    .map_err(|advice| self.at(amount).error(format!("invalid `{key}`"), advice))
            })
            .transpose()
    }

    fn cwd(&self, written: &Option<At<PathBuf>>) -> Result<PathBuf> {
        match written {
            Some(path) if path.to_string_lossy().contains("{{") => Err(self.at(path).error(
                "`cwd` takes no placeholders",
                "use `cd {{dir}} && …` with a `path` input",
            )),
            Some(path) => Ok(self
                .folder
                .join(self.environment.expand(path))
                .components()
                .collect()),
            None if matches!(self.origin, Origin::Trusted | Origin::Untrusted) => {
                Ok(self.folder.to_owned())
            }
            None => Ok(self.environment.cwd.clone()),
        }
    }

    fn env(&self, written: &IndexMap<At<String>, String>) -> Result<IndexMap<String, String>> {
        if let Some(name) = written
            .keys()
            .find(|name| name.is_empty() || name.contains(['=', '\0']))
        {
            return Err(self.at(name).error(
                "this cannot be a variable's name",
                "use letters, digits and `_`",
            ));
        }
        Ok(written
            .iter()
            .map(|(name, value)| ((**name).clone(), value.clone()))
            .collect())
    }
}
