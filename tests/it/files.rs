//! Tools files: finding them, reading them, and their mistakes.

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{Project, WEATHER, answer, lagos, tool};

#[test]
fn a_mistake_has_a_place_a_caret_and_a_suggestion() {
    let mut errors = String::new();
    for text in [
        &tool("echo {{txt}}", ""),
        &tool("true", "timout = 1"),
        &tool("true", "timeout = 'soon'"),
        &tool("true", "inputs.n = { tpye = 'integer' }"),
        &tool("true", "inputs.n = { pattern = '(' }"),
        &tool("true", "parameters = '{}'"),
        &tool("true", "http.url = 'https://x.test'"),
        &tool("true", "diff = { file = 'text', content = 'text' }"),
        "[tools.t]\ncommand = 'true'",
        "[[tools]]",
        "[tools.t]\ndescription = 'x'\ncommand = ['ls -l']",
        "base_url = 'https://x.test'",
        "[[tests]]\nname = 'a'\nprompt = 'b'",
        "[[tests]]\nname = 'a'\ntool = 't'\noutput = 'b'",
    ] {
        errors += &Project::new(text, []).run("check").fails(2, &[]).err;
    }
    assert_snapshot!(errors, @r#"
    error: unknown placeholder `txt`
     --> named.toml:3:19
      |
    3 | command = '''echo {{txt}} '''
      |                   ^^^^^^^ did you mean `text`?
    error: unknown key `timout`
     --> named.toml:5:1
      |
    5 | timout = 1
      | ^^^^^^ did you mean `timeout`?
    error: invalid `timeout`
     --> named.toml:5:11
      |
    5 | timeout = 'soon'
      |           ^^^^^^ expected a time above zero, such as 500ms, 30s or 2m
    error: unknown key `tpye`
     --> named.toml:5:14
      |
    5 | inputs.n = { tpye = 'integer' }
      |              ^^^^ did you mean `type`?
    error: the schema of `t` is invalid
     --> named.toml:1:8
      |
    1 | [tools.t]
      |        ^
    hint: `properties/n/pattern`: "(" is not a "regex"
    error: a tool has `inputs` or `parameters`, not both
     --> named.toml:5:14
      |
    5 | parameters = '{}'
      |              ^^^^ remove one of them
    error: a tool has a `command` or `http`, not both
     --> named.toml:3:11
      |
    3 | command = '''true '''
      |           ^^^^^^^^^^^ remove one of them
    error: `text` is not one path
     --> named.toml:5:8
      |
    5 | diff = { file = 'text', content = 'text' }
      |        ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ give that input `type = "path"`
    error: the key `description` is missing
     --> named.toml:1:8
      |
    1 | [tools.t]
      |        ^ add `description = …` to this table
    error: a table is expected here, not an array
     --> named.toml:1:1
      |
    1 | [[tools]]
      | ^^^^^^^^^ name each entry, as in [tools.NAME]
    error: an array's first element is the program alone
     --> named.toml:3:13
      |
    3 | command = ['ls -l']
      |             ^^^^^
    hint: give each word an element of its own, or make the command one string
    error: unknown key `base_url`
     --> named.toml:1:1
      |
    1 | base_url = 'https://x.test'
      | ^^^^^^^^
    hint: a tools file cannot choose the model or the provider; use options or config.toml
    error: this test expects nothing
     --> named.toml:2:8
      |
    2 | name = 'a'
      |        ^^^ add `calls`, `answer`, `data` or `assert`
    error: there is no tool named `t`
     --> named.toml:3:9
      |
    3 | tool = 't'
      |         ^ there are none to choose from
    "#);
}

#[test]
fn a_file_past_the_limit_is_refused() {
    let project = Project::new(&format!("#{}", "x".repeat(8 << 20)), []);
    project.run("check").fails(2, &["8 MiB", "split it"]);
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
    assert_eq!(strict["strict"], true);
    assert_eq!(strict["parameters"]["required"], json!(["text"]));
    assert_eq!(strict["parameters"]["additionalProperties"], false);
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
fn init_writes_a_short_file_whose_test_passes() {
    let project = Project::empty();
    project.run("init").exits(0);
    assert!(project.read("tools.toml").lines().count() < 25);
    assert!(
        project
            .run("test")
            .exits(0)
            .out
            .ends_with("1 passed, 0 failed\n")
    );
}

#[test]
fn init_writes_a_trusted_file_whose_tools_work_and_never_overwrites() {
    let project = Project::empty();
    project.run("init --full").exits(0);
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
    let tools = "[tools.t]\ndescription = 'x'\ncommand = ['echo', '>>', 'f']\n\
                 inputs.n = 'integer'\ncwd = 'gone'";
    let project = Project::new(tools, []);
    let told = project.run("check").exits(0).err;
    let told = told.replace(project.folder.to_str().unwrap(), "PROJECT");
    assert_snapshot!(told, @r#"
    warning: t: the input `n` is never used
    warning: t: `>>` is a plain argument, since an array runs with no shell
    warning: t: `n` is a string described as "integer"; for the type, write { type = "integer" }
    warning: t: its `cwd`, PROJECT/gone, does not exist
    "#);
    assert_eq!(Project::empty().run("check").exits(0).err, "");
}
