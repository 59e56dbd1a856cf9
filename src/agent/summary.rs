//! What a command can ask about a conversation: a summary, how full the window is, and what waits.

use std::borrow::Cow;

use super::config::AgentConfig;
use super::context::overhead;
use super::conversation::Conversation;
use super::decisions::Decisions;
use super::run::{Agent, Turn};
use super::waiting;
use crate::config::{Bounds, ToolSearch};
use crate::tool::{Gate, Offer, PreparedCall, Toolbox};
use crate::types::call::Call;
use crate::types::cancel::Cancellation;
use crate::types::error::Result;
use crate::types::event::Sink;
use crate::types::message::{Message, ToolChoice, Usage};

const SUM_UP: &str = "Sum up this conversation, so that it can go on from your summary alone. \
    Keep the goals, the decisions, the facts that tools gave, the names of files, and what is \
    still to be done.";

/// How much of the window the next request would take, in tokens.
#[derive(Clone, Copy)]
pub struct WindowUsage {
    pub estimate: u64,
    pub window: Option<u64>,
}

impl Agent<'_> {
    /// Asks the model for a summary, and leaves the conversation as it is.
    pub async fn summarise(
        &self,
        conversation: &Conversation,
        sink: &dyn Sink,
        cancellation: &Cancellation,
    ) -> (Usage, Result<String>) {
        let config = AgentConfig {
            system: self.config.system.clone(),
            choice: ToolChoice::None,
            tool_search: ToolSearch::Never,
            bounds: Bounds {
                max_steps: None,
                ..self.config.bounds
            },
            context_window: self.config.context_window,
            max_tokens: self.config.max_tokens,
            ..AgentConfig::default()
        };
        let no_tools = Toolbox::new(self.gate.toolbox.secrets.clone());
        let gate = Gate::new(&no_tools, self.gate.policy);
        let agent = Agent {
            model: self.model,
            gate,
            config: &config,
            is_cached: None,
        };
        let turn = Turn {
            input: vec![Message::user(SUM_UP)],
            session: None,
            sinks: vec![sink],
            cancellation,
            add_hints: &|_, _| {},
        };
        let (report, ended) = agent.run(&mut conversation.clone(), turn).await;
        (
            report.usage,
            ended.map(|()| report.answer.unwrap_or_default()),
        )
    }

    /// Returns the waiting calls as they would run now, whatever the log says of them.
    pub fn preview_waiting(&self, conversation: &Conversation) -> Result<Vec<Call>> {
        let mut toolbox = Cow::Borrowed(self.gate.toolbox);
        if conversation.matches.is_some() {
            toolbox.to_mut().enable_search();
        }
        let decisions = Decisions {
            shows_changed_calls: true,
            ..Decisions::default()
        };
        let mut calls = Vec::new();
        for open in conversation.waiting() {
            calls.push(waiting::prepare(open, &toolbox, &decisions)?.call);
        }
        if let (Some(_), Some(verify)) = (conversation.waiting_verification(), &self.config.verify)
        {
            calls.push(PreparedCall::named(&verify.tool, "{}", &toolbox.secrets)?.call);
        }
        Ok(calls)
    }

    pub fn window_usage(&self, conversation: &Conversation) -> WindowUsage {
        let offer = match &conversation.matches {
            Some(matches) => Offer::with_search(self.gate.toolbox, matches, None),
            None => Offer::all(self.gate.toolbox),
        };
        let fixed = overhead(
            self.config.system.as_deref(),
            &Vec::from_iter(offer.definitions()),
            None,
        );
        let messages = conversation
            .cuts
            .size(conversation.transcript(!self.gate.toolbox.is_empty()));
        let own_model = self.model.for_conversation(conversation.provider.clone());
        let model = own_model.as_deref().unwrap_or(self.model);
        let stated = model.context_window(self.config.context_window);
        WindowUsage {
            estimate: conversation.window.estimate(fixed + messages),
            window: conversation.window.tokens(stated),
        }
    }
}
