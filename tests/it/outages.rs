//! A long run through a provider's outages and limits.

use serde_json::{Value, json};

use crate::support::{Project, Reply, Server, answer, call, failure};

const PAGE: &str = "[tools.page]\ndescription = 'Read a page'\ncommand = 'seq {{n}}'\n\
    inputs.n.type = 'integer'\nconfirm = false\nread_only = true\n";

/// Sets up the provider `main` with these `settings`, and `spare` on a server of its own.
fn two_providers(settings: &str, replies: impl IntoIterator<Item = Reply>) -> (Project, Server) {
    let project = Project::new(PAGE, replies)
        .without_provider()
        .with("A_KEY", "key-a-5f1c0de7")
        .with("B_KEY", "key-b-9a2b7c4d");
    let spare = Server::start();
    spare.replies([answer("spared")]);
    let config = format!(
        "provider = 'main'\n\
         [providers.main]\nbase_url = '{}'\nmodel = 'model'\napi_key_env = 'A_KEY'\n{settings}\n\
         [providers.spare]\nbase_url = '{}'\nmodel = 'other'\napi_key_env = 'B_KEY'\n",
        project.server.url(),
        spare.url()
    );
    project.write_config("config.toml", &config);
    (project, spare)
}

fn size(request: &Value) -> usize {
    request["messages"].to_string().len()
}

#[test]
fn a_fallback_takes_over_for_the_rest_of_a_run() {
    let (project, spare) =
        two_providers("", [call("page", json!({ "n": 2 })), failure(503, "down")]);
    spare.replies([call("page", json!({ "n": 3 })), answer("spared")]);
    let ran = project
        .run("ask --json -q --retries 1 --fallback spare go")
        .exits(0);
    assert_eq!(ran.json()["model"], "other");
    assert_eq!(
        ran.err,
        "the server answered 503 Service Unavailable: down; falling back to spare\n"
    );
    assert_eq!(project.server.requests().len(), 3);
    assert_eq!(spare.told(), ["1\n2\n", "1\n2\n3\n"]);
}

#[test]
fn a_fallback_takes_any_refusal_but_that_of_a_key() {
    for (status, takes_over) in [
        (402, true),
        (429, true),
        (400, true),
        (401, false),
        (403, false),
        (404, true),
    ] {
        let (project, spare) = two_providers("fallback = ['spare']", [failure(status, "no")]);
        project
            .run("ask --retries 0 go")
            .exits(if takes_over { 0 } else { 3 });
        assert_eq!(spare.requests().len(), usize::from(takes_over), "{status}");
    }
}

#[test]
fn a_fallback_is_not_used_by_tests_or_without_a_price() {
    let (project, spare) = two_providers("fallback = ['spare']", [failure(503, "down")]);
    project
        .run("ask --max-cost 1 go")
        .fails(2, &["the fallback spare has no price"]);
    project
        .run("ask --fallback spar go")
        .fails(2, &["no provider named `spar`"]);
    assert!(project.server.requests().is_empty());
    project.write(
        "named.toml",
        format!("{PAGE}[[tests]]\nname = 't'\nprompt = 'go'\nanswer = 'spared'"),
    );
    assert!(!project.run("test --retries 0").out.contains("1 passed"));
    assert!(spare.requests().is_empty());
}

#[test]
fn a_fallback_holds_for_a_batch_whose_rerun_skips_its_rows() {
    let (project, spare) = two_providers("fallback = ['spare']", [failure(503, "down")]);
    project.write(
        "rows",
        "{\"prompt\": \"a\"}\n{\"prompt\": \"b\"}\n{\"prompt\": \"c\"}\n",
    );
    let line = "batch rows -j 2 --retries 0 -o out";
    assert_eq!(
        project
            .run(line)
            .exits(0)
            .err
            .matches("falling back to spare")
            .count(),
        1
    );
    project.run(line).exits(0);
    assert!(project.server.requests().len() <= 2);
    assert_eq!(spare.requests().len(), 3);
}

