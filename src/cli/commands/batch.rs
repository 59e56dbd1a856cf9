//! `batch`: many prompts through the loop.

use std::fs::File;
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::path::Path;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use tokio::sync::Mutex;

use crate::agent::{Agent, Budget, Decisions};
use crate::batch::{
    Batch, BatchConfig, IdField, PromptSource, RerunPolicy, RowConfig, RowCounts, Source,
    StoredSettings, Table, check_distinct, default_jobs, possible_jobs,
};
use crate::cli::args::BatchArgs;
use crate::cli::context::Context;
use crate::config::read_text;
use crate::config::tools::TaskSpec;
use crate::runtime::{Layers, Runtime, RuntimeBuilder, is_stdin, prompt_from_row};
use crate::template::prompt_fields;
use crate::text::{count, shell_words, suggest};
use crate::tool::approval::{Approver, CommandApprover};
use crate::tool::typed;
use crate::types::arguments::{Arguments, Json};
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::ui::BatchProgress;

/// Fails if any row does.
pub async fn run(args: BatchArgs, context: &Context) -> Result<()> {
    let layers = Layers {
        task: args.task.clone(),
        ..args.run.layers()?
    };
    let mut builder = RuntimeBuilder::new(layers, context.host())?;
    builder.has_cost_limit |= args.limits.budget_cost.is_some();
    builder.find_credentials().await?;
    let task = builder.task.clone();
    let shared = shared_inputs(&args, task.as_deref())?;
    let source = open_source(&args, context).await?;
    let mut runtime = builder.start().await?;
    runtime.agent_config.dry_run = args.dry_run;
    if let Some(rate) = args.limits.rate {
        runtime.set_rate(rate);
    }
    // No person is asked, as many rows run at once.
    let approver = args.run.approval.approver.clone().map(CommandApprover::new);
    let turn = Mutex::new(());
    let is_cached = Mutex::new(false);
    let mut agent = runtime.agent(approver.as_ref().map(|approver| approver as &dyn Approver));
    // Otherwise each later row would be `ok` without its calls, and a rerun would skip it.
    agent.gate.needs_servers = true;
    agent.is_cached = Some(&is_cached);
    agent.gate.turn = args.limits.jobs.is_none().then_some(&turn);
    let ended = match configure(&args, task, shared, &runtime, context) {
        Ok(config) => run_rows(config, source, agent, context).await,
        Err(error) => Err(error),
    };
    let ended = ended
        .and_then(|counts| outcome(&counts, &args).map_err(|it| it.masked(agent.gate.masker())));
    runtime.close().await;
    ended
}

async fn open_source(args: &BatchArgs, context: &Context) -> Result<Source> {
    if args.file.is_none() && std::io::stdin().is_terminal() {
        return Err(Error::usage(ErrorKind::NoPrompt, "there are no rows")
            .hint("name a file of JSON Lines, JSON, CSV or TSV, or pipe it in"));
    }
    let path = args.file.clone().filter(|path| !is_stdin(path));
    let output = args.output.clone();
    let table = args.table.clone().filter(|path| !is_stdin(path));
    let format = args.input_format;
    let encoding = args.encoding;
    let opening = move || {
        let file = open_file(path.as_deref())?;
        check_distinct(&file, output.as_deref(), table.as_deref())?;
        Source::open(file, path.as_deref(), format, encoding)
    };
    context.host().run_blocking(opening).await
}

fn open_file(path: Option<&Path>) -> Result<File> {
    let opened = match path {
        Some(path) => File::open(path),
        None => std::io::stdin()
            .as_fd()
            .try_clone_to_owned()
            .map(File::from),
    };
    opened.map_err(|cause| {
        let path = path.unwrap_or(Path::new("stdin"));
        let error = Error::file("read", path, cause);
        if path.to_string_lossy().contains('=') {
            return error.hint("name=value goes after the file, which is - for stdin");
        }
        error
    })
}

