//! Declining and confirming calls, nested rows, shared inputs and a printed table.

use rustix::process::Signal;
use serde_json::json;

use super::fixtures::{echoing, json_lines, last_words, rows, with_side_effects};
use crate::support::{Project, WEATHER, answer, call, failure};

#[test]
fn only_calls_that_were_shown_are_declined() {
    let weather = |city| call("weather", json!({ "city": city }));
    let project = Project::new(WEATHER, [weather("a"), weather("b"), answer("done")]);
    project.write("rows", rows(&["a"]));
    project.run("batch rows -o out").exits(5);
    for _ in 0..2 {
        project
            .run("batch rows -o out --decline-waiting --reason Closed")
            .fails(5, &["shown them: atlas-tools batch rows -o out\n"]);
    }
    let requests = project.server.requests();
    assert_eq!(requests.len(), 2);
    assert!(last_words(&requests[1]).contains("Closed"));
    project.run("batch rows -o out").exits(5);
    project.run("batch rows -o out --approve-waiting").exits(0);
    assert_eq!(project.read("ran"), "b\n");
}

#[test]
fn a_call_that_has_started_is_settled_for_good_and_counts_as_run() {
    let tools = r#"
        [tools.send]
        description = "Sends"
        command = "echo {{to}} >> ran; sleep 5"
        inputs.to = "To whom"
        [[rules]]
        tool = "send"
        action = "ask"
        after_calls = 1
    "#;
    for signal in [Signal::INT, Signal::KILL] {
        let send = |to| call("send", json!({ "to": to }));
        let project = Project::new(tools, [send("one"), failure(400, "no"), send("two")]);
        project.write("rows", rows(&["a"]));
        let running = project.start("batch rows -y -o out");
        project.wait_for_line("ran");
        running.signal(signal);
        project
            .run("batch rows -o out")
            .fails(1, &["--mark-done --rows a"]);
        project
            .run("batch rows -o out --mark-done")
            .fails(2, &["--rows"]);
        project
            .run("batch rows -o out --mark-done --rows a")
            .exits(1);
        project.run("batch rows -y -o out").exits(5);
        assert!(last_words(&project.server.requests()[2]).contains("has confirmed"));
        assert_eq!(project.read("ran"), "one\n");
    }
}

#[test]
fn a_declined_call_that_another_copy_has_made_is_not_said_to_be_unrun() {
    let project = with_side_effects();
    project.write("rows", rows(&["a"]));
    project.run("batch rows -o out").exits(5);
    project
        .shell("cp out copy; cp out.started copy.started")
        .exits(0);
    project.run("batch rows -o out --approve-waiting").exits(0);
    project.run("batch rows -o copy --decline-waiting").exits(0);
    assert!(last_words(&project.server.requests()[2]).contains("unknown"));
}

#[test]
fn a_path_reaches_into_objects_unless_a_field_has_that_name() {
    let project = echoing();
    let first = json!({ "m": { "id": "x" }, "a": { "b.c": "inner" } });
    let second = json!({ "m": { "id": "y" }, "a": { "b.c": "inner" }, "a.b.c": "own" });
    project.write("rows", format!("{first}\n{second}\n"));
    let line = "batch rows p=1 --prompt '{{a.b.c}} {{p}}' --id m.id";
    project
        .shell(&format!("atlas-tools {line} --table - > table"))
        .exits(0);
    let table = json_lines(&project, "table");
    let answers = Vec::from_iter(table.iter().map(|row| &row["answer"]));
    assert_eq!(answers, ["inner 1", "own 1"]);
    project.run(&format!("{line} --rows y -o out")).exits(0);
    assert_eq!(json_lines(&project, "out")[0]["id"], "y");
}

#[test]
fn nested_values_tell_rows_apart_in_a_rerun_and_in_a_sheet() {
    let project = with_side_effects();
    let row = |city| format!("{}\n", json!({ "at": { "city": city } }));
    let line = "batch rows -j 1 --prompt {{at.city}} -o out --table t.csv";
    project.write("rows", row("a"));
    project.run(line).exits(5);
    project.run(&format!("{line} --approve-waiting")).exits(0);
    project.write("rows", row("b") + &row("a"));
    project.run(&format!("{line} -y")).exits(0);
    assert_eq!(project.read("ran"), "a\nb\n");
}

#[test]
fn a_rule_takes_its_source_from_a_path() {
    let rule = "\n[[rules]]\ntool = 'weather'\naction = 'allow'\nargs.city.from = 'inputs.at.city'";
    let project = with_side_effects();
    project.write("named.toml", format!("{WEATHER}{rule}"));
    let row = |city| {
        format!(
            "{}\n",
            json!({ "at": { "city": "a", "near": "b" }, "prompt": city })
        )
    };
    project.write("rows", row("a") + &row("b"));
    project.run("batch rows").exits(5);
    assert_eq!(project.read("ran"), "a\n");
}

#[test]
fn a_changed_shared_input_is_a_changed_prompt_of_the_same_row() {
    for prompt in ["{{city}}{{unit}}", "{{*}}"] {
        let project = with_side_effects();
        project.write("rows", "{\"city\": \"a\"}\n");
        let run = |rest| project.run(&format!("batch rows -y -o out --prompt '{prompt}' {rest}"));
        run("unit=C").exits(0);
        run("unit=C").exits(0);
        run("unit=F").fails(1, &["prompt has changed"]);
        run("unit=F --keep").fails(1, &["prompt has changed"]);
        run("unit").fails(2, &["name=value"]);
        assert_eq!(project.read("ran").lines().count(), 1);
    }
}
