//! Reads a text a line at a time, in constant memory.

use std::io::{self, BufRead, BufReader, Read};

/// How much is read at a time. A longer line comes in several pieces.
pub const PIECE_BYTES: usize = 64 * 1024;
/// Other calls get a turn after this many lines, and within a long one.
const LINES_PER_YIELD: u64 = 20_000;

pub struct Lines<R> {
    reader: BufReader<R>,
    terminator: u8,
    /// The latest line with its line break, or the latest piece of a long one.
    pub piece: Vec<u8>,
    /// The number of that line, from 1.
    pub number: u64,
    /// Where in its line the piece begins.
    pub offset: usize,
}

impl<R: Read> Lines<R> {
    pub fn new(text: R, terminator: u8) -> Self {
        Self {
            reader: BufReader::with_capacity(PIECE_BYTES, text),
            terminator,
            piece: Vec::new(),
            number: 0,
            offset: 0,
        }
    }

    /// Reads the next piece, and returns whether there was one.
    pub async fn advance(&mut self) -> io::Result<bool> {
        if self.ends_line() {
            self.offset = 0;
        } else {
            self.offset += self.piece.len();
        }
        self.piece.clear();
        let mut limited = self.reader.by_ref().take(PIECE_BYTES as u64);
        if limited.read_until(self.terminator, &mut self.piece)? == 0 {
            return Ok(false);
        }
        self.number += u64::from(self.offset == 0);
        if self.offset > 0 || self.number.is_multiple_of(LINES_PER_YIELD) {
            tokio::task::yield_now().await;
        }
        Ok(true)
    }

    pub fn ends_line(&self) -> bool {
        self.piece.last() == Some(&self.terminator)
    }

    pub fn is_at_end(&mut self) -> io::Result<bool> {
        Ok(self.reader.fill_buf()?.is_empty())
    }
}
