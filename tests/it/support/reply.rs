//! What a scripted server sends.

use serde_json::{Value, json};

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: String,
    pub then: Then,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    End,
    /// The connection closes inside the body.
    Cut,
    /// Nothing more comes, until the client leaves.
    Stall,
}

pub fn delta(delta: &Value) -> String {
    format!(
        "data: {}\n\n",
        json!({ "choices": [{ "index": 0, "delta": delta }] })
    )
}

/// A finish reason, 10 tokens in and 2 out, and the end of the stream.
pub fn ending(reason: &str) -> String {
    let last = json!({ "choices": [{ "finish_reason": reason }], "usage": { "prompt_tokens": 10, "completion_tokens": 2 } });
    format!("data: {last}\n\ndata: [DONE]\n\n")
}

pub fn answer(text: &str) -> Reply {
    let words = text
        .split_inclusive(' ')
        .map(|word| delta(&json!({ "content": word })));
    Reply::of(words.collect::<String>() + &ending("stop"))
}

pub fn call(name: &str, arguments: Value) -> Reply {
    calls(&[(name, arguments)])
}

/// Arguments that are a string are sent as they are.
pub fn calls(wanted: &[(&str, Value)]) -> Reply {
    let fragment = |(index, (name, arguments)): (usize, &(&str, Value))| {
        let arguments = arguments
            .as_str()
            .map_or_else(|| arguments.to_string(), str::to_owned);
        delta(
            &json!({ "tool_calls": [{ "index": index, "id": format!("id{index}"), "function": { "name": name, "arguments": arguments } }] }),
        )
    };
    Reply::of(wanted.iter().enumerate().map(fragment).collect::<String>() + &ending("tool_calls"))
}

pub fn failure(status: u16, message: &str) -> Reply {
    Reply {
        status,
        ..Reply::of(json!({ "error": { "message": message } }))
    }
    .header("retry-after-ms", "1")
}

impl Reply {
    pub fn of(body: impl ToString) -> Self {
        Self {
            status: 200,
            headers: Vec::new(),
            body: body.to_string(),
            then: Then::End,
        }
    }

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
