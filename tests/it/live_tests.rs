//! `test` with live models: several providers, recording again, and what a report may claim.

use serde_json::{Value, json};

use crate::support::{Project, Server, answer, call, failure, tool};

const TEST: &str = "[[tests]]\nname = 'a'\nprompt = 'go'\nanswer = 'ok'\n";
const REPLAY: &str = "replay = 'r/a.jsonl'\n";

fn sent(server: &Server) -> Vec<Value> {
    let state = server.state();
    let posts = state.seen.iter().filter(|it| it.method == "POST");
    posts
        .map(|it| json!([it.body["model"], it.headers["authorization"]]))
        .collect()
}

#[test]
fn each_model_is_asked_at_its_own_provider_with_its_own_key() {
    let tools = format!(
        "[tasks.t]\nprompt = 'go'\nmodel = 'of-task'\n{}{REPLAY}",
        TEST.replace("prompt = 'go'", "task = 't'")
    );
    let project = Project::new(&tools, [])
        .with("ONE_KEY", "first-key-123")
        .with("TWO_KEY", "second-key-456");
    let other = Server::start();
    project.server.responds(|_| answer("ok"));
    other.responds(|_| answer("no"));
    let config = format!(
        "[providers.one]\nbase_url = '{}'\napi_key_env = 'ONE_KEY'\n\
         [providers.two]\nbase_url = '{}'\napi_key_env = 'TWO_KEY'\nmodel = 'x'\n",
        project.server.url(),
        other.url()
    );
    project.write_config("config.toml", &config);
    for (options, words) in [
        ("-m x -p one -m y -p two", "before any -p"),
        ("-p one -p two --api-key-env ONE_KEY", "for one provider"),
        ("-p one -p two --record", "of one model"),
    ] {
        project.run(&format!("test {options}")).fails(2, &[words]);
    }

    let both = "test -p one -m x -p two";
    let ran = project.run(&format!("{both} --json")).exits(1);
    assert_eq!(
        sent(&project.server),
        [json!(["x", "Bearer first-key-123"])]
    );
    assert_eq!(sent(&other), [json!(["x", "Bearer second-key-456"])]);
    assert_eq!(ran.json()["models"][1]["provider"], "two");

    project.write("before.json", ran.out);
    let shown = project.run(&format!("{both} --baseline before.json")).out;
    for part in [
        "x (one)  1/1",
        "x (two)  0/1",
        "x (two) against the baseline: 0 broken",
    ] {
        assert!(shown.contains(part), "{shown}");
    }
    project.run("test -m x -m y -p one").exits(0);
}

#[test]
fn only_an_answer_or_the_models_error_replaces_a_recording() {
    let tools = tool("true", "") + TEST + REPLAY;
    let project = Project::new(&tools, [answer("ok")]);
    project.run("test --record").exits(0);
    let before = project.read("r/a.jsonl");
    project.write("named.toml", tools.replace("'go'", "'go on'"));
    project
        .server
        .responds(|request| match request["messages"][1] {
            Value::Null => call("t", json!({})),
            _ => failure(500, "down"),
        });
    for (options, code) in [("", 1), ("-y --max-steps 1", 1), ("-y --retries 0", 3)] {
        let ran = project.run(&format!("test --record {options}")).exits(code);
        assert!(ran.out.contains("recording is kept"), "{}", ran.out);
        assert_eq!(project.read("r/a.jsonl"), before);
    }
    assert_eq!(project.folder.join("r").read_dir().unwrap().count(), 1);
    project.server.responds(|_| answer(""));
    project.run("test --record").exits(1);
    assert!(project.read("r/a.jsonl").contains("go on"));

    project.write("r/a.jsonl", "my notes\n");
    project.run("test --record").exits(2);
    assert_eq!(project.read("r/a.jsonl"), "my notes\n");
}

#[test]
fn recording_stops_at_a_call_that_lacks_only_trust() {
    let checked = "[tasks.c]\nprompt = 'go'\nverify = 't'\n".to_owned()
        + &TEST.replace("prompt = 'go'", "task = 'c'");
    for (tools, reply) in [
        (tool("true", "confirm = false") + TEST, call("t", json!({}))),
        (tool("true", "") + &checked, answer("ok")),
    ] {
        let project = Project::empty();
        project.write("tools.toml", tools + REPLAY + &TEST.replace("'a'", "'b'"));
        project.server.replies([reply]);
        project
            .run("test --record")
            .fails(5, &["atlas-tools trust"]);
        assert_eq!(project.server.requests().len(), 1);
        assert!(!project.has("r/a.jsonl"));
    }
}

#[test]
fn a_field_from_set_makes_a_recording_stale() {
    let project = Project::new(&[TEST, REPLAY].concat(), [answer("ok")]);
    project.run("test --record --set seed=1").exits(0);
    project.run("test --set seed=1").exits(0);
    for field in ["seed=2", "top_p=1"] {
        let shown = project.run(&format!("test --set {field}")).exits(1).out;
        assert!(shown.contains("a setting of the request"), "{shown}");
    }
}

#[test]
fn a_report_claims_no_more_than_was_tested() {
    let project = Project::new(TEST, []);
    project.server.responds(|_| answer("ok"));
    let interval = |line| project.run(line).exits(0).json()["scores"][0]["interval"].take();
    assert_eq!(interval("test --json --repeat 9"), interval("test --json"));
    for status in [401, 500] {
        project.server.responds(move |_| failure(status, "no"));
        let report = project.run("test --json --retries 0").exits(3).json();
        assert_eq!(report.get("failed"), Some(&Value::Null));
    }
}
