//! A TOML file's text, and errors that point into it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use serde::de::DeserializeOwned;

use crate::text::{MIB, suggest, without_bom};
use crate::types::error::{Error, ErrorKind, Place, Result};

const MAX_FILE: usize = 8 * MIB;

#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

/// A stretch of a file, kept so that a mistake found later can still point at it.
#[derive(Clone, Debug)]
pub struct Location {
    source: Rc<Source>,
    span: Range<usize>,
}

/// The bytes of `reader`, or `None` if there are more than `limit`.
pub fn read_limited(reader: impl Read, limit: usize) -> std::io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

impl Source {
    pub fn read(path: &Path, shown_as: &Path) -> Result<Rc<Self>> {
        let bytes = File::open(path)
            .and_then(|file| read_limited(file, MAX_FILE))
            .map_err(|cause| Error::file("read", shown_as, cause))?;
        let bytes = bytes.ok_or_else(|| {
            Error::file("read", shown_as, "it is over the limit of 8 MiB")
                .hint("split it, and name each part with --tools")
        })?;
        let text = str::from_utf8(without_bom(&bytes))
            .map_err(|cause| Error::file("read", shown_as, cause).hint("save it as UTF-8"))?;
        Ok(Self::new(shown_as.display().to_string(), text))
    }

    pub fn new(name: String, text: &str) -> Rc<Self> {
        // A carriage return would otherwise end up inside multi-line commands.
        Rc::new(Self {
            name,
            text: text.replace("\r\n", "\n"),
        })
    }

    pub fn at(self: &Rc<Self>, span: Range<usize>) -> Location {
        Location {
            source: self.clone(),
            span,
        }
    }

    pub fn parse<T: DeserializeOwned>(self: &Rc<Self>) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let location = self.at(error.span().unwrap_or(0..0));
            let quoted: Vec<_> = error.message().split('`').skip(1).step_by(2).collect();
            match quoted.split_first() {
                Some((key, known))
                    if known.contains(&"mcp") && ["model", "provider", "base_url", "api_key"].contains(key) =>
                {
                    location
                        .error(format!("unknown key `{key}`"), "")
                        .hint("a tools file cannot choose the model or the provider; use options or config.toml")
                }
                _ if error.message().contains("sequence, expected a map") => {
                    location.error("a table is expected here, not an array", "name each entry, as in [tools.NAME]")
                }
                Some((key, known)) if error.message().starts_with("unknown field") => {
                    location.error(format!("unknown key `{key}`"), suggest(key, known.iter().copied()))
                }
                Some((key, _)) if error.message().starts_with("missing field") => {
                    location.error(format!("the key `{key}` is missing"), format!("add `{key} = …` to this table"))
                }
                _ if error.message().contains("escape") => {
                    location.error(error.message(), "double the backslash, or use '''…''', in which it is plain text")
                }
                _ => location.error(error.message(), ""),
            }
        })
    }
}

impl Location {
    /// Narrows to the occurrence of `text` that has `earlier` others before it, from here onwards.
    pub fn find(&self, text: &str, earlier: usize) -> Self {
        let found = self
            .source
            .text
            .get(self.span.start..)
            .and_then(|rest| rest.match_indices(text).nth(earlier));
        found.map_or_else(
            || self.clone(),
            |(at, _)| {
                self.source
                    .at(self.span.start + at..self.span.start + at + text.len())
            },
        )
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    pub fn error(&self, message: impl Into<String>, label: impl Into<String>) -> Error {
        let text = &self.source.text;
        let start = text.floor_char_boundary(self.span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |at| start + at);
        let end = text.ceil_char_boundary(self.span.end.clamp(start, line_end));
        let place = Place {
            path: self.source.name.clone(),
            line: 1 + text[..start].matches('\n').count(),
            before: text[line_start..start].to_owned(),
            marked: text[start..end].to_owned(),
            after: text[end..line_end].to_owned(),
            label: label.into(),
        };
        Error {
            place: Some(Box::new(place)),
            ..Error::usage(ErrorKind::InvalidFile, message)
        }
    }
}
