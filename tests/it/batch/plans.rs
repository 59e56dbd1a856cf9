//! Rows that wait for approval, and rows that go on from where they stopped.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::fixtures::{json_lines, last_words, rows, weather_model, with_side_effects};
use crate::support::{KEY, Project, WEATHER, answer, call, calls, failure};

const PLAN: &str = "batch rows -j 1 -o out --table t.jsonl";
const APPLY: &str = "batch rows -j 1 -o out --table t.jsonl --approve-waiting";

/// A project in which the rows with these `ids` wait.
fn planned(ids: &[&str]) -> Project {
    let project = with_side_effects();
    project.write("rows", rows(ids));
    project.run(PLAN).exits(5);
    project
}

fn column(project: &Project, name: &str) -> Vec<Value> {
    let table = json_lines(project, "t.jsonl");
    table.iter().map(|row| row[name].clone()).collect()
}

#[test]
fn a_plan_gives_the_command_that_applies_it_elsewhere() {
    let project = planned(&["a", "b"]);
    let journal = project.read("out.started");
    let words = ["2 rows wait for approval", "editing the table", APPLY];
    project.run(PLAN).fails(5, &words);
    assert_eq!(project.server.requests().len(), 2);
    assert_eq!(project.read("out.started"), journal);
    assert_eq!(
        column(&project, "waiting")[1],
        "weather: printf '%s\\n' b >> ran; printf 'sunny in %s' b"
    );

    let elsewhere = with_side_effects();
    for name in ["rows", "out", "out.started"] {
        elsewhere.write(name, project.read(name));
    }
    elsewhere.run(APPLY).exits(0);
    assert_eq!(elsewhere.read("ran"), "a\nb\n");
    assert_eq!(elsewhere.server.requests().len(), 2);
    assert!(!elsewhere.has("out.started"));
}

#[test]
fn approval_covers_only_what_a_run_without_it_has_shown() {
    let weather = |city| call("weather", json!({ "city": city }));
    let project = Project::new(WEATHER, [weather("1"), weather("2"), answer("done")]);
    project.write("rows", rows(&["a"]));
    for sent in ["", "1\n"] {
        for _ in 0..2 {
            project.run(APPLY).fails(5, &["these calls are new"]);
            assert_eq!(project.read_so_far("ran"), sent);
        }
        project.run(PLAN).exits(5);
    }
    project.run(APPLY).exits(0);
    assert_eq!(project.read("ran"), "1\n2\n");
}

#[test]
fn a_changed_command_runs_only_once_it_has_been_shown() {
    let project = planned(&["a"]);
    project.write("named.toml", WEATHER.replace(">> ran", ">> other"));
    project.run(APPLY).fails(1, &["has changed"]);
    project.run(&format!("{PLAN} --no-tools")).exits(1);
    assert!(!project.has("other"));
    project.run(PLAN).exits(5);
    assert!(project.read("t.jsonl").contains(">> other"));
    project.run(APPLY).exits(0);
    assert_eq!(project.read("other"), "a\n");
    assert_eq!(project.server.requests().len(), 2);
}

