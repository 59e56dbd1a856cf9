//! Converts the command-line options into the highest-priority layer of a run's settings.

use std::path::Path;

use super::groups::{
    BoundsArgs, InputsArgs, LoopArgs, ModelArgs, OutputArgs, PolicyArgs, ProviderArgs, RequestArgs,
    ScreenArgs, SessionArgs, ToolsArgs,
};
use crate::cli::context::Context;
use crate::config::tools::Signature;
use crate::config::{Bounds, RunConfig, Selection, ToolsChoice, VerifyChoice, read_text};
use crate::runtime::{Approvals, InputReader, Layers, read_schema};
use crate::session::{Saving, SessionChoice};
use crate::tool::typed;
use crate::types::call::DecidedBy;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::RequestParams;
use crate::ui::{Format, OutputMode, Questions, Screen, Verbosity};

/// Treats an empty value as absent, since that is what a script passes for an unset variable.
fn given(value: &Option<String>) -> Option<String> {
    value.clone().filter(|text| !text.trim().is_empty())
}

impl LoopArgs {
    /// Builds a run's layers from its options alone.
    pub fn layers(&self) -> Result<Layers> {
        let options = self
            .request
            .layer()?
            .or(self.tools.layer())
            .or(self.model.layer());
        Ok(self.approval.policy.over(RunConfig {
            bounds: self.bounds.bounds(),
            ..options
        }))
    }
}

impl ProviderArgs {
    pub fn layer(&self) -> RunConfig {
        let provider = Selection {
            provider: given(&self.provider),
            // An empty one is kept, or the prompt would go to another provider than was meant.
            base_url: self.base_url.clone(),
            api_key_env: given(&self.api_key_env),
            model: None,
            api: self.api,
        };
        RunConfig {
            provider,
            ..RunConfig::default()
        }
    }
}

impl ModelArgs {
    pub fn layer(&self) -> RunConfig {
        let mut layer = self.provider.layer();
        layer.provider.model = given(&self.model);
        layer.fallback.clone_from(&self.fallback);
        layer
    }
}

impl ToolsArgs {
    pub fn layer(&self) -> RunConfig {
        RunConfig {
            tools_files: self.tools.clone(),
            tools: (!self.only.is_empty()).then(|| ToolsChoice::Only(self.only.clone())),
            ..RunConfig::default()
        }
    }
}

impl RequestArgs {
    pub fn layer(&self) -> Result<RunConfig> {
        let mut system = self.system.clone();
        if let Some(path) = &self.system_file {
            system = Some(
                read_text(path, path)?
                    .replace("\r\n", "\n")
                    .trim_end()
                    .to_owned(),
            );
        }
        Ok(RunConfig {
            system,
            tools: self.no_tools.then_some(ToolsChoice::None),
            tool_choice: self.tool_choice.as_deref().map(Into::into),
            tool_search: self.tool_search,
            params: RequestParams {
                temperature: self.temperature,
                max_tokens: self.max_tokens,
                reasoning_effort: self.reasoning_effort.clone(),
                fields: self.set.iter().cloned().collect(),
                no_stream: self.no_stream,
            },
            schema: self.schema.as_deref().map(read_schema).transpose()?,
            verify: self.verify.clone().map(|tool| VerifyChoice {
                tool,
                approved_by: Some(DecidedBy::Option),
            }),
            context_window: self.context_window,
            ..RunConfig::default()
        })
    }
}

impl BoundsArgs {
    pub fn bounds(&self) -> Bounds {
        Bounds {
            max_steps: self.max_steps,
            max_total_tokens: self.max_total_tokens,
            max_time: self.max_time,
            max_cost: self.max_cost,
            idle_timeout: self.idle_timeout,
            retries: self.retries,
            fail_on_tool_error: self.fail_on_tool_error,
        }
    }
}

impl PolicyArgs {
    /// Builds a run's layers from these options and the other `options`.
    pub fn over(&self, options: RunConfig) -> Layers {
        Layers {
            options: RunConfig {
                deny: self.deny.clone(),
                ..options
            },
            approvals: Approvals {
                everything: self.yes,
                tools: self.allow.clone(),
                read_only: self.allow_read_only,
            },
            ..Layers::default()
        }
    }
}

impl SessionArgs {
    pub fn choice(&self) -> SessionChoice {
        if let Some(from) = self.from.clone() {
            return SessionChoice::Copy {
                from,
                name: self.session.clone(),
            };
        }
        match &self.session {
            Some(name) => SessionChoice::Named(name.clone()),
            None if self.latest => SessionChoice::Latest,
            None => SessionChoice::New,
        }
    }

    pub fn saving(&self) -> Saving {
        if self.no_save {
            Saving::Off
        } else {
            Saving::On
        }
    }
}

impl ScreenArgs {
    pub fn screen(&self) -> Screen {
        let verbosity = if self.quiet {
            Verbosity::Quiet
        } else if self.verbose {
            Verbosity::Verbose
        } else {
            Verbosity::Normal
        };
        Screen::new(self.color, verbosity)
    }
}

impl OutputArgs {
    pub fn format(&self) -> Format {
        if self.json {
            Format::Json
        } else if self.jsonl {
            Format::Jsonl
        } else {
            Format::Text
        }
    }

    pub fn mode(&self, config: &RunConfig) -> OutputMode {
        OutputMode {
            format: self.format(),
            stream: self.stream,
            raw: self.raw,
            is_data: config.schema.is_some(),
        }
    }
}

impl InputsArgs<'_> {
    /// Returns the inputs as one JSON object, each with the type that `signature` gives it. A person
    /// at a terminal is asked for those that are required and missing.
    pub async fn json(
        self,
        signature: &Signature,
        reader: &mut InputReader<'_>,
        context: &Context,
    ) -> Result<String> {
        match self.json {
            Some("-") => return reader.exact_text(Path::new("-")).await,
            Some(json) => return Ok(json.to_owned()),
            None => {}
        }
        let mut pairs = Vec::new();
        for pair in self.pairs {
            let Some(named) = pair.split_once('=') else {
                let example = signature
                    .inputs
                    .keys()
                    .next()
                    .map_or("name", String::as_str);
                return Err(Error::usage(
                    ErrorKind::InvalidArguments,
                    format!("`{pair}` has no name"),
                )
                .hint(format!("write it as {example}=…")));
            };
            pairs.push(named);
        }
        let mut arguments = typed(signature, pairs);
        // An unknown name is likely a mistyped one, which an error explains better than a question.
        let are_all_known = arguments
            .0
            .keys()
            .all(|name| signature.inputs.contains_key(name));
        for (name, input) in &signature.inputs {
            if are_all_known
                && input.required
                && !arguments.0.contains_key(name)
                && let Some(questions) = Questions::open(&context.screen, context.host())
            {
                let text = questions
                    .input(name, signature.description_of(name), input)
                    .await?;
                arguments
                    .0
                    .extend(typed(signature, [(name.as_str(), text.as_str())]).0);
            }
        }
        Ok(arguments.json().text().to_owned())
    }
}
