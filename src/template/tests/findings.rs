//! What a command is found to do, for `check` and for the model.

use super::support::{Tool, array, bash, inputs, sh};
use crate::template::Template;

fn compiled(tool: Tool) -> Template {
    tool.compile().unwrap()
}

/// Leaves out the warnings about unused inputs, of which the tests have many.
fn warnings(tool: Tool) -> String {
    let mut warnings = compiled(tool).warnings(&inputs());
    warnings.retain(|warning| !warning.ends_with("is never used"));
    warnings.join("\n")
}

#[test]
fn a_pipeline_is_found_wherever_it_is() {
    assert!(compiled(sh("cat missing | wc -l")).has_pipeline());
    assert!(compiled(sh("x=$(cat {{text}} | wc -l)")).has_pipeline());
    assert!(compiled(array(&["bash", "-c", "cat missing | wc -l"])).has_pipeline());
    assert!(!compiled(sh("grep 'a|b' || case a in a|b) ls;; esac")).has_pipeline());
    assert!(!compiled(array(&["grep", "|"])).has_pipeline());
}

#[test]
fn programs_are_those_that_start_here_by_name() {
    let script = "f() { jq .; }; cd a; sudo -u me rg x | f; \"$EDITOR\"; ssh host remote; \
                  sh -c 'inner'; command -v absent; docker run image python3; echo";
    let programs = compiled(sh(script)).programs();
    assert_eq!(
        programs,
        ["sudo", "rg", "jq", "ssh", "sh", "inner", "docker"]
    );
}

#[test]
fn hosts_are_origins_or_the_variables_that_hold_them() {
    let script = "curl https://me:pw@a.test:8/x?y \"$BASE/{{text}}\" {{any}}; open http://b.test";
    let hosts = compiled(sh(script)).hosts();
    assert_eq!(
        hosts,
        ["https://a.test:8", "$BASE", "{{any}}", "http://b.test"]
    );
}

#[test]
fn what_is_unlikely_to_be_meant_gets_a_warning() {
    let unused = compiled(sh("ls {{text}}")).warnings(&inputs());
    assert_eq!(unused[0], "the input `any` is never used");
    assert_eq!(
        warnings(array(&["ls", ">", "a"])),
        "`>` is a plain argument, since an array runs with no shell"
    );
    assert_eq!(
        warnings(sh("ls").env("A", "$HOME/a:${B}")),
        "`$HOME` in `env.A` is passed on as written; for the variable, write `${HOME}`"
    );
    assert_eq!(
        warnings(sh("i={{text}}; ls \"$i\"; curl \"$B/$i\"")),
        "`text` cannot be encoded on its way to a URL or a form, so a value with `/` or `&` is \
         refused; write `{{text|url}}` in the URL itself"
    );
    assert_eq!(warnings(sh("sqlite3 -safe db {{text}}")), "");
}

#[test]
fn the_signals_of_a_trap_are_no_programs() {
    let script = "trap 'rm -f a' EXIT INT; trap - TERM; trap '' HUP; trap QUIT";
    assert_eq!(compiled(sh(script)).programs(), ["rm"]);
}

#[test]
fn a_pipe_hides_a_failure_unless_the_script_looks_for_one() {
    for tool in [
        sh("make test 2>&1 | tail -20"),
        sh("cd a && make test | grep -v noise | tail"),
        sh("# no pipefail\nmake test | tail"),
        bash("set -o pipefail; set +o pipefail; make test |& tail"),
        bash("set -o pipefail; sh -c 'make test | tail'"),
    ] {
        assert_eq!(
            tool.compile().unwrap().hides_failure(),
            Some("tail"),
            "{tool:?}"
        );
    }
    for tool in [
        bash("set -euo pipefail; make test | tail"),
        sh("#!/bin/bash -eo pipefail\nmake test | tee log"),
        array(&["bash", "-o", "pipefail", "-c", "make test | tail"]),
        bash("make test | tail; exit ${PIPESTATUS[0]}"),
        sh("make test | grep -q passed"),
        sh("test \"$(git status -s | wc -l)\" = 0"),
        sh("make test > log; status=$?; grep FAIL log | head; exit $status"),
    ] {
        assert_eq!(tool.compile().unwrap().hides_failure(), None, "{tool:?}");
    }
}
