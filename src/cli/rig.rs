//! Puts together what the loop needs: a model, tools and a brief.

use std::path::Path;
use std::rc::Rc;

use super::context::Context;
use super::kit::{self, LoadedTools};
use super::link::{self, Credentials};
use super::options::BoundsOptions;
use crate::agent::{Agent, AgentConfig};
use crate::config::{Settings, ToolsFiles};
use crate::provider::{Client, Model, Rate};
use crate::session::{Replay, Setup};
use crate::tool::{Approver, Gate, Schema, Toolbox};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::ToolChoice;

/// A rig whose files and settings have been checked, and of which nothing has been started.
pub struct RuntimeBuilder {
    setup: Setup,
    settings: Settings,
    files: ToolsFiles,
    source: Source,
}

enum Source {
    Live(Box<Credentials>),
    Recorded(Box<Replay>),
}

pub struct Runtime {
    pub kit: LoadedTools,
    pub model: Box<dyn Model>,
    pub brief: AgentConfig,
    /// As it is logged: with the provider and the model that were chosen.
    pub setup: Setup,
    client: Option<Rc<Client>>,
    fail_on_error: bool,
}

impl RuntimeBuilder {
    pub async fn new(
        mut setup: Setup,
        settings: Settings,
        replay: Option<Replay>,
        context: &Context,
    ) -> Result<Self> {
        let environment = &context.environment;
        setup.tools_files = kit::named_files(&setup.tools_files, environment);
        let files = if setup.no_tools {
            ToolsFiles::default()
        } else {
            ToolsFiles::load(&setup.tools_files, environment)?
        };
        let source = match replay {
            Some(replay) => Source::Recorded(Box::new(replay)),
            None => Source::Live(Box::new(
                Credentials::new(&setup.provider, &settings, context).await?,
            )),
        };
        Ok(Self {
            setup,
            settings,
            files,
            source,
        })
    }

    /// For files that only a log from elsewhere has named, which is not the user's word.
    pub fn distrust_files(&mut self, context: &Context) {
        if self.files.distrust() {
            context.screen.remark("the log names its tools files, so every tool asks and no MCP server starts; vouch for them with --tools");
        }
    }

    /// The address that the conversation goes to.
    pub fn origin(&self) -> String {
        match &self.source {
            Source::Live(link) => link.provider.address.origin(),
            Source::Recorded(_) => String::new(),
        }
    }

    pub async fn start(self, bounds: &BoundsOptions, context: &Context) -> Result<Runtime> {
        let Self {
            mut setup,
            settings,
            files,
            source,
        } = self;
        let link = if let Source::Live(link) = &source {
            Some(&**link)
        } else {
            None
        };
        let secrets = Credentials::secrets(link, &settings, Some(&files), context);
        let (model, client): (Box<dyn Model>, _) = match source {
            Source::Recorded(replay) => (replay, None),
            Source::Live(link) => {
                let client = link.connect(bounds.patience(), secrets.clone(), context)?;
                let has_tools =
                    !files.tools.is_empty() || files.servers.iter().any(|server| server.trusted);
                let remote = link::remote(&client, None, has_tools, &setup.tuning, context).await?;
                setup.provider = client.provider.selection(&setup.provider, remote.name());
                (Box::new(remote), Some(client))
            }
        };
        kit::remark_on(&files, context);
        let kit = LoadedTools::open(files, secrets, &setup.only, context).await?;
        let brief = brief(&setup, &kit, bounds)?;
        let cwd = &context.environment.cwd;
        setup.tools_files = setup
            .tools_files
            .iter()
            .map(|path| context.environment.shorten(&cwd.join(path)).to_owned())
            .collect();
        setup.folder = cwd.to_str().map(|_| Path::to_owned(cwd));
        setup.schema_with_tools = model.takes_schema_with_tools();
        Ok(Runtime {
            kit,
            model,
            brief,
            setup,
            client,
            fail_on_error: bounds.fail_on_tool_error,
        })
    }
}

impl Runtime {
    pub fn agent<'a>(&'a self, approver: &'a dyn Approver) -> Agent<'a> {
        let gate = Gate {
            fail_on_error: self.fail_on_error,
            ..Gate::new(&self.kit.toolbox, approver)
        };
        Agent {
            model: &*self.model,
            gate,
            brief: &self.brief,
        }
    }

    /// Paces every request to the provider.
    pub fn set_rate(&self, rate: Rate) {
        if let Some(client) = &self.client {
            client.set_rate(rate);
        }
    }

    /// Changes to another model of the same provider.
    pub async fn switch_model(&mut self, name: &str, context: &Context) -> Result<()> {
        let client = self
            .client
            .as_ref()
            .ok_or_else(|| Error::usage(ErrorKind::NoModel, "a replay has no other model"))?;
        self.model = Box::new(
            link::remote(
                client,
                Some(name),
                !self.kit.toolbox.is_empty(),
                &self.setup.tuning,
                context,
            )
            .await?,
        );
        self.setup.provider.model = Some(name.to_owned());
        self.setup.schema_with_tools = self.model.takes_schema_with_tools();
        Ok(())
    }
}

pub fn brief(setup: &Setup, kit: &LoadedTools, bounds: &BoundsOptions) -> Result<AgentConfig> {
    check_choice(&setup.tool_choice, &kit.toolbox)?;
    let schema = setup.schema.clone().map(Schema::new);
    if let Some(Err(cause)) = schema.as_ref().map(Schema::compiled) {
        return Err(Error::usage(
            ErrorKind::InvalidSchema,
            format!("--schema is not a usable JSON Schema: {cause}"),
        ));
    }
    Ok(AgentConfig {
        system: setup
            .system
            .clone()
            .or(kit.system.clone())
            .filter(|text| !text.is_empty()),
        choice: setup.tool_choice.clone(),
        schema,
        max_steps: bounds.max_steps,
        max_total_tokens: bounds.max_total_tokens,
        max_time: bounds.max_time,
        ..AgentConfig::default()
    })
}

fn check_choice(choice: &ToolChoice, toolbox: &Toolbox) -> Result<()> {
    match choice {
        ToolChoice::Named(name) => toolbox.require(name).map(drop),
        ToolChoice::Required if toolbox.is_empty() => Err(Error::usage(
            ErrorKind::InvalidOptions,
            "a tool is required, but none is offered",
        )
        .hint("leave out --tool-choice, or name a tools file with --tools")),
        _ => Ok(()),
    }
}
