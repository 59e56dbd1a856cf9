//! `select`, the jq filter for a tool's output.

use serde_json::json;

use crate::support::{Project, answer, call, tool};

/// A project whose tool `t` prints `output`.
fn project(output: impl AsRef<[u8]>, filter: &str, more: &str) -> Project {
    let project = Project::new(
        &tool("cat output", &format!("select = '''{filter}'''\n{more}")),
        [],
    );
    project.write("output", output);
    project
}

fn told(project: &Project) -> String {
    project.told_of(&[("t", json!({}))]).remove(0)
}

/// Returns the status and the output of one call.
fn outcome(project: &Project) -> (String, String) {
    project
        .server
        .replies([call("t", json!({})), answer("done")]);
    let report = project.run("ask -y --json go").exits(0).json();
    let field = |name: &str| report["calls"][0][name].as_str().unwrap().to_owned();
    (field("status"), field("output"))
}

#[test]
fn it_filters_before_the_cap_and_keeps_numbers_and_order() {
    let long = "x".repeat(100_000);
    let output = format!(
        "\u{feff}[{{\"z\":123456789012345678901234567890,\"a\":1.10,\"b\":\"{long}\"}}]\r\n[{{\"a\":\"é\"}}]"
    );
    let project = project(output, ".[] | {z, a}", "");
    let selected = "{\"z\":123456789012345678901234567890,\"a\":1.10}\n{\"z\":null,\"a\":\"é\"}\n";
    assert_eq!(told(&project), selected);
    project.run("run t").prints(selected);
    project.write(
        "host.toml",
        "[mcp.s]\ncommand = 'atlas-tools serve -y -t named.toml'",
    );
    project.run("run -t host.toml s_t").prints(selected);
}

#[test]
fn a_built_in_gives_the_filter_a_whole_file() {
    let project = Project::new("[tools.t]\nbuiltin = 'read_file'\nselect = 'length'", []);
    project.write("a.json", format!("[{}0]", "1,\n".repeat(50_000)));
    assert_eq!(
        project.told_of(&[("t", json!({ "path": "a.json" }))]),
        ["50001\n"]
    );
}

#[test]
fn a_filter_that_fails_withholds_the_output() {
    let output = r#"{"ok":false,"why":"no channel"}"#;
    let failing = project(output, "., if .ok then empty else error(.why) end", "");
    assert_eq!(
        outcome(&failing),
        (
            "failed".into(),
            "The tool reported an error: no channel".into()
        )
    );
    failing.run("run t").fails(1, &["no channel"]);
    project(output, "try error(.why) catch .", "")
        .run("run t")
        .prints("\"no channel\"\n");
    for filter in [
        ".why.code",
        ".why | tonumber",
        "(try error catch empty), .why[0][0]",
        "halt_error",
    ] {
        let (status, told) = outcome(&project(output, filter, ""));
        assert_eq!(status, "ok", "{filter}");
        assert!(told.contains("Its output is withheld"), "{told}");
        assert!(!told.contains("no channel"), "{told}");
        let (status, told) = outcome(&project(output, filter, "read_only = true"));
        assert_eq!(status, "failed", "{filter}");
        assert!(!told.contains("no channel"), "{told}");
    }
}

#[test]
fn json_that_is_damaged_or_too_long_is_withheld() {
    let long = format!("{{\"ssn\":\"{}\"}}", "x".repeat(16 << 20));
    for output in ["warning: old API\n{\"ssn\": 1}", "{\"ssn\": 1, ", &long] {
        let told = told(&project(output, ".name", ""));
        assert!(told.contains("withheld") && !told.contains("ssn"), "{told}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_filter_runs_after_the_program_has_been_replaced() {
    let project = Project::new(&tool("rm own; echo '[7, 8]'", "select = 'length'"), []);
    let script = "cp \"$(command -v atlas-tools)\" own && ./own run t";
    project.shell(script).prints("2\n");
}

#[test]
fn output_that_is_no_json_object_is_passed_on() {
    let ran = project("# A heading", ".a", "")
        .run("run t")
        .prints("# A heading");
    assert!(ran.err.contains("not JSON"), "{}", ran.err);
    let long = format!("\"{}\"", "x".repeat(16 << 20));
    let ran = project(&long, "length", "").run("run t").exits(0);
    assert!(
        ran.out == long && ran.err.contains("over 16 MiB"),
        "{}",
        ran.err
    );
    assert_eq!(told(&project("", ".a", "")), "(no output)");
    let failed = Project::new(&tool("echo [1]; exit 3", "select = 'length'"), []);
    assert_eq!(failed.run("run t").exits(3).out, "[1]\n");
}

#[test]
fn a_filter_without_end_is_stopped() {
    for (filter, keys, cause) in [
        ("last(repeat(1))", "timeout = 2", "in time"),
        ("def f: 1 + f; f", "", "recursed"),
        (r#""x" * 100000 | repeat(.)"#, "", "over 16 MiB"),
    ] {
        let ran = project("[1]", filter, keys).run("run t").prints("");
        assert!(ran.err.contains(cause), "{filter}: {}", ran.err);
    }
}

#[test]
fn a_bad_filter_is_a_mistake_in_the_file() {
    for (filter, cause) in [
        (".[ | ", "expected"),
        ("lenght", "unknown filter `lenght`"),
        ("env.HOME", "unknown filter `env`"),
        ("$ENV", "unknown variable"),
        ("input", "unknown filter"),
        (r#"import "a" as $a; $a"#, "cannot read files"),
        (r#"include "a"; ."#, "cannot read files"),
        (&"[".repeat(4000), "expected"),
        (&"[".repeat(5000), "4 KiB"),
    ] {
        project("1", filter, "")
            .run("check")
            .fails(2, &["`select`", cause]);
    }
}

#[test]
fn a_filter_neither_cuts_nor_assembles_a_secret() {
    let output = r#"["pets-0123456789abcdef", "pets-01234", "56789abcdef"]"#;
    let project =
        project(output, ".[0][:12], .[1] + .[2]", "").with("PETS_TOKEN", "pets-0123456789abcdef");
    assert_eq!(
        told(&project),
        "\"[masked PETS\"\n\"[masked PETS_TOKEN]\"\n"
    );
}
