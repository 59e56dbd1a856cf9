//! The loop, over a scripted model and a tool that only prints.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::json;

use super::{Agent, AgentConfig, Conversation};
use crate::config::tools::{Signature, ToolLimits};
use crate::provider::{Model, Request};
use crate::secrets::{Secrets, SecretsBuilder};
use crate::tool::approval::Policy;
use crate::tool::backend::{Backend, Job, Preview, ToolExit};
use crate::tool::{Gate, Tool, ToolKind, Toolbox};
use crate::types::arguments::Arguments;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Sink};
use crate::types::message::{Definition, Message, Reply, ToolCall, ToolChoice};
use crate::types::schema::Schema;

const HINT: &str = "raise the window";

/// What the model does with one request.
enum Move {
    Say(&'static str),
    /// Calls the tool `t`.
    Call,
    /// Refuses the request as too long.
    Refuse,
    /// Streams this text, and only then finds that the prompt was cut.
    SayFromCutPrompt(&'static str),
    /// Streams this text, and then fails in words that may be about size.
    SayAndFail(&'static str),
}

/// Plays its moves in order, and keeps what it was asked.
#[derive(Default)]
struct ScriptedModel {
    moves: RefCell<VecDeque<Move>>,
    window: Option<u64>,
    /// A window that is known only once a request has been sent.
    late_window: Option<u64>,
    asked: RefCell<Vec<Asked>>,
}

struct Asked {
    texts: Vec<String>,
    tools: Vec<String>,
    choice: ToolChoice,
}

/// A tool that prints the same each time.
struct Printer {
    output: String,
    runs: Cell<u32>,
}

/// An agent's parts, with one conversation and the events of its runs.
struct Fixture {
    model: ScriptedModel,
    config: AgentConfig,
    limits: ToolLimits,
    /// The names under which the printer is offered.
    tools: Vec<String>,
    printer: Rc<Printer>,
    conversation: Conversation,
    events: Events,
}

#[derive(Default)]
struct Events(RefCell<Vec<Event>>);

impl Model for ScriptedModel {
    fn name(&self) -> &str {
        "scripted"
    }

    fn takes_schema_with_tools(&self) -> bool {
        true
    }

    fn context_window(&self, configured: Option<u64>) -> Option<u64> {
        let late = self.late_window.filter(|_| !self.asked.borrow().is_empty());
        configured.or(self.window).or(late)
    }

    fn window_hint(&self) -> Option<String> {
        Some(HINT.to_owned())
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: &'a dyn Sink,
    ) -> LocalBoxFuture<'a, Result<Reply>> {
        let texts = request
            .messages
            .iter()
            .map(|message| message.text().to_string());
        self.asked.borrow_mut().push(Asked {
            texts: texts.collect(),
            tools: request.tools.iter().map(|tool| tool.name.clone()).collect(),
            choice: request.choice.clone(),
        });
        std::future::ready(self.play(progress)).boxed_local()
    }
}

impl ScriptedModel {
    fn play(&self, progress: &dyn Sink) -> Result<Reply> {
        let too_long = Error::provider(ErrorKind::ContextTooLong, "too long");
        let mut reply = Reply::default();
        let next = self.moves.borrow_mut().pop_front();
        match next.expect("the model was asked once too often") {
            Move::Say(text) => {
                progress.accept(&Event::Text { text: text.into() })?;
                reply.message.text = text.into();
            }
            Move::Call => reply.message.calls.push(ToolCall {
                id: format!("id{}", self.asked.borrow().len()),
                name: "t".into(),
                arguments: "{}".into(),
                extra_content: None,
            }),
            Move::Refuse => return Err(too_long),
            Move::SayFromCutPrompt(text) => {
                progress.accept(&Event::Text { text: text.into() })?;
                return Err(too_long);
            }
            Move::SayAndFail(text) => {
                progress.accept(&Event::Text { text: text.into() })?;
                let mut error = Error::provider(ErrorKind::HttpError, "no next token");
                error.overflow.is_suspected = true;
                return Err(error);
            }
        }
        Ok(reply)
    }
}

impl Backend for Printer {
    fn preview(&self, _: &Arguments, _: &Secrets) -> Result<Preview, String> {
        Ok(Preview::default())
    }

    fn run<'a>(&'a self, job: Job<'a>) -> LocalBoxFuture<'a, ToolExit> {
        self.runs.set(self.runs.get() + 1);
        job.stdout.write(self.output.as_bytes()).unwrap();
        std::future::ready(ToolExit::Answered { images: Vec::new() }).boxed_local()
    }
}

impl Sink for Events {
    fn accept(&self, event: &Event) -> Result<()> {
        self.0.borrow_mut().push(event.clone());
        Ok(())
    }
}

impl Events {
    /// Returns the `type` of each event that `--jsonl` would print.
    fn types(&self) -> String {
        let mut types = Vec::new();
        for event in self.0.borrow().iter().filter(|event| event.is_public()) {
            types.push(json!(event)["type"].as_str().unwrap().to_owned());
        }
        types.join(" ")
    }

    /// Returns the hint of each `context` event.
    fn hints(&self) -> Vec<Option<String>> {
        let mut hints = Vec::new();
        for event in self.0.borrow().iter() {
            if let Event::Context(change) = event {
                hints.push(change.hint.clone());
            }
        }
        hints
    }
}

impl Fixture {
    fn new(tool_output: &str, moves: impl IntoIterator<Item = Move>) -> Self {
        Self {
            model: ScriptedModel {
                moves: RefCell::new(moves.into_iter().collect()),
                ..ScriptedModel::default()
            },
            config: AgentConfig::default(),
            limits: ToolLimits {
                confirm: false,
                is_trusted: true,
                ..ToolLimits::DEFAULT
            },
            tools: vec!["t".into()],
            printer: Rc::new(Printer {
                output: tool_output.to_owned(),
                runs: Cell::new(0),
            }),
            conversation: Conversation::default(),
            events: Events::default(),
        }
    }

    fn toolbox(&self) -> Toolbox {
        let parameters = json!({ "type": "object" });
        let mut toolbox = Toolbox::new(Rc::new(SecretsBuilder::new(&BTreeMap::new()).build()));
        for name in &self.tools {
            toolbox.insert(Tool {
                signature: Rc::new(Signature::of_schema(parameters.clone())),
                definition: Definition {
                    name: name.clone(),
                    description: "A tool".into(),
                    parameters: parameters.clone(),
                    strict: None,
                },
                limits: self.limits,
                kind: ToolKind::Mcp,
                builtin: None,
                cwd: PathBuf::new(),
                diff: None,
                select: None,
                backend: self.printer.clone(),
            });
        }
        toolbox
    }

    /// Runs one turn, and returns its answer.
    async fn ask(&mut self, question: &str) -> Result<String> {
        let toolbox = self.toolbox();
        let policy = Policy::default();
        let agent = Agent {
            model: &self.model,
            gate: Gate::new(&toolbox, &policy),
            config: &self.config,
            is_cached: None,
        };
        let input = vec![Message::user(question)];
        let cancellation = Cancellation::default();
        let turn = super::Turn {
            input,
            session: None,
            sinks: vec![&self.events],
            cancellation: &cancellation,
            add_hints: &|_, _| {},
        };
        let (report, ended) = agent.run(&mut self.conversation, turn).await;
        ended.map(|()| report.answer.unwrap())
    }

    fn last_texts(&self) -> Vec<String> {
        self.model.asked.borrow().last().unwrap().texts.clone()
    }
}

#[tokio::test]
async fn a_result_goes_back_to_the_model_and_the_answer_ends_the_run() {
    let mut fixture = Fixture::new("sunny", [Move::Call, Move::Say("Sunny.")]);
    assert_eq!(fixture.ask("weather?").await.unwrap(), "Sunny.");
    assert_eq!(fixture.last_texts(), ["weather?", "", "sunny"]);
    assert_eq!(
        fixture.events.types(),
        "step reply call started result step text reply end"
    );
}

#[tokio::test]
async fn a_call_is_not_run_if_the_model_could_not_learn_its_result() {
    let mut fixture = Fixture::new("a", [Move::Call, Move::Call]);
    fixture.config.bounds.max_steps = Some(2);
    assert_eq!(
        fixture.ask("go").await.unwrap_err().kind,
        ErrorKind::MaxSteps
    );
    assert_eq!(fixture.printer.runs.get(), 1);
}

#[tokio::test]
async fn a_tool_is_forced_only_once() {
    let mut fixture = Fixture::new("a", [Move::Call, Move::Say("done")]);
    fixture.config.choice = ToolChoice::Required;
    fixture.ask("go").await.unwrap();
    let asked = fixture.model.asked.borrow();
    assert!(asked[0].choice == ToolChoice::Required);
    assert!(asked[1].choice == ToolChoice::Auto);
}

#[tokio::test]
async fn an_answer_that_misses_the_schema_is_asked_for_once_more() {
    let mut fixture = Fixture::new("", [Move::Say("three"), Move::Say("3")]);
    fixture.config.schema = Some(Schema::new(json!({ "type": "integer" })));
    assert_eq!(fixture.ask("go").await.unwrap(), "3");
    fixture
        .model
        .moves
        .borrow_mut()
        .extend([Move::Say("four"), Move::Say("IV")]);
    assert_eq!(fixture.ask("go").await.unwrap_err().kind, ErrorKind::Schema);
}

#[tokio::test]
async fn a_loop_is_named_after_three_calls_refused_at_the_fourth_and_ended_at_the_fifth() {
    let mut fixture = Fixture::new("same", (0..5).map(|_| Move::Call));
    assert_eq!(
        fixture.ask("go").await.unwrap_err().kind,
        ErrorKind::Repeating
    );
    assert_eq!(fixture.printer.runs.get(), 3);
    let mut texts = fixture.last_texts();
    texts.retain(|text| !text.is_empty());
    assert_eq!(
        texts.join("\n"),
        "go\n\
         same\n\
         same\n\
         same\n\
         [This same call has now given this same result 3 times running.]\n\
         This call was not run again: it has given the same result three times running. Do \
         something else, or answer with what you have."
    );
}

#[tokio::test]
async fn a_new_question_resets_loop_detection() {
    let turn = || [Move::Call, Move::Call, Move::Call, Move::Say("done")];
    let mut fixture = Fixture::new("same", turn().into_iter().chain(turn()));
    fixture.ask("go").await.unwrap();
    fixture.ask("again").await.unwrap();
    assert_eq!(fixture.printer.runs.get(), 6);
}

#[tokio::test]
async fn the_step_limit_says_when_the_model_repeated_itself() {
    let mut fixture = Fixture::new("same", (0..6).map(|_| Move::Call));
    fixture.limits.read_only = true;
    fixture.config.bounds.max_steps = Some(6);
    let error = fixture.ask("go").await.unwrap_err();
    assert_eq!(fixture.printer.runs.get(), 5);
    assert!(
        error.hints[0].starts_with("the model kept repeating"),
        "{error:?}"
    );
}

#[tokio::test]
async fn room_is_made_before_sending_and_the_hint_is_given_once() {
    let moves = [Move::Call, Move::Call, Move::Say("done")];
    let mut fixture = Fixture::new(&"line\n".repeat(5000), moves);
    fixture.model.window = Some(2048);
    fixture.ask("go").await.unwrap();
    assert_eq!(fixture.events.hints(), [Some(HINT.to_owned()), None]);
    let asked = fixture.model.asked.borrow();
    assert_eq!(asked[0].tools, ["t"]);
    assert_eq!(asked[1].tools, ["t", "read_output"]);
    assert_eq!(asked[2].texts[0], "go");
    assert!(asked[2].texts.concat().len() < 2048 * 4);
}

#[tokio::test]
async fn text_from_a_cut_prompt_is_taken_back() {
    let moves = [
        Move::Call,
        Move::SayFromCutPrompt("half"),
        Move::Say("whole"),
    ];
    let mut fixture = Fixture::new(&"line\n".repeat(5000), moves);
    assert_eq!(fixture.ask("go").await.unwrap(), "whole");
    assert_eq!(
        fixture.events.types(),
        "step reply call started result step text retry context text reply end"
    );
    assert_eq!(fixture.conversation.messages().len(), 4);
}

#[tokio::test]
async fn text_that_cannot_be_taken_back_is_not_asked_for_again() {
    let moves = [Move::Call, Move::SayFromCutPrompt("half")];
    let mut fixture = Fixture::new(&"line\n".repeat(5000), moves);
    fixture.config.text_is_final = true;
    let error = fixture.ask("go").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::ContextTooLong);
    assert!(error.hints[0].contains("--context-window"), "{error:?}");
}

#[tokio::test]
async fn final_text_is_not_asked_for_again_with_tool_search() {
    let moves = [Move::SayFromCutPrompt("half"), Move::Say("whole")];
    let mut fixture = Fixture::new("", moves);
    fixture.tools = (0..30).map(|number| format!("t{number}")).collect();
    fixture.model.late_window = Some(2048);
    fixture.config.text_is_final = true;
    let error = fixture.ask("go").await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::ContextTooLong);
    assert_eq!(fixture.events.types(), "step text end");
}

