//! A tool that only pretends, for tests.

use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::{Backend, Job, Preview, ToolExit};
use crate::config::Secrets;
use crate::types::arguments::Arguments;

pub struct Mock {
    /// Still refuses what it would refuse in earnest.
    pub real: Rc<dyn Backend>,
    pub output: String,
}

impl Backend for Mock {
    fn preview(&self, arguments: &Arguments, secrets: &Secrets) -> Result<Preview, String> {
        self.real.preview(arguments, secrets)
    }

    fn run<'a>(&'a self, job: Job<'a>) -> LocalBoxFuture<'a, ToolExit> {
        let ok = job.stdout.write_all(self.output.as_bytes()).is_ok();
        std::future::ready(ToolExit::Finished { ok, code: None }).boxed_local()
    }
}
