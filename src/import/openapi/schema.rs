//! Rewrites a document's schema as the schema of an input: self-contained, bounded, and in TOML's
//! types. Whatever is left out only loosens it, so no request that the API takes is refused.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::document::{Document, SkipReason, items, text};
use super::shape::{Fields, Shape, Sources, holds};
use crate::text::{clip, escape_controls, head};

/// More schemas than this cannot fit in one tool, so there is no need to look at them.
const MAX_SCHEMAS: usize = 1500;
/// Of schemas within each other, by any keyword.
const MAX_NESTING_DEPTH: usize = 16;
/// The length of `{"type":"array"}`.
const MIN_SCHEMA_BYTES: usize = 16;
const MAX_PATTERN_BYTES: usize = 300;

const ANY_TYPE: [&str; 5] = ["string", "number", "boolean", "object", "array"];
const COUNT_KEYWORDS: [&str; 4] = ["minLength", "maxLength", "minItems", "maxItems"];

/// A schema as it is written in a tools file.
pub type Schema = Map<String, Value>;

/// How much of a schema is kept.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Detail {
    /// The levels of objects whose properties are described.
    pub depth: usize,
    /// The longest description of an input.
    pub input_text: usize,
    /// The longest description of anything inside an input.
    pub nested_text: usize,
    /// The longest `enum`.
    pub choices: usize,
}

/// Whether null means something where an input goes. Only JSON can carry it.
#[derive(Clone, Copy, PartialEq)]
pub enum Nulls {
    Kept,
    Dropped,
}

/// Remembers which regular expressions the validator takes, since compiling one is slow.
#[derive(Default)]
pub struct Patterns(HashMap<String, bool>);

/// Converts the schema of one input.
pub struct Converter<'a, 'p> {
    document: &'a Document,
    patterns: &'p mut Patterns,
    detail: Detail,
    nulls: Nulls,
    /// The schemas that are being converted, outermost first. To meet one again is a cycle.
    ancestors: Vec<&'a Value>,
    converted: usize,
    /// The bytes that the result may still take. Each schema is charged no more than it takes.
    room: usize,
}

impl<'a, 'p> Converter<'a, 'p> {
    pub fn new(
        document: &'a Document,
        patterns: &'p mut Patterns,
        detail: Detail,
        room: usize,
    ) -> Self {
        Self {
            document,
            patterns,
            detail,
            nulls: Nulls::Dropped,
            ancestors: Vec::new(),
            converted: 0,
            room,
        }
    }

