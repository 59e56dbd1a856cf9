//! From what a model or a person wrote to the arguments that a tool or a task gets.

use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::config::tools::Signature;
use crate::secrets::Masker;
use crate::template::{Input, Kind};
use crate::types::arguments::{Arguments, Json};
use crate::types::schema::Schema;

/// How far references and alternatives are followed, so that a cycle ends.
const DEEPEST_REFERENCE: usize = 4;

/// Validates arguments, and fills in the defaults. An error says what is wrong.
pub fn accept(signature: &Signature, text: &str, masker: &Masker) -> Result<Arguments, String> {
    let mut arguments =
        Arguments::parse(text).map_err(|problem| format!("the arguments are {problem}"))?;
    if text.contains("null") {
        let schema = View::root(&signature.schema.written);
        drop_nulls(&mut arguments, schema);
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

/// Mends the slips that leave no doubt: arguments that are encoded twice, and a number, boolean,
/// array or object in quotes. For a `read_only` tool, `""` that an optional input cannot take is
/// dropped. Returns None if there is nothing to mend.
pub fn repair(signature: &Signature, text: &str, read_only: bool) -> Option<String> {
    let mut is_changed = false;
    let mut json = Json::parse(text).ok()?;
    if let Some(inner) = json.string() {
        json = Json::parse(&inner).ok()?;
        is_changed = true;
    }
    let mut arguments = json.fields()?;
    let schema = View::root(&signature.schema.written);
    if read_only {
        let before = arguments.0.len();
        arguments
            .0
            .retain(|name, value| value.text() != "\"\"" || takes_empty(signature, name));
        is_changed |= arguments.0.len() < before;
    }
    is_changed |= unquote_fields(&mut arguments, schema);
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

/// A schema, with the root that its references point into.
#[derive(Clone, Copy)]
struct View<'a> {
    schema: &'a Value,
    root: &'a Value,
}

impl<'a> View<'a> {
    fn root(root: &'a Value) -> Self {
        Self { schema: root, root }
    }

    /// The schemas that a value may meet: this one, or its alternatives, references followed.
    fn forms(self, depth: usize) -> Vec<&'a Value> {
        let schema = self.schema;
        let target = schema["$ref"]
            .as_str()
            .and_then(|to| self.root.pointer(to.strip_prefix('#')?));
        let alternatives = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
        let inner: Vec<_> = target
            .into_iter()
            .chain(alternatives.into_iter().flatten())
            .collect();
        if inner.is_empty() || depth == DEEPEST_REFERENCE || schema.get("type").is_some() {
            return vec![schema];
        }
        let forms = inner
            .into_iter()
            .map(|schema| Self { schema, ..self }.forms(depth + 1));
        forms.flatten().collect()
    }

    /// Whether some form declares this type.
    fn declares(self, kind: &str) -> bool {
        self.forms(0).iter().any(|form| match &form["type"] {
            Value::Array(kinds) => kinds.iter().any(|listed| listed == kind),
            declared => declared == kind,
        })
    }

    /// Whether some form could take a value of this type.
    fn may_take(self, kind: &str) -> bool {
        self.declares(kind) || self.forms(0).iter().any(|form| form.get("type").is_none())
    }

    /// The one form that has `keyword`. Among several, there is no telling which is meant.
    fn only_with(self, keyword: &str) -> Option<&'a Value> {
        let mut forms = self
            .forms(0)
            .into_iter()
            .filter(|form| form.get(keyword).is_some());
        let only = forms.next()?;
        forms.next().is_none().then_some(only)
    }

    fn property(self, name: &str) -> Option<Self> {
        let schema = self.only_with("properties")?["properties"].get(name)?;
        Some(Self { schema, ..self })
    }

    fn items(self) -> Option<Self> {
        let schema = &self.only_with("items")?["items"];
        Some(Self { schema, ..self })
    }

    fn requires(self, name: &str) -> bool {
        let required = self
            .only_with("properties")
            .and_then(|form| form["required"].as_array());
        required.is_some_and(|names| names.iter().any(|listed| listed == name))
    }
}

/// Takes `null` as "left out" for each optional property that has no use for it, at any depth.
/// Strict mode makes a model write it.
fn drop_nulls(fields: &mut Arguments, schema: View) {
    fields.0.retain(|name, value| {
        let Some(property) = schema.property(name) else {
            return true;
        };
        if !value.is_null() {
            *value = without_nulls(value, property);
            return true;
        }
        let is_listed = property.schema["enum"]
            .as_array()
            .is_some_and(|all| all.contains(&Value::Null));
        schema.requires(name) || property.declares("null") || is_listed
    });
}

fn without_nulls(value: &Json, schema: View) -> Json {
    if let Some(mut fields) = value.fields() {
        drop_nulls(&mut fields, schema);
        return fields.json();
    }
    let (Some(item_schema), Some(items)) = (schema.items(), value.items()) else {
        return value.clone();
    };
    Json::array(&Vec::from_iter(
        items.iter().map(|item| without_nulls(item, item_schema)),
    ))
}

/// Returns whether any field changed.
fn unquote_fields(fields: &mut Arguments, schema: View) -> bool {
    let mut is_changed = false;
    for (name, value) in &mut fields.0 {
        if let Some(property) = schema.property(name) {
            is_changed |= unquote(value, property);
        }
    }
    is_changed
}

/// Unwraps a string that the schema cannot take, if it parses whole to a declared type. Returns
/// whether anything changed.
fn unquote(value: &mut Json, schema: View) -> bool {
    let mut is_changed = false;
    if !schema.may_take("string")
        && let Some(inner) = value.string().and_then(|text| Json::parse(&text).ok())
    {
        is_changed = match inner.value() {
            Value::Bool(_) => schema.declares("boolean"),
            Value::Number(number) => {
                schema.declares("number") || (schema.declares("integer") && !number.is_f64())
            }
            Value::Array(_) => schema.declares("array"),
            Value::Object(_) => schema.declares("object"),
            Value::Null | Value::String(_) => false,
        };
        if is_changed {
            *value = inner;
        }
    }
    if let Some(mut fields) = value.fields() {
        is_changed |= unquote_fields(&mut fields, schema);
        *value = fields.json();
    } else if let (Some(item_schema), Some(mut items)) = (schema.items(), value.items()) {
        for item in &mut items {
            is_changed |= unquote(item, item_schema);
        }
        *value = Json::array(&items);
    }
    is_changed
}

/// Whether `""` is to be kept for this input: it is required, or can be empty.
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
    fn only_slips_that_leave_no_doubt_are_mended() {
        for (written, mended) in [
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
                mended,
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
}
