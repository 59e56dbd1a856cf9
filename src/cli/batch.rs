//! `batch`: many prompts through the loop.

use std::fs::File;
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use strum::VariantNames;

use super::context::Context;
use super::input::is_stdin;
use super::options::LoopOptions;
use super::rig::{Runtime, RuntimeBuilder};
use crate::agent::Agent;
use crate::batch::{
    Batch, BatchConfig, Budget, Format, IdField, PromptSource, RerunPolicy, RerunSettings,
    RowConfig, Shard, Source, Table, check_distinct, fit_width,
};
use crate::config::Settings;
use crate::provider::Rate;
use crate::text::count;
use crate::types::error::{Error, ErrorKind, Result};
use crate::ui::BatchProgress;

/// The options of `batch`.
#[derive(Args)]
pub struct Options {
    /// The rows: JSON Lines, a JSON array, CSV or TSV [default: stdin]
    file: Option<PathBuf>,
    /// The format of the rows [default: by the file's extension, or else JSON]
    #[arg(long, value_name = "FORMAT", value_parser = format_parser())]
    input_format: Option<Format>,
    /// Make each prompt from the row's fields, as in 'Classify {{text}}'
    #[arg(long, value_name = "TEMPLATE")]
    prompt: Option<String>,
    /// The field that identifies a row, or '' for none [default: id]
    #[arg(long, value_name = "FIELD")]
    id: Option<String>,
    /// How many rows run at once
    #[arg(short, long, value_name = "N", default_value_t = 8)]
    #[arg(value_parser = value_parser!(u16).range(1..=4096))]
    jobs: u16,
    /// Send at most so many requests, as in 50/s or 3000/m
    #[arg(long, value_name = "N/UNIT")]
    rate: Option<Rate>,
    /// Begin no new row once this run has used N tokens
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    budget_tokens: Option<u64>,
    /// Begin no new row once this run has cost DOLLARS
    #[arg(long, value_name = "DOLLARS", value_parser = parse_dollars)]
    budget_cost: Option<f64>,
    /// Append the results to FILE, and skip the rows that are ok there
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write the rows with their answers to a .csv, .tsv or .jsonl file at the end
    #[arg(long, value_name = "FILE")]
    table: Option<PathBuf>,
    /// Keep the rows that were finished with another schema, system prompt, task or model
    #[arg(long, requires = "output")]
    keep: bool,
    /// Repeat rows that need it even if they had side effects, and those with other settings
    #[arg(long, requires = "output")]
    redo: bool,
    /// Take every Nth row, starting at I (from 0)
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    shared: LoopOptions,
    /// Stop each row at its first calls, and run none
    #[arg(long, help_heading = "Approval", conflicts_with_all = ["output", "table"])]
    dry_run: bool,
}

/// Runs the batch. It fails if any row does.
pub async fn run(options: Options, context: &Context) -> Result<()> {
    let settings = Settings::load(&context.environment)?;
    let policy = options.shared.approval.policy()?;
    let builder = RuntimeBuilder::new(options.shared.setup()?, settings, None, context).await?;
    let source = open_source(&options, context).await?;
    let mut runtime = builder.start(&options.shared.bounds, context).await?;
    runtime.brief.dry_run = options.dry_run;
    if let Some(rate) = options.rate {
        runtime.set_rate(rate);
    }
    let ended = match configure(&options, &runtime, context) {
        Ok(config) => run_rows(config, source, runtime.agent(&policy), context).await,
        Err(error) => Err(error),
    };
    runtime.kit.close(ended).await
}

async fn open_source(options: &Options, context: &Context) -> Result<Source> {
    if options.file.is_none() && std::io::stdin().is_terminal() {
        return Err(Error::usage(ErrorKind::NoPrompt, "there are no rows")
            .hint("name a file of JSON Lines, JSON, CSV or TSV, or pipe it in"));
    }
    let path = options.file.clone().filter(|path| !is_stdin(path));
    let output = options.output.clone();
    let table = options.table.clone();
    let format = options.input_format;
    let opening = move || {
        let file = open_file(path.as_deref())?;
        check_distinct(&file, output.as_deref(), table.as_deref())?;
        Source::open(file, path.as_deref(), format)
    };
    context.aside(opening).await
}

/// Opens the file at `path`, or else stdin.
fn open_file(path: Option<&Path>) -> Result<File> {
    let opened = match path {
        Some(path) => File::open(path),
        None => std::io::stdin()
            .as_fd()
            .try_clone_to_owned()
            .map(File::from),
    };
    opened.map_err(|cause| Error::file("read", path.unwrap_or(Path::new("stdin")), cause))
}

fn configure(options: &Options, runtime: &Runtime, context: &Context) -> Result<BatchConfig> {
    let jobs = fit_width(options.jobs.into(), &runtime.kit.toolbox);
    if jobs < options.jobs.into() {
        context.screen.warn(&format!(
            "the limit on open files allows -j {jobs}, not {}; raise it with `ulimit -n`",
            options.jobs
        ));
    }
    let prompts = match &options.prompt {
        Some(template) => PromptSource::Template(template.clone()),
        None => PromptSource::Field,
    };
    Ok(BatchConfig {
        rows: RowConfig {
            prompts,
            id: IdField::from_option(options.id.as_deref()),
            shard: options.shard,
        },
        jobs,
        output: options.output.clone(),
        table: options.table.clone().map(Table::new).transpose()?,
        settings: RerunSettings {
            model: runtime.model.name().to_owned(),
            system: runtime.brief.system.clone(),
            schema: runtime.setup.schema.clone(),
            task: None,
        },
        rerun: RerunPolicy {
            keep: options.keep,
            redo: options.redo,
        },
        budget: Budget {
            tokens: options.budget_tokens,
            dollars: options.budget_cost,
        },
    })
}

async fn run_rows(
    config: BatchConfig,
    source: Source,
    agent: Agent<'_>,
    context: &Context,
) -> Result<()> {
    let is_sharded = config.rows.shard.is_some();
    let batch = Batch::prepare(config, source, &context.stop).await?;
    for warning in batch.warnings() {
        context.screen.warn(warning);
    }
    let progress = BatchProgress::new(context.screen, batch.row_count());
    let tally = batch.run(agent, progress, &context.stop).await?;
    if tally.rows() == 0 && !is_sharded {
        context.screen.warn("the input has no rows");
    }
    if tally.failed > 0 {
        let message = format!("{} failed", count(tally.failed as usize, "row"));
        return Err(
            Error::failed(ErrorKind::RowsFailed, message).hint("each result's `error` says why")
        );
    }
    Ok(())
}

fn format_parser() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::VARIANTS).try_map(|name| name.parse::<Format>())
}

fn parse_dollars(text: &str) -> Result<f64, &'static str> {
    match text.trim_start_matches('$').parse::<f64>() {
        Ok(dollars) if dollars.is_finite() && dollars > 0.0 => Ok(dollars),
        _ => Err("expected dollars above 0, such as 2.50"),
    }
}
