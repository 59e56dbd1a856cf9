//! A TOML file's text, and errors that point into it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use serde::de::DeserializeOwned;

use crate::text::{MIB, decode, suggest};
use crate::types::error::{Error, ErrorKind, Place, Result};

const MAX_FILE: usize = 8 * MIB;
/// Keys that people try in a tools file, and that belong in `config.toml`.
const PROVIDER_KEYS: [&str; 4] = ["model", "provider", "base_url", "api_key"];
/// Longer advice beside the caret would run off the screen.
const MAX_LABEL_BYTES: usize = 60;

/// The text of a file, with the name by which it is shown.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

/// A span of a file, kept so that a later error can point at it.
#[derive(Clone, Debug)]
pub struct Location {
    source: Rc<Source>,
    span: Range<usize>,
}

/// Returns the bytes of `reader`, or `None` if there are more than `limit`.
pub fn read_limited(reader: impl Read, limit: usize) -> std::io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// Reads a settings file. Errors refer to it as `shown_as`.
pub fn read_text(path: &Path, shown_as: &Path) -> Result<String> {
    let unreadable = |cause| Error::file("read", shown_as, cause);
    let file = File::open(path).map_err(unreadable)?;
    let Some(bytes) = read_limited(file, MAX_FILE).map_err(unreadable)? else {
        return Err(
            Error::file("read", shown_as, "it is over the limit of 8 MiB").hint("split it"),
        );
    };
    let decoded = decode(&bytes);
    if decoded.had_errors {
        return Err(Error::file("read", shown_as, "it is not UTF-8").hint("save it as UTF-8"));
    }
    Ok(decoded.text.into_owned())
}

impl Source {
    /// Errors refer to the file as `shown_as`.
    pub fn read(path: &Path, shown_as: &Path) -> Result<Rc<Self>> {
        let text = read_text(path, shown_as)?;
        Ok(Self::new(shown_as.display().to_string(), &text))
    }

    pub fn new(name: String, text: &str) -> Rc<Self> {
        // A carriage return would otherwise end up inside multi-line commands.
        let text = text.replace("\r\n", "\n");
        Rc::new(Self { name, text })
    }

    pub fn at(self: &Rc<Self>, span: Range<usize>) -> Location {
        Location {
            source: self.clone(),
            span,
        }
    }

    /// Reads the text as TOML. An error points at the mistake.
    pub fn parse<T: DeserializeOwned>(self: &Rc<Self>) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| self.explain(&error))
    }

    /// Converts a TOML parse error into a message for users.
    fn explain(self: &Rc<Self>, error: &toml::de::Error) -> Error {
        let location = self.at(error.span().unwrap_or(0..0));
        let message = error.message();
        let mut quoted = message.split('`').skip(1).step_by(2);
        let key = quoted.next().unwrap_or_default();
        let expected: Vec<_> = quoted.collect();
        if message.starts_with("unknown field") {
            let message = format!("unknown key `{key}`");
            if expected.contains(&"mcp") && PROVIDER_KEYS.contains(&key) {
                return location.error(message, "").hint(
                    "a tools file cannot choose the model or the provider; \
                     use options or config.toml",
                );
            }
            return location.error(message, suggest(key, expected));
        }
        if message.starts_with("missing field") {
            let advice = format!("add `{key} = …` to this table");
            return location.error(format!("the key `{key}` is missing"), advice);
        }
        if message.contains("sequence, expected a map") {
            let advice = "name each entry, as in [tools.NAME]";
            return location.error("a table is expected here, not an array", advice);
        }
        if message.contains("map, expected a sequence") {
            let advice = "begin each entry with [[NAME]], or write a list as […]";
            return location.error("an array is expected here, not a table", advice);
        }
        if message.ends_with("expected a sequence") {
            return location.error("an array is expected here", "put it in […]");
        }
        if message.contains("expected a nonzero") {
            return location.error("a whole number above zero is expected here", "");
        }
        if message.contains("escape") {
            let advice = "double the backslash, or use '''…''', in which it is plain text";
            return location.error(message, advice);
        }
        location.error(message, "")
    }
}

impl Location {
    /// Narrows to the first `text` from here onwards.
    pub fn find(&self, text: &str) -> Self {
        self.find_nth(text, 0)
    }

    /// Narrows to the first TOML string from here onwards that is `text`, less its quotes.
    pub fn find_string(&self, text: &str) -> Self {
        let rest = self.source.text.get(self.span.start..).unwrap_or_default();
        let spellings = [format!("\"{text}\""), format!("'{text}'")];
        let offsets = spellings.iter().filter_map(|quoted| rest.find(quoted));
        let Some(quote) = offsets.min() else {
            return self.clone();
        };
        let start = self.span.start + quote + 1;
        self.source.at(start..start + text.len())
    }

    /// Narrows to the occurrence of `text` that has `earlier` others before it, from here onwards.
    pub fn find_nth(&self, text: &str, earlier: usize) -> Self {
        let rest = self.source.text.get(self.span.start..).unwrap_or_default();
        let Some((offset, _)) = rest.match_indices(text).nth(earlier) else {
            return self.clone();
        };
        let start = self.span.start + offset;
        self.source.at(start..start + text.len())
    }

    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// Returns the number of the line, from 1.
    pub fn line(&self) -> usize {
        let text = self.source.text.as_bytes();
        let before = &text[..self.span.start.min(text.len())];
        1 + memchr::memchr_iter(b'\n', before).count()
    }

    /// Creates an error that points here. `advice` says what to do, and may be empty.
    pub fn error(&self, message: impl Into<String>, advice: impl Into<String>) -> Error {
        let text = &self.source.text;
        let start = text.floor_char_boundary(self.span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = text[start..].find('\n').map_or(text.len(), |at| start + at);
        let end = text.ceil_char_boundary(self.span.end.clamp(start, line_end));
        let mut place = Place {
            path: self.source.name.clone(),
            line: self.line(),
            before: text[line_start..start].to_owned(),
            marked: text[start..end].to_owned(),
            after: text[end..line_end].to_owned(),
            label: advice.into(),
        };
        let mut error = Error::usage(ErrorKind::InvalidFile, message);
        if place.label.len() > MAX_LABEL_BYTES {
            error.hints.push(std::mem::take(&mut place.label));
        }
        error.place = Some(Box::new(place));
        error
    }
}

/// `FILE:LINE`.
impl std::fmt::Display for Location {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.file(), self.line())
    }
}
