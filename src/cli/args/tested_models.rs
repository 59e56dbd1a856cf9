//! The `-p` and `-m` options of `test`, whose order matters.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};

use super::groups::ProviderArgs;
use crate::config::RunConfig;
use crate::testing::TestedModel;
use crate::types::error::{Error, ErrorKind, Result};

pub struct TestedModelsArgs {
    shared: ProviderArgs,
    /// Each value, with its position on the command line.
    providers: Vec<(usize, String)>,
    models: Vec<(usize, String)>,
}

impl TestedModelsArgs {
    /// Returns the options that hold for every model.
    pub fn layer(&self) -> RunConfig {
        let mut layer = self.shared.layer();
        if self.providers.len() > 1 {
            layer.provider.provider = None;
        }
        layer
    }

    /// Pairs each model with its provider. There is always at least one pair.
    pub fn pairs(&self) -> Result<Vec<TestedModel>> {
        if self.providers.len() <= 1 {
            let provider = self.layer().provider.provider;
            return Ok(self.models_of(provider.as_ref(), 0, usize::MAX));
        }
        self.check_unambiguous()?;
        let mut pairs = Vec::new();
        for (index, (start, name)) in self.providers.iter().enumerate() {
            let end = self.providers.get(index + 1).map_or(usize::MAX, |it| it.0);
            pairs.extend(self.models_of(Some(name), *start, end));
        }
        Ok(pairs)
    }

    /// Returns the models that are named between two positions, or else the default one.
    fn models_of(&self, provider: Option<&String>, start: usize, end: usize) -> Vec<TestedModel> {
        let pair = |model| TestedModel {
            provider: provider.cloned(),
            model,
        };
        let mut pairs = Vec::new();
        for (position, name) in &self.models {
            if (start..end).contains(position) {
                pairs.push(pair(Some(name.clone())));
            }
        }
        if pairs.is_empty() {
            pairs.push(pair(None));
        }
        pairs
    }

    /// Fails if, with several providers, an option could be meant for more than one.
    fn check_unambiguous(&self) -> Result<()> {
        let invalid = |message: String| Error::usage(ErrorKind::InvalidOptions, message);
        let order = "put each -m after its -p, as in `-p local -m small -p hosted -m large`";
        if let (Some(model), Some(provider)) = (self.models.first(), self.providers.first())
            && model.0 < provider.0
        {
            let message = format!(
                "`-m {}` comes before any -p, and there are several",
                model.1
            );
            return Err(invalid(message).hint(order));
        }
        let mut names = self.providers.iter().chain(&self.models);
        if names.any(|(_, name)| name.trim().is_empty()) {
            return Err(invalid("one -p or -m of several is empty".into()).hint(order));
        }
        for (option, is_given) in [
            ("--base-url", self.shared.base_url.is_some()),
            ("--api-key-env", self.layer().provider.api_key_env.is_some()),
            ("--api", self.shared.api.is_some()),
        ] {
            if is_given {
                let message = format!("{option} is for one provider, and there are several -p");
                return Err(invalid(message).hint("set it for that provider in config.toml"));
            }
        }
        Ok(())
    }
}

impl Args for TestedModelsArgs {
    fn augment_args(command: Command) -> Command {
        let model = Arg::new("model")
            .short('m')
            .long("model")
            .value_name("NAME")
            .action(ArgAction::Append)
            .help("A model to test, at the -p before it; repeatable")
            .help_heading("Provider");
        ProviderArgs::augment_args(command.arg(model)).mut_args(|option| {
            if option.get_id() != "provider" {
                return option;
            }
            option
                .action(ArgAction::Append)
                .help("A preset, or a provider from config.toml; repeatable")
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for TestedModelsArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let with_positions = |id| {
            let positions = matches.indices_of(id).into_iter().flatten();
            let values = matches.get_many::<String>(id).into_iter().flatten();
            positions.zip(values.cloned()).collect()
        };
        Ok(Self {
            shared: ProviderArgs::from_arg_matches(matches)?,
            providers: with_positions("provider"),
            models: with_positions("model"),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
