//! Layers a run's settings, loads its files, and starts what it needs.

use std::path::PathBuf;
use std::rc::Rc;

use super::credentials::{Connection, Credentials};
use super::host::Host;
use super::policy::{Approvals, Denials};
use super::ready::Runtime;
use super::review::Review;
use super::secrets;
use super::tools::LoadedTools;
use crate::config::tools::{McpSpec, Origin, TaskSpec, ToolsFiles};
use crate::config::{Environment, RunConfig, Settings};
use crate::provider::Model;
use crate::secrets::Secrets;
use crate::session::{Earlier, Replay};
use crate::types::error::Result;

/// Where a run's settings come from, strongest first. Beneath them are the defaults.
#[derive(Default)]
pub struct Layers {
    pub options: RunConfig,
    /// The name of a task.
    pub task: Option<String>,
    pub earlier: Option<Earlier>,
    /// A recording, which also takes the model's side.
    pub replay: Option<Replay>,
    pub approvals: Approvals,
}

/// A run whose files and settings have been checked, and of which nothing has been started.
pub struct RuntimeBuilder<'a> {
    pub config: RunConfig,
    pub files: ToolsFiles,
    pub task: Option<Rc<TaskSpec>>,
    host: Host<'a>,
    settings: Settings,
    approvals: Approvals,
    /// The globs of `config.deny` that come from an earlier run.
    carried_deny: Vec<String>,
    replay: Option<Replay>,
    credentials: Option<Credentials>,
}

/// The files that are `given`, or else those that `$ATLAS_TOOLS` names.
fn named_files(given: &[PathBuf], environment: &Environment) -> Vec<PathBuf> {
    if given.is_empty() {
        return environment.tools_files();
    }
    given
        .iter()
        .map(|path| environment.started_in.join(path))
        .collect()
}

/// The files that are `given` or that `$ATLAS_TOOLS` names, or else those that are found.
pub fn files_in_force(given: &[PathBuf], environment: &Environment) -> Result<ToolsFiles> {
    match &named_files(given, environment)[..] {
        [] => ToolsFiles::found(environment),
        named => ToolsFiles::named(named, Origin::Named, environment),
    }
}

impl<'a> RuntimeBuilder<'a> {
    /// Decides every setting, and reads the files. It contacts nothing and runs nothing.
    pub fn new(layers: Layers, host: Host<'a>) -> Result<Self> {
        let Layers {
            options,
            task,
            earlier,
            replay,
            approvals,
        } = layers;
        let environment = host.environment;
        let settings = Settings::load(environment)?;
        let mut lower = RunConfig::default();
        if let Some(earlier) = &earlier {
            lower = earlier.layer(&options, &settings, environment);
        }
        if let Some(replay) = &replay {
            lower = lower.or(replay.setup.for_replay());
        }

        // A task is in the files, so the other layers decide which those are.
        let without_task = options.clone().or(lower.clone());
        let needs_files =
            !without_task.has_no_tools() || task.is_some() || without_task.verify.is_some();
        let only_a_foreign_log_names_them = earlier.is_some_and(|earlier| !earlier.is_own)
            && options.tools_files.is_empty()
            && !lower.tools_files.is_empty();
        let files = if !needs_files {
            ToolsFiles::default()
        } else if only_a_foreign_log_names_them {
            ToolsFiles::named(&lower.tools_files, Origin::NamedByLog, environment)?
        } else {
            files_in_force(&without_task.tools_files, environment)?
        };

        let carried_deny = lower.deny.clone();
        let task = task.map(|name| files.task(&name).cloned()).transpose()?;
        let mut config = match &task {
            Some(task) => options.or(task.config.clone()).or(lower),
            None => without_task,
        };
        // A log cannot approve its check, but a trusted task that has the same one does.
        if let Some(verify) = &mut config.verify
            && verify.approved_by.is_none()
        {
            let checks = files
                .tasks
                .iter()
                .filter_map(|task| task.config.verify.as_ref());
            let mut same = checks.filter(|check| check.tool == verify.tool);
            verify.approved_by = same.find_map(|check| check.approved_by);
        }
        config.tools_files = named_files(&config.tools_files, environment);
        Ok(Self {
            config,
            files,
            task,
            host,
            settings,
            approvals,
            carried_deny,
            replay,
            credentials: None,
        })
    }

    /// Chooses the provider and finds its key, unless a recording takes the model's side.
    pub async fn find_credentials(&mut self) -> Result<()> {
        if self.replay.is_none() && self.credentials.is_none() {
            let provider = self
                .config
                .provider
                .resolve(&self.settings, self.host.environment)?;
            self.credentials = Some(Credentials::find(provider, self.host).await?);
        }
        Ok(())
    }

    /// The address that the conversation goes to, once the credentials are found.
    pub fn origin(&self) -> String {
        let credentials = self.credentials.as_ref();
        credentials
            .map(|credentials| credentials.provider.address.origin())
            .unwrap_or_default()
    }

