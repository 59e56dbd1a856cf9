//! Formats a session's log for `sessions show`, as text or as Markdown.

use indexmap::IndexMap;

use super::calls::CallFormatter;
use super::screen::Screen;
use super::style::{self, ACCENT, DIM, Palette};
use crate::session::LogContents;
use crate::text::{clip, count, escape_controls, visible};
use crate::types::call::{Call, CallStatus};
use crate::types::error::Status;
use crate::types::event::Event;
use crate::types::message::Message;

/// Unless all is asked for, a message is shown up to this many lines, each of this many columns.
const MAX_QUESTION_LINES: usize = 8;
const MAX_ANSWER_LINES: usize = 40;
const MAX_MESSAGE_COLUMNS: usize = 1000;
/// A code block does not wrap, so longer rows would hide their ends from a reviewer.
const MARKDOWN_COLUMNS: usize = 100;
/// The heading of the model's calls, which plain text does without.
const CALLS: &str = "calls";

/// A session as a list of sections, whose text is safe to print.
pub struct TranscriptPage {
    formatter: CallFormatter,
    is_markdown: bool,
    /// Every message and output is shown whole.
    is_full: bool,
    sections: Vec<(&'static str, String)>,
    /// By id, the calls that have no result yet.
    open: IndexMap<String, Call>,
    steps: usize,
    /// How many calls have ended in each way.
    statuses: IndexMap<String, usize>,
}

impl TranscriptPage {
    pub fn new(screen: &Screen, is_full: bool, is_markdown: bool) -> Self {
        let formatter = if is_markdown {
            CallFormatter {
                palette: Palette { coloured: false },
                columns: MARKDOWN_COLUMNS,
            }
        } else {
            CallFormatter {
                palette: screen.out.palette,
                columns: screen.out_columns(),
            }
        };
        Self {
            formatter,
            is_markdown,
            is_full,
            sections: Vec::new(),
            open: IndexMap::new(),
            steps: 0,
            statuses: IndexMap::new(),
        }
    }

    /// Formats a log: its questions, calls and answers, the calls that wait, and the totals.
    pub fn render(mut self, log: &LogContents) -> String {
        for event in &log.events {
            self.add(event);
        }
        for call in std::mem::take(&mut self.open).into_values() {
            if call.status == CallStatus::Pending {
                self.add_call(
                    "waiting for approval",
                    "waiting",
                    &self.formatter.waiting(&call),
                );
            } else {
                self.add_ended_call(&call);
            }
        }
        let mut text = String::new();
        for (heading, body) in &self.sections {
            text += &self.section(heading, body);
        }
        let mut totals = vec![
            count(self.steps, "step"),
            style::breakdown("call", &self.statuses),
        ];
        totals.extend(style::usage(log.usage()));
        format!(
            "{}\n\n{}\n",
            text.trim_end(),
            self.formatter.palette.paint(DIM, &totals.join(" · "))
        )
    }

    fn section(&self, heading: &str, body: &str) -> String {
        if self.is_markdown {
            // Nothing in a code block is markup, and only a fence as long as its own can end it.
            let longest_run = body.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(longest_run.max(2) + 1);
            return format!("**{heading}**\n\n{fence}text\n{body}{fence}\n\n");
        }
        if heading == CALLS {
            return body.to_owned();
        }
        format!(
            "{}\n{body}",
            self.formatter.palette.paint(ACCENT.bold(), heading)
        )
    }

