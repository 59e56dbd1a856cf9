//! Finds `{{name|filter}}` in text.

use std::collections::HashMap;

use super::error::{Compiled, Field, TemplateError};
use super::filter::Filter;
use super::input::{Input, Inputs, Kind};
use crate::text::suggest;
use crate::types::arguments::{Arguments, Json};

/// The placeholder for all arguments at once.
pub const ALL: &str = "*";

const PROSE_FILTER: &str = "text";

/// Words that stand alone between braces in a Go template, as docker and kubectl take.
const GO_KEYWORDS: &[&str] = &["else", "end", "break", "continue", "nil"];

/// A part of a template.
#[derive(Clone, Debug)]
pub enum Piece {
    Text(String),
    /// An index into the template's placeholders.
    Placeholder(usize),
}

/// One placeholder as it is written, with the input that it names.
#[derive(Debug)]
pub struct Placeholder {
    pub name: String,
    pub filter: Option<Filter>,
    /// It has the `text` filter, which changes nothing but says that only people read it.
    pub is_prose: bool,
    pub written: String,
    pub input: Input,
    field: Field,
    /// How many times the same text comes earlier in the field.
    earlier: usize,
}

impl Placeholder {
    pub fn error(
        &self,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) -> Box<TemplateError> {
        let mut error = self.field.error(&self.written, message, advice);
        error.at.1 = self.earlier;
        error
    }

    /// Returns whether it can be absent and leave nothing behind. `json` and `sql` write a null
    /// instead.
    pub fn may_give_nothing(&self) -> bool {
        self.input.may_be_absent() && !matches!(self.filter, Some(Filter::Json | Filter::Sql))
    }

    /// Looks up its value in one call. `null` counts as absent.
    pub fn value(&self, arguments: &Arguments) -> Option<Json> {
        if self.name == ALL {
            return Some(arguments.json());
        }
        arguments.get(&self.name).cloned()
    }
}

/// Parses the texts of one tool, and numbers their placeholders.
pub struct Parser<'a> {
    inputs: &'a Inputs,
    pub placeholders: Vec<Placeholder>,
    /// How many times each spelling has been seen in each field.
    counts: HashMap<(Field, String), usize>,
}

impl<'a> Parser<'a> {
    pub fn new(inputs: &'a Inputs) -> Self {
        Self {
            inputs,
            placeholders: Vec::new(),
            counts: HashMap::new(),
        }
    }

    /// Splits `text`, which was written in `field`, into pieces.
    pub fn parse(&mut self, text: &str, field: &Field) -> Compiled<Vec<Piece>> {
        split(text, |inside| {
            let Some(placeholder) = self.read(inside, field)? else {
                return Ok(None);
            };
            let length = placeholder.written.len() - "{{".len();
            let piece = Piece::Placeholder(self.placeholders.len());
            self.placeholders.push(placeholder);
            Ok(Some((piece, length)))
        })
    }

    /// Reads what follows a `{{`. Braces that belong to another language give `None`.
    fn read(&mut self, inside: &str, field: &Field) -> Compiled<Option<Placeholder>> {
        let name = leading_name(inside.trim_start());
        let name_end = inside.len() - inside.trim_start().len() + name.len();
        let end = inside
            .find("}}")
            .filter(|&end| !inside[..end].contains("{{"));
        let rest = end.map(|end| inside[name_end..end].trim());
        let well_formed = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('|'));
        let input = self.input(name);
        let is_foreign = !well_formed || GO_KEYWORDS.contains(&name) || name.starts_with('-');
        if name.is_empty() || (input.is_none() && is_foreign) {
            return Ok(None);
        }

