//! Reads just enough of other languages to know whether a place is inside a literal.

use crate::template::programs::Grammar;
use crate::template::syntax::is_listed;
use crate::template::variables::is_name_character;

/// Words of SQL that a table's name follows.
const BEFORE_TABLE: &str = "from join into update table exists describe schema";

/// Returns whether `text` is, or is an option or a field whose value is, a JSON object or array.
pub fn looks_like_json(text: &str) -> bool {
    let Some(at) = text.find(['{', '[']) else {
        return false;
    };
    let before = text[..at].trim();
    let begins_value = before.is_empty()
        || (!before.contains(' ') && (before.ends_with('=') || before.starts_with('-')));
    let inside = text[at..].trim_start_matches(|c: char| c == '{' || c == '[' || c.is_whitespace());
    begins_value && inside.starts_with('"')
}

/// Returns what would close the string or the comment that is open at the end of `code`. With no
/// `grammar`, the text may be prose, and only JSON's strings count.
pub fn open_quote(code: &str, grammar: Option<Grammar>) -> Option<char> {
    open_literal(code, grammar).map(|open| open.closer)
}

/// Returns whether a word of letters, digits and `_` is only data after `code`: inside a quoted
/// literal or a regular expression, or as the name of a table.
pub fn holds_word(code: &str, grammar: Grammar) -> bool {
    let open = open_literal(code, Some(grammar));
    match (grammar, open) {
        // The scanner of the inner script decides the rest.
        (Grammar::Shell, _) => !code
            .trim_end_matches(is_name_character)
            .ends_with(['$', '\\', '~']),
        (Grammar::Opaque, _) => false,
        (Grammar::Sed, _) => !code.ends_with('\\') && is_in_sed_pattern(code),
        (Grammar::Sql, Some(Open { closer: '\'', .. })) => !code.ends_with('\\'),
        (Grammar::Sql, Some(Open { closer: '\n', .. })) => false,
        (Grammar::Sql, _) => is_table_name(code),
        (_, Some(open)) => "'\"/".contains(open.closer) && !is_interpolated(&code[open.start..]),
        (_, None) => false,
    }
}

/// A string, a regular expression or a comment that has begun.
struct Open {
    closer: char,
    start: usize,
}

fn open_literal(code: &str, grammar: Option<Grammar>) -> Option<Open> {
    let mut open: Option<Open> = None;
    let mut characters = code.char_indices();
    while let Some((at, c)) = characters.next() {
        let Some(Open { closer, .. }) = open else {
            open = closer_for(code, at, grammar).map(|closer| Open { closer, start: at });
            continue;
        };
        // A block comment ends at `*/`.
        let is_closed = c == closer && (closer != '*' || code[at..].starts_with("*/"));
        if is_closed {
            open = None;
        } else if c == '\\' && grammar != Some(Grammar::Sql) && closer != '\n' {
            characters.next();
        }
    }
    open
}

/// Returns what closes the literal or the comment that begins at `at`, if one does.
fn closer_for(code: &str, at: usize, grammar: Option<Grammar>) -> Option<char> {
    let (before, rest) = code.split_at(at);
    let c = rest.chars().next()?;
    let line = before.rsplit('\n').next().unwrap_or_default();
    match grammar {
        None => (c == '"').then_some(c),
        Some(_) if c == '"' || c == '\'' => Some(c),
        Some(Grammar::Sql) if rest.starts_with("--") => Some('\n'),
        Some(Grammar::Sql) => rest.starts_with("/*").then_some('*'),
        Some(_) if c == '`' => Some(c),
        Some(_) if c == '#' || (rest.starts_with("//") && line.trim().is_empty()) => Some('\n'),
        Some(Grammar::QuotesAndSlashes) if c == '/' && expects_operand(before) => Some(c),
        Some(_) => None,
    }
}

/// Returns whether a `/` after `code` begins a regular expression rather than a division.
fn expects_operand(code: &str) -> bool {
    let code = code.trim_end();
    let start = code.trim_end_matches(is_name_character);
    let is_keyword = ["if", "unless", "and", "or", "not", "s", "m"].contains(&&code[start.len()..]);
    code.is_empty()
        || code.ends_with(['(', ',', '=', '~', '!', '{', '}', ';', '&', '|', ':'])
        || (is_keyword && !start.ends_with('$') && !code.ends_with(" s") && !code.ends_with(" m"))
}

/// Returns whether the end of an open literal is in an escape, a variable's name or an
/// interpolation.
fn is_interpolated(literal: &str) -> bool {
    let is_open = |opener, closer| {
        literal
            .rfind(opener)
            .is_some_and(|at| !literal[at..].contains(closer))
    };
    let before_name = literal.trim_end_matches(is_name_character);
    literal.ends_with('\\')
        || before_name.ends_with(['$', '@'])
        || is_open("{", '}')
        || is_open("\\(", ')')
        || is_open("$(", ')')
}

fn is_table_name(sql: &str) -> bool {
    let lower = sql.to_lowercase();
    let start = lower.trim_end_matches(|c: char| is_name_character(c) || ".\"`".contains(c));
    let start = start.trim_end();
    if start.ends_with("table_info(") {
        return true;
    }
    let mut words = start.rsplit(|c: char| c.is_whitespace() || c == '.');
    is_listed(BEFORE_TABLE, words.next().unwrap_or_default()) && words.next() != Some("distinct")
}

/// Returns whether a sed script ends inside an address, or in the first two parts of an `s` or a
/// `y`.
fn is_in_sed_pattern(script: &str) -> bool {
    let mut characters = script.chars();
    while let Some(c) = characters.next() {
        let (delimiter, parts) = match c {
            '/' => (Some(c), 1),
            '\\' => (characters.next(), 1),
            's' | 'y' => (characters.next(), 2),
            // These take the rest of the line: text, a file or a command.
            'a' | 'c' | 'e' | 'i' | 'r' | 'R' | 'w' | 'W' | '#' => {
                characters.find(|&c| c == '\n');
                continue;
            }
            _ => continue,
        };
        let Some(delimiter) = delimiter else {
            return false;
        };
        for _ in 0..parts {
            if !skip_past(&mut characters, delimiter) {
                return !is_name_character(delimiter);
            }
        }
    }
    false
}

/// Reads up to an unescaped `delimiter`, and returns whether there was one.
fn skip_past(characters: &mut std::str::Chars, delimiter: char) -> bool {
    while let Some(c) = characters.next() {
        if c == delimiter {
            return true;
        }
        if c == '\\' {
            characters.next();
        }
    }
    false
}
