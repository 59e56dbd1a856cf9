//! A batch's results, its progress and its summary.

use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::canvas::canvas;
use super::screen::Screen;
use super::style;
use crate::batch::{EndedRow, Observer, RowCounts};
use crate::text::{clip, escaped_json, visible};
use crate::types::error::Result;
use crate::types::event::ContextChange;

/// The output has every failure; stderr only needs enough to show what is going wrong.
const MAX_FAILURES_SHOWN: u64 = 20;
/// The number of rows for which stderr reports that the context was trimmed.
const MAX_TRIMMED_ROWS_SHOWN: u64 = 20;

/// Prints a batch's results to stdout, and shows on stderr how it goes.
pub struct BatchProgress {
    screen: Screen,
    bar: Option<ProgressBar>,
    began: Instant,
    fitted_rows: u64,
}

impl BatchProgress {
    /// `rows` is the total, if it is known.
    pub fn new(screen: Screen, rows: Option<u64>) -> Self {
        Self {
            screen,
            bar: screen.animates().then(|| progress_bar(rows)),
            began: Instant::now(),
            fitted_rows: 0,
        }
    }

    fn above_bar<T>(&self, write: impl FnOnce() -> T) -> T {
        match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }

    /// Reports what was trimmed from a row's context, with a hint the first time.
    fn note_trimmed(&mut self, id: &str, mut change: ContextChange) {
        self.fitted_rows += 1;
        if self.fitted_rows > 1 {
            change.hint = None;
        }
        if self.fitted_rows <= MAX_TRIMMED_ROWS_SHOWN {
            let note = visible(&format!("row {}: {change}", clip(id, 100)));
            self.above_bar(|| self.screen.info(&note));
        }
    }

    fn advance(&self, counts: &RowCounts) {
        if let Some(bar) = &self.bar {
            bar.set_position(counts.rows());
            bar.set_message(self.figures(counts).join(" · "));
        }
    }

    fn figures(&self, counts: &RowCounts) -> Vec<String> {
        let mut figures = vec![
            format!("{} ok", HumanCount(counts.ok)),
            format!("{} failed", HumanCount(counts.failed)),
        ];
        if counts.with_failed_calls > 0 {
            let rows = HumanCount(counts.with_failed_calls);
            figures[0] += &format!(" ({rows} with a failed call)");
        }
        if counts.waiting > 0 {
            figures.push(format!("{} waiting", HumanCount(counts.waiting)));
        }
        if counts.skipped > 0 {
            figures.push(format!("{} done earlier", HumanCount(counts.skipped)));
        }
        let seconds = self.began.elapsed().as_secs_f64().max(0.001);
        let rate = (counts.rows() - counts.skipped) as f64 / seconds;
        figures.push(format!("{rate:.1} rows/s"));
        figures.extend(style::usage(counts.usage));
        figures
    }
}

impl Observer for BatchProgress {
    fn row_ended(&mut self, row: &EndedRow, counts: &RowCounts) -> Result<()> {
        if let Some(line) = &row.result {
            self.print(line)?;
        }
        if let Some(change) = &row.context {
            self.note_trimmed(&row.id, change.clone());
        }
        // In a plan every row waits, and one example says why.
        let (mark, is_shown) = if row.is_waiting {
            ("…", counts.waiting == 1)
        } else {
            ("✗", counts.failed <= MAX_FAILURES_SHOWN)
        };
        if let Some(failure) = &row.failure
            && is_shown
        {
            let failure = failure.replace("\nhint: ", "; ");
            let note = visible(&format!("{mark} row {}: {failure}", row.id));
            self.above_bar(|| self.screen.info(&clip(&note, 400)));
        }
        self.advance(counts);
        Ok(())
    }

    fn rows_skipped(&mut self, counts: &RowCounts) {
        self.advance(counts);
        if let Some(bar) = &self.bar {
            bar.reset_eta();
        }
    }

    fn print(&self, line: &str) -> Result<()> {
        if !self.screen.out.is_terminal {
            return self.screen.print(line);
        }
        let line = escaped_json(line);
        self.above_bar(|| self.screen.print(&line))
    }

    fn notice(&mut self, text: &str) {
        self.above_bar(|| self.screen.notice(text));
    }

    fn finish(&mut self, counts: &RowCounts) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
        let mut figures = self.figures(counts);
        figures.push(style::duration(self.began.elapsed().as_millis() as u64));
        self.screen.info(&figures.join(" · "));
    }
}

fn progress_bar(rows: Option<u64>) -> ProgressBar {
    let template = match rows {
        Some(_) => "{bar:12} {eta} left · {wide_msg}",
        None => "{spinner} {wide_msg}",
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::with_draw_target(rows, canvas()).with_style(style);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}
