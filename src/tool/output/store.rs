//! Keeps the output that a model did not get, in files that have no name and end with the process.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::rc::{Rc, Weak};

use crate::text::MIB;

/// The most that is kept of one call.
pub const MAX_KEPT_BYTES_PER_CALL: u64 = 256 * MIB as u64;
pub const MAX_KEPT_BYTES: u64 = 1024 * MIB as u64;
/// Outputs share a file until it is this large, which bounds the number of open files.
const MAX_SHARED_FILE_BYTES: u64 = 8 * MIB as u64;

/// The texts of one conversation that can be read back.
pub trait Archive {
    fn open(&self, id: &str) -> Option<Readable>;
}

/// A text that can be read back.
pub struct Readable {
    pub text: Box<dyn Read>,
    /// What the model should know about it, such as that its middle is missing.
    pub remark: Option<&'static str>,
}

/// All the kept output of this process. When it is full, the oldest goes first.
pub struct OutputStore {
    limit: u64,
    used: Rc<Cell<u64>>,
    files: RefCell<VecDeque<Rc<Spill>>>,
}

/// A temporary file that counts towards the store's limit.
pub struct Spill {
    file: File,
    length: Cell<u64>,
    used: Rc<Cell<u64>>,
}

/// The output of one call, for as long as the store has it.
#[derive(Clone, Default)]
pub struct KeptOutput {
    pieces: Vec<Piece>,
}

#[derive(Clone)]
enum Piece {
    Text(String),
    Stored {
        spill: Weak<Spill>,
        range: Range<u64>,
    },
}

/// Reads a range of a spill.
struct SpillReader {
    spill: Rc<Spill>,
    range: Range<u64>,
}

impl Default for OutputStore {
    fn default() -> Self {
        Self::with_limit(MAX_KEPT_BYTES)
    }
}

impl OutputStore {
    fn with_limit(limit: u64) -> Self {
        Self {
            limit,
            used: Rc::default(),
            files: RefCell::default(),
        }
    }

    /// Returns a new file that holds `text`.
    pub fn spill(&self, text: &str) -> io::Result<Spill> {
        let spill = Spill {
            file: tempfile::tempfile()?,
            length: Cell::new(0),
            used: self.used.clone(),
        };
        self.append(&spill, text.as_bytes())?;
        Ok(spill)
    }

    /// Adds to a spill, making room if need be.
    pub fn append(&self, spill: &Spill, bytes: &[u8]) -> io::Result<()> {
        let length = bytes.len() as u64;
        while self.used.get() + length > self.limit {
            if self.files.borrow_mut().pop_front().is_none() {
                return Err(io::ErrorKind::QuotaExceeded.into());
            }
        }
        spill.file.write_all_at(bytes, spill.length.get())?;
        spill.length.set(spill.length.get() + length);
        self.used.set(self.used.get() + length);
        Ok(())
    }

    /// Takes a finished spill into the store, as the next piece of `kept`.
    pub fn keep(&self, spill: Spill, kept: &mut KeptOutput) -> io::Result<()> {
        let spill = Rc::new(spill);
        let whole = 0..spill.length.get();
        let newest = self.files.borrow().back().cloned();
        let has_room =
            |shared: &Rc<Spill>| shared.length.get().max(whole.end) < MAX_SHARED_FILE_BYTES;
        let Some(shared) = newest.filter(has_room) else {
            kept.push_stored(&spill, whole);
            self.files.borrow_mut().push_back(spill);
            return Ok(());
        };
        let start = shared.length.get();
        let mut reader = SpillReader {
            spill,
            range: whole,
        };
        let mut buffer = vec![0; 64 * 1024];
        while let read @ 1.. = reader.read(&mut buffer)? {
            self.append(&shared, &buffer[..read])?;
        }
        kept.push_stored(&shared, start..shared.length.get());
        Ok(())
    }
}

impl Drop for Spill {
    fn drop(&mut self) {
        self.used.set(self.used.get() - self.length.get());
    }
}

impl KeptOutput {
    /// Adds a few words, such as a heading.
    pub fn push_text(&mut self, text: &str) {
        self.pieces.push(Piece::Text(text.to_owned()));
    }

    fn push_stored(&mut self, spill: &Rc<Spill>, range: Range<u64>) {
        let spill = Rc::downgrade(spill);
        self.pieces.push(Piece::Stored { spill, range });
    }

    /// Returns a reader of the whole text, unless the store has dropped part of it.
    pub fn open(&self) -> Option<Box<dyn Read>> {
        let mut whole: Box<dyn Read> = Box::new(io::empty());
        for piece in self.pieces.iter().cloned() {
            whole = match piece {
                Piece::Text(text) => Box::new(whole.chain(io::Cursor::new(text))),
                Piece::Stored { spill, range } => {
                    let spill = spill.upgrade()?;
                    Box::new(whole.chain(SpillReader { spill, range }))
                }
            };
        }
        Some(whole)
    }
}

impl Read for SpillReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = (self.range.end - self.range.start).min(buffer.len() as u64) as usize;
        let read = self
            .spill
            .file
            .read_at(&mut buffer[..wanted], self.range.start)?;
        self.range.start += read as u64;
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use super::{KeptOutput, MAX_SHARED_FILE_BYTES, OutputStore};

    fn keep(store: &OutputStore, text: &str) -> KeptOutput {
        let mut kept = KeptOutput::default();
        store.keep(store.spill(text).unwrap(), &mut kept).unwrap();
        kept
    }

    fn read(kept: &KeptOutput) -> Option<String> {
        Some(std::io::read_to_string(kept.open()?).unwrap())
    }

    #[test]
    fn small_outputs_share_a_file_and_the_oldest_goes_first() {
        let store = OutputStore::with_limit(2 * MAX_SHARED_FILE_BYTES + 2);
        let first = keep(&store, "one");
        let second = keep(&store, "two");
        assert_eq!(store.files.borrow().len(), 1);
        assert_eq!(read(&first).unwrap(), "one");
        assert_eq!(read(&second).unwrap(), "two");

        let large = "x".repeat(MAX_SHARED_FILE_BYTES as usize);
        let third = keep(&store, &large);
        keep(&store, &large);
        assert_eq!(read(&first), None);
        assert!(read(&third) == Some(large));
    }
}
