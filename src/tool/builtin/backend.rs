//! Previews and runs a built-in, as one more kind of tool behind the gate.

use std::os::unix::fs::MetadataExt;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::json;

use super::{find_tools, list, read_file, read_output, search};
use crate::config::tools::Builtin;
use crate::secrets::Secrets;
use crate::text::{count, digest, shell_word, visible};
use crate::tool::backend::{Backend, Job, Preview, ToolExit};
use crate::tool::files::FileWrite;
use crate::tool::paths::ResolvedPath;
use crate::types::arguments::Arguments;
use crate::types::call::Detail;

/// The inputs that hold a file's text. They are shown below the command, and not in it.
const TEXT_INPUTS: [&str; 3] = ["text", "old", "new"];

impl Backend for Builtin {
    fn preview(&self, arguments: &Arguments, secrets: &Secrets) -> Result<Preview, String> {
        let masker = &secrets.review_masker;
        let json = arguments.json();
        let call = format!("{} {}", self.name(), json.text());
        if self.is_internal() {
            return Ok(Preview {
                command: visible(&masker.masked(&call)),
                details: Vec::new(),
                fingerprint: digest(call),
            });
        }
        let mut command = self.name().to_owned();
        let mut details = Vec::new();
        for (name, value) in &arguments.0 {
            let text = masker.masked(&value.plain());
            if TEXT_INPUTS.contains(&name.as_str()) {
                details.push(Detail::new(name, text));
            } else if value.string().is_some() {
                command += &format!(" {name}={}", shell_word(&text));
            } else {
                command += &format!(" {name}={text}");
            }
        }
        Ok(Preview {
            command: visible(&command),
            details,
            // This JSON is part of the log's format.
            fingerprint: digest(json!([self.name(), json.text()]).to_string()),
        })
    }

    fn run<'a>(&'a self, mut job: Job<'a>) -> LocalBoxFuture<'a, ToolExit> {
        let halt = std::mem::replace(&mut job.halt, std::future::pending().boxed_local());
        let running = async move {
            let ended = tokio::select! {
                biased;
                ended = run(*self, &job) => ended,
                () = halt => return ToolExit::Halted,
            };
            match ended {
                Ok(()) => ToolExit::Answered { images: Vec::new() },
                Err(problem) if self.is_internal() => ToolExit::Refused(problem),
                Err(problem) => ToolExit::Errored(problem),
            }
        };
        running.boxed_local()
    }
}

/// Runs a built-in. An error is a message for the model.
async fn run(builtin: Builtin, job: &Job<'_>) -> Result<(), String> {
    match builtin {
        Builtin::ReadFile => read_file::run(job, path_of(job)?).await,
        Builtin::ListFiles => list::run(job, path_of(job)?).await,
        Builtin::SearchFiles => search::run(job).await,
        Builtin::ReadOutput => read_output::run(job).await,
        Builtin::FindTools => find_tools::run(job).await,
        // A call of any other tool is unwrapped before it gets here.
        Builtin::CallTool => Err("`name` must be another tool's".into()),
        Builtin::EditFile => {
            let path = path_of(job)?;
            write(job, path, FileWrite::of_edit(path, job.arguments)?).await
        }
        Builtin::WriteFile => {
            let path = path_of(job)?;
            let text = job.arguments.string("text");
            write(job, path, FileWrite::of_text(path, &text)?).await
        }
    }
}

fn path_of<'a>(job: &Job<'a>) -> Result<&'a ResolvedPath, String> {
    let path = job.paths.get("path").and_then(|paths| paths.first());
    path.ok_or_else(|| "`path` is missing".to_owned())
}

async fn write(job: &Job<'_>, path: &ResolvedPath, write: FileWrite) -> Result<(), String> {
    let name = &write.name;
    if write.before.as_ref() == Some(&write.after) {
        return job.print(format!("{name} has that text already.\n")).await;
    }
    let has_other_names = path.absolute.metadata().is_ok_and(|it| it.nlink() > 1);
    write.apply(path)?;
    let mut outcome = match (&write.before, write.replacements) {
        (None, _) => format!("Created {name}.\n"),
        (_, None) => format!("Replaced the text of {name}.\n"),
        (_, Some(places)) => format!("Changed {} in {name}.\n", count(places, "place")),
    };
    if has_other_names {
        outcome += "[Other hard links to it keep the old text.]\n";
    }
    // Not awaited, since a write that is done must not be reported as halted.
    let _ = job.stdout.write(outcome.as_bytes());
    Ok(())
}
