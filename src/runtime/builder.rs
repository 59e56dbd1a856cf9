//! Layers a run's settings, loads its files, and starts what it needs.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::rc::Rc;

use super::credentials::{Connection, Credentials};
use super::host::Host;
use super::policy::{Approvals, Denials};
use super::ready::{Runtime, choose_model};
use super::review::Review;
use super::secrets;
use super::tools::LoadedTools;
use crate::config::tools::{McpSpec, Origin, TaskSpec, ToolsFiles};
use crate::config::{Environment, RunConfig, Selection, Settings};
use crate::secrets::Secrets;
use crate::session::{Earlier, Replay};
use crate::text::program;
use crate::types::error::{ErrorKind, Result};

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

impl From<RunConfig> for Layers {
    fn from(options: RunConfig) -> Self {
        Self {
            options,
            ..Self::default()
        }
    }
}

/// A run whose files and settings have been checked, and of which nothing has been started.
pub struct RuntimeBuilder<'a> {
    pub config: RunConfig,
    pub files: ToolsFiles,
    pub task: Option<Rc<TaskSpec>>,
    /// A limit on cost applies, whether the run's own or a batch's.
    pub has_cost_limit: bool,
    /// An MCP server that cannot start is only a warning.
    pub servers_are_optional: bool,
    /// Say where the tools come from, if that may be a surprise.
    pub reports_files: bool,
    host: Host<'a>,
    settings: Settings,
    approvals: Approvals,
    /// The globs of `config.deny` that come from an earlier run.
    inherited_deny: Vec<String>,
    replay: Option<Replay>,
    /// The provider's, and then those of its fallbacks.
    credentials: Vec<Credentials>,
    secrets: OnceCell<Rc<Secrets>>,
}

/// Returns the files that are `given`, or else those that `$ATLAS_TOOLS` names.
fn named_files(given: &[PathBuf], environment: &Environment) -> Vec<PathBuf> {
    if given.is_empty() {
        return environment.tools_files();
    }
    given
        .iter()
        .map(|path| environment.started_in.join(path))
        .collect()
}

