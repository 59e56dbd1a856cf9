//! Long runs, large outputs, and what the model reads.

use serde_json::{Value, json};

use crate::support::{Project, Reply, answer, call, failure, tool};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

/// As the test server counts them.
fn tokens_in(request: &Value) -> usize {
    request.to_string().len() / 4
}

/// A project whose server refuses a request over `window`, and gives the others to `model`.
fn with_window(
    tools: &str,
    window: usize,
    model: impl Fn(&Value) -> Reply + Send + Sync + 'static,
) -> Project {
    let project = Project::new(tools, []);
    project.server.responds(move |request| {
        let tokens = tokens_in(request);
        if tokens <= window {
            return model(request);
        }
        failure(
            400,
            &format!("prompt is too long: {tokens} tokens > {window} maximum"),
        )
    });
    project
}

fn calls_once(request: &Value) -> Reply {
    if messages_of(request).last().unwrap()["role"] == "tool" {
        answer("done")
    } else {
        call("t", json!({}))
    }
}

fn messages_of(request: &Value) -> &[Value] {
    request["messages"].as_array().unwrap()
}

fn tool_names(request: &Value) -> Vec<&Value> {
    let tools = request["tools"].as_array().unwrap().iter();
    tools.map(|tool| &tool["function"]["name"]).collect()
}

/// How many of the requests begin with the one before.
fn count_extending(requests: &[Value]) -> usize {
    let extends = |pair: &&[Value]| messages_of(&pair[1]).starts_with(messages_of(&pair[0]));
    requests.windows(2).filter(extends).count()
}

#[test]
fn a_long_job_finishes_in_a_small_window() {
    let project = with_window(&tool("seq 300; echo {{text}}", ""), 4096, |request| {
        let last = messages_of(request).last().unwrap()["content"]
            .as_str()
            .unwrap();
        let page: u32 = last.lines().last().unwrap().parse().unwrap_or(0);
        if page == 60 {
            return answer("done");
        }
        call("t", json!({ "text": (page + 1).to_string() }))
    });
    let events = project
        .run("ask -y --jsonl --max-steps 61 -s Hush. go")
        .exits(0)
        .lines();
    assert!(
        events
            .iter()
            .any(|event| event["type"] == "context" && event["folded"] != 0)
    );

    let mut requests = project.server.requests();
    assert_eq!(requests.len(), 62, "only the first long request is refused");
    requests.retain(|request| tokens_in(request) <= 4096);
    for request in &requests {
        assert_eq!(request["messages"][0]["content"], "Hush.");
        assert!(
            request["messages"][1]["content"]
                .as_str()
                .unwrap()
                .starts_with("go")
        );
    }
    assert!(count_extending(&requests) >= 40);
}

#[test]
fn a_stated_window_is_never_overrun_and_the_log_keeps_everything() {
    let project = with_window(&tool("seq 9000", ""), 4096, calls_once);
    let ran = project
        .run("ask -y --context-window 4096 --record log go")
        .prints("done\n");
    assert!(
        ran.err
            .ends_with("\nto fit the context window of 4,096 tokens: 1 result cut\n")
    );
    assert_eq!(project.server.requests().len(), 2);
    assert!(project.server.told()[0].contains("use read_output with call \"id0\""));
    assert!(project.read("log").contains("\\n4500\\n"));
    project.run("ask -y --replay log go").prints("done\n");
    project
        .run("ask -y --context-window 4096 --replay log go")
        .prints("done\n");
}

