//! `read_output`: the tool with which a model reads what was left out of a result.

use std::io::{self, Cursor, Read};

use regex::bytes::Regex;

use super::lines::Lines;
use crate::text::clip;
use crate::tool::backend::Job;
use crate::tool::output::{Archive, notes};
use crate::tool::select;
use crate::types::arguments::Arguments;

/// The most bytes that one call returns, before a note that says how to continue.
pub const MAX_PAGE_BYTES: usize = 16 * 1024;
const DEFAULT_LINES: u64 = 200;
/// How much of a long line is searched again with its next piece, so that no match is split.
const OVERLAP: usize = 1024;
/// The longest line that is shown whole. Longer ones are trimmed to the text around each match.
const MAX_SHOWN_LINE_BYTES: usize = 600;
const CONTEXT_BYTES: usize = 200;

/// Prints the text that the call asks for. An error is a message for the model.
pub async fn run(job: &Job<'_>) -> Result<(), String> {
    let archive = job.archive.ok_or("this run does not keep tool output")?;
    job.print(read(archive, job.arguments).await?).await
}

async fn read(archive: &dyn Archive, arguments: &Arguments) -> Result<String, String> {
    let call = arguments.string("call");
    let Some(mut readable) = archive.open(&call) else {
        return Err(format!("no call here has the id `{}`", clip(&call, 100)));
    };
    let filter = arguments.string("select");
    if !filter.is_empty() {
        if let Some(remark) = readable.remark {
            return Err(format!(
                "`select` needs the whole output. {}",
                remark.trim_end_matches('.')
            ));
        }
        readable.text = Box::new(Cursor::new(
            select::filter_text(&filter, readable.text).await?,
        ));
    }
    let lines = Lines::new(readable.text, b'\n');
    let first_line = arguments.count("from_line").unwrap_or(1).max(1);
    let first_byte = arguments.count("from_byte").unwrap_or(0) as usize;
    let pattern = arguments.string("pattern");
    let found = if pattern.is_empty() {
        let wanted = arguments.count("lines").unwrap_or(DEFAULT_LINES).max(1);
        page(lines, first_line, first_byte, wanted).await
    } else {
        let pattern =
            Regex::new(&pattern).map_err(|cause| format!("`pattern` cannot be used: {cause}"))?;
        search(lines, first_line, first_byte, &pattern).await
    };
    let mut found = found.map_err(|cause| format!("the output cannot be read: {cause}"))?;
    if let Some(remark) = readable.remark {
        found = format!("[{remark}]\n{found}");
    }
    Ok(found)
}

/// Returns up to `wanted` lines, as they were printed.
async fn page(
    mut lines: Lines<impl Read>,
    first_line: u64,
    first_byte: usize,
    wanted: u64,
) -> io::Result<String> {
    let mut shown = Vec::new();
    while lines.advance().await? {
        let line = lines.number;
        if line < first_line {
            continue;
        }
        let mut skipped = 0;
        if line == first_line {
            skipped = first_byte.saturating_sub(lines.offset);
        }
        let bytes = lines.piece.get(skipped..).unwrap_or_default();
        let room = MAX_PAGE_BYTES - shown.len();
        if line - first_line >= wanted || (bytes.len() > room && line > first_line) {
            return Ok(with_continuation(&shown, &format!("from_line {line}")));
        }
        if bytes.len() > room {
            let is_inside_char = |at: &usize| bytes[*at] & 0xc0 == 0x80;
            let fitting = (0..=room).rev().find(|at| !is_inside_char(at)).unwrap_or(0);
            shown.extend(&bytes[..fitting]);
            let byte = lines.offset + skipped + fitting;
            let next = format!("from_line {line} and from_byte {byte}");
            return Ok(with_continuation(&shown, &next));
        }
        shown.extend(bytes);
    }
    if shown.is_empty() {
        let last = lines.number;
        return Ok(format!("[Nothing is there: the last line is {last}.]"));
    }
    Ok(String::from_utf8_lossy(&shown).into_owned())
}

