//! Evaluates a test's `assert`.
//!
//! As with `select`, jq runs in a second process. Here one process serves every case, and is replaced
//! when it dies or overruns. It reads three lines, which are the expression, the row and the run, and
//! answers with one. Each line is JSON.

use std::io::{self, Write};
use std::process::ExitCode;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::sync::Mutex;

use crate::config::tools::jq;
use crate::process::{Group, Spawned, Stdin};
use crate::text::clip;
use crate::tool::select::{
    EXHAUSTED, MAX_FILTER_TIME, MAX_FILTERED_BYTES, OVERRAN, limit_own_memory, own_program,
    worker_launch,
};
use crate::types::arguments::Json;
use crate::types::cancel::{Cancellation, sleep_awake};
use crate::types::error::{Error, ErrorKind, Result};

const WORKER_ARGUMENT: &str = "--internal-assert";

/// What became of one assertion.
pub enum Outcome {
    Held,
    /// It gave this, and not `true`.
    Gave(String),
    /// It ran into this limit.
    Stopped(&'static str),
}

impl Outcome {
    pub fn failure(&self, expression: &str) -> Option<String> {
        let gave = match self {
            Self::Held => return None,
            Self::Gave(shown) => clip(shown, 1000).into_owned(),
            Self::Stopped(cause) => format!("no result, as {cause}"),
        };
        let expression = Vec::from_iter(expression.trim().lines().map(str::trim)).join(" ");
        Some(format!("assert {expression}\n  gave: {gave}"))
    }
}

/// Starts its process when the first assertion needs it.
#[derive(Default)]
pub struct Evaluator(Mutex<Option<Worker>>);

struct Worker {
    group: Group,
    requests: Sender,
    replies: BufReader<Receiver>,
}

impl Evaluator {
    /// An error is an interruption or our own failure, and never the expression's.
    pub async fn evaluate(
        &self,
        expression: &str,
        case: &Json,
        run: &Json,
        cancellation: &Cancellation,
    ) -> Result<Outcome> {
        if run.text().len() > MAX_FILTERED_BYTES {
            return Ok(Outcome::Stopped("the run is over 16 MiB"));
        }
        let mut idle = self.0.lock().await;
        cancellation.check()?;
        // It is put back only once it has answered, so no case can get the answer of another.
        let mut worker = match idle.take().and_then(Worker::if_alive) {
            Some(worker) => worker,
            None => Worker::start().map_err(|cause| {
                let message = format!("cannot start the process for `assert`: {cause}");
                Error::failed(ErrorKind::TestsFailed, message)
                    .hint("run the tests again, with a lower -j")
            })?,
        };
        let expression = Json::of(&expression.into());
        let request = format!("{}\n{}\n{}\n", expression.text(), case.text(), run.text());
        let reply = tokio::select! {
            biased;
            reply = worker.ask(&request) => reply.map_err(|_| EXHAUSTED),
            () = sleep_awake(MAX_FILTER_TIME) => Err(OVERRAN),
            _ = cancellation.requested() => Err(OVERRAN),
        };
        match reply {
            Ok(shown) => {
                *idle = Some(worker);
                Ok(if shown == "true" {
                    Outcome::Held
                } else {
                    Outcome::Gave(shown)
                })
            }
            Err(cause) => {
                worker.group.end().await;
                cancellation.check()?;
                Ok(Outcome::Stopped(cause))
            }
        }
    }
}

impl Worker {
    fn start() -> io::Result<Self> {
        let argv = [own_program()?, WORKER_ARGUMENT.into()];
        let Spawned {
            group,
            stdin,
            stdout,
            ..
        } = worker_launch(&argv).spawn(Stdin::Piped)?;
        Ok(Self {
            group,
            requests: stdin.ok_or(io::ErrorKind::BrokenPipe)?,
            replies: BufReader::new(stdout),
        })
    }

    fn if_alive(mut self) -> Option<Self> {
        matches!(self.group.try_wait(), Ok(None)).then_some(self)
    }

    async fn ask(&mut self, request: &str) -> io::Result<String> {
        self.requests.write_all(request.as_bytes()).await?;
        let mut reply = String::new();
        self.replies.read_line(&mut reply).await?;
        Ok(serde_json::from_str(&reply)?)
    }
}

/// Answers requests until stdin ends and returns the exit code, if this process was started for that.
pub fn run_assertions_if_requested() -> Option<ExitCode> {
    if std::env::args_os().nth(1)? != WORKER_ARGUMENT {
        return None;
    }
    limit_own_memory();
    Some(answer_requests().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

fn answer_requests() -> io::Result<()> {
    let mut assertions = jq::Assertions::default();
    let mut lines = io::stdin().lines();
    while let (Some(expression), Some(case), Some(run)) = (lines.next(), lines.next(), lines.next())
    {
        let expression: String = serde_json::from_str(&expression?)?;
        // This ends a loop whose parent was killed. A limit on processor time would add up the cases.
        set_alarm(2 * MAX_FILTER_TIME.as_secs() as u32);
        let shown = assertions.evaluate(&expression, &case?, &run?);
        set_alarm(0);
        writeln!(io::stdout(), "{}", Json::of(&shown.into()).text())?;
    }
    Ok(())
}

/// Has this process killed after `seconds`. Zero calls that off.
fn set_alarm(seconds: u32) {
    // SAFETY: `alarm` touches no memory, and cannot fail.
    unsafe { libc::alarm(seconds) };
}
