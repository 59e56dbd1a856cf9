//! Turns a tool's `inputs` or `parameters` into the schemas to send and to check against.

use std::rc::Rc;

use serde_json::{Map, Value, json};

use super::format::Tool;
use super::source::{Location, Source};
use crate::template::{Input, Inputs};
use crate::text::suggest;
use crate::types::error::Result;

pub const TYPES: [&str; 8] = [
    "string", "integer", "number", "boolean", "array", "object", "path", "null",
];

const OWN_KEYS: [&str; 3] = ["optional", "flag", "allow_dash"];
const KEYWORDS: &str = "\
    type description title default examples enum const format pattern minLength maxLength minimum maximum \
    exclusiveMinimum exclusiveMaximum multipleOf items prefixItems minItems maxItems uniqueItems contains \
    minContains maxContains properties required additionalProperties patternProperties propertyNames minProperties \
    maxProperties dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties anyOf oneOf allOf not if \
    then else deprecated readOnly writeOnly contentEncoding contentMediaType";

pub struct Schemas {
    /// For the model.
    pub offered: Value,
    /// For checking a call.
    pub checked: Value,
    /// As `checked`, but with the type `path` still in it.
    pub with_paths: Value,
    pub inputs: Inputs,
}

pub fn schemas(tool: &Tool, source: &Rc<Source>) -> Result<Schemas> {
    match &tool.parameters {
        Some(parameters) if tool.inputs.is_some() => Err(source.at(parameters.span()).error(
            "a tool has `inputs` or `parameters`, not both",
            "remove one of them",
        )),
        Some(parameters) => from_parameters(parameters, &source.at(parameters.span())),
        None => from_inputs(tool, source),
    }
}

fn from_parameters(written: &Value, location: &Location) -> Result<Schemas> {
    let schema = match written {
        Value::String(text) => serde_json::from_str(text)
            .map_err(|cause| location.error("`parameters` is not valid JSON", cause.to_string()))?,
        table => table.clone(),
    };
    if !schema.is_object() || schema.get("type").is_some_and(|kind| kind != "object") {
        return Err(location.error(
            "`parameters` must be the schema of an object",
            "begin it with \"type\": \"object\"",
        ));
    }
    Ok(Schemas {
        inputs: Input::all_of(&schema),
        offered: schema.clone(),
        checked: schema,
        with_paths: Value::Null,
    })
}

fn from_inputs(tool: &Tool, source: &Rc<Source>) -> Result<Schemas> {
    let (mut properties, mut required, mut extras) = (Map::new(), Vec::new(), Vec::new());
    for (name, written) in tool.inputs.iter().flatten() {
        let location = source.at(name.span());
        if name.is_empty()
            || !name
                .chars()
                .all(|c| c.is_alphanumeric() || c == '_' || c == '-')
        {
            return Err(location.error(
                format!("`{}` cannot be an input's name", **name),
                "use letters, digits, `_` and `-`",
            ));
        }
        let mut property = written.clone();
        let [optional, flag, allow_dash] = OWN_KEYS.map(|key| {
            property
                .as_object_mut()
                .and_then(|table| table.shift_remove(key))
        });
        let switch = |key: &str, value: Option<Value>| {
            value.map_or(Ok(false), |value| {
                value.as_bool().ok_or_else(|| {
                    location.find(key, 0).error(
                        format!("`{key}` must be true or false"),
                        "write it without quotes",
                    )
                })
            })
        };
        let flag = flag.map(|flag| match flag.as_str() {
            Some(text) if !text.is_empty() && !text.contains(char::is_whitespace) => {
                Ok(text.to_owned())
            }
            _ => Err(location
                .find("flag", 0)
                .error("`flag` must be one word", "such as \"-n\" or \"--limit=\"")),
        });
        complete(&mut property, &location)?;
        if !switch("optional", optional)? && property.get("default").is_none() {
            required.push(name.as_str());
        }
        extras.push((flag.transpose()?, switch("allow_dash", allow_dash)?));
        properties.insert((**name).clone(), property);
    }
    let with_paths = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
    let mut checked = with_paths.clone();
    each_schema(&mut checked, &mut |schema| {
        if schema["type"] == "path" {
            schema["type"] = "string".into();
        }
    });
    let mut inputs = Input::all_of(&checked);
    for (input, (flag, allow_dash)) in inputs.values_mut().zip(extras) {
        input.flag = flag;
        input.allow_dash |= allow_dash;
    }
    for (name, input) in &mut inputs {
        let schema = &with_paths["properties"][name];
        input.is_path = schema["type"] == "path" || schema["items"]["type"] == "path";
    }
    let mut offered = checked.clone();
    if tool.strict == Some(true) {
        each_schema(&mut offered, &mut make_strict);
    }
    Ok(Schemas {
        offered,
        checked,
        with_paths,
        inputs,
    })
}

