//! OpenTelemetry traces. The ignored tests read them with the OpenTelemetry project's own decoder.

use std::collections::HashSet;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::server::Request;
use crate::support::{KEY, Project, Reply, Server, answer, call, calls, failure, tool};

const CALLER: &str = "00-4bf92f3577b34da6a3ce929d0e0e4737-00f067aa0ba902b7-01";
const HEADER_VALUE: &str = "hcaik_01hx9q2m7v5c3b8n4d6f";
const DECODER: &str = r#"
import json, sys
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

def plain(value):
    if value.HasField("array_value"):
        return [plain(item) for item in value.array_value.values]
    return getattr(value, value.WhichOneof("value"))

for path in sys.argv[1:]:
    for group in ExportTraceServiceRequest.FromString(open(path, "rb").read()).resource_spans:
        for span in (span for scope in group.scope_spans for span in scope.spans):
            fields = {pair.key: plain(pair.value) for pair in [*group.resource.attributes, *span.attributes]}
            ids = {"trace": span.trace_id.hex(), "id": span.span_id.hex(), "parent": span.parent_span_id.hex()}
            print(json.dumps({"name": span.name, "kind": span.kind, "status": span.status.code, **ids, **fields}))
"#;
const RULES: &str = "[[rules]]\ntool = 't'\nargs = { text = 'allowed' }\naction = 'allow'\n\
    [[rules]]\ntool = 't'\nargs = { text = 'forbidden' }\naction = 'deny'\n";

fn traced(project: Project) -> (Project, Server) {
    let collector = Server::start();
    collector.state().routes.insert("/v1/traces", Reply::of(""));
    let origin = collector.url().trim_end_matches("/v1").to_owned();
    (
        project.with("OTEL_EXPORTER_OTLP_ENDPOINT", origin),
        collector,
    )
}

fn exports(collector: &Server) -> Vec<Request> {
    std::mem::take(&mut collector.state().seen)
}

fn exported_text(collector: &Server) -> String {
    String::from_iter(exports(collector).into_iter().map(|request| request.text))
}

fn decoded(project: &Project, collector: &Server) -> Vec<Value> {
    project.write("decode.py", DECODER);
    let mut line = "decode.py".to_owned();
    for (at, request) in exports(collector).into_iter().enumerate() {
        project.write(format!("{at}.pb"), request.bytes);
        line += &format!(" {at}.pb");
    }
    project.run_program("python3", &line).exits(0).lines()
}

fn with(value: &str) -> (&'static str, Value) {
    ("t", json!({ "text": value }))
}

#[test]
#[ignore = "needs opentelemetry-proto"]
fn a_run_is_one_trace_that_says_who_decided_each_call() {
    let tools = tool("echo $TRACEPARENT > span; echo {{text}}", "")
        + "\n"
        + RULES
        + "[tasks.job]\nprompt = 'Go'";
    let replies = [
        calls(&[with("allowed"), with("forbidden")]),
        calls(&[with("other")]),
    ];
    let (project, collector) = traced(Project::new(&tools, replies).with("TRACEPARENT", CALLER));
    project.run("task job --session s").exits(5);

    let spans = decoded(&project, &collector);
    let names = Vec::from_iter(spans.iter().map(|span| span["name"].as_str().unwrap()));
    let (chat, tool) = ("chat model", "execute_tool t");
    assert_eq!(names, [chat, tool, tool, chat, tool, "invoke_agent job"]);
    let (run, children) = spans.split_last().unwrap();
    assert_eq!(run["parent"], CALLER[36..52]);
    assert_eq!(run["gen_ai.conversation.id"], "s");
    assert_eq!(run["service.name"], "atlas-tools");
    assert_eq!(run["atlas_tools.status"], "needs_approval");
    for span in children {
        assert_eq!(span["trace"], CALLER[3..35]);
        assert_eq!(span["parent"], run["id"]);
    }
    assert_eq!(spans[0]["kind"], 3);
    assert_eq!(spans[0]["server.address"], "127.0.0.1");
    assert_eq!(
        spans[0]["gen_ai.response.finish_reasons"],
        json!(["tool_call"])
    );
    assert_eq!(spans[0]["gen_ai.usage.input_tokens"], 10);
    assert_eq!(run["gen_ai.usage.input_tokens"], 20);

    let statuses = [1, 2, 4].map(|at| &spans[at]["atlas_tools.call.status"]);
    assert_eq!(json!(statuses), json!(["ok", "declined", "pending"]));
    assert_eq!(spans[1]["atlas_tools.decided_by"], "rule");
    assert!(
        spans[1]["atlas_tools.rule"]
            .as_str()
            .unwrap()
            .contains("named.toml:")
    );
    assert_ne!(spans[1]["atlas_tools.rule"], spans[2]["atlas_tools.rule"]);
    assert_eq!(spans[1]["id"], project.read("span")[36..52]);
}

