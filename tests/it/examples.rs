//! The assistants, the reviewer and the on-call file of `examples/`, used as their headers say.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::ran::Ran;
use crate::support::{Project, Reply, Server, answer, call, calls, require};

const ASSISTANT: &str = include_str!("../../examples/assistant.toml");
const MAIL: &str = include_str!("../../examples/mail.toml");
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

#[track_caller]
fn assert_own_tests_pass(tools: &str, summary: &str) {
    let project = repository(tools).without_provider();
    project.run("check").exits(0);
    let shown = project.run("test").exits(0).out;
    assert!(shown.ends_with(summary), "{shown}");
}

#[test]
fn their_own_tests_pass_with_no_model() {
    assert_own_tests_pass(ASSISTANT, "5 passed, 0 failed\n");
    assert_own_tests_pass(MAIL, "4 passed, 0 failed\n");
    assert_own_tests_pass(ON_CALL, "8 passed, 0 failed\n");
}

#[test]
#[ignore = "needs jq"]
fn the_reviewers_own_tests_pass_with_no_model() {
    require("jq");
    assert_own_tests_pass(REVIEW, "4 passed, 0 failed\n");
}

#[test]
fn the_assistant_goes_on_until_the_tests_pass() {
    let project = repository(ASSISTANT).with_stand_in("make", "grep -x hello 'new dir/a.txt'");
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
        ("search_files", json!({ "pattern": "helo" })),
        ("read_file", json!({ "path": "deploy/.env" })),
    ]);
    assert_eq!(
        told[0],
        "greeting.txt:1:helo\n[Skipped because of a rule: 1 path.]\n"
    );
    assert!(told[1].ends_with("are off limits."), "{}", told[1]);
}

/// Makes a repository in which `script` is the change since `origin/main`.
fn pull_request(script: &str) -> Project {
    let project = repository(REVIEW);
    project.write(".git/info/exclude", "tools.toml\nreview.*\n");
    project.write("review.toml", REVIEW);
    project.write("long.txt", "line\n".repeat(50));
    let set_up = format!(
        "git add -A; {COMMIT}; git update-ref refs/remotes/origin/main HEAD
        {script}
        git add -A; {COMMIT} --allow-empty"
    );
    project.shell(&set_up).exits(0);
    project
}

/// Runs the commands in the reviewer's header, going on after a failure, as a careless job would.
fn review(project: &Project) -> Ran {
    let commands = REVIEW.split("\n#\n").nth(1).unwrap();
    project.shell(&format!(
        "set +e +o pipefail\n{}",
        commands.replace("#   ", "")
    ))
}

fn no_findings() -> Reply {
    answer(r#"{"summary": "Fine", "findings": []}"#)
}

#[test]
#[ignore = "needs jq"]
fn the_reviewer_reads_the_code_unasked_and_fails_on_a_blocker() {
    require("jq");
    let project = pull_request("echo hello > 'saudação [1].txt'; echo other > 'saudação 1.txt'");
    let finding = json!({ "file": "a", "line": 1, "severity": "blocker", "problem": "b" });
    project.server.replies([
        calls(&[
            ("read_file", json!({ "path": "saudação [1].txt" })),
            ("search", json!({ "pattern": "hell+o" })),
        ]),
        answer(&json!({ "summary": "A typo", "findings": [finding] }).to_string()),
    ]);
    assert_eq!(review(&project).exits(1).out, "a:1: blocker: b\nfalse\n");
    assert_eq!(
        project.server.told(),
        ["1:hello\n", "HEAD:saudação [1].txt:1:hello\n"]
    );

    project.server.replies([answer("Fine.")]);
    let ran = review(&project);
    assert!(
        ran.code != Some(0) && ran.err.contains("schema"),
        "{}",
        ran.err
    );
}

#[test]
#[ignore = "needs jq"]
fn the_reviewer_is_sent_the_whole_change() {
    require("jq");
    let project = pull_request(
        "git mv long.txt moved.txt; echo added >> moved.txt; git rm -q greeting.txt
        echo olá > não.txt; echo '*.js -diff' > .gitattributes; echo hidden > a.js
        seq 20000 > numbers",
    );
    project.server.replies([no_findings()]);
    review(&project).prints("true\n");
    let request = project.server.last_request();
    let prompt = request["messages"][1]["content"].as_str().unwrap();
    for part in [
        "rename from long.txt\nrename to moved.txt\n",
        "\n+added\n",
        "\n-helo\n",
        "+++ b/não.txt\n@@ -0,0 +1 @@\n+olá\n",
        "\n+hidden\n",
        "\n+10000\n",
        "\n+20000\n",
    ] {
        assert!(prompt.contains(part), "{part}");
    }
}

#[test]
#[ignore = "needs jq"]
fn the_reviewer_fails_on_a_change_that_it_cannot_read() {
    require("jq");
    let edit = "echo hello > greeting.txt; echo last > z.txt";
    let lose_last_file = "rm -f .git/objects/$(git rev-parse HEAD:z.txt | sed 's|..|&/|') z.txt";
    for (change, damage, cause) in [
        (
            edit,
            "git update-ref -d refs/remotes/origin/main",
            "origin/main",
        ),
        (edit, "git rev-parse HEAD > .git/shallow", "no merge base"),
        (edit, lose_last_file, "unable to read"),
        (":", ":", "no change"),
        (r"printf 'a\0b' > a.sh", ":", "binary file"),
    ] {
        let project = pull_request(change);
        project.shell(damage).exits(0);
        project.server.replies([no_findings()]);
        let ran = review(&project);
        assert!(
            ran.code != Some(0) && ran.err.contains(cause),
            "{}",
            ran.err
        );
        assert!(project.server.requests().is_empty(), "{cause}");
    }
}

#[test]
#[ignore = "needs jq"]
fn the_reviewer_does_not_cut_a_change_to_fit_the_window() {
    require("jq");
    let project = pull_request("seq 20000 > numbers");
    project.server.replies([no_findings()]);
    project
        .shell("atlas-tools run change | atlas-tools task review --args - --context-window 8000")
        .fails(3, &["window"]);
}

#[test]
fn the_on_call_rules_count_restarts_and_hold_back_a_post_once_logs_are_read() {
    let webhook = Server::start();
    webhook.replies([Reply::of("ok")]);
    let project = Project::new(ON_CALL, []).with("INCIDENT_WEBHOOK_URL", webhook.url());
    let project = project.with_stand_in("kubectl", r#"echo "$@" >> ran"#);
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

#[test]
fn the_triage_example_passes_with_no_model_and_its_page_shows_the_real_comparison() {
    let project = crate::docs::clone_with_stand_ins().without_provider();
    let command = "test -t examples/triage/tools.toml --baseline examples/triage/baseline.json";
    let shown = project.run(command).exits(0).out;
    let page = include_str!("../../docs/testing.md");
    let (_, comparison) = shown.split_once("Against the baseline").unwrap();
    assert!(page.contains(comparison), "{shown}");
    assert!(project.server.state().seen.is_empty());
}
