//! Spellings that are refused when the file loads, and those that need not be.

use super::support::{accepted, array, bash, refused, sh};

#[test]
fn a_refusal_says_how_the_value_gets_there_and_shows_the_safe_spelling() {
    let refusal = sh("x={{text}}; psql -c \"select '$x'\"")
        .compile()
        .unwrap_err();
    assert_eq!(
        refusal,
        "`{{text}}`, through a variable or a pipe, would become part of SQL; write {{text|sql}} \
         with no quotes of its own around it, or for a table's name, give it a `pattern` such as \
         '^\\w+$'; for a column's, an `enum`"
    );
}

#[test]
fn text_is_refused_in_shell_code() {
    for script in [
        "eval echo {{text}}",
        "command eval echo {{text}}",
        "sudo bash -ec 'echo {{text}}'",
        "ssh host ls {{text}}",
        "x={{text}}; sh -c \"echo $x\"",
        "\"$SHELL\" -c \"echo {{text}}\"",
        "docker run node sh -c 'echo {{text}}'",
        "kubectl exec pod -- watch ls {{text}}",
        "echo {{text}} | xargs -I{} sh -c 'echo {}'",
        "echo {{text|sh}} | xargs -I % sh -c 'echo %'",
        "cat > run.sh <<END\necho {{text}}\nEND\nsh run.sh",
        "t=$(mktemp); echo \"ls {{text}}\" > \"$t\"; chmod +x \"$t\"; \"$t\"",
        "echo \"ls {{text}}\" | tee a.sh; . ./a.sh",
        "{ echo ls; echo {{text}}; } | sh",
        "adb -s one shell ls {{text}}",
        "tmux new -d \"less {{text}}\"",
        "tmux new -d \\; split-window \"less {{text}}\"",
        "git rebase --exec \"test {{text}}\"",
        "git submodule foreach \"echo {{text}}\"",
        "npx -c \"echo {{text}}\"",
        "env -S \"ls {{text}}\"",
        "sh -c \"sh -c 'ls '{{text|sh}}\"",
        "sh -c \"echo \\${{word}}\"",
    ] {
        refused(sh(script), "would become part of shell code");
    }
    refused(sh("sh -c \"echo 'a {{text|sh}} b'\""), "unquoted");
    refused(sh("tmux send-keys -t a \"ls {{text}}\" Enter"), "typed");
    refused(sh("parallel grep {{text}} ::: a"), ":::");
    refused(sh("parallel 'echo \"{}\"' ::: {{text}}"), "parallel");
    refused(sh("fish -c \"echo {{text|sh}}\""), "$argv");
}

#[test]
fn text_is_refused_in_other_code() {
    refused(sh("python3 -c 'print(\"{{text}}\")'"), "sys.argv");
    refused(sh("python3 <<END\nprint('{{text}}')\nEND"), "{{text|json}}");
    refused(
        sh("cat > a.py <<END\nf('{{text}}')\nEND\npython3 a.py"),
        "Python",
    );
    refused(bash("python3 <(echo \"f('{{text}}')\")"), "Python");
    refused(sh("\"$PYTHON\" -c \"f('{{text}}')\""), "Python");
    refused(sh("${P:-python3} -c \"f('{{text}}')\""), "code");
    refused(sh("\"$TOOL\" -e \"f('{{text}}')\""), "a variable names");
    refused(sh("ssh host python3").stdin("f('{{text}}')"), "Python");
    refused(sh("node -p -e 'f({{text}})'"), "{{text|json}}");
    refused(sh("perl -lane 'print \"{{text}}\"'"), "$ARGV");
    refused(sh("awk '/{{text}}/' file"), "ENVIRON");
    refused(sh("sed -i '' 's/a/{{text}}/' file"), "perl");
    refused(sh("jq '.[] | select(.a == \"{{text}}\")'"), "--arg");
    refused(sh("yq -i e '.a = \"{{text}}\"' file"), "strenv");
    refused(sh("gh pr list --json a --jq '.[] | .{{text}}'"), "jq");
    refused(sh("git -c core.pager={{text}} log"), "setting");
    refused(sh("git -c {{text}} log"), "setting");
    refused(sh("curl -K -").stdin("url = {{text}}"), "setting");
    refused(sh("ssh -o ProxyCommand={{text}} host"), "setting");
    refused(sh("mongosh db --eval \"f('{{text}}')\""), "JavaScript");
    refused(sh("redis-cli -n 1 EVAL \"return '{{text}}'\" 0"), "ARGV");
    refused(sh("echo \"GET {{text}}\" | redis-cli"), "Redis");
    refused(sh("Rscript -e 'f(\"{{text}}\")'"), "R code");
    refused(
        sh("pwsh -NoProfile -Command Get-Item {{text}}"),
        "PowerShell",
    );
    refused(sh("curl -d '{\"a\": \"{{text}}\"}' x"), "{{text|json}}");
    refused(
        sh("t={{text}}; curl -d \"{\\\"a\\\": \\\"$t\\\"}\" x"),
        "JSON",
    );
    refused(sh("printf '{\"a\": \"%s\"}' {{text}}"), "JSON");
}

