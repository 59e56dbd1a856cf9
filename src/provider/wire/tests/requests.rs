//! The bodies of requests.

use std::rc::Rc;

use serde_json::{Value, json};

use crate::provider::adapt::{Adaptation, Adaptations};
use crate::provider::model::Request;
use crate::provider::wire::cache;
use crate::provider::wire::chat::{Chat, read_messages, write_messages};
use crate::provider::wire::messages::Messages;
use crate::provider::wire::protocol::Wire;
use crate::provider::wire::request::{EncodeOptions, WireRequest, merge_provider_fields};
use crate::provider::wire::responses::Responses;
use crate::types::message::{Definition, Message, RequestParams, ToolChoice};

const ORIGIN: &str = "https://x.test";

/// The history has a question with an image, two calls of which the first gives an image, and a
/// second question.
fn history() -> Vec<Rc<Message>> {
    let image = |url: &str| json!({ "type": "image_url", "image_url": { "url": url } });
    let text = |text: &str| json!({ "type": "text", "text": text });
    let call = |id: &str, arguments: &str| {
        let function = json!({ "name": "f", "arguments": arguments });
        json!({ "id": id, "function": function })
    };
    let given = json!([
        { "role": "user", "content": [text("Hi"), image("data:1")] },
        {
            "role": "assistant",
            "content": "<think>a</think>b",
            "reasoning": "hm",
            "tool_calls": [call("c1", "{}"), call("c2", "{oops")],
        },
        { "role": "tool", "tool_call_id": "c1", "content": [text("a PNG"), image("data:2")] },
        { "role": "tool", "tool_call_id": "c2", "content": "bad" },
        { "role": "user", "content": "And?" },
    ]);
    let messages = read_messages(&given.to_string(), ORIGIN).unwrap();
    messages.into_iter().map(Rc::new).collect()
}

fn write(
    wire: &dyn Wire,
    messages: &[Rc<Message>],
    params: &RequestParams,
    changes: &[Adaptation],
) -> String {
    let tool = Definition {
        name: "f".into(),
        description: "F".into(),
        parameters: json!({}),
        strict: None,
    };
    let request = Request {
        system: Some("Hush."),
        messages,
        tools: &[&tool],
        choice: &ToolChoice::Named("f".into()),
        schema: Some(&json!({})),
        text_is_final: false,
        reply_room: None,
    };
    let adaptations = changes
        .iter()
        .copied()
        .fold(Adaptations::default(), Adaptations::with);
    let options = EncodeOptions {
        origin: Some(ORIGIN),
        adaptations,
    };
    let body = wire.encode(&WireRequest {
        request,
        model: "m",
        max_output_tokens: None,
        params,
        options,
    });
    String::from_utf8(body).unwrap()
}

/// Returns the body, with a line for each field and message, folded at commas to fit the page.
fn shown(wire: &'static dyn Wire, changes: &[Adaptation]) -> String {
    let params = RequestParams {
        temperature: Some(0.5),
        max_tokens: Some(9),
        reasoning_effort: Some("low".into()),
        ..RequestParams::default()
    };
    let body = write(wire, &history(), &params, changes);
    let body: serde_json::Map<_, _> = serde_json::from_str(&body).unwrap();
    let mut lines = Vec::new();
    for (name, value) in body {
        let items = value.as_array().cloned().unwrap_or_else(|| vec![value]);
        for item in items {
            let mut line = format!("{name}: ");
            for piece in item.to_string().split_inclusive(',') {
                if line.len() + piece.len() > 96 {
                    lines.push(std::mem::replace(&mut line, "    ".into()));
                }
                line.push_str(piece);
            }
            lines.push(line);
        }
    }
    lines.join("\n")
}

