//! `--shard`, and what happens when rows move between shards.

use super::fixtures::{echoing, rows, summary, with_side_effects};
use crate::support::Project;
use crate::support::project::Ran;

fn run_shard(project: &Project, index: u32, ids: &[&str]) -> Ran {
    let line = format!("batch -y -j 1 --shard {index}/2 -o part-{index}");
    project.pipe(&line, rows(ids))
}

#[test]
fn shards_share_out_the_rows() {
    let project = echoing();
    let shard = |option: &str| {
        let ran = project.pipe(&format!("batch --shard {option}"), rows(&["a", "b", "c"]));
        summary(&ran.exits(0).lines())
    };
    assert_eq!(shard("0/2"), ["\"a\" a", "\"c\" c"]);
    assert_eq!(shard("1/2"), ["\"b\" b"]);
    project
        .run("batch --shard 2/2")
        .fails(2, &["from 0 to N-1"]);
}

#[test]
fn rows_may_be_added_at_the_end() {
    let project = with_side_effects();
    for ids in [&["a", "b"][..], &["a", "b", "c", "d"]] {
        run_shard(&project, 0, ids).exits(0);
        run_shard(&project, 1, ids).exits(0);
    }
    assert_eq!(project.read("ran"), "a\nb\nc\nd\n");
}

#[test]
fn shifted_rows_are_refused_and_the_joined_outputs_carry_on() {
    let project = with_side_effects();
    run_shard(&project, 0, &["a", "b"]).exits(0);
    run_shard(&project, 1, &["a", "b"]).exits(0);
    // The only row that shard 0 has run stays where it was.
    let shifted = ["a", "new", "b"];
    for index in [0, 1] {
        run_shard(&project, index, &shifted).fails(2, &["shifted", "line 3", "join the outputs"]);
    }
    project.shell("cat part-0 part-1 > all").exits(0);
    project.pipe("batch -y -o all", rows(&shifted)).exits(0);
    assert_eq!(project.read("ran"), "a\nb\nnew\n");
}

#[test]
fn an_output_stays_with_its_shard_until_it_is_removed() {
    let project = echoing();
    let input = rows(&["a", "b", "c"]);
    project
        .pipe("batch --shard 0/4 -o out", input.as_str())
        .exits(0);
    for line in ["batch --shard 0/2 -o out", "batch -o out"] {
        project
            .pipe(line, input.as_str())
            .fails(2, &["begun as shard 0/4"]);
    }
    project.shell("rm out").exits(0);
    project.pipe("batch --shard 0/2 -o out", input).exits(0);
}
