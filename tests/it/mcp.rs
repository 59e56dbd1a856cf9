//! MCP in both directions, mostly by one atlas-tools serving another.

use std::io::Write;

use serde_json::{Value, json};

use crate::support::project::Running;
use crate::support::{Project, Reply, WEATHER, answer, call, is_running, tool, wait_until};

const SERVER: &str =
    "[mcp.s]\ncommand = 'echo $$ > server; exec atlas-tools serve --yes -t served.toml'\n";

fn project(served: &str, more: &str) -> Project {
    let project = Project::new(&format!("{SERVER}{more}"), []);
    project.write("served.toml", served);
    project
}

#[test]
fn a_servers_tools_pass_the_same_gate() {
    let project = project(
        &(tool(
            "echo ${#GH_TOKEN} ${#NPM_TOKEN} 0123456789; exit 1",
            "read_only = true",
        ) + WEATHER),
        "pass_env = ['NPM_TOKEN']",
    )
    .with("GH_TOKEN", "x")
    .with("NPM_TOKEN", "yy");
    let told = project.told_of(&[
        ("s_weather", json!({ "city": "Lagos" })),
        ("s_weather", json!({})),
        ("s_t", json!({})),
    ]);
    assert!(
        told[0] == "sunny in Lagos"
            && told[1].contains("\"city\" is a required property")
            && told[2].contains("error:\n")
            && told[2].contains("0 2 0123"),
        "{told:?}"
    );
    project.server.replies([call("s_t", json!({}))]);
    project.run("ask go").fails(5, &["--allow s_t"]);
    assert!(!is_running(&project.read("server")));
}

#[test]
fn every_command_can_use_them_and_only_those_that_need_to_start_them() {
    let tests = "[[tests]]\nname = 'remote'\ntool = 's_weather'\nargs.city = 'x'\noutput = 'sunny'\n[[tests]]\nname = 'local'\ntool = 't'\nexit_code = 0";
    let project = project(
        &(tool("true", "") + WEATHER),
        &format!("only = ['w*']\n{}{tests}", tool("true", "")),
    );
    project.server.replies([answer("a")]);
    [
        "check",
        "run t",
        "test local",
        "ask --only t go",
        "ask --no-tools go",
    ]
    .iter()
    .for_each(|line| drop(project.run(line).exits(0)));
    assert!(!project.has("server"));
    assert_eq!(
        project
            .run("tools --json")
            .json()
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| &tool["function"]["name"])
            .collect::<Vec<_>>(),
        ["t", "s_weather"]
    );
    project.run("run s_weather city=x").prints("sunny in x");
    project.run("test").exits(0);
    project
        .server
        .replies([call("s_weather", json!({ "city": "y" })), answer("a")]);
    assert_eq!(
        project.pipe("batch -y", "{\"prompt\": \"go\"}").json()["calls"][0]["output"],
        "sunny in y"
    );
}

#[test]
fn an_untrusted_file_starts_no_server() {
    let project = Project::empty();
    project.write("tools.toml", SERVER);
    project.write("served.toml", WEATHER);
    project.server.replies([answer("a")]);
    assert!(
        project
            .run("ask -y go")
            .exits(0)
            .err
            .contains("atlas-tools trust")
    );
    project
        .run("run s_weather city=x")
        .fails(2, &["atlas-tools trust"]);
    assert!(!project.has("server"));
    project.run("trust").exits(0);
    project.run("run s_weather city=x").prints("sunny in x");
}

#[test]
fn a_server_that_fails_hangs_or_dies_is_explained() {
    Project::new("[mcp.s]\ncommand = 'echo no licence >&2'", [])
        .run("tools")
        .fails(2, &["`s` did not start", "no licence"]);
    let project = project(
        &tool(
            "[ -z {{text}} ] || kill -9 $PPID; echo $$ > child; [ -n {{text}} ] || exec sleep 300",
            "",
        ),
        "timeout = 2",
    );
    let told = project.told_of(&[("s_t", json!({})), ("s_t", json!({ "text": "die" }))]);
    assert!(
        told[0].contains("timed out") && told[1].contains("outcome is unknown"),
        "{told:?}"
    );
}