/// Reads the `name=value` arguments. They are text, unless a task gives them a type.
fn shared_inputs(args: &BatchArgs, task: Option<&TaskSpec>) -> Result<Arguments> {
    let mut pairs = Vec::new();
    for pair in &args.values {
        let Some(named) = pair.split_once('=').filter(|(name, _)| !name.is_empty()) else {
            let message = format!("`{pair}` has no name");
            return Err(Error::usage(ErrorKind::InvalidArguments, message)
                .hint("a batch reads one file; an input for every row is written name=value"));
        };
        pairs.push(named);
    }
    if let Some(task) = task {
        // After a mistyped name, every row would take the input's default.
        let mut known = Vec::from_iter(task.signature.inputs.keys().cloned());
        known.extend(args.attach.iter().flat_map(|file| prompt_fields(file)));
        for (name, _) in &pairs {
            if !known.iter().any(|it| it == name) {
                let message = format!("the task `{}` has no input `{name}`", task.name);
                return Err(Error::usage(ErrorKind::InvalidArguments, message)
                    .hint(suggest(name, known.iter().map(String::as_str))));
            }
        }
        return Ok(typed(&task.signature, pairs));
    }
    let mut texts: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for (name, text) in pairs {
        texts.entry(name).or_default().push(text);
    }
    let mut shared = Arguments::default();
    for (name, texts) in texts {
        let value = match texts[..] {
            [only] => Json::serialized(&only),
            _ => Json::serialized(&texts),
        };
        shared.0.insert(name.to_owned(), value);
    }
    Ok(shared)
}

fn configure(
    args: &BatchArgs,
    task: Option<Rc<TaskSpec>>,
    shared: Arguments,
    runtime: &Runtime,
    context: &Context,
) -> Result<BatchConfig> {
    let default = default_jobs(&runtime.config, &runtime.toolbox, |_| true);
    let wanted = args.limits.jobs.map_or(default, usize::from);
    let prompts = match (task, &args.prompt) {
        (Some(task), _) => PromptSource::Task {
            inputs: task.signature.inputs.keys().cloned().collect(),
            render: Box::new(move |row| prompt_from_row(&task, row)),
        },
        (None, Some(template)) => PromptSource::Template(template.clone()),
        (None, None) => PromptSource::Field,
    };
    Ok(BatchConfig {
        rows: RowConfig {
            prompts,
            id: IdField::from_option(args.id.as_deref()),
            shared,
            files: args.attach.clone(),
            shard: args.shard,
            chosen: chosen_ids(&args.rows)?,
        },
        jobs: possible_jobs(wanted, &runtime.toolbox, &context.screen),
        limit: args.limit,
        encoding: args.encoding,
        output: args.output.clone(),
        table: args.table.clone().map(Table::new).transpose()?,
        schema: runtime.config.schema.clone(),
        settings: StoredSettings::of(runtime),
        rerun: RerunPolicy {
            keep: args.keep,
            redo: args.redo,
            mark_done: args.mark_done,
            new_rows: args.new_rows,
        },
        decisions: Decisions {
            approve_waiting: args.approve_waiting,
            shows_changed_calls: !args.approve_waiting,
            name: args.by.clone(),
            reason: args.reason.clone(),
            hint_if_changed: Some(
                "undo the change, or review the call again in a run without --approve-waiting",
            ),
            ..Decisions::default()
        },
        decline_waiting: args.decline_waiting,
        budget: Budget::for_batch(args.limits.budget_tokens, args.limits.budget_cost),
    })
}

/// Returns the ids that the values of `--rows` name, or None if there are no such values.
fn chosen_ids(values: &[String]) -> Result<Option<IndexSet<String>>> {
    if values.is_empty() {
        return Ok(None);
    }
    let mut ids = IndexSet::new();
    for value in values {
        let list = match value.strip_prefix('@').map(Path::new) {
            Some(path) => read_text(path, path)?,
            None => value.replace(',', "\n"),
        };
        ids.extend(list.split(['\n', '\r']).map(|id| id.trim().to_owned()));
    }
    ids.shift_remove("");
    if ids.is_empty() {
        return Err(
            Error::usage(ErrorKind::InvalidOptions, "--rows names no row")
                .hint("give ids with commas between them, or @FILE with one on each line"),
        );
    }
    Ok(Some(ids))
}

