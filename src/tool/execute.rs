//! Runs one approved call, within its timeout, and returns its result.

use std::convert::Infallible;
use std::time::{Duration, Instant, SystemTime};

use futures_util::FutureExt;
use tokio::sync::Notify;

use super::approval::HiddenFiles;
use super::backend::{Job, ToolExit};
use super::feedback::{self, CallExit};
use super::judge::Judge;
use super::output::{Capture, KeptOutput};
use super::prepare::ValidCall;
use super::select::{FilterContext, MAX_FILTERED_BYTES, Selection};
use super::step::Step;
use super::toolbox::Toolbox;
use crate::process::OutputSink;
use crate::secrets::MaskStream;
use crate::text::{clip, visible};
use crate::types::call::{Call, CallStatus, DecidedBy};
use crate::types::cancel::timeout_awake;
use crate::types::error::{Error, ErrorKind, Result};
use crate::types::event::{Event, Stream};

/// How often a running call's output is passed on.
const OUTPUT_INTERVAL: Duration = Duration::from_millis(100);
/// How long a call waits for other calls to free the descriptors or processes that it needs.
const RESOURCE_TIMEOUT: Duration = Duration::from_secs(30);
const RESOURCE_POLL: Duration = Duration::from_millis(100);

const MAX_NOTE_COLUMNS: usize = 4000;
/// A call that keeps reporting progress is ended after this many times its timeout.
const MAX_TIMEOUTS: u32 = 6;

/// Waits until `timeout` has passed with no progress, or until progress no longer counts.
async fn time_out(timeout: Duration, progress: &Notify) {
    let silence = async { while timeout_awake(timeout, progress.notified()).await.is_some() {} };
    timeout_awake(timeout.saturating_mul(MAX_TIMEOUTS), silence).await;
}

/// A call as the gate leaves it.
pub struct GateResult {
    pub call: Call,
    /// All that it printed, if the model got only the ends.
    pub kept: Option<KeptOutput>,
}

impl From<Call> for GateResult {
    fn from(call: Call) -> Self {
        Self { call, kept: None }
    }
}

/// An approved call, with all that running it needs.
pub struct Execution<'a> {
    call: &'a Call,
    valid: &'a ValidCall,
    toolbox: &'a Toolbox,
    hidden_files: HiddenFiles<'a>,
    step: Step<'a>,
}

impl<'a> Execution<'a> {
    pub fn new(call: &'a Call, valid: &'a ValidCall, judge: Judge<'a>, step: Step<'a>) -> Self {
        Self {
            call,
            valid,
            toolbox: judge.toolbox,
            hidden_files: judge.hidden_files(valid, &step.counts.borrow()),
            step,
        }
    }

    /// Runs the call for a model.
    pub async fn for_model(&self) -> Result<GateResult> {
        let tool = &self.valid.tool;
        let masker = &self.toolbox.secrets.masker;
        let sink = self.step.sink;
        let mut call = self.announce_start()?;
        let began = Instant::now();
        let store = self.step.archive.map(|_| &self.toolbox.store);
        let max_output = tool.limits.max_output;
        let [mut stdout, stderr] = Capture::pair(max_output, masker, store);
        if tool.builtin.is_some() {
            stdout.stop_cleaning();
        }
        let is_watched = sink.wants_output() && tool.builtin.is_none();
        let mut notes = Vec::new();
        let exit = tokio::select! {
            biased;
            exit = self.run(&stdout, &stderr, Some(max_output), &mut notes) => exit,
            never = self.watch(&stdout, &stderr), if is_watched => match never {},
        };
        let exit = match exit {
            Ok(exit) => exit,
            Err(error) => {
                sink.accept(&Event::NotSent { id: call.id })?;
                return Err(error);
            }
        };
        call.result.duration_ms = began.elapsed().as_millis() as u64;
        stdout.close();
        stderr.close();
        if is_watched {
            self.pass_on(&stdout, &stderr);
        }

        let mut stdout = stdout.into_text();
        let mut stderr = stderr.into_text();
        let ran = CallExit {
            exit: &exit,
            was_cancelled: self.step.cancellation.check().is_err(),
            stdout: &mut stdout,
            stderr: &mut stderr,
            notes: &notes,
            limits: &tool.limits,
            id: &call.id,
            can_read_back: self.step.archive.is_some(),
        };
        let mut told = ran.feedback(masker);
        if self.valid.is_edited {
            told.text = feedback::edited(&masker.masked(call.arguments.text()), &told.text);
        }
        if told.status != CallStatus::Ok {
            call.result.stderr = stderr.last_lines();
            // A wrapper such as make adds one line of its own to a report that is on stdout.
            if call
                .result
                .stderr
                .as_ref()
                .is_none_or(|text| text.lines().count() == 1)
            {
                call.result.stdout = stdout.last_lines();
            }
        }
        match exit {
            ToolExit::Exited { code, .. } => call.result.exit_code = Some(code),
            ToolExit::Answered { images } => call.result.images = images,
            _ => {}
        }
        call.result.images.extend(stdout.image);
        call.result.truncated = told.is_truncated;
        Ok(GateResult {
            call: call.ended(told.status, told.text),
            kept: told.kept,
        })
    }

