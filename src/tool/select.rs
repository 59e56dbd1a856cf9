//! Applies a tool's `select` filter to its output.
//!
//! The filter runs in a second process of this program, since only a process can be stopped when it
//! loops, and can run out of stack or memory without ending the run.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};
use serde::de::IgnoredAny;

use super::backend::ToolExit;
use crate::config::read_limited;
use crate::config::tools::jq::{self, Failure};
use crate::process::{self, Exit, Io, Launch, Linger, OutputSink};
use crate::secrets::{MaskStream, Masker};
use crate::text::{MIB, clip, without_bom};
use crate::types::cancel::{Cancellation, sleep_awake};

/// The most that a filter reads, and the most that it may print.
pub const MAX_FILTERED_BYTES: usize = 16 * MIB;
pub const MAX_FILTER_TIME: Duration = Duration::from_secs(10);
const MAX_FILTER_MEMORY: u64 = 1 << 30;
const MAX_ERROR_COLUMNS: usize = 2000;

/// The first argument of the process that runs a filter. The filter is the second.
const WORKER_ARGUMENT: &str = "--internal-select";
/// Why a process that runs jq ended without a word.
pub const EXHAUSTED: &str = "it ran out of memory, or recursed too deeply";
pub const OVERRAN: &str = "it did not finish in time";
const RAISED_EXIT: u8 = 5;
const FAILED_EXIT: u8 = 3;

/// Holds a tool's output back for its filter. Text that is too long is passed on instead.
pub struct Selection<'a> {
    filter: &'a str,
    held: Buffer,
    is_json: OnceCell<bool>,
    destination: &'a dyn OutputSink,
}

/// Collects up to `MAX_FILTERED_BYTES`, and refuses any more.
#[derive(Default)]
struct Buffer {
    bytes: RefCell<Vec<u8>>,
    has_overflowed: Cell<bool>,
}

impl OutputSink for Buffer {
    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let mut held = self.bytes.borrow_mut();
        if self.has_overflowed.get() || held.len() + bytes.len() > MAX_FILTERED_BYTES {
            self.has_overflowed.set(true);
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        held.extend_from_slice(bytes);
        Ok(())
    }
}

impl OutputSink for Selection<'_> {
    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        if self.held.write(bytes).is_ok() {
            return Ok(());
        }
        if *self
            .is_json
            .get_or_init(|| has_json(&self.held.bytes.borrow()))
        {
            return Ok(());
        }
        self.destination.write(&self.held.bytes.take())?;
        self.destination.write(bytes)
    }

    fn is_full(&self) -> bool {
        self.destination.is_full()
    }
}

/// What filtering needs to know of a call.
pub struct FilterContext<'a> {
    pub masker: &'a Rc<Masker>,
    pub is_for_model: bool,
    pub is_read_only: bool,
    pub timeout: Duration,
    pub cancellation: &'a Cancellation,
}

impl FilterContext<'_> {
    async fn halt(&self) {
        tokio::select! {
            () = sleep_awake(self.timeout.min(MAX_FILTER_TIME)) => {}
            _ = self.cancellation.requested() => {}
        }
    }
}

impl<'a> Selection<'a> {
    pub fn new(filter: &'a str, destination: &'a dyn OutputSink) -> Self {
        Self {
            filter,
            held: Buffer::default(),
            is_json: OnceCell::new(),
            destination,
        }
    }

    /// Passes the output on, filtered if the call succeeded, and returns how the call then ends.
    /// JSON that cannot be filtered is withheld, since it has what the filter should leave out.
    pub async fn finish(
        &self,
        exit: ToolExit,
        context: FilterContext<'_>,
        notes: &mut Vec<String>,
    ) -> ToolExit {
        let mut output = self.held.bytes.take();
        if exit.is_success() {
            match self.apply(&output, &context).await {
                Ok(selected) => output = selected,
                Err(Failure::Raised(message)) => {
                    let message = MaskStream::mask_tool_output(context.masker, &message);
                    let message = clip(&message, MAX_ERROR_COLUMNS);
                    return ToolExit::Errored(format!("The tool reported an error: {message}"));
                }
                Err(Failure::Other(cause)) => {
                    // The cause may quote the output, with the fields that are to be left out.
                    let quotes_output = |c| context.is_for_model && matches!(c, '{' | '[' | '"');
                    let cause = cause.split(quotes_output).next().unwrap_or_default();
                    let cause = MaskStream::mask_tool_output(context.masker, cause);
                    let cause = clip(&cause, 200);
                    let is_plain_text = !has_json(&output) && !is_json_bytes(&output);
                    if is_plain_text {
                        notes.push(format!(
                            "The call succeeded, but its `select` filter was not applied: {cause}"
                        ));
                    } else if context.is_read_only {
                        return ToolExit::Errored(format!("The `select` filter failed: {cause}"));
                    } else {
                        // If the call failed, the model might repeat a write that had worked.
                        output.clear();
                        notes.push(format!(
                            "The call succeeded. Its output is withheld, because its `select` \
                             filter failed: {cause}"
                        ));
                    }
                }
            }
        }
        // A sink that has failed says so when it is closed.
        let _ = self.destination.write(&output);
        exit
    }

    async fn apply(&self, output: &[u8], context: &FilterContext<'_>) -> Result<Vec<u8>, Failure> {
        if self.held.has_overflowed.get() {
            return Err(Failure::Other("the output is over 16 MiB".into()));
        }
        let text = str::from_utf8(without_bom(output)).ok();
        let Some(text) = text.filter(|text| is_json(text)) else {
            return Err(Failure::Other("the output is not JSON".into()));
        };
        if context.is_for_model {
            // The filter could cut a secret, or part it from the key by which it is known.
            let masked = MaskStream::mask_tool_output(context.masker, text);
            if is_json(&masked) {
                return run_in_subprocess(self.filter, &masked, context.halt()).await;
            }
        }
        run_in_subprocess(self.filter, text, context.halt()).await
    }
}

