//! Reads JSON Lines and JSON arrays, one row at a time.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

use serde::Deserializer;
use serde::de::{self, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::record::{MAX_ROW_BYTES, Record, Visit, unreadable};
use crate::text::without_bom;
use crate::types::arguments::Arguments;
use crate::types::error::{Error, Result};

/// Reads JSON Lines. A line that is not an object is a record without fields.
pub fn read_lines(input: impl Read, visit: Visit) -> Result<()> {
    let mut reader = BufReader::new(input);
    for line in 1.. {
        let mut bytes = Vec::new();
        let mut limited = reader.by_ref().take(MAX_ROW_BYTES as u64 + 1);
        if limited.read_until(b'\n', &mut bytes).map_err(unreadable)? == 0 {
            break;
        }
        if bytes.len() > MAX_ROW_BYTES {
            if !bytes.ends_with(b"\n") {
                reader.skip_until(b'\n').map_err(unreadable)?;
            }
            let fields = Err("the row is over the limit of 64 MiB".to_owned());
            visit(Record::new(line, fields))?;
            continue;
        }
        // Files that were joined with `cat` have byte-order marks inside.
        let bytes = without_bom(&bytes).trim_ascii();
        if !bytes.is_empty() {
            let fields = parse_line(bytes);
            visit(Record::new(line, fields))?;
        }
    }
    Ok(())
}

fn parse_line(bytes: &[u8]) -> Result<Arguments, String> {
    let Ok(text) = str::from_utf8(bytes) else {
        return Err(
            "the row is not UTF-8; save the file as UTF-8, or name its --encoding".to_owned(),
        );
    };
    let remedy = if text.contains('\r') {
        "save the file with LF or CRLF line ends"
    } else {
        "each line must be one whole JSON object"
    };
    parse_object(text).map_err(|problem| format!("{problem}; {remedy}"))
}

fn parse_object(text: &str) -> Result<Arguments, String> {
    if text == "null" {
        return Err("the row is not a JSON object".to_owned());
    }
    Arguments::parse(text).map_err(|problem| format!("the row is {problem}"))
}

/// Reads one JSON array. An item that is not an object is a record without fields.
pub fn read_array(input: impl Read, visit: Visit) -> Result<()> {
    let row_size = Cell::new(0);
    let reader = BufReader::new(RowLimitReader {
        input,
        row_size: &row_size,
    });
    let mut parser = serde_json::Deserializer::from_reader(reader);
    let mut items = Items {
        visit,
        row_size: &row_size,
        refusal: None,
    };
    let parsed = parser.deserialize_seq(&mut items);
    if let Some(refusal) = items.refusal {
        return Err(refusal);
    }
    parsed.and_then(|()| parser.end()).map_err(|cause| {
        unreadable(cause).hint("it must be one JSON array of objects, in UTF-8 or its --encoding")
    })
}

/// Passes on the items of an array as they are parsed.
struct Items<'a, 'v> {
    visit: Visit<'v>,
    row_size: &'a Cell<usize>,
    /// The error from `visit`, which serde cannot carry.
    refusal: Option<Error>,
}

impl<'de> Visitor<'de> for &mut Items<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        let mut line = 0;
        while let Some(item) = array.next_element::<Box<RawValue>>()? {
            line += 1;
            self.row_size.set(0);
            let fields = parse_object(item.get());
            if let Err(refusal) = (self.visit)(Record::new(line, fields)) {
                self.refusal = Some(refusal);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}

/// A reader that fails once a single row exceeds the size limit.
struct RowLimitReader<'a, R> {
    input: R,
    row_size: &'a Cell<usize>,
}

impl<R: Read> Read for RowLimitReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_size.get() > MAX_ROW_BYTES {
            return Err(io::Error::other("a row is over the limit of 64 MiB"));
        }
        let count = self.input.read(buffer)?;
        self.row_size.set(self.row_size.get() + count);
        Ok(count)
    }
}
