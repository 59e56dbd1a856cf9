//! The `test` command.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Project, WEATHER, answer, call, failure, lagos, tool};

const TOOL_TEST: &str =
    "[[tests]]\nname = 'it <runs>'\ntool = 'weather'\nargs.city = 'Accra'\noutput = 'in Accra$'\n";
const MODEL_TEST: &str = "[[tests]]\nname = 'it is used'\nprompt = 'go'\nmock.weather = '9C'\n\
                          calls = [{ tool = 'weather', args.city = 'Lagos' }]\nanswer = '9C'\n";

/// A report with the times, which vary, taken off the ends of its lines.
fn without_times(report: &str) -> String {
    let time = regex::Regex::new(r"(?m)( ·)? +[\d.,]+ m?s$").unwrap();
    time.replace_all(report, "").into_owned()
}

#[test]
fn a_failure_shows_expected_against_actual_in_every_report() {
    let project = Project::new(
        &[WEATHER, &TOOL_TEST.replace("in Accra", "in Lima")].concat(),
        [],
    )
    .without_provider();
    let shown = project.run("test --junit reports/junit.xml").exits(1).out;
    assert_snapshot!(without_times(&shown), @r#"
    ✗ it <runs>
        output
          expected: a match for /in Lima$/
          actual:   "sunny in Accra"

    0 passed, 1 failed
    "#);
    let junit = project.read("reports/junit.xml");
    assert!(junit.contains(r#"name="it &lt;runs&gt;""#), "{junit}");
    assert!(junit.contains(r#"failures="1""#), "{junit}");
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
        if let Some(told) = request["messages"][2]["content"].as_str() {
            return answer(told);
        }
        let city = if request["model"] == "good" {
            "Lagos"
        } else {
            "Lima"
        };
        call("weather", json!({ "city": city }))
    });
    let shown = project.run("test --repeat 2 -m good -m poor").exits(1).out;
    assert_snapshot!(without_times(&shown), @r#"
    ✓ it is used · good
    ✓ it is used · good
    ✗ it is used · poor
        calls
          expected: weather {"city":"Lagos"}
          actual:   weather {"city":"Lima"}
        input:  go
        call:   weather {"city":"Lima"} → 9C
        answer: 9C
    ✗ it is used · poor
        calls
          expected: weather {"city":"Lagos"}
          actual:   weather {"city":"Lima"}
        input:  go
        call:   weather {"city":"Lima"} → 9C
        answer: 9C

    MODEL  PASSED      95% INTERVAL  TOKENS  TIME
    good   2/2 (100%)  20.7–100.0%   48
    poor   0/2 (0%)    0.0–79.3%     48

    2 passed, 2 failed
    "#);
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

#[test]
fn a_test_of_a_task_has_its_prompt_and_settings_and_may_mock_its_check() {
    let task = "[tasks.a]\nprompt = 'Visit {{city}}'\ninputs.city = 'x'\nmodel = 'own'\n\
                verify = 't'\n";
    let test = "[[tests]]\nname = 'b'\ntask = 'a'\nargs.city = 'Lagos'\n\
                mock = { weather = '9C', t = 'fine' }\ncalls = [{ tool = 'weather' }]";
    let tools = [WEATHER, &tool("touch checked; exit 1", ""), task, test].concat();
    let project = Project::new(&tools, [lagos(), answer("done")]);
    project.run("test").exits(0);
    let request = project.server.last_request();
    assert_eq!(request["model"], "own");
    assert_eq!(request["messages"][0]["content"], "Visit Lagos");
    assert!(!project.has("checked"));

    project.write(
        "named.toml",
        tools.replace("args.city = 'Lagos'", "args.city = 7"),
    );
    assert_snapshot!(project.run("check").fails(2, &[]).err, @r#"
    error: `city`: 7 is not of type "string"
      --> named.toml:18:9
       |
    18 | task = 'a'
       |         ^ the task `a` takes city
    "#);
}
