//! `assert`, mocks that fail, and what a test shows of its run.

use serde_json::{Value, json};

use crate::support::{KEY, Project, answer, call, calls};

const SHOP: &str = "[tools.find_order]\ndescription = 'x'\ncommand = 'echo {{order}}'\ninputs.order = 'x'\n\
    [tools.refund]\ndescription = 'x'\ncommand = 'echo {{order}}'\ninputs.order = 'x'\n\
    [[tests]]\nname = 'shop'\nprompt = '{{id}}'\ncases = 'cases.csv'\n";
const MOCKS: &str = "mock = { find_order = 'Found.', refund = 'Refunded.' }\n";

/// A model that does right by order 7, except in the way that a case's id names.
fn shop(test: &str, ids: &[&str]) -> Project {
    let project = Project::new(&[SHOP, test].concat(), []);
    project.write("cases.csv", format!("id,order\n{},7\n", ids.join(",7\n")));
    project.server.responds(|request| {
        let messages = request["messages"].as_array().unwrap();
        let id = messages[0]["content"].as_str().unwrap();
        let of = |name, order: &str| (name, json!({ "order": order }));
        let (find, refund) = (of("find_order", "7"), of("refund", "7"));
        match (id, messages.len()) {
            ("other", 1) => calls(&[find, of("refund", "8")]),
            ("twice", 4) => calls(&[refund]),
            ("blind", 1) => calls(&[refund, find]),
            ("invalid", 1) => calls(&[("find_order", json!({})), find, refund]),
            (_, 1) => calls(&[find, refund]),
            ("slow", n @ ..10) => call("find_order", json!({ "order": n.to_string() })),
            ("sorry", _) => answer("Sorry."),
            ("fenced", _) => answer("```json\n{\"order\": 7}\n```"),
            ("odd", _) => answer(&format!("\u{1b}[2J{KEY}")),
            _ => answer("Done."),
        }
    });
    project
}

fn failures(project: &Project) -> Vec<Value> {
    let report = project.run("test --json").exits(1).json();
    let runs = report["tests"].as_array().unwrap().iter();
    runs.map(|run| run["failures"].clone()).collect()
}

#[test]
fn each_assertion_of_the_manual_catches_its_own_fault() {
    let page = include_str!("../../docs/testing.md");
    let block = page[page.find("assert = [\n").unwrap()..]
        .split("```")
        .next()
        .unwrap();
    let ids = [
        "good", "other", "twice", "blind", "sorry", "slow", "invalid",
    ];
    let failures = failures(&shop(&[MOCKS, block].concat(), &ids));
    assert_eq!(failures[0], json!([]));
    let expressions = Vec::from_iter(block.split('\'').skip(1).step_by(2));
    assert_eq!(expressions.len(), ids.len() - 1);
    for (failed, expression) in failures[1..].iter().zip(expressions) {
        assert_eq!(
            *failed,
            json!([format!("assert {expression}\n  gave: false")])
        );
    }
}

