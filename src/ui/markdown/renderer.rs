//! Renders streaming text line by line, as soon as each part's styling is known.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::block::{self, Fence, Prefix};
use super::inline::{Extent, Styler};
use super::table;
use super::wrap::{Wrapper, may_break_after};
use crate::text::{escape_controls, visible};
use crate::ui::style::{ACCENT, BOLD, DIM, PLAIN, Palette};

const MAX_RULE_COLUMNS: usize = 40;

/// Renders one streaming text for a terminal.
///
/// Output is only ever added to, so nothing flickers and the scrollback stays whole. Text is held
/// back only until its meaning is settled: a word, an open `**`, or a table.
pub struct Markdown {
    palette: Palette,
    columns: usize,
    /// What has arrived of the current line, without its prefix once that is known.
    line: String,
    /// How many bytes of `line` have been shown.
    shown: usize,
    kind: LineKind,
    block: Block,
    in_list: bool,
    gap: Gap,
    output: String,
}

enum LineKind {
    /// Nothing but marks has arrived.
    Undecided,
    Prose {
        wrapper: Wrapper,
        styler: Styler,
    },
    Verbatim,
}

/// What earlier lines have opened.
enum Block {
    Text,
    Code(Fence),
    Formula,
    /// The lines so far. They are shown together, once the widths are known.
    Table(Vec<String>),
}

/// What separates the next line from the last one that was shown.
#[derive(Clone, Copy, PartialEq)]
enum Gap {
    /// Nothing has been shown yet.
    Start,
    /// A blank line, which is shown only if more text follows.
    Blank,
    /// The last line was indented code, which the next may continue.
    IndentedCode,
    Nothing,
}

impl Markdown {
    pub fn new(palette: Palette, columns: usize) -> Self {
        Self {
            palette,
            columns,
            line: String::new(),
            shown: 0,
            kind: LineKind::Undecided,
            block: Block::Text,
            in_list: false,
            gap: Gap::Start,
            output: String::new(),
        }
    }

    /// Adds text, and returns what can be shown now. Chunk boundaries do not affect the result.
    pub fn feed(&mut self, text: &str) -> String {
        // The end of the last whole word that this piece added to the line.
        let mut word_end = None;
        for c in text.chars() {
            match c {
                '\r' => {}
                '\n' => {
                    self.end_line();
                    word_end = None;
                }
                _ => {
                    self.push(c);
                    match self.kind {
                        LineKind::Undecided => {}
                        LineKind::Prose { .. } if !may_break_after(c) => {}
                        _ => word_end = Some(self.line.len()),
                    }
                }
            }
        }
        if let Some(end) = word_end {
            self.show_line(end, Extent::Partial);
        }
        std::mem::take(&mut self.output)
    }

    /// Ends the text, and returns all that was held back.
    pub fn finish(mut self) -> String {
        if !self.line.is_empty() {
            self.end_line();
        }
        self.end_table();
        self.output
    }

    fn push(&mut self, c: char) {
        self.line.push(c);
        if !matches!(self.kind, LineKind::Undecided) {
            return;
        }
        let is_undecided = match &self.block {
            Block::Code(fence) => fence.may_be_closed_with(c),
            Block::Formula => false,
            Block::Text | Block::Table(_) => block::is_undecided(&self.line, c),
        };
        if !is_undecided {
            self.begin_line();
        }
    }

    /// Shows what is settled of the line's first `end` bytes.
    fn show_line(&mut self, end: usize, extent: Extent) {
        let line = &self.line[..end];
        match &mut self.kind {
            LineKind::Undecided => {}
            LineKind::Verbatim => {
                self.output.push_str(&escape_controls(&line[self.shown..]));
                self.shown = line.len();
            }
            LineKind::Prose { wrapper, styler } => {
                let settled = styler.settle(line, self.shown, extent);
                wrapper.write(&settled.runs, &mut self.output);
                self.shown = settled.end;
            }
        }
    }

    fn end_line(&mut self) {
        if matches!(self.kind, LineKind::Undecided) {
            if self.take_whole_line() {
                self.line.clear();
                return;
            }
            self.begin_line();
        }
        self.show_line(self.line.len(), Extent::Whole);
        self.output.push('\n');
        match self.block {
            Block::Text if block::opens_formula(&self.line) => self.block = Block::Formula,
            Block::Formula if block::closes_formula(&self.line) => self.block = Block::Text,
            _ => {}
        }
        self.line.clear();
        self.shown = 0;
        self.kind = LineKind::Undecided;
    }

