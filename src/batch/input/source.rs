//! Opens the input, detects its format, and reads it as often as needed.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use tokio::sync::mpsc;

use super::header::Header;
use super::record::{Format, MAX_ROW_BYTES, Record, Visit, unreadable};
use super::{json, spreadsheet};
use crate::batch::progress::spawn_thread;
use crate::types::error::Result;

/// How many records are read ahead of the rows that run.
const READ_AHEAD: usize = 16;

/// How the files of Excel and Numbers begin.
const ZIP_SIGNATURE: &[u8] = b"PK\x03\x04";

/// An input of which only the start has been read.
pub struct Source {
    format: Format,
    /// Whether its first character is `{`.
    opens_object: bool,
    /// All of its text, from the start.
    text: Box<dyn Read + Send>,
    /// The same bytes, if they are in a regular file.
    file: Option<FileReader>,
}

/// An input that can be read many times.
#[derive(Clone)]
pub struct Input {
    pub format: Format,
    /// The header of CSV or TSV that is not empty.
    pub header: Option<Header>,
    file: FileReader,
}

/// Records from a reader thread, which keeps reading from blocking the running rows.
pub type Records = mpsc::Receiver<Result<Record>>;

impl Source {
    /// Reads the start of `file`, which may block. Unless the format is `given`, it comes from
    /// that start and from the extension of `path`.
    pub fn open(
        mut file: File,
        path: Option<&Path>,
        given: Option<Format>,
        encoding: &'static Encoding,
    ) -> Result<Self> {
        let mut regular = None;
        let mut text: Box<dyn Read + Send> = if file.metadata().map_err(unreadable)?.is_file() {
            let offset = file.stream_position().map_err(unreadable)?;
            let file = Arc::new(file);
            Box::new(
                regular
                    .insert(FileReader {
                        file,
                        offset,
                        encoding,
                    })
                    .text(),
            )
        } else {
            Box::new(decoded(file, encoding))
        };
        let start = read_start(&mut text).map_err(unreadable)?;
        refuse_workbook(&start)?;
        let mut marks = start.iter().filter(|byte| !byte.is_ascii_whitespace());
        let first = marks.next().copied();
        let second = marks.next().copied();
        let format = match (given, path.and_then(Format::of_path)) {
            (Some(given), _) if given != Format::Json => given,
            // A header may begin with a bracket too: `[Order ID]`.
            _ if first == Some(b'[') && matches!(second, Some(b'{' | b']')) => Format::Json,
            (None, Some(named)) if named.is_spreadsheet() => named,
            _ if first == Some(b'[') => Format::Json,
            _ => Format::Jsonl,
        };
        Ok(Self {
            format,
            opens_object: first == Some(b'{'),
            text: Box::new(Cursor::new(start).chain(text)),
            file: regular,
        })
    }

    /// Returns whether it is a pipe of JSON Lines, whose rows can run as they arrive.
    pub fn is_stream(&self) -> bool {
        self.file.is_none() && self.format == Format::Jsonl && self.opens_object
    }

    /// Reads a stream's records as they arrive.
    pub fn into_records(self) -> Result<Records> {
        spawn_reader(|visit| json::read_lines(self.text, visit))
    }

    /// Makes the input readable many times, which means waiting for the end of a pipe. `wanted`
    /// are the names that the user expects in a header.
    pub fn into_input(mut self, wanted: &[String]) -> Result<Input> {
        let file = match self.file {
            Some(file) => file,
            None => spool(&mut self.text).map_err(|cause| {
                unreadable(cause).hint("a pipe is copied to $TMPDIR; name a file instead")
            })?,
        };
        let mut header = None;
        if self.format.is_spreadsheet() {
            header = Header::find(|| file.text(), self.format, wanted)?;
        }
        Ok(Input {
            format: self.format,
            header,
            file,
        })
    }
}

impl Input {
    /// Passes every record to `visit`, from the first.
    pub fn read(&self, visit: Visit) -> Result<()> {
        let text = self.file.text();
        match (self.format, &self.header) {
            (Format::Jsonl, _) => json::read_lines(text, visit),
            (Format::Json, _) => json::read_array(text, visit),
            (_, Some(header)) => spreadsheet::read_rows(text, header, visit),
            (_, None) => Ok(()),
        }
    }

    /// Reads the records from the first, on a thread of their own.
    pub fn records(&self) -> Result<Records> {
        let input = self.clone();
        spawn_reader(move |visit| input.read(visit))
    }
}

fn spawn_reader(read: impl FnOnce(Visit) -> Result<()> + Send + 'static) -> Result<Records> {
    let (sender, records) = mpsc::channel(READ_AHEAD);
    let reading = move || {
        let mut send = |record| sender.blocking_send(Ok(record)).map_err(unreadable);
        if let Err(error) = read(&mut send) {
            // If the batch has ended, nobody needs to know.
            let _ = sender.blocking_send(Err(error));
        }
    };
    spawn_thread(reading)?;
    Ok(records)
}

/// Decodes `bytes` according to their byte-order mark, or else from `encoding`. UTF-8 passes
/// through unchanged, so that a mistake in it can be reported with its line.
fn decoded<R: Read>(bytes: R, encoding: &'static Encoding) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new()
        .encoding((encoding != UTF_8).then_some(encoding))
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

/// Reads enough to tell the format: a signature, and two characters that are not white space.
fn read_start(text: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    let mut marks = 0;
    while (marks < 2 || start.len() < ZIP_SIGNATURE.len()) && start.len() < MAX_ROW_BYTES {
        let mut buffer = [0; 4096];
        let count = text.read(&mut buffer)?;
        if count == 0 {
            break;
        }
        let piece = &buffer[..count];
        marks += piece.iter().filter(|c| !c.is_ascii_whitespace()).count();
        start.extend_from_slice(piece);
    }
    Ok(start)
}

fn refuse_workbook(start: &[u8]) -> Result<()> {
    if start.starts_with(ZIP_SIGNATURE) {
        return Err(unreadable("it is a workbook or an archive, not text")
            .hint("save the sheet as CSV: in Excel, as \"CSV UTF-8\""));
    }
    Ok(())
}

/// Copies `text` to a private file that has no name.
fn spool(text: &mut impl Read) -> io::Result<FileReader> {
    let mut file = tempfile::tempfile()?;
    io::copy(text, &mut file)?;
    Ok(FileReader {
        file: Arc::new(file),
        offset: 0,
        encoding: UTF_8,
    })
}

/// Reads a file from a position of its own, so that several passes do not disturb each other.
#[derive(Clone)]
struct FileReader {
    file: Arc<File>,
    offset: u64,
    encoding: &'static Encoding,
}

impl FileReader {
    fn text(&self) -> impl Read + use<> {
        decoded(self.clone(), self.encoding)
    }
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}
