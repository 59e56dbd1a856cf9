//! Sends a run's events to stdout and stderr, which take turns on a shared terminal.

use std::any::Any;
use std::cell::RefCell;

use super::printer::{Format, OutputMode, Printer};
use super::reporter::Reporter;
use super::screen::{Screen, Verbosity};
use crate::runtime::Console;
use crate::types::error::Result;
use crate::types::event::{Event, Sink};

/// Shows a run: its progress on stderr, and its result on stdout.
pub struct View {
    reporter: RefCell<Reporter>,
    printer: Option<RefCell<Printer>>,
}

impl View {
    pub fn new(screen: Screen, mode: OutputMode) -> Self {
        let mut reporter = Reporter::new(screen);
        if mode.streams_to_pipe(&screen) {
            // The program at the other end of the pipe may be writing to this terminal too.
            reporter.live.disable();
        }
        Self {
            reporter: RefCell::new(reporter),
            printer: Some(RefCell::new(Printer::new(screen, mode))),
        }
    }

    /// Creates a view that leaves stdout to the caller.
    pub fn progress_only(screen: Screen) -> Self {
        Self {
            reporter: RefCell::new(Reporter::new(screen)),
            printer: None,
        }
    }
}

impl Sink for View {
    fn accept(&self, event: &Event) -> Result<()> {
        let mut reporter = self.reporter.borrow_mut();
        let mut printed = Ok(());
        if let Some(printer) = &self.printer {
            let mut printer = printer.borrow_mut();
            if printer.prints_on(event) {
                reporter.clear_line();
            }
            printed = printer.handle_event(event);
        }
        reporter.handle_event(event);
        printed
    }

    fn wants_output(&self) -> bool {
        let prints_events =
            |printer: &RefCell<Printer>| printer.borrow().mode.format == Format::Jsonl;
        self.printer.as_ref().is_some_and(prints_events) || self.reporter.borrow().live.is_enabled()
    }
}

impl Console for Screen {
    fn info(&self, text: &str) {
        Screen::info(self, text);
    }

    fn notice(&self, text: &str) {
        Screen::notice(self, text);
    }

    fn warn(&self, text: &str) {
        Screen::warn(self, text);
    }

    fn busy(&self, what: &str) -> Box<dyn Any> {
        let mut reporter = Reporter::new(*self);
        reporter.waiting_for(what);
        Box::new(reporter)
    }

    fn is_watched(&self) -> bool {
        self.err.is_terminal
    }

    fn is_verbose(&self) -> bool {
        self.verbosity == Verbosity::Verbose
    }
}
