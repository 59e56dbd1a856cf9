//! Output, time and memory at the edges of a call.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Project, answer, call, is_running, tool, wait_until};

/// Holds the pipes, in silence, until the test's folder goes.
const BACKGROUND_JOB: &str = "while [ -e named.toml ]; do sleep 0.1; done & echo $! > child";

/// Answers the start of a session, and meets a call with endless requests of its own.
const FLOODING_SERVER: &str = r#"
while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  reply='"error":{"code":-32601,"message":"no such method"}'
  case $line in
    *'"initialize"'*) reply='"result":{"protocolVersion":"2025-06-18",
      "capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) reply='"result":{"tools":[{"name":"t","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) exec yes '{"jsonrpc":"2.0","id":7,"method":"ping"}' ;;
  esac
  [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'$id,$reply'}'
done"#;

fn told_of(command: &str, more: &str) -> String {
    let project = Project::new(&tool(command, more), []);
    project.told_of(&[("t", json!({}))]).concat()
}

/// A project whose MCP server `s` offers the tools of `served`.
fn with_mcp_server(served: &str, more: &str) -> Project {
    let server = "[mcp.s]\ncommand = 'exec atlas-tools serve --yes -t served.toml'";
    let project = Project::new(&format!("{server}\n{more}"), []);
    project.write("served.toml", served);
    project
}

#[test]
fn the_model_gets_output_that_comes_after_the_command_has_exited() {
    let script = "exec > >(sleep 0.3; sort -n | tail -n 1); seq 100000";
    assert_eq!(told_of(script, "shell = 'bash'"), "100000\n");
}

#[test]
fn run_reads_to_the_end_of_the_pipe() {
    let project = Project::new(&tool("(sleep 2; echo late) & echo early", ""), []);
    project.run("run t").prints("early\nlate\n");
}

#[test]
fn a_silent_background_job_keeps_running_and_the_model_is_told() {
    let project = Project::new(&tool(&format!("{BACKGROUND_JOB}; echo a"), ""), []);
    assert_eq!(
        project.told_of(&[("t", json!({}))]).concat(),
        "a\n\
         [The command has exited, but something that it started still holds its output open. \
         Anything more that it prints is not read.]"
    );
    assert!(is_running(&project.read("child")));
}

#[test]
fn a_large_stdin_need_not_be_read() {
    let long = json!({ "text": "x".repeat(500_000) });
    for script in ["cat >&2; echo a", "echo a"] {
        let project = Project::new(&tool(script, "stdin = '{{text}}'"), []);
        assert_eq!(project.told_of(&[("t", long.clone())]), ["a\n"]);
    }
}

#[test]
fn a_pause_of_ours_is_not_the_tools_timeout() {
    // It prints more than a pipe holds, so it cannot end while we are stopped.
    let script = "kill -STOP $PPID; echo > stopped; seq 100000; echo finished";
    let replies = [call("t", json!({})), answer("a")];
    let project = Project::new(&tool(script, "timeout = 3"), replies);
    let mut running = project.start("ask -y --no-stdin go");
    project.wait_for_line("stopped");
    std::thread::sleep(std::time::Duration::from_millis(3500));
    kill_process(Pid::from_child(running.child()), Signal::CONT).unwrap();
    assert_eq!(running.wait(), Some(0));
    assert!(project.server.told()[0].ends_with("100000\nfinished\n"));
}

#[test]
fn a_slow_reader_does_not_make_finished_calls_time_out() {
    let project = Project::new(&tool("touch begun{{text}}; sleep 0.3", "timeout = 2"), []);
    let folder = project.folder.clone();
    let all_have_begun = move || (1..=6).all(|n| folder.join(format!("begun{n}")).exists());
    project.server.responds(move |request| {
        let prompt = &request["messages"][0]["content"];
        if prompt == "long" {
            wait_until("the calls", &all_have_begun);
            answer(&"x".repeat(500_000))
        } else if request["messages"][1].is_null() {
            call("t", json!({ "text": prompt }))
        } else {
            answer("a")
        }
    });
    let script = r#"printf '{"prompt": "%s"}\n' long 1 2 3 4 5 6 |
        atlas-tools batch -y | (sleep 3; cat)"#;
    let mut results = project.shell(script).lines();
    results.retain(|result| result["calls"][0]["status"] == "ok");
    assert_eq!(results.len(), 6);
}

#[test]
fn run_passes_on_what_a_tool_says_as_it_is_interrupted() {
    let script = "trap 'seq 20000; printf bye >&2; exit' TERM; echo > ready; sleep 30 & wait";
    let project = Project::new(&tool(script, ""), []);
    let running = project.start("run t");
    project.wait_for_line("ready");
    assert_eq!(running.signal(Signal::INT), Some(130));
    assert_eq!(project.read("stdout").lines().count(), 20000);
    assert!(project.read("stderr").starts_with("bye"));
}

