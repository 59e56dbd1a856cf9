//! Tools files that include others.

use insta::assert_snapshot;

use crate::support::{Project, WEATHER, answer, lagos, tool};

/// The exit code of a run in which the model calls `weather`, and nobody approves it.
fn unattended(project: &Project) -> Option<i32> {
    project.server.replies([lagos(), answer("done")]);
    project.run("ask go").code
}

#[test]
fn an_included_tool_runs_in_the_including_folder_and_knows_its_own() {
    let project = Project::empty();
    project.write(".git/HEAD", "");
    project.write("tools.toml", "include = ['shared/*.toml']");
    let command = r#"basename "$PWD"; basename "$ATLAS_TOOLS_DIR""#;
    project.write("shared/a.toml", tool(command, ""));
    project.write("shared/.#a.toml", "an editor's lock");
    project
        .shell("mkdir sub; cd sub; atlas-tools run t")
        .prints("project\nshared\n");
}

#[test]
fn a_file_that_is_reached_twice_loads_once() {
    let project = Project::new("include = ['a.toml', './b.toml', 'link.toml']", []);
    project.write("a.toml", "include = ['b.toml', 'named.toml']");
    project.write(
        "b.toml",
        format!("system = 'Once'\ninclude = ['a.toml']\n{WEATHER}"),
    );
    project.shell("ln -s b.toml link.toml").exits(0);
    project.server.replies([answer("done")]);
    project.run("ask go").exits(0);
    let request = project.server.last_request();
    assert_eq!(request["messages"][0]["content"], "Once");
    assert_eq!(request["tools"].as_array().unwrap().len(), 1);
}

#[test]
fn trust_ends_when_an_included_file_changes_or_a_glob_has_a_new_match() {
    let project = Project::empty();
    project.write("tools.toml", "include = ['tools/*.toml']");
    project.write("tools/a.toml", format!("{WEATHER}confirm = false"));
    assert_eq!(unattended(&project), Some(5));
    for (file, text) in [
        (
            "tools/a.toml",
            format!("{WEATHER}confirm = false # changed"),
        ),
        ("tools/b.toml", String::new()),
    ] {
        project.run("trust").exits(0);
        assert_eq!(unattended(&project), Some(0));
        project.write(file, text);
        assert_eq!(unattended(&project), Some(5), "{file}");
    }
}

#[test]
fn an_untrusted_file_reaches_nothing_outside_its_project() {
    let project = Project::empty();
    project.write("../common.toml", WEATHER);
    project.write("../label.json", "{}");
    project.shell("ln -s ../common.toml link.toml").exits(0);
    for text in [
        "include = ['../common.toml']",
        "include = ['../*.toml']",
        "include = ['link.toml']",
        "[tasks.a]\nprompt = 'go'\nschema = '../label.json'",
    ] {
        project.write("tools.toml", text);
        project
            .run("check")
            .fails(2, &["cannot reach outside its project"]);
        project.run("trust").exits(0);
        project.run("check").exits(0);
    }
}

#[test]
fn including_the_project_file_from_the_users_own_lends_it_no_trust() {
    let project = Project::empty();
    let path = project.write("tools.toml", format!("{WEATHER}confirm = false"));
    project.write_config("tools.toml", &format!("include = ['{}']", path.display()));
    assert_eq!(unattended(&project), Some(5));
}

#[test]
fn a_mistake_is_shown_in_the_file_that_has_it() {
    let mut errors = String::new();
    for text in [
        "include = 'tools/a.toml'".to_owned(),
        "include = ['gone.toml']".to_owned(),
        "include = ['tools']".to_owned(),
        format!("include = ['tools/a.toml']\n{WEATHER}"),
    ] {
        let project = Project::new(&text, []);
        project.write("tools/a.toml", WEATHER);
        errors += &project.run("check").fails(2, &[]).err;
    }
    assert_snapshot!(errors, @r#"
    error: an array is expected here
     --> named.toml:1:11
      |
    1 | include = 'tools/a.toml'
      |           ^^^^^^^^^^^^^^ put it in […]
    error: there is no file gone.toml
     --> named.toml:1:12
      |
    1 | include = ['gone.toml']
      |            ^^^^^^^^^^^ it is relative to this file
    error: this is a folder
     --> named.toml:1:12
      |
    1 | include = ['tools']
      |            ^^^^^^^ write "tools/*.toml"
    error: the tool `weather` is already defined in named.toml
     --> tools/a.toml:2:8
      |
    2 | [tools.weather]
      |        ^^^^^^^ rename one, or choose a file with --tools
    "#);
}

#[test]
fn check_mentions_a_glob_that_matches_nothing() {
    let warnings = Project::new("include = ['rulez/*.toml']", [])
        .run("check")
        .exits(0)
        .err;
    assert_eq!(
        warnings,
        "warning: named.toml:1: `rulez/*.toml` matches no file\n"
    );
}

#[test]
fn a_file_adjusts_what_it_includes_and_the_outer_one_wins() {
    let project = Project::new("include = ['v.toml', 'a.toml']\ntools.t.select = '.b'", []);
    project.write("v.toml", tool(r#"echo '{"a": 1, "b": 2}'"#, ""));
    project.write(
        "a.toml",
        "include = ['v.toml']\n[tools.t]\nselect = '.a'\ndescription = 'Adjusted'",
    );
    project.run("run t").prints("2\n");
    project.server.replies([answer("done")]);
    project.run("ask go").exits(0);
    let request = project.server.last_request();
    assert_eq!(request["tools"][0]["function"]["description"], "Adjusted");
}

#[test]
fn a_mistaken_adjustment_is_refused() {
    let project = Project::new("include = ['v.toml', 'a.toml', 'b.toml']", []);
    project.write(
        "v.toml",
        format!("{WEATHER}\n[tools.w]\nbuiltin = 'write_file'"),
    );
    project.write(
        "b.toml",
        "include = ['v.toml']\ntools.weather.pinned = true",
    );
    project.write("empty.toml", "");
    for (included, table, problem) in [
        ("v", "wether.pinned = true", "`weather`"),
        ("v", "weather.cwd = '/'", "`cwd` needs"),
        ("v", "w.read_only = true", "does not go with"),
        ("v", "weather.pinned = false", "also adjusted"),
        ("empty", "weather.confirm = false", "includes no tool"),
    ] {
        project.write(
            "a.toml",
            format!("include = ['{included}.toml']\ntools.{table}"),
        );
        project.run("check").fails(2, &[problem]);
    }
}

#[test]
fn an_adjustment_loosens_nothing_until_it_is_trusted() {
    let project = Project::empty();
    let vendor = project.write("v.toml", WEATHER.replace("confirm = false", ""));
    project.write(
        "tools.toml",
        "include = ['v.toml']\ntools.weather.confirm = false",
    );
    assert_eq!(unattended(&project), Some(5));
    project.run("trust").exits(0);
    assert_eq!(unattended(&project), Some(0));

    project.run("trust --revoke").exits(0);
    project.write_config("tools.toml", &format!("include = [{vendor:?}]"));
    project.run("check").fails(2, &["cannot adjust"]);
    project
        .run("-C . check")
        .fails(2, &["then run `atlas-tools -C "]);
}
