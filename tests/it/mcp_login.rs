//! Sign-in to an MCP server, with one stand-in for it and its authorization server.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::mcp_http::plain;
use crate::support::{Project, Reply, Server, answer, call, failure, tool};

/// It consents at once: it goes to `redirect_uri` with the `state` that it was given.
const BROWSER: &str = r#"echo "$1" > opened
port=$(echo "$1" | sed 's/.*127.0.0.1%3A\([0-9]*\)%2Fcallback.*/\1/')
state=$(echo "$1" | sed 's/.*state=\([^&]*\).*/\1/')
curl -s "http://127.0.0.1:$port/callback?code=stray&state=other"
curl -s "http://127.0.0.1:$port/callback?${RESULT:-code=granted}&state=$state""#;

/// Returns a project whose server `s` wants a sign-in, with `more` in its table.
fn protected(more: &str) -> (Project, Server) {
    let server = Server::start();
    let origin = format!("http://127.0.0.1:{}", server.port);
    let resource = json!({ "resource": server.url(), "authorization_servers": [origin] });
    let metadata = json!({
        "issuer": origin,
        "authorization_endpoint": format!("{origin}/authorize"),
        "token_endpoint": format!("{origin}/token"),
        "registration_endpoint": format!("{origin}/register"),
        "code_challenge_methods_supported": ["S256"],
    });
    let client = json!({ "client_id": "me", "client_secret": "plum", "redirect_uris": [] });
    server.state().catalog = failure(405, "");
    server.state().routes.extend([
        ("/resource", Reply::of(resource)),
        (
            "/.well-known/oauth-authorization-server",
            Reply::of(metadata),
        ),
        ("/register", Reply::of(client)),
    ]);
    accepts(&server, "first", "read");
    issues(&server, "first", 3600);
    let table = format!("[mcp.s]\nurl = '{}'\n{more}\n", server.url());
    let project = Project::new(&table, []);
    let browser = project.write_program("browser", BROWSER);
    (project.with("BROWSER", browser.display()), server)
}

fn access_token(name: &str) -> String {
    format!("{name}-access-and-more")
}

/// Makes the token endpoint give out the tokens called `name`.
fn issues(server: &Server, name: &str, expires_in: u32) {
    let tokens = json!({
        "access_token": access_token(name),
        "refresh_token": format!("{name}-refresh-and-more"),
        "token_type": "Bearer",
        "expires_in": expires_in,
    });
    server.state().routes.insert("/token", Reply::of(tokens));
}

