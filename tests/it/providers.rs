//! Choosing a provider, and reaching it.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::support::reply::delta;
use crate::support::{KEY, Project, Reply, Server, WEATHER, answer, failure};

fn header_sent(server: &Server, name: &str) -> Option<String> {
    let state = server.state();
    let last = state.seen.last().expect("the server was never asked");
    last.headers.get(name).cloned()
}

#[test]
fn each_server_gets_its_own_key_headers_and_fields() {
    let other = Server::start();
    other.replies([answer("other")]);
    let key_sent = |server| header_sent(server, "authorization");
    let project = Project::new("", [answer("own")])
        .with(
            "OPENAI_BASE_URL",
            format!("{}/chat/completions", other.url()),
        )
        .with("OPENAI_API_KEY", " \"Bearer sk-openai\"\r\n");

    project.run("ask go").prints("own\n");
    assert_eq!(
        header_sent(&project.server, "authorization"),
        Some(format!("Bearer {KEY}"))
    );
    project.run("ask -p openai go").prints("other\n");
    assert_eq!(key_sent(&other).as_deref(), Some("Bearer sk-openai"));

    let project = project.with("OPENAI_BASE_URL", "");
    project
        .run(&format!("ask --base-url {} go", other.url()))
        .prints("other\n");
    assert_eq!(key_sent(&other), None);

    let config = format!(
        "[providers.work]
        base_url = '{}'
        api_key_command = ['echo', 'k']
        headers.X-Team = 'a'
        body.top_p = 0.5",
        other.url()
    );
    project.write_config("config.toml", &config);
    project.run("ask -p work go").prints("other\n");
    assert_eq!(key_sent(&other).as_deref(), Some("Bearer k"));
    assert_eq!(header_sent(&other, "x-team").as_deref(), Some("a"));
    assert_eq!(other.last_request()["top_p"], 0.5);
}

#[test]
fn the_hint_to_list_models_names_the_folder_that_the_key_command_ran_in() {
    let project = Project::new("", [failure(404, "model_not_found")]).without_provider();
    project.write("shop/key", "k\n");
    let config = format!(
        "provider = 'work'\n[providers.work]\nbase_url = '{}'\napi_key_command = ['cat', 'key']",
        project.server.url()
    );
    project.write_config("config.toml", &config);
    let said = project.run("-C shop ask -m gone go").exits(3).err;
    let hint = said.split('`').find(|it| it.ends_with(" models")).unwrap();
    project.shell(hint).exits(0);
}

#[test]
fn a_first_run_explains_three_ways_to_a_model() {
    let project = Project::empty().without_provider();
    project.server.state().catalog = failure(503, "nothing here");
    assert!(
        project
            .run("ask go")
            .fails(2, &["ATLAS_API_KEY", "OPENAI_API_KEY", "Ollama"])
            .err
            .lines()
            .count()
            < 10
    );
    project
        .with("ATLAS_API_KEY", KEY)
        .run("ask go")
        .fails(2, &["ATLAS_BASE_URL"]);
}

#[test]
fn ollama_is_asked_which_model_takes_tools() {
    let project = Project::new(WEATHER, []).without_provider();
    project.server.state().catalog =
        Reply::of(json!({ "data": [{ "id": "plain" }, { "id": "able" }] }));
    project
        .server
        .responds(|request| match request["model"].as_str().unwrap() {
            model if request["messages"].is_array() => answer(model),
            model => Reply::of(
                json!({ "capabilities": if model == "able" { ["tools"] } else { ["completion"] } }),
            ),
        });
    project.run("ask go").prints("able\n");
}

#[test]
fn every_shape_of_catalog_is_read_and_cached() {
    let project = Project::new(WEATHER, [answer("a")]);
    project.server.state().catalog = Reply::of(json!({ "data": [
        { "id": "model", "capabilities": { "tool_calling": true } },
        { "id": "b", "capabilities": { "function_calling": false } },
        { "id": "c", "supported_features": ["tools"] },
        { "id": "d" },
    ], "models": [{ "name": "d", "capabilities": ["completion"] }] }));
    project
        .run("models")
        .prints("MODEL  TOOLS\nmodel  yes\nb      no\nc      yes\nd      unknown\n");
    project.run("ask go").exits(0);
    assert_eq!(project.server.state().seen.len(), 2);
    project
        .run("ask -m b go")
        .fails(2, &["does not take tools", "model, c"]);
    project.run("ask -m b --no-tools go").exits(0);
}

#[test]
fn a_catalog_is_read_page_by_page_until_it_repeats() {
    let project = Project::new("", []);
    let page = json!({ "data": [{ "id": "a" }], "has_more": true });
    project.server.state().catalog = Reply::of(page);
    project
        .run("models")
        .prints("MODEL  TOOLS\na      unknown\n");
    let state = project.server.state();
    let paths: Vec<_> = state.seen.iter().map(|request| &request.path).collect();
    assert_eq!(paths, ["/v1/models", "/v1/models?after_id=a"]);
}

