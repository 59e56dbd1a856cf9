//! Tasks, and the tool that verifies an answer.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::{Project, Reply, WEATHER, answer, call, lagos};

const TRIAGE: &str = r#"
[tasks.triage]
description = "Label a ticket"
prompt = "Triage {{id}}, {{tone}}. {{note}}"
inputs.id = { type = "integer" }
inputs.tone = { default = "kindly" }
inputs.note = { optional = true }
"#;

/// `passes` fails until `mend` has run.
const FIX: &str = r#"
[tools.passes]
description = "The check"
command = "test -e mended || { echo 'line 3 is wrong'; exit 1; }"

[tools.mend]
description = "The remedy"
command = "touch mended"
confirm = false

[tasks.fix]
prompt = "Fix it."
only = ["mend"]
verify = "passes"
max_steps = 3
"#;

fn triage(settings: &str) -> Project {
    Project::new(&format!("{WEATHER}{TRIAGE}{settings}"), [answer("done")])
}

/// A model that answers too soon, and then does the work.
fn second_try() -> [Reply; 3] {
    [answer("too soon"), call("mend", json!({})), answer("done")]
}

fn last_message(project: &Project) -> String {
    let request = project.server.last_request();
    let last = request["messages"].as_array().unwrap().last().unwrap();
    last["content"].as_str().unwrap().to_owned()
}

/// The name, the status and the approver of each call of a report.
fn calls_of(report: &Value) -> Vec<String> {
    let mut calls = Vec::new();
    for call in report["calls"].as_array().unwrap() {
        let fields = ["name", "status", "decided_by"].map(|key| call[key].as_str().unwrap());
        calls.push(fields.join(" "));
    }
    calls
}

