//! Approving later, and running each call at most once.

use serde_json::{Value, json};

use crate::rules::{DELETE, decisions, deletes, rule};
use crate::sessions::assert_strict_servers_accept;
use crate::support::{Project, Reply, WEATHER, answer, call, calls, failure, lagos, tool};

fn cities(names: &[&str]) -> Reply {
    let each = |city| ("weather", json!({ "city": city }));
    calls(&Vec::from_iter(names.iter().map(each)))
}

/// A project whose session `s` and recording `plan.jsonl` wait to delete `old` and `release`.
fn planned() -> Project {
    let project = Project::new(DELETE, [deletes(&["old", "release"]), answer("a")]);
    let ran = project.run("ask --session s --record plan.jsonl go");
    ran.fails(5, &["atlas-tools resume s --approve id0,id1\n"]);
    project
}

#[test]
fn an_approval_covers_no_later_call() {
    for approval in ["--approve id0,id1", "--approve-waiting"] {
        let project = planned();
        project.server.replies([deletes(&["main"])]);
        let ran = project.run(&format!("resume --json {approval}")).exits(5);
        assert_eq!(decisions(&ran), ["ok by resume", "ok by resume", "pending"]);
        // The model used `id0` again, which must not make the same command approve that call.
        project.run("resume --approve id0").fails(2, &["`id0`"]);
        assert_eq!(project.read("ran"), "old\nrelease\n");
    }
}

#[test]
fn a_call_that_is_declined_alone_stays_declined() {
    let project = planned();
    let ran = project.run("resume --decline id1");
    ran.fails(5, &["--approve id0\n"]);
    project.run("resume --approve-waiting").prints("a\n");
    assert_eq!(project.read("ran"), "old\n");
}

#[test]
fn a_call_that_is_approved_alone_runs_once_the_rest_are_decided() {
    let project = planned();
    let ran = project.run("resume plan.jsonl --approve id0");
    ran.fails(5, &["waiting for the rest of the step: id0\n"]);
    assert!(!project.has("ran"));

    let elsewhere = Project::new(DELETE, []);
    elsewhere.write("plan.jsonl", project.read("plan.jsonl"));
    elsewhere.run("resume plan.jsonl --decline id1").exits(5);

    let ran = project.run("resume plan.jsonl --json --decline id1");
    assert_eq!(decisions(&ran), ["ok by resume", "declined by resume"]);
    assert_eq!(project.read("ran"), "old\n");
}

#[test]
fn an_approval_can_be_taken_back_until_the_call_runs() {
    let project = planned();
    project.run("resume --approve id0").exits(5);
    project.run("resume --decline id0 --approve id1").exits(0);
    assert_eq!(project.read("ran"), "release\n");
}

#[test]
fn a_wrong_decision_or_a_dry_run_changes_nothing() {
    let project = planned();
    let ran = project.run("resume --approve id0,id7");
    ran.fails(2, &["`id7`", "these are waiting: id0,id1"]);
    let ran = project.run("resume --approve id0 --decline id0");
    ran.fails(2, &["both approved and declined"]);
    project.run("resume --dry-run --decline id0").exits(0);
    let listed = project.run("sessions list --json").json();
    assert_eq!(listed[0]["status"], "needs_approval");
    project.run("resume").fails(5, &["--approve id0,id1\n"]);
    assert!(!project.has("ran"));
}

#[test]
fn a_rule_that_came_since_beats_an_approval() {
    let project = planned();
    let denial = rule("delete", "deny", "args.branch = 'release'");
    project.write("named.toml", DELETE.to_owned() + &denial);
    project.run("resume --approve id0,id1").exits(0);
    assert_eq!(project.read("ran"), "old\n");
}

#[test]
fn a_waiting_call_that_runs_unsaved_does_not_run_again() {
    let project = planned();
    let result = json!([{ "role": "tool", "tool_call_id": "id0", "content": "gone" }]);
    project
        .pipe(
            "ask -y --session s --no-save --messages -",
            result.to_string(),
        )
        .exits(0);
    project
        .run("resume s --approve-waiting")
        .fails(2, &["has run already"]);
    assert_eq!(project.read("ran"), "release\n");
}

#[test]
fn a_call_runs_once_across_a_session_its_recording_and_their_copies() {
    let project = planned();
    project.write("copy.jsonl", project.read("plan.jsonl"));
    project.run("resume copy.jsonl --approve-waiting").exits(0);
    for log in ["s", "plan.jsonl"] {
        let ran = project.run(&format!("resume {log} -y --json")).exits(2);
        assert_eq!(ran.json()["error"]["code"], "already_ran");
    }
    project.run("resume s -y").fails(2, &["--decline id0,id1"]);
    project.run("resume s --decline id0,id1").prints("a\n");
    assert!(project.server.told()[0].contains("outcome is unknown"));
    assert_eq!(project.read("ran"), "old\nrelease\n");
}

