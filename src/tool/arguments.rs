//! Validates, repairs and types the arguments of a tool or a task.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::config::tools::Signature;
use crate::secrets::Masker;
use crate::template::{Input, Kind};
use crate::types::arguments::{Arguments, Json};
use crate::types::schema::{Schema, ref_target, type_of};

/// The keywords whose schemas describe the same value as the schema that holds them.
const COMBINERS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// Validates arguments, and fills in the defaults. An error says what is wrong.
pub fn accept(signature: &Signature, text: &str, masker: &Masker) -> Result<Arguments, String> {
    let mut arguments =
        Arguments::parse(text).map_err(|problem| format!("the arguments are {problem}"))?;
    if text.contains("null") {
        let schema = View::root(&signature.schema.written);
        drop_nulls(&mut arguments, &schema);
    }
    signature.schema.check(&arguments.json().value(), masker)?;
    for (name, input) in &signature.inputs {
        if let Some(default) = &input.default {
            arguments
                .0
                .entry(name.clone())
                .or_insert_with(|| Json::of(default));
        }
    }
    Ok(arguments)
}

/// Repairs malformed arguments where the intent is certain: arguments that are encoded twice, and a
/// number, boolean, array or object in quotes. For a `read_only` tool, `""` that an optional input
/// cannot take is dropped. Returns None if there is nothing to repair.
pub fn repair(signature: &Signature, text: &str, read_only: bool) -> Option<String> {
    let mut is_changed = false;
    let mut json = Json::parse(text).ok()?;
    if let Some(inner) = json.string() {
        json = Json::parse(&inner).ok()?;
        is_changed = true;
    }
    let mut arguments = json.fields()?;
    if read_only {
        let before = arguments.0.len();
        arguments
            .0
            .retain(|name, value| value.text() != "\"\"" || takes_empty(signature, name));
        is_changed |= arguments.0.len() < before;
    }
    if !signature.schema.accepts(&arguments.json().value()) {
        is_changed |= unquote_fields(&mut arguments, &View::root(&signature.schema.written));
    }
    is_changed.then(|| arguments.json().text().to_owned())
}

/// Gives each text the type of its input. A repeated name makes an array, and a value that does
/// not fit is left for the schema to refuse.
pub fn typed<'a>(
    signature: &Signature,
    pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Arguments {
    let mut given: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for (name, text) in pairs {
        given.entry(name).or_default().push(text);
    }
    let mut arguments = Arguments::default();
    for (name, texts) in given {
        let input = signature.inputs.get(name).cloned().unwrap_or_default();
        let json = match texts[..] {
            [only] if !input.array => scalar(only, &input),
            [only] if Json::lenient(only).items().is_some() => Json::lenient(only),
            _ => Json::array(&Vec::from_iter(
                texts.iter().map(|text| scalar(text, &input)),
            )),
        };
        arguments.0.insert(name.to_owned(), json);
    }
    arguments
}

fn scalar(text: &str, input: &Input) -> Json {
    let is_listed = input.kind == Kind::Listed && input.listed.iter().any(|value| value == text);
    if input.kind == Kind::Text || is_listed {
        return Json::of(&text.into());
    }
    Json::lenient(text)
}

/// All the schemas that describe one value, with references and combiners followed.
struct View<'a> {
    forms: Vec<&'a Value>,
    /// What references point into.
    root: &'a Value,
}

impl<'a> View<'a> {
    fn root(root: &'a Value) -> Self {
        Self::new(vec![root], root)
    }

    fn new(mut pending: Vec<&'a Value>, root: &'a Value) -> Self {
        let mut forms = Vec::new();
        // References may form a cycle.
        let mut seen = HashSet::new();
        while let Some(schema) = pending.pop() {
            if !seen.insert(std::ptr::from_ref(schema)) {
                continue;
            }
            forms.push(schema);
            pending.extend(ref_target(schema, root));
            for combiner in COMBINERS {
                pending.extend(schema[combiner].as_array().into_iter().flatten());
            }
        }
        Self { forms, root }
    }

