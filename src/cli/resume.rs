//! `resume`: carries on from a log, with no new question.

use clap::Args;
use clap_complete::ArgValueCandidates;

use super::completions::session_names;
use super::context::Context;
use super::exchange;
use super::options::{LoopOptions, OutputOptions};
use super::rig::RuntimeBuilder;
use super::saving::Saving;
use crate::config::Settings;
use crate::types::error::{Error, ErrorKind, Result};

#[derive(Args)]
pub struct Options {
    /// A session's name, or the path of a log [default: this folder's latest session]
    #[arg(add = ArgValueCandidates::new(session_names))]
    session: Option<String>,
    #[command(flatten)]
    shared: LoopOptions,
    /// Show the next calls, and run none
    #[arg(long, help_heading = "Approval")]
    dry_run: bool,
    #[command(flatten)]
    pub output: OutputOptions,
}

pub async fn run(options: Options, context: &mut Context) -> Result<()> {
    context.stop = context.stop.within(options.shared.bounds.max_time);
    let (settings, approver) = (
        Settings::load(&context.environment)?,
        context.prompter(&options.shared.approval)?,
    );
    let saving = Saving::resume(options.session.as_deref(), context)?;
    let conversation = saving.history.conversation();
    let Some(earlier) = saving
        .earlier()
        .filter(|_| !conversation.messages().is_empty())
        .cloned()
    else {
        return Err(Error::usage(
            ErrorKind::NoSession,
            "this log holds no question to carry on from",
        )
        .hint("start again with `atlas-tools ask`"));
    };
    if earlier.schema.is_none() && conversation.last_answer().is_some() {
        context
            .screen
            .note("this run had finished, so here is its answer again");
    }
    let asked = options.shared.setup()?;
    let mut setup = saving
        .carry_on(asked, &settings, context)
        .asking_as(&earlier);
    let only_the_log_names_files =
        saving.is_foreign && options.shared.tools.tools.is_empty() && !setup.tools_files.is_empty();
    if let Some(folder) = earlier
        .folder
        .filter(|folder| !saving.is_foreign && *folder != context.environment.cwd)
    {
        // A waiting call was reviewed as it would run there.
        if !folder.is_dir() {
            return Err(Error::file("return to", &folder, "it is gone").hint(
                "to carry on here, give the log's path from `atlas-tools sessions list --json`",
            ));
        }
        let named = super::kit::named_files(&setup.tools_files, &context.environment);
        setup.tools_files = named
            .iter()
            .map(|path| context.environment.cwd.join(path))
            .collect();
        context
            .screen
            .note(&format!("carrying on in {}", folder.display()));
        context.environment.cwd = folder;
    }
    let mut plan = RuntimeBuilder::new(setup, settings, None, context).await?;
    if only_the_log_names_files {
        plan.distrust_files(context);
    }

    let mut rig = plan.start(&options.shared.bounds, context).await?;
    rig.brief.dry_run = options.dry_run;
    exchange::once(
        rig,
        &approver,
        saving,
        conversation,
        Vec::new(),
        &options.output,
        context,
    )
    .await
}
