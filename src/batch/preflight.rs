//! A first pass over the input, which refuses a batch that would go wrong before anything is spent.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::config::BatchConfig;
use super::input::{Format, Header, Input};
use super::key::{Key, KeyScheme};
use super::output::{History, Manifest, OutputFile};
use super::prompt::PromptSource;
use super::row::{IdField, Job, Row, RowBuilder, RowError};
use crate::template::prompt_fields;
use crate::text::{clip, count, shell_word};
use crate::types::cancel::Cancellation;
use crate::types::error::{Error, ErrorKind, Result};

/// The findings of the first pass over the input.
pub struct Preflight<'a> {
    config: &'a BatchConfig,
    input: &'a Input,
    history: &'a History,
    earlier: &'a [KeyScheme],
    manifest: Option<Manifest>,
    /// Whether this run begins the manifest.
    is_manifest_new: bool,
    rows: u64,
    /// The number of rows that this run is about.
    pub chosen_rows: u64,
    /// The ids of `--rows` that no row has.
    unknown_ids: HashSet<&'a str>,
    /// The fields of all the rows, if there is a table to check.
    fields: HashSet<String>,
    /// How many of the rows are JSON objects or cells.
    readable_rows: usize,
    /// How many of the rows have a prompt.
    valid_rows: usize,
    first_error: Option<Error>,
    first_duplicate: Option<Error>,
    /// The named fields that no row has.
    missing: Vec<String>,
    /// The fields of the first row, for messages.
    columns: Vec<String>,
    /// The line of the first row that has moved to another shard.
    first_shifted: Option<u64>,
    /// The finished rows that had other settings, and how those differ.
    stale_rows: usize,
    stale_side_effects: usize,
    differences: IndexSet<String>,
    new_rows: usize,
    suspect_rows: SuspectRows,
    /// The keys of the rows that had side effects.
    keys: HashSet<Key>,
}

impl<'a> Preflight<'a> {
    /// Reads all of `input`. `earlier` lists the key schemes that `history` and `manifest` use.
    pub fn run(
        config: &'a BatchConfig,
        input: &'a Input,
        history: &'a History,
        manifest: Option<Manifest>,
        earlier: &'a [KeyScheme],
        stop: &Cancellation,
    ) -> Result<Self> {
        let mut preflight = Self {
            config,
            input,
            history,
            earlier,
            is_manifest_new: manifest.is_none(),
            manifest,
            rows: 0,
            chosen_rows: 0,
            unknown_ids: config
                .rows
                .chosen
                .iter()
                .flatten()
                .map(String::as_str)
                .collect(),
            fields: HashSet::new(),
            readable_rows: 0,
            valid_rows: 0,
            first_error: None,
            first_duplicate: None,
            missing: config.rows.named_fields(),
            columns: Vec::new(),
            first_shifted: None,
            stale_rows: 0,
            stale_side_effects: 0,
            differences: IndexSet::new(),
            new_rows: 0,
            suspect_rows: SuspectRows::default(),
            keys: HashSet::new(),
        };
        if preflight.is_manifest_new && config.output.is_some() {
            preflight.manifest = config.rows.shard.map(Manifest::new);
        }
        let mut builder = RowBuilder::new(&config.rows, earlier);
        input.read(&mut |record| {
            preflight.add(&builder.build(record));
            stop.check()
        })?;
        Ok(preflight)
    }

    fn add(&mut self, row: &Row) {
        self.chosen_rows += u64::from(row.is_chosen);
        if !self.unknown_ids.is_empty() {
            self.unknown_ids.remove(row.id.plain().trim());
        }
        if let Some(fields) = &row.fields {
            if self.config.table.is_some() {
                self.fields.extend(fields.0.keys().cloned());
            }
            if self.readable_rows == 0 {
                self.columns = fields.0.keys().cloned().collect();
            }
            self.readable_rows += 1;
            self.missing.retain(|name| fields.at(name).is_none());
        }
        match &row.job {
            Ok(job) => self.add_job(job, row),
            Err(error @ RowError::DuplicateId { .. }) => {
                self.first_duplicate
                    .get_or_insert_with(|| error.at(row.line));
            }
            Err(error) => {
                self.first_error.get_or_insert_with(|| error.at(row.line));
            }
        }
        self.suspect_rows.add(row);
        self.rows += 1;
    }

    fn add_job(&mut self, job: &Job, row: &Row) {
        self.valid_rows += 1;
        let past = self.history.past(job);
        if let Some(manifest) = &mut self.manifest {
            let mut has_shifted = manifest.place(job, self.rows);
            // Without a manifest, only the rows that have results can tell.
            if self.is_manifest_new {
                has_shifted = past.is_known && !row.is_own && !self.history.is_joined();
            }
            if has_shifted {
                self.first_shifted.get_or_insert(row.line);
            }
        }
        if past.side_effects > 0 {
            self.keys.extend(job.keys());
        }
        if !row.is_chosen || past.is_unfinished {
            return;
        }
        self.new_rows += usize::from(!past.is_known && !row.is_totals);
        if let Some(result) = past.result
            && result.is_ok
        {
            let differences = self
                .history
                .settings_of(result)
                .differences(&self.config.settings);
            if !differences.is_empty() {
                self.stale_rows += 1;
                self.stale_side_effects += past.side_effects as usize;
            }
            self.differences.extend(differences);
        }
    }

