//! The spinners at the bottom of the terminal.

use std::collections::VecDeque;
use std::io::stderr;
use std::time::Duration;

use indexmap::IndexMap;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use rustix::termios::LocalModes;

use super::canvas::canvas;
use super::screen::{Screen, Size};
use super::style::DIM;
use crate::process::SavedModes;
use crate::text::{clip, escape_controls};

const TICK: Duration = Duration::from_millis(100);
/// How many lines of output a call shows when there is room.
const MAX_TAIL_LINES: usize = 5;

/// Spinners, each above the last lines of its output. They need a terminal that can redraw.
pub struct Spinners {
    screen: Screen,
    is_enabled: bool,
    area: Option<MultiProgress>,
    spinners: IndexMap<String, Spinner>,
    /// While this is held, typed keys are not echoed into the spinners.
    silenced: Option<SavedModes>,
}

struct Spinner {
    bar: ProgressBar,
    tail: Tail,
}

/// The last lines of an output.
#[derive(Default)]
struct Tail {
    lines: VecDeque<String>,
    /// The last line is not finished, and will come again.
    ends_in_partial_line: bool,
}

impl Spinners {
    /// What a line needs beside its text: the spinner and the time.
    pub const MARGIN: usize = 8;

    pub fn new(screen: Screen) -> Self {
        Self {
            screen,
            is_enabled: screen.animates(),
            area: None,
            spinners: IndexMap::new(),
            silenced: None,
        }
    }

    pub fn disable(&mut self) {
        self.is_enabled = false;
    }

    pub fn is_enabled(&self) -> bool {
        self.is_enabled
    }

    /// Adds or changes the spinner named `key`.
    pub fn show(&mut self, key: &str, text: String) {
        if !self.is_enabled {
            return;
        }
        if let Some(spinner) = self.spinners.get(key) {
            spinner.bar.set_prefix(text);
            return;
        }
        if self.silenced.is_none() {
            self.disable_echo();
        }
        let style = ProgressStyle::with_template("{spinner} {prefix} {elapsed}{msg}")
            .expect("the template is valid")
            .tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ");
        let area = self
            .area
            .get_or_insert_with(|| MultiProgress::with_draw_target(canvas()));
        let bar = area.add(
            ProgressBar::new_spinner()
                .with_style(style)
                .with_prefix(text),
        );
        bar.enable_steady_tick(TICK);
        self.spinners.insert(
            key.to_owned(),
            Spinner {
                bar,
                tail: Tail::default(),
            },
        );
        self.draw_tails();
    }

    /// Appends a call's output to the lines under the spinner named `key`.
    pub fn add_output(&mut self, key: &str, text: &str) {
        if let Some(spinner) = self.spinners.get_mut(key) {
            spinner.tail.push(text);
            self.draw_tails();
        }
    }

    pub fn remove(&mut self, key: &str) {
        if let Some(spinner) = self.spinners.shift_remove(key)
            && let Some(area) = &self.area
        {
            spinner.bar.finish_and_clear();
            area.remove(&spinner.bar);
        }
        if self.spinners.is_empty() {
            self.enable_echo();
        }
    }

    pub fn clear(&mut self) {
        for (_, spinner) in self.spinners.drain(..) {
            spinner.bar.finish_and_clear();
        }
        self.area = None;
    }

    /// Turns terminal echo back on. While it is off, typed keys cannot disturb a streaming answer.
    pub fn enable_echo(&mut self) {
        self.silenced = None;
    }

    /// Runs `write` while the spinners are hidden.
    pub fn suspend(&self, write: impl FnOnce()) {
        match &self.area {
            Some(area) if !self.spinners.is_empty() => area.suspend(write),
            _ => write(),
        }
    }

    /// Divides half the terminal among the calls' output, so that no spinner scrolls off the top.
    fn draw_tails(&self) {
        let size = Size::of(stderr());
        let share = (size.rows / 2 / self.spinners.len().max(1)).saturating_sub(1);
        for spinner in self.spinners.values() {
            let mut text = String::new();
            for line in spinner.tail.last(share) {
                let line = clip(line, size.columns.saturating_sub(3));
                text += &format!("\n  {}", self.screen.err.palette.paint(DIM, &line));
            }
            if text != spinner.bar.message() {
                spinner.bar.set_message(text);
            }
        }
    }

    fn disable_echo(&mut self) {
        // In a pipeline a pager may have set the terminal modes, and we must not overwrite them.
        if self.screen.out.is_terminal
            && let Some(modes) = SavedModes::now()
            && modes.is_in_foreground()
            && modes
                .change(|modes| modes.local_modes -= LocalModes::ECHO)
                .is_ok()
        {
            self.silenced = Some(modes);
        }
    }
}

impl Drop for Spinners {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Tail {
    fn push(&mut self, text: &str) {
        if self.ends_in_partial_line {
            self.lines.pop_back();
        }
        self.ends_in_partial_line = false;
        for line in text.split_inclusive('\n') {
            if line.trim().is_empty() {
                continue;
            }
            self.ends_in_partial_line = line.ends_with('\r');
            self.lines
                .push_back(escape_controls(line.trim_end()).replace('\t', "  "));
            if self.lines.len() > MAX_TAIL_LINES {
                self.lines.pop_front();
            }
        }
    }

    fn last(&self, count: usize) -> impl Iterator<Item = &String> {
        self.lines
            .iter()
            .skip(self.lines.len().saturating_sub(count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_keeps_the_last_lines_and_replaces_an_unfinished_one() {
        let mut tail = Tail::default();
        tail.push("1\n2\n\n3\n4\n5\n10%\r");
        tail.push("90%\r");
        tail.push("done\x07\n");
        assert_eq!(tail.lines, ["2", "3", "4", "5", "done⟨U+0007⟩"]);
    }
}
