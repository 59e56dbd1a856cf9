//! The prompt, on a pseudo-terminal.

use serde_json::json;

use crate::support::{Project, WEATHER, answer, call, calls, lagos, tool};

const ASK: &str = "atlas-tools ask go";
const CHOICES: &str = "[y]es [N]o [a]lways [e]dit [r]eason:";

fn project() -> Project {
    Project::new(WEATHER, [lagos(), answer("Done.")])
}

#[test]
fn yes_runs_the_command_that_was_shown() {
    let project = project();
    let mut terminal = project.terminal(80, ASK);
    terminal
        .sees("? Run weather?\n│ printf '%s\\n' Lagos >> ran; printf 'sunny in %s' Lagos\n[y]es");
    assert!(!project.has("ran"));
    terminal.answers(CHOICES, "y");
    terminal
        .exits(0)
        .sees(": yes\n✓ weather city=Lagos")
        .sees("\nDone.\n2 steps · 24 tokens · ");
    assert_eq!(project.read("ran"), "Lagos\n");
}

#[test]
fn no_and_enter_decline() {
    for key in ["n", "N", "\r", "\x04"] {
        let project = project();
        let mut terminal = project.terminal(80, ASK);
        terminal.answers(CHOICES, key);
        terminal.exits(0).sees("declined");
        assert_eq!(
            (project.read_so_far("ran"), project.server.told()),
            (
                String::new(),
                vec!["The user declined this call, and it was not run.".into()]
            )
        );
    }
}

#[test]
fn always_covers_one_tool_for_the_rest_of_the_run() {
    let project = Project::new(
        &(tool("true", "") + WEATHER),
        [lagos(), lagos(), call("t", json!({})), answer("Done.")],
    );
    let mut terminal = project.terminal(80, ASK);
    terminal
        .answers(CHOICES, "a")
        .sees("Run t?")
        .answers(CHOICES, "n");
    terminal.exits(0);
    assert_eq!(project.read("ran"), "Lagos\nLagos\n");
}

#[test]
fn a_reason_reaches_the_model() {
    let project = project();
    let mut terminal = project.terminal(80, ASK);
    terminal
        .answers(CHOICES, "r")
        .answers("Why not?", "the other Lagos\r");
    terminal.exits(0);
    assert!(project.server.told()[0].ends_with("Their reason: the other Lagos"));
}

#[test]
fn an_edit_is_checked_shown_again_and_told_to_the_model() {
    let project = project();
    let mut terminal = project.terminal(80, ASK);
    terminal
        .answers(CHOICES, "e")
        .answers("Arguments: {\"city\":\"Lagos\"}", "\x15{\"city\":7}\r")
        .sees("The edit was not taken");
    terminal
        .answers(CHOICES, "e")
        .answers("Arguments: {\"city\":7}", "\x15{\"city\":\"Accra\"}\r")
        .sees("'sunny in %s' Accra");
    assert!(!project.has("ran"));
    terminal.answers(CHOICES, "y");
    terminal.exits(0);
    assert_eq!(
        project.server.told(),
        [
            "The user changed the arguments to {\"city\":\"Accra\"} before the call ran.\n\
             sunny in Accra"
        ]
    );
}

#[test]
fn the_prompt_and_the_editor_work_with_every_stream_redirected() {
    let project = project().with("EDITOR", "./editor --flag");
    project.write_program(
        "editor",
        "[ -t 0 ] && [ -t 1 ] && echo '{\"city\": \"Accra\"}' > \"$2\"",
    );
    let mut terminal = project.terminal(80, "echo y | atlas-tools ask go > out 2> err");
    terminal
        .answers(CHOICES, "e")
        .sees("Accra")
        .answers(CHOICES, "y");
    terminal.exits(0);
    assert_eq!(
        [project.read("ran"), project.read("out")],
        ["Accra\n", "Done.\n"]
    );
}

#[test]
fn ctrl_c_anywhere_runs_nothing_and_restores_the_terminal() {
    for (first, prompt) in [("", CHOICES), ("r", "Why not?"), ("e", "\"Lagos\"}")] {
        let project = project();
        let mut terminal = project.terminal(80, ASK);
        terminal.answers(CHOICES, first).answers(prompt, "\x03");
        terminal.exits(130);
        assert!(!project.has("ran"));
    }
}

#[test]
fn keys_typed_before_the_prompt_do_not_answer_it() {
    let project = project();
    let mut terminal = project.terminal(
        80,
        "until [ -e go ]; do sleep 0.02; done; atlas-tools ask go",
    );
    terminal.types("y");
    terminal.sees("y");
    project.write("go", "");
    terminal.answers(CHOICES, "n");
    terminal.exits(0);
    assert!(!project.has("ran"));
}

#[test]
fn someone_who_is_still_typing_approves_nothing() {
    let project = project();
    let mut terminal = project.terminal(80, ASK);
    terminal.sees(CHOICES).types("x");
    for key in "a day away".chars() {
        terminal.wait_until_read();
        terminal.types(&key.to_string());
    }
    terminal.answers(CHOICES, "n");
    terminal.exits(0);
    assert!(!project.has("ran"));
}

