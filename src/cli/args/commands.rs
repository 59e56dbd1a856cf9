//! The options of each command.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgGroup, Args, Subcommand, ValueEnum, value_parser};
use clap_complete::ArgValueCandidates;
use encoding_rs::Encoding;
use strum::VariantNames;

use super::groups::{
    ApprovalArgs, BatchLimitsArgs, BoundsArgs, LoopArgs, ModelArgs, OutputArgs, PolicyArgs,
    ProviderArgs, RequestArgs, SessionArgs, ToolsArgs,
};
use super::tested_models::TestedModelsArgs;
use crate::batch::{Format, Shard};
use crate::cli::candidates::{
    server_names, session_names, task_inputs, task_names, tool_inputs, tool_names,
};

// What `ask` and `task` share.
#[derive(Args)]
pub struct QuestionArgs {
    /// Attach a text file, a PDF or an image; repeatable
    #[arg(short, long, value_name = "FILE", help_heading = "Request")]
    pub file: Vec<PathBuf>,
    /// The encoding of stdin and of attached text, such as windows-1252
    #[arg(long, value_name = "LABEL", help_heading = "Request")]
    #[arg(default_value = "utf-8", value_parser = parse_encoding)]
    pub encoding: &'static Encoding,
    /// Begin with an OpenAI messages array
    #[arg(long, value_name = "FILE|-", help_heading = "Request")]
    pub messages: Option<PathBuf>,
    /// Do not read stdin
    #[arg(long, help_heading = "Request")]
    pub no_stdin: bool,
    #[command(flatten)]
    pub run: LoopArgs,
    /// Show the first calls, and run none
    #[arg(long, help_heading = "Approval")]
    pub dry_run: bool,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    pub session: SessionArgs,
    /// Take the model's side from a recording; the tools really run
    #[arg(long, value_name = "FILE", help_heading = "Sessions")]
    #[arg(conflicts_with_all = ["latest", "session", "from", "record"])]
    pub replay: Option<PathBuf>,
}

#[derive(Args)]
pub struct AskArgs {
    /// What to ask. Piped stdin is added to it
    #[arg(allow_negative_numbers = true)]
    pub prompt: Vec<String>,
    #[command(flatten)]
    pub question: QuestionArgs,
}

#[derive(Args)]
pub struct TaskArgs {
    /// `--help` came with a task's name.
    #[arg(skip)]
    pub describe: bool,
    /// The task. Without one, they are listed
    #[arg(add = ArgValueCandidates::new(task_names))]
    pub name: Option<String>,
    /// Its inputs; a repeated name makes an array
    #[arg(value_name = "NAME=VALUE", add = ArgValueCandidates::new(task_inputs))]
    pub values: Vec<String>,
    /// Its inputs as one JSON object
    #[arg(
        long,
        value_name = "JSON|-",
        conflicts_with = "values",
        requires = "name"
    )]
    pub args: Option<String>,
    #[command(flatten)]
    pub question: QuestionArgs,
}

#[derive(Args)]
pub struct ChatArgs {
    /// Attach a text file, a PDF or an image to the first message; repeatable
    #[arg(short, long, value_name = "FILE", help_heading = "Request")]
    pub file: Vec<PathBuf>,
    #[command(flatten)]
    pub run: LoopArgs,
    /// Do not render Markdown
    #[arg(long, help_heading = "Output")]
    pub raw: bool,
    #[command(flatten)]
    pub session: SessionArgs,
}