#[test]
fn text_is_refused_in_sql() {
    refused(sh("sqlite3 -csv db \"select '{{text}}'\""), "{{text|sql}}");
    refused(
        sh("sqlite3 db \"select '{{text|sql}}'\""),
        "remove the quotes",
    );
    refused(sh("sqlite3 db \"select /* {{text|sql}} */ 1\""), "comment");
    refused(
        sh("printf \"select '%s'\" {{text|sql}} | sqlite3 db"),
        "remove the quotes",
    );
    refused(
        sh("sqlite3 db \"select 1 where a IN ( {{list|sql}} )\""),
        "json_each",
    );
    refused(sh("sqlite3 db \"select '{{maybe}}'\""), "`sql`");
    refused(sh("echo \"select {{text}}\" | sqlite3 db"), "{{text|sql}}");
    refused(
        array(&["sqlite3", "db"]).stdin("select {{text}}"),
        "{{text|sql}}",
    );
    refused(
        sh("mysql -psecret").stdin("select {{text|sql}}"),
        "backslashes",
    );
}

#[test]
fn a_word_may_stand_only_where_it_is_data() {
    for script in [
        "sed -n '/{{word}}/p; s|a|{{word}}|g' file",
        "awk '$1 ~ /^{{word}}/ { print \"{{word}}\" }'",
        "perl -pe 's/{{word}}/a/'",
        "python3 -c 'print(\"{{word}}\")'",
        "sqlite3 db \"select * from main.{{word}} join \\\"{{word}}\\\" where a = '{{word}}'\"",
        "sqlite3 db 'pragma table_info({{word}})' '.schema {{word}}'",
        "ssh host \"grep '{{word}}' log\"",
        "w={{word}}; ls $w",
        "curl -d '{\"a\": \"{{word}}\"}' x",
    ] {
        accepted(sh(script));
    }
    for script in [
        "sqlite3 db 'select 1 where id = {{word}}'",
        "sqlite3 db 'select 1 where id = \"{{word}}\"'",
        "sqlite3 db 'select a is distinct from {{word}}'",
        "sed 's/a/b/{{word}}'",
        "sed '1{{word}}'",
        "awk '{ print a / {{word}} }'",
        "python3 -c '{{word}}()'",
        "python3 -c 'f\"{ {{word}} }\"'",
        "perl -e 'print \"${{word}}\"'",
        "jq '\"\\({{word}})\"'",
    ] {
        refused(sh(script), "{{word}}");
    }
}

