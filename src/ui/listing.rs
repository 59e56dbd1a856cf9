//! Tables and transcripts, for the commands that only show things.

use unicode_width::UnicodeWidthStr;

use super::style::{ACCENT, BOLD, DIM};
use super::{Screen, calls};
use crate::agent::Conversation;
use crate::text::{clip, escape_controls, visible};
use crate::types::message::Message;

/// Aligned columns, of which the last gives way on a narrow terminal.
pub fn columns<const N: usize>(
    screen: &Screen,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let cells = [headings.map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .map(|row| row.map(|cell| visible(&cell)));
    let rows: Vec<_> = cells.collect();
    let widths: [usize; N] = std::array::from_fn(|at| {
        rows.iter()
            .map(|row| row[at].width() + 2)
            .max()
            .unwrap_or(0)
    });
    let room = screen
        .out_columns()
        .saturating_sub(widths[..N - 1].iter().sum())
        .max(12);
    let draw = |(at, row): (usize, &[String; N])| {
        let padded = row[..N - 1]
            .iter()
            .zip(widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width()));
        let line = padded.collect::<String>() + &clip(&row[N - 1], room);
        screen.out.palette.paint(
            if at == 0 { BOLD } else { anstyle::Style::new() },
            line.trim_end(),
        ) + "\n"
    };
    rows.iter().enumerate().map(draw).collect()
}

/// A conversation, ending with the commands that wait for approval.
pub fn transcript(screen: &Screen, conversation: &Conversation) -> String {
    let (palette, columns) = (screen.out.palette, screen.out_columns());
    let draw = |message: &Message| {
        let role = match message {
            Message::System(_) | Message::Developer(_) => "system",
            Message::User(_) => "user",
            Message::Assistant(_) => "model",
            Message::Tool { .. } => "result",
        };
        let asked = if let Message::Assistant(assistant) = message {
            assistant.calls.as_slice()
        } else {
            &[]
        };
        let asked = asked.iter().map(|call| {
            palette.paint(
                DIM,
                &visible(&format!("calls {} {}", call.name, call.arguments)),
            )
        });
        let text = message.text();
        let lines = escape_controls(text.trim_end())
            .lines()
            .map(str::to_owned)
            .chain(asked)
            .collect::<Vec<_>>();
        // Indented, so that no text can pass for a heading or a waiting command.
        lines
            .iter()
            .fold(palette.paint(ACCENT.bold(), role) + "\n", |text, line| {
                text + "  " + line + "\n"
            })
    };
    let waiting = conversation
        .waiting()
        .filter(|open| !open.started)
        .filter_map(|open| open.shown.as_ref());
    let waiting = waiting.map(|call| {
        calls::outcome(call, palette, columns.min(200))
            + "\n"
            + &calls::review(call, palette, columns)
    });
    conversation
        .so_far()
        .iter()
        .map(draw)
        .chain(waiting)
        .collect()
}
