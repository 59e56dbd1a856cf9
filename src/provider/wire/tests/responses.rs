//! Reading a Responses reply.

use serde_json::{Value, json};

use super::support::{calls_of, read, responses};
use crate::provider::wire::responses::Responses;
use crate::secrets::Masker;
use crate::types::error::ErrorKind;
use crate::types::message::Finish;

fn done(index: Option<i64>, item: Value) -> Value {
    json!({ "type": "response.output_item.done", "output_index": index, "item": item })
}

fn call(id: &str) -> Value {
    json!({ "type": "function_call", "call_id": id, "name": "f", "arguments": "{}" })
}

fn message(text: &str) -> Value {
    json!({ "type": "message", "content": [{ "type": "output_text", "text": text }] })
}

fn delta(kind: &str, text: &str) -> Value {
    json!({ "type": format!("response.{kind}.delta"), "delta": text })
}

fn end(status: &str) -> Value {
    json!({ "type": format!("response.{status}"), "response": { "output": [] } })
}

#[test]
fn calls_come_from_finished_items_in_the_order_of_their_indexes() {
    for items in [
        [
            done(Some(1), call("b")),
            done(Some(0), call("a")),
            end("completed"),
        ],
        [
            done(None, call("a")),
            done(None, call("b")),
            end("completed"),
        ],
    ] {
        let (reply, _) = responses(&items).unwrap();
        assert_eq!(calls_of(&reply), ["a:f{}", "b:f{}"]);
    }
}

#[test]
fn text_is_shown_once_whether_deltas_or_the_item_or_both_hold_it() {
    let thought = delta("reasoning_summary_text", "hm");
    let start = delta("output_text", "It \"is");
    let rest = delta("output_text", "\" hot");
    let item = done(Some(0), message("It \"is\" hot"));
    for events in [
        vec![&start, &rest, &item],
        vec![&start, &item],
        vec![&start, &rest],
        vec![&item],
    ] {
        let mut payloads = vec![thought.clone()];
        payloads.extend(events.into_iter().cloned());
        payloads.push(end("completed"));
        let (reply, shown) = responses(&payloads).unwrap();
        assert_eq!(reply.message.text, "It \"is\" hot");
        assert_eq!([shown.text, shown.reasoning], ["It \"is\" hot", "hm"]);
    }
}

#[test]
fn a_whole_body_is_read_as_a_stream_is() {
    let body = json!({
        "status": "completed",
        "output": [message("<think>hm</think>Wait."), call("a")],
        "usage": { "input_tokens": 7, "output_tokens": 3 },
    });
    let (reply, shown) = read(&Responses, body.to_string().as_bytes().chunks(5)).unwrap();
    assert_eq!(calls_of(&reply), ["a:f{}"]);
    assert_eq!(
        [reply.message.text, shown.text, shown.reasoning],
        ["Wait.", "Wait.", "hm"]
    );
    assert_eq!(reply.usage.unwrap().total(), 10);
}

#[test]
fn a_reply_that_is_not_whole_is_never_complete() {
    let (reply, _) = responses(&[done(None, call("a")), end("incomplete")]).unwrap();
    assert_eq!(reply.finish, Finish::Length);
    assert_eq!(
        responses(&[done(None, call("a"))]).unwrap_err().kind(),
        ErrorKind::Cut
    );
    assert_eq!(
        responses(&[end("failed")]).unwrap_err().kind(),
        ErrorKind::HttpError
    );
}

#[test]
fn an_error_event_may_be_flat_or_nested() {
    for event in [
        json!({ "type": "error", "message": "boom" }),
        json!({ "type": "error", "error": { "message": "boom" } }),
    ] {
        let told = responses(&[event])
            .unwrap_err()
            .describe(&Masker::default());
        assert_eq!(told, "the server reported an error: boom");
    }
}
