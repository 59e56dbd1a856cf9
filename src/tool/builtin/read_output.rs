//! `read_output`: the tool with which a model reads what was left out of a result.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::ops::ControlFlow;

use regex::bytes::Regex;
use serde::Deserialize;

use crate::text::clip;
use crate::tool::backend::Job;
use crate::tool::output::{Archive, notes};
use crate::tool::select;
use crate::types::arguments::Arguments;

/// The most bytes that one call returns, before a note that says how to continue.
pub const MAX_PAGE_BYTES: usize = 16 * 1024;
const DEFAULT_LINES: u64 = 200;
/// The most bytes that are read at a time. A line may span several chunks.
const MAX_CHUNK_BYTES: u64 = 64 * 1024;
/// How much of a long line is searched again with its next chunk, so that no match is split.
const OVERLAP: usize = 1024;
/// The longest line that is shown whole. Longer ones are trimmed to the text around each match.
const MAX_SHOWN_LINE_BYTES: usize = 600;
const CONTEXT_BYTES: usize = 200;
/// Other calls get a turn after this many chunks.
const CHUNKS_PER_YIELD: u64 = 20_000;

#[derive(Deserialize)]
struct Query {
    call: String,
    pattern: Option<String>,
    select: Option<String>,
    // JSON Schema counts `5.0` as an integer.
    from_line: Option<f64>,
    lines: Option<f64>,
    from_byte: Option<f64>,
}

/// A whole line with its line break, or a part of a long one.
struct Chunk<'a> {
    line: u64,
    /// Where in its line it begins.
    offset: usize,
    bytes: &'a [u8],
}

/// Prints the text that the call asks for. An error is a message for the model.
pub async fn run(job: &Job<'_>) -> Result<(), String> {
    let archive = job.archive.ok_or("this run does not keep tool output")?;
    job.print(read(archive, job.arguments).await?).await
}

async fn read(archive: &dyn Archive, arguments: &Arguments) -> Result<String, String> {
    let query: Query =
        serde_json::from_str(arguments.json().text()).map_err(|cause| cause.to_string())?;
    let Some(mut readable) = archive.open(&query.call) else {
        return Err(format!(
            "no call here has the id `{}`",
            clip(&query.call, 100)
        ));
    };
    if let Some(filter) = query.select.as_deref().filter(|it| !it.is_empty()) {
        if let Some(remark) = readable.remark {
            return Err(format!(
                "`select` needs the whole output. {}",
                remark.trim_end_matches('.')
            ));
        }
        readable.text = Box::new(Cursor::new(
            select::filter_text(filter, readable.text).await?,
        ));
    }
    let found = match query.pattern.as_deref() {
        Some("") | None => page(readable.text, &query).await,
        Some(pattern) => {
            let pattern = Regex::new(pattern)
                .map_err(|cause| format!("`pattern` cannot be used: {cause}"))?;
            search(readable.text, &pattern, &query).await
        }
    };
    let mut found = found.map_err(|cause| format!("the output cannot be read: {cause}"))?;
    if let Some(remark) = readable.remark {
        found = format!("[{remark}]\n{found}");
    }
    Ok(found)
}

impl Query {
    fn first_line(&self) -> u64 {
        self.from_line.map_or(1, |line| line as u64).max(1)
    }

    fn first_byte(&self) -> usize {
        self.from_byte.map_or(0, |byte| byte as usize)
    }
}

/// Gives `visit` each chunk until it returns `Break`, and returns the number of the last line seen.
async fn scan(
    text: Box<dyn Read>,
    mut visit: impl FnMut(Chunk) -> ControlFlow<()>,
) -> io::Result<u64> {
    let mut reader = BufReader::with_capacity(MAX_CHUNK_BYTES as usize, text);
    let mut bytes = Vec::new();
    let mut line = 0;
    let mut offset = 0;
    for count in 1_u64.. {
        bytes.clear();
        if (&mut reader)
            .take(MAX_CHUNK_BYTES)
            .read_until(b'\n', &mut bytes)?
            == 0
        {
            break;
        }
        line += u64::from(offset == 0);
        if visit(Chunk {
            line,
            offset,
            bytes: &bytes,
        })
        .is_break()
        {
            break;
        }
        offset = if bytes.ends_with(b"\n") {
            0
        } else {
            offset + bytes.len()
        };
        if count.is_multiple_of(CHUNKS_PER_YIELD) {
            tokio::task::yield_now().await;
        }
    }
    Ok(line)
}

