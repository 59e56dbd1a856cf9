//! A tool that is a command.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::json;

use super::{Backend, Job, Preview, ToolExit, paths};
use crate::config::{CommandSpec, Secrets};
use crate::process::{Exit, Launch};
use crate::template::Invocation;
use crate::text::digest;
use crate::types::arguments::Arguments;

pub struct CommandTool {
    pub spec: CommandSpec,
    /// The user's own working folder, which needs no mention.
    pub caller: PathBuf,
}

/// What a tool or an MCP server inherits, and then what its file sets.
pub fn command_environment(
    inherited: Vec<(OsString, OsString)>,
    folder: &Path,
    set: impl IntoIterator<Item = (String, String)>,
) -> Vec<(OsString, OsString)> {
    let set = set
        .into_iter()
        .map(|(name, value)| (name.into(), value.into()));
    inherited
        .into_iter()
        .chain([("ATLAS_TOOLS_DIR".into(), folder.into())])
        .chain(set)
        .collect()
}

impl CommandTool {
    fn invocation(&self, arguments: &Arguments) -> Result<Invocation, String> {
        for (name, value) in &arguments.0 {
            let schema = &self.spec.paths["properties"][name];
            if schema["type"] == "path" || schema["type"] == "array" || schema["type"] == "object" {
                paths::check(name, schema, &value.value(), &self.spec.cwd)?;
            }
        }
        self.spec.template.render(arguments, &Default::default())
    }
}

impl Backend for CommandTool {
    fn preview(&self, arguments: &Arguments, secrets: &Secrets) -> Result<Preview, String> {
        let (spec, masker) = (&self.spec, &secrets.masker);
        let invocation = self.invocation(arguments)?;
        let mut details = Vec::new();
        details.extend(
            invocation
                .stdin
                .as_deref()
                .map(|text| ("stdin", masker.masked(text))),
        );
        details.extend(
            (spec.cwd != self.caller || spec.written_cwd.is_some())
                .then(|| ("cwd", spec.cwd.display().to_string())),
        );
        let env = invocation.env.iter().map(|(name, value)| (name, value));
        details.extend(Preview::variables(env, &spec.pass_env, masker));
        details.extend(
            spec.sandbox
                .as_ref()
                .map(|sandbox| ("sandbox", sandbox.to_string())),
        );
        // The folder as written, since a log may be resumed in another checkout.
        let fingerprint =
            digest(json!([invocation, spec.written_cwd, spec.pass_env, spec.sandbox]).to_string());
        Ok(Preview {
            command: spec.template.show(arguments, masker)?,
            details,
            fingerprint,
        })
    }

    fn run<'a>(&'a self, job: Job<'a>) -> LocalBoxFuture<'a, ToolExit> {
        let spec = &self.spec;
        let running = async move {
            // Paths are checked afresh: an earlier call may have made a link since the preview.
            let Invocation { argv, stdin, env } = match self.invocation(job.arguments) {
                Ok(invocation) => invocation,
                Err(problem) => return ToolExit::Refused(problem),
            };
            let env = command_environment(
                job.secrets
                    .environment(spec.sandbox.is_some(), &spec.pass_env),
                &spec.folder,
                env,
            );
            let launch = Launch {
                argv: &argv,
                env,
                cwd: &spec.cwd,
                sandbox: spec.sandbox.as_ref(),
            };
            match launch
                .run(stdin.as_deref(), job.stdout, job.stderr, job.halt)
                .await
            {
                Ok(Exit::Code(code)) => ToolExit::Finished {
                    ok: spec.ok_codes.contains(&code),
                    code: Some(code),
                },
                Ok(Exit::Signal(signal)) => ToolExit::Signalled(signal),
                Ok(Exit::Halted) => ToolExit::Halted,
                Err(cause) if cause.kind() == std::io::ErrorKind::ArgumentListTooLong => {
                    ToolExit::Refused("the values are too long for a command line".into())
                }
                Err(cause) => {
                    ToolExit::Broken(format!("`{}` could not be started: {cause}", argv[0]))
                }
            }
        };
        running.boxed_local()
    }
}
