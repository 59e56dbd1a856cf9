//! Reading a Chat Completions reply: a test for each thing that servers are known to do.

use serde_json::{Value, json};

use super::support::{DONE, calls_of, chat, delta, events, finish, part, read};
use crate::provider::wire::chat::Chat;
use crate::provider::wire::protocol::{Completeness, StreamStatus, Wire};
use crate::provider::wire::reader::BodyReader;
use crate::secrets::Masker;
use crate::types::error::ErrorKind;
use crate::types::message::Finish;

/// Asserts that the fragments give `expected`, both in separate events and all in one.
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
            chat(body).is_err_and(|fault| fault.kind() == ErrorKind::Cut && fault.is_retryable()),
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
    let parts = json!([
        { "type": "thinking", "thinking": [{ "type": "text", "text": "hm" }] },
        { "type": "text", "text": "a" },
    ]);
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
    let usage = |tokens: u64| json!({ "usage": { "prompt_tokens": tokens, "cost": 0.5 } });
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
    let expected = json!([
        { "type": text, "index": 0, "text": "ab" },
        { "type": sealed, "index": 0, "data": "x" },
        { "type": sealed, "index": 0, "data": "y" },
    ]);
    assert_eq!(reply.message.state.fields["reasoning_details"], expected);
    assert_eq!(
        reply.usage.map(|usage| (usage.total(), usage.cost)),
        Some((7, Some(0.5)))
    );
}

#[test]
fn keep_alives_of_every_kind_are_no_progress() {
    let mut reader = BodyReader::new(Chat.assembler());
    let empty = events(&[json!({}), delta(json!({ "content": "" }))]);
    for body in [
        ": hi\n\n",
        "data: : hi\n\n",
        "data:\n\n",
        "event: ping\ndata: x\n\n",
        &empty,
    ] {
        assert_eq!(
            reader.feed(body.as_bytes()).unwrap(),
            StreamStatus::KeepAlive,
            "{body}"
        );
    }
    let thought = events(&[delta(json!({ "reasoning": "hm" }))]);
    assert_eq!(
        reader.feed(thought.as_bytes()).unwrap(),
        StreamStatus::Advanced
    );
    assert_eq!(reader.feed(DONE.as_bytes()).unwrap(), StreamStatus::End);
}

#[test]
fn a_reply_is_whole_only_if_its_finish_reason_came_last_and_outside_a_call() {
    let after = |payloads: &[&Value]| {
        let mut reader = BodyReader::new(Chat.assembler());
        for payload in payloads {
            reader
                .feed(format!("data: {payload}\n\n").as_bytes())
                .unwrap();
        }
        reader.completeness()
    };
    let text = delta(json!({ "content": "a" }));
    let half_a_call = delta(json!({ "tool_calls": [part(Some(0), Some("a"), Some("f"), "{")] }));
    let usage = json!({ "usage": { "prompt_tokens": 1 } });
    let stop = finish("stop");
    assert_eq!(after(&[&text, &usage]), Completeness::Partial);
    assert_eq!(after(&[&text, &stop]), Completeness::Finished);
    assert_eq!(after(&[&text, &stop, &usage]), Completeness::Counted);
    assert_eq!(after(&[&stop, &usage, &text]), Completeness::Partial);
    assert_eq!(after(&[&half_a_call, &stop, &usage]), Completeness::Partial);
}

#[test]
fn only_a_leading_think_block_leaves_the_answer() {
    for (written, block, answer) in [
        (
            "\n<think>a</think>\n\nb </think>",
            "\n<think>a</think>\n\n",
            "b </think>",
        ),
        ("<think>never closed", "<think>never closed", ""),
        ("use <think>a</think>", "", "use <think>a</think>"),
        (" <thinker>", "", " <thinker>"),
        (
            "<reasoning>a</reasoning> <reasoning>b</reasoning>c<reasoning>",
            "<reasoning>a</reasoning> <reasoning>b</reasoning>",
            "c<reasoning>",
        ),
        (
            "<reasoning>a</reasoning><reas",
            "<reasoning>a</reasoning>",
            "<reas",
        ),
    ] {
        let body = events(&[delta(json!({ "content": written }))]) + DONE;
        let message = chat(&body).unwrap().message;
        assert_eq!([message.think_block, message.text], [block, answer]);

        let letters: Vec<_> = written
            .chars()
            .map(|letter| delta(json!({ "content": letter })))
            .collect();
        let body = events(&letters) + DONE;
        assert_eq!(read(&Chat, [body.as_bytes()]).unwrap().1.text, answer);
    }
}