#[derive(Args)]
pub struct ResumeArgs {
    /// A session's name, or the path of a log [default: this folder's latest session]
    #[arg(add = ArgValueCandidates::new(session_names))]
    pub session: Option<String>,
    /// Run these waiting calls, and no others
    #[arg(
        long,
        value_name = "ID,…",
        value_delimiter = ',',
        help_heading = "Approval"
    )]
    pub approve: Vec<String>,
    /// Do not run these waiting calls; the model is told
    #[arg(
        long,
        value_name = "ID,…",
        value_delimiter = ',',
        help_heading = "Approval"
    )]
    pub decline: Vec<String>,
    /// Why the calls are declined, for the model
    #[arg(
        long,
        value_name = "TEXT",
        requires = "decline",
        help_heading = "Approval"
    )]
    pub reason: Option<String>,
    /// Who is deciding, for the record
    #[arg(long, value_name = "NAME", help_heading = "Approval")]
    pub by: Option<String>,
    /// Run all the calls that are waiting now, and no later one
    #[arg(long, help_heading = "Approval")]
    pub approve_waiting: bool,
    #[command(flatten)]
    pub run: LoopArgs,
    /// Show the next calls, and run none
    #[arg(long, help_heading = "Approval")]
    pub dry_run: bool,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct RunArgs {
    /// `--help` came with a tool's name.
    #[arg(skip)]
    pub describe: bool,
    /// The tool, which runs without a prompt for approval
    #[arg(required_unless_present = "calls", add = ArgValueCandidates::new(tool_names))]
    pub tool: Option<String>,
    /// Its inputs; a repeated name makes an array
    #[arg(value_name = "NAME=VALUE", add = ArgValueCandidates::new(tool_inputs))]
    pub values: Vec<String>,
    /// Its inputs as one JSON object
    #[arg(long, value_name = "JSON|-", conflicts_with = "values")]
    pub args: Option<String>,
    /// Read an assistant message or a completion on stdin, and print the tool messages
    #[arg(long, conflicts_with_all = ["tool", "args"])]
    pub calls: bool,
    #[command(flatten)]
    pub tools: ToolsArgs,
    #[command(flatten)]
    pub approval: ApprovalArgs,
    /// Show the tool's command, and do not run it
    #[arg(long, help_heading = "Approval", conflicts_with = "calls")]
    pub dry_run: bool,
    /// With --calls, end with exit 1 when a tool fails
    #[arg(long, help_heading = "Bounds")]
    pub fail_on_tool_error: bool,
}

#[derive(Args)]
#[command(mut_args = bound_for_a_row)]
pub struct BatchArgs {
    /// The rows: JSON Lines, a JSON array, CSV or TSV [default: stdin]
    pub file: Option<PathBuf>,
    /// An input for every row; a repeated name makes an array
    #[arg(value_name = "NAME=VALUE")]
    pub values: Vec<String>,
    /// The format of the rows [default: by the file's extension, or else JSON]
    #[arg(long, value_name = "FORMAT", value_parser = format_parser())]
    #[arg(help_heading = "Rows and prompts")]
    pub input_format: Option<Format>,
    /// The encoding of the rows and of attached text, such as windows-1252
    #[arg(long, value_name = "LABEL", default_value = "utf-8", value_parser = parse_encoding)]
    #[arg(help_heading = "Rows and prompts")]
    pub encoding: &'static Encoding,
    /// Attach a file to each row, or the one that a row names, as in '{{scan}}'; repeatable
    #[arg(short = 'f', long = "file", value_name = "FILE")]
    #[arg(help_heading = "Rows and prompts")]
    pub attach: Vec<String>,
    /// Make each prompt from the row's fields, as in 'Classify {{text}}'
    #[arg(long, value_name = "TEMPLATE")]
    #[arg(help_heading = "Rows and prompts")]
    pub prompt: Option<String>,
    /// Run this task for each row, with the row's fields as its inputs
    #[arg(long, value_name = "NAME", conflicts_with = "prompt")]
    #[arg(add = ArgValueCandidates::new(task_names))]
    #[arg(help_heading = "Rows and prompts")]
    pub task: Option<String>,
    /// The field that identifies a row, or '' for none [default: id]
    #[arg(long, value_name = "FIELD")]
    #[arg(help_heading = "Rows and prompts")]
    pub id: Option<String>,
    /// Run only the rows with these ids, or with those on the lines of FILE
    #[arg(long, value_name = "ID,…|@FILE")]
    #[arg(help_heading = "Choosing rows")]
    pub rows: Vec<String>,
    /// Start at most N rows
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    #[arg(help_heading = "Choosing rows")]
    pub limit: Option<u64>,
    /// Take every Nth row, starting at I (from 0)
    #[arg(long, value_name = "I/N")]
    #[arg(help_heading = "Choosing rows")]
    pub shard: Option<Shard>,
    /// Append the results to FILE, and carry on from those that are there
    #[arg(short, long, value_name = "FILE")]
    #[arg(help_heading = "Results and reruns")]
    pub output: Option<PathBuf>,
    /// Write the rows with their answers to a .csv, .tsv or .jsonl file at the end; - prints JSON Lines in place of the results
    #[arg(long, value_name = "FILE")]
    #[arg(help_heading = "Results and reruns")]
    pub table: Option<PathBuf>,
    /// Keep the rows that were finished with other settings, or another wording of the prompt
    #[arg(long, requires = "output")]
    #[arg(help_heading = "Results and reruns")]
    pub keep: bool,
    /// Repeat side effects where a row needs it, and finished rows that have other settings or are in --rows
    #[arg(long, requires = "output")]
    #[arg(help_heading = "Results and reruns")]
    pub redo: bool,
    /// Run new rows even though earlier rows with side effects have left the input
    #[arg(long, requires = "output")]
    #[arg(help_heading = "Results and reruns")]
    pub new_rows: bool,
    /// Run the waiting calls that an earlier run has shown
    #[arg(long, requires = "output")]
    #[arg(help_heading = "Deciding waiting and interrupted calls")]
    pub approve_waiting: bool,
    /// Do not run the waiting calls that an earlier run has shown; the model is told
    #[arg(long, requires = "output", conflicts_with = "approve_waiting")]
    #[arg(help_heading = "Deciding waiting and interrupted calls")]
    pub decline_waiting: bool,
    /// Why the calls are declined, for the model
    #[arg(
        long,
        value_name = "TEXT",
        requires = "decline_waiting",
        conflicts_with = "approve_waiting"
    )]
    #[arg(help_heading = "Deciding waiting and interrupted calls")]
    pub reason: Option<String>,
    /// Tell the model that the interrupted calls of --rows took effect, and go on without running them
    #[arg(long, requires_all = ["output", "rows"], conflicts_with = "redo")]
    #[arg(help_heading = "Deciding waiting and interrupted calls")]
    pub mark_done: bool,
    /// Who is deciding, for the record
    #[arg(long, value_name = "NAME")]
    #[arg(help_heading = "Deciding waiting and interrupted calls")]
    pub by: Option<String>,
    #[command(flatten)]
    pub run: LoopArgs,
    /// Stop each row at its first calls, and run none
    #[arg(long, help_heading = "Approval", conflicts_with_all = ["output", "table"])]
    pub dry_run: bool,
    #[command(flatten)]
    pub limits: BatchLimitsArgs,
}