#[test]
fn over_http_pages_are_joined_names_mended_and_content_described() {
    let project = Project::empty().with("SERVICE_TOKEN", "token-0123456789");
    let server = crate::support::Server::start();
    server.state().catalog = crate::support::failure(405, "");
    server.responds(|request| {
        let listed = |name: &str| json!([{ "name": name, "inputSchema": { "type": "object" } }]);
        let result = match (request["method"].as_str().unwrap(), request["params"]["cursor"].is_null()) {
            ("initialize", _) => json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "s", "version": "1" } }),
            ("tools/list", true) => json!({ "tools": listed("a.b"), "nextCursor": "more" }),
            ("tools/list", false) => json!({ "tools": listed("a/b") }),
            ("tools/call", _) => json!({ "content": [{ "type": "image", "mimeType": "image/png", "data": "AAAA" }], "structuredContent": { "n": 1 } }),
            _ => return Reply { status: 202, ..Reply::of("") },
        };
        Reply::of(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result }))
    });
    project.write(
        "web.toml",
        format!(
            "[mcp.s]\nurl = '{}'\nheaders.Authorization = 'Bearer ${{SERVICE_TOKEN}}'",
            server.url()
        ),
    );
    let listed = project.run("tools --json -t web.toml").exits(0).json();
    let second = listed[1]["function"]["name"].as_str().unwrap();
    assert!(
        listed[0]["function"]["name"] == "s_a_b" && second.starts_with("s_a_b_"),
        "{listed}"
    );
    project
        .run(&format!("run -t web.toml {second}"))
        .prints("[image, image/png, 3 bytes]\n{\"n\":1}");
    assert_eq!(
        (
            &server.last_request()["params"]["name"],
            server.state().seen[0].headers["authorization"].as_str()
        ),
        (&json!("a/b"), "Bearer token-0123456789")
    );
}

fn send(host: &mut Running, id: Option<u32>, method: &str, params: Value) {
    let mut message = json!({ "jsonrpc": "2.0", "method": method, "params": params });
    id.into_iter().for_each(|id| message["id"] = id.into());
    writeln!(host.child().stdin.as_mut().unwrap(), "{message}").unwrap();
}

#[test]
fn serve_offers_what_may_run_overlaps_reads_and_obeys_a_cancellation() {
    let project = Project::new(
        &(tool(
            "echo $$ > {{text}}; until [ -e go ]; do sleep 0.02; done; echo {{text}}",
            "read_only = true",
        ) + WEATHER),
        [],
    );
    project.run("serve").fails(2, &["--yes"]);
    let mut host = project.start("serve --allow t");
    send(
        &mut host,
        Some(0),
        "initialize",
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "h", "version": "1" } }),
    );
    send(&mut host, None, "notifications/initialized", json!({}));
    send(&mut host, Some(1), "tools/list", json!({}));
    [(2, "a"), (3, "b")].into_iter().for_each(|(id, text)| {
        send(
            &mut host,
            Some(id),
            "tools/call",
            json!({ "name": "t", "arguments": { "text": text } }),
        )
    });
    wait_until("both calls", || {
        project.read_so_far("a").ends_with('\n') && project.read_so_far("b").ends_with('\n')
    });
    send(
        &mut host,
        None,
        "notifications/cancelled",
        json!({ "requestId": 2 }),
    );
    wait_until("the cancelled call to end", || {
        !is_running(&project.read("a"))
    });
    project.write("go", "");
    wait_until("the other result", || {
        project.read("stdout").contains("\"b\\n\"")
    });
    assert_eq!(host.wait(), Some(0));
    let tools = &project.shell("cat stdout").lines()[1]["result"]["tools"];
    assert_eq!(
        (
            tools.as_array().unwrap().len(),
            &tools[0]["annotations"]["readOnlyHint"]
        ),
        (1, &json!(true))
    );
}

#[test]
fn a_waiting_call_is_tied_to_its_servers_environment() {
    let project = project(WEATHER, "env.TARGET = 'staging'");
    project
        .server
        .replies([call("s_weather", json!({ "city": "x" }))]);
    project.run("ask go").fails(5, &["env: TARGET=staging"]);
    project.write("named.toml", format!("{SERVER}env.TARGET = 'production'"));
    project.run("resume -y").fails(2, &["has changed"]);
}

#[test]
fn the_time_limit_covers_a_servers_start() {
    Project::new("[mcp.s]\ncommand = 'cat > /dev/null'", [])
        .run("ask --max-time 500ms go")
        .fails(6, &["--max-time"]);
}

#[test]
fn an_integer_is_refused_and_never_rounded() {
    let project = project(
        "[tools.t]\ndescription = 'x'\ncommand = 'echo {{n}}'\ninputs.n.type = 'integer'",
        "",
    );
    project
        .run("run s_t n=18446744073709551615")
        .prints("18446744073709551615\n");
    project
        .run("run s_t n=18446744073709551617")
        .fails(2, &["too large"]);
}

#[test]
fn a_call_outside_only_is_news_for_the_model_when_only_names_a_servers_tools() {
    let message = json!({ "tool_calls": [{ "id": "a", "function": { "name": "other", "arguments": "{}" } }] });
    let results = project(WEATHER, "")
        .pipe("run --calls -y --only s_*", message.to_string())
        .exits(0)
        .json();
    assert_eq!(
        results[0]["content"],
        "Error: there is no tool named `other`. The tools are: s_weather."
    );
}
