//! Reads a file as a model may see it, so that a search cannot spell a secret out.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::rc::Rc;

use crate::secrets::{MaskStream, Masker, find_mask};
use crate::text::StreamDecoder;
use crate::tool::output::is_binary;

const CHUNK_BYTES: usize = 64 * 1024;

/// A text file in UTF-8, with its secrets masked. Every line keeps its number.
pub struct MaskedText {
    file: BufReader<File>,
    decoder: StreamDecoder,
    /// None if the text is for the user.
    stream: Option<MaskStream>,
    ready: Cursor<String>,
    /// How many line breaks have gone into the stream, and have not come out.
    lines_held: usize,
    ends_lines_in_cr: bool,
    has_ended: bool,
    pub has_invalid_bytes: bool,
}

impl MaskedText {
    /// Returns None for a binary file.
    pub fn new(file: File, masker: Option<&Rc<Masker>>) -> io::Result<Option<Self>> {
        let mut file = BufReader::with_capacity(CHUNK_BYTES, file);
        let start = file.fill_buf()?;
        if is_binary(start) {
            return Ok(None);
        }
        Ok(Some(Self {
            ends_lines_in_cr: !start.contains(&b'\n') && start.contains(&b'\r'),
            file,
            decoder: StreamDecoder::new(encoding_rs::UTF_8),
            stream: masker.map(|masker| MaskStream::for_tool_output(masker.clone())),
            ready: Cursor::default(),
            lines_held: 0,
            has_ended: false,
            has_invalid_bytes: false,
        }))
    }

    fn next_chunk(&mut self) -> io::Result<String> {
        let bytes = self.file.fill_buf()?;
        let length = bytes.len();
        self.has_ended = length == 0;
        let mut text = match length {
            0 => self.decoder.finish().to_owned(),
            _ => self.decoder.push(bytes).to_owned(),
        };
        self.file.consume(length);
        self.has_invalid_bytes |= text.contains('\u{fffd}');
        if self.ends_lines_in_cr {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        let Some(stream) = &mut self.stream else {
            return Ok(text);
        };
        // A key of many lines becomes one mask. Fed line by line, the stream shows how many.
        let may_hold_key = self.lines_held > 0 || text.contains("PRIVATE KEY");
        let mut masked = String::new();
        let mut pieces = vec![text.as_str()];
        if may_hold_key {
            pieces = text.split_inclusive('\n').collect();
        }
        for piece in pieces {
            let start = masked.len();
            stream.push(piece, &mut masked);
            let released = &masked[start..];
            self.lines_held += line_breaks(piece);
            self.lines_held = self.lines_held.saturating_sub(line_breaks(released));
            if released.ends_with('\n') && find_mask(released).is_some() {
                masked += &"\n".repeat(std::mem::take(&mut self.lines_held));
            }
        }
        if self.has_ended {
            stream.finish(&mut masked);
        }
        Ok(masked)
    }
}

fn line_breaks(text: &str) -> usize {
    memchr::memchr_iter(b'\n', text.as_bytes()).count()
}

impl Read for MaskedText {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() && !self.has_ended {
            self.ready = Cursor::new(self.next_chunk()?);
        }
        self.ready.read(buffer)
    }
}
