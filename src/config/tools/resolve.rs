//! Resolves the tools of one file into checked specs.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use globset::GlobSet;
use indexmap::IndexMap;

use super::builtin::Builtin;
use super::format::{self, Amount, At, Command, ToolTable};
use super::glob::globs;
use super::signature::{DiffInputs, Signature};
use super::spec::{CommandSpec, HttpSpec, Origin, ProcessSpec, ToolAction, ToolLimits, ToolSpec};
use super::{inputs, jq};
use crate::config::environment::Environment;
use crate::config::source::{Location, Source};
use crate::config::units::{parse_duration, parse_size};
use crate::process::Sandbox;
use crate::template::{
    self, Field, HttpSource, HttpTemplate, Inputs, Shell, Template, TemplateError,
};
use crate::text::{shell_words, suggest};
use crate::types::error::{Error, Result};
use crate::types::message::Definition;

/// Reads the tables of one file.
pub struct Resolver<'a> {
    pub source: &'a Rc<Source>,
    pub origin: Origin,
    /// The folder of this file.
    pub folder: &'a Path,
    /// The working folder of its tools, unless they name another.
    pub cwd: &'a Path,
    /// The folder that its paths may not leave, if it is not trusted.
    pub boundary: Option<&'a Path>,
    pub environment: &'a Environment,
}

/// Points the error at the faulty text inside the template that was written at `location`.
pub fn template_error(mistake: &TemplateError, location: &Location) -> Error {
    let (text, earlier) = &mistake.at;
    location
        .find_nth(text, *earlier)
        .error(&mistake.message, &mistake.advice)
}

