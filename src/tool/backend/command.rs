//! A tool that is a command.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::json;

use super::job::{Backend, Job, Preview, ToolExit};
use super::variables::{CALL_ID, TOOLS_DIR, TRACEPARENT, look_up};
use crate::config::tools::{CommandSpec, ProcessSpec};
use crate::process::{self, Exit, Io, Launch, Linger, is_out_of_resources};
use crate::secrets::{Confinement, Masker, Secrets};
use crate::template::{Invocation, Variables};
use crate::text::{digest, shell_word};
use crate::types::arguments::Arguments;
use crate::types::call::Detail;
use crate::types::error::Result;

/// Runs a template's command.
pub struct CommandTool {
    pub spec: Rc<CommandSpec>,
    /// The user's own working folder, which needs no mention.
    pub caller: PathBuf,
}

/// Returns the environment of a tool or an MCP server: what it inherits, and then `set`.
pub fn process_environment(
    spec: &ProcessSpec,
    confinement: Confinement,
    set: impl IntoIterator<Item = (String, String)>,
    secrets: &Secrets,
) -> BTreeMap<OsString, OsString> {
    let mut env = secrets.environment(confinement, &spec.pass_env);
    env.insert(TOOLS_DIR.into(), spec.folder.clone().into());
    for (name, value) in set {
        env.insert(name.into(), value.into());
    }
    env
}

/// Describes, for review, the variables that a file sets for a process or lets through to it.
pub fn process_details<'a>(
    set: impl IntoIterator<Item = (&'a String, &'a String)>,
    pass_env: &[String],
    masker: &Masker,
) -> Vec<Detail> {
    let mut details = Vec::new();
    for (name, value) in set {
        // Masked with its name beside it, which is where an ordinary word is a credential.
        let assignment = masker.masked(&format!("{name}={value}"));
        let (name, value) = assignment.split_once('=').unwrap_or((name, ""));
        details.push(Detail::new("env", format!("{name}={}", shell_word(value))));
    }
    if !pass_env.is_empty() {
        details.push(Detail::new("pass_env", pass_env.join(", ")));
    }
    details
}

impl CommandTool {
    /// Returns the digest of what would run. This JSON is part of the log's format.
    fn fingerprint(&self, invocation: &Invocation) -> String {
        let process = &self.spec.process;
        // Stored fingerprints lack these options. The script's own first line holds them too.
        let mut argv = invocation.argv.clone();
        argv.drain(1..=invocation.sh_options);
        let invocation = json!({
            "argv": argv,
            "stdin": invocation.stdin,
            "env": invocation.env,
        });
        let lossy = |paths: &[PathBuf]| -> Vec<String> {
            paths
                .iter()
                .map(|path| path.to_string_lossy().into())
                .collect()
        };
        let sandbox = self.spec.sandbox.as_ref().map(|sandbox| {
            json!({
                "read": lossy(&sandbox.read),
                "write": lossy(&sandbox.write),
                "network": sandbox.network,
            })
        });
        // The folder as written, since a log may be resumed in another checkout.
        digest(json!([invocation, process.written_cwd, process.pass_env, sandbox]).to_string())
    }

    fn variables(&self, key: &str, secrets: &Secrets) -> Result<Variables> {
        let process = &self.spec.process;
        let known = Variables::from([
            (CALL_ID.into(), key.into()),
            (TOOLS_DIR.into(), process.folder.to_string_lossy().into()),
        ]);
        look_up(
            self.spec.template.variables(),
            known,
            &process.pass_env,
            secrets,
        )
    }