    /// What is secret, as far as the credentials have been found.
    pub fn secrets(&self) -> Rc<Secrets> {
        secrets::gather(
            self.host.environment,
            &self.settings,
            &self.files,
            self.credentials.as_ref(),
        )
    }

    /// The connection to the provider, if its credentials have been found.
    pub fn connect(&mut self, secrets: &Rc<Secrets>) -> Result<Option<Connection>> {
        let Some(credentials) = self.credentials.take() else {
            return Ok(None);
        };
        credentials
            .connect(&self.config.bounds, secrets.clone(), self.host)
            .map(Some)
    }

    /// Says where the tools come from, if that may be a surprise.
    pub fn remark_on_files(&self) {
        let console = self.host.console;
        let files = &self.files;
        let has_idle_servers = files.servers.iter().any(|server| !server.limits.is_trusted);
        let has_lost_licence = files
            .tools
            .iter()
            .any(|tool| !tool.limits.is_trusted && !tool.limits.confirm);
        if files.with_origin(Origin::Starter).is_some() {
            console.note("no tools.toml, so using the starter tools; see `atlas-tools init`");
        } else if files.with_origin(Origin::NamedByLog).is_some()
            && (has_idle_servers || has_lost_licence)
        {
            console.remark(
                "the log names its tools files, so every tool asks and no MCP server starts; \
                 vouch for them with --tools",
            );
        } else if let Some(path) = files.with_origin(Origin::Untrusted) {
            let untrusted = format!(
                "{} is not trusted",
                self.host.environment.shorten(path).display()
            );
            let remedy = "read it, then run `atlas-tools trust`";
            if has_idle_servers {
                console.remark(&format!(
                    "{untrusted}, so its MCP servers stay off; {remedy}"
                ));
            } else if has_lost_licence && console.is_watched() {
                console.note(&format!("{untrusted}, so every tool asks; {remedy}"));
            }
        }
    }

    /// Makes the tools, and starts the servers that are `needed` and that the settings leave a
    /// use for.
    pub async fn start_tools(
        &mut self,
        secrets: Rc<Secrets>,
        needed: impl Fn(&McpSpec) -> bool,
    ) -> Result<LoadedTools> {
        let config = &self.config;
        let is_wanted = |server: &McpSpec| {
            let is_offered =
                config.tools.is_none() || config.only().iter().any(|glob| server.may_offer(glob));
            let verifies = config
                .verify
                .as_ref()
                .is_some_and(|verify| server.may_offer(&verify.tool));
            needed(server) && (is_offered || verifies)
        };
        let files = std::mem::take(&mut self.files);
        let mut tools = LoadedTools::start(files, secrets, &is_wanted, self.host).await?;
        let deny = Denials {
            all: &config.deny,
            carried: &self.carried_deny,
        };
        tools.apply_rules(deny, &self.approvals, self.host)?;
        Ok(tools)
    }

    /// Starts everything for a run of the loop.
    pub async fn start(mut self) -> Result<Runtime> {
        self.find_credentials().await?;
        let secrets = self.secrets();
        let connection = self.connect(&secrets)?;
        let is_format_1 = self
            .replay
            .as_ref()
            .is_some_and(|replay| replay.is_format_1);
        let model: Box<dyn Model> = match (self.replay.take(), &connection) {
            (Some(replay), _) => {
                // Requests are compared with the log, which leaves nothing out.
                self.config.context_window = None;
                Box::new(replay)
            }
            (None, Some(connection)) => {
                let has_tools = !self.files.tools.is_empty()
                    || self
                        .files
                        .servers
                        .iter()
                        .any(|server| server.limits.is_trusted);
                let needs_tools = has_tools && !self.config.has_no_tools();
                let model = connection
                    .model(None, needs_tools, &self.config.params, self.host)
                    .await?;
                let provider = &connection.client.provider;
                self.config.provider = provider.selection(&self.config.provider, model.name());
                Box::new(model)
            }
            (None, None) => unreachable!("credentials are found unless there is a recording"),
        };
        self.remark_on_files();
        let tools = self.start_tools(secrets, |_| true).await?;
        if let Some(task) = &self.task {
            tools.check_task(task)?;
        }
        let toolbox = tools.offered(&self.config)?;
        let mut agent_config = tools.agent_config(&self.config, &toolbox)?;
        agent_config.takes_replies_as_they_are = is_format_1;
        Ok(Runtime {
            tools,
            toolbox,
            model,
            agent_config,
            config: self.config,
            connection,
        })
    }

    /// Checks all that can be checked without starting or contacting anything, and describes it.
    pub async fn review(mut self) -> Result<Review> {
        let provider = self
            .config
            .provider
            .resolve(&self.settings, self.host.environment);
        self.credentials = provider.clone().ok().map(Credentials::without_key);
        let tools = self.start_tools(self.secrets(), |_| false).await?;
        Review::new(&tools, &provider?, &self.settings, self.host.environment)
    }
}
