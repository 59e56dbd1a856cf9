//! Fits a conversation into a number of bytes, with no side effects.
//!
//! Old results and arguments are replaced by notes first. Then the oldest steps and turns are
//! folded, keeping what the user wrote. The newest step is cut last. System messages and the
//! question are never touched.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::shorten::{NOTE_SIZE, cut_arguments, cut_text};
use crate::provider::size::text_size;
use crate::tool::output::notes;
use crate::types::message::{Assistant, Message, Part, ToolOutput};

/// Room is made down to this share of it, so that many requests then extend one another.
const TARGET_PERCENT: usize = 60;
/// No result is cut to less.
const MIN_CUT_BYTES: usize = 200;

/// A conversation's messages, with their sizes.
#[derive(Clone, Copy)]
pub struct Transcript<'a> {
    pub messages: &'a [Rc<Message>],
    /// The size of each message.
    pub sizes: &'a [usize],
    /// The index of each message that the user wrote. The last is the current question.
    pub questions: &'a [usize],
    /// The index of the summary that `/compact` left.
    pub summary: Option<usize>,
    /// Whether the notes may name `read_output`.
    pub can_read_back: bool,
}

/// What is left out of a transcript. It only ever grows, so that requests begin alike.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cuts {
    /// The messages before this index are folded into a note.
    folded_before: usize,
    /// The room for what is kept of the folded messages: the summary, and the user's own.
    kept_room: usize,
    /// The results and long arguments before this index have been replaced by a note.
    elided_before: usize,
    /// The size to which each of these messages is cut.
    limits: BTreeMap<usize, usize>,
}

/// Returns the cuts that make `transcript` fit into `room` bytes. If it cannot fit, as much is cut
/// as is allowed.
pub fn fit(transcript: Transcript, mut cuts: Cuts, room: usize) -> Cuts {
    // A resumed session has no cuts yet. Making them turn by turn gives those that
    // the run before had, so that the provider's cache still holds.
    if cuts.is_empty() {
        for turns in 1..transcript.questions.len() {
            cuts = add_cuts(transcript.up_to(turns), cuts, room);
        }
    }
    add_cuts(transcript, cuts, room)
}

fn add_cuts(transcript: Transcript, mut cuts: Cuts, room: usize) -> Cuts {
    if cuts.size(transcript) <= room {
        return cuts;
    }
    let target = room / 100 * TARGET_PERCENT;
    let newest = transcript.newest_step();
    cuts.elide(transcript, newest, target);
    cuts.fold(transcript, newest, room, target);
    cuts.cut_newest(transcript, newest, room);
    cuts
}

impl Transcript<'_> {
    /// Returns the transcript as it was when this many questions had just been written.
    fn up_to(self, turns: usize) -> Self {
        let question = self.questions[turns - 1];
        Self {
            messages: &self.messages[..=question],
            sizes: &self.sizes[..=question],
            questions: &self.questions[..turns],
            ..self
        }
    }

    fn question(&self) -> Option<usize> {
        self.questions.last().copied()
    }

    /// Returns the size below which a message is not cut. Only results and arguments are.
    fn min_size(&self, index: usize) -> usize {
        let size = match &*self.messages[index] {
            Message::Tool { call_id, .. } => MIN_CUT_BYTES + NOTE_SIZE + 2 * call_id.len(),
            Message::Assistant(assistant) => {
                self.sizes[index] - arguments_size(assistant)
                    + assistant.calls.len() * (MIN_CUT_BYTES + NOTE_SIZE)
            }
            _ => usize::MAX,
        };
        size.min(self.sizes[index])
    }

    /// Quotes the summary and the user's messages before `boundary`, earliest first, in at most
    /// `room` bytes. They hold the task, which a later "go ahead" does not repeat.
    fn quote_before(&self, boundary: usize, room: usize) -> String {
        let summary = self.summary.map(|index| ("A summary of the start", index));
        let questions = self
            .questions
            .iter()
            .map(|&index| ("The user wrote earlier", index));
        let mut quoted = String::new();
        for (label, index) in summary.into_iter().chain(questions) {
            let left = room.saturating_sub(text_size(&quoted) + 2 * label.len());
            if index >= boundary || self.is_pinned(index) {
                break;
            }
            let mut text = self.messages[index].text();
            if text_size(&text) > left {
                if left < MIN_CUT_BYTES + NOTE_SIZE {
                    break;
                }
                text = cut_text(&text, left, self.can_read_back.then_some(notes::EARLIER));
            }
            quoted += &format!("[{label}:]\n{text}\n\n");
        }
        quoted
    }

    /// Returns where the part begins that the model is about to act on.
    fn newest_step(&self) -> usize {
        let is_reply = |message: &Rc<Message>| matches!(**message, Message::Assistant(_));
        let last_reply = self.messages.iter().rposition(is_reply);
        last_reply.max(self.question()).unwrap_or(0)
    }

    fn is_pinned(&self, index: usize) -> bool {
        let is_system = matches!(
            *self.messages[index],
            Message::System(_) | Message::Developer(_)
        );
        is_system || self.question() == Some(index)
    }

    fn is_result(&self, index: usize) -> bool {
        matches!(*self.messages[index], Message::Tool { .. })
    }

    /// Returns whether the kept part may begin here. A result needs its call, and some servers
    /// refuse two user messages in a row.
    fn can_begin_at(&self, index: usize) -> bool {
        match *self.messages[index] {
            Message::Assistant(_) => true,
            Message::User(_) => self.question().is_none_or(|question| index <= question),
            _ => false,
        }
    }
}

