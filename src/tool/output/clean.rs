//! Turns output that was meant for a terminal into the text that a person would have seen.

use anstyle_parse::{DefaultCharAccumulator, Parser, Perform};

const ESCAPE: char = '\x1b';
/// A longer line is passed on before it ends, and can no longer be redrawn.
const LONGEST_HELD_LINE: usize = 64 * 1024;
/// A sequence that is longer was never closed. The parser would keep all of it in memory.
const LONGEST_SEQUENCE: usize = 64 * 1024;

/// Drops colour and cursor codes, and keeps only the last state of a line that is redrawn with
/// `\r`. CRLF stays.
#[derive(Default)]
pub struct Cleaner {
    /// Only there while a sequence may be open.
    parser: Option<Box<Parser<DefaultCharAccumulator>>>,
    /// How many bytes the parser has taken since it last gave any back.
    swallowed: usize,
    /// The line that has not ended yet.
    line: String,
    after_return: bool,
}

/// Collects what is not part of a sequence.
struct Plain<'a>(&'a mut String);

impl Perform for Plain<'_> {
    fn print(&mut self, c: char) {
        self.0.push(c);
    }

    fn execute(&mut self, byte: u8) {
        self.0.push(byte.into());
    }
}

/// Cleans a whole text.
pub fn clean(text: &str) -> String {
    let mut cleaner = Cleaner::default();
    let mut cleaned = String::new();
    cleaner.push(text, &mut cleaned);
    cleaner.finish(&mut cleaned);
    cleaned
}

impl Cleaner {
    /// Adds `text`, and appends to `cleaned` the lines that are now settled.
    pub fn push(&mut self, text: &str, cleaned: &mut String) {
        if self.parser.is_none() && !text.contains(ESCAPE) {
            return self.push_without_codes(text, cleaned);
        }
        let mut plain = String::with_capacity(text.len());
        for c in text.chars() {
            self.parse(c, &mut plain);
        }
        self.push_without_codes(&plain, cleaned);
    }

    /// Ends the text, and appends its last line to `cleaned`.
    pub fn finish(&mut self, cleaned: &mut String) {
        cleaned.push_str(&std::mem::take(&mut self.line));
    }

    /// The line that has not ended yet, as it now stands.
    pub fn open_line(&self) -> &str {
        &self.line
    }

    /// Appends `c` to `plain`, unless it is part of a sequence.
    fn parse(&mut self, c: char, plain: &mut String) {
        // A sequence that is never closed must not swallow the rest of the output.
        if c == '\n' || self.swallowed >= LONGEST_SEQUENCE {
            self.parser = None;
            self.swallowed = 0;
        }
        if self.parser.is_none() && c != ESCAPE {
            plain.push(c);
            return;
        }
        let length_before = plain.len();
        let parser = self.parser.get_or_insert_default();
        for byte in c.encode_utf8(&mut [0; 4]).bytes() {
            parser.advance(&mut Plain(plain), byte);
        }
        if plain.len() == length_before {
            self.swallowed += c.len_utf8();
        } else {
            self.swallowed = 0;
        }
    }

    fn push_without_codes(&mut self, text: &str, cleaned: &mut String) {
        for (index, stretch) in text.split('\r').enumerate() {
            self.after_return |= index > 0;
            if stretch.is_empty() {
                continue;
            }
            if std::mem::take(&mut self.after_return) {
                if stretch.starts_with('\n') {
                    self.line.push('\r');
                } else {
                    self.line.clear();
                }
            }
            let (ended, open) = stretch.split_at(stretch.rfind('\n').map_or(0, |at| at + 1));
            if !ended.is_empty() || self.line.len() > LONGEST_HELD_LINE {
                cleaned.push_str(&self.line);
                cleaned.push_str(ended);
                self.line.clear();
            }
            self.line.push_str(open);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Cleaner, LONGEST_SEQUENCE, clean};

    #[test]
    fn a_sequence_that_never_ends_is_given_up() {
        let printed = format!("\x1b]{}the rest", "x".repeat(LONGEST_SEQUENCE - 2));
        assert_eq!(clean(&printed), "the rest");
    }

    #[test]
    fn text_is_cleaned_alike_wherever_it_is_split() {
        for (printed, seen) in [
            ("\x1b[1;31mred\x1b[0m é\n", "red é\n"),
            ("\x1b[2K\r1%\x1b[2K\r99%\ndone", "99%\ndone"),
            ("a,b\r\n1,2\r\n", "a,b\r\n1,2\r\n"),
            ("last frame\r", "last frame"),
            ("\x1b]8;;https://x.test\x1b\\link\x1b]8;;\x1b\\", "link"),
            ("\x1b]0;never closed\nnext\n", "\nnext\n"),
            ("\x1b[0ma\x1fb\tc", "a\x1fb\tc"),
        ] {
            for (at, _) in printed.char_indices() {
                let mut cleaner = Cleaner::default();
                let mut cleaned = String::new();
                cleaner.push(&printed[..at], &mut cleaned);
                cleaner.push(&printed[at..], &mut cleaned);
                cleaner.finish(&mut cleaned);
                assert_eq!(cleaned, seen, "{printed:?} split at {at}");
            }
        }
    }
}
