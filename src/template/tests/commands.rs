//! What a command is given, and how it is shown.

use serde_json::json;

use super::support::{Tool, arguments, array, bash, sh};
use crate::secrets::Masker;
use crate::template::{Variables, expand, variables_in};

/// Returns what is passed beside the script when the inputs `text` and `path` have this value.
#[track_caller]
fn passed(tool: Tool, text: &str) -> Vec<String> {
    let values = json!({ "text": text, "path": text });
    tool.render(&values).unwrap().argv.split_off(4)
}

#[test]
fn values_travel_beside_the_script() {
    let tool = sh("echo {{text}} \"{{list}}\" '{{n}}' {{list}} # {{text}}");
    let values = json!({ "text": "it's", "list": ["a b", "c"], "n": 3 });
    assert_eq!(
        tool.render(&values).unwrap().argv,
        [
            "sh",
            "-c",
            "_atlas1=${1} _atlas2=${2} _atlas3=${3} _atlas4=${4} _atlas5=${5} ; set --; \
             echo \"${_atlas1}\" \"${_atlas2}\" ''\"${_atlas3}\"'' \"${_atlas4}\" \"${_atlas5}\" \
             # text",
            "sh",
            "it's",
            r#"["a b","c"]"#,
            "3",
            "a b",
            "c",
        ]
    );
    let shown = tool
        .compile()
        .unwrap()
        .show(&arguments(&values), &Masker::default());
    assert_eq!(
        shown.unwrap(),
        r#"echo 'it'\''s' "[\"a b\",\"c\"]" '3' 'a b' c # text"#
    );
}

