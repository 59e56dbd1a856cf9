//! The `test` command.

use serde_json::json;

use crate::support::{Project, WEATHER, answer, call, failure, lagos, tool};

const TOOL_TEST: &str =
    "[[tests]]\nname = 'it <runs>'\ntool = 'weather'\nargs.city = 'Accra'\noutput = 'in Accra$'\n";
const MODEL_TEST: &str = "[[tests]]\nname = 'it is used'\nprompt = 'go'\nmock.weather = '9C'\ncalls = [{ tool = 'weather', args.city = 'Lagos' }]\nanswer = '9C'\n";

#[test]
fn a_failure_shows_expected_against_actual_in_every_report() {
    let project = Project::new(
        &[WEATHER, &TOOL_TEST.replace("in Accra", "in Lima")].concat(),
        [],
    )
    .without_provider();
    let shown = project.run("test --junit reports/junit.xml").exits(1).out;
    assert!(
        shown.contains("expected: a match for /in Lima$/\n      actual:   \"sunny in Accra\"")
            && shown.ends_with("0 passed, 1 failed\n"),
        "{shown}"
    );
    assert!(
        project
            .read("reports/junit.xml")
            .contains("name=\"it &lt;runs&gt;\"")
            && project.read("reports/junit.xml").contains("failures=\"1\"")
    );
    let report = project.run("test --json").exits(1).json();
    assert_eq!(
        json!([
            report["status"],
            report["failed"],
            report["tests"][0]["passed"]
        ]),
        json!(["failed", 1, false])
    );
    project
        .run("test walks")
        .fails(2, &["no test's name holds `walks`"]);
    assert!(project.server.state().seen.is_empty());
}

#[test]
fn models_are_compared_on_mocked_tools() {
    let project = Project::new(&[WEATHER, MODEL_TEST].concat(), []);
    project.server.responds(|request| {
        match (
            request["messages"][2]["content"].as_str(),
            request["model"] == "good",
        ) {
            (Some(told), _) => answer(told),
            (None, good) => call(
                "weather",
                json!({ "city": if good { "Lagos" } else { "Lima" } }),
            ),
        }
    });
    let shown = project.run("test --repeat 2 -m good -m poor").exits(1).out;
    assert!(
        shown.contains("good   2/2 (100%)  48 ")
            && shown.contains("poor   0/2 (0%)    48 ")
            && shown.contains("Lima"),
        "{shown}"
    );
    assert!(!project.has("ran"));
}

#[test]
fn a_models_real_calls_need_approval_and_no_calls_can_be_expected() {
    let project = Project::new(
        &format!("{WEATHER}[[tests]]\nname = 'none'\nprompt = 'go'\ncalls = []"),
        [answer("a"), lagos()],
    );
    project.run("test").exits(0);
    assert!(project.run("test").exits(1).out.contains("needs approval"));
    assert!(!project.has("ran"));
}

#[test]
fn a_recording_stands_in_for_the_model() {
    let project = Project::new(WEATHER, [lagos(), answer("Sunny.")]);
    project.run("ask -y --record lagos.jsonl go").exits(0);
    project.write(
        "named.toml",
        format!("{WEATHER}[[tests]]\nname = 'again'\nreplay = 'lagos.jsonl'\nanswer = 'Sunny'"),
    );
    assert!(
        project
            .without_provider()
            .run("test -y")
            .exits(0)
            .out
            .ends_with("1 passed, 0 failed\n")
    );
}

#[test]
fn without_a_model_the_tool_tests_run_and_the_rest_is_an_error() {
    let project = Project::new(&[WEATHER, MODEL_TEST, TOOL_TEST].concat(), []).without_provider();
    project.server.state().catalog = failure(503, "nothing here");
    assert!(
        project
            .run("test --junit junit.xml")
            .exits(2)
            .out
            .contains("1 passed")
    );
    assert!(project.read("junit.xml").contains("errors=\"1\""));
}

#[test]
fn only_narrows_the_tests_and_a_wrong_key_ends_them() {
    let project = Project::new(
        &[
            WEATHER,
            &tool("true", ""),
            "[[tests]]\nname = 't'\ntool = 't'\nexit_code = 0\n",
            MODEL_TEST,
        ]
        .concat(),
        [failure(401, "x")],
    );
    assert!(
        project
            .run("test --only t")
            .exits(0)
            .out
            .ends_with("1 passed, 0 failed\n")
    );
    project.run("test --no-tools").fails(2, &["--no-tools"]);
    project.run("test --repeat 3").exits(3);
    assert_eq!(project.server.requests().len(), 1);
}
