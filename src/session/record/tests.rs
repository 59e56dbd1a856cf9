use super::Record;
use crate::session::Setup;
use crate::types::event::{ContextChange, Event};

/// Reads a line into the live types, and writes it again.
fn rewritten(line: &str) -> String {
    let record = match serde_json::from_str(line).unwrap() {
        Record::Setup(stored) => Record::Setup(Box::new(Setup::from(*stored).into())),
        other => Record::of_event(&other.into_event().unwrap()).unwrap(),
    };
    serde_json::to_string(&record).unwrap()
}

fn message_line(message: &str) -> String {
    format!(r#"{{"type":"message","message":{message}}}"#)
}

#[test]
fn messages_are_written_as_they_were_read() {
    for message in [
        r#"{"role":"system","content":"a","name":"b"}"#,
        r#"{"role":"developer","content":[]}"#,
        r#"{"role":"user","content":"a","given":{"words":"a"},"shared_parts":1}"#,
        r#"{"role":"user","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}"#,
        r#"{"role":"user","content":[{"type":"image_url","image_url":{"url":"u"}}]}"#,
        r#"{"role":"user","content":[{"text":"a","type":"text","cache_control":{}},7]}"#,
        r#"{"role":"assistant","text":"a","echo":{"origin":""}}"#,
        r#"{"role":"tool","tool_call_id":"c","content":"a"}"#,
        r#"{"role":"tool","tool_call_id":"c","content":"","images":[{"url":"u"}],"is_error":true}"#,
    ] {
        assert_eq!(rewritten(&message_line(message)), message_line(message));
    }
}

#[test]
fn any_content_of_an_older_log_is_read() {
    for (old, new) in [("null", "[]"), ("7", r#""7""#), ("{}", r#""{}""#)] {
        let line = |content| message_line(&format!(r#"{{"role":"user","content":{content}}}"#));
        assert_eq!(rewritten(&line(old)), line(new));
    }
}

#[test]
fn a_setup_is_written_as_it_was_read() {
    let line = concat!(
        r#"{"type":"setup","provider":{"provider":null,"base_url":null,"api_key_env":null,"#,
        r#""model":"m","api":"chat"},"folder":[47,255],"#,
        r#""recording":{"path":"/r","bytes":1,"digest":"d"},"system":null,"tools_files":["t"],"#,
        r#""no_tools":false,"only":[],"tool_choice":"auto","tuning":{"temperature":null,"#,
        r#""max_tokens":null,"reasoning_effort":null,"fields":{},"no_stream":false},"#,
        r#""schema":null,"schema_with_tools":false,"verify":{"tool":"v","approved_by":null},"#,
        r#""bounds":{"max_steps":1,"max_total_tokens":2,"max_time_ms":3,"max_cost":4.5,"#,
        r#""idle_timeout_ms":null,"retries":6,"fail_on_tool_error":true},"#,
        r#""digests":{"system":"s","tools":"t"}}"#,
    );
    assert_eq!(rewritten(line), line);
}

#[test]
fn a_change_of_context_is_stored_without_its_hint() {
    let record = Record::of_event(&Event::Context(ContextChange {
        window: 1,
        tokens: 2,
        elided: 3,
        folded: 4,
        cut: 5,
        hint: Some("raise it".into()),
    }));
    let line = r#"{"type":"context","window":1,"tokens":2,"elided":3,"folded":4,"cut":5}"#;
    assert_eq!(serde_json::to_string(&record).unwrap(), line);
    assert_eq!(rewritten(line), line);
}