impl Cuts {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn folded(&self, transcript: Transcript) -> usize {
        (0..self.folded_before)
            .filter(|&index| !transcript.is_pinned(index))
            .count()
    }

    /// Returns how many of the results that are not folded have been replaced by a note.
    pub fn elided(&self, transcript: Transcript) -> usize {
        let indices = self.folded_before..self.elided_before;
        indices
            .filter(|&index| self.is_elided(transcript, index))
            .count()
    }

    pub fn cut(&self) -> usize {
        self.limits.len()
    }

    /// Returns an upper bound on the size of the messages, with these cuts.
    pub fn size(&self, transcript: Transcript) -> usize {
        let note = if self.folded_before > 0 {
            NOTE_SIZE + text_size(&self.kept(transcript))
        } else {
            0
        };
        let sizes = (0..transcript.messages.len()).map(|index| self.size_of(transcript, index));
        note + sizes.sum::<usize>()
    }

    /// Returns the messages to send.
    pub fn apply(&self, transcript: Transcript) -> Vec<Rc<Message>> {
        let mut sent = Vec::new();
        let mut note_at = None;
        for (index, message) in transcript.messages.iter().enumerate() {
            if index < self.folded_before && !transcript.is_pinned(index) {
                continue;
            }
            if transcript.question() == Some(index) || index >= self.folded_before {
                note_at.get_or_insert(sent.len());
            }
            sent.push(
                self.shortened(transcript, index)
                    .map_or_else(|| message.clone(), Rc::new),
            );
        }
        let folded = self.folded(transcript);
        if let Some(at) = note_at
            && folded > 0
        {
            add_note(
                &mut sent,
                at,
                &self.kept(transcript),
                &notes::folded(folded, transcript.can_read_back),
            );
        }
        sent
    }

    fn kept(&self, transcript: Transcript) -> String {
        transcript.quote_before(self.folded_before, self.kept_room)
    }

    fn is_elided(&self, transcript: Transcript, index: usize) -> bool {
        index < self.elided_before
            && transcript.min_size(index) + NOTE_SIZE < transcript.sizes[index]
    }

    fn size_of(&self, transcript: Transcript, index: usize) -> usize {
        if index < self.folded_before && !transcript.is_pinned(index) {
            0
        } else if self.is_elided(transcript, index) {
            transcript.min_size(index)
                - if transcript.is_result(index) {
                    MIN_CUT_BYTES
                } else {
                    0
                }
        } else {
            self.limits
                .get(&index)
                .copied()
                .unwrap_or(transcript.sizes[index])
        }
    }

    fn shortened(&self, transcript: Transcript, index: usize) -> Option<Message> {
        let is_elided = self.is_elided(transcript, index);
        if !is_elided && !self.limits.contains_key(&index) {
            return None;
        }
        let limit = self.size_of(transcript, index);
        match &*transcript.messages[index] {
            Message::Tool { call_id, output } => {
                let call = transcript.can_read_back.then_some(call_id.as_str());
                let room = limit.saturating_sub(2 * call_id.len());
                let text = if is_elided {
                    notes::elided(output.text.len(), call)
                } else if text_size(&output.text) + NOTE_SIZE <= room {
                    format!("{}\n{}", output.text, notes::IMAGES_LEFT_OUT)
                } else {
                    cut_text(&output.text, room, call)
                };
                let output = ToolOutput {
                    text,
                    images: Vec::new(),
                    is_error: output.is_error,
                };
                Some(Message::Tool {
                    call_id: call_id.clone(),
                    output,
                })
            }
            Message::Assistant(assistant) => {
                let room = limit + arguments_size(assistant) - transcript.sizes[index];
                let mut shortened = assistant.clone();
                for call in &mut shortened.calls {
                    call.arguments = cut_arguments(&call.arguments, room / assistant.calls.len());
                }
                Some(Message::Assistant(shortened))
            }
            _ => None,
        }
    }

