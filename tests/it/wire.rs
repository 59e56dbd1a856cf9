//! Writing the next request, retrying it, and explaining its failure.

use serde_json::{Value, json};

use crate::support::reply::ending;
use crate::support::{Project, Reply, Server, WEATHER, answer, call, calls, failure, lagos, tool};

fn field(project: &Project, name: &str) -> Value {
    project
        .server
        .requests()
        .iter()
        .map(|request| request[name].clone())
        .collect()
}

#[test]
fn ids_are_made_unique_across_the_conversation() {
    let project = Project::new(WEATHER, [lagos(), lagos(), answer("a")]);
    project.run("ask -y go").exits(0);
    let messages = &project.server.last_request()["messages"];
    let id = messages[3]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(
        id.len() == 9
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && messages[4]["tool_call_id"] == id,
        "{messages}"
    );
}

#[test]
fn reasoning_goes_back_only_to_the_provider_that_sent_it() {
    let kept = json!({ "reasoning_content": "hm", "extra_content": { "signature": "s" } });
    let project = Project::new(WEATHER, [lagos().after(&kept), answer("a")]);
    project.run("ask -y go").exits(0);
    let sent = &project.server.last_request()["messages"][1];
    assert_eq!(
        [&sent["reasoning_content"], &sent["extra_content"]],
        [&kept["reasoning_content"], &kept["extra_content"]]
    );
    let other = Server::start();
    other.replies([answer("b")]);
    project
        .run(&format!("ask -c --base-url {} go", other.url()))
        .exits(0);
    assert_eq!(
        other.last_request()["messages"][1]
            .as_object()
            .unwrap()
            .len(),
        3
    );
}

#[test]
fn a_tool_is_forced_once_and_an_ignored_choice_is_enforced() {
    let project = Project::new(
        &(tool("true", "") + WEATHER),
        [lagos(), call("t", json!({})), answer("a")],
    );
    project.run("ask -y --tool-choice t go").prints("a\n");
    let forced = json!({ "type": "function", "function": { "name": "t" } });
    assert_eq!(
        field(&project, "tool_choice"),
        json!([forced, forced, "auto"])
    );
    assert_eq!(field(&project, "tools")[1].as_array().unwrap().len(), 1);
    for (choice, reply) in [("t", lagos()), ("none", lagos()), ("required", answer("a"))] {
        project.server.replies([reply]);
        project
            .run(&format!("ask -y --tool-choice {choice} go"))
            .fails(4, &["tool_choice"]);
    }
    assert_eq!(project.read("ran"), "");
}

#[test]
fn a_reply_that_is_not_whole_runs_nothing() {
    let cut = |reason| Reply::of(lagos().body.replace(&ending("tool_calls"), &ending(reason)));
    for (reply, words) in [
        (cut("length"), "--max-tokens"),
        (cut("content_filter"), "filter"),
        (answer(" "), "nothing"),
        (lagos().after(&json!({ "refusal": "I won't" })), "I won't"),
    ] {
        let project = Project::new(WEATHER, [reply]);
        project.run("ask -y go").fails(4, &[words]);
        assert_eq!(project.read("ran"), "");
    }
}

#[test]
fn a_refused_field_is_adapted_once_and_for_good() {
    let project = Project::new(WEATHER, []);
    project.server.responds(|request| {
        match ["stream_options", "max_tokens", "reasoning_content"]
            .iter()
            .find(|name| request.to_string().contains(&format!("\"{name}\"")))
        {
            Some(name) => failure(400, &format!("unsupported: {name}")),
            None if request["messages"].as_array().unwrap().len() < 4 => {
                lagos().after(&json!({ "reasoning_content": "hm" }))
            }
            None => answer("a"),
        }
    });
    project
        .run("ask -y --max-tokens 5 --retries 0 go")
        .prints("a\n");
    assert_eq!(
        field(&project, "max_completion_tokens"),
        json!([null, null, 5, 5, 5, 5])
    );
}

