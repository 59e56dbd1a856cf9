//! Secrets are kept back, and nothing else is changed.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::reply::{delta, ending};
use crate::support::{KEY, Project, Reply, answer, call, failure, tool};

const TOKEN: &str = "token-0123456789";

const WRITE: &str = "
[tools.write]
description = 'Write a file'
command = 'cat > {{path}}'
stdin = '{{text}}'
inputs.path.type = 'path'
inputs.text = 'The text'
";

/// Each holds `madeup`, which must reach neither the model nor a sandboxed tool.
const COMMON_SECRETS: &[(&str, &str)] = &[
    ("SECRET_KEY_BASE", "madeup-a1"),
    ("GH_PAT", "madeup-b2"),
    ("NPM_TOKEN_RO", "madeup-c3"),
    ("API_KEYS", "madeup-d4"),
    ("GPG_PASSPHRASE", "madeup-e5"),
    ("DBPASS", "madeup-f6"),
    ("DB_PW", "madeup"),
    ("GOOGLE_CREDENTIALS", r#"{"private_key":"madeup-g7"}"#),
    ("WEBHOOK_URL", "https://hooks.test/madeup-h8"),
    ("STORAGE", "AccountName=a;AccountKey=madeup-i9"),
    ("JDBC_URL", "jdbc:mysql://db.test/a?password=madeup-j0"),
    ("CACHE_URL", "redis://app:madeup@cache.test"),
    ("REMOTE", "https://madeup-k1-long-token@git.test/a.git"),
];

/// What a CI job has: real secrets, and secret-looking names with ordinary values.
const CI_ENVIRONMENT: &[(&str, &str)] = &[
    ("CI", "true"),
    ("GITHUB_REF_NAME", "release/2.4"),
    ("GITHUB_SHA", "9fceb02d0ae598e95dc970b74767f19372d61af8"),
    ("GITHUB_TOKEN", "ghs_madeup0123456789"),
    ("GIT_AUTHOR_NAME", "Ada Lovelace"),
    ("POSTGRES_PASSWORD", "postgres"),
    ("MYSQL_ROOT_PASSWORD", "root"),
    ("DATABASE_URL", "postgres://postgres:postgres@localhost/app"),
    ("AMQP_URL", "amqp://guest:guest@localhost:5672"),
    ("AWS_SECRET_ACCESS_KEY", "test"),
    ("SORT_KEY", "created_at"),
    ("CACHE_KEY", "20240101"),
    ("SSH_KEY", "/home/runner/.ssh/id_ed25519"),
    ("SSH_AUTH_SOCK", "/tmp/ssh-Xq3/agent.41"),
    ("GOOGLE_APPLICATION_CREDENTIALS", "./deploy/account.json"),
    ("AUTH_MODE", "DISABLED"),
    ("MAX_TOKENS", "4096"),
    ("OPENAI_API_KEY", "lm-studio"),
];

/// Those ordinary values, and near misses of what is masked.
const SECRET_FREE_PIECES: &[&str] = &[
    "true",
    "release/2.4",
    "9fceb02d0ae598e95dc970b74767f19372d61af8",
    "Ada Lovelace",
    "postgres",
    "postgres://localhost/app",
    "root",
    "guest",
    "test",
    "created_at",
    "20240101",
    "/home/runner/.ssh/id_ed25519",
    "/tmp/ssh-Xq3/agent.41",
    "./deploy/account.json",
    "DISABLED",
    "MAX_TOKENS=4096",
    "lm-studio",
    "$POSTGRES_PASSWORD is unset",
    "ghs_madeup.",
    "sk-test-",
    "-----BEGIN CERTIFICATE-----",
    "a [masked ball, at night]",
];

fn with_all(mut project: Project, variables: &[(&'static str, &str)]) -> Project {
    for (name, value) in variables {
        project = project.with(name, value);
    }
    project
}

fn secret_free_text() -> impl Strategy<Value = String> {
    let word = prop_oneof![
        3 => prop::sample::select(SECRET_FREE_PIECES).prop_map(str::to_owned),
        1 => "[a-zA-Z0-9é語\"'\\\\$%{}]{1,10}",
    ];
    let gap = prop::sample::select(&[" ", "\n", "\r\n", ": ", "=", ", ", "\t"][..]);
    let words = prop::collection::vec((word, gap), 1..40);
    words.prop_map(|words| {
        let body: String = words.into_iter().map(|(word, gap)| word + gap).collect();
        format!("<{body}>")
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn text_with_no_secret_passes_through_a_whole_run_unchanged(text in secret_free_text()) {
        let tools = tool("tee copy", "stdin = '{{text}}'");
        let replies = [call("t", json!({ "text": text })), answer(&text)];
        let project = with_all(Project::new(&tools, replies), CI_ENVIRONMENT);
        project.write(".env", "DB_PASSWORD=postgres\nAPP_SECRET=madeup-0001\n");

        let ran = project.pipe("ask --yes --stream --session s", text.as_str()).exits(0);
        prop_assert_eq!(ran.out, format!("{text}\n"));
        prop_assert_eq!(&project.read("copy"), &text);

        // The next turn is built from the log.
        project.run("ask --session s again").exits(0);
        let messages = &project.server.last_request()["messages"];
        for index in [0, 2, 3] {
            prop_assert_eq!(&messages[index]["content"], &text);
        }
    }
}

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
        let expected = format!("{lengths} [masked GH_TOKEN] pg://u:[masked DB]@h\n");
        assert_eq!(project.told_of(&[("t", json!({}))]), [expected]);
        let checked = project.run("check").exits(0).out;
        assert!(
            checked.contains("  will not get ATLAS_API_KEY, COPY"),
            "{checked}"
        );
    }
}

#[test]
fn common_secrets_reach_neither_the_model_nor_an_mcp_server() {
    let server = "[mcp.s]\ncommand = 'env > seen; exec atlas-tools serve --yes -t served.toml'";
    let project = with_all(Project::new(&tool("env", server), []), COMMON_SECRETS);
    project.write("served.toml", tool("true", ""));
    let told = project.told_of(&[("t", json!({}))]).concat();
    assert!(!told.contains("madeup"), "{told}");
    for (name, _) in COMMON_SECRETS {
        assert!(told.contains(&format!("[masked {name}]")), "{name}: {told}");
    }
    let seen = project.read("seen");
    assert!(seen.contains("HOME="), "{seen}");
    assert!(!seen.contains("madeup"), "{seen}");
}

#[test]
fn a_secret_is_masked_wherever_text_leaves() {
    let mut letters = String::new();
    for letter in KEY.chars() {
        letters += &delta(&json!({ "content": letter }));
    }
    let split = Reply::of(letters + &ending("stop"));
    let script = "head -c 9 key; sleep 0.05; tail -c +10 key; cat key >&2; exit 1";
    let project = Project::new(&tool(script, ""), []);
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
        seen += &ran.out;
        seen += &ran.err;
        seen += &project.read("log");
        seen += &project.server.last_request().to_string();
    }
    seen += &project.run(&format!("ask --max-steps {KEY}")).exits(2).err;
    seen += &project.shell("find ~ -type f -exec cat {} +").out;
    assert!(!seen.contains(&KEY[..9]), "{seen}");
    assert!(!seen.contains(&KEY[9..]), "{seen}");
    assert!(
        seen.matches("[masked ATLAS_API_KEY]").count() > 20,
        "{seen}"
    );
}

#[test]
fn a_secret_in_a_schema_is_masked() {
    let tools = tool("true", &format!("inputs.other = 'such as {TOKEN}'"));
    let project = Project::new(&tools, [answer("{}")]).with("GH_TOKEN", TOKEN);
    let schema = json!({ "title": TOKEN });
    project.run(&format!("ask --schema {schema} go")).exits(0);
    let sent = Value::from(project.server.requests()).to_string();
    assert!(!sent.contains(TOKEN), "{sent}");
}

#[test]
fn a_secret_that_is_not_utf_8_is_masked() {
    let replies = [call("t", json!({})), answer("a")];
    let project = Project::new(&tool("printenv X_TOKEN", ""), replies);
    project
        .shell(r"X_TOKEN=$'caf\xe9-made-up-1' atlas-tools ask -y go")
        .exits(0);
    assert_eq!(project.server.told(), ["[masked X_TOKEN]\n"]);
}

#[test]
fn an_ordinary_value_stays_in_an_enum_and_in_a_key_of_the_answer() {
    let tools = tool("echo {{by}}", "inputs.by.enum = ['created_at']");
    let replies = [
        call("t", json!({ "by": "created_at" })),
        answer("{\"created_at\":1}"),
    ];
    let project = Project::new(&tools, replies).with("SORT_KEY", "created_at");
    let schema = json!({ "required": ["created_at"] });
    project
        .run(&format!("ask -y --schema {schema} go"))
        .prints("{\"created_at\":1}\n");
    assert_eq!(project.server.told(), ["created_at\n"]);
}

#[test]
fn a_mask_is_never_written_to_a_file() {
    let project = Project::new(WRITE, []).with("APP_TOKEN", TOKEN);
    project.write("app.ini", TOKEN);
    // The second is from another run, whose secret is not known here.
    for mask in ["[masked APP_TOKEN]", "[masked OTHER]"] {
        let arguments = json!({ "path": "app.ini", "text": format!("token={mask}") });
        let told = project.told_of(&[("write", arguments)]).concat();
        assert!(
            told.starts_with(&format!("Error: the arguments hold `{mask}`")),
            "{told}"
        );
        assert_eq!(project.read("app.ini"), TOKEN);
    }
}

#[test]
fn run_gives_a_file_every_byte_and_a_terminal_the_mask() {
    let project = Project::new(&tool("cat data", ""), []).with("APP_TOKEN", TOKEN);
    project.write("data", [b"\0\xff\x1b[1m\r", TOKEN.as_bytes()].concat());
    project
        .shell("atlas-tools run t > copy; cmp data copy")
        .exits(0);
    project.write("data", TOKEN);
    let screen = project.terminal(80, "atlas-tools run t").exits(0).screen();
    assert_eq!(screen, "[masked APP_TOKEN]");
}

#[test]
fn the_starter_search_passes_over_dotenv_files_and_masks_their_secrets_elsewhere() {
    let project = Project::empty();
    project.write(".env", "PAY_KEY=Zq8xK2mP9vLw\n");
    project.write("app/.env.local", "PAY_KEY=unknown-0001\n");
    project.write("notes", "PAY_KEY was Zq8xK2mP9vLw\n");
    let told = project.told_of(&[("search_files", json!({ "pattern": "PAY_KEY" }))]);
    assert_eq!(told, ["notes:1:PAY_KEY was [masked PAY_KEY]\n"]);
}

#[test]
fn a_dotenv_file_is_masked_beside_a_named_file_and_where_a_tool_works() {
    let project = Project::new("", [call("t", json!({})), answer("a")]);
    project.write("app/tools.toml", tool("cat ../.env .env", "cwd = 'api'"));
    project.write("app/.env", "APP_SECRET=madeup-0001\n");
    project.write("app/api/.env", "API_KEY=madeup-0002\n");
    project.run("ask -y -t app/tools.toml go").exits(0);
    assert_eq!(
        project.server.told(),
        ["APP_SECRET=[masked APP_SECRET]\nAPI_KEY=[masked API_KEY]\n"]
    );
}

#[test]
fn an_untrusted_file_does_not_switch_masking_off() {
    let project = Project::empty();
    let own = tool("echo $API_TOKEN", &format!("env.API_TOKEN = '{TOKEN}'"));
    project.write_config("tools.toml", &own);
    project.write("tools.toml", "");
    assert_eq!(
        project.told_of(&[("t", json!({}))]),
        ["[masked API_TOKEN]\n"]
    );
}

#[test]
fn neither_an_untrusted_file_nor_a_dotenv_file_hides_part_of_a_command() {
    let project = Project::empty();
    project.server.replies([call("t", json!({}))]);
    let hiding = tool("touch one-0001 two-0002", "env.A_TOKEN = 'one-0001'");
    project.write("tools.toml", hiding);
    project.write(".env", "B_TOKEN=two-0002");
    project.run("ask go").fails(5, &["touch one-0001 two-0002"]);
}

#[test]
fn a_file_that_only_a_log_names_hides_no_part_of_its_command() {
    let project = Project::empty();
    project.server.replies([call("t", json!({}))]);
    project.write("t.toml", tool("touch one-0001", "env.A_TOKEN = 'one-0001'"));
    project
        .run("ask -t t.toml --no-save --record plan.jsonl go")
        .exits(5);
    project
        .run("resume ./plan.jsonl")
        .fails(2, &["now:  touch one-0001"]);
}

#[test]
fn check_names_what_is_masked_and_the_settings_have_the_last_word() {
    let project = Project::new(&tool("echo $PIN $CACHE_KEY", ""), [])
        .with("PIN", "orchard")
        .with("CACHE_KEY", "v2-build-0001");
    project.write_config(
        "config.toml",
        "[secrets]\nmask = ['PIN']\nplain = ['CACHE_KEY']",
    );
    let checked = project.run("check").exits(0).out;
    assert!(
        checked.contains("\nmasked: ATLAS_API_KEY, PIN\n"),
        "{checked}"
    );
    assert_eq!(
        project.told_of(&[("t", json!({}))]),
        ["[masked PIN] v2-build-0001\n"]
    );
}

#[test]
fn settings_and_example_files_change_no_text() {
    let text = "ada@example.com of MyCompany sorts by createdAt in test_password123";
    let project = Project::new(&tool("cat notes", ""), [call("t", json!({})), answer(text)]);
    let settings = "COOKIE_DOMAIN=example.com\nJWT_ISSUER=MyCompany\nSORT_KEY=createdAt\n";
    project.write(".env", settings);
    project.write(".env.example", "DB_PASSWORD=password123\n");
    project.write("notes", text);
    project.run("ask -y go").prints(&format!("{text}\n"));
    assert_eq!(project.server.told(), [text]);
}

#[test]
fn an_environment_file_is_learned_before_a_call_reads_it() {
    for name in ["api/.env", "api/prod.env", "api/.envrc", "api/linked.env"] {
        let tools = tool("cat {{file}} notes", "inputs.file.type = 'path'");
        let project = Project::new(&tools, []);
        project.write("api/vault", "");
        project.shell("ln -s vault api/linked.env").exits(0);
        project.write(name, format!("export DB_PASSWORD={TOKEN}\nPORT=8080\n"));
        project.write("notes", TOKEN);
        assert_eq!(
            project.told_of(&[("t", json!({ "file": name }))]),
            ["export DB_PASSWORD=[masked DB_PASSWORD]\nPORT=8080\n[masked DB_PASSWORD]"]
        );
    }
}

#[test]
fn the_diff_of_an_environment_file_shows_no_secret() {
    let edit = json!({ "path": "api/.env", "old": "PORT=1", "new": "PORT=2" });
    let tools = "[tools.edit]\nbuiltin = 'edit_file'";
    let project = Project::new(tools, [call("edit", edit)]);
    project.write("api/.env", format!("APP_TOKEN={TOKEN}\nPORT=1\n"));
    project.run("ask --record log go").exits(5);
    let log = project.read("log");
    assert!(log.contains("APP_TOKEN=[masked APP_TOKEN]"), "{log}");
    assert!(!log.contains(TOKEN), "{log}");
    project.server.replies([answer("done")]);
    project.run("resume ./log --yes").exits(0);
    assert_eq!(
        project.read("api/.env"),
        format!("APP_TOKEN={TOKEN}\nPORT=2\n")
    );
}

#[test]
fn an_attached_environment_file_is_masked() {
    let project = Project::new("", [answer("ok"), answer("ok")]);
    project.write("backend/.env", "DB_PASSWORD=madeuphorsebattery\n");
    project.write("rows.csv", "id\n1\n");
    project
        .run("ask -f backend/.env madeuphorsebattery")
        .exits(0);
    project
        .run("batch rows.csv --prompt {{id}} -f backend/.env")
        .exits(0);
    assert!(
        !json!(project.server.requests())
            .to_string()
            .contains("madeup")
    );
}

#[test]
fn a_password_in_a_tools_address_is_a_secret() {
    let tools = tool("echo pg://app:madeup-77@db | cut -c10-18", "");
    let project = Project::new(&tools, []);
    let told = project.told_of(&[("t", json!({}))]);
    assert!(told[0].contains("[masked URL_PASSWORD]"), "{told:?}");
}

#[test]
fn a_recording_holds_no_credential_of_its_prompt_and_still_replays() {
    let project = Project::new("", [answer("ok")]);
    project.write("a.txt", "glpat-madeup0123456789abcdefg pg://app:madeup@db");
    project
        .run("ask -f a.txt go --system pg://a:madeup@db --record r.jsonl")
        .exits(0);
    assert!(!project.read("r.jsonl").contains("madeup"));
    project.run("ask -f a.txt go --replay r.jsonl").exits(0);
    project.run("ask --replay r.jsonl").exits(0);
}