#[test]
#[ignore = "needs opentelemetry-proto"]
fn each_row_is_a_trace_of_its_own_and_a_failure_has_its_type() {
    let (project, collector) = traced(Project::new("", []));
    project
        .server
        .responds(|request| match request["messages"][0]["content"].as_str() {
            Some("7") => failure(400, "no"),
            _ => answer("a"),
        });
    let rows = String::from_iter((0..1500).map(|row| format!("{{\"prompt\": \"{row}\"}}\n")));
    project.pipe("batch -j 32", rows).exits(1);

    let spans = decoded(&project, &collector);
    let traces: HashSet<_> = spans.iter().map(|span| span["trace"].to_string()).collect();
    assert_eq!((spans.len(), traces.len()), (3000, 1500));
    let failed = spans.iter().filter(|span| span["status"] == 2);
    assert_eq!(
        json!(Vec::from_iter(failed.map(|span| &span["error.type"]))),
        json!(["http_error", "http_error"])
    );
}

#[test]
fn content_is_exported_only_when_asked_for_and_then_masked() {
    let replies = || [calls(&[with("Lagos")]), answer(&format!("Humid. {KEY}"))];
    let (project, collector) = traced(Project::new(&tool("echo {{text}} is warm", ""), replies()));
    let line = "ask -y -s Brief Question";
    let private = ["Brief", "Question", "Lagos is warm", "Humid"];
    project.run(line).exits(0);
    let text = exported_text(&collector);
    assert!(text.contains("execute_tool t"), "{text}");
    assert!(!private.iter().any(|word| text.contains(word)), "{text}");

    project.server.replies(replies());
    let project = project.with("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true");
    project.run(line).exits(0);
    let text = exported_text(&collector);
    assert!(private.iter().all(|word| text.contains(word)), "{text}");
    assert!(!text.contains(KEY), "{text}");
}

#[test]
fn the_exporters_headers_reach_the_collector_and_no_tool() {
    let tools = tool(
        "echo \"[$OTEL_EXPORTER_OTLP_HEADERS]\"; cat leaked; echo {{text}}",
        "",
    );
    let (project, collector) = traced(Project::new(&tools, []));
    let project = project.with(
        "OTEL_EXPORTER_OTLP_HEADERS",
        format!("x-team={HEADER_VALUE},set=production"),
    );
    project.write("leaked", format!("{HEADER_VALUE}\n"));
    let told = &project.told_of(&[with("production")])[0];
    assert!(
        told.starts_with("[]\n") && told.contains("\nproduction") && !told.contains(HEADER_VALUE),
        "{told}"
    );
    assert_eq!(exports(&collector)[0].headers["x-team"], HEADER_VALUE);
}

#[test]
fn run_exports_its_call_and_so_does_a_run_that_is_interrupted() {
    let tools = tool("echo > began; echo {{text}}; test -e quick || sleep 30", "");
    let (project, collector) = traced(Project::new(&tools, [call("t", json!({ "text": "a" }))]));
    let running = project.start("ask -y --no-stdin go");
    project.wait_for_line("began");
    assert_eq!(running.signal(Signal::TERM), Some(143));
    let text = exported_text(&collector);
    assert!(
        text.contains("invoke_agent") && text.contains("interrupted"),
        "{text}"
    );

    project.write("quick", "");
    project.run("run t text=a").prints("a\n");
    assert!(exported_text(&collector).contains("execute_tool t"));
}

#[test]
fn a_collector_that_fails_costs_one_warning() {
    let (project, collector) = traced(Project::new("", [answer("a")]));
    collector
        .state()
        .routes
        .insert("/v1/traces", failure(401, "no"));
    let ran = project.run("ask go").prints("a\n");
    assert_eq!(
        ran.err
            .matches("warning: 2 spans may not have reached")
            .count(),
        1,
        "{}",
        ran.err
    );
    exports(&collector);

    let project = project.with("OTEL_SDK_DISABLED", "true");
    assert!(!project.run("ask go").prints("a\n").err.contains("warning"));
    assert!(exports(&collector).is_empty());
}

#[test]
fn an_endpoint_that_is_no_address_is_named() {
    let project =
        Project::new("", [answer("a")]).with("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318");
    let ran = project.run("ask go").prints("a\n");
    assert!(
        ran.err
            .contains("OTEL_EXPORTER_OTLP_ENDPOINT is not an address"),
        "{}",
        ran.err
    );
}
