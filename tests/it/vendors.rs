//! What single vendors need.

use serde_json::{Value, json};

use crate::messages::{stream_of, text, tool_use};
use crate::support::{KEY, Project, Reply, WEATHER, answer, failure, lagos, tool};

const MESSAGES: &str = "ask -y --api messages";

fn done() -> Reply {
    stream_of(&[text("done")], "end_turn")
}

/// A project with `a.pdf`, whose server also stands in for a preset.
fn with_pdf(preset: &str) -> Project {
    let project = Project::new(WEATHER, [answer("done")]).with("VENDOR_KEY", KEY);
    let url = project.server.url();
    let table = format!(
        "[providers.{preset}]\nbase_url = '{url}'\napi_key_env = 'VENDOR_KEY'\nmodel = 'm'"
    );
    project.write_config("config.toml", &table);
    project.write("a.pdf", b"%PDF-1.4\n\0");
    project
}

#[test]
fn a_pdf_goes_in_the_vendors_own_form() {
    for (preset, form) in [
        ("gemini", "image_url"),
        ("mistral", "document_url"),
        ("openrouter", "file"),
    ] {
        let project = with_pdf(preset);
        project
            .run(&format!("ask -p {preset} -f a.pdf go"))
            .exits(0);
        let sent = project.server.last_request().to_string();
        assert!(sent.contains(&format!(r#""type":"{form}""#)), "{sent}");
        assert!(sent.contains("data:application/pdf"), "{sent}");
    }
}

#[test]
fn a_pdf_that_cannot_be_read_is_not_sent() {
    for preset in ["groq", "ollama"] {
        let project = with_pdf(preset);
        let ask = |rest: &str| project.run(&format!("ask -p {preset} {rest}"));
        ask("--session a -f a.pdf go").fails(3, &["PDF", preset]);
        ask("--session a hello").exits(0);
        project.run("ask --session b -f a.pdf go").exits(0);
        ask("--session b again").fails(3, &["PDF", "new session"]);
    }
    let unnamed = with_pdf("groq");
    let loaded = Reply::of(json!({ "models": [] }));
    unnamed.server.state().routes.insert("/api/ps", loaded);
    unnamed
        .run(&format!("{MESSAGES} -f a.pdf go"))
        .fails(3, &["PDF", "Ollama"]);
}

#[test]
fn a_pdfs_tokens_do_not_make_text_seem_dense() {
    let call = json!({ "id": "a", "function": { "name": "t", "arguments": "{}" } });
    let counted = Reply::of(json!({
        "choices": [{ "message": { "tool_calls": [call] }, "finish_reason": "tool_calls" }],
        "usage": { "prompt_tokens": 20000, "completion_tokens": 5 },
    }));
    let uncounted = Reply::of(json!({ "choices": [{ "message": { "content": "done" } }] }));
    let project = Project::new(&tool("seq 8000", ""), [counted, uncounted]);
    project.write("a.pdf", b"%PDF-1.4\n\0");
    project
        .run("ask -y --context-window 60000 -f a.pdf go")
        .exits(0);
    assert!(project.server.told()[0].contains("\n4000\n"));
}

#[test]
fn a_turn_without_reasoning_gets_a_blank_one_where_that_is_required() {
    let missing = failure(400, "`reasoning_content` must be passed back");
    let project = Project::new(WEATHER, [lagos(), missing, answer("done")]);
    project.run("ask -y go").exits(0);
    assert_eq!(
        project.server.last_request()["messages"][1]["reasoning_content"],
        " "
    );
}

#[test]
fn the_key_goes_in_one_header_and_the_one_that_works_is_kept() {
    let call = stream_of(
        &[tool_use("a", "weather", &json!({ "city": "Lagos" }))],
        "tool_use",
    );
    let project = Project::new(WEATHER, [call, done()]);
    project.server.state().bearer = Some((KEY.into(), failure(401, "no")));
    project.run(&format!("{MESSAGES} go")).prints("done\n");
    for (index, sent) in project.server.state().seen.iter().enumerate() {
        assert_eq!(sent.headers.contains_key("x-api-key"), index == 0);
        assert_eq!(sent.headers.contains_key("authorization"), index > 0);
    }
}

#[test]
fn a_spending_limit_is_spent_credit() {
    let details = json!({ "error_code": "enforced_spend_limit_reached" });
    let body = json!({ "error": { "message": "Stop.", "details": details } });
    let project = Project::new(
        WEATHER,
        [Reply {
            status: 429,
            ..Reply::of(body)
        }],
    );
    let report = project.run("ask --json go").exits(3).json();
    assert_eq!(report["error"]["code"], "no_credit");
}

#[test]
fn a_refused_top_level_mark_moves_to_the_last_block() {
    let refusal = failure(400, "cache_control: Extra inputs are not permitted");
    let project = Project::new(WEATHER, [refusal, done()]);
    project.run(&format!("{MESSAGES} go")).exits(0);
    let sent = project.server.last_request();
    assert_eq!(sent["cache_control"], Value::Null);
    assert!(sent["tools"][0]["cache_control"].is_object());
    assert!(sent["messages"][0]["content"][0]["cache_control"].is_object());
}

#[test]
fn a_max_tokens_that_we_chose_is_at_most_what_the_window_leaves() {
    let project = Project::new(WEATHER, [done()]);
    let sent = || {
        project.server.last_request()["max_tokens"]
            .as_u64()
            .unwrap()
    };
    let ask = format!("{MESSAGES} --context-window 8000");
    project.pipe(&ask, "-".repeat(15000)).exits(0);
    assert!((2000..=4250).contains(&sent()), "{}", sent());
    project.run(&format!("{ask} --max-tokens 9000 go")).exits(0);
    assert_eq!(sent(), 9000);

    let words = "input length and `max_tokens` exceed context limit: 7000 + 8192 > 10000";
    project.server.replies([failure(400, words), done()]);
    project.run(&format!("{MESSAGES} go")).exits(0);
    assert_eq!(sent(), 3000);
}
