//! Against real components, which `.ci/run` installs and puts on PATH.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::docs::{ROOT, blocks, clone_with_stand_ins, pages};
use crate::support::{Project, WEATHER, tool, wait_until};

/// A server that is ended with the test.
struct Daemon {
    child: Child,
    port: u16,
}

impl Daemon {
    fn start(command: impl FnOnce(u16) -> Command) -> Self {
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let daemon = Self {
            child: command(port)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
            port,
        };
        wait_until("the server", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Politely, so that Ollama ends its runner.
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_child(&self.child),
            rustix::process::Signal::TERM,
        );
        let _ = self.child.wait();
    }
}

/// The starter `weather` tool, with a stand-in for curl, and a real model.
fn with_model(kind: &str) -> (Project, Daemon) {
    let daemon = Daemon::start(|port| {
        let mut command = Command::new(format!("{ROOT}/scripts/local-model"));
        command.args([kind, &port.to_string()]);
        command
    });
    let (project, address) = (
        clone_with_stand_ins().without_provider(),
        format!("127.0.0.1:{}", daemon.port),
    );
    project.write_program(
        "bin/curl",
        "echo \"$@\" >> ran; echo '31 degrees and sunny'",
    );
    let project = if kind == "ollama" {
        project.with("OLLAMA_HOST", address)
    } else {
        project.with("ATLAS_BASE_URL", address)
    };
    wait_until("the model", || {
        project.run("models").out.contains("smollm2")
    });
    (project, daemon)
}

#[track_caller]
fn runs_the_tool_once(project: &Project, line: &str) -> String {
    project.write("ran", "");
    let out = project.shell(line).exits(0).out;
    assert_eq!(
        project
            .read("ran")
            .matches("https://wttr.in/Lagos?")
            .count(),
        1,
        "{line}: {}",
        project.read("ran")
    );
    out
}

#[track_caller]
fn answers_from_the_tool(project: &Project, line: &str) {
    let out = runs_the_tool_once(project, line);
    assert!(out.contains("31 degrees"), "{line}: {out}");
}

fn does_the_main_job(project: &Project) {
    let ask = "atlas-tools ask --yes --only weather 'weather in Lagos'";
    answers_from_the_tool(project, ask);
    answers_from_the_tool(project, &format!("{ask} --no-stream"));
    let schema = json!({ "type": "object", "properties": { "degrees": { "type": "integer" } }, "required": ["degrees"], "additionalProperties": false });
    let data = runs_the_tool_once(project, &format!("{ask} --schema '{schema}'"));
    // So small a model keeps to the form, but does not always carry the number over.
    assert!(
        serde_json::from_str::<serde_json::Value>(&data).unwrap()["degrees"].is_i64(),
        "{data}"
    );
    answers_from_the_tool(
        project,
        "echo '{\"prompt\": \"weather in Lagos\"}' | atlas-tools batch --yes --only weather | jq .answer",
    );
    let test = "[[tests]]\nname = 'picks'\nprompt = 'weather in Lagos'\nmock.weather = '31 degrees'\ncalls = [{ tool = 'weather', args.city = 'Lagos' }]\nanswer = '31'";
    project.write("tested.toml", format!("{WEATHER}{test}"));
    project.run("test -t tested.toml").exits(0);
}

#[test]
#[ignore = "needs a real model"]
fn model_on_llama_cpp() {
    let (project, daemon) = with_model("llama");
    does_the_main_job(&project);
    answers_from_the_tool(
        &project,
        "atlas-tools ask --yes --only weather --api responses 'weather in Lagos'",
    );
    let project = project
        .with(
            "OPENAI_BASE_URL",
            format!("http://127.0.0.1:{}/v1", daemon.port),
        )
        .with("OPENAI_API_KEY", "none")
        .with("ATLAS_TOOLS", "examples/airports.toml");
    let out = project
        .run_program(
            "python3",
            "examples/openai_loop.py smollm2 'airport code of Lagos' --yes",
        )
        .exits(0)
        .out;
    assert!(out.contains("LOS"), "{out}");
}

#[test]
#[ignore = "needs a real model"]
fn model_on_ollama() {
    does_the_main_job(&with_model("ollama").0);
}

#[test]
#[ignore = "needs the reference MCP servers"]
fn mcp_reference_servers() {
    let web = Daemon::start(|port| {
        let mut command = Command::new("mcp-server-everything");
        command.arg("streamableHttp").env("PORT", port.to_string());
        command
    });
    let servers = "[mcp.files]\ncommand = ['mcp-server-filesystem', '.']\n[mcp.all]\ncommand = ['mcp-server-everything', 'stdio']\n[mcp.time]\ncommand = ['mcp-server-time']";
    let project = Project::new(
        &format!(
            "{servers}\n[mcp.web]\nurl = 'http://127.0.0.1:{}/mcp'",
            web.port
        ),
        [],
    );
    let note = project.write("note.txt", "hello");
    let told = project.told_of(&[
        ("files_read_text_file", json!({ "path": note })),
        ("files_read_text_file", json!({ "path": "missing.txt" })),
        ("all_echo", json!({ "message": "one" })),
        ("all_get-tiny-image", json!({})),
        ("web_echo", json!({ "message": "two" })),
        (
            "time_convert_time",
            json!({ "source_timezone": "UTC", "time": "12:00", "target_timezone": "Africa/Lagos" }),
        ),
    ]);
    for (told, words) in told.iter().zip([
        "hello",
        "The tool reported an error",
        "Echo: one",
        "[image, image/png",
        "Echo: two",
        "T13:00:00+01:00",
    ]) {
        assert!(told.contains(words) && told.len() < 1000, "{told}");
    }
}

#[test]
#[ignore = "needs the Python `mcp` package"]
fn mcp_official_client() {
    let project = Project::new(&tool("printf 'got %s' {{text}}", "read_only = true"), []);
    let client = r#"
import asyncio
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

async def main():
    server = StdioServerParameters(command="atlas-tools", args=["serve", "--yes", "--tools", "named.toml"])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        listed = (await session.list_tools()).model_dump(by_alias=True)["tools"]
        print([(tool["name"], tool["annotations"]["readOnlyHint"]) for tool in listed])
        for text in ("a b", 7):
            result = (await session.call_tool("t", {"text": text})).model_dump(by_alias=True)
            print(result["isError"], result["content"][0]["text"][:7])

asyncio.run(main())
"#;
    project.write("client.py", client);
    project
        .run_program("python3", "client.py")
        .prints("[('t', True)]\nFalse got a b\nTrue Error: \n");
}

#[test]
#[ignore = "needs actionlint"]
fn workflows_pass_actionlint() {
    let project = Project::empty();
    let in_docs: Vec<_> = pages()
        .iter()
        .flat_map(|page| blocks(page))
        .filter(|(_, text)| text.contains("\njobs:\n"))
        .collect();
    assert_eq!(in_docs.len(), 2);
    in_docs
        .iter()
        .enumerate()
        .for_each(|(at, (_, text))| drop(project.write(format!("{at}.yml"), text)));
    project
        .shell(&format!(
            "actionlint *.yml '{ROOT}'/.github/workflows/*.yml"
        ))
        .prints("");
}
