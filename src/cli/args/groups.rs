//! The groups of options that commands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ColorChoice, ValueHint, value_parser};
use clap_complete::ArgValueCandidates;
use serde_json::Value;

use crate::cli::candidates::{provider_names, session_names, tool_names};
use crate::config::{Api, ToolSearch, parse_dollars, parse_duration};
use crate::provider::Rate;

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct ScreenArgs {
    /// Show only the result and errors
    #[arg(short, long, global = true, overrides_with = "verbose")]
    pub quiet: bool,
    /// Also show requests, results and reasoning
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Print one JSON object, on failure too
    #[arg(long, conflicts_with_all = ["jsonl", "stream"])]
    pub json: bool,
    /// Print events as JSON Lines, as they happen
    #[arg(long)]
    pub jsonl: bool,
    /// Send text to a pipe as it arrives
    #[arg(long)]
    pub stream: bool,
    /// Do not render Markdown
    #[arg(long)]
    pub raw: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Provider")]
pub struct ProviderArgs {
    /// A preset, or a provider from config.toml
    #[arg(short, long, value_name = "NAME", add = ArgValueCandidates::new(provider_names))]
    pub provider: Option<String>,
    /// The server's address
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url)]
    pub base_url: Option<String>,
    /// The variable that holds the key
    #[arg(long, value_name = "NAME")]
    pub api_key_env: Option<String>,
    /// Chat Completions, Responses, or Anthropic's Messages
    #[arg(long)]
    pub api: Option<Api>,
}

