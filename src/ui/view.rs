//! Both streams as one consumer of events, so that they take turns on a terminal that they share.

use std::cell::RefCell;

use super::narrator::Narrator;
use super::printer::Printer;
use super::{OutputMode, Screen};
use crate::types::error::Result;
use crate::types::event::{Event, Sink};

pub struct View {
    narrator: RefCell<Narrator>,
    printer: RefCell<Printer>,
}

impl View {
    pub fn new(screen: Screen, mode: OutputMode) -> Self {
        // The program at the other end of the pipe may be writing to this terminal too.
        let narrator = Narrator::new(screen, !mode.feeds_a_program(&screen));
        Self {
            narrator: narrator.into(),
            printer: Printer::new(screen, mode).into(),
        }
    }

    /// Shows a spinner for as long as `work` takes.
    pub async fn during<T>(screen: Screen, what: &str, work: impl Future<Output = T>) -> T {
        let mut narrator = Narrator::new(screen, true);
        narrator.waiting_for(what);
        work.await
    }
}

impl Sink for View {
    fn accept(&self, event: &Event) -> Result<()> {
        let (mut narrator, mut printer) = (self.narrator.borrow_mut(), self.printer.borrow_mut());
        if printer.speaks_at(event) {
            narrator.make_room();
        }
        let printed = printer.follow(event);
        narrator.follow(event);
        printed
    }
}
