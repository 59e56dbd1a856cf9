//! MCP servers over HTTP, which a script can make as new, as old or as odd as a test needs.

use std::sync::atomic::{AtomicBool, Ordering};

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::mcp::names;
use crate::support::{Project, Reply, Server, answer, call, failure};

/// A project whose server `s` answers as `script` says.
fn connect(script: impl Fn(&Value) -> Reply + Send + Sync + 'static) -> (Project, Server) {
    let server = Server::start();
    server.state().catalog = failure(405, "");
    server.responds(script);
    let table = "[mcp.s]\nurl = '${MCP_URL}'\nheaders.Authorization = 'Bearer ${SERVICE_TOKEN}'";
    let project = Project::new(table, [])
        .with("MCP_URL", server.url())
        .with("SERVICE_TOKEN", "token-0123456789");
    (project, server)
}

fn result(request: &Value, result: Value) -> Reply {
    Reply::of(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
}

fn listed(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

/// A server of an earlier revision, whose one tool `a` gives back its arguments.
pub fn plain(request: &Value) -> Reply {
    let answer = match request["method"].as_str().unwrap() {
        "server/discover" => return failure(400, "no session"),
        "initialize" => json!({
            "protocolVersion": "2025-06-18",
            "capabilities": { "tools": { "listChanged": true } },
            "serverInfo": { "name": "s", "version": "1" },
            "instructions": "Be brief.",
        }),
        "tools/list" => json!({ "tools": [listed("a")] }),
        "tools/call" => {
            let text = request["params"]["arguments"].to_string();
            json!({ "content": [{ "type": "text", "text": text }] })
        }
        _ => {
            return Reply {
                status: 202,
                ..Reply::of("")
            };
        }
    };
    result(request, answer)
}

#[test]
fn pages_are_joined_names_mended_and_content_described() {
    let (project, server) = connect(|request| match request["method"].as_str().unwrap() {
        "tools/list" if request["params"]["cursor"].is_null() => result(
            request,
            json!({ "tools": [listed("a.b")], "nextCursor": "more" }),
        ),
        "tools/list" => result(request, json!({ "tools": [listed("a/b")] })),
        "tools/call" => {
            let sound = json!({ "type": "audio", "mimeType": "audio/wav", "data": "AAAA" });
            result(
                request,
                json!({ "content": [sound], "structuredContent": { "n": 1 } }),
            )
        }
        _ => plain(request),
    });
    let tools = project.run("tools --json").exits(0).json();
    let names = names(&tools);
    assert_snapshot!(names.join(" "), @"s_a_b s_a_b_896902");
    project
        .run(&format!("run {}", names[1]))
        .prints("[audio, audio/wav, 3 bytes]\n{\"n\":1}");
    assert_eq!(server.last_request()["params"]["name"], "a/b");
    assert_eq!(
        server.state().seen[0].headers["authorization"],
        "Bearer token-0123456789"
    );
}

#[test]
fn a_server_that_has_no_initialize_is_discovered() {
    let (project, server) = connect(|request| match request["method"].as_str().unwrap() {
        "initialize" => failure(400, "unsupported protocol version"),
        "server/discover" => {
            let discovered = json!({
                "resultType": "complete",
                "supportedVersions": ["2026-07-28"],
                "capabilities": { "tools": {} },
                "ttlMs": 0,
                "cacheScope": "private",
            });
            result(request, discovered)
        }
        _ => plain(request),
    });
    project.run("run s_a").prints("{}");
    let requests = server.requests();
    let methods: Vec<_> = requests.iter().map(|request| &request["method"]).collect();
    assert_eq!(methods, ["server/discover", "tools/list", "tools/call"]);
    let meta = &requests[2]["params"]["_meta"];
    assert_eq!(
        meta["io.modelcontextprotocol/protocolVersion"],
        "2026-07-28"
    );
}

#[test]
fn a_server_that_refuses_discovery_is_initialized_with_an_earlier_revision() {
    let (project, server) = connect(plain);
    project.run("run s_a").prints("{}");
    assert_eq!(
        server.requests()[1]["params"]["protocolVersion"],
        "2025-11-25"
    );
}

#[test]
fn an_empty_or_repeated_cursor_ends_the_list() {
    for cursor in ["", "8"] {
        let (project, _server) =
            connect(move |request| match request["method"].as_str().unwrap() {
                "tools/list" => result(
                    request,
                    json!({ "tools": [listed("a")], "nextCursor": cursor }),
                ),
                _ => plain(request),
            });
        assert_eq!(names(&project.run("tools --json").json()), ["s_a"]);
    }
}

#[test]
fn an_errors_data_and_a_links_name_reach_the_model() {
    let (project, _server) = connect(|request| {
        match request["params"]["arguments"]["want"].as_str() {
            Some("error") => {
                let error = json!({ "code": -32042, "message": "Open it", "data": { "url": "https://x.test" } });
                Reply::of(json!({ "jsonrpc": "2.0", "id": request["id"], "error": error }))
            }
            Some(_) => {
                let link = json!({ "type": "resource_link", "name": "Plan", "uri": "doc://7" });
                result(request, json!({ "content": [link] }))
            }
            None => plain(request),
        }
    });
    let told = project.told_of(&["error", "link"].map(|want| ("s_a", json!({ "want": want }))));
    assert!(
        told[0].contains("Open it\n{\"url\":\"https://x.test\"}"),
        "{told:?}"
    );
    assert_eq!(told[1], "[resource_link, Plan, doc://7]");
}

#[test]
fn a_call_is_sent_again_with_its_state_and_a_question_is_declined() {
    let (project, server) = connect(|request| {
        let params = json!({ "mode": "url", "message": "Pay", "url": "https://x.test", "elicitationId": "1" });
        let questions = json!({ "q": { "method": "elicitation/create", "params": params } });
        let mut unfinished = match request["params"]["requestState"].as_str() {
            None if request["method"] == "tools/call" => json!({ "requestState": "1" }),
            Some("1") => json!({ "requestState": "2", "inputRequests": questions }),
            _ => return plain(request),
        };
        unfinished["resultType"] = "input_required".into();
        result(request, unfinished)
    });
    let told = project.told_of(&[("s_a", json!({}))]);
    assert!(
        told[0].starts_with("{}") && told[0].contains("Pay https://x.test"),
        "{told:?}"
    );
    let sent = &server.last_request()["params"];
    assert_eq!(sent["requestState"], "2");
    assert_eq!(
        sent["inputResponses"],
        json!({ "q": { "action": "decline" } })
    );
}

#[test]
fn a_tool_is_left_out_once_the_provider_refuses_an_inputs_name() {
    let (project, _server) = connect(|request| {
        if request["method"] != "tools/list" {
            return plain(request);
        }
        let schema = json!({ "type": "object", "properties": { "ids[]": { "type": "string" } } });
        result(
            request,
            json!({ "tools": [listed("a"), { "name": "b", "inputSchema": schema }] }),
        )
    });
    let words = "tools.1.custom.input_schema.properties: Property keys should match pattern";
    project
        .server
        .replies([failure(400, words), answer("done")]);
    let shown = project.run("ask go").prints("done\n").err;
    assert!(shown.contains("`s_b` is left out"), "{shown}");
    let requests = project.server.requests();
    assert_eq!(names(&requests[0]["tools"]), ["s_a", "s_b"]);
    assert_eq!(names(&requests[1]["tools"]), ["s_a"]);
}

#[test]
fn instructions_follow_the_system_prompt() {
    let (project, _server) = connect(plain);
    project.server.replies([answer("done")]);
    project.run("ask --system Mine. go").exits(0);
    let request = project.server.last_request();
    assert_snapshot!(request["messages"][0]["content"].as_str().unwrap(), @r"
    Mine.

    About the tools whose names begin with s_:
    Be brief.
    ");
}

#[test]
fn a_changed_list_is_offered_at_the_next_step() {
    let has_changed = AtomicBool::new(false);
    let (project, _server) = connect(move |request| match request["method"].as_str().unwrap() {
        "tools/list" if has_changed.load(Ordering::Relaxed) => {
            result(request, json!({ "tools": [listed("b")] }))
        }
        "tools/call" => {
            has_changed.store(true, Ordering::Relaxed);
            let notice = json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" });
            Reply::of(format!(
                "data: {notice}\n\ndata: {}\n\n",
                plain(request).body
            ))
        }
        _ => plain(request),
    });
    project.server.replies([
        call("s_a", json!({})),
        call("s_b", json!({})),
        answer("done"),
    ]);
    project.run("ask --allow s_* go").prints("done\n");
    let requests = project.server.requests();
    assert_eq!(names(&requests[0]["tools"]), ["s_a"]);
    assert_eq!(names(&requests[1]["tools"]), ["s_b"]);
    assert_eq!(project.server.told(), ["{}", "{}"]);
}

#[test]
fn a_schema_that_we_cannot_compile_is_left_to_its_server() {
    let (project, _server) = connect(|request| {
        if request["method"] != "tools/list" {
            return plain(request);
        }
        let schema = json!({ "type": "object", "properties": { "x": { "pattern": "(" } } });
        result(
            request,
            json!({ "tools": [{ "name": "a", "inputSchema": schema }] }),
        )
    });
    let call_with = |x: &str| call("s_a", json!({ "x": x }));
    project
        .server
        .replies([call_with("1"), call_with("2"), answer("done")]);
    let shown = project.run("ask -y go").exits(0).err;
    assert_eq!(
        shown.matches("its server alone checks its calls").count(),
        1,
        "{shown}"
    );
    assert_eq!(project.server.told(), [r#"{"x":"1"}"#, r#"{"x":"2"}"#]);
}

#[test]
fn a_wrong_address_or_token_gets_plain_words() {
    let mut errors = String::new();
    for reply in [
        failure(401, "no"),
        failure(401, "no").header("www-authenticate", "Bearer"),
        failure(307, "").header("location", "/elsewhere"),
        failure(404, ""),
        Reply::of(json!({ "hello": "world" })),
        Reply::of("<html>"),
    ] {
        let (project, _server) = connect(move |_| reply.clone());
        let error = project.run("tools").fails(2, &["named.toml:1"]).err;
        for line in error.lines().filter(|line| line.starts_with(['e', 'h'])) {
            errors += line.split(", or remove").next().unwrap();
            errors += "\n";
        }
    }
    assert_snapshot!(errors, @r"
    error: the MCP server `s` did not start: it answered 401 Unauthorized
    hint: give it a valid token in `headers`
    error: the MCP server `s` did not start: it answered 401 Unauthorized
    hint: give it a valid token in `headers`
    error: the MCP server `s` did not start: it answered 307 Temporary Redirect
    hint: only a 307 or 308 within the origin is followed; if you trust the new address, put it in `url`
    error: the MCP server `s` did not start: it answered 404 Not Found
    hint: check its `url`; most end in /mcp
    error: the MCP server `s` did not start: its answer is not one of MCP as we know it
    hint: check its `url`; most end in /mcp
    error: the MCP server `s` did not start: its answer is not one of MCP as we know it
    hint: check its `url`; most end in /mcp
    ");
}

#[test]
fn a_redirect_is_followed_only_within_the_origin() {
    let (_, other) = connect(plain);
    for (status, location, code) in [
        (307, "/moved", 0),
        (308, "/moved", 0),
        (302, "/moved", 2),
        (307, &other.url(), 2),
    ] {
        let (project, server) = connect(plain);
        let redirect = failure(status, "").header("location", location);
        server.state().routes.insert("/old", redirect);
        let project = project.with("MCP_URL", format!("http://127.0.0.1:{}/old", server.port));
        project.run("run s_a").exits(code);
        let seen = server.state().seen.clone();
        assert!(
            seen.iter()
                .all(|it| it.headers.contains_key("authorization"))
        );
    }
    assert!(other.state().seen.is_empty());
}

#[test]
fn the_older_transport_is_named() {
    for status in [400, 404, 405] {
        let (project, server) = connect(move |_| failure(status, ""));
        server.state().catalog =
            Reply::of(": hi\r\n\r\nevent: endpoint\r\ndata: /messages\r\n\r\n");
        project.run("tools").fails(2, &["older SSE transport"]);
    }
}

#[test]
fn a_renamed_tool_does_not_escape_its_restrictions() {
    for (setting, code) in [
        ("confirm = true", 5),
        ("select = '.'", 5),
        ("pinned = true", 0),
    ] {
        let (project, _server) = connect(plain);
        let table = project.read("named.toml");
        project.write(
            "named.toml",
            format!("{table}\nconfirm = false\n[mcp.s.tools.old]\n{setting}"),
        );
        project
            .server
            .replies([call("s_a", json!({})), answer("done")]);
        let shown = project.run("ask go").exits(code).err;
        assert!(shown.contains("no tool `old`"), "{shown}");
    }
}