#[test]
fn a_key_that_has_changed_is_fetched_once_and_masked() {
    let project = Project::new(
        "",
        [failure(401, "expired"), answer("it is key-number-2-abcdef")],
    )
    .without_provider();
    let config = |script: &str| {
        let url = project.server.url();
        format!(
            "provider = 'p'\n[providers.p]\nbase_url = '{url}'\nmodel = 'model'\napi_key_command = ['sh', '-c', '{script}']"
        )
    };
    project.write_config(
        "config.toml",
        &config("echo >> runs; echo key-number-$(grep -c ^ runs)-abcdef"),
    );
    project.run("ask go").prints("it is [masked API_KEY]\n");
    assert_eq!(project.read("runs"), "\n\n");

    project.server.replies([failure(401, "revoked")]);
    project.write_config("config.toml", &config("echo the-same-key-1234"));
    project.run("ask go").fails(3, &["revoked"]);
    assert_eq!(project.server.requests().len(), 1);
}

#[test]
fn a_refusal_that_may_be_about_size_gets_one_smaller_try() {
    for (status, words) in [
        (400, "Input too long: 9 input tokens"),
        (400, "Request payload size exceeds the limit: 9 bytes."),
        (413, ""),
        (429, "Limit 30000, Requested 61337"),
    ] {
        for (limit, code) in [(20_000, 0), (1000, 3)] {
            let project = Project::new(PAGE, []);
            project.server.responds(move |request| {
                match request["messages"].as_array().unwrap().len() {
                    1 => call("page", json!({ "n": 5000 })),
                    _ if size(request) > limit => failure(status, words),
                    _ => answer("done"),
                }
            });
            project.run("ask go").exits(code);
            assert_eq!(
                project.server.requests().len(),
                3,
                "{status} with a limit of {limit}"
            );
        }
    }
}

#[test]
fn long_arguments_are_cut_and_the_task_outlives_a_go_ahead() {
    let tools = "[tools.save]\ndescription = 'Save'\ncommand = 'wc -c'\nstdin = '{{text}}'\ninputs.text = 'Text'\nrepeatable = true";
    let mut replies = vec![answer("Shall I?")];
    replies.extend((0..18).map(|_| call("save", json!({ "text": "some words\n".repeat(2000) }))));
    replies.push(answer("done"));
    let project = Project::new(tools, replies);
    project.pipe("ask", "Never touch page 7.").exits(0);
    project
        .run("ask -c -y --context-window 2000 go ahead")
        .prints("done\n");
    let last = project.server.last_request();
    assert!(size(&last) < 10_000, "{last}");
    let first = last["messages"][0]["content"].as_str().unwrap();
    assert!(
        first.starts_with("[The user wrote earlier:]\nNever touch page 7.\n"),
        "{first}"
    );
    assert!(project.server.told().last().unwrap().starts_with("22000"));
}

#[test]
fn kept_output_lasts_as_long_as_its_session() {
    let project = Project::new(PAGE, [call("page", json!({ "n": 90_000 })), answer("long")]);
    let cache = || project.shell("find ~ -size +100k -type f").out;
    project.run("ask --no-save go").exits(0);
    assert_eq!(cache(), "");
    project
        .server
        .replies([call("page", json!({ "n": 90_000 })), answer("long")]);
    project.run("ask --session s go").exits(0);
    let search = || {
        project.server.replies([
            call(
                "read_output",
                json!({ "call": "id0", "pattern": "^45000$" }),
            ),
            answer("ok"),
        ]);
        project.run("ask --session s find").exits(0);
        project.server.told().pop().unwrap()
    };
    assert_eq!(search(), "45000:45000\n");
    let file = cache();
    std::fs::rename(file.trim(), project.folder.join("aside")).unwrap();
    assert!(search().starts_with("[The middle of this output is no longer kept"));
    std::fs::rename(project.folder.join("aside"), file.trim()).unwrap();
    project.run("sessions rm s").exits(0);
    assert_eq!(cache(), "");
}

