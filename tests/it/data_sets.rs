//! Tests over a data set: cases, pass rates, baselines and recordings.

use serde_json::{Value, json};

use crate::support::{KEY, Project, WEATHER, answer, call, calls, failure, lagos, tool};

const TRIAGE: &str = "[tasks.triage]\nprompt = '{{text}}'\ninputs.text = 'x'\nsystem = 'Label it.'\n\
    only = []\nschema = { type = 'object' }\n\
    [[tests]]\nname = 'triage'\ntask = 'triage'\ncases = 'cases.csv'\ndata.label = '{{expected}}'\n";

/// A project with the cases `t0`, `t1` and so on, all of which expect `billing`.
fn triage(extra: &str, count: usize) -> Project {
    let project = Project::new(&[TRIAGE, extra].concat(), []);
    let rows = String::from_iter((0..count).map(|n| format!("t{n},{n},billing\n")));
    project.write("cases.csv", format!("id,text,expected\n{rows}"));
    mislabel(&project, 0..0);
    project
}

fn question(request: &Value) -> &str {
    request["messages"].as_array().unwrap().last().unwrap()["content"]
        .as_str()
        .unwrap()
}

fn mislabel(project: &Project, wrong: std::ops::Range<usize>) {
    project.server.responds(move |request| {
        let is_wrong = question(request).parse().is_ok_and(|n| wrong.contains(&n))
            || request["model"] == "poor";
        answer(&json!({ "label": if is_wrong { "other" } else { "billing" } }).to_string())
    });
}

fn cases_where(report: &Value, field: &str, value: bool) -> Vec<Value> {
    let runs = report["tests"].as_array().unwrap().iter();
    runs.filter(|run| run[field] == value)
        .map(|run| run["case"].clone())
        .collect()
}

fn edit(project: &Project, file: &str, old: &str, new: &str) {
    let text = project.read(file);
    assert!(text.contains(old), "{text}");
    project.write(file, text.replace(old, new));
}

#[test]
fn the_pass_rate_decides_and_every_report_has_the_cases() {
    let project = triage("min_pass = 0.95", 20);
    mislabel(&project, 3..4);
    let shown = project.run("test --junit junit.xml").exits(0).out;
    for part in [
        "✗ triage: t3",
        r#"expected: {"label":"billing"}"#,
        "19/20 (95%)",
        "76.4–99.1%",
    ] {
        assert!(shown.contains(part), "{shown}");
    }
    let junit = project.read("junit.xml");
    assert_eq!(junit.matches("<testcase").count(), 20);
    assert!(junit.contains("triage: t19 [model]"), "{junit}");

    mislabel(&project, 3..5);
    let report = project.run("test --json").exits(1).json();
    assert_eq!(cases_where(&report, "passed", false), ["t3", "t4"]);
    assert_eq!(report["scores"][0]["passed"], 18);
}

#[test]
fn the_summary_is_short_and_compares_models() {
    let shown = triage("", 60).run("test -m good -m poor").exits(1).out;
    assert!(shown.lines().count() < 30, "{shown}");
    for part in ["good   60/60 (100%)", "poor   0/60 (0%)", "and 57 more"] {
        assert!(shown.contains(part), "{shown}");
    }
}

#[test]
fn a_baseline_fails_only_a_run_that_is_worse_beyond_chance() {
    let project = triage("min_pass = 0", 20);
    mislabel(&project, 0..1);
    project.write("before.json", project.run("test --json").exits(0).out);
    mislabel(&project, 1..3);
    let report = project
        .run("test --json --baseline before.json -m other")
        .exits(0)
        .json();
    assert_eq!(report["fixed"], json!([{ "name": "triage", "case": "t0" }]));
    assert_eq!(report["broken"].as_array().unwrap().len(), 2);

    mislabel(&project, 0..6);
    assert!(
        project
            .run("test --baseline before.json")
            .exits(0)
            .out
            .contains("could be chance")
    );
    mislabel(&project, 0..7);
    let shown = project.run("test --baseline before.json").exits(1).out;
    assert!(
        shown.contains("broken in triage: t1, t2,") && shown.contains("p = 0.031"),
        "{shown}"
    );

    let report = project
        .run("test --json --baseline before.json -m good -m poor")
        .exits(1)
        .json();
    assert_eq!(report["comparisons"][1]["model"], "poor");
    project
        .run("test --baseline cases.csv")
        .fails(2, &["not a report of tests"]);
    edit(&project, "before.json", "triage", "renamed");
    project
        .run("test --baseline before.json")
        .fails(2, &["none of these cases"]);
}

