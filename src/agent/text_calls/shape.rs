//! Recognises a call in a notation that is not read, by its shape alone.

use serde_json::Value;

use super::parse::{trailing_json, without_closing_fence};
use crate::text::tail;
use crate::tool::{Tool, Toolbox};

/// A tool with no required input is easily named by chance, as `now` is in `<b>now</b>`. Its name
/// counts only near one of these.
const CALL_WORDS: [&str; 6] = ["tool", "function", "invoke", "call", "action", "name"];
/// How much markup may stand before a name on its line.
const MAX_LEAD_BYTES: usize = 200;

/// Returns the tool that `text` ends by calling, and where the markup begins.
pub fn called_tool<'a>(text: &str, toolbox: &'a Toolbox) -> Option<(&'a Tool, usize)> {
    if let Some((start, json)) = trailing_json(text) {
        if let Some(tool) = called_in_json(&json.value(), toolbox) {
            return Some((tool, start));
        }
        if text[..start].trim().is_empty() {
            return None;
        }
    }
    let text = without_closing_fence(text);
    if !text.ends_with(['>', ']', '}']) {
        return None;
    }
    let words = standalone_words(text);
    let mut tried = Vec::new();
    for (index, &(at, word)) in words.iter().enumerate() {
        let Some(tool) = toolbox.callable(word) else {
            continue;
        };
        let lead = tail(&text[..at], MAX_LEAD_BYTES);
        let lead = lead.rsplit('\n').next().unwrap_or_default();
        let is_key = text[at + word.len()..].starts_with("\":");
        let Some(markup) = lead.find(['<', '[', '{', '|', '"']) else {
            continue;
        };
        if is_key || tried.contains(&word) {
            continue;
        }
        tried.push(word);
        let start = at - lead.len() + markup;
        let required = required_inputs(tool);
        let follows = |input: &&str| words[index..].iter().any(|(_, word)| word == input);
        if required.iter().all(follows) && (!required.is_empty() || has_call_word(&text[start..at]))
        {
            return Some((tool, start));
        }
    }
    None
}

/// Lists the names in `text` that have punctuation or the end of a line on both sides.
pub fn standalone_words(text: &str) -> Vec<(usize, &str)> {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    let mut words = Vec::new();
    let mut at = 0;
    for piece in text.split_inclusive(|c| !is_in_name(c)) {
        let word = piece.trim_end_matches(|c| !is_in_name(c));
        if !word.is_empty() {
            let before = text[..at].trim_end_matches(' ');
            let after = text[at + word.len()..].trim_start_matches(' ');
            let is_alone = !before.ends_with(is_in_name) && !after.starts_with(is_in_name);
            // As in `<weather city="Lagos"/>`.
            let is_in_tag = before.ends_with(['<', '=']) || after.starts_with('=');
            if is_alone || is_in_tag {
                words.push((at, word));
            }
        }
        at += piece.len();
    }
    words
}

fn called_in_json<'a>(value: &Value, toolbox: &'a Toolbox) -> Option<&'a Tool> {
    let fields = match value {
        Value::Array(items) => return items.iter().find_map(|it| called_in_json(it, toolbox)),
        Value::Object(fields) => fields,
        _ => return None,
    };
    // A tool's definition has the same names as its call.
    let is_definition = fields.contains_key("description") && fields.contains_key("parameters");
    if is_definition {
        return None;
    }
    for (key, field) in fields {
        let name = field.as_str().unwrap_or_default();
        if let Some(tool) = toolbox.callable(name.strip_prefix("functions.").unwrap_or(name)) {
            let required = required_inputs(tool);
            let has_inputs = required.iter().all(|input| has_key(value, input));
            if has_inputs && (!required.is_empty() || has_call_word(key)) {
                return Some(tool);
            }
        }
        if let (Some(tool), Value::Object(arguments)) = (toolbox.callable(key), field) {
            let is_input = |name: &String| tool.signature.inputs.contains_key(name);
            let is_given = |input: &&str| arguments.contains_key(*input);
            if arguments.keys().all(is_input) && required_inputs(tool).iter().all(is_given) {
                return Some(tool);
            }
        }
    }
    fields.values().find_map(|it| called_in_json(it, toolbox))
}

fn has_key(value: &Value, key: &str) -> bool {
    match value {
        Value::Object(fields) => {
            fields.contains_key(key) || fields.values().any(|field| has_key(field, key))
        }
        Value::String(encoded) => encoded.contains(&format!("\"{key}\"")),
        _ => false,
    }
}

fn has_call_word(text: &str) -> bool {
    let text = text.to_lowercase();
    CALL_WORDS.iter().any(|word| text.contains(word))
}

fn required_inputs(tool: &Tool) -> Vec<&str> {
    let required = tool.signature.schema.written["required"].as_array();
    let names = required.into_iter().flatten();
    names.filter_map(Value::as_str).collect()
}
