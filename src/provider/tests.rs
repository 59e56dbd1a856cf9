//! Reading a reply: a test for each thing that servers are known to do.

use serde_json::{Value, json};

use super::body::BodyReader;
use super::wire::chat::Chat;
use super::wire::responses::Responses;
use super::{ProviderError, Wire};
use crate::secrets::Masker;
use crate::types::message::{Finish, Reply};

const DONE: &str = "data: [DONE]\n\n";

fn read<'a>(
    wire: &dyn Wire,
    pieces: impl IntoIterator<Item = &'a [u8]>,
) -> Result<Reply, ProviderError> {
    let mut reader = BodyReader::new(wire.assembler());
    pieces
        .into_iter()
        .try_for_each(|piece| reader.feed(piece))?;
    reader.finish().map(|(reply, _)| reply)
}

fn chat(body: &str) -> Result<Reply, ProviderError> {
    read(&Chat, [body.as_bytes()])
}

fn events(payloads: &[Value]) -> String {
    payloads
        .iter()
        .map(|payload| format!("data: {payload}\n\n"))
        .collect()
}

fn delta(delta: Value) -> Value {
    json!({ "choices": [{ "delta": delta }] })
}

fn finish(reason: &str) -> Value {
    json!({ "choices": [{ "finish_reason": reason }] })
}

fn part(
    index: Option<i64>,
    id: Option<&str>,
    name: Option<&str>,
    arguments: impl Into<Value>,
) -> Value {
    json!({ "index": index, "id": id, "function": { "name": name, "arguments": arguments.into() } })
}

fn calls_of(reply: &Reply) -> Vec<String> {
    reply
        .message
        .calls
        .iter()
        .map(|call| format!("{}:{}{}", call.id, call.name, call.arguments))
        .collect()
}

/// Each fragment in an event of its own, and then all in one: both must give `expected`.
#[track_caller]
fn assembles(parts: &[Value], expected: &[&str]) {
    let apart: Vec<_> = parts
        .iter()
        .map(|part| delta(json!({ "tool_calls": [part] })))
        .collect();
    for payloads in [apart, vec![delta(json!({ "tool_calls": parts }))]] {
        assert_eq!(
            calls_of(&chat(&(events(&payloads) + DONE)).unwrap()),
            expected
        );
    }
}

#[test]
fn any_field_may_be_missing_or_null() {
    let nulls = delta(json!({ "content": null, "tool_calls": null, "refusal": "" }));
    let body = events(&[
        json!({}),
        json!({ "choices": null, "error": null }),
        nulls,
        delta(json!({ "content": "a" })),
    ]) + DONE;
    assert_eq!(
        chat(&body)
            .map(|reply| (reply.message.text, reply.finish))
            .unwrap(),
        ("a".into(), Finish::Complete)
    );
}

#[test]
fn an_index_is_only_a_key() {
    for index in [None, Some(-1), Some(1), Some(i64::MAX)] {
        assembles(
            &[
                part(index, Some("a"), Some("f"), "{"),
                part(index, None, None, "}"),
            ],
            &["a:f{}"],
        );
    }
    let [a, b] = [Some("a"), Some("b")];
    assembles(
        &[
            part(None, a, Some("f"), "{"),
            part(None, b, Some("g"), "{"),
            part(None, a, None, "}"),
            part(None, None, None, "}"),
        ],
        &["a:f{}", "b:g{}"],
    );
}

#[test]
fn a_new_id_starts_a_call_only_with_a_name() {
    assembles(
        &[
            part(Some(0), Some("a"), Some("f"), "{}"),
            part(Some(0), Some("b"), Some("f"), "{}"),
        ],
        &["a:f{}", "b:f{}"],
    );
    assembles(
        &[
            part(Some(0), Some("a"), Some("f"), "{"),
            part(Some(0), Some("b"), None, "}"),
        ],
        &["a:f{}"],
    );
}

#[test]
fn ids_and_names_may_be_repeated_empty_or_split() {
    let at = Some(0);
    assembles(
        &[
            part(at, Some("a"), Some("fn"), ""),
            part(at, Some("a"), Some("fn"), "{"),
            part(at, Some(""), Some(""), "}"),
        ],
        &["a:fn{}"],
    );
    assembles(
        &[
            part(at, Some("a"), Some("f"), ""),
            part(at, None, Some("n"), "{}"),
        ],
        &["a:fn{}"],
    );
}

#[test]
fn no_call_is_lost_to_a_missing_or_repeated_id() {
    assembles(
        &[
            part(Some(0), None, Some("f"), "{}"),
            part(Some(1), None, Some("f"), "{}"),
        ],
        &[":f{}", ":f{}"],
    );
    assembles(
        &[
            part(Some(0), Some("a"), Some("f"), "{}"),
            part(Some(1), Some("a"), Some("g"), "{}"),
        ],
        &["a:f{}", "a:g{}"],
    );
}