#[test]
fn only_a_pattern_for_words_makes_a_word() {
    let is_word = |pattern: &str| {
        let property = serde_json::json!({ "type": "string", "pattern": pattern });
        crate::template::Input::all_of(&serde_json::json!({ "properties": { "a": property } }))["a"]
            .is_word
    };
    for pattern in ["^[a-z_][a-z0-9_]*$", r"^\w{1,9}$", r"^(a|b\d)$", "^a$|^b$"] {
        assert!(is_word(pattern), "{pattern}");
    }
    for pattern in [
        "[a-z]+", "^[a-z]+", "^a|b$", "^[A-z]+$", "^.+$", "^[^']+$", "(?m)^a$", "(",
    ] {
        assert!(!is_word(pattern), "{pattern}");
    }
}

#[test]
fn what_the_shell_would_split_or_evaluate_is_refused() {
    refused(sh("CMD=\"find . -name {{text}}\"; $CMD"), "double quotes");
    refused(sh("ls $F").env("F", "{{text}}"), "double quotes");
    refused(sh("ls $(echo {{text}})"), "double quotes");
    refused(sh("f() { ls $*; }; f {{text}}"), "double quotes");
    refused(sh("sh -c 'ls $1' sh {{text}}"), "double quotes");
    refused(sh("echo $(( {{text}} ))"), "integer");
    refused(sh("x={{text}}; echo $(( x + 1 ))"), "integer");
    refused(sh("read {{text}}"), "evaluated");
    refused(sh("./{{text}}"), "enum");
    for script in [
        "[[ {{text}} -gt 1 ]]",
        "x={{text}}; [[ x -gt 1 ]]",
        "x={{text}}; (( x > 1 ))",
        "x={{text}}; let y=x",
        "x={{text}}; echo \"${a[x]}\"",
        "x={{text}}; echo \"${s:$x}\"",
        "x={{text}}; echo \"${!x}\"",
        "a[{{text}}]=1",
        "a=([{{text}}]=1)",
        "declare -i n; n={{text}}",
        "declare -a a={{text}}",
        "printf -v {{text}} x",
        "[ -v {{text}} ]",
    ] {
        refused(bash(script), "evaluate");
    }
}

#[test]
fn bashs_syntax_is_an_error_under_sh() {
    for script in [
        "if [[ {{text}} == a* ]]; then exit 1; fi",
        "[ {{text}} == a ]",
        "cat <<< {{text}}",
        "a=(1 2)",
        "set -euo pipefail",
        "diff <(ls) {{text}}",
        "ls &> out",
        "source env.sh",
        "x=a; echo ${x//a/b}",
        "function f { ls; }",
        "printf %s $'\\n'",
    ] {
        refused(sh(script), "shell = \"bash\"");
        accepted(bash(script));
    }
    refused(array(&["sh", "-c", "[[ -n {{text|sh}} ]]"]), "bash");
    refused(sh("#!/usr/bin/env python3\nprint(1)"), "array");
}

#[test]
fn unclear_and_mistaken_spellings_are_refused() {
    refused(sh("cat <<'END'\n{{text}}\nEND"), "quoted here-document");
    refused(sh("echo '{{text}}"), "never closed");
    refused(sh("echo `ls {{text}}`"), "$(…)");
    refused(sh("printf \"%{{text}}\""), "`%`");
    refused(sh("echo -e {{text}}"), "printf");
    refused(sh("ls build/{{maybe}}"), "default");
    refused(sh("rm -r \"build/$D\"").env("D", "{{maybe}}"), "default");
    refused(sh("kubectl -n {{maybe}} get"), "flag");
    refused(sh("echo a > {{maybe}}"), "default");
    refused(sh("x={{ns}}; kubectl \"$x\""), "never be written");
    refused(sh("curl \"$BASE{{text}}\""), "host");
    refused(sh("curl https://x.test{{text}}"), "host");
    refused(sh("curl -T {{text}} x"), "path");
    refused(sh("curl -F f=@{{text}} x"), "path");
    refused(sh("grep {text} file"), "write `{{text}}`");
    refused(sh("rm -r \"$text\"/"), "write `{{text}}`");
    refused(sh("echo {{txt}}"), "did you mean `text`?");
    refused(sh("echo {{text|jsn}}"), "did you mean `json`?");
    refused(sh("true").env("A", "${B:-c}"), "$${");
    refused(array(&["ls -l"]), "program alone");
}

