//! Rules and `--approver`, in every command that runs calls.

use serde_json::{Value, json};

use crate::support::project::Ran;
use crate::support::{Project, Reply, answer, call, calls, tool};

/// A tools file with one tool, which notes each branch in the file `ran`.
pub const DELETE: &str = r#"[tools.delete]
description = "Delete a branch"
command = "echo {{branch}} >> ran"
inputs.branch = "Its name"
"#;

/// A reply that calls the tool of [`DELETE`] for each branch.
pub fn deletes(branches: &[&str]) -> Reply {
    let each = |branch| ("delete", json!({ "branch": branch }));
    calls(&Vec::from_iter(branches.iter().map(each)))
}

/// One of the `[[rules]]`, with the keys in `more`.
pub fn rule(tool: &str, action: &str, more: &str) -> String {
    format!("[[rules]]\ntool = '{tool}'\naction = '{action}'\n{more}\n")
}

/// The status of each call in `--json`, with who decided.
pub fn decisions(ran: &Ran) -> Vec<String> {
    let mut decisions = Vec::new();
    for call in ran.json()["calls"].as_array().unwrap() {
        let status = call["status"].as_str().unwrap();
        decisions.push(match call["decided_by"].as_str() {
            Some(who) => format!("{status} by {who}"),
            None => status.to_owned(),
        });
    }
    decisions
}

fn protecting_main() -> String {
    let conditions = "args.branch = 'main'\nreason = 'It is protected.'";
    DELETE.to_owned() + &rule("delete", "deny", conditions)
}

#[test]
fn one_tool_is_allowed_and_denied_by_value() {
    let tools = protecting_main() + &rule("delete", "allow", "args.branch = 'tmp/*'");
    let project = Project::new(&tools, [deletes(&["tmp/a/b", "main"]), answer("a")]);
    let ran = project.run("ask --json go").exits(0);
    assert_eq!(decisions(&ran), ["ok by rule", "declined by rule"]);
    assert_eq!(ran.json()["calls"][1]["rule"], "named.toml:6");
    assert_eq!(ran.json()["calls"][1]["started_at"], Value::Null);
    assert_eq!(
        project.server.told()[1],
        "A rule forbids this call, and it was not run. The reason: It is protected."
    );
    assert_eq!(project.read("ran"), "tmp/a/b\n");
}

