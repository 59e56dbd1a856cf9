//! Anthropic's Messages API.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::support::{KEY, Project, Reply, WEATHER, answer, failure, tool};

/// A stream of whole blocks. Of its 100 tokens of input, 70 were read from the cache and 20 written.
pub fn stream_of(blocks: &[Value], stop_reason: &str) -> Reply {
    let usage = json!({
        "input_tokens": 10,
        "cache_read_input_tokens": 70,
        "cache_creation_input_tokens": 20,
        "output_tokens": 5,
    });
    stream_with_usage(blocks, stop_reason, &usage)
}

fn stream_with_usage(blocks: &[Value], stop_reason: &str, usage: &Value) -> Reply {
    let mut events = Vec::new();
    for (index, block) in blocks.iter().enumerate() {
        events
            .push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    events.push(
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
    );
    events.push(json!({ "type": "message_stop" }));
    let lines = events.iter().map(|event| format!("data: {event}\n\n"));
    Reply::of(lines.collect::<String>())
}

pub fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

pub fn tool_use(id: &str, name: &str, input: &Value) -> Value {
    json!({ "type": "tool_use", "id": id, "name": name, "input": input })
}

fn says(words: &str) -> Reply {
    stream_of(&[text(words)], "end_turn")
}

/// A thinking block whose signature depends on all that comes before the message at `index`.
fn thinking(request: &Value, index: usize) -> Value {
    let earlier = &request["messages"].as_array().unwrap()[..index];
    let mut hasher = DefaultHasher::new();
    (&request["system"], &request["tools"], earlier).hash(&mut hasher);
    json!({ "type": "thinking", "thinking": "Hm.", "signature": hasher.finish().to_string() })
}

/// Replies with thinking and then `block`. Panics at a thinking block that is out of its place.
pub fn thinks(request: &Value, block: Value) -> Reply {
    let messages = request["messages"].as_array().unwrap();
    for (index, message) in messages.iter().enumerate() {
        let first = &message["content"][0];
        if first["type"] == "thinking" {
            assert_eq!(*first, thinking(request, index));
        }
    }
    stream_with_usage(
        &[thinking(request, messages.len()), block],
        "end_turn",
        &Value::Null,
    )
}

/// Returns how many thinking blocks the last request held.
fn thinking_sent(project: &Project) -> usize {
    project
        .server
        .last_request()
        .to_string()
        .matches("Hm.")
        .count()
}

#[test]
fn parallel_calls_get_their_results_in_one_message() {
    let blocks = [
        text("Checking."),
        json!({ "type": "redacted_thinking", "data": "x" }),
        tool_use("a", "weather", &json!({ "city": "Lagos" })),
        tool_use("b", "t", &json!({})),
    ];
    let tools = format!("{WEATHER}{}", tool("exit 3", ""));
    let project = Project::new(&tools, [stream_of(&blocks, "tool_use"), says("Sunny.")]);
    project.server.state().catalog =
        Reply::of(json!({ "data": [{ "id": "model", "max_tokens": 64000 }] }));
    let report = project
        .run("ask -y --json --api messages --record log.jsonl go")
        .exits(0)
        .json();

    let usage = json!({
        "input_tokens": 200,
        "output_tokens": 10,
        "cached_tokens": 140,
        "cache_write_tokens": 40,
        "reasoning_tokens": 0,
    });
    assert_eq!(
        [&report["answer"], &report["usage"]],
        [&json!("Sunny."), &usage]
    );
    let sent = project.server.state().seen.pop().unwrap();
    assert_eq!(sent.path, "/v1/messages");
    assert_eq!(sent.headers["anthropic-version"], "2023-06-01");
    assert_eq!(sent.headers["x-api-key"], KEY);
    assert_eq!(sent.headers["accept-encoding"], "identity");
    assert_eq!(sent.body["max_tokens"], 64000);
    assert_eq!(sent.body["messages"][1]["content"], json!(blocks));
    let results = &sent.body["messages"][2]["content"];
    let sunny =
        json!({ "type": "tool_result", "tool_use_id": "a", "content": [text("sunny in Lagos")] });
    assert_eq!(results[0], sunny);
    assert_eq!(results[1]["is_error"], true);

    let replayed = project
        .run("ask -y --json --replay log.jsonl go")
        .exits(0)
        .json();
    assert_eq!(
        [&replayed["answer"], &replayed["usage"]],
        [&json!("Sunny."), &usage]
    );
}

#[test]
fn thinking_goes_back_until_what_came_before_it_changes() {
    let project = Project::new(WEATHER, []);
    project
        .server
        .responds(|request| thinks(request, text("Yes.")));
    project.run("ask --api messages one").prints("Yes.\n");
    project.run("ask -c two").prints("Yes.\n");
    assert_eq!(thinking_sent(&project), 1);
    project.run("ask -c -s Hush. three").prints("Yes.\n");
    assert_eq!(thinking_sent(&project), 0);
    project.run("ask -c four").prints("Yes.\n");
    assert_eq!(thinking_sent(&project), 1);

    project.server.replies([answer("No.")]);
    project.run("ask -c --api chat five").prints("No.\n");
    assert_eq!(thinking_sent(&project), 0);
    assert_eq!(
        project.server.last_request()["messages"][2]["content"],
        "Yes."
    );
}

#[test]
fn thinking_in_which_a_secret_was_masked_is_left_out() {
    let leaked = json!({ "type": "thinking", "thinking": format!("Hm. {KEY}"), "signature": "s" });
    let call = tool_use("a", "weather", &json!({ "city": "Lagos" }));
    let project = Project::new(
        WEATHER,
        [
            stream_of(&[leaked, call.clone()], "tool_use"),
            says("Sunny."),
        ],
    );
    project
        .run("ask -y --api messages --record log.jsonl go")
        .prints("Sunny.\n");
    assert_eq!(
        project.server.last_request()["messages"][1]["content"],
        json!([call])
    );
    assert!(!project.read("log.jsonl").contains(KEY));
}

#[test]
fn a_paused_turn_is_sent_back_and_counts_as_one_reply() {
    let search = json!({ "type": "server_tool_use", "id": "s", "name": "search", "input": {} });
    let paused = [text("It is "), search];
    let project = Project::new("", [stream_of(&paused, "pause_turn"), says("sunny.")]);
    let report = project.run("ask --json --api messages go").exits(0).json();
    assert_eq!(report["answer"], "It is sunny.");
    assert_eq!(report["usage"]["output_tokens"], 10);
    assert_eq!(
        project.server.last_request()["messages"][1]["content"],
        json!(paused)
    );

    project.server.replies([stream_of(&paused, "pause_turn")]);
    project.run("ask --api messages go").fails(4, &["cut"]);
    assert_eq!(project.server.requests().len(), 11);
}

#[test]
fn an_overloaded_server_is_asked_again() {
    let project = Project::new("", [failure(529, "Overloaded"), says("Hi.")]);
    let ran = project.run("ask -v --api messages go").prints("Hi.\n");
    assert!(
        ran.err.contains("105 tokens · 70% of input cached · "),
        "{}",
        ran.err
    );
}

#[test]
fn a_refused_answer_format_moves_into_the_prompt() {
    let refusal = failure(
        400,
        "output_config.format.schema: additionalProperties must be false",
    );
    let project = Project::new("", [refusal, says("{}")]);
    project
        .run(r#"ask --api messages --schema '{"type": "object"}' go"#)
        .prints("{}\n");
    let request = project.server.last_request();
    assert_eq!(request.get("output_config"), None);
    assert!(request["system"].to_string().contains("meets this schema"));
}

#[test]
fn a_step_of_many_calls_marks_where_the_previous_request_ended() {
    for (count, is_marked) in [(9, false), (10, true)] {
        let calls: Vec<_> = (0..count)
            .map(|n| {
                tool_use(
                    &format!("id{n}"),
                    "weather",
                    &json!({ "city": n.to_string() }),
                )
            })
            .collect();
        let project = Project::new(WEATHER, [stream_of(&calls, "tool_use"), says("Sunny.")]);
        project.run("ask -y --api messages go").prints("Sunny.\n");
        let question = &project.server.last_request()["messages"][0]["content"][0];
        assert_eq!(question["cache_control"].is_object(), is_marked);
    }
}
