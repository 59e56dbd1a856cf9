//! Reads and writes pieces of JSON without building a `Value`.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::{fmt, iter, option, vec};

use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// The items of a JSON array that is being written. The buffer ends in its `[` or in an item.
pub struct JsonArray<'a>(pub &'a mut Vec<u8>);

impl JsonArray<'_> {
    /// Adds an item.
    pub fn push(&mut self, item: &impl Serialize) {
        if self.0.last() != Some(&b'[') {
            self.0.push(b',');
        }
        write_json(self.0, item);
    }
}

/// Adds `value` to `buffer`, as JSON.
pub fn write_json(buffer: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(buffer, value).expect("every key is a string");
}

/// An array, or null, that nearly always has one item and then needs no allocation.
pub struct Few<T> {
    first: Option<T>,
    rest: Vec<T>,
}

impl<T> Few<T> {
    /// An array of one item.
    pub fn one(item: T) -> Self {
        Self {
            first: Some(item),
            rest: Vec::new(),
        }
    }

    /// Its item, if it has exactly one.
    pub fn only(&self) -> Option<&T> {
        if self.rest.is_empty() {
            self.first.as_ref()
        } else {
            None
        }
    }

    /// Whether it has no items.
    pub fn is_empty(&self) -> bool {
        self.first.is_none()
    }
}

impl<T> Default for Few<T> {
    fn default() -> Self {
        Self {
            first: None,
            rest: Vec::new(),
        }
    }
}

impl<T> IntoIterator for Few<T> {
    type Item = T;
    type IntoIter = iter::Chain<option::IntoIter<T>, vec::IntoIter<T>>;

    fn into_iter(self) -> Self::IntoIter {
        self.first.into_iter().chain(self.rest)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Few<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(FewVisitor(PhantomData))
    }
}

struct FewVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for FewVisitor<T> {
    type Value = Few<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array")
    }

    fn visit_unit<E>(self) -> Result<Few<T>, E> {
        Ok(Few::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Few<T>, A::Error> {
        let first = items.next_element()?;
        let mut rest = Vec::new();
        while let Some(item) = items.next_element()? {
            rest.push(item);
        }
        Ok(Few { first, rest })
    }
}

/// Whether a field is there and holds a string.
pub fn is_string(raw: Option<&RawValue>) -> bool {
    raw.is_some_and(|raw| raw.get().starts_with('"'))
}

/// A JSON string's contents, any other value as it was written, or "" for none.
pub fn unquoted(raw: Option<&RawValue>) -> serde_json::Result<Cow<'_, str>> {
    let json = raw.map_or("", RawValue::get);
    match json
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
    {
        Some(inside) if inside.contains('\\') => serde_json::from_str(json).map(Cow::Owned),
        Some(inside) => Ok(inside.into()),
        None => Ok(json.into()),
    }
}
