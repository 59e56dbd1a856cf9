//! Colours, and how numbers are written.
//!
//! Only the terminal's own colours are used, and none that fades on a light or a dark background.

use anstyle::{AnsiColor, Style};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const ATTENTION: Style = AnsiColor::Magenta.on_default().bold();

#[derive(Clone, Copy, Debug)]
pub struct Palette {
    pub coloured: bool,
}

impl Palette {
    pub fn paint(self, style: Style, text: &str) -> String {
        if self.coloured && !text.is_empty() {
            format!("{style}{text}{style:#}")
        } else {
            text.to_owned()
        }
    }
}

pub fn duration(milliseconds: u64) -> String {
    match milliseconds {
        ..1000 => format!("{milliseconds} ms"),
        1000..60_000 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        _ => format!(
            "{} min {} s",
            milliseconds / 60_000,
            milliseconds / 1000 % 60
        ),
    }
}

/// Nothing, if the server did not count.
pub fn usage(usage: crate::types::message::Usage) -> Vec<String> {
    let tokens =
        (usage.total() > 0).then(|| format!("{} tokens", indicatif::HumanCount(usage.total())));
    tokens
        .into_iter()
        .chain(usage.cost.map(|cost| format!("${cost:.4}")))
        .collect()
}
