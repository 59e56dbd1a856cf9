//! One run of the loop, as `ask`, `task`, `resume` and `chat` log it and show it.

use crate::agent::Agent;
use crate::cli::args::{LoopArgs, OutputArgs};
use crate::cli::context::Context;
use crate::runtime::Runtime;
use crate::session::Session;
use crate::text::count;
use crate::types::error::Result;
use crate::types::message::{Message, Usage};
use crate::ui::{OutputMode, View};

pub fn begin(session: &mut Session, runtime: &Runtime, context: &Context) -> Result<()> {
    let setup = runtime.setup(&context.environment);
    if let Some(warning) = session.begin(&setup, &context.environment)? {
        context.screen.warn(&warning);
    }
    Ok(())
}

/// Runs the loop once and shows it. Returns what it used, however it ended.
pub async fn run(
    session: &mut Session,
    agent: Agent<'_>,
    input: Vec<Message>,
    mode: OutputMode,
    context: &Context,
) -> (Usage, Result<()>) {
    let left_behind = session
        .conversation
        .waiting()
        .filter(|open| !open.started)
        .count();
    if left_behind > 0 && matches!(input.first(), Some(Message::User(_))) {
        let calls = count(left_behind, "waiting call");
        context.screen.warn(&format!(
            "a new question leaves {calls} behind, never to run"
        ));
    }
    let view = View::new(context.screen, mode);
    let (report, ended) = session
        .run_turn(agent, input, &[&view], &context.cancellation)
        .await;
    context.has_printed_json.set(true);
    for failure in session.write_failures() {
        context.screen.warn(&failure);
    }
    (report.usage, ended)
}

/// Runs a single-turn command, from starting its logs to shutting down its servers.
pub async fn run_once(
    mut session: Session,
    mut runtime: Runtime,
    input: Vec<Message>,
    args: &LoopArgs,
    output: &OutputArgs,
    context: &Context,
) -> Result<()> {
    let mode = output.mode(&runtime.config);
    runtime.agent_config.text_is_final = mode.streams_to_pipe(&context.screen);
    begin(&mut session, &runtime, context)?;
    let approver = context.approver(args.approval.approver.as_deref());
    let (_, ended) = run(
        &mut session,
        runtime.agent(Some(&*approver)),
        input,
        mode,
        context,
    )
    .await;
    runtime.close().await;
    ended
}
