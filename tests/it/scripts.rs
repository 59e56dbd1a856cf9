//! What programs rely on: JSON, schemas, attachments, and tools without a model.

use serde_json::{Value, json};

use crate::support::reply::Then;
use crate::support::{Project, Reply, WEATHER, answer, call, failure, lagos, tool, wait_until};

const SCHEMA: &str = r#"{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}"#;

#[test]
fn json_has_the_answer_the_calls_and_the_summed_usage() {
    let report = Project::new(WEATHER, [lagos(), answer("Sunny.")])
        .run("ask -y --json --session s go")
        .exits(0)
        .json();
    let fields = [
        "status", "answer", "error", "model", "session", "steps", "usage",
    ]
    .map(|name| &report[name]);
    assert_eq!(
        json!(fields),
        json!(["ok", "Sunny.", null, "model", "s", 2, { "input_tokens": 20, "output_tokens": 4, "cached_tokens": 0, "reasoning_tokens": 0 }])
    );
    let call = ["id", "name", "arguments", "status", "exit_code", "output"]
        .map(|name| &report["calls"][0][name]);
    assert_eq!(
        json!(call),
        json!(["id0", "weather", { "city": "Lagos" }, "ok", 0, "sunny in Lagos"])
    );
}

#[test]
fn every_failure_is_one_object_too() {
    let broken = || call("t", json!({}));
    for (flags, reply, code, status) in [
        ("-y --fail-on-tool-error", broken(), 1, "failed"),
        ("--no-such-option", broken(), 2, "usage_error"),
        ("-t missing.toml", broken(), 2, "usage_error"),
        ("", failure(401, "x"), 3, "provider_error"),
        ("", answer(""), 4, "model_error"),
        ("", broken(), 5, "needs_approval"),
        ("-y --max-steps 2", broken(), 6, "limit"),
    ] {
        let project = Project::new(&tool("false", ""), [reply]);
        let report = project
            .run(&format!("ask --json {flags} go"))
            .exits(code)
            .json();
        assert!(
            report["status"] == status
                && report["answer"].is_null()
                && report["error"]["code"].is_string(),
            "{report}"
        );
        let events = project
            .run(&format!("ask --jsonl {flags} go"))
            .exits(code)
            .lines();
        assert_eq!(
            events
                .iter()
                .filter(|event| event["type"] == "end")
                .map(|end| &end["status"])
                .collect::<Vec<_>>(),
            [status]
        );
    }
}

#[test]
fn events_and_streamed_text_are_flushed_as_they_happen() {
    for (flag, expected) in [
        ("--jsonl", "{\"type\":\"text\",\"text\":\"early\"}\n"),
        ("--stream", "early"),
    ] {
        let project = Project::new(WEATHER, [lagos(), answer("early").unfinished(Then::Stall)]);
        let _running = project.start(&format!("ask -y --no-stdin {flag} go"));
        wait_until("the text", || project.read("stdout").ends_with(expected));
    }
    let events = Project::new(WEATHER, [lagos(), answer("a")])
        .run("ask -y --jsonl go")
        .lines();
    assert_eq!(
        events
            .iter()
            .map(|event| &event["type"])
            .collect::<Vec<_>>(),
        [
            "step", "call", "started", "output", "result", "step", "text", "end"
        ]
    );
}

#[test]
fn a_dry_run_shows_the_command_and_leaves_nothing() {
    let project = Project::new(WEATHER, [lagos()]);
    project
        .run("ask -y --dry-run go")
        .prints("weather city=Lagos\n│ printf '%s\\n' Lagos >> ran; printf 'sunny in %s' Lagos\n");
    project.run("sessions list --json").prints("[]\n");
    project.run("ask go").exits(5);
    for line in [
        "resume -y --dry-run",
        "run weather city=Lagos --dry-run",
        "batch -y --dry-run",
    ] {
        assert!(
            project
                .pipe(line, "{\"prompt\": \"go\"}")
                .exits(0)
                .out
                .contains("'sunny in %s' Lagos"),
            "{line}"
        );
    }
    assert_eq!(
        project
            .run("run weather --dry-run")
            .fails(2, &["required"])
            .err,
        project.run("run weather").err
    );
    assert!(!project.has("ran"));
}

#[test]
fn the_schema_waits_for_a_closing_request_unless_it_is_known_to_combine_with_tools() {
    let sent = |project: &Project| {
        project
            .server
            .requests()
            .iter()
            .map(|request| ["tools", "response_format"].map(|name| request.get(name).is_some()))
            .collect::<Vec<_>>()
    };
    let project = Project::new(
        WEATHER,
        [
            lagos(),
            answer("It is 3."),
            answer("```json\n{\"n\": 3}\n```"),
        ],
    );
    project
        .run(&format!("ask -y --schema {SCHEMA} go"))
        .prints("{\"n\": 3}\n");
    assert_eq!(
        sent(&project),
        [[true, false], [true, false], [false, true]]
    );
    let project = Project::new(WEATHER, [lagos(), answer("{\"n\": 3}")]);
    project.server.state().catalog =
        Reply::of(json!({ "data": [{ "id": "model", "capabilities": { "tool_calling": true } }] }));
    assert_eq!(
        project
            .run(&format!("ask -y --json --schema {SCHEMA} go"))
            .json()["data"],
        json!({ "n": 3 })
    );
    assert_eq!(sent(&project), [[true, true]; 2]);
}

