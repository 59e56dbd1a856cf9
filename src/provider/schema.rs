//! Rewrites a JSON Schema into a form that servers accept.
//!
//! Only the copy that is sent changes. Calls and answers are checked against the original.

use std::borrow::Cow;
use std::cell::Cell;

use serde_json::{Map, Value, json};

use crate::types::message::Definition;
use crate::types::schema::{has_references, ref_target};

type Schema = Map<String, Value>;

const MAX_INLINED_REFERENCES: usize = 32;
const COMBINERS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const MAPS_OF_SCHEMAS: [&str; 3] = ["properties", "$defs", "definitions"];
const UNSUPPORTED_AT_ROOT: [&str; 6] = ["not", "enum", "const", "if", "then", "else"];
const UNSUPPORTED_WHEN_STRICT: [&str; 12] = [
    "uniqueItems",
    "contains",
    "minContains",
    "maxContains",
    "minProperties",
    "maxProperties",
    "propertyNames",
    "dependentRequired",
    "not",
    "if",
    "then",
    "else",
];

const BOUNDS: [&str; 9] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];

/// Returns a tool's parameters for a first attempt: unchanged, unless the tool is strict.
pub fn parameters(tool: &Definition) -> Cow<'_, Value> {
    if tool.strict != Some(true) {
        return Cow::Borrowed(&tool.parameters);
    }
    let mut schema = with_plain_root(&tool.parameters);
    walk(&mut schema, &|schema| {
        normalize(schema);
        make_strict(schema);
    });
    Cow::Owned(schema)
}

pub fn simplified_parameters(tool: &Definition) -> Value {
    simplified(&with_plain_root(&parameters(tool)))
}

/// Simplifies a schema for a server that rejected it.
pub fn simplified(schema: &Value) -> Value {
    let mut schema = schema.clone();
    walk(&mut schema, &|schema| {
        normalize(schema);
        // Servers that build a grammar each support a different subset of regular expressions.
        move_to_description(schema, "pattern");
    });
    schema
}

/// Returns a schema in the form that Anthropic can enforce.
///
/// An object that lists no properties, or says what others may be, stays open. Closing it would
/// lose data, whereas a refusal only moves the schema into the prompt.
pub fn closed_without_bounds(schema: &Value) -> Value {
    let mut schema = schema.clone();
    walk(&mut schema, &|schema| {
        normalize(schema);
        remove_unsupported_when_strict(schema);
        for keyword in BOUNDS {
            move_to_description(schema, keyword);
        }
        if schema.contains_key("properties") {
            schema.entry("additionalProperties").or_insert(false.into());
        }
    });
    schema
}

/// Replaces each `$ref` by its target, for a server that drops references. A recursive schema has
/// no end, so a schema that needs too many replacements keeps the rest of its references.
pub fn inlined(original: &Value) -> Value {
    let replacements = Cell::new(0);
    let mut schema = original.clone();
    let definitions =
        ["$defs", "definitions"].map(|key| Some((key, schema.as_object_mut()?.shift_remove(key)?)));
    walk(&mut schema, &|schema| {
        // Generators wrap a reference like this to give it a description.
        if let Some(Value::Array(all)) = schema.get("allOf")
            && let [only] = &all[..]
            && let Some(reference) = only.get("$ref").cloned()
        {
            schema.shift_remove("allOf");
            schema.insert("$ref".into(), reference);
        }
        while replacements.get() < MAX_INLINED_REFERENCES
            && let Some(reference) = schema.get("$ref")
            && let Some(Value::Object(target)) = ref_target(&json!({ "$ref": reference }), original)
        {
            replacements.set(replacements.get() + 1);
            schema.shift_remove("$ref");
            for (keyword, value) in target {
                if !["$defs", "definitions"].contains(&keyword.as_str()) {
                    schema.entry(keyword).or_insert_with(|| value.clone());
                }
            }
        }
    });
    if has_references(&schema) {
        for (key, value) in definitions.into_iter().flatten() {
            schema[key] = value;
        }
    }
    schema
}

/// Visits each schema, outermost first. `true` and `false` become `{}` on the way.
fn walk(schema: &mut Value, visit: &dyn Fn(&mut Schema)) {
    if schema.is_boolean() {
        *schema = json!({});
    }
    let Value::Object(schema) = schema else {
        return;
    };
    visit(schema);
    for (keyword, value) in schema {
        let keyword = keyword.as_str();
        let inner: Vec<_> = match value {
            Value::Object(map) if MAPS_OF_SCHEMAS.contains(&keyword) => map.values_mut().collect(),
            Value::Array(list) if COMBINERS.contains(&keyword) || keyword == "prefixItems" => {
                list.iter_mut().collect()
            }
            _ if keyword == "items" => vec![value],
            _ if keyword == "additionalProperties" && value.is_object() => vec![value],
            _ => continue,
        };
        for schema in inner {
            walk(schema, visit);
        }
    }
}

