//! How a call is put into lines.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::style::{self, ATTENTION, BAD, BOLD, DIM, GOOD, Palette};
use crate::text::{clip, visible};
use crate::types::arguments::Arguments;
use crate::types::event::{Call, CallStatus};

/// The name and the arguments, on one line of at most `columns`.
pub fn headline(call: &Call, palette: Palette, columns: usize) -> String {
    let name = clip(&visible(&clip(&call.name, 100)), columns.max(8)).into_owned();
    let pairs = Arguments::parse(call.arguments.text())
        .unwrap_or_default()
        .0
        .into_iter()
        .map(|(name, value)| {
            let bare = value
                .string()
                .filter(|text| !text.is_empty() && !text.contains([' ', '"']));
            format!(" {name}={}", bare.as_deref().unwrap_or(value.text()))
        });
    let room = columns.saturating_sub(name.width());
    let arguments = if room < 5 {
        String::new()
    } else {
        visible(&clip(&pairs.collect::<String>(), room))
    };
    palette.paint(BOLD, &name) + &clip(&arguments, room)
}

/// A call that has ended, with its outcome and time.
pub fn outcome(call: &Call, palette: Palette, columns: usize) -> String {
    let time = style::duration(call.duration_ms);
    let (mark, colour, how) = match (call.status, call.exit_code) {
        (CallStatus::Ok, _) => ("✓", GOOD, time),
        (CallStatus::Failed, Some(code)) => ("✗", BAD, format!("exit {code} · {time}")),
        (CallStatus::Failed, None) => ("✗", BAD, format!("failed · {time}")),
        (CallStatus::Timeout, _) => ("✗", BAD, format!("timed out · {time}")),
        (CallStatus::Invalid, _) => ("✗", BAD, "invalid".into()),
        (CallStatus::Declined, _) => ("-", DIM, "declined".into()),
        (CallStatus::Interrupted, _) => ("!", ATTENTION, "interrupted".into()),
        (CallStatus::Pending, _) => ("?", ATTENTION, "waiting".into()),
    };
    let headline = headline(call, palette, columns.saturating_sub(how.width() + 5));
    format!(
        "{} {headline} {}",
        palette.paint(colour, mark),
        palette.paint(DIM, &format!("· {how}"))
    )
}

/// What would run: the command, then its details.
pub fn review(call: &Call, palette: Palette, columns: usize) -> String {
    let command = quoted(
        call.command.as_deref().unwrap_or_default(),
        palette,
        columns,
    );
    call.details.iter().fold(command, |text, detail| {
        text + &quoted(detail, palette, columns)
    })
}

/// All of `text`, with nothing hidden. Every row starts with a gutter, so none can pass for ours,
/// and a row that only continues a long line has a gutter of its own.
pub fn quoted(text: &str, palette: Palette, columns: usize) -> String {
    let room = columns.saturating_sub(2).max(8);
    let (mut shown, mut lines) = (
        String::new(),
        text.strip_suffix('\n')
            .unwrap_or(text)
            .split('\n')
            .peekable(),
    );
    while let Some(line) = lines.next() {
        let blanks =
            std::iter::from_fn(|| lines.next_if(|next| line.is_empty() && next.is_empty())).count();
        let line = if blanks > 0 {
            format!("⟨{} empty lines⟩", blanks + 1)
        } else {
            visible(line)
        };
        shown += &palette.paint(DIM, "│ ");
        let mut used = 0;
        for c in line.chars() {
            let width = c.width().unwrap_or(1);
            if used + width > room {
                shown += &format!("\n{}", palette.paint(DIM, "┆ "));
                used = 0;
            }
            used += width;
            shown.push(c);
        }
        shown.push('\n');
    }
    shown
}
