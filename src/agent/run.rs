//! One run of the loop, from a question to its answer.

use std::borrow::Cow;
use std::cell::RefCell;
use std::time::Instant;

use tokio::sync::Mutex;

use super::answer::Answer;
use super::budget::Budget;
use super::config::AgentConfig;
use super::conversation::Conversation;
use super::journal::Journal;
use super::open_calls::OpenCall;
use super::waiting;
use crate::config::ToolSearch;
use crate::config::tools::Builtin;
use crate::provider::Model;
use crate::text::count;
use crate::tool::approval::RuleCounts;
use crate::tool::output::Archive;
use crate::tool::{FileGuard, Gate, Offer, PreparedCall, Step, Toolbox};
use crate::trace::{RunInfo, Spans};
use crate::types::call::CallStatus;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Report, Sink};
use crate::types::message::{Message, ToolChoice};

/// A model, the gate for its calls, and the settings of the loop.
#[derive(Clone, Copy)]
pub struct Agent<'a> {
    pub model: &'a dyn Model,
    pub gate: Gate<'a>,
    pub config: &'a AgentConfig,
    /// Shared by concurrent runs that begin alike: whether one has had a reply, and so has put their
    /// start in the provider's cache.
    pub is_cached: Option<&'a Mutex<bool>>,
}

/// What a command gives one run of the loop.
pub struct Turn<'a> {
    /// The messages to add to the conversation. Empty if it only goes on.
    pub input: Vec<Message>,
    /// The name under which the conversation is saved.
    pub session: Option<String>,
    /// Each event goes to these in order. A log comes first, so that it holds all that is shown.
    pub sinks: Vec<&'a dyn Sink>,
    pub cancellation: &'a Cancellation,
    /// Adds the command's own advice to the error that ends the run.
    pub add_hints: &'a dyn Fn(&Conversation, &mut Error),
}

/// The state of one run.
pub(super) struct Run<'a> {
    pub(super) agent: Agent<'a>,
    pub(super) journal: Journal<'a>,
    pub(super) cancellation: Cancellation,
    pub(super) steps: u32,
    pub(super) budget: Budget,
    /// The gate's tools, until an MCP server changes its list.
    pub(super) toolbox: Cow<'a, Toolbox>,
    toolbox_version: u64,
    /// Only some tools are offered, with a search for the rest.
    is_searching: bool,
    pub(super) counts: RefCell<RuleCounts>,
    files: RefCell<FileGuard>,
    pub(super) choice: ToolChoice,
    /// The model has ignored `choice` once, so it is offered only what it may call.
    pub(super) is_narrowed: bool,
    pub(super) was_told_of_schema: bool,
    /// `verify` has passed, and no tool has run since.
    pub(super) is_verified: bool,
}

impl Agent<'_> {
    /// Runs the loop until there is an answer, and then emits `End`. The report is complete whether
    /// or not that succeeds.
    pub async fn run(
        &self,
        conversation: &mut Conversation,
        turn: Turn<'_>,
    ) -> (Report, Result<()>) {
        let began = Instant::now();
        let own_model = self.model.for_conversation(conversation.provider.clone());
        let model = own_model.as_deref().unwrap_or(self.model);
        let mut agent = Agent { model, ..*self };
        agent.gate.occasion.session = turn.session.as_deref();
        let spans = Spans::of_run(RunInfo {
            model,
            task: agent.gate.occasion.task,
            session: turn.session.as_deref(),
            system: self.config.system.as_deref(),
            masker: self.gate.masker(),
        });
        let mut sinks: Vec<&dyn Sink> = turn.sinks;
        sinks.push(&spans);
        let mut run = Run {
            agent,
            journal: Journal::new(conversation, &sinks, &self.gate.toolbox.secrets),
            cancellation: turn.cancellation.within(self.config.bounds.max_time),
            steps: 0,
            budget: Budget::for_run(&self.config.bounds),
            toolbox: Cow::Borrowed(self.gate.toolbox),
            toolbox_version: 0,
            is_searching: false,
            counts: RefCell::default(),
            files: RefCell::default(),
            choice: self.config.choice.clone(),
            is_narrowed: false,
            was_told_of_schema: false,
            is_verified: false,
        };
        let answered = run.run_loop(turn.input).await;
        let mut report = Report {
            model: Some(model.name().to_owned()),
            session: turn.session.clone(),
            steps: run.steps,
            usage: run.budget.usage,
            calls: run.journal.into_calls(),
            duration_ms: began.elapsed().as_millis() as u64,
            ..Report::default()
        };
        let mut ended = Ok(());
        match answered {
            Ok(None) => {}
            Ok(Some(answer)) => {
                report.answer = Some(answer.text);
                report.data = answer.data;
            }
            Err(error) => {
                let mut error = error.masked(self.gate.masker());
                (turn.add_hints)(conversation, &mut error);
                report.fail(&error);
                ended = Err(error);
            }
        }
        // Every sink hears of the end. If a log cannot hold it, the later ones are told that.
        for sink in sinks {
            if let Err(error) = sink.accept(&Event::End(report.clone()))
                && !error.is_closed_pipe()
                && ended.is_ok()
            {
                report.fail(&error);
                ended = Err(error);
            }
        }
        (report, ended)
    }
}

