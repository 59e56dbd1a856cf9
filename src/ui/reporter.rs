//! Reports a run's progress on stderr.

use std::collections::HashMap;

use super::calls::CallFormatter;
use super::live::Spinners;
use super::markdown::fold;
use super::screen::{Screen, Verbosity};
use super::style::{self, DIM};
use crate::text::{clip, count, escape_controls, tail, visible};
use crate::types::call::{Call, CallStatus, DecidedBy};
use crate::types::error::Status;
use crate::types::event::{Event, Report, fallback_notice};

/// The key of the model's spinner. No call has an empty id.
const MODEL: &str = "";
const MAX_REASON_LINES: usize = 4;

/// Turns events into progress lines and spinners.
pub struct Reporter {
    screen: Screen,
    pub live: Spinners,
    /// By id, the calls that have been announced and have not started.
    headlines: HashMap<String, String>,
    /// The end of the reasoning so far, while the model's spinner shows it.
    reasoning: Option<String>,
    /// Reasoning has been written out, and its last line is not ended.
    is_mid_line: bool,
}

impl Reporter {
    pub fn new(screen: Screen) -> Self {
        Self {
            screen,
            live: Spinners::new(screen),
            headlines: HashMap::new(),
            reasoning: None,
            is_mid_line: false,
        }
    }

    /// Clears the spinners and ends the current line, so that other output can be written.
    pub fn clear_line(&mut self) {
        self.live.clear();
        self.reasoning = None;
        if self.is_mid_line {
            self.screen.write_stderr("\n");
            self.is_mid_line = false;
        }
    }

    pub fn waiting_for(&mut self, what: &str) {
        if self.live.is_enabled() {
            let formatter = self.spinner_formatter();
            let text = formatter
                .palette
                .paint(DIM, &clip(&visible(what), formatter.columns));
            self.live.show(MODEL, text);
        }
    }

    pub fn handle_event(&mut self, event: &Event) {
        match event {
            Event::End(report) => self.finish(report),
            // Even under `-q`, since the conversation now goes somewhere else.
            Event::Fallback {
                provider, reason, ..
            } => {
                self.clear_line();
                self.screen.notice(&fallback_notice(reason, provider));
            }
            _ => {}
        }
        if self.screen.verbosity == Verbosity::Quiet {
            return;
        }
        match event {
            Event::Step { .. } => self.await_reply(),
            Event::Request { url, body } => {
                let request = format!("POST {url}\n{body}");
                self.print_line(
                    &self
                        .screen
                        .err
                        .palette
                        .paint(DIM, &escape_controls(&request)),
                );
            }
            Event::Reasoning { text } => self.show_reasoning(text),
            Event::Retry {
                attempt,
                wait_ms,
                reason,
            } => {
                self.clear_line();
                let wait = style::duration(*wait_ms);
                self.screen
                    .info(&format!("{reason}; retry {attempt} in {wait}"));
                self.await_reply();
            }
            Event::Context(change) => self.live.suspend(|| self.screen.info(&change.to_string())),
            Event::Reply { .. } => {
                self.clear_line();
                self.live.enable_echo();
            }
            Event::Call(call) if self.live.is_enabled() => {
                self.headlines
                    .insert(call.id.clone(), self.spinner_formatter().headline(call));
            }
            Event::Started { id, .. } => {
                if let Some(headline) = self.headlines.remove(id) {
                    self.live.show(id, headline);
                }
            }
            Event::Output { id, text, .. } => self.live.add_output(id, text),
            Event::Result(call) => self.report(call),
            _ => {}
        }
    }

    fn formatter(&self) -> CallFormatter {
        CallFormatter {
            palette: self.screen.err.palette,
            columns: self.screen.err_columns(),
        }
    }

    fn spinner_formatter(&self) -> CallFormatter {
        let mut formatter = self.formatter();
        formatter.columns = formatter.columns.saturating_sub(Spinners::MARGIN);
        formatter
    }

    fn await_reply(&mut self) {
        self.reasoning = Some(String::new());
        self.waiting_for("waiting for the model");
    }

    fn show_reasoning(&mut self, more: &str) {
        if self.screen.verbosity == Verbosity::Verbose {
            self.live.clear();
            self.screen
                .write_stderr(&self.screen.err.palette.paint(DIM, &escape_controls(more)));
            self.is_mid_line = !more.ends_with('\n');
        } else if self.live.is_enabled()
            && let Some(earlier) = self.reasoning.take()
        {
            let room = self
                .spinner_formatter()
                .columns
                .saturating_sub("thinking: ".len());
            let reasoning = tail(&(earlier + more), room).replace(['\n', '\t', '\r'], " ");
            self.waiting_for(&format!("thinking: {reasoning}"));
            self.reasoning = Some(reasoning);
        }
    }

    /// Replaces a call's spinner with its outcome.
    fn report(&mut self, call: &Call) {
        self.headlines.remove(&call.id);
        self.live.remove(&call.id);
        let formatter = self.formatter();
        let mut text = formatter.outcome(call);
        for line in self.detail_lines(call) {
            let folded = fold(&line, self.screen.prose_columns(), "  ");
            text += &format!("\n  {}", formatter.palette.paint(DIM, &folded));
        }
        self.print_line(&text);
    }

    /// Returns the lines under an outcome: why the call did not run, or the end of its output.
    fn detail_lines(&self, call: &Call) -> Vec<String> {
        let output = call.result.output.as_deref().unwrap_or_default();
        if self.screen.verbosity == Verbosity::Verbose {
            return output.lines().map(str::to_owned).collect();
        }
        let has_reason = match call.status {
            CallStatus::Invalid | CallStatus::Failed => call.result.exit_code.is_none(),
            CallStatus::Declined => {
                matches!(
                    call.approval.decided_by,
                    Some(DecidedBy::Rule | DecidedBy::Approver)
                )
            }
            _ => false,
        };
        let printed = call.result.stdout.iter().chain(&call.result.stderr);
        let mut lines: Vec<_> = printed.flat_map(|text| text.lines()).collect();
        if lines.is_empty() && has_reason {
            lines.extend(output.lines().take(MAX_REASON_LINES));
        }
        let room = 3 * self.screen.err_columns();
        lines
            .iter()
            .map(|line| clip(&line.replace('\t', " "), room).into_owned())
            .collect()
    }

    fn finish(&self, report: &Report) {
        let screen = &self.screen;
        if report.status == Status::NeedsApproval {
            // A later approver needs these, so `-q` does not silence them.
            for call in &report.calls {
                if call.status == CallStatus::Pending && call.preview.command.is_some() {
                    screen.write_stderr(&self.formatter().waiting(call));
                }
            }
        }
        let is_wanted = screen.err.is_terminal || screen.verbosity == Verbosity::Verbose;
        if is_wanted && report.status == Status::Ok && report.steps > 0 {
            let mut figures = vec![count(report.steps as usize, "step")];
            figures.extend(style::usage(report.usage));
            figures.push(style::duration(report.duration_ms));
            screen.info(&figures.join(" · "));
        }
    }

    fn print_line(&self, line: &str) {
        self.live.suspend(|| self.screen.write_stderr_line(line));
    }
}
