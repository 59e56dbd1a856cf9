//! The groups of options that commands share.
//!
//! The structs have no doc comments, since clap would take them for the command's description.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ColorChoice, ValueHint, value_parser};
use clap_complete::ArgValueCandidates;
use serde_json::Value;

use super::completions::{provider_names, session_names, tool_names};
use super::input;
use crate::config::{Api, Selection, globs, parse_duration};
use crate::provider::{RequestParams, RetryPolicy};
use crate::session::Setup;
use crate::tool::Policy;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::ToolChoice;
use crate::ui::{Format, OutputMode, Screen, Verbosity};

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct ScreenOptions {
    /// Show only the result and errors
    #[arg(short, long, global = true, overrides_with = "verbose")]
    quiet: bool,
    /// Also show requests, results and reasoning
    #[arg(short, long, global = true)]
    verbose: bool,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputOptions {
    /// Print one JSON object, on failure too
    #[arg(long, conflicts_with_all = ["jsonl", "stream"])]
    pub json: bool,
    /// Print events as JSON Lines, as they happen
    #[arg(long)]
    pub jsonl: bool,
    /// Send text to a pipe as it arrives
    #[arg(long)]
    stream: bool,
    /// Do not render Markdown
    #[arg(long)]
    raw: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Provider")]
pub struct ProviderOptions {
    /// A preset, or a provider from config.toml
    #[arg(short, long, value_name = "NAME", add = ArgValueCandidates::new(provider_names))]
    provider: Option<String>,
    /// The address of an OpenAI-compatible server
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url)]
    base_url: Option<String>,
    /// The variable that holds the key
    #[arg(long, value_name = "NAME")]
    api_key_env: Option<String>,
    /// Chat Completions, or the Responses API
    #[arg(long)]
    api: Option<Api>,
}