#[test]
fn a_pdf_is_a_file_on_every_wire() {
    let project = Project::new("", [failure(404, "seen")]);
    project.write("docs/menu.pdf", b"%PDF-1.4\n\0");
    let data = "data:application/pdf;base64,JVBERi0xLjQKAA==";
    for (api, pointer, expected) in [
        (
            "chat",
            "/messages/0/content/1/file",
            json!({ "filename": "menu.pdf", "file_data": data }),
        ),
        (
            "responses",
            "/input/0/content/1",
            json!({ "type": "input_file", "filename": "menu.pdf", "file_data": data }),
        ),
        (
            "messages",
            "/messages/0/content/1/source/media_type",
            json!("application/pdf"),
        ),
    ] {
        project
            .run(&format!("ask --api {api} -f docs/menu.pdf what"))
            .exits(3);
        assert_eq!(
            project.server.last_request().pointer(pointer),
            Some(&expected),
            "{api}"
        );
    }
}

#[test]
fn reasoning_ends_at_a_closing_tag_on_a_line_of_its_own() {
    let project = Project::new("", [answer("Let me see.\n</think>\n\n391")]);
    project.run("ask go").prints("391\n");
    for text in [
        "Write `</think>` there.",
        "```\n</think>\n```\nok",
        "Use <think>\n</think>\nso.",
    ] {
        project.server.replies([answer(text)]);
        project.run("ask go").prints(&format!("{text}\n"));
    }
}

#[test]
fn the_atlas_table_applies_at_the_address_of_the_variable() {
    let project = Project::new("", [answer("ok")]);
    project.write_config("config.toml", "[providers.atlas]\nbody = { top_p = 0.5 }");
    project.run("ask go").exits(0);
    assert_eq!(project.server.last_request()["top_p"], 0.5);
}

#[test]
fn a_fallback_whose_key_command_fails_does_not_stop_the_run() {
    let broken = "[providers.broken]\nbase_url = 'http://llm.test'\napi_key_command = ['false']";
    let (project, _spare) = two_providers(broken, [answer("fine")]);
    let ran = project.run("ask --fallback broken go").exits(0);
    assert_eq!(ran.out, "fine\n");
    assert!(
        ran.err.contains("the fallback broken is left out"),
        "{}",
        ran.err
    );
}

#[test]
fn a_slow_row_does_not_reach_the_fallback_with_both_tools_and_a_schema() {
    let (project, spare) = two_providers("schema_with_tools = true\nfallback = ['spare']", []);
    let down = || failure(503, "down");
    project.server.responds(move |request| {
        // Its retry comes after the other row has been answered by the fallback.
        if request.to_string().contains("slow") {
            return down().header("retry-after-ms", "700");
        }
        down().header("retry-after-ms", "1")
    });
    spare.responds(|_| answer("{}"));
    let rows = "{\"prompt\": \"slow\"}\n{\"prompt\": \"fast\"}\n";
    project
        .pipe("batch -j 2 --retries 1 --schema {}", rows)
        .exits(0);
    assert_eq!(spare.requests().len(), 2);
    for request in spare.requests() {
        assert!(request["tools"].is_array());
        assert_eq!(request["response_format"], Value::Null);
    }
}

#[test]
fn a_refused_row_moves_only_itself_to_the_fallback() {
    let (project, spare) = two_providers("fallback = ['spare']", []);
    project
        .server
        .responds(|request| match request["messages"][0]["content"].as_str() {
            Some("odd") => failure(400, "No."),
            _ => answer("fine"),
        });
    spare.replies([call("page", json!({ "n": 1 })), answer("spared")]);
    let rows = "{\"prompt\": \"odd\"}\n{\"prompt\": \"even\"}\n";
    let results = project.pipe("batch -j 1", rows).exits(0).lines();
    let outcomes = results
        .iter()
        .map(|row| json!([row["model"], row["answer"]]));
    assert_eq!(
        Value::from_iter(outcomes),
        json!([["other", "spared"], ["model", "fine"]])
    );
    assert_eq!(project.server.requests().len(), 2);
}

#[test]
fn a_refused_question_leaves_the_session() {
    let project = Project::new(
        PAGE,
        [answer("Hello."), failure(422, "No."), answer("Fine.")],
    );
    project.run("ask --session s first").exits(0);
    project.run("ask --session s refused").exits(3);
    project.run("ask --session s third").prints("Fine.\n");
    assert!(
        !project
            .server
            .last_request()
            .to_string()
            .contains("refused")
    );
}
