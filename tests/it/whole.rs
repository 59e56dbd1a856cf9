//! Nothing partial passes as whole, and concurrent work loses nothing.

use serde_json::{Value, json};

use crate::support::{Project, Reply, WEATHER, answer, call, tool};

const FILES: &str = r#"
tools.read_file.builtin = "read_file"
tools.search_files.builtin = "search_files"
tools.edit_file.builtin = "edit_file"
"#;

fn search(project: &Project, pattern: &str, path: &str) -> String {
    let arguments = json!({ "pattern": pattern, "paths": [path] });
    project.told_of(&[("search_files", arguments)]).remove(0)
}

#[test]
fn a_messages_stream_needs_a_known_reason_and_closed_blocks() {
    let start = json!({ "type": "message_start", "message": { "id": "m" } });
    let block = json!({ "type": "tool_use", "id": "a", "name": "t", "input": {} });
    let open = json!({ "type": "content_block_start", "index": 0, "content_block": block });
    let close = json!({ "type": "content_block_stop", "index": 0 });
    let reason = |it| json!({ "type": "message_delta", "delta": { "stop_reason": it } });
    let stop = json!({ "type": "message_stop" });
    let (known, unknown) = (reason("tool_use"), reason("tired"));
    for events in [
        vec![&start, &open, &close, &stop],
        vec![&start, &open, &known, &stop],
        vec![&start, &open, &close, &unknown, &stop],
        vec![&start, &open, &start, &close, &known, &stop],
    ] {
        let body = String::from_iter(events.iter().map(|event| format!("data: {event}\n\n")));
        let project = Project::new(&tool("touch ran", ""), [Reply::of(body)]);
        project.run("ask --api messages -y --retries 1 go").exits(3);
        assert_eq!(project.server.requests().len(), 2);
        assert!(!project.has("ran"));
    }
}

#[test]
fn a_closing_tag_in_an_answer_ends_no_reasoning() {
    let text = "Add this line:\n</think>\nThen restart.";
    let project = Project::new(WEATHER, [answer(text)]);
    project.run("ask go").prints(&format!("{text}\n"));
}

#[test]
fn a_search_goes_past_a_nul_and_says_what_it_skips() {
    let project = Project::new(FILES, []);
    project.write(
        "a.log",
        format!("E one\n{}\0\nE two\n", "ok\n".repeat(50_000)),
    );
    assert_eq!(
        search(&project, "^E", "a.log"),
        "a.log:1:E one\na.log:50003:E two\n"
    );
    project.write("old.txt", "a\rb\r");
    assert_eq!(search(&project, "^b", "old.txt"), "old.txt:2:b\n");
    for (name, bytes, words) in [
        ("a.bin", &b"\0"[..], "a.bin, which is binary"),
        (".env", b"A=1", "an environment file"),
        ("latin.txt", b"Z\xfcrich", "1 file not in UTF-8"),
    ] {
        project.write(name, bytes);
        assert!(search(&project, "ü", name).contains(words), "{name}");
    }
    let told = project.told_of(&[("read_file", json!({ "path": "latin.txt" }))]);
    assert!(told[0].contains("not UTF-8"), "{told:?}");
}

#[test]
fn a_search_sees_masked_text_with_its_own_line_numbers() {
    let project = Project::new(FILES, []).with("DB_PASSWORD", "Zx81madeupQpw02LmNv7");
    let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7madeupmadeup0\n".repeat(3);
    let key = format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----");
    project.write("c.txt", format!("pw: Zx81madeupQpw02LmNv7\n{key}\nlast\n"));
    let guess = |start: &str| search(&project, &format!(r"^pw: ({start}|\[)"), "c.txt");
    assert_eq!(guess("Zx8"), guess("Zx9"));
    assert_eq!(search(&project, "MIIE", "c.txt"), "(no output)");
    assert_eq!(search(&project, "last", "c.txt"), "c.txt:7:last\n");
}

#[test]
fn a_gzip_body_is_read_through_all_its_members() {
    let project = Project::new("", []);
    project
        .shell("echo one | gzip > body; echo two | gzip >> body")
        .exits(0);
    let body = std::fs::read(project.write("empty", "").with_file_name("body")).unwrap();
    let url = project.server.url();
    project.write(
        "named.toml",
        format!("[tools.t]\ndescription = 'Get'\nhttp.url = '{url}/x'\nhttp.json.a = 1"),
    );
    for (bytes, code) in [(&body[..], 0), (&body[..body.len() - 6], 1)] {
        let mut reply = Reply::of("").header("content-encoding", "gzip");
        reply.binary = bytes.to_vec();
        project.server.replies([reply]);
        assert!(project.run("run t").exits(code).out.starts_with("one\n"));
    }
    project.server.replies([Reply {
        binary: body,
        ..Reply::of("").header("content-encoding", "gzip")
    }]);
    project.run("run t").prints("one\ntwo\n");
}

#[test]
fn a_job_that_keeps_printing_does_not_hold_a_call() {
    let script = "(while echo more; do sleep 0.1; done) & echo started";
    let project = Project::new(&tool(script, "timeout = '10m'"), []);
    let told = project.told_of(&[("t", json!({}))]).remove(0);
    assert!(told.contains("still holds its output open"), "{told}");
}

/// Makes one call for each row, and then answers.
fn call_once(project: &Project, make: impl Fn(&str) -> Reply + Send + Sync + 'static) {
    project
        .server
        .responds(move |request: &Value| match request["messages"].get(1) {
            None => make(request["messages"][0]["content"].as_str().unwrap()),
            Some(_) => answer("done"),
        });
}

fn rows(count: usize) -> String {
    (0..count)
        .map(|n| format!("{{\"prompt\": \"<{n}>\"}}\n"))
        .collect()
}

#[test]
fn shards_lose_no_edit() {
    let project = Project::new(FILES, []);
    project.write("rows.jsonl", rows(60));
    project.write("a.txt", rows(60));
    call_once(&project, |old| {
        call(
            "edit_file",
            json!({ "path": "a.txt", "old": old, "new": "done" }),
        )
    });
    let shards = [0, 1, 2]
        .map(|n| project.start(&format!("batch rows.jsonl -y -q -o out{n} --shard {n}/3")));
    assert_eq!(shards.map(|shard| shard.wait()), [Some(0); 3]);
    assert_eq!(project.read("a.txt").matches("done").count(), 60);
}

#[test]
fn a_batchs_commands_take_turns() {
    let project = Project::new(&tool("n=$(cat n); sleep 0.05; echo x$n > n", ""), []);
    project.write("n", "");
    call_once(&project, |_| call("t", json!({})));
    project.pipe("batch -y", rows(4)).exits(0);
    assert_eq!(project.read("n"), "xxxx\n");
}

#[test]
fn an_edit_is_bounded_and_says_if_a_link_keeps_the_old_text() {
    let project = Project::new(FILES, []);
    project.write("a.txt", "a b\n".repeat(300_000) + "end\n");
    project.shell("ln a.txt b.txt").exits(0);
    let huge = json!({ "path": "a.txt", "old": " ", "new": "x".repeat(1000), "all": true });
    let small = json!({ "path": "a.txt", "old": "end", "new": "END" });
    let told = project.told_of(&[("edit_file", huge), ("edit_file", small)]);
    assert!(told[0].contains("over the limit of 64 MiB"), "{told:?}");
    assert!(told[1].contains("Other hard links"), "{told:?}");
    assert!(project.read("a.txt").ends_with("a b\nEND\n"));
}
