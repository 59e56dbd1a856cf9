//! Servers and commands that misbehave.

use std::io::Write;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::reply::Then;
use crate::support::{Project, Reply, WEATHER, answer, call, is_running, lagos, tool, wait_until};

/// Ignores SIGTERM, and notes the id of its child in the file `child`.
const STUBBORN: &str = "trap '' TERM; echo begun; sleep 300 & echo $! > child; wait";

#[track_caller]
fn child_ends(project: &Project) {
    let child = project.read("child");
    wait_until("the tool's child to end", || !is_running(&child));
}

#[test]
fn a_cut_or_stalled_stream_is_retried_without_repeating_a_tool() {
    for then in [Then::End, Then::Cut, Then::Stall] {
        let project = Project::new(
            WEATHER,
            [lagos(), lagos().unfinished(then), answer("whole")],
        );
        project.run("ask -y --idle-timeout 1s go").prints("whole\n");
        assert_eq!(project.read("ran"), "Lagos\n");
    }
}

#[test]
fn text_that_reached_a_pipe_is_not_sent_again() {
    let project = Project::new("", [answer("half").unfinished(Then::Cut), answer("whole")]);
    assert_eq!(project.run("ask --stream go").exits(3).out, "half\n");
}

#[test]
fn each_bound_ends_an_endless_run() {
    let project = Project::new(WEATHER, [lagos()]);
    project
        .run("ask -y --max-steps 3 go")
        .fails(6, &["--max-steps"]);
    project
        .run("ask -y --max-total-tokens 20 go")
        .fails(6, &["--max-total-tokens"]);
    assert_eq!(project.server.requests().len(), 5);
    assert_eq!(project.read("ran"), "Lagos\n".repeat(3));

    let project = Project::new(&tool(STUBBORN, ""), [call("t", json!({}))]);
    project
        .run("ask -y --max-time 2s go")
        .fails(6, &["--max-time"]);
    child_ends(&project);
}

#[test]
fn a_timeout_ends_the_whole_tree_and_keeps_its_output() {
    let project = Project::new(&tool(STUBBORN, "timeout = 1"), []);
    assert_eq!(
        project.told_of(&[("t", json!({}))]),
        ["The call timed out after 1s and was ended.\nstdout:\nbegun\n"]
    );
    child_ends(&project);
    assert_eq!(project.run("run t").exits(124).out, "begun\n");
}

#[test]
fn a_signal_ends_the_tools_first_and_is_reported() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143), (Signal::QUIT, 131)] {
        let project = Project::new(&tool(STUBBORN, ""), [call("t", json!({}))]);
        let running = project.start("ask -y --json --no-stdin go");
        project.wait_for_line("child");
        assert_eq!(running.signal(signal), Some(code));
        child_ends(&project);
        let report: Value = serde_json::from_str(&project.read("stdout")).unwrap();
        assert_eq!(report["status"], "interrupted");
        assert_eq!(report["calls"][0]["status"], "interrupted");
    }
}

fn with_key_command(script: &str) -> Project {
    let project = Project::new("", [answer("a")]).without_provider();
    let url = project.server.url();
    let program = project.write_program("key", script);
    let config = format!(
        "provider = 'p'
        [providers.p]
        base_url = '{url}'
        model = 'm'
        api_key_command = [{program:?}]"
    );
    project.write_config("config.toml", &config);
    project
}

#[test]
fn a_hung_key_command_ends_at_a_signal_or_the_time_limit() {
    let project = with_key_command(STUBBORN);
    let running = project.start("ask --json --no-stdin go");
    project.wait_for_line("child");
    assert_eq!(running.signal(Signal::TERM), Some(143));
    child_ends(&project);
    assert!(
        project
            .read("stdout")
            .starts_with("{\"status\":\"interrupted\"")
    );
    project
        .run("ask --max-time 2s go")
        .fails(6, &["--max-time"]);
    child_ends(&project);
}

#[test]
fn a_key_command_may_ask_at_the_terminal_and_be_interrupted() {
    let project = with_key_command(
        "exec < /dev/tty; stty -echo; echo passphrase: >&2; read -r key; stty echo; echo $key",
    );
    for (keys, code) in [("typed-key\r", 0), ("\x03", 130)] {
        let mut terminal = project.terminal(80, "atlas-tools ask go");
        terminal.sees("passphrase:").types(keys);
        terminal.exits(code);
    }
    assert_eq!(
        project.server.state().seen[0].headers["authorization"],
        "Bearer typed-key"
    );
}

