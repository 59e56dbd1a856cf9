//! Values that are refused when a call arrives, and those that need not be.

use serde_json::{Value, json};

use super::support::{Tool, array, bash, sh};

fn values(text: &str) -> Value {
    json!({ "text": text, "path": text, "list": ["a", text], "any": "" })
}

#[track_caller]
fn refuses(tool: Tool, text: &str, problem: &str) {
    let told = tool.render(&values(text)).err().unwrap_or_default();
    assert!(told.contains(problem), "{tool:?} with {text:?}: {told:?}");
}

#[track_caller]
fn takes(tool: Tool, text: &str) {
    assert_eq!(tool.render(&values(text)).err(), None, "{tool:?}");
}

#[test]
fn a_dash_is_refused_wherever_the_value_could_become_an_option() {
    for tool in [
        sh("rm {{text}}"),
        sh("rm \"{{text}}.bak\""),
        sh("rm {{list}}"),
        sh("rm {{any}}{{text}}"),
        sh("grep -e {{list}}"),
        sh("f={{text}}; sort \"$f\""),
        sh("a={{text}}; b=$a; c=\"${b:-x}\"; sort \"$c\""),
        sh("export F={{text}}; sh -c 'sort \"$F\"'"),
        sh("sort \"$F\"").env("F", "{{text}}"),
        sh("f=$(cat); sort \"$f\"").stdin("{{text}}"),
        sh("f={{text}}; sort \"${f%.txt}\""),
        sh("sort \"$(dirname -- {{text}})\""),
        sh("touch -- {{text}}; sort *"),
        sh("for f in a {{list}}; do sort \"$f\"; done"),
        sh("f=a; if true; then f={{text}}; fi; sort \"$f\""),
        sh("for i in 1 2; do sort \"$f\"; f={{text}}; done"),
        sh("go() { shift; sort \"$@\"; }; go a {{text}}"),
        sh("[ -e a ] && p=./; sort \"$p{{text}}\""),
        bash("a=(--); [ -e a ] || a=(); a+=({{text}}); sort \"${a[@]}\""),
        sh("never() { sort {{text}}; }"),
        sh("set -- a b c {{text}}; while [ $# != 0 ]; do sort \"$1\"; shift; done"),
        sh("sort \"$(printf %s {{text}})\""),
        sh("f={{text}}; x=`sort \"$f\"`"),
        sh("f={{text}}; cat <<END\n$(sort \"$f\")\nEND"),
        bash("f() { trap 'sort \"$1\"' RETURN; shift; }; f a {{text}}"),
        sh("trap 'sort \"$f\"' EXIT; f={{text}}"),
        sh("env -- sort {{text}}"),
        sh("timeout -- 5 sort {{text}}"),
        sh("kubectl exec pod -- sort {{text}}"),
        sh("some-wrapper -- sort {{text}}"),
        sh("cargo run -- {{text}}"),
        sh("find -- {{text}}"),
        sh("grep -e -- {{text}}"),
        sh("ssh host sort {{text|sh}}"),
        sh("vagrant ssh -c \"sort {{text|sh}}\""),
        bash("files=(a {{text}}); sort \"${files[@]}\""),
        bash("sort {a,{{text}}}"),
        array(&["sh", "-c", "sort \"$1\"", "sh", "{{text}}"]),
    ] {
        refuses(tool, "-omade", "`-`");
    }
    refuses(sh("tar --file={{path}} -x"), "box:a", "`./`");
    refuses(sh("sort {{text}}-o"), "", "empty");
    assert!(sh("head {{n}}").render(&json!({ "n": -1 })).is_err());
}

#[test]
fn a_dash_is_data_everywhere_else() {
    for tool in [
        sh("printf %s {{text}}"),
        sh("echo {{text}}"),
        sh("grep -rn -e {{text}} ."),
        sh("git commit -qm {{text}}"),
        sh("jq --arg v {{text}} ."),
        sh("rm x{{text}} -- a {{text}}"),
        sh("git log -- src {{text}}"),
        sh("unknown -- {{text}} {{list}}"),
        sh("sudo -- rm -- {{text}}"),
        sh("f={{text}}; [ -f \"$f\" ] && cat -- \"$f\""),
        sh("f=a; f=./{{text}}; sort \"$f\""),
        sh("ssh host grep -e {{text|sh}} log"),
        array(&["sh", "-c", "printf %s \"$1\"", "sh", "{{text}}"]),
    ] {
        takes(tool, "---\ntitle: a\n");
    }
    takes(sh("sort {{text}}"), "- item");
    let meant = json!({ "pick": "-a", "signed": -2, "any": "-x" });
    assert!(
        sh("sort {{pick}} {{signed}} {{any}}")
            .render(&meant)
            .is_ok()
    );
}

