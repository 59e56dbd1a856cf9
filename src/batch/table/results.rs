//! Looks up the result of each input row.

use std::collections::HashSet;

use super::earlier::EarlierTable;
use crate::agent::Agent;
use crate::batch::config::BatchConfig;
use crate::batch::input::Input;
use crate::batch::key::KeyScheme;
use crate::batch::output::{OutputFile, StoredAnswer, Unfinished};
use crate::batch::row::{Row, RowBuilder};
use crate::session::review_digest;
use crate::text::visible;
use crate::types::arguments::{Arguments, Json};
use crate::types::call::Detail;
use crate::types::error::{Error, Result, Status};

/// The status of a row that has no result for its present prompt and settings.
const PENDING: &str = "pending";

/// What a table is made from.
pub struct Results<'a> {
    pub input: &'a Input,
    pub config: &'a BatchConfig,
    pub earlier: &'a [KeyScheme],
    pub output_file: &'a OutputFile,
    pub agent: Agent<'a>,
}

#[derive(Default)]
pub struct TableRow {
    pub input: Arguments,
    pub status: String,
    /// The answer, unless it is an object.
    pub answer: Option<Json>,
    /// The fields of an answer that is an object.
    pub data: Arguments,
    /// The cells of its answer in the earlier table, by title, if it has no answer now.
    pub kept: Arguments,
    pub waiting: Option<String>,
    pub error: Option<String>,
}

impl Results<'_> {
    /// Reads the whole input to collect the names of its fields.
    pub(super) fn fields(&self) -> Result<HashSet<String>> {
        let mut names = HashSet::new();
        self.input.read(&mut |record| {
            names.extend(record.fields.unwrap_or_default().0.into_keys());
            Ok(())
        })?;
        Ok(names)
    }

    /// Passes each line of the table to `visit`, in the order of the input.
    pub(super) fn read(
        &self,
        earlier: &EarlierTable,
        mut visit: impl FnMut(TableRow) -> Result<()>,
    ) -> Result<()> {
        let mut builder = RowBuilder::new(&self.config.rows, self.earlier);
        self.input.read(&mut |record| {
            let row = builder.build(record);
            let mut line = self.outcome(&row)?;
            line.input = row.fields.unwrap_or_default();
            if line.status != Status::Ok.to_string() {
                let kept = earlier.answer_for(self.input, &line.input);
                line.kept = kept.map_err(Error::output)?;
            }
            visit(line)
        })
    }

    fn outcome(&self, row: &Row) -> Result<TableRow> {
        let job = match &row.job {
            Ok(job) => job,
            Err(error) => {
                let error = error.at(row.line).masked(self.agent.gate.masker());
                return Ok(TableRow {
                    status: error.status.to_string(),
                    error: Some(error_text(&error.kind.to_string(), &error.in_full())),
                    ..TableRow::default()
                });
            }
        };
        let output_file = self.output_file;
        let past = output_file.history().past(job);
        let unfinished = output_file.unfinished(job, &past)?;
        let mut offset = None;
        if unfinished.is_none() {
            offset = output_file.finished(row, &past, self.config)?;
        }
        let failure = past.result.filter(|result| !result.is_ok);
        let mut line = match offset.or(failure.map(|result| result.offset)) {
            Some(offset) => TableRow::from(output_file.answer_at(offset)?),
            None => TableRow {
                status: PENDING.to_owned(),
                ..TableRow::default()
            },
        };
        if let Some(unfinished) = unfinished
            && (line.status == Status::NeedsApproval.to_string() || is_approvable(&unfinished))
        {
            line.waiting = Some(self.waiting_calls(&unfinished));
        }
        Ok(line)
    }

    /// Describes the calls that approving a row would run, one on each line. The files' own
    /// account of them is not used, since it may have been edited.
    fn waiting_calls(&self, unfinished: &Unfinished) -> String {
        let calls = match self.agent.preview_waiting(&unfinished.resumed.conversation) {
            Ok(calls) => calls,
            Err(error) => return error.masked(self.agent.gate.masker()).message,
        };
        let mut lines = Vec::new();
        for call in calls {
            let mut text = format!("{}: {}", call.name, call.description());
            for detail in &call.preview.details {
                if [Detail::DIFF, Detail::VARIABLE].contains(&detail.name.as_str()) {
                    text += &format!("; {detail}");
                }
            }
            lines.push(visible(&text));
        }
        lines.join("\n")
    }
}

impl From<StoredAnswer> for TableRow {
    fn from(stored: StoredAnswer) -> Self {
        let mut row = Self {
            status: stored.status,
            error: stored
                .error
                .map(|error| error_text(&error.code, &error.message)),
            ..Self::default()
        };
        match stored.data {
            Some(data) => match Arguments::parse(data.get()) {
                Ok(fields) => row.data = fields,
                Err(_) => row.answer = Some(Json::lenient(data.get())),
            },
            None => row.answer = stored.answer.map(|text| Json::of(&text.into())),
        }
        row
    }
}

/// Returns whether `--approve-waiting` would approve a call of the row.
pub fn is_approvable(unfinished: &Unfinished) -> bool {
    let mut calls = unfinished.resumed.conversation.shown_calls();
    calls.any(|call| unfinished.reviewed.contains(&review_digest(call)))
}

fn error_text(code: &str, message: &str) -> String {
    format!("{code}: {}", message.replace("\nhint: ", "; "))
}