#[test]
fn a_key_command_may_print_much_after_the_key() {
    let project = with_key_command("echo k; head -c 1000000 /dev/zero");
    project.run("ask go").prints("a\n");
    assert_eq!(
        project.server.state().seen[0].headers["authorization"],
        "Bearer k"
    );
}

#[test]
fn a_key_command_does_not_suspend_a_background_job() {
    for (script, code) in [("echo k", 0), ("exit 1", 2)] {
        with_key_command(script)
            .terminal(80, "set -m; atlas-tools ask --no-stdin go & wait $!")
            .exits(code);
    }
}

#[test]
fn closing_the_terminal_ends_the_tools() {
    let project = Project::new(&tool(STUBBORN, ""), [call("t", json!({}))]);
    let terminal = project.terminal(80, "atlas-tools ask -y go; true");
    project.wait_for_line("child");
    drop(terminal);
    child_ends(&project);
}

#[test]
fn a_command_has_no_terminal_and_no_stdin() {
    let project = Project::new(
        &tool("cat; (: < /dev/tty) 2> /dev/null || echo detached", ""),
        [call("t", json!({})), answer("a")],
    );
    project.terminal(80, "atlas-tools ask -y go").exits(0);
    assert_eq!(project.server.told(), ["detached\n"]);
}

#[test]
fn only_neighbouring_read_only_calls_overlap() {
    let meet = tool(
        "touch {{text}}; until [ -e a ] && [ -e b ]; do sleep 0.02; done; cat ran",
        "read_only = true",
    );
    let project = Project::new(&(meet + WEATHER), []);
    project.write("ran", "0\n");
    let a = ("t", json!({ "text": "a" }));
    let b = ("t", json!({ "text": "b" }));
    assert_eq!(
        project.told_of(&[a.clone(), b, ("weather", json!({ "city": "1" })), a]),
        ["0\n", "0\n", "sunny in 1", "0\n1\n"]
    );
}

#[test]
fn sizes_past_a_limit_are_refused_by_name() {
    let project = Project::new("", [Reply::of(format!("data: {}", "x".repeat(17 << 20)))]);
    project.run("ask go").fails(3, &["16 MiB"]);
    project
        .shell("yes | atlas-tools ask go")
        .fails(2, &["64 MiB"]);
    project.run("ask -f /dev/zero go").fails(2, &["64 MiB"]);
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let project = Project::new(&tool("yes", ""), [answer(&"line\n".repeat(100_000))]);
    for (line, code) in [("ask go", 0), ("ask --stream go", 141), ("run t", 141)] {
        let ran = project
            .shell(&format!(
                "atlas-tools {line} | head -c 1 > /dev/null; echo ${{PIPESTATUS[0]}}"
            ))
            .prints(&format!("{code}\n"));
        assert_eq!(ran.err, "");
    }
    #[cfg(target_os = "linux")]
    project
        .shell("atlas-tools ask go > /dev/full")
        .fails(1, &["cannot write the output"]);
}

#[test]
fn a_silent_stdin_is_explained_and_still_read() {
    let project = Project::new("", [answer("a")]);
    let mut running = project.start("ask go");
    wait_until("the note", || project.read("stderr").contains("--no-stdin"));
    let stdin = running.child().stdin.as_mut().unwrap();
    stdin.write_all(b"late").unwrap();
    assert_eq!(running.wait(), Some(0));
    assert_eq!(
        project.server.last_request()["messages"][0]["content"],
        "go\n\nlate"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_signal_ends_the_tool_even_when_our_reader_has_stalled() {
    let project = Project::new(&tool("sleep 300 & echo $! > child; yes", ""), []);
    let script = "(atlas-tools run t & echo $! > ours; wait) | {
        head -c 1
        sleep 0.5
        kill $(cat ours)
        while kill -0 $(cat ours); do sleep 0.1; done
    }";
    project.shell(script).exits(0);
    child_ends(&project);
}
