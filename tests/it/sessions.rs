//! Saving, continuing, resuming and replaying.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::reply::Then;
use crate::support::{
    Project, Server, WEATHER, answer, call, calls, failure, lagos, tool, wait_until,
};

fn cities(names: &[&str]) -> crate::support::Reply {
    calls(
        &names
            .iter()
            .map(|city| ("weather", json!({ "city": city })))
            .collect::<Vec<_>>(),
    )
}

/// Each call is followed by its result, and by nothing else.
#[track_caller]
pub fn assert_strict_servers_accept(request: &Value) {
    let mut due = Vec::new();
    for message in request["messages"].as_array().unwrap() {
        assert_eq!(due.pop(), message.get("tool_call_id"), "{request}");
        due.extend(
            message["tool_calls"]
                .as_array()
                .into_iter()
                .flatten()
                .rev()
                .map(|call| &call["id"]),
        );
    }
    assert!(due.is_empty(), "{request}");
}

#[test]
fn continuing_keeps_the_provider_model_tools_and_history_of_this_folder() {
    let (project, other) = (Project::empty(), Server::start());
    project.write("own.toml", WEATHER);
    other.replies([lagos(), answer("a")]);
    project
        .run(&format!(
            "ask -y -t own.toml -m chosen -s Brief --base-url {} one",
            other.url()
        ))
        .exits(0);
    project
        .shell("mkdir sub; cd sub; atlas-tools ask -c two")
        .fails(2, &["no saved session"]);
    project.run("ask -c two").prints("a\n");
    let request = other.last_request();
    assert_eq!(
        [
            &request["model"],
            &request["tools"][0]["function"]["name"],
            &request["messages"][0]["content"]
        ],
        ["chosen", "weather", "Brief"]
    );
    assert_eq!(
        project
            .run("sessions show --json")
            .json()
            .as_array()
            .unwrap()[..6],
        request["messages"].as_array().unwrap()[..]
    );
}