/// Lists the keys that only a command can use, and whether `tool` has each.
pub fn process_keys(tool: &ToolTable) -> [(&'static str, bool); 5] {
    [
        ("shell", tool.shell.is_some()),
        ("stdin", tool.stdin.is_some()),
        ("ok_codes", tool.ok_codes.is_some()),
        ("env", !tool.env.is_empty()),
        ("sandbox", tool.sandbox.is_some()),
    ]
}

impl Resolver<'_> {
    pub fn at<T>(&self, value: &At<T>) -> Location {
        self.source.at(value.span())
    }

    /// Checks one `[tools.NAME]` table, and compiles its templates.
    pub fn tool(&self, name: &At<String>, tool: ToolTable) -> Result<ToolSpec> {
        self.check_name(name)?;
        let builtin = tool.builtin.as_deref().copied();
        let default_description = builtin.map(|builtin| builtin.description().to_owned());
        let Some(description) = tool.description.clone().or(default_description) else {
            let advice = "add `description = …` to this table";
            return Err(self
                .at(name)
                .error("the key `description` is missing", advice));
        };
        let signature = self.signature(&tool)?;
        let mut parameters = signature.schema.written.clone();
        if tool.strict == Some(true) && tool.parameters.is_none() {
            parameters = inputs::strict(&parameters);
        }
        let action = match (builtin, &tool.command, &tool.http) {
            (Some(builtin), _, _) => {
                self.check_builtin(name, builtin, &tool)?;
                ToolAction::Builtin(builtin)
            }
            (None, Some(command), None) => {
                ToolAction::Command(self.command(command, &tool, &signature.inputs)?.into())
            }
            (None, None, Some(http)) => {
                ToolAction::Http(self.http(name, http, &tool, &signature.inputs)?.into())
            }
            (None, None, None) => {
                let advice = "add `command = …`, an `http` table or `builtin = …`";
                return Err(self.at(name).error("the key `command` is missing", advice));
            }
            (None, Some(command), Some(_)) => {
                let message = "a tool has a `command` or `http`, not both";
                return Err(self.at(command).error(message, "remove one of them"));
            }
        };
        let limits = ToolLimits {
            read_only: builtin.map_or(tool.read_only == Some(true), Builtin::is_read_only),
            repeatable: tool.repeatable,
            pinned: tool.pinned == Some(true),
            ..self.limits(tool.confirm, &tool.timeout, &tool.max_output)?
        };
        Ok(ToolSpec {
            diff: match builtin {
                Some(builtin) => builtin.diff(),
                None => self.diff(&tool.diff, &signature.inputs)?,
            },
            select: self.select(&tool.select)?,
            cwd: self.cwd(&tool.cwd)?,
            definition: Definition {
                name: (**name).clone(),
                description,
                parameters,
                strict: tool.strict,
            },
            signature: Rc::new(signature),
            limits,
            location: self.at(name),
            action,
        })
    }

    /// Refuses the keys that a built-in would ignore.
    fn check_builtin(&self, name: &At<String>, builtin: Builtin, tool: &ToolTable) -> Result<()> {
        let mut keys = vec![
            ("command", tool.command.is_some()),
            ("http", tool.http.is_some()),
            ("inputs", tool.inputs.is_some()),
            ("parameters", tool.parameters.is_some()),
            ("diff", tool.diff.is_some()),
            ("pass_env", !tool.pass_env.is_empty()),
            (
                "read_only",
                tool.read_only == Some(true) && !builtin.is_read_only(),
            ),
        ];
        keys.extend(process_keys(tool));
        let Some((key, _)) = keys.iter().find(|(_, is_given)| *is_given) else {
            return Ok(());
        };
        let message = format!("`{key}` does not go with the built-in `{}`", builtin.name());
        Err(self.at(name).find(key).error(message, "remove it"))
    }

    fn signature(&self, tool: &ToolTable) -> Result<Signature> {
        if let Some(builtin) = &tool.builtin {
            return Ok(builtin.signature());
        }
        let Some(parameters) = &tool.parameters else {
            return inputs::from_inputs(tool.inputs.as_ref(), self.source);
        };
        if tool.inputs.is_some() {
            let message = "a tool has `inputs` or `parameters`, not both";
            return Err(self.at(parameters).error(message, "remove one of them"));
        }
        inputs::from_parameters(parameters, &self.at(parameters))
    }

    fn command(
        &self,
        command: &At<Command>,
        tool: &ToolTable,
        inputs: &Inputs,
    ) -> Result<CommandSpec> {
        let process = self.process(&tool.cwd, &tool.env, &tool.pass_env)?;
        let source = self.template_source(command, &tool.shell)?;
        let stdin = tool.stdin.as_deref().map(String::as_str);
        let template =
            Template::compile(&source, stdin, &process.env, inputs).map_err(|mistake| {
                let located = |mistake: &TemplateError| {
                    let written = match &mistake.field {
                        Field::Stdin => tool.stdin.as_ref(),
                        Field::Env(variable) => tool.env.keys().find(|key| ***key == *variable),
                        _ => None,
                    };
                    let span = written.map_or(command.span(), At::span);
                    template_error(mistake, &self.source.at(span))
                };
                let others = mistake.others.iter().map(located);
                others.fold(located(&mistake), Error::and)
            })?;
        let ok_codes = match &tool.ok_codes {
            None => vec![0],
            Some(codes) if codes.is_empty() => {
                let message = "with no `ok_codes`, every call would fail";
                return Err(self
                    .at(codes)
                    .error(message, "list at least one status, such as 0"));
            }
            Some(codes) => codes.iter().copied().map(i32::from).collect(),
        };
        let written = match &**command {
            Command::Shell(script) => script.trim().to_owned(),
            Command::Direct(words) => shell_words(words),
        };
        Ok(CommandSpec {
            written,
            template,
            ok_codes,
            sandbox: tool
                .sandbox
                .as_ref()
                .and_then(|sandbox| self.sandbox(sandbox)),
            process,
        })
    }

    fn template_source<'c>(
        &self,
        command: &'c At<Command>,
        shell: &Option<At<Shell>>,
    ) -> Result<template::Source<'c>> {
        match (&**command, shell) {
            (Command::Shell(script), _) if !script.trim().is_empty() => {
                let shell = shell.as_deref().copied().unwrap_or_default();
                Ok(template::Source::Shell { script, shell })
            }
            (Command::Direct(_), Some(shell)) => Err(self.at(shell).error(
                "an array runs with no shell",
                "remove `shell`, or make `command` a string",
            )),
            (Command::Direct(words), None)
                if words.first().is_some_and(|word| !word.is_empty()) =>
            {
                Ok(template::Source::Direct(words))
            }
            _ => Err(self
                .at(command)
                .error("the command is empty", "name a program to run")),
        }
    }

    fn sandbox(&self, written: &format::Sandbox) -> Option<Sandbox> {
        let expand = |paths: &[PathBuf]| -> Vec<PathBuf> {
            paths
                .iter()
                .map(|path| self.environment.expand(path))
                .collect()
        };
        match written {
            format::Sandbox::Switch(is_on) => is_on.then(Sandbox::default),
            format::Sandbox::Widened(grants) => Some(Sandbox {
                read: expand(&grants.read),
                write: expand(&grants.write),
                network: grants.network,
            }),
        }
    }

    fn http(
        &self,
        name: &At<String>,
        http: &At<format::Http>,
        tool: &ToolTable,
        inputs: &Inputs,
    ) -> Result<HttpSpec> {
        if let Some((key, _)) = process_keys(tool).iter().find(|(_, is_given)| *is_given) {
            let message = format!("`{key}` goes with `command`, not with `http`");
            return Err(self.at(name).find(key).error(message, "remove it"));
        }
        let source = HttpSource {
            url: &http.url,
            method: http.method.as_deref(),
            query: &http.query,
            form: http.form.as_ref(),
            multipart: http.multipart.as_ref(),
            json: http.json.as_ref(),
            headers: &http.headers,
        };
        let template = HttpTemplate::compile(&source, inputs)
            .map_err(|mistake| template_error(&mistake, &self.at(http)))?;
        let mut named_values: Vec<_> = http.headers.clone().into_iter().collect();
        for (name, value) in &http.query {
            if let Some(text) = value.as_str() {
                named_values.push((name.clone(), text.to_owned()));
            }
        }
        Ok(HttpSpec {
            written: format!("{} {}", template.method(), http.url),
            template,
            named_values,
            pass_env: tool.pass_env.clone(),
        })
    }

    fn diff(&self, diff: &Option<At<DiffInputs>>, inputs: &Inputs) -> Result<Option<DiffInputs>> {
        let Some(diff) = diff else { return Ok(None) };
        for name in [&diff.file, &diff.content] {
            if !inputs.contains_key(name) {
                let advice = suggest(name, inputs.keys().map(String::as_str));
                let message = format!("`diff` names no input: `{name}`");
                return Err(self.at(diff).find(name).error(message, advice));
            }
        }
        let file = &inputs[&diff.file];
        if !file.is_path || file.array {
            let message = format!("`{}` is not one path", diff.file);
            return Err(self
                .at(diff)
                .error(message, "give that input `type = \"path\"`"));
        }
        // An untrusted file could show a harmless diff for a command that does something else.
        Ok(self.origin.is_trusted().then(|| (**diff).clone()))
    }

    /// Refuses a name that providers would not accept.
    pub fn check_name(&self, name: &At<String>) -> Result<()> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        if (1..=64).contains(&name.len()) && name.chars().all(is_allowed) {
            return Ok(());
        }
        Err(self.at(name).error(
            format!("`{}` is not a name that providers accept", **name),
            "use up to 64 of A-Z, a-z, 0-9, `_` and `-`",
        ))
    }

    pub fn select(&self, written: &Option<At<String>>) -> Result<Option<String>> {
        let Some(filter) = written else {
            return Ok(None);
        };
        match jq::check(filter) {
            Ok(()) => Ok(Some((**filter).clone())),
            Err(cause) => Err(self
                .at(filter)
                .error("`select` is not a valid jq filter", cause)),
        }
    }

    /// Compiles the `only` of a server or a task.
    pub fn only(&self, written: &At<Vec<String>>) -> Result<GlobSet> {
        let message = "`only` holds an invalid glob";
        globs(written).map_err(|cause| self.at(written).error(message, cause.to_string()))
    }

    /// Reads the limits that tools and servers share.
    pub fn limits(
        &self,
        confirm: Option<bool>,
        timeout: &Option<At<Amount>>,
        max_output: &Option<At<Amount>>,
    ) -> Result<ToolLimits> {
        let timeout = self.amount("timeout", timeout, parse_duration)?;
        let max_output = self.amount("max_output", max_output, parse_size)?;
        Ok(ToolLimits {
            confirm: confirm.unwrap_or(true),
            is_trusted: self.origin.is_trusted(),
            timeout: timeout.unwrap_or(ToolLimits::DEFAULT.timeout),
            has_default_max_output: max_output.is_none(),
            max_output: max_output.unwrap_or(ToolLimits::DEFAULT.max_output),
            ..ToolLimits::DEFAULT
        })
    }

    pub fn amount<T>(
        &self,
        key: &str,
        written: &Option<At<Amount>>,
        parse: fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>> {
        let Some(amount) = written else {
            return Ok(None);
        };
        match parse(&amount.to_string()) {
            Ok(parsed) => Ok(Some(parsed)),
            Err(advice) => Err(self.at(amount).error(format!("invalid `{key}`"), advice)),
        }
    }

    /// Reads where a command or a server runs, and with which variables.
    pub fn process(
        &self,
        cwd: &Option<At<PathBuf>>,
        env: &IndexMap<At<String>, String>,
        pass_env: &[String],
    ) -> Result<ProcessSpec> {
        let mut variables = IndexMap::new();
        for (name, value) in env {
            if name.is_empty() || name.contains(['=', '\0']) {
                let advice = "use letters, digits and `_`";
                return Err(self
                    .at(name)
                    .error("this cannot be a variable's name", advice));
            }
            variables.insert((**name).clone(), value.clone());
        }
        Ok(ProcessSpec {
            cwd: self.cwd(cwd)?,
            written_cwd: cwd.as_deref().cloned(),
            folder: self.folder.to_owned(),
            env: variables,
            pass_env: pass_env.to_vec(),
        })
    }

    fn cwd(&self, written: &Option<At<PathBuf>>) -> Result<PathBuf> {
        let Some(path) = written else {
            return Ok(self.cwd.to_owned());
        };
        if path.to_string_lossy().contains("{{") {
            let advice = "use `cd {{dir}} && …` with a `path` input";
            return Err(self.at(path).error("`cwd` takes no placeholders", advice));
        }
        Ok(self
            .folder
            .join(self.environment.expand(path))
            .components()
            .collect())
    }
}