/// Rewords an option that bounds a run, since in a batch each row is one.
fn bound_for_a_row(option: Arg) -> Arg {
    if option.get_help_heading() != Some("Bounds") {
        return option;
    }
    let help = option.get_help().map(ToString::to_string);
    let help = help.unwrap_or_default().replace("one run", "one row");
    option.help(help).help_heading("Limits for each row")
}

#[derive(Args)]
#[command(mut_args = limit_for_tests)]
pub struct TestArgs {
    /// Run only the tests whose names hold one of these
    #[arg(value_name = "NAME")]
    pub names: Vec<String>,
    /// Run each test N times
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub repeat: u32,
    /// The encoding of the files of cases, such as windows-1252
    #[arg(long, value_name = "LABEL", default_value = "utf-8", value_parser = parse_encoding)]
    pub encoding: &'static Encoding,
    /// Compare with an earlier --json report, and fail if this run is worse beyond chance
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Make the recordings that are missing or stale, from a live model
    #[arg(long, conflicts_with = "repeat")]
    pub record: bool,
    /// Write a JUnit report
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub junit: Option<PathBuf>,
    /// Print one JSON object, on failure too
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    #[command(flatten)]
    pub models: TestedModelsArgs,
    #[command(flatten)]
    pub tools: ToolsArgs,
    #[command(flatten)]
    pub request: RequestArgs,
    #[command(flatten)]
    pub approval: ApprovalArgs,
    #[command(flatten)]
    pub bounds: BoundsArgs,
    #[command(flatten)]
    pub limits: BatchLimitsArgs,
}

/// Rewords the limits of a batch for `test`, whose rows are cases.
fn limit_for_tests(option: Arg) -> Arg {
    if option.get_help_heading() != Some("Limits for the whole batch") {
        return option;
    }
    let mut help = option
        .get_help()
        .map(ToString::to_string)
        .unwrap_or_default();
    if option.get_id() == "jobs" {
        help = "How many cases run at once [default: 8 for a test with `cases`, or else 1]".into();
    }
    option
        .help(help.replace("new row", "new case"))
        .help_heading("Limits for all the tests")
}

#[derive(Args)]
pub struct ToolsListArgs {
    /// List the tools that best match QUERY, as tool search ranks them
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true)]
    pub search: Option<String>,
    /// Print the `tools` array of a request
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    #[command(flatten)]
    pub tools: ToolsArgs,
}

#[derive(Args)]
pub struct CheckArgs {
    /// Print one JSON object, on failure too
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    #[command(flatten)]
    pub tools: ToolsArgs,
    #[command(flatten)]
    pub policy: PolicyArgs,
    #[command(flatten)]
    pub model: ModelArgs,
}

#[derive(Args)]
pub struct ImportArgs {
    #[command(subcommand)]
    pub source: ImportSource,
}