#[test]
fn exit_5_names_the_rule_that_asks_and_no_other() {
    let tools = protecting_main()
        + &rule("delete", "ask", "args.branch = 'old'\nreason = 'Ask Ann.'")
        + &rule("delete", "allow", "");
    let project = Project::new(&tools, [deletes(&["old", "main", "tmp"])]);
    insta::assert_snapshot!(project.run("ask -y --session s go").exits(5).err, @r"
    - delete branch=main · denied
      A rule forbids this call, and it was not run. The reason: It is protected.
    ? delete branch=old · waiting
    │ echo old >> ran
      id id0 · asked by the rule at named.toml:11: Ask Ann.
    ? delete branch=tmp · waiting
    │ echo tmp >> ran
      id id2
    error: `delete` needs approval, and there is nobody to ask
    hint: the rule at named.toml:11 asks about `delete`: Ask Ann.
    hint: to run just these calls: atlas-tools resume s --approve id0,id2
    ");
    assert!(!project.has("ran"));
}

#[test]
fn naming_a_tool_answers_ask_but_not_deny() {
    let project = Project::new(&(protecting_main() + &rule("*", "ask", "")), []);
    project.run("run delete branch=old").exits(0);
    for line in ["branch=main", "branch=main --dry-run"] {
        let words = ["named.toml:6 denies", "It is protected."];
        project.run(&format!("run delete {line}")).fails(2, &words);
    }
    let denied = project.run("run delete branch=x --deny del*");
    denied.fails(2, &["--deny del* denies"]);
    assert_eq!(project.read("ran"), "old\n");
}

#[test]
fn a_tool_test_answers_ask_and_one_of_a_verdict_runs_nothing() {
    let test = |branch: &str, expected: &str| {
        let call = format!("tool = 'delete'\nargs.branch = '{branch}'");
        format!("[[tests]]\nname = '{branch}'\n{call}\n{expected}\n")
    };
    let tools = protecting_main() + &rule("delete", "ask", "");
    let passing = test("old", "exit_code = 0") + &test("main", "action = 'deny'");
    let project = Project::new(
        &(tools.clone() + &passing + &test("a", "action = 'ask'")),
        [],
    );
    project.run("test").exits(0);
    for failing in [test("main", "exit_code = 0"), test("b", "action = 'allow'")] {
        project.write("named.toml", tools.clone() + &failing);
        project.run("test").exits(1);
    }
    assert_eq!(project.read("ran"), "old\n");
}

#[test]
fn rules_hold_in_run_calls_and_in_a_batch() {
    let project = Project::new(&protecting_main(), [deletes(&["main", "a"]), answer("a")]);
    let function = json!({ "name": "delete", "arguments": r#"{"branch":"main"}"# });
    let message = json!({ "role": "assistant", "tool_calls": [{ "function": function }] });
    let ran = project.pipe("run --calls -y", message.to_string()).exits(0);
    assert!(ran.out.contains("It is protected."), "{}", ran.out);
    project.pipe("batch -y", r#"{"prompt": "go"}"#).exits(0);
    assert_eq!(project.read("ran"), "a\n");
}

#[test]
fn rules_hold_on_both_sides_of_an_mcp_connection() {
    let server = "[mcp.git]\ncommand = 'exec atlas-tools serve -y -t served.toml'\n";
    let tools = server.to_owned() + &rule("git_delete", "deny", "args.branch = 'ours'");
    let project = Project::new(&tools, []);
    let served = protecting_main()
        + &rule("delete", "ask", "args.branch = 'asks'")
        + &rule("delete", "deny", "after_calls = 1");
    project.write("served.toml", served);
    let branches = ["ours", "main", "asks", "first", "second"];
    let told = project.told_of(&branches.map(|name| ("git_delete", json!({ "branch": name }))));
    assert!(told[0].starts_with("A rule forbids"), "{told:?}");
    assert!(told[1].contains("It is protected."), "{told:?}");
    assert_eq!(project.read("ran"), "first\n");
}

#[test]
fn a_cap_counts_through_continue_and_resume() {
    let tools = DELETE.to_owned() + &rule("delete", "deny", "after_calls = 2");
    let project = Project::new(&tools, [deletes(&["a"]), answer("a"), deletes(&["b", "c"])]);
    project.run("ask -y go").exits(0);
    project.run("ask -c more").exits(5);
    project.server.replies([deletes(&["d"]), answer("a")]);
    project.run("resume -y").exits(0);
    assert_eq!(project.read("ran"), "a\nb\n");
}

#[test]
fn a_path_is_judged_after_the_calls_before_it_have_run() {
    let read = "[tools.read]\ndescription = 'Read'\ncommand = 'cat {{file}}'\n\
        inputs.file = { type = 'path' }\n";
    let tools = tool("ln -s private link", "") + read + &rule("read", "deny", "args.file = 'pr*'");
    let project = Project::new(&tools, []);
    project.write("private", "hush");
    let told = project.told_of(&[("t", json!({})), ("read", json!({ "file": "link" }))]);
    assert_eq!(told[1], "A rule forbids this call, and it was not run.");
}

#[test]
fn a_rule_that_could_not_work_is_a_mistake_at_its_place() {
    let mut errors = String::new();
    for mistake in [
        rule("delet", "deny", ""),
        rule("delete", "ask", "after = 'fetch_*'"),
        rule("delete", "deny", "args.brunch = 'main'"),
        rule("*", "deny", "args = { branch = 'a', text = 'b' }"),
        rule("delete", "allow", "args.branch = { patern = 'a' }"),
        rule("delete", "allow", "args.branch = { maximum = 3 }"),
        rule("delete", "deny", "args.branch = []"),
        rule("delete", "deny", "args.branch = '['"),
        rule("delete", "deny", "args.branch = 2027-01-01"),
        rule("delete", "deny", "args.branch = nan"),
    ] {
        let project = Project::new(&(mistake + DELETE + &tool("true", "")), []);
        let error = project.run("ask -y go").fails(2, &["^"]).err;
        assert!(project.server.requests().is_empty());
        let lines: Vec<_> = error.lines().map(str::trim).take(2).collect();
        errors += &(lines.join(" ") + "\n");
    }
    insta::assert_snapshot!(errors, @r"
    error: this rule can never hold: no tool matches `delet` --> named.toml:2:9
    error: this rule can never hold: no tool matches `fetch_*` --> named.toml:4:10
    error: this rule can never hold: its tool has no input `brunch` --> named.toml:4:6
    error: this rule can never hold: no one tool has all of its inputs --> named.toml:2:8
    error: a table in `args` is a JSON Schema, which has no `patern` --> named.toml:4:17
    error: `maximum` says nothing of `branch`, whose type is string --> named.toml:4:17
    error: an empty array matches nothing --> named.toml:4:6
    error: this is not a valid glob --> named.toml:4:16
    error: no input is a date --> named.toml:4:6
    error: no input is `nan` or `inf` --> named.toml:4:6
    ");
}

#[test]
fn the_config_folders_rules_need_no_tool_and_allow_no_untrusted_one() {
    let project = Project::empty();
    let rules = rule("elsewhere", "deny", "")
        + &rule("*", "deny", "args.path = '.env'")
        + &rule("delete", "allow", "");
    project.write_config("tools.toml", &rules);
    project.write("tools.toml", DELETE);
    project.server.replies([deletes(&["a"]), answer("a")]);
    project.run("ask go").exits(5);
    project.run("trust").exits(0);
    project.run("resume").prints("a\n");
    assert_eq!(project.read("ran"), "a\n");
}

#[test]
fn a_deny_that_matches_nothing_is_refused_and_an_allow_warns() {
    let project = Project::new(DELETE, [answer("a")]);
    let ran = project.run("ask --deny delete,delet go");
    ran.fails(2, &["no tool matches --deny delet\n", "`delete`"]);
    assert!(project.server.requests().is_empty());
    let ran = project.run("ask --allow delet go").prints("a\n");
    assert!(ran.err.contains("no tool matches --allow delet"));
}

#[test]
fn allow_read_only_covers_nothing_else() {
    let tools = tool("true", "read_only = true") + DELETE;
    let project = Project::new(&tools, [call("t", json!({})), deletes(&["a"])]);
    let ran = project.run("ask --json --allow-read-only go").exits(5);
    assert_eq!(decisions(&ran), ["ok by option", "pending"]);
}

#[test]
fn an_approver_reads_each_call_that_asks_and_gives_its_reason() {
    let replies = [deletes(&["old", "main", "release"]), answer("a")];
    let project = Project::new(&protecting_main(), replies);
    let script = "tee -a asked | grep -q '\"branch\":\"old\"' && exit; echo Still in use.; exit 1";
    project.write_program("approve", script);
    let ran = project.run("ask --json --approver ./approve go").exits(0);
    assert_eq!(
        decisions(&ran),
        ["ok by approver", "declined by rule", "declined by approver"]
    );
    assert!(project.server.told()[2].ends_with("The reason: Still in use."));
    let command = |line| serde_json::from_str::<Value>(line).unwrap()["command"].take();
    assert_eq!(
        Vec::from_iter(project.read("asked").lines().map(command)),
        ["echo old >> ran", "echo release >> ran"]
    );
    assert_eq!(project.read("ran"), "old\n");
}

#[test]
fn no_fault_of_an_approver_lets_a_call_run() {
    let project = Project::new(DELETE, [deletes(&["a"])]);
    for script in ["exit 2", "kill -9 $$", "./missing", "if"] {
        let ran = project.run(&format!("ask --approver '{script}' go"));
        ran.fails(5, &["the approver ended with", "--approve id0"]);
    }
    let ran = project.run("ask --approver ' ' go");
    ran.fails(2, &["expected a command"]);
    assert!(!project.has("ran"));
}