#[test]
fn an_answer_gets_one_repair_and_is_valid_or_absent() {
    let project = Project::new("", [answer("{}"), answer("{\"n\":1}"), answer("{}")]);
    project.write("schema.json", format!("\u{feff}{SCHEMA}\r\n"));
    project
        .run("ask --stream --schema schema.json go")
        .prints("{\"n\":1}\n");
    project
        .run("ask --stream --schema schema.json go")
        .fails(4, &["\"n\" is a required property"]);
    assert_eq!(project.server.requests().len(), 4);
    project
        .run("ask --schema {\"type\":7} go")
        .fails(2, &["--schema"]);
}

#[test]
fn messages_stdin_and_files_make_the_prompt() {
    let project = Project::new("", [answer("a")]);
    let earlier = json!([{ "role": "system", "content": "s" }, { "role": "user", "content": "u" }, { "role": "assistant", "content": "a" }]);
    project.write("earlier.json", earlier.to_string());
    project.write("note", "\u{feff}text");
    project.write("picture", b"GIF89a\0");
    project
        .pipe(
            "ask --messages earlier.json -f note -f picture add -5",
            "piped",
        )
        .exits(0);
    let messages = project.server.last_request()["messages"]
        .as_array()
        .unwrap()
        .clone();
    let text =
        json!({ "type": "text", "text": "add -5\n\npiped\n\n<file name=\"note\">\ntext\n</file>" });
    assert_eq!(
        messages[3]["content"],
        json!([text, { "type": "image_url", "image_url": { "url": "data:image/gif;base64,R0lGODlhAA==" } }])
    );
    assert_eq!(Value::from(&messages[..3]), earlier);
    project
        .pipe("ask --messages -", "{}")
        .fails(2, &["array of messages"]);
    let latin_1 = project.pipe("ask go", b"caf\xe9").exits(0);
    assert!(latin_1.err.contains("not UTF-8; they are replaced"));
    project.run("ask").fails(2, &["no prompt"]);
}

#[test]
fn run_types_its_values_and_passes_everything_through() {
    let inputs = "inputs = { s = 's', n.type = 'number', e.enum = [1, '2'], l = { type = 'array', items.type = 'integer' } }";
    let project = Project::new(&format!("[tools.t]\ndescription = 'x'\nstdin = '{{{{*}}}}'\nmax_output = 4\ncommand = 'cat; echo b >&2; exit 9'\n{inputs}"), []).without_provider();
    let ran = project.run("run t s=007 n=1.50 e=2 l=1 l=2").exits(9);
    assert_eq!(
        [ran.out, ran.err],
        [r#"{"s":"007","n":1.50,"e":"2","l":[1,2]}"#, "b\n"]
    );
    assert_eq!(
        project.run("run t s=a=b n=1 e=1 l=3").out,
        r#"{"s":"a=b","n":1,"e":1,"l":[3]}"#
    );
    project
        .pipe("run t --args -", r#"{"s":"","n":1,"e":1,"l":[]}"#)
        .exits(9);
    project
        .run("run t s=a n=x e=1 l=1")
        .fails(2, &["`n`", "takes s, n, e, l"]);
    project.run("run t value").fails(2, &["s=…"]);
    Project::new(
        "[tools.t]\ndescription = 'x'\ncommand = ['no-such-program']",
        [],
    )
    .run("run t")
    .fails(127, &["no-such-program"]);
}

#[test]
fn run_calls_serves_another_programs_loop() {
    let project = Project::new(WEATHER, []);
    let asked = |id: &str, name: &str| json!({ "id": id, "function": { "name": name, "arguments": "{\"city\":\"Lagos\"}" } });
    let completion = json!({ "choices": [{ "message": { "role": "assistant", "tool_calls": [asked("a", "weather"), asked("b", "other")] } }] }).to_string();
    project
        .pipe("run --calls", completion.clone())
        .fails(5, &["--allow weather"]);
    let results = project.pipe("run --calls -y", completion).exits(0).json();
    assert_eq!(
        [&results[0], &results[1]["tool_call_id"]],
        [
            &json!({ "role": "tool", "tool_call_id": "a", "content": "sunny in Lagos" }),
            &json!("b")
        ]
    );
    project
        .pipe("run --calls", r#"{"role": "assistant", "content": "Hi"}"#)
        .prints("[]\n");
}
