//! What must be masked, and what must be left alone.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use proptest::prelude::*;

use super::{
    Confinement, MaskStream, SecretSettings, Secrets, SecretsBuilder, find_mask, is_secret_name,
};
use crate::test_support::seeded;

const KEY_LINE: &str = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7madeupmadeup";

fn environment(variables: &[(&str, &str)]) -> BTreeMap<OsString, OsString> {
    let owned = |(name, value): &(&str, &str)| (name.into(), value.into());
    variables.iter().map(owned).collect()
}

fn secrets(variables: &[(&str, &str)]) -> Secrets {
    SecretsBuilder::new(&environment(variables)).build()
}

/// What the model reads of a tool that prints `pieces`.
fn printed<'a>(secrets: &Secrets, pieces: impl IntoIterator<Item = &'a str>) -> String {
    let mut stream = MaskStream::for_tool_output(secrets.masker.clone());
    let mut safe = String::new();
    for piece in pieces {
        stream.push(piece, &mut safe);
    }
    stream.finish(&mut safe);
    safe
}

#[test]
fn names_with_a_secret_word() {
    let secret = "SECRET_KEY_BASE GH_PAT DB_PW DBPASS API_KEYS GOOGLE_CREDENTIALS WEBHOOK_URL \
        MYSQL_PWD NPM_CONFIG__AUTH GPG_PASSPHRASE GITHUB_TOKEN_RO OPENAI_API_KEY_2 X-Api-Key \
        Authorization clientSecret PGPASSWORD";
    let plain = "MONKEY PWD OLDPWD SSH_AUTH_SOCK PATH GIT_AUTHOR_NAME KEYBOARD_LAYOUT GIT_ASKPASS \
        TOKENIZERS_PARALLELISM XAUTHORITY KEYCLOAK_URL";
    for name in secret.split_whitespace() {
        assert!(is_secret_name(name), "{name}");
    }
    for name in plain.split_whitespace() {
        assert!(!is_secret_name(name), "{name}");
    }
}

#[test]
fn what_must_be_masked() {
    for (name, value, text, expected) in [
        (
            "GH_PAT",
            "made-up-0001",
            "a made-up-0001 b",
            "a [masked GH_PAT] b",
        ),
        (
            "X_TOKEN",
            "/AbCdEfGh1jKlMnOpQrStUv+x",
            "/AbCdEfGh1jKlMnOpQrStUv+x",
            "[masked X_TOKEN]",
        ),
        (
            "X_TOKEN",
            "quo\"ted-0001",
            r#"{"a":"quo\"ted-0001"}"#,
            r#"{"a":"[masked X_TOKEN]"}"#,
        ),
        (
            "X_TOKEN",
            "Bearer made-up-0001\n",
            "made-up-0001",
            "[masked X_TOKEN]",
        ),
        (
            "DB_PW",
            "swordfish",
            "DB_PW=swordfish\n",
            "DB_PW=[masked DB_PW]\n",
        ),
        (
            "DB_PW",
            "swordfish",
            r#""DB_PW": "swordfish""#,
            r#""DB_PW": "[masked DB_PW]""#,
        ),
        (
            "DB",
            "pg://app:marmalade@db",
            "pg://app:marmalade@db",
            "pg://app:[masked DB]@db",
        ),
        (
            "DB",
            "pg://u:made/up0015@h/db",
            "made/up0015",
            "[masked DB]",
        ),
        ("DB", "pg://u:p%40ss-0001@h", "p@ss-0001", "[masked DB]"),
        (
            "DB",
            "jdbc:pg://h/db?password=madeup14",
            "madeup14",
            "[masked DB]",
        ),
        (
            "AZURE",
            "AccountName=a;AccountKey=madeup13==",
            "madeup13==",
            "[masked AZURE]",
        ),
        (
            "REMOTE",
            "https://ghp_madeup0016@x.test/a",
            "ghp_madeup0016",
            "[masked REMOTE]",
        ),
        (
            "DOCKER_AUTH_CONFIG",
            r#"{"auths":{"r":{"auth":"dTptYWRldXAxNw=="}}}"#,
            "dTptYWRldXAxNw==",
            "[masked DOCKER_AUTH_CONFIG]",
        ),
        (
            "DB",
            r#"{"db":[{"password":"madeup18"}]}"#,
            "madeup18",
            "[masked DB]",
        ),
        (
            "DB",
            "host=h password='made up 19' port=1",
            "made up 19",
            "[masked DB]",
        ),
        (
            "HEADERS",
            "Authorization=Bearer madeup20,a=b",
            "madeup20",
            "[masked HEADERS]",
        ),
        (
            "G_CREDS",
            r#"{"private_key":"madeup0011"}"#,
            "madeup0011",
            "[masked G_CREDS]",
        ),
    ] {
        let secrets = secrets(&[(name, value)]);
        assert_eq!(secrets.masker.masked(text), expected);
        assert_eq!(secrets.withheld(Confinement::Confined, &[]), [name]);
    }
}

