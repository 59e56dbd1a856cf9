//! A task as a team first uses it: from a sheet, in two CI jobs, and from an untrusted file.

use crate::support::{Project, WEATHER, answer, lagos, tool};

fn with_task() -> String {
    let task = "[tasks.fix]\nprompt = '{{goal}}'\ninputs.goal = { default = 'x' }\nverify = 't'\n";
    tool("touch verified", task) + WEATHER
}

#[test]
fn a_column_in_other_capitals_is_not_replaced_by_the_default() {
    let project = Project::new(&with_task(), [answer("a")]);
    project.write("rows.csv", "Goal\nmend it\n");
    project.run("batch --task fix rows.csv");
    assert!(project.server.requests()[0].to_string().contains("mend it"));
}

#[test]
fn a_sheets_id_column_may_be_in_capitals() {
    let project = Project::new("", [answer("a")]);
    project.write("rows.csv", "ID,prompt\nT-7,go\n");
    assert_eq!(project.run("batch rows.csv").exits(0).json()["id"], "T-7");
}

#[test]
fn a_trusted_task_verifies_unasked_in_a_later_job_too() {
    let first = Project::new(&with_task(), [lagos()]);
    first.run("task fix --record plan.jsonl").exits(5);
    let second = Project::new(&with_task(), [answer("Done.")]);
    second.write("plan.jsonl", first.read("plan.jsonl"));
    second
        .run("resume plan.jsonl --approve-waiting")
        .prints("Done.\n");
    assert!(second.has("verified"));
}

#[test]
fn a_test_that_fails_for_want_of_trust_says_so() {
    let project = Project::empty();
    let test = "confirm = false\n[[tests]]\nname = 'n'\ntool = 't'\naction = 'allow'";
    project.write("tools.toml", tool("true", test));
    assert!(
        project
            .run("test")
            .exits(1)
            .out
            .contains("`atlas-tools trust`")
    );
}

#[test]
fn a_new_question_says_that_it_drops_a_waiting_call() {
    let project = Project::new(WEATHER, [lagos(), answer("a")]);
    project.run("ask go").exits(5);
    let ran = project.run("ask -c never mind").exits(0);
    assert!(
        ran.err.contains("leaves 1 waiting call behind"),
        "{}",
        ran.err
    );
}