#[test]
fn a_providers_fault_and_a_spent_budget_are_not_wrong_answers() {
    let project = triage("min_pass = 0.5", 4);
    project
        .run("test -j 1 --budget-tokens 20 --rate 1000/s")
        .exits(6);
    assert_eq!(project.server.requests().len(), 2);
    project
        .run("test --budget-cost 1")
        .fails(2, &["cost is not known"]);

    project.server.responds(|request| match question(request) {
        "2" => failure(503, "down"),
        _ => answer(r#"{"label":"billing"}"#),
    });
    let report = project
        .run("test --json --retries 0 --junit junit.xml")
        .exits(3)
        .json();
    assert_eq!(
        json!([
            report["passed"],
            report["failed"],
            report["scores"][0]["runs"]
        ]),
        json!([3, null, 3])
    );
    assert!(
        project
            .read("junit.xml")
            .contains(r#"failures="0" errors="1""#)
    );
}

#[test]
fn a_bad_data_set_is_refused_before_any_request() {
    let project = triage("", 1);
    for (rows, cause) in [
        ("id,text,expected\n", "there are no cases"),
        ("id,text,expectd\na,1,x\n", "no field `expected`"),
        ("id,text,expected\na,1,x\na,2,x\n", "line 3: duplicate id"),
        ("id,expected\na,x\n", "text"),
    ] {
        project.write("cases.csv", rows);
        project.run("test").fails(2, &["cases.csv", cause]);
    }
    for (extra, cause) in [
        ("min_pass = 95", "from 0 to 1"),
        ("answer = '({{text}}'", "invalid regular expression"),
        ("mock.t = [{ output = 1 }]", "expected a text, or a list"),
    ] {
        project.write("named.toml", [TRIAGE, extra].concat());
        project.run("check").fails(2, &[cause]);
    }
    assert!(project.server.requests().is_empty());
}

#[test]
fn a_lone_placeholder_takes_the_answers_type_and_matches_literally_in_a_pattern() {
    let test = "[[tests]]\nname = 'a'\nprompt = '{{reply}}'\ncases = 'cases.jsonl'\n";
    let project = Project::new(&format!("{test}data.v = '{{{{v}}}}'"), []);
    project.server.responds(|request| answer(question(request)));
    let rows = [
        (json!(2), "2.0"),
        (json!("007"), "007"),
        (json!(true), "TRUE"),
        (json!(null), ""),
        (json!([1]), "[1]"),
        (json!(7), "8"),
        (json!("2"), "2.0"),
        (json!(false), ""),
    ];
    let lines = rows.map(|(value, cell)| {
        json!({ "reply": json!({ "v": value }).to_string(), "v": cell }).to_string()
    });
    project.write("cases.jsonl", lines.join("\n"));
    assert_eq!(
        cases_where(&project.run("test --json").json(), "passed", false),
        ["6", "7", "8"]
    );

    project.write("named.toml", format!("{test}answer = '^{{{{v}}}}$'"));
    project.write(
        "cases.jsonl",
        "{\"reply\":\"a.(b\",\"v\":\"a.(b\"}\n{\"reply\":\"axb\",\"v\":\"a.b\"}",
    );
    assert_eq!(
        cases_where(&project.run("test --json").json(), "passed", false),
        ["2"]
    );
}

#[test]
fn rows_fill_the_expected_calls_and_the_mocks() {
    let test = "[[tests]]\nname = 'a'\nprompt = '{{asked}}'\ncases = 'cases.csv'\nanswer = '{{sky}}'\n\
        calls = [{ tool = '{{tool}}', args.city = '{{asked}}' }]\n\
        mock.weather = [{ args.city = 'Lagos', output = '{{sky}}' }, { args.city = 'Oslo', output = 'snow' }]";
    let project = Project::new(&[WEATHER, test].concat(), []);
    project.write(
        "cases.csv",
        "asked,tool,sky\nLagos,weather,hot\nOslo,weather,snow\nhello,,hello\nLima,weather,Error\n",
    );
    project.server.responds(|request| match question(request) {
        city @ ("Lagos" | "Oslo" | "Lima") => calls(&[("weather", json!({ "city": city }))]),
        told => answer(told),
    });
    let report = project.run("test --json").exits(1).json();
    assert_eq!(cases_where(&report, "passed", false), ["5"]);
    assert!(
        report["tests"][3]["failures"][0]
            .as_str()
            .unwrap()
            .starts_with("mock")
    );
    assert!(!project.has("ran"));
}

#[test]
fn a_rule_that_counts_earlier_calls_can_be_tested() {
    let rule = "[[rules]]\ntool = 't'\nafter = 'weather'\naction = 'deny'\n\
        [[tests]]\nname = 'a'\ntool = 't'\naction = 'deny'\n";
    for (earlier, code) in [
        ("[{ tool = 'weather', args.city = 'Lagos' }]", 0),
        ("[]", 1),
        ("[{ tool = 'weather' }]", 1),
        ("[{ tool = 'wether' }]", 2),
    ] {
        let project = Project::new(
            &[WEATHER, &tool("true", ""), rule, "earlier = ", earlier].concat(),
            [],
        );
        project.run("test").exits(code);
        assert!(!project.has("ran"));
    }
}

#[test]
fn only_a_changed_case_is_recorded_again_and_no_recording_holds_a_secret() {
    let project = triage("replay = 'recordings'\nmin_pass = 0", 0);
    project.write(
        "cases.csv",
        format!("id,text,expected\n../A,1,billing\n../a,2,billing\nkey,{KEY},billing\n"),
    );
    assert!(project.run("test").exits(1).err.contains("test --record"));
    project.run("test --record").exits(0);
    assert_eq!(
        std::fs::read_dir(project.folder.join("recordings"))
            .unwrap()
            .count(),
        3
    );
    assert!(!project.read("recordings/key.jsonl").contains(KEY));

    edit(&project, "cases.csv", ",2,", ",22,");
    assert_eq!(
        cases_where(&project.run("test --json").exits(1).json(), "stale", true),
        ["../a"]
    );
    project.run("test --record").exits(0);
    assert_eq!(project.run("test --json").exits(0).json()["passed"], 3);
    assert_eq!(project.server.requests().len(), 4);
}

#[test]
fn rows_without_ids_keep_their_recordings_and_baseline_when_one_is_inserted() {
    let project = triage("replay = 'recordings'\nmin_pass = 0", 0);
    project.write("cases.csv", "text,expected\n1,billing\n2,other\n");
    project.write(
        "before.json",
        project.run("test --record --json").exits(0).out,
    );
    edit(&project, "cases.csv", "1,", "0,other\n1,");
    let report = project
        .run("test --record --json --baseline before.json")
        .exits(0)
        .json();
    assert_eq!(
        json!([
            report["broken"],
            report["fixed"],
            report["comparisons"][0]["compared"]
        ]),
        json!([[], [], 2])
    );
    assert_eq!(project.server.requests().len(), 3);
}

#[test]
fn a_recording_goes_stale_when_the_model_would_be_asked_differently() {
    let tools = format!(
        "system = 'Be brief.'\n{WEATHER}{}[tasks.a]\nprompt = 'go'\nmodel = 'one'\nschema.type = 'object'\n\
         [[tests]]\nname = 'a'\nreplay = 'a.jsonl'\ncalls = []\n",
        tool("true", "")
    );
    let project = Project::new(&tools, [answer("{}")]);
    project.run("task a --record a.jsonl").exits(0);
    let project = project.without_provider();
    project.run("test").exits(0);
    project.run("test --only weather").exits(0);
    assert!(
        project
            .run("test -m two")
            .exits(0)
            .err
            .contains("-m has no effect")
    );
    for (old, new, cause) in [
        ("Be brief.", "BROKEN", "the system prompt"),
        ("[tools.t]", "[tools.u]", "the tools"),
        ("schema.type = 'object'", "", "the schema"),
        ("'one'", "'two'", "the model"),
        ("'one'", "'one'\nmax_tokens = 1", "a setting of the request"),
    ] {
        project.write("named.toml", tools.replace(old, new));
        let shown = project.run("test").exits(1).out;
        assert!(
            shown.contains(&format!("stale: {cause} changed")),
            "{shown}"
        );
    }
}

#[test]
fn recording_again_runs_a_side_effect_once() {
    let test = "[[tests]]\nname = 'a'\nprompt = 'go'\nreplay = 'a.jsonl'\nanswer = 'ok'";
    let project = Project::new(
        &[WEATHER, test].concat(),
        [
            lagos(),
            answer("ok"),
            call("weather", json!({ "city": "Lima" })),
            answer("ok"),
        ],
    );
    project.run("test").fails(2, &["test --record"]);
    project.run("test -y --record").exits(0);
    edit(&project, "named.toml", "sunny", "rainy");
    project.run("test -y --record").exits(0);
    assert_eq!(project.read("ran"), "Lagos\nLima\n");
}

#[test]
fn an_untrusted_file_reads_and_records_only_inside_its_project() {
    let project = Project::empty();
    for tools in [
        TRIAGE.replace("cases.csv", "../cases.csv"),
        format!("{TRIAGE}replay = '../recordings'"),
    ] {
        project.write("tools.toml", tools);
        project
            .run("test --record")
            .fails(2, &["outside its project"]);
    }
}

#[test]
fn recording_with_another_default_model_asks_that_model() {
    let project = triage("replay = 'recordings'", 2);
    project.run("test --record").exits(0);
    project.run("test --record").exits(0);
    assert_eq!(project.server.requests().len(), 2);
    let project = project.with("ATLAS_MODEL", "poor");
    let report = project.run("test --record --json").exits(1).json();
    assert_eq!(cases_where(&report, "passed", false), ["t0", "t1"]);
}

#[test]
fn two_data_sets_cannot_share_their_recordings() {
    let second = "replay = 'r'\n[[tests]]\nname = 'b'\nprompt = '{{text}}'\ncases = 'cases.csv'\n\
        answer = 'x'\nreplay = 'r'";
    let words = ["`triage` has the same `replay` folder"];
    triage(second, 1).run("check").fails(2, &words);
}

#[test]
fn a_mock_needs_no_approval_and_no_hint_runs_the_real_tool() {
    let tools = tool("touch ran", "")
        + "[[rules]]\ntool = 't'\naction = 'ask'\n\
           [[tests]]\nname = 'a'\nprompt = 'go'\nreplay = 'a.jsonl'\nanswer = 'ok'\n";
    let asked = || call("t", json!({}));
    let project = Project::new(&tools, [asked(), asked(), answer("ok")]);
    let shown = project.run("test --record").exits(1).out;
    assert!(
        shown.contains("needs approval") && !shown.contains("resume"),
        "{shown}"
    );
    project.write("named.toml", tools + "mock.t = 'done'");
    project.run("test --record").exits(0);
    project.run("test").exits(0);
    assert!(!project.has("ran"));
}

#[test]
fn cases_are_read_in_their_encoding_and_locale() {
    let file = "[tasks.pay]\nprompt = '{{to}} {{amount}}'\ninputs.to = 'x'\n\
        inputs.amount = { type = 'number' }\nschema = { type = 'object' }\n\
        [[tests]]\nname = 'pay'\ntask = 'pay'\ncases = 'cases.csv'\ndata.paid = '{{Amount}}'\n";
    let project = Project::new(file, [answer(r#"{"paid": 30.5}"#)]);
    project.write("cases.csv", b"To;Amount\nZo\xeb;30,5\n");
    project.run("test").fails(2, &["--encoding"]);
    project.run("test --encoding windows-1252").exits(0);
    assert_eq!(question(&project.server.requests()[0]), "Zoë 30.5");
    project.write("cases.csv", "To;Amount\nAda;1.240\n");
    project.run("test").fails(2, &["depends on the locale"]);
}
