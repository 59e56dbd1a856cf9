//! A batch's progress and its summary.

use std::time::{Duration, Instant};

use indicatif::{HumanCount, ProgressBar, ProgressStyle};

use super::canvas::canvas;
use super::{Screen, style};
use crate::batch::{Outcome, Tally};
use crate::text::{clip, visible};
use crate::types::error::{Result, Status};

/// The output has every failure; stderr only needs enough to show what is going wrong.
const FAILURES_SHOWN: u64 = 20;

pub struct BatchProgress {
    screen: Screen,
    bar: Option<ProgressBar>,
    began: Instant,
}

impl BatchProgress {
    /// `size` is that of the input in bytes, if it is known.
    pub fn new(screen: Screen, size: Option<u64>) -> Self {
        let bar = screen.animates().then(|| {
            let template = if size.is_some() {
                "{bar:12} {eta} left · {wide_msg}"
            } else {
                "{spinner} {wide_msg}"
            };
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            let bar = ProgressBar::with_draw_target(size, canvas()).with_style(style);
            bar.enable_steady_tick(Duration::from_millis(200));
            bar
        });
        Self {
            screen,
            bar,
            began: Instant::now(),
        }
    }

    pub fn print(&self, outcome: &Outcome) -> Result<()> {
        match self.bar.as_ref().filter(|_| self.screen.out.is_terminal) {
            Some(bar) => bar.suspend(|| self.screen.print_json(outcome)),
            None => self.screen.print_json(outcome),
        }
    }

    /// `outcome` is None for a row that was skipped.
    pub fn advance(&self, outcome: Option<&Outcome>, tally: &Tally) {
        let failed = outcome.filter(|outcome| {
            outcome.report.status != Status::Interrupted && tally.failed <= FAILURES_SHOWN
        });
        if let Some((outcome, error)) =
            failed.and_then(|outcome| Some((outcome, outcome.report.error.as_ref()?)))
        {
            let message = error.message.replace("\nhint: ", "; ");
            let note = || {
                self.screen.note(&clip(
                    &visible(&format!("✗ row {}: {message}", outcome.id.plain())),
                    400,
                ))
            };
            self.bar.as_ref().map_or_else(note, |bar| bar.suspend(note));
        }
        if let Some(bar) = &self.bar {
            bar.set_position(tally.bytes);
            bar.set_message(self.figures(tally).join(" · "));
            if outcome.is_none() {
                bar.reset_eta();
            }
        }
    }

    pub fn finish(self, tally: &Tally) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
        let time = style::duration(self.began.elapsed().as_millis() as u64);
        self.screen
            .note(&[self.figures(tally), vec![time]].concat().join(" · "));
    }

    fn figures(&self, tally: &Tally) -> Vec<String> {
        let rate = (tally.ok + tally.failed) as f64 / self.began.elapsed().as_secs_f64().max(0.001);
        let mut figures = vec![
            format!("{} ok", HumanCount(tally.ok)),
            format!("{} failed", HumanCount(tally.failed)),
        ];
        figures.extend(
            (tally.skipped > 0).then(|| format!("{} done earlier", HumanCount(tally.skipped))),
        );
        figures.push(format!("{rate:.1} rows/s"));
        [figures, style::usage(tally.usage)].concat()
    }
}