#[derive(Args)]
#[command(next_help_heading = "Provider")]
pub struct ModelArgs {
    /// The model
    #[arg(short, long, value_name = "NAME")]
    pub model: Option<String>,
    /// A provider that takes over in an outage, or when the credit is spent; repeatable
    #[arg(long, value_name = "PROVIDER", add = ArgValueCandidates::new(provider_names))]
    pub fallback: Vec<String>,
    #[command(flatten)]
    pub provider: ProviderArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Request")]
pub struct RequestArgs {
    /// The system prompt, in place of the tools file's
    #[arg(short, long, value_name = "TEXT")]
    pub system: Option<String>,
    /// Read the system prompt from FILE
    #[arg(long, value_name = "FILE", conflicts_with = "system")]
    pub system_file: Option<PathBuf>,
    /// The sampling temperature
    #[arg(long, value_name = "NUMBER", value_parser = parse_temperature)]
    pub temperature: Option<f64>,
    /// The most tokens in one reply
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub max_tokens: Option<u64>,
    /// Such as low, medium or high
    #[arg(long, value_name = "LEVEL")]
    pub reasoning_effort: Option<String>,
    /// The model's window in tokens, in place of what its server says
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub context_window: Option<u64>,
    /// Any other field of the request; null removes one
    #[arg(long, value_name = "KEY=JSON", value_parser = parse_field)]
    pub set: Vec<(String, Value)>,
    /// A JSON Schema that the answer must meet
    #[arg(long, value_name = "FILE|JSON", value_hint = ValueHint::FilePath)]
    pub schema: Option<String>,
    /// Ask for whole replies
    #[arg(long)]
    pub no_stream: bool,
    /// auto, none, required, or a tool's name
    #[arg(long, value_name = "CHOICE", help_heading = "Tools")]
    #[arg(add = ArgValueCandidates::new(tool_names))]
    pub tool_choice: Option<String>,
    /// When to offer the best matches and a search, in place of every tool [default: auto]
    #[arg(long, value_name = "WHEN", help_heading = "Tools")]
    pub tool_search: Option<ToolSearch>,
    /// Offer no tools
    #[arg(long, help_heading = "Tools", conflicts_with = "only")]
    pub no_tools: bool,
    /// Run this tool when the model has answered, and go on until it succeeds
    #[arg(long, value_name = "TOOL", help_heading = "Tools")]
    #[arg(add = ArgValueCandidates::new(tool_names))]
    pub verify: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Tools")]
pub struct ToolsArgs {
    /// A tools file, in place of those that are found; repeatable
    #[arg(short, long, value_name = "FILE")]
    pub tools: Vec<PathBuf>,
    /// Use only the tools that match; !GLOB leaves tools out
    #[arg(long, value_name = "GLOB,…", value_delimiter = ',')]
    #[arg(add = ArgValueCandidates::new(tool_names))]
    pub only: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Approval")]
pub struct PolicyArgs {
    /// Run every call without asking, unless a rule asks or denies
    #[arg(short, long)]
    pub yes: bool,
    /// Run the tools that match without asking
    #[arg(long, value_name = "GLOB,…", value_delimiter = ',')]
    #[arg(add = ArgValueCandidates::new(tool_names))]
    pub allow: Vec<String>,
    /// Run the read-only tools of trusted files without asking
    #[arg(long)]
    pub allow_read_only: bool,
    /// Never run the tools that match
    #[arg(long, value_name = "GLOB,…", value_delimiter = ',')]
    #[arg(add = ArgValueCandidates::new(tool_names))]
    pub deny: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Approval")]
pub struct ApprovalArgs {
    #[command(flatten)]
    pub policy: PolicyArgs,
    /// Ask this command, and not a person: it reads the call, and exits 0 for yes or 1 for no
    // An empty script would exit 0, and so approve everything.
    #[arg(long, value_name = "COMMAND", value_parser = parse_script)]
    pub approver: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Sessions")]
pub struct SessionArgs {
    /// Continue this folder's latest session
    #[arg(short = 'c', long = "continue", conflicts_with = "session")]
    pub latest: bool,
    /// Start or continue the session of this name
    #[arg(long, value_name = "NAME", add = ArgValueCandidates::new(session_names))]
    pub session: Option<String>,
    /// Start a new session from a copy of this session's or log's conversation
    #[arg(long, value_name = "NAME|PATH", conflicts_with = "latest")]
    #[arg(add = ArgValueCandidates::new(session_names))]
    pub from: Option<String>,
    /// Save no session
    #[arg(long)]
    pub no_save: bool,
    /// Also write the log to FILE
    #[arg(long, value_name = "FILE")]
    pub record: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Bounds")]
pub struct BoundsArgs {
    /// The most replies in one run [default: 20]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub max_steps: Option<u32>,
    /// The most tokens in one run, in and out
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub max_total_tokens: Option<u64>,
    /// The most that one run may cost
    #[arg(long, value_name = "DOLLARS", value_parser = parse_dollars)]
    pub max_cost: Option<f64>,
    /// The longest that one run may take, such as 2m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub max_time: Option<Duration>,
    /// The longest that the server may be silent [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub idle_timeout: Option<Duration>,
    /// How often a failed request is sent again [default: 3]
    #[arg(long, value_name = "N")]
    pub retries: Option<u32>,
    /// End with exit 1 when a tool fails
    #[arg(long)]
    pub fail_on_tool_error: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Limits for the whole batch")]
pub struct BatchLimitsArgs {
    /// How many rows run at once [default: 8, or 1 with --verify or a tool that writes files]
    #[arg(short, long, value_name = "N", value_parser = value_parser!(u16).range(1..=4096))]
    pub jobs: Option<u16>,
    /// Send at most so many requests, as in 50/s or 3000/m
    #[arg(long, value_name = "N/UNIT")]
    pub rate: Option<Rate>,
    /// Begin no new row once this run has used N tokens
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub budget_tokens: Option<u64>,
    /// Begin no new row once this run has cost DOLLARS
    #[arg(long, value_name = "DOLLARS", value_parser = parse_dollars)]
    pub budget_cost: Option<f64>,
}

// What every command that drives the loop with one model takes.
#[derive(Args)]
pub struct LoopArgs {
    #[command(flatten)]
    pub model: ModelArgs,
    #[command(flatten)]
    pub tools: ToolsArgs,
    #[command(flatten)]
    pub request: RequestArgs,
    #[command(flatten)]
    pub approval: ApprovalArgs,
    #[command(flatten)]
    pub bounds: BoundsArgs,
}

// The inputs of a tool or a task, in either of their spellings.
#[derive(Clone, Copy)]
pub struct InputsArgs<'a> {
    pub pairs: &'a [String],
    pub json: Option<&'a str>,
}

fn parse_temperature(text: &str) -> Result<f64, &'static str> {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() && number >= 0.0 => Ok(number),
        _ => Err("expected a number from 0 up"),
    }
}

fn parse_script(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        Err("expected a command")
    } else {
        Ok(text.to_owned())
    }
}

/// Parses `NAME=VALUE`. A plain word needs no quotes, but malformed JSON is an error.
fn parse_field(text: &str) -> Result<(String, Value), String> {
    let Some((key, written)) = text.split_once('=').filter(|(key, _)| !key.is_empty()) else {
        return Err("expected KEY=JSON, such as seed=7".into());
    };
    let value = match serde_json::from_str(written) {
        Ok(value) => value,
        Err(cause) if written.trim_start().starts_with(['{', '[', '"']) => {
            return Err(format!("the value is not JSON: {cause}"));
        }
        Err(_) => written.into(),
    };
    Ok((key.to_owned(), value))
}
