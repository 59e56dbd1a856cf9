//! Tells a person, on stderr, what a run is doing.

use std::collections::HashMap;

use super::live::Live;
use super::markdown::fold;
use super::style::{self, DIM};
use super::{Screen, Verbosity, calls};
use crate::text::{clip, count, escape_controls, visible};
use crate::types::error::Status;
use crate::types::event::{Call, CallStatus, Event, Report};

/// The key of the live line for the model. No call has an empty id.
const MODEL: &str = "";

pub struct Narrator {
    screen: Screen,
    live: Live,
    /// The calls that have been announced and have not ended.
    headlines: HashMap<String, String>,
    /// The end of the reasoning so far, while the model's line shows it.
    thought: Option<String>,
    /// Reasoning has been written out, and its last line is not ended.
    mid_line: bool,
}

impl Narrator {
    pub fn new(screen: Screen, animated: bool) -> Self {
        let live = Live::new(animated && screen.animates());
        Self {
            screen,
            live,
            headlines: HashMap::new(),
            thought: None,
            mid_line: false,
        }
    }

    /// Leaves the cursor at the start of an empty line, for someone else to write at.
    pub fn make_room(&mut self) {
        self.live.clear();
        self.thought = None;
        if std::mem::take(&mut self.mid_line) {
            self.screen.tell("\n");
        }
    }

    pub fn waiting_for(&mut self, what: &str) {
        let room = self.screen.err_columns().saturating_sub(Live::MARGIN);
        self.live.show(MODEL, || {
            self.screen
                .err
                .palette
                .paint(DIM, &clip(&visible(what), room))
        });
    }

    pub fn follow(&mut self, event: &Event) {
        let (palette, verbose) = (
            self.screen.err.palette,
            self.screen.verbosity == Verbosity::Verbose,
        );
        match event {
            Event::End(report) => self.close(report),
            _ if self.screen.verbosity == Verbosity::Quiet => {}
            Event::Step { .. } => self.await_reply(),
            Event::Request { url, body } => {
                self.say(&palette.paint(DIM, &escape_controls(&format!("POST {url}\n{body}"))))
            }
            Event::Reasoning { text } if verbose => {
                self.live.clear();
                self.screen
                    .tell(&palette.paint(DIM, &escape_controls(text)));
                self.mid_line = !text.ends_with('\n');
            }
            Event::Reasoning { text } => self.show_thought(text),
            Event::Retry {
                attempt,
                wait_ms,
                reason,
            } => {
                self.make_room();
                self.screen.note(&format!(
                    "{reason}; retry {attempt} in {}",
                    style::duration(*wait_ms)
                ));
                self.await_reply();
            }
            Event::Reply { .. } => self.make_room(),
            Event::Call(call) if self.screen.animates() => {
                let room = self.screen.err_columns().saturating_sub(Live::MARGIN);
                self.headlines
                    .insert(call.id.clone(), calls::headline(call, palette, room));
            }
            Event::Started { id, .. } => self
                .live
                .show(id, || self.headlines.remove(id).unwrap_or_default()),
            Event::Result(call) => self.report(call),
            Event::Message { .. }
            | Event::Reminder { .. }
            | Event::Text { .. }
            | Event::Call(_) => {}
        }
    }

    fn await_reply(&mut self) {
        self.thought = Some(String::new());
        self.waiting_for("waiting for the model");
    }

    fn show_thought(&mut self, more: &str) {
        let Some(thought) = self.thought.as_mut().filter(|_| self.screen.animates()) else {
            return;
        };
        thought.push_str(more);
        let room = self
            .screen
            .err_columns()
            .saturating_sub(Live::MARGIN + "thinking: ".len());
        thought.drain(..thought.ceil_char_boundary(thought.len().saturating_sub(room)));
        let status = format!("thinking: {}", thought.replace(['\n', '\t', '\r'], " "));
        self.waiting_for(&status);
    }

    fn report(&mut self, call: &Call) {
        self.headlines.remove(&call.id);
        self.live.remove(&call.id);
        let (palette, columns) = (self.screen.err.palette, self.screen.err_columns());
        let told = call.output.as_deref().unwrap_or_default();
        let excerpt =
            |line: &str| clip(&escape_controls(&line.replace('\t', " ")), 3 * columns).into_owned();
        let beneath: Vec<String> = match (call.status, call.exit_code) {
            _ if self.screen.verbosity == Verbosity::Verbose => {
                escape_controls(told).lines().map(str::to_owned).collect()
            }
            (CallStatus::Invalid | CallStatus::Failed, None) => {
                told.lines().take(4).map(excerpt).collect()
            }
            _ => call
                .stderr
                .iter()
                .flat_map(|stderr| stderr.lines())
                .map(excerpt)
                .collect(),
        };
        let indented =
            |line: &String| format!("  {}", fold(line, self.screen.prose_columns(), "  "));
        let beneath = beneath
            .iter()
            .map(|line| format!("\n{}", palette.paint(DIM, &indented(line))));
        self.say(&(calls::outcome(call, palette, columns) + &beneath.collect::<String>()));
    }

    fn close(&mut self, report: &Report) {
        let (screen, palette) = (self.screen, self.screen.err.palette);
        if report.status == Status::NeedsApproval {
            // Whoever approves later goes by these, so `-q` does not silence them.
            for call in report
                .calls
                .iter()
                .filter(|call| call.status == CallStatus::Pending && call.command.is_some())
            {
                let columns = screen.err_columns();
                screen.tell(&format!(
                    "{}\n{}",
                    calls::outcome(call, palette, columns),
                    calls::review(call, palette, columns)
                ));
            }
        }
        if report.steps > 0
            && report.status == Status::Ok
            && (screen.err.is_terminal || screen.verbosity == Verbosity::Verbose)
        {
            let (steps, time) = (
                count(report.steps as usize, "step"),
                style::duration(report.duration_ms),
            );
            screen.note(
                &[vec![steps], style::usage(report.usage), vec![time]]
                    .concat()
                    .join(" · "),
            );
        }
    }

    fn say(&self, line: &str) {
        self.live.above(|| self.screen.tell_line(line));
    }
}
