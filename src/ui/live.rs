//! The lines at the foot of the terminal that change while something is under way.

use std::collections::HashMap;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::canvas::canvas;

const TICK: Duration = Duration::from_millis(100);

/// Shows nothing unless it is `enabled`.
pub struct Live {
    enabled: bool,
    area: Option<MultiProgress>,
    lines: HashMap<String, ProgressBar>,
}

impl Live {
    /// What a line needs beside its text: the spinner and the time.
    pub const MARGIN: usize = 8;

    pub fn new(enabled: bool) -> Self {
        Self {
            enabled,
            area: None,
            lines: HashMap::new(),
        }
    }

    /// Adds or changes the line named `key`.
    pub fn show(&mut self, key: &str, text: impl FnOnce() -> String) {
        if !self.enabled {
            return;
        }
        let area = self
            .area
            .get_or_insert_with(|| MultiProgress::with_draw_target(canvas()));
        if let Some(line) = self.lines.get(key) {
            return line.set_message(text());
        }
        let style = ProgressStyle::with_template("{spinner} {msg} {elapsed}")
            .expect("the template is valid");
        let line = area.add(
            ProgressBar::new_spinner()
                .with_style(style.tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ "))
                .with_message(text()),
        );
        line.enable_steady_tick(TICK);
        self.lines.insert(key.to_owned(), line);
    }

    pub fn remove(&mut self, key: &str) {
        if let Some((area, line)) = self.area.as_ref().zip(self.lines.remove(key)) {
            line.finish_and_clear();
            area.remove(&line);
        }
    }

    pub fn clear(&mut self) {
        self.lines
            .drain()
            .for_each(|(_, line)| line.finish_and_clear());
        self.area = None;
    }

    /// Runs `write` with the lines out of the way.
    pub fn above(&self, write: impl FnOnce()) {
        match &self.area {
            Some(area) if !self.lines.is_empty() => area.suspend(write),
            _ => write(),
        }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.clear();
    }
}