#[test]
fn a_script_that_is_too_complex_is_refused_and_not_followed_for_ever() {
    let doubling: String = (0..60)
        .map(|n| format!("x{}=$x{n}$x{n}; ", n + 1))
        .collect();
    refused(
        sh(&format!("x0=a; {doubling} ls {{{{text}}}}")),
        "too complex",
    );
    let calls: Vec<_> = (0..40)
        .map(|n| format!("f{n}() {{ f{0}; f{0}; }}", n + 1))
        .collect();
    refused(
        sh(&format!("{}; f0 {{{{text}}}}", calls.join("; "))),
        "too complex",
    );
    refused(
        sh(&format!("{} ls {{{{text}}}}", "sudo ".repeat(500))),
        "too complex",
    );
    refused(
        sh(&format!("{}ls {{{{text}}}}", "$(".repeat(500))),
        "nested too deeply",
    );
    let options = "[ -z \"$A\" ] || u=\"$u&a={{text|url}}\"; ".repeat(20);
    accepted(sh(&format!("u=$BASE?a; {options} curl \"$u\"")));
}

#[test]
fn safe_spellings_are_accepted() {
    for script in [
        "jq --arg v {{text}} '.[] | select(.a == $v)' file",
        "jq {{text}} file",
        "sqlite3 db \"select * from t where a = {{text|sql}} limit {{n}}\"",
        "q={{text|sql}}; sqlite3 db \"select $q\"",
        "echo \"select {{text|sql}}\" | sqlite3 db",
        "sqlite3 db \"select 1 where a in (select value from json_each({{list|sql}}))\"",
        "python3 -c 'import sys; print(sys.argv[1])' {{text}}",
        "printf %s {{text}} | python3",
        "printf %s {{text|raw}} > a.py; python3 a.py",
        "sqlite3 -safe db {{text}}; sqlite3 db {{text|raw}}",
        "mkdir -p \"$(dirname {{path}})\" && cat > {{path}}",
        "git add {{path}}; git push origin \"$(git branch --show-current)\"",
        "./a.sh {{text}} > /dev/null 2>&1; ./b.sh; for i in 1 2; do uv run python a.py {{text}}; done",
        "t=$(mktemp); trap 'rm -f \"$t\"' EXIT; curl https://a.test/{{text}} > \"$t\"; jq . \"$t\"",
        "n=$(grep -c -e {{text}} f); [ $n -gt 0 ] && echo $((n + 1))",
        "start=$(date +%s); tool {{text}}; echo $(($(date +%s) - start))",
        "echo \"no {{text}}\" >&2; ./run.sh",
        "a=$(jq -n --arg a {{text}} '$a'); curl -d \"{\\\"a\\\": $a}\" x",
        "sed -n 1p \"d/{{text}}\"; jq -r . \"d/{{text}}\"; python3 -u s.py -c \"a:{{text}}\"",
        "{ echo .mode json; echo \"select {{text|sql}};\"; } | tee log | sqlite3 db",
        "grep -rl -e {{text}} . | xargs wc -l --",
        "f=$(readlink -f {{path}}); cat \"$f\"",
        "\"$PYTHON\" -c \"f({{text|json}})\"",
        "curl --json '{\"a\": {{text|json}}, \"b\": {{n}}}' x",
        "curl -F f=@{{path}} x",
        "sed -n '{{n}}p' {{text}}",
        "text=a; echo $text $texts",
        "gh run watch {{text}} --exit-status",
        "nix eval --raw .#{{text}}",
        "gh alias set {{text}} a",
        "git switch -c a/{{text}}",
        "git -c user.name={{text}} commit",
        "redis-cli GET a:{{text}}",
        "tmux send-keys -t a {{text}} Enter",
        "parallel gzip {} ::: {{list}}",
        "printf '%s\\0' {{list}} | xargs -0 -I{} sh -c 'ls -- \"$1\"' sh {}",
        "d={{maybe}}; [ -z \"$d\" ] || ls \"build/$d\"",
        "d={{maybe}}; ls ${d:+--hide \"$d\"}",
        "n=$(printf %s {{text}} | wc -c); echo $((n + 1))",
        "u=https://x.test/{{text}}; curl $u",
        "case {{text}} in (a|esac) ls;; *) ;; esac",
        "echo 'no placeholder, and never closed",
    ] {
        accepted(sh(script));
    }
    accepted(array(&[
        "sqlite3",
        "db",
        "select * from t where a = {{text|sql}}",
    ]));
    accepted(array(&["bash", "-c", "diff <(sort {{text|sh}}) file"]));
    accepted(bash(
        "x={{text}}; [[ $x =~ ^(a|b)$ && -n $x ]] && echo \"${x:0:3}\"",
    ));
    accepted(bash(
        r#"f=({{list}}); for i in "${!f[@]}"; do echo "${f[$i]}"; done"#,
    ));
    accepted(sh(
        "printf 'select %s, %.2f;' {{text|sql}} 1.5 | sqlite3 db",
    ));
    accepted(bash("declare -A m=([a]=1); k={{text}}; echo \"${m[$k]}\""));
}

