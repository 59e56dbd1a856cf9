//! Tools files: finding them, reading them, and their mistakes.

use serde_json::json;

use crate::support::{Project, WEATHER, answer, lagos, tool};

#[test]
fn a_mistake_has_a_place_a_caret_and_a_suggestion() {
    let project = Project::new(
        "[tools.t]\ndescription = 'x'\ncommand = 'echo {{cty}}'\ninputs.city = 'x'\n",
        [],
    );
    let expected = "error: unknown placeholder `cty`\n --> named.toml:3:17\n  |\n3 | command = 'echo {{cty}}'\n  |                 ^^^^^^^ did you mean `city`?\n";
    assert_eq!(project.run("check").exits(2).err, expected);
}

#[test]
fn each_kind_of_mistake_is_named() {
    for (text, words) in [
        (
            tool("true", "timout = 1"),
            ["named.toml:5", "did you mean `timeout`?"],
        ),
        (tool("true", "timeout = 'soon'"), ["named.toml:5", "500ms"]),
        (
            tool("true", "inputs.n = { tpye = 'integer' }"),
            ["named.toml:5", "`type`"],
        ),
        (
            tool("true", "inputs.n = { pattern = '(' }"),
            ["named.toml:", "schema"],
        ),
        (
            tool("true", "parameters = '{}'"),
            ["named.toml:", "parameters"],
        ),
        (
            "[tools.t]\ncommand = 'true'".into(),
            ["named.toml:1", "`description`"],
        ),
        ("[[tools]]".into(), ["named.toml:1", "[tools.NAME]"]),
        (
            "[tools.t]\ndescription = 'x'\ncommand = ['ls -l']".into(),
            ["named.toml:3", "the program alone"],
        ),
        (
            "base_url = 'https://x.test'".into(),
            ["named.toml:1", "config.toml"],
        ),
        (
            "[[tests]]\nname = 'a'\nprompt = 'b'".into(),
            ["named.toml:2", "expects nothing"],
        ),
        (
            "[[tests]]\nname = 'a'\ntool = \"t\"\noutput = 'b'".into(),
            ["named.toml:3", "no tool named `t`"],
        ),
        (format!("#{}", "x".repeat(8 << 20)), ["8 MiB", "split it"]),
    ] {
        Project::new(&text, []).run("check").fails(2, &words);
    }
}

#[test]
fn a_file_saved_on_windows_gives_the_same_tools() {
    let text = include_str!("../../tools.example.toml");
    let saved = Project::new(&format!("\u{feff}\n{text}\n\n").replace('\n', "\r\n"), []);
    saved
        .run("tools --json")
        .prints(&Project::new(text, []).run("tools --json").out);
    saved.run("test").exits(0);
}

#[test]
fn schemas_go_out_as_written_or_in_strict_form() {
    let written = r#"{"type":"object","x-own":1,"properties":{"z":{},"a":{}}}"#;
    let tools = format!(
        "[tools.a]\ndescription = 'x'\ncommand = 'true'\nparameters = '{written}'\n{}",
        tool("printf '<%s>' {{text}}", "strict = true")
    );
    let project = Project::new(&tools, []);
    let listed = project.run("tools --json").json();
    assert_eq!(listed[0]["function"]["parameters"].to_string(), written);
    let strict = &listed[1]["function"];
    assert_eq!(
        [
            &strict["strict"],
            &strict["parameters"]["required"],
            &strict["parameters"]["additionalProperties"]
        ],
        [&json!(true), &json!(["text"]), &json!(false)]
    );
    assert_eq!(project.told_of(&[("t", json!({ "text": null }))]), ["<>"]);
}

#[test]
fn the_project_file_is_found_up_to_the_repository_root_and_merged_with_the_users() {
    let project = Project::empty();
    project.write(
        "tools.toml",
        tool("basename \"$PWD\"; basename \"$ATLAS_TOOLS_DIR\"", ""),
    );
    project.write("sub/file", "");
    project.write_config("tools.toml", WEATHER);
    project
        .shell("cd sub; atlas-tools run t")
        .fails(2, &["no tool named `t`"]);
    project.write(".git/HEAD", "");
    project
        .shell("cd sub; atlas-tools run t; atlas-tools run weather city=x; cat ran")
        .prints("project\nproject\nsunny in xx\n");
    project.write("tools.toml", WEATHER);
    project
        .run("tools")
        .fails(2, &["`weather` is already defined"]);
}

#[test]
fn a_found_file_skips_the_prompt_only_while_it_is_trusted_as_it_stands() {
    let project = Project::empty();
    let ask = |code| {
        project.server.replies([lagos(), answer("a")]);
        project.run("ask go").exits(code)
    };
    project.write("tools.toml", format!("{WEATHER}confirm = false"));
    assert!(ask(5).err.contains("atlas-tools trust"));
    assert!(
        project
            .run("trust")
            .exits(0)
            .err
            .contains("without asking: weather")
    );
    ask(0);
    project.run("trust --revoke").exits(0);
    ask(5);
    project.run("trust").exits(0);
    project.write("tools.toml", format!("{WEATHER}confirm = false # changed"));
    ask(5);
    assert_eq!(project.read("ran"), "Lagos\n");
}

#[test]
fn init_writes_a_trusted_file_whose_tools_work_and_never_overwrites() {
    let project = Project::empty();
    project.run("init").exits(0);
    assert!(
        project
            .run("check")
            .exits(0)
            .out
            .contains("tools.toml (found, trusted)")
    );
    assert!(
        project
            .run("test")
            .exits(0)
            .out
            .ends_with("5 passed, 0 failed\n")
    );
    project.write("notes/-a.txt", "Hello\n");
    project
        .run("run read_file path=notes/-a.txt")
        .prints("Hello\n");
    project
        .run("run search_files pattern=Hel paths=[\"notes\"]")
        .prints("notes/-a.txt:1:Hello\n");
    project.run("run list_files path=notes").prints("-a.txt\n");
    project
        .run("run search_files pattern=^hel ignore_case=true paths=notes")
        .prints("notes/-a.txt:1:Hello\n");
    project
        .shell(
            "git init -q; git -c user.name=x -c user.email=x@x.test commit -qm First --allow-empty",
        )
        .exits(0);
    assert!(
        project
            .run("run git_log count=1")
            .exits(0)
            .out
            .ends_with("x: First\n")
    );
    project.write("tools.toml", "# mine");
    project.run("init").fails(2, &["already"]);
    assert_eq!(project.read("tools.toml"), "# mine");
}

#[test]
fn check_mentions_what_is_unlikely_to_be_meant() {
    let tools = "[tools.t]\ndescription = 'x'\ncommand = ['echo', '>>', 'f']\ninputs.n = 'integer'\ncwd = 'gone'";
    let told = Project::new(tools, []).run("check").exits(0).err;
    assert!(
        [
            "`n` is never used",
            "`>>` is a plain argument",
            "{ type = \"integer\" }",
            "does not exist"
        ]
        .iter()
        .all(|words| told.contains(words)),
        "{told}"
    );
    assert_eq!(Project::empty().run("check").exits(0).err, "");
}
