//! Files that the program writes about itself, and completions in a real shell.

use crate::support::{Project, WEATHER, answer};

#[test]
fn generated_files_are_current() {
    for (path, line) in [
        ("completions/atlas-tools.bash", "completions bash"),
        ("completions/_atlas-tools", "completions zsh"),
        ("completions/atlas-tools.fish", "completions fish"),
        ("docs/cli.md", "man --markdown"),
        ("docs/tools.schema.json", "man --schema"),
    ] {
        let stored = std::fs::read_to_string(format!("{}/{path}", env!("CARGO_MANIFEST_DIR")))
            .unwrap_or_default();
        assert!(
            Project::empty().run(line).exits(0).out == stored,
            "{path} is stale: run scripts/generate"
        );
    }
}

#[test]
fn the_schema_takes_the_starter_tools_and_refuses_a_misspelt_key() {
    let schema = jsonschema::validator_for(&Project::empty().run("man --schema").json()).unwrap();
    let is_valid = |text: &str| schema.is_valid(&toml::from_str(text).unwrap());
    assert!(
        is_valid(include_str!("../../tools.example.toml"))
            && !is_valid(&format!("{WEATHER}timout = 1"))
    );
}

#[test]
fn the_manual_covers_every_command() {
    let page = Project::empty().run("man").exits(0).out;
    assert!(
        page.contains(".TH atlas-tools 1")
            && page.contains("SESSIONS PRUNE")
            && page.contains("\\-\\-shard"),
        "{page}"
    );
}

#[test]
fn bash_completes_tools_providers_and_sessions_and_starts_nothing() {
    let project = Project::new(WEATHER, [answer("a")]);
    project.run("ask --session monday go").exits(0);
    project.write(
        "named.toml",
        format!("{WEATHER}[mcp.s]\ncommand = 'touch started'"),
    );
    for (line, expected) in [
        ("run we", "weather"),
        ("ask -p ope", "openai openrouter"),
        ("resume mo", "monday"),
        ("ask --dry", "--dry-run"),
    ] {
        let script = format!(
            "set +u; eval \"$(atlas-tools completions bash)\"
             COMP_WORDS=(atlas-tools {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _clap_complete_atlas_tools atlas-tools \"${{COMP_WORDS[COMP_CWORD]}}\" || true
             echo \"${{COMPREPLY[*]}}\""
        );
        project.shell(&script).prints(&format!("{expected}\n"));
    }
    assert!(!project.folder.join("started").exists());
}
