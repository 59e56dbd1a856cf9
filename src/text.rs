//! Small pure functions on text, above all those that make it safe to show.

use std::borrow::Cow;

use sha2::{Digest, Sha256};
use unicode_width::UnicodeWidthChar;

pub const MIB: usize = 1 << 20;

/// Runs of spaces longer than this could push part of a command out of sight.
const LONGEST_PADDING: usize = 12;

/// Whether a terminal would take `c` as an order, and not as text.
fn steers(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Prose that cannot steer a terminal. Lines, tabs, emoji and every script stay as they are.
pub fn escape_controls(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars().filter(|&c| c != '\r') {
        if steers(c) {
            shown.push_str(&name_of(c))
        } else {
            shown.push(c)
        }
    }
    shown.into()
}

/// The same JSON value, spelt so that it cannot steer a terminal.
pub fn escaped_json(json: &str) -> String {
    json.chars()
        .map(|c| {
            if steers(c) {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.into()
            }
        })
        .collect()
}

/// One line in which every character of `text` can be seen.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        if c != ' ' && !is_invisible(c) {
            shown.push(c);
            continue;
        }
        let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
        shown += &match (c, count) {
            (' ', ..=LONGEST_PADDING) => " ".repeat(count),
            (' ', _) => format!("⟨{count} spaces⟩"),
            (_, 1) => name_of(c),
            _ => name_of(c).replace('⟩', &format!("×{count}⟩")),
        };
    }
    shown
}

fn is_invisible(c: char) -> bool {
    let blank = matches!(
        c,
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{2800}' | '\u{3164}' | '\u{ffa0}' | '\u{fff9}'
            ..='\u{fffc}'
    );
    let accent = c.is_alphabetic() || ('\u{300}'..='\u{36f}').contains(&c);
    blank || c.is_control() || c.is_whitespace() || (c.width() == Some(0) && !accent)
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

/// At most `columns` columns of `text`, ending in `…` if some was left out.
pub fn clip(text: &str, columns: usize) -> Cow<'_, str> {
    let (mut used, mut fits) = (0, 0);
    for (at, c) in text.char_indices() {
        if used < columns {
            fits = at;
        }
        used += c.width().unwrap_or(1);
        if used > columns {
            return format!("{}…", &text[..fits]).into();
        }
    }
    text.into()
}

/// `text` as one shell word that a person can paste.
pub fn shell_word(text: &str) -> Cow<'_, str> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-+=./:,@%".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        text.into()
    } else {
        single_quoted(text).into()
    }
}

/// Always quoted, unlike `shlex`'s words, so that it is never a keyword or an assignment.
pub fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)
}

/// The candidates that look like `word`, best first.
pub fn similar<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let word = clip(word, 200);
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, candidate), candidate));
    let mut near: Vec<_> = scored.filter(|(score, _)| *score > 0.75).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    near.into_iter().map(|(_, candidate)| candidate).collect()
}

/// The likeliest meaning of a misspelt `word`, or else the choices.
pub fn suggest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let all: Vec<_> = candidates.into_iter().collect();
    match similar(word, all.iter().copied()).first() {
        Some(near) => format!("did you mean `{near}`?"),
        None if all.is_empty() => "there are none to choose from".into(),
        None => format!("expected one of: {}", clip(&all.join(", "), 400)),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// SHA-256, in hexadecimal.
pub fn digest(bytes: impl AsRef<[u8]>) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// Half of a SHA-256, for large sets.
pub fn digest_bits(bytes: impl AsRef<[u8]>) -> u128 {
    Sha256::digest(bytes)
        .iter()
        .take(16)
        .fold(0, |bits, &byte| bits << 8 | u128::from(byte))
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
    fn clipping_counts_columns() {
        assert_eq!(
            [clip("東京都", 5), clip("東京都", 6), clip("abcd", 3)],
            ["東京…", "東京都", "ab…"]
        );
    }
}
