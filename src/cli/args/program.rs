//! The commands, with their help.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::commands::{
    AskArgs, BatchArgs, ChatArgs, CheckArgs, CompletionsArgs, ImportArgs, InitArgs, LoginArgs,
    ManArgs, ModelsArgs, ResumeArgs, RunArgs, ServeArgs, ServerArgs, SessionsAction, SessionsArgs,
    TaskArgs, TestArgs, ToolsListArgs, TrustArgs,
};
use super::groups::ScreenArgs;
use crate::ui::Format;

fn examples(lines: &[&str]) -> String {
    let heading = if lines.len() == 1 {
        "Example:"
    } else {
        "Examples:"
    };
    format!("{heading}\n  {}", lines.join("\n  "))
}

/// Turn shell commands into safe, typed, testable tools for any OpenAI-compatible model
#[derive(Parser)]
#[command(
    name = "atlas-tools",
    version,
    max_term_width = 100,
    args_override_self = true
)]
#[command(after_help = examples(&[
    "atlas-tools ask \"weather in Lagos\"",
    "atlas-tools init && atlas-tools run count_lines file=tools.toml",
]))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Run as if started in FOLDER
    #[arg(short = 'C', global = true, value_name = "FOLDER", value_hint = clap::ValueHint::DirPath)]
    pub folder: Option<PathBuf>,
    #[command(flatten)]
    pub screen: ScreenArgs,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Ask, run the tools that the model calls, and print the answer
    #[command(after_help = examples(&[
        "atlas-tools ask \"weather in Lagos\"",
        "git diff | atlas-tools ask --no-tools \"review this\"",
        "atlas-tools ask --allow 'read_*' --json \"what is in README.md?\"",
    ]))]
    Ask(AskArgs),
    /// Run a task of the tools file, or list them
    #[command(after_help = examples(&["atlas-tools task", "atlas-tools task triage id=7 --json"]))]
    Task(TaskArgs),
    /// Talk turn after turn, with line editing
    #[command(after_help = examples(&[
        "atlas-tools chat",
        "atlas-tools chat -c --allow 'read_*,list_*'",
    ]))]
    Chat(ChatArgs),
    /// Carry on a run that stopped for approval, a fault or a kill
    #[command(after_help = examples(&[
        "atlas-tools resume --approve call_1 --decline call_2",
        "atlas-tools resume plan.jsonl --approve-waiting",
    ]))]
    Resume(ResumeArgs),
    /// Run one tool with no model, or the calls of a model's message
    #[command(after_help = examples(&[
        "atlas-tools run now zone=Asia/Tokyo",
        "atlas-tools run search_files --args '{\"pattern\": \"TODO\"}'",
        "atlas-tools run --calls --yes < completion.json",
    ]))]
    Run(RunArgs),
    /// Run many prompts, from JSON or a spreadsheet
    #[command(after_help = examples(&[
        "atlas-tools batch prompts.jsonl --yes --output results.jsonl",
        "atlas-tools batch tickets.csv --no-tools --prompt 'Classify {{text}}' --table out.csv",
    ]))]
    Batch(BatchArgs),
    /// Run the tests of the tools file
    #[command(after_help = examples(&[
        "atlas-tools test",
        "atlas-tools test weather --repeat 10 -m small-model -m large-model",
        "atlas-tools test -p ollama -m small-model -p openai -m large-model",
    ]))]
    Test(TestArgs),
    /// List the tools
    #[command(after_help = examples(&[
        "atlas-tools tools",
        "atlas-tools tools --json > tools.json",
    ]))]
    Tools(ToolsListArgs),
    /// Find mistakes, and say what can run unattended
    #[command(after_help = examples(&[
        "atlas-tools check",
        "atlas-tools check -t ci.toml --allow-read-only --json",
    ]))]
    Check(CheckArgs),
    /// Write a short tools.toml to start from
    #[command(after_help = examples(&["atlas-tools init && atlas-tools test"]))]
    Init(InitArgs),
    /// Print tools made from an OpenAPI document or a host's MCP settings
    #[command(after_help = examples(&[
        "atlas-tools import openapi api.yaml > api.toml",
        "atlas-tools import mcp .vscode/mcp.json >> tools.toml",
    ]))]
    Import(ImportArgs),
    /// Trust this project's tools.toml, and all that it includes, as they now stand
    #[command(after_help = examples(&["atlas-tools trust", "atlas-tools trust --revoke"]))]
    Trust(TrustArgs),
    /// Sign in to an MCP server that asks for OAuth
    #[command(after_help = examples(&[
        "atlas-tools login tickets",
        "atlas-tools login tickets --no-browser",
    ]))]
    Login(LoginArgs),
    /// Forget the sign-in to an MCP server
    #[command(after_help = examples(&["atlas-tools logout tickets"]))]
    Logout(ServerArgs),
    /// List the provider's models, and which of them take tools
    #[command(after_help = examples(&[
        "atlas-tools models",
        "atlas-tools models -p ollama --json",
    ]))]
    Models(ModelsArgs),
    /// List, show and remove saved conversations
    #[command(after_help = examples(&[
        "atlas-tools sessions list",
        "atlas-tools sessions prune --older-than 30d",
    ]))]
    Sessions(SessionsArgs),
    /// Offer the tools to an MCP host over stdio
    #[command(after_help = examples(&["atlas-tools serve --yes -t ~/tools.toml"]))]
    Serve(ServeArgs),
    /// Print a shell's completion script
    #[command(after_help = examples(&[
        "source <(atlas-tools completions bash)",
        "atlas-tools completions fish | source",
    ]))]
    Completions(CompletionsArgs),
    /// Print the manual page
    #[command(after_help = examples(&["atlas-tools man > atlas-tools.1"]))]
    Man(ManArgs),
}

impl Command {
    /// Returns the format in which an error is reported on stdout.
    pub fn format(&self) -> Format {
        let wants_json = match self {
            Self::Ask(args) => return args.question.output.format(),
            Self::Task(args) => return args.question.output.format(),
            Self::Resume(args) => return args.output.format(),
            Self::Test(args) => args.json,
            Self::Tools(args) => args.json,
            Self::Check(args) => args.json,
            Self::Models(args) => args.json,
            Self::Sessions(args) => matches!(
                args.action,
                SessionsAction::List { json: true, .. } | SessionsAction::Show { json: true, .. }
            ),
            _ => false,
        };
        if wants_json {
            Format::Json
        } else {
            Format::Text
        }
    }
}
