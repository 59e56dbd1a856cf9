//! Secrets, paths and the sandbox.

use serde_json::json;

use crate::support::reply::{delta, ending};
use crate::support::{KEY, Project, Reply, call, failure, tool};

const TOKEN: &str = "token-0123456789";

#[test]
fn tools_get_the_users_secrets_but_no_providers_key() {
    let probe = "echo ${#ATLAS_API_KEY} ${#GROQ_API_KEY} ${#COPY} ${#GH_TOKEN} $GH_TOKEN $DB";
    for (more, lengths) in [
        ("", "0 0 0 16"),
        ("pass_env = ['GROQ_API_KEY']", "0 9 0 16"),
    ] {
        let project = Project::new(&tool(probe, more), [])
            .with("GROQ_API_KEY", "gsk-12345")
            .with("COPY", KEY)
            .with("GH_TOKEN", TOKEN)
            .with("DB", "pg://u:password1@h");
        assert_eq!(
            project.told_of(&[("t", json!({}))]),
            [format!(
                "{lengths} [masked GH_TOKEN] pg://u:[masked DB]@h\n"
            )]
        );
        assert!(
            project
                .run("check")
                .exits(0)
                .out
                .contains("  will not get ATLAS_API_KEY, COPY")
        );
    }
}

#[test]
fn a_secret_is_masked_wherever_text_leaves() {
    let split = Reply::of(
        KEY.chars()
            .map(|c| delta(&json!({ "content": c.to_string() })))
            .collect::<String>()
            + &ending("stop"),
    );
    let project = Project::new(
        &tool(
            "head -c 9 key; sleep 0.05; tail -c +10 key; cat key >&2; exit 1",
            "",
        ),
        [],
    );
    project.write("key", KEY);
    let mut seen = project.run("run t").exits(1).err;
    for (flags, last) in [
        ("-v --stream", split.clone()),
        ("--jsonl", split),
        ("--json", failure(401, KEY)),
    ] {
        project
            .server
            .replies([call("t", json!({ "text": KEY })), last]);
        let ran = project.run(&format!("ask -y {flags} -f key -s {KEY} --record log go"));
        seen += &[
            ran.out,
            ran.err,
            project.read("log"),
            project.server.last_request().to_string(),
        ]
        .concat();
    }
    seen += &project.run(&format!("ask --max-steps {KEY}")).exits(2).err;
    seen += &project.shell("find ~ -type f -exec cat {} +").out;
    assert!(
        !seen.contains(&KEY[..9])
            && !seen.contains(&KEY[9..])
            && seen.matches("[masked ATLAS_API_KEY]").count() > 20,
        "{seen}"
    );
}

#[test]
fn a_path_stays_inside_the_working_folder() {
    let tools = "[tools.t]\ndescription = 'x'\ncommand = 'echo {{paths}}'\ninputs.paths = { type = 'array', items.type = 'path' }";
    let project = Project::new(tools, []);
    project
        .shell("ln -s .. up; ln -s ../new dangling; mkdir sub; ln -s sub inside")
        .exits(0);
    let tried = [
        "sub/../named.toml",
        "inside/new/file",
        "..",
        "/etc/passwd",
        "up/home",
        "dangling",
        "new/../../x",
        "",
    ];
    let told = project.told_of(&tried.map(|path| ("t", json!({ "paths": ["sub", path] }))));
    assert_eq!(
        told.iter()
            .map(|told| told.starts_with("sub "))
            .collect::<Vec<_>>(),
        [true, true, false, false, false, false, false, false]
    );
}

#[test]
fn a_link_made_earlier_in_the_same_step_is_noticed() {
    let tools = tool("ln -s .. up", "")
        + "[tools.list]\ndescription = 'x'\ncommand = 'ls {{path}}'\ninputs.path.type = 'path'";
    let told =
        Project::new(&tools, []).told_of(&[("t", json!({})), ("list", json!({ "path": "up" }))]);
    assert!(told[1].contains("inside the working folder"), "{told:?}");
}

#[test]
fn the_sandbox_is_enforced_or_the_tool_does_not_run() {
    let probe = r#"can() { bash -c "$2" > /dev/null 2>&1 && printf '%s ' "$1"; }
        can read 'cat named.toml'; can home 'cat ~/private'; can write ': > made'; can scratch ': > "$TMPDIR/f"'
        can tcp ": > /dev/tcp/127.0.0.1/$PORT"; can udp ": > /dev/udp/127.0.0.1/$PORT"; can secret '[ -n "$GH_TOKEN" ]'; touch "$TMPDIR/end""#;
    for (sandbox, allowed) in [
        ("true", "read scratch "),
        (
            "{ read = ['~'], write = ['.'] }",
            "read home write scratch ",
        ),
        ("{ network = true }", "read scratch tcp udp "),
    ] {
        let project =
            Project::new(&tool(probe, &format!("sandbox = {sandbox}")), []).with("GH_TOKEN", TOKEN);
        let port = project.server.port;
        let project = project.with("PORT", port);
        project.write(project.home.join("private"), "x");
        let told = project.told_of(&[("t", json!({}))]).remove(0);
        let refused = told.contains("`sandbox` cannot be enforced") && !project.has("made");
        assert!(
            told == allowed || (refused && !kernel_has_landlock()),
            "{sandbox}: {told}"
        );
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

#[test]
fn a_secret_in_a_schema_is_masked() {
    let project = Project::new(
        &tool("true", &format!("inputs.other = 'such as {TOKEN}'")),
        [crate::support::answer("{}")],
    )
    .with("GH_TOKEN", TOKEN);
    project
        .run(&format!("ask --schema {{\"title\":\"{TOKEN}\"}} go"))
        .exits(0);
    assert!(!json!(project.server.requests()).to_string().contains(TOKEN));
}
