//! The tools of one command, with the MCP servers behind them and the policy over them.

use std::rc::Rc;

use futures_util::FutureExt;

use super::host::Host;
use super::policy::{Approvals, Denials, KnownTools, only_filter};
use crate::agent::{AgentConfig, Verify};
use crate::config::tools::{Action, McpSpec, ToolsFiles};
use crate::config::{RunConfig, ToolsChoice, VerifyChoice};
use crate::mcp::{Servers, mask_saved_tokens};
use crate::secrets::Secrets;
use crate::text::suggest;
use crate::tool::approval::{Policy, SettingsFiles};
use crate::tool::backend::HttpPool;
use crate::tool::{Gate, PreparedCall, Tool, Toolbox};
use crate::types::call::DecidedBy;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::ToolChoice;
use crate::types::schema::Schema;

/// Every tool of the files in force. `callable` narrows them for a run.
pub struct LoadedTools {
    pub files: ToolsFiles,
    pub all: Toolbox,
    pub policy: Policy,
    servers: Servers,
}

impl LoadedTools {
    /// Makes the files' tools, and starts the trusted servers that are `needed`.
    pub(super) async fn start(
        files: ToolsFiles,
        secrets: Rc<Secrets>,
        needed: &dyn Fn(&McpSpec) -> bool,
        servers_are_optional: bool,
        host: Host<'_>,
    ) -> Result<Self> {
        mask_saved_tokens(host.environment, &secrets);
        let mut all = Toolbox::new(secrets);
        let pool = Rc::new(HttpPool::default());
        for spec in &files.tools {
            all.insert(Tool::declared(spec, &host.environment.cwd, &pool));
        }
        let mut specs = files.servers.clone();
        specs.retain(|server| server.limits.is_trusted && needed(server));
        let mut servers = Servers::default();
        if !specs.is_empty() {
            let spinner = host.console.busy("starting MCP servers");
            let taken = all.names().map(str::to_owned).collect();
            let starting = Servers::start(
                &specs,
                taken,
                servers_are_optional,
                &all.secrets,
                host.environment,
            );
            // Boxed, so that a run with no server has none of this on its stack.
            let starting = starting.boxed_local();
            servers = host.cancellation.unless_stopped(starting).await?;
            drop(spinner);
            all.replace_mcp_tools(servers.tools());
        }
        for warning in servers.take_warnings() {
            host.console.warn(&all.secrets.masker.masked(&warning));
        }
        Ok(Self {
            files,
            all,
            policy: Policy::default(),
            servers,
        })
    }

    /// Checks the files' rules against the tools, and builds the policy from them and the options.
    pub(super) fn apply_rules(
        &mut self,
        deny: Denials,
        approvals: &Approvals,
        host: Host,
    ) -> Result<()> {
        self.policy = self
            .known()
            .policy(&self.files.rules, deny, approvals, host.console)?;
        self.policy.settings = SettingsFiles::new(&self.files, host.environment);
        for rule in &self.policy.rules {
            if rule.action == Action::Deny && rule.is_unconditional() {
                self.all.denied.extend_from_slice(&rule.tool.0);
            }
        }
        Ok(())
    }

