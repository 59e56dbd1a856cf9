//! What a scripted server sends.

use serde_json::{Value, json};

/// One HTTP response.
#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
    /// Bytes that follow `body`, and need not be text.
    pub binary: Vec<u8>,
    pub then: Then,
}

/// What the server does once it has sent the body.
#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    End,
    /// The connection closes inside the body.
    Cut,
    /// Nothing more comes, until the client leaves.
    Stall,
}

/// One event of a Chat Completions stream.
pub fn delta(delta: &Value) -> String {
    format!(
        "data: {}\n\n",
        json!({ "choices": [{ "index": 0, "delta": delta }] })
    )
}

/// A finish reason, 10 tokens in and 2 out, and the end of the stream.
pub fn ending(reason: &str) -> String {
    let usage = json!({ "prompt_tokens": 10, "completion_tokens": 2 });
    let last = json!({ "choices": [{ "finish_reason": reason }], "usage": usage });
    format!("data: {last}\n\ndata: [DONE]\n\n")
}

/// A stream that gives `text` word by word.
pub fn answer(text: &str) -> Reply {
    let words = text
        .split_inclusive(' ')
        .map(|word| delta(&json!({ "content": word })));
    Reply::of(words.collect::<String>() + &ending("stop"))
}

/// A stream with one call, whose id is `id0`.
pub fn call(name: &str, arguments: Value) -> Reply {
    calls(&[(name, arguments)])
}

/// A stream with several calls. Arguments that are a string are sent as they are.
pub fn calls(wanted: &[(&str, Value)]) -> Reply {
    let mut body = String::new();
    for (index, (name, arguments)) in wanted.iter().enumerate() {
        let arguments = match arguments {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        let function = json!({ "name": name, "arguments": arguments });
        let call = json!({ "index": index, "id": format!("id{index}"), "function": function });
        body += &delta(&json!({ "tool_calls": [call] }));
    }
    Reply::of(body + &ending("tool_calls"))
}

/// An error, which may be retried at once.
pub fn failure(status: u16, message: &str) -> Reply {
    Reply {
        status,
        ..Reply::of(json!({ "error": { "message": message } }))
    }
    .header("retry-after-ms", "1")
}

impl Reply {
    /// A 200 with this body.
    pub fn of(body: impl ToString) -> Self {
        Self {
            status: 200,
            headers: Vec::new(),
            body: body.to_string(),
            binary: Vec::new(),
            then: Then::End,
        }
    }

    /// Sets a header.
    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, value.to_owned()));
        self
    }

    /// The same stream without its ending.
    pub fn unfinished(self, then: Then) -> Self {
        let end = self
            .body
            .rfind("data: {\"choices\":[{\"finish_reason\"")
            .unwrap_or(self.body.len());
        Self {
            body: self.body[..end].to_owned(),
            then,
            ..self
        }
    }

    /// The same stream, with `delta` in front.
    pub fn after(self, first: &Value) -> Self {
        Self {
            body: delta(first) + &self.body,
            ..self
        }
    }
}
