//! Splits CSV and TSV into rows of cells.
//!
//! The `csv` crate is not used here, since it drops a quote that only begins a cell, and lets a
//! stray one swallow the rows below.

use std::io::Read;

use super::record::{MAX_ROW_BYTES, unreadable};
use crate::types::error::Result;

/// The cells of one row, of which at least one is filled.
pub struct Cells {
    /// The line on which the row begins, from 1.
    pub line: u64,
    pub texts: Vec<String>,
}

impl Cells {
    /// Returns how many cells hold more than white space.
    pub fn filled(&self) -> usize {
        self.texts.iter().filter(|text| !is_blank(text)).count()
    }

    /// Returns how many cells there are up to the last that is filled.
    pub fn width(&self) -> usize {
        let last = self.texts.iter().rposition(|text| !is_blank(text));
        last.map_or(0, |index| index + 1)
    }
}

pub fn is_blank(text: &str) -> bool {
    text.trim().is_empty()
}

const READ_BYTES: u64 = 16 * 1024;

/// Reads the rows of a CSV or TSV file, and skips empty ones.
pub struct CellReader<R> {
    input: R,
    delimiter: u8,
    buffer: Vec<u8>,
    /// Where the present row begins in the buffer. Positions are counted from there.
    row_start: usize,
    line: u64,
}

impl<R: Read> CellReader<R> {
    pub fn new(input: R, delimiter: u8) -> Self {
        Self {
            input,
            delimiter,
            buffer: Vec::new(),
            row_start: 0,
            line: 1,
        }
    }

    pub fn next_row(&mut self) -> Result<Option<Cells>> {
        while self.byte(0)?.is_some() {
            let cells = self.read_row()?;
            if cells.filled() > 0 {
                return Ok(Some(cells));
            }
        }
        Ok(None)
    }

    fn read_row(&mut self) -> Result<Cells> {
        let line = self.line;
        let mut texts = Vec::new();
        let mut at = 0;
        loop {
            let (text, end) = self.read_cell(at)?;
            let breaks = text.matches(['\n', '\r']).count() - text.matches("\r\n").count();
            self.line += breaks as u64;
            texts.push(text);
            at = end + 1;
            match self.byte(end)? {
                Some(byte) if byte == self.delimiter => continue,
                Some(b'\r') if self.byte(at)? == Some(b'\n') => at += 1,
                Some(_) => {}
                None => at = end,
            }
            self.row_start += at;
            self.line += 1;
            return Ok(Cells { line, texts });
        }
    }

    /// Returns the text of the cell that begins at `start`, and the position after it.
    fn read_cell(&mut self, start: usize) -> Result<(String, usize)> {
        let mut end = start;
        while !self.ends_cell(end)? {
            end += 1;
        }
        if self.byte(start)? == Some(b'"') {
            let close = self.closing_quote(start + 1)?;
            if let Some(close) = close {
                let mut after = close + 1;
                while self.delimiter != b'\t' && self.byte(after)? == Some(b' ') {
                    after += 1;
                }
                if self.ends_cell(after)? {
                    return Ok((self.text(start + 1, close)?.replace("\"\"", "\""), after));
                }
            }
            // Programs that write TSV often quote nothing, so there any other quote is text.
            if self.delimiter != b'\t' && close.is_none_or(|close| close > end) {
                return Err(
                    unreadable(format!("a quote on line {} is not closed", self.line))
                        .hint("put the cell in quotes, and write each quote inside it twice"),
                );
            }
        }
        Ok((self.text(start, end)?, end))
    }

    /// Finds the first quote from `at` on that is not doubled, within the limit on a row.
    fn closing_quote(&mut self, mut at: usize) -> Result<Option<usize>> {
        while at < MAX_ROW_BYTES - 2 * READ_BYTES as usize {
            match self.byte(at)? {
                None => break,
                Some(b'"') if self.byte(at + 1)? == Some(b'"') => at += 2,
                Some(b'"') => return Ok(Some(at)),
                Some(_) => at += 1,
            }
        }
        Ok(None)
    }

    fn ends_cell(&mut self, at: usize) -> Result<bool> {
        let byte = self.byte(at)?;
        Ok(byte.is_none_or(|byte| byte == self.delimiter || byte == b'\n' || byte == b'\r'))
    }

    /// Returns the byte at a position in the present row, or None at the end of the input.
    fn byte(&mut self, at: usize) -> Result<Option<u8>> {
        if self.row_start + at >= self.buffer.len() {
            if at > MAX_ROW_BYTES {
                let line = self.line;
                return Err(unreadable(format!(
                    "line {line} is over the limit of 64 MiB"
                )));
            }
            self.buffer.drain(..self.row_start);
            self.row_start = 0;
            let mut more = self.input.by_ref().take(READ_BYTES);
            more.read_to_end(&mut self.buffer).map_err(unreadable)?;
        }
        Ok(self.buffer.get(self.row_start + at).copied())
    }

    fn text(&self, start: usize, end: usize) -> Result<String> {
        let refuse = |problem: &str| {
            unreadable(format!("line {} {problem}", self.line))
                .hint("save the file as UTF-8: in Excel, as \"CSV UTF-8\"")
                .hint("or name its encoding, as in --encoding windows-1252")
        };
        let bytes = &self.buffer[self.row_start..][start..end];
        let text = str::from_utf8(bytes).map_err(|_| refuse("is not UTF-8"))?;
        if text.contains('\0') {
            return Err(refuse("holds a NUL byte, so it is not text"));
        }
        Ok(text.to_owned())
    }
}
