//! One placeholder in its place in a command, and the words that a value gives there.

use std::collections::BTreeSet;

use super::escape::Escape;
use super::filter::{Filter, plain_text};
use super::guard::{Candidate, Guard};
use super::input::Kind;
use super::shell::Quoting;
use super::syntax::Placeholder;
use crate::types::arguments::{Arguments, Json};

/// A placeholder, with all that its place and the uses of its value ask of it.
#[derive(Debug)]
pub struct BoundPlaceholder {
    pub placeholder: Placeholder,
    pub quoting: Quoting,
    /// It is a whole unquoted word, so it may give any number of words.
    pub spreads: bool,
    pub escapes: BTreeSet<Escape>,
    pub guards: Vec<Guard>,
}

impl BoundPlaceholder {
    /// Returns whether the model chooses the value's characters. The `raw` filter exempts a value.
    pub fn is_text(&self) -> bool {
        matches!(self.placeholder.input.kind, Kind::Text | Kind::Object)
            && self.placeholder.filter != Some(Filter::Raw)
    }

    /// Returns whether it is text that is not percent-encoded.
    pub fn is_free(&self) -> bool {
        self.is_text() && !self.placeholder.filter.is_some_and(Filter::is_url)
    }

    /// Returns whether it gives only letters, digits and `_`.
    pub fn is_word(&self) -> bool {
        self.placeholder.input.is_word && self.placeholder.filter.is_none()
    }

    /// Returns whether it gives only letters, digits and `_.:/@+-`.
    pub fn is_plain(&self) -> bool {
        self.placeholder.input.is_plain && self.placeholder.filter.is_none()
    }

    /// If the placeholder gives a complete literal of some language, returns that language's
    /// filter.
    pub fn literal(&self) -> Option<Filter> {
        let input = &self.placeholder.input;
        match self.placeholder.filter {
            Some(filter) if filter.is_literal() => Some(filter),
            None if input.kind == Kind::Object || (input.array && !self.spreads) => {
                Some(Filter::Json)
            }
            _ => None,
        }
    }

    /// Returns the option that it writes before its value, if any.
    pub fn flag(&self) -> Option<&str> {
        if self.spreads {
            self.placeholder.input.flag.as_deref()
        } else {
            None
        }
    }

    pub fn is_empty(&self, arguments: &Arguments) -> bool {
        let filter = self.placeholder.filter.unwrap_or(Filter::Raw);
        let value = self.placeholder.value(arguments);
        !matches!(filter, Filter::Json | Filter::Sql)
            && value.is_none_or(|value| value.text() == "\"\"")
    }

    /// Gives the words for one call: exactly one, unless it spreads. `is_empty` says whether
    /// another placeholder gives no text.
    pub fn words(
        &self,
        arguments: &Arguments,
        is_empty: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<String>, String> {
        let filter = self.placeholder.filter.unwrap_or(Filter::Raw);
        let value = match self.placeholder.value(arguments) {
            Some(value) => value,
            None if self.spreads => return Ok(Vec::new()),
            None => return Ok(vec![filter.absent().to_owned()]),
        };
        let items = match value.items() {
            Some(items) if self.spreads && filter != Filter::Json => items,
            _ => vec![value],
        };
        let mut words = Vec::new();
        for item in &items {
            match self.flag() {
                None => words.push(self.word(item, is_empty)?),
                Some(flag) if flag.ends_with('=') => {
                    words.push(format!("{flag}{}", self.word(item, is_empty)?));
                }
                Some(_) if item.text() == "false" => {}
                Some(flag) if item.text() == "true" => words.push(flag.to_owned()),
                Some(flag) => words.extend([flag.to_owned(), self.word(item, is_empty)?]),
            }
        }
        Ok(words)
    }

    fn word(&self, value: &Json, is_empty: &dyn Fn(usize) -> bool) -> Result<String, String> {
        let Placeholder { name, input, .. } = &self.placeholder;
        let filter = self.placeholder.filter.unwrap_or(Filter::Raw);
        let filtered = filter.apply(value, input.kind);
        if filtered.contains('\0') && self.literal().is_some() {
            return Err(format!("`{name}` must not contain a NUL character"));
        }
        let mut escaped = filtered.clone();
        for escape in &self.escapes {
            escaped = escape.apply(&escaped);
        }
        let text = match filter {
            // The inner shell takes the quotes off again.
            Filter::Sh => plain_text(value, input.kind),
            _ => filtered,
        };
        let is_negative_number = value.text().starts_with('-');
        let candidate = Candidate {
            name,
            value,
            text: &text,
            escaped: &escaped,
            may_hold_options: input.allow_dash,
            dash_is_allowed: input.allow_dash
                || (is_negative_number && input.allow_negative)
                || (!input.listed.is_empty() && input.listed.contains(&value.value()))
                || self.flag().is_some_and(|flag| flag.ends_with('=')),
            is_empty,
        };
        for guard in &self.guards {
            guard.check(&candidate)?;
        }
        Ok(escaped)
    }
}