    /// Returns the tools that a name in a file could mean.
    pub(super) fn known(&self) -> KnownTools<'_> {
        let servers = self.files.servers.iter().map(Rc::as_ref);
        let (running, unlisted): (Vec<_>, Vec<_>) =
            servers.partition(|server| self.servers.is_running(&server.name));
        let may_change = |server: &&McpSpec| !self.servers.has_final_list(&server.name);
        KnownTools {
            toolbox: &self.all,
            unlisted,
            changeable: running.into_iter().filter(may_change).collect(),
        }
    }

    /// Returns the tools that a run with these settings offers.
    pub fn callable(&self, config: &RunConfig) -> Result<Toolbox> {
        let mut toolbox = self.all.clone();
        match &config.tools {
            None => toolbox.updates = self.servers.updates(None),
            Some(ToolsChoice::None) => toolbox.retain(|_| false),
            Some(ToolsChoice::Only(patterns)) => {
                let only = only_filter(patterns)?;
                // A mistyped exclusion would leave in the very tool that it was meant to leave out.
                for glob in patterns
                    .iter()
                    .filter_map(|pattern| pattern.trim().strip_prefix('!'))
                {
                    if !self.known().could_match(glob) {
                        let message = format!("no tool matches --only !{glob}");
                        return Err(Error::usage(ErrorKind::UnknownTool, message)
                            .hint(suggest(glob, self.all.names())));
                    }
                }
                toolbox.retain(|tool| only.is_match(tool.name()));
                if toolbox.is_empty() {
                    let message = format!("no tool matches --only {}", patterns.join(","));
                    return Err(Error::usage(ErrorKind::UnknownTool, message)
                        .hint(suggest(&patterns[0], self.all.names())));
                }
                toolbox.updates = self.servers.updates(Some(only));
            }
        }
        Ok(toolbox)
    }

    /// Returns the system prompt: the run's or else the files', and then what the servers ask for.
    pub fn system(&self, config: &RunConfig) -> Option<String> {
        if config.has_no_tools() {
            return config.system.clone().filter(|text| !text.is_empty());
        }
        let own = config.system.clone().or_else(|| self.files.system.clone());
        let mut parts: Vec<_> = own.into_iter().filter(|text| !text.is_empty()).collect();
        parts.extend(self.servers.instructions());
        (!parts.is_empty()).then(|| parts.join("\n\n"))
    }

    pub fn agent_config(&self, config: &RunConfig, offered: &Toolbox) -> Result<AgentConfig> {
        let choice = config.tool_choice.clone().unwrap_or_default();
        if let ToolChoice::Named(name) = &choice
            && !offered.is_visible(offered.require(name)?)
        {
            let message = format!("--tool-choice names `{name}`, which a rule denies");
            return Err(Error::usage(ErrorKind::Denied, message)
                .hint("choose another tool, or change the rule"));
        }
        if choice == ToolChoice::Required && offered.visible().next().is_none() {
            let message = "a tool is required, but none is offered";
            return Err(Error::usage(ErrorKind::InvalidOptions, message)
                .hint("leave out --tool-choice, or name a tools file with --tools"));
        }
        let schema = config.schema.clone().map(Schema::new);
        if let Some(Err(cause)) = schema.as_ref().map(Schema::compiled) {
            let message = format!("--schema is not a usable JSON Schema: {cause}");
            return Err(Error::usage(ErrorKind::InvalidSchema, message));
        }
        Ok(AgentConfig {
            system: self.system(config),
            choice,
            tool_search: config.tool_search.unwrap_or_default(),
            recorded_matches: config.recorded_matches.clone(),
            allows_loops: config.allows_loops,
            schema,
            verify: config
                .verify
                .as_ref()
                .map(|verify| self.verify(verify))
                .transpose()?,
            bounds: config.bounds,
            context_window: config.context_window,
            max_tokens: config.params.max_tokens,
            ..AgentConfig::default()
        })
    }

    /// Checks, before anything is spent, that the tool which verifies an answer can be run.
    pub(super) fn verify(&self, choice: &VerifyChoice) -> Result<Verify> {
        let tool = self.all.require(&choice.tool)?.clone();
        let call = PreparedCall::named(&tool, "{}", &self.all.secrets)
            .map_err(|error| error.hint("a tool that verifies an answer must need no input"))?;
        Gate::new(&self.all, &self.policy).refuse_denied(&call)?;
        super::checks::refuse_hidden_failure(&tool)?;
        // A trusted file cannot approve an untrusted file's tool.
        let is_beyond_file = choice.approved_by == Some(DecidedBy::File) && !tool.limits.is_trusted;
        Ok(Verify {
            approved_by: if is_beyond_file {
                None
            } else {
                choice.approved_by
            },
            tool,
        })
    }

    /// Shuts the servers down, if nothing else shares these tools.
    pub async fn close(self: Rc<Self>) {
        if let Some(tools) = Rc::into_inner(self) {
            tools.servers.close().await;
        }
    }
}
