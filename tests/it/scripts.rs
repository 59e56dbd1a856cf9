//! What programs rely on: JSON, schemas, attachments, and tools without a model.

use serde_json::{Value, json};

use crate::support::reply::Then;
use crate::support::{Project, Reply, WEATHER, answer, call, failure, lagos, tool, wait_until};

const SCHEMA: &str = r#"{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}"#;

#[test]
fn json_has_the_answer_the_calls_and_the_summed_usage() {
    let project = Project::new(WEATHER, [lagos(), answer("Sunny.")]);
    let mut report = project.run("ask -y --json --session s go").exits(0).json();
    for varying in [
        "/duration_ms",
        "/calls/0/duration_ms",
        "/calls/0/started_at",
        "/calls/0/key",
    ] {
        *report.pointer_mut(varying).unwrap() = "varies".into();
    }
    insta::assert_snapshot!(format!("{report:#}"), @r#"
    {
      "status": "ok",
      "answer": "Sunny.",
      "error": null,
      "model": "model",
      "session": "s",
      "steps": 2,
      "usage": {
        "input_tokens": 20,
        "output_tokens": 4,
        "cached_tokens": 0,
        "cache_write_tokens": 0,
        "reasoning_tokens": 0
      },
      "calls": [
        {
          "id": "id0",
          "name": "weather",
          "arguments": {
            "city": "Lagos"
          },
          "status": "ok",
          "exit_code": 0,
          "output": "sunny in Lagos",
          "duration_ms": "varies",
          "started_at": "varies",
          "command": "printf '%s\\n' Lagos >> ran; printf 'sunny in %s' Lagos",
          "decided_by": "option",
          "key": "varies"
        }
      ],
      "duration_ms": "varies"
    }
    "#);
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
        assert_eq!(report["status"], status);
        assert_eq!(report["answer"], Value::Null);
        assert!(report["error"]["code"].is_string(), "{report}");

        let mut events = project
            .run(&format!("ask --jsonl {flags} go"))
            .exits(code)
            .lines();
        assert_eq!(events.last().unwrap()["status"], status);
        events.retain(|event| event["type"] == "end");
        assert_eq!(events.len(), 1);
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
            "step", "reply", "call", "started", "output", "result", "step", "text", "reply", "end"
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

/// For each request, which of `tools` and `response_format` it had.
fn sent(project: &Project) -> Vec<String> {
    let mut sent = Vec::new();
    for request in project.server.requests() {
        let mut fields = vec!["tools", "response_format"];
        fields.retain(|name| request.get(name).is_some());
        sent.push(fields.join(" "));
    }
    sent
}

#[test]
fn the_schema_waits_for_a_closing_request_unless_it_is_known_to_combine_with_tools() {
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
    assert_eq!(sent(&project), ["tools", "tools", "response_format"]);
    let project = Project::new(WEATHER, [lagos(), answer("{\"n\": 3}")]);
    project.server.state().catalog =
        Reply::of(json!({ "data": [{ "id": "model", "capabilities": { "tool_calling": true } }] }));
    assert_eq!(
        project
            .run(&format!("ask -y --json --schema {SCHEMA} go"))
            .json()["data"],
        json!({ "n": 3 })
    );
    assert_eq!(sent(&project), ["tools response_format"; 2]);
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
    let earlier = json!([
        { "role": "system", "content": "s" },
        { "role": "user", "content": "u" },
        { "role": "assistant", "content": "a" },
    ]);
    project.write("earlier.json", earlier.to_string());
    project.write("note", "\u{feff}text");
    project.write("picture", b"GIF89a\0");
    project
        .pipe(
            "ask --messages earlier.json -f note -f picture add -5",
            "piped",
        )
        .exits(0);
    let messages = &project.server.last_request()["messages"];
    insta::assert_snapshot!(format!("{messages:#}"), @r#"
    [
      {
        "role": "system",
        "content": "s"
      },
      {
        "role": "user",
        "content": "u"
      },
      {
        "role": "assistant",
        "content": "a"
      },
      {
        "role": "user",
        "content": [
          {
            "type": "text",
            "text": "add -5\n\npiped\n\n<file name=\"note\">\ntext\n</file>"
          },
          {
            "type": "image_url",
            "image_url": {
              "url": "data:image/gif;base64,R0lGODlhAA=="
            }
          }
        ]
      }
    ]
    "#);
    project
        .pipe("ask --messages -", "{}")
        .fails(2, &["array of messages"]);
    let latin_1 = project.pipe("ask go", b"caf\xe9").exits(0);
    assert!(latin_1.err.contains("not UTF-8; they are replaced"));
    assert!(
        project
            .server
            .last_request()
            .to_string()
            .contains("[Bytes that are not UTF-8")
    );
    project
        .pipe("ask -f - go", b"caf\xe9")
        .fails(2, &["--encoding"]);
    project.run("ask").fails(2, &["no prompt"]);
}

#[test]
fn run_types_its_values_and_passes_everything_through() {
    let tools = "[tools.t]
        description = 'x'
        command = 'cat; echo b >&2; exit 9'
        stdin = '{{*}}'
        max_output = 4
        inputs.s = 's'
        inputs.n.type = 'number'
        inputs.e.enum = [1, '2']
        inputs.l = { type = 'array', items.type = 'integer' }";
    let project = Project::new(tools, []).without_provider();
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
    let arguments = json!({ "city": "Lagos" }).to_string();
    let calls = json!([
        { "id": "a", "function": { "name": "weather", "arguments": arguments } },
        { "id": "b", "function": { "name": "other", "arguments": arguments } },
    ]);
    let message = json!({ "role": "assistant", "tool_calls": calls });
    let completion = json!({ "choices": [{ "message": message }] }).to_string();
    project
        .pipe("run --calls", completion.clone())
        .fails(5, &["--allow weather"]);
    let results = project.pipe("run --calls -y", completion).exits(0).json();
    insta::assert_snapshot!(format!("{results:#}"), @r#"
    [
      {
        "role": "tool",
        "tool_call_id": "a",
        "content": "sunny in Lagos"
      },
      {
        "role": "tool",
        "tool_call_id": "b",
        "content": "Error: there is no tool named `other`. The tools are: weather."
      }
    ]
    "#);
    project
        .pipe("run --calls", r#"{"role": "assistant", "content": "Hi"}"#)
        .prints("[]\n");
}

#[test]
fn every_unsafe_placeholder_of_a_file_is_reported_at_once() {
    let tools = r#"
        [tools.a]
        description = "A"
        command = "bq query \"select '{{user}}'\"; ssh web \"ls {{dir}}\""
        inputs = { user = "", dir = "" }

        [tools.b]
        description = "B"
        command = "psql -c \"select '{{name}}'\""
        inputs.name = ""
    "#;
    let spellings = ["{{user|text}}", "{{dir|sh}}", "{{name|sql}}"];
    Project::new(tools, []).run("check").fails(2, &spellings);
}

#[test]
fn text_in_another_encoding_is_refused() {
    let project = Project::new("", [answer("ok")]);
    project.write("a.json", b"{\"caf\xe9\": 1}");
    project.run("ask -f a.json go").fails(2, &["--encoding"]);
    project.run("import mcp a.json").fails(2, &["iconv"]);
    project.run("import openapi a.json").fails(2, &["iconv"]);
    project.run("ask -f a.json --encoding latin1 go").exits(0);
}

#[test]
fn sessions_says_what_it_skips() {
    let project = Project::new("", [answer("ok")]);
    project.run("ask go --record r.jsonl").exits(0);
    let log = project.read("r.jsonl");
    project.write(
        "logs/torn.jsonl",
        format!("{log}{{\"type\":\"result\",\"id"),
    );
    project.write("logs/headless.jsonl", &log[5..]);
    let shown = project.run("sessions show logs/torn.jsonl").exits(0);
    assert!(shown.err.contains("1 damaged line"), "{}", shown.err);
    let listed = project.run("sessions list logs").exits(0);
    assert!(listed.err.contains("damaged line") && listed.err.contains("damaged log"));
}