    pub fn warnings(&self) -> Vec<String> {
        match &self.input.header {
            Some(header) => self.suspect_rows.warnings(header),
            None => Vec::new(),
        }
    }

    /// Fails if the batch must not run, and otherwise saves the shard manifest.
    pub fn finish(self, output_file: Option<&OutputFile>) -> Result<()> {
        self.check_format()?;
        self.check_fields()?;
        self.check_chosen_rows()?;
        // A row that has shifted would seem to have a changed answer in the table.
        if let Some(output) = &self.config.output {
            self.check_shard(output)?;
        }
        self.check_table(output_file)?;
        let Some(output) = &self.config.output else {
            return Ok(());
        };
        self.check_settings(output)?;
        self.check_new_rows(output)?;
        match self.manifest {
            Some(manifest) => manifest.save(output),
            None => Ok(()),
        }
    }

    /// Reports an input in the wrong format as one error, instead of one for each line.
    fn check_format(&self) -> Result<()> {
        if let Some(error) = &self.first_error
            && self.readable_rows == 0
            && self.rows > 1
        {
            let message = format!("no row of the input is a JSON object; {error}");
            return Err(Error::usage(ErrorKind::Input, message)
                .hint("for a spreadsheet, give --input-format csv or tsv")
                .hint("`jq -c .` puts objects on one line each, and `jq .rows` unwraps an array"));
        }
        Ok(())
    }

    fn check_fields(&self) -> Result<()> {
        if self.readable_rows == 0 {
            return Ok(());
        }
        let rows = &self.config.rows;
        let refuse = |message: String| {
            let columns = format!("the columns are: {}", clip(&self.columns.join(", "), 1000));
            Err(Error::usage(ErrorKind::InvalidOptions, message).hint(columns))
        };
        if let IdField::Named(name) = &rows.id
            && self.missing.contains(name)
        {
            return refuse(format!("--id names `{name}`, which is no column"));
        }
        let mut file_fields = rows.files.iter().flat_map(|file| prompt_fields(file));
        if let Some(name) = file_fields.find(|name| self.missing.contains(name)) {
            return refuse(format!("-f names `{name}`, which is no column"));
        }
        let is_lines = self.input.format == Format::Jsonl;
        match (&rows.prompts, self.missing.first()) {
            (PromptSource::Template(_), Some(name)) => {
                return refuse(format!("--prompt names `{name}`, which is no column"));
            }
            (PromptSource::Template(_), None)
                if !is_lines && rows.key_scheme() == KeyScheme::Fields(Vec::new()) =>
            {
                return refuse("--prompt names no column; write one as {{name}}".to_owned());
            }
            (PromptSource::Field, Some(_)) if !is_lines => {
                let message = "there is no `prompt` column; make the prompts with \
                               --prompt 'Classify {{text}}'";
                return refuse(message.to_owned());
            }
            _ => {}
        }
        if let Some(error) = &self.first_error
            && self.valid_rows == 0
            && self.rows > 1
        {
            match rows.prompts {
                PromptSource::Template(_) => {
                    return refuse(format!("--prompt makes a prompt of no row; {error}"));
                }
                PromptSource::Task { .. } => {
                    return refuse(format!("no row has the inputs of the task; {error}"));
                }
                PromptSource::Field => {}
            }
        }
        // A column may be called `id` and mean something else, such as a customer.
        match &self.first_duplicate {
            Some(error) if matches!(rows.id, IdField::Default(_)) && !is_lines => {
                Err(error.clone())
            }
            _ => Ok(()),
        }
    }

    fn check_chosen_rows(&self) -> Result<()> {
        let mut ids = self.config.rows.chosen.iter().flatten();
        let Some(id) = ids.find(|id| self.unknown_ids.contains(id.as_str())) else {
            return Ok(());
        };
        let message = format!("--rows names `{}`, which is no row's id", clip(id, 100));
        Err(Error::usage(ErrorKind::InvalidOptions, message)
            .hint("a row without an id is named by the number of its line"))
    }

    fn check_table(&self, output_file: Option<&OutputFile>) -> Result<()> {
        let (Some(table), Some(output_file)) = (&self.config.table, output_file) else {
            return Ok(());
        };
        if table.is_printed() {
            return Ok(());
        }
        if self.rows == 0 {
            return Err(Error::usage(ErrorKind::Input, "the input has no rows")
                .hint("the table is left as it was"));
        }
        table.check_replaceable(
            self.config,
            self.input,
            &self.fields,
            self.earlier,
            output_file,
        )
    }

