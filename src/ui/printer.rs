//! Writes a run's result to stdout, in the form that was asked for.

use super::markdown::Markdown;
use super::{Screen, calls};
use crate::text::escape_controls;
use crate::types::error::{Result, Status};
use crate::types::event::{CallStatus, Event, Report};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    #[default]
    Text,
    Json,
    Jsonl,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct OutputMode {
    pub format: Format,
    /// Text goes to a pipe as it arrives.
    pub stream: bool,
    /// Markdown is left as it is on a terminal.
    pub raw: bool,
    /// The answer is data, which is printed only once it is known to be valid.
    pub data: bool,
}

pub struct Printer {
    screen: Screen,
    mode: OutputMode,
    /// Renders the reply that is being streamed.
    markdown: Option<Markdown>,
    mid_line: bool,
    /// The latest reply has been shown.
    streamed: bool,
}

impl OutputMode {
    pub fn streams_text(self, screen: &Screen) -> bool {
        self.format == Format::Text && !self.data && (self.stream || screen.out.is_terminal)
    }

    /// Whether text goes to a program while the run is under way, and so cannot be taken back.
    pub fn feeds_a_program(self, screen: &Screen) -> bool {
        self.format == Format::Jsonl || (self.streams_text(screen) && !screen.out.is_terminal)
    }
}

impl Printer {
    pub fn new(screen: Screen, mode: OutputMode) -> Self {
        Self {
            screen,
            mode,
            markdown: None,
            mid_line: false,
            streamed: false,
        }
    }

    /// Whether it is about to write something for `event`.
    pub fn speaks_at(&self, event: &Event) -> bool {
        match event {
            Event::Text { .. } => self.mode.streams_text(&self.screen),
            other => matches!(other, Event::End(_)),
        }
    }

    pub fn follow(&mut self, event: &Event) -> Result<()> {
        match (self.mode.format, event) {
            (
                Format::Jsonl,
                Event::Message { .. } | Event::Reminder { .. } | Event::Reply { .. },
            ) => Ok(()),
            (Format::Jsonl, _) => self.screen.print_json(event),
            (Format::Json, Event::End(report)) => self.screen.print_json(report),
            (Format::Json, _) => Ok(()),
            (Format::Text, Event::Text { text }) if self.speaks_at(event) => self.text(text),
            (Format::Text, Event::Step { .. }) => {
                self.streamed = false;
                Ok(())
            }
            (Format::Text, Event::Reply { .. } | Event::Retry { .. }) => self.end_text(),
            (Format::Text, Event::End(report)) => {
                self.end_text().and_then(|()| self.conclude(report))
            }
            (Format::Text, _) => Ok(()),
        }
    }

    fn text(&mut self, text: &str) -> Result<()> {
        let screen = self.screen;
        let shown = match screen.out.is_terminal {
            false => text.into(),
            true if self.mode.raw || self.mode.data || screen.dumb => escape_controls(text),
            true => self
                .markdown
                .get_or_insert_with(|| Markdown::new(screen.out.palette, screen.out_columns()))
                .feed(text)
                .into(),
        };
        self.streamed = true;
        self.write(&shown)
    }

    fn end_text(&mut self) -> Result<()> {
        let rest = self
            .markdown
            .take()
            .map(Markdown::finish)
            .unwrap_or_default();
        self.write(&rest)?;
        if self.mid_line {
            self.write("\n")
        } else {
            Ok(())
        }
    }

    fn write(&mut self, text: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        self.mid_line = !text.ends_with('\n');
        self.screen.print(text)
    }

    fn conclude(&mut self, report: &Report) -> Result<()> {
        if report.status != Status::Ok {
            return Ok(());
        }
        match &report.answer {
            Some(_) if self.streamed => Ok(()),
            Some(answer) => self
                .text(answer.trim_end_matches('\n'))
                .and_then(|()| self.end_text()),
            // Only a dry run ends well without an answer.
            None => report
                .calls
                .iter()
                .filter(|call| call.status == CallStatus::Pending)
                .try_for_each(|call| {
                    let (palette, columns) = (self.screen.out.palette, self.screen.out_columns());
                    let headline = calls::headline(call, palette, columns.min(200));
                    self.screen.print(&format!(
                        "{headline}\n{}",
                        calls::review(call, palette, columns)
                    ))
                }),
        }
    }
}
