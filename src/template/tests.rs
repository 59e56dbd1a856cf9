use std::process::{Command, Stdio};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Input, Inputs, Source, Template};
use crate::types::arguments::Arguments;

fn inputs() -> Inputs {
    let properties = json!({
        "v": { "type": "string", "x-allow-dash": true },
        "text": { "type": "string" },
        "n": { "type": "integer" },
        "signed": { "type": "integer", "minimum": -9 },
        "pick": { "enum": ["-a", "b"] },
        "list": { "type": "array", "items": { "type": "string" } },
        "maybe": { "type": "string" },
        "limit": { "type": "integer" },
        "loud": { "type": "boolean" },
    });
    let mut inputs = Input::all_of(
        &json!({ "properties": properties, "required": ["v", "text", "n", "signed", "pick", "list"] }),
    );
    inputs["limit"].flag = Some("--limit=".into());
    inputs["loud"].flag = Some("-v".into());
    inputs
}

/// An error is the message with its advice.
fn compile(source: &Source, stdin: Option<&str>) -> Result<Template, String> {
    Template::compile(source, stdin, &IndexMap::new(), &inputs())
        .map_err(|mistake| format!("{}; {}", mistake.message, mistake.advice))
}

fn argv(script: &str, arguments: &Value) -> Result<Vec<String>, String> {
    Ok(compile(
        &Source::Shell {
            script,
            shell: super::Shell::Sh,
        },
        None,
    )?
    .render(
        &Arguments::parse(&arguments.to_string())?,
        &super::Variables::new(),
    )?
    .argv)
}

fn output(shell: &str, script: &str, arguments: &Value) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("would-match-a-glob"), "").unwrap();
    let ran = Command::new(shell)
        .args(&argv(script, arguments)?[1..])
        .current_dir(&folder)
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert_eq!(
        std::fs::read_dir(&folder).unwrap().count(),
        1,
        "{script} made a file from {arguments}"
    );
    Ok(String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into_owned())
}

fn hostile_value(random: &mut fastrand::Rng) -> String {
    let atoms = [
        "'",
        "\"",
        "`",
        "\\",
        "$",
        "$(",
        ")",
        "${",
        "}",
        "$HOME",
        "$1",
        ";",
        "&",
        "|",
        ">made",
        "<",
        "\n",
        "\r",
        "\t",
        " ",
        "  ",
        "*",
        "?",
        "[a-z]",
        "~",
        "#",
        "!",
        "%s",
        "-",
        "=",
        "END",
        "touch made",
        "{{v}}",
        "é",
        "東",
        "🌧",
        "\x01",
        "\x7f",
        "\x1b",
        "a",
    ];
    (0..random.usize(..9))
        .map(|_| atoms[random.usize(..atoms.len())])
        .collect()
}

#[test]
fn any_value_arrives_byte_for_byte_in_every_context_under_dash_and_bash() {
    let contexts = [
        "printf '<%s>' {{v}}",
        "printf %s '<'{{v}}'>'",
        r#"printf %s "<{{v}}>""#,
        "printf %s '<{{v}}>'",
        r#"printf %s "$(printf '<%s>' {{v}})""#,
        r#"printf %s "$(printf %s "<{{v}}>")""#,
        r#"printf %s "$(printf %s "$(printf %s '<{{v}}>')")""#,
        "printf %s \"$(cat <<END\n<{{v}}>\nEND\n)\"",
        "x=$(cat <<-END\n\t<{{v}}>\n\tEND\n); printf %s \"$x\"",
        r#"x={{v}}; printf '<%s>' "$x""#,
        "# don't\nf() { printf '<%s>' {{v}}; }; set -- a b; f c",
        "case a in a) printf '<%s>' {{v}};; esac",
        r#"for x in {{v}}; do printf '<%s>' "$x"; done"#,
        "IFS=a; if true; then (printf '<%s>' {{v}}) | cat; fi",
        r#"sh -c "printf '<%s>' {{v|sh}}""#,
    ];
    let shells: Vec<_> = ["dash", "bash"]
        .into_iter()
        .filter(|shell| Command::new(shell).args(["-c", ":"]).status().is_ok())
        .collect();
    assert!(
        shells.len() == 2 || (!shells.is_empty() && std::env::var_os("CI").is_none()),
        "install dash and bash"
    );
    let mut random = fastrand::Rng::with_seed(2);
    for (script, shell) in contexts
        .iter()
        .flat_map(|script| shells.iter().map(move |shell| (script, shell)))
    {
        for value in std::iter::repeat_with(|| hostile_value(&mut random)).take(30) {
            assert_eq!(
                output(shell, script, &json!({ "v": value })),
                Ok(format!("<{value}>")),
                "{shell}: {script}"
            );
        }
    }
}

