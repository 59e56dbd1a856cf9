//! Models' slips, images from tools, and the limit on cost.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Project, WEATHER, answer, call, failure, lagos, tool};

/// A tool that prints its arguments.
const SHOW: &str = r#"
[tools.show]
description = "Show the arguments"
command = ["cat"]
stdin = "{{*}}"

[tools.show.inputs]
text = { optional = true }
count = { type = "integer", optional = true }
all = { type = "boolean", optional = true }
tags = { type = "array", optional = true }
level = { enum = ["info", "error"], optional = true }
"#;

/// The start of a GIF, which is all that is looked at.
const PRINT_IMAGE: &str = r"printf 'GIF89a\1\0\1\0\0\0\0;'";

fn show_with(key: &str) -> Project {
    Project::new(&SHOW.replace("stdin =", &format!("{key}\nstdin =")), [])
}

/// A project in which each reply costs $0.12.
fn priced() -> Project {
    let project = Project::new(WEATHER, [lagos(), lagos(), answer("done")]).without_provider();
    let settings = format!(
        "[providers.paid]\nbase_url = '{}'\nprice = {{ input = 10000.0, output = 10000.0 }}",
        project.server.url()
    );
    project.write_config("config.toml", &settings);
    project
}

#[test]
fn a_think_block_does_not_break_a_schema() {
    let project = Project::new("", [answer(r#"<think> It is {hot}. </think> {"c": 31}"#)]);
    project
        .run(r#"ask --schema {"required":["c"]} go"#)
        .prints("{\"c\": 31}\n");
}

#[test]
fn a_decorated_name_is_mended_in_the_history_too_and_a_near_one_is_not() {
    let project = Project::new(WEATHER, []);
    let names = [
        " weather\n",
        "functions.weather",
        "weather<|channel|>commentary",
        "Weather",
    ];
    let told =
        project.told_of(&names.map(|name| (name, json!({ "city": name.len().to_string() }))));
    assert_eq!(told[..3], ["sunny in 9", "sunny in 17", "sunny in 28"]);
    assert!(told[3].contains("no tool named `Weather`"), "{}", told[3]);
    let request = project.server.last_request();
    let history = request["messages"][1]["tool_calls"].as_array().unwrap();
    for call in &history[..3] {
        assert_eq!(call["function"]["name"], "weather");
    }
}

#[test]
fn quoted_values_and_arguments_that_are_encoded_twice_are_unwrapped() {
    let twice = Value::from(r#"{"count": "7"}"#).to_string();
    let told = show_with("").told_of(&[
        (
            "show",
            json!({ "count": "25", "all": "true", "tags": r#"["1"]"#, "text": "007" }),
        ),
        ("show", twice.into()),
        ("show", json!({ "count": "25 or so" })),
        ("show", json!({ "all": "yes" })),
    ]);
    assert_snapshot!(told.join("\n"), @r#"
    {"count":25,"all":true,"tags":["1"],"text":"007"}
    {"count":7}
    Error: `count`: "25 or so" is not of type "integer". Nothing was run.
    Error: `all`: "yes" is not of type "boolean". Nothing was run.
    "#);
}

#[test]
fn the_rules_see_the_mended_call() {
    let rule = "[[rules]]\ntool = 'show'\nargs.count = { minimum = 10 }\naction = 'deny'";
    let replies = [
        call("functions.show", json!({ "count": "25" })),
        answer("done"),
    ];
    let project = Project::new(&format!("{SHOW}{rule}"), replies);
    let report = project.run("ask -y --json go").exits(0).json();
    assert_eq!(report["calls"][0]["arguments"], json!({ "count": 25 }));
    assert_eq!(report["calls"][0]["status"], "declined");
}

#[test]
fn an_empty_optional_input_is_absent_only_for_a_tool_that_reads() {
    let blanks = [("show", json!({ "level": "", "count": "", "text": "" }))];
    assert_eq!(
        show_with("read_only = true").told_of(&blanks),
        [r#"{"text":""}"#]
    );
    let told = show_with("").told_of(&blanks).concat();
    assert!(
        told.starts_with(r#"Error: `level`: "" is not one of"#),
        "{told}"
    );
}

#[test]
fn a_strict_tool_takes_the_nulls_that_its_sent_schema_demands() {
    let inputs = r#"
        [[tools.show.inputs.shape.anyOf]]
        type = "object"
        properties = { radius.type = "number", fill.type = "string" }
        required = ["radius"]
        [[tools.show.inputs.shape.anyOf]]
        type = "object"
        properties = { side.type = "number", fill.type = "string" }
        required = ["side"]
    "#;
    let tools = SHOW.replace("stdin =", "strict = true\nstdin =") + inputs;
    let project = Project::new(&tools, []);
    let arguments = json!({ "level": null, "shape": { "side": 2, "fill": null } });
    assert_eq!(
        project.told_of(&[("show", arguments)]),
        [r#"{"shape":{"side":2}}"#]
    );
    let request = project.server.last_request();
    let shape = &request["tools"][0]["function"]["parameters"]["properties"]["shape"];
    assert_eq!(shape["anyOf"][1]["required"], json!(["side", "fill"]));
}

#[test]
fn an_empty_reply_after_a_result_is_asked_for_once_more() {
    let project = Project::new(WEATHER, [lagos(), answer(""), answer("Sunny.")]);
    project.run("ask -y go").prints("Sunny.\n");
    project.server.replies([lagos(), answer("")]);
    project
        .run("ask -y go")
        .fails(4, &["answered with nothing"]);
    assert_eq!(project.server.requests().len(), 3);
}

#[test]
fn an_image_from_a_command_or_an_mcp_server_reaches_the_model() {
    let server = "[mcp.s]\ncommand = 'atlas-tools serve -y -t served.toml'";
    let project = Project::new(&tool(PRINT_IMAGE, server), []);
    project.write("served.toml", tool(PRINT_IMAGE, ""));
    for name in ["t", "s_t"] {
        project.told_of(&[(name, json!({}))]);
        let request = project.server.last_request();
        let image = &request["messages"][3]["content"][1]["image_url"]["url"];
        assert_eq!(
            image, "data:image/gif;base64,R0lGODlhAQABAAAAADs=",
            "{name}"
        );
    }
}

#[test]
fn a_server_that_refuses_the_image_gets_its_description() {
    let project = Project::new(&tool(PRINT_IMAGE, ""), []);
    project
        .server
        .responds(|request| match request["messages"][2]["content"].as_str() {
            None => call("t", json!({})),
            Some(_) if request.to_string().contains("image_url") => {
                failure(400, "this model does not support image input")
            }
            Some(told) => answer(told),
        });
    assert_snapshot!(project.run("ask -y go").exits(0).out, @"[image, image/gif, 14 bytes]");
}

#[test]
fn the_cost_limit_ends_a_run_before_its_next_call() {
    let project = priced();
    let error = project
        .run("ask -p paid -y --max-cost 0.2 go")
        .fails(6, &[])
        .err;
    assert!(
        error.contains("$0.2400 is spent, and the limit is $0.2"),
        "{error}"
    );
    assert_eq!(project.read("ran"), "Lagos\n");
    assert!(project.run("sessions show").exits(0).out.contains("$0.24"));
}

#[test]
fn a_task_may_set_the_cost_limit_and_an_option_may_raise_it() {
    let project = priced();
    project.write(
        "named.toml",
        format!("{WEATHER}[tasks.a]\nprompt = 'go'\nmax_cost = 0.1"),
    );
    project
        .run("task a -p paid -y")
        .fails(6, &["the limit is $0.1"]);
    project.run("resume -y --max-cost 1").prints("done\n");
}

#[test]
fn a_cost_limit_with_no_known_price_runs_nothing() {
    let project = Project::new(WEATHER, [lagos()]);
    assert_snapshot!(project.run("ask -y --max-cost 1 go").fails(2, &[]).err, @r"
    error: --max-cost cannot be kept, since this model's cost is not known
    hint: add `price = { input = …, output = … }` to its provider in config.toml
    hint: or use --max-total-tokens
    ");
    assert!(!project.has("ran"));
}
