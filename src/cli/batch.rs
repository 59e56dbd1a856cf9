//! `batch`: many prompts through the loop.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use clap::{Args, value_parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::context::Context;
use super::input::is_stdin;
use super::options::LoopOptions;
use super::rig::RuntimeBuilder;
use crate::batch::{Batch, Ledger, Outcome, Rows, Shard, Tally};
use crate::config::Settings;
use crate::text::count;
use crate::tool::Gate;
use crate::types::error::{Error, ErrorKind, Result, Status};
use crate::ui::BatchProgress;

#[derive(Args)]
pub struct Options {
    /// Rows such as {"id": 1, "prompt": "…"}, one a line [default: stdin]
    file: Option<PathBuf>,
    /// Make each prompt from the row's fields, as in 'Classify {{text}}'
    #[arg(long, value_name = "TEMPLATE")]
    prompt: Option<String>,
    /// How many rows run at once
    #[arg(short, long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u16).range(1..=4096))]
    jobs: u16,
    /// Append the results to FILE, and skip the rows that are ok there
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also repeat unfinished rows that had started a tool that is not read-only
    #[arg(long, requires = "output")]
    redo: bool,
    /// Take every Nth row, starting at I (from 0)
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    shared: LoopOptions,
    /// Stop each row at its first calls, and run none
    #[arg(long, help_heading = "Approval", conflicts_with = "output")]
    dry_run: bool,
}

pub async fn run(options: Options, context: &Context) -> Result<()> {
    let (settings, policy) = (
        Settings::load(&context.environment)?,
        options.shared.approval.policy()?,
    );
    let plan = RuntimeBuilder::new(options.shared.setup()?, settings, None, context).await?;
    let (input, size) = open(options.file.as_deref())?;
    let mut rig = plan.start(&options.shared.bounds, context).await?;
    rig.brief.dry_run = options.dry_run;
    let ledger = options.output.as_deref().map(Ledger::open).transpose()?;
    make_room_for(options.jobs);

    let batch = Batch {
        agent: rig.agent(&policy),
        jobs: options.jobs.into(),
        ledger: ledger.as_ref(),
        redo: options.redo,
    };
    let (progress, mut tally) = (BatchProgress::new(context.screen, size), Tally::default());
    let observe = |outcome: Option<&Outcome>, tally: &Tally| {
        outcome
            .filter(|_| ledger.is_none())
            .map_or(Ok(()), |outcome| progress.print(outcome))?;
        progress.advance(outcome, tally);
        Ok(())
    };
    let ended = batch
        .run(
            Rows::new(input, options.prompt, options.shard),
            &mut tally,
            observe,
            &context.stop,
        )
        .await;
    if !ended.as_ref().is_err_and(Error::is_closed_pipe) {
        progress.finish(&tally);
    }
    ledger.into_iter().for_each(Ledger::close);
    rig.kit.close(ended).await?;
    if tally.ok + tally.failed + tally.skipped == 0 && options.shard.is_none() {
        context.screen.warn("the input has no rows");
    }
    match tally.failed {
        0 => Ok(()),
        failed => Err(Error::new(
            Status::Failed,
            ErrorKind::RowsFailed,
            format!("{} failed", count(failed as usize, "row")),
        )
        .hint("each result's `error` says why")),
    }
}

/// The input, and its size if it has one.
fn open(path: Option<&Path>) -> Result<(Box<dyn Read + Send>, Option<u64>)> {
    let size = |stat: rustix::io::Result<rustix::fs::Stat>| {
        let stat = stat
            .ok()
            .filter(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode).is_file())?;
        stat.st_size.try_into().ok()
    };
    match path.filter(|path| !is_stdin(path)) {
        Some(path) => {
            let file = File::open(path).map_err(|cause| Error::file("read", path, cause))?;
            let size = size(rustix::fs::fstat(&file));
            Ok((Box::new(file), size))
        }
        None if path.is_none() && std::io::stdin().is_terminal() => {
            Err(Error::usage(ErrorKind::NoPrompt, "there are no rows")
                .hint("name a file of JSON Lines, or pipe it in"))
        }
        None => Ok((
            Box::new(std::io::stdin()),
            size(rustix::fs::fstat(std::io::stdin())),
        )),
    }
}

/// Each running call holds pipes open, and macOS allows only 256 files unless asked for more.
fn make_room_for(jobs: u16) {
    let (limit, wanted) = (
        getrlimit(Resource::Nofile),
        64 + u64::from(jobs) * 4 * Gate::MOST_AT_ONCE as u64,
    );
    let wanted = wanted.min(limit.maximum.unwrap_or(u64::MAX)).min(10_240);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(wanted),
                ..limit
            },
        );
    }
}
