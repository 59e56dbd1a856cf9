//! Flattens a schema's `$ref` and `allOf`, and merges the fields of its branches.

use indexmap::IndexMap;
use serde_json::Value;

use super::document::{Document, SkipReason, items, text};
use crate::import::entries;

const TYPES: &[&str] = &["string", "integer", "number", "boolean", "array", "object"];

/// Past these bounds a schema's further parts and branches are ignored, which only loosens it.
const MAX_PARTS: usize = 64;
const MAX_BRANCHES: usize = 128;

/// Schemas that all hold for one value.
pub type Sources<'a> = Vec<&'a Value>;

/// A schema with all that it includes. Where two parts have the same keyword, the first wins.
pub struct Shape<'a> {
    document: &'a Document,
    parts: Vec<&'a Value>,
    /// No part was ignored.
    is_whole: bool,
}

/// The properties of an object that a request may set.
#[derive(Default)]
pub struct Fields<'a> {
    pub named: IndexMap<&'a str, Field<'a>>,
    /// The document provides for others too.
    pub is_open: bool,
}

/// A property of an object that a request may set.
#[derive(Default)]
pub struct Field<'a> {
    /// One for each branch of the object that has the property.
    pub alternatives: Vec<Sources<'a>>,
    pub required: bool,
}

/// A `oneOf`, an `anyOf`, or the subtypes of a discriminator.
struct Choice<'a> {
    branches: Vec<&'a Value>,
    /// The value need not meet any of them.
    is_optional: bool,
}

