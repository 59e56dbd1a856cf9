//! The notes that stand for text which a model is not given, and how to recognise them.

use crate::config::tools::Builtin;
use crate::text::count;

/// The id under which `read_output` opens the conversation itself.
pub const EARLIER: &str = "earlier";
/// Stands for the images of a result that is cut.
pub const IMAGES_LEFT_OUT: &str = "[Its images are left out, to fit the context window.]";

const CONTINUATION: &str = "[… there is more; go on with ";
const FOLDED: &str = "[Left out of this conversation, to fit the context window: ";
/// What stands before and after the number in each note.
const SHAPES: [(&str, &str); 5] = [
    ("[… ", " bytes left out"),
    ("[… ", " earlier states of the next line left out"),
    ("[… there is more; go on with from_line ", " "),
    ("[This result of ", " bytes is left out"),
    (FOLDED, " earlier message"),
];

/// Returns the start of the first of our notes in `text`.
pub fn find(text: &str) -> Option<&str> {
    for (before, after) in SHAPES {
        for (start, _) in text.match_indices(before) {
            let rest = &text[start + before.len()..];
            let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
            if digits > 0 && rest[digits..].starts_with(after) {
                return Some(text[start..start + before.len() + digits + after.len()].trim_end());
            }
        }
    }
    None
}

/// Writes the note for the middle of an output, which can be read back if `call` is given.
pub fn cut(left_out: usize, line_count: Option<u64>, call: Option<&str>) -> String {
    let Some(id) = call else {
        return format!("[… {left_out} bytes left out …]");
    };
    let whole =
        line_count.map(|lines| format!(", of an output of {}", count(lines as usize, "line")));
    format!(
        "[… {left_out} bytes left out{}. To search or read them, {} …]",
        whole.unwrap_or_default(),
        read_back(id)
    )
}

pub fn redrawn(left_out: usize) -> String {
    format!("[… {left_out} earlier states of the next line left out …]")
}

/// Writes the note that ends a page. `inputs` say where the next begins.
pub fn continuation(inputs: &str) -> String {
    format!("{CONTINUATION}{inputs} …]")
}

/// Returns a page without the note that ends it.
pub fn without_continuation(page: &str) -> &str {
    page.rfind(CONTINUATION).map_or(page, |at| &page[..at])
}

/// Writes the note for an old result, which can be read back if `call` is given.
pub fn elided(length: usize, call: Option<&str>) -> String {
    let note = format!("[This result of {length} bytes is left out, to fit the context window.");
    match call {
        Some(id) => format!("{note} To read it, {}.]", read_back(id)),
        None => format!("{note}]"),
    }
}

/// Writes the note for the oldest messages.
pub fn folded(messages: usize, can_read_back: bool) -> String {
    let note = format!("{FOLDED}{}.", count(messages, "earlier message"));
    if can_read_back {
        format!("{note} To read that, {}.]", read_back(EARLIER))
    } else {
        format!("{note}]")
    }
}

fn read_back(id: &str) -> String {
    format!("use {} with call \"{id}\"", Builtin::ReadOutput.name())
}

#[cfg(test)]
mod tests {
    use super::{continuation, cut, elided, find, folded, redrawn};

    #[test]
    fn every_note_is_found_and_talk_of_one_is_not() {
        for note in [
            cut(5, None, None),
            cut(5, Some(2), Some("id")),
            redrawn(3),
            continuation("from_line 7"),
            continuation("from_line 7 and from_byte 9"),
            elided(900, Some("id")),
            folded(1, true),
        ] {
            assert!(find(&format!("a\n{note}\nb")).is_some(), "{note}");
        }
        assert_eq!(find("[… N bytes left out …] or [… 5 more …]"), None);
    }
}
