//! One run of the loop, as `ask`, `resume` and `chat` log it and show it.

use super::context::{Context, unless_closed};
use super::options::OutputOptions;
use super::rig::Runtime;
use super::saving::Saving;
use crate::agent::Conversation;
use crate::text::shell_word;
use crate::tool::Approver;
use crate::types::error::{Result, Status};
use crate::types::event::{Event, Sink};
use crate::types::message::Message;
use crate::ui::{OutputMode, View};

pub struct Exchange<'a> {
    pub rig: &'a Runtime,
    pub approver: &'a dyn Approver,
    pub saving: &'a Saving,
    pub mode: OutputMode,
    pub context: &'a Context,
}

/// A command that is one exchange, from starting its logs to ending its servers.
pub async fn once(
    mut rig: Runtime,
    approver: &dyn Approver,
    mut saving: Saving,
    mut conversation: Conversation,
    input: Vec<Message>,
    output: &OutputOptions,
    context: &Context,
) -> Result<()> {
    let mode = output.mode(&rig.setup);
    rig.brief.text_is_final = mode.feeds_a_program(&context.screen);
    saving.begin(&rig, &conversation, context)?;
    let ended = Exchange {
        rig: &rig,
        approver,
        saving: &saving,
        mode,
        context,
    }
    .run(&mut conversation, input)
    .await;
    rig.kit.close(ended).await
}

impl Exchange<'_> {
    pub async fn run(&self, conversation: &mut Conversation, input: Vec<Message>) -> Result<()> {
        let Self {
            rig,
            approver,
            saving,
            mode,
            context,
        } = *self;
        let view = View::new(context.screen, mode);
        // The log comes first: nothing is shown, and nothing starts, that it does not hold.
        let sinks: Vec<&dyn Sink> = vec![saving, &view];
        let (mut report, ended) = rig
            .agent(approver)
            .run(conversation, input, &sinks, &context.stop)
            .await;
        report.session = saving.name().map(str::to_owned);
        let ended = ended.map_err(|error| match (error.status, saving.handle()) {
            (Status::NeedsApproval, Some(handle)) => {
                let names = conversation
                    .waiting()
                    .filter_map(|open| rig.kit.toolbox.get(&open.asked.name))
                    .filter(|tool| !approver.covers(tool));
                let names: indexmap::IndexSet<_> = names.map(|tool| tool.name()).collect();
                error.hint(format!(
                    "to carry on from here: atlas-tools resume {} --allow {}",
                    shell_word(&handle),
                    Vec::from_iter(names).join(",")
                ))
            }
            _ => error,
        });
        if let Err(error) = &ended {
            report.fail(error);
        }
        let mut end = Event::End(report);
        let ended = ended.and(saving.accept(&end));
        if let (Err(error), Event::End(report)) = (&ended, &mut end) {
            report.fail(error);
        }
        context.reported.set(true);
        let shown = unless_closed(view.accept(&end));
        saving
            .shortfalls()
            .for_each(|shortfall| context.screen.warn(&shortfall));
        ended.and(shown)
    }
}
