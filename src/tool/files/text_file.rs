//! A file's text, which can be changed without touching any other byte.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use memchr::memmem;

use crate::config::read_limited;
use crate::text::MIB;

/// The largest file that can be edited or replaced.
const MAX_FILE_BYTES: usize = 64 * MIB;

/// The contents of a file, apart from its byte-order mark.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TextFile {
    /// The encoding that its byte-order mark names, if it has one.
    marked: Option<&'static Encoding>,
    /// UTF-16 is held as UTF-8, and any other encoding as it is.
    body: Vec<u8>,
}

/// Opens a regular file. Reading anything else, such as a pipe, could wait for ever.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let metadata = std::fs::metadata(path)?;
    if metadata.is_dir() {
        return Err(io::Error::other("it is a folder"));
    }
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(path)
}

impl TextFile {
    /// Reads the file at `path`. Returns None if there is none.
    pub fn read(path: &Path) -> io::Result<Option<Self>> {
        let file = match open_regular(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let too_large = || io::Error::other("it is over the limit of 64 MiB");
        if file.metadata()?.len() > MAX_FILE_BYTES as u64 {
            return Err(too_large());
        }
        let bytes = read_limited(file, MAX_FILE_BYTES)?.ok_or_else(too_large)?;
        Self::from_bytes(bytes).map(Some)
    }

    fn from_bytes(mut body: Vec<u8>) -> io::Result<Self> {
        let Some((encoding, mark_length)) = Encoding::for_bom(&body) else {
            return Ok(Self { marked: None, body });
        };
        body.drain(..mark_length);
        if encoding != UTF_8 {
            let text = encoding.decode_without_bom_handling_and_without_replacement(&body);
            let text = text.ok_or_else(|| io::Error::other("it is not valid UTF-16"))?;
            body = text.into_owned().into_bytes();
        }
        Ok(Self {
            marked: Some(encoding),
            body,
        })
    }

    /// Returns the bytes of the text, which need not be UTF-8.
    pub fn body(&self) -> &[u8] {
        &self.body
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let Some(encoding) = self.marked else {
            return self.body.clone();
        };
        if encoding == UTF_8 {
            return ["\u{feff}".as_bytes(), &self.body].concat();
        }
        let text = format!("\u{feff}{}", String::from_utf8_lossy(&self.body));
        if encoding == UTF_16BE {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        }
    }

    /// Returns the file with `text` in place of its own, keeping its line endings and its
    /// byte-order mark.
    pub fn replaced(&self, mut text: &str) -> Self {
        if self.marked.is_some() {
            text = text.strip_prefix('\u{feff}').unwrap_or(text);
        }
        let is_cr = self.ends_lines_in_cr();
        Self {
            marked: self.marked,
            body: with_line_endings(text, &self.body, usual_ending(&self.body, is_cr), is_cr),
        }
    }

    /// Returns the file with `new` in place of `old`, and how often that occurred. An error is a
    /// message for the model.
    pub fn edited(&self, old: &str, new: &str, all: bool) -> Result<(Self, usize), String> {
        let is_utf_8 = std::str::from_utf8(&self.body).is_ok();
        if !is_utf_8 && !new.is_ascii() {
            return Err("it is not UTF-8, so `new` may hold only ASCII".into());
        }
        let is_cr = self.ends_lines_in_cr();
        let file_ending = usual_ending(&self.body, is_cr);
        let (text, needle) = self.find(old, all, is_cr)?;
        let starts = || memmem::find_iter(&text, &needle);
        let places = starts().count();
        let longest_new = new.len() + new.matches('\n').count();
        let kept = self.body.len() - places * needle.len();
        if places.saturating_mul(longest_new).saturating_add(kept) > MAX_FILE_BYTES {
            return Err("the result would be over the limit of 64 MiB".into());
        }
        let mut body = Vec::with_capacity(kept + places * new.len());
        let mut copied = 0;
        let mut copied_in_text = 0;
        for start in starts() {
            let start_in_body = self.advance(copied, start - copied_in_text);
            let range = start_in_body..self.advance(start_in_body, needle.len());
            if self.may_split_character(&range, is_utf_8) {
                return Err(
                    "it is not UTF-8, and `old` could be part of a longer character there; \
                    begin it after a space or at the start of a line, or convert the file"
                        .into(),
                );
            }
            let replaced = &self.body[range.clone()];
            let ending = usual_ending(replaced, is_cr).or(file_ending);
            body.extend(&self.body[copied..range.start]);
            body.extend(with_line_endings(new, replaced, ending, is_cr));
            copied = range.end;
            copied_in_text = start + needle.len();
        }
        body.extend(&self.body[copied..]);
        let marked = self.marked;
        Ok((Self { marked, body }, places))
    }

    pub fn holds(&self, old: &str) -> bool {
        self.find(old, true, self.ends_lines_in_cr()).is_ok()
    }

    /// Returns where the text is `length` bytes on from `start`, counting each CRLF as one.
    fn advance(&self, start: usize, length: usize) -> usize {
        let mut end = start + length;
        let mut at = start;
        while let Some(found) = memchr::memchr(b'\r', &self.body[at.min(end)..end]) {
            at += found + 1;
            end += usize::from(self.body.get(at) == Some(&b'\n'));
        }
        end
    }

    /// Fails unless `old` occurs as it must. Returns the text and `old`, with every line ending LF.
    fn find(&self, old: &str, all: bool, is_cr: bool) -> Result<(Vec<u8>, Vec<u8>), String> {
        if old.is_empty() {
            return Err("`old` is empty; give the text to replace".into());
        }
        let text = with_line_feeds(&self.body, is_cr);
        let needle = with_line_feeds(old.as_bytes(), is_cr);
        let finder = memmem::Finder::new(&needle);
        let Some(first) = finder.find(&text) else {
            let advice = if old.contains('\u{fffd}') {
                "`\u{fffd}` stands for bytes that are not UTF-8, so choose text without it"
            } else {
                "read the file again, and copy the text exactly, with its indentation"
            };
            return Err(format!("`old` does not occur in it; {advice}"));
        };
        // An occurrence that overlaps the first leaves the place in doubt too.
        if !all && finder.find(&text[first + 1..]).is_some() {
            return Err(format!(
                "`old` occurs {} times; include more of the text around it, or set `all`",
                finder.find_iter(&text).count().max(2)
            ));
        }
        Ok((text, needle))
    }

    /// Returns whether the bytes in `range` may belong to a wider character. UTF-16 and UTF-32 pad
    /// ASCII with zeros, and in Shift_JIS, GBK and Big5 a second byte can look like a letter.
    fn may_split_character(&self, range: &Range, is_utf_8: bool) -> bool {
        let before = self.body[..range.start].last();
        let may_be_second_byte = !is_utf_8
            && before.is_some_and(|byte| !byte.is_ascii())
            && self.body[range.start] >= b'@';
        may_be_second_byte || before == Some(&0) || self.body.get(range.end) == Some(&0)
    }

    fn ends_lines_in_cr(&self) -> bool {
        self.body.contains(&b'\r') && !self.body.contains(&b'\n')
    }
}

type Range = std::ops::Range<usize>;

/// Splits `text` into lines, each with its ending. A lone CR ends a line only if `is_cr`.
fn lines(mut text: &[u8], is_cr: bool) -> impl Iterator<Item = (&[u8], &'static [u8])> {
    std::iter::from_fn(move || {
        if text.is_empty() {
            return None;
        }
        let found = if is_cr {
            memchr::memchr2(b'\n', b'\r', text)
        } else {
            memchr::memchr(b'\n', text)
        };
        let (length, ending): (usize, &'static [u8]) = match found {
            None => (text.len(), b""),
            Some(at) if text[at..].starts_with(b"\r\n") => (at, b"\r\n"),
            Some(at) if text[at] == b'\r' => (at, b"\r"),
            Some(at) if text[..at].ends_with(b"\r") => (at - 1, b"\r\n"),
            Some(at) => (at, b"\n"),
        };
        let line = &text[..length];
        text = &text[length + ending.len()..];
        Some((line, ending))
    })
}

/// Returns `text` with every line ending as LF.
fn with_line_feeds(text: &[u8], is_cr: bool) -> Vec<u8> {
    let mut converted = Vec::with_capacity(text.len());
    for (line, ending) in lines(text, is_cr) {
        converted.extend(line);
        if !ending.is_empty() {
            converted.push(b'\n');
        }
    }
    converted
}

/// Returns the line ending that most lines of `text` have, if any line has one.
fn usual_ending(text: &[u8], is_cr: bool) -> Option<&'static [u8]> {
    if is_cr {
        return Some(b"\r");
    }
    let line_feeds = memchr::memchr_iter(b'\n', text).count();
    if line_feeds == 0 {
        return None;
    }
    let pairs = memmem::find_iter(text, b"\r\n").count();
    Some(if pairs * 2 > line_feeds {
        b"\r\n"
    } else {
        b"\n"
    })
}

