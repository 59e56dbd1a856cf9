//! Turns output that was meant for a terminal into the text that a person would have seen.

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

use super::notes;

/// Begins a sequence. Once those are removed, it marks where one erased the line.
const ESCAPE: char = '\x1b';
/// The longest line that is buffered in case it is redrawn.
const MAX_BUFFERED_LINE_BYTES: usize = 64 * 1024;
/// The length at which a sequence is taken to be unterminated. The parser would keep all of it in
/// memory.
const MAX_SEQUENCE_BYTES: usize = 64 * 1024;

/// Drops colour and cursor codes, and keeps only the last state of a progress bar. Any other
/// carriage return stays, since it may end a line of a file.
#[derive(Default)]
pub struct Cleaner {
    /// Only there while a sequence may be open.
    parser: Option<Box<Parser<DefaultCharAccumulator>>>,
    /// How many bytes the parser has taken since it last gave any back.
    swallowed: usize,
    /// The line that has not ended yet.
    line: String,
    /// How many states of that line are gone with no proof that they were a progress bar.
    doubtful_states: usize,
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

    fn csi_dispatch(&mut self, _: &Params, _: &[u8], _: bool, action: u8) {
        if action == b'K' {
            self.0.push(ESCAPE);
        }
    }
}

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
        let line = std::mem::take(&mut self.line);
        // With no line feed to end it, it may be a whole file whose lines end in CR.
        self.settle(&line, line.starts_with('\r'), cleaned);
    }

    /// Returns the latest state of the line that has not ended yet.
    pub fn open_line(&self) -> String {
        let latest = states(&self.line).next_back();
        latest.unwrap_or_default().replace(ESCAPE, "")
    }

    /// Appends `c` to `plain`, unless it is part of a sequence.
    fn parse(&mut self, c: char, plain: &mut String) {
        // A sequence that is never closed must not swallow the rest of the output.
        if c == '\n' || self.swallowed >= MAX_SEQUENCE_BYTES {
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
        let (mut ended, open) = text.split_at(text.rfind('\n').map_or(0, |at| at + 1));
        while let Some((first, rest)) = ended.split_once('\n') {
            let line = std::mem::take(&mut self.line) + first;
            self.settle(line.strip_suffix('\r').unwrap_or(&line), true, cleaned);
            cleaned.push_str(if line.ends_with('\r') { "\r\n" } else { "\n" });
            // Most lines need no work, and are copied together.
            let special = memchr::memchr2(b'\r', ESCAPE as u8, rest.as_bytes());
            let plain = &rest[..special.unwrap_or(rest.len())];
            let plain_length = plain.rfind('\n').map_or(0, |at| at + 1);
            cleaned.push_str(&rest[..plain_length]);
            ended = &rest[plain_length..];
        }
        self.line.push_str(open);
        if self.line.len() > MAX_BUFFERED_LINE_BYTES {
            self.shorten_open_line(cleaned);
        }
    }

    /// Drops the early states of a long progress bar, or else passes the line on as it is.
    fn shorten_open_line(&mut self, cleaned: &mut String) {
        let line = std::mem::take(&mut self.line);
        let last_state = line.trim_end_matches(['\r', ESCAPE]).rfind('\r');
        if let Some(at) = last_state
            && line.len() - at < MAX_BUFFERED_LINE_BYTES
            && self.collapses(&line, line.starts_with('\r'))
        {
            self.line = line[at..].to_owned();
        } else {
            cleaned.push_str(&line.replace(ESCAPE, ""));
        }
    }

    /// Appends a whole line, or its last state if it was redrawn.
    fn settle(&mut self, line: &str, may_be_redrawn: bool, cleaned: &mut String) {
        let is_collapsed = self.collapses(line, may_be_redrawn);
        if self.doubtful_states > 0 {
            cleaned.push_str(&notes::redrawn(std::mem::take(&mut self.doubtful_states)));
            cleaned.push('\n');
        }
        let kept = if is_collapsed {
            states(line).next_back().unwrap_or_default()
        } else {
            line
        };
        cleaned.extend(kept.split(ESCAPE));
    }

    /// Decides whether only the last state of `line` is wanted. A line that is erased or shows
    /// percentages is a progress bar. One whose states merely look alike collapses if it
    /// `may_be_redrawn`, and then the model is told.
    fn collapses(&mut self, line: &str, may_be_redrawn: bool) -> bool {
        if !line.contains('\r') {
            return false;
        }
        let states: Vec<_> = states(line).collect();
        if line.contains(ESCAPE) || states.len() < 2 {
            return true;
        }
        let percentages = states.iter().filter(|state| shows_percentage(state));
        if percentages.count() * 2 > states.len() && look_alike(&states) {
            return true;
        }
        if may_be_redrawn && look_alike(&states) {
            self.doubtful_states += states.len() - 1;
            return true;
        }
        false
    }
}

/// Splits a line at its carriage returns, leaving out the parts that show nothing.
fn states(line: &str) -> impl DoubleEndedIterator<Item = &str> {
    line.split('\r')
        .filter(|state| state.contains(|c| c != ESCAPE))
}

/// Returns whether most states have the same letters as the one before.
fn look_alike(states: &[&str]) -> bool {
    let letters = |state: &str| String::from_iter(state.chars().filter(|c| c.is_alphabetic()));
    let alike = states
        .windows(2)
        .filter(|pair| letters(pair[0]) == letters(pair[1]));
    alike.count() * 2 >= states.len() - 1
}

/// Returns whether a state has a percentage, and is not a row of a table.
fn shows_percentage(state: &str) -> bool {
    state.contains('%') && !state.replace(", ", "").contains([',', ';', '\t'])
}

#[cfg(test)]
mod tests {
    use super::{Cleaner, MAX_SEQUENCE_BYTES, clean};

    #[test]
    fn a_long_file_with_cr_endings_is_whole_and_a_long_bar_is_not() {
        let push_all = |line: fn(u32) -> String| {
            let mut cleaner = Cleaner::default();
            let mut cleaned = String::new();
            for n in 0..50_000 {
                cleaner.push(&line(n), &mut cleaned);
            }
            cleaner.finish(&mut cleaned);
            cleaned
        };
        let row = |n| format!("row {n}\r");
        assert!(push_all(row) == String::from_iter((0..50_000).map(row)));
        assert_eq!(
            push_all(|n| format!("\r{n} of all, 5%")),
            "49999 of all, 5%"
        );
    }

    #[test]
    fn a_sequence_that_never_ends_is_given_up() {
        let printed = format!("\x1b]{}the rest", "x".repeat(MAX_SEQUENCE_BYTES - 2));
        assert_eq!(clean(&printed), "the rest");
    }

    #[test]
    fn text_is_cleaned_alike_wherever_it_is_split() {
        for (printed, seen) in [
            ("\x1b[1;31mred\x1b[0m é\n", "red é\n"),
            ("\x1b[2K\r1%\x1b[2K\r99%\ndone", "99%\ndone"),
            ("a,b\r\n1,2\r\n", "a,b\r\n1,2\r\n"),
            ("last frame\r", "last frame"),
            ("saved 10%\rsaved 60%\rsaved 100%\nok", "saved 100%\nok"),
            ("name,age\rAda,36\rBo,41\r", "name,age\rAda,36\rBo,41\r"),
            ("2020,5%\r2021,6%\r2022,7%", "2020,5%\r2021,6%\r2022,7%"),
            ("1,\"two\rlines\"\n", "1,\"two\rlines\"\n"),
            (
                "part 1\rpart 2\rpart 3\n",
                "[… 2 earlier states of the next line left out …]\npart 3\n",
            ),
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