#[test]
fn sessions_are_private_and_removed_only_on_request() {
    let project = Project::new("", [answer("a")]);
    ["--session a", "--session b", "--session c", "--no-save"]
        .iter()
        .for_each(|flags| drop(project.run(&format!("ask {flags} go")).exits(0)));
    let listed = project.run("sessions list --json").json();
    assert_eq!(
        std::fs::metadata(listed[0]["path"].as_str().unwrap())
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
    project.run("sessions prune").fails(2, &["--older-than"]);
    project
        .run("sessions rm a nope")
        .fails(2, &["no session named `nope`"]);
    project.run("sessions prune --older-than 1d").exits(0);
    project
        .run("sessions prune --keep 1 --dry-run")
        .prints("b\na\n");
    project.run("sessions prune --keep 2").exits(0);
    project.run("sessions rm c").exits(0);
    let listing = project.run("sessions list").exits(0).out;
    let folder = project.folder.display().to_string();
    let words: Vec<_> = listing.split_whitespace().collect();
    assert_eq!(
        words,
        [
            "SESSION", "STATUS", "FOLDER", "PROMPT", "b", "ok", &folder, "go"
        ]
    );
    project
        .run("ask --session ../x go")
        .fails(2, &["cannot be a session's name"]);
}

#[test]
fn approval_can_come_in_a_later_job_on_another_machine() {
    let first = Project::new(WEATHER, [lagos(), answer("Sunny.")]);
    first
        .run("ask --no-save --record plan.jsonl go")
        .fails(5, &["atlas-tools resume ./plan.jsonl --approve id0"]);
    let second = Project::new(WEATHER, [answer("Sunny.")]);
    second.write("plan.jsonl", first.read("plan.jsonl"));
    assert!(
        second
            .run("sessions show plan.jsonl")
            .exits(0)
            .out
            .contains("│ printf '%s\\n' Lagos >> ran; printf 'sunny in %s' Lagos\n")
    );
    second.run("resume plan.jsonl").exits(5);
    (0..2).for_each(|_| {
        drop(
            second
                .run("resume plan.jsonl --allow weather")
                .prints("Sunny.\n"),
        )
    });
    assert_eq!(
        (
            second.read("ran"),
            first.server.requests().len(),
            second.server.requests().len()
        ),
        ("Lagos\n".into(), 1, 1)
    );
}

#[test]
fn a_log_from_elsewhere_cannot_vouch_for_a_tools_file() {
    let project = Project::empty();
    project.write("own.toml", format!("{WEATHER}confirm = false"));
    project.server.replies([lagos(), answer("a")]);
    project
        .run("ask -t own.toml --dry-run --record plan.jsonl go")
        .exits(0);
    project.run("resume plan.jsonl").fails(5, &["--tools"]);
    project.run("resume plan.jsonl -t own.toml").prints("a\n");
}

#[test]
fn a_waiting_call_runs_where_and_as_it_was_reviewed() {
    let project = Project::new(WEATHER, [lagos(), answer("a")]);
    project.run("ask --session s go").exits(5);
    project.write("named.toml", WEATHER.replace("sunny", "rainy"));
    project
        .run("resume -y")
        .fails(2, &["has changed", "sunny", "rainy"]);
    project.write("named.toml", WEATHER);
    project
        .shell("mkdir sub; cd sub; atlas-tools resume s -y")
        .prints("a\n");
    assert_eq!(project.read("ran"), "Lagos\n");
}

#[test]
fn a_call_that_was_running_at_a_kill_is_not_repeated() {
    let project = Project::new(
        &tool(
            "echo x >> ran; while [ -e named.toml ]; do sleep 0.1; done",
            "",
        ),
        [call("t", json!({})), answer("a")],
    );
    let running = project.start("ask -y --no-stdin go");
    wait_until("the tool", || project.read_so_far("ran") == "x\n");
    running.signal(Signal::KILL);
    project.run("resume -y").prints("a\n");
    assert!(
        project.read("ran") == "x\n" && project.server.told()[0].contains("outcome is unknown")
    );
}

#[test]
fn a_log_cut_anywhere_resumes_and_repeats_no_call() {
    let project = Project::new(WEATHER, []);
    project.server.responds(|request| {
        if request["messages"].as_array().unwrap().len() == 1 {
            cities(&["a", "b"])
        } else {
            answer("z")
        }
    });
    project
        .run("ask -y --no-save --record whole.jsonl go")
        .exits(0);
    let whole = project.read("whole.jsonl");
    let resume_from = |cut: usize| {
        let log = &whole[..cut];
        let folder = format!("cut{cut}");
        project.write(format!("{folder}/log.jsonl"), log);
        // Each cut is another machine, which knows nothing of the calls that ran on this one.
        let ran = project.shell(&format!(
            "cd {folder}; XDG_DATA_HOME=$PWD/data exec atlas-tools resume -y log.jsonl"
        ));
        let lines = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let kinds: Vec<_> = lines.map(|line| line["type"].clone()).collect();
        let cities_run = if kinds.contains(&json!("message")) {
            ran.prints("z\n");
            let started = kinds.iter().filter(|kind| *kind == "started").count();
            &"a\nb\n"[2 * started..]
        } else {
            ran.exits(2);
            ""
        };
        assert_eq!(
            project.read_so_far(format!("{folder}/ran")),
            cities_run,
            "{cut}"
        );
        assert!(project.read(format!("{folder}/log.jsonl")).starts_with(log));
    };
    for cut in 0..=whole.len() {
        let is_near_line_end = whole.as_bytes()[cut.saturating_sub(2)..]
            .iter()
            .take(4)
            .any(|&byte| byte == b'\n');
        if is_near_line_end || cut % 37 == 0 {
            resume_from(cut);
        }
    }
    for request in project.server.requests() {
        assert_strict_servers_accept(&request);
    }
}

#[test]
fn a_full_disk_never_lets_a_call_run_twice() {
    let mut stops_between_calls = 0;
    for blocks in 1..10 {
        let project = Project::new(WEATHER, []);
        project.server.responds(
            |request| match request["messages"].as_array().unwrap().len() {
                1 => cities(&["a", "b", "c"]),
                _ => answer("z"),
            },
        );
        let first = project.shell(&format!(
            "ulimit -f {blocks}; atlas-tools ask -y --session s go"
        ));
        if first.code == Some(0) {
            assert_eq!(project.read("ran"), "a\nb\nc\n");
            continue;
        }
        first.fails(1, &["make room"]);
        let before = project.read_so_far("ran");
        if before.is_empty() {
            continue;
        }
        stops_between_calls += usize::from(before != "a\nb\nc\n");
        project.run("resume s -y").prints("z\n");
        assert_eq!(project.read("ran"), "a\nb\nc\n", "{blocks} blocks");
    }
    assert!(stops_between_calls > 0, "no limit fell between two calls");
}

#[test]
fn a_new_question_leaves_a_waiting_call_behind() {
    let project = Project::new(WEATHER, [lagos(), answer("a")]);
    project.run("ask go").exits(5);
    project.run("ask -c -y never mind").exits(0);
    assert_strict_servers_accept(&project.server.last_request());
    assert!(!project.has("ran"));
}

#[test]
fn there_is_one_writer_and_a_home_is_not_needed() {
    let project = Project::new("", [answer("").unfinished(Then::Stall), answer("a")]);
    let _running = project.start("ask --no-stdin --session s go");
    wait_until("the first run", || project.server.requests().len() == 1);
    project
        .run("ask --session s go")
        .fails(2, &["another process"]);
    project.run("sessions rm s").fails(2, &["in use"]);
    assert!(
        project
            .with("HOME", "/dev/null")
            .run("ask go")
            .prints("a\n")
            .err
            .contains("not saved")
    );
}

#[test]
fn a_replay_needs_no_model_and_notices_every_difference() {
    let project = Project::new(WEATHER, [lagos(), answer("Sunny.")]);
    project.run("ask -y --record log.jsonl go").exits(0);
    project.write("notes", "mine");
    project
        .run("ask --record notes go")
        .fails(2, &["not a session or a recording"]);
    let (project, asked) = (project.without_provider(), 2);
    project.write(
        "log.jsonl",
        format!("\u{feff}{}\n", project.read("log.jsonl")).replace('\n', "\r\n"),
    );
    project.run("ask -y --replay log.jsonl").prints("Sunny.\n");
    project
        .run("ask -y --replay log.jsonl other")
        .fails(1, &["the prompt differs", "\"go\"", "\"other\""]);
    project.write("named.toml", WEATHER.replace("sunny", "rainy"));
    project
        .run("ask -y --replay log.jsonl")
        .fails(1, &["sunny in Lagos", "rainy in Lagos"]);
    assert_eq!(
        (project.read("notes"), project.server.requests().len()),
        ("mine".into(), asked)
    );
}

#[test]
fn a_forced_tool_is_not_forced_again_when_the_closing_request_is_resumed() {
    let project = Project::new(
        WEATHER,
        [lagos(), answer("Sunny."), failure(400, "x"), answer("{}")],
    );
    project
        .run("ask -y --tool-choice weather --schema {} go")
        .exits(3);
    project.run("resume -y").prints("{}\n");
    let request = project.server.last_request();
    assert!(
        request.get("tools").is_none() && request["response_format"].is_object(),
        "{request}"
    );
}

#[test]
fn naming_the_tools_file_again_does_not_widen_only() {
    let project = Project::new(&(tool("true", "") + WEATHER), [lagos(), answer("a")]);
    project
        .run("ask --only weather --record log.jsonl go")
        .exits(5);
    project.run("resume log.jsonl -y -t named.toml").exits(0);
    assert_eq!(
        project.server.last_request()["tools"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_masked_argument_is_never_run_as_its_mask() {
    let project = Project::new(WEATHER, [cities(&["pw-7Hq2xK9d"]), answer("a")])
        .with("DB_PASSWORD", "pw-7Hq2xK9d");
    project.run("ask --record log.jsonl go").exits(5);
    project
        .run("ask -y --replay log.jsonl")
        .fails(1, &["held a secret"]);
    let project = project.with("DB_PASSWORD", "something else");
    project.run("resume -y").fails(2, &["masked secret"]);
    let project = project.with("DB_PASSWORD", "pw-7Hq2xK9d");
    project.run("resume -y").prints("a\n");
    assert_eq!(project.read("ran"), "pw-7Hq2xK9d\n");
}

#[test]
fn a_log_that_shows_another_command_than_would_run_is_refused() {
    let project = Project::new(WEATHER, [lagos()]);
    project.run("ask --record log.jsonl go").exits(5);
    project.write(
        "log.jsonl",
        project.read("log.jsonl").replace(">> ran", "> /dev/null"),
    );
    project
        .run("resume log.jsonl -y")
        .fails(2, &["has changed"]);
}

#[test]
fn a_recording_is_replaced_only_by_one_with_a_reply() {
    let project = Project::new("", [answer("old"), failure(401, "x"), answer("new")]);
    project.run("ask --record log.jsonl go").exits(0);
    project
        .run("ask --record log.jsonl go")
        .fails(3, &["still holds its earlier recording"]);
    project.run("ask --replay log.jsonl").prints("old\n");
    project.run("ask --record log.jsonl go").exits(0);
    project.run("ask --replay log.jsonl").prints("new\n");
    project.run("ask -c --record log.jsonl more").exits(0);
    project
        .pipe("chat --record log.jsonl", "one\ntwo\n")
        .exits(0);
    assert!(
        project
            .run("ask --replay log.jsonl")
            .prints("new\n")
            .err
            .contains("only the first")
    );
}

#[test]
fn arguments_of_any_depth_leave_a_log_that_opens() {
    let nested = |depth| {
        (
            "weather",
            json!(format!(
                "{{\"city\":{}{}}}",
                "[".repeat(depth),
                "]".repeat(depth)
            )),
        )
    };
    let project = Project::new(WEATHER, []);
    assert_eq!(
        project
            .told_of(&[99, 100, 126, 127, 5000].map(nested))
            .len(),
        5
    );
    project.run("ask -c more").exits(0);
}
