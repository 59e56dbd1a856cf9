//! Formats what a chat shows of its conversation: the last exchange, and the usage.

use indicatif::HumanCount;

use super::markdown::{Markdown, fold};
use super::screen::Screen;
use super::style::{self, DIM};
use crate::agent::{Conversation, WindowUsage};
use crate::text::{clip, count};
use crate::types::message::Usage;

/// How many lines of its last answer a continued chat shows.
const MAX_RECAP_LINES: usize = 12;

/// Formats the last question and the start of its answer. The result is empty if nothing has been
/// asked.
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
    lines.extend(answer.lines().take(MAX_RECAP_LINES).map(str::to_owned));
    let more = answer.lines().skip(MAX_RECAP_LINES).count();
    if more > 0 {
        lines.push(palette.paint(DIM, &format!("… {}", count(more, "more line"))));
    }
    format!("\n{}\n", lines.join("\n"))
}

pub fn usage_report(usage: Usage, window_usage: WindowUsage) -> String {
    let mut tokens = format!("{} in", HumanCount(usage.input_tokens));
    if usage.cached_tokens > 0 {
        tokens += &format!(" ({} cached)", HumanCount(usage.cached_tokens));
    }
    tokens += &format!(", {} out", HumanCount(usage.output_tokens));
    let cost = usage.cost.map_or("not known".to_owned(), style::dollars);
    let held = HumanCount(window_usage.estimate);
    let window = match window_usage.window {
        Some(window) => {
            let percent = window_usage.estimate.saturating_mul(100) / window.max(1);
            format!("about {held} of {} ({percent}%)", HumanCount(window))
        }
        None => format!("about {held} used; its size is not known"),
    };
    format!("tokens  {tokens}\ncost    {cost}\nwindow  {window}\n")
}