#[test]
fn a_call_keeps_its_id_on_another_machine_and_no_other_call_has_it() {
    let tools = tool("echo $ATLAS_CALL_ID >> ran", "repeatable = true");
    let replies = || [calls(&[("t", json!({})), ("t", json!({}))]), answer("a")];
    let first = Project::new(&tools, replies());
    let plan = first.run("ask --json --record plan.jsonl go").json();
    let second = Project::new(&tools, [answer("a")]);
    second.write("plan.jsonl", first.read("plan.jsonl"));
    second.run("resume plan.jsonl -y").exits(0);
    first.server.replies(replies());
    first.run("ask -y go").exits(0);

    let [a, b] = [0, 1].map(|index| plan["calls"][index]["key"].as_str().unwrap());
    assert_eq!(second.read("ran"), format!("{a}\n{b}\n"));
    assert!(uuid::Uuid::parse_str(a).is_ok(), "{a}");
    assert_ne!(a, b);
    assert!(!first.read("ran").contains(a));
}

#[test]
fn resume_keeps_fail_on_tool_error() {
    let project = Project::new(&tool("exit 3", ""), [call("t", json!({})), answer("a")]);
    project.run("ask --fail-on-tool-error go").exits(5);
    project.run("resume -y").fails(1, &["exit status 3"]);
}

#[test]
fn resume_keeps_deny_and_the_bounds_and_counts_afresh() {
    let project = Project::new(&format!("{DELETE}{WEATHER}"), [lagos()]);
    project.run("ask --deny delete --max-steps 2 go").exits(5);
    project.server.replies([deletes(&["a"]), deletes(&["b"])]);
    let ran = project.run("resume -y --json").exits(6);
    assert_eq!(ran.json()["steps"], 2);
    assert_eq!(decisions(&ran)[1], "declined by option");
    assert_eq!(project.read("ran"), "Lagos\n");
}

#[test]
fn a_denied_tool_that_has_gone_does_not_stop_a_resume() {
    let project = Project::new(&format!("{DELETE}{WEATHER}"), [lagos(), answer("a")]);
    project.run("ask --deny delete go").exits(5);
    project.write("named.toml", WEATHER);
    project.run("resume --approve-waiting").prints("a\n");
}

#[test]
fn resume_takes_tool_choice_auto_over_the_logs() {
    let project = Project::new(WEATHER, [failure(400, "x"), answer("a")]);
    project.run("ask --tool-choice weather go").exits(3);
    project.run("resume --tool-choice auto").prints("a\n");
    assert!(!project.server.last_request()["tool_choice"].is_object());
}

#[test]
fn approval_can_come_in_a_later_job_on_another_machine() {
    let first = Project::new(WEATHER, [lagos()]);
    first
        .run("ask --no-save --record plan.jsonl go")
        .fails(5, &["atlas-tools resume ./plan.jsonl --approve id0"]);
    let second = Project::new(WEATHER, [answer("Sunny.")]);
    second.write("plan.jsonl", first.read("plan.jsonl"));
    second.run("resume plan.jsonl").exits(5);
    for _ in 0..2 {
        let ran = second.run("resume plan.jsonl --approve-waiting");
        ran.prints("Sunny.\n");
    }
    assert_eq!(second.read("ran"), "Lagos\n");
    assert_eq!(second.server.requests().len(), 1);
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
fn a_call_that_was_running_at_a_kill_is_on_the_record_and_not_repeated() {
    let tools = tool("echo x >> ran; kill -9 $PPID", "");
    let project = Project::new(&tools, [call("t", json!({})), answer("a")]);
    assert_eq!(project.run("ask -y go").code, None);
    let ran = project.run("resume -y --json").exits(0);
    assert_eq!(decisions(&ran), ["interrupted by option"]);
    assert!(ran.json()["calls"][0]["started_at"].is_string());
    assert!(project.server.told()[0].contains("outcome is unknown"));
    assert_eq!(project.read("ran"), "x\n");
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
    let planning = "ask --only weather --record log.jsonl go";
    project.run(planning).exits(5);
    project.run("resume log.jsonl -y -t named.toml").exits(0);
    let offered = project.server.last_request()["tools"].take();
    assert_eq!(offered.as_array().unwrap().len(), 1);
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
fn a_waiting_call_keeps_the_spelling_of_its_secret() {
    for spelling in ["made%2Fup%2B0001", "bWFkZS91cCswMDAx"] {
        let project = Project::new(WEATHER, [cities(&[spelling]), answer("a")])
            .with("X_TOKEN", "made/up+0001");
        project.run("ask --record log.jsonl go").exits(5);
        assert!(!project.read("log.jsonl").contains(spelling));
        project.run("resume --approve-waiting").prints("a\n");
        assert_eq!(project.read("ran"), format!("{spelling}\n"));
    }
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
