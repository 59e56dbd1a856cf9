//! All that a run of the loop needs, started and ready.

use std::rc::Rc;

use super::credentials::Connection;
use super::host::Host;
use super::tools::LoadedTools;
use crate::agent::{Agent, AgentConfig};
use crate::config::{Environment, RunConfig};
use crate::provider::{Model, Rate, RemoteOptions};
use crate::session::{Digests, Replay, Setup};
use crate::tool::approval::{Approver, Occasion};
use crate::tool::backend::MockOutput;
use crate::tool::{Gate, Toolbox};
use crate::types::error::{Error, ErrorKind, Result};

/// A model, its tools, and the settings of the loop.
pub struct Runtime {
    /// The tests of one command share them.
    pub tools: Rc<LoadedTools>,
    /// The tools that the model can call.
    pub toolbox: Toolbox,
    pub model: Rc<dyn Model>,
    pub agent_config: AgentConfig,
    /// With the provider and the model that were chosen.
    pub config: RunConfig,
    /// None for a replay.
    connection: Option<Connection>,
}

/// Returns the recording if there is one, or else the provider's model, and notes that in `config`.
pub async fn choose_model(
    config: &mut RunConfig,
    replay: Option<Replay>,
    connection: Option<&Connection>,
    has_tools: bool,
    host: Host<'_>,
) -> Result<Rc<dyn Model>> {
    if let Some(replay) = replay {
        // Requests are compared with the log, which leaves nothing out.
        config.context_window = None;
        return Ok(Rc::new(replay));
    }
    let Some(connection) = connection else {
        return Err(Error::usage(
            ErrorKind::NoModel,
            "a replay has no other model",
        ));
    };
    let options = RemoteOptions {
        params: config.params.clone(),
        needs_tools: has_tools && !config.has_no_tools(),
        show_requests: host.console.is_verbose(),
    };
    host.cancellation
        .unless_stopped(connection.model(config, options, host.console))
        .await
        .map(Rc::from)
}

impl Runtime {
    /// Puts a model and tools together as `config` says. Every run of the loop is made here.
    pub fn new(
        tools: Rc<LoadedTools>,
        model: Rc<dyn Model>,
        config: RunConfig,
        connection: Option<Connection>,
    ) -> Result<Self> {
        let toolbox = tools.callable(&config)?;
        let agent_config = tools.agent_config(&config, &toolbox)?;
        Ok(Self {
            tools,
            toolbox,
            model,
            agent_config,
            config,
            connection,
        })
    }

    /// Makes the tool of this name print `output` instead of running.
    pub fn mock(&mut self, name: &str, output: &MockOutput, keeps_select: bool) {
        self.toolbox.mock(name, output, keeps_select);
        if let Some(verify) = &mut self.agent_config.verify
            && verify.tool.name() == name
        {
            verify.tool = Rc::new(verify.tool.mocked(output, keeps_select));
        }
    }

    /// Returns the agent, with `approver` to ask about the calls that the policy does not decide.
    pub fn agent<'a>(&'a self, approver: Option<&'a dyn Approver>) -> Agent<'a> {
        Agent {
            model: &*self.model,
            gate: Gate {
                toolbox: &self.toolbox,
                policy: &self.tools.policy,
                approver,
                occasion: Occasion {
                    task: self.config.task.as_deref(),
                    ..Occasion::default()
                },
                fail_on_error: self.config.bounds.fail_on_tool_error,
                needs_servers: false,
                turn: None,
            },
            config: &self.agent_config,
            is_cached: None,
        }
    }

    pub fn setup(&self, environment: &Environment) -> Setup {
        let mut config = self.config.clone();
        for path in &mut config.tools_files {
            *path = environment
                .shorten(&environment.cwd.join(&*path))
                .to_owned();
        }
        let setup = Setup {
            config,
            folder: Some(environment.cwd.clone()),
            recording: None,
            schema_with_tools: self.model.takes_schema_with_tools(),
            digests: Some(Digests::new(
                self.agent_config.system.as_deref(),
                &self.toolbox,
            )),
        };
        setup.masked(&self.toolbox.secrets.masker)
    }

    /// Changes to another model of the same provider.
    pub async fn switch_model(&mut self, name: &str, host: Host<'_>) -> Result<()> {
        let mut config = self.config.clone();
        config.provider.model = Some(name.to_owned());
        let has_tools = !self.toolbox.is_empty();
        self.model =
            choose_model(&mut config, None, self.connection.as_ref(), has_tools, host).await?;
        self.config = config;
        Ok(())
    }

    /// Paces every request to the provider.
    pub fn set_rate(&self, rate: Rate) {
        if let Some(connection) = &self.connection {
            connection.client.set_rate(rate);
            for client in &connection.fallbacks {
                client.set_rate(rate);
            }
        }
    }

    pub async fn close(self) {
        self.tools.close().await;
    }
}
