//! Tables, for the commands that only show things.

use indexmap::IndexMap;
use unicode_width::UnicodeWidthStr;

use super::screen::Screen;
use super::style::{self, BOLD, DIM, PLAIN};
use crate::config::Environment;
use crate::config::tools::Signature;
use crate::session::Summary;
use crate::text::{clip, escape_controls, program, visible};
use crate::types::message::Usage;

const GAP: usize = 2;
const NARROWEST_LAST_COLUMN: usize = 12;

/// Formats aligned columns. The last one is clipped on a narrow terminal.
pub fn columns<const N: usize>(
    screen: &Screen,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = vec![headings.map(str::to_owned)];
    for row in rows {
        table.push(row.map(|cell| visible(&cell)));
    }
    let mut widths = vec![0; N - 1];
    for row in &table {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = (cell.width() + GAP).max(*width);
        }
    }
    // A column with nothing in it is left out.
    for (column, width) in widths.iter_mut().enumerate() {
        if table.len() > 1 && table[1..].iter().all(|row| row[column].is_empty()) {
            *width = 0;
        }
    }
    let room = screen.out_columns().saturating_sub(widths.iter().sum());

    let mut text = String::new();
    for row in &table {
        let mut line = String::new();
        for (width, cell) in widths.iter().zip(row).filter(|(width, _)| **width > 0) {
            line += cell;
            line += &" ".repeat(width - cell.width());
        }
        line += &clip(&row[N - 1], room.max(NARROWEST_LAST_COLUMN));
        let style = if text.is_empty() { BOLD } else { PLAIN };
        text += &screen.out.palette.paint(style, line.trim_end());
        text.push('\n');
    }
    text
}

/// Formats a row for each session, and then their totals.
pub fn session_table(screen: &Screen, sessions: &[Summary], environment: &Environment) -> String {
    let mut rows = Vec::new();
    let mut statuses = IndexMap::new();
    let mut usage = Usage::default();
    for session in sessions {
        let status = match (&session.error, session.status) {
            (Some(error), _) => error.code.clone(),
            (None, Some(status)) => status.to_string(),
            (None, None) => "unfinished".into(),
        };
        *statuses.entry(visible(&status)).or_default() += 1;
        usage += session.usage;
        let cost = session.usage.cost.map(style::dollars).unwrap_or_default();
        let folder = environment.with_tilde(session.folder.as_deref().unwrap_or_default());
        let prompt = match &session.task {
            Some(task) => format!("{task}: {}", session.prompt),
            None => session.prompt.clone(),
        };
        rows.push([session.name.clone(), status, cost, folder, prompt]);
    }
    let table = columns(
        screen,
        ["SESSION", "STATUS", "COST", "FOLDER", "PROMPT"],
        rows,
    );
    let mut totals = vec![style::breakdown("session", &statuses)];
    totals.extend(style::usage(usage));
    format!(
        "{table}\n{}\n",
        screen.out.palette.paint(DIM, &totals.join(" · "))
    )
}

/// Describes a tool or a task, which `command` runs, and each of its inputs.
pub fn inputs_help(
    screen: &Screen,
    command: &str,
    description: &str,
    signature: &Signature,
) -> String {
    let mut usage = format!("{} {command}", program());
    let mut rows = Vec::new();
    for (name, input) in &signature.inputs {
        usage += &if input.required {
            format!(" {name}=…")
        } else {
            format!(" [{name}=…]")
        };
        let mut about = signature
            .description_of(name)
            .unwrap_or_default()
            .replace('\n', " ");
        if let Some(default) = &input.default {
            about += &format!(" [default: {default}]");
        }
        rows.push([name.clone(), input.type_name(), about.trim().to_owned()]);
    }
    let mut text = format!(
        "{}\n\nUsage: {}\n",
        escape_controls(description.trim()),
        visible(&usage)
    );
    if !rows.is_empty() {
        text += &format!(
            "\n{}",
            columns(screen, ["INPUT", "TYPE", "DESCRIPTION"], rows)
        );
    }
    text.trim_start().to_owned()
}