#[test]
fn a_bare_task_lists_them() {
    let project = triage("").without_provider();
    assert_snapshot!(project.run("task").exits(0).out, @r"
    TASK    DESCRIPTION
    triage  Label a ticket (id, tone?, note?)
    ");
    let listed = project.run("task --json").exits(0).json();
    assert_eq!(listed[0]["inputs"]["required"], json!(["id"]));
}

#[test]
fn values_are_filled_in_once_as_text() {
    let project = triage("");
    project.run("task triage id=7").prints("done\n");
    assert_eq!(last_message(&project), "Triage 7, kindly. ");
    project
        .run("task triage id=7 tone={{note}} 'note=${HOME} a=b'")
        .exits(0);
    assert_eq!(last_message(&project), "Triage 7, {{note}}. ${HOME} a=b");
    project
        .pipe("task triage --args -", r#"{"id": 8}"#)
        .exits(0);
    assert_eq!(last_message(&project), "Triage 8, kindly. ");
}

#[test]
fn stdin_and_files_follow_the_prompt() {
    let project = triage("");
    project.write("log.txt", "from a file");
    project
        .pipe("task triage id=7 note=See: -f log.txt", "from a pipe")
        .exits(0);
    assert_snapshot!(last_message(&project), @r#"
    Triage 7, kindly. See:

    from a pipe

    <file name="log.txt">
    from a file
    </file>
    "#);
}

#[test]
fn wrong_inputs_are_refused_before_the_model_is_asked() {
    let project = triage("inputs.file = { type = 'path', optional = true }");
    let mut errors = String::new();
    for words in [
        "triag",
        "triage",
        "triage 7",
        "triage id=seven",
        "triage id=7 file=../x",
    ] {
        errors += &project.run(&format!("task {words}")).fails(2, &[]).err;
    }
    assert_snapshot!(errors, @r#"
    error: there is no task named `triag`
    hint: did you mean `triage`?
    error: "id" is a required property
    hint: the task `triage` takes id, tone?, note?, file?
    error: `7` has no name
    hint: write it as id=…
    error: `id`: "seven" is not of type "integer"
    hint: the task `triage` takes id, tone?, note?, file?
    error: `file` must be a path inside the working folder, and relative to it, such as `x`
    hint: the task `triage` takes id, tone?, note?, file?
    "#);
    assert!(project.server.state().seen.is_empty());
}

#[test]
fn options_outrank_a_task_and_a_task_outranks_variables_and_the_file() {
    let settings = "model = 'task'\nsystem = 'Of the task'\ntemperature = 0.5\nmax_tokens = 99";
    let tools = format!("system = 'Of the file'\n{WEATHER}{TRIAGE}{settings}\nonly = []");
    let project = Project::new(&tools, [answer("done")]);
    project.write("system.md", "\u{feff}Of the\r\noption\r\n");
    let sent = |options: &str| {
        project.run(&format!("task triage id=7 {options}")).exits(0);
        let request = project.server.last_request();
        json!([
            request["model"],
            request["messages"][0]["content"],
            request["temperature"],
            request["max_tokens"],
            request["tools"][0]["function"]["name"],
        ])
    };
    assert_eq!(sent(""), json!(["task", "Of the task", 0.5, 99, null]));
    assert_eq!(
        sent("-m option --system-file system.md --temperature 0 --only weather"),
        json!(["option", "Of the\noption", 0.0, 99, "weather"])
    );
}

#[test]
fn no_tools_still_finds_the_task_in_a_named_file() {
    let project = Project::empty();
    project.write("team.toml", format!("{WEATHER}{TRIAGE}"));
    project.server.replies([answer("done")]);
    project
        .run("task triage id=7 --no-tools --tools team.toml")
        .prints("done\n");
    assert_eq!(project.server.last_request()["tools"], Value::Null);
}

#[test]
fn a_task_approves_no_call_and_resume_keeps_its_schema() {
    let project = Project::empty();
    project.write(
        "team/tools.toml",
        format!("{WEATHER}{TRIAGE}schema = 'label.json'"),
    );
    project.write(
        "team/label.json",
        r#"{"type": "object", "required": ["label"]}"#,
    );
    project
        .server
        .replies([lagos(), answer("Prose."), answer(r#"{"label": "bug"}"#)]);
    project
        .run("task triage id=7 -t team/tools.toml")
        .fails(5, &["--allow weather"]);
    assert!(!project.has("ran"));
    let report = project
        .run("resume --approve-waiting --json")
        .exits(0)
        .json();
    assert_eq!(report["data"], json!({ "label": "bug" }));
}

#[test]
fn a_tasks_time_limit_covers_a_servers_start() {
    triage("max_time = '500ms'\n[mcp.s]\ncommand = 'cat > /dev/null'")
        .run("task triage id=7")
        .fails(6, &["500ms"]);
}

#[test]
fn check_and_the_task_point_at_the_same_mistake() {
    let mut errors = String::new();
    for settings in [
        "only = ['weather', 'wether']",
        "tool_choice = 'wether'",
        "only = []\ntool_choice = 'weather'",
        "verify = 'wether'",
        "schema = 'gone.json'",
        "schema = { required = 'label' }",
        "system = 'Be {{tone}}'",
        "temperature = nan",
        "max_steps = 0",
    ] {
        let project = triage(settings);
        let error = project.run("check").fails(2, &[]).err;
        assert_eq!(project.run("task triage id=7").exits(2).err, error);
        errors += &error;
    }
    assert_snapshot!(errors, @r#"
    error: no tool matches `wether`
      --> named.toml:13:21
       |
    13 | only = ['weather', 'wether']
       |                     ^^^^^^ did you mean `weather`?
    error: no tool matches `wether`
      --> named.toml:13:16
       |
    13 | tool_choice = 'wether'
       |                ^^^^^^ did you mean `weather`?
    error: `tool_choice` needs a tool that `only` leaves out
      --> named.toml:14:1
       |
    14 | tool_choice = 'weather'
       | ^^^^^^^^^^^ change one of them
    error: no tool matches `wether`
      --> named.toml:13:11
       |
    13 | verify = 'wether'
       |           ^^^^^^ did you mean `weather`?
    error: cannot read gone.json: No such file or directory (os error 2)
      --> named.toml:13:10
       |
    13 | schema = 'gone.json'
       |          ^^^^^^^^^^^ it is relative to this file
    error: this is not a usable JSON Schema
      --> named.toml:13:1
       |
    13 | schema = { required = 'label' }
       | ^^^^^^ `required`: "label" is not of type "array"
    error: `system` takes no inputs
      --> named.toml:13:14
       |
    13 | system = 'Be {{tone}}'
       |              ^^^^^^^^ put it in `prompt`
    error: invalid `temperature`
      --> named.toml:13:15
       |
    13 | temperature = nan
       |               ^^^ expected a number from 0 up
    error: a whole number above zero is expected here
      --> named.toml:13:13
       |
    13 | max_steps = 0
       |             ^
    "#);
}

#[test]
fn check_mentions_an_input_that_the_prompt_does_not_use() {
    let warnings = triage("inputs.owner = 'Who'").run("check").exits(0).err;
    assert_eq!(
        warnings,
        "warning: task triage: the input `owner` is never used\n"
    );
}

#[test]
fn names_and_inputs_complete_in_the_shell() {
    let project = triage("").with("ATLAS_TOOLS_COMPLETE", "fish");
    project
        .run("-- atlas-tools task tr")
        .prints("triage\tLabel a ticket\n");
    project
        .run("-- atlas-tools batch --task tr")
        .prints("triage\tLabel a ticket\n");
    project
        .run("-- atlas-tools task triage to")
        .prints("tone=\n");
}

#[test]
fn a_batch_takes_typed_inputs_from_each_row() {
    let project = triage("");
    project
        .server
        .responds(|request| answer(request["messages"][0]["content"].as_str().unwrap()));
    project.write(
        "rows.csv",
        "id,tone,note,other\n1,,007,x\nseven,,,x\n3,curtly,,x\n",
    );
    let results = project
        .run("batch --task triage rows.csv -j 1")
        .exits(1)
        .lines();
    assert_eq!(results[0]["answer"], "Triage 1, kindly. 007");
    assert_eq!(results[1]["error"]["code"], "invalid_row");
    assert_eq!(results[2]["answer"], "Triage 3, curtly. ");
}

#[test]
fn a_batch_in_which_no_row_has_the_inputs_is_one_error() {
    let project = triage("");
    project.write("rows.csv", "ticket\n1\n2\n");
    assert_snapshot!(project.run("batch --task triage rows.csv").fails(2, &[]).err, @r#"
    error: no row has the inputs of the task; line 2: "id" is a required property
    hint: the columns are: ticket
    "#);
}

#[test]
fn a_failed_check_goes_to_the_model_and_exit_0_means_that_it_passed() {
    let project = Project::new(FIX, second_try());
    let report = project.run("task fix --json").exits(0).json();
    assert_eq!(report["answer"], "done");
    assert_eq!(
        calls_of(&report),
        ["passes failed file", "mend ok file", "passes ok file"]
    );
    let told = &project.server.requests()[1]["messages"][2]["content"];
    assert_snapshot!(told.as_str().unwrap(), @r"
    The check `passes` has failed, so the work is not done. Mend what it reports, then answer again.
    The command failed with exit status 1.
    stdout:
    line 3 is wrong
    ");
    assert!(
        project
            .run("sessions show")
            .exits(0)
            .out
            .contains("✓ passes")
    );
}

#[test]
fn a_check_that_never_passes_prints_no_answer_and_still_holds_after_resume() {
    let project = Project::new(FIX, [answer("too soon")]);
    project
        .run("task fix")
        .fails(6, &["`passes` has not passed"]);
    project.run("resume").fails(6, &["`passes` has not passed"]);
    project.server.replies(second_try());
    project.run("resume").prints("done\n");
}

#[test]
fn the_option_approves_the_check_but_no_call_of_it_by_the_model() {
    let project = Project::new(FIX, second_try());
    let report = project.run("ask --verify passes --json go").exits(0).json();
    assert_eq!(calls_of(&report)[2], "passes ok option");
    project.server.replies([call("passes", json!({}))]);
    project
        .run("ask --verify passes go")
        .fails(5, &["--allow passes"]);
}

#[test]
fn a_check_that_could_never_run_is_refused_before_the_model_is_asked() {
    let project = Project::new(&format!("{FIX}{WEATHER}"), []);
    project
        .run("ask --verify weather go")
        .fails(2, &["must need no input"]);
    project.run("task fix --deny passes").fails(2, &["denies"]);
    assert!(project.server.requests().is_empty());
}

#[test]
fn an_untrusted_task_does_not_approve_its_check() {
    let project = Project::empty();
    project.write("tools.toml", FIX);
    project.write("mended", "");
    project.server.replies([answer("done")]);
    project
        .run("task fix")
        .fails(5, &["`passes` needs approval"]);
    project.run("trust").exits(0);
    project.run("task fix").prints("done\n");
}

#[test]
fn resume_decides_a_waiting_check_as_it_was_shown_and_no_later_one() {
    let project = Project::empty();
    project.write("tools.toml", FIX.replace("max_steps = 3", ""));
    project.server.replies([answer("done")]);
    project.run("task fix").fails(5, &["--approve verify_2"]);
    project
        .run("resume --approve-waiting")
        .fails(5, &["line 3 is wrong", "--approve verify_4"]);
    project
        .run("resume --decline verify_4")
        .fails(1, &["cannot be checked"]);

    project.run("task fix").exits(5);
    project.write("tools.toml", FIX.replace("test -e mended", "touch changed"));
    project
        .run("resume --approve verify_2")
        .fails(5, &["touch changed"]);
    assert!(!project.has("changed"));
    project.run("resume --approve verify_2").prints("done\n");
}

#[test]
fn a_recording_of_a_task_replays_with_its_check() {
    let test = "[[tests]]\nname = 'again'\ntask = 'fix'\nreplay = 'fix.jsonl'\n\
                calls = [{ tool = 'mend' }]";
    let project = Project::new(&format!("{FIX}{test}"), second_try());
    project.run("task fix --record fix.jsonl").exits(0);
    let project = project.without_provider();
    project
        .shell("rm mended; atlas-tools task fix --replay fix.jsonl")
        .prints("done\n");
    project.shell("rm mended; atlas-tools test").exits(0);
    assert!(project.has("mended"));
}

#[test]
fn a_check_whose_pipe_hides_its_failure_is_refused() {
    let check =
        "[tools.t]\ndescription = 'A check'\nshell = 'bash'\ncommand = 'false 2>&1 | tail -20'";
    let project = Project::new(check, [answer("done")]);
    project
        .run("ask --verify t go")
        .fails(2, &["`tail`", "pipefail"]);
    assert!(project.server.requests().is_empty());

    let project = Project::new(
        &check.replace("false", "set -o pipefail; false"),
        [answer("done")],
    );
    project.run("ask --verify t --max-steps 2 go").exits(6);
}