    /// Converts an input that may meet any of `alternatives`.
    pub fn input(
        &mut self,
        alternatives: &[Sources<'a>],
        nulls: Nulls,
    ) -> Result<Schema, SkipReason> {
        self.nulls = nulls;
        self.any_of(alternatives, self.detail.depth)
    }

    /// Returns whether a limit was reached, so that later schemas were cut short.
    pub fn is_exhausted(&self) -> bool {
        self.converted > MAX_SCHEMAS || self.room == 0
    }

    fn any_of(&mut self, alternatives: &[Sources<'a>], depth: usize) -> Result<Schema, SkipReason> {
        let mut schemas = Vec::new();
        for sources in alternatives {
            if self.is_exhausted() && alternatives.len() > 1 {
                return Ok(anything());
            }
            let room = self.room;
            let schema = self.convert(sources, depth)?;
            if !schemas.contains(&schema) {
                schemas.push(schema);
            } else if !self.is_exhausted() {
                self.room = room;
            }
        }
        Ok(union(schemas, self.nulls))
    }

    fn convert(&mut self, sources: &[&'a Value], depth: usize) -> Result<Schema, SkipReason> {
        let Some(&source) = sources.first() else {
            return Ok(anything());
        };
        let shape = Shape::of(self.document, sources)?;
        self.converted += 1;
        let source = shape.identity().unwrap_or(source);
        let is_cycle = holds(&self.ancestors, source);
        let is_cut = is_cycle || self.is_exhausted() || self.ancestors.len() >= MAX_NESTING_DEPTH;
        let longest_text = if self.ancestors.is_empty() {
            self.detail.input_text
        } else {
            self.detail.nested_text
        };
        let description = one_line(text(shape.get("description")), longest_text);
        let is_nullable = shape.is_nullable() && self.nulls == Nulls::Kept;

        self.room = self
            .room
            .saturating_sub(MIN_SCHEMA_BYTES + description.len());
        self.ancestors.push(source);
        let mut schema = if shape.get("type") == "null" {
            of_types(&["null"])
        } else if is_cut {
            of_types(&shape.types())
        } else {
            self.structure(shape, depth)?
        };
        self.ancestors.pop();

        if is_nullable {
            schema = or_null(schema);
        }
        if !description.is_empty() {
            schema.insert("description".into(), description.into());
        }
        Ok(schema)
    }

    fn structure(&mut self, shape: Shape<'a>, depth: usize) -> Result<Schema, SkipReason> {
        let mut types = shape.types();
        // Beside `properties`, branches only add to an object, and `fields` merges them.
        if !shape.branches().is_empty() && (types.is_empty() || types.len() > 1) {
            let branches: Vec<_> = shape.branches().iter().map(|branch| vec![branch]).collect();
            return self.any_of(&branches, depth);
        }
        let choices = choices_of(&shape);
        if types.is_empty() {
            types = ANY_TYPE.to_vec();
            types.retain(|kind| choices.iter().any(|choice| is_of_type(choice, kind)));
        }
        let mut schema = of_types(&types);
        let fits_a_type = |choice: &&Value| types.iter().any(|kind| is_of_type(choice, kind));
        if (1..=self.detail.choices).contains(&choices.len()) && choices.iter().all(fits_a_type) {
            schema.insert("enum".into(), choices.into_iter().cloned().collect());
        }
        self.add_constraints(&shape, &mut schema);
        // Beside `prefixItems`, `items` describes only the later ones.
        if types.contains(&"array")
            && shape.get("items").is_object()
            && shape.get("prefixItems").is_null()
        {
            let items = self.any_of(&[vec![shape.get("items")]], depth)?;
            schema.insert("items".into(), items.into());
        }
        if types.contains(&"object") && depth > 0 {
            self.add_properties(shape, depth - 1, &mut schema)?;
        }
        Ok(schema)
    }

    fn add_constraints(&mut self, shape: &Shape, schema: &mut Schema) {
        for (inclusive, exclusive) in [
            ("minimum", "exclusiveMinimum"),
            ("maximum", "exclusiveMaximum"),
        ] {
            // In OpenAPI 3.0 the exclusive keyword is a switch on the other.
            let is_switched = shape.get(exclusive) == true;
            if shape.get(inclusive).is_number() {
                let keyword = if is_switched { exclusive } else { inclusive };
                schema.insert(keyword.into(), shape.get(inclusive).clone());
            }
            if shape.get(exclusive).is_number() {
                schema.insert(exclusive.into(), shape.get(exclusive).clone());
            }
        }
        for keyword in COUNT_KEYWORDS {
            if let Some(count @ 0..) = shape.get(keyword).as_i64() {
                schema.insert(keyword.into(), count.into());
            }
        }
        if shape.get("type") == "string" {
            let format = one_line(text(shape.get("format")), 40);
            if !format.is_empty() {
                schema.insert("format".into(), format.into());
            }
            if self.patterns.is_usable(text(shape.get("pattern"))) {
                schema.insert("pattern".into(), shape.get("pattern").clone());
            }
        }
    }

    fn add_properties(
        &mut self,
        shape: Shape<'a>,
        depth: usize,
        schema: &mut Schema,
    ) -> Result<(), SkipReason> {
        let others = shape.get("additionalProperties");
        let mut properties = Map::new();
        let mut required = Vec::new();
        let Fields { named, is_open } = shape.fields()?;
        for (name, field) in named {
            if self.is_exhausted() {
                return Ok(());
            }
            self.room = self.room.saturating_sub(name.len());
            properties.insert(name.into(), self.any_of(&field.alternatives, depth)?.into());
            if field.required {
                required.push(name);
            }
        }
        if !required.is_empty() {
            schema.insert("required".into(), required.into());
        }
        if !properties.is_empty() {
            schema.insert("properties".into(), properties.into());
        }
        // `patternProperties` is not carried over, and would exempt some fields from this.
        let is_typed = others.as_object().is_some_and(|others| !others.is_empty())
            && shape.get("patternProperties").is_null();
        if is_typed {
            let others = self.any_of(&[vec![others]], depth)?;
            schema.insert("additionalProperties".into(), others.into());
        } else if is_open && schema.contains_key("properties") {
            schema.insert("additionalProperties".into(), true.into());
        }
        Ok(())
    }
}

impl Patterns {
    fn is_usable(&mut self, pattern: &str) -> bool {
        // Taken as it stands, JavaScript's `/^a$/i` would match nothing.
        if pattern.is_empty() || pattern.len() > MAX_PATTERN_BYTES || pattern.starts_with('/') {
            return false;
        }
        let compiles = || jsonschema::validator_for(&json!({ "pattern": pattern })).is_ok();
        *self.0.entry(pattern.to_owned()).or_insert_with(compiles)
    }
}

/// Returns the start of `text` as one harmless line, or nothing if `longest` is 0.
pub fn one_line(text: &str, longest: usize) -> String {
    if longest == 0 {
        return String::new();
    }
    let start = head(text, 8 * longest);
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    clip(&escape_controls(&line), longest).into_owned()
}

/// Returns whether `value` is a scalar of the JSON Schema type `kind` that TOML can hold.
pub fn is_of_type(value: &Value, kind: &str) -> bool {
    match kind {
        "string" => value.is_string(),
        "integer" => value.is_i64(),
        "number" => value.is_i64() || value.is_f64(),
        "boolean" => value.is_boolean(),
        _ => false,
    }
}

fn choices_of<'a>(shape: &Shape<'a>) -> Vec<&'a Value> {
    let listed = items(shape.get("enum")).iter().chain([shape.get("const")]);
    listed.filter(|choice| !choice.is_null()).collect()
}

/// Returns a schema that accepts any value. It lists every type, because in a tools file an input
/// or array item with no type is a string.
fn anything() -> Schema {
    let mut schema = Schema::new();
    schema.insert("type".into(), json!(ANY_TYPE));
    schema.insert("items".into(), json!({}));
    schema
}

pub fn of_types(types: &[&str]) -> Schema {
    let mut schema = Schema::new();
    match types {
        [] => return anything(),
        [kind] => schema.insert("type".into(), json!(kind)),
        _ => schema.insert("type".into(), json!(types)),
    };
    if types.contains(&"array") {
        schema.insert("items".into(), anything().into());
    }
    schema
}

/// Combines branches with `anyOf`, even for `oneOf`, since shortened branches may overlap.
fn union(mut schemas: Vec<Schema>, nulls: Nulls) -> Schema {
    let count = schemas.len();
    schemas.retain(|schema| schema.get("type").is_none_or(|kind| kind != "null"));
    let is_nullable = schemas.len() < count && nulls == Nulls::Kept;
    let schema = match schemas.len() {
        0 => anything(),
        1 => schemas.remove(0),
        _ => Schema::from_iter([("anyOf".to_owned(), schemas.into())]),
    };
    if is_nullable { or_null(schema) } else { schema }
}

fn or_null(mut schema: Schema) -> Schema {
    let only_null = json!({ "type": "null" });
    // TOML cannot list null among the choices.
    if schema.contains_key("enum") {
        return Schema::from_iter([("anyOf".to_owned(), json!([schema, only_null]))]);
    }
    if let Some(Value::Array(branches)) = schema.get_mut("anyOf")
        && !branches.contains(&only_null)
    {
        branches.push(only_null);
    }
    match schema.get_mut("type") {
        Some(Value::Array(types)) if !types.contains(&json!("null")) => types.push("null".into()),
        Some(kind) if kind.is_string() && kind != "null" => *kind = json!([kind, "null"]),
        _ => {}
    }
    schema
}
