//! Finds `{{name|filter}}` in text.

use super::{Inputs, TemplateError};
use crate::text::suggest;

/// The placeholder for all arguments at once.
pub const ALL: &str = "*";

const GO_KEYWORDS: [&str; 5] = ["else", "end", "break", "continue", "nil"];

const FILTERS: [(&str, Filter); 6] = [
    ("json", Filter::Json),
    ("sh", Filter::Sh),
    ("sql", Filter::Sql),
    ("url", Filter::Url),
    ("urlpath", Filter::UrlPath),
    ("raw", Filter::Raw),
];

/// The key of a tool that a template was written in.
#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    Command,
    Stdin,
    Env(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    Json,
    Sh,
    Sql,
    Url,
    UrlPath,
    Raw,
}

#[derive(Clone, Debug)]
pub enum Piece {
    Text(String),
    /// An index into the tool's slots, and later its sites.
    Slot(usize),
}

/// One placeholder, as written.
#[derive(Debug)]
pub struct Placeholder {
    pub name: String,
    pub filter: Option<Filter>,
    pub written: String,
    field: Field,
    earlier: usize,
}

impl Filter {
    pub fn name(self) -> &'static str {
        FILTERS
            .iter()
            .find(|(_, filter)| *filter == self)
            .map_or("", |(name, _)| name)
    }
}

impl Placeholder {
    pub fn mistake(
        &self,
        message: impl Into<String>,
        advice: impl Into<String>,
    ) -> Box<TemplateError> {
        Box::new(TemplateError {
            field: self.field.clone(),
            at: (self.written.clone(), self.earlier),
            message: message.into(),
            advice: advice.into(),
        })
    }
}

pub fn parse(
    text: &str,
    field: &Field,
    inputs: &Inputs,
    slots: &mut Vec<Placeholder>,
) -> Result<Vec<Piece>, Box<TemplateError>> {
    let pieces = split(text, |inside| {
        let name = leading_name(inside.trim_start());
        let known = name == ALL || inputs.contains_key(name);
        let end = inside
            .find("}}")
            .filter(|&end| !inside[..end].contains("{{"));
        let rest = inside[..end.unwrap_or(inside.len())].trim()[name.len()..].trim_start();
        let well_formed = end.is_some() && (rest.is_empty() || rest.starts_with('|'));
        if name.is_empty()
            || (!known && (!well_formed || GO_KEYWORDS.contains(&name) || name.starts_with('-')))
        {
            return Ok(None);
        }
        let length = end.map_or(
            inside.len() - inside.trim_start().len() + name.len(),
            |end| end + 2,
        );
        let written = format!("{{{{{}", &inside[..length]);
        let earlier = slots
            .iter()
            .filter(|slot| slot.field == *field && slot.written == written)
            .count();
        let mut slot = Placeholder {
            name: name.to_owned(),
            filter: None,
            written,
            field: field.clone(),
            earlier,
        };
        if !well_formed {
            return Err(slot.mistake(
                "malformed placeholder",
                format!("write `{{{{{name}}}}}` or `{{{{{name}|filter}}}}`; `{{{{{{{{` is a literal `{{{{`"),
            ));
        }
        if !known {
            let advice = if inputs.is_empty() {
                format!("declare it: inputs.{name} = \"What it is\"")
            } else {
                suggest(name, inputs.keys().map(String::as_str))
            };
            return Err(slot.mistake(format!("unknown placeholder `{name}`"), advice));
        }
        if let Some(wanted) = rest.strip_prefix('|').map(str::trim) {
            let found = FILTERS.iter().find(|(name, _)| *name == wanted);
            let unknown = || {
                slot.mistake(
                    format!("unknown filter `{wanted}`"),
                    suggest(wanted, FILTERS.map(|(name, _)| name)),
                )
            };
            slot.filter = Some(found.ok_or_else(unknown)?.1);
        }
        slots.push(slot);
        Ok(Some((Piece::Slot(slots.len() - 1), length)))
    })?;
    Ok(pieces)
}

fn leading_name(text: &str) -> &str {
    if text.starts_with(ALL) {
        return ALL;
    }
    &text[..text
        .find(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
        .unwrap_or(text.len())]
}

/// Splits `text` at each `{{`. `read` gets what follows it, and either declines or returns a piece
/// and the number of bytes that it took.
pub fn split<E>(
    mut text: &str,
    mut read: impl FnMut(&str) -> Result<Option<(Piece, usize)>, E>,
) -> Result<Vec<Piece>, E> {
    let (mut pieces, mut literal) = (Vec::new(), String::new());
    while let Some(at) = text.find("{{") {
        literal.push_str(&text[..at]);
        text = &text[at..];
        if let Some(rest) = text.strip_prefix("{{{{") {
            literal.push_str("{{");
            text = rest;
        } else if let Some((piece, length)) = read(&text[2..])? {
            pieces.extend((!literal.is_empty()).then(|| Piece::Text(std::mem::take(&mut literal))));
            pieces.push(piece);
            text = &text[2 + length..];
        } else {
            literal.push('{');
            text = &text[1..];
        }
    }
    literal.push_str(text);
    pieces.extend((!literal.is_empty()).then_some(Piece::Text(literal)));
    Ok(pieces)
}
