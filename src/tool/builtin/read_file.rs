//! `read_file`: a file, or some of its lines, in constant memory.

use std::io::{self, BufRead, BufReader, Read, Seek};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::lines::{Lines, PIECE_BYTES};
use crate::tool::backend::Job;
use crate::tool::files::open_regular;
use crate::tool::output::{is_binary, notes};
use crate::tool::paths::ResolvedPath;

/// Left free on a page, for the note at its end.
const NOTE_BYTES: usize = 64;

/// Prints the lines that the call asks for. An error is a message for the model.
pub async fn run(job: &Job<'_>, path: &ResolvedPath) -> Result<(), String> {
    let read = read(job, path).await;
    read.map_err(|cause| format!("{} cannot be read: {cause}", path.relative))
}

async fn read(job: &Job<'_>, path: &ResolvedPath) -> io::Result<()> {
    let mut file = open_regular(&path.absolute)?;
    let first = job.arguments.count("from_line").unwrap_or(1).max(1);
    let wanted = job.arguments.count("lines").filter(|&lines| lines > 0);
    let mut start = Vec::new();
    file.by_ref()
        .take(PIECE_BYTES as u64)
        .read_to_end(&mut start)?;
    file.rewind()?;
    let size = file.metadata()?.len();
    let fits = job.max_output.is_none_or(|cap| size <= cap as u64);
    if is_binary(&start) || (first == 1 && wanted.is_none() && fits) {
        let is_text =
            !is_binary(&start) && Encoding::for_bom(&start).is_none_or(|it| it.0 == UTF_8);
        let has_invalid = copy(job, BufReader::with_capacity(PIECE_BYTES, file)).await?;
        return note_if_replaced(job, is_text && has_invalid).await;
    }
    let decoded = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file);
    let ends_in_cr = start.contains(&b'\r') && !start.contains(&b'\n');
    let mut lines = Lines::new(decoded, if ends_in_cr { b'\r' } else { b'\n' });
    skip_to(job, &mut lines, first).await?;
    print_page(job, &mut lines, first, wanted.unwrap_or(u64::MAX)).await
}

/// Returns whether a piece of text, which may begin or end inside a character, is not UTF-8.
fn has_invalid_bytes(piece: &[u8]) -> bool {
    let partial = piece
        .iter()
        .take(3)
        .take_while(|&&it| it & 0xc0 == 0x80)
        .count();
    let is_whole = piece.len() < PIECE_BYTES;
    str::from_utf8(&piece[partial..]).is_err_and(|cause| is_whole || cause.error_len().is_some())
}

async fn note_if_replaced(job: &Job<'_>, has_invalid: bool) -> io::Result<()> {
    if !has_invalid || job.max_output.is_none() {
        return Ok(());
    }
    let note = "\n[Bytes that are not UTF-8 are shown as \u{fffd}.]\n";
    job.print(note).await.map_err(io::Error::other)
}

/// Prints all of a file, and returns whether some of it is not UTF-8.
async fn copy(job: &Job<'_>, mut reader: impl BufRead) -> io::Result<bool> {
    let mut has_invalid = false;
    loop {
        let bytes = reader.fill_buf()?;
        if bytes.is_empty() {
            return Ok(has_invalid);
        }
        has_invalid |= has_invalid_bytes(bytes);
        let length = bytes.len();
        job.print(bytes).await.map_err(io::Error::other)?;
        reader.consume(length);
    }
}

/// Passes over the lines before `first`.
async fn skip_to(job: &Job<'_>, lines: &mut Lines<impl Read>, first: u64) -> io::Result<()> {
    let mut open_key = None;
    let mut line = 1;
    while line < first && lines.advance().await? {
        let text = lines.piece.trim_ascii_start();
        if text.starts_with(b"-----BEGIN ") && text.trim_ascii_end().ends_with(b"PRIVATE KEY-----")
        {
            open_key = Some(lines.piece.clone());
        } else if text.starts_with(b"-----END ") {
            open_key = None;
        }
        line += u64::from(lines.ends_line());
    }
    if first > 1 && lines.is_at_end()? {
        return Err(io::Error::other(format!("it ends before line {first}")));
    }
    // A private key is masked by its first line, so a page that begins inside one needs that.
    if let (Some(header), Some(_)) = (open_key, job.max_output) {
        job.stdout.write(&header)?;
    }
    Ok(())
}

/// Prints up to `wanted` whole lines. If they do not all fit, it says where to go on.
async fn print_page(
    job: &Job<'_>,
    lines: &mut Lines<impl Read>,
    first: u64,
    wanted: u64,
) -> io::Result<()> {
    let room = job
        .max_output
        .map_or(usize::MAX, |cap| cap.saturating_sub(NOTE_BYTES));
    let mut page = Vec::new();
    let mut used = 0;
    let mut printed = 0;
    let mut has_more = false;
    let mut has_invalid = false;
    while lines.advance().await? {
        // A first line that is too long is printed anyway, and is cut as any output is.
        let length = String::from_utf8_lossy(&lines.piece).len();
        let needed = length + usize::from(has_invalid || length > lines.piece.len()) * NOTE_BYTES;
        let is_full = printed > 0 && used + needed > room;
        if lines.offset == 0 && (printed == wanted || is_full) {
            has_more = printed < wanted;
            break;
        }
        used += length;
        has_invalid |= has_invalid_bytes(&lines.piece);
        page.extend(&lines.piece);
        printed += u64::from(lines.ends_line());
        if page.len() >= PIECE_BYTES {
            job.print(std::mem::take(&mut page))
                .await
                .map_err(io::Error::other)?;
        }
    }
    job.print(page).await.map_err(io::Error::other)?;
    note_if_replaced(job, has_invalid).await?;
    if has_more && job.max_output.is_some() {
        let note = notes::continuation(&format!("from_line {}", first + printed));
        job.print(note).await.map_err(io::Error::other)?;
    }
    Ok(())
}
