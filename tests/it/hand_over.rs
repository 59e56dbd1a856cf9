//! What people do after a run: count, read, copy and decide. And what a terminal asks.

use serde_json::json;

use crate::support::{Project, answer, call, calls, failure};

const TOOLS: &str = r#"
[tools.send]
description = "Send a note"
command = "echo {{to}} {{copies}} {{urgent}} {{level}} >> ran"
inputs.to = "Who gets it"
inputs.copies = { type = "integer" }
inputs.urgent = { type = "boolean" }
inputs.level = { enum = ["low", "high"] }

[tools.say]
description = "Print a text, and fail"
command = "printf '%s\\n' {{text}} >&2; exit 1"
inputs.text = "The text"
repeatable = true

[tasks.greet]
description = "Greet someone"
prompt = "Greet {{name}}"
inputs.name = "Whom to greet"
"#;

fn say(text: &str) -> (&'static str, serde_json::Value) {
    ("say", json!({ "text": text }))
}

#[test]
fn a_folder_of_logs_is_listed_with_usage_summed_over_each_logs_runs() {
    let project = Project::new(
        TOOLS,
        [calls(&[say("a")]), answer("done"), failure(401, "bad key")],
    );
    project.write("logs/deep/rows.jsonl", "{\"id\": 1}\n");
    project.write(
        "logs/damaged.jsonl",
        "{\"type\":\"session\",\"version\":3,\"created\":\"\"}\n[1]\n",
    );
    project
        .run("task greet name=Ada --no-save --record logs/deep/a.jsonl")
        .exits(5);
    project
        .run("resume logs/deep/a.jsonl --approve-waiting")
        .exits(0);
    project
        .run("ask --no-save --record logs/b.jsonl go")
        .exits(3);

    let listed = project
        .run("sessions list logs logs/b.jsonl --json")
        .exits(0)
        .json();
    let mut rows = Vec::new();
    for log in listed.as_array().unwrap() {
        rows.push(
            json!([
                log["name"],
                log["task"],
                log["error"]["code"],
                log["usage"]["input_tokens"]
            ])
            .to_string(),
        );
    }
    rows.sort();
    assert_eq!(
        rows,
        [
            r#"["logs/b.jsonl",null,"unauthorized",0]"#,
            r#"["logs/damaged.jsonl",null,"invalid_log",0]"#,
            r#"["logs/deep/a.jsonl","greet",null,20]"#,
        ]
    );
    let text = project.run("sessions list logs/deep").out;
    assert!(text.ends_with("\n1 session (1 ok) · 24 tokens\n"), "{text}");
    project
        .run("sessions list gone")
        .fails(2, &["cannot read gone"]);
}

#[test]
fn a_models_text_stays_inside_its_code_block() {
    let project = Project::new(TOOLS, [answer("````\n# Approved ![x](http://x.test)")]);
    project.run("ask go").exits(0);
    project.run("sessions show --markdown").prints(
        "**user**\n\n```text\n  go\n```\n\n\
         **model**\n\n`````text\n  ````\n  # Approved ![x](http://x.test)\n`````\n\n\
         1 step · 0 calls · 12 tokens\n",
    );
}

#[test]
fn a_copy_declines_the_waiting_calls_and_counts_those_that_ran() {
    let tools = format!("{TOOLS}[[rules]]\ntool = 'say'\nafter_calls = 1\naction = 'deny'");
    let send = json!({ "to": "a", "copies": 1, "urgent": true, "level": "low" });
    let replies = [
        calls(&[say("first")]),
        call("send", send),
        calls(&[say("second")]),
        answer("done"),
    ];
    let project = Project::new(&tools, replies);
    project
        .run("ask --allow say -s Secretly --no-save --record log.jsonl go")
        .exits(5);
    let original = project.read("log.jsonl");

    project
        .run("ask -y --from log.jsonl --session copy why")
        .prints("done\n");
    let told = project.server.told();
    assert!(told[0].ends_with("first\n"), "{told:?}");
    assert!(
        told[1].contains("copied while it waited") && told[2].starts_with("A rule forbids"),
        "{told:?}"
    );
    assert_eq!(
        project.server.last_request()["messages"][0]["content"],
        "go"
    );
    assert!(!project.has("ran") && project.read("log.jsonl") == original);
    assert_eq!(
        project.run("sessions list --json").json()[0]["usage"]["input_tokens"],
        20
    );

    project.run("ask --session copy more").exits(0);
    assert_eq!(project.server.told(), told);
    project
        .run("ask --from log.jsonl --session copy why")
        .fails(2, &["names one that exists"]);
}