#[test]
fn arguments_always_go_back_as_an_object_in_a_string() {
    for (sent, expected) in [
        (json!(""), "{}"),
        (Value::Null, "{}"),
        (json!("null"), "{}"),
        (json!("{oops"), "{}"),
        (json!({ "a": 1 }), "{\"a\":1}"),
    ] {
        let body = events(&[delta(
            json!({ "tool_calls": [part(Some(0), Some("a"), Some("f"), sent)] }),
        )]) + DONE;
        assert_eq!(
            chat(&body).unwrap().message.calls[0].sendable_arguments(),
            expected
        );
    }
}

#[test]
fn cumulative_arguments_are_told_from_repeated_digits() {
    let more = |text: &str| part(Some(0), None, None, text);
    let first = |text: &str| part(Some(0), Some("a"), Some("f"), text);
    assembles(
        &[first("{\"n"), more("{\"n\":1"), more("{\"n\":10}")],
        &["a:f{\"n\":10}"],
    );
    assembles(
        &[first("{\"n\":1"), more("0"), more("0"), more("}")],
        &["a:f{\"n\":100}"],
    );
}

#[test]
fn a_finish_reason_does_not_end_the_reading() {
    let call = delta(json!({ "tool_calls": [part(Some(0), Some("a"), Some("f"), "{}")] }));
    assert_eq!(
        calls_of(&chat(&events(&[finish("stop"), call, finish("stop")])).unwrap()),
        ["a:f{}"]
    );
}

#[test]
fn a_stream_with_no_end_is_cut() {
    let text = events(&[delta(json!({ "content": "a" }))]);
    for body in ["", &text, &format!("{text}data: {{\"choi")] {
        assert!(
            chat(body)
                .is_err_and(|fault| fault.code().to_string() == "cut" && fault.is_worth_retrying()),
            "{body}"
        );
    }
}

#[test]
fn length_filters_and_refusals_outlast_a_later_stop() {
    let refusal = delta(json!({ "refusal": "no" }));
    for (payload, expected) in [
        (finish("length"), Finish::Length),
        (finish("content_filter"), Finish::Filtered),
        (refusal, Finish::Refused("no".into())),
    ] {
        assert_eq!(
            chat(&events(&[payload, finish("stop")])).unwrap().finish,
            expected
        );
    }
}

#[test]
fn an_error_of_any_shape_is_one_wherever_it_comes() {
    let shapes = [
        json!({ "error": { "message": "boom" } }),
        json!({ "error": "boom" }),
        json!({ "message": "boom" }),
        json!({ "detail": [{ "msg": "boom" }] }),
        json!([{ "error": { "message": "boom" } }]),
    ];
    let bodies = shapes
        .into_iter()
        .flat_map(|shape| [shape.to_string(), events(&[finish("stop"), shape]) + DONE]);
    for body in bodies.chain(["<html><style>p{}</style><p>boom</p></html>".into()]) {
        assert!(
            chat(&body).is_err_and(|fault| fault.describe(&Masker::default()).ends_with(": boom")),
            "{body}"
        );
    }
}

#[test]
fn only_text_parts_are_the_answer() {
    let parts = json!([{ "type": "thinking", "thinking": [{ "type": "text", "text": "hm" }] }, { "type": "text", "text": "a" }]);
    assert_eq!(
        chat(&(events(&[delta(json!({ "content": parts }))]) + DONE))
            .unwrap()
            .message
            .text,
        "a"
    );
}

#[test]
fn framing_makes_no_difference() {
    let chunk = json!({ "choices": [{ "delta": { "content": "a" }, "finish_reason": "stop" }] });
    let whole = json!({ "choices": [{ "message": { "content": "a" } }] });
    for body in [
        format!("\u{feff}: hello\r\n\r\ndata:{chunk}\r\n\r\n"),
        format!("data: {chunk}"),
        format!("\n\n{whole:#}"),
    ] {
        assert_eq!(chat(&body).unwrap().message.text, "a", "{body}");
    }
}

#[test]
fn reasoning_is_merged_and_the_last_usage_counts() {
    let detail = |kind: &str, field: &str, text: &str| {
        delta(json!({ "reasoning_details": [{ "type": kind, "index": 0, field: text }] }))
    };
    let usage = |tokens: u64| json!({ "usage": { "prompt_tokens": tokens, "completion_tokens": 1, "cost": 0.5 } });
    let (text, sealed) = ("reasoning.text", "reasoning.encrypted");
    let payloads = [
        detail(text, "text", "a"),
        detail(text, "text", "b"),
        detail(sealed, "data", "x"),
        detail(sealed, "data", "y"),
        usage(1),
        usage(7),
    ];
    let reply = chat(&(events(&payloads) + DONE)).unwrap();
    let expected = json!([{ "type": text, "index": 0, "text": "ab" }, { "type": sealed, "index": 0, "data": "x" }, { "type": sealed, "index": 0, "data": "y" }]);
    assert_eq!(reply.message.state.fields["reasoning_details"], expected);
    assert_eq!(
        reply.usage.map(|usage| (usage.total(), usage.cost)),
        Some((8, Some(0.5)))
    );
}

