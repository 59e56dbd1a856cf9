//! The commands, with their help.

use clap::{Parser, Subcommand};

use super::options::{ScreenOptions, format};
use super::{
    ask, batch, chat, check, completions, import, manual, models, project, resume, run, serve,
    sessions, test, tools,
};
use crate::ui::Format;

/// Turn shell commands into safe, typed, testable tools for any OpenAI-compatible model
#[derive(Parser)]
#[command(
    name = "atlas-tools",
    version,
    max_term_width = 100,
    args_override_self = true
)]
#[command(
    after_help = "Examples:\n  atlas-tools ask \"weather in Lagos\"\n  atlas-tools init && atlas-tools run now zone=UTC"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub screen: ScreenOptions,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Ask, run the tools that the model calls, and print the answer
    #[command(
        after_help = "Examples:\n  atlas-tools ask \"weather in Lagos\"\n  git diff | atlas-tools ask --no-tools \"review this\"\n  \
        atlas-tools ask --allow 'read_*' --json \"what is in README.md?\""
    )]
    Ask(ask::Options),
    /// Talk turn after turn, with line editing
    #[command(
        after_help = "Examples:\n  atlas-tools chat\n  atlas-tools chat -c --allow 'read_*,list_*'"
    )]
    Chat(chat::Options),
    /// Carry on a run that stopped for approval, a fault or a kill
    #[command(
        after_help = "Examples:\n  atlas-tools resume --allow deploy\n  atlas-tools resume plan.jsonl --yes"
    )]
    Resume(resume::Options),
    /// Run one tool with no model, or the calls of a model's message
    #[command(
        after_help = "Examples:\n  atlas-tools run now zone=Asia/Tokyo\n  atlas-tools run search_files --args '{\"pattern\": \"TODO\"}'\n  \
        atlas-tools run --calls --yes < completion.json"
    )]
    Run(run::Options),
    /// Run many prompts: JSON Lines in, JSON Lines out
    #[command(
        after_help = "Examples:\n  atlas-tools batch prompts.jsonl --yes --output results.jsonl\n  \
        atlas-tools batch --no-tools --prompt 'Classify {{text}}' < tickets.jsonl"
    )]
    Batch(batch::Options),
    /// Run the tests of the tools file
    #[command(
        after_help = "Examples:\n  atlas-tools test\n  atlas-tools test weather --repeat 10 -m small-model -m large-model"
    )]
    Test(test::Options),
    /// List the tools
    #[command(
        after_help = "Examples:\n  atlas-tools tools\n  atlas-tools tools --json > tools.json"
    )]
    Tools(tools::Options),
    /// Validate the tools and settings, and say which are in force
    #[command(after_help = "Examples:\n  atlas-tools check\n  atlas-tools check -t ci.toml")]
    Check(check::Options),
    /// Write a tools.toml with the starter tools
    #[command(after_help = "Example:\n  atlas-tools init && atlas-tools tools")]
    Init,
    /// Print tools made from an OpenAPI document or a host's MCP settings
    #[command(
        after_help = "Examples:\n  atlas-tools import openapi api.yaml > api.toml\n  \
        atlas-tools import mcp .vscode/mcp.json >> tools.toml"
    )]
    Import(import::Options),
    /// Trust this project's tools.toml as it now stands
    #[command(after_help = "Examples:\n  atlas-tools trust\n  atlas-tools trust --revoke")]
    Trust(project::TrustOptions),
    /// List the provider's models, and which of them take tools
    #[command(
        after_help = "Examples:\n  atlas-tools models\n  atlas-tools models -p ollama --json"
    )]
    Models(models::Options),
    /// List, show and remove saved conversations
    #[command(
        after_help = "Examples:\n  atlas-tools sessions list\n  atlas-tools sessions prune --older-than 30d"
    )]
    Sessions(sessions::Options),
    /// Offer the tools to an MCP host over stdio
    #[command(after_help = "Example:\n  atlas-tools serve --yes -t ~/tools.toml")]
    Serve(serve::Options),
    /// Print a shell's completion script
    #[command(
        after_help = "Examples:\n  source <(atlas-tools completions bash)\n  atlas-tools completions fish | source"
    )]
    Completions(completions::Options),
    /// Print the manual page
    #[command(after_help = "Example:\n  atlas-tools man > atlas-tools.1")]
    Man(manual::Options),
}

impl Command {
    /// The form in which a failure is to be told on stdout.
    pub fn format(&self) -> Format {
        match self {
            Self::Ask(ask::Options { output, .. })
            | Self::Resume(resume::Options { output, .. }) => format(output.json, output.jsonl),
            Self::Test(test::Options { json, .. })
            | Self::Tools(tools::Options { json, .. })
            | Self::Models(models::Options { json, .. }) => format(*json, false),
            Self::Sessions(options) => format(options.json(), false),
            _ => Format::Text,
        }
    }
}
