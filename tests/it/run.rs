//! What `run` passes on, and what it does not start.

use serde_json::json;

use crate::support::{KEY, Project, WEATHER, tool};

#[test]
fn a_log_gets_no_secret_that_is_coloured_or_known_only_by_its_shape() {
    let token = format!("ghp_{}", "aB3x".repeat(9));
    let script = format!(r"printf '{}\033[1m{}\n{token}\n' >&2", &KEY[..9], &KEY[9..]);
    let logged = Project::new(&tool(&script, ""), [])
        .run("run t")
        .exits(0)
        .err;
    assert!(
        logged.starts_with("[masked ATLAS_API_KEY]\n[masked "),
        "{logged}"
    );
    assert!(!logged.contains(&token));
}

#[test]
fn a_slow_reader_loses_nothing_when_there_is_no_room_on_disk() {
    let project = Project::new(&tool("yes | head -c 9000000", ""), []).with("TMPDIR", "/nowhere");
    let counted = project.shell("set -o pipefail; atlas-tools run t | (sleep 0.5; wc -c)");
    assert_eq!(counted.exits(0).out.trim(), "9000000");
}

#[test]
fn no_call_runs_if_a_later_one_lacks_its_variable() {
    let project = Project::new(&(tool("true", "env.A = '${NOPE}'") + WEATHER), []);
    let message = json!({ "role": "assistant", "tool_calls": [
        { "id": "1", "function": { "name": "weather", "arguments": r#"{"city":"Lagos"}"# } },
        { "id": "2", "function": { "name": "t", "arguments": "{}" } },
    ] });
    project
        .pipe("run --calls -y", message.to_string())
        .fails(2, &["NOPE"]);
    assert!(!project.has("ran"));
}
