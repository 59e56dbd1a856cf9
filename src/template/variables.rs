//! `${NAME}`: an environment variable in the text of a tools file.

use std::collections::HashMap;

use super::error::{Compiled, Field};
use super::syntax::{Piece, texts};

/// The values of environment variables, by name.
pub type Variables = HashMap<String, String>;

/// A part of a file's text.
pub enum Token<'a> {
    Text(&'a str),
    Variable(&'a str),
    /// A `${` that begins no variable, with the text from there on.
    Malformed(&'a str),
}

/// Lists the `${NAME}`s of a file's text, each once. The error says what is malformed.
pub fn variables_in(text: &str) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    for token in tokens(text) {
        match token {
            Token::Text(_) => {}
            Token::Variable(name) => push_new(&mut names, name),
            Token::Malformed(rest) => {
                let written = rest.split_inclusive(['}', ' ', '\n']).next();
                return Err(format!(
                    "`{}` is not a variable: write `${{NAME}}`, or `$${{` for a literal `${{`",
                    written.unwrap_or(rest).trim_end()
                ));
            }
        }
    }
    Ok(names)
}

/// A `$NAME` or `${NAME…}` in a command.
pub struct Mention<'a> {
    pub name: &'a str,
    /// It is in the value of `-H` or `--header`.
    pub is_in_header: bool,
}

/// Lists what looks like a variable in a command, whichever shell ends up expanding it.
pub fn shell_variables(command: &str) -> Vec<Mention<'_>> {
    let mut mentions = Vec::new();
    for (at, _) in command.match_indices('$') {
        let name = leading_name(command[at + 1..].trim_start_matches(['{', '#']));
        if !is_name(name) {
            continue;
        }
        let before = &command[..at];
        let opening_quote = before.rfind(['"', '\'', '\n']).unwrap_or(0);
        let option = before[..opening_quote].trim_end_matches([' ', '=']);
        let is_in_header = option.ends_with(" -H") || option.ends_with(" --header");
        mentions.push(Mention { name, is_in_header });
    }
    mentions
}

/// Replaces each `${NAME}` with its value. A name that is not in `variables` stays as written.
pub fn expand(text: &str, variables: &Variables) -> String {
    expand_encoded(text, variables, str::to_owned)
}

/// Expands as [`expand`] does, and passes all but the names that stay through `encode`.
pub fn expand_encoded(text: &str, variables: &Variables, encode: fn(&str) -> String) -> String {
    let mut expanded = String::new();
    for token in tokens(text) {
        expanded += &match token {
            Token::Text(text) => encode(text),
            Token::Malformed(_) => encode("${"),
            Token::Variable(name) => match variables.get(name) {
                Some(value) => encode(value),
                None => format!("${{{name}}}"),
            },
        };
    }
    expanded
}

/// Adds the variables in the text of `pieces`, which were written in `field`, to `names`.
pub fn collect(pieces: &[Piece], field: &Field, names: &mut Vec<String>) -> Compiled {
    for text in texts(pieces) {
        let found = variables_in(text)
            .map_err(|problem| field.error("${", "malformed variable", problem))?;
        for name in found {
            push_new(names, &name);
        }
    }
    Ok(())
}

/// Warns of each `$NAME` in `pieces`, which is passed on as written. `key` says where they are.
pub fn missing_braces(pieces: &[Piece], key: &str) -> Vec<String> {
    let mut warnings = Vec::new();
    for after_dollar in texts(pieces).flat_map(|text| text.split('$').skip(1)) {
        let name = leading_name(after_dollar);
        // Lower case is more often another language's, such as GraphQL's `$id`.
        if is_name(name) && !name.contains(char::is_lowercase) {
            warnings.push(format!(
                "`${name}` in `{key}` is passed on as written; for the variable, write \
                 `${{{name}}}`"
            ));
        }
    }
    warnings
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_character)
}

pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

pub fn push_new(names: &mut Vec<String>, name: &str) {
    if !names.iter().any(|known| known == name) {
        names.push(name.to_owned());
    }
}

fn leading_name(text: &str) -> &str {
    &text[..text.find(|c| !is_name_character(c)).unwrap_or(text.len())]
}

/// Splits a file's text at its variables.
pub fn tokens(mut text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        let name = leading_name(after);
        tokens.push(Token::Text(before));
        if before.ends_with('$') {
            tokens.push(Token::Text("{"));
            text = after;
        } else if is_name(name) && after[name.len()..].starts_with('}') {
            tokens.push(Token::Variable(name));
            text = &after[name.len() + 1..];
        } else {
            tokens.push(Token::Malformed(&text[before.len()..]));
            text = after;
        }
    }
    tokens.push(Token::Text(text));
    tokens
}