#[derive(Subcommand)]
pub enum ImportSource {
    /// Print HTTP tools for the operations of an OpenAPI 3 or Swagger 2 document
    #[command(
        after_help = "Example:\n  atlas-tools import openapi api.yaml --only 'list*' > api.toml"
    )]
    Openapi {
        /// The document, in JSON or YAML
        #[arg(value_name = "FILE|-")]
        file: PathBuf,
        /// Keep only the tools whose names match
        #[arg(long, value_name = "GLOB,…", value_delimiter = ',')]
        only: Vec<String>,
        /// The server's address, in place of the document's own
        #[arg(long, value_name = "URL")]
        base_url: Option<String>,
        /// A header for every tool, in which ${NAME} is a variable; repeatable
        #[arg(long, value_name = "'NAME: VALUE'")]
        header: Vec<String>,
    },
    /// Print the MCP servers of a desktop host's or an editor's settings
    #[command(after_help = "Example:\n  atlas-tools import mcp .vscode/mcp.json >> tools.toml")]
    Mcp {
        /// The settings, in JSON
        #[arg(value_name = "FILE|-")]
        file: PathBuf,
    },
}

#[derive(Args)]
pub struct InitArgs {
    /// Write tools.example.toml's tour of the format, with the starter tools
    #[arg(long)]
    pub full: bool,
}

#[derive(Args)]
pub struct ServerArgs {
    /// The server, as named in its `[mcp.NAME]` table
    #[arg(add = ArgValueCandidates::new(server_names))]
    pub server: String,
    /// A tools file, in place of those that are found; repeatable
    #[arg(short, long, value_name = "FILE")]
    pub tools: Vec<PathBuf>,
}

#[derive(Args)]
pub struct LoginArgs {
    #[command(flatten)]
    pub server: ServerArgs,
    /// Only print the address to open, and read the resulting address from stdin
    #[arg(long)]
    pub no_browser: bool,
}

#[derive(Args)]
pub struct TrustArgs {
    /// Take the trust back
    #[arg(long)]
    pub revoke: bool,
}

#[derive(Args)]
pub struct ModelsArgs {
    /// Print a JSON array; `tool_calling` is true, false or null
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    #[command(flatten)]
    pub provider: ProviderArgs,
}

#[derive(Args)]
pub struct SessionsArgs {
    #[command(subcommand)]
    pub action: SessionsAction,
}

#[derive(Subcommand)]
pub enum SessionsAction {
    /// List the sessions, newest first, with their outcomes and costs
    List {
        /// Logs, or folders of logs, in place of the saved sessions
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a conversation: the question, each call, what waits for approval, and the answer
    Show {
        /// A session's name, or the path of a log [default: this folder's latest session]
        #[arg(add = ArgValueCandidates::new(session_names))]
        session: Option<String>,
        /// Also show every message, command and output, and who decided each call
        #[arg(long)]
        full: bool,
        /// Print Markdown, for a job summary or a ticket
        #[arg(long)]
        markdown: bool,
        /// Print an OpenAI messages array
        #[arg(long, conflicts_with = "markdown")]
        json: bool,
        /// Print a [[tests]] entry that repeats the run, with its results as mocks
        #[arg(long, conflicts_with_all = ["markdown", "json", "full"])]
        test: bool,
    },
    /// Remove sessions by name
    Rm {
        /// The sessions
        #[arg(required = true, add = ArgValueCandidates::new(session_names))]
        sessions: Vec<String>,
    },
    /// Remove old sessions
    #[command(group = ArgGroup::new("which").required(true).multiple(true))]
    Prune {
        /// Those not written for this long, such as 30d
        #[arg(long, value_name = "TIME", group = "which", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
        /// All but the newest N
        #[arg(long, value_name = "N", group = "which")]
        keep: Option<usize>,
        /// Only list what would be removed
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Args)]
pub struct ServeArgs {
    #[command(flatten)]
    pub tools: ToolsArgs,
    #[command(flatten)]
    pub approval: ApprovalArgs,
}

#[derive(Args)]
pub struct CompletionsArgs {
    /// The shell
    pub shell: Shell,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

#[derive(Args)]
pub struct ManArgs {
    /// Print the JSON Schema of the tools file instead, for editors
    #[arg(long, conflicts_with = "markdown")]
    pub schema: bool,
    /// Print it as Markdown
    #[arg(long)]
    pub markdown: bool,
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::VARIANTS).try_map(|name| name.parse::<Format>())
}

fn parse_encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("expected the name of an encoding, such as windows-1252, shift_jis or utf-16le")
}