/// Gives each line of `text` the ending that it has in `original`, and a new line the `usual` one.
fn with_line_endings(
    text: &str,
    original: &[u8],
    usual: Option<&'static [u8]>,
    is_cr: bool,
) -> Vec<u8> {
    let Some(usual) = usual else {
        return text.into();
    };
    let ended_lines = || lines(original, is_cr).filter(|(_, ending)| !ending.is_empty());
    let mut known: HashMap<&[u8], VecDeque<&[u8]>> = HashMap::new();
    if ended_lines().any(|(_, ending)| ending != usual) {
        for (line, ending) in ended_lines() {
            known.entry(line).or_default().push_back(ending);
        }
    }
    let mut converted = Vec::with_capacity(text.len());
    for (line, ending) in lines(text.as_bytes(), is_cr) {
        converted.extend(line);
        if !ending.is_empty() {
            let earlier = known.get_mut(line).and_then(VecDeque::pop_front);
            converted.extend(earlier.unwrap_or(usual));
        }
    }
    converted
}

#[cfg(test)]
mod tests {
    use super::TextFile;

    fn edit(bytes: &[u8], old: &str, new: &str, all: bool) -> Result<Vec<u8>, String> {
        let file = TextFile::from_bytes(bytes.to_vec()).unwrap();
        Ok(file.edited(old, new, all)?.0.to_bytes())
    }

