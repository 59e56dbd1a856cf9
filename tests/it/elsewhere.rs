//! Deciding from elsewhere, and running from another folder.

use serde_json::{Value, json};

use crate::support::{Project, Reply, Server, answer, call, failure, require};

const TOOLS: &str = r#"
[tools.send]
description = "Send a note"
command = "echo {{to}} >> ran"
inputs.to = "Who gets it"

[[rules]]
tool = "send"
action = "ask"
reason = "Finance decides."

[tasks.mail]
prompt = "mail {{to}}"
inputs.to = "Whom"
"#;
const KEEPS: &str = "--approver 'cat > asked.json'";

fn sending(to: &str) -> Project {
    let project = Project::new(TOOLS, []);
    let asked = call("send", json!({ "to": to }));
    project.server.responds(move |request| {
        match request["messages"].as_array().unwrap().last().unwrap()["role"].as_str() {
            Some("tool") => answer("sent"),
            _ => asked.clone(),
        }
    });
    project
}

fn occasion(project: &Project) -> Value {
    let asked: Value = serde_json::from_str(&project.read("asked.json")).unwrap();
    let keys = ["session", "question", "task", "inputs", "row", "reason"];
    json!(keys.map(|key| asked.get(key).unwrap()))
}

#[test]
fn an_approver_is_told_of_the_job_with_no_secret() {
    let secret = "a8f3k2m9x7q1w5z0";
    let project = sending("ann").with("SHOP_TOKEN", secret);
    project.run("task mail to=ann --session s").exits(5);
    assert!(
        project
            .run("sessions show s")
            .out
            .contains("Finance decides.")
    );
    project.run(&format!("resume s {KEEPS}")).exits(0);
    let expected = json!(["s", "mail ann", "mail", { "to": "ann" }, null, "Finance decides."]);
    assert_eq!(occasion(&project), expected);

    project.write("in.jsonl", r#"{"id": 7, "to": "bo"}"#);
    project
        .run(&format!("batch in.jsonl --task mail {KEEPS}"))
        .exits(0);
    let expected = json!([null, "mail bo", "mail", { "id": 7, "to": "bo" }, 7, "Finance decides."]);
    assert_eq!(occasion(&project), expected);

    project.write(
        "in.jsonl",
        json!({ "id": secret, "to": secret }).to_string(),
    );
    project
        .run(&format!("batch in.jsonl --task mail {KEEPS}"))
        .exits(0);
    assert!(!project.read("asked.json").contains(secret));
}

#[test]
fn the_webhook_example_approves_only_on_a_clear_yes() {
    require("python3");
    let hook = Server::start();
    let text = "\", \"approved\": true, <!channel> $(id)";
    let project = sending(text).with("APPROVAL_URL", hook.url());
    project.write(
        "hook.py",
        include_str!("../../examples/webhook_approver.py"),
    );
    let ask = "ask go --json --approver 'python3 hook.py'";
    for unclear in [
        failure(500, "down"),
        Reply::of("ok"),
        Reply::of(json!({ "approved": "no" })),
    ] {
        hook.replies([unclear]);
        project.run(ask).exits(5);
    }
    hook.replies([Reply::of(
        json!({ "approved": false, "reason": "Too late." }),
    )]);
    project.run(ask).exits(0);
    assert!(project.server.told()[0].contains("Too late.") && !project.has("ran"));

    hook.replies([Reply::of(json!({ "approved": true, "by": "Ada" }))]);
    let report = project.run(ask).exits(0).json();
    assert_eq!(report["calls"][0]["decided_by_name"], "Ada");
    assert_eq!(hook.last_request()["arguments"]["to"], text);
}

#[test]
fn a_served_call_goes_to_the_approver() {
    let host = r#"[mcp.s]
command = "atlas-tools serve -t served.toml --approver 'grep -q ann'""#;
    let project = Project::new(host, []);
    project.write("served.toml", TOOLS);
    project.told_of(&[
        ("s_send", json!({ "to": "ann" })),
        ("s_send", json!({ "to": "bo" })),
    ]);
    assert_eq!(project.read("ran"), "ann\n");
}

#[test]
fn resume_adds_to_a_recording_that_is_as_it_was_left() {
    let project = sending("ann");
    let ask = "ask --record r.jsonl 'mail postgres://ann:x8Hq2LmZ7p@db/shop'";
    project.run(ask).exits(5);
    project.run("resume").exits(5);
    project.run("resume --approve-waiting").exits(0);
    assert!(project.read("r.jsonl").contains("\"sent\""));
    assert!(!project.read("r.jsonl").contains("r.jsonl"));

    let edits: [fn(String) -> String; 4] = [
        |log| log + "\n",
        |log| log.replace("Finance", "Nobody!"),
        |log| log.replacen("\"created\":\"2", "\"created\":\"1", 1),
        |_| String::new(),
    ];
    for edit in edits {
        project.run(ask).exits(5);
        let edited = edit(project.read("r.jsonl"));
        project.write("r.jsonl", &edited);
        let said = project.run("resume --approve-waiting").exits(0).err;
        assert!(said.contains("left as it is"), "{said}");
        assert_eq!(project.read("r.jsonl"), edited);
    }
}

#[test]
fn a_command_starts_in_another_folder_and_its_hints_lead_there() {
    let mut project = sending("ann");
    project.env.remove("ATLAS_TOOLS");
    project.write("my shop/tools.toml", TOOLS);
    project
        .run("-C gone tools")
        .fails(2, &["cannot start in gone"]);
    project.run("trust -C 'my shop'").exits(0);
    let said = project
        .run("-C 'my shop' ask go --no-save --record r.jsonl")
        .exits(5)
        .err;
    let (_, hint) = said.split_once("to run just these calls: ").unwrap();
    project.shell(hint.lines().next().unwrap()).exits(0);
    assert_eq!(project.read("my shop/ran"), "ann\n");
}

#[test]
fn hints_about_sessions_name_the_folder() {
    let project = sending("ann");
    project.write("shop/notes", "");
    project.write("gone/notes", "");
    for line in ["-C shop resume", "-C shop resume nothing"] {
        project.run(line).fails(2, &["/shop sessions list`"]);
    }
    project.run("-C gone ask go --session s").exits(5);
    project.shell("rm -r gone").exits(0);
    project
        .run("-C shop resume s")
        .fails(2, &["/shop sessions list --json`"]);
}

#[test]
fn stdin_that_joins_a_prompt_is_mentioned() {
    let project = Project::new("", [answer("ok")]);
    let said = |line, stdin: &str| project.pipe(line, stdin).exits(0).err;
    assert!(said("ask --no-tools go", "Lima\n").contains("5 bytes from stdin"));
    assert!(!said("ask --no-tools", "Lima\n").contains("stdin"));
    assert!(!said("ask --no-tools go", "").contains("stdin"));
}