/// Returns the lines of a range, as they were printed.
async fn page(text: Box<dyn Read>, query: &Query) -> io::Result<String> {
    let first = query.first_line();
    let end = first.saturating_add(
        query
            .lines
            .map_or(DEFAULT_LINES, |lines| lines as u64)
            .max(1),
    );
    let mut shown = Vec::new();
    let mut continuation = None;
    let last_line = scan(text, |chunk| {
        if chunk.line < first {
            return ControlFlow::Continue(());
        }
        let first_byte = if chunk.line == first {
            query.first_byte()
        } else {
            0
        };
        let skipped = first_byte
            .saturating_sub(chunk.offset)
            .min(chunk.bytes.len());
        let bytes = &chunk.bytes[skipped..];
        let room = MAX_PAGE_BYTES - shown.len();
        if chunk.line >= end || (bytes.len() > room && chunk.line > first) {
            continuation = Some(format!("from_line {}", chunk.line));
            return ControlFlow::Break(());
        }
        if bytes.len() > room {
            let is_inside_char = |at: &usize| bytes[*at] & 0xc0 == 0x80;
            let fitting = (0..=room).rev().find(|at| !is_inside_char(at)).unwrap_or(0);
            shown.extend(&bytes[..fitting]);
            let next = chunk.offset + skipped + fitting;
            continuation = Some(format!("from_line {} and from_byte {next}", chunk.line));
            return ControlFlow::Break(());
        }
        shown.extend(bytes);
        ControlFlow::Continue(())
    })
    .await?;
    if shown.is_empty() && continuation.is_none() {
        return Ok(format!("[Nothing is there: the last line is {last_line}.]"));
    }
    Ok(with_continuation(&shown, continuation))
}

/// Returns the lines that match, with their numbers.
async fn search(text: Box<dyn Read>, pattern: &Regex, query: &Query) -> io::Result<String> {
    let first = (query.first_line(), query.first_byte());
    let mut shown = Vec::new();
    let mut continuation = None;
    let mut window = Vec::new();
    let last_line = scan(text, |chunk| {
        let carried = if chunk.offset == 0 {
            0
        } else {
            window.len().min(OVERLAP)
        };
        window.drain(..window.len() - carried);
        window.extend(chunk.bytes.strip_suffix(b"\n").unwrap_or(chunk.bytes));
        if chunk.bytes.ends_with(b"\r\n") {
            window.pop();
        }
        let mut shown_up_to = carried;
        for found in pattern.find_iter(&window) {
            let byte = chunk.offset - carried + found.start();
            if (shown_up_to > 0 && found.end() <= shown_up_to) || (chunk.line, byte) < first {
                continue;
            }
            let is_short = chunk.offset == 0 && window.len() <= MAX_SHOWN_LINE_BYTES;
            let start = if is_short {
                0
            } else {
                found.start().saturating_sub(CONTEXT_BYTES)
            };
            shown_up_to = window.len().min(start + MAX_SHOWN_LINE_BYTES);
            if shown.len() + MAX_SHOWN_LINE_BYTES + 64 > MAX_PAGE_BYTES {
                continuation = Some(format!("from_line {} and from_byte {byte}", chunk.line));
                return ControlFlow::Break(());
            }
            let place = if is_short {
                format!("{}:", chunk.line)
            } else {
                format!(
                    "{}, from byte {}:",
                    chunk.line,
                    chunk.offset - carried + start
                )
            };
            shown.extend([place.as_bytes(), &window[start..shown_up_to], b"\n"].concat());
        }
        ControlFlow::Continue(())
    })
    .await?;
    if shown.is_empty() {
        return Ok(format!("[No line matches; the last line is {last_line}.]"));
    }
    Ok(with_continuation(&shown, continuation))
}

fn with_continuation(shown: &[u8], continuation: Option<String>) -> String {
    let mut text = String::from_utf8_lossy(shown).into_owned();
    if let Some(continuation) = continuation {
        if !text.ends_with('\n') {
            text.push('\n');
        }
        text += &notes::continuation(&continuation);
    }
    text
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
