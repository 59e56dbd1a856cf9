//! Renders Markdown while it streams.
//!
//! Output is only ever added to, so nothing flickers and the scrollback stays whole. Text is held
//! back only until its meaning is settled: a word, an open `**`, or a table.

mod block;
mod inline;
mod table;
mod wrap;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use self::block::{Fence, Opening};
use self::wrap::Wrapper;
use super::style::{ACCENT, BOLD, DIM, PLAIN, Palette};
use crate::text::{clip, escape_controls, visible};

/// Past this, a mark that is still open is taken for plain text.
const LONGEST_HOLD: usize = 600;

pub struct Markdown {
    palette: Palette,
    columns: usize,
    /// What has arrived of this line and is not yet shown.
    held: String,
    /// How much of it is known to hold a mark that is still open.
    open_up_to: usize,
    line: Line,
    fence: Option<Fence>,
    table: Vec<String>,
    in_list: bool,
    /// The last line with anything on it was followed by a blank one, or there has been none.
    after_gap: bool,
    /// A blank line is due before whatever comes next.
    owes_gap: bool,
    has_begun: bool,
    shown: String,
}

enum Line {
    Undecided,
    Prose(Wrapper, Style),
    Verbatim,
}

/// Breaks the lines of plain text that are too long between their words, but not inside backticks.
pub fn fold(text: &str, columns: usize, margin: &str) -> String {
    let fold_line = |line: &str| {
        let parts = line.split_inclusive('`').enumerate();
        let runs = parts.map(|(at, part)| inline::Run {
            text: part.into(),
            style: PLAIN,
            is_code: at % 2 == 1,
        });
        let (room, mut folded) = (columns.saturating_sub(margin.len()), String::new());
        Wrapper::new(Palette { coloured: false }, room, margin.into())
            .write(&runs.collect::<Vec<_>>(), &mut folded);
        if line.width() > room {
            folded
        } else {
            line.to_owned()
        }
    };
    escape_controls(text)
        .lines()
        .map(fold_line)
        .collect::<Vec<_>>()
        .join(&format!("\n{margin}"))
}

impl Markdown {
    pub fn new(palette: Palette, columns: usize) -> Self {
        Self {
            palette,
            columns,
            held: String::new(),
            open_up_to: 0,
            line: Line::Undecided,
            fence: None,
            table: Vec::new(),
            in_list: false,
            after_gap: true,
            owes_gap: false,
            has_begun: false,
            shown: String::new(),
        }
    }

    /// Returns what can be shown now. How the text is split into pieces makes no difference.
    pub fn feed(&mut self, text: &str) -> String {
        for c in text.chars() {
            match c {
                '\r' => {}
                '\n' => self.end_line(),
                _ => self.add(c),
            }
        }
        std::mem::take(&mut self.shown)
    }

    pub fn finish(mut self) -> String {
        if !self.held.is_empty() || !matches!(self.line, Line::Undecided) {
            self.end_line();
        }
        self.end_table();
        self.shown
    }

    fn add(&mut self, c: char) {
        self.held.push(c);
        if matches!(self.line, Line::Undecided) {
            if block::is_undecided(&self.held, c, self.fence.is_some()) {
                return;
            }
            self.begin_line();
        }
        if matches!(self.line, Line::Verbatim)
            || wrap::may_break_after(c)
            || self.held.len() > LONGEST_HOLD
        {
            self.release(self.held.len() > LONGEST_HOLD);
        }
    }

    fn release(&mut self, forced: bool) {
        match &mut self.line {
            Line::Undecided => return,
            Line::Verbatim => self.shown += &escape_controls(&self.held),
            Line::Prose(wrapper, style) => {
                let known = std::mem::replace(&mut self.open_up_to, self.held.len());
                if known > 0 && !forced && !inline::may_close(&self.held, known) {
                    return;
                }
                let parsed = inline::parse(&self.held, *style, self.palette);
                if parsed.is_open && !forced {
                    return;
                }
                wrapper.write(&parsed.runs, &mut self.shown);
            }
        }
        self.held.clear();
        self.open_up_to = 0;
    }

