//! Breaks styled text into lines, between words and between wide characters.

use anstyle::Style;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::inline::Run;
use crate::ui::style::Palette;

pub struct Wrapper {
    palette: Palette,
    room: usize,
    /// What each line after the first begins with.
    margin: String,
    used: usize,
    /// The spaces that are due before the next word, unless it starts a line.
    gap: (usize, Style),
    may_break: bool,
}

pub fn may_break_after(c: char) -> bool {
    c == ' ' || c == '\t' || c.width() == Some(2)
}

impl Wrapper {
    pub fn new(palette: Palette, room: usize, margin: String) -> Self {
        Self {
            palette,
            room: room.max(1),
            margin,
            used: 0,
            gap: (0, Style::new()),
            may_break: false,
        }
    }

    pub fn write(&mut self, runs: &[Run], shown: &mut String) {
        let mut word = Vec::new();
        for run in runs {
            for piece in run
                .text
                .split_inclusive(|c| !run.is_code && may_break_after(c))
            {
                let bare = if run.is_code {
                    piece
                } else {
                    piece.trim_end_matches(' ')
                };
                word.extend(Some((bare, run.style)).filter(|_| !bare.is_empty()));
                if !run.is_code && piece.ends_with(may_break_after) {
                    self.place(&std::mem::take(&mut word), shown);
                    self.gap = (self.gap.0 + piece.len() - bare.len(), run.style);
                    self.may_break = true;
                }
            }
        }
        self.place(&word, shown);
    }

    /// A word that no line can hold is left whole for the terminal to fold, so that it can be copied.
    fn place(&mut self, word: &[(&str, Style)], shown: &mut String) {
        let Some((start, _)) = word.first() else {
            return;
        };
        let width: usize = word.iter().map(|(text, _)| text.width()).sum();
        let (gap, gap_style) = std::mem::take(&mut self.gap);
        let clings = start.starts_with(|c: char| c.width() == Some(0));
        if self.used > 0 && self.may_break && !clings && self.used + gap + width > self.room {
            *shown += &format!("\n{}", self.margin);
            self.used = 0;
        } else if self.used > 0 {
            *shown += &self.palette.paint(gap_style, &" ".repeat(gap));
            self.used += gap;
        }
        shown.extend(
            word.iter()
                .map(|(text, style)| self.palette.paint(*style, text)),
        );
        (self.used, self.may_break) = (self.used + width, false);
    }
}