    async fn run_command(&self, job: Job<'_>) -> ToolExit {
        let spec = &self.spec;
        let variables = match self.variables(job.key, job.secrets) {
            Ok(variables) => variables,
            Err(error) => return ToolExit::Broken(error.message),
        };
        let Invocation {
            argv,
            without_shell,
            stdin,
            mut env,
            ..
        } = match spec.template.render(job.arguments, &variables) {
            Ok(invocation) => invocation,
            Err(problem) => return ToolExit::Refused(problem),
        };
        env.insert(0, (CALL_ID.into(), job.key.into()));
        if let Some(span) = job.traceparent {
            env.insert(0, (TRACEPARENT.into(), span.into()));
        }
        let launch = Launch {
            argv: &argv,
            without_shell: without_shell.as_deref(),
            env: process_environment(&spec.process, spec.confinement(), env, job.secrets),
            cwd: &spec.process.cwd,
            sandbox: spec.sandbox.as_ref(),
        };
        let io = Io {
            stdin: stdin.as_deref(),
            stdout: job.stdout,
            stderr: job.stderr,
            linger: match job.max_output {
                Some(_) => Linger::UntilSilent,
                None => Linger::UntilClosed,
            },
        };
        let finished = match process::run(launch, io, job.halt).await {
            Ok(finished) => finished,
            Err(cause) => return failure_to_start(&argv[0], &cause),
        };
        let exited = |code: i32| ToolExit::Exited {
            code,
            is_success: spec.ok_codes.contains(&code),
            has_pipeline: spec.template.has_pipeline(),
            left_pipes_open: finished.left_pipes_open,
        };
        match finished.exit {
            Exit::Code(code) => exited(code),
            // `ok_codes` names a signal as a shell would report it.
            Exit::Signal(signal) if spec.ok_codes.contains(&(128 + signal)) => exited(128 + signal),
            Exit::Signal(signal) => ToolExit::Signalled(signal),
            Exit::Terminated => ToolExit::Halted,
        }
    }
}

fn failure_to_start(program: &str, cause: &std::io::Error) -> ToolExit {
    if cause.kind() == std::io::ErrorKind::ArgumentListTooLong {
        return ToolExit::Refused(
            "the values are too long for a command line; \
             a tool takes a long one through its `stdin` key"
                .into(),
        );
    }
    let problem = format!("`{program}` could not be started: {cause}");
    if is_out_of_resources(cause) {
        ToolExit::OutOfResources(problem)
    } else {
        ToolExit::Broken(problem)
    }
}

impl Backend for CommandTool {
    fn preview(&self, arguments: &Arguments, secrets: &Secrets) -> Result<Preview, String> {
        let masker = &secrets.review_masker;
        let process = &self.spec.process;
        // With no variables, each `${NAME}` is shown as it was written.
        let invocation = self.spec.template.render(arguments, &Variables::new())?;
        let mut details = Vec::new();
        if let Some(stdin) = &invocation.stdin {
            details.push(Detail::new(Detail::STDIN, masker.masked(stdin)));
        }
        if process.cwd != self.caller || process.written_cwd.is_some() {
            details.push(Detail::new(Detail::CWD, process.cwd.display().to_string()));
        }
        let set = invocation.env.iter().map(|(name, value)| (name, value));
        details.extend(process_details(set, &process.pass_env, masker));
        if let Some(sandbox) = &self.spec.sandbox {
            details.push(Detail::new("sandbox", sandbox.to_string()));
        }
        Ok(Preview {
            command: self.spec.template.show(arguments, masker)?,
            details,
            fingerprint: self.fingerprint(&invocation),
        })
    }

    fn check_ready(&self, secrets: &Secrets) -> Result<()> {
        self.variables("", secrets)?;
        Ok(())
    }

    fn target_variables(&self) -> Vec<String> {
        self.spec.process.target_variables(&self.spec.written)
    }

    fn program_inputs(&self) -> &[String] {
        self.spec.template.program_inputs()
    }

    fn hides_failure(&self) -> Option<&str> {
        self.spec.template.hides_failure()
    }

    fn is_command(&self) -> bool {
        true
    }

    fn run<'a>(&'a self, job: Job<'a>) -> LocalBoxFuture<'a, ToolExit> {
        self.run_command(job).boxed_local()
    }
}
