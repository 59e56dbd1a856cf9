//! Turns `inputs` or `parameters` into the schemas to send and to check against.

use std::rc::Rc;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::format::{At, TYPES};
use super::signature::{Signature, visit_schemas, with_path_types};
use crate::config::source::{Location, Source};
use crate::text::suggest;
use crate::types::error::Result;
use crate::types::schema::type_of;

/// The keys of an input that are ours, and not JSON Schema's.
const OWN_KEYS: [&str; 3] = ["optional", "flag", "allow_dash"];
const KEYWORDS: &str = "\
    type description title default examples enum const format pattern minLength maxLength \
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf items prefixItems minItems \
    maxItems uniqueItems contains minContains maxContains properties required \
    additionalProperties patternProperties propertyNames minProperties maxProperties \
    dependentRequired dependentSchemas unevaluatedItems unevaluatedProperties anyOf oneOf allOf \
    not if then else deprecated readOnly writeOnly contentEncoding contentMediaType";
/// With one of these, an input needs no `type`.
const TYPING_KEYWORDS: [&str; 5] = ["type", "anyOf", "oneOf", "allOf", "$ref"];

/// What our own keys say about one input.
struct OwnKeys {
    optional: bool,
    flag: Option<String>,
    allow_dash: bool,
}

/// `written` is a whole JSON Schema, as a table or as a JSON string.
pub fn from_parameters(written: &Value, location: &Location) -> Result<Signature> {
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
    Ok(Signature::of_schema(schema))
}

pub fn from_inputs(
    inputs: Option<&IndexMap<At<String>, Value>>,
    source: &Rc<Source>,
) -> Result<Signature> {
    let mut properties = Map::new();
    let mut required = Vec::new();
    let mut all_own_keys = Vec::new();
    for (name, written) in inputs.into_iter().flatten() {
        let location = source.at(name.span());
        let is_allowed = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
        if name.is_empty() || !name.chars().all(is_allowed) {
            let message = format!("`{}` cannot be an input's name", **name);
            return Err(location.error(message, "use letters, digits, `_` and `-`"));
        }
        let mut property = written.clone();
        let own_keys = take_own_keys(&mut property, &location)?;
        complete(&mut property, &location)?;
        if !own_keys.optional && property.get("default").is_none() {
            required.push(name.as_str());
        }
        all_own_keys.push(own_keys);
        properties.insert((**name).clone(), property);
    }

    let mut schema = json!({ "type": "object" });
    schema["properties"] = properties.into();
    schema["required"] = required.into();
    schema["additionalProperties"] = false.into();
    let mut signature = with_path_types(schema);
    for (input, own_keys) in signature.inputs.values_mut().zip(all_own_keys) {
        input.flag = own_keys.flag;
        input.allow_dash |= own_keys.allow_dash;
    }
    Ok(signature)
}

pub fn strict(schema: &Value) -> Value {
    let mut schema = schema.clone();
    visit_schemas(&mut schema, &mut require_everything);
    schema
}

fn take_own_keys(property: &mut Value, location: &Location) -> Result<OwnKeys> {
    let mut take = |key: &str| property.as_object_mut()?.shift_remove(key);
    let mut take_switch = |key: &str| match take(key) {
        None => Ok(false),
        Some(Value::Bool(is_on)) => Ok(is_on),
        Some(_) => Err(location.find(key).error(
            format!("`{key}` must be true or false"),
            "write it without quotes",
        )),
    };
    let optional = take_switch("optional")?;
    let allow_dash = take_switch("allow_dash")?;
    let flag = match take("flag") {
        None => None,
        Some(Value::String(flag)) if !flag.is_empty() && !flag.contains(char::is_whitespace) => {
            Some(flag)
        }
        Some(_) => {
            let advice = "such as \"-n\" or \"--limit=\"";
            return Err(location
                .find("flag")
                .error("`flag` must be one word", advice));
        }
    };
    Ok(OwnKeys {
        optional,
        flag,
        allow_dash,
    })
}

