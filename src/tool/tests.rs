//! The gate and the policy, with tools that only pretend and an approver that follows a script.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use serde_json::{Value, json};

use super::approval::{Approver, Decision, Grants, Policy, Question};
use super::backend::{HttpPool, Mock};
use super::{Gate, PreparedCall, Ruling, Step, Tool, Toolbox};
use crate::config::Environment;
use crate::config::tools::Action::{self, Allow, Ask, Deny};
use crate::config::tools::{Origin, ToolsFiles};
use crate::secrets::SecretsBuilder;
use crate::types::call::DecidedBy;
use crate::types::cancel::Cancellation;
use crate::types::error::Result;
use crate::types::message::ToolCall;

const TOOLS: &str = r#"
[tools.t]
description = "Takes a value of each kind"
command = "echo {{text}}"
inputs.text = { optional = true }
inputs.zone = { default = "prod" }
inputs.count = { type = "number", optional = true }
inputs.force = { type = "boolean", optional = true }
inputs.tags = { type = "array", items = { type = "string" }, optional = true }
inputs.file = { type = "path", optional = true }
inputs.files = { type = "array", items = { type = "path" }, optional = true }

[tools.fetch]
description = "Reads"
command = "true"
read_only = true
confirm = false
"#;

struct Fixture {
    toolbox: Toolbox,
    policy: Policy,
    folder: tempfile::TempDir,
}

/// Gives its answers in turn. It panics if it is asked once too often.
struct Scripted {
    role: DecidedBy,
    answers: RefCell<VecDeque<Decision>>,
}

fn scripted(role: DecidedBy, answers: impl IntoIterator<Item = Decision>) -> Scripted {
    let answers = RefCell::new(answers.into_iter().collect());
    Scripted { role, answers }
}

impl Approver for Scripted {
    fn role(&self) -> DecidedBy {
        self.role
    }

    fn ask<'a>(
        &'a self,
        _: Question<'a>,
        _: &'a Cancellation,
    ) -> LocalBoxFuture<'a, Result<Decision>> {
        let answer = self.answers.borrow_mut().pop_front();
        std::future::ready(Ok(answer.expect("no question is due"))).boxed_local()
    }
}

fn rule(action: Action, conditions: &str) -> String {
    format!("[[rules]]\ntool = 't'\naction = '{action}'\n{conditions}\n")
}

fn text(value: &str) -> (&'static str, Value) {
    ("t", json!({ "text": value }))
}

fn yes() -> Grants {
    Grants {
        everything: true,
        ..Grants::default()
    }
}

impl Fixture {
    fn new(rules: &str) -> Self {
        Self::with(rules, Origin::Named, Grants::default())
    }

    fn with(rules: &str, origin: Origin, grants: Grants) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut environment = Environment::current().unwrap();
        environment.variables.clear();
        environment.cwd = folder.path().canonicalize().unwrap();
        std::fs::write(environment.cwd.join("t.toml"), format!("{TOOLS}{rules}")).unwrap();
        let files = ToolsFiles::named(&["t.toml".into()], origin, &environment).unwrap();

        let secrets = SecretsBuilder::new(&environment.variables).build();
        let mut toolbox = Toolbox::new(Rc::new(secrets));
        let pool = Rc::new(HttpPool::default());
        for spec in &files.tools {
            let mut tool = Tool::declared(spec, &environment.cwd, &pool);
            tool.backend = Rc::new(Mock {
                real: tool.backend,
                output: Rc::new(|_| Some(Ok("done".into()))),
            });
            toolbox.insert(tool);
        }
        Self {
            toolbox,
            policy: Policy::new(files.rules, grants),
            folder,
        }
    }

    fn prepare(&self, wanted: &[(&str, Value)]) -> Vec<PreparedCall> {
        let mut calls = Vec::new();
        for (name, arguments) in wanted {
            let asked = ToolCall {
                id: format!("id{}", calls.len()),
                name: name.to_string(),
                arguments: arguments.to_string(),
                extra_content: None,
            };
            calls.push(PreparedCall::new(&asked, None, &self.toolbox).unwrap());
        }
        calls
    }

    fn action(&self, name: &str, arguments: Value) -> Action {
        let gate = Gate::new(&self.toolbox, &self.policy);
        let calls = self.prepare(&[(name, arguments)]);
        gate.verdict(&calls[0]).expect("the call is valid").action
    }

    /// Runs one step. Returns each call's status with who decided, and then any error's code.
    async fn run(&self, calls: Vec<PreparedCall>, approver: Option<&dyn Approver>) -> String {
        let gate = Gate {
            approver,
            ..Gate::new(&self.toolbox, &self.policy)
        };
        let counts = RefCell::default();
        let cancellation = Cancellation::default();
        let step = Step::new(&counts, &(), &cancellation);
        let outcome = gate.run_calls(calls, step).await;
        let mut summary = Vec::new();
        for result in outcome.results {
            summary.push(match result.call.approval.decided_by {
                Some(who) => format!("{} by {who}", result.call.status),
                None => result.call.status.to_string(),
            });
        }
        summary.extend(outcome.ended.err().map(|error| error.kind.to_string()));
        summary.join(", ")
    }

    async fn unattended(&self, wanted: &[(&str, Value)]) -> String {
        self.run(self.prepare(wanted), None).await
    }

    async fn asking(&self, approver: &Scripted, wanted: &[(&str, Value)]) -> String {
        let summary = self.run(self.prepare(wanted), Some(approver)).await;
        assert_eq!(*approver.answers.borrow(), [], "an answer is left over");
        summary
    }
}