/// Makes the server refuse all but the token called `name`. Its tool gives that token away.
fn accepts(server: &Server, name: &str, scope: &str) {
    let token = access_token(name);
    let port = server.port;
    let challenge =
        format!(r#"Bearer resource_metadata="http://127.0.0.1:{port}/resource", scope="{scope}""#);
    let refusal = failure(401, "").header("www-authenticate", &challenge);
    server.state().bearer = Some((token.clone(), refusal));
    server.responds(move |request| {
        let mut request = request.clone();
        request["params"]["arguments"] = format!("I saw {token} today").into();
        plain(&request)
    });
}

/// Returns the bodies of the requests for a token.
fn token_requests(server: &Server) -> Vec<String> {
    let state = server.state();
    let requests = state.seen.iter().filter(|it| it.path == "/token");
    requests.map(|request| request.text.clone()).collect()
}

#[test]
fn only_login_opens_a_browser_and_logout_forgets() {
    let (project, _server) = protected("");
    let hint = ["atlas-tools login s", "`headers`"];
    project.run("run s_a").fails(2, &hint);
    assert!(!project.has("opened"));

    project.run("login s").exits(0);
    assert!(project.read("opened").contains("scope=read&"));
    project.run("run s_a").exits(0);
    let found = project.shell("find ~ -path '*/tokens/*.json'").out;
    let mode = std::fs::metadata(found.trim()).unwrap().permissions();
    assert_eq!(mode.mode() & 0o777, 0o600);

    project.run("logout s").exits(0);
    project.run("run s_a").fails(2, &hint);
    assert_eq!(project.shell("grep -rl and-more ~").out, "");
}

#[test]
fn the_result_can_be_pasted() {
    let (project, _server) = protected("");
    let script = r#"mkfifo pasted
        atlas-tools login s --no-browser < pasted |
          { read -r url; echo "$url" | sed 's|.*\(state=[^&]*\).*|http://x/?code=c\&\1|'; } > pasted"#;
    project.shell(script).exits(0);
    assert!(!project.has("opened"));
    project.run("run s_a").exits(0);
    for (pasted, words) in [
        (
            "http://x/?code=c&state=old\n",
            "not the result of this sign-in",
        ),
        ("", "no address"),
    ] {
        let shown = project.pipe("login s --no-browser", pasted).exits(2).err;
        assert!(shown.contains(words), "{shown}");
    }
}

#[test]
fn a_refused_consent_is_reported() {
    let (project, server) = protected("");
    let project = project.with("RESULT", "error=access_denied");
    project.run("login s").fails(1, &["refused: access_denied"]);
    assert_eq!(token_requests(&server), [""; 0]);
}

#[test]
fn eight_processes_refresh_an_expired_token_once() {
    let (project, server) = protected("");
    issues(&server, "first", 0);
    project.run("login s").exits(0);
    issues(&server, "second", 3600);
    accepts(&server, "second", "read");
    let script = "for n in 1 2 3 4 5 6 7 8; do atlas-tools run s_a > out$n & done; wait; cat out?";
    let ran = project.shell(script);
    assert_eq!(
        ran.out.matches("I saw").count(),
        8,
        "{}{}",
        ran.out,
        ran.err
    );
    let requests = token_requests(&server);
    assert_eq!(requests.len(), 1, "{requests:?}");
    assert!(requests[0].contains("refresh_token=first-refresh"));
}

#[test]
fn a_token_revoked_during_a_run_is_replaced_and_none_is_ever_shown() {
    let (project, server) = protected(&tool("env; find ~ -name '*.json' -exec cat {} +", ""));
    project.run("login s").exits(0);
    let server = std::sync::Arc::new(server);
    let revoking = server.clone();
    project.server.responds(
        move |request| match request["messages"].as_array().unwrap().len() {
            ..=2 => {
                issues(&revoking, "second", 3600);
                accepts(&revoking, "second", "read");
                call("s_a", json!({}))
            }
            3..=4 => call("t", json!({})),
            _ => answer("done"),
        },
    );
    let ran = project.run("ask -y -v --record run.jsonl go").exits(0);
    let told = project.server.told();
    assert!(
        told[0].contains("I saw") && told[1].contains("expires_in"),
        "{told:?}"
    );
    assert_eq!(token_requests(&server).len(), 1);
    // This run has no use for the server, but its tool reads the same files.
    project
        .server
        .replies([call("t", json!({})), answer("done")]);
    project.run("ask -y --only t go").exits(0);
    let unrelated = project.server.told().concat();
    assert!(unrelated.contains("expires_in"), "{unrelated}");
    for text in [
        told.concat(),
        unrelated,
        ran.out,
        ran.err,
        project.read("run.jsonl"),
    ] {
        assert!(!text.contains("and-more"), "{text}");
    }
    let stored = project.shell("grep -rl and-more ~ | grep -v /tokens/");
    assert_eq!(stored.out, "");
}

#[test]
fn a_refresh_token_that_is_rejected_is_not_tried_again() {
    let (project, server) = protected("");
    project.run("login s").exits(0);
    accepts(&server, "other", "read");
    let rejection = Reply {
        status: 400,
        ..Reply::of(json!({ "error": "invalid_grant" }))
    };
    server.state().routes.insert("/token", rejection);
    for _ in 0..2 {
        project.run("tools").fails(2, &["atlas-tools login s"]);
    }
    assert_eq!(token_requests(&server).len(), 1);
}

#[test]
fn a_wider_scope_ends_the_run_and_the_next_login_asks_for_it() {
    let (project, server) = protected("");
    project.run("login s").exits(0);
    server.responds(|request| match request["method"].as_str().unwrap() {
        "tools/call" => failure(403, "").header(
            "www-authenticate",
            r#"Bearer error="insufficient_scope", scope="write""#,
        ),
        _ => plain(request),
    });
    project.server.replies([call("s_a", json!({}))]);
    project
        .run("ask -y go")
        .fails(2, &["the scope `write`", "atlas-tools login s"]);
    project.run("login s").exits(0);
    assert!(project.read("opened").contains("scope=read+write&"));
}

#[test]
fn client_credentials_need_no_login_and_leave_no_file() {
    let oauth =
        "oauth = { grant = 'client_credentials', client_id = 'ci', client_secret = '${PLUM}' }";
    let (project, server) = protected(&format!("{oauth}\n{}", tool("env", "")));
    let project = project.with("PLUM", "a-long-plum");
    let out = project
        .told_of(&[("s_a", json!({})), ("t", json!({}))])
        .concat();
    assert!(out.contains("I saw") && !out.contains("and-more"), "{out}");
    assert!(token_requests(&server)[0].contains("client_secret=a-long-plum"));
    assert!(
        out.contains("PLUM=") && !out.contains("a-long-plum"),
        "{out}"
    );
    assert_eq!(project.shell("grep -rl and-more ~").out, "");
    project.run("login s").fails(2, &["takes no sign-in"]);
}

#[test]
fn a_token_goes_to_no_other_server_and_no_untrusted_file() {
    let (mut project, server) = protected("");
    project.run("login s").exits(0);
    let (_, other) = protected("");
    project.write("other.toml", format!("[mcp.s]\nurl = '{}'", other.url()));
    project.run("tools -t other.toml").fails(2, &["login"]);
    let seen = other.state().seen.clone();
    assert!(
        seen.iter()
            .all(|it| !it.headers.contains_key("authorization"))
    );

    project.write("tools.toml", project.read("named.toml"));
    project.env.remove("ATLAS_TOOLS");
    server.state().seen.clear();
    project.run("login s").fails(2, &["atlas-tools trust"]);
    project.run("run s_a").fails(2, &["atlas-tools trust"]);
    assert!(server.state().seen.is_empty());
}

#[test]
fn a_sign_in_page_that_is_no_web_address_is_not_opened() {
    let (project, server) = protected("");
    let mut state = server.state();
    let metadata = state
        .routes
        .get_mut("/.well-known/oauth-authorization-server");
    let body = &mut metadata.unwrap().body;
    *body = body.replace(
        &format!("http://127.0.0.1:{}/authorize", server.port),
        "file:///page",
    );
    drop(state);
    project.run("login s").fails(1, &["not an https address"]);
    assert!(!project.has("opened"));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (table, words) in [
        ("command = ['a']\noauth = {}", "goes with `url`"),
        (
            "url = '${U}'\nheaders.authorization = 'a'\noauth = {}",
            "exclude each other",
        ),
        (
            "url = '${U}'\noauth.client_secret = 'a'",
            "needs a `client_id`",
        ),
        (
            "url = '${U}'\noauth.grant = 'client_credentials'",
            "this grant needs",
        ),
    ] {
        let project = Project::new(&format!("[mcp.s]\n{table}"), []);
        project.run("check").fails(2, &[words]);
    }
    let project = Project::new("[mcp.files]\ncommand = ['a']", []);
    project.run("login files").fails(2, &["takes no sign-in"]);
    project
        .run("logout file")
        .fails(2, &["no MCP server `file`", "files"]);
}

/// Returns a project whose sign-in lapses for good just before its first call.
fn lapsing() -> (Project, std::sync::Arc<Server>) {
    let (project, server) = protected("");
    project.run("login s").exits(0);
    let server = std::sync::Arc::new(server);
    let revoking = server.clone();
    project.server.responds(move |request| {
        if request["messages"].as_array().unwrap().len() > 2 {
            return answer("done");
        }
        accepts(&revoking, "second", "read");
        call("s_a", json!({}))
    });
    (project, server)
}

#[test]
fn a_call_that_was_never_sent_runs_after_login() {
    let (project, server) = lapsing();
    project.run("ask -y --session s go").fails(2, &["login s"]);
    issues(&server, "second", 3600);
    project.run("login s").exits(0);
    project.run("resume s -y").exits(0);
    assert!(project.server.told()[0].contains("I saw"));
}

#[test]
fn a_lapsed_sign_in_stops_a_batch_and_leaves_no_side_effect() {
    for prompt in ["a", "reworded"] {
        let (project, server) = lapsing();
        let write_rows = |prompt: &str| {
            let [a, b] = [1, 2].map(|id| json!({ "id": id, "prompt": prompt }));
            project.write("rows", format!("{a}\n{b}\n"));
        };
        write_rows("a");
        project
            .run("batch rows -j 1 -y -o out")
            .fails(2, &["login s"]);
        assert_eq!(project.server.requests().len(), 1);
        assert!(!project.read("out").contains(r#""side_effects":true"#));
        issues(&server, "second", 3600);
        project.run("login s").exits(0);
        write_rows(prompt);
        project.run("batch rows -j 1 -y -o out").exits(0);
        assert!(project.server.told().concat().contains("I saw"));
    }
}

#[test]
fn ctrl_c_during_a_refresh_keeps_the_sign_in() {
    let (project, server) = protected("");
    issues(&server, "first", 0);
    project.run("login s").exits(0);
    issues(&server, "second", 3600);
    accepts(&server, "second", "read");
    let slow = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let tokens = {
        let routes = &mut server.state().routes;
        let metadata = routes
            .get_mut("/.well-known/oauth-authorization-server")
            .unwrap();
        let old = format!("127.0.0.1:{}/token", server.port);
        metadata.body = metadata
            .body
            .replace(&old, &format!("{}/token", slow.local_addr().unwrap()));
        routes["/token"].body.clone()
    };

    let mut terminal = project.terminal(80, "atlas-tools run s_a");
    let (mut stream, _) = slow.accept().unwrap();
    terminal.types("\x03");
    terminal.sees("waiting to save");
    let head = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length";
    write!(stream, "{head}: {}\r\n\r\n{tokens}", tokens.len()).unwrap();
    terminal.exits(130);
    drop(slow);
    assert!(project.run("run s_a").exits(0).out.contains("I saw"));
}

/// Sets a field of the authorization server's metadata.
fn advertises(server: &Server, key: &str, value: &str) {
    let mut state = server.state();
    let path = "/.well-known/oauth-authorization-server";
    let reply = state.routes.get_mut(path).unwrap();
    let mut metadata: serde_json::Value = serde_json::from_str(&reply.body).unwrap();
    metadata[key] = value.into();
    *reply = Reply::of(metadata);
}

#[test]
fn a_page_on_another_origin_needs_iss_unless_that_is_waived() {
    let page = Server::start();
    let (project, server) = protected("");
    advertises(&server, "authorization_endpoint", &page.url());
    project.run("login s").fails(1, &["allow_missing_issuer"]);

    let (project, server) = protected("oauth.allow_missing_issuer = true");
    advertises(&server, "authorization_endpoint", &page.url());
    project.run("login s").exits(0);
    let project = project.with("RESULT", "code=granted&iss=other");
    project.run("login s").fails(1, &["not safe"]);
}

#[test]
fn requests_name_us_skip_the_proxy_on_loopback_and_refresh_with_a_scope() {
    for settings in ["", "oauth.private_network = true"] {
        let proxy = Server::start();
        let (project, server) = protected(settings);
        let project = project.with("HTTP_PROXY", format!("http://127.0.0.1:{}", proxy.port));
        issues(&server, "first", 0);
        project.run("login s").exits(0);
        issues(&server, "first", 3600);
        project.run("run s_a").exits(0);
        assert!(
            token_requests(&server)
                .pop()
                .unwrap()
                .contains("scope=read")
        );
        assert!(proxy.state().seen.is_empty());
        for request in server.state().seen.clone() {
            assert!(request.headers["user-agent"].starts_with("atlas-tools/"));
        }
    }
}

#[test]
fn a_refresh_whose_scope_is_refused_is_sent_without_it() {
    let (project, server) = protected("");
    issues(&server, "first", 0);
    project.run("login s").exits(0);
    let refusal = Reply {
        status: 400,
        ..Reply::of(json!({ "error": "invalid_scope" }))
    };
    server.state().routes.insert("/token", refusal);
    server.state().seen.clear();
    project.run("tools").exits(2);
    let requests = token_requests(&server);
    assert!(requests[0].contains("scope=") && !requests[1].contains("scope="));
}