    /// Draws lines from `alphabet`, with random endings from `endings`.
    fn noise(random: &mut fastrand::Rng, alphabet: &[u8], endings: &[&str]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for _ in 0..random.usize(0..40) {
            if random.usize(0..5) == 0 {
                bytes.extend(random.choice(endings).unwrap().bytes());
            } else {
                bytes.push(*random.choice(alphabet).unwrap());
            }
        }
        bytes
    }

    #[test]
    fn every_byte_outside_an_edit_is_unchanged() {
        let mut random = fastrand::Rng::with_seed(25);
        // `<` is kept for the text that is edited, so that it occurs once.
        let alphabet: Vec<u8> = (0..=255)
            .filter(|byte| !b"<\r\n\xfe\0".contains(byte))
            .collect();
        let kinds: [&[&str]; 4] = [&["\n"], &["\r\n"], &["\r"], &["\n", "\r\n", "\r"]];
        for _ in 0..5000 {
            let endings = *random.choice(&kinds).unwrap();
            let ending = *random.choice(&endings[..endings.len().min(2)]).unwrap();
            let mark = *random.choice(&["", "\u{feff}"]).unwrap();
            let before = [mark.as_bytes(), &noise(&mut random, &alphabet, endings)].concat();
            let after = noise(&mut random, &alphabet, endings);
            let old = format!("<{}\n<{}", random.u32(..), random.u32(..));
            let new = String::from_utf8(noise(&mut random, b"abc <", &["\n"])).unwrap();
            let around =
                |text: &str| [&before, text.replace('\n', ending).as_bytes(), &after].concat();

            assert_eq!(edit(&around(&old), &old, &new, false), Ok(around(&new)));
        }
    }

    #[test]
    fn an_edit_that_begins_or_ends_at_a_line_break_splits_no_crlf() {
        let file = b"a\r\nb\r\nc\r\n";
        assert_eq!(edit(file, "\nb", "", false).unwrap(), b"a\r\nc\r\n");
        assert_eq!(edit(file, "b\n", "", false).unwrap(), b"a\r\nc\r\n");
        assert_eq!(
            edit(file, "b", "x\ny", false).unwrap(),
            b"a\r\nx\r\ny\r\nc\r\n"
        );
        assert_eq!(edit(file, "\r\n", ";", true).unwrap(), b"a;b;c;");
    }

    #[test]
    fn a_place_in_doubt_is_refused() {
        assert!(
            edit(b"aaa", "aa", "b", false)
                .unwrap_err()
                .contains("2 times")
        );
        assert!(edit(b"a", "", "b", true).unwrap_err().contains("empty"));
        assert!(
            edit(b"n\xe3o x", "x", "é", false)
                .unwrap_err()
                .contains("ASCII")
        );
    }

    #[test]
    fn no_edit_splits_a_character_of_another_encoding() {
        let shift_jis = b"\x95\\ C:\\a";
        for (file, old) in [(&shift_jis[..], "\\"), (b"a\0=\x001\0", "1")] {
            assert!(
                edit(file, old, "//", true)
                    .unwrap_err()
                    .contains("longer character")
            );
        }
        assert_eq!(edit(shift_jis, ":\\", ":/", true).unwrap(), b"\x95\\ C:/a");
    }

    #[test]
    fn utf_16_stays_utf_16() {
        let encode = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
        let edited = edit(&encode("\u{feff}não\r\nx\r\n"), "o\nx", "o\n😀", false);
        assert_eq!(edited.unwrap(), encode("\u{feff}não\r\n😀\r\n"));
    }

    #[test]
    fn lines_that_a_write_keeps_also_keep_their_endings() {
        let file = TextFile::from_bytes(b"a\r\nb\nc\r\n".to_vec()).unwrap();
        assert_eq!(
            file.replaced("a\nnew\nb\nc").to_bytes(),
            b"a\r\nnew\r\nb\nc"
        );
    }
}