impl<'a> Shape<'a> {
    /// Gathers `sources` and the schemas that they include.
    pub fn of(document: &'a Document, sources: &[&'a Value]) -> Result<Self, SkipReason> {
        let mut parts: Vec<&Value> = Vec::new();
        let mut pending: Vec<_> = sources.iter().copied().rev().collect();
        let mut is_whole = true;
        while let Some(part) = pending.pop() {
            if holds(&parts, part) {
                continue;
            }
            if parts.len() == MAX_PARTS {
                is_whole = false;
                break;
            }
            parts.push(part);
            pending.extend(items(&part["allOf"]).iter().take(MAX_PARTS).rev());
            pending.extend(document.target(part)?);
        }
        Ok(Self {
            document,
            parts,
            is_whole,
        })
    }

    /// Returns a keyword's value, or null.
    pub fn get(&self, keyword: &str) -> &'a Value {
        let found = self.parts.iter().find_map(|part| part.get(keyword));
        found.unwrap_or(&Value::Null)
    }

    /// Returns the first part that is more than a reference, by which a cycle is recognised.
    pub fn identity(&self) -> Option<&'a Value> {
        self.parts
            .iter()
            .copied()
            .find(|part| part.get("$ref").is_none())
    }

    /// Returns the types that it declares or implies, apart from null.
    pub fn types(&self) -> Vec<&'static str> {
        let declared = self.get("type");
        let mut types = TYPES.to_vec();
        types.retain(|kind| declared == kind || items(declared).iter().any(|item| item == kind));
        if types.is_empty() && self.get("properties").is_object() {
            types.push("object");
        } else if types.is_empty() && self.get("items").is_object() {
            types.push("array");
        }
        types
    }

    /// Returns whether it takes null, in the spelling of OpenAPI 3.0 or 3.1.
    pub fn is_nullable(&self) -> bool {
        let declared = self.get("type");
        self.get("nullable") == true
            || declared == "null"
            || items(declared).iter().any(|kind| kind == "null")
    }

    /// Returns whether it stands for the bytes of a file, in the spelling of OpenAPI 3.0 or 3.1.
    pub fn is_file(&self) -> bool {
        let media_type = text(self.get("contentMediaType"));
        let is_raw = !media_type.is_empty()
            && !media_type.contains("json")
            && self.get("contentEncoding").is_null();
        self.get("format") == "binary" || self.get("type") == "file" || is_raw
    }

    /// Returns schemas of which the value must meet one.
    pub fn branches(&self) -> &'a [Value] {
        match items(self.get("anyOf")) {
            [] => items(self.get("oneOf")),
            branches => branches,
        }
    }

    /// Returns this shape, and after it those of its branches and of theirs.
    pub fn with_branches(self) -> Result<Vec<Self>, SkipReason> {
        let mut shapes = vec![self];
        let mut next = 0;
        while let Some(shape) = shapes.get(next) {
            let document = shape.document;
            let room = MAX_BRANCHES.saturating_sub(shapes.len());
            for branch in shape.branches().iter().take(room) {
                shapes.push(Self::of(document, &[branch])?);
            }
            next += 1;
        }
        Ok(shapes)
    }

    /// Returns the properties that a request may set: its own, then those of its branches.
    pub fn fields(&self) -> Result<Fields<'a>, SkipReason> {
        let mut room = MAX_BRANCHES;
        self.fields_beyond(&[], &mut room)
    }

    /// Returns the fields that the `outer` parts, of which this is a branch, have not given.
    fn fields_beyond(
        &self,
        outer: &[&'a Value],
        room: &mut usize,
    ) -> Result<Fields<'a>, SkipReason> {
        let mut own = self.parts.clone();
        own.retain(|part| !holds(outer, part));
        let mut fields = Fields {
            named: self.properties(&own)?,
            is_open: !self.is_whole || own.iter().any(|part| takes_other_fields(part)),
        };
        let seen = [outer, &own].concat();
        for part in &own {
            for choice in self.choices(part)? {
                let of_branches = self.merge(&choice, &seen, room)?;
                fields.is_open |= of_branches.is_open;
                for (name, field) in of_branches.named {
                    // The value meets both, so either will do.
                    let is_required = field.required;
                    fields.named.entry(name).or_insert(field).required |= is_required;
                }
            }
        }
        for name in own.iter().flat_map(|part| items(&part["required"])) {
            if let Some(field) = fields.named.get_mut(text(name)) {
                field.required = true;
            }
        }
        Ok(fields)
    }

    /// Merges the fields of the branches that can be an object. One is required only if every such
    /// branch requires it.
    fn merge(
        &self,
        choice: &Choice<'a>,
        seen: &[&'a Value],
        room: &mut usize,
    ) -> Result<Fields<'a>, SkipReason> {
        let mut merged = Fields::default();
        let mut required_by: IndexMap<&str, usize> = IndexMap::new();
        let mut object_branches = usize::from(choice.is_optional);
        for branch in &choice.branches {
            if *room == 0 {
                // The branches that were not read may take any field, with any value.
                for field in merged.named.values_mut() {
                    field.alternatives = vec![Vec::new()];
                }
                merged.is_open = true;
                return Ok(merged);
            }
            *room -= 1;
            let shape = Self::of(self.document, &[branch])?;
            if !shape.get("type").is_null() && !shape.types().contains(&"object") {
                continue;
            }
            object_branches += 1;
            let fields = shape.fields_beyond(seen, room)?;
            merged.is_open |= fields.is_open;
            for (name, field) in fields.named {
                *required_by.entry(name).or_default() += usize::from(field.required);
                merged
                    .named
                    .entry(name)
                    .or_default()
                    .alternatives
                    .extend(field.alternatives);
            }
        }
        for (name, field) in &mut merged.named {
            field.required = required_by[name] == object_branches;
        }
        Ok(merged)
    }

    /// Returns the choices that `part` leaves open.
    fn choices(&self, part: &'a Value) -> Result<Vec<Choice<'a>>, SkipReason> {
        let mut choices = Vec::new();
        for keyword in ["anyOf", "oneOf"] {
            choices.push(Choice {
                branches: items(&part[keyword]).iter().collect(),
                is_optional: false,
            });
        }
        if self.get("discriminator").is_object()
            && part.get("oneOf").is_none()
            && part.get("anyOf").is_none()
        {
            choices.push(Choice {
                branches: self.document.subtypes(part),
                is_optional: true,
            });
        }
        let mut open = Vec::new();
        for choice in choices {
            // A subtype includes its parent, and has made the parent's choice already.
            let mut is_made = false;
            for branch in choice.branches.iter().take(MAX_BRANCHES) {
                let branch = self.document.resolve(branch)?;
                is_made |= holds(&self.parts, branch);
            }
            if !is_made {
                open.push(choice);
            }
        }
        Ok(open)
    }

    fn properties(&self, parts: &[&'a Value]) -> Result<IndexMap<&'a str, Field<'a>>, SkipReason> {
        let mut properties: IndexMap<&str, Sources> = IndexMap::new();
        for part in parts {
            for (name, schema) in entries(&part["properties"]) {
                properties.entry(name).or_default().push(schema);
            }
        }
        let mut fields = IndexMap::new();
        for (name, sources) in properties {
            if Self::of(self.document, &sources)?.get("readOnly") != true {
                let field = Field {
                    alternatives: vec![sources],
                    required: false,
                };
                fields.insert(name, field);
            }
        }
        Ok(fields)
    }
}

/// Compares by address, so an equal schema elsewhere in the document does not count.
pub fn holds(schemas: &[&Value], schema: &Value) -> bool {
    schemas.iter().any(|known| std::ptr::eq(*known, schema))
}

/// Returns whether a schema says that it takes fields beside its `properties`.
fn takes_other_fields(schema: &Value) -> bool {
    let keywords = [
        "additionalProperties",
        "unevaluatedProperties",
        "patternProperties",
    ];
    keywords
        .iter()
        .any(|keyword| schema[keyword] == true || schema[keyword].is_object())
}