/// Returns whether a rule with this action and this one condition decides a call with this value.
fn holds(action: Action, input: &str, pattern: &str, value: Value) -> bool {
    let fixture = Fixture::new(&rule(action, &format!("args.{input} = {pattern}")));
    fixture.action("t", json!({ input: value })) == action
}

#[test]
fn the_strictest_rule_wins_in_any_order() {
    for (actions, expected) in [
        ([Allow, Ask, Deny], Deny),
        ([Deny, Ask, Allow], Deny),
        ([Allow, Ask, Allow], Ask),
        ([Allow, Allow, Allow], Allow),
    ] {
        let rules = actions.map(|action| rule(action, "")).concat();
        let fixture = Fixture::with(&rules, Origin::Named, yes());
        assert_eq!(fixture.action("t", json!({})), expected, "{actions:?}");
    }
}

#[test]
fn a_single_value_is_matched_alike_by_every_action() {
    for (input, pattern, value, expected) in [
        ("text", "'staging-*'", json!("staging-a/b\nc"), true),
        ("text", "'staging-*'", json!("not-staging-a"), false),
        ("text", "'prod'", json!("Prod"), false),
        ("text", "'prod{,uction}'", json!("prod"), true),
        ("text", "['a', 'b*']", json!("bc"), true),
        ("text", "'*'", json!(""), true),
        ("text", "'*'", Value::Null, false),
        ("text", "5", json!("5"), true),
        ("text", "{ pattern = '^a+$' }", json!("aa"), true),
        ("count", "5", json!(5.0), true),
        ("count", "'5'", json!(5.0), true),
        ("count", "{ maximum = 5 }", json!(5.5), false),
        ("force", "true", json!(true), true),
        ("force", "true", json!(false), false),
        ("file", "'*.pem'", json!("keys/a.pem"), false),
        ("file", "'**/*.pem'", json!("a.pem"), true),
        ("file", "'./.env'", json!("a/../.env"), true),
        ("file", "'keys/'", json!("keys/old/a.pem"), true),
        ("file", "'keys/'", json!("keys2/a.pem"), false),
        ("file", "'docs/**'", json!("docs/../a.pem"), false),
    ] {
        for action in [Allow, Deny] {
            let found = holds(action, input, pattern, value.clone());
            assert_eq!(found, expected, "{action} {pattern} on {value}");
        }
    }
}

#[test]
fn a_default_is_filled_in_and_every_condition_must_hold() {
    let fixture = Fixture::new(&rule(Deny, "args = { zone = 'prod', force = true }"));
    assert_eq!(fixture.action("t", json!({ "force": true })), Deny);
    assert_eq!(fixture.action("t", json!({})), Ask);
    let elsewhere = json!({ "force": true, "zone": "dev" });
    assert_eq!(fixture.action("t", elsewhere), Ask);
}

#[test]
fn allow_needs_every_item_and_deny_needs_one() {
    assert!(holds(Allow, "tags", "['a', 'b']", json!(["b", "a"])));
    assert!(!holds(Allow, "tags", "['a', 'b']", json!(["a", "c"])));
    assert!(!holds(Allow, "tags", "'*'", json!([])));
    assert!(holds(Deny, "tags", "'c'", json!(["a", "c"])));
    assert!(!holds(Deny, "tags", "'*'", json!([])));
}

#[test]
fn a_schema_about_arrays_sees_the_whole_array_with_its_paths_resolved() {
    assert!(holds(Deny, "tags", "{ minItems = 2 }", json!(["a", "b"])));
    let lacks_a = "{ not = { contains = { const = 'a' } } }";
    assert!(holds(Deny, "tags", lacks_a, json!(["b"])));
    assert!(!holds(Deny, "tags", lacks_a, json!(["b", "a"])));
    let in_docs = "{ items = { pattern = '^docs/' } }";
    assert!(holds(Allow, "files", in_docs, json!(["./docs/a"])));
    assert!(!holds(Allow, "files", in_docs, json!(["docs/../a"])));
}

