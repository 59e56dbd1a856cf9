//! What a person is shown of one run.

use crate::text::{clip, head, visible};
use crate::types::arguments::Json;
use crate::types::call::CallStatus;
use crate::types::event::Report;

const MAX_TEXT_COLUMNS: usize = 1000;
const MAX_OUTPUT_COLUMNS: usize = 120;

/// A run's input, calls and answer. Each is one line that is safe for a terminal.
pub struct Transcript {
    input: String,
    calls: Vec<String>,
    answer: String,
}

impl Transcript {
    /// Both must be masked already, as a secret that is cut can no longer be found.
    pub fn new(input: &Json, report: &Report) -> Self {
        let mut calls = Vec::new();
        for call in &report.calls {
            let mut text = line(
                &format!("{} {}", call.name, call.arguments.text()),
                MAX_TEXT_COLUMNS,
            );
            if call.status != CallStatus::Ok {
                text += &format!(" ({})", call.status);
            }
            if let Some(output) = &call.result.output {
                text += &format!(" → {}", line(output.trim_end(), MAX_OUTPUT_COLUMNS));
            }
            calls.push(text);
        }
        Self {
            input: line(&input.plain(), MAX_TEXT_COLUMNS),
            calls,
            answer: line(report.answer.as_deref().unwrap_or("none"), MAX_TEXT_COLUMNS),
        }
    }

    pub fn lines(&self, max_calls: usize) -> Vec<String> {
        let mut lines = vec![format!("input:  {}", self.input)];
        for call in self.calls.iter().take(max_calls) {
            lines.push(format!("call:   {call}"));
        }
        if self.calls.len() > max_calls {
            lines.push(format!(
                "        and {} more, which -v shows",
                self.calls.len() - max_calls
            ));
        }
        let remark = if self.calls.is_empty() {
            " (no calls)"
        } else {
            ""
        };
        lines.push(format!("answer: {}{remark}", self.answer));
        lines
    }
}

fn line(text: &str, columns: usize) -> String {
    // Some characters have no width, so the bytes need a limit too.
    clip(&visible(head(text, 8 * columns)), columns).into_owned()
}
