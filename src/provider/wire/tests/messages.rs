//! Reading a Messages reply.

use serde_json::{Value, json};

use super::support::{calls_of, events, read};
use crate::provider::error::ProviderError;
use crate::provider::wire::messages::Messages;
use crate::provider::wire::protocol::StreamDelta;
use crate::secrets::Masker;
use crate::types::error::ErrorKind;
use crate::types::message::{Finish, Reply, Usage};

/// Reads a stream, with every block closed before the outcome.
fn messages(payloads: &[Value]) -> Result<(Reply, StreamDelta), ProviderError> {
    let mut all = Vec::new();
    for payload in payloads {
        if payload["type"] == "message_delta" {
            all.extend((0..9).map(|index| json!({ "type": "content_block_stop", "index": index })));
        }
        all.push(payload.clone());
    }
    read(&Messages, events(&all).as_bytes().chunks(7))
}

fn begin(message: Value) -> Value {
    json!({ "type": "message_start", "message": message })
}

fn start(index: i64, block: Value) -> Value {
    json!({ "type": "content_block_start", "index": index, "content_block": block })
}

fn delta(index: i64, kind: &str, field: &str, text: &str) -> Value {
    json!({ "type": "content_block_delta", "index": index, "delta": { "type": kind, field: text } })
}

fn text(index: i64, text: &str) -> Value {
    delta(index, "text_delta", "text", text)
}

fn input(index: i64, text: &str) -> Value {
    delta(index, "input_json_delta", "partial_json", text)
}

fn call(id: &str, input: Value) -> Value {
    json!({ "type": "tool_use", "id": id, "name": "f", "input": input })
}

fn stop(reason: &str) -> Value {
    json!({ "type": "message_delta", "delta": { "stop_reason": reason } })
}

#[test]
fn a_calls_input_is_streamed_or_comes_with_its_start() {
    let (reply, _) = messages(&[
        begin(json!({ "content": [call("a", json!({ "n": 1 }))] })),
        start(1, call("b", json!({}))),
        start(2, json!({ "type": "tool_use", "id": "c", "name": "f" })),
        input(1, "{\"n\""),
        input(2, "{\"n\":3}"),
        input(1, ":2}"),
        start(3, call("d", json!({}))),
        input(3, ""),
        stop("tool_use"),
    ])
    .unwrap();
    assert_eq!(
        calls_of(&reply),
        [r#"a:f{"n":1}"#, r#"b:f{"n":2}"#, r#"c:f{"n":3}"#, "d:f{}"]
    );
}

#[test]
fn thinking_and_the_servers_own_tools_are_kept_and_unknown_types_are_skipped() {
    let redacted = json!({ "type": "redacted_thinking", "data": "x" });
    let found = json!({ "type": "web_search_tool_result", "tool_use_id": "s", "content": [] });
    let (reply, shown) = messages(&[
        start(0, json!({ "type": "thinking", "thinking": "" })),
        delta(0, "thinking_delta", "thinking", "hm"),
        delta(0, "signature_delta", "signature", "sig"),
        start(1, redacted.clone()),
        start(
            2,
            json!({ "type": "server_tool_use", "id": "s", "input": {} }),
        ),
        input(2, r#"{"q":1}"#),
        start(3, found.clone()),
        start(4, json!({ "type": "novel" })),
        text(4, "hidden"),
        json!({ "type": "novel" }),
        start(5, json!({ "type": "text", "text": "It " })),
        delta(5, "citations_delta", "citation", "a page"),
        text(5, "is."),
        stop("end_turn"),
    ])
    .unwrap();

    assert_eq!(
        [shown.reasoning, shown.text, reply.message.text],
        ["hm", "It is.", "It is."]
    );
    assert_eq!(reply.message.calls, []);
    let expected = [
        json!({ "type": "thinking", "thinking": "hm", "signature": "sig" }),
        redacted,
        json!({ "type": "server_tool_use", "id": "s", "input": { "q": 1 } }),
        found,
        json!({ "type": "text", "text": "It is." }),
    ];
    assert_eq!(reply.message.state.blocks, expected);
}

#[test]
fn later_counts_replace_earlier_ones_and_the_cache_is_part_of_the_input() {
    let first = json!({
        "input_tokens": 7,
        "cache_read_input_tokens": 20,
        "cache_creation_input_tokens": 30,
        "output_tokens": 1,
    });
    let last = json!({
        "input_tokens": 100,
        "cache_read_input_tokens": null,
        "output_tokens": 9,
        "output_tokens_details": { "thinking_tokens": 4 },
    });
    let (reply, _) = messages(&[
        begin(json!({ "usage": first })),
        json!({ "type": "message_delta", "delta": { "stop_reason": "end_turn" }, "usage": last }),
        json!({ "type": "message_stop" }),
    ])
    .unwrap();
    let expected = Usage {
        input_tokens: 150,
        output_tokens: 9,
        cached_tokens: 20,
        cache_write_tokens: 30,
        reasoning_tokens: 4,
        cost: None,
    };
    assert_eq!(reply.usage, Some(expected));
}

#[test]
fn a_whole_body_keeps_its_numbers_as_written() {
    let body = r#"{"type": "message", "stop_reason": "tool_use", "content": [
        {"type": "text", "text": "Wait."},
        {"type": "tool_use", "id": "a", "name": "f", "input": {"n":123456789012345678901234567890}}
    ]}"#;
    let (reply, shown) = read(&Messages, [body.as_bytes()]).unwrap();
    assert_eq!(
        calls_of(&reply),
        [r#"a:f{"n":123456789012345678901234567890}"#]
    );
    assert_eq!(shown.text, "Wait.");

    let other = read(&Messages, [br#"{"choices": []}"#.as_slice()]);
    assert_eq!(other.unwrap_err().kind(), ErrorKind::NotAReply);
}

#[test]
fn a_reply_that_is_not_whole_is_never_complete() {
    for (reason, expected) in [
        ("stop_sequence", Finish::Complete),
        ("max_tokens", Finish::Length),
        ("model_context_window_exceeded", Finish::Length),
        ("refusal", Finish::Refused("No.".into())),
        (
            "schema_enforcement_failed",
            Finish::Refused("it could not keep to the schema".into()),
        ),
    ] {
        let (reply, _) = messages(&[text(0, "No."), stop(reason)]).unwrap();
        assert_eq!(reply.finish, expected);
    }
    let first = begin(json!({ "id": "a", "stop_reason": "end_turn" }));
    let second = begin(json!({ "id": "b" }));
    for cut in [
        vec![first.clone(), text(0, "a")],
        vec![first, text(0, "a"), second, text(0, "b"), stop("end_turn")],
    ] {
        assert_eq!(messages(&cut).unwrap_err().kind(), ErrorKind::Cut);
    }
}

#[test]
fn an_error_event_is_retried_only_if_it_may_pass() {
    for (kind, is_retryable) in [
        ("overloaded_error", true),
        ("api_error", true),
        ("invalid_request_error", false),
    ] {
        let event = json!({ "type": "error", "error": { "type": kind, "message": "boom" } });
        let error = messages(&[text(0, "a"), event]).unwrap_err();
        assert_eq!(error.is_retryable(), is_retryable, "{kind}");
        assert!(error.describe(&Masker::default()).ends_with(": boom"));
    }
}