    fn end_line(&mut self) {
        if matches!(self.line, Line::Undecided) {
            if self.take_whole_line() {
                return self.held.clear();
            }
            self.begin_line();
        }
        self.release(true);
        self.shown.push('\n');
        self.line = Line::Undecided;
    }

    /// Deals with the lines that mean something only as a whole. Returns whether this was one.
    fn take_whole_line(&mut self) -> bool {
        if let Some(fence) = &self.fence {
            let closes = fence.is_closed_by(&self.held);
            if closes {
                self.fence = None;
                self.rule("");
            }
            return closes;
        }
        if self.held.trim_start().starts_with('|') {
            self.table.push(self.held.clone());
            return true;
        }
        self.end_table();
        if self.held.trim().is_empty() {
            (self.after_gap, self.owes_gap) = (true, self.has_begun);
        } else if let Some((fence, language)) = Fence::opened_by(&self.held) {
            self.fence = Some(fence);
            self.rule(&language);
        } else if block::is_rule(&self.held) {
            self.rule("");
        } else {
            return false;
        }
        true
    }

    fn begin_line(&mut self) {
        self.end_table();
        let indent = block::indent_of(&self.held);
        let is_indented_code = self.after_gap && !self.in_list && indent >= 4;
        self.begin_block();
        if let Some(fence) = &self.fence {
            self.held.drain(
                ..fence
                    .indent
                    .min(self.held.len() - self.held.trim_start_matches(' ').len()),
            );
        }
        if self.fence.is_some() || is_indented_code {
            self.after_gap = is_indented_code;
            self.line = Line::Verbatim;
            return;
        }
        let Opening {
            length,
            quotes,
            indent: inner,
            marker,
            heading,
        } = Opening::of(&self.held);
        self.held.drain(..length);
        self.in_list = !marker.is_empty() || (self.in_list && indent > 0);
        // Margins may not squeeze the text out of a narrow terminal.
        let (quotes, inner) = (quotes.min(self.columns / 8), inner.min(self.columns / 4));
        let margin = self.palette.paint(DIM, &"│ ".repeat(quotes)) + &" ".repeat(inner);
        // Without styles, only its marks tell a heading from a sentence.
        let marks = if heading > 0 && !self.palette.coloured {
            "#".repeat(heading) + " "
        } else {
            marker
        };
        self.shown += &format!("{margin}{}", self.palette.paint(ACCENT, &marks));
        let hang = marks.chars().count();
        let wrapper = Wrapper::new(
            self.palette,
            self.columns.saturating_sub(2 * quotes + inner + hang),
            margin + &" ".repeat(hang),
        );
        self.line = Line::Prose(
            wrapper,
            [PLAIN, ACCENT.bold().underline(), ACCENT.bold()]
                .get(heading)
                .copied()
                .unwrap_or(BOLD),
        );
    }

    fn begin_block(&mut self) {
        if std::mem::take(&mut self.owes_gap) {
            self.shown.push('\n');
        }
        (self.has_begun, self.after_gap) = (true, false);
    }

    fn rule(&mut self, label: &str) {
        self.begin_block();
        let length = self.columns.min(40);
        let label = clip(&visible(label), length / 2).into_owned();
        let start = if label.is_empty() {
            label
        } else {
            format!("── {label} ")
        };
        let rest = "─".repeat(length.saturating_sub(start.width()));
        self.shown += &(self.palette.paint(DIM, &(start + &rest)) + "\n");
    }

    fn end_table(&mut self) {
        if !self.table.is_empty() {
            self.begin_block();
            self.shown +=
                &table::render(&std::mem::take(&mut self.table), self.palette, self.columns);
        }
    }
}

#[cfg(test)]
mod tests;
