//! Properties of fitting, over conversations that grow a step at a time.

use std::rc::Rc;

use proptest::prelude::*;
use serde_json::json;

use super::{Cuts, Transcript, Window, fit, message_size};
use crate::test_support::seeded;
use crate::types::error::Overflow;
use crate::types::message::{Assistant, Content, Message, Part, ToolCall};

const SYSTEM: &str = "Be careful.";

#[derive(Clone, Debug)]
enum Move {
    /// The model answers, and the user asks again, at this length.
    Turn(usize),
    /// The model makes calls, whose results have these lengths.
    Step(Vec<usize>),
}

#[derive(Default)]
struct Growing {
    messages: Vec<Rc<Message>>,
    sizes: Vec<usize>,
    questions: Vec<usize>,
}

impl Growing {
    fn new() -> Self {
        let mut growing = Self::default();
        let parts = vec![Part::Text(SYSTEM.into())];
        growing.push(Message::System(Content {
            parts,
            ..Content::default()
        }));
        growing.ask(10);
        growing
    }

    fn push(&mut self, message: Message) {
        self.sizes.push(message_size(&message));
        self.messages.push(Rc::new(message));
    }

    fn ask(&mut self, length: usize) {
        self.questions.push(self.messages.len());
        self.push(Message::user(format!(
            "q{} {}",
            self.messages.len(),
            "?".repeat(length)
        )));
    }

    fn play(&mut self, next: &Move) {
        match next {
            Move::Turn(length) => {
                let text = "an answer".into();
                self.push(Message::Assistant(Assistant {
                    text,
                    ..Assistant::default()
                }));
                self.ask(*length);
            }
            Move::Step(lengths) => {
                let first = self.messages.len();
                let id = |index: usize| format!("call_{}", first + index);
                let call = |index: usize| {
                    ToolCall {
                    id: id(index),
                    name: "t".into(),
arguments: json!({ "path": "a", "text": "\"\\\n".repeat(lengths[index] % 7 * lengths[index] / 40) }).to_string(),
extra_content: None,
                }
                };
                let calls = (0..lengths.len()).map(call).collect();
                self.push(Message::Assistant(Assistant {
                    calls,
                    ..Assistant::default()
                }));
                for (index, length) in lengths.iter().enumerate() {
                    let output = ("\"\n".repeat(length / 8) + &"é".repeat(length / 3)).into();
                    self.push(Message::Tool {
                        call_id: id(index),
                        output,
                    });
                }
            }
        }
    }

    fn transcript(&self) -> Transcript<'_> {
        Transcript {
            messages: &self.messages,
            sizes: &self.sizes,
            questions: &self.questions,
            summary: None,
            can_read_back: true,
        }
    }
}

/// Asserts what the strictest servers want: a user speaks first, turns alternate, and every call
/// has its result straight after it.
fn assert_is_accepted(sent: &[Rc<Message>]) {
    let mut due: Vec<&str> = Vec::new();
    let mut users_turn = true;
    for message in &sent[1..] {
        match &**message {
            Message::User(_) => {
                assert!(std::mem::replace(&mut users_turn, false) && due.is_empty())
            }
            Message::Assistant(assistant) => {
                assert!(!users_turn && due.is_empty());
                due = assistant
                    .calls
                    .iter()
                    .rev()
                    .map(|call| call.id.as_str())
                    .collect();
                users_turn = due.is_empty();
                for call in &assistant.calls {
                    assert_eq!(call.sendable_arguments(), call.arguments);
                }
            }
            Message::Tool { call_id, .. } => assert_eq!(due.pop(), Some(call_id.as_str())),
            other => panic!("{other:?} is out of place"),
        }
    }
    assert!(due.is_empty());
}

fn moves(longest_result: usize) -> impl Strategy<Value = Vec<Move>> {
    let step = prop::collection::vec(0..longest_result, 1..4).prop_map(Move::Step);
    let next = prop_oneof![1 => (0..1500_usize).prop_map(Move::Turn), 5 => step];
    prop::collection::vec(next, 1..80)
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn what_is_sent_fits_and_is_a_whole_history(
        moves in moves(30_000),
        room in 6000..40_000_usize,
    ) {
        let mut growing = Growing::new();
        let mut cuts = Cuts::default();
        for next in &moves {
            growing.play(next);
            cuts = fit(growing.transcript(), cuts, room);
            let sent = cuts.apply(growing.transcript());
            prop_assert!(sent.iter().map(|message| message_size(message)).sum::<usize>() <= room);
            assert_is_accepted(&sent);
            prop_assert_eq!(sent[0].text(), SYSTEM);
            for index in [growing.questions[0], *growing.questions.last().unwrap()] {
                let question = growing.messages[index].text();
                prop_assert!(sent.iter().any(|message| message.text().contains(&question)));
            }
        }
    }

    #[test]
    fn most_requests_extend_the_one_before(moves in moves(1000)) {
        let mut growing = Growing::new();
        let mut cuts = Cuts::default();
        let mut before = Vec::new();
        let mut breaks = 0;
        for next in &moves {
            growing.play(next);
            cuts = fit(growing.transcript(), cuts, 30_000);
            let sent = cuts.apply(growing.transcript());
            breaks += usize::from(!sent.starts_with(&before));
            before = sent;
        }
        prop_assert!(breaks * 3 <= moves.len(), "{breaks} of {}", moves.len());
    }
}

#[test]
fn a_conversation_that_fits_is_sent_as_it_is() {
    let mut growing = Growing::new();
    growing.play(&Move::Step(vec![3000]));
    assert!(fit(growing.transcript(), Cuts::default(), 9000).is_empty());
}

#[test]
fn every_refusal_makes_the_next_request_smaller() {
    let figures = |window, tokens| Overflow {
        window,
        tokens,
        is_suspected: false,
    };
    for overflow in [
        figures(None, None),
        figures(Some(4096), None),
        figures(Some(4096), Some(9000)),
        figures(Some(4096), Some(4000)),
        figures(None, Some(9000)),
    ] {
        for stated in [None, Some(4096), Some(100_000)] {
            // The model caps its window at the one that an error states.
            let stated = stated.into_iter().chain(overflow.window).min();
            let mut window = Window::default();
            window.refused(10_000, overflow, stated);
            let room = window.room(window.tokens(stated).unwrap(), None);
            assert!(room < 9000, "{overflow:?} with {stated:?} leaves {room}");
        }
    }
}
