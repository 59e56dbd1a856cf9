//! `resume`: continues a session from its log, with no new question.

use super::turn;
use crate::agent::Decisions;
use crate::cli::args::ResumeArgs;
use crate::cli::context::Context;
use crate::runtime::{Layers, RuntimeBuilder};
use crate::session::{Inherit, Saving, Session};
use crate::types::error::Result;

pub async fn run(args: ResumeArgs, context: &mut Context) -> Result<()> {
    context.cancellation = context.cancellation.within(args.run.bounds.max_time);
    let saving = if args.dry_run {
        Saving::Off
    } else {
        Saving::On
    };
    let mut session = Session::resume(args.session.as_deref(), saving, &context.environment)?;
    let decisions = Decisions {
        approve: args.approve,
        decline: args.decline,
        approve_waiting: args.approve_waiting,
        name: args.by,
        reason: args.reason,
        ..Decisions::default()
    };
    session.decide(decisions, &context.environment)?;
    let layers = Layers {
        earlier: session.earlier(Inherit::Run),
        ..args.run.layers()?
    };
    // A waiting call was reviewed as it would run there.
    if let Some(folder) = session.other_folder(&context.environment.cwd)? {
        context
            .screen
            .info(&format!("carrying on in {}", folder.display()));
        context.environment.cwd = folder;
    }

    let mut runtime = RuntimeBuilder::new(layers, context.host())?.start().await?;
    let is_checked = runtime.config.schema.is_some() || runtime.config.verify.is_some();
    let input = Vec::from_iter(session.refused_question());
    if !is_checked && input.is_empty() && session.has_finished() {
        context
            .screen
            .info("this run had finished, so here is its answer again");
    }
    if let Err(error) = session.follow_recording(&context.environment) {
        let cause = error.message;
        context
            .screen
            .warn(&format!("the --record file is left as it is: {cause}"));
    }
    runtime.agent_config.dry_run = args.dry_run;
    turn::run_once(session, runtime, input, &args.run, &args.output, context).await
}
