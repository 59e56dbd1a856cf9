//! The outputs that each release wrote carry on. The files in `stored/` are never edited.

use std::path::Path;

use super::fixtures::with_side_effects;
use crate::support::Project;

fn sample(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/stored");
    std::fs::read_to_string(folder.join(name)).unwrap()
}

/// A project with the rows that the samples were made from, and `samples` as `out` + a suffix.
fn project(samples: &[(&str, &str)]) -> Project {
    let project = with_side_effects();
    project.write("rows", sample("batch-rows.jsonl"));
    for (suffix, name) in samples {
        project.write(format!("out{suffix}"), sample(name));
    }
    project
}

fn shards_of_format_1() -> Project {
    project(&[
        ("-0", "batch-1-shard-0.jsonl"),
        ("-1", "batch-1-shard-1.jsonl"),
    ])
}

#[test]
fn shards_of_format_1_carry_on() {
    let project = shards_of_format_1();
    project.write("rows", project.read("rows") + "{\"prompt\": \"new\"}\n");
    for _ in 0..2 {
        project.run("batch -y rows --shard 0/2 -o out-0").exits(0);
        project.run("batch -y rows --shard 1/2 -o out-1").exits(0);
    }
    assert_eq!(project.read("ran"), "new\n");
}

#[test]
fn shifted_shards_of_format_1_are_refused_until_they_are_joined() {
    let project = shards_of_format_1();
    project.write(
        "rows",
        format!("{{\"prompt\": \"new\"}}\n{}", project.read("rows")),
    );
    project
        .run("batch -y rows --shard 0/2 -o out-0")
        .fails(2, &["shifted"]);
    project
        .run("batch -y rows --shard 1/2 -o out-1")
        .fails(2, &["shifted"]);
    project
        .shell("cat out-0 out-1 > all; atlas-tools batch -y rows -o all")
        .exits(0);
    assert_eq!(project.read("ran"), "new\n");
}

#[test]
fn an_edited_row_of_format_1_does_not_repeat_its_side_effect() {
    let project = shards_of_format_1();
    let rows = project.read("rows");
    project.write("rows", rows.replace("of Lagos", "for Lagos"));
    project
        .run("batch -y rows --shard 0/2 -o out-0")
        .fails(1, &["row a", "--redo"]);
    // This one has no id, so nothing says which row it was.
    project.write("rows", rows.replace("of Oslo", "for Oslo"));
    project
        .run("batch -y rows --shard 1/2 -o out-1")
        .fails(2, &["no row matches", "--new-rows"]);
    assert!(project.server.requests().is_empty());
}

#[test]
fn a_new_schema_is_noticed_in_format_1() {
    let line = r#"batch -y rows --shard 0/2 -o out-0 --schema '{"type": "object"}'"#;
    shards_of_format_1()
        .run(line)
        .fails(2, &["2 rows finished with another schema"]);
}

#[test]
fn a_journal_of_either_format_holds_its_row_back() {
    for name in ["batch-1.jsonl.started", "batch-2.jsonl.started"] {
        let project = project(&[(".started", name)]);
        project
            .run("batch -y -j 1 rows -o out")
            .fails(1, &["row a", "--redo"]);
        assert_eq!(
            project.read("ran"),
            "code of Accra\ncode of Lima\ncode of Oslo\n"
        );
    }
}

#[test]
fn a_shard_of_format_2_carries_on_and_notices_a_shift() {
    let project = project(&[("", "batch-2.jsonl"), (".shard", "batch-2.jsonl.shard")]);
    let rows = project.read("rows");
    project.write(
        "rows",
        rows.replace("{\"prompt\": \"code of O", "{}\n{\"prompt\": \"code of O"),
    );
    project
        .run("batch -y rows --shard 0/2 -o out")
        .fails(2, &["shifted"]);
    project.write("rows", rows);
    project.run("batch -y rows --shard 0/2 -o out").exits(0);
    assert!(project.server.requests().is_empty());
}

#[test]
fn a_later_format_asks_for_an_upgrade() {
    for name in ["out", "out.started", "out.shard"] {
        let project = project(&[("", "batch-2.jsonl")]);
        project.write(name, "{\"version\": 5, \"unknown\": []}\n");
        project
            .run("batch -y rows --shard 0/2 -o out")
            .fails(2, &["upgrade atlas-tools"]);
    }
}

#[test]
fn a_plan_of_format_3_goes_on() {
    let project = project(&[("", "batch-3.jsonl"), (".started", "batch-3.jsonl.started")]);
    project.write("named.toml", sample("tools.toml"));
    // One row is finished, one failed after its call, and two wait.
    project
        .run("batch -j 1 rows -o out --approve-waiting")
        .exits(0);
    assert_eq!(project.read("ran"), "Lima\nOslo\n");
    assert_eq!(project.server.requests().len(), 3);
}

#[test]
fn a_plan_of_format_4_goes_on() {
    let project = project(&[("", "batch-4.jsonl"), (".started", "batch-4.jsonl.started")]);
    project.write("named.toml", sample("tools.toml"));
    project
        .run("batch -j 1 -m smollm3 rows -o out --approve-waiting")
        .exits(0);
    assert_eq!(project.read("ran"), "Lagos\nAccra\nLima\nOslo\n");
}

#[test]
fn a_journal_that_claims_more_shared_parts_than_it_has_goes_on() {
    let project = project(&[("", "batch-4.jsonl")]);
    let journal = sample("batch-4.jsonl.started");
    let damaged = journal.replace(r#""role":"user","#, r#""role":"user","shared_parts":9,"#);
    assert_ne!(damaged, journal);
    project.write("out.started", damaged);
    project.write("named.toml", sample("tools.toml"));
    project
        .run("batch -j 1 -m smollm3 rows -o out --approve-waiting")
        .exits(0);
    assert_eq!(project.read("ran"), "Lagos\nAccra\nLima\nOslo\n");
}