#[test]
fn what_is_not_followed_may_hold_the_value() {
    for source in [
        "y=$(unknown {{text}})",
        "y=$(curl https://a.test/{{text}})",
        "y=$(X={{text}} git log)",
        "git config user.name {{text}}; y=$(git config user.name)",
        "cd -- {{text}}; y=$PWD",
        "x={{text}}; y=$(set)",
        "y=$(ls -- {{text}} 2>&1 > /dev/null)",
        "{ echo {{text}} >&2; } 2>&1 | read -r y",
        "exec 3<<< {{text}}; read -r y <&3",
        "exec 3<<< {{text}}; read -r -u 3 y",
        "set +euo pipefail {{text}}; y=$1",
        "touch -- {{text}}; for y in *; do :; done",
    ] {
        refused(bash(&format!("{source}; sh -c \"echo $y\"")), "shell code");
        refused(bash(&format!("{source}; echo $((y))")), "arithmetic");
        refused(bash(&format!("{source}; PS4=$y")), "`PS4`");
    }
    refused(
        sh("find . -name {{text}} -exec sh -c 'echo {}' \\;"),
        "shell code",
    );
    refused(
        sh("unknown --to a.sh -- {{text}}; sh a.sh"),
        "a file that is then run",
    );
    refused(sh("true").env("BASH_ENV", "{{text}}"), "`BASH_ENV`");
    for syntax in [
        "alias a=eval",
        "declare -n a=b",
        "trap : DEBUG",
        "mapfile -C a",
        "wait -np a",
        "command declare -n a=b",
        "exec < file",
        "command exec <&3",
    ] {
        refused(
            bash(&format!("{syntax}; ls {{{{text}}}}")),
            "cannot be followed",
        );
        accepted(bash(&format!("{syntax}; ls {{{{n}}}}")));
    }
}