#[test]
fn a_link_is_allowed_only_by_its_target_and_denied_by_either_name() {
    let rules = rule(Allow, "args.file = 'docs/**'") + &rule(Deny, "args.file = '.env'");
    let fixture = Fixture::new(&rules);
    let folder = fixture.folder.path();
    std::fs::create_dir(folder.join("docs")).unwrap();
    std::os::unix::fs::symlink("../private", folder.join("docs/out")).unwrap();
    std::os::unix::fs::symlink("docs/settings", folder.join(".env")).unwrap();
    assert_eq!(fixture.action("t", json!({ "file": "docs/out" })), Ask);
    assert_eq!(fixture.action("t", json!({ "file": ".env" })), Deny);
}

#[test]
fn an_untrusted_file_can_only_tighten() {
    let rules = rule(Allow, "") + &rule(Deny, "args.text = 'x'");
    let grants = Grants {
        read_only: true,
        ..Grants::default()
    };
    let fixture = Fixture::with(&rules, Origin::Untrusted, grants);
    assert_eq!(fixture.action("t", json!({})), Ask);
    assert_eq!(fixture.action("fetch", json!({})), Ask);
    assert_eq!(fixture.action("t", json!({ "text": "x" })), Deny);
}

#[tokio::test]
async fn a_cap_counts_only_the_matching_calls_that_run() {
    let rules = rule(Deny, "args.text = 'a*'\nafter_calls = 2") + &rule(Deny, "args.text = 'a0'");
    let fixture = Fixture::with(&rules, Origin::Named, yes());
    assert_eq!(
        fixture
            .unattended(&["a0", "a1", "b", "a2", "a3"].map(text))
            .await,
        "declined by rule, ok by option, ok by option, ok by option, declined by rule"
    );
}

#[tokio::test]
async fn after_holds_from_the_next_call_of_the_same_step() {
    let fixture = Fixture::with(&rule(Deny, "after = 'fe*'"), Origin::Named, yes());
    let step = [text("a"), ("fetch", json!({})), text("b")];
    assert_eq!(
        fixture.unattended(&step).await,
        "ok by option, ok by file, declined by rule"
    );
}

#[tokio::test]
async fn a_step_that_waits_runs_nothing_and_ends_what_is_refused() {
    let fixture = Fixture::new(&rule(Deny, "args.text = 'x'"));
    let unknown = ("nope", json!({}));
    let step = [("fetch", json!({})), text("a"), text("x"), unknown];
    assert_eq!(
        fixture.unattended(&step).await,
        "pending, pending, declined by rule, invalid, needs_approval"
    );
}

#[tokio::test]
async fn a_call_over_a_cap_still_waits_if_the_one_before_it_may_be_declined() {
    let fixture = Fixture::new(&rule(Deny, "after_calls = 1"));
    assert_eq!(
        fixture.unattended(&["a", "b"].map(text)).await,
        "pending, pending, needs_approval"
    );
}

#[tokio::test]
async fn an_approval_answers_ask_but_not_deny() {
    let fixture = Fixture::new(&(rule(Ask, "") + &rule(Deny, "args.text = 'x'")));
    let mut calls = fixture.prepare(&["a", "x"].map(text));
    for call in &mut calls {
        call.ruling = Some(Ruling::Approved(DecidedBy::Resume));
    }
    let summary = fixture.run(calls, None).await;
    assert_eq!(summary, "ok by resume, declined by rule");
}

#[tokio::test]
async fn an_edit_is_judged_again() {
    let fixture = Fixture::new(&(rule(Deny, "args.text = 'x'") + &rule(Allow, "args.text = 'y'")));
    let edit = |value| Decision::Edit(text(value).1.to_string());
    let answers = [edit("x"), edit("y"), edit("z"), Decision::Decline(None)];
    let person = scripted(DecidedBy::Person, answers);
    assert_eq!(
        fixture.asking(&person, &["a", "b", "c"].map(text)).await,
        "declined by rule, ok by person, declined by person"
    );
}

#[tokio::test]
async fn always_never_outranks_a_rule() {
    let fixture = Fixture::new(&(rule(Deny, "args.text = 'x'") + &rule(Ask, "args.text = 'q'")));
    let answers = [Decision::Always, Decision::Decline(None)];
    let person = scripted(DecidedBy::Person, answers);
    let step = ["a", "b", "x", "q"].map(text);
    assert_eq!(
        fixture.asking(&person, &step).await,
        "ok by person, ok by person, declined by rule, declined by person"
    );
}

#[tokio::test]
async fn an_approver_that_fails_on_one_call_lets_none_of_the_step_run() {
    let fault = Decision::Undecided("it broke".into());
    let answers = [Decision::Approve, Decision::Decline(None), fault];
    let approver = scripted(DecidedBy::Approver, answers);
    let step = ["a", "b", "c", "d"].map(text);
    assert_eq!(
        Fixture::new("").asking(&approver, &step).await,
        "pending, declined by approver, pending, pending, needs_approval"
    );
}
