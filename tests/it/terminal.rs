//! What a person sees.

use serde_json::json;

use crate::support::reply::Then;
use crate::support::{Project, WEATHER, answer, call, calls, tool};

const MARKDOWN: &str = "# Lagos\n\nIt is **very** hot in the city today.\n\n- one\n- 東京\n\n\
    | a | b |\n|-|-|\n| 1 | 2 |\n\n```sh\nls *a*\n```\n";

#[test]
fn markdown_is_rendered_to_the_width() {
    let project = Project::new("", [answer(MARKDOWN)]);
    let rule = "─".repeat(18);
    let expected = format!(
        "Lagos\n\nIt is very hot in the\ncity today.\n\n• one\n• 東京\n\n\
         a │ b\n──┼──\n1 │ 2\n\n── sh {rule}\nls *a*\n──────{rule}"
    );
    assert_eq!(
        project
            .terminal(24, "atlas-tools ask -q go")
            .exits(0)
            .screen(),
        expected
    );
}

#[test]
fn styles_can_be_turned_off() {
    let project = Project::new("", [answer("**a** b")]);
    for (line, styled, text) in [
        ("atlas-tools ask -q go", true, "a b"),
        (
            "NO_COLOR=1 atlas-tools ask -q --color always go",
            true,
            "a b",
        ),
        ("NO_COLOR=1 atlas-tools ask -q go", false, "a b"),
        ("atlas-tools ask -q --color never go", false, "a b"),
        ("atlas-tools ask -q --raw go", false, "**a** b"),
        ("TERM=dumb atlas-tools ask go", false, "**a** b\n1 step"),
    ] {
        let mut terminal = project.terminal(80, line);
        assert_eq!(
            terminal.exits(0).sees(text).raw().contains('\x1b'),
            styled,
            "{line}"
        );
    }
}

#[test]
fn words_appear_as_they_arrive_and_ctrl_c_ends_the_wait() {
    let project = Project::new("", [answer("First words ").unfinished(Then::Stall)]);
    let mut terminal = project.terminal(80, "atlas-tools ask go");
    terminal.sees("First words").types("\x03");
    terminal.exits(130).sees("\nerror: interrupted");
}

#[test]
fn ctrl_c_leaves_no_spinner_behind() {
    let project = Project::new("", [answer("").unfinished(Then::Stall)]);
    let mut terminal = project.terminal(80, "atlas-tools ask go");
    terminal.sees("waiting for the model").types("\x03");
    assert_eq!(terminal.exits(130).screen(), "error: interrupted by SIGINT");
}

#[test]
fn a_batch_has_a_progress_bar() {
    let project = Project::new("", [answer("a"), answer("").unfinished(Then::Stall)]);
    project.write("rows", "{\"prompt\": \"a\"}\n{\"prompt\": \"b\"}\n");
    project
        .terminal(80, "atlas-tools batch -j 1 rows -o out")
        .sees(" left · 1 ok · 0 failed · ")
        .sees("rows/s · 12 tokens");
}

#[test]
fn reasoning_is_a_status_that_goes_away_unless_verbose() {
    let thinking = json!({ "reasoning_content": "let me ponder" });
    let project = Project::new(
        "",
        [
            answer("").after(&thinking).unfinished(Then::Stall),
            answer("Hi.").after(&thinking),
        ],
    );
    project
        .terminal(80, "atlas-tools ask go")
        .sees("thinking: let me ponder");
    assert!(
        project
            .terminal(80, "atlas-tools ask go")
            .exits(0)
            .screen()
            .starts_with("Hi.\n1 step")
    );
    project
        .terminal(80, "atlas-tools ask -v go")
        .exits(0)
        .sees("let me ponder\nHi.");
}

#[test]
fn calls_that_run_at_once_each_have_a_line_and_a_failure_shows_its_stderr() {
    let tools = tool(
        "until [ -e go ]; do sleep 0.02; done; [ {{text}} = a ] || { echo it broke >&2; exit 3; }",
        "read_only = true",
    );
    let project = Project::new(
        &tools,
        [
            calls(&[("t", json!({ "text": "a" })), ("t", json!({ "text": "b" }))]),
            answer("Done."),
        ],
    );
    let mut terminal = project.terminal(80, "atlas-tools ask -y go");
    terminal.sees(" t text=a ").sees(" t text=b ");
    project.write("go", "");
    let screen = terminal
        .exits(0)
        .sees("✓ t text=a · ")
        .sees("✗ t text=b · exit 3 · ")
        .sees("\n  it broke\n")
        .screen();
    assert_eq!(screen.lines().count(), 5, "{screen}");
}

#[test]
fn nothing_from_a_model_a_server_or_a_tool_steers_the_terminal() {
    let hostile = "x\x1b]0;owned\x07\u{9b}2J&#27;]0;owned";
    let tools = tool("printf %s {{text}}; printf %s {{text}} >&2; exit 1", "");
    let turn = [
        call("t", json!({ "text": hostile }))
            .after(&json!({ "content": hostile, "reasoning_content": hostile })),
        call(hostile, json!({})),
        answer(hostile),
    ];
    let project = Project::new(&tools, []).with("HOSTILE", hostile);
    project.server.state().catalog =
        crate::support::Reply::of(json!({ "data": [{ "id": hostile }] }));
    for line in [
        "ask -y go",
        "ask -yv --raw go",
        "ask -y --jsonl go",
        "ask --dry-run go",
        "sessions show",
        "models",
        "run t text=\"$HOSTILE\"",
    ] {
        project.server.replies(turn.clone());
        let mut terminal = project.terminal(80, &format!("atlas-tools {line}; true"));
        let raw = terminal.exits(0).raw();
        assert!(
            raw.contains("owned") && !raw.contains("\x1b]") && !raw.contains(['\x07', '\u{9b}']),
            "{line}: {raw:?}"
        );
    }
    project
        .server
        .replies([crate::support::failure(400, hostile)]);
    assert!(
        !project
            .terminal(80, "atlas-tools ask go")
            .exits(3)
            .raw()
            .contains("\x1b]")
    );
}

#[test]
fn an_untrusted_file_that_would_skip_the_prompt_names_trust() {
    let project = Project::empty();
    project.write("tools.toml", format!("{WEATHER}confirm = false"));
    project.server.replies([answer("a")]);
    project
        .terminal(120, "atlas-tools ask go")
        .exits(0)
        .sees("`atlas-tools trust`");
}
