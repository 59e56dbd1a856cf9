//! What earlier versions wrote still opens. The files in `stored/` are never edited.

use crate::support::{Project, answer};

fn project() -> Project {
    let project = Project::empty();
    project.write("tools.toml", include_str!("stored/tools.toml"));
    project.server.replies([answer("LOS")]);
    project
}

#[test]
fn a_waiting_call_of_format_1_can_be_approved() {
    let project = project();
    project.write("log.jsonl", include_str!("stored/session-1.jsonl"));
    project.run("resume log.jsonl --yes").prints("LOS\n");
    assert_eq!(
        project.server.told(),
        ["The airport code of Lagos is LOS.\n"]
    );
    project.write(
        "later.jsonl",
        include_str!("stored/session-1.jsonl").replacen("\"version\":1", "\"version\":999", 1),
    );
    project
        .run("resume later.jsonl")
        .fails(2, &["upgrade atlas-tools"]);
}

#[test]
fn a_finished_row_of_format_1_is_skipped() {
    let project = project();
    project.write("out", include_str!("stored/batch-1.jsonl"));
    project
        .pipe(
            "batch -y -o out",
            r#"{"id": "a", "prompt": "airport code of Lagos"}"#,
        )
        .exits(0);
    assert!(project.server.requests().is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn trust_of_format_1_holds() {
    use sha2::{Digest, Sha256};
    let project = project();
    let folder = project.folder.to_str().unwrap();
    let name: String = Sha256::digest(format!("{folder}/tools.toml"))
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    project.write(
        project
            .home
            .join(format!(".local/share/atlas-tools/trust/{name}.json")),
        include_str!("stored/trust-1.json").replace("/project", folder),
    );
    assert!(
        project
            .run("check")
            .exits(0)
            .out
            .contains("(found, trusted)")
    );
}