#[test]
fn another_github_run_can_approve_a_call() {
    let tools = tool("echo $GITHUB_RUN_ID $GITHUB_JOB > ran", "");
    let project = Project::new(&tools, [call("t", json!({})), answer("Done.")]);
    let plan = "GITHUB_RUN_ID=1 GITHUB_JOB=plan atlas-tools ask --session s go";
    project.shell(plan).exits(5);
    let apply = "GITHUB_RUN_ID=2 GITHUB_JOB=apply atlas-tools resume s -y";
    project.shell(apply).exits(0);
    assert_eq!(project.read("ran"), "2 apply\n");
}

#[test]
fn nothing_that_will_run_can_be_hidden() {
    let text = format!("a{}b\n\n\n\x1b[2K\u{202e}c", " ".repeat(4000));
    let tools = tool(
        "cat; echo {{text}}",
        "stdin = '{{text}}'\ncwd = '.'\nenv.MODE = 'x'\npass_env = ['ATLAS_API_KEY']",
    );
    let project = Project::new(&tools, [calls(&[("t", json!({ "text": text }))])]);
    let terminal = project.terminal(80, ASK);
    terminal.sees("│ cat; echo '{{text}}'\n│ stdin: {{text}}\n│ cwd: /");
    terminal.sees("text · 4 lines\n│ a⟨4000 spaces⟩b\n│\n│\n│ ⟨ESC⟩[2K⟨U+202E⟩c\n");
    terminal.sees("│ env: MODE=x\n│ pass_env: ATLAS_API_KEY\n");
}

#[test]
fn a_call_taller_than_the_screen_says_so() {
    let project = Project::new(
        &tool("echo {{text}}", ""),
        [call("t", json!({ "text": "long ".repeat(1000) }))],
    );
    project.terminal(80, ASK).sees("rows long: scroll up");
}

#[test]
fn an_edit_never_puts_a_mask_in_a_secrets_place() {
    let project = Project::new(
        WEATHER,
        [
            call("weather", json!({ "city": "pw-7Hq2xK9d" })),
            answer("Done."),
        ],
    )
    .with("DB_PASSWORD", "pw-7Hq2xK9d");
    let mut terminal = project.terminal(100, ASK);
    terminal
        .answers(CHOICES, "e")
        .answers("PASSWORD]\"}", "\x02\x02!\r")
        .sees("type its value");
    terminal
        .answers(CHOICES, "e")
        .answers("PASSWORD]!\"}", "\x02\x02\x7f\r")
        .answers(CHOICES, "y");
    terminal.exits(0);
    assert_eq!(project.read("ran"), "pw-7Hq2xK9d\n");
}

#[test]
fn a_running_call_is_shown_as_edited_and_a_typed_out_yes_goes_no_further() {
    let project = Project::new(
        &tool("until [ -e go ]; do sleep 0.02; done; : {{text}}", ""),
        [call("t", json!({ "text": "old" })), answer("Done.")],
    );
    let mut terminal = project.terminal(80, "atlas-tools chat");
    terminal
        .answers(">", "go\r")
        .answers(CHOICES, "e")
        .answers("\"old\"}", "\x15{\"text\":\"new\"}\r")
        .answers(CHOICES, "y");
    terminal.sees(" t text=new ").types("es\r");
    project.write("go", "");
    terminal.sees("Done.").answers(">", "\x04");
    terminal.exits(0);
    assert_eq!(project.server.requests().len(), 2);
}

#[test]
fn an_answer_that_is_typed_out_does_not_answer_the_next_call() {
    let both = calls(&[("t", json!({})), ("weather", json!({ "city": "Lagos" }))]);
    let project = Project::new(&(tool("true", "") + WEATHER), [both, answer("Done.")]);
    let mut terminal = project.terminal(80, ASK);
    terminal.answers(CHOICES, "a").sees("Run weather?");
    for key in ["l", "w", "a", "y", "s", "\r"] {
        terminal.types(key);
        terminal.wait_until_read();
    }
    terminal.answers(CHOICES, "r");
    terminal.answers("Why not?", "\r");
    terminal.exits(0);
    assert!(!project.has("ran"));
}

#[test]
fn an_approver_can_ask_on_the_terminal() {
    let project = project();
    let approver = "echo well? >/dev/tty; read word </dev/tty; [ $word = go ]";
    let mut terminal = project.terminal(80, &format!("{ASK} --approver '{approver}'"));
    terminal.sees("well?").types("go\r");
    terminal.exits(0);
    assert_eq!(project.read("ran"), "Lagos\n");
}

#[test]
fn a_call_that_an_untrusted_rule_would_allow_points_to_trust() {
    let project = Project::empty();
    let rule = "[[rules]]\ntool = 't'\naction = 'allow'";
    project.write("tools.toml", tool("true", "") + rule);
    project.server.replies([call("t", json!({}))]);
    project.run("ask go").fails(5, &["`atlas-tools trust`"]);
}
