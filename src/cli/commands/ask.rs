//! `ask` and `task`: one question, through to its answer.

use serde_json::json;

use super::turn;
use crate::cli::args::{AskArgs, InputsArgs, QuestionArgs, TaskArgs};
use crate::cli::context::Context;
use crate::runtime::{
    Attachments, InputReader, Layers, RuntimeBuilder, files_in_force, is_stdin, task_prompt,
};
use crate::session::{Inherit, Replay, Saving, Session};
use crate::text::{count, program};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::{Message, Prompt};
use crate::ui::{Format, Screen, columns, inputs_help};

enum Question<'a> {
    Words(String),
    Task {
        name: String,
        inputs: InputsArgs<'a>,
    },
}

pub async fn ask(args: AskArgs, context: &mut Context) -> Result<()> {
    let prompt = Question::Words(args.prompt.join(" "));
    answer(prompt, &args.question, context).await
}

/// Runs the task that is named, or else lists the tasks.
pub async fn task(args: TaskArgs, context: &mut Context) -> Result<()> {
    let Some(name) = args.name else {
        return list_tasks(&args.question, context);
    };
    if args.describe {
        let files = files_in_force(&args.question.run.tools.tools, &context.environment)?;
        let task = files.task(&name)?;
        let command = format!("task {name}");
        return context.show(&inputs_help(
            &context.screen,
            &command,
            &task.description,
            &task.signature,
        ));
    }
    let inputs = InputsArgs {
        pairs: &args.values,
        json: args.args.as_deref(),
    };
    answer(Question::Task { name, inputs }, &args.question, context).await
}

async fn answer(prompt: Question<'_>, args: &QuestionArgs, context: &mut Context) -> Result<()> {
    context.cancellation = context.cancellation.within(args.run.bounds.max_time);
    let replay = args.replay.as_deref().map(Replay::load).transpose()?;
    if replay.as_ref().is_some_and(|replay| replay.has_more_turns) {
        context
            .screen
            .warn("the recording has several questions, and only the first is replayed");
    }
    let recorded_prompt = replay.as_ref().map(Replay::prompt);
    let saving = if args.dry_run || replay.is_some() {
        Saving::Off
    } else {
        args.session.saving()
    };
    let record_to = args.session.record.clone();
    let session = Session::open(
        &args.session.choice(),
        saving,
        record_to,
        &context.environment,
    )?;
    let mut layers = Layers {
        earlier: session.earlier(Inherit::Conversation),
        replay,
        ..args.run.layers()?
    };
    if let Question::Task { name, .. } = &prompt {
        layers.task = Some(name.clone());
    }

    let mut builder = RuntimeBuilder::new(layers, context.host())?;
    let mut reader = InputReader::new(context.host());
    reader.encoding = args.encoding;
    let text = match (prompt, &builder.task) {
        (Question::Task { inputs, .. }, Some(task)) => task_prompt(
            task,
            &inputs.json(&task.signature, &mut reader, context).await?,
        )?,
        (Question::Words(text) | Question::Task { name: text, .. }, _) => Prompt::typed(text),
    };
    builder.find_credentials().await?;
    let mut input = read_input(text, args, &mut reader, &builder.origin(), &context.screen).await?;
    if input.is_empty() {
        input = recorded_prompt.ok_or_else(|| no_prompt(&session))?;
    }
    // A task's limit is known only now, and servers that are slow to start count against it too.
    let deadline = context.cancellation.within(builder.config.bounds.max_time);
    let mut runtime = deadline.unless_stopped(builder.start()).await?;
    reader.share_secrets(&runtime.toolbox.secrets);
    context.cancellation = deadline;
    runtime.agent_config.dry_run = args.dry_run;
    turn::run_once(session, runtime, input, &args.run, &args.output, context).await
}

/// Returns the messages to add to the conversation. Empty if nothing was given.
async fn read_input(
    prompt: Prompt,
    args: &QuestionArgs,
    reader: &mut InputReader<'_>,
    origin: &str,
    screen: &Screen,
) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    if let Some(path) = &args.messages {
        messages = reader.messages(path, origin).await?;
    }
    let mut attachments = Attachments::default();
    if !args.no_stdin && !args.file.iter().any(|path| is_stdin(path)) {
        let bytes = reader.attach_stdin(&mut attachments).await?;
        // Inside `while read`, this has just taken the rest of the loop's lines.
        if bytes > 0 && !prompt.text.trim().is_empty() {
            let size = count(bytes, "byte");
            screen.info(&format!(
                "added {size} from stdin to the prompt; --no-stdin leaves it unread"
            ));
        }
    }
    for path in &args.file {
        reader.attach_file(path, &mut attachments).await?;
    }
    messages.extend(attachments.into_message(prompt));
    Ok(messages)
}

fn no_prompt(session: &Session) -> Error {
    let error = Error::usage(ErrorKind::NoPrompt, "there is no prompt")
        .hint("give one, as in `atlas-tools ask \"weather in Lagos\"`, or pipe it in");
    if session.conversation.messages().is_empty() {
        return error;
    }
    error.hint(format!(
        "`{} resume` carries on a run that stopped",
        program()
    ))
}

fn list_tasks(args: &QuestionArgs, context: &Context) -> Result<()> {
    let tasks = files_in_force(&args.run.tools.tools, &context.environment)?.tasks;
    if args.output.format() != Format::Text {
        let entries = tasks.iter().map(|task| {
            let inputs = &task.signature.schema.written;
            json!({ "name": task.name, "description": task.description, "inputs": inputs })
        });
        return context.show_json(&entries.collect::<Vec<_>>());
    }
    if tasks.is_empty() {
        context
            .screen
            .notice("there are no tasks; add a [tasks.NAME] table with a `prompt`");
        return Ok(());
    }
    let rows = tasks.iter().map(|task| {
        [
            task.name.clone(),
            task.signature.described(&task.description),
        ]
    });
    context.show(&columns(&context.screen, ["TASK", "DESCRIPTION"], rows))
}
