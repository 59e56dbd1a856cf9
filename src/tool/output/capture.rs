//! Takes any amount of a tool's output in constant memory.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use encoding_rs::Encoding;

use super::notes;
use super::scrub::Scrubber;
use super::store::{KeptOutput, MAX_KEPT_BYTES_PER_CALL, OutputStore, Spill};
use crate::process::OutputSink;
use crate::secrets::Masker;
use crate::text::{MIB, head, tail};
use crate::types::message::Image;

/// A NUL this early, with no byte-order mark, means that the output is not text.
const SNIFFED_BYTES: usize = 8 * 1024;
/// The largest image that is sent, and not only described. It is in memory several times on its way
/// to the model.
const MAX_IMAGE_BYTES: usize = 2 * MIB;
/// How much of the end is kept for a person to see, live or after a failure.
const RECENT_BYTES: usize = 2048;
const LAST_LINES: usize = 4;

/// One stream of a running call.
pub struct Capture {
    state: RefCell<State>,
}

struct State {
    /// The first bytes, or all of them for as long as they may be an image.
    raw: Vec<u8>,
    raw_length: u64,
    is_binary: bool,
    scrubber: Scrubber,
    text: Captured,
    /// The length of the text when it was last shown, if more has been printed since.
    unshown_from: Option<u64>,
}

/// What a stream printed, masked: its ends in memory, and all of it in a file if it is long.
#[derive(Default)]
pub struct Captured {
    cap: usize,
    head: String,
    /// At least the last `cap / 2` bytes.
    tail: String,
    length: u64,
    line_count: u64,
    pub image: Option<Image>,
    spill_writer: Option<SpillWriter>,
}

/// Writes the text to the store, once it is too long for the model.
struct SpillWriter {
    store: Rc<OutputStore>,
    /// What the call's two streams may still add.
    room: Rc<Cell<u64>>,
    spill: Option<Spill>,
    has_failed: bool,
}

/// Judges by the `start` of a file or a stream.
pub fn is_binary(start: &[u8]) -> bool {
    let sniffed = &start[..start.len().min(SNIFFED_BYTES)];
    sniffed.contains(&0) && Encoding::for_bom(sniffed).is_none()
}

impl Capture {
    /// Keeps only the start and the end of the output. `cap` is how many bytes a model may get.
    pub fn new(cap: usize, masker: &Rc<Masker>) -> Self {
        let state = State {
            raw: Vec::new(),
            raw_length: 0,
            is_binary: false,
            scrubber: Scrubber::new(masker),
            text: Captured {
                cap,
                ..Captured::default()
            },
            unshown_from: None,
        };
        Self {
            state: state.into(),
        }
    }

    /// Creates the captures for a call's stdout and stderr. With a `store`, what is cut can be
    /// kept.
    pub fn pair(cap: usize, masker: &Rc<Masker>, store: Option<&Rc<OutputStore>>) -> [Self; 2] {
        let room = Rc::new(Cell::new(MAX_KEPT_BYTES_PER_CALL));
        std::array::from_fn(|_| {
            let mut capture = Self::new(cap, masker);
            capture.state.get_mut().text.spill_writer = store.map(|store| SpillWriter {
                store: store.clone(),
                room: room.clone(),
                spill: None,
                has_failed: false,
            });
            capture
        })
    }

    /// Takes what follows as exact text, in which terminal codes and carriage returns stay.
    pub fn stop_cleaning(&mut self) {
        self.state.get_mut().scrubber.stop_cleaning();
    }

    /// Returns the end of what has been printed since this was last asked. A line that has not
    /// ended is followed by `\r`.
    pub fn take_recent(&self) -> Option<String> {
        let state = &mut *self.state.borrow_mut();
        let from = state.unshown_from.take()?;
        let unshown = (state.text.length - from).min(RECENT_BYTES as u64) as usize;
        let mut recent = tail(&state.text.tail, unshown).to_owned();
        let open_line = state.scrubber.open_line();
        if !open_line.is_empty() {
            recent.push_str(tail(&open_line, RECENT_BYTES));
            recent.push('\r');
        }
        (!recent.is_empty() && !state.is_binary).then_some(recent)
    }

