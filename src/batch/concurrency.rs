//! Chooses how many rows of a batch, or cases of a test, run at once.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::config::RunConfig;
use crate::runtime::Console;
use crate::tool::{Gate, Toolbox};

const DEFAULT_JOBS: usize = 8;
/// Descriptors that belong to no row: standard streams, the output and MCP servers.
const RESERVED_FILES: u64 = 64;
/// A running call holds two pipes and a handle on its process.
const FILES_PER_CALL: u64 = 3;
/// A row's connection stays open while its calls run.
const FILES_PER_REQUEST: u64 = 1;
/// The highest limit that every release of macOS accepts, whatever the hard limit says.
const PORTABLE_LIMIT: u64 = 10_240;

/// Returns the number for when `-j` is not given. Runs share one folder, so they take turns if one's
/// write could replace another's. `is_real` is false for a mock, which writes nothing.
pub fn default_jobs(
    config: &RunConfig,
    toolbox: &Toolbox,
    is_real: impl Fn(&str) -> bool,
) -> usize {
    let verifies = config.verify.as_ref().is_some_and(|it| is_real(&it.tool));
    let writes = toolbox
        .iter()
        .any(|it| it.writes_files() && is_real(it.name()));
    if verifies || writes { 1 } else { DEFAULT_JOBS }
}

/// Returns how many of `wanted` runs fit the limit on open files, and warns if that is fewer.
pub fn possible_jobs(wanted: usize, toolbox: &Toolbox, console: &dyn Console) -> usize {
    let jobs = max_concurrency(wanted, toolbox);
    if jobs < wanted {
        console.warn(&format!(
            "the limit on open files allows -j {jobs}, not {wanted}; raise it with `ulimit -n`"
        ));
    }
    jobs
}

/// Raises the limit on open files for `jobs` rows that use `toolbox`, and returns how many fit.
fn max_concurrency(jobs: usize, toolbox: &Toolbox) -> usize {
    let files_per_call = if toolbox.is_empty() {
        0
    } else {
        FILES_PER_CALL
    };
    let max_files_per_row = FILES_PER_REQUEST + files_per_call * Gate::MAX_CONCURRENT_CALLS as u64;
    let wanted = RESERVED_FILES + jobs as u64 * max_files_per_row;
    raise_file_limit(wanted);
    raise_file_limit(wanted.min(PORTABLE_LIMIT));

    // A row that makes several calls at once is rare, and those calls wait for room.
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let fitting = limit.saturating_sub(RESERVED_FILES) / (FILES_PER_REQUEST + files_per_call);
    fitting.min(jobs as u64).max(1) as usize
}

/// Raises the soft limit towards `wanted`, as far as the system allows.
fn raise_file_limit(wanted: u64) {
    let limit = getrlimit(Resource::Nofile);
    let wanted = wanted.min(limit.maximum.unwrap_or(u64::MAX));
    if limit.current.is_some_and(|current| current < wanted) {
        let raised = Rlimit {
            current: Some(wanted),
            ..limit
        };
        let _ = setrlimit(Resource::Nofile, raised);
    }
}