#[test]
fn words_flags_and_filters() {
    let words = |text: &str, values| sh(&format!("printf '<%s>' {text}")).output(&values);
    assert_eq!(
        words("{{list}} {{maybe}}", json!({ "list": ["a b", ""] })),
        "<a b><>"
    );
    assert_eq!(
        words("{{loud}} {{limit}} x", json!({ "loud": true, "limit": 3 })),
        "<-v><--limit=3><x>"
    );
    assert_eq!(
        words(
            "{{loud}} \"{{maybe}}\"",
            json!({ "loud": false, "maybe": null })
        ),
        "<>"
    );
    assert_eq!(words("{{n}} $(({{n}} + 1))", json!({ "n": 5.0 })), "<5><6>");
    assert_eq!(
        words("{{text|json}} {{text|sql}}", json!({ "text": "it's \"" })),
        r#"<"it's \""><'it''s "'>"#
    );
    assert_eq!(
        words(
            "https://x.test/{{text}}/{{text|urlpath}}",
            json!({ "text": "a/b é" })
        ),
        "<https://x.test/a%2Fb%20%C3%A9/a/b%20%C3%A9>"
    );
    assert_eq!(
        words("'{{.State}}{{else}}{{end}}' '{{{{text}}'", json!({})),
        "<{{.State}}{{else}}{{end}}><{{text}}>"
    );
    assert_eq!(words("{{*}}", json!({ "text": "a" })), r#"<{"text":"a"}>"#);
}

#[test]
fn a_quoted_placeholder_keeps_its_flag() {
    let tool = sh("[ -z \"{{ns}}\" ] || printf set; printf '<%s>' get \"{{ns}}\" '{{ns}}'");
    assert_eq!(
        tool.output(&json!({ "ns": "a b" })),
        "set<get><-n><a b><-n><a b>"
    );
    assert_eq!(tool.output(&json!({})), "<get>");
    assert_eq!(
        sh("printf '<%s>' -n \"{{ns}}\"").output(&json!({ "ns": "a" })),
        "<-n><a>"
    );
}

#[test]
fn echo_and_printf_print_a_value_exactly() {
    let values = json!({ "text": r"100% a\nb\c" });
    let prints = |tool: Tool, wanted: &str| {
        assert_eq!(
            tool.output(&values),
            wanted.replace('@', r"100% a\nb\c"),
            "{tool:?}"
        );
    };
    prints(sh("echo {{text}}; echo -n 'é {{text}}' x"), "@\né @ x");
    prints(sh(r#"echo "a\tb {{text}}""#), "a\tb @\n");
    prints(bash(r#"echo -e "a\tb {{text}}""#), "a\tb @\n");
    prints(sh(r#"printf "Note: {{text}}\n""#), "Note: @\n");
    prints(sh("printf '%s %b' {{text}} {{text}}"), "@ @");
    prints(bash("printf '%*s %b' 1 {{text}} OK"), "@ OK");
    prints(sh(r#"printf "<{{text}}>" | cat"#), "<@>");
    prints(bash(r#"m={{text}}; echo -e "$m" a"#), "@ a\n");
    prints(array(&["printf", "<{{text}}>"]), "<@>");
    prints(sh("awk -v s={{text}} 'BEGIN { print s }'"), "@\n");
    prints(sh("x=$(cat); echo \"$x\"").stdin("{{text}}"), "@\n");
    assert_eq!(sh("echo {{text}}").output(&json!({ "text": "-n" })), "-n\n");
    assert_eq!(
        sh("echo \"Filter: {{maybe}}\"").output(&json!({})),
        "Filter: \n"
    );
}

#[test]
fn a_value_is_encoded_wherever_it_becomes_part_of_a_url_or_a_form() {
    for tool in [
        sh(r#"curl "$BASE/users/{{text}}""#),
        sh("curl -sS -o out -m 5 localhost:1/users?q={{text}}"),
        sh(r#"id={{text}}; sudo -u me curl "$BASE/$id""#),
        sh(r#"u="$BASE/a/{{text}}"; echo "$u"; wget -qO- "$u""#),
        sh(r#"b=${HOST:-https://a.test}; curl "$b/{{text}}""#),
        sh(r#"B=https://a.test; show "${B:?}/{{text}}""#),
        bash(r#"c=(docker exec); c+=(box curl "https://a.test/{{text}}"); "${c[@]}""#),
        sh(r#"u="$BASE/a"; u="$u?q={{text}}"; curl "$u""#),
        sh(r#"get() { curl "$BASE/$1"; }; get {{text}}"#),
        sh(r#"C="curl -s"; $C "$BASE/{{text}}""#),
        sh(r#"get() { local id=$1; curl "$BASE/$id"; }; get a; get {{text}}"#),
        sh(r#"docker exec box curl "$BASE/{{text}}""#),
        sh(r#"xdg-open "$WIKI_URL/{{text}}""#),
        sh("curl -d @- \"$BASE\" <<END\ntext={{text}}\nEND"),
        sh("gh api repos/me/{{text}}/issues"),
        sh("http POST :1/a/{{text}} a=b"),
        sh(r#"curl -sd "a=1&text={{text}}" "$BASE""#),
        sh(r#"wget --post-data="text={{text}}" "$BASE""#),
        bash(r#"args=(-s); args+=(-d "a={{text}}"); curl "${args[@]}" "$BASE""#),
    ] {
        assert_eq!(passed(tool, "../R&D"), ["..%2FR%26D"]);
    }
    let through_env = sh(r#"curl "$BASE/$ID" | jq ."#).env("ID", "{{text}}");
    let env = through_env.render(&json!({ "text": "a/b" })).unwrap().env;
    assert_eq!(env, [("ID".into(), "a%2Fb".into())]);
}

#[test]
fn a_value_is_left_alone_where_it_is_no_part_of_a_url() {
    for tool in [
        sh(r#"curl --data-urlencode "q={{text}}" "$BASE""#),
        sh(r#"curl -H 'Content-Type: text/plain' -d "a={{text}}" "$BASE""#),
        sh(r#"curl -o "out/{{text}}" "$BASE""#),
        sh(r#"api() { p=$1; shift; curl "$BASE/$p" "$@"; }; api n -H "X: {{text}}""#),
        sh(r#"curl "$BASE/{{text|raw}}""#),
        sh(r#"cat "$API_DIR/{{text}}""#),
        sh("apt install curl {{text}}"),
        sh(r#"q={{text}}; e=$(jq -rn --arg q "$q" '$q|@uri'); curl "$BASE/$e""#),
    ] {
        assert_eq!(passed(tool, "a/b&c"), ["a/b&c"]);
    }
    let choice = sh(r#"curl "$BASE/{{pick}}""#).render(&json!({ "pick": "b/c" }));
    assert_eq!(choice.unwrap().argv[4], "b/c");
}

#[test]
fn a_value_that_a_program_would_misread_is_escaped() {
    assert_eq!(
        passed(sh("curl {{text}}"), "http://[::1]/[1-5]"),
        ["http://[::1]/%5B1-5%5D"]
    );
    assert_eq!(
        passed(sh("curl -F a={{text}} x"), r#"@a";b"#),
        [r#""@a\";b""#]
    );
    assert_eq!(passed(sh("curl -F a={{text}} x"), "plain"), ["plain"]);
    assert_eq!(passed(sh("scp {{path}} copy"), "box:/etc"), ["./box:/etc"]);
    let twice = sh(r#"f={{path}}; wc "$f"; scp "$f" copy"#);
    assert_eq!(passed(twice, "a:b"), ["./a:b"]);
    assert_eq!(passed(sh("aws --key={{path}}"), "year=1/a"), ["year=1/a"]);
    assert_eq!(passed(sh("awk '{ print }' {{path}}"), "a=b"), ["./a=b"]);
    assert_eq!(passed(sh("wc -l {{path}}"), "year=1/a"), ["year=1/a"]);
    for query in ["select 100-{{signed|sql}}", "select 100-{{signed}}"] {
        let argv = array(&["sqlite3", "db", query])
            .render(&json!({ "signed": -5 }))
            .unwrap()
            .argv;
        assert_eq!(argv[2], "select 100- -5");
    }
}

#[test]
fn bash_runs_a_script_that_names_it() {
    let values = json!({ "text": "a b" });
    let script = "w=(x {{text}}); [[ ${w[1]} == a* ]] && cat <(printf %s \"${w[1]}\") <<< ''";
    assert_eq!(bash(script).output(&values), "a b");
    assert_eq!(
        sh(&format!("#!/usr/bin/env bash\n{script}")).output(&values),
        "a b"
    );
    assert_eq!(
        sh("#!/bin/bash -e\nfalse\nprintf %s {{text}}").output(&values),
        ""
    );
}

#[test]
fn only_the_files_own_text_is_expanded() {
    let variables = Variables::from([("TEAM".into(), "${OTHER}".into())]);
    let template = sh("true")
        .env("A", "${TEAM}/$${TEAM}/${UNSET}/{{text}}")
        .compile()
        .unwrap();
    let call = template.render(&arguments(&json!({ "text": "${TEAM}" })), &variables);
    assert_eq!(call.unwrap().env[0].1, "${OTHER}/${TEAM}/${UNSET}/${TEAM}");
    assert_eq!(template.variables(), ["TEAM", "UNSET"]);
    assert_eq!(expand("$5 ${TEAM} ${", &variables), "$5 ${OTHER} ${");
    assert_eq!(
        variables_in("a ${B:-c} d").unwrap_err(),
        "`${B:-c}` is not a variable: write `${NAME}`, or `$${` for a literal `${`"
    );
}

#[test]
fn only_a_script_that_starts_one_program_does_without_its_shell() {
    let values = json!({ "text": "a b", "list": ["c", "d"] });
    let without_shell = |tool: Tool| tool.render(&values).unwrap().without_shell;
    let plain =
        sh("  wc -l {{text}} {{maybe}} '' \"{{maybe}}\" --name='x {{text|text}}' {{list}}\n");
    assert_eq!(
        without_shell(plain).unwrap(),
        ["wc", "-l", "a b", "", "", "--name=x a b", "c", "d"]
    );
    for script in [
        "echo a", "'echo' a", "time ls", "! ls", "A=b ls", "ls *", "ls ~", "ls $A", "ls &", "ls;",
        "ls > a", "ls | wc", "ls # a", "ls\nls", "ls 'a", "",
    ] {
        assert_eq!(without_shell(sh(script)), None, "{script}");
    }
    assert_eq!(without_shell(bash("ls")), None);
}

#[test]
fn a_url_ends_at_white_space() {
    assert_eq!(
        passed(sh("git commit -m \"https://t.example/1 {{text}}\""), "a b"),
        ["a b"]
    );
    assert_eq!(
        passed(sh("echo \"https://t.example/{{text}}\t{{text}}\""), "a b"),
        ["a%20b", "a b"]
    );
    assert_eq!(
        passed(sh("curl \"https://t.example/?q=a {{text}}\""), "a&b"),
        ["a%26b"]
    );
}

#[test]
fn the_options_of_the_first_line_hold_in_sh() {
    for line in [
        "#!/bin/sh -eu",
        "#!/usr/bin/env -S sh -e",
        "#!/bin/sh -e # stop early",
    ] {
        let tool = sh(&format!(
            "{line}\nprintf %s {{{{text}}}}; false; echo went on"
        ));
        assert_eq!(tool.output(&json!({ "text": "a" })), "a");
    }
}