#[test]
fn only_a_single_true_holds_and_a_crash_fails_one_case() {
    let test = r#"assert = """def deep: 1 + deep; $case.id as $id
        | if $id == "none" then empty elif $id == "endless" then repeat(true)
        elif $id == "text" then "true" elif $id == "raises" then error("true")
        elif $id == "deep" then deep else true end""""#;
    let ids = ["none", "endless", "text", "raises", "deep", "good"];
    let failures = failures(&shop(&[MOCKS, test].concat(), &ids));
    let gave = [
        "no result",
        "more than one",
        "\"true\"",
        "an error: true",
        "no result, as it",
    ];
    for (failed, gave) in failures.iter().zip(gave) {
        assert!(
            failed[0]
                .as_str()
                .unwrap()
                .contains(&format!("gave: {gave}")),
            "{failed}"
        );
    }
    assert_eq!(failures[5], json!([]));
}

#[test]
fn a_bad_assertion_or_mock_is_refused_at_load() {
    for (test, words) in [
        ("assert = ['true', '.[ |']", "not a valid jq"),
        ("assert = '$row'", "$row"),
        ("assert = 'env'", "unknown"),
        ("assert = []", "expects nothing"),
        ("assert = 'true'\nmock.refund = {}", "either"),
        (
            "assert = 'true'\nmock.refund = [{ output = 'a', error = 'b' }]",
            "either",
        ),
    ] {
        shop(test, &["good"]).run("test").fails(2, &[words]);
    }
}

#[test]
fn a_run_that_ends_in_an_error_passes_only_if_that_is_asserted() {
    for (test, code) in [
        ("assert = 'all(.calls[]; .status != \"failed\")'", 1),
        ("assert = '.status == \"ok\"'", 1),
        ("assert = '.status == \"limit\"'", 0),
        ("assert = '.error != null'", 0),
        ("assert = '.status | IN(\"ok\", \"limit\")'", 0),
        ("assert = '.status == \"limit\"'\nanswer = 'Done'", 1),
    ] {
        shop(&[MOCKS, test].concat(), &["slow"])
            .run("test --max-steps 2")
            .exits(code);
    }
}

#[test]
fn a_mock_can_fail_and_data_can_be_fenced() {
    let test = "mock.find_order = { error = 'down' }\n\
        mock.refund = [{ args.order = '7', error = 'no {{order}}' }]\n\
        data.order = 7\nassert = 'all(.calls[]; .status == \"failed\")'";
    let project = shop(test, &["fenced"]);
    project.run("test").exits(0);
    let told = project.server.told();
    assert!(
        told[0].contains("down") && told[1].contains("no 7"),
        "{told:?}"
    );
}

#[test]
fn a_run_is_shown_masked_and_safe() {
    let project = shop(&[MOCKS, "assert = '.answer == \"Done.\"'"].concat(), &[]);
    project.write("cases.csv", format!("id,order\ngood,7\nodd,{KEY}\n"));
    for (line, runs) in [("test", 1), ("test -v", 2)] {
        let shown = project.run(line).exits(1).out;
        for part in [
            "input:  {\"id\"",
            "call:   refund {\"order\":\"7\"} → Refunded.",
            "answer: ",
        ] {
            assert_eq!(shown.matches(part).count(), runs, "{shown}");
        }
        assert!(!shown.contains(KEY) && !shown.contains('\u{1b}'), "{shown}");
    }
    let ran = project.run("test --json").exits(1);
    assert!(!ran.out.contains(KEY));
    let good = &ran.json()["tests"][0];
    assert_eq!(good["input"], json!({ "id": "good", "order": "7" }));
    assert_eq!(good["result"]["answer"], "Done.");
}

#[test]
fn a_run_becomes_a_test_that_gives_the_model_the_same_results() {
    let tools = r#"
        [tools.find]
        description = "x"
        command = 'echo ran >> ran; echo "{\"item\": \"lamp\"}"; test {{order}} = 7'
        inputs = { order = { type = "integer" }, why = { optional = true } }
        select = ".item"
        [tools.pay]
        description = "x"
        command = "echo paid >> ran"
        confirm = false
        [tasks.t]
        prompt = "About {{order}}"
        inputs.order = { type = "integer" }
    "#;
    let tools = tools.replace("test {{order}}", "echo {{why}} > /dev/null; test {{order}}");
    let find = |order: u32, why: &str| ("find", json!({ "order": order, "why": why }));
    let first = [
        calls(&[find(7, "it is \"so\" late"), find(8, "no")]),
        answer("a"),
    ];
    let project = Project::new(&tools, first);
    project.run("task t order=7 --yes --session s").exits(0);
    let told = project.server.told();

    let test = project.run("sessions show s --test").exits(0).out;
    project.write("named.toml", tools + &test);
    let second = calls(&[
        find(7, "in other words now"),
        find(8, "no"),
        find(9, "no"),
        ("pay", json!({})),
    ]);
    project.server.replies([second, answer("a")]);
    project.run("test").exits(0);
    assert_eq!(
        project.server.last_request()["messages"][0]["content"],
        "About 7"
    );
    assert_eq!(project.server.told()[..2], told);
    assert_eq!(
        project.server.told()[2],
        "no result is known for these arguments"
    );
    assert_eq!(project.read("ran"), "ran\nran\n");
}

#[test]
fn a_log_with_no_question_makes_no_test_and_the_hint_keeps_the_folder() {
    let project = Project::new("", [answer("a")]);
    project.run("ask go --record r.jsonl").exits(0);
    project.shell("head -n 1 r.jsonl > cut.jsonl").exits(0);
    project
        .run("-C . sessions show ./cut.jsonl --test")
        .fails(2, &["it has no question", "from `atlas-tools -C "]);
}

#[test]
fn a_test_made_from_a_task_keeps_what_was_piped_in() {
    let project = Project::new("[tasks.t]\nprompt = 'Sum up'", [answer("a")]);
    project.pipe("task t --session s", "the diff").exits(0);
    let test: toml::Table = project.run("sessions show s --test").out.parse().unwrap();
    assert_eq!(
        test["tests"][0]["prompt"].as_str(),
        Some("Sum up\n\nthe diff")
    );
}
