//! Small pure functions on text, above all those that make it safe to show.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind};
use sha2::{Digest, Sha256};
use unicode_width::UnicodeWidthChar;

pub const MIB: usize = 1 << 20;

/// Runs of spaces longer than this could push part of a command out of sight.
const MAX_CONSECUTIVE_SPACES: usize = 12;
/// More marks than this on one character could cover other rows. Burmese and Hebrew reach five.
const MAX_COMBINING_MARKS: usize = 6;
/// Characters that can hide or reorder text. The last few look blank, but have no Unicode property
/// that says so.
const INVISIBLE: &str = concat!(
    r"[\p{Control}\p{Format}\p{Default_Ignorable_Code_Point}\p{White_Space}",
    r"\u{2800}\u{fffc}\u{13441}\u{13442}\u{16fe4}\u{1d159}]",
);
const RESERVED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED_IN_URL.remove(b'/');

/// The result of decoding bytes as text.
pub struct Decoded<'a> {
    pub text: Cow<'a, str>,
    /// Some bytes were not valid, and were replaced.
    pub had_errors: bool,
}

/// Decodes UTF-8, or the encoding that a byte-order mark names.
pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(bytes);
    Decoded { text, had_errors }
}

/// Decodes as `decode` does, a piece at a time.
pub struct StreamDecoder {
    decoder: encoding_rs::Decoder,
    text: String,
}

impl StreamDecoder {
    pub fn new(encoding: &'static encoding_rs::Encoding) -> Self {
        Self {
            decoder: encoding.new_decoder(),
            text: String::new(),
        }
    }

    /// Returns the text that `bytes` complete.
    pub fn push(&mut self, bytes: &[u8]) -> &str {
        self.decode(bytes, false)
    }

    /// Returns a replacement character if the input ended in the middle of a character.
    pub fn finish(&mut self) -> &str {
        self.decode(&[], true)
    }

    pub fn decode(&mut self, bytes: &[u8], is_last: bool) -> &str {
        self.text.clear();
        self.text.reserve(
            self.decoder
                .max_utf8_buffer_length(bytes.len())
                .unwrap_or_default(),
        );
        let _ = self
            .decoder
            .decode_to_string(bytes, &mut self.text, is_last);
        &self.text
    }
}

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)
}

/// Percent-encodes all that has a meaning in a URL.
pub fn percent_encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED_IN_URL).to_string()
}

/// Percent-encodes as [`percent_encoded`] does, but keeps `/`.
pub fn percent_encoded_path(text: &str) -> String {
    utf8_percent_encode(text, RESERVED_IN_PATH).to_string()
}

/// Returns whether `c` is a control character that a terminal would act on.
fn is_terminal_control(c: char) -> bool {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    (c.is_control() && c != '\n' && c != '\t') || reorders_text
}

/// Replaces terminal control characters with their names. Newlines and tabs are kept, and carriage
/// returns are dropped.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    if !text.contains(is_terminal_control) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if !is_terminal_control(c) {
            shown.push(c);
        } else if c != '\r' {
            shown.push_str(&name_of(c));
        }
    }
    shown.into()
}

/// Escapes terminal control characters in JSON text, without changing its value.
pub fn escaped_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if is_terminal_control(c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Returns one line in which every character of `text` can be seen.
///
/// Letters and combining marks of every script stay as written, up to `MAX_COMBINING_MARKS` marks
/// in a row.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    let mut marks = 0;
    while let Some(c) = chars.next() {
        if c.width() == Some(0) {
            marks += 1;
        } else {
            marks = 0;
        }
        if marks <= MAX_COMBINING_MARKS && !is_invisible(c) {
            shown.push(c);
            continue;
        }
        let mut count = 1;
        while chars.next_if_eq(&c).is_some() {
            count += 1;
        }
        shown += &match (c, count) {
            (' ', ..=MAX_CONSECUTIVE_SPACES) => " ".repeat(count),
            (' ', _) => format!("⟨{count} spaces⟩"),
            (_, 1) => name_of(c),
            _ => name_of(c).replace('⟩', &format!("×{count}⟩")),
        };
    }
    shown
}

/// The [`INVISIBLE`] table is built on first use, and never for ASCII.
fn is_invisible(c: char) -> bool {
    static TABLE: LazyLock<ClassUnicode> =
        LazyLock::new(
            || match regex_syntax::parse(INVISIBLE).map(Hir::into_kind) {
                Ok(HirKind::Class(Class::Unicode(class))) => class,
                _ => unreachable!("INVISIBLE is a class of characters"),
            },
        );
    if c.is_ascii() {
        return !c.is_ascii_graphic();
    }
    let ranges = TABLE.ranges();
    let at = ranges.partition_point(|range| range.end() < c);
    ranges.get(at).is_some_and(|range| range.start() <= c)
}

fn name_of(c: char) -> String {
    match c {
        '\n' => "⟨LF⟩".into(),
        '\r' => "⟨CR⟩".into(),
        '\t' => "⟨TAB⟩".into(),
        '\x1b' => "⟨ESC⟩".into(),
        _ => format!("⟨U+{:04X}⟩", u32::from(c)),
    }
}

/// Returns at most `columns` columns of `text`, ending in `…` if some was left out.
pub fn clip(text: &str, columns: usize) -> Cow<'_, str> {
    let mut used = 0;
    let mut end_before_ellipsis = 0;
    for (at, c) in text.char_indices() {
        if used < columns {
            end_before_ellipsis = at;
        }
        used += c.width().unwrap_or(1);
        if used > columns {
            return format!("{}…", &text[..end_before_ellipsis]).into();
        }
    }
    text.into()
}