    /// Handles lines that can only be rendered whole. Returns whether this was one.
    fn take_whole_line(&mut self) -> bool {
        let is_row = self.line.trim_start().starts_with('|');
        match &mut self.block {
            Block::Code(fence) if fence.is_closed_by(&self.line) => {
                self.block = Block::Text;
                self.show_rule("");
                return true;
            }
            Block::Code(_) | Block::Formula => return false,
            Block::Table(rows) if is_row => {
                rows.push(self.line.clone());
                return true;
            }
            Block::Table(_) | Block::Text => self.end_table(),
        }
        if self.line.trim().is_empty() {
            if self.gap != Gap::Start {
                self.gap = Gap::Blank;
            }
        } else if let Some(fence) = Fence::opened_by(&self.line) {
            self.show_rule(&fence.label);
            self.block = Block::Code(fence);
        } else if self.is_indented_code() {
            return false;
        } else if is_row {
            self.block = Block::Table(vec![self.line.clone()]);
        } else if block::is_rule(&self.line) {
            self.show_rule("");
        } else {
            return false;
        }
        true
    }

    /// Decides what kind of line this is, and shows its prefix.
    fn begin_line(&mut self) {
        self.end_table();
        let is_indented_code = self.is_indented_code();
        self.close_gap();
        self.kind = match &self.block {
            Block::Code(fence) => {
                let spaces = self.line.len() - self.line.trim_start_matches(' ').len();
                self.line.drain(..spaces.min(fence.indent));
                LineKind::Verbatim
            }
            Block::Formula => LineKind::Verbatim,
            _ if is_indented_code => {
                self.gap = Gap::IndentedCode;
                LineKind::Verbatim
            }
            _ => self.begin_prose(),
        };
    }

    fn is_indented_code(&self) -> bool {
        self.gap != Gap::Nothing && !self.in_list && block::indent_of(&self.line) >= 4
    }

    fn begin_prose(&mut self) -> LineKind {
        let prefix = Prefix::of(&self.line);
        let continues_item = self.in_list && block::indent_of(&self.line) > 0;
        self.in_list = continues_item || !prefix.marker.is_empty();
        self.line.drain(..prefix.length);

        // Margins may not squeeze the text out of a narrow terminal.
        let bars = "│ ".repeat(prefix.quotes.min(self.columns / 8));
        let indent = " ".repeat(prefix.indent.min(self.columns / 4));
        // Without styles, only its marks tell a heading from a sentence.
        let marker = if prefix.heading > 0 && !self.palette.coloured {
            "#".repeat(prefix.heading) + " "
        } else {
            prefix.marker
        };
        let margin = self.palette.paint(DIM, &bars) + &indent;
        self.output.push_str(&margin);
        self.output.push_str(&self.palette.paint(ACCENT, &marker));

        let taken = bars.width() + indent.len() + marker.width();
        let hanging_margin = margin + &" ".repeat(marker.width());
        let room = self.columns.saturating_sub(taken);
        LineKind::Prose {
            wrapper: Wrapper::new(self.palette, room, hanging_margin),
            styler: Styler {
                palette: self.palette,
                base: heading_style(prefix.heading),
            },
        }
    }

    fn close_gap(&mut self) {
        if self.gap == Gap::Blank {
            self.output.push('\n');
        }
        self.gap = Gap::Nothing;
    }

    fn show_rule(&mut self, label: &str) {
        self.close_gap();
        let mut rule = String::new();
        if !label.is_empty() {
            rule = format!("── {} ", visible(label));
        }
        let missing = self
            .columns
            .min(MAX_RULE_COLUMNS)
            .saturating_sub(rule.width());
        rule.push_str(&"─".repeat(missing));
        self.output.push_str(&self.palette.paint(DIM, &rule));
        self.output.push('\n');
    }

    fn end_table(&mut self) {
        if let Block::Table(rows) = &self.block {
            let table = table::render(rows, self.palette, self.columns);
            self.block = Block::Text;
            self.close_gap();
            self.output.push_str(&table);
        }
    }
}

fn heading_style(level: usize) -> Style {
    match level {
        0 => PLAIN,
        1 => ACCENT.bold().underline(),
        2 => ACCENT.bold(),
        _ => BOLD,
    }
}
