//! Recording and replaying.

use crate::support::{Project, WEATHER, answer, failure, lagos};

#[test]
fn a_replay_needs_no_model_and_notices_every_difference() {
    let project = Project::new(WEATHER, [lagos(), answer("Sunny.")]);
    project.run("ask -y --record log.jsonl go").exits(0);
    let project = project.without_provider();
    let as_an_editor_saves_it = format!("\u{feff}{}\n", project.read("log.jsonl"));
    project.write("log.jsonl", as_an_editor_saves_it.replace('\n', "\r\n"));

    project.run("ask -y --replay log.jsonl").prints("Sunny.\n");
    assert_eq!(project.read("ran"), "Lagos\nLagos\n");
    project
        .run("ask -y --replay log.jsonl other")
        .fails(1, &["the prompt differs", "\"go\"", "\"other\""]);
    project.write("named.toml", WEATHER.replace("sunny", "rainy"));
    project
        .run("ask -y --replay log.jsonl")
        .fails(1, &["sunny in Lagos", "rainy in Lagos"]);
    assert_eq!(project.server.requests().len(), 2);
}

#[test]
fn a_file_that_is_no_recording_is_never_overwritten() {
    let project = Project::new("", [answer("a")]);
    project.write("notes", "mine");
    project
        .run("ask --record notes go")
        .fails(2, &["not a session or a recording"]);
    assert_eq!(project.read("notes"), "mine");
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
    let ran = project.run("ask --replay log.jsonl").prints("new\n");
    assert!(ran.err.contains("only the first"), "{}", ran.err);
}