#[test]
fn every_command_makes_room() {
    let test = "[[tests]]\nname = 'a'\nprompt = 'go'\nanswer = 'done'";
    let project = with_window(&tool("seq 9000", test), 4096, calls_once);
    project.run("ask go").exits(5);
    let resumed = project.run("resume -y").prints("done\n");
    let tested = project.run("test -y").exits(0);
    let batch = project.pipe("batch -y", r#"{"prompt": "go"}"#).exits(0);
    assert_eq!(batch.json()["answer"], "done");
    for ran in [resumed, tested, batch] {
        let line = "to fit the context window of 4,096 tokens: 1 result cut\n";
        assert!(ran.err.contains(line), "{}", ran.err);
    }
    let mut terminal = project.terminal(80, "atlas-tools chat -y");
    terminal
        .answers(">", "go\r")
        .sees("done")
        .answers(">", "\x04");
    terminal.exits(0);
}

#[test]
fn room_is_made_on_the_responses_wire_too() {
    let completed = |item: Value| {
        let response = json!({ "status": "completed", "output": [item] });
        let event = json!({ "type": "response.completed", "response": response });
        Reply::of(format!("data: {event}\n\n"))
    };
    let project = with_window(&tool("seq 9000", ""), 4096, move |request| {
        if request["input"][1].is_null() {
            let call = json!({
                "type": "function_call", "call_id": "a", "name": "t", "arguments": "{}",
            });
            return completed(call);
        }
        let text = json!({ "type": "output_text", "text": "done" });
        completed(json!({ "type": "message", "role": "assistant", "content": [text] }))
    });
    project.run("ask -y --api responses go").prints("done\n");
    let sent = project.server.last_request();
    assert!(
        sent["input"][2]["output"]
            .as_str()
            .unwrap()
            .contains("read_output")
    );
}

#[test]
fn a_session_that_is_carried_on_mostly_extends_the_request_before() {
    let project = with_window("", 4096, |_| answer("noted"));
    for turn in 0..30 {
        let question = format!("{turn}{}", " word".repeat(150));
        project
            .pipe("ask --session s --context-window 4096", question)
            .exits(0);
    }
    let requests = project.server.requests();
    assert_eq!(requests.len(), 30);
    assert!(
        count_extending(&requests) >= 24,
        "{}",
        count_extending(&requests)
    );
}

#[test]
fn a_question_that_cannot_fit_does_not_jam_the_session() {
    let project = with_window("", 2048, |_| answer("a"));
    project.run("ask --session s one").exits(0);
    let refused = project
        .pipe("ask --session s --json", "word ".repeat(3000))
        .exits(3);
    assert_eq!(refused.json()["error"]["code"], "context_too_long");
    project.run("ask --session s two").exits(0);
    let request = project.server.last_request();
    let texts: Vec<_> = messages_of(&request)
        .iter()
        .map(|message| &message["content"])
        .collect();
    assert_eq!(texts, ["one", "a", "two"]);
}

#[test]
fn a_question_that_fits_only_without_read_output_is_answered() {
    let project = with_window(&tool("true", ""), 2048, |_| answer("a"));
    project
        .pipe("ask --session s", "word ".repeat(500))
        .exits(0);
    project
        .pipe("ask --session s", "word ".repeat(1500))
        .prints("a\n");
    assert_eq!(tool_names(&project.server.last_request()), ["t"]);
}

#[test]
fn the_middle_of_a_large_output_can_be_searched_and_paged() {
    let script = "seq 100000; echo needle $APP_TOKEN; seq 100000";
    let replies = [
        call("t", json!({})),
        call(
            "read_output",
            json!({ "call": "id0", "pattern": "^ne+dle" }),
        ),
        call(
            "read_output",
            json!({ "call": "id0", "from_line": 50_000, "lines": 2 }),
        ),
        call("read_output", json!({ "call": "named.toml" })),
        answer("a"),
    ];
    let project =
        Project::new(&tool(script, "max_output = 14"), replies).with("APP_TOKEN", "made-up-0001");
    let report = project.run("ask --allow t --json go").exits(0).json();
    assert_eq!(report["calls"][0]["truncated"], true);
    assert_eq!(
        project.server.told().join("\n--\n"),
        "1\n\
         2\n\
         3\n\
         4\n\
         [… 1177802 bytes left out, of an output of 200001 lines. To search or read them, use \
         read_output with call \"id0\" …]\n\
         100000\n\
         \n\
         --\n\
         100001:needle [masked APP_TOKEN]\n\
         \n\
         --\n\
         50000\n\
         50001\n\
         [… there is more; go on with from_line 50002 …]\n\
         --\n\
         Error: no call here has the id `named.toml`. Nothing was run."
    );
    let requests = project.server.requests();
    assert_eq!(tool_names(&requests[0]), ["t"]);
    assert_eq!(tool_names(&requests[1]), ["t", "read_output"]);
}

#[test]
fn what_is_folded_can_be_read_as_earlier() {
    let project = Project::new(&tool("true", ""), [answer("noted")]);
    let notes = format!("the code is 4711\n{}", "word\n".repeat(2000));
    project.pipe("ask --session s", notes).exits(0);
    let search = call(
        "read_output",
        json!({ "call": "earlier", "pattern": "code is" }),
    );
    project.server.replies([search, answer("4711")]);
    project
        .run("ask --session s --context-window 2048 code?")
        .exits(0);
    let first = &project.server.requests()[0];
    let note = first["messages"][0]["content"].as_str().unwrap();
    assert!(
        note.starts_with("[The user wrote earlier:]\nthe code is 4711\n"),
        "{note}"
    );
    assert!(
        note.len() < 2048
            && note.ends_with(
                "1 earlier message. To read that, use read_output with call \"earlier\".]"
            ),
        "{note}"
    );
    assert_eq!(project.server.told(), ["2:the code is 4711\n"]);
}

#[test]
fn read_output_is_not_named_where_it_cannot_be_used() {
    let cut = "01\n[… 6 bytes left out …]\n89";
    let tools = tool("printf 0123456789", "max_output = 4");
    let own = "[tools.read_output]\ndescription = 'x'\ncommand = 'echo mine'";
    let told = Project::new(&format!("{tools}{own}"), [])
        .told_of(&[("t", json!({})), ("read_output", json!({}))]);
    assert_eq!(told, [cut, "mine\n"]);

    let no_temporary_folder = Project::new(&tools, []).with("TMPDIR", "missing");
    assert_eq!(no_temporary_folder.told_of(&[("t", json!({}))]), [cut]);

    let asked = json!({ "id": "a", "function": { "name": "t", "arguments": "{}" } });
    let message = json!({ "role": "assistant", "tool_calls": [asked] });
    let results = Project::new(&tools, [])
        .pipe("run --calls -y", message.to_string())
        .json();
    assert_eq!(results[0]["content"], cut);
}

#[test]
fn the_model_reads_what_a_person_would_see() {
    let project = Project::new(&tool("cat data", ""), []);
    let pdf = "[binary output, application/pdf, 10 bytes; not sent, as it is not text]";
    for (printed, read) in [
        (
            &b"\x1b[2K\r1%\x1b[2K\r99%\n\x1b[32mok\x1b[0m\n"[..],
            "99%\nok\n",
        ),
        (b"a,b\r\n1,2\r\n", "a,b\r\n1,2\r\n"),
        (b"\xff\xfeo\0k\0", "ok"),
        (b"%PDF-1.4\n\0", pdf),
    ] {
        project.write("data", printed);
        assert_eq!(project.told_of(&[("t", json!({}))]), [read]);
    }
}

#[test]
fn an_image_is_sent_unless_the_server_refuses_it() {
    let project = Project::new(&tool("cat chart", ""), []);
    project.write("chart", PNG);
    project.told_of(&[("t", json!({}))]);
    let request = project.server.last_request();
    insta::assert_snapshot!(format!("{:#}", json!(messages_of(&request)[2..])), @r#"
    [
      {
        "role": "tool",
        "tool_call_id": "id0",
        "content": "[image, image/png, 16 bytes]"
      },
      {
        "role": "user",
        "content": [
          {
            "type": "text",
            "text": "From the result of the call id0:"
          },
          {
            "type": "image_url",
            "image_url": {
              "url": "data:image/png;base64,iVBORw0KGgoAAAANSUhEUg=="
            }
          }
        ]
      }
    ]
    "#);

    project.server.responds(|request| {
        if request.to_string().contains("image_url") {
            return failure(400, "image input is not supported");
        }
        calls_once(request)
    });
    project.run("ask -y go").prints("done\n");
    assert!(project.server.told()[0].starts_with("[image, image/png, 16 bytes]"));
}

#[test]
fn a_circle_ends_the_run_unless_the_tool_may_be_repeated() {
    let script = "echo x >> ran; echo pending";
    let project = Project::new(&tool(script, ""), [call("t", json!({}))]);
    insta::assert_snapshot!(project.run("ask -yq go").exits(6).err, @r"
    error: the model keeps repeating one call of `t`
    hint: say more in the prompt, or try another model
    hint: if the call is meant to be repeated, give its tool `repeatable = true`
    ");
    assert_eq!(project.read("ran"), "x\n".repeat(3));
    for key in ["read_only = true", "repeatable = true"] {
        let project = Project::new(&tool(script, key), [call("t", json!({}))]);
        project
            .run("ask -y --max-steps 7 go")
            .fails(6, &["kept repeating"]);
        assert_eq!(project.read("ran"), "x\n".repeat(6));
    }
}

#[test]
fn a_recording_of_format_1_with_colour_codes_replays() {
    let project = Project::new(include_str!("stored/colour.toml"), []);
    project.write("log.jsonl", include_str!("stored/colour-1.jsonl"));
    project.run("ask -y --replay log.jsonl go").prints("done\n");
}

#[test]
fn very_long_json_is_shown_briefly_and_can_be_filtered_in_a_copy_of_the_session() {
    let tools = "[tools.t]\ndescription = 'Rows'\ncommand = 'cat rows.json'\nconfirm = false";
    let project = Project::new(tools, [call("t", json!({})), answer("It is long.")]);
    let rows = (0..20_000).map(|n| json!({ "n": n, "ok": n != 9000 }));
    project.write("rows.json", serde_json::Value::from_iter(rows).to_string());
    project.run("ask --session s go").exits(0);
    assert!(project.server.told()[0].len() < 17_000);

    let filter = json!({ "call": "id0", "select": ".[] | select(.ok | not) | .n" });
    project
        .server
        .replies([call("read_output", filter), answer("done")]);
    project.run("ask --from s which").exits(0);
    assert_eq!(project.server.told()[1], "9000\n");
}