#[tokio::test]
async fn a_failure_in_the_middle_of_an_answer_is_not_taken_for_a_long_request() {
    for text_is_final in [false, true] {
        let moves = [Move::Call, Move::SayAndFail("half"), Move::Say("whole")];
        let mut fixture = Fixture::new(&"line\n".repeat(5000), moves);
        fixture.config.text_is_final = text_is_final;
        let error = fixture.ask("go").await.unwrap_err();
        assert_eq!(error.kind, ErrorKind::HttpError);
    }
}

#[tokio::test]
async fn a_question_that_may_fit_is_left_to_the_server() {
    let mut fixture = Fixture::new("", [Move::Say("fits"), Move::Say("fits too")]);
    fixture.model.window = Some(1000);
    assert_eq!(fixture.ask(&" ".repeat(10_000)).await.unwrap(), "fits");
    fixture.config.context_window = Some(1000);
    assert_eq!(fixture.ask(&"word ".repeat(850)).await.unwrap(), "fits too");
    let error = fixture.ask(&"word ".repeat(1100)).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::ContextTooLong);
}

#[tokio::test]
async fn a_refused_question_gets_the_hint_and_leaves_the_conversation() {
    let mut fixture = Fixture::new("", [Move::Refuse, Move::Refuse, Move::Say("hello")]);
    let error = fixture.ask(&"word ".repeat(2000)).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::ContextTooLong);
    assert_eq!(error.hints, [HINT]);
    assert_eq!(
        fixture.model.asked.borrow()[1].tools,
        ["t"],
        "the second try is without read_output"
    );
    fixture.ask("hi").await.unwrap();
    assert_eq!(fixture.last_texts(), ["hi"]);
}

#[test]
fn an_approver_is_not_told_a_question_that_was_undone() {
    let mut conversation = Conversation::default();
    conversation.apply(Event::Message(Message::user("first")));
    conversation.apply(Event::Message(Message::user("second")));
    conversation.apply(Event::Undo);
    assert_eq!(conversation.question.unwrap().text(), "first");
}