    fn check_shard(&self, output: &Path) -> Result<()> {
        let Some(manifest) = &self.manifest else {
            return Ok(());
        };
        let mut begun_as = manifest.shard;
        if self.is_manifest_new
            && let Some(only) = self.history.only_shard()
        {
            begun_as = only;
        }
        let name = output.to_string_lossy();
        let name = shell_word(&name);
        let error = if Some(begun_as) != self.config.rows.shard {
            let message = format!("{name} was begun as shard {begun_as}");
            Error::usage(ErrorKind::InvalidOptions, message)
                .hint(format!("go on with --shard {begun_as}"))
        } else if let Some(line) = self.first_shifted {
            let message = format!(
                "rows have shifted between the shards since {name} was begun, first on line \
                 {line}, so they could run twice"
            );
            Error::usage(ErrorKind::Input, message)
                .hint("put the rows back in their order, with the new ones at the end")
        } else {
            return Ok(());
        };
        Err(error.hint(
            "or join the outputs of all the shards with `cat` into a new FILE, and any .started \
             files into FILE.started, and run with --output FILE and no --shard",
        ))
    }

    fn check_settings(&self, output: &Path) -> Result<()> {
        if self.stale_rows == 0 || self.config.rerun.keep || self.config.rerun.redo {
            return Ok(());
        }
        let differences: Vec<&str> = self.differences.iter().map(String::as_str).collect();
        let message = format!(
            "{} has {} finished with {}",
            output.display(),
            count(self.stale_rows, "row"),
            differences.join(" and ")
        );
        let effects = count(self.stale_side_effects, "side effect");
        Err(Error::usage(ErrorKind::InvalidOptions, message).hint(format!(
            "--keep leaves those rows as they are, and --redo runs them again, repeating {effects}"
        )))
    }

    /// Refuses new rows that may be earlier ones under another id, such as `1` for `001`.
    fn check_new_rows(&self, output: &Path) -> Result<()> {
        let orphans = self.history.orphans(&self.keys);
        if orphans == 0 || self.new_rows == 0 || self.config.rerun.new_rows {
            return Ok(());
        }
        let message = format!(
            "{} has {} with side effects that no row matches now, and the input has {}",
            output.display(),
            count(orphans, "row"),
            count(self.new_rows, "new row")
        );
        Err(Error::usage(ErrorKind::NeedsRedo, message)
            .hint("if an edit changed them, as when a spreadsheet turns 001 into 1, undo it")
            .hint("if the rows are really new, add --new-rows"))
    }
}

/// Refuses an `output` or a `table` that is the input, and a table that is the output.
pub fn check_distinct(input: &File, output: Option<&Path>, table: Option<&Path>) -> Result<()> {
    let input = input.metadata().ok().filter(Metadata::is_file);
    for (option, path) in [("--output", output), ("--table", table)] {
        if let (Some(path), Some(input)) = (path, &input)
            && fs::metadata(path).is_ok_and(|other| is_same_file(input, &other))
        {
            return Err(Error::file("write", path, "it is the input")
                .hint(format!("name another file with {option}")));
        }
    }
    if let (Some(output), Some(table)) = (output, table)
        && let Some(place) = canonical_path(output)
        && Some(place) == canonical_path(table)
    {
        return Err(
            Error::file("write", table, "it is the output").hint("name another file with --table")
        );
    }
    Ok(())
}

fn is_same_file(one: &Metadata, other: &Metadata) -> bool {
    one.dev() == other.dev() && one.ino() == other.ino()
}

/// Returns the canonical path of a file, which need not exist yet.
fn canonical_path(path: &Path) -> Option<PathBuf> {
    if let Ok(real) = fs::canonicalize(path) {
        return Some(real);
    }
    let path = std::path::absolute(path).ok()?;
    let folder = fs::canonicalize(path.parent()?).ok()?;
    Some(folder.join(path.file_name()?))
}

/// Spreadsheet rows that may not be data, such as units. They get a warning and still
/// run, because dropping a row on a guess would be worse.
#[derive(Default)]
struct SuspectRows {
    has_ids: bool,
    first_without_id: Option<u64>,
}

impl SuspectRows {
    pub fn add(&mut self, row: &Row) {
        let (Ok(job), false) = (&row.job, row.is_totals) else {
            return;
        };
        if matches!(job.known_by, KeyScheme::Id(_)) {
            self.has_ids = true;
        } else {
            self.first_without_id.get_or_insert(row.line);
        }
    }

    pub fn warnings(&self, header: &Header) -> Vec<String> {
        let mut warnings = Vec::new();
        if header.title_rows > 0 {
            let line = header.line;
            warnings.push(format!("line {line} is taken as the header, below a title"));
        }
        if let Some(line) = self.first_without_id
            && self.has_ids
        {
            warnings.push(format!("line {line} has no id, and is run as a row"));
        }
        warnings
    }
}
