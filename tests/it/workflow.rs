//! Runs the jobs of the plan-then-approve workflow in docs/scripting.md, each on a new machine.

use serde_json::Value;

use crate::rules::{DELETE, deletes};
use crate::support::{Project, Reply, answer};

const PAGE: &str = include_str!("../../docs/scripting.md");

fn machine(replies: impl IntoIterator<Item = Reply>) -> Project {
    let project = Project::new(DELETE, replies);
    project.write(".gitignore", "output\nsummary\n");
    project
        .shell("git init -q; git add .; git -c user.name=x -c user.email=x@x.test commit -qm x")
        .exits(0);
    project
        .with("GITHUB_OUTPUT", "output")
        .with("GITHUB_STEP_SUMMARY", "summary")
}

/// Runs a job's scripts as a runner would, and returns the exit code of the first that fails.
fn run_job(name: &str, attempt: u32, machine: &Project) -> i32 {
    let (_, rest) = PAGE.split_once("```yaml\n").unwrap();
    let (yaml, _) = rest.split_once("```").unwrap();
    let workflow: Value = serde_saphyr::from_str(yaml).unwrap();
    let mut code = 0;
    for step in workflow["jobs"][name]["steps"].as_array().unwrap() {
        let is_due = match step["if"].as_str() {
            None => code == 0,
            Some("always()") => true,
            Some("github.run_attempt != '1'") => code == 0 && attempt != 1,
            Some(other) => panic!("this test does not know `{other}`"),
        };
        if is_due && let Some(script) = step["run"].as_str() {
            let ran = machine.shell(script);
            if code == 0 {
                code = ran.code.unwrap();
            }
        }
    }
    code
}

#[test]
fn only_the_reviewed_calls_run_and_a_second_attempt_runs_none() {
    let planner = machine([deletes(&["old", "release"])]);
    planner.write("notes", "written by an earlier call\n");
    assert_eq!(run_job("plan", 1, &planner), 0);
    assert_eq!(planner.read("output"), "waiting=true\n");
    assert!(planner.read("summary").contains("│ echo release >> ran"));
    assert!(!planner.has("ran"));

    let approver = |reply| {
        let approver = machine([reply]);
        for artifact in ["plan.jsonl", "plan.patch"] {
            approver.write(artifact, planner.read(artifact));
        }
        approver
    };
    let content = approver(answer("Done."));
    assert_eq!(run_job("approve", 1, &content), 0);
    assert_eq!(content.read("ran"), "old\nrelease\n");
    assert_eq!(content.read("notes"), "written by an earlier call\n");

    let wanting_more = approver(deletes(&["main"]));
    assert_eq!(run_job("approve", 1, &wanting_more), 5);
    assert_eq!(wanting_more.read("ran"), "old\nrelease\n");
    let summary = wanting_more.read("summary");
    assert!(summary.contains("branch=main · waiting"), "{summary}");

    let again = approver(answer("Done."));
    assert_eq!(run_job("approve", 2, &again), 1);
    assert!(!again.has("ran"));
}

#[test]
fn a_plan_with_nothing_to_approve_ends_there_and_one_that_fails_fails() {
    let answered = machine([answer("None is merged.")]);
    assert_eq!(run_job("plan", 1, &answered), 0);
    assert!(!answered.has("output"));
    let refused = machine([crate::support::failure(401, "Bad key")]);
    assert_eq!(run_job("plan", 1, &refused), 3);
}
