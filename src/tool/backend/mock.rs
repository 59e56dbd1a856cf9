//! A tool that only pretends, for tests.

use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::job::{Backend, Job, Preview, ToolExit};
use crate::secrets::Secrets;
use crate::types::arguments::Arguments;

/// The error of a call for which a mock has no output.
pub const NO_MOCK_OUTPUT: &str = "the mock has no output for these arguments";

/// Returns what a mock prints or fails with, if it has an entry for the arguments of a call.
pub type MockOutput = Rc<dyn Fn(&Arguments) -> Option<Result<String, String>>>;

/// Prints a prepared output in place of running a tool.
pub struct Mock {
    /// The tool that it stands in for, which still validates the call.
    pub real: Rc<dyn Backend>,
    pub output: MockOutput,
}

impl Backend for Mock {
    fn preview(&self, arguments: &Arguments, secrets: &Secrets) -> Result<Preview, String> {
        self.real.preview(arguments, secrets)
    }

    fn run<'a>(&'a self, job: Job<'a>) -> LocalBoxFuture<'a, ToolExit> {
        let exit = match (self.output)(job.arguments) {
            Some(Ok(output)) => match job.stdout.write(output.as_bytes()) {
                Ok(()) => ToolExit::Answered { images: Vec::new() },
                Err(cause) => ToolExit::Broken(cause.to_string()),
            },
            Some(Err(error)) => ToolExit::Errored(error),
            None => ToolExit::Broken(NO_MOCK_OUTPUT.to_owned()),
        };
        std::future::ready(exit).boxed_local()
    }
}
