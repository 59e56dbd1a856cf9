//! A batch from start to end: open, check, run, and write the table.

use std::cell::{Cell, RefCell};

use indexmap::IndexSet;

use super::config::BatchConfig;
use super::input::{Input, Source};
use super::key::KeyScheme;
use super::output::{History, Manifest, OutputFile};
use super::preflight::Preflight;
use super::progress::{Observer, ObserverHandle, RowCounts};
use super::row::RowBuilder;
use super::runner::Runner;
use super::table::Results;
use crate::agent::Agent;
use crate::runtime::Host;
use crate::types::error::{Error, Result};

/// A batch that has passed its checks, and of which no row has run.
pub struct Batch {
    config: BatchConfig,
    rows: Rows,
    output_file: Option<RefCell<OutputFile>>,
    /// The key schemes that earlier runs used.
    earlier: Vec<KeyScheme>,
    warnings: Vec<String>,
}

enum Rows {
    /// They run as they arrive.
    Streamed(Source),
    /// They have been checked, and `count` of them are chosen.
    Checked { input: Input, count: u64 },
}

impl Batch {
    /// Opens the output, and checks the input against it.
    pub async fn prepare(mut config: BatchConfig, source: Source, host: Host<'_>) -> Result<Self> {
        let mut output_file = None;
        let mut manifest = None;
        if let Some(output) = &config.output {
            output_file = Some(OutputFile::open(output)?);
            manifest = Manifest::load(output)?;
        } else if config.table.is_some() {
            output_file = Some(OutputFile::temporary()?);
        }
        let no_history = History::default();
        let history = output_file
            .as_ref()
            .map_or(&no_history, OutputFile::history);
        let mut earlier: IndexSet<KeyScheme> = history.key_schemes().cloned().collect();
        if let Some(manifest) = &manifest {
            earlier.extend(manifest.key_schemes().cloned());
        }
        let earlier: Vec<KeyScheme> = earlier.into_iter().collect();

        let needs_every_row = config.table.is_some()
            || manifest.is_some()
            || (config.rows.shard.is_some() && config.output.is_some())
            || history.has_other_settings(&config.settings)
            || config.rows.chosen.is_some()
            || (history.has_side_effects() && !config.rerun.new_rows);
        let mut warnings = Vec::new();
        let rows = if source.is_stream() && !needs_every_row {
            Rows::Streamed(source)
        } else {
            let wanted = config.rows.named_fields();
            let input = host
                .run_blocking(move || source.into_input(&wanted))
                .await?;
            config.rows.id.follow_header(&input);
            let preflight = Preflight::run(
                &config,
                &input,
                history,
                manifest,
                &earlier,
                host.cancellation,
            )?;
            let count = preflight.chosen_rows;
            warnings = preflight.warnings();
            preflight.finish(output_file.as_ref())?;
            Rows::Checked { input, count }
        };
        Ok(Self {
            config,
            rows,
            output_file: output_file.map(RefCell::new),
            earlier,
            warnings,
        })
    }

    /// Returns how many rows there are, unless they are still arriving.
    pub fn row_count(&self) -> Option<u64> {
        match self.rows {
            Rows::Streamed(_) => None,
            Rows::Checked { count, .. } => Some(count),
        }
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Runs the rows, and then writes the table however they ended. Rows that fail are counted;
    /// an error is what stopped the whole batch.
    pub async fn run(
        self,
        agent: Agent<'_>,
        observer: impl Observer,
        host: Host<'_>,
    ) -> Result<RowCounts> {
        let config = &self.config;
        let (records, input) = match self.rows {
            Rows::Streamed(source) => (source.into_records()?, None),
            Rows::Checked { input, .. } => (input.records()?, Some(input)),
        };
        let progress = ObserverHandle::start(observer)?;
        let runner = Runner {
            config,
            agent,
            output_file: self.output_file.as_ref(),
            progress: &progress,
            host,
            budget: RefCell::new(config.budget),
            counts: Cell::default(),
        };
        let builder = RowBuilder::new(&config.rows, &self.earlier);
        let mut ended = runner.run(records, builder).await;
        let counts = runner.counts.get();

        if let Some(output_file) = self.output_file.map(RefCell::into_inner) {
            if let (Some(table), Some(input)) = (&config.table, &input) {
                let results = Results {
                    input,
                    config,
                    earlier: &self.earlier,
                    output_file: &output_file,
                    agent,
                };
                // With no output, an earlier table may hold the only copy of its answers.
                let has_no_answers = config.output.is_none() && counts.ok == 0;
                if table.is_printed() {
                    let printed = table.print(&results, &progress).await;
                    ended = with_table(ended, printed);
                } else if ended.is_err() && has_no_answers && table.exists() {
                    ended = ended.map_err(|error| error.hint("the earlier table is unchanged"));
                } else {
                    ended = with_table(ended, table.write(&results));
                }
            }
            output_file.close();
        }
        if !ended.as_ref().is_err_and(Error::is_closed_pipe) {
            progress.call(move |it| it.finish(&counts)).await?;
        }
        ended.map(|()| counts)
    }
}

fn with_table(rows: Result<()>, table: Result<()>) -> Result<()> {
    match (rows, table) {
        (Ok(()), table) => table,
        (Err(error), Ok(())) => Err(error),
        (Err(error), Err(table)) => Err(error.hint(table.message)),
    }
}