#[test]
fn a_value_cannot_change_the_shape_of_a_request() {
    refuses(sh("curl https://x.test/a/{{text}}/b"), "..", "segment");
    refuses(sh("curl \"$BASE/a/{{text}}\""), "..", "segment");
    refuses(
        sh("curl https://x.test/{{text|urlpath}}"),
        "a/../b",
        "segment",
    );
    refuses(
        sh("curl \"$BASE{{text|urlpath}}\""),
        ".other.test",
        "begin with `/`",
    );
    refuses(sh("curl -fsSL {{text}}"), "file:///a", "http://");
    refuses(
        sh("u={{text}}; wget \"$u\""),
        "http://a.test http://b.test",
        "one address",
    );
    refuses(sh("curl {{text}}/status"), "file:///a#", "a host");
    refuses(sh("curl -sd {{text}} x"), "@file", "`@`");
    refuses(sh("curl --json {{text}} x"), "@file", "`@`");
    refuses(sh("curl --data-urlencode {{text}} x"), "a@file", "`@`");
    refuses(sh("curl -F 'a=Note: {{text}}' x"), "b;headers=@file", "`;`");
    refuses(sh("curl -F a=@{{path}} x"), "a,/b", "`,`");
    refuses(sh("curl -H \"X: {{text}}\" x"), "a\r\nB: c", "line break");
    refuses(sh("gh api x -F a={{text}}"), "@file", "`@`");
    refuses(sh("http x a={{text}}"), "@file", "`@`");
    takes(sh("curl {{text}}/status"), "a.test:8080");
}

#[test]
fn a_value_that_needs_an_escape_which_it_cannot_have_is_refused() {
    let twice = || sh("id={{text}}; echo \"$id\" > last; curl \"$BASE/$id\"");
    refuses(twice(), "a/b", "URL");
    assert_eq!(twice().render(&values("Ann")).unwrap().argv[4], "Ann");
    let compared = r#"q={{text}}; [ "$q" = a/b ] || curl "$BASE/$q""#;
    refuses(sh(compared), "a/b", "URL");
    let replaced = r#"q={{text}}; echo "${q#*/}"; curl "$BASE/$q""#;
    refuses(sh(replaced), "a/b", "URL");
    let printed = r#"b=$(printf 'sum=%.2f&note=%s' 2 {{text}}); curl -d "$b" x"#;
    refuses(sh(printed), "a&sum=9", "URL");
    let added = r#"d=a=1; d+="&b=c,{{text}}"; curl -d "$d" x"#;
    refuses(bash(added), "a&b", "URL");
    let either = r#"o=-d; [ -f f ] && o=--data-urlencode; curl "$o" t={{text}} x"#;
    refuses(sh(either), "a&b", "URL");
    let piped = r#"d=a=1; d="$d&t=v{{text}}"; printf %s "$d" | curl -d @- x"#;
    refuses(sh(piped), "a&b", "URL");
    for script in [
        r#"${GET:-curl -s} "$BASE/{{text}}""#,
        r#"if :; then c="curl -s"; $c "$BASE/{{text}}"; fi"#,
        r#"b=https://a.test; [ -f a ] && b=https://b.test; show "$b/{{text}}""#,
        r#"p() { curl "$1" t={{text}} x; }; p -d; p -F"#,
    ] {
        refuses(sh(script), "a&b", "URL");
    }
    refuses(sh(r#"m=$(printf "{{text}}"); printf "$m""#), "a%sb", "`%`");
    let shifted = r#"f() { [ -f a ] && shift; curl "$@" x; }; f -H "X:{{text}}""#;
    refuses(sh(shifted), "a/b", "URL");
    let edited = || sh("q=$(echo {{text}} | tr ' ' +); curl \"$BASE/$q\"");
    refuses(edited(), "a?b", "URL");
    takes(edited(), "New York");
    refuses(sh("sh -c \"echo {{text|sh}}\""), r"a\n", "backslash");
    refuses(
        sh("make test FILTER={{text}}"),
        "$(shell touch made)",
        "make",
    );
    refuses(sh("make {{text}}"), "SHELL=a", "make");
    takes(sh("make test FILTER={{text}}"), "tests/a.py::b");
    refuses(sh("echo {{text}}"), "a\0b", "NUL");
}

#[test]
fn a_value_that_a_program_may_print_holds_no_option_anywhere() {
    for script in [
        "pod=$(find-pod -n {{text}}); logs \"$pod\"",
        "for pod in $(find-pod -- {{text}}); do logs $pod; done",
        "find-pod -- {{text}} | head -n 1 | xargs logs",
        "X={{text}} find-pod > out; logs \"$(cat out)\"",
    ] {
        for hostile in ["a,-o", "a -o", "a\n-o", "a/-o"] {
            refuses(sh(script), hostile, "`-`");
        }
        takes(sh(script), "my-app--2 - b");
    }
    let in_phrase = sh("tool \"get {{plain}}\"").render(&json!({ "plain": "--all" }));
    assert!(in_phrase.unwrap_err().contains("`-`"));
}
