//! Choosing a provider, and reaching it.

use serde_json::json;

use crate::support::{KEY, Project, Reply, Server, WEATHER, answer, failure};

fn key_sent(server: &Server) -> Option<String> {
    server
        .state()
        .seen
        .last()
        .expect("the server was never asked")
        .headers
        .get("authorization")
        .cloned()
}

#[test]
fn the_first_setting_that_applies_wins_and_each_gets_its_own_key() {
    let [flag, configured, openai] = [(); 3].map(|()| Server::start());
    [
        (&flag, "flag"),
        (&configured, "config"),
        (&openai, "openai"),
    ]
    .into_iter()
    .for_each(|(server, name)| server.replies([answer(name)]));
    let project = Project::new("", [answer("own")])
        .with("OPENAI_BASE_URL", openai.url())
        .with("OPENAI_API_KEY", " \"Bearer sk-openai\"\r\n");
    let config = format!(
        "provider = 'work'\n[providers.work]\nbase_url = '{}'\nmodel = 'm'\napi_key_command = ['echo', 'k']\nheaders.X-Team = 'a'\nbody.top_p = 0.5",
        configured.url()
    );
    project.write_config("config.toml", &config);
    project
        .run(&format!(
            "ask --base-url {}/chat/completions go",
            flag.url()
        ))
        .prints("flag\n");
    project.run("ask go").prints("own\n");
    assert_eq!(key_sent(&project.server), Some(format!("Bearer {KEY}")));
    let mut project = project.without_provider().with("ATLAS_BASE_URL", "");
    project.run("ask go").prints("config\n");
    project.write_config("config.toml", "");
    project.run("ask go").prints("openai\n");
    assert_eq!(
        [&flag, &configured, &openai].map(key_sent),
        [
            None,
            Some("Bearer k".into()),
            Some("Bearer sk-openai".into())
        ]
    );
    assert_eq!(
        (
            &configured.last_request()["top_p"],
            configured.state().seen[0].headers["x-team"].as_str()
        ),
        (&json!(0.5), "a")
    );
    project.env.retain(|name, _| !name.starts_with("OPENAI"));
    project.run("ask go").prints("own\n");
    assert_eq!(key_sent(&project.server), None);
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
        { "id": "c", "supported_parameters": ["tools"] },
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
        project.server.state().seen[0].path,
        "http://provider.invalid/v1/chat/completions"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn https_needs_a_certificate_that_is_trusted() {
    let [own, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    let config = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    )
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
        stated.for_each(|fact| assert!(shown.contains(fact), "{fact} is not in {shown}"));
    }
    assert!(project.server.state().seen.is_empty());
}