#[test]
fn a_trap_may_run_between_any_two_commands() {
    for script in [
        "trap 'y=$x' ERR; x={{text}}; y=a; false; sh -c \"echo $y\"",
        "f() { y=$x; }; trap f USR1; x={{text}}; y=a; sleep 1; sh -c \"echo $y\"",
        "trap f USR1; x={{text}}; f() { y=$x; }; sleep 1; sh -c \"echo $y\"",
        "trap 'y=$z' USR1; trap 'z=$x' USR2; x={{text}}; sh -c \"echo $y\"",
        "trap 'y=$x' ERR; trap 'y=a; false; sh -c \"echo $y\"' EXIT; x={{text}}",
        "x={{text}}; trap 'y=$x' ERR; y=a; y=b; false; sh -c \"echo $y\"",
        "trap 'echo \"echo $x\" > a.sh' ERR; x={{text}}; false; sh a.sh",
        "(trap 'echo \"echo $x\" > a.sh' EXIT; x={{text}}); sh a.sh",
        "y=$(trap 'echo \"$x\"' EXIT; x={{text}}); sh -c \"echo $y\"",
        "set -E; trap 'echo \"$x\"' ERR; x={{text}}; y=$(false; :); sh -c \"echo $y\"",
    ] {
        refused(bash(script), "shell code");
    }
    for script in [
        "trap 'status=$?; rm -f -- \"$f\"; exit $status' INT TERM EXIT; f={{text}}; sort \"$f\"",
        "trap 'echo \"failed: $x\"' ERR; x={{text}}; sort \"$(date +%F)\"",
        "set -Ee; end() { trap - ERR EXIT; echo \"$x\" >&2; }; trap end ERR EXIT; x={{text}}; cd \"$(pwd)\"",
        "again() { trap again INT; }; again; ls {{text}}",
    ] {
        accepted(bash(script));
    }
}

#[test]
fn a_part_of_a_value_is_refused_where_it_could_begin_an_option() {
    for script in [
        "echo {{text}} | while read -r f; do sort @\"$f\"; done",
        "echo {{text}} | xargs sort @",
        "f={{text}}; sort @\"${f#a}\"",
        "sort @\"$(expr {{text}} : a)\"",
        "sort -k 1 @$(echo {{text}} | unknown)",
        "echo {{text}} | unknown -o f; sort @\"$(tail -n 1 f)\"",
    ] {
        refused(sh(&script.replace('@', "")), "write `--`");
        accepted(sh(&script.replace('@', "-- ")));
    }
}

#[test]
fn code_is_found_after_an_unknown_option() {
    refused(sh("node --env-file .env -e 'f({{text}})'"), "JavaScript");
    refused(
        sh("node --env-file .env").stdin("f({{text}})"),
        "JavaScript",
    );
    refused(
        sh("awk -W interactive 'BEGIN { print \"{{text}}\" }'"),
        "awk",
    );
    refused(
        sh("git --namespace a -c core.pager={{text}} log"),
        "setting",
    );
    refused(
        sh("git --namespace a rebase --exec \"a {{text}}\""),
        "shell code",
    );
    refused(
        sh("git --unknown rebase --exec \"a {{text}}\""),
        "shell code",
    );
}

#[test]
fn a_whole_query_needs_sqlites_safe_mode() {
    refused(sh("sqlite3 -readonly db {{text}}"), "`-safe`");
    refused(sh("sqlite3 -cmd {{text}} db"), "`-safe`");
    refused(sh("sqlite3 db").stdin("{{text}}"), "`-safe`");
}

/// The limit on work grows in step with a script's length, so quadratic work would be refused.
#[test]
fn a_long_script_stays_within_the_limit_on_work() {
    let script = "if [ -e a ]; then x=a; echo \"{{text}}\"; fi\n".repeat(3000);
    accepted(sh(&script));
    let cleanup = "rm -f -- \"$t\"; ".repeat(200);
    let assignments: String = (0..2000).map(|n| format!("x={n}\n")).collect();
    accepted(sh(&format!(
        "trap '{cleanup}' INT EXIT\n{assignments}ls {{{{text}}}}"
    )));
}

#[test]
fn git_settings_and_python_modules_are_checked() {
    refused(sh("git config alias.x \"!echo {{text}}\""), "`{{text}}`");
    refused(
        sh("echo {{text}} > test_a.py; python3 -m unittest"),
        "`{{text}}`",
    );
    accepted(sh("git config user.name {{text}}"));
    accepted(sh("echo {{text}} | python3 -m json.tool"));
    accepted(sh(
        "h=$(git log -1 --format=%H --grep={{text}}); git show --end-of-options \"$h\"",
    ));
}