#[test]
fn run_notices_its_timeout_while_its_reader_is_stalled() {
    let project = Project::new(&tool("echo $$ > child; exec yes", "timeout = 1"), []);
    let script = "atlas-tools run t | {
            until [ -s child ]; do sleep 0.1; done
            while kill -0 $(cat child); do sleep 0.1; done
            cat > /dev/null
        }
        echo ${PIPESTATUS[0]}";
    project.shell(script).prints("124\n");
}

#[test]
#[cfg(target_os = "linux")]
fn no_flood_takes_memory() {
    let peak = "awk '/VmHWM/ { print $2 }' /proc/$PPID/status";
    for flood in [
        "yes | head -c 50000000",
        "yes | tr -d '\\n' | head -c 20000000",
        "printf '\\033]0;'; yes | tr -d '\\n' | head -c 10000000",
    ] {
        let told = told_of(&format!("{peak}; {flood}; echo; {peak}"), "");
        let before: u64 = told.lines().next().unwrap().parse().unwrap();
        let after: u64 = told.lines().last().unwrap().parse().unwrap();
        assert!(
            after - before < 4096,
            "{flood}: from {before} kB to {after} kB"
        );
        assert!(told.len() < 66_000);
    }
}

#[test]
fn an_mcp_call_that_times_out_has_an_unknown_outcome() {
    let project = with_mcp_server(&tool("sleep 30", ""), "timeout = 2");
    assert_eq!(
        project.told_of(&[("s_t", json!({}))]).concat(),
        "The call timed out after 2s. The server may have gone on with it, so its outcome is unknown."
    );
}

#[test]
fn an_mcp_server_that_floods_us_with_requests_is_dropped() {
    let project = Project::new("[mcp.s]\ncommand = ['./server']", []);
    project.write_program("server", FLOODING_SERVER);
    assert_eq!(
        project.told_of(&[("s_t", json!({}))]).concat(),
        "Error: the MCP server `s` gave no result (it flooded us with requests), so the \
         call's outcome is unknown"
    );
}

#[test]
fn a_nested_integer_is_not_rounded_on_its_way_to_an_mcp_server() {
    let project = with_mcp_server(&tool("touch ran", "inputs.sum.type = 'object'"), "");
    let arguments = json!(r#"{"sum": {"wei": [25000000000000000001]}}"#);
    assert_eq!(
        project.told_of(&[("s_t", arguments)]).concat(),
        "Error: `sum` holds too large an integer to pass through MCP exactly. Nothing was run."
    );
    assert!(!project.has("ran"));
}

#[test]
#[cfg(target_os = "linux")]
fn resume_finds_a_folder_whose_name_is_not_utf_8() {
    let project = Project::new(&tool("touch ran", ""), [call("t", json!({})), answer("a")]);
    let script = r"mkdir $'caf\xe9'
        (cd $'caf\xe9'; atlas-tools ask --session s go || [ $? = 5 ])
        atlas-tools resume s --yes
        [ -e $'caf\xe9/ran' ]";
    project.shell(script).prints("a\n");
    assert!(!project.has("ran"));
}

#[test]
fn a_string_that_names_one_program_starts_it_as_our_own_child() {
    let project = Project::new(&tool("./parent", ""), []);
    project.write_program("parent", "ps -o comm= -p $PPID");
    assert!(
        project
            .told_of(&[("t", json!({}))])
            .concat()
            .contains("atlas-tools")
    );
}

#[test]
fn the_shell_reports_a_program_that_cannot_be_started() {
    let project = Project::new(&tool("./unmarked now", ""), []);
    project.write("unmarked", "echo a");
    project.run("run t").exits(126);
}

#[test]
fn run_says_that_a_signal_ended_the_program() {
    let project = Project::new(&tool("./crash", ""), []);
    project.write_program("crash", "kill -KILL $$");
    project.run("run t").fails(137, &["killed by signal 9"]);
}

#[test]
fn ok_codes_can_name_the_signal_that_ends_a_program() {
    let project = Project::new(&tool("./crash", "ok_codes = [137]"), []);
    project.write_program("crash", "echo a; kill -KILL $$");
    assert_eq!(project.told_of(&[("t", json!({}))]), ["a\n"]);
}

#[test]
fn a_tool_with_its_own_path_still_has_a_shell() {
    assert_eq!(told_of("echo $PATH", "env.PATH = '/nowhere'"), "/nowhere\n");
}
