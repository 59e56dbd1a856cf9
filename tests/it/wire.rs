//! Writing the next request, retrying it, and explaining its failure.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::reply::{Then, ending};
use crate::support::{Project, Reply, Server, WEATHER, answer, call, failure, lagos, tool};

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
    assert!(!project.has("ran"));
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
        assert!(!project.has("ran"));
    }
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

/// A Responses stream of finished items, which took 9 tokens.
fn stream_of(items: &[&Value]) -> Reply {
    let mut body = String::new();
    for item in items {
        let event = json!({ "type": "response.output_item.done", "item": item });
        body += &format!("data: {event}\n\n");
    }
    let response = json!({ "usage": { "output_tokens": 9 } });
    let end = json!({ "type": "response.completed", "response": response });
    Reply::of(format!("{body}data: {end}\n\n"))
}

fn message_item(text: &str) -> Value {
    let content = json!([{ "type": "output_text", "text": text }]);
    json!({ "type": "message", "role": "assistant", "content": content, "phase": "commentary" })
}

#[test]
fn the_responses_api_gets_its_items_back_in_order() {
    let sealed = json!({ "type": "reasoning", "summary": [], "encrypted_content": "e" });
    let unsealed = json!({ "type": "reasoning" });
    let said = message_item("Wait.");
    let asked = json!({
        "type": "function_call",
        "call_id": "c",
        "name": "weather",
        "arguments": "{\"city\":\"Lagos\"}",
    });
    let first = stream_of(&[&sealed, &unsealed, &said, &asked]);
    let project = Project::new(WEATHER, [first, stream_of(&[&message_item("Sunny.")])]);
    project.run("ask -y --api responses go").prints("Sunny.\n");
    let result =
        json!({ "type": "function_call_output", "call_id": "c", "output": "sunny in Lagos" });
    assert_eq!(
        project.server.last_request()["input"],
        json!([{ "role": "user", "content": "go" }, sealed, said, asked, result])
    );
}

#[test]
fn a_responses_answer_that_fills_the_cap_is_cut() {
    let project = Project::new("", [stream_of(&[&message_item("It is")])]);
    project
        .run("ask --api responses --max-tokens 9 go")
        .fails(4, &["--max-tokens"]);
    project
        .run("ask --api responses --max-tokens 10 go")
        .prints("It is\n");
}

#[test]
fn a_think_block_stays_out_of_the_answer_and_goes_back_unchanged() {
    let thinking = lagos().after(&json!({ "content": "<think>a</think>\n" }));
    let project = Project::new(WEATHER, [thinking, answer("<think>b c</think> Sunny.")]);
    project.run("ask -y --stream go").prints("Sunny.\n");
    assert_eq!(
        project.server.last_request()["messages"][1]["content"],
        "<think>a</think>\n"
    );
}

#[test]
fn a_finished_reply_on_an_open_connection_is_kept() {
    let whole = json!({ "choices": [{ "message": { "content": "a" } }] });
    let without_done = answer("a").body.replace("data: [DONE]\n\n", "");
    for (body, then, options) in [
        (answer("a").body, Then::Stall, ""),
        (without_done.clone(), Then::Stall, ""),
        (without_done, Then::Cut, ""),
        (whole.to_string(), Then::Stall, "--idle-timeout 1s"),
    ] {
        let project = Project::new(
            "",
            [Reply {
                then,
                ..Reply::of(body)
            }],
        );
        project
            .run(&format!("ask --retries 0 {options} go"))
            .prints("a\n");
    }
}

#[test]
fn keep_alives_cannot_hold_a_run_for_ever() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        // One connection for the catalog, and one for the completion.
        for mut stream in listener.incoming().flatten().take(2) {
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            while stream.write_all(b"data: : wait\n\n").is_ok() {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    });
    let project = Project::new("", []).with("ATLAS_BASE_URL", address);
    let ran = project.run("ask --idle-timeout 500ms --retries 0 go");
    ran.fails(3, &["only keep-alives for 3s"]);
}

#[test]
fn a_429_costs_no_retry_while_others_get_through() {
    let project = Project::new("", []);
    let requests = AtomicUsize::new(0);
    project
        .server
        .responds(move |_| match requests.fetch_add(1, Ordering::SeqCst) {
            4..12 => failure(429, "slow down").header("retry-after-ms", "50"),
            _ => answer("a"),
        });
    let rows = "{\"prompt\": \"go\"}\n".repeat(40);
    assert_eq!(
        project
            .pipe("batch -j 16 --retries 0", rows.as_str())
            .exits(0)
            .lines()
            .len(),
        40
    );
    project.server.replies([failure(429, "slow down")]);
    project.pipe("batch -j 16 --retries 1", rows).exits(1);
}