#[test]
fn a_string_in_a_phrase_is_refused_for_any_program() {
    for script in [
        "bq query \"select '{{text}}'\"",
        "gcloud compute ssh web --command=\"status {{text}}\"",
        "python3 -m timeit 'f({{text}})'",
        "q=\"a {{text}}\"; q=b; tool \"$q\"",
        "x={{text}}; tool \"get ${x#a}\"",
        "f() { tool \"$1\"; }; f \"get {{text}}\"",
        "echo get {{text}} | tool",
        "printf 'get(%s)' {{text}} | cat | tool",
        "tool <<END\nkey:{{text}}\nEND",
        "echo {{text}} | xargs -I{} tool 'get {}'",
        "gh api graphql -f query='{ a(b: \"{{text}}\") }'",
        "curl -d \"select '{{text}}'\" x",
        "c=echo; c=eval; $c \"echo {{text}}\"",
        "printf \"get '%s'\" a {{text}} | tool",
        "printf %s,%s a b 'get {{text}}' | tool",
        "curl -d \"query=select '{{text}}'\" x",
        "JAVA_OPTS=\"-Xmx1g -Dname={{text}}\" ./run.sh",
        "export PGOPTIONS=\"-c search_path={{text}}\"; psql -c 'select 1'",
    ] {
        refused(sh(script), "{{text|text}}");
    }
    refused(array(&["tool", "get {{text}}"]), "phrase");
    refused(sh("sh -c \"echo {{text|text}}\""), "shell code");
    refused(sh("sh -c \"{{plain}} a\""), "choose the program");
    refused(sh("env {{text}} true"), "NAME=value");
    for script in [
        "tool \"a {{text|text}} {{text|sql}} {{n}} {{pick}} {{plain}} {{object}}\"",
        "echo \"a {{text}}\" >> log; [ \"a {{text}}\" = b ]",
        "cat > note <<END\nDear {{text}}\nEND",
        "tool -m \"a {{text}}\" --title=\"a {{text}}\"; git commit -qm \"a {{text}}\"",
        "jq -n --arg a \"a {{text}}\" .; grep \"a {{text}}\" file",
        "curl -H \"A: {{text}}\" -d \"a=b {{text}}\" x",
        "tool \"get $(find {{text}})\"",
        "printf '%s\\n' {{text}} | tool",
        "V=\"Hi {{text}}\" jq -n env.V",
        "export NOTE=\"a {{text}}\"; mkdir d; sed 1q f; echo \"$NOTE\"; NAME={{text}} sh -c 'echo \"$NAME\"'",
        "ssh host \"systemctl restart {{plain}}\"",
    ] {
        accepted(sh(script));
    }
}

#[test]
fn a_script_may_run_another_file_than_the_one_that_it_writes() {
    accepted(sh("echo {{text}} >> audit.log; sh lookup.sh"));
    accepted(sh(
        "t=$(mktemp); echo {{text}} > \"$t\"; python3 a.py \"$t\"",
    ));
    for script in [
        "echo {{text}} > {{path}}; sh lookup.sh",
        "echo {{text}} > \"$OUT\"; sh lookup.sh",
        "echo {{text}} > a; cp a bin/lookup.sh; sh lookup.sh",
        "sh lookup.sh; echo {{text}} > ./lookup.sh",
        "echo {{text}} > a; sh \"$SCRIPT\"",
    ] {
        refused(sh(script), "a file that is then run");
    }
}

#[test]
fn a_programs_output_is_refused_in_code_that_no_listed_interpreter_gets() {
    for last in [
        r#""${PY3:-python3}" -c "print('$n')""#,
        r#"npx -c "echo $n""#,
        r#"git submodule foreach "echo $n""#,
    ] {
        refused(sh(&format!("n=$(basename {{{{text}}}}); {last}")), "code");
    }
}
