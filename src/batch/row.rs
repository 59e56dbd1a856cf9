//! Turns the input's records into rows that have a prompt and keys.

use std::collections::HashMap;

use indexmap::IndexSet;

use super::attachment::Attachment;
use super::input::{Header, Input, Record};
use super::key::{Key, KeyScheme, id_in, row_key, used_value};
use super::prompt::PromptSource;
use super::shard::Shard;
use crate::runtime::{Decimals, TaskRow};
use crate::secrets::find_mask;
use crate::template::{fill_prompt, prompt_fields};
use crate::text::clip;
use crate::types::arguments::{Arguments, Json};
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::message::Prompt;

/// Which field holds a row's id.
#[derive(Clone, Debug, PartialEq)]
pub enum IdField {
    /// `id`, as the header spells it. Rows need not have it.
    Default(String),
    /// The field that `--id` names.
    Named(String),
    /// The rows have no id.
    None,
}

impl IdField {
    /// Reads the value of `--id`, where `''` means that there is no id.
    pub fn from_option(option: Option<&str>) -> Self {
        match option.map(str::trim) {
            None => Self::Default("id".to_owned()),
            Some("") => Self::None,
            Some(name) => Self::Named(name.to_owned()),
        }
    }

    /// Uses a column such as `ID` as the id, if `--id` is not given and no column is called `id`.
    pub fn follow_header(&mut self, input: &Input) {
        if let (Self::Default(name), Some(Header { columns, .. })) = (self, &input.header)
            && !columns.iter().any(|it| it.name == *name)
            && let Some(column) = columns.iter().find(|it| it.name.eq_ignore_ascii_case(name))
        {
            name.clone_from(&column.name);
        }
    }

    pub(super) fn name(&self) -> Option<&str> {
        match self {
            Self::Default(name) | Self::Named(name) => Some(name),
            Self::None => None,
        }
    }
}

/// How the input's records are to be understood.
pub struct RowConfig {
    pub prompts: PromptSource,
    pub id: IdField,
    /// The inputs that every row is given. They are part of its prompt, but not of its identity.
    pub shared: Arguments,
    /// The templates of the paths of the files to attach.
    pub files: Vec<String>,
    pub shard: Option<Shard>,
    /// The ids of the only rows to run.
    pub chosen: Option<IndexSet<String>>,
}

impl RowConfig {
    /// Returns a row's fields with the shared inputs, which replace those of the same name.
    pub(super) fn inputs_of(&self, fields: &Arguments) -> Arguments {
        let mut inputs = fields.clone();
        inputs.0.extend(self.shared.0.clone());
        inputs
    }

    /// Returns the fields that the prompt and the attached files are made from.
    fn used_fields(&self) -> Vec<String> {
        let mut names = IndexSet::<String>::from_iter(self.prompts.fields());
        names.extend(self.files.iter().flat_map(|file| prompt_fields(file)));
        names.into_iter().collect()
    }

    /// Returns the key scheme for rows without an id: the fields that reach the model.
    pub(super) fn key_scheme(&self) -> KeyScheme {
        if self.prompts.takes_whole_row() {
            KeyScheme::AllFields
        } else {
            KeyScheme::Fields(self.used_fields())
        }
    }

    /// Returns whether a row's prompt can differ from an earlier one only in its wording, given
    /// the masked fields that the row had `then`.
    pub(super) fn has_same_values(&self, then: &Arguments, now: &Arguments) -> bool {
        let mut names = match self.key_scheme() {
            KeyScheme::Fields(names) => names,
            _ => now.0.keys().cloned().collect(),
        };
        // Such a row's own field is the wording.
        if matches!(self.prompts, PromptSource::Field) {
            names.remove(0);
        }
        names.extend(self.shared.0.keys().cloned());
        let now = &self.inputs_of(now);
        names.iter().all(|name| {
            let value = |row: &Arguments| used_value(row, name).map(|value| value.plain());
            value(then).is_none_or(|old| find_mask(&old).is_some() || Some(old) == value(now))
        })
    }

    fn attachments(&self, fields: &Arguments) -> Result<Vec<Attachment>, String> {
        let mut attachments = Vec::new();
        for template in &self.files {
            let path = fill_prompt(template, fields)?;
            if path.trim().is_empty() {
                return Err(format!("the row names no file for -f {template}"));
            }
            let is_from_row = path != *template;
            attachments.push(Attachment { path, is_from_row });
        }
        Ok(attachments)
    }

    /// Returns the fields that the options or the prompt need from the input.
    pub fn named_fields(&self) -> Vec<String> {
        let mut names = self.used_fields();
        names.retain(|name| self.shared.at(name).is_none());
        if let IdField::Named(name) = &self.id {
            names.push(name.clone());
        }
        names
    }
}

pub struct Row {
    /// The row's own id, or else its line.
    pub id: Json,
    pub line: u64,
    /// `None` for a line that is no JSON object.
    pub fields: Option<Arguments>,
    /// What to run, or why the row cannot run.
    pub job: Result<Job, RowError>,
    /// Whether it belongs to this shard. Without shards, every row does.
    pub is_own: bool,
    /// Whether it belongs to this shard, and `--rows` does not leave it out.
    pub is_chosen: bool,
    /// Whether it looks like the totals of a spreadsheet.
    pub is_totals: bool,
    pub decimals: Decimals,
}