/// Returns the start of `text`: at most `bytes` bytes, of whole characters.
pub fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Returns the end of `text`: at most `bytes` bytes, of whole characters.
pub fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Quotes `text` as one shell word, if it needs quotes.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=./:,@%".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        text.into()
    } else {
        single_quoted(text).into()
    }
}

static PROGRAM: std::sync::OnceLock<String> = std::sync::OnceLock::new();

/// Returns the start of a command that the user is told to run. After `-C` it names the folder,
/// since their shell is not there.
pub fn program() -> &'static str {
    PROGRAM.get().map_or("atlas-tools", String::as_str)
}

pub fn name_folder_in_hints(folder: &str) {
    let _ = PROGRAM.set(format!("atlas-tools -C {}", shell_word(folder)));
}

pub fn shell_words(words: &[String]) -> String {
    let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
    words.join(" ")
}

/// Quotes `text` unconditionally, so that a shell never reads it as a keyword or an assignment.
pub fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Returns the candidates that look like `word`, best first.
pub fn similar<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let word = clip(word, 200);
    let mut near = Vec::new();
    for candidate in candidates {
        let score = strsim::jaro_winkler(&word, candidate);
        if score > 0.75 {
            near.push((score, candidate));
        }
    }
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    near.into_iter().map(|(_, candidate)| candidate).collect()
}

/// Returns a "did you mean" hint for a misspelt `word`, or else a list of the choices.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let all: Vec<_> = candidates.into_iter().collect();
    match similar(word, all.iter().copied()).first() {
        Some(near) => format!("did you mean `{near}`?"),
        None if all.is_empty() => "there are none to choose from".into(),
        None => format!("expected one of: {}", clip(&all.join(", "), 400)),
    }
}

/// Formats a number with its noun, as in "1 tool" or "2 tools".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Returns the SHA-256 digest in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    let mut hex = String::with_capacity(64);
    for byte in Sha256::digest(bytes) {
        let _ = write!(hex, "{byte:02x}");
    }
    hex
}

/// Returns the first 128 bits of the SHA-256 digest, which saves memory in large sets.
pub fn digest_bits(bytes: impl AsRef<[u8]>) -> u128 {
    let mut half = [0; 16];
    half.copy_from_slice(&Sha256::digest(bytes)[..16]);
    u128::from_be_bytes(half)
}

#[cfg(test)]
mod tests {
    use super::{clip, escape_controls, visible};

    #[test]
    fn prose_keeps_its_scripts_and_loses_its_control_sequences() {
        assert_eq!(
            escape_controls("Ọ̀yọ́ 👩‍💻\r\n\x1b[2J\u{9b}\u{202e}"),
            "Ọ̀yọ́ 👩‍💻\n⟨ESC⟩[2J⟨U+009B⟩⟨U+202E⟩"
        );
    }

    #[test]
    fn nothing_hides_in_a_visible_line() {
        let padded = format!("ls{}rm\n\n\n\u{200b}\u{3164}é", " ".repeat(500));
        assert_eq!(visible(&padded), "ls⟨500 spaces⟩rm⟨LF×3⟩⟨U+200B⟩⟨U+3164⟩é");
    }

    #[test]
    fn a_visible_line_keeps_the_marks_of_every_script() {
        for text in [
            "नमस्ते ज़िंदगी",
            "ที่นี่ น้ำ",
            "வணக்கம்",
            "မြွှို့ ကျွန်ုပ်",
            "བསྒྲུབས",
            "ខ្ញុំ",
            "مُحَمَّد",
            "בְּרֵאשִׁ֖ית",
            "Vie\u{323}\u{302}t",
            "\u{1112}\u{1161}\u{11ab} か\u{3099}",
            "東京 👍🏽",
        ] {
            assert_eq!(visible(text), text);
        }
    }

    #[test]
    fn a_visible_line_names_what_can_hide_or_reorder_text() {
        let controls = "\0\u{7f}\u{85}\u{9b}";
        let formats = "\u{ad}\u{61c}\u{200d}\u{200f}\u{202e}\u{2066}\u{feff}\u{fff9}\u{e0041}";
        let ignorable = "\u{34f}\u{115f}\u{17b4}\u{180b}\u{2065}\u{fe0f}\u{ffa0}\u{e0100}";
        let blanks = "\u{a0}\u{2003}\u{2028}\u{3000}\u{2800}\u{fffc}\u{1d159}";
        for c in [controls, formats, ignorable, blanks].concat().chars() {
            let expected = format!("a⟨U+{:04X}⟩b", u32::from(c));
            assert_eq!(visible(&format!("a{c}b")), expected);
        }
    }

    #[test]
    fn a_visible_line_names_the_top_of_a_pile_of_marks() {
        let tone = "\u{e49}";
        assert_eq!(
            visible(&format!("ก{}ก{tone}", tone.repeat(100))),
            format!("ก{}⟨U+0E49×94⟩ก{tone}", tone.repeat(6))
        );
        let accents = "\u{301}\u{20dd}";
        assert_eq!(
            visible(&format!("a{}", accents.repeat(4))),
            format!("a{}⟨U+0301⟩⟨U+20DD⟩", accents.repeat(3))
        );
    }

    #[test]
    fn clipping_counts_columns() {
        assert_eq!(clip("東京都", 5), "東京…");
        assert_eq!(clip("東京都", 6), "東京都");
        assert_eq!(clip("abcd", 3), "ab…");
    }
}
