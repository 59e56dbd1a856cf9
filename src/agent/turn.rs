//! One run of the loop, from a question to its answer.

use super::answer::{self, Answer};
use super::{Agent, Journal, waiting};
use crate::provider::Request;
use crate::tool::PreparedCall;
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::types::event::Event;
use crate::types::message::{Message, Reply, ToolCall, ToolChoice, Usage};

pub struct Turn<'a, 'j> {
    agent: &'a Agent<'a>,
    journal: &'a Journal<'j>,
    stop: Cancellation,
    steps: u32,
    tokens: u64,
    choice: ToolChoice,
    /// The model has ignored `choice` once, so it is offered only what it may call.
    narrowed: bool,
    repaired: bool,
}

impl<'a, 'j> Turn<'a, 'j> {
    pub fn new(agent: &'a Agent<'a>, journal: &'a Journal<'j>, stop: Cancellation) -> Self {
        let choice = agent.brief.choice.clone();
        Self {
            agent,
            journal,
            stop,
            steps: 0,
            tokens: 0,
            choice,
            narrowed: false,
            repaired: false,
        }
    }

    /// A dry run that reaches calls has no answer.
    pub async fn play(mut self, input: Vec<Message>) -> Result<Option<Answer>> {
        let mut must_ask = !input.is_empty();
        input
            .into_iter()
            .try_for_each(|message| self.journal.record(Event::Message { message }))?;
        let mut planned = waiting::plan(self.agent.gate, self.journal)?;
        if !must_ask
            && !matches!(
                self.journal
                    .conversation()
                    .messages()
                    .last()
                    .map(AsRef::as_ref),
                Some(Message::User(_))
            )
        {
            self.stop_forcing();
        }
        loop {
            if !planned.is_empty() {
                planned.iter().try_for_each(|planned| {
                    self.journal.record(Event::Call(planned.call.clone()))
                })?;
                if self.agent.brief.dry_run {
                    planned
                        .iter()
                        .filter_map(PreparedCall::verdict)
                        .try_for_each(|call| self.journal.record(Event::Result(call)))?;
                    return Ok(None);
                }
                // A call is not run if the model could never learn its result.
                self.check_limits()?;
                self.agent
                    .gate
                    .run_calls(planned, self.journal, &self.stop)
                    .await?;
            } else if !must_ask && let Some(answer) = self.conclude()? {
                return Ok(Some(answer));
            }
            must_ask = false;
            planned = self
                .ask()
                .await?
                .iter()
                .map(|call| self.agent.gate.plan(call))
                .collect::<Result<_>>()?;
        }
    }

    /// llama.cpp and Ollama silently stop calling tools when a schema is present.
    fn sends_schema(&self) -> bool {
        let Agent { model, gate, brief } = self.agent;
        self.is_closing()
            || gate.toolbox.is_empty()
            || brief.choice == ToolChoice::None
            || model.takes_schema_with_tools()
    }

    fn is_closing(&self) -> bool {
        self.journal.conversation().is_closing()
    }

    /// The answer, if the conversation ends in one that will do. If it will not, the model is told why.
    fn conclude(&mut self) -> Result<Option<Answer>> {
        let Some(text) = self.journal.conversation().last_answer().map(str::to_owned) else {
            return Ok(None);
        };
        let Some(schema) = &self.agent.brief.schema else {
            return Ok(Some(Answer { text, data: None }));
        };
        let request = match answer::conform(&text, schema, self.agent.gate.masker()) {
            Ok(answer) if self.sends_schema() || self.steps == 0 => return Ok(Some(answer)),
            Err(problem) if self.repaired => {
                return Err(Error::model(
                    ErrorKind::Schema,
                    format!("the answer does not meet the schema: {problem}"),
                ));
            }
            Err(problem) if self.sends_schema() => {
                self.repaired = true;
                format!(
                    "That answer cannot be used: {problem}. Reply with only JSON that meets this schema: {}",
                    schema.written
                )
            }
            _ => format!(
                "Now give your answer as only JSON that meets this schema: {}",
                schema.written
            ),
        };
        self.journal
            .record(Event::Reminder { text: request })
            .map(|()| None)
    }

    /// Gets a reply that can be kept, and returns its calls as the model wrote them.
    async fn ask(&mut self) -> Result<Vec<ToolCall>> {
        loop {
            self.check_limits()?;
            self.steps += 1;
            self.journal.record(Event::Step { step: self.steps })?;
            let choice = if self.is_closing() {
                ToolChoice::None
            } else {
                self.choice.clone()
            };
            let mut reply = self.request(&choice).await?;
            self.journal
                .conversation()
                .make_ids_unique(&mut reply.message.calls);
            let (whole, obedient) = (
                answer::check_whole(&reply),
                answer::check_choice(&reply, &choice),
            );
            let calls = reply.message.calls.clone();
            self.journal.record(Event::Reply {
                reply,
                kept: whole.is_ok() && obedient.is_ok(),
            })?;
            whole?;
            match obedient {
                Ok(()) => {
                    self.stop_forcing();
                    return Ok(calls);
                }
                Err(error) if self.narrowed => return Err(error),
                Err(_) => self.narrowed = true,
            }
        }
    }

    async fn request(&mut self, choice: &ToolChoice) -> Result<Reply> {
        let Agent { model, gate, brief } = self.agent;
        let mut tools = gate.toolbox.definitions();
        tools.retain(|tool| match choice {
            ToolChoice::None => !self.narrowed && !self.is_closing(),
            ToolChoice::Named(name) => !self.narrowed || tool.name == *name,
            _ => true,
        });
        let system = brief
            .system
            .as_deref()
            .map(|text| gate.masker().masked(text));
        let messages = self.journal.conversation().shared();
        let schema = brief
            .schema
            .as_ref()
            .filter(|_| self.sends_schema())
            .map(|schema| gate.masker().masked_json(&schema.written));
        let request = Request {
            system: system.as_deref(),
            messages: &messages,
            tools: &tools,
            choice,
            schema: schema.as_ref(),
            text_is_final: brief.text_is_final,
        };
        let reply = self
            .stop
            .unless_stopped(model.complete(request, self.journal))
            .await?;
        if brief.max_total_tokens.is_some() {
            // The limit must hold even where a server does not count.
            let estimate = || {
                serde_json::json!([*messages, reply.message])
                    .to_string()
                    .len() as u64
                    / 4
            };
            self.tokens = self.tokens.saturating_add(
                reply
                    .usage
                    .as_ref()
                    .map(Usage::total)
                    .filter(|&total| total > 0)
                    .unwrap_or_else(estimate),
            );
        }
        Ok(reply)
    }

    /// A tool is forced only once, or the loop would never end.
    fn stop_forcing(&mut self) {
        if self.choice != ToolChoice::None {
            (self.choice, self.narrowed) = (ToolChoice::Auto, false);
        }
    }

    fn check_limits(&self) -> Result<()> {
        let brief = self.agent.brief;
        let (code, message, option) = match brief.max_total_tokens {
            _ if self.steps >= brief.max_steps => (
                ErrorKind::MaxSteps,
                format!(
                    "there is no answer after {}",
                    crate::text::count(self.steps as usize, "step")
                ),
                "--max-steps",
            ),
            Some(limit) if self.tokens >= limit => (
                ErrorKind::MaxTotalTokens,
                format!("{} tokens are used, and the limit is {limit}", self.tokens),
                "--max-total-tokens",
            ),
            _ => return self.stop.check(),
        };
        Err(Error::new(Status::Limit, code, message).hint(format!("raise {option}")))
    }
}
