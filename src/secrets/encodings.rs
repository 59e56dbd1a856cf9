//! The forms in which programs print a value that they have encoded.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::values::MIN_DISTINCTIVE_LENGTH;
use crate::text::{percent_encoded, percent_encoded_path};

/// Returns `text` as it is, and then as it is encoded in JSON, URLs and base64. Forms may
/// repeat.
pub fn encodings(text: &str) -> Vec<String> {
    let in_json = json_escaped(text);
    // A shell prints `$` like this between double quotes.
    let in_shell = in_json.replace('$', "\\$").replace('`', "\\`");
    let in_python = with_unicode_escapes(&in_json);
    let in_php = in_python.replace('/', "\\/");
    let mut all = vec![text.to_owned(), in_python, in_shell, in_json, in_php];
    all.extend(in_urls(text));
    if text.len() >= MIN_DISTINCTIVE_LENGTH {
        all.extend((0..3).map(|offset| in_base64(text, offset)));
    }
    all
}

/// Returns `text` as it is written between the quotes of a JSON string.
pub fn json_escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Writes all but ASCII as `\uXXXX`, as Python's JSON does.
fn with_unicode_escapes(text: &str) -> String {
    let mut escaped = String::new();
    for unit in text.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => escaped.push(byte.into()),
            _ => escaped += &format!("\\u{unit:04x}"),
        }
    }
    escaped
}

/// Returns the ways in which common programs percent-encode `text`.
fn in_urls(text: &str) -> Vec<String> {
    let whole = percent_encoded(text);
    let in_form = whole.replace("%20", "+");
    let mut in_javascript = whole.clone();
    for kept in ["!", "'", "(", ")", "*"] {
        in_javascript = in_javascript.replace(&percent_encoded(kept), kept);
    }
    let in_curl = with_lower_case_escapes(&in_form);
    vec![
        whole,
        in_form,
        in_javascript,
        in_curl,
        percent_encoded_path(text),
    ]
}

fn with_lower_case_escapes(encoded: &str) -> String {
    let mut lowered = encoded.to_owned();
    for (at, _) in encoded.match_indices('%') {
        lowered[at..at + 3].make_ascii_lowercase();
    }
    lowered
}

/// Returns the base64 characters that depend only on `text`, when it begins `offset` bytes into a
/// group of three, as it may after `user:`.
fn in_base64(text: &str, offset: usize) -> String {
    let bytes = [&[0; 2][..offset], text.as_bytes()].concat();
    let first = (offset * 8).div_ceil(6);
    let end = bytes.len() * 8 / 6;
    BASE64_STANDARD.encode(bytes)[first..end].to_owned()
}
