//! The loop: what is sent, what runs, and what the model is told.

use serde_json::json;

use crate::support::{KEY, Project, Reply, WEATHER, answer, call, lagos, tool};

#[test]
fn a_call_runs_and_only_the_answer_is_printed() {
    let project = Project::new(
        &format!("system = 'Be brief.'\n{WEATHER}"),
        [
            lagos().after(&json!({ "content": "One moment." })),
            answer("It is sunny."),
        ],
    );
    let ran = project
        .run("ask --yes weather in Lagos")
        .prints("It is sunny.\n");
    assert!(
        ran.err.starts_with("✓ weather city=Lagos · ") && ran.err.lines().count() == 1,
        "{}",
        ran.err
    );
    let asked = json!([{ "id": "id0", "type": "function", "function": { "name": "weather", "arguments": "{\"city\":\"Lagos\"}" } }]);
    let expected = json!([
        { "role": "system", "content": "Be brief." },
        { "role": "user", "content": "weather in Lagos" },
        { "role": "assistant", "content": "One moment.", "tool_calls": asked },
        { "role": "tool", "tool_call_id": "id0", "content": "sunny in Lagos" },
    ]);
    assert_eq!(project.server.last_request()["messages"], expected);
    assert!(
        project
            .server
            .state()
            .seen
            .iter()
            .all(|request| request.connection == 0
                && request.headers["authorization"] == format!("Bearer {KEY}"))
    );
}

#[test]
fn quiet_says_nothing_and_verbose_adds_requests_and_results() {
    let project = Project::new(WEATHER, [lagos(), answer("a"), lagos(), answer("b")]);
    assert_eq!(project.run("ask -yq go").prints("a\n").err, "");
    let told = project.run("-v ask -y go").prints("b\n").err;
    assert!(
        told.contains("/v1/chat/completions\n{\"model\"") && told.contains("\n  sunny in Lagos\n"),
        "{told}"
    );
}

#[test]
fn calls_that_cannot_run_are_news_for_the_model() {
    let project = Project::new(WEATHER, []);
    let told = project.told_of(&[
        ("weather", json!("{\"city\": ")),
        ("weather", json!({ "city": 1 })),
        ("weather", json!({ "city": "a", "extra": 1 })),
        ("weather", json!({ "city": "a\0b" })),
        ("whether", json!({})),
    ]);
    for (told, words) in told.iter().zip([
        "Received: {\"city\": ",
        "not of type \"string\"",
        "'extra'",
        "NUL character",
        "The tools are: weather",
    ]) {
        assert!(
            told.starts_with("Error: ") && told.contains(words),
            "{told}"
        );
    }
    assert_eq!(told.len(), 5);
    assert!(!project.has("ran"));
}

#[test]
fn each_outcome_of_a_command_is_told() {
    for (command, more, expected) in [
        ("printf 'a\\377'", "", "a\u{fffd}"),
        ("echo odd >&2", "", "(no output)\nstderr:\nodd\n"),
        (
            "echo a; echo b >&2; exit 3",
            "",
            "The command failed with exit status 3.\nstdout:\na\nstderr:\nb\n",
        ),
        ("echo none; exit 1", "ok_codes = [0, 1]", "none\n"),
        ("kill -9 $$", "", "The command was killed by signal 9."),
        (
            "printf 0123456789",
            "max_output = 4",
            "01\n[… 6 bytes left out, of an output of 1 line. To search or read them, \
             use read_output with call \"id0\" …]\n89",
        ),
        ("cat", "stdin = '<{{*}}>'", "<{\"text\":\"\"}>"),
        ("cat; printf %s \"$A\"", "env.A = 'x{{text}}y'", "xy"),
    ] {
        assert_eq!(
            Project::new(&tool(command, more), []).told_of(&[("t", json!({}))]),
            [expected]
        );
    }
}

#[test]
fn large_integers_reach_the_tool_unrounded() {
    let project = Project::new(
        "[tools.t]\ndescription = 'x'\ncommand = 'printf %s {{n}}'\ninputs.n.type = 'integer'",
        [],
    );
    assert_eq!(
        project.told_of(&[("t", json!("{\"n\": 123456789012345678901234567890}"))]),
        ["123456789012345678901234567890"]
    );
}

#[test]
fn a_whole_reply_can_be_asked_for() {
    let project = Project::new(
        WEATHER,
        [Reply::of(
            json!({ "choices": [{ "message": { "content": "Hi.\n\n" } }] }),
        )],
    );
    project.run("ask --no-stream --no-tools go").prints("Hi.\n");
    assert_eq!(
        project.server.last_request(),
        json!({ "model": "model", "messages": [{ "role": "user", "content": "go" }] })
    );
}

#[test]
fn options_become_fields() {
    let project = Project::new(WEATHER, [answer("a")]);
    project.run("ask -m first -m other --temperature 0.5 --max-tokens 9 --reasoning-effort low --set seed=7 --set user=me --set stream_options=null go").exits(0);
    let request = project.server.last_request();
    let fields = [
        "model",
        "temperature",
        "max_tokens",
        "reasoning_effort",
        "seed",
        "user",
        "stream_options",
    ]
    .map(|name| request.get(name));
    assert_eq!(
        json!(fields),
        json!(["other", 0.5, 9, "low", 7, "me", null])
    );
    project
        .run("ask --set stop=[oops go")
        .fails(2, &["not JSON"]);
}

#[test]
fn only_narrows_the_offer_and_is_enforced() {
    let project = Project::new(&(tool("true", "") + WEATHER), [lagos(), answer("a")]);
    project.run("ask --yes --only t go").exits(0);
    assert_eq!(
        (
            project.server.last_request()["tools"]
                .as_array()
                .unwrap()
                .len(),
            project.read_so_far("ran")
        ),
        (1, String::new())
    );
    project
        .run("ask --only wether go")
        .fails(2, &["did you mean `weather`?"]);
}

#[test]
fn without_a_terminal_one_unapproved_call_holds_back_its_whole_step() {
    let both = crate::support::calls(&[("t", json!({})), ("weather", json!({ "city": "Lagos" }))]);
    let project = Project::new(&(tool("touch ran", "confirm = false") + WEATHER), [both]);
    project.run("ask go").fails(
        5,
        &[
            "--allow weather",
            "atlas-tools resume",
            "printf 'sunny in %s' Lagos",
        ],
    );
    assert!(!project.folder.join("ran").exists());
}

#[test]
fn the_starter_weather_tool_encodes_its_city() {
    let mut project = Project::empty();
    project.write_program("bin/curl", "printf '%s ' \"$@\"");
    project.env.insert(
        "PATH",
        format!("{}/bin:{}", project.folder.display(), project.env["PATH"]),
    );
    project.server.replies([
        call("weather", json!({ "city": "São Paulo?x" })),
        answer("a"),
    ]);
    assert!(
        project
            .run("ask --allow weather go")
            .prints("a\n")
            .err
            .contains("starter tools")
    );
    assert!(project.server.told()[0].contains("https://wttr.in/S%C3%A3o%20Paulo%3Fx?format=3"));
}
