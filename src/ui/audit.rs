//! What a conversation held and used, for whoever reads it afterwards.

use indicatif::HumanCount;

use super::calls::Pen;
use super::markdown::{Markdown, fold};
use super::screen::Screen;
use super::style::{self, ACCENT, DIM};
use crate::agent::{Conversation, Fullness};
use crate::session::History;
use crate::text::{clip, count, escape_controls, visible};
use crate::types::call::Call;
use crate::types::event::Event;
use crate::types::message::{Message, Usage};

/// How many lines of its last answer a continued chat shows.
const RECALLED_LINES: usize = 12;

/// All of a session: its messages, each call with its outcome and who decided, the calls that
/// wait, and the totals.
pub fn audit(screen: &Screen, history: &History) -> String {
    let pen = Pen {
        palette: screen.out.palette,
        columns: screen.out_columns(),
    };
    let mut text = String::new();
    let mut steps = 0;
    let mut calls = 0;
    for event in &history.events {
        match event {
            Event::Message(message) => text += &section(pen, role(message), &message.text()),
            Event::Reminder { text: reminder, .. } => text += &section(pen, "reminder", reminder),
            Event::Reply { reply, kept, .. } => {
                steps += 1;
                if *kept && !reply.message.text.trim().is_empty() {
                    text += &section(pen, "model", &reply.message.text);
                }
            }
            Event::Result(call) => {
                calls += 1;
                text += &ended_call(pen, call);
            }
            Event::Undo => text += &section(pen, "undo", "The last turn was taken back."),
            Event::Compacted { summary, .. } => text += &section(pen, "summary", summary),
            _ => {}
        }
    }
    for open in history.conversation().waiting() {
        match &open.shown {
            Some(call) if !open.started => text += &pen.waiting(call),
            Some(call) => {
                text += &format!("! {} · started, outcome unknown\n", pen.headline(call));
                text += &pen.review(call);
            }
            None => {}
        }
    }
    let mut totals = vec![count(steps, "step"), count(calls, "call")];
    totals.extend(style::usage(history.usage()));
    text + &pen.palette.paint(DIM, &totals.join(" · ")) + "\n"
}

/// The last question, and the start of its answer. Empty if nothing has been asked.
pub fn last_exchange(screen: &Screen, conversation: &Conversation) -> String {
    let Some(question) = conversation.last_question() else {
        return String::new();
    };
    let palette = screen.out.palette;
    let columns = screen.out_columns();
    let asked = question.text();
    let asked = fold(
        &format!("> {}", clip(asked.trim(), 3 * columns)),
        columns,
        "  ",
    );

    let mut markdown = Markdown::new(palette, columns);
    let answer = markdown.feed(conversation.last_answer().unwrap_or_default()) + &markdown.finish();
    let mut lines = vec![palette.paint(DIM, &asked)];
    lines.extend(answer.lines().take(RECALLED_LINES).map(str::to_owned));
    let more = answer.lines().skip(RECALLED_LINES).count();
    if more > 0 {
        lines.push(palette.paint(DIM, &format!("… {}", count(more, "more line"))));
    }
    format!("\n{}\n", lines.join("\n"))
}

/// What `/usage` shows.
pub fn usage_report(usage: Usage, fullness: Fullness) -> String {
    let mut tokens = format!("{} in", HumanCount(usage.input_tokens));
    if usage.cached_tokens > 0 {
        tokens += &format!(" ({} cached)", HumanCount(usage.cached_tokens));
    }
    tokens += &format!(", {} out", HumanCount(usage.output_tokens));
    let cost = usage.cost.map_or("not known".to_owned(), style::dollars);
    let held = HumanCount(fullness.estimate);
    let window = match fullness.window {
        Some(window) => {
            let percent = fullness.estimate.saturating_mul(100) / window.max(1);
            format!("about {held} of {} ({percent}%)", HumanCount(window))
        }
        None => format!("about {held} used; its size is not known"),
    };
    format!("tokens  {tokens}\ncost    {cost}\nwindow  {window}\n")
}

fn role(message: &Message) -> &'static str {
    match message {
        Message::System(_) | Message::Developer(_) => "system",
        Message::User(_) => "user",
        Message::Assistant(_) => "model",
        Message::Tool { .. } => "result",
    }
}

fn section(pen: Pen, heading: &str, body: &str) -> String {
    format!(
        "{}\n{}",
        pen.palette.paint(ACCENT.bold(), heading),
        indented(body)
    )
}

/// Indents `text`, so that none of it can pass for a heading or a command.
fn indented(text: &str) -> String {
    let mut shown = String::new();
    for line in escape_controls(text.trim_end()).lines() {
        shown += &format!("  {line}\n");
    }
    shown
}

fn ended_call(pen: Pen, call: &Call) -> String {
    let mut text = pen.outcome(call) + "\n";
    if call.command.is_some() {
        text += &pen.review(call);
    }
    let mut facts = vec![call.status.to_string()];
    facts.extend(
        call.started_at
            .as_ref()
            .map(|time| format!("started {time}")),
    );
    facts.extend(call.decided_by.map(|who| format!("decided by {who}")));
    facts.extend(call.rule.clone());
    text += &format!(
        "  {}\n",
        pen.palette.paint(DIM, &visible(&facts.join(" · ")))
    );
    text + &indented(&call.tool_output().text)
}