#[test]
fn values_are_never_part_of_the_script() {
    let argv = argv(
        "echo {{text}} \"{{list}}\" {{list}}",
        &json!({ "text": "VALUE", "list": ["VALUE"] }),
    )
    .unwrap();
    assert!(
        !argv[2].contains("VALUE") && argv[4..] == ["VALUE", "[\"VALUE\"]", "VALUE"],
        "{argv:?}"
    );
}

#[test]
fn words_flags_and_filters() {
    for (script, arguments, expected) in [
        (
            "{{list}} {{maybe}}",
            json!({ "list": ["a b", ""] }),
            "<a b><>",
        ),
        (
            "{{loud}} {{limit}} x",
            json!({ "loud": true, "limit": 3 }),
            "<-v><--limit=3><x>",
        ),
        (
            "{{loud}} {{limit}} \"{{maybe}}\"",
            json!({ "loud": false, "maybe": null }),
            "<>",
        ),
        ("{{n}}", json!({ "n": 5.0 }), "<5>"),
        (
            "{{text|json}} {{text|sql}}",
            json!({ "text": "it's \"" }),
            r#"<"it's \""><'it''s "'>"#,
        ),
        (
            "https://x.test/{{text}}?q={{text}}",
            json!({ "text": "a/b?c#é" }),
            "<https://x.test/a%2Fb%3Fc%23%C3%A9?q=a%2Fb%3Fc%23%C3%A9>",
        ),
        (
            "https://x.test/{{text|urlpath}}",
            json!({ "text": "a/b c" }),
            "<https://x.test/a/b%20c>",
        ),
        (
            "'{{.State}}{{else}}{{end}}' '{{{{text}}'",
            json!({}),
            "<{{.State}}{{else}}{{end}}><{{text}}>",
        ),
        ("{{*}}", json!({ "text": "a" }), r#"<{"text":"a"}>"#),
        ("$(({{n}} + 1))", json!({ "n": 2 }), "<3>"),
        (
            "{{pick}} {{signed}} {{text}}",
            json!({ "pick": "-a", "signed": -2, "text": "- item" }),
            "<-a><-2><- item>",
        ),
        (
            "x{{text}} -- {{text}}",
            json!({ "text": "-rf" }),
            "<x-rf><--><-rf>",
        ),
    ] {
        assert_eq!(
            output("sh", &format!("printf '<%s>' {script}"), &arguments).as_deref(),
            Ok(expected)
        );
    }
}

#[test]
fn values_that_would_be_options_or_structure_are_refused() {
    for (script, arguments, problem) in [
        (
            "rm {{text}}",
            json!({ "text": "-rf" }),
            "must not begin with `-`",
        ),
        (
            "rm \"{{text}}.bak\"",
            json!({ "text": "-rf" }),
            "must not begin with `-`",
        ),
        (
            "rm {{list}}",
            json!({ "list": ["a", "-rf"] }),
            "must not begin with `-`",
        ),
        (
            "rm {{v}}{{text}}",
            json!({ "v": "", "text": "-rf" }),
            "must not begin with `-`",
        ),
        ("head {{n}}", json!({ "n": -1 }), "must not begin with `-`"),
        (
            "curl https://x.test/a/{{text}}/b",
            json!({ "text": ".." }),
            "segment",
        ),
        (
            "curl https://x.test/{{text|urlpath}}",
            json!({ "text": "a/../b" }),
            "segment",
        ),
        (
            "curl -d {{text}} https://x.test",
            json!({ "text": "@/etc/passwd" }),
            "`@`",
        ),
        ("echo {{text}}", json!({ "text": "a\0b" }), "NUL"),
    ] {
        assert!(
            argv(script, &arguments).is_err_and(|told| told.contains(problem)),
            "{script}"
        );
    }
}

#[test]
fn unsafe_spellings_are_refused_and_the_safe_one_is_shown() {
    for (script, advice) in [
        ("eval echo {{text}}", "{{text|sh}}"),
        ("sudo bash -ec 'echo {{text}}'", "{{text|sh}}"),
        ("ssh host ls {{text}}", "{{text|sh}}"),
        ("python3 -c 'print(\"{{text}}\")'", "sys.argv"),
        ("node -e 'f({{text}})'", "{{text|json}}"),
        ("perl -e 'print \"{{text}}\"'", "$ARGV"),
        ("awk '/{{text}}/' file", "ENVIRON"),
        ("sed 's/a/{{text}}/'", "perl"),
        ("jq '.[] | select(.a == \"{{text}}\")'", "--arg"),
        (
            "sqlite3 db \"select * from t where a = '{{text}}'\"",
            "{{text|sql}}",
        ),
        ("sqlite3 db \"select '{{text|sql}}'\"", "remove the quotes"),
        (
            "sqlite3 db \"select 1 where a IN ( {{list|sql}} )\"",
            "json_each({{list|sql}})",
        ),
        ("sqlite3 db \"select 1 where a = '{{maybe}}'\"", "`sql`"),
        ("grep {text} file", "write `{{text}}`"),
        ("rm -r \"$text\"/", "write `{{text}}`"),
        ("psql -c 'select {{text}}'", "{{text|sql}}"),
        ("echo \"select {{text}}\" | sqlite3 db", "{{text|sql}}"),
        ("python3 <<END\nprint('{{text}}')\nEND", "{{text|json}}"),
        ("x={{text}}; sh -c \"echo $x\"", "variable"),
        (
            "curl -d '{\"a\": \"{{text}}\"}' https://x.test",
            "{{text|json}}",
        ),
        ("cat <<'END'\n{{text}}\nEND", "cannot be placed"),
        ("echo $(( {{text}} ))", "integer"),
        ("echo '{{text}}", "cannot be placed"),
        ("ls build/{{maybe}}", "default"),
        ("kubectl -n {{maybe}} get", "flag"),
        ("echo {{txt}}", "did you mean `text`?"),
        ("echo {{text|jsn}}", "did you mean `json`?"),
    ] {
        let refusal = compile(
            &Source::Shell {
                script,
                shell: super::Shell::Sh,
            },
            None,
        )
        .err()
        .unwrap_or_default();
        assert!(refusal.contains(advice), "{script}: {refusal}");
    }
    assert!(
        compile(
            &Source::Direct(&["sqlite3".into(), "db".into()]),
            Some("select {{text}}")
        )
        .is_err()
    );
}

#[test]
fn safe_spellings_are_accepted() {
    for script in [
        "jq --arg v {{text}} '.[] | select(.a == $v)' file",
        "jq {{text}} file",
        "sqlite3 db \"select * from t where a = {{text|sql}} limit {{n}}\"",
        "python3 -c 'import sys; print(sys.argv[1])' {{text}}",
        "python3 script.py {{text}}",
        "curl --json '{\"a\": {{text|json}}, \"b\": {{n}}}' https://x.test",
        "sh -c 'echo \"$1\"' sh {{text}}",
        "sed -n '{{n}}p' {{text}}",
        "sqlite3 db \"select 1 where a in (select value from json_each({{list|sql}}))\"",
        "text=a; echo $text $texts",
        "git commit -m {{text}}",
    ] {
        assert_eq!(
            compile(
                &Source::Shell {
                    script,
                    shell: super::Shell::Sh
                },
                None
            )
            .err(),
            None
        );
    }
}

#[test]
fn any_script_is_refused_or_keeps_its_value_from_running() {
    let atoms = [
        "{{v}}", "{{v}}", "echo ", "echo ", " ", "'", "\"", "`", "\\", "$", "$(", "$((", ")",
        "${x:-", "}", "{", "\n", ";", "|", "#", "<<E\n", "\nE\n", "x=", "case ", " in ", "(", "é",
    ];
    let (mut random, value) = (
        fastrand::Rng::with_seed(3),
        json!({ "v": "x[$(>made)] ';>made;' \";>made;\" `>made`\n>made" }),
    );
    let mut accepted = 0;
    for _ in 0..1500 {
        let script: String = ["echo "]
            .into_iter()
            .chain((0..random.usize(1..9)).map(|_| atoms[random.usize(..atoms.len())]))
            .collect();
        accepted +=
            usize::from(script.contains("{{v}}") && output("bash", &script, &value).is_ok());
    }
    assert!(accepted > 50, "{accepted}");
}
