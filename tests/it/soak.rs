//! A few hundred runs against random cuts, stalls, errors and failing tools.

use std::collections::HashSet;
use std::sync::Mutex;

use serde_json::json;

use crate::sessions::assert_strict_servers_accept;
use crate::support::reply::Then;
use crate::support::{Project, Reply, answer, calls, failure, is_running, tool, wait_until};

const ANSWER: &str = "the whole of the answer";
const TOOL: &str = "echo {{text}} >> ran; case {{text}} in *fail) exit 1;; *die) kill -9 $$;; *hang) sleep 300 & echo $! >> children; wait;; esac";

/// Each call has a text of its own. One in a reply that is not whole is marked as forbidden.
fn random_reply(random: &mut fastrand::Rng) -> Reply {
    let (fault, wants_calls) = (random.u8(..16), random.u8(..5) < 3);
    let mark = if fault < 6 { "forbidden" } else { "call" };
    let call = |_| {
        (
            "t",
            json!({ "text": format!("{mark}-{}-{}", random.u64(..), ["ok", "ok", "ok", "ok", "fail", "die", "hang"][random.usize(..7)]) }),
        )
    };
    let reply = if wants_calls {
        calls(&(0..2).map(call).collect::<Vec<_>>())
    } else {
        answer(ANSWER)
    };
    match fault {
        0 => reply.unfinished(Then::Stall),
        1 => reply.unfinished(Then::End),
        2 => {
            let reply = reply.unfinished(Then::Cut);
            Reply {
                body: reply.body[..random.usize(..reply.body.len())].to_owned(),
                ..reply
            }
        }
        3 => Reply::of(reply.unfinished(Then::End).body + "data: {\"error\": \"overloaded\"}\n\n"),
        4 => Reply::of(reply.unfinished(Then::End).body + &crate::support::reply::ending("length")),
        5 => failure([400, 429, 500, 503][random.usize(..4)], "trouble"),
        _ => reply,
    }
}

fn soak(seed: u64) -> Option<i32> {
    let (project, random) = (
        Project::new(
            &tool(
                TOOL,
                &format!("timeout = '300ms'\nread_only = {}", seed.is_multiple_of(2)),
            ),
            [],
        ),
        Mutex::new(fastrand::Rng::with_seed(seed)),
    );
    project
        .server
        .responds(move |_| random_reply(&mut random.lock().unwrap()));
    let bounds = "-y --idle-timeout 400ms --retries 1 --max-steps 4";
    let first = project.run(&format!("ask {bounds} go"));
    for ran in [&first, &project.run(&format!("resume {bounds}"))] {
        let expected = if ran.code == Some(0) {
            format!("{ANSWER}\n")
        } else {
            String::new()
        };
        assert!(
            ran.out == expected && matches!(ran.code, Some(0 | 3 | 4 | 6)),
            "seed {seed}: {:?} {} {}",
            ran.code,
            ran.out,
            ran.err
        );
    }
    let (ran, mut seen) = (project.read_so_far("ran"), HashSet::new());
    assert!(
        ran.lines()
            .all(|call| call.starts_with("call") && seen.insert(call)),
        "seed {seed}: {ran}"
    );
    project
        .server
        .requests()
        .iter()
        .for_each(assert_strict_servers_accept);
    project
        .read_so_far("children")
        .lines()
        .for_each(|child| wait_until("a child to end", || !is_running(child)));
    first.code
}

#[test]
fn no_wrong_success_no_repeated_call_and_no_process_left() {
    let workers: Vec<_> = (0..16)
        .map(|worker| {
            std::thread::spawn(move || {
                (0..10)
                    .map(|round| soak(worker * 10 + round))
                    .collect::<Vec<_>>()
            })
        })
        .collect();
    let codes: HashSet<_> = workers
        .into_iter()
        .flat_map(|worker| worker.join().unwrap())
        .flatten()
        .collect();
    assert_eq!(codes, HashSet::from([0, 3, 4, 6]));
}
