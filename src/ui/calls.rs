//! Formats tool calls for display.

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::style::{self, ATTENTION, BAD, BOLD, DIM, GOOD, PLAIN, Palette};
use crate::text::{clip, visible};
use crate::types::arguments::Arguments;
use crate::types::call::{Call, CallApproval, CallStatus, DecidedBy};

/// A call's one-line summary is clipped to this width, however wide the terminal is.
const MAX_HEADLINE_COLUMNS: usize = 200;

/// Formats calls for a given width and palette.
#[derive(Clone, Copy)]
pub struct CallFormatter {
    pub palette: Palette,
    pub columns: usize,
}

impl CallFormatter {
    /// Returns the name and the arguments, on one line.
    pub fn headline(self, call: &Call) -> String {
        let columns = self.columns.min(MAX_HEADLINE_COLUMNS);
        let name = visible(&clip(&call.name, 100));
        let name = clip(&name, columns.max(8));
        let mut line = self.palette.paint(BOLD, &name);
        let room = columns.saturating_sub(name.width());
        if room >= 5 {
            // Clipped first as well, so that a megabyte is not escaped only to be dropped.
            line += &clip(&visible(&clip(&argument_pairs(call), room)), room);
        }
        line
    }

    /// Returns a call with its outcome and time, on one line.
    pub fn outcome(self, call: &Call) -> String {
        let (mark, colour) = match call.status {
            CallStatus::Ok => ("✓", GOOD),
            CallStatus::Failed | CallStatus::Timeout | CallStatus::Invalid => ("✗", BAD),
            CallStatus::Declined => ("-", DIM),
            CallStatus::Interrupted => ("!", ATTENTION),
            CallStatus::Pending => ("?", ATTENTION),
        };
        let facts = format!("· {}", facts(call).join(" · "));
        let columns = self.columns.saturating_sub(facts.width() + 3);
        let headline = Self { columns, ..self }.headline(call);
        format!(
            "{} {headline} {}",
            self.palette.paint(colour, mark),
            self.palette.paint(DIM, &facts)
        )
    }

    /// Formats the command that would run, followed by its details.
    pub fn review(self, call: &Call) -> String {
        let mut rows = self.quoted(call.preview.command.as_deref().unwrap_or_default());
        for detail in &call.preview.details {
            rows.extend(self.quoted(&detail.to_string()));
        }
        rows.join("\n") + "\n"
    }

    /// Formats a call that awaits approval, with everything that the approver needs to see.
    pub fn waiting(self, call: &Call) -> String {
        let mut facts = vec![format!("id {}", call.id)];
        facts.extend(why_asked(&call.approval));
        let facts = self.palette.paint(DIM, &visible(&facts.join(" · ")));
        format!("{}\n{}  {facts}\n", self.outcome(call), self.review(call))
    }

    /// Wraps `text` into quoted rows, with invisible characters made visible.
    pub fn quoted(self, text: &str) -> Vec<String> {
        let mut rows = Vec::new();
        let mut lines = text
            .strip_suffix('\n')
            .unwrap_or(text)
            .split('\n')
            .peekable();
        while let Some(line) = lines.next() {
            let mut blanks = 1;
            while line.is_empty() && lines.next_if_eq(&"").is_some() {
                blanks += 1;
            }
            if blanks > 1 {
                rows.extend(self.rows(&format!("⟨{blanks} empty lines⟩"), PLAIN));
            } else {
                rows.extend(self.rows(&visible(line), PLAIN));
            }
        }
        rows
    }

    /// Wraps one escaped line into rows. Each row starts with a gutter, so that it cannot be
    /// mistaken for our own output. Continuation rows have a different gutter.
    pub fn rows(self, line: &str, style: Style) -> Vec<String> {
        let room = self.columns.saturating_sub(2).max(8);
        let mut starts = vec![0];
        let mut used = 0;
        for (at, c) in line.char_indices() {
            let width = c.width().unwrap_or(1);
            if used + width > room {
                starts.push(at);
                used = 0;
            }
            used += width;
        }
        starts.push(line.len());

        let mut rows = Vec::new();
        for bounds in starts.windows(2) {
            let gutter = if rows.is_empty() { "│ " } else { "┆ " };
            let piece = &line[bounds[0]..bounds[1]];
            rows.push(self.palette.paint(DIM, gutter) + &self.palette.paint(style, piece));
        }
        rows
    }
}

/// Lists the rule that asks about a call, with its reason, and then any cautions.
pub fn why_asked(approval: &CallApproval) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(rule) = &approval.rule {
        lines.push(match &approval.reason {
            Some(reason) => format!("asked by the rule at {rule}: {reason}"),
            None => format!("asked by the rule at {rule}"),
        });
    }
    lines.extend_from_slice(&approval.cautions);
    lines
}

/// Returns the arguments as ` name=value`, with quotes only where a value needs them.
fn argument_pairs(call: &Call) -> String {
    let mut pairs = String::new();
    for (name, value) in Arguments::parse(call.arguments.text())
        .unwrap_or_default()
        .0
    {
        let shown = match value.string() {
            Some(text) if text.lines().nth(1).is_some() => {
                format!("⟨{} lines⟩", text.lines().count())
            }
            Some(text) if !text.is_empty() && !text.contains([' ', '"', '\n']) => text,
            _ => value.text().to_owned(),
        };
        pairs += &format!(" {name}={shown}");
    }
    pairs
}

/// Returns the call's status, and its duration if it ran.
fn facts(call: &Call) -> Vec<String> {
    let time = style::duration(call.result.duration_ms);
    let mut facts = match (call.status, call.result.exit_code) {
        (CallStatus::Ok, _) => vec![time],
        (CallStatus::Failed, Some(code)) => vec![format!("exit {code}"), time],
        (CallStatus::Failed, None) => vec!["failed".into(), time],
        (CallStatus::Timeout, _) => vec!["timed out".into(), time],
        (CallStatus::Declined, _) if call.approval.decided_by == Some(DecidedBy::Rule) => {
            vec!["denied".into()]
        }
        (CallStatus::Pending, _) => vec!["waiting".into()],
        (status, _) => vec![status.to_string()],
    };
    if let Some(name) = &call.approval.decided_by_name {
        facts.push(format!("by {}", visible(&clip(name, 40))));
    }
    if call.result.truncated {
        facts.push("truncated".into());
    }
    facts
}