    /// Ends the stream, and passes on what was held back.
    pub fn close(&self) {
        let state = &mut *self.state.borrow_mut();
        if state.is_binary {
            return state.describe_binary();
        }
        let masked = state.scrubber.finish();
        state.add_text(&masked);
    }

    /// Returns what was printed. The stream must have been closed.
    pub fn into_text(self) -> Captured {
        self.state.into_inner().text
    }
}

impl OutputSink for Capture {
    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let state = &mut *self.state.borrow_mut();
        state.sniff(bytes);
        if state.is_binary {
            return Ok(());
        }
        let masked = state.scrubber.push(bytes);
        state.add_text(&masked);
        Ok(())
    }
}

impl State {
    fn sniff(&mut self, bytes: &[u8]) {
        self.raw_length += bytes.len() as u64;
        let room = SNIFFED_BYTES.saturating_sub(self.raw.len());
        let (early, late) = bytes.split_at(room.min(bytes.len()));
        if !early.is_empty() {
            self.raw.extend(early);
            self.is_binary |= is_binary(&self.raw);
        }
        let fits = self.raw_length <= MAX_IMAGE_BYTES as u64;
        if self.is_binary && fits && Image::media_type(&self.raw).is_some() {
            self.raw.extend(late);
        }
    }

    fn add_text(&mut self, text: &str) {
        self.unshown_from.get_or_insert(self.text.length);
        self.text.push(text);
    }

    /// Replaces binary output with a short description, such as its type and size.
    fn describe_binary(&mut self) {
        let raw = std::mem::take(&mut self.raw);
        let size = self.raw_length;
        let kind = infer::get(&raw).map_or("of unknown kind", |kind| kind.mime_type());
        if size <= MAX_IMAGE_BYTES as u64 {
            self.text.image = Image::from_bytes(&raw);
        }
        let description = if self.text.image.is_some() {
            format!("[image, {kind}, {size} bytes]")
        } else if Image::media_type(&raw).is_some() {
            format!("[image, {kind}, {size} bytes; not sent, as it is over the limit of 2 MiB]")
        } else {
            format!("[binary output, {kind}, {size} bytes; not sent, as it is not text]")
        };
        self.text.length = description.len() as u64;
        self.text.cap = self.text.cap.max(description.len());
        self.text.spill_writer = None;
        self.text.tail.clone_from(&description);
        self.text.head = description;
    }
}

impl Captured {
    fn push(&mut self, text: &str) {
        let was_whole = self.is_whole();
        self.length += text.len() as u64;
        self.line_count += memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
        let is_whole = self.is_whole();
        if !is_whole && let Some(spill_writer) = &mut self.spill_writer {
            if was_whole {
                spill_writer.write(&self.head);
            }
            spill_writer.write(text);
        }
        if was_whole {
            self.head.push_str(head(text, self.cap - self.head.len()));
        }
        let tail_length = RECENT_BYTES.max(self.cap / 2);
        self.tail.push_str(tail(text, tail_length + 3));
        if self.tail.len() > 2 * tail_length {
            let excess = self.tail.len() - tail(&self.tail, tail_length + 3).len();
            self.tail.drain(..excess);
        }
    }

    fn is_whole(&self) -> bool {
        self.length <= self.cap as u64
    }

