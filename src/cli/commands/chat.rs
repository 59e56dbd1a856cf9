//! `chat`: the loop, turn after turn.

use std::io::IsTerminal;
use std::path::Path;

use indexmap::IndexSet;

use super::{tools, turn};
use crate::cli::args::ChatArgs;
use crate::cli::context::Context;
use crate::runtime::{Attachments, InputReader, Layers, Runtime, RuntimeBuilder};
use crate::session::{Inherit, Session, SessionChoice};
use crate::text::{clip, count, suggest, visible};
use crate::tool::approval::Approver;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::Event;
use crate::types::message::{Prompt, Usage};
use crate::ui::{Editor, LineInput, OutputMode, Questions, View, last_exchange, usage_report};

const HELP: &str = "\
/file PATH     attach a file to the next message
/undo          take back the last turn
/compact       go on from a summary
/usage         show tokens, cost and the window
/tools         list the tools
/model [NAME]  show or change the model
/new           start a new conversation
/help          show this
/exit          leave, as Ctrl-D does
Alt-Enter starts a new line. Ctrl-C ends a turn.
";

struct Chat<'a> {
    args: &'a ChatArgs,
    context: &'a Context,
    runtime: Runtime,
    approver: Box<dyn Approver>,
    session: Session,
    /// The logs are started by the first change, so that an empty chat leaves no session.
    has_begun: bool,
    /// What goes with the next message.
    attachments: Attachments,
    usage: Usage,
}

pub async fn run(args: ChatArgs, context: &Context) -> Result<()> {
    let record_to = args.session.record.clone();
    let choice = args.session.choice();
    let session = Session::open(
        &choice,
        args.session.saving(),
        record_to,
        &context.environment,
    )?;
    let layers = Layers {
        earlier: session.earlier(Inherit::Conversation),
        ..args.run.layers()?
    };
    let mut builder = RuntimeBuilder::new(layers, context.host())?;
    builder.servers_are_optional = true;
    let mut attachments = Attachments::default();
    let mut reader = InputReader::new(context.host());
    for path in &args.file {
        reader.attach_file(path, &mut attachments).await?;
    }
    let runtime = builder.start().await?;
    reader.share_secrets(&runtime.toolbox.secrets);
    let mut chat = Chat {
        args: &args,
        context,
        runtime,
        approver: context.approver(args.run.approval.approver.as_deref()),
        usage: session.earlier_usage(),
        session,
        has_begun: false,
        attachments,
    };
    let ended = chat.read_loop().await;
    chat.runtime.close().await;
    ended
}

