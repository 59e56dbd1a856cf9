//! Values that pass through a script's variables, arrays and functions.

use super::support::{accepted, bash, refused, sh};

#[test]
fn code_in_a_variable_that_is_assigned_twice_is_refused() {
    let script = "x={{text}}; c=true; c='sort \"$x\"'; eval \"$c\"";
    refused(sh(script), "assigned once");
}

#[test]
fn a_command_in_several_lists_may_begin_with_any_of_them() {
    for script in [
        r#"c=(echo hi); c=(sh -c "echo {{text}}"); "${c[@]}""#,
        r#"c=(); [ -e a ] && c=(echo); c+=(sh -c "echo {{text}}"); "${c[@]}""#,
        r#"c=(find . -name {{text}}); c+=(-exec sh -c "echo {}" \;); "${c[@]}""#,
        r#"set -- echo; set -- sh -c "echo {{text}}"; "$@""#,
    ] {
        refused(bash(script), "shell code");
    }
    let options = String::from_iter((0..30).map(|n| format!("[ -f {n} ] && c+=(-o {n}); ")));
    let script = format!(r#"c=(sh); {options} c+=(-c "echo {{{{text}}}}"); {options} "${{c[@]}}""#);
    refused(bash(&script), "shell code");
    accepted(bash(&format!(
        r#"c=(tool {{{{text}}}}); {options} "${{c[@]}}""#
    )));
    refused(
        bash(r#"c=(ls {{text}}); c=(ssh a "${c[@]}"); "${c[@]}""#),
        "shell code",
    );
    accepted(bash(r#"c=(grep -n); c+=({{text}} f); "${c[@]}" | tee log"#));
    accepted(bash(r#"c=(curl); c+=(-H "A: {{text}}" x); "${c[@]}""#));
}

#[test]
fn an_optional_input_may_be_part_of_a_word_if_the_script_tests_it() {
    for test in [
        r#"[ "$d" ]"#,
        r#"[ "x$d" != x ]"#,
        r#"[ -d "$d" ]"#,
        r#"case $d in "") false;; esac"#,
    ] {
        accepted(sh(&format!("d={{{{maybe}}}}; {test} && ls \"build/$d\"")));
    }
    for script in [
        "[ -d \"{{maybe}}\" ] || rm -r build/{{maybe}}",
        "[ -n \"{{maybe}}\" ] && echo set; rm -r build/{{maybe}}",
        "d={{maybe}}; if [ \"$d\" != keep ]; then rm -r \"build/$d\"; fi",
        "d={{maybe}}; case $d in *..*) exit 1;; *) rm -r \"build/$d\";; esac",
        "[ -d build/{{maybe}} ] && rm -r build/{{maybe}}",
        "d={{maybe}}; [ -d \"build/$d\" ] && rm -r \"build/$d\"",
    ] {
        refused(sh(script), "may be absent");
    }
}

/// The phrase rule lets a program's output through, so it cannot stand in for these checks.
#[test]
fn a_command_is_checked_with_each_text_that_its_variables_may_hold() {
    for (script, problem) in [
        (
            r#"c=(sh -c); c+=("echo {{text}}"); "${c[@]}""#,
            "shell code",
        ),
        (
            r#"c=:; for i in 1 2; do d="$c a"; $d ls {{text}}; c=ssh; done"#,
            "shell code",
        ),
        (r#""${EDIT:-sed}" s/a/{{text}}/ f"#, "sed"),
        (r#"r="ssh a"; ${r:-} ls {{text}}"#, "shell code"),
        (r#"h=a; ${h:+ssh $h} ls {{text}}"#, "shell code"),
        (
            r#"p=(); [ -f f ] && p=(ssh a); ${p[@]+"${p[@]}"} ls {{text}}"#,
            "shell code",
        ),
        (
            r#"r=(echo); r=(ssh a); c=(ls {{text}}); c=(id); "${r[@]}" "${c[@]}""#,
            "shell code",
        ),
        (
            r#"f() { d=a=b; d=f=@{{text}}; echo "$d"; }; curl -F "$(f)" x"#,
            "any file",
        ),
        (r#"c=a; c="echo 'a {{text|sh}} b'"; ssh a "$c""#, "unquoted"),
        (r#"a=(-n); a+=(s/a/{{text}}/p f); sed "${a[@]}""#, "sed"),
        (
            r#"set -- -n; set -- "$@" s/a/{{text}}/p f; sed "$@""#,
            "sed",
        ),
        (
            r#"a=(-e p); [ -f g ] && a=(-E); sed "${a[@]}" s/a/{{text}}/ f"#,
            "sed",
        ),
        (r#"o=""; [ -f g ] && o=-E; sed $o s/a/{{text}}/ f"#, "sed"),
        (
            r#"r="ssh a"; [ -f g ] && r="ssh b"; on=$r; $on ls {{text}}"#,
            "shell code",
        ),
        (
            r#"f() { local r="ssh a"; $r ls "$1"; }; [ -f g ] && f {{text}}"#,
            "shell code",
        ),
        (
            r#"f=a=b; [ -f g ] && f=f=@{{text}}; curl -F "$f" x"#,
            "any file",
        ),
        (
            r#"echo {{text}} > a; for n in a b; do read -r l < "$n"; sh -c "echo $l"; done"#,
            "shell code",
        ),
        (
            r#"if :; then l=a; echo {{text}} > "$l"; fi; sort "$(cat a)""#,
            "option",
        ),
    ] {
        refused(bash(script), problem);
    }
}

#[test]
fn a_function_may_shift_its_first_arguments_away() {
    for script in [
        r#"retry() { local n=$1; shift; "$@"; }; retry 3 kubectl get pod {{text}}"#,
        r#"die() { local c=$1; shift; echo "$*" >&2; exit $c; }; die 2 "no {{text}}""#,
        r#"g() { local d=$1; shift; git -C "$d" "$@"; }; g . commit -m "fix: {{text}}""#,
        r#"on() { local h=$1; shift; ssh "$h" "$@"; }; on web ls {{text|sh}}"#,
    ] {
        accepted(bash(script));
    }
    let api = r#"api() { local p=$1; shift; curl "$BASE/$p" "$@"; }"#;
    refused(
        bash(&format!("{api}; api n -F f=@{{{{text}}}}")),
        "any file",
    );
    for shift in ["shift", "[ -f a ] && shift", "{ shift; }", "shift; shift 9"] {
        let script = format!(r#"f() {{ {shift}; sh -c "echo $1"; }}; f a {{{{text}}}}"#);
        refused(bash(&script), "shell code");
    }
}

#[test]
fn the_calls_of_a_function_are_kept_apart() {
    for script in [
        r#"run() { local c=$1; shift; "$c" "$@"; }; run ssh a id; run kubectl get {{text}}"#,
        r#"on() { local h=$1 c=$2; ssh "$h" "$c"; }; on a "ls {{text|sh}}"; on a "wc {{text|sh}}""#,
        r#"c="ls {{text|sh}}"; [ -f g ] && c+=" -r"; ssh a "$c""#,
    ] {
        accepted(bash(script));
    }
    for script in [
        r#"g() { sh -c "echo $c"; }; f() { local c=$1; g; }; f a; f {{text}}"#,
        r#"g() { c={{text}}; }; f() { local c=a; g; sh -c "echo $c"; }; f"#,
        r#"trap 'sh -c "echo $c"' EXIT; f() { local c=$1; exit; }; f {{text}}"#,
        r#"f() { local c=$c; sh -c "echo $c"; }; f; c={{text}}; f"#,
        r#"f() { local c=$1 d=$c; sh -c "echo $d"; }; c=a; f {{text}}; c={{text}}; f a"#,
        r#"f() { sh -c "echo $c"; local c=a; }; c={{text}}; f"#,
    ] {
        refused(bash(script), "shell code");
    }
    let options = String::from_iter((0..4).map(|n| format!("[ -f {n} ] && a+=(-{n}); ")));
    let calls = String::from_iter((0..30).map(|n| format!("k {n} {{{{text}}}}; ")));
    accepted(bash(&format!(
        r#"k() {{ local a=(get); {options} kubectl "${{a[@]}}" "$@"; }}; {calls}"#
    )));
}
