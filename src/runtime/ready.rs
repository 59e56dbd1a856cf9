//! All that a run of the loop needs, started and ready.

use super::credentials::Connection;
use super::host::Host;
use super::tools::LoadedTools;
use crate::agent::{Agent, AgentConfig};
use crate::config::{Environment, RunConfig};
use crate::provider::{Model, Rate};
use crate::session::Setup;
use crate::tool::approval::Approver;
use crate::tool::{Gate, Toolbox};
use crate::types::error::{Error, ErrorKind, Result};

/// A model, its tools, and the settings of the loop.
pub struct Runtime {
    pub tools: LoadedTools,
    /// The tools that are offered.
    pub toolbox: Toolbox,
    pub model: Box<dyn Model>,
    pub agent_config: AgentConfig,
    /// With the provider and the model that were chosen.
    pub config: RunConfig,
    /// None for a replay.
    pub(super) connection: Option<Connection>,
}

impl Runtime {
    /// The agent, with `approver` to ask about the calls that the policy does not decide.
    pub fn agent<'a>(&'a self, approver: Option<&'a dyn Approver>) -> Agent<'a> {
        Agent {
            model: &*self.model,
            gate: Gate {
                toolbox: &self.toolbox,
                policy: &self.tools.policy,
                approver,
                fail_on_error: self.config.bounds.fail_on_tool_error,
            },
            config: &self.agent_config,
        }
    }

    /// The settings as a log keeps them.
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
            schema_with_tools: self.model.takes_schema_with_tools(),
        };
        setup.masked(&self.toolbox.secrets.masker)
    }

    /// Changes to another model of the same provider.
    pub async fn switch_model(&mut self, name: &str, host: Host<'_>) -> Result<()> {
        let Some(connection) = &self.connection else {
            return Err(Error::usage(
                ErrorKind::NoModel,
                "a replay has no other model",
            ));
        };
        let needs_tools = !self.toolbox.is_empty();
        self.model = Box::new(
            connection
                .model(Some(name), needs_tools, &self.config.params, host)
                .await?,
        );
        self.config.provider.model = Some(name.to_owned());
        Ok(())
    }

    /// Paces every request to the provider.
    pub fn set_rate(&self, rate: Rate) {
        if let Some(connection) = &self.connection {
            connection.client.set_rate(rate);
        }
    }

    /// Ends the MCP servers politely.
    pub async fn close(self) {
        self.tools.close().await;
    }
}
