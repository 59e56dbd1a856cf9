//! The assistant, the reviewer and the on-call file of `examples/`, used as their headers say.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Project, Reply, Server, answer, call, calls};

const ASSISTANT: &str = include_str!("../../examples/assistant.toml");
const ON_CALL: &str = include_str!("../../examples/oncall.toml");
const REVIEW: &str = include_str!("../../examples/review.toml");
const COMMIT: &str = "git -c user.name=x -c user.email=x@x.test commit -qm change";

/// A repository with one commit, tagged `base`, and these tools.
fn repository(tools: &str) -> Project {
    let project = Project::new(tools, []);
    project.write("greeting.txt", "helo\n");
    project
        .shell(&format!(
            "git init -q; git add greeting.txt; {COMMIT}; git tag base"
        ))
        .exits(0);
    project
}

/// Puts a script on the project's `PATH`, in place of the real program.
fn with_stand_in(project: Project, name: &str, script: &str) -> Project {
    project.write_program(&format!("../bin/{name}"), script);
    let path = format!(
        "{}/../bin:{}",
        project.folder.display(),
        project.env["PATH"]
    );
    project.with("PATH", path)
}

#[test]
fn their_own_tests_pass_with_no_model() {
    for (tools, summary) in [
        (ASSISTANT, "5 passed, 0 failed\n"),
        (ON_CALL, "6 passed, 0 failed\n"),
        (REVIEW, "4 passed, 0 failed\n"),
    ] {
        let project = repository(tools).without_provider();
        project.run("check").exits(0);
        let shown = project.run("test").exits(0).out;
        assert!(shown.ends_with(summary), "{shown}");
    }
}

#[test]
fn the_assistant_goes_on_until_the_tests_pass() {
    let project = with_stand_in(
        repository(ASSISTANT),
        "make",
        "grep -x hello 'new dir/a.txt'",
    );
    let write = |text: &str| {
        call(
            "write_file",
            json!({ "path": "new dir/a.txt", "text": text }),
        )
    };
    project.server.replies([
        write("hallo\n"),
        answer("Done?"),
        write("hello\n"),
        answer("Done."),
    ]);
    project
        .run("task fix")
        .fails(5, &["`write_file` needs approval"]);
    project.run("resume --allow write_file").prints("Done.\n");
    assert_eq!(project.read("new dir/a.txt"), "hello\n");
}

#[test]
fn the_assistant_finds_no_key() {
    let project = repository(ASSISTANT);
    project.write("deploy/.env", "A=helo-from-env\n");
    project.write("site.pem", "helo-from-pem\n");
    let told = project.told_of(&[
        ("search", json!({ "pattern": "helo" })),
        ("read_file", json!({ "path": "deploy/.env" })),
    ]);
    assert_eq!(told[0], "greeting.txt:1:helo\n");
    assert!(told[1].ends_with("are off limits."), "{}", told[1]);
}

#[test]
fn the_reviewer_reads_the_change_unasked_and_prints_only_json() {
    let project = repository(REVIEW);
    project.write("greeting.txt", "hello\n");
    project.shell(&format!("{COMMIT} -a")).exits(0);
    let finding = json!({ "file": "a", "line": 1, "severity": "blocker", "problem": "b" });
    let review = json!({ "summary": "A typo", "findings": [finding] });
    project.server.replies([
        calls(&[
            ("changed_files", json!({ "base": "base" })),
            ("read_file", json!({ "path": "greeting.txt" })),
            ("search", json!({ "pattern": "hel+o" })),
            (
                "file_diff",
                json!({ "base": "base", "path": "greeting.txt" }),
            ),
        ]),
        answer(&review.to_string()),
    ]);
    assert_eq!(project.run("task review base=base").exits(0).json(), review);
    let told = project.server.told();
    assert_eq!(
        told[..3],
        [
            "1\t1\tgreeting.txt\n",
            "1:hello\n",
            "HEAD:greeting.txt:1:hello\n"
        ]
    );
    assert!(told[3].ends_with("-helo\n+hello\n"), "{}", told[3]);

    project.server.replies([
        call("changed_files", json!({ "base": "base" })),
        answer("Fine."),
    ]);
    project.run("task review base=base").fails(4, &["schema"]);
}

#[test]
fn the_on_call_rules_count_restarts_and_hold_back_a_post_once_logs_are_read() {
    let webhook = Server::start();
    webhook.replies([Reply::of("ok")]);
    let project = Project::new(ON_CALL, []).with("INCIDENT_WEBHOOK_URL", webhook.url());
    let project = with_stand_in(project, "kubectl", r#"echo "$@" >> ran"#);
    let restart = |name: &str| {
        call(
            "deployment_restart",
            json!({ "namespace": "staging", "name": name }),
        )
    };
    let post = |text: &str| call("post_update", json!({ "text": text }));
    project.server.replies([
        post("Looking."),
        call(
            "logs",
            json!({ "namespace": "staging", "pod": "a-0", "crashed": true }),
        ),
        restart("a"),
        restart("b"),
        restart("c"),
        restart("d"),
        post("The logs say…"),
    ]);
    project
        .run("task investigate namespace=staging alert=502")
        .fails(5, &["Logs were read"]);
    assert_snapshot!(project.read("ran"), @r"
    logs a-0 --namespace=staging --tail=200 --previous
    rollout restart deployment/a --namespace=staging
    rollout restart deployment/b --namespace=staging
    rollout restart deployment/c --namespace=staging
    ");
    assert_eq!(webhook.requests(), [json!({ "text": "Looking." })]);
}
