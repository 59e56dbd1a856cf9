//! Servers that cut a prompt without a word.

use serde_json::{Value, json};

use crate::support::reply::delta;
use crate::support::{Project, Reply, answer, failure};

fn counted(prompt_tokens: usize, fingerprint: &str) -> Reply {
    let usage = json!({ "completion_tokens": 1, "prompt_tokens": prompt_tokens });
    let choices = json!([{ "finish_reason": "stop" }]);
    let last = json!({ "choices": choices, "usage": usage, "system_fingerprint": fingerprint });
    Reply::of(format!(
        "{}data: {last}\n\n",
        delta(&json!({ "content": "a" }))
    ))
}

/// An Ollama for which each byte of the last message is a token.
fn ollama(window: usize) -> Project {
    let project = Project::new("", []);
    let loaded = json!([{ "name": "model:latest", "context_length": window }]);
    project.server.state().catalog = Reply::of(json!({ "data": [], "models": loaded }));
    project.server.responds(move |request| {
        let text = request["messages"][0]["content"]
            .as_str()
            .unwrap_or_default();
        if request["stream"] == true {
            counted(text.len().min(window), "fp_ollama")
        } else if text.len() > window && request["truncate"] == false {
            failure(400, "the input length exceeds the context length")
        } else {
            Reply::of(json!({ "done": true }))
        }
    });
    project
}

fn paths(project: &Project) -> Vec<String> {
    let state = project.server.state();
    state
        .seen
        .iter()
        .map(|request| request.path.clone())
        .collect()
}

#[test]
fn ollama_is_asked_before_a_long_prompt_is_sent() {
    ollama(4096).pipe("ask", "x".repeat(4096)).prints("a\n");
    for api in ["chat", "responses"] {
        let project = ollama(4096);
        let ran = project.pipe(&format!("ask --stream --api {api}"), "x".repeat(4097));
        ran.fails(3, &["4096", "OLLAMA_CONTEXT_LENGTH"]);
        assert!(
            project
                .server
                .requests()
                .iter()
                .all(|request| request["stream"] == false)
        );
    }
}

#[test]
fn a_prompt_that_is_far_from_the_window_is_not_checked() {
    let project = ollama(32768);
    project.run("ask go").prints("a\n");
    assert_eq!(paths(&project), ["/v1/models", "/v1/chat/completions"]);
    project.pipe("ask", "x".repeat(9000)).prints("a\n");
    let is_check = |request: &Value| request["truncate"] == false;
    assert!(!project.server.requests().iter().any(is_check));
}

#[test]
fn a_low_count_is_a_cut_only_from_a_local_server_or_ollama() {
    let words = "many short words ".repeat(2000);
    let ask = |base_url: Option<&str>, reply: Reply| {
        let mut project = Project::new("", [reply]);
        if let Some(url) = base_url {
            // The project's proxy is its own server.
            project = project.with("ATLAS_BASE_URL", url);
        }
        project.pipe("ask --json", words.as_str()).json()["error"]["code"].clone()
    };
    let hosted = Some("http://provider.invalid/v1");
    assert_eq!(ask(None, counted(2000, "")), "context_too_long");
    assert_eq!(ask(hosted, counted(2000, "fp_ollama")), "context_too_long");
    assert_eq!(ask(hosted, counted(2000, "")), Value::Null);
    assert_eq!(ask(None, counted(6010, "")), Value::Null);
    assert_eq!(ask(None, counted(0, "")), Value::Null);
}

#[test]
fn text_that_makes_few_tokens_is_not_taken_for_a_cut() {
    let rules = format!("title{}{}\n", " ".repeat(200), "-".repeat(200)).repeat(100);
    Project::new("", [counted(900, "")])
        .pipe("ask", rules)
        .prints("a\n");
}

#[test]
fn a_refusal_for_length_is_not_retried() {
    let refusal = failure(500, "the request exceeds the available context size");
    let project = Project::new("", [refusal, answer("a")]);
    project.run("ask go").fails(3, &["context size"]);
    assert_eq!(project.server.requests().len(), 1);
}