#[test]
fn an_edited_journal_runs_nothing_that_the_table_did_not_show() {
    let project = planned(&["a", "b"]);
    let journal = project.read("out.started");
    project.write("out.started", journal.replace(r#"\"a\""#, r#"\"evil\""#));
    project.run(&format!("{PLAN} --rows b")).exits(5);
    assert!(column(&project, "waiting")[0].to_string().contains("evil"));
    project.run(APPLY).exits(1);
    assert_eq!(project.read("ran"), "b\n");
}

#[test]
fn an_old_copy_of_the_journal_repeats_nothing() {
    let project = planned(&["a", "b"]);
    let journal = project.read("out.started");
    project
        .server
        .responds(|request| match last_words(request) {
            "sunny in b" => failure(400, "no"),
            _ => weather_model(request),
        });
    project.run(APPLY).exits(1);
    project.write("out.started", journal);
    project.run(APPLY).fails(1, &["would repeat 1 side effect"]);
    assert_eq!(project.read("ran"), "a\nb\n");
}

#[test]
fn journals_that_are_joined_twice_over_go_on() {
    let project = planned(&["a"]);
    project.write("out.started", project.read("out.started").repeat(2));
    project.run(APPLY).exits(0);
    assert_eq!(project.read("ran"), "a\n");
}

#[test]
fn a_waiting_row_with_another_prompt_is_planned_afresh() {
    let project = planned(&["a"]);
    project.write("rows", r#"{"id": "a", "prompt": "new"}"#);
    project.run(APPLY).exits(5);
    project.run(PLAN).exits(5);
    project.run(APPLY).exits(0);
    assert_eq!(project.read("ran"), "new\n");
}

#[test]
fn deleting_the_output_discards_a_plan() {
    let project = planned(&["a"]);
    project.shell("rm out").exits(0);
    project.run(APPLY).exits(5);
    assert!(!project.has("ran"));
}

#[test]
fn a_secret_in_a_waiting_call_is_masked_on_disk_and_whole_when_it_runs() {
    let replies = [call("weather", json!({ "city": KEY })), answer("done")];
    let project = Project::new(WEATHER, replies);
    project.write("rows", rows(&["a"]));
    project.run(PLAN).exits(5);
    for name in ["out", "out.started", "t.jsonl"] {
        assert!(!project.read(name).contains(KEY), "{name}");
    }
    project.run(APPLY).exits(0);
    assert_eq!(project.read("ran"), format!("{KEY}\n"));
}

#[test]
fn redo_repeats_only_the_call_that_was_cut_short_and_keeps_its_key() {
    let tools = r#"
        [tools.send]
        description = "Sends"
        command = "echo \"$ATLAS_CALL_ID\" >> {{to}}; [ {{to}} = one ] || [ -e again ] || sleep 5"
        inputs.to = "To whom"
    "#;
    for signal in [Signal::INT, Signal::KILL] {
        let both = [
            ("send", json!({ "to": "one" })),
            ("send", json!({ "to": "two" })),
        ];
        let project = Project::new(tools, [calls(&both), answer("done")]);
        project.write("rows", rows(&["a"]));
        let running = project.start("batch rows -y -o out");
        let key = project.wait_for_line("two");
        running.signal(signal);
        project.write("again", "");
        let words = ["cut short", "would repeat 1 side effect"];
        project.run("batch rows -y -o out").fails(1, &words);
        // The journal cannot approve a call.
        project.run("batch rows -o out --redo").exits(5);
        project.run("batch rows -o out --approve-waiting").exits(0);
        assert_eq!(project.read("one").lines().count(), 1);
        assert_eq!(project.read("two"), key.repeat(2));
    }
}

#[test]
fn rows_and_limit_choose_what_runs() {
    let project = with_side_effects();
    project.write("rows", rows(&["a", "b", "c", "d"]));
    project.write("ids", "\u{feff}d\r\n\r\na\r\n");
    for (options, ran) in [
        ("--limit 1", "a"),
        ("--limit 1", "ab"),
        ("--rows @ids", "abd"),
        ("--rows a,b --redo", "abdab"),
        ("--redo", "abdabc"),
    ] {
        project.run(&format!("{PLAN} -y {options}")).exits(0);
        assert_eq!(project.read("ran").replace('\n', ""), ran, "{options}");
    }
    project
        .run(&format!("{PLAN} --rows a,z"))
        .fails(2, &["`z`, which is no row's id"]);
}

#[test]
fn a_finished_row_that_is_planned_again_waits_and_keeps_its_answer() {
    let project = planned(&["a"]);
    project.run(APPLY).exits(0);
    let command = format!("{PLAN} --rows a --approve-waiting");
    project
        .run(&format!("{PLAN} --redo --rows a"))
        .fails(5, &[&command]);
    assert_eq!(column(&project, "status"), ["needs_approval"]);
    assert_eq!(column(&project, "answer"), ["sunny in a"]);
    for _ in 0..2 {
        project.run(&command).exits(0);
    }
    assert_eq!(project.read("ran"), "a\na\n");
}

#[test]
fn the_closing_line_counts_answers_that_came_after_a_failed_call() {
    let tools = "[tools.t]\ndescription = \"Fails\"\ncommand = \"false\"";
    let project = Project::new(tools, [call("t", json!({})), answer("done")]);
    let ran = project.pipe("batch -y", rows(&["a"])).exits(0);
    assert!(
        ran.err.starts_with("1 ok (1 with a failed call)"),
        "{}",
        ran.err
    );
}

#[test]
fn copies_that_went_on_apart_do_not_go_on_once_they_are_joined() {
    let project = planned(&["a"]);
    project.server.responds(|_| failure(400, "no"));
    let script = "cp out copy; cp out.started copy.started
        for name in out copy; do atlas-tools batch rows -o $name --approve-waiting --redo || true; done
        cat copy.started >> out.started";
    project.shell(script).exits(0);
    project.run(APPLY).fails(1, &["cannot go on"]);
    assert_eq!(project.read("ran"), "a\na\n");
}

#[test]
fn a_row_whose_model_went_into_a_loop_can_be_redone() {
    let project = Project::new(WEATHER, [call("weather", json!({ "city": "x" }))]);
    project.write("rows", rows(&["a"]));
    project.run("batch rows -y -o out").fails(1, &["repeating"]);
    project.server.responds(weather_model);
    project
        .run("batch rows -y -o out")
        .fails(1, &["would repeat 3 side effects"]);
    project.run("batch rows -y -o out --redo").exits(0);
    assert_eq!(project.read("ran"), "x\nx\nx\na\n");
}

#[test]
fn a_check_that_needs_approval_waits_like_any_call() {
    let tools = "[tools.check]\ndescription = \"Checks\"\ncommand = \"echo checked >> ran\"\n\
                 [tasks.t]\ndescription = \"Does\"\nprompt = \"go\"\nverify = \"check\"";
    // The file is not trusted, so its check asks.
    let project = Project::empty();
    project.write("tools.toml", tools);
    project.server.replies([answer("done")]);
    project.write("rows", rows(&["a"]));
    let run = |line: &str| project.run(&format!("{line} --task t"));
    run(PLAN).exits(5);
    assert_eq!(column(&project, "waiting"), ["check: echo checked >> ran"]);
    run(APPLY).exits(0);
    assert_eq!(project.read("ran"), "checked\n");
    assert_eq!(project.server.requests().len(), 1);
}

#[test]
fn copies_of_a_plan_apply_once_unless_redone() {
    let project = planned(&["a"]);
    project
        .shell("cp out copy; cp out.started copy.started")
        .exits(0);
    project.run(APPLY).exits(0);
    let again = "batch rows -o copy --approve-waiting";
    for _ in 0..2 {
        project.run(again).fails(1, &["another copy", "--redo"]);
    }
    assert_eq!(project.read("ran"), "a\n");
    project.run(&format!("{again} --redo")).exits(0);
    assert_eq!(project.read("ran"), "a\na\n");
}
