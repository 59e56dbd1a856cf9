//! One placeholder in its place, and the words that a value gives there.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::filter::Filter;
use super::syntax::{ALL, Placeholder};
use super::word::Quoting;
use super::{Input, Kind};
use crate::text::single_quoted;
use crate::types::arguments::{Arguments, Json};

const URL: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const URL_PATH: &AsciiSet = &URL.remove(b'/');

#[derive(Debug)]
pub struct BoundPlaceholder {
    pub slot: Placeholder,
    pub input: Input,
    pub quoting: Quoting,
    /// The filter that was written, or the one that the place calls for.
    pub filter: Option<Filter>,
    /// It is a whole unquoted word, so it may give any number of words.
    pub spreads: bool,
    /// Set where the value could begin an option.
    pub lead: Option<Lead>,
    /// Set where it could make a whole segment of a URL's path: the dots written beside it.
    pub segment_dots: Option<usize>,
    /// curl would read `@name` here as a file.
    pub names_file_with_at: bool,
}

#[derive(Debug, Default)]
pub struct Lead {
    /// It begins the word only if these sites are all empty.
    pub after: Vec<usize>,
    /// A literal dash follows, which would begin the word if the value were empty.
    pub then_dash: bool,
}

impl BoundPlaceholder {
    /// Whether the model chooses the characters that appear here.
    pub fn is_free(&self) -> bool {
        matches!(self.input.kind, Kind::Text | Kind::Object)
            && !matches!(
                self.filter,
                Some(Filter::Raw | Filter::Url | Filter::UrlPath)
            )
    }

    /// The language whose complete literal appears here, if any.
    pub fn literal(&self) -> Option<Filter> {
        let as_json = self.input.kind == Kind::Object || (self.input.array && !self.spreads);
        self.filter
            .or(as_json.then_some(Filter::Json))
            .filter(|filter| filter.is_literal())
    }

    /// The words for one call: exactly one unless the site spreads. `leads` says that nothing
    /// stands before it in its word.
    pub fn words(&self, arguments: &Arguments, leads: bool) -> Result<Vec<String>, String> {
        let value = if self.slot.name == ALL {
            Some(arguments.json())
        } else {
            arguments.get(&self.slot.name).cloned()
        };
        let Some(value) = value else {
            let nothing = match self.filter {
                _ if self.spreads => return Ok(Vec::new()),
                Some(Filter::Json) => "null",
                Some(Filter::Sql) => "NULL",
                Some(Filter::Sh) => "''",
                _ => "",
            };
            return Ok(vec![nothing.to_owned()]);
        };
        let flag = self.input.flag.as_deref().filter(|_| self.spreads);
        let items = if self.spreads && self.filter != Some(Filter::Json) {
            value.items()
        } else {
            None
        };
        let mut words = Vec::new();
        for item in items.unwrap_or_else(|| vec![value]) {
            match (flag, item.text()) {
                (Some(flag), "true") if !flag.ends_with('=') => words.push(flag.to_owned()),
                (Some(flag), "false") if !flag.ends_with('=') => {}
                (Some(flag), _) if flag.ends_with('=') => {
                    words.push(format!("{flag}{}", self.word(&item, false)?))
                }
                _ => words.extend(
                    flag.map(str::to_owned)
                        .into_iter()
                        .chain([self.word(&item, leads)?]),
                ),
            }
        }
        Ok(words)
    }

    fn word(&self, value: &Json, leads: bool) -> Result<String, String> {
        let name = &self.slot.name;
        let string = value.string();
        let text = string.clone().unwrap_or_else(|| self.number(value));
        let bare_number = string.is_none() && !text.starts_with(['[', '{']);
        let word = match self.filter {
            None | Some(Filter::Raw) => text.clone(),
            Some(Filter::Json) => {
                string.map_or_else(|| text.clone(), |string| Value::from(string).to_string())
            }
            Some(Filter::Sh) => single_quoted(&text),
            Some(Filter::Sql) if bare_number => text.to_uppercase(),
            Some(Filter::Sql) => format!("'{}'", text.replace('\'', "''")),
            Some(filter @ (Filter::Url | Filter::UrlPath)) => {
                let only_dots = |dots: usize| {
                    text.bytes().all(|byte| byte == b'.') && (1..=2).contains(&(dots + text.len()))
                };
                let climbs = filter == Filter::UrlPath
                    && text
                        .split('/')
                        .any(|segment| segment == "." || segment == "..");
                if climbs || self.segment_dots.is_some_and(only_dots) {
                    return Err(format!(
                        "`{name}` must not make `.` or `..` a segment of the URL's path"
                    ));
                }
                utf8_percent_encode(&text, if filter == Filter::Url { URL } else { URL_PATH })
                    .to_string()
            }
        };
        if word.contains('\0') && self.literal().is_some() {
            return Err(format!("`{name}` must not contain a NUL character"));
        }
        if self.names_file_with_at && word.starts_with('@') {
            return Err(format!(
                "`{name}` must not begin with `@`, which the command would read as a file name"
            ));
        }
        let Some(lead) = self
            .lead
            .as_ref()
            .filter(|_| leads && !self.input.allow_dash)
        else {
            return Ok(word);
        };
        // The inner shell takes the quotes off again.
        let seen = if self.filter == Some(Filter::Sh) {
            &text
        } else {
            &word
        };
        let meant = || {
            seen.starts_with("- ")
                || self.input.listed.contains(&value.value())
                || (bare_number && self.input.allow_negative)
        };
        if seen.starts_with('-') && !meant() {
            return Err(format!(
                "`{name}` must not begin with `-`, which the command would read as an option"
            ));
        }
        if seen.is_empty() && lead.then_dash {
            return Err(format!(
                "`{name}` must not be empty, or the command would read what follows as an option"
            ));
        }
        Ok(word)
    }

    /// JSON Schema counts `5.0` as an integer, but commands do not.
    fn number(&self, value: &Json) -> String {
        let text = value.text();
        let whole = text.parse::<f64>().ok().filter(|number| {
            self.input.kind == Kind::Integer
                && text.contains(['.', 'e', 'E'])
                && number.abs() < 9e15
        });
        whole.map_or_else(|| text.to_owned(), |number| format!("{number:.0}"))
    }
}