/// Returns the files that are `given` or that `$ATLAS_TOOLS` names, or else those that are found.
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
        let mut lower = replay
            .as_ref()
            .map(|replay| replay.setup.for_replay())
            .unwrap_or_default();
        if let Some(earlier) = &earlier {
            lower = earlier.layer(&options, &settings, environment).or(lower);
        }

        // A task is in the files, so the other layers decide which those are.
        let without_task = options.clone().or(lower.clone());
        let needs_files =
            !without_task.has_no_tools() || task.is_some() || without_task.verify.is_some();
        let are_named_by_untrusted_log = earlier.is_some_and(|earlier| !earlier.is_own)
            && options.tools_files.is_empty()
            && !lower.tools_files.is_empty();
        let files = if !needs_files {
            ToolsFiles::default()
        } else if are_named_by_untrusted_log {
            ToolsFiles::named(&lower.tools_files, Origin::NamedByLog, environment)?
        } else {
            files_in_force(&without_task.tools_files, environment)?
        };

        let inherited_deny = lower.deny.clone();
        let task = task.map(|name| files.task(&name).cloned()).transpose()?;
        let mut config = match &task {
            Some(task) => options.over(Some(task), lower),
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
            has_cost_limit: config.bounds.max_cost.is_some(),
            servers_are_optional: false,
            reports_files: true,
            config,
            files,
            task,
            host,
            settings,
            approvals,
            inherited_deny,
            replay,
            credentials: Vec::new(),
            secrets: OnceCell::new(),
        })
    }

    /// Chooses the provider and finds its key, unless a recording takes the model's side.
    pub async fn find_credentials(&mut self) -> Result<()> {
        if self.replay.is_none() && self.credentials.is_empty() {
            self.add_provider(self.config.provider.provider.clone())
                .await?;
        }
        Ok(())
    }

    /// Finds the key of one more provider: the one that is named, or else the default.
    pub async fn add_provider(&mut self, name: Option<String>) -> Result<()> {
        let selection = Selection {
            provider: name,
            ..self.config.provider.clone()
        };
        let provider = selection.resolve(&self.settings, self.host.environment)?;
        self.credentials
            .push(Credentials::find(provider, self.host).await?);
        Ok(())
    }

    /// Finds the keys of the fallback providers. Those in the options replace those in the
    /// settings.
    async fn find_fallbacks(&mut self) -> Result<()> {
        let Some(main) = self.credentials.first() else {
            return Ok(());
        };
        let mut names = self.config.fallback.clone();
        if names.is_empty() {
            names.clone_from(&main.provider.fallback);
        }
        names.retain(|name| main.provider.name.as_ref() != Some(name));
        for name in names {
            let selection = Selection {
                provider: Some(name.clone()),
                ..Selection::default()
            };
            let provider = selection.resolve(&self.settings, self.host.environment)?;
            match Credentials::find(provider, self.host).await {
                Ok(credentials) => self.credentials.push(credentials),
                // An expired login there must not stop a provider that works.
                Err(error) if error.kind == ErrorKind::KeyCommand => {
                    let warning = format!("the fallback {name} is left out: {}", error.message);
                    self.host.console.notice(&warning);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Returns the address that the conversation goes to, once the credentials are found.
    pub fn origin(&self) -> String {
        let credentials = self.credentials.first();
        credentials
            .map(|credentials| credentials.provider.address.origin())
            .unwrap_or_default()
    }

    /// Gathers the secrets, once. Find the credentials first, or their keys are left out.
    pub fn secrets(&self) -> Rc<Secrets> {
        let environment = self.host.environment;
        let gather =
            || secrets::gather(environment, &self.settings, &self.files, &self.credentials);
        self.secrets.get_or_init(gather).clone()
    }

    /// Returns a connection for each provider that was added, in order. Nothing is sent yet.
    pub fn connect(&mut self) -> Result<Vec<Connection>> {
        let secrets = self.secrets();
        let mut connections = Vec::new();
        for credentials in std::mem::take(&mut self.credentials) {
            connections.push(Connection {
                client: credentials.connect(&self.config.bounds, secrets.clone(), self.host)?,
                fallbacks: Vec::new(),
                needs_price: self.has_cost_limit,
            });
        }
        Ok(connections)
    }

    fn report_files(&self) {
        let console = self.host.console;
        let files = &self.files;
        let has_idle_servers = files.servers.iter().any(|server| !server.limits.is_trusted);
        let has_ignored_confirm = files
            .tools
            .iter()
            .any(|tool| !tool.limits.is_trusted && !tool.limits.confirm);
        if files.with_origin(Origin::Starter).is_some() {
            console.info(&format!(
                "no tools.toml, so using the starter tools; see `{} init`",
                program()
            ));
        } else if files.with_origin(Origin::NamedByLog).is_some()
            && (has_idle_servers || has_ignored_confirm)
        {
            console.notice(
                "the log names its tools files, so every tool asks and no MCP server starts; \
                 to trust them, name them with --tools",
            );
        } else if let Some(path) = files.with_origin(Origin::Untrusted) {
            let untrusted = format!(
                "{} is not trusted",
                self.host.environment.shorten(path).display()
            );
            let remedy = format!("read it, then run `{} trust`", program());
            if has_idle_servers {
                console.notice(&format!(
                    "{untrusted}, so its MCP servers stay off; {remedy}"
                ));
            } else if has_ignored_confirm && console.is_watched() {
                console.info(&format!("{untrusted}, so every tool asks; {remedy}"));
            }
        }
    }

    /// Makes the tools, and starts the servers that are `needed` and that the settings leave a
    /// use for.
    pub async fn start_tools(
        &mut self,
        needed: impl Fn(&McpSpec) -> bool,
    ) -> Result<Rc<LoadedTools>> {
        if self.reports_files {
            self.report_files();
        }
        let secrets = self.secrets();
        let config = &self.config;
        let is_wanted = |server: &McpSpec| {
            let mut included = config.only().to_vec();
            included.retain(|glob| !glob.trim().starts_with('!'));
            let is_offered = (included.is_empty() && !config.has_no_tools())
                || included.iter().any(|glob| server.may_offer(glob));
            let verifies = config
                .verify
                .as_ref()
                .is_some_and(|verify| server.may_offer(&verify.tool));
            needed(server) && (is_offered || verifies)
        };
        let files = std::mem::take(&mut self.files);
        let mut tools = LoadedTools::start(
            files,
            secrets,
            &is_wanted,
            self.servers_are_optional,
            self.host,
        )
        .await?;
        let deny = Denials {
            all: &config.deny,
            inherited: &self.inherited_deny,
        };
        tools.apply_rules(deny, &self.approvals, self.host)?;
        Ok(Rc::new(tools))
    }

    pub async fn start(mut self) -> Result<Runtime> {
        self.find_credentials().await?;
        self.find_fallbacks().await?;
        let mut connections = self.connect()?.into_iter();
        let connection = connections.next().map(|main| Connection {
            fallbacks: connections.map(|it| it.client).collect(),
            ..main
        });
        let has_tools = !self.files.tools.is_empty()
            || self
                .files
                .servers
                .iter()
                .any(|server| server.limits.is_trusted);
        let replay = self.replay.take();
        let model = choose_model(
            &mut self.config,
            replay,
            connection.as_ref(),
            has_tools,
            self.host,
        )
        .await?;
        let tools = self.start_tools(|_| true).await?;
        if let Some(task) = &self.task {
            tools.check_task(task)?;
        }
        Runtime::new(tools, model, self.config, connection)
    }

    /// Checks all that can be checked without starting or contacting anything, and describes it.
    pub async fn review(mut self) -> Result<Review> {
        let provider = self
            .config
            .provider
            .resolve(&self.settings, self.host.environment);
        self.credentials
            .extend(provider.clone().map(Credentials::without_key));
        self.reports_files = false;
        let tools = self.start_tools(|_| false).await?;
        Review::new(&tools, &provider?, &self.settings, self.host.environment)
    }
}