/// Makes the root an object with `properties`, including those of any alternatives.
fn with_plain_root(original: &Value) -> Value {
    let mut root = original.as_object().cloned().unwrap_or_default();
    let mut parts = Vec::new();
    if let Some(reference) = root.shift_remove("$ref") {
        parts.push(("allOf", json!({ "$ref": reference })));
    }
    for combiner in COMBINERS {
        if let Some(Value::Array(branches)) = root.shift_remove(combiner) {
            parts.extend(branches.into_iter().map(|branch| (combiner, branch)));
        }
    }
    let mut properties = properties_of(original);
    let mut required = required_of(original);
    for (combiner, part) in &parts {
        let part = ref_target(part, original).unwrap_or(part);
        for (name, property) in properties_of(part) {
            add_property(&mut properties, name, property);
        }
        for name in required_of(part) {
            if *combiner == "allOf" && !required.contains(&name) {
                required.push(name);
            }
        }
    }
    required.retain(|name| {
        name.as_str()
            .is_some_and(|name| properties.contains_key(name))
    });
    root.retain(|keyword, _| !UNSUPPORTED_AT_ROOT.contains(&keyword.as_str()));
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if !required.is_empty() || root.contains_key("required") {
        root.insert("required".into(), required.into());
    }
    root.into()
}

fn properties_of(schema: &Value) -> Schema {
    schema["properties"]
        .as_object()
        .cloned()
        .unwrap_or_default()
}

fn required_of(schema: &Value) -> Vec<Value> {
    schema["required"].as_array().cloned().unwrap_or_default()
}

/// Adds a property. If two alternatives describe it differently, it may match either.
fn add_property(properties: &mut Schema, name: String, property: Value) {
    let Some(existing) = properties.get_mut(&name) else {
        properties.insert(name, property);
        return;
    };
    if let Some(Value::Array(alternatives)) = existing.get_mut("anyOf") {
        alternatives.push(property);
    } else if *existing != property {
        *existing = json!({ "anyOf": [existing.take(), property] });
    }
}

/// Rewrites the keywords that some servers cannot read.
fn normalize(schema: &mut Schema) {
    schema.shift_remove("$schema");
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.retain(|_, property| property != false);
    }
    match schema.get("items") {
        Some(Value::Array(tuple)) => {
            let items = json!({ "anyOf": tuple });
            schema.insert("items".into(), items);
        }
        None if has_type(schema, "array") => {
            schema.insert("items".into(), json!({}));
        }
        _ => {}
    }
    // Older drafts write these keywords as flags.
    if schema.get("required").is_some_and(Value::is_boolean) {
        schema.shift_remove("required");
    }
    for (exclusive, bound) in [
        ("exclusiveMinimum", "minimum"),
        ("exclusiveMaximum", "maximum"),
    ] {
        if let Some(&Value::Bool(is_exclusive)) = schema.get(exclusive) {
            schema.shift_remove(exclusive);
            if is_exclusive && let Some(number) = schema.shift_remove(bound) {
                schema.insert(exclusive.into(), number);
            }
        }
    }
}

fn remove_unsupported_when_strict(schema: &mut Schema) {
    for keyword in UNSUPPORTED_WHEN_STRICT {
        move_to_description(schema, keyword);
    }
    if !schema.contains_key("anyOf")
        && let Some(alternatives) = schema.shift_remove("oneOf")
    {
        schema.insert("anyOf".into(), alternatives);
    }
}

/// Applies the rules of strict mode: no additional properties, and optional ones become nullable.
fn make_strict(schema: &mut Schema) {
    remove_unsupported_when_strict(schema);
    if !has_type(schema, "object") && !schema.contains_key("properties") {
        return;
    }
    let required = schema
        .get("required")
        .and_then(Value::as_array)
        .cloned()
        .unwrap_or_default();
    let mut names = Vec::new();
    if let Value::Object(properties) = schema.entry("properties").or_insert_with(|| json!({})) {
        for (name, property) in properties {
            if !required.iter().any(|listed| listed == name) {
                *property = json!({ "anyOf": [property.take(), { "type": "null" }] });
            }
            names.push(name.clone());
        }
    }
    schema.insert("required".into(), names.into());
    schema.insert("additionalProperties".into(), false.into());
}

fn has_type(schema: &Schema, name: &str) -> bool {
    match schema.get("type") {
        Some(Value::Array(names)) => names.iter().any(|listed| listed == name),
        Some(single) => single == name,
        None => false,
    }
}

