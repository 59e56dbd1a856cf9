//! Styles the code and the bold text within a line. Other marks are shown as they are written.
//!
//! A line that is still arriving is always cut after a space or a wide character. So the
//! neighbours of a mark are known, and all that can be missing is its closing mark.

use anstyle::Style;

use super::wrap::{Run, is_wide, may_break_after};
use crate::ui::style::{ACCENT, Palette};

/// A mark that is not closed within this many bytes is text. It bounds both the time spent on a
/// mark and how long the screen waits for it.
const MAX_SPAN_BYTES: usize = 600;

const OPENING_PUNCTUATION: [char; 6] = ['(', '"', '\'', '“', '‘', '«'];
const CLOSING_PUNCTUATION: &str = ".,;:!?)]\"'”’»…";

/// Styles the text of one line or table cell.
#[derive(Clone, Copy)]
pub struct Styler {
    pub palette: Palette,
    /// The style of text that has no marks of its own.
    pub base: Style,
}

/// How much of a line has arrived.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Whole,
    Partial,
}

/// The part of a line whose styling can no longer change.
pub struct Settled {
    pub runs: Vec<Run>,
    /// Where in the line that part ends.
    pub end: usize,
}

/// What begins at one place in a line.
enum Found {
    Text,
    /// A mark that text still to come could close.
    Unclosed,
    /// A pair of marks, with the bytes that they and their content take up.
    Span(Vec<Run>, usize),
}

impl Styler {
    pub fn runs(self, text: &str) -> Vec<Run> {
        self.settle(text, 0, Extent::Whole).runs
    }

    /// Styles `line` from `start` on, and stops before a word with a mark that may yet close.
    pub fn settle(self, line: &str, start: usize, extent: Extent) -> Settled {
        let mut runs = Vec::new();
        let mut at = start;
        let mut plain_start = at;
        let mut word_start = at;
        let mut runs_before_word = 0;
        while let Some(c) = line[at..].chars().next() {
            let (before, rest) = line.split_at(at);
            let found = match c {
                '`' => self.code(before, rest),
                '*' => self.bold(before, rest),
                '\\' => self.escaped_word(before, rest),
                _ => Found::Text,
            };
            match found {
                Found::Span(styled, length) => {
                    runs.push(Run::prose(&line[plain_start..at], self.base));
                    runs.extend(styled);
                    at += length;
                    plain_start = at;
                }
                Found::Unclosed if extent == Extent::Partial && rest.len() <= MAX_SPAN_BYTES => {
                    runs.truncate(runs_before_word);
                    return Settled {
                        runs,
                        end: word_start,
                    };
                }
                Found::Text | Found::Unclosed => {
                    at += c.len_utf8();
                    if may_break_after(c) {
                        runs.push(Run::prose(&line[plain_start..at], self.base));
                        plain_start = at;
                        word_start = at;
                        runs_before_word = runs.len();
                    }
                }
            }
        }
        runs.push(Run::prose(&line[plain_start..], self.base));
        Settled { runs, end: at }
    }

    fn code(self, before: &str, rest: &str) -> Found {
        if before.ends_with(['\\', '`']) {
            return Found::Text;
        }
        let ticks_at = |at: usize| rest[at..].bytes().take_while(|&byte| byte == b'`').count();
        let width = ticks_at(0);
        let closing = within_reach(rest)
            .match_indices('`')
            .find(|&(at, _)| at > 0 && !rest[..at].ends_with('`') && ticks_at(at) == width);
        let Some((closing, _)) = closing else {
            return Found::Unclosed;
        };
        let content = &rest[width..closing];
        let (written, after) = rest.split_at(closing + width);
        // In now=`date`, and in quotes like `this' and `that', the backticks are part of the text.
        let joins = |c: char| c.is_ascii_alphanumeric() || c == '=';
        let is_inside_word = before.ends_with(joins) || after.starts_with(joins);
        let keeps_marks = !self.palette.coloured || is_inside_word || content.trim().is_empty();
        let shown = if keeps_marks { written } else { content };
        let style = self.base.fg_color(ACCENT.get_fg_color());
        Found::Span(vec![Run::code(shown, style)], written.len())
    }

    /// The marks must enclose whole words, which rules out `x**2 + y**2` and `**/build/**`.
    fn bold(self, before: &str, rest: &str) -> Found {
        let is_bad_edge = |c: char| c.is_whitespace() || matches!(c, '*' | '/' | '\\');
        let Some(inside) = within_reach(rest).strip_prefix("**") else {
            return Found::Text;
        };
        // Chinese and Japanese put no spaces around a word.
        if inside.starts_with(is_bad_edge) || !(is_word_start(before) || before.ends_with(is_wide))
        {
            return Found::Text;
        }
        let Some((content, _)) = inside.split_once("**") else {
            return Found::Unclosed;
        };
        let length = content.len() + "****".len();
        let after = &rest[length..];
        let ends_word = is_word_end(after)
            || after.starts_with(is_wide)
            || content.ends_with(is_wide_punctuation);
        let is_inside_code = content.matches('`').count() % 2 == 1;
        if !ends_word || is_inside_code || content.ends_with(is_bad_edge) {
            return Found::Text;
        }
        let base = self.base.bold();
        Found::Span(Self { base, ..self }.runs(content), length)
    }

    /// Drops the backslashes of `\*word\*`. Any others may belong to a path or a pattern.
    fn escaped_word(self, before: &str, rest: &str) -> Found {
        for mark in [r"\*", r"\*\*", r"\_", r"\_\_"] {
            if let Some(inside) = rest.strip_prefix(mark)
                && let tail = inside.trim_start_matches(|c: char| c.is_alphabetic() && !is_wide(c))
                && let Some(after) = tail.strip_prefix(mark)
                && tail.len() < inside.len()
                && is_word_start(before)
                && is_word_end(after)
            {
                let written = &rest[..rest.len() - after.len()];
                let run = Run::prose(&written.replace('\\', ""), self.base);
                return Found::Span(vec![run], written.len());
            }
        }
        Found::Text
    }
}

fn within_reach(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_SPAN_BYTES)]
}

/// Punctuation may come first, but not inside a word, as it does in `f(**options)`.
fn is_word_start(before: &str) -> bool {
    let last = before.trim_end_matches(OPENING_PUNCTUATION).chars().last();
    last.is_none_or(separates_words)
}

/// Returns whether nothing but punctuation is left of the word that `after` continues.
fn is_word_end(after: &str) -> bool {
    let next = after.chars().find(|&c| !CLOSING_PUNCTUATION.contains(c));
    next.is_none_or(separates_words)
}

fn separates_words(c: char) -> bool {
    c.is_whitespace() || is_wide_punctuation(c) || matches!(c, '—' | '–')
}

fn is_wide_punctuation(c: char) -> bool {
    is_wide(c) && !c.is_alphanumeric()
}