/// Expands the short form, fills in the type, and checks the keywords.
fn complete(schema: &mut Value, location: &Location) -> Result<()> {
    if let Value::String(description) = schema {
        *schema = json!({ "description": description });
    }
    let Value::Object(table) = schema else {
        return Err(location
            .error(
                "an input is a description or a table",
                "such as \"City name\" or { type = \"integer\" }",
            )
            .hint("a key of the tool itself goes above the [….inputs] line"));
    };
    let known = KEYWORDS.split_whitespace().chain(OWN_KEYS);
    if let Some(key) = table.keys().find(|key| {
        !key.starts_with(['$'])
            && !key.starts_with("x-")
            && !KEYWORDS.split_whitespace().any(|word| word == *key)
    }) {
        let advice = if OWN_KEYS.contains(&key.as_str()) {
            "it belongs on the input itself".into()
        } else {
            suggest(key, known)
        };
        return Err(location
            .find(key, 0)
            .error(format!("unknown key `{key}`"), advice));
    }
    if table.get("required").is_some_and(Value::is_boolean) {
        return Err(location.find("required", 0).error(
            "`required` is not a switch",
            "inputs are required unless `optional = true` or given a `default`",
        ));
    }
    if !["type", "anyOf", "oneOf", "allOf", "$ref"]
        .iter()
        .any(|key| table.contains_key(*key))
    {
        let examples = table
            .get("enum")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .chain(table.get("const"))
            .chain(table.get("default"));
        let mut kinds: Vec<_> = examples.map(type_of).collect();
        kinds.dedup();
        let kind = match kinds[..] {
            [] if table.contains_key("items") => Some("array"),
            [] if table.contains_key("properties") => Some("object"),
            [] => Some("string"),
            [kind] => Some(kind),
            _ => None,
        };
        kind.map(|kind| table.shift_insert(0, "type".into(), kind.into()));
    }
    if let Some(Value::String(kind)) = table.get("type") {
        if !TYPES.contains(&kind.as_str()) {
            return Err(location
                .find(kind, 0)
                .error(format!("unknown type `{kind}`"), suggest(kind, TYPES)));
        }
        let fits = |actual: &str| {
            actual == kind
                || matches!(
                    (kind.as_str(), actual),
                    ("path", "string") | ("number", "integer")
                )
        };
        if table
            .get("default")
            .is_some_and(|default| !fits(type_of(default)))
        {
            return Err(location.find("default", 0).error(
                format!("the default is not of type `{kind}`"),
                "change the default or the type",
            ));
        }
        if kind == "array" && !table.contains_key("prefixItems") {
            // OpenAI refuses an array that does not say what it holds.
            let example = table
                .get("default")
                .and_then(|default| default.get(0))
                .map_or("string", type_of);
            complete(
                table
                    .entry("items")
                    .or_insert_with(|| json!({ "type": example })),
                location,
            )?;
        }
    }
    table
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(Map::values_mut)
        .try_for_each(|property| complete(property, location))
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Visits `schema` and the schemas of its items and properties, innermost first.
fn each_schema(schema: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    let Some(table) = schema.as_object_mut() else {
        return;
    };
    if let Some(items) = table.get_mut("items") {
        each_schema(items, visit);
    }
    table
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(Map::values_mut)
        .for_each(|property| each_schema(property, visit));
    visit(schema);
}

/// Strict mode wants every property required, so an optional one takes `null` instead.
fn make_strict(schema: &mut Value) {
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) else {
        return;
    };
    for (_, property) in properties
        .iter_mut()
        .filter(|(name, _)| !required.iter().any(|listed| listed == *name))
    {
        if let Some(default) = property
            .as_object_mut()
            .and_then(|table| table.shift_remove("default"))
        {
            property["description"] = format!(
                "{} (null means {default})",
                property["description"].as_str().unwrap_or_default()
            )
            .trim()
            .into();
        }
        if property["type"].is_string() {
            property["type"] = json!([property["type"], "null"]);
            if let Some(listed) = property.get_mut("enum").and_then(Value::as_array_mut) {
                listed.push(Value::Null);
            }
        } else {
            *property = json!({ "anyOf": [property, { "type": "null" }] });
        }
    }
    let names: Vec<_> = properties.keys().cloned().collect();
    schema["required"] = names.into();
    schema["additionalProperties"] = false.into();
}