/// Returns the lines that match, with their numbers.
async fn search(
    mut lines: Lines<impl Read>,
    first_line: u64,
    first_byte: usize,
    pattern: &Regex,
) -> io::Result<String> {
    let mut shown = Vec::new();
    let mut window = Vec::new();
    while lines.advance().await? {
        let (line, offset, piece) = (lines.number, lines.offset, &lines.piece);
        let carried = offset.min(OVERLAP);
        window.drain(..window.len() - carried);
        window.extend(piece.strip_suffix(b"\n").unwrap_or(piece));
        if piece.ends_with(b"\r\n") {
            window.pop();
        }
        let mut shown_up_to = carried;
        for found in pattern.find_iter(&window) {
            let byte = offset - carried + found.start();
            let is_shown = shown_up_to > 0 && found.end() <= shown_up_to;
            if is_shown || (line, byte) < (first_line, first_byte) {
                continue;
            }
            if shown.len() + MAX_SHOWN_LINE_BYTES + 64 > MAX_PAGE_BYTES {
                let next = format!("from_line {line} and from_byte {byte}");
                return Ok(with_continuation(&shown, &next));
            }
            let (start, place) = if offset == 0 && window.len() <= MAX_SHOWN_LINE_BYTES {
                (0, format!("{line}:"))
            } else {
                let start = found.start().saturating_sub(CONTEXT_BYTES);
                let byte = offset - carried + start;
                (start, format!("{line}, from byte {byte}:"))
            };
            shown_up_to = window.len().min(start + MAX_SHOWN_LINE_BYTES);
            shown.extend([place.as_bytes(), &window[start..shown_up_to], b"\n"].concat());
        }
    }
    if shown.is_empty() {
        let last = lines.number;
        return Ok(format!("[No line matches; the last line is {last}.]"));
    }
    Ok(String::from_utf8_lossy(&shown).into_owned())
}

fn with_continuation(shown: &[u8], next: &str) -> String {
    let mut text = String::from_utf8_lossy(shown).into_owned();
    if !text.ends_with('\n') {
        text.push('\n');
    }
    text + &notes::continuation(next)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Archive, Arguments};
    use crate::tool::output::Readable;

    impl Archive for &str {
        fn open(&self, _: &str) -> Option<Readable> {
            let text = Box::new(std::io::Cursor::new(self.to_string()));
            Some(Readable { text, remark: None })
        }
    }

    async fn read(text: &str, mut query: Value) -> String {
        query["call"] = "id".into();
        let arguments = Arguments::parse(&query.to_string()).unwrap();
        super::read(&text, &arguments)
            .await
            .unwrap_or_else(|problem| problem)
    }

    #[tokio::test]
    async fn lines_are_paged_and_searched() {
        let text = "one\r\ntwo\nthree\nfour";
        assert_eq!(
            read(text, json!({ "from_line": 2, "lines": 2 })).await,
            "two\nthree\n[… there is more; go on with from_line 4 …]"
        );
        assert_eq!(
            read(text, json!({ "pattern": "e$" })).await,
            "1:one\n3:three\n"
        );
        assert_eq!(
            read(text, json!({ "from_line": 9 })).await,
            "[Nothing is there: the last line is 4.]"
        );
        assert!(
            read(text, json!({ "pattern": "(" }))
                .await
                .starts_with("`pattern` cannot be")
        );
    }

    #[tokio::test]
    async fn one_enormous_line_can_be_searched_and_read_to_its_end() {
        let text = format!("{}needle{}end", "é".repeat(32_767), "x".repeat(200_000));
        let found = read(&text, json!({ "pattern": "needle" })).await;
        assert!(found.starts_with("1, from byte 65334:é"), "{found}");
        assert_eq!(found.matches("needle").count(), 1);
        let start = read(&text, json!({})).await;
        assert!(
            start.ends_with("é\n[… there is more; go on with from_line 1 and from_byte 16384 …]")
        );
        assert_eq!(
            read(&text, json!({ "from_byte": text.len() - 5 })).await,
            "xxend"
        );
    }
}