#[test]
fn the_cost_is_the_providers_figure_or_else_comes_from_a_price() {
    let project = Project::new("", []);
    let cost = |stated: Option<f64>| {
        let usage = json!({
            "prompt_tokens": 2_000_000,
            "completion_tokens": 1_000_000,
            "prompt_cache_hit_tokens": 1_000_000,
            "cost": stated,
        });
        let text = delta(&json!({ "content": "a" }));
        let body = format!(
            "{text}data: {}\n\ndata: [DONE]\n\n",
            json!({ "usage": usage })
        );
        project.server.replies([Reply::of(body)]);
        project.run("ask --json go").exits(0).json()["usage"]["cost"].as_f64()
    };
    let list = |prompt: &str| {
        let pricing =
            json!({ "prompt": prompt, "completion": "0.000008", "input_cache_read": "0" });
        let models = json!({ "data": [{ "id": "model", "pricing": pricing }] });
        project.server.state().catalog = Reply::of(models);
        project.run("models").exits(0);
    };
    list("-1");
    assert_eq!(cost(None), None);
    list("0.000002");
    assert_eq!(cost(None), Some(10.0));
    project.write_config(
        "config.toml",
        "providers.atlas.price = { input = 1, output = 3 }",
    );
    assert_eq!(cost(None), Some(5.0));
    assert_eq!(cost(Some(0.25)), Some(0.25));
}

/// Takes one SOCKS 5 client through to `port` on loopback, whatever host it names.
fn serve_socks(mut client: TcpStream, port: u16) -> io::Result<()> {
    let mut message = [0; 512];
    let _greeting = client.read(&mut message)?;
    client.write_all(&[5, 0])?;
    let _target = client.read(&mut message)?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    let server = TcpStream::connect(("127.0.0.1", port))?;
    let mut from_client = client.try_clone()?;
    let mut to_server = server.try_clone()?;
    std::thread::spawn(move || io::copy(&mut from_client, &mut to_server));
    io::copy(&mut &server, &mut client)?;
    Ok(())
}

#[test]
fn a_socks_proxy_is_used() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::new("", [answer("a")])
        .with("ATLAS_BASE_URL", "http://provider.invalid/v1")
        .with(
            "ALL_PROXY",
            format!("socks5h://{}", proxy.local_addr().unwrap()),
        );
    let port = project.server.port;
    std::thread::spawn(move || {
        for client in proxy.incoming().flatten() {
            std::thread::spawn(move || serve_socks(client, port));
        }
    });
    project.run("ask go").prints("a\n");
    assert_eq!(
        header_sent(&project.server, "host").as_deref(),
        Some("provider.invalid")
    );
}

#[test]
fn a_key_follows_no_redirect_and_loopback_takes_no_proxy() {
    let other = Server::start();
    let project = Project::new("", [failure(307, "").header("location", &other.url())])
        .with("HTTP_PROXY", other.url())
        .with("NO_PROXY", "");
    project
        .run("ask go")
        .fails(3, &["redirects are not followed"]);
    assert!(other.state().seen.is_empty());
}

#[test]
fn other_hosts_are_reached_through_the_proxy() {
    let project =
        Project::new("", [answer("a")]).with("ATLAS_BASE_URL", "http://provider.invalid/v1");
    project.run("ask go").prints("a\n");
    assert_eq!(
        project.server.state().seen.last().unwrap().path,
        "http://provider.invalid/v1/chat/completions"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn https_needs_a_certificate_that_is_trusted() {
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "a server with no post-quantum key exchange")]
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![own.cert.der().clone()], key)
        .unwrap();
    let server = Server::with_tls(Some(config.into()));
    server.replies([answer("secure")]);
    let project = Project::new("", [])
        .with("ATLAS_BASE_URL", server.url().replace("http", "https"))
        .with("SSL_CERT_FILE", "ca.pem");
    project.write("ca.pem", other.cert.pem());
    project
        .run("ask go")
        .fails(3, &["cannot trust", "SSL_CERT_FILE"]);
    project.write("ca.pem", own.cert.pem());
    project.run("ask go").prints("secure\n");

    // The folder is read when the bundle does not suffice.
    project.write("other.pem", other.cert.pem());
    project.write("certificates/own.pem", own.cert.pem());
    server.replies([answer("from the folder")]);
    project
        .shell("SSL_CERT_FILE=other.pem SSL_CERT_DIR=certificates atlas-tools ask go")
        .prints("from the folder\n");

    let by_name = server
        .url()
        .replace("http://127.0.0.1", "https://localhost");
    let ran = project.run(&format!("ask --base-url {by_name} -m model go"));
    ran.fails(3, &["cannot trust", "localhost"]);
    project.write("ca.pem", "");
    let ran = project.run("ask go");
    ran.fails(2, &["install the system's CA certificates"]);
    project.write("named.toml", format!("[mcp.m]\nurl = '{by_name}'"));
    project.run("tools").fails(2, &["SSL_CERT_FILE"]);
}

#[test]
fn every_preset_in_the_docs_resolves_without_the_network() {
    let project = Project::empty().without_provider();
    let rows: Vec<Vec<_>> = include_str!("../../docs/providers.md")
        .lines()
        .filter(|line| line.starts_with("| `-p "))
        .map(|line| line.split('`').collect())
        .collect();
    assert_eq!(rows.len(), 11);
    for row in rows {
        let shown = project.run(&format!("check {}", row[1])).exits(0).out;
        let stated = row
            .iter()
            .skip(3)
            .step_by(2)
            .filter(|fact| !fact.contains("11434"));
        for fact in stated {
            assert!(shown.contains(fact), "{fact} is not in {shown}");
        }
    }
    assert!(project.server.state().seen.is_empty());
}