#[test]
fn a_chat_body() {
    insta::assert_snapshot!(shown(&Chat, &[]), @r#"
    model: "m"
    messages: {"role":"system","content":"Hush."}
    messages: {"role":"user","content":[{"type":"text","text":"Hi"},{"type":"image_url",
        "image_url":{"url":"data:1"}}]}
    messages: {"role":"assistant","content":"<think>a</think>b","tool_calls":[{"id":"c1",
        "type":"function","function":{"name":"f","arguments":"{}"}},{"id":"c2","type":"function",
        "function":{"name":"f","arguments":"{}"}}],"reasoning":"hm"}
    messages: {"role":"tool","tool_call_id":"c1","content":"a PNG"}
    messages: {"role":"tool","tool_call_id":"c2","content":"bad"}
    messages: {"role":"user","content":[{"type":"text","text":"From the result of the call c1:"},
        {"type":"image_url","image_url":{"url":"data:2"}}]}
    messages: {"role":"user","content":"And?"}
    tools: {"type":"function","function":{"name":"f","description":"F","parameters":{}}}
    tool_choice: {"type":"function","function":{"name":"f"}}
    response_format: {"type":"json_schema","json_schema":{"name":"answer","schema":{}}}
    temperature: 0.5
    max_tokens: 9
    reasoning_effort: "low"
    stream: true
    stream_options: {"include_usage":true}
    "#);
}

#[test]
fn a_responses_body() {
    insta::assert_snapshot!(shown(&Responses, &[]), @r#"
    model: "m"
    input: {"role":"user","content":[{"type":"input_text","text":"Hi"},{"type":"input_image",
        "image_url":"data:1","detail":"auto"}]}
    input: {"type":"message","role":"assistant","content":[{"type":"output_text",
        "text":"<think>a</think>b"}]}
    input: {"type":"function_call","call_id":"c1","name":"f","arguments":"{}"}
    input: {"type":"function_call","call_id":"c2","name":"f","arguments":"{}"}
    input: {"type":"function_call_output","call_id":"c1","output":[{"type":"input_text",
        "text":"a PNG"},{"type":"input_image","image_url":"data:2","detail":"auto"}]}
    input: {"type":"function_call_output","call_id":"c2","output":"bad"}
    input: {"role":"user","content":"And?"}
    tools: {"type":"function","name":"f","description":"F","parameters":{},"strict":false}
    instructions: "Hush."
    tool_choice: {"type":"function","name":"f"}
    text: {"format":{"type":"json_schema","name":"answer","schema":{},"strict":false}}
    temperature: 0.5
    max_output_tokens: 9
    reasoning: {"effort":"low"}
    store: false
    include: "reasoning.encrypted_content"
    stream: true
    "#);
}

#[test]
fn a_messages_body() {
    insta::assert_snapshot!(shown(&Messages, &[]), @r#"
    model: "m"
    messages: {"role":"user","content":[{"type":"text","text":"Hi"},{"type":"image",
        "source":{"type":"url","url":"data:1"}}]}
    messages: {"role":"assistant","content":[{"type":"text","text":"<think>a</think>b"},
        {"type":"tool_use","id":"c1","name":"f","input":{}},{"type":"tool_use","id":"c2","name":"f",
        "input":{}}]}
    messages: {"role":"user","content":[{"type":"tool_result","tool_use_id":"c1",
        "content":[{"type":"text","text":"a PNG"},{"type":"image","source":{"type":"url",
        "url":"data:2"}}]},{"type":"tool_result","tool_use_id":"c2","content":[{"type":"text",
        "text":"bad"}]}]}
    messages: {"role":"user","content":[{"type":"text","text":"And?"}]}
    tools: {"name":"f","description":"F","input_schema":{},"cache_control":{"type":"ephemeral"}}
    system: {"type":"text","text":"Hush.","cache_control":{"type":"ephemeral"}}
    cache_control: {"type":"ephemeral"}
    max_tokens: 9
    tool_choice: {"type":"tool","name":"f"}
    output_config: {"effort":"low","format":{"type":"json_schema","schema":{}}}
    temperature: 0.5
    stream: true
    "#);
}

#[test]
fn the_image_of_a_failed_call_follows_all_the_results() {
    let mut messages = history();
    if let Some(Message::Tool { output, .. }) = Rc::get_mut(&mut messages[2]) {
        output.is_error = true;
    }
    let sent = write(&Messages, &messages, &RequestParams::default(), &[]);
    let sent: Value = serde_json::from_str(&sent).unwrap();
    let blocks = sent["messages"][2]["content"].as_array().unwrap();
    let types: Vec<_> = blocks.iter().map(|block| &block["type"]).collect();
    assert_eq!(types, ["tool_result", "tool_result", "text", "image"]);
    assert_eq!(blocks[0]["content"].as_array().unwrap().len(), 1);
}

#[test]
fn a_messages_body_has_no_system_turn_and_no_blank_text() {
    let pdf = json!({ "type": "file", "file": { "file_data": "data:application/pdf;base64,AA" } });
    let given = json!([
        { "role": "developer", "content": "Be brief." },
        { "role": "user", "content": [{ "type": "text", "text": " " }, pdf] },
        { "role": "assistant", "content": "" },
        { "role": "system", "content": "Stop." },
    ]);
    let messages = read_messages(&given.to_string(), ORIGIN).unwrap();
    let messages: Vec<_> = messages.into_iter().map(Rc::new).collect();
    let sent = write(
        &Messages,
        &messages,
        &RequestParams::default(),
        &[Adaptation::NoCacheFields],
    );
    assert!(!sent.contains("cache_control"), "{sent}");

    let sent: Value = serde_json::from_str(&sent).unwrap();
    let text = |text: &str| json!([{ "type": "text", "text": text }]);
    let source = json!({ "type": "base64", "media_type": "application/pdf", "data": "AA" });
    let expected = json!([
        { "role": "user", "content": [{ "type": "document", "source": source }] },
        { "role": "assistant", "content": text("(empty)") },
        { "role": "user", "content": text("Stop.") },
    ]);
    assert_eq!(sent["system"], text("Hush.\n\nBe brief."));
    assert_eq!(sent["messages"], expected);
}

#[test]
fn openai_gets_a_cache_key_that_outlasts_a_step() {
    let key = |origin, messages: &[Rc<Message>]| {
        let request = Request {
            system: None,
            messages,
            tools: &[],
            choice: &ToolChoice::Auto,
            schema: None,
            text_is_final: false,
            reply_room: None,
        };
        let request = WireRequest {
            request,
            model: "m",
            max_output_tokens: None,
            params: &RequestParams::default(),
            options: EncodeOptions {
                origin: Some(origin),
                ..EncodeOptions::default()
            },
        };
        let mut fields = serde_json::Map::new();
        cache::add_fields(&request, &mut fields);
        fields.remove("prompt_cache_key")
    };
    let openai = "https://api.openai.com";
    assert!(key(openai, &history()).is_some());
    assert_eq!(key(openai, &history()[..1]), key(openai, &history()));
    assert_eq!(key(ORIGIN, &history()), None);
}

#[test]
fn a_chat_body_for_a_server_that_refuses_everything() {
    use Adaptation::*;
    let changes = [
        NoStreamOptions,
        NoReasoning,
        MaxCompletionTokens,
        NoForcedChoice,
        ShortCallIds,
        AssistantAfterResults,
        SimplifySchemas,
        SchemaInPrompt,
        NoResultImages,
    ];
    insta::assert_snapshot!(shown(&Chat, &changes), @r#"
    model: "m"
    messages: {"role":"system",
        "content":"Hush.\n\nGive your answer as only JSON that meets this schema: {}"}
    messages: {"role":"user","content":[{"type":"text","text":"Hi"},{"type":"image_url",
        "image_url":{"url":"data:1"}}]}
    messages: {"role":"assistant","content":"<think>a</think>b","tool_calls":[{"id":"MynGTXiXx",
        "type":"function","function":{"name":"f","arguments":"{}"}},{"id":"WA4JCidV5",
        "type":"function","function":{"name":"f","arguments":"{}"}}]}
    messages: {"role":"tool","tool_call_id":"MynGTXiXx","content":"a PNG"}
    messages: {"role":"tool","tool_call_id":"WA4JCidV5","content":"bad"}
    messages: {"role":"assistant","content":"I have the results."}
    messages: {"role":"user","content":"And?"}
    tools: {"type":"function","function":{"name":"f","description":"F",
        "parameters":{"type":"object","properties":{}}}}
    tool_choice: "auto"
    temperature: 0.5
    max_completion_tokens: 9
    reasoning_effort: "low"
    stream: true
    "#);
}

#[test]
fn options_outrank_a_providers_body_and_set_outranks_both() {
    let object = |value: Value| value.as_object().unwrap().clone();
    let options = RequestParams {
        reasoning_effort: Some("high".into()),
        fields: object(json!({ "top_p": 1, "store": null, "model": "other", "tools": null })),
        ..RequestParams::default()
    };
    let body = object(json!({ "top_p": 0, "reasoning": { "effort": "low", "summary": "auto" } }));
    let params = merge_provider_fields(options, &body);
    let sent = write(&Responses, &[], &params, &[]);
    assert_eq!(sent.matches("\"model\"").count(), 1);
    let sent: Value = serde_json::from_str(&sent).unwrap();
    assert_eq!(
        sent["reasoning"],
        json!({ "effort": "high", "summary": "auto" })
    );
    assert_eq!(
        [&sent["top_p"], &sent["model"]],
        [&json!(1), &json!("other")]
    );
    assert_eq!([sent.get("store"), sent.get("tools")], [None, None]);
}

#[test]
fn given_messages_are_written_as_they_were_given() {
    let given = json!([
        { "role": "developer", "content": "Be brief.", "name": "ada" },
        { "role": "user", "content": [
            { "type": "text", "text": "Hi", "cache_control": { "type": "ephemeral" } },
            { "type": "image_url", "image_url": { "url": "https://x.test/a", "detail": "low" } },
            { "type": "input_audio", "input_audio": { "data": "AA" } },
        ] },
        { "role": "assistant", "content": "<think>a</think> b", "reasoning_content": "hm" },
    ]);
    let messages = read_messages(&given.to_string(), ORIGIN).unwrap();
    assert_eq!(write_messages(None, &messages, Some(ORIGIN)), given);
    let wrong = read_messages(r#"[{"role": "user", "content": 7}]"#, ORIGIN).unwrap_err();
    assert_eq!(
        wrong,
        "message 1: `content` is a string or an array of parts"
    );
}

#[test]
fn a_part_that_is_no_object_is_text_on_the_messages_wire() {
    let given = r#"[{"role": "user", "content": ["Hi", 7]}]"#;
    let message = read_messages(given, ORIGIN).unwrap().remove(0);
    let body = write(
        &Messages,
        &[Rc::new(message)],
        &RequestParams::default(),
        &[],
    );
    let body: Value = serde_json::from_str(&body).unwrap();
    assert_eq!(
        body["messages"][0]["content"],
        json!([{ "type": "text", "text": "Hi" }, { "type": "text", "text": "7" }])
    );
}
