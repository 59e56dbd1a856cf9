//! `chat`: the loop, turn after turn.

use std::io::IsTerminal;

use clap::Args;

use super::context::Context;
use super::exchange::Exchange;
use super::options::{LoopOptions, SessionOptions};
use super::rig::{Runtime, RuntimeBuilder};
use super::saving::Saving;
use crate::agent::Conversation;
use crate::config::Settings;
use crate::text::{count, suggest, visible};
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::message::Message;
use crate::ui::{Editor, OutputMode, Prompter, Typed};

const HELP: &str = "\
/tools         list the tools
/model [NAME]  show or change the model
/new           start a new conversation
/help          show this
/exit          leave, as Ctrl-D does
Ctrl-C ends a turn. Paste to enter several lines.
";

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    shared: LoopOptions,
    /// Do not render Markdown
    #[arg(long, help_heading = "Output")]
    raw: bool,
    #[command(flatten)]
    session: SessionOptions,
}

struct Chat<'a> {
    options: &'a Options,
    context: &'a Context,
    rig: Runtime,
    approver: Prompter,
    saving: Saving,
    conversation: Conversation,
    /// The logs are started by the first question, so that an empty chat leaves no session.
    has_begun: bool,
}

pub async fn run(options: Options, context: &Context) -> Result<()> {
    let (settings, approver) = (
        Settings::load(&context.environment)?,
        context.prompter(&options.shared.approval)?,
    );
    let saving = Saving::open(&options.session, true, context)?;
    let setup = saving.carry_on(options.shared.setup()?, &settings, context);
    let rig = RuntimeBuilder::new(setup, settings, None, context)
        .await?
        .start(&options.shared.bounds, context)
        .await?;
    let conversation = saving.history.conversation();
    let mut chat = Chat {
        options: &options,
        context,
        rig,
        approver,
        saving,
        conversation,
        has_begun: false,
    };
    let ended = chat.talk().await;
    chat.rig.kit.close(ended).await
}

impl Chat<'_> {
    async fn talk(&mut self) -> Result<()> {
        let Context {
            screen,
            stop,
            environment,
            ..
        } = self.context;
        let is_person = std::io::stdin().is_terminal();
        let history = environment
            .data_path("history")
            .ok()
            .filter(|_| is_person && !self.options.session.no_save);
        let mut editor = Editor::new(is_person, history)?;
        let (tools, earlier) = (
            self.rig.kit.toolbox.names().count(),
            self.conversation.messages().len(),
        );
        let earlier = if earlier > 0 {
            format!(" · {} so far", count(earlier, "message"))
        } else {
            String::new()
        };
        screen.note(&format!(
            "{} · {}{earlier} · /help",
            self.rig.model.name(),
            count(tools, "tool")
        ));
        loop {
            if is_person && screen.out.is_terminal {
                screen.print("\n")?;
            }
            let typed;
            (editor, typed) = editor
                .read_unless_stopped(if is_person { "> " } else { "" }, stop)
                .await?;
            let line = match typed {
                Typed::Line(line) if line.trim() == "/exit" => return stop.check(),
                Typed::Line(line) if !line.trim().is_empty() => line,
                Typed::Line(_) | Typed::Interrupt => continue,
                Typed::End => return stop.check(),
            };
            editor.remember(&self.rig.kit.toolbox.secrets.masker.masked(&line));
            match self.take(line).await {
                Ok(()) => {}
                Err(error) if is_person && error.kind == ErrorKind::Sigint => {
                    screen.note("interrupted")
                }
                // A script cannot see one turn fail among others, so its exit code has to tell.
                Err(error) if !is_person || error.status == Status::Interrupted => {
                    return Err(error);
                }
                Err(error) => screen.error(&error),
            }
            self.approver.discard_leftovers();
            match stop.check() {
                Err(reason) if is_person && reason.kind == ErrorKind::Sigint => stop.withdraw(),
                other => other?,
            }
        }
    }

    async fn take(&mut self, line: String) -> Result<()> {
        let (command, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        // A question may well begin with a path.
        let is_command = command
            .strip_prefix('/')
            .is_some_and(|name| name.chars().all(|c| c.is_ascii_alphabetic()));
        match (command, rest.trim()) {
            ("/help", "") => self.context.show(HELP),
            ("/tools", "") => self.context.show(&super::tools::table(
                &self.rig.kit.toolbox,
                &self.approver,
                self.context,
            )),
            ("/model", "") => self
                .context
                .show(&format!("{}\n", visible(self.rig.model.name()))),
            ("/model", name) => {
                self.rig.switch_model(name, self.context).await?;
                self.context.screen.note(&format!("now asking {name}"));
                if self.has_begun {
                    self.saving.note_setup(&self.rig)
                } else {
                    Ok(())
                }
            }
            ("/new", "") if self.options.session.record.is_some() => Err(Error::usage(
                ErrorKind::UnknownCommand,
                "a recording holds one conversation",
            )
            .hint("leave with /exit, and start another chat")),
            ("/new", "") => {
                let fresh = SessionOptions {
                    no_save: self.options.session.no_save,
                    ..SessionOptions::default()
                };
                self.saving = Saving::open(&fresh, true, self.context)?;
                (self.conversation, self.has_begun) = (Conversation::default(), false);
                self.context.screen.note("a new conversation");
                Ok(())
            }
            (_, "") if is_command => {
                let known = HELP.split_whitespace().filter(|word| word.starts_with('/'));
                Err(Error::usage(
                    ErrorKind::UnknownCommand,
                    format!("there is no command {command}"),
                )
                .hint(suggest(command, known)))
            }
            _ => self.ask(line).await,
        }
    }

    async fn ask(&mut self, question: String) -> Result<()> {
        if !self.has_begun {
            self.saving
                .begin(&self.rig, &self.conversation, self.context)?;
            self.has_begun = true;
        }
        let mode = OutputMode {
            raw: self.options.raw,
            data: self.rig.setup.schema.is_some(),
            ..OutputMode::default()
        };
        let exchange = Exchange {
            rig: &self.rig,
            approver: &self.approver,
            saving: &self.saving,
            mode,
            context: self.context,
        };
        exchange
            .run(&mut self.conversation, vec![Message::user(question)])
            .await
    }
}