async fn run_rows(
    config: BatchConfig,
    source: Source,
    agent: Agent<'_>,
    context: &Context,
) -> Result<RowCounts> {
    let is_sharded = config.rows.shard.is_some();
    let batch = Batch::prepare(config, source, context.host()).await?;
    for warning in batch.warnings() {
        context.screen.warn(warning);
    }
    let progress = BatchProgress::new(context.screen, batch.row_count());
    let counts = batch.run(agent, progress, context.host()).await?;
    if counts.rows() == 0 && !is_sharded {
        context.screen.warn("the input has no rows");
    }
    Ok(counts)
}

/// Fails if any row is unfinished, and says how to go on.
fn outcome(counts: &RowCounts, args: &BatchArgs) -> Result<()> {
    let verb = if counts.waiting == 1 { "waits" } else { "wait" };
    let rows = count(counts.waiting as usize, "row");
    let waiting = format!("{rows} {verb} for approval");
    let mut error = if counts.failed > 0 {
        let mut message = format!("{} failed", count(counts.failed as usize, "row"));
        if counts.waiting > 0 {
            message += &format!(", and {waiting}");
        }
        Error::failed(ErrorKind::RowsFailed, message).hint("each result's `error` says why")
    } else if counts.waiting > 0 {
        Error::new(Status::NeedsApproval, ErrorKind::NeedsApproval, waiting)
    } else {
        return Ok(());
    };
    if counts.redo_repeats > 0 {
        let effects = count(counts.redo_repeats as usize, "side effect");
        error = error.hint(format!(
            "--redo runs the rows that are `needs_redo`, and would repeat {effects}"
        ));
        if !args.rows.is_empty() {
            error = error.hint("name only those in --rows, or it runs the finished ones again too");
        }
    }
    if counts.waiting > 0 {
        error.hints.extend(approval_hints(args));
    }
    Err(error)
}

/// Explains what to do about the rows that wait for approval.
fn approval_hints(args: &BatchArgs) -> Vec<String> {
    if args.output.is_none() {
        let hint = "with --output FILE they are kept, to be reviewed and then run with \
                    --approve-waiting";
        return vec![hint.to_owned()];
    }
    let mut words = vec!["atlas-tools".to_owned()];
    // What these have begun goes on without them.
    let spent = [
        "--redo",
        "--mark-done",
        "--approve-waiting",
        "--decline-waiting",
    ];
    let mut given = std::env::args_os().skip(1);
    while let Some(word) = given.next() {
        let word = word.to_string_lossy().into_owned();
        if word == "--reason" {
            given.next();
        } else if !spent.contains(&word.as_str()) && !word.starts_with("--reason=") {
            words.push(word);
        }
    }
    if args.approve_waiting || args.decline_waiting {
        let command = shell_words(&words);
        return vec![format!(
            "these calls are new, and can be approved once this has shown them: {command}"
        )];
    }
    let options_end = words.iter().position(|word| word == "--");
    words.insert(
        options_end.unwrap_or(words.len()),
        "--approve-waiting".to_owned(),
    );
    let review = match &args.table {
        Some(table) if is_stdin(table) => "read their calls in the `waiting` field".to_owned(),
        Some(table) => format!(
            "read their calls in the `waiting` column of {}",
            table.display()
        ),
        None => "add --table plan.csv to read their calls in a spreadsheet".to_owned(),
    };
    vec![
        review,
        "editing the table chooses no rows: use --rows, or leave them out of the input".to_owned(),
        format!("to run just these calls: {}", shell_words(&words)),
    ]
}