fn item(index: Option<i64>, id: &str, status: &str) -> Value {
    let item = json!({ "type": "function_call", "call_id": id, "name": "f", "arguments": "{}", "status": status });
    json!({ "type": "response.output_item.done", "output_index": index, "item": item })
}

#[test]
fn responses_are_built_from_their_finished_items() {
    let responses = |payloads: &[Value]| read(&Responses, [events(payloads).as_bytes()]);
    let end =
        |kind: &str| json!({ "type": format!("response.{kind}"), "response": { "output": [] } });
    let sorted = responses(&[
        item(Some(1), "b", "completed"),
        item(Some(0), "a", "completed"),
        end("completed"),
    ]);
    let unindexed = responses(&[
        item(None, "a", "completed"),
        item(None, "b", "completed"),
        end("completed"),
    ]);
    assert_eq!(
        [sorted, unindexed].map(|reply| calls_of(&reply.unwrap())),
        [["a:f{}", "b:f{}"]; 2]
    );
    assert_eq!(
        responses(&[item(None, "a", "incomplete"), end("incomplete")])
            .unwrap()
            .finish,
        Finish::Length
    );
    assert_eq!(
        responses(&[item(None, "a", "completed")])
            .unwrap_err()
            .code()
            .to_string(),
        "cut"
    );
    assert!(responses(&[end("failed")]).is_err());
    for error in [
        json!({ "type": "error", "message": "boom" }),
        json!({ "type": "error", "error": { "message": "boom" } }),
    ] {
        assert!(
            responses(&[error])
                .unwrap_err()
                .describe(&Masker::default())
                .ends_with("boom")
        );
    }
}

fn cut_up<'a>(text: &'a str, random: &mut fastrand::Rng) -> Vec<&'a str> {
    text.split_inclusive(|_| random.u8(..4) == 0).collect()
}

#[test]
fn any_fragmenting_and_any_split_of_the_bytes_give_the_same_message() {
    let wanted = [
        ("weather", r#"{"city":"東京 🌧","n":1000}"#),
        ("find_file", r#"{"a":{"a":"{\"a\":"}}"#),
        ("x", "{}"),
    ];
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..500 {
        let mut queues = Vec::new();
        for (index, (name, arguments)) in (0..).zip(wanted) {
            let names = cut_up(name, &mut random)
                .into_iter()
                .map(|piece| part(Some(index), Some(&format!("c{index}")), Some(piece), ""));
            let arguments = cut_up(arguments, &mut random)
                .into_iter()
                .map(|piece| part(Some(index), None, None, piece));
            queues.push(
                names
                    .chain(arguments)
                    .map(|part| delta(json!({ "tool_calls": [part] })))
                    .rev()
                    .collect::<Vec<_>>(),
            );
        }
        queues.push(
            cut_up("Let mé see", &mut random)
                .into_iter()
                .map(|piece| delta(json!({ "content": piece })))
                .rev()
                .collect(),
        );
        let mut payloads = Vec::new();
        while queues.iter().any(|queue| !queue.is_empty()) {
            payloads.extend(queues[random.usize(..4)].pop());
        }
        let body = events(&payloads) + DONE;
        let reply = read(
            &Chat,
            body.as_bytes().split_inclusive(|_| random.u8(..9) == 0),
        )
        .unwrap();
        let expected: Vec<_> = (0..)
            .zip(wanted)
            .map(|(index, (name, arguments))| format!("c{index}:{name}{arguments}"))
            .collect();
        assert_eq!(
            (calls_of(&reply), reply.message.text.as_str()),
            (expected, "Let mé see")
        );
    }
}

#[test]
fn damaged_bytes_give_a_reply_or_a_fault_that_can_be_told() {
    let call = delta(
        json!({ "content": "é", "reasoning_details": [{}], "tool_calls": [part(Some(0), Some("a"), Some("f"), "{}")] }),
    );
    let sound = events(&[
        call,
        item(Some(0), "a", "completed"),
        json!({ "type": "response.completed" }),
        finish("stop"),
    ]) + DONE;
    let (mut random, mut faults) = (fastrand::Rng::with_seed(5), 0);
    for round in 0..4000 {
        let mut bytes = sound.as_bytes()[random.usize(..8)..].to_vec();
        for _ in 0..if round % 10 == 0 { 400 } else { 2 } {
            let at = random.usize(..bytes.len());
            bytes[at] = if random.bool() {
                random.u8(..)
            } else {
                bytes[random.usize(..bytes.len())]
            };
        }
        for wire in [&Chat as &dyn Wire, &Responses] {
            faults += usize::from(
                read(wire, bytes.chunks(13))
                    .is_err_and(|fault| !fault.describe(&Masker::default()).is_empty()),
            );
        }
    }
    assert!((1000..8000).contains(&faults), "{faults}");
}