    pub fn len(&self) -> usize {
        self.length.try_into().unwrap_or(usize::MAX)
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// Returns the text, or if it is longer than `room`, its ends around a note. The note says how
    /// to read the rest if it is kept under the id of a `call`.
    pub fn excerpt(&self, room: usize, call: Option<&str>) -> String {
        if self.len() <= room {
            return self.head.clone();
        }
        let start = head(&self.head, room / 2);
        let end = tail(&self.tail, room / 2);
        let left_out = self.len() - start.len() - end.len();
        format!(
            "{start}\n{}\n{end}",
            notes::cut(left_out, Some(self.line_count.max(1)), call)
        )
    }

    /// Returns the last few lines, for a person.
    pub fn last_lines(&self) -> Option<String> {
        let lines = tail(&self.tail, RECENT_BYTES).lines();
        let lines: Vec<_> = lines.filter(|line| !line.trim().is_empty()).collect();
        let last = &lines[lines.len().saturating_sub(LAST_LINES)..];
        (!last.is_empty()).then(|| last.join("\n"))
    }

    /// Adds the whole text to `kept`. Returns whether any of it could be kept.
    pub fn keep(&mut self, kept: &mut KeptOutput) -> bool {
        let Some(mut spill_writer) = self.spill_writer.take() else {
            return false;
        };
        if self.is_whole() {
            spill_writer.write(&self.head);
        }
        let store = spill_writer.store;
        let is_kept = spill_writer
            .spill
            .is_some_and(|spill| store.keep(spill, kept).is_ok());
        if spill_writer.has_failed {
            kept.push_text("\n[The rest of this output could not be kept.]\n");
        }
        is_kept
    }
}

impl SpillWriter {
    /// Appends to the spill. If the temporary folder is full or missing, the run goes on without.
    fn write(&mut self, text: &str) {
        if self.has_failed {
            return;
        }
        let fitting = head(text, self.room.get().try_into().unwrap_or(usize::MAX));
        self.room.set(self.room.get() - fitting.len() as u64);
        let written = match &self.spill {
            Some(spill) => self.store.append(spill, fitting.as_bytes()),
            None => self
                .store
                .spill(fitting)
                .map(|spill| self.spill = Some(spill)),
        };
        self.has_failed = written.is_err() || fitting.len() < text.len();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::{Capture, Captured, KeptOutput, OutputSink, Rc};
    use crate::secrets::SecretsBuilder;

    fn captured(bytes: &[u8], cap: usize) -> Captured {
        let environment = BTreeMap::from([("X_TOKEN".into(), "QQQQ-ZZZZ-0000".into())]);
        let masker = SecretsBuilder::new(&environment).build().masker;
        let [capture, _] = Capture::pair(cap, &masker, Some(&Rc::default()));
        for piece in bytes.chunks(7) {
            capture.write(piece).unwrap();
        }
        capture.close();
        capture.into_text()
    }

    fn excerpt(bytes: &[u8], cap: usize) -> String {
        captured(bytes, cap).excerpt(cap, None)
    }

    #[test]
    fn cuts_fall_between_characters_and_are_counted() {
        assert_eq!(
            excerpt("é".repeat(100).as_bytes(), 10),
            "éé\n[… 192 bytes left out …]\néé"
        );
        assert_eq!(excerpt(b"0123456789", 10), "0123456789");
    }

    #[test]
    fn no_step_shows_part_of_a_secret_or_puts_one_together() {
        for before in 0..90 {
            let dots = |count: usize| ".".repeat(count);
            let printed = format!("{}QQQQ-\x1b[1mZZZZ-0000{}", dots(before), dots(90 - before));
            let text = excerpt(printed.as_bytes(), 40);
            assert!(!text.contains(['Q', 'Z']), "{text}");
        }
        let utf_16 = "\u{feff}QQQQ-ZZZZ-0000"
            .encode_utf16()
            .flat_map(u16::to_le_bytes);
        assert_eq!(excerpt(&utf_16.collect::<Vec<_>>(), 40), "[masked X_TOKEN]");
    }

    #[test]
    fn binary_output_is_described_and_a_stray_byte_is_not() {
        assert_eq!(
            excerpt(b"%PDF-1.4\nstream\n\0\x01\xff", 100),
            "[binary output, application/pdf, 19 bytes; not sent, as it is not text]"
        );
        assert_eq!(excerpt(b"caf\xe9 opens", 100), "caf\u{fffd} opens");
        let png = captured(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 100);
        assert_eq!(png.excerpt(100, None), "[image, image/png, 16 bytes]");
        assert_eq!(
            *png.image.unwrap().url,
            "data:image/png;base64,iVBORw0KGgoAAAANSUhEUg=="
        );
    }

    #[test]
    fn what_is_cut_is_kept_whole_and_masked() {
        let printed = format!("{}QQQQ-ZZZZ-0000{}", "a\n".repeat(50), "b\n".repeat(50));
        let mut text = captured(printed.as_bytes(), 20);
        let store = text.spill_writer.as_ref().unwrap().store.clone();
        let mut kept = KeptOutput::default();
        assert!(text.keep(&mut kept));
        let whole = std::io::read_to_string(kept.open().unwrap()).unwrap();
        assert_eq!(whole, printed.replace("QQQQ-ZZZZ-0000", "[masked X_TOKEN]"));
        drop(store);
        assert!(kept.open().is_none());
    }
}