    /// Returns the view of the schemas that `pick` finds inside this one's. Returns None if there
    /// are none.
    fn inner(&self, pick: impl Fn(&'a Value) -> Option<&'a Value>) -> Option<Self> {
        let schemas: Vec<_> = self.forms.iter().copied().filter_map(pick).collect();
        (!schemas.is_empty()).then(|| Self::new(schemas, self.root))
    }

    fn property(&self, name: &str) -> Option<Self> {
        self.inner(|form| form["properties"].get(name))
    }

    fn item(&self, index: usize) -> Option<Self> {
        self.inner(|form| form["prefixItems"].get(index).or(form.get("items")))
    }

    /// Returns whether some form has this type, or lists a value of it.
    fn declares(&self, kind: &str) -> bool {
        self.forms.iter().any(|form| {
            let listed = form["enum"].as_array().into_iter().flatten();
            let mut values = listed.chain(form.get("const"));
            form["type"] == kind
                || holds(&form["type"], kind)
                || values.any(|value| type_of(value) == kind)
        })
    }

    /// Returns whether `null` for this property is a value or a mistake, rather than a way to leave
    /// the property out.
    fn keeps_null(&self, name: &str, property: &Self) -> bool {
        let mut objects = self.forms.clone();
        objects.retain(|form| form.get("properties").is_some());
        let requires = |form: &&Value| holds(&form["required"], name);
        let takes_anything = property.forms.iter().all(|form| form.get("type").is_none());
        property.declares("null")
            || objects.iter().all(requires)
            || (takes_anything && objects.iter().any(requires))
    }
}

fn holds(list: &Value, text: &str) -> bool {
    list.as_array()
        .is_some_and(|items| items.iter().any(|item| item == text))
}

/// Takes `null` as "left out" for each optional property that has no use for it, at any depth.
/// Strict mode makes a model write it.
fn drop_nulls(fields: &mut Arguments, schema: &View) {
    fields.0.retain(|name, value| {
        let Some(property) = schema.property(name) else {
            return true;
        };
        if value.is_null() {
            return schema.keeps_null(name, &property);
        }
        drop_inner_nulls(value, &property);
        true
    });
}

fn drop_inner_nulls(value: &mut Json, schema: &View) {
    if let Some(mut fields) = value.fields() {
        drop_nulls(&mut fields, schema);
        *value = fields.json();
    } else if let Some(mut items) = value.items() {
        for (index, item) in items.iter_mut().enumerate() {
            if let Some(item_schema) = schema.item(index) {
                drop_inner_nulls(item, &item_schema);
            }
        }
        *value = Json::array(&items);
    }
}

/// Returns whether any field changed.
fn unquote_fields(fields: &mut Arguments, schema: &View) -> bool {
    let mut is_changed = false;
    for (name, value) in &mut fields.0 {
        if let Some(property) = schema.property(name) {
            is_changed |= unquote(value, &property);
        }
    }
    is_changed
}

/// Unwraps a string where none is declared, if it parses whole to a type that is. Returns whether
/// anything changed.
fn unquote(value: &mut Json, schema: &View) -> bool {
    let mut is_changed = false;
    if !schema.declares("string")
        && let Some(inner) = value.string().and_then(|text| Json::parse(&text).ok())
    {
        is_changed = match type_of(&inner.value()) {
            "null" | "string" => false,
            "integer" => schema.declares("integer") || schema.declares("number"),
            kind => schema.declares(kind),
        };
        if is_changed {
            *value = inner;
        }
    }
    if let Some(mut fields) = value.fields() {
        is_changed |= unquote_fields(&mut fields, schema);
        *value = fields.json();
    } else if let Some(mut items) = value.items() {
        for (index, item) in items.iter_mut().enumerate() {
            if let Some(item_schema) = schema.item(index) {
                is_changed |= unquote(item, &item_schema);
            }
        }
        *value = Json::array(&items);
    }
    is_changed
}

/// Returns whether `""` is to be kept for this input: it is required, or can be empty.
fn takes_empty(signature: &Signature, name: &str) -> bool {
    let Some(input) = signature.inputs.get(name) else {
        return true;
    };
    if input.required {
        return true;
    }
    let root = &signature.schema.written;
    let mut alone = json!({ "allOf": [root["properties"][name]] });
    for definitions in ["$defs", "definitions"] {
        if let Some(shared) = root.get(definitions) {
            alone[definitions] = shared.clone();
        }
    }
    let alone = Schema::new(alone);
    !input.is_path && (alone.compiled().is_err() || alone.accepts(&json!("")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Masker, Signature, accept, repair};

    fn signature() -> Signature {
        let inner = json!({
            "type": "object",
            "properties": { "a": { "type": "integer" }, "b": { "type": "string" } },
            "required": ["a"],
        });
        Signature::of_schema(json!({
            "type": "object",
            "properties": {
                "text": { "type": "string" },
                "count": { "anyOf": [{ "type": "integer" }, { "type": "null" }] },
                "level": { "type": "string", "enum": ["info"] },
                "rows": { "type": "array", "items": { "$ref": "#/$defs/inner" } },
                "anything": {},
            },
            "$defs": { "inner": inner },
        }))
    }

    #[test]
    fn arguments_are_repaired_only_where_the_intent_is_certain() {
        for (written, repaired) in [
            (r#"{"count":"25"}"#, Some(r#"{"count":25}"#)),
            (r#""{\"text\":\"a\"}""#, Some(r#"{"text":"a"}"#)),
            (
                r#"{"rows":"[{\"a\":\"1\"}]"}"#,
                Some(r#"{"rows":[{"a":1}]}"#),
            ),
            (r#"{"count":"25 or so"}"#, None),
            (r#"{"count":"2.5"}"#, None),
            (r#"{"text":"[\"007\"]","anything":"5"}"#, None),
            (r#"{"level":""}"#, None),
        ] {
            assert_eq!(
                repair(&signature(), written, false).as_deref(),
                repaired,
                "{written}"
            );
        }
        let blanks = r#"{"level":"","count":"","text":""}"#;
        assert_eq!(
            repair(&signature(), blanks, true).unwrap(),
            r#"{"text":""}"#
        );
    }

    #[test]
    fn null_means_absent_at_any_depth_unless_the_schema_takes_it() {
        let written = r#"{"text":null,"count":null,"rows":[{"a":1,"b":null}]}"#;
        let accepted = accept(&signature(), written, &Masker::default()).unwrap();
        assert_eq!(accepted.json().text(), r#"{"count":null,"rows":[{"a":1}]}"#);
    }

    #[test]
    fn null_means_absent_in_every_alternative() {
        let shape = |kind: &str, size: &str| {
            json!({
                "properties": { "kind": { "const": kind }, size: { "type": "integer" } },
                "required": ["kind"],
                "additionalProperties": false,
            })
        };
        let alternatives = json!([shape("disc", "radius"), shape("square", "side")]);
        let signature = Signature::of_schema(json!({
            "type": "object",
            "properties": {
                "any": { "anyOf": alternatives },
                "typed": { "type": "object", "oneOf": alternatives },
                "all": { "allOf": [{ "$ref": "#/properties/any" }] },
                "pair": { "prefixItems": [{ "$ref": "#/properties/any" }] },
                "tree": { "anyOf": [{ "$ref": "#" }] },
            },
        }));
        for place in [
            r#"{"any":_}"#,
            r#"{"typed":_}"#,
            r#"{"all":_}"#,
            r#"{"pair":[_]}"#,
            r#"{"tree":{"tree":{"any":_}}}"#,
        ] {
            let written = place.replace('_', r#"{"kind":"square","side":null}"#);
            let accepted = accept(&signature, &written, &Masker::default()).unwrap();
            assert_eq!(
                accepted.json().text(),
                place.replace('_', r#"{"kind":"square"}"#)
            );
        }
    }

    #[test]
    fn the_inputs_of_an_alternative_that_was_not_chosen_may_be_null() {
        let integer = json!({ "type": "integer" });
        let by = |name: &str| json!({ "properties": { name: integer }, "required": [name] });
        let signature = Signature::of_schema(json!({ "oneOf": [by("id"), by("number")] }));
        let accepted = accept(&signature, r#"{"id":null,"number":7}"#, &Masker::default());
        assert_eq!(accepted.unwrap().json().text(), r#"{"number":7}"#);
    }

    #[test]
    fn a_string_that_some_alternative_takes_stays_a_string() {
        for other in [
            json!({ "type": "string" }),
            json!({ "enum": ["5"] }),
            json!({}),
        ] {
            let either = json!({ "anyOf": [{ "type": "integer" }, other] });
            let signature = Signature::of_schema(json!({ "properties": { "n": either } }));
            assert_eq!(repair(&signature, r#"{"n":"5"}"#, false), None, "{other}");
        }
    }
}