#[test]
fn what_must_be_left_alone() {
    for (name, value, text) in [
        (
            "POSTGRES_PASSWORD",
            "postgres",
            "how do I install postgres?",
        ),
        (
            "POSTGRES_PASSWORD",
            "postgres",
            "POSTGRES_PASSWORD=postgres_other",
        ),
        ("SORT_KEY", "created_at", r#"{"created_at": 1}"#),
        ("CACHE_KEY", "20240101", "since 20240101"),
        (
            "SSH_KEY",
            "/home/ada/.ssh/id_ed25519",
            "chmod /home/ada/.ssh/id_ed25519",
        ),
        ("TLS_KEY", "./certs/a1.pem", "cat ./certs/a1.pem"),
        ("MONKEY", "capuchin-0001", "MONKEY=capuchin-0001"),
        ("MATRIX", r#"{"key":"linux-x64-20"}"#, "linux-x64-20"),
        ("AUTH_ENABLED", "true", "AUTH_ENABLED=true"),
        ("MAX_TOKENS", "4096", "MAX_TOKENS=4096"),
        ("DB", "pg://postgres:postgres@h/app", "image: postgres:16"),
        (
            "REMOTE",
            "ssh://git@x.test/a.git",
            "git clone ssh://git@x.test/a.git",
        ),
        (
            "REGISTRY",
            "http://x.test:8080/@scope/a1b2c3",
            "http://x.test:8080/@scope/a1b2c3",
        ),
        ("OPENAI_API_KEY", "lm-studio", "start lm-studio"),
        (
            "A",
            "a",
            "ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx and ghp_short",
        ),
        (
            "A",
            "a",
            "if text.starts_with(\"-----BEGIN PRIVATE KEY-----\") {}",
        ),
    ] {
        assert_eq!(printed(&secrets(&[(name, value)]), [text]), text);
    }
}

#[test]
fn keys_and_tokens_are_known_by_their_shape_in_output_alone() {
    let none = secrets(&[]);
    let token = format!("ghp_{}", "a1".repeat(18));
    let open_block = format!("-----BEGIN RSA PRIVATE KEY-----\n{KEY_LINE}\n{KEY_LINE}\n");
    let block = format!("{open_block}AB==\n-----END RSA PRIVATE KEY-----\n");
    assert_eq!(
        printed(&none, ["t=", &token, "."]),
        "t=[masked GITHUB_TOKEN]."
    );
    assert_eq!(
        printed(&none, [&block, "next"]),
        "[masked PRIVATE_KEY]\nnext"
    );
    assert_eq!(printed(&none, [&*open_block]), "[masked PRIVATE_KEY]\n");
    let certificate = block.replace("RSA PRIVATE KEY", "CERTIFICATE");
    assert_eq!(printed(&none, [&*certificate]), certificate);
    assert_eq!(none.masker.masked(&token), token);
}

#[test]
fn a_secret_that_is_not_utf_8_is_masked() {
    let value = b"caf\xe9-made-up-0001".to_vec();
    let environment = BTreeMap::from([("X_TOKEN".into(), OsString::from_vec(value.clone()))]);
    let secrets = SecretsBuilder::new(&environment).build();
    assert_eq!(
        printed(&secrets, [&*String::from_utf8_lossy(&value)]),
        "[masked X_TOKEN]"
    );
}

#[test]
fn settings_override_the_classification() {
    let environment = environment(&[("PIN", "orchard"), ("CACHE_KEY", "v2-build-0001")]);
    let mask = vec!["PIN".to_owned()];
    let plain = vec!["CACHE_KEY".to_owned()];
    let secrets = SecretsBuilder::new(&environment)
        .with_overrides(&SecretSettings { mask, plain })
        .build();
    assert_eq!(
        secrets.masker.masked("orchard v2-build-0001"),
        "[masked PIN] v2-build-0001"
    );
    assert_eq!(secrets.withheld(Confinement::Confined, &[]), ["PIN"]);
}

#[test]
fn a_dotenv_file_is_masked_but_hides_nothing_of_a_call() {
    let folder = tempfile::tempdir().unwrap();
    let text =
        "\u{feff}PORT=8080\r\nexport A_TOKEN=\"made-up-0001\" # old\r\nB_TOKEN=pa$$word-2\r\n";
    std::fs::write(folder.path().join(".env.local"), text).unwrap();
    let environment = BTreeMap::new();
    let mut builder = SecretsBuilder::new(&environment);
    builder.add_dotenv_files(folder.path());
    let secrets = builder.build();
    let said = "8080 made-up-0001 pa$$word-2";
    assert_eq!(
        secrets.masker.masked(said),
        "8080 [masked A_TOKEN] [masked B_TOKEN]"
    );
    assert_eq!(secrets.review_masker.masked(said), said);
    assert!(secrets.environment(Confinement::None, &[]).is_empty());
}

#[test]
fn a_mask_is_told_from_prose() {
    assert_eq!(find_mask("a [masked ball] [masked"), Some("[masked ball]"));
    assert_eq!(find_mask("the [masked man in black]"), None);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_split_of_a_stream_is_masked_alike(
        pieces in prop::collection::vec(prop::sample::select(vec![
            "secret-0001", "-2", "sec", "ret-0001", "DB_PW", "=", " ", "\"", "sword", "fish", "é",
            "\n", "ghp_", "a1a1a1a1a1a1a1a1", "-----BEGIN ", "PRIVATE KEY-----\n", KEY_LINE,
            "-----END ", "//u:", "pass@", ":", "tcp(", "Authorization: ", "Bearer ", "-u a:", "?password=",
        ]), 0..24)
    ) {
        let secrets = secrets(&[
            ("A_TOKEN", "secret-0001"),
            ("B_TOKEN", "secret-0001-2"),
            ("DB_PW", "swordfish"),
            ("DB", "pg://u:pass@h"),
        ]);
        let whole = printed(&secrets, [&*pieces.concat()]);
        prop_assert!(!whole.contains("secret-0001"));
        prop_assert_eq!(printed(&secrets, pieces), whole);
    }
}

#[test]
fn a_secret_is_masked_in_a_url_and_in_base64() {
    let secrets = secrets(&[("X_TOKEN", "made/up+0001")]);
    for (text, expected) in [
        ("?key=made%2Fup%2B0001&a", "?key=[masked X_TOKEN]&a"),
        // Alone, after `u:`, and between `app:` and a line end.
        ("bWFkZS91cCswMDAx", "[masked X_TOKEN]"),
        ("Basic dTptYWRlL3VwKzAwMDE=", "Basic dTp[masked X_TOKEN]E="),
        ("YXBwOm1hZGUvdXArMDAwMQo=", "YXBwOm[masked X_TOKEN]Qo="),
    ] {
        assert_eq!(printed(&secrets, [text]), expected);
    }
}

#[test]
fn a_secret_is_masked_however_a_program_percent_encodes_it() {
    let secrets = secrets(&[("X_TOKEN", "Made/up 1!")]);
    for text in [
        "Made%2Fup%201%21",
        "Made%2Fup+1%21",
        "Made%2fup+1%21",
        "Made%2Fup%201!",
        "Made/up%201%21",
    ] {
        assert_eq!(printed(&secrets, [text]), "[masked X_TOKEN]", "{text}");
    }
}

/// Returns the secrets of a run that has read an environment file with this text.
fn learned(text: &str) -> Secrets {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("prod.env");
    std::fs::write(&file, text).unwrap();
    let secrets = secrets(&[]);
    secrets.learn_file(&file);
    secrets
}

/// Checks a text in which each secret is marked as `«secret»`, whole and one character at a time.
fn assert_masks_what_is_marked(secrets: &Secrets, marked: &str) {
    let text = marked.replace(['«', '»'], "");
    let whole = printed(secrets, [&*text]);
    let masks = regex::Regex::new(r"«[^»]*»|\[masked \w+\]").unwrap();
    for (actual, expected) in whole.lines().zip(marked.lines()) {
        assert_eq!(
            masks.replace_all(actual, "#"),
            masks.replace_all(expected, "#")
        );
    }
    assert_eq!(whole.lines().count(), marked.lines().count());
    assert_eq!(printed(secrets, text.split_inclusive(|_| true)), whole);
}

#[test]
fn an_environment_file_loses_its_secrets_and_keeps_its_settings() {
    let marked = include_str!("samples/environment.txt");
    assert_masks_what_is_marked(&learned(&marked.replace(['«', '»'], "")), marked);
}

#[test]
fn secrets_are_learned_from_any_line_of_shell_and_known_when_escaped() {
    let secrets = learned(
        "[ -z \"$CI\" ] && export A_TOKEN=Yy11kkLmx01a\ndeclare -x B_TOKEN=\"Yy12kkLmx01a\"\n\
         : \"${C_TOKEN:=Yy13kkLmx01a}\"\nexport D_TOKEN=Yy14kkLmx01a; export V=2\n\
         E_PASSWORD: Yy15kkLmx01a\nF_PASSWORD='Xx2é$b9Lmq'\n",
    );
    let marked = "«Yy11kkLmx01a» «Yy12kkLmx01a» «Yy13kkLmx01a» «Yy14kkLmx01a» «Yy15kkLmx01a» \
        «Xx2\\u00e9$b9Lmq» «Xx2é\\$b9Lmq»";
    assert_masks_what_is_marked(&secrets, marked);
}

#[test]
fn unknown_credentials_are_masked_by_their_place_and_other_text_is_unchanged() {
    assert_masks_what_is_marked(&secrets(&[]), include_str!("samples/output.txt"));
}

#[test]
fn where_a_value_is_masked_depends_on_its_name_and_its_look() {
    let secrets = learned(
        "DB_PASSWORD=swordfish\nROOT_PW=password\nAPP_KEY=build-0001\nMAIL_PASS=Summer2024\n\
         MAPS_KEY=Zq8xK2mP9vLw\nCOOKIE_DOMAIN=example.com\nA_TOKEN=build-00\n",
    );
    let marked = "«Summer2024» «Zq8xK2mP9vLw» ada@example.com, a swordfish, «build-00»01
curl -u admin:«swordfish» --user='ada@example.com:«swordfish»' --password «swordfish»
secret: «swordfish», \"apiKey\": \"«swordfish»\", ${TOKEN:-«swordfish»}, <pass>«swordfish»</pass>
APP_KEY=«build-0001» ROOT_PW=«password» config['password'] = '«password»'
AUTH_USER=swordfish fish: swordfish, the password swordfish, token=swordfish_2 mailto:swordfish@x.test
connect(password=password); self.password = password; token = swordfish()";
    assert_masks_what_is_marked(&secrets, marked);
}

#[test]
fn a_very_long_line_is_masked_in_bounded_memory() {
    let unit = format!(
        "{} pg://app:hunter2@db app:hunter2@tcp(db) ",
        "é".repeat(331)
    );
    let text = unit.repeat(300);
    let mut stream = MaskStream::for_tool_output(secrets(&[]).masker);
    let mut safe = String::new();
    let characters: Vec<char> = text.chars().collect();
    for piece in characters.chunks(997) {
        stream.push(&String::from_iter(piece), &mut safe);
    }
    assert!(safe.len() > text.len() - 40_000);
    stream.finish(&mut safe);
    assert!(safe == text.replace("hunter2", "[masked PASSWORD]"));
}

#[test]
fn a_preview_stops_before_an_unfinished_secret() {
    let stream = MaskStream::for_tool_output(secrets(&[("A_TOKEN", "made-up-0001")]).masker);
    for (line, shown) in [
        ("50% done, eta 0:34", "50% done, eta 0:34"),
        ("a made-up", "a "),
        ("a ghp_a1b2", "a "),
        ("pg://app:hunt", "pg://app:"),
        ("Authorization: Bearer ab", "Authorization: Bearer "),
    ] {
        assert_eq!(stream.preview(line), shown);
    }
}

#[test]
fn random_keys_look_generated_and_names_do_not() {
    for key in [
        "kqZwXpTrbnfg",
        "qzhtvkxwpbdlfanrmcgsjwxtuoekzvbq",
        "JBSWY3DPEHPK3PXP",
    ] {
        assert!(super::looks_generated(key), "{key}");
    }
    let names = "createdAtUtc MyCompany HMACSHA256 postgresql14 StrictlyNecessary lengthSquared \
        IdentityServerJwtBearer client_credentials AzureADMultipleOrgs";
    for name in names.split(' ') {
        assert!(!super::looks_generated(name), "{name}");
    }
}