    /// Replaces old results and arguments by notes, oldest first.
    fn elide(&mut self, transcript: Transcript, newest: usize, target: usize) {
        let mut size = self.size(transcript);
        while size > target && self.elided_before < newest {
            let index = self.elided_before;
            size -= self.size_of(transcript, index);
            self.elided_before += 1;
            size += self.size_of(transcript, index);
        }
        let limits = std::mem::take(&mut self.limits).into_iter();
        self.limits = limits
            .filter(|&(index, _)| !self.is_elided(transcript, index))
            .collect();
    }

    /// Folds the oldest steps and turns.
    fn fold(&mut self, transcript: Transcript, newest: usize, room: usize, target: usize) {
        let size_of = |index: usize| self.size_of(transcript, index);
        let is_foldable = |index: &usize| !transcript.is_pinned(*index);
        let mut foldable: usize = (self.folded_before..newest)
            .filter(is_foldable)
            .map(size_of)
            .sum();
        let fixed = self.size(transcript) - foldable;
        // Large new results are cut anyway, and should not also cost the model all its past.
        let cuttable: usize = (newest..transcript.messages.len())
            .map(|index| size_of(index).saturating_sub(transcript.min_size(index)))
            .sum();
        let uncuttable = fixed - cuttable - text_size(&self.kept(transcript));
        let share = room.saturating_sub(uncuttable) / 4;
        let allowed = target
            .saturating_sub(fixed + NOTE_SIZE)
            .max(share.saturating_sub(NOTE_SIZE));

        let mut boundary = self.folded_before;
        while boundary < newest && (foldable > allowed || !transcript.can_begin_at(boundary)) {
            if is_foldable(&boundary) {
                foldable -= size_of(boundary);
            }
            boundary += 1;
        }
        if (self.folded_before..boundary).any(|index| is_foldable(&index)) {
            self.folded_before = boundary;
            self.limits.retain(|&index, _| index >= boundary);
        }
        if self.folded_before > 0 {
            self.kept_room = share;
        }
    }

    /// Divides the remaining room among the messages of the newest step. What a short one does not
    /// need goes to the others.
    fn cut_newest(&mut self, transcript: Transcript, newest: usize, room: usize) {
        let size = self.size(transcript);
        if size <= room {
            return;
        }
        let mut results: Vec<_> = (newest..transcript.messages.len())
            .filter(|&index| transcript.min_size(index) < transcript.sizes[index])
            .map(|index| (self.size_of(transcript, index), index))
            .collect();
        results.sort_unstable();
        let others = size - results.iter().map(|(size, _)| size).sum::<usize>();
        // A little is left for the next step, which may be a search of what is cut.
        let mut left = room.saturating_sub(others) / 5 * 4;
        for (done, &(size, index)) in results.iter().enumerate() {
            let share = (left / (results.len() - done)).max(transcript.min_size(index));
            if size > share {
                self.limits.insert(index, share);
            }
            left = left.saturating_sub(size.min(share));
        }
    }
}

fn arguments_size(assistant: &Assistant) -> usize {
    assistant
        .calls
        .iter()
        .map(|call| text_size(&call.arguments))
        .sum()
}

/// Puts what is `kept` and the note into the user message at `at`, or else into a new one before it.
fn add_note(sent: &mut Vec<Rc<Message>>, at: usize, kept: &str, note: &str) {
    let Message::User(content) = &*sent[at] else {
        return sent.insert(at, Rc::new(Message::user(format!("{kept}{note}"))));
    };
    let mut content = content.clone();
    let before = if kept.is_empty() {
        String::new()
    } else {
        format!("{kept}[The user then wrote:]\n")
    };
    match &mut content.parts[..] {
        [Part::Text(text), ..] => *text = format!("{before}{text}\n\n{note}"),
        _ => content.parts.insert(0, Part::Text(format!("{kept}{note}"))),
    }
    sent[at] = Rc::new(Message::User(content));
}
