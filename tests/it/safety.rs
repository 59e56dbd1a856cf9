//! Paths and the sandbox.

use serde_json::json;

use crate::support::{Project, tool};

/// Prints the name of each thing that it is able to do.
const PROBE: &str = r#"
can() { bash -c "$2" > /dev/null 2>&1 && printf '%s ' "$1"; }
can read 'cat named.toml'
can home 'cat ~/private'
can write ': > made'
can scratch ': > "$TMPDIR/f"'
can tcp ": > /dev/tcp/127.0.0.1/$PORT"
can udp ": > /dev/udp/127.0.0.1/$PORT"
can secret '[ -n "$GH_PAT$DB" ]'
touch "$TMPDIR/end""#;

const LIST: &str = "
[tools.list]
description = 'List files'
command = 'echo {{paths}}'
inputs.paths = { type = 'array', items.type = 'path' }
";

#[test]
fn a_path_stays_inside_the_working_folder() {
    let project = Project::new(LIST, []);
    project
        .shell("ln -s .. up; ln -s ../new dangling; mkdir sub; ln -s sub inside")
        .exits(0);
    let told_of = |path| {
        project
            .told_of(&[("list", json!({ "paths": ["sub", path] }))])
            .concat()
    };
    for path in ["sub/../named.toml", "inside/new/file"] {
        assert_eq!(told_of(path), format!("sub {path}\n"));
    }
    for path in [
        "..",
        "/etc/passwd",
        "up/home",
        "dangling",
        "new/../../x",
        "",
    ] {
        let told = told_of(path);
        assert!(told.starts_with("Error: "), "{path}: {told}");
    }
}

#[test]
fn a_link_made_earlier_in_the_same_step_is_noticed() {
    let project = Project::new(&tool("ln -s .. up", LIST), []);
    let told = project.told_of(&[("t", json!({})), ("list", json!({ "paths": ["up"] }))]);
    assert!(told[1].contains("inside the working folder"), "{told:?}");
}

#[test]
fn the_sandbox_is_enforced_or_the_tool_does_not_run() {
    let is_linux_ci = cfg!(target_os = "linux") && std::env::var_os("CI").is_some();
    assert!(
        kernel_has_landlock() || !is_linux_ci,
        "CI must test the sandbox, which needs Landlock of Linux 6.2 or later"
    );
    for (sandbox, allowed) in [
        ("true", "read scratch "),
        (
            "{ read = ['~'], write = ['.'] }",
            "read home write scratch ",
        ),
        ("{ network = true }", "read scratch tcp udp "),
    ] {
        let project = Project::new(&tool(PROBE, &format!("sandbox = {sandbox}")), [])
            .with("GH_PAT", "made-up-0001")
            .with("DB", "pg://app:word@db.test");
        let port = project.server.port;
        let project = project.with("PORT", port);
        project.write(project.home.join("private"), "x");
        let told = project.told_of(&[("t", json!({}))]).concat();
        if kernel_has_landlock() {
            assert_eq!(told, allowed, "{sandbox}");
        } else {
            assert!(told.contains("`sandbox` cannot be enforced"), "{told}");
            assert!(!project.has("made"));
        }
    }
}

#[cfg(target_os = "linux")]
fn kernel_has_landlock() -> bool {
    // SAFETY: with these arguments, the call only returns the version of the interface.
    unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0, 0, 1) >= 3 }
}

#[cfg(not(target_os = "linux"))]
fn kernel_has_landlock() -> bool {
    false
}