pub enum RowError {
    Invalid(String),
    DuplicateId { id: Json, first_line: u32 },
}

impl RowError {
    pub fn at(&self, line: u64) -> Error {
        let error =
            |problem| Error::usage(ErrorKind::InvalidRow, format!("line {line}: {problem}"));
        match self {
            Self::Invalid(problem) => error(problem.clone()),
            Self::DuplicateId { id, first_line } => {
                let id = clip(id.text(), 100);
                error(format!("duplicate id {id}: line {first_line} has it too"))
                    .hint("name a field that is unique with --id FIELD, or none with --id ''")
            }
        }
    }
}

/// The part of a valid row that is run and remembered.
pub struct Job {
    pub prompt: Prompt,
    pub files: Vec<Attachment>,
    /// The digest of the prompt, the files' paths and the shared inputs.
    pub prompt_digest: Key,
    pub known_by: KeyScheme,
    /// The row's key, and then the keys that earlier runs may have given it.
    keys: Vec<Key>,
}

impl Job {
    /// Returns the key under which this run records the row.
    pub fn key(&self) -> Key {
        self.keys[0]
    }

    /// Returns every key under which the row may have been recorded.
    pub fn keys(&self) -> &[Key] {
        &self.keys
    }
}

/// The rows so far that share an identity.
struct Occurrences {
    count: u32,
    first_line: u32,
}

/// Makes the rows of one pass over the input. It must get every record, in order.
pub struct RowBuilder<'a> {
    config: &'a RowConfig,
    by_prompt: KeyScheme,
    /// The key schemes that earlier runs used.
    earlier: &'a [KeyScheme],
    seen: HashMap<Key, Occurrences>,
    rows: u64,
}

impl<'a> RowBuilder<'a> {
    /// Starts a pass. Rows also get a key under each of the `earlier` schemes.
    pub fn new(config: &'a RowConfig, earlier: &'a [KeyScheme]) -> Self {
        Self {
            config,
            by_prompt: config.key_scheme(),
            earlier,
            seen: HashMap::new(),
            rows: 0,
        }
    }

    pub fn build(&mut self, record: Record) -> Row {
        let Record {
            line,
            fields,
            is_totals,
            decimals,
        } = record;
        let is_own = self.config.shard.is_none_or(|shard| shard.takes(self.rows));
        self.rows += 1;
        let job = match &fields {
            Ok(fields) => self.job(TaskRow { fields, decimals }, line),
            Err(problem) => Err(RowError::Invalid(problem.clone())),
        };
        let fields = fields.ok();
        let id = match fields.as_ref().and_then(|fields| self.id_of(fields)) {
            Some((_, id)) => id,
            None => Json::of(&line.into()),
        };
        let chosen = self.config.chosen.as_ref();
        Row {
            is_chosen: is_own && chosen.is_none_or(|ids| ids.contains(id.plain().trim())),
            id,
            line,
            fields,
            job,
            is_own,
            is_totals,
            decimals,
        }
    }

    fn id_of(&self, fields: &Arguments) -> Option<(&'a str, Json)> {
        let name = self.config.id.name()?;
        Some((name, id_in(fields, name)?))
    }

    fn job(&mut self, row: TaskRow, line: u64) -> Result<Job, RowError> {
        let fields = row.fields;
        let id = self.id_of(fields);
        let known_by = match &id {
            Some((name, _)) => KeyScheme::Id((*name).to_owned()),
            None => self.by_prompt.clone(),
        };
        let inputs = self.config.inputs_of(fields);
        let prompt = self.config.prompts.render(TaskRow {
            fields: &inputs,
            ..row
        });

        let mut keys = Vec::new();
        let others = self.earlier.iter().filter(|way| **way != known_by);
        for way in [&known_by].into_iter().chain(others) {
            let Some(identity) =
                way.identity(fields, prompt.as_ref().ok().map(|it| it.text.as_str()))
            else {
                continue;
            };
            // Rows with an id are counted apart, so that adding one changes no other row's key.
            let counted_as = Key::of(format!("{way:?} {} {identity}", id.is_some()));
            let seen = self.seen.entry(counted_as).or_insert(Occurrences {
                count: 0,
                first_line: u32::try_from(line).unwrap_or(u32::MAX),
            });
            if let Some((_, id)) = &id
                && *way == known_by
                && seen.count > 0
            {
                return Err(RowError::DuplicateId {
                    id: id.clone(),
                    first_line: seen.first_line,
                });
            }
            keys.push(row_key(&identity, seen.count));
            seen.count = seen.count.saturating_add(1);
        }

        if let IdField::Named(name) = &self.config.id
            && fields.at(name).is_none()
        {
            let problem = format!("the row has no field `{name}`, which --id names");
            return Err(RowError::Invalid(problem));
        }
        let prompt = prompt.map_err(RowError::Invalid)?;
        let files = self
            .config
            .attachments(&inputs)
            .map_err(RowError::Invalid)?;
        let mut prompt_digest = Key::of(&prompt.text);
        for file in &files {
            prompt_digest = prompt_digest.with(Key::of(&file.path));
        }
        if !self.config.shared.0.is_empty() {
            prompt_digest = prompt_digest.with(Key::of(self.config.shared.json().canonical()));
        }
        Ok(Job {
            prompt_digest,
            prompt,
            files,
            known_by,
            keys,
        })
    }
}
