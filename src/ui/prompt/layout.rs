//! Lays out a call for the approval prompt.

use unicode_width::UnicodeWidthStr;

use super::blocks::Block;
use crate::text::{count, visible};
use crate::tool::approval::Question;
use crate::ui::calls::{CallFormatter, why_asked};
use crate::ui::markdown::fold;
use crate::ui::screen::Size;
use crate::ui::style::{ATTENTION, BAD, BOLD, DIM, Palette};

/// A block keeps this many rows, however little room there is.
const MIN_BLOCK_ROWS: usize = 6;
/// The rows reserved for the choices and the line before the prompt.
const FOOTER_ROWS: usize = 3;

/// What a person can answer. Each has the key of its first letter.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Answer {
    Yes,
    No,
    Always,
    Edit,
    Reason,
    View,
}

/// The layout of one approval prompt.
pub struct PromptLayout {
    formatter: CallFormatter,
    height: usize,
    /// The question, the command and its details, which are never cut.
    head: Vec<String>,
    blocks: Vec<Block>,
    /// The arguments that are shown as a diff instead.
    replaced: Vec<Block>,
    is_asked_by_rule: bool,
}

impl Answer {
    pub fn key(self) -> u8 {
        self.to_string().as_bytes()[0]
    }
}

impl PromptLayout {
    pub fn new(question: &Question, palette: Palette, size: Size) -> Self {
        let formatter = CallFormatter {
            palette,
            columns: size.columns,
        };
        let mut layout = Self {
            formatter,
            height: size.rows,
            head: head(question, formatter),
            blocks: Vec::new(),
            replaced: Vec::new(),
            is_asked_by_rule: question.rule.is_some()
                || !question.call.approval.cautions.is_empty(),
        };
        layout.blocks.extend(
            question
                .change
                .map(|change| Block::of_change(change, formatter)),
        );
        for argument in question.outline.iter().flat_map(|outline| &outline.blocks) {
            let block = Block::of_argument(argument, formatter);
            if question
                .change
                .is_some_and(|change| change.inputs.contains(&argument.name))
            {
                layout.replaced.push(block);
            } else {
                layout.blocks.push(block);
            }
        }
        layout
    }

    /// Returns the accepted answers, without "always" if a rule asks about every call.
    pub fn answers(&self) -> Vec<Answer> {
        let mut answers = vec![Answer::Yes, Answer::No];
        if !self.is_asked_by_rule {
            answers.push(Answer::Always);
        }
        answers.extend([Answer::Edit, Answer::Reason, Answer::View]);
        answers
    }

    /// Formats the call to fit the terminal, and says how much is left out.
    pub fn fitted(&self) -> String {
        let mut rows = self.head.clone();
        let taken = self.head.len() + self.blocks.len() + FOOTER_ROWS;
        let mut room = self.height.saturating_sub(taken);
        for (index, block) in self.blocks.iter().enumerate() {
            // The blocks that follow get a share, or as little of it as they need.
            let share = room / (self.blocks.len() - index);
            let later = self.blocks[index + 1..]
                .iter()
                .map(|later| later.rows.len().min(share));
            let allowed = (room - later.sum::<usize>()).max(MIN_BLOCK_ROWS);
            rows.push(block.heading.clone());
            if block.rows.len() <= allowed {
                rows.extend_from_slice(&block.rows);
            } else {
                rows.extend_from_slice(&block.rows[..allowed - 1]);
                let more = count(block.rows.len() - (allowed - 1), "more row");
                rows.push(
                    self.formatter
                        .palette
                        .paint(ATTENTION, &format!("… {more}: press v")),
                );
            }
            room = room.saturating_sub(block.rows.len().min(allowed));
        }
        if rows.len() + 2 > self.height {
            let warning = format!(
                "This call is {} rows long: scroll up, or press v.",
                rows.len()
            );
            rows.push(self.formatter.palette.paint(ATTENTION, &warning));
        }
        rows.join("\n") + "\n"
    }

    /// Formats the whole call, for a pager.
    pub fn whole(&self) -> String {
        let mut rows = self.head.clone();
        for block in self.blocks.iter().chain(&self.replaced) {
            rows.push(block.heading.clone());
            rows.extend_from_slice(&block.rows);
        }
        rows.join("\n") + "\n"
    }

    /// Returns the line that lists the answers. It names `v` only where there is more to see.
    pub fn choices(&self) -> String {
        let palette = self.formatter.palette;
        let has_more = !self.blocks.is_empty() || self.head.len() + 2 > self.height;
        let mut line = String::new();
        let mut used = 0;
        for answer in self.answers() {
            if answer == Answer::View && !has_more {
                continue;
            }
            let word = answer.to_string();
            let width = word.width() + "[]".len();
            if used + 1 + width >= self.formatter.columns {
                line.push('\n');
                used = 0;
            } else if used > 0 {
                line.push(' ');
                used += 1;
            }
            let key = if answer == Answer::No {
                "N"
            } else {
                &word[..1]
            };
            line += &palette.paint(DIM, "[");
            line += &palette.paint(BOLD, key);
            line += &palette.paint(DIM, "]");
            line += &word[1..];
            used += width;
        }
        let has_room = used + ": always".len() < self.formatter.columns;
        line + if has_room { ": " } else { "\n> " }
    }
}

fn head(question: &Question, formatter: CallFormatter) -> Vec<String> {
    let call = question.call;
    let palette = formatter.palette;
    let mut rows = Vec::new();
    if let Some(problem) = question.problem {
        let problem = palette.paint(BAD, &fold(problem, formatter.columns, "  "));
        rows.extend(problem.lines().map(str::to_owned));
    }
    let name = palette.paint(BOLD, &visible(&call.name));
    rows.push(format!("{} Run {name}?", palette.paint(ATTENTION, "?")));

    let (command, details) = match question.outline {
        Some(outline) => (outline.command.as_str(), &outline.details),
        None => (
            call.preview.command.as_deref().unwrap_or_default(),
            &call.preview.details,
        ),
    };
    rows.extend(formatter.quoted(command));
    for detail in details {
        rows.extend(formatter.quoted(&detail.to_string()));
    }
    for line in why_asked(&question.call.approval) {
        for row in fold(&visible(&line), formatter.columns, "  ").lines() {
            rows.push(palette.paint(DIM, row));
        }
    }
    rows
}