impl Run<'_> {
    /// Runs until there is an answer. A dry run that reaches calls has no answer.
    async fn run_loop(&mut self, input: Vec<Message>) -> Result<Option<Answer>> {
        let mut must_ask = !input.is_empty();
        for message in input {
            self.journal.record(Event::Message(message))?;
        }
        self.start_search_if_needed()?;
        let mut calls = self.prepare_waiting_calls()?;
        if !must_ask && !self.journal.conversation.ends_in_question() {
            self.stop_forcing();
        }
        loop {
            if calls.is_empty() {
                if !must_ask && let Some(answer) = self.conclude().await? {
                    return Ok(Some(answer));
                }
            } else if self.agent.config.dry_run {
                self.show_calls(calls)?;
                return Ok(None);
            } else {
                self.run_calls(calls).await?;
            }
            must_ask = false;
            calls = self.ask().await?;
        }
    }

    /// Turns tool search on if the settings or the number of tools call for it, and returns
    /// whether it did. A conversation keeps the matches that it was first offered.
    pub(super) fn start_search_if_needed(&mut self) -> Result<bool> {
        let config = self.agent.config;
        let conversation = &*self.journal.conversation;
        let window = conversation
            .window
            .tokens(self.agent.model.context_window(config.context_window));
        let is_wanted = match config.tool_search {
            _ if self.is_searching => false,
            ToolSearch::Always => true,
            ToolSearch::Never => false,
            ToolSearch::Auto => {
                conversation.matches.is_some() || Offer::needs_search(&self.toolbox, window)
            }
        };
        if !is_wanted {
            return Ok(false);
        }
        self.is_searching = true;
        self.toolbox.to_mut().enable_search();
        if conversation.matches.is_none() {
            let question = conversation
                .last_question()
                .map(Message::text)
                .unwrap_or_default();
            let matches = match &config.recorded_matches {
                Some(matches) => matches.clone(),
                None => Offer::best_matches(&self.toolbox, &question, window),
            };
            self.journal.record(Event::Offer { matches })?;
        }
        Ok(true)
    }

    pub(super) fn offer(&self, choice: &ToolChoice) -> Offer {
        let conversation = &*self.journal.conversation;
        match (choice, &conversation.matches) {
            (ToolChoice::None, _) if self.is_narrowed || conversation.is_closing() => {
                Offer::default()
            }
            (ToolChoice::Named(name), _) if self.is_narrowed => Offer::only(&self.toolbox, name),
            (_, Some(matches)) if self.is_searching => {
                let forced = match &self.agent.config.choice {
                    ToolChoice::Named(name) => Some(name.as_str()),
                    _ => None,
                };
                Offer::with_search(&self.toolbox, matches, forced)
            }
            _ => Offer::all(&self.toolbox),
        }
    }

    /// Returns the gate, with the tools as they now are.
    fn gate(&self) -> Gate<'_> {
        Gate {
            toolbox: &self.toolbox,
            ..self.agent.gate
        }
    }

    /// Prepares the calls that never started, and counts those that have run for the rules.
    fn prepare_waiting_calls(&mut self) -> Result<Vec<PreparedCall>> {
        let masker = self.agent.gate.masker();
        let open_calls: Vec<OpenCall> = self.journal.conversation.waiting().cloned().collect();
        let mut calls = Vec::new();
        for open in open_calls {
            if open.started {
                self.journal
                    .record(Event::Result(waiting::interrupted(&open, masker)))?;
            } else {
                calls.push(waiting::prepare(
                    &open,
                    &self.toolbox,
                    &self.journal.conversation.decisions,
                )?);
            }
        }
        self.counts.get_mut().sources = self.journal.conversation.sources.clone();
        let gate = self.gate();
        if gate.policy.has_memory() || gate.toolbox.replaces_files() {
            for call in self.journal.conversation.calls.all() {
                gate.count_earlier(
                    call,
                    &mut self.counts.borrow_mut(),
                    &mut self.files.borrow_mut(),
                );
            }
        }
        Ok(calls)
    }

    pub(super) async fn follow_tool_changes(&mut self) -> Result<()> {
        let Some(updates) = self.toolbox.updates.clone() else {
            return Ok(());
        };
        let listing = async { Ok(updates.latest(self.toolbox_version).await) };
        let (version, tools) = self.cancellation.unless_stopped(listing).await?;
        self.toolbox_version = version;
        if let Some(tools) = tools {
            self.toolbox.to_mut().replace_mcp_tools(tools);
        }
        Ok(())
    }

    /// Returns what `read_output` can read, if the model has that tool.
    pub(super) fn archive(&self) -> Option<&dyn Archive> {
        self.toolbox.internal(Builtin::ReadOutput)?;
        Some(&*self.journal.conversation)
    }

    /// Announces the calls of a dry run, and ends those that could never run.
    fn show_calls(&mut self, mut calls: Vec<PreparedCall>) -> Result<()> {
        self.announce(&mut calls)?;
        let predicted = self.agent.gate.dry_run(calls, &self.counts.borrow());
        for call in predicted {
            if call.status != CallStatus::Pending {
                self.journal.record(Event::Result(call))?;
            }
        }
        Ok(())
    }

    /// Tells the sink and the conversation of calls that have not run yet.
    pub(super) fn announce(&mut self, calls: &mut [PreparedCall]) -> Result<()> {
        self.counts.get_mut().sources = self.journal.conversation.sources.clone();
        let step = Step::new(&self.counts, self.journal.sink, &self.cancellation);
        let announced = self.agent.gate.announce(calls, step);
        for prepared in calls {
            self.journal.apply(prepared.call.clone().into());
        }
        announced
    }

    /// Passes the model's calls through the gate, and applies the results.
    async fn run_calls(&mut self, mut calls: Vec<PreparedCall>) -> Result<()> {
        self.announce(&mut calls)?;
        // A call is not run if the model could never learn its result.
        self.check_limits()?;
        self.is_verified = false;
        let repeats = RefCell::new(self.journal.conversation.calls.loop_detector.clone());
        self.files.get_mut().seen = self.journal.conversation.seen_files.clone();
        let step = Step {
            loop_detector: (!self.agent.config.allows_loops).then_some(&repeats),
            archive: self.archive(),
            files: Some(&self.files),
            ..Step::new(&self.counts, self.journal.sink, &self.cancellation)
        };
        let mut gate = self.gate();
        gate.occasion.question = self.journal.conversation.question.as_deref();
        let outcome = gate.run_calls(calls, step).await;
        // With one owner, the sources grow in place.
        self.counts.get_mut().sources = Default::default();
        for result in outcome.results {
            self.journal.apply(result);
        }
        outcome.ended
    }

    /// Lets the model choose again. A tool is forced only once, or the loop would never end.
    pub(super) fn stop_forcing(&mut self) {
        if self.choice != ToolChoice::None {
            self.choice = ToolChoice::Auto;
            self.is_narrowed = false;
        }
    }

    fn check_steps(&self) -> Result<()> {
        if self.steps < self.agent.config.bounds.max_steps() {
            return Ok(());
        }
        let message = format!(
            "there is no answer after {}",
            count(self.steps as usize, "step")
        );
        Err(Error::limit(ErrorKind::MaxSteps, message).hint("raise --max-steps"))
    }

    pub(super) fn check_limits(&self) -> Result<()> {
        let Err(mut error) = self.check_steps().and(self.budget.check()) else {
            return self.cancellation.check();
        };
        if let Some(verify) = &self.agent.config.verify {
            error.message += &format!("; `{}` has not passed", verify.tool.name());
        }
        if error.kind == ErrorKind::MaxSteps && self.journal.conversation.calls.is_looping() {
            let hint = "the model kept repeating the same calls; unless it was \
                waiting for something, say more in the prompt or try another model";
            error.hints.insert(0, hint.into());
        }
        Err(error)
    }
}