#[derive(Args)]
#[command(next_help_heading = "Provider")]
pub struct ModelOptions {
    /// The model
    #[arg(short, long, value_name = "NAME")]
    model: Option<String>,
    #[command(flatten)]
    provider: ProviderOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Request")]
pub struct RequestOptions {
    /// The system prompt, in place of the tools file's
    #[arg(short, long, value_name = "TEXT")]
    system: Option<String>,
    /// The sampling temperature
    #[arg(long, value_name = "NUMBER", value_parser = parse_temperature)]
    temperature: Option<f64>,
    /// The most tokens in one reply
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    max_tokens: Option<u64>,
    /// Such as low, medium or high
    #[arg(long, value_name = "LEVEL")]
    reasoning_effort: Option<String>,
    /// Any other field of the request; null removes one
    #[arg(long, value_name = "KEY=JSON", value_parser = parse_field)]
    set: Vec<(String, Value)>,
    /// A JSON Schema that the answer must meet
    #[arg(long, value_name = "FILE|JSON", value_hint = ValueHint::FilePath)]
    schema: Option<String>,
    /// Ask for whole replies
    #[arg(long)]
    no_stream: bool,
    /// auto, none, required, or a tool's name
    #[arg(long, value_name = "CHOICE", help_heading = "Tools", add = ArgValueCandidates::new(tool_names))]
    tool_choice: Option<String>,
    /// Offer no tools
    #[arg(long, help_heading = "Tools", conflicts_with_all = ["tools", "only"])]
    no_tools: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Tools")]
pub struct ToolsOptions {
    /// A tools file, in place of those that are found; repeatable
    #[arg(short, long, value_name = "FILE")]
    pub tools: Vec<PathBuf>,
    /// Use only the tools that match
    #[arg(long, value_name = "GLOB,…", value_delimiter = ',', add = ArgValueCandidates::new(tool_names))]
    pub only: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Approval")]
pub struct ApprovalOptions {
    /// Run every call without asking
    #[arg(short, long)]
    yes: bool,
    /// Run the tools that match without asking
    #[arg(long, value_name = "GLOB,…", value_delimiter = ',', add = ArgValueCandidates::new(tool_names))]
    allow: Vec<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Sessions")]
pub struct SessionOptions {
    /// Continue this folder's latest session
    #[arg(short = 'c', long = "continue", conflicts_with = "session")]
    pub latest: bool,
    /// Start or continue the session of this name
    #[arg(long, value_name = "NAME", add = ArgValueCandidates::new(session_names))]
    pub session: Option<String>,
    /// Save no session
    #[arg(long)]
    pub no_save: bool,
    /// Also write the log to FILE
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Bounds")]
pub struct BoundsOptions {
    /// The most replies in one run
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(1..))]
    pub max_steps: u32,
    /// The most tokens in one run, in and out
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub max_total_tokens: Option<u64>,
    /// The longest that one run may take, such as 2m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub max_time: Option<Duration>,
    /// The longest that the server may be silent
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = parse_duration)]
    idle_timeout: Duration,
    /// How often a failed request is sent again
    #[arg(long, value_name = "N", default_value_t = 3)]
    retries: u32,
    /// End with exit 1 when a tool fails
    #[arg(long)]
    pub fail_on_tool_error: bool,
}

// What every command that drives the loop with one model takes.
#[derive(Args)]
pub struct LoopOptions {
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    pub tools: ToolsOptions,
    #[command(flatten)]
    request: RequestOptions,
    #[command(flatten)]
    pub approval: ApprovalOptions,
    #[command(flatten)]
    pub bounds: BoundsOptions,
}

pub fn format(json: bool, jsonl: bool) -> Format {
    match (json, jsonl) {
        (true, _) => Format::Json,
        (_, true) => Format::Jsonl,
        _ => Format::Text,
    }
}

impl ScreenOptions {
    pub fn screen(&self) -> Screen {
        let verbosity = match (self.quiet, self.verbose) {
            (true, _) => Verbosity::Quiet,
            (_, true) => Verbosity::Verbose,
            _ => Verbosity::Normal,
        };
        Screen::new(self.color, verbosity)
    }
}

impl OutputOptions {
    pub fn mode(&self, setup: &Setup) -> OutputMode {
        OutputMode {
            format: format(self.json, self.jsonl),
            stream: self.stream,
            raw: self.raw,
            data: setup.schema.is_some(),
        }
    }
}

impl ProviderOptions {
    /// An empty value is what a script passes for a variable that is not set.
    pub fn selection(&self, model: Option<&String>) -> Selection {
        let given = |value: Option<&String>| value.filter(|text| !text.trim().is_empty()).cloned();
        Selection {
            provider: given(self.provider.as_ref()),
            // Not so here: the prompt would go to another provider than was meant.
            base_url: self.base_url.clone(),
            api_key_env: given(self.api_key_env.as_ref()),
            model: given(model),
            api: self.api,
        }
    }
}

impl ModelOptions {
    pub fn selection(&self) -> Selection {
        self.provider.selection(self.model.as_ref())
    }
}

impl RequestOptions {
    /// What the options alone ask for.
    pub fn setup(&self, provider: Selection, tools: &ToolsOptions) -> Result<Setup> {
        let tuning = RequestParams {
            temperature: self.temperature,
            max_tokens: self.max_tokens,
            reasoning_effort: self.reasoning_effort.clone(),
            fields: self.set.iter().cloned().collect(),
            no_stream: self.no_stream,
        };
        let tool_choice = match self.tool_choice.as_deref() {
            None | Some("auto") => ToolChoice::Auto,
            Some("none") => ToolChoice::None,
            Some("required") => ToolChoice::Required,
            Some(name) => ToolChoice::Named(name.to_owned()),
        };
        Ok(Setup {
            provider,
            system: self.system.clone(),
            tools_files: tools.tools.clone(),
            no_tools: self.no_tools,
            only: tools.only.clone(),
            tool_choice,
            tuning,
            schema: self.schema.as_deref().map(input::schema).transpose()?,
            ..Setup::default()
        })
    }
}

impl LoopOptions {
    pub fn setup(&self) -> Result<Setup> {
        self.request.setup(self.model.selection(), &self.tools)
    }
}

impl ApprovalOptions {
    pub fn policy(&self) -> Result<Policy> {
        let allowed = (!self.allow.is_empty())
            .then(|| name_globs("--allow", &self.allow))
            .transpose()?;
        Ok(Policy {
            everything: self.yes,
            allowed,
        })
    }
}

impl BoundsOptions {
    pub fn patience(&self) -> RetryPolicy {
        RetryPolicy {
            idle: self.idle_timeout,
            retries: self.retries,
        }
    }
}

pub fn name_globs(option: &str, patterns: &[String]) -> Result<globset::GlobSet> {
    globs(patterns).map_err(|cause| {
        Error::usage(ErrorKind::InvalidOptions, format!("{option}: {cause}"))
            .hint("list names or globs with commas, such as 'weather,read_*'")
    })
}

fn parse_temperature(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("expected a number from 0 up")
}

/// A plain word needs no quotes, but broken JSON is not passed off as a string.
fn parse_field(text: &str) -> Result<(String, Value), String> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.is_empty())
        .ok_or("expected KEY=JSON, such as seed=7")?;
    match serde_json::from_str(value) {
        Err(cause) if value.trim_start().starts_with(['{', '[', '"']) => {
            Err(format!("the value is not JSON: {cause}"))
        }
        parsed => Ok((key.to_owned(), parsed.unwrap_or_else(|_| value.into()))),
    }
}
