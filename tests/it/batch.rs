use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::reply::Then;
use crate::support::{Project, Reply, WEATHER, answer, call, failure, wait_until};

fn rows(prompts: &[&str]) -> String {
    prompts
        .iter()
        .map(|prompt| format!("{}\n", json!({ "id": prompt, "prompt": prompt })))
        .collect()
}

fn last_words(request: &Value) -> &str {
    request["messages"].as_array().unwrap().last().unwrap()["content"]
        .as_str()
        .unwrap()
}

/// Asks for the weather in the prompt, and then repeats it.
fn model(request: &Value) -> Reply {
    if request["messages"][1].is_null() {
        call("weather", json!({ "city": last_words(request) }))
    } else {
        answer(last_words(request))
    }
}

fn project() -> Project {
    let project = Project::new(WEATHER, []);
    project.server.responds(model);
    project
}

fn summary(results: &[Value]) -> Vec<String> {
    let told = |result: &Value| {
        result["answer"]
            .as_str()
            .or(result["error"]["code"].as_str())
            .unwrap()
            .to_owned()
    };
    let mut lines: Vec<_> = results
        .iter()
        .map(|result| format!("{} {}", result["id"], told(result)))
        .collect();
    lines.sort();
    lines
}

#[test]
fn rows_run_at_once_and_save_no_sessions() {
    let (project, together) = (project(), Barrier::new(3));
    project.server.responds(move |request| {
        together.wait();
        model(request)
    });
    let ran = project
        .pipe("batch -y -j 3", rows(&["a", "b", "c"]))
        .exits(0);
    assert_eq!(
        summary(&ran.lines()),
        ["\"a\" sunny in a", "\"b\" sunny in b", "\"c\" sunny in c"]
    );
    assert!(
        ran.err.starts_with("3 ok · 0 failed · ")
            && ran.err.contains("72 tokens")
            && ran.err.lines().count() == 1,
        "{}",
        ran.err
    );
    project.run("sessions list --json").prints("[]\n");
}

#[test]
fn a_bad_row_fails_alone_with_its_line() {
    let input = b"\xef\xbb\xbf{\"c\": \"a\"}\r\n\r\n[1]\n{\"d\": 1}\n\xff\n{\"id\": 9, \"c\": \"b\"}\n{\"id\": 9, \"c\": \"c\"}";
    let ran = project().pipe("batch -y --prompt {{c}}", input).exits(1);
    assert_eq!(
        summary(&ran.lines()),
        [
            "1 sunny in a",
            "3 invalid_row",
            "4 invalid_row",
            "5 invalid_row",
            "9 invalid_row",
            "9 sunny in b"
        ]
    );
    assert!(
        ran.out.contains("line 4: the row has no field `c`")
            && ran.err.contains("line 7: duplicate id 9: line 6"),
        "{}",
        ran.err
    );
}

#[test]
fn input_of_another_shape_is_named() {
    let project = project();
    assert!(
        project
            .pipe("batch", "[{\"prompt\": \"a\"}]")
            .exits(1)
            .err
            .contains("jq -c '.[]'")
    );
    assert!(
        project
            .pipe("batch", rows(&["a", "b"]).replace('\n', "\r"))
            .exits(1)
            .err
            .contains("LF or CRLF")
    );
    assert!(project.pipe("batch", "").prints("").err.contains("no rows"));
}

#[test]
fn it_never_asks_and_the_bounds_hold_for_each_row() {
    let project = project();
    project.write("rows", rows(&["a", "b"]));
    project
        .terminal(200, "atlas-tools batch rows > out")
        .exits(1)
        .sees("needs approval")
        .sees("0 ok · 2 failed");
    project.run("batch -y -j 1 --max-steps 2 rows").exits(0);
    assert_eq!(
        summary(&project.run("batch -y --max-steps 1 rows").lines()),
        ["\"a\" max_steps", "\"b\" max_steps"]
    );
}

#[test]
fn a_rerun_after_a_kill_loses_nothing_and_repeats_no_side_effect() {
    let project = project();
    project.write("rows", rows(&["a", "b", "c"]));
    project.server.responds(|request| {
        if last_words(request) == "sunny in b" {
            answer("").unfinished(Then::Stall)
        } else {
            model(request)
        }
    });
    let running = project.start("batch -y -j 1 rows -o out");
    wait_until("the second row", || project.server.requests().len() == 4);
    project
        .run("batch -y rows -o out")
        .fails(2, &["another batch"]);
    running.signal(Signal::KILL);
    project.write("out", project.read("out") + "{\"id\":\"b\",\"li");
    project.server.responds(model);
    project
        .run("batch -y rows -o out")
        .fails(1, &["--redo", "1 done earlier"]);
    project.run("batch -y rows -o out").exits(1);
    assert_eq!(project.read("ran"), "a\nb\nc\n");
    project.write(
        "rows",
        project
            .read("rows")
            .replace("\"prompt\":\"c\"", "\"prompt\":\"edited\""),
    );
    project.run("batch -y -j 1 rows -o out --redo").exits(0);
    assert_eq!(project.read("ran"), "a\nb\nc\nb\nedited\n");
    assert_eq!(
        project
            .shell("cat out")
            .lines()
            .iter()
            .filter(|result| result["status"] == "ok")
            .count(),
        4
    );
    project
        .run("batch -y rows -o rows")
        .fails(2, &["not a batch result"]);
}

#[test]
fn ctrl_c_reports_the_rows_under_way_and_begins_no_more() {
    let project = Project::new("", [answer("").unfinished(Then::Stall)]);
    project.write("rows", rows(&["a", "b", "c"]));
    let running = project.start("batch -j 2 rows");
    wait_until("two rows", || project.server.requests().len() == 2);
    assert_eq!(running.signal(Signal::INT), Some(130));
    assert_eq!(
        summary(&project.shell("cat stdout").lines()),
        ["\"a\" sigint", "\"b\" sigint"]
    );
}

#[test]
fn a_fault_that_would_fail_every_row_stops_the_batch() {
    let project = Project::new("", [failure(401, "wrong key")]);
    project
        .pipe("batch -j 2", "{\"prompt\": \"a\"}\n".repeat(100))
        .exits(3);
    assert!(project.server.requests().len() <= 2);
}

#[test]
fn a_429_holds_back_the_other_workers() {
    let (project, times) = (project(), Arc::new(Mutex::new(Vec::new())));
    let noted = times.clone();
    project.server.responds(move |request| {
        noted.lock().unwrap().push(Instant::now());
        if last_words(request) == "a" {
            failure(429, "slow down").header("retry-after-ms", "500")
        } else {
            answer("fine")
        }
    });
    project
        .pipe("batch -j 1 --retries 0", rows(&["a", "b"]))
        .exits(1);
    let times = times.lock().unwrap();
    assert!(times[1] - times[0] >= Duration::from_millis(500));
}

#[test]
fn shards_share_out_the_rows() {
    let project = project();
    let shard = |index| {
        summary(
            &project
                .pipe(
                    &format!("batch -y --shard {index}/2"),
                    rows(&["a", "b", "c"]),
                )
                .exits(0)
                .lines(),
        )
    };
    assert_eq!(
        [shard(0), shard(1)],
        [
            vec!["\"a\" sunny in a", "\"c\" sunny in c"],
            vec!["\"b\" sunny in b"]
        ]
    );
    project
        .run("batch --shard 2/2")
        .fails(2, &["from 0 to N-1"]);
}