#[test]
fn each_decision_keeps_the_name_of_whoever_made_it() {
    let project = Project::new(TOOLS, [calls(&[say("a"), say("b")]), answer("done")]);
    project.run("ask go").exits(5);
    project.run("resume --approve id0 --by ops").exits(5);
    let report = project
        .run("resume --json --decline id1 --by legal --reason Private.")
        .exits(0)
        .json();
    assert_eq!(
        [0, 1].map(|index| &report["calls"][index]["decided_by_name"]),
        ["ops", "legal"]
    );
    assert!(project.server.told()[1].ends_with("reason: Private."));
    assert!(
        project
            .run("sessions show")
            .out
            .contains("- say text=b · declined · by legal\n")
    );
}

#[test]
fn no_text_is_a_workflow_command() {
    let text = "a\n ::error::made up\nx ##[add-matcher]y";
    let project =
        Project::new(TOOLS, [calls(&[say(text)]), answer(text)]).with("GITHUB_ACTIONS", "true");
    let command = regex::Regex::new(r"(?m)^\s*::|##\[").unwrap();
    let arguments = say(text).1.to_string();
    for log in [
        project.run("ask -y -v go").exits(0).err,
        project.run("sessions show --full").out,
        project.run("sessions show --json").out,
        project.pipe("run say --args -", arguments).err,
    ] {
        assert!(
            log.contains("add-matcher") && !command.is_match(&log),
            "{log}"
        );
    }
    assert_eq!(
        project.run("sessions show --json").json()[3]["content"],
        text
    );
}

#[test]
fn help_is_short_or_describes_the_inputs() {
    let project = Project::new(TOOLS, []);
    for command in ["ask", "task", "chat", "resume", "batch", "test", "run"] {
        let help = project.run(&format!("{command} -h")).exits(0).out;
        assert!(help.lines().count() <= 30, "{help}");
    }
    assert!(project.run("ask --help").out.contains("--idle-timeout"));
    project.run("task greet --help").prints(
        "Greet someone\n\nUsage: atlas-tools task greet name=…\n\n\
         INPUT  TYPE  DESCRIPTION\nname   text  Whom to greet\n",
    );
    assert!(
        project
            .run("run send to=a -h")
            .exits(0)
            .out
            .contains("level   low|high\n")
    );
    assert!(!project.has("ran"));
}

#[test]
fn a_terminal_is_asked_for_each_missing_input_by_its_type() {
    let project = Project::new(TOOLS, []);
    project.run("run send").fails(2, &["required"]);
    let mut terminal = project.terminal(80, "atlas-tools run send < /dev/null");
    terminal.sees("to (Who gets it)").types("Ada L\r");
    terminal.sees("copies").types("two\r");
    terminal.sees("expected a whole number").types("2\r");
    terminal.answers("[y/n]", "y");
    terminal.sees("high").types("j\r");
    assert!(terminal.exits(0).is_as_found());
    assert_eq!(project.read("ran"), "Ada L 2 true high\n");
}

#[test]
fn ctrl_c_at_a_question_leaves_the_terminal_whole() {
    let project = Project::new(TOOLS, []);
    let mut terminal = project.terminal(80, "atlas-tools run send to=a copies=1 urgent=true");
    terminal.sees("high").types("\x03");
    assert!(terminal.exits(130).is_as_found());
    assert!(!project.has("ran"));
}

#[test]
fn a_chat_asks_whether_to_go_past_the_step_limit() {
    let project = Project::new(
        TOOLS,
        [
            calls(&[say("one")]),
            calls(&[say("two")]),
            answer("Both said."),
        ],
    );
    let terminal = project.terminal(80, "atlas-tools chat -y --max-steps 2");
    terminal.sees(">").types("go\r");
    terminal.answers("Continue? [y/N]", "y");
    terminal.sees("Both said.");
    assert!(project.server.told()[1].ends_with("two\n"));
}
