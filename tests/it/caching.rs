//! Requests that a provider can serve from its prompt cache.

use std::collections::VecDeque;
use std::sync::Mutex;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::messages::{text, thinks, tool_use};
use crate::support::reply::{delta, ending};
use crate::support::{Project, Reply, WEATHER, answer, failure, lagos, tool};

/// Providers cache nothing under about 1,024 tokens, so a shorter request may change freely.
const MIN_CACHED_BYTES: usize = 4096;
/// Lines of output: few, enough to be cached, and enough to be cut.
const OUTPUT_LINES: [u32; 3] = [3, 1500, 40_000];

/// A question, and the calls that come before its answer.
#[derive(Clone, Debug)]
struct Turn {
    outputs: Vec<u32>,
    is_forced: bool,
    /// The run stops for approval, and `resume` goes on with it.
    is_resumed: bool,
}

fn turns() -> impl Strategy<Value = Vec<Turn>> {
    let turn = (
        vec(select(&OUTPUT_LINES), 1..4),
        any::<bool>(),
        any::<bool>(),
    );
    let turn = turn.prop_map(|(outputs, is_forced, is_resumed)| Turn {
        outputs,
        is_forced,
        is_resumed,
    });
    vec(turn, 2..4)
}

fn history(request: &Value) -> &[Value] {
    request
        .get("input")
        .unwrap_or(&request["messages"])
        .as_array()
        .unwrap()
}

/// Replies with reasoning, and then a call that prints `lines`, or else an answer.
fn reply(api: &str, request: &Value, lines: Option<u32>) -> Reply {
    let step = history(request).len();
    let id = format!("call{step}");
    let arguments = lines.map(|lines| json!({ "text": (lines + step as u32).to_string() }));
    match (api, arguments) {
        ("messages", Some(arguments)) => thinks(request, tool_use(&id, "t", &arguments)),
        ("messages", None) => thinks(request, text("done")),
        ("chat", Some(arguments)) => {
            let call = json!({ "id": id, "function": { "name": "t", "arguments": arguments } });
            Reply::of(delta(&json!({ "reasoning": "Hm.", "tool_calls": [call] })) + &ending("stop"))
        }
        ("chat", None) => answer("done").after(&json!({ "reasoning": "Hm." })),
        (_, arguments) => {
            let item = match arguments {
                Some(arguments) => json!({
                    "type": "function_call",
                    "call_id": id,
                    "name": "t",
                    "arguments": arguments,
                }),
                None => json!({
                    "type": "message",
                    "content": [{ "type": "output_text", "text": "done" }],
                }),
            };
            let reasoning = json!({ "type": "reasoning", "encrypted_content": "Hm." });
            Reply::of(json!({ "output": [reasoning, item] }))
        }
    }
}

/// Runs the turns as one session, each in a process of its own, and returns the requests.
fn converse(api: &'static str, system: &str, turns: &[Turn]) -> Vec<Value> {
    let project = Project::new(&tool("seq {{text}}", ""), []);
    let listed = json!({ "id": "model", "context_length": 1_000_000 });
    project.server.state().catalog = Reply::of(json!({ "data": [listed] }));
    let mut plan = VecDeque::new();
    for turn in turns {
        plan.extend(turn.outputs.iter().copied().map(Some));
        plan.push_back(None);
    }
    let plan = Mutex::new(plan);
    project
        .server
        .responds(move |request| reply(api, request, plan.lock().unwrap().pop_front().unwrap()));

    for (number, turn) in turns.iter().enumerate() {
        let start = if number == 0 {
            format!("--api {api} -s '{system}'")
        } else {
            "-c".to_owned()
        };
        let choice = if turn.is_forced { "t" } else { "auto" };
        let ask = format!("ask {start} --tool-choice {choice} 'question {number}'");
        if turn.is_resumed {
            project.run(&ask).exits(5);
            project.run("resume --yes").prints("done\n");
        } else {
            project.run(&format!("{ask} --yes")).prints("done\n");
        }
    }
    project.server.requests()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6,
        max_shrink_iters: 20,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_request_begins_with_the_one_before(
        mut turns in turns(),
        system_words in select(&[1, 1000]),
    ) {
        // Every conversation grows long enough to be cached, and then has an output cut.
        turns[0].outputs.push(OUTPUT_LINES[1]);
        turns[1].outputs.push(OUTPUT_LINES[2]);
        for api in ["chat", "responses", "messages"] {
            let mut requests = converse(api, &"Hush. ".repeat(system_words), &turns);
            requests.retain(|request| request.to_string().len() >= MIN_CACHED_BYTES);
            prop_assert!(requests.len() > 3);
            prop_assert!(requests[3].to_string().contains("Hm."), "{api}");

            for (step, pair) in requests.windows(2).enumerate() {
                for field in ["tools", "system", "instructions"] {
                    prop_assert_eq!(pair[0][field].to_string(), pair[1][field].to_string());
                }
                prop_assert!(history(&pair[1]).starts_with(history(&pair[0])), "{api} {step}");
            }
        }
    }
}

#[test]
fn claude_is_asked_to_cache_through_a_gateway_until_that_is_refused() {
    let refusal = failure(400, "cache_control: Extra inputs are not permitted");
    let project = Project::new(WEATHER, [refusal, lagos(), answer("Sunny.")]);
    project
        .run("ask -y --retries 0 -m anthropic/claude-x go")
        .prints("Sunny.\n");
    let requests = project.server.requests();
    let marks: Vec<_> = requests
        .iter()
        .map(|request| &request["cache_control"])
        .collect();
    assert_eq!(json!(marks), json!([{ "type": "ephemeral" }, null, null]));

    project.run("ask go").prints("Sunny.\n");
    assert_eq!(project.server.last_request().get("cache_control"), None);
}

#[test]
fn grok_gets_the_same_conversation_id_in_every_step() {
    let project = Project::new(WEATHER, [lagos(), answer("Sunny.")]);
    project.run("ask -y -m grok-x go").prints("Sunny.\n");
    let state = project.server.state();
    let ids: Vec<_> = state
        .seen
        .iter()
        .filter_map(|request| request.headers.get("x-grok-conv-id"))
        .collect();
    assert_eq!(ids, [ids[0], ids[0]]);
}

#[test]
fn a_file_that_all_rows_attach_goes_first_and_one_row_is_answered_before_the_rest() {
    let project = Project::new("", []);
    project.write("policy.txt", "Refunds need a receipt. ".repeat(400));
    let order = std::sync::Arc::new(std::sync::Mutex::new(String::new()));
    let seen = order.clone();
    project.server.responds(move |_| {
        seen.lock().unwrap().push('<');
        std::thread::sleep(std::time::Duration::from_millis(50));
        seen.lock().unwrap().push('>');
        answer("done")
    });
    let rows = "{\"prompt\": \"Claim A\"}\n{\"prompt\": \"Claim B\"}\n{\"prompt\": \"Claim C\"}\n";
    project.pipe("batch -f policy.txt", rows).exits(0);
    assert!(order.lock().unwrap().starts_with("<>"));
    let sent = project.server.last_request().to_string();
    assert!(sent.rfind("receipt").unwrap() < sent.find("Claim").unwrap());
}
