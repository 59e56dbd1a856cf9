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
fn a_call_of_format_1_runs_once_across_copies_of_its_log() {
    let project = project();
    for name in ["a.jsonl", "b.jsonl"] {
        project.write(name, include_str!("stored/session-1.jsonl"));
    }
    project.run("resume a.jsonl -y").prints("LOS\n");
    let second = project.run("resume b.jsonl -y");
    second.fails(2, &["has run already"]);
    assert_eq!(project.read("ran"), "Lagos\n");

    let log = project.read("a.jsonl");
    let added = log.strip_prefix(include_str!("stored/session-1.jsonl"));
    let header = r#"{"type":"session","version":4,"#;
    assert!(added.unwrap().starts_with(header), "{log}");
}

/// Format 1 masked the first of these values and not the second. Today it is the other way round.
#[test]
fn a_waiting_call_of_format_1_resumes_though_other_values_are_masked_now() {
    let project = project()
        .with("PG_PASSWORD", "postgresql")
        .with("DB_PW", "Zk39dj20alq");
    project.write("log.jsonl", include_str!("stored/session-1-masked.jsonl"));
    project.run("resume log.jsonl -y").prints("LOS\n");
    assert_eq!(project.read("ran"), "postgresql\nZk39dj20alq\n");
}

#[test]
fn a_recording_that_changes_format_halfway_replays() {
    let project = project();
    project.write("log.jsonl", include_str!("stored/recording-1-then-2.jsonl"));
    project.run("ask -y --replay log.jsonl").prints("LOS\n");
    assert_eq!(project.read("ran"), "Lagos\n");
    assert!(project.server.requests().is_empty());
}

#[test]
fn a_session_of_format_2_resumes_with_its_decisions_and_continues() {
    let project = project();
    project.write("log.jsonl", include_str!("stored/session-2.jsonl"));
    let page = project.run("sessions show log.jsonl").exits(0).out;
    assert!(page.contains("(1 ok, 1 declined, 1 waiting)"), "{page}");
    project
        .run("resume log.jsonl --approve c10")
        .prints("LOS\n");
    assert_eq!(project.read("ran"), "Abuja\n");
    let told = [
        "The airport code of Lagos is LOS.\n",
        "The airport code of Abuja is LOS.\n",
        "The user declined this call, and it was not run.",
    ];
    assert_eq!(project.server.told(), told);

    project.run("ask --session s go").exits(0);
    let listed = project.run("sessions list --json").json();
    project.write(
        listed[0]["path"].as_str().unwrap(),
        project.read("log.jsonl"),
    );
    let address = project.server.url();
    let continuing = format!("ask --session s --base-url {address} more");
    project.run(&continuing).prints("LOS\n");
    assert_eq!(project.server.told(), told);
}

#[test]
fn a_session_of_format_3_resumes_and_says_who_decided() {
    let project = project();
    project.write("log.jsonl", include_str!("stored/session-3.jsonl"));
    let page = project.run("sessions show log.jsonl").exits(0).out;
    assert!(
        page.contains("city=Kano · declined · by reviewer"),
        "{page}"
    );
    project
        .run("resume log.jsonl --approve c10")
        .prints("LOS\n");
    assert_eq!(project.read("ran"), "Abuja\n");
    let told = [
        "The airport code of Lagos is LOS.\n",
        "The airport code of Abuja is LOS.\n",
        "The user declined this call, and it was not run. Their reason: Not Kano.",
    ];
    assert_eq!(project.server.told(), told);
}

#[test]
fn a_session_of_format_4_resumes_and_a_recording_replays() {
    let project = project();
    project.write("log.jsonl", include_str!("stored/session-4.jsonl"));
    let address = project.server.url();
    let resuming = format!("resume log.jsonl --base-url {address} --approve-waiting");
    project.run(&resuming).prints("LOS\n");
    assert_eq!(project.read("ran"), "Lagos\n");

    project.write("log.jsonl", include_str!("stored/recording-4.jsonl"));
    let row = "Nairobi,NBO,Jomo Kenyatta International Airport,-1.32,36.93";
    let tool = format!(
        "[tools.find_airport]\ndescription = 'x'\ncommand = 'echo {row}'\ninputs.city = 'x'"
    );
    project.write("named.toml", tool);
    let ran = project
        .run("ask -y -t named.toml --replay log.jsonl")
        .exits(0);
    assert!(ran.out.contains("is NBO"), "{}", ran.out);
}

/// The fingerprint covers the script as it was rendered, which may differ between versions.
#[test]
fn a_waiting_call_of_format_2_resumes_if_it_is_still_shown_as_it_was() {
    let log = include_str!("stored/session-2.jsonl").replace("998c638b", "00000000");
    let project = project();
    project.write("log.jsonl", &log);
    let tools = project.read("tools.toml");
    project.write("tools.toml", tools.replace(">> ran", ">> elsewhere"));
    let refused = project.run("resume log.jsonl --approve-waiting --json");
    assert_eq!(refused.exits(2).json()["error"]["code"], "command_changed");

    project.write("tools.toml", tools);
    project.write("log.jsonl", &log);
    project
        .run("resume log.jsonl --approve-waiting")
        .prints("LOS\n");
    assert_eq!(project.read("ran"), "Abuja\n");
}

#[test]
fn recordings_of_formats_2_and_3_replay_with_their_schema() {
    for log in [
        include_str!("stored/recording-2.jsonl"),
        include_str!("stored/recording-3.jsonl"),
    ] {
        let project = project();
        project.write("log.jsonl", log);
        let ran = project.run("ask -y --json --replay log.jsonl").exits(0);
        assert_eq!(ran.json()["data"]["code"], "LOS");
        assert_eq!(project.read("ran"), "Lagos\n");
        assert!(project.server.requests().is_empty());
    }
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