    fn add(&mut self, event: &Event) {
        match event {
            Event::Message(message) => self.add_message(message),
            Event::Reminder { text, .. } => self.add_text("reminder", text, 1),
            Event::Reply { reply, kept, .. } => {
                self.steps += 1;
                if *kept {
                    self.add_message(&Message::Assistant(reply.message.clone()));
                }
            }
            Event::Call(call) => {
                self.open.insert(call.id.clone(), call.clone());
            }
            Event::Started {
                id,
                started_at,
                decided_by,
                ..
            } => {
                if let Some(call) = self.open.get_mut(id) {
                    call.status = CallStatus::Interrupted;
                    call.result.output = Some("Its outcome is unknown.".into());
                    call.result.started_at = started_at.clone();
                    call.approval.decided_by = *decided_by;
                }
            }
            Event::NotSent { id } => {
                if let Some(call) = self.open.get_mut(id) {
                    call.status = CallStatus::Pending;
                    call.result = Default::default();
                    call.approval.decided_by = None;
                }
            }
            Event::Result(call) => {
                self.open.shift_remove(&call.id);
                self.add_ended_call(call);
            }
            Event::Undo => self.add_text("undo", "The last turn was taken back.", 1),
            Event::Compacted { summary, .. } => {
                self.add_text("summary", summary, MAX_QUESTION_LINES)
            }
            Event::End(report) if report.status != Status::NeedsApproval => {
                if let Some(error) = &report.error {
                    let cause = error.message.lines().next().unwrap_or_default();
                    self.sections.push(("stopped", indented(cause)));
                }
            }
            _ => {}
        }
    }

    fn add_message(&mut self, message: &Message) {
        let (heading, max_lines) = match message {
            Message::User(_) => ("user", MAX_QUESTION_LINES),
            Message::Assistant(assistant) if assistant.calls.is_empty() => {
                ("model", MAX_ANSWER_LINES)
            }
            Message::Assistant(_) => ("model", 0),
            Message::System(_) | Message::Developer(_) => ("system", 0),
            Message::Tool { .. } => ("result", 0),
        };
        self.add_text(heading, &message.text(), max_lines);
    }

    /// Adds a message, after any earlier calls that will now never get a result.
    fn add_text(&mut self, heading: &'static str, text: &str, max_lines: usize) {
        for mut call in std::mem::take(&mut self.open).into_values() {
            if call.status == CallStatus::Pending {
                call = call.ended(CallStatus::Declined, "It was left behind, and never ran.");
            }
            self.add_ended_call(&call);
        }
        if text.trim().is_empty() || (max_lines == 0 && !self.is_full) {
            return;
        }
        let body = if self.is_full {
            indented(text)
        } else {
            indented(&abridged(text.trim(), max_lines))
        };
        self.sections.push((heading, body));
    }

    fn add_ended_call(&mut self, call: &Call) {
        let mut text = self.formatter.outcome(call) + "\n";
        if self.is_full {
            if call.preview.command.is_some() {
                text += &self.formatter.review(call);
            }
            text += &format!(
                "  {}\n",
                self.formatter.palette.paint(DIM, &visible(&facts(call)))
            );
            // The output is indented further, so that it cannot be mistaken for the line of facts.
            text += &indented(&indented(&call.tool_output().text));
        }
        self.add_call(CALLS, &call.status.to_string(), &text);
    }

    fn add_call(&mut self, heading: &'static str, status: &str, text: &str) {
        *self.statuses.entry(status.to_owned()).or_default() += 1;
        match self.sections.last_mut() {
            Some((last, body)) if *last == heading => body.push_str(text),
            _ => self.sections.push((heading, text.to_owned())),
        }
    }
}

fn abridged(text: &str, max_lines: usize) -> String {
    let mut shown = String::new();
    for line in text.lines().take(max_lines) {
        shown += &format!("{}\n", clip(line, MAX_MESSAGE_COLUMNS));
    }
    let more = text.lines().skip(max_lines).count();
    if more > 0 {
        shown += &format!("… {}; see --full", count(more, "more line"));
    }
    shown
}

/// Indents `text`, so that none of it can be mistaken for a heading or a command.
fn indented(text: &str) -> String {
    let mut shown = String::new();
    for line in escape_controls(text.trim_end()).lines() {
        shown += &format!("  {line}\n");
    }
    shown
}

fn facts(call: &Call) -> String {
    let mut facts = vec![format!("id {}", call.id), call.status.to_string()];
    if let Some(time) = &call.result.started_at {
        facts.push(format!("started {time}"));
    }
    if let Some(who) = call.approval.decided_by {
        facts.push(format!("decided by {who}"));
    }
    facts.extend(call.approval.rule.clone());
    facts.join(" · ")
}
