//! `ask`: one question, through to its answer.

use std::path::PathBuf;

use clap::Args;

use super::context::Context;
use super::exchange;
use super::input::InputOptions;
use super::options::{LoopOptions, OutputOptions, SessionOptions};
use super::rig::RuntimeBuilder;
use super::saving::Saving;
use crate::config::Settings;
use crate::session::Replay;
use crate::types::error::{Error, ErrorKind, Result};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    input: InputOptions,
    #[command(flatten)]
    shared: LoopOptions,
    /// Show the first calls, and run none
    #[arg(long, help_heading = "Approval")]
    dry_run: bool,
    #[command(flatten)]
    pub output: OutputOptions,
    #[command(flatten)]
    session: SessionOptions,
    /// Take the model's side from a recording; the tools really run
    #[arg(long, value_name = "FILE", help_heading = "Sessions", conflicts_with_all = ["latest", "session", "record"])]
    replay: Option<PathBuf>,
}

pub async fn run(options: Options, context: &mut Context) -> Result<()> {
    context.stop = context.stop.within(options.shared.bounds.max_time);
    let (settings, approver) = (
        Settings::load(&context.environment)?,
        context.prompter(&options.shared.approval)?,
    );
    let replay = options.replay.as_deref().map(Replay::load).transpose()?;
    let saving = Saving::open(
        &options.session,
        !options.dry_run && replay.is_none(),
        context,
    )?;
    let mut setup = saving.carry_on(options.shared.setup()?, &settings, context);
    if let Some(replay) = &replay {
        setup = setup.asking_as(&replay.setup);
        if replay.has_more_turns {
            context
                .screen
                .warn("the recording has several questions, and only the first is replayed");
        }
    }
    let recorded_prompt = replay.as_ref().map(Replay::prompt);
    let plan = RuntimeBuilder::new(setup, settings, replay, context).await?;
    let given = Some(options.input.read(&plan.origin(), context).await?)
        .filter(|messages| !messages.is_empty());
    let input = given.or(recorded_prompt).ok_or_else(|| {
        let error = Error::usage(ErrorKind::NoPrompt, "there is no prompt")
            .hint("give one, as in `atlas-tools ask \"weather in Lagos\"`, or pipe it in");
        if saving.earlier().is_some() {
            error.hint("`atlas-tools resume` carries on a run that stopped")
        } else {
            error
        }
    })?;

    let mut rig = plan.start(&options.shared.bounds, context).await?;
    rig.brief.dry_run = options.dry_run;
    let conversation = saving.history.conversation();
    exchange::once(
        rig,
        &approver,
        saving,
        conversation,
        input,
        &options.output,
        context,
    )
    .await
}