/// Returns whether a JSON object begins anywhere in `output`, whole or not.
fn has_json(output: &[u8]) -> bool {
    let mut braces = memchr::memchr_iter(b'{', output);
    braces.any(|at| output[at + 1..].trim_ascii_start().starts_with(b"\""))
}

fn is_json_bytes(output: &[u8]) -> bool {
    !output.is_empty() && str::from_utf8(without_bom(output)).is_ok_and(is_json)
}

/// Returns whether `text` is a sequence of JSON values, as jq reads.
pub fn is_json(text: &str) -> bool {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.all(|value| value.is_ok())
}

/// Applies a model's own filter to an output that was kept. An error is a message for the model.
pub async fn filter_text(filter: &str, output: impl Read) -> Result<Vec<u8>, String> {
    let unusable = |cause: &str| {
        format!(
            "`select` cannot be used: {}",
            clip(cause, MAX_ERROR_COLUMNS)
        )
    };
    jq::check(filter).map_err(|cause| unusable(&cause))?;
    let bytes = read_limited(output, MAX_FILTERED_BYTES).map_err(|it| unusable(&it.to_string()))?;
    let bytes = bytes.ok_or_else(|| unusable("the output is over 16 MiB"))?;
    let text = str::from_utf8(&bytes).ok().filter(|text| is_json(text));
    let text = text.ok_or_else(|| unusable("the output is not JSON; use `pattern`"))?;
    match run_in_subprocess(filter, text, sleep_awake(MAX_FILTER_TIME)).await {
        Ok(selected) => Ok(selected),
        Err(Failure::Raised(cause) | Failure::Other(cause)) => Err(unusable(&cause)),
    }
}

async fn run_in_subprocess(
    filter: &str,
    input: &str,
    halt: impl Future<Output = ()>,
) -> Result<Vec<u8>, Failure> {
    let cannot_start = |cause: io::Error| Failure::Other(format!("it could not start: {cause}"));
    let argv = [
        own_program().map_err(cannot_start)?,
        WORKER_ARGUMENT.into(),
        filter.into(),
    ];
    let launch = worker_launch(&argv);
    let stdout = Buffer::default();
    let stderr = Buffer::default();
    let io = Io {
        stdin: Some(input),
        stdout: &stdout,
        stderr: &stderr,
        linger: Linger::UntilClosed,
    };
    let finished = process::run(launch, io, halt).await.map_err(cannot_start)?;
    let message = String::from_utf8_lossy(&stderr.bytes.take()).into_owned();
    let cause = match finished.exit {
        _ if stdout.has_overflowed.get() => "its result is over 16 MiB".into(),
        // Unlike jq, jaq lets an object have a key that is no string.
        Exit::Code(0) if !str::from_utf8(&stdout.bytes.borrow()).is_ok_and(is_json) => {
            "its result is not JSON".into()
        }
        Exit::Code(0) => return Ok(stdout.bytes.take()),
        Exit::Code(code) if code == i32::from(RAISED_EXIT) => return Err(Failure::Raised(message)),
        Exit::Code(_) => message,
        Exit::Signal(_) => EXHAUSTED.into(),
        Exit::Terminated => OVERRAN.into(),
    };
    Err(Failure::Other(cause))
}

/// A process that runs jq gets neither the environment nor the working folder.
pub fn worker_launch(argv: &[String]) -> Launch<'_> {
    Launch {
        argv,
        without_shell: None,
        env: BTreeMap::new(),
        cwd: Path::new("/"),
        sandbox: None,
    }
}

/// On Linux this is the running program, even once an upgrade has replaced its file.
pub fn own_program() -> io::Result<String> {
    let running = "/proc/self/exe";
    if cfg!(target_os = "linux") && Path::new(running).exists() {
        return Ok(running.to_owned());
    }
    Ok(std::env::current_exe()?.to_string_lossy().into_owned())
}

/// Runs a filter on stdin and returns the exit code, if this process was started to do that.
pub fn run_filter_if_requested() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next()? != WORKER_ARGUMENT {
        return None;
    }
    let filter = arguments.next()?;
    limit_own_memory();
    // This ends a filter whose parent was killed.
    set_limit(Resource::Cpu, 2 * MAX_FILTER_TIME.as_secs());
    let (code, message) = match filter_stdin(&filter.to_string_lossy()) {
        Ok(()) => return Some(ExitCode::SUCCESS),
        Err(Failure::Raised(message)) => (RAISED_EXIT, message),
        Err(Failure::Other(message)) => (FAILED_EXIT, message),
    };
    let _ = io::stderr().write_all(message.as_bytes());
    Some(code.into())
}

/// Makes this process end, with no core dump, when jq takes too much memory.
pub fn limit_own_memory() {
    set_limit(Resource::Core, 0);
    set_limit(Resource::Data, MAX_FILTER_MEMORY);
}

fn set_limit(resource: Resource, limit: u64) {
    let limit = Rlimit {
        current: Some(limit),
        maximum: Some(limit),
    };
    // This fails where the limit is lower already.
    let _ = setrlimit(resource, limit);
}

fn filter_stdin(filter: &str) -> Result<(), Failure> {
    let broken = |cause: io::Error| Failure::Other(cause.to_string());
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input).map_err(broken)?;
    let mut output = BufWriter::new(io::stdout().lock());
    jq::evaluate(filter, &input, &mut output)?;
    output.flush().map_err(broken)
}