impl Chat<'_> {
    async fn read_loop(&mut self) -> Result<()> {
        let Context {
            screen,
            cancellation,
            environment,
            ..
        } = self.context;
        let is_person = std::io::stdin().is_terminal();
        let mut editor = if !is_person {
            Editor::on_stdin()?
        } else if self.args.session.no_save {
            Editor::on_terminal(None)?
        } else {
            Editor::on_terminal(environment.data_path("history").ok())?
        };
        self.greet(is_person)?;
        loop {
            if is_person && screen.out.is_terminal {
                screen.print("\n")?;
            }
            let typed;
            (editor, typed) = editor.read_unless_stopped(cancellation).await?;
            let line = match typed {
                LineInput::Line(line) if line.trim() == "/exit" => return cancellation.check(),
                LineInput::Line(line) if !line.trim().is_empty() => line,
                LineInput::Line(_) | LineInput::Interrupt => continue,
                LineInput::End => return cancellation.check(),
            };
            editor.remember(&self.runtime.toolbox.secrets.masker.masked(&line));
            match self.take(line).await {
                Ok(()) => {}
                Err(error) if is_person && error.kind == ErrorKind::Sigint => {
                    screen.info("interrupted")
                }
                // A script cannot see one turn fail among others, so its exit code has to tell.
                Err(error) if !is_person || error.status == Status::Interrupted => {
                    return Err(error);
                }
                Err(error) => screen.error(&with_chat_hint(error)),
            }
            self.approver.end_of_turn();
            match cancellation.check() {
                Err(reason) if is_person && reason.kind == ErrorKind::Sigint => {
                    cancellation.withdraw()
                }
                other => other?,
            }
        }
    }

    fn greet(&self, is_person: bool) -> Result<()> {
        let screen = &self.context.screen;
        let conversation = &self.session.conversation;
        let mut facts = vec![self.runtime.model.name().to_owned()];
        facts.push(count(self.runtime.toolbox.names().count(), "tool"));
        if !conversation.messages().is_empty() {
            facts.push(format!(
                "{} so far",
                count(conversation.messages().len(), "message")
            ));
        }
        screen.info(&format!("{} · /help", facts.join(" · ")));
        if is_person && screen.out.is_terminal {
            screen.print(&last_exchange(screen, conversation))?;
        }
        Ok(())
    }

    /// Handles one line, which is a slash command or a question.
    async fn take(&mut self, line: String) -> Result<()> {
        let (command, rest) = line.split_once(char::is_whitespace).unwrap_or((&line, ""));
        // A question may well begin with a path, such as /etc/hosts.
        let is_in_name = |c: char| c.is_alphanumeric() || c == '-' || c == '_' || c == '?';
        if !command
            .strip_prefix('/')
            .is_some_and(|name| name.chars().all(is_in_name))
        {
            return self.ask(line).await;
        }
        let context = self.context;
        match (command, rest.trim()) {
            ("/help", _) => context.show(HELP),
            ("/tools", "") => context.show(&tools::table(
                self.runtime.toolbox.iter(),
                &self.runtime.tools.policy,
                context,
            )),
            ("/model", "") => context.show(&format!("{}\n", visible(self.runtime.model.name()))),
            ("/model", name) => self.switch_model(name).await,
            ("/file", "") => Err(usage_error("/file needs a path")),
            ("/file", path) => self.attach(path).await,
            ("/undo", "") => self.undo(),
            ("/compact", "") => self.compact().await,
            ("/usage", "") => {
                let agent = self.runtime.agent(None);
                context.show(&usage_report(
                    self.usage,
                    agent.window_usage(&self.session.conversation),
                ))
            }
            ("/new", "") => self.start_new_session(),
            _ => {
                let known: Vec<_> = HELP
                    .split_whitespace()
                    .filter(|word| word.starts_with('/'))
                    .collect();
                if known.contains(&command) {
                    return Err(usage_error(&format!("{command} takes nothing after it")));
                }
                Err(usage_error(&format!("there is no command {command}"))
                    .hint(suggest(command, known))
                    .hint("to send such a line to the model, begin it with a space"))
            }
        }
    }

    fn begin(&mut self) -> Result<()> {
        if !self.has_begun {
            turn::begin(&mut self.session, &self.runtime, self.context)?;
            self.has_begun = true;
        }
        Ok(())
    }

    async fn ask(&mut self, question: String) -> Result<()> {
        self.begin()?;
        let mode = OutputMode {
            raw: self.args.raw,
            is_data: self.runtime.config.schema.is_some(),
            ..OutputMode::default()
        };
        let mut input = Vec::from_iter(
            std::mem::take(&mut self.attachments).into_message(Prompt::typed(question)),
        );
        loop {
            let agent = self.runtime.agent(Some(&*self.approver));
            let input = std::mem::take(&mut input);
            let (usage, ended) =
                turn::run(&mut self.session, agent, input, mode, self.context).await;
            self.usage += usage;
            match ended {
                Err(error)
                    if error.kind == ErrorKind::MaxSteps
                        && self.should_continue(&error).await? => {}
                ended => return ended,
            }
        }
    }

    /// Asks a person whether to go on past the step limit.
    async fn should_continue(&self, limit: &Error) -> Result<bool> {
        let questions = Questions::open(&self.context.screen, self.context.host());
        let Some(questions) = questions.filter(|_| std::io::stdin().is_terminal()) else {
            return Ok(false);
        };
        self.context.screen.notice(&limit.message);
        questions.confirm("Continue?".into(), Some(false)).await
    }

    async fn switch_model(&mut self, name: &str) -> Result<()> {
        self.runtime.switch_model(name, self.context.host()).await?;
        self.session.conversation.forget_window();
        self.context.screen.info(&format!("now asking {name}"));
        if self.has_begun {
            self.session
                .note_setup(&self.runtime.setup(&self.context.environment))?;
        }
        Ok(())
    }

    async fn attach(&mut self, written: &str) -> Result<()> {
        // A file that is dragged into a terminal comes in quotes.
        let path = self
            .context
            .environment
            .expand(Path::new(written.trim_matches(['\'', '"'])));
        let mut reader = InputReader::new(self.context.host());
        reader.attach_file(&path, &mut self.attachments).await?;
        reader.share_secrets(&self.runtime.toolbox.secrets);
        self.context
            .screen
            .info(&format!("{} goes with your next message", path.display()));
        Ok(())
    }

    fn undo(&mut self) -> Result<()> {
        let conversation = &self.session.conversation;
        let Some(question) = conversation.last_question() else {
            return Err(usage_error("there is no turn to take back"));
        };
        let text = question.text();
        let first_line = clip(text.trim().lines().next().unwrap_or_default(), 60).into_owned();
        let ran: IndexSet<_> = conversation
            .calls
            .this_turn()
            .iter()
            .map(|call| call.name.clone())
            .collect();
        self.begin()?;
        self.session.record(Event::Undo)?;
        self.context
            .screen
            .info(&format!("took back “{first_line}”"));
        if !ran.is_empty() {
            let tools = Vec::from_iter(ran).join(", ");
            self.context
                .screen
                .warn(&format!("that turn ran {tools}, whose effects remain"));
        }
        Ok(())
    }

    async fn compact(&mut self) -> Result<()> {
        let before = self.session.conversation.messages().len();
        if before == 0 {
            return Err(usage_error("there is nothing to sum up yet"));
        }
        let view = View::progress_only(self.context.screen);
        let agent = self.runtime.agent(None);
        let (usage, summary) = agent
            .summarise(
                &self.session.conversation,
                &view,
                &self.context.cancellation,
            )
            .await;
        drop(view);
        self.usage += usage;
        let summary = summary?;
        self.begin()?;
        self.session.record(Event::Compacted { summary, usage })?;
        let messages = count(before, "message");
        self.context.screen.info(&format!(
            "going on from a summary of {messages}; the log keeps them"
        ));
        Ok(())
    }

    fn start_new_session(&mut self) -> Result<()> {
        if self.args.session.record.is_some() {
            return Err(usage_error("a recording holds one conversation")
                .hint("leave with /exit, and start another chat"));
        }
        let saving = self.args.session.saving();
        self.session = Session::open(&SessionChoice::New, saving, None, &self.context.environment)?;
        self.has_begun = false;
        self.usage = Usage::default();
        self.context.screen.info("a new conversation");
        Ok(())
    }
}

fn usage_error(message: &str) -> Error {
    Error::usage(ErrorKind::UnknownCommand, message)
}

/// Rewrites an error's hint for a chat, where a command selects the model instead of an option.
fn with_chat_hint(mut error: Error) -> Error {
    for hint in &mut error.hints {
        *hint = hint.replace("--model", "/model").replace(
            "raise --max-steps",
            "ask another question, or take this one back with /undo",
        );
    }
    error
}