    /// Runs a call that the user named, with its output going straight to `stdout` and `stderr`.
    pub async fn for_user(
        &self,
        stdout: &dyn OutputSink,
        stderr: &dyn OutputSink,
        notes: &mut Vec<String>,
    ) -> Result<ToolExit> {
        let mut call = self.announce_start()?;
        let exit = self.run(stdout, stderr, None, notes).await;
        call.status = match &exit {
            _ if self.step.cancellation.check().is_err() => CallStatus::Interrupted,
            Ok(exit) if exit.is_success() => CallStatus::Ok,
            Ok(ToolExit::Halted | ToolExit::Abandoned) => CallStatus::Timeout,
            _ => CallStatus::Failed,
        };
        if let Ok(ToolExit::Exited { code, .. }) = exit {
            call.result.exit_code = Some(code);
        }
        call.approval.decided_by = Some(DecidedBy::Person);
        self.step.sink.accept(&Event::Result(call))?;
        exit
    }

    /// Tells the sink that the call starts, and returns the call with that time in it.
    fn announce_start(&self) -> Result<Call> {
        let mut call = self.call.clone();
        call.result.started_at =
            Some(humantime::format_rfc3339_millis(SystemTime::now()).to_string());
        self.step.sink.accept(&Event::Started {
            id: call.id.clone(),
            name: call.name.clone(),
            read_only: self.valid.tool.limits.read_only,
            started_at: call.result.started_at.clone(),
            decided_by: call.approval.decided_by,
            key: call.key.clone(),
        })?;
        Ok(call)
    }

    /// Runs the call with its output going to the given sinks. `max_output` is None if that is for
    /// the user. It fails only if we lack the resources or the sign-in to start it.
    /// `notes` receives masked lines that belong after the output.
    async fn run(
        &self,
        stdout: &dyn OutputSink,
        stderr: &dyn OutputSink,
        max_output: Option<usize>,
        notes: &mut Vec<String>,
    ) -> Result<ToolExit> {
        let tool = &self.valid.tool;
        let masker = &self.toolbox.secrets.masker;
        let exit = match &tool.select {
            None => self.run_backend(stdout, stderr, max_output, notes).await?,
            Some(filter) => {
                let selection = Selection::new(filter, stdout);
                // A built-in stops at this size, and the filter needs the whole output.
                let room = max_output.map(|_| MAX_FILTERED_BYTES);
                let exit = self.run_backend(&selection, stderr, room, notes).await?;
                let context = FilterContext {
                    masker,
                    is_for_model: max_output.is_some(),
                    is_read_only: tool.limits.read_only,
                    timeout: tool.limits.timeout,
                    cancellation: self.step.cancellation,
                };
                selection.finish(exit, context, notes).await
            }
        };
        for note in notes {
            let masked = MaskStream::mask_tool_output(masker, note);
            *note = clip(&visible(&masked), MAX_NOTE_COLUMNS).into_owned();
        }
        Ok(exit)
    }

    async fn run_backend(
        &self,
        stdout: &dyn OutputSink,
        stderr: &dyn OutputSink,
        max_output: Option<usize>,
        notes: &mut Vec<String>,
    ) -> Result<ToolExit> {
        let tool = &self.valid.tool;
        let arguments = match self.valid.arguments_to_run() {
            Ok(arguments) => arguments,
            Err(problem) => return Ok(ToolExit::Refused(problem)),
        };
        // An earlier call may have written an environment file since this one was checked.
        self.valid.learn_secrets(&self.toolbox.secrets);
        let traceparent = self.step.sink.traceparent(&self.call.id);
        let began = Instant::now();
        loop {
            let progress = Notify::new();
            let halt = async {
                tokio::select! {
                    () = time_out(tool.limits.timeout, &progress) => {}
                    _ = self.step.cancellation.requested() => {}
                }
            };
            let job = Job {
                arguments: &arguments,
                paths: &self.valid.paths,
                hidden_files: &self.hidden_files,
                archive: self.step.archive,
                max_output,
                key: self.call.key.as_deref().unwrap_or_default(),
                traceparent: traceparent.as_deref(),
                secrets: &self.toolbox.secrets,
                toolbox: self.toolbox,
                stdout,
                stderr,
                notes,
                halt: halt.boxed_local(),
                progress: &progress,
            };
            let cause = match tool.backend.run(job).await {
                ToolExit::OutOfResources(cause) => cause,
                ToolExit::NeedsSignIn { message, hint } => {
                    return Err(Error::usage(ErrorKind::McpServer, message).hint(hint));
                }
                exit => return Ok(exit),
            };
            self.step.cancellation.check()?;
            if began.elapsed() > RESOURCE_TIMEOUT {
                return Err(Error::failed(ErrorKind::System, cause)
                    .hint("raise the limits on open files and processes, or run fewer at once"));
            }
            tokio::time::sleep(RESOURCE_POLL).await;
        }
    }

    /// Passes on what the call prints, for as long as it runs.
    async fn watch(&self, stdout: &Capture, stderr: &Capture) -> Infallible {
        loop {
            tokio::time::sleep(OUTPUT_INTERVAL).await;
            self.pass_on(stdout, stderr);
        }
    }

    fn pass_on(&self, stdout: &Capture, stderr: &Capture) {
        for (stream, capture) in [(Stream::Stdout, stdout), (Stream::Stderr, stderr)] {
            if let Some(text) = capture.take_recent() {
                let id = self.call.id.clone();
                // A sink that has failed fails again on the result, without cutting the call short.
                let _ = self.step.sink.accept(&Event::Output { id, stream, text });
            }
        }
    }
}