        let length = end.map_or(name_end, |end| end + "}}".len());
        let written = ["{{", &inside[..length]].concat();
        let earlier = self
            .counts
            .entry((field.clone(), written.clone()))
            .or_default();
        *earlier += 1;
        let mut placeholder = Placeholder {
            name: name.to_owned(),
            filter: None,
            is_prose: false,
            earlier: *earlier - 1,
            written,
            input: Input::default(),
            field: field.clone(),
        };
        if !well_formed {
            let advice = "write `{{NAME}}` or `{{NAME|filter}}`; `{{{{` is a literal `{{`";
            return Err(placeholder.error("malformed placeholder", advice.replace("NAME", name)));
        }
        let Some(input) = input else {
            let advice = if self.inputs.is_empty() {
                format!("declare it: inputs.{name} = \"What it is\"")
            } else {
                suggest(name, self.inputs.keys().map(String::as_str))
            };
            return Err(placeholder.error(format!("unknown placeholder `{name}`"), advice));
        };
        placeholder.input = input;
        let filter = rest.and_then(|rest| rest.strip_prefix('|')).map(str::trim);
        placeholder.is_prose = filter == Some(PROSE_FILTER);
        if let Some(wanted) = filter.filter(|_| !placeholder.is_prose) {
            let Some(filter) = Filter::named(wanted) else {
                let names = Filter::ALL.map(Filter::name);
                let advice = suggest(wanted, names.into_iter().chain([PROSE_FILTER]));
                return Err(placeholder.error(format!("unknown filter `{wanted}`"), advice));
            };
            placeholder.filter = Some(filter);
        }
        Ok(Some(placeholder))
    }

    fn input(&self, name: &str) -> Option<Input> {
        if name != ALL {
            return self.inputs.get(name).cloned();
        }
        Some(Input {
            kind: Kind::Object,
            required: true,
            ..Input::default()
        })
    }
}

fn leading_name(text: &str) -> &str {
    if text.starts_with(ALL) {
        return ALL;
    }
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    &text[..end.unwrap_or(text.len())]
}

/// Splits `text` at each `{{`. `read` gets what follows it, and either declines or returns a piece
/// and the number of bytes that it took.
pub fn split<E>(
    mut text: &str,
    mut read: impl FnMut(&str) -> Result<Option<(Piece, usize)>, E>,
) -> Result<Vec<Piece>, E> {
    let mut pieces = Vec::new();
    let mut literal = String::new();
    while let Some(at) = text.find("{{") {
        literal.push_str(&text[..at]);
        text = &text[at..];
        if let Some(rest) = text.strip_prefix("{{{{") {
            literal.push_str("{{");
            text = rest;
        } else if let Some((piece, length)) = read(&text[2..])? {
            if !literal.is_empty() {
                pieces.push(Piece::Text(std::mem::take(&mut literal)));
            }
            pieces.push(piece);
            text = &text[2 + length..];
        } else {
            literal.push('{');
            text = &text[1..];
        }
    }
    literal.push_str(text);
    if !literal.is_empty() {
        pieces.push(Piece::Text(literal));
    }
    Ok(pieces)
}

/// Joins `pieces`. The file's own text passes through `written`, and `value` gives the text of the
/// placeholder with that index.
pub fn fill(
    pieces: &[Piece],
    written: impl Fn(&str) -> String,
    mut value: impl FnMut(usize) -> String,
) -> String {
    let mut filled = String::new();
    for piece in pieces {
        filled += &match piece {
            Piece::Text(text) => written(text),
            Piece::Placeholder(index) => value(*index),
        };
    }
    filled
}

/// Returns the parts of the file's own text among `pieces`.
pub fn texts(pieces: &[Piece]) -> impl Iterator<Item = &str> {
    pieces.iter().filter_map(|piece| match piece {
        Piece::Text(text) => Some(text.as_str()),
        Piece::Placeholder(_) => None,
    })
}

pub fn unused<'a, 'b>(
    inputs: &'a Inputs,
    placeholders: impl IntoIterator<Item = &'b Placeholder>,
) -> Vec<&'a str> {
    let used: Vec<_> = placeholders
        .into_iter()
        .map(|it| it.name.as_str())
        .collect();
    if used.contains(&ALL) {
        return Vec::new();
    }
    let names = inputs.keys().map(String::as_str);
    names.filter(|name| !used.contains(name)).collect()
}

/// Returns whether `word` is in a table's list of words, which white space separates.
pub fn is_listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
