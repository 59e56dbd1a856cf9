use serde_json::json;

use crate::review::timeless;
use crate::support::reply::Then;
use crate::support::{Project, WEATHER, answer, call, failure, lagos, tool, wait_until};

fn contents(project: &Project) -> serde_json::Value {
    project.server.last_request()["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| message["content"].clone())
        .collect()
}

#[test]
fn a_chat_outlives_errors_and_ctrl_c_and_can_be_continued() {
    let project = Project::new(
        WEATHER,
        [
            answer("One."),
            failure(400, "bad luck"),
            answer("Half ").unfinished(Then::Stall),
            answer("Four."),
        ],
    );
    let mut terminal = project.terminal(80, "atlas-tools chat");
    terminal
        .answers(">", "a\r")
        .sees("One.")
        .answers(">", "b\r")
        .sees("bad luck")
        .answers(">", "c\r")
        .sees("Half")
        .types("\x03");
    terminal
        .sees("interrupted")
        .answers(">", "\x1b[200~two\nlines\x1b[201~\r")
        .sees("Four.")
        .answers(">", "/exit\r");
    terminal.exits(0);
    project.run("ask -c again").exits(0);
    assert_eq!(
        contents(&project),
        json!(["a", "One.", "c", "two\nlines", "Four.", "again"])
    );
}

#[test]
fn history_is_there_in_the_next_chat() {
    let project = Project::new("", [answer("Yes.")]);
    for keys in ["remember me\r", "\x1b[A\r"] {
        let mut terminal = project.terminal(80, "atlas-tools chat");
        terminal
            .answers(">", keys)
            .sees("Yes.")
            .answers(">", "\x04");
        terminal.exits(0);
        assert_eq!(contents(&project), json!(["remember me"]));
    }
}

#[test]
fn lines_typed_ahead_are_kept() {
    let project = Project::new("", [answer("Yes.")]);
    let mut terminal = project.terminal(80, "atlas-tools chat");
    terminal.answers(">", "one\rtwo\r/exit\r");
    terminal.exits(0);
    assert_eq!(contents(&project), json!(["one", "Yes.", "two"]));
}

#[test]
fn slash_commands() {
    let project = Project::new(WEATHER, [answer("Yes.")]);
    let shown = project
        .pipe(
            "chat",
            "/help\n/tools\none\n/new\n/model other\n/model\n/etc/hosts is what?\n/exit\nnever\n",
        )
        .exits(0)
        .out;
    assert!(
        shown.contains("/new ")
            && shown.contains("The weather")
            && shown.ends_with("other\nYes.\n"),
        "{shown}"
    );
    assert_eq!(
        (contents(&project), &project.server.last_request()["model"]),
        (json!(["/etc/hosts is what?"]), &json!("other"))
    );
    assert_eq!(
        project
            .run("sessions list --json")
            .json()
            .as_array()
            .unwrap()
            .len(),
        2
    );
    project
        .pipe("chat", "/toosl\n")
        .fails(2, &["did you mean `/tools`?"]);
}

#[test]
fn sigterm_at_the_prompt_restores_the_terminal() {
    let project = Project::new("", []);
    let mut terminal = project.terminal(80, "echo $$ > ours; exec atlas-tools chat");
    terminal.answers(">", "");
    project.shell("kill $(cat ours)").exits(0);
    assert!(
        terminal
            .exits(143)
            .sees("interrupted by SIGTERM")
            .raw()
            .contains("\x1b[?2004l")
    );
}

#[test]
fn what_a_chat_cannot_do_is_refused() {
    let project = Project::new("", []);
    project.pipe("chat", b"\xff\n").fails(2, &["UTF-8"]);
    project
        .pipe("chat --record log.jsonl", "/new\n")
        .fails(2, &["one conversation"]);
}

#[test]
fn an_impatient_second_ctrl_c_does_not_end_the_chat() {
    let stubborn = tool(
        "trap 'touch asked' TERM; touch begun; while :; do sleep 0.05; done",
        "",
    );
    let project = Project::new(&stubborn, [call("t", json!({})), answer("Still here.")]);
    let mut terminal = project.terminal(80, "atlas-tools chat -y");
    terminal.answers(">", "go\r");
    for file in ["begun", "asked"] {
        wait_until(file, || project.folder.join(file).exists());
        terminal.types("\x03");
    }
    terminal
        .answers(">", "again\r")
        .sees("Still here.")
        .answers(">", "\x04");
    terminal.exits(0);
}

#[test]
fn files_go_with_the_next_message_only() {
    let project = Project::new("", [answer("Yes.")]);
    project.write("a", "first");
    project.write("b c", "second");
    project
        .pipe("chat -f a", "/file 'b c'\none\ntwo\n")
        .exits(0);
    let one = "one\n\n<file name=\"a\">\nfirst\n</file>\n\n<file name=\"b c\">\nsecond\n</file>";
    assert_eq!(contents(&project), json!([one, "Yes.", "two"]));
    project.pipe("chat", "/file nope\n").fails(2, &["nope"]);
}

#[test]
fn undo_compact_and_usage_on_the_screen() {
    let replies = [
        answer("One."),
        lagos(),
        answer("Two."),
        answer("We said one."),
        answer("Yes."),
    ];
    let project = Project::new(WEATHER, replies);
    let mut terminal = project.terminal(80, "atlas-tools chat -y --context-window 8000");
    terminal.answers(">", "one\x1b\rand more\r").sees("One.");
    terminal.answers(">", "two\r").sees("Two.");
    terminal.answers(">", "/undo\r").sees("effects remain");
    terminal.answers(">", "/compact\r").sees("summary");
    terminal.answers(">", "/usage\r").sees("window");
    terminal.answers(">", "/sumup\r").sees("no command");
    terminal.answers(">", "three\r").sees("Yes.");
    terminal.answers(">", "\x04");
    insta::assert_snapshot!(timeless(&terminal.exits(0).screen()), @r"
    model · 1 tool · /help

    > one
    and more
    One.
    1 step · 12 tokens · TIME

    > two
    ✓ weather city=Lagos · TIME
    Two.
    2 steps · 24 tokens · TIME

    > /undo
    took back “two”
    warning: that turn ran weather, whose effects remain

    > /compact
    1 step · 12 tokens · TIME
    going on from a summary of 2 messages; the log keeps them

    > /usage
    tokens  40 in, 8 out
    cost    not known
    window  about 157 of 8,000 (1%)

    > /sumup
    error: there is no command /sumup
    hint: expected one of: /file, /undo, /compact, /usage, /tools, /model, /new,
          /help, /exit
    hint: to send such a line to the model, begin it with a space

    > three
    Yes.
    1 step · 12 tokens · TIME

    >
    ");

    let sent = contents(&project).to_string();
    assert!(
        sent.contains("We said one.") && !sent.contains("and more"),
        "{sent}"
    );
    let log = project.run("sessions show").exits(0).out;
    assert!(log.contains("and more") && log.contains("Two."), "{log}");
}

#[test]
fn a_continued_chat_shows_its_last_exchange() {
    let project = Project::new("", [answer("It is **hot**.")]);
    project.run("ask how is Lagos").exits(0);
    let terminal = project.terminal(80, "atlas-tools chat -c");
    insta::assert_snapshot!(terminal.answers(">", "").screen(), @r"
    model · 0 tools · 2 messages so far · /help

    > how is Lagos
    It is hot.

    >
    ");
}

#[test]
fn a_hint_in_a_chat_names_the_command_and_not_the_option() {
    let project = Project::new("", [failure(404, "The model `model` does not exist")]);
    let terminal = project.terminal(200, "atlas-tools chat");
    let screen = terminal.answers(">", "hi\r").sees("hint:").screen();
    assert!(
        !screen.contains("--model") && screen.contains("with /model"),
        "{screen}"
    );
}

#[test]
fn resume_does_not_give_an_earlier_answer_for_a_question_that_was_taken_back() {
    let project = Project::new("", [answer("One."), answer("Two.")]);
    project.pipe("chat", "one\ntwo\n/undo\n").exits(0);
    project.run("resume").fails(2, &["taken back"]);
}
