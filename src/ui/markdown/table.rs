//! Lays a table out to fit the terminal.

use unicode_width::UnicodeWidthStr;

use super::inline::{self, Run};
use super::wrap::Wrapper;
use crate::text::escape_controls;
use crate::ui::style::{BOLD, DIM, PLAIN, Palette};

const DIVIDER: &str = " │ ";

type Cell = Vec<Run>;

pub fn render(lines: &[String], palette: Palette, columns: usize) -> String {
    let is_ruling = |cell: &String| {
        cell.contains('-') && cell.trim_matches(':').bytes().all(|byte| byte == b'-')
    };
    let Some(ruling) = lines
        .get(1)
        .map(|line| cells_of(line))
        .filter(|cells| !cells.is_empty() && cells.iter().all(is_ruling))
    else {
        return lines
            .iter()
            .map(|line| escape_controls(line).into_owned() + "\n")
            .collect();
    };
    let parse = |(at, line): (usize, &String)| -> Vec<Cell> {
        cells_of(line)
            .iter()
            .map(|cell| inline::parse(cell, if at == 0 { BOLD } else { PLAIN }, palette).runs)
            .collect()
    };
    let rows: Vec<_> = lines
        .iter()
        .enumerate()
        .filter(|(at, _)| *at != 1)
        .map(parse)
        .collect();
    let Some(widths) = fit(&rows, columns) else {
        return as_records(&rows, palette, columns);
    };
    let mut shown = String::new();
    for (at, row) in rows.iter().enumerate() {
        shown += &draw_row(row, &widths, &ruling, palette);
        if at == 0 {
            let rules: Vec<_> = widths.iter().map(|width| "─".repeat(*width)).collect();
            shown += &(palette.paint(DIM, &rules.join("─┼─")) + "\n");
        }
    }
    shown
}

fn cells_of(line: &str) -> Vec<String> {
    let line = line.trim().replace("\\|", "\n");
    let inside = line.strip_prefix('|').unwrap_or(&line);
    inside
        .strip_suffix('|')
        .unwrap_or(inside)
        .split('|')
        .map(|cell| cell.replace('\n', "|").trim().to_owned())
        .collect()
}

fn wrapped(cell: &[Run], palette: Palette, room: usize, margin: &str) -> String {
    let mut text = String::new();
    Wrapper::new(palette, room, margin.to_owned()).write(cell, &mut text);
    text
}

/// The width of each column. None if even their longest words do not fit side by side.
fn fit(rows: &[Vec<Cell>], columns: usize) -> Option<Vec<usize>> {
    let count = rows.iter().map(Vec::len).max()?;
    let room = columns.checked_sub(DIVIDER.width() * (count - 1))?;
    let widest = |at: usize, room: usize| {
        let texts = rows
            .iter()
            .filter_map(|row| row.get(at))
            .map(|cell| wrapped(cell, Palette { coloured: false }, room, ""));
        texts
            .filter_map(|text| text.lines().map(str::width).max())
            .max()
            .unwrap_or(0)
    };
    let (least, mut widths): (Vec<_>, Vec<_>) = (0..count)
        .map(|at| (widest(at, 1), widest(at, usize::MAX).min(room)))
        .unzip();
    if least.iter().sum::<usize>() > room {
        return None;
    }
    while widths.iter().sum::<usize>() > room {
        let at = (0..count)
            .filter(|&at| widths[at] > least[at])
            .max_by_key(|&at| widths[at])?;
        widths[at] -= 1;
    }
    Some(widths)
}

fn draw_row(row: &[Cell], widths: &[usize], ruling: &[String], palette: Palette) -> String {
    let lines_of = |(at, &width): (usize, &usize)| -> Vec<String> {
        let cell = row.get(at).map_or(&[][..], Vec::as_slice);
        let [painted, plain] =
            [palette, Palette { coloured: false }].map(|palette| wrapped(cell, palette, width, ""));
        let pad = |(painted, plain): (&str, &str)| {
            let spare = width.saturating_sub(plain.width());
            let left = match ruling
                .get(at)
                .map(|rule| (rule.starts_with(':'), rule.ends_with(':')))
            {
                Some((true, true)) => spare / 2,
                Some((false, true)) => spare,
                _ => 0,
            };
            format!("{}{painted}{}", " ".repeat(left), " ".repeat(spare - left))
        };
        painted
            .split('\n')
            .zip(plain.split('\n'))
            .map(pad)
            .collect()
    };
    let cells: Vec<_> = widths.iter().enumerate().map(lines_of).collect();
    let draw_line = |line: usize| {
        let parts = cells.iter().zip(widths).map(|(lines, width)| {
            lines
                .get(line)
                .cloned()
                .unwrap_or_else(|| " ".repeat(*width))
        });
        parts
            .collect::<Vec<_>>()
            .join(&palette.paint(DIM, DIVIDER))
            .trim_end()
            .to_owned()
            + "\n"
    };
    (0..cells.iter().map(Vec::len).max().unwrap_or(0))
        .map(draw_line)
        .collect()
}

/// Each row as a block of `heading: value` lines.
fn as_records(rows: &[Vec<Cell>], palette: Palette, columns: usize) -> String {
    let field = |(at, cell): (usize, &Cell)| {
        let (mut wrapper, mut text) = (
            Wrapper::new(palette, columns.saturating_sub(2), "  ".into()),
            String::new(),
        );
        if let Some(heading) = rows[0].get(at).filter(|_| rows.len() > 1) {
            wrapper.write(heading, &mut text);
            wrapper.write(&inline::parse(": ", PLAIN, palette).runs, &mut text);
        }
        wrapper.write(cell, &mut text);
        text + "\n"
    };
    let records = rows
        .iter()
        .skip(usize::from(rows.len() > 1))
        .map(|row| row.iter().enumerate().map(field).collect::<String>());
    records.collect::<Vec<_>>().join("\n")
}