fn move_to_description(schema: &mut Schema, keyword: &str) {
    let Some(value) = schema.shift_remove(keyword) else {
        return;
    };
    let value = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    let description = schema
        .get("description")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let description = format!("{description} ({keyword}: {value})");
    schema.insert("description".into(), description.trim_start().into());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tool(parameters: Value, strict: Option<bool>) -> Definition {
        Definition {
            name: "t".into(),
            description: String::new(),
            parameters,
            strict,
        }
    }

    fn after_rejection(parameters: Value) -> Value {
        simplified_parameters(&tool(parameters, None))
    }

    #[test]
    fn references_are_inlined_and_recursion_ends() {
        let place = json!({ "type": "object", "properties": { "city": { "type": "string" } } });
        let written = json!({
            "properties": { "to": { "allOf": [{ "$ref": "#/$defs/place" }], "description": "Where" } },
            "$defs": { "place": place },
        });
        let mut expected = place;
        expected["description"] = "Where".into();
        assert_eq!(
            inlined(&written),
            json!({ "properties": { "to": expected } })
        );
        let tree = inlined(&json!({ "type": "object", "properties": { "next": { "$ref": "#" } } }));
        assert_eq!(
            tree["properties"]["next"]["properties"]["next"]["type"],
            "object"
        );
    }

    #[test]
    fn a_root_becomes_an_object_with_properties() {
        for root in [json!({}), json!(true), json!({ "type": "object" })] {
            assert_eq!(
                after_rejection(root),
                json!({ "type": "object", "properties": {} })
            );
        }
        let combined = json!({
            "allOf": [{ "$ref": "#/$defs/base" }],
            "oneOf": [
                { "properties": { "kind": { "const": "a" } }, "required": ["kind"] },
                { "properties": { "kind": { "const": "b" } } },
            ],
            "$defs": { "base": { "properties": { "id": {} }, "required": ["id"] } },
        });
        let kind = json!({ "anyOf": [{ "const": "a" }, { "const": "b" }] });
        let expected = json!({
            "type": "object",
            "properties": { "id": {}, "kind": kind },
            "required": ["id"],
            "$defs": combined["$defs"],
        });
        assert_eq!(after_rejection(combined), expected);
    }

    #[test]
    fn keywords_are_rewritten_and_properties_of_the_same_name_are_not() {
        let written = json!({ "properties": {
            "any": true,
            "never": false,
            "list": { "type": ["array", "null"] },
            "pair": { "items": [{ "type": "string" }, true] },
            "pattern": { "description": "Id", "pattern": "^[A-Z]", "default": { "pattern": 1 } },
            "days": { "minimum": 0, "exclusiveMinimum": true, "required": true },
        } });
        let expected = json!({
            "any": {},
            "list": { "type": ["array", "null"], "items": {} },
            "pair": { "items": { "anyOf": [{ "type": "string" }, {}] } },
            "pattern": { "description": "Id (pattern: ^[A-Z])", "default": { "pattern": 1 } },
            "days": { "exclusiveMinimum": 0 },
        });
        assert_eq!(*parameters(&tool(written.clone(), None)), written);
        assert_eq!(after_rejection(written)["properties"], expected);
    }

    #[test]
    fn closing_a_schema_leaves_a_map_open() {
        let written = json!({ "properties": {
            "days": { "type": "integer", "minimum": 1 },
            "map": { "type": "object" },
        } });
        let expected = json!({
            "properties": {
                "days": { "type": "integer", "description": "(minimum: 1)" },
                "map": { "type": "object" },
            },
            "additionalProperties": false,
        });
        assert_eq!(closed_without_bounds(&written), expected);
    }

    #[test]
    fn a_strict_schema_is_closed_at_every_depth() {
        let inner = json!({ "type": "object", "properties": { "a": { "type": "string" } } });
        let written = json!({ "required": ["one", "tags"], "properties": {
            "one": { "oneOf": [inner] },
            "tags": { "type": "array", "uniqueItems": true },
        } });
        let closed_inner = json!({
            "type": "object",
            "properties": { "a": { "anyOf": [{ "type": "string" }, { "type": "null" }] } },
            "required": ["a"],
            "additionalProperties": false,
        });
        let expected = json!({
            "type": "object",
            "properties": {
                "one": { "anyOf": [closed_inner] },
                "tags": { "type": "array", "items": {}, "description": "(uniqueItems: true)" },
            },
            "required": ["one", "tags"],
            "additionalProperties": false,
        });
        assert_eq!(*parameters(&tool(written, Some(true))), expected);
        assert_eq!(*parameters(&tool(expected.clone(), Some(true))), expected);
    }
}