#[test]
fn only_what_may_pass_is_retried() {
    for (reply, requests) in [
        (failure(408, "x"), 3),
        (failure(409, "x"), 3),
        (failure(429, "x"), 3),
        (failure(503, "x"), 3),
        (failure(400, "tool_use_failed"), 3),
        (failure(400, "x").header("x-should-retry", "true"), 3),
        (failure(500, "x").header("x-should-retry", "false"), 1),
        (failure(401, "x"), 1),
        (failure(429, "insufficient_quota"), 1),
        (
            failure(429, "x")
                .header("retry-after-ms", "0")
                .header("retry-after", "121"),
            1,
        ),
        (
            failure(429, "x")
                .header("retry-after-ms", "")
                .header("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"),
            1,
        ),
    ] {
        let project = Project::new("", [reply]);
        let notes = project
            .run("ask --retries 2 go")
            .fails(3, &[])
            .err
            .matches("; retry ")
            .count();
        assert_eq!(
            (project.server.requests().len(), notes),
            (requests, requests - 1)
        );
    }
}

#[test]
fn errors_have_the_servers_words_and_a_remedy() {
    for (reply, words) in [
        (
            failure(401, "who?").header("x-request-id", "req-7"),
            ["401 Unauthorized: who? (request req-7)", "ATLAS_API_KEY"],
        ),
        (failure(404, "no route"), ["no route", "base URL"]),
        (
            failure(404, "model `modle` does not exist"),
            ["does not exist", "did you mean model?"],
        ),
        (
            failure(400, "over the context length"),
            ["context length", "shorten"],
        ),
        (
            failure(400, "use /v1/responses"),
            ["400", "--api responses"],
        ),
        (
            Reply::of("<html><p>Welcome</p></html>"),
            ["Welcome", "base URL"],
        ),
    ] {
        Project::new("", [reply])
            .run("ask -m modle go")
            .fails(3, &words);
    }
}

#[test]
fn the_responses_api_is_used_without_state() {
    let stream = |items: Value| {
        let done = items
            .as_array()
            .unwrap()
            .iter()
            .map(|item| json!({ "type": "response.output_item.done", "item": item }));
        Reply::of(
            done.chain([json!({ "type": "response.completed" })])
                .map(|event| format!("data: {event}\n\n"))
                .collect::<String>(),
        )
    };
    let said = |text: &str| json!({ "type": "message", "role": "assistant", "content": [{ "type": "output_text", "text": text }], "phase": "commentary" });
    let sealed = json!({ "type": "reasoning", "summary": [], "encrypted_content": "e" });
    let asked = json!({ "type": "function_call", "call_id": "c", "name": "weather", "arguments": "{\"city\":\"Lagos\"}" });
    let project = Project::new(
        WEATHER,
        [
            stream(json!([sealed, { "type": "reasoning" }, said("Wait."), asked])),
            stream(json!([said("Sunny.")])),
        ],
    );
    project
        .run("ask -y --api responses -s Brief --max-tokens 9 --tool-choice weather go")
        .prints("Sunny.\n");
    let result =
        json!({ "type": "function_call_output", "call_id": "c", "output": "sunny in Lagos" });
    assert_eq!(
        project.server.last_request()["input"],
        json!([{ "role": "user", "content": "go" }, sealed, said("Wait."), asked, result])
    );
    let first = &project.server.requests()[0];
    let fields = [
        &first["store"],
        &first["include"][0],
        &first["instructions"],
        &first["max_output_tokens"],
        &first["tools"][0]["strict"],
        &first["tool_choice"],
    ];
    assert_eq!(
        json!(fields),
        json!([false, "reasoning.encrypted_content", "Brief", 9, false, { "type": "function", "name": "weather" }])
    );
}

#[test]
fn a_server_that_holds_the_stream_open_is_not_waited_for() {
    let held = |reply| Reply {
        then: crate::support::reply::Then::Stall,
        ..reply
    };
    Project::new(
        WEATHER,
        [
            held(calls(&[("weather", json!({ "city": "x" }))])),
            held(answer("a")),
        ],
    )
    .run("ask -y go")
    .prints("a\n");
}
