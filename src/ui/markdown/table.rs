//! Lays a table out to fit the terminal.

use console::{Alignment, pad_str};
use unicode_width::UnicodeWidthStr;

use super::inline::Styler;
use super::wrap::{Run, UNSTYLED, Wrapper, wrap};
use crate::text::escape_controls;
use crate::ui::style::{BOLD, DIM, PLAIN, Palette};

const DIVIDER: &str = " │ ";

/// Records repeat their headings for every row, which is no help with headings longer than this.
const MAX_RECORD_HEADING_COLUMNS: usize = 100;

type Cell = Vec<Run>;

/// Which of a row's `|` characters divide its cells. One after a backslash never does.
#[derive(Clone, Copy, PartialEq)]
enum Dividers {
    /// Those outside backticks with a space on each side, which leaves `(a|b)` and `|x|` whole.
    Spaced,
    OutsideCode,
    All,
}

struct Table {
    palette: Palette,
    alignments: Vec<Alignment>,
    /// Like each row, it has one cell for each column.
    headings: Vec<Cell>,
    rows: Vec<Vec<Cell>>,
}

/// Renders lines that begin with `|`. They are shown as written if their cells are in doubt.
pub fn render(lines: &[String], palette: Palette, columns: usize) -> String {
    if let Some(table) = Table::parse(lines, palette) {
        if let Some(widths) = table.fit(columns) {
            return table.as_grid(&widths);
        }
        if table.suits_records() {
            return table.as_records(columns);
        }
    }
    let mut text = String::new();
    for line in lines {
        text.push_str(&escape_controls(line));
        text.push('\n');
    }
    text
}

impl Table {
    fn parse(lines: &[String], palette: Palette) -> Option<Self> {
        let [headings, ruling, rows @ ..] = lines else {
            return None;
        };
        let alignments = split_row(ruling, Dividers::All)
            .iter()
            .map(|rule| alignment_of(rule))
            .collect::<Option<Vec<_>>>()?;
        let cells_of = |line: &str, base| -> Option<Vec<Cell>> {
            let texts = [Dividers::Spaced, Dividers::OutsideCode, Dividers::All]
                .into_iter()
                .map(|dividers| split_row(line, dividers))
                .find(|texts| texts.len() == alignments.len())?;
            let styler = Styler { palette, base };
            Some(texts.iter().map(|text| styler.runs(text)).collect())
        };
        let headings = cells_of(headings, BOLD)?;
        let rows = rows
            .iter()
            .map(|row| cells_of(row, PLAIN))
            .collect::<Option<_>>()?;
        Some(Self {
            palette,
            alignments,
            headings,
            rows,
        })
    }

    /// Returns each column's width, unless even their longest words do not fit side by side.
    fn fit(&self, columns: usize) -> Option<Vec<usize>> {
        let count = self.headings.len();
        let room = columns.checked_sub(DIVIDER.width() * (count - 1))?;
        let mut narrowest = vec![0; count];
        let mut widths = vec![0; count];
        for row in std::iter::once(&self.headings).chain(&self.rows) {
            for (column, cell) in row.iter().enumerate() {
                narrowest[column] = narrowest[column].max(wrapped_width(cell, 1));
                widths[column] = widths[column].max(wrapped_width(cell, usize::MAX).min(room));
            }
        }
        if narrowest.iter().sum::<usize>() > room {
            return None;
        }
        while widths.iter().sum::<usize>() > room {
            let widest = (0..count)
                .filter(|&column| widths[column] > narrowest[column])
                .max_by_key(|&column| widths[column])?;
            widths[widest] -= 1;
        }
        Some(widths)
    }

    fn as_grid(&self, widths: &[usize]) -> String {
        let mut text = String::new();
        self.draw_row(&self.headings, widths, &mut text);
        let rules: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
        text.push_str(&self.palette.paint(DIM, &rules.join("─┼─")));
        text.push('\n');
        for row in &self.rows {
            self.draw_row(row, widths, &mut text);
        }
        text
    }

    fn draw_row(&self, row: &[Cell], widths: &[usize], output: &mut String) {
        let mut cells = Vec::new();
        for (cell, &width) in row.iter().zip(widths) {
            cells.push(wrap(cell, self.palette, width, ""));
        }
        let cells: Vec<Vec<_>> = cells.iter().map(|it| it.split('\n').collect()).collect();
        let height = cells.iter().map(Vec::len).max().unwrap_or(0);
        let divider = self.palette.paint(DIM, DIVIDER);
        for index in 0..height {
            let mut parts = Vec::new();
            for (column, lines) in cells.iter().enumerate() {
                let line = lines.get(index).unwrap_or(&"");
                parts.push(pad_str(line, widths[column], self.alignments[column], None));
            }
            output.push_str(parts.join(&divider).trim_end());
            output.push('\n');
        }
    }

    fn suits_records(&self) -> bool {
        let is_short = |cell: &Cell| wrapped_width(cell, usize::MAX) <= MAX_RECORD_HEADING_COLUMNS;
        !self.rows.is_empty() && self.headings.iter().all(is_short)
    }

    /// Shows each row as a block of `heading: value` lines.
    fn as_records(&self, columns: usize) -> String {
        let margin = "  ";
        let room = columns.saturating_sub(margin.len());
        let mut text = String::new();
        for row in &self.rows {
            if !text.is_empty() {
                text.push('\n');
            }
            for (heading, cell) in self.headings.iter().zip(row) {
                let mut wrapper = Wrapper::new(self.palette, room, margin.to_owned());
                wrapper.write(heading, &mut text);
                wrapper.write(&[Run::prose(": ", PLAIN)], &mut text);
                wrapper.write(cell, &mut text);
                text.push('\n');
            }
        }
        text
    }
}

/// Reads one cell of the line under the headings, such as `---:`.
fn alignment_of(rule: &str) -> Option<Alignment> {
    let dashes = rule.trim_matches(':');
    if dashes.is_empty() || dashes.bytes().any(|byte| byte != b'-') {
        return None;
    }
    Some(match (rule.starts_with(':'), rule.ends_with(':')) {
        (true, true) => Alignment::Center,
        (false, true) => Alignment::Right,
        (_, false) => Alignment::Left,
    })
}

/// The result always has at least one cell.
fn split_row(line: &str, dividers: Dividers) -> Vec<String> {
    let mut inside = line.trim();
    inside = inside.strip_prefix('|').unwrap_or(inside);
    if !inside.ends_with(r"\|") {
        inside = inside.strip_suffix('|').unwrap_or(inside);
    }
    let mut cells = Vec::new();
    let mut start = 0;
    let mut in_code = false;
    for (at, mark) in inside.match_indices(['|', '`']) {
        if mark == "`" {
            in_code = !in_code;
            continue;
        }
        let before = &inside[..at];
        let divides = match dividers {
            Dividers::Spaced => {
                !in_code && before.ends_with(' ') && inside[at + 1..].starts_with(' ')
            }
            Dividers::OutsideCode => !in_code,
            Dividers::All => true,
        };
        if divides && !before.ends_with('\\') {
            cells.push(&inside[start..at]);
            start = at + 1;
        }
    }
    cells.push(&inside[start..]);
    cells
        .iter()
        .map(|cell| cell.trim().replace(r"\|", "|"))
        .collect()
}

/// Returns the width of the longest line that `cell` has when it is wrapped to `room`.
fn wrapped_width(cell: &Cell, room: usize) -> usize {
    let text = wrap(cell, UNSTYLED, room, "");
    text.lines().map(str::width).max().unwrap_or(0)
}