/// Expands the short form, fills in the type, and checks the keywords.
fn complete(schema: &mut Value, location: &Location) -> Result<()> {
    if let Value::String(description) = schema {
        *schema = json!({ "description": description });
    }
    let Value::Object(table) = schema else {
        let advice = "such as \"City name\" or { type = \"integer\" }";
        return Err(location
            .error("an input is a description or a table", advice)
            .hint("a key of the tool itself goes above the [….inputs] line"));
    };
    check_keywords(table, location)?;
    let is_typed = TYPING_KEYWORDS.iter().any(|key| table.contains_key(*key));
    if !is_typed && let Some(kind) = implied_type(table) {
        table.shift_insert(0, "type".into(), kind.into());
    }
    check_type(table, location)?;
    if table.get("type").is_some_and(|kind| kind == "array") && !table.contains_key("prefixItems") {
        // OpenAI refuses an array that does not say what it holds.
        let example = table.get("default").and_then(|default| default.get(0));
        let items = json!({ "type": example.map_or("string", type_of) });
        complete(table.entry("items").or_insert(items), location)?;
    }
    if let Some(Value::Object(properties)) = table.get_mut("properties") {
        for property in properties.values_mut() {
            complete(property, location)?;
        }
    }
    Ok(())
}

fn check_keywords(table: &Map<String, Value>, location: &Location) -> Result<()> {
    for key in table.keys() {
        let is_extension = key.starts_with('$') || key.starts_with("x-");
        if is_extension || KEYWORDS.split(' ').any(|keyword| keyword == key) {
            continue;
        }
        let advice = if OWN_KEYS.contains(&key.as_str()) {
            "it belongs on the input itself".into()
        } else {
            suggest(key, KEYWORDS.split(' ').chain(OWN_KEYS))
        };
        return Err(location
            .find(key)
            .error(format!("unknown key `{key}`"), advice));
    }
    if table.get("required").is_some_and(Value::is_boolean) {
        return Err(location.find("required").error(
            "`required` is not a switch",
            "inputs are required unless `optional = true` or given a `default`",
        ));
    }
    Ok(())
}

/// Returns the type of an input that names none, unless its examples are of several.
fn implied_type(table: &Map<String, Value>) -> Option<&'static str> {
    let listed = table
        .get("enum")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    let examples = listed.chain(table.get("const")).chain(table.get("default"));
    let mut kinds: Vec<_> = examples.map(type_of).collect();
    kinds.dedup();
    match kinds[..] {
        [] if table.contains_key("items") => Some("array"),
        [] if table.contains_key("properties") => Some("object"),
        [] => Some("string"),
        [kind] => Some(kind),
        _ => None,
    }
}

fn check_type(table: &Map<String, Value>, location: &Location) -> Result<()> {
    let Some(kind) = table.get("type").and_then(Value::as_str) else {
        return Ok(());
    };
    if !TYPES.contains(&kind) {
        let message = format!("unknown type `{kind}`");
        return Err(location.find(kind).error(message, suggest(kind, TYPES)));
    }
    let Some(actual) = table.get("default").map(type_of) else {
        return Ok(());
    };
    if actual != kind && !matches!((kind, actual), ("path", "string") | ("number", "integer")) {
        let message = format!("the default is not of type `{kind}`");
        return Err(location
            .find("default")
            .error(message, "change the default or the type"));
    }
    Ok(())
}

/// Makes every property required, as strict mode demands. Optional ones become nullable.
fn require_everything(schema: &mut Value) {
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else {
        return;
    };
    for (name, property) in properties.iter_mut() {
        if !required.iter().any(|listed| listed == name) {
            make_nullable(property);
        }
    }
    let names: Vec<_> = properties.keys().cloned().collect();
    schema["required"] = names.into();
    schema["additionalProperties"] = false.into();
}

fn make_nullable(property: &mut Value) {
    if let Some(default) = property
        .as_object_mut()
        .and_then(|table| table.shift_remove("default"))
    {
        let description = property["description"].as_str().unwrap_or_default();
        property["description"] = format!("{description} (null means {default})")
            .trim()
            .into();
    }
    if !property["type"].is_string() {
        *property = json!({ "anyOf": [property, { "type": "null" }] });
        return;
    }
    property["type"] = json!([property["type"], "null"]);
    if let Some(Value::Array(listed)) = property.get_mut("enum") {
        listed.push(Value::Null);
    }
}
